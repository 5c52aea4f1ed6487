'use strict'
// Heartbeats: the other machines in `relay status`, and their agents in `who`.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { version } = require('../../package.json')
const { until } = require('../support.js')
const { chain, tap, warnings } = require('./fleet-support.js')
const { Machine, Server, fleet, joined, settled } = require('./support.js')

const row = (machine, agent) => machine.run(['who', '--agent', agent])[0]
const reaches = (machine, agent, state) =>
  until(() => row(machine, agent)?.state === state)
const sendWarnings = (machine, to) =>
  machine.exec(['send', '--from', 'app:lead', '--to', to, '--subject', 's'])
    .stdout
const findings = (machine) =>
  machine
    .run(['doctor'])
    .findings.filter(({ check }) => check === 'relay')
    .map(({ problem, fix }) => `${problem} ${fix}`)
    .join('\n')
/** Moves all that `machine` has heard into the past. */
const age = (machine, ms) =>
  machine.sql(
    `UPDATE machines SET added = added - ${ms}, heard = heard - ${ms}, roster_at = roster_at - ${ms}`,
  )

test('who shows the agents of other machines, and heartbeats leave nothing in the stream', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  const seen = await tap(server)
  b.run(['join', 'app:worker', '--role', 'Reviews SQL'])
  await until(() => row(a, 'app:worker')?.role === 'Reviews SQL')
  const listener = b.start(['listen', 'app:worker'])
  await reaches(a, 'app:worker', 'idle')
  const [here, there] = [a, b].map((machine) => row(machine, 'app:worker'))
  assert.deepEqual({ ...here, since: there.since }, { ...there, home: 'b' })
  assert.ok(Math.abs(Date.parse(here.since) - Date.parse(there.since)) < 30_000)
  await settled(a, b)
  const stored = () =>
    server.stream(
      async ({ streams }) => (await streams.info('AGENT_MAIL')).state.messages,
    )
  const [before, beats] = [await stored(), seen.length]

  listener.kill('SIGKILL')
  await reaches(a, 'app:worker', 'gone')
  assert.match(sendWarnings(b, 'app:nobody'), /never sent/)
  b.run(['retire', 'app:worker'])
  await reaches(a, 'app:worker', 'retired')
  assert.match(
    a.fail([
      'send',
      '--from',
      'app:lead',
      '--to',
      'app:worker',
      '--subject',
      's',
    ]),
    /is retired/,
  )
  await settled(a, b)
  await until(
    () =>
      seen.slice(beats).filter(({ subject }) => subject === 'agent-mail-live.b')
        .length >= 2,
  )
  assert.equal(await stored(), before + 1)
})

test("a task goes to a free agent on another machine, and only its sender's home raises the notice when that retires", async (t) => {
  const [, a, b, c] = await chain(t, ['a', 'b', 'c'])
  a.run(['read', 'app:lead'])
  a.run(['join', 'app:unheard'])
  const listener = b.start(['listen', 'app:worker'])
  await reaches(a, 'app:worker', 'idle')
  const { id, recipient } = a.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    'app:*',
    '--any',
    '--subject',
    's',
    '--task',
    '--priority',
    'urgent',
  ])
  assert.deepEqual(
    [recipient, (await listener.json()).priority],
    ['app:worker', 'urgent'],
  )
  listener.kill('SIGTERM')
  await listener.exited
  b.run(['retire', 'app:worker'])
  for (const machine of [a, c]) await reaches(machine, 'app:worker', 'retired')
  const notices = a.run(['read', 'app:lead']).messages
  assert.deepEqual(
    notices.map((message) => [message.notice, message.reply_to]),
    [['gone', id]],
  )
  await settled(a, b, c)
  for (const machine of [b, c]) assert.equal(machine.subjects().length, 2)
})

test('a member that has not heard of this machine shows in status, doctor and send, until it has', async (t) => {
  const [server, b, c] = await fleet(t, ['b', 'c'])
  b.run(['read', 'app:worker'])
  await b.drained()
  await Promise.all([b.down(), c.down()])
  const a = new Machine(t, 'a', server.url)
  await a.join(b)
  assert.deepEqual(a.report().machines[0], {
    name: 'b',
    last_heard: null,
    trusts_us: null,
    version: null,
  })
  await server.stream(({ streams }) =>
    streams.purge('AGENT_MAIL', { filter: 'agent-mail.*.fleet' }),
  )
  for (const machine of [b, a]) await machine.up()
  await until(() => a.report().machines[0].trusts_us === false)
  assert.match(findings(a), /b does not trust this machine.*relay invite` on b/)
  assert.match(
    sendWarnings(a, 'app:new'),
    /app:new may live on b, which does not trust this machine/,
  )

  await a.join(b)
  // The purge was a gap, so b grants no key until c has answered.
  await c.up()
  await until(
    () => a.report().machines[0].trusts_us && a.status('app:worker')?.home,
  )
  const [{ last_heard, ...rest }] = a.report().machines
  assert.deepEqual(rest, { name: 'b', trusts_us: true, version })
  assert.ok(Math.abs(Date.now() - Date.parse(last_heard)) < 60_000)
  assert.doesNotMatch(sendWarnings(a, 'app:worker'), /lives on/)
})

test('a silent machine is warned of, and the state of its agents is unknown', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await new Machine(t, 'c', server.url).join(a)
  b.start(['listen', 'app:worker'])
  await reaches(a, 'app:worker', 'idle')
  await b.down()
  await a.down()
  await a.up()
  await until(() => a.sql('SELECT 1 FROM relay WHERE heartbeat').length)
  assert.equal(warnings(a), '')
  age(a, 36_000)
  assert.match(
    findings(a),
    /Nothing has been heard from b since 2.*On b, run: agent-mail relay run.*\nNothing has been heard from c\./,
  )
  assert.match(
    sendWarnings(a, 'app:worker'),
    /lives on b, which has been silent since/,
  )
  assert.deepEqual(
    [row(a, 'app:worker').state, row(a, 'app:worker').home],
    ['unknown', 'b'],
  )

  await a.down()
  a.sql('UPDATE relay SET heartbeat = heartbeat - 30000')
  assert.match(
    sendWarnings(a, 'app:worker'),
    /lives on b, and this machine's relay is stopped or offline/,
  )

  for (const machine of [a, b]) await machine.up()
  await reaches(a, 'app:worker', 'idle')
  a.run(['relay', 'untrust', 'c'])
  assert.equal(warnings(a), '')
})

test('a NATS user that may not send heartbeats still exchanges mail, on one connection', async (t) => {
  const permissions =
    'permissions: { publish: ["agent-mail.>", "$JS.API.>"], subscribe: ["_INBOX.>"] }'
  const server = await Server.start(
    t,
    `authorization { users: [{ user: u, password: p, ${permissions} }] }`,
  )
  const url = server.url.replace('//', '//u:p@')
  const [a, b] = await joined(t, { a: url, b: url })
  await b.has(a.send('there'))
  await a.has(b.send('back'))
  a.relay.kill('SIGTERM')
  const { stdout, stderr } = await a.relay.done()
  assert.deepEqual(
    [
      stdout,
      stderr.match(/agent-mail-live\.\*/g)?.length,
      /Not connected/.test(stderr),
    ],
    ['', 1, false],
  )
})
