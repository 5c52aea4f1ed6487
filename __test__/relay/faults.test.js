'use strict'
// Outages and kills.

const assert = require('node:assert/strict')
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
