'use strict'
// A NATS server on loopback, and machines that are each a scratch home.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const path = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { RECENT_NATS } = require('../../scripts/nats.js')
const { ROOT, Scratch, until } = require('../support.js')

const peer = (name) =>
  require(require.resolve(name, { paths: [path.join(ROOT, '__test__/peers')] }))

async function kill(child, signal = 'SIGKILL') {
  child.kill(signal)
  await child.exited
}

/** The servers to test with: the system's, which is 2.9 on Debian, and the one that scripts/nats.js installs. */
const SERVERS = { system: 'nats-server', recent: RECENT_NATS }

const PORTS = { first: 20_000, end: 32_000, perProcess: 500 }

/** Listens on `port`, unless it is taken. */
function occupy(port) {
  const listener = net.createServer().listen(port, '127.0.0.1').unref()
  return once(listener, 'listening').then(
    () => listener,
    () => undefined,
  )
}

/** A process owns a block of ports by listening on the first of them until it ends. */
async function* ownPorts() {
  for (let block = PORTS.first; block < PORTS.end; block += PORTS.perProcess) {
    if (!(await occupy(block))) continue
    for (let port = block + 1; port < block + PORTS.perProcess; port++) {
      const listener = await occupy(port)
      if (!listener) continue
      await once(listener.close(), 'close')
      yield port
    }
  }
  throw new Error(`No port from ${PORTS.first} to ${PORTS.end} is free.`)
}

const ports = ownPorts()

/** A port below those that the system hands out, so that no other test gets it while its server is down. */
const freePort = async () => (await ports.next()).value

class Server extends Scratch {
  /** `config` is the text of a configuration file. */
  static async start(
    t,
    config = '',
    { file = SERVERS.system, flags = ['-js'] } = {},
  ) {
    const server = Object.assign(new Server(t), {
      file,
      flags,
      port: await freePort(),
    })
    server.url = `nats://127.0.0.1:${server.port}`
    const text = typeof config === 'function' ? config(server) : config
    server.isTlsFirst = text.includes('handshake_first')
    server.write('server.conf', `${text}\nping_max: 2`)
    await server.up()
    return server
  }

  async up() {
    const args = [
      ...this.flags,
      '-a',
      '127.0.0.1',
      '-p',
      `${this.port}`,
      '-sd',
      'store',
      '-c',
      'server.conf',
    ]
    // Debian puts it in a folder that is only on root's PATH.
    this.process = this.start(args, {
      file: this.file,
      stdio: 'ignore',
      env: { PATH: `${process.env.PATH}:/usr/sbin` },
    })
    await until(() => {
      const socket = net.connect(this.port, '127.0.0.1')
      // A server with handshake_first sends no greeting.
      return once(socket, this.isTlsFirst ? 'connect' : 'data').then(
        () => socket.destroy(),
        () => false,
      )
    })
  }

  down() {
    return kill(this.process)
  }

  /** Runs `job` with a client's view of the stream. */
  async stream(job) {
    const connection = await peer('@nats-io/transport-node').connect({
      servers: this.url,
    })
    const { streams, consumers } = await peer(
      '@nats-io/jetstream',
    ).jetstreamManager(connection, { checkAPI: false })
    const publish = (data) =>
      connection.request('agent-mail.someone', data, { timeout: 60_000 })
    const firstBatch = async () => {
      for (let seq = 1; ; seq++) {
        const { data } = await streams.getMessage('AGENT_MAIL', { seq })
        if (Buffer.from(data).includes('"batch":{')) return Buffer.from(data)
      }
    }
    return job({ streams, consumers, publish, firstBatch }).finally(() =>
      connection.close(),
    )
  }
}

/** Makes an authority and one certificate for both ends in the server's home, and gives the configuration that demands it. */
function mutualTls(box) {
  const make = (name, ...flags) =>
    box.exec(
      [
        'req',
        '-x509',
        '-nodes',
        '-newkey',
        'ec',
        '-pkeyopt',
        'ec_paramgen_curve:P-256',
        '-subj',
        `/CN=${name}`,
        '-keyout',
        `${name}.key`,
        '-out',
        `${name}.pem`,
        ...flags,
      ],
      { file: 'openssl' },
    )
  make('ca')
  make(
    'leaf',
    '-CA',
    'ca.pem',
    '-CAkey',
    'ca.key',
    '-addext',
    'basicConstraints=CA:FALSE',
    '-addext',
    'subjectAltName=DNS:localhost',
  )
  return 'tls { cert_file: leaf.pem, key_file: leaf.key, ca_file: ca.pem, verify: true }'
}

class Machine extends Scratch {
  constructor(t, name, url, ...flags) {
    super(t)
    this.name = name
    this.url = url
    this.path = this.env.AGENT_MAIL_DB = path.join(this.home, 'mail/mail.db')
    this.key = this.run([
      'relay',
      'init',
      '--name',
      name,
      '--url',
      url,
      ...flags,
    ]).public_key
  }

  /** Joins the fleet of `inviter`. It does not block, since its link may run in this process. */
  async join(inviter) {
    const { invite } = inviter.run(['relay', 'invite'])
    const joining = this.start(['relay', 'join', invite, '--url', this.url])
    this.key = (await joining.answer()).public_key
  }

  configFile(name) {
    return path.join(this.home, '.config/agent-mail', name)
  }

  /** The mail keys that it holds, by their owner's public key. */
  mailKeys() {
    return JSON.parse(fs.readFileSync(this.configFile('relay.keys'), 'utf8'))
      .keys
  }

  /** Starts the relay, and waits for it to connect. */
  async up(...flags) {
    this.relay = this.start(['relay', 'run', ...flags])
    await this.relay.json()
  }

  down(signal) {
    return kill(this.relay, signal)
  }

  report() {
    return this.run(['relay', 'status'])
  }

  /** Waits for a report that satisfies `condition`. It looks seldom, so that many tests can wait at once. */
  async reports(condition) {
    for (const deadline = Date.now() + 200_000; ; await sleep(400)) {
      const report = await this.start(['relay', 'status']).answer()
      if (condition(report)) return report
      assert.ok(
        Date.now() < deadline,
        `never came true: ${condition} in ${JSON.stringify(report)}`,
      )
    }
  }

  /** Stops the relay, and gives how often it connected again and what it warned of. */
  async log() {
    this.relay.kill('SIGTERM')
    const { stdout, stderr } = await this.relay.done()
    return { reconnections: stdout.split('\n').length - 1, stderr }
  }

  send(subject, ...flags) {
    return this.run([
      'send',
      '--from',
      `app:${this.name}`,
      '--subject',
      subject,
      ...(flags.includes('--to') ? [] : ['--to', 'app:worker']),
      ...flags,
    ]).id
  }

  subjects() {
    return this.sql('SELECT subject FROM messages ORDER BY seq').map(
      (row) => row.subject,
    )
  }

  has(id) {
    return until(() => this.exec(['show', id]).status === 0)
  }

  drained() {
    return until(() => this.report().backlog === 0)
  }
}

/** Makes a fleet of `machines`, and leaves their relays running with nothing more to learn of each other. */
async function enlist(machines) {
  for (const machine of machines.slice(1)) await machine.join(machines[0])
  for (const machine of machines) await machine.up()
  await until(() =>
    machines.every((one) =>
      machines.every((other) => one.mailKeys()[other.key]?.length),
    ),
  )
  // A relay connects again when it learns of a member, which a test would count as a lost connection.
  for (const machine of machines) {
    await machine.down('SIGTERM')
    await machine.up()
  }
  return machines
}

/** The running machines of a fleet. `urls` gives each name its way to the server. */
const joined = (t, urls, ...flags) =>
  enlist(
    Object.entries(urls).map(
      ([name, url]) => new Machine(t, name, url, ...flags),
    ),
  )

/** A server, and machines that have joined it. */
async function fleet(t, names, config, options) {
  const server = await Server.start(t, config, options)
  return [
    server,
    ...(await joined(
      t,
      Object.fromEntries(names.map((name) => [name, server.url])),
    )),
  ]
}

/** Starts a relay that cannot connect, and gives the first error that matches `cause`. */
async function refused(t, cause, url, ...flags) {
  const machine = new Machine(t, 'refused', url, ...flags)
  machine.relay = machine.start(['relay', 'run'])
  const { error } = await machine.reports(
    (report) =>
      report.connection === 'disconnected' && cause.test(report.error),
  )
  await machine.down()
  return error
}

/** Waits until each machine has all that any has done. */
async function settled(...machines) {
  for (const machine of machines) await machine.drained()
  const seen = (machine) =>
    JSON.stringify(machine.sql('SELECT position FROM relay'))
  const reached = (machine, other) =>
    machine.sql(
      `SELECT 1 FROM relay_sources WHERE key = '${other.key}' AND seen ->> '$[#-1][1]' >= ${other.sql('SELECT published FROM relay')[0].published}`,
    ).length
  const silent = (machine) =>
    machine.sql('SELECT 1 FROM relay WHERE published = 0').length
  await until(() =>
    machines.every(
      (one) =>
        machines.every(
          (other) => one === other || silent(other) || reached(one, other),
        ) && seen(one) === seen(machines[0]),
    ),
  )
}

module.exports = {
  Machine,
  SERVERS,
  Server,
  enlist,
  fleet,
  freePort,
  joined,
  mutualTls,
  peer,
  refused,
  settled,
}
