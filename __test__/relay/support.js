'use strict'
// A NATS server on loopback, and machines that are each a scratch home.

const { once } = require('node:events')
const net = require('node:net')
const path = require('node:path')
const { ROOT, Scratch, until } = require('../support.js')

const peer = (name) => require(require.resolve(name, { paths: [path.join(ROOT, 'peers')] }))

async function kill(child, signal = 'SIGKILL') {
  child.kill(signal)
  await child.exited
}

class Server extends Scratch {
  /** `config` is the text of a configuration file. */
  static async start(t, config = '') {
    const server = new Server(t)
    const probe = net.createServer().listen(0, '127.0.0.1')
    await once(probe, 'listening')
    server.port = probe.address().port
    await new Promise((resolve) => probe.close(resolve))
    server.url = `nats://127.0.0.1:${server.port}`
    server.write('server.conf', `${typeof config === 'function' ? config(server) : config}\nping_max: 2`)
    await server.up()
    return server
  }

  async up() {
    const args = ['-js', '-a', '127.0.0.1', '-p', `${this.port}`, '-sd', 'store', '-c', 'server.conf']
    // Debian puts it in a folder that is only on root's PATH.
    this.process = this.start(args, { file: 'nats-server', stdio: 'ignore', env: { PATH: `${process.env.PATH}:/usr/sbin` } })
    await until(() => {
      const socket = net.connect(this.port, '127.0.0.1')
      return once(socket, 'data').then(() => socket.destroy(), () => false)
    })
  }

  down() {
    return kill(this.process)
  }

  /** Runs `job` with a client's view of the stream. */
  async stream(job) {
    const connection = await peer('@nats-io/transport-node').connect({ servers: this.url })
    const { streams } = await peer('@nats-io/jetstream').jetstreamManager(connection)
    const publish = (data) => connection.request('agent-mail.someone', data)
    const last = async () => Buffer.from((await streams.getMessage('AGENT_MAIL', { last_by_subj: 'agent-mail.>' })).data)
    return job({ streams, publish, last }).finally(() => connection.close())
  }
}

class Machine extends Scratch {
  constructor(t, name, url, ...flags) {
    super(t)
    this.name = name
    this.path = this.env.AGENT_MAIL_DB = path.join(this.home, 'mail/mail.db')
    this.key = this.run(['relay', 'init', '--name', name, '--url', url, ...flags]).public_key
  }

  trust(other) {
    return this.run(['relay', 'trust', other.name, other.key])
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

  send(subject, ...flags) {
    return this.run(['send', '--from', `app:${this.name}`, '--subject', subject, ...(flags.includes('--to') ? [] : ['--to', 'app:worker']), ...flags]).id
  }

  subjects() {
    return this.sql('SELECT subject FROM messages ORDER BY seq').map((row) => row.subject)
  }

  has(id) {
    return until(() => this.exec(['show', id]).status === 0)
  }

  drained() {
    return until(() => this.report().backlog === 0)
  }
}

/** Machines that all trust each other, with their relays running. */
async function fleet(t, names, config) {
  const server = await Server.start(t, config)
  const machines = names.map((name) => new Machine(t, name, server.url))
  for (const one of machines) for (const other of machines) if (one !== other) one.trust(other)
  for (const machine of machines) await machine.up()
  return [server, ...machines]
}

/** Waits until each machine has all that any has done. */
async function settled(...machines) {
  for (const machine of machines) await machine.drained()
  const seen = (machine) => JSON.stringify(machine.sql('SELECT position FROM relay'))
  const reached = (machine, other) => machine.sql(`SELECT 1 FROM relay_seen WHERE key = '${other.key}' AND through >= ${other.sql('SELECT published FROM relay')[0].published}`).length
  const silent = (machine) => machine.sql('SELECT 1 FROM relay WHERE published = 0').length
  await until(() => machines.every((one) => machines.every((other) => one === other || silent(other) || reached(one, other)) && seen(one) === seen(machines[0])))
}

module.exports = { Machine, Server, fleet, peer, settled }
