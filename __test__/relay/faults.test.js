'use strict'
// Outages, kills and lost streams.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { range, until } = require('../support.js')
const { fleet, settled } = require('./support.js')

test('three mailboxes exchange 10,000 messages while relays and the server are killed', async (t) => {
  const [server, ...machines] = await fleet(t, ['a', 'b', 'c'])
  const COUNT = 3334
  const agents = machines.map((machine, at) =>
    machine
      .node(
        async ({ Mailbox }, me, next, count) => {
          const mail = new Mailbox({ busyTimeoutMs: 60_000 })
          const [handled, stop] = [[], new AbortController()]
          const consuming = mail.consume(
            me,
            ({ subject }) =>
              void (handled.push(subject) === count && stop.abort()),
            { signal: stop.signal },
          )
          for (let number = 0; number < count; number++) {
            mail.send({ from: me, to: next, subject: `${number}` })
            await new Promise((resolve) => setTimeout(resolve, 4))
          }
          await consuming
          console.log(JSON.stringify(handled))
          mail.close()
        },
        `app:${machine.name}`,
        `app:${machines[(at + 1) % 3].name}`,
        COUNT,
      )
      .answer(),
  )
  const done = Promise.all(agents)
  const kills = { relays: 0, server: 0 }
  for (let [seed, busy] = [Number(process.env.SEED ?? 1), true]; busy;) {
    const random = (below) => (seed = (seed * 48271) % 0x7fffffff) % below
    const victim = [server, ...machines, ...machines][random(7)]
    await victim.down()
    await sleep(random(200))
    if (victim === server) await server.up()
    else victim.relay = victim.start(['relay', 'run'])
    kills[victim === server ? 'server' : 'relays']++
    busy = await Promise.race([
      done.then(() => false),
      sleep(random(500), true),
    ])
  }
  for (const handled of await done)
    assert.deepEqual(handled, range(COUNT).map(String))
  await settled(...machines)
  t.diagnostic(
    `${kills.relays} kills of a relay, ${kills.server} of the server`,
  )
  assert.ok(kills.relays >= 10 && kills.server >= 2, JSON.stringify(kills))

  const all = (machine) =>
    machine.sql(
      'SELECT id, sender, subject, read_at, acked_at FROM messages ORDER BY sender, seq',
    )
  const expected = all(machines[0])
  assert.deepEqual(
    expected.map((row) => row.acked_at && row.subject),
    machines.flatMap(() => range(COUNT).map(String)),
  )
  for (const machine of machines) {
    assert.deepEqual(all(machine), expected)
    assert.equal(machine.report().missed, undefined)
    assert.equal(machine.run(['doctor']).ok, true)
  }
})

test('mail queues while the server is down, and status and view say so', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  assert.equal(a.report().connection, 'connected')
  assert.match(a.fail(['relay', 'run']), /already running/)
  assert.match(a.fail(['relay', 'remove']), /Stop/)
  await server.down()
  const id = a.send('queued')
  const report = await until(() =>
    [a.report()].find(({ connection }) => connection === 'disconnected'),
  )
  assert.equal(report.backlog, 1)
  assert.match(a.exec(['view']).stdout, /^relay offline · Nobody is stuck/)
  await server.up()
  await b.has(id)
  await a.down('SIGINT')
  assert.deepEqual(
    [a.relay.signalCode, a.report().connection],
    ['SIGINT', 'stopped'],
  )
})

test('a machine that has fallen behind the retention is told so, and goes on', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('seen'))
  await b.down()
  for (const subject of ['lost', 'lost too']) {
    a.send(subject, '--ref', '.')
    await a.drained()
  }
  await server.stream(({ streams }) => streams.purge('AGENT_MAIL'))
  await b.up()
  assert.equal(b.report().missed.envelopes, 2)
  await b.has(a.send('later'))
  // The purge has also left it with no sign of another member, until a moment after it hears from one.
  const { missed, warnings } = await b.reports(
    (report) => !/no sign of another member/.test(report.warnings[0]),
  )
  assert.deepEqual(
    [missed.envelopes, missed.from, b.subjects()],
    [2, ['a'], ['seen', 'later']],
  )
  assert.match(warnings[0], /retention.*export/)
  assert.equal(
    b.run(['import', '-'], { input: a.exec(['export']).stdout }).imported,
    2,
  )
  assert.deepEqual(
    b.sql("SELECT refs, from_machine FROM messages WHERE subject = 'lost'"),
    [{ refs: `["a:${a.home}"]`, from_machine: 'a' }],
  )
  await b.down('SIGTERM')
  assert.match(await b.relay.stderrText, /fell behind/)
})

test('a server that has lost its store is noticed, and its new stream is read from the start', async (t) => {
  for (const count of [1, 4]) {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    for (const subject of ['old 1', 'old 2']) await b.has(a.send(subject))
    for (const victim of [b, server]) await victim.down()
    fs.rmSync(path.join(server.home, 'store'), { recursive: true })
    await server.up()
    // The new stream needs a sign of b, or a would hold its queue until b's relay ran.
    await b.join(a)
    for (const at of range(count)) {
      a.send(`${at}`)
      await a.drained()
    }
    await b.up()
    await until(() => b.subjects().length === 2 + count)
    assert.ok(b.report().missed)
  }
})
