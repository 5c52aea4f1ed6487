'use strict'
// After a gap in the stream, a machine confirms who is a member before it sends anything or grants a key.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  chain,
  content,
  join,
  tap,
  trusted,
  trusts,
  warnings,
} = require('./fleet-support.js')
const { fleet, settled } = require('./support.js')

const purge = (server, options) =>
  server.stream(({ streams }) => streams.purge('AGENT_MAIL', options))

async function replace(server) {
  await server.down()
  fs.rmSync(path.join(server.home, 'store'), { recursive: true })
  await server.up()
}

const waitsFor = (machine, names) =>
  until(() => (machine.report().waiting_for ?? []).join() === names)

/** The tap also sees each envelope as it is delivered, with or without its content. */
const sentBy = (seen, name) =>
  [...new Set(seen.map(({ text }) => text))]
    .filter((text) => /^[\w-]{86}\n/.test(text))
    .map(content)
    .filter(({ machine }) => machine === name)
const secretsOf = (seen, name) =>
  sentBy(seen, name).filter(
    ({ batch, statement, heartbeat }) =>
      batch || statement?.grant || heartbeat?.roster,
  )
const challenge = (seen, name) =>
  until(() => sentBy(seen, name).find(({ statement }) => statement?.asks))

/** Three machines that are off. `a` has announced the removal of `old`, which neither of the others has read. */
async function afterRemoval(t) {
  const [server, a, b, old] = await fleet(t, ['a', 'b', 'old'])
  await old.has(b.send('before'))
  await settled(a, b, old)
  await Promise.all([b.down(), old.down()])
  a.run(['relay', 'untrust', 'old'])
  a.send('after the removal')
  await a.drained()
  await a.down()
  return [server, a, b, old]
}

/** Two machines that are off, and a stream that has lost mail that `b` had not read. */
async function afterGap(t) {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await a.has(b.send('before'))
  await b.down()
  a.send('lost')
  await settled(a)
  await a.down()
  await purge(server)
  return [server, a, b]
}

for (const [loss, lose] of Object.entries({
  purged: purge,
  replaced: replace,
  'purged of statements': (server) =>
    purge(server, { filter: 'agent-mail.a.fleet' }),
  'purged of its end': async (server) => {
    for (const filter of ['agent-mail.a.fleet', 'agent-mail.a'])
      await purge(server, { filter })
  },
})) {
  test(`a removed machine reads nothing from one that missed the removal, in a stream that was ${loss}`, async (t) => {
    const [server, a, b, old] = await afterRemoval(t)
    await lose(server)
    const seen = await tap(server)
    const id = b.send('secret', '--attach', b.write('file', 'x'))
    await b.up()
    await old.up()
    await until(
      () => b.report().waiting_for?.join() === 'a' || !b.report().backlog,
    )
    assert.deepEqual(secretsOf(seen, 'b'), [])

    await a.up()
    await a.has(id)
    await until(() => /has been removed/.test(warnings(old)))
    assert.deepEqual(
      [trusted(b), b.report().waiting_for, old.report().waiting_for],
      ['a', undefined, undefined],
    )
    assert.ok(!old.subjects().includes('secret'))
  })
}

test('a wait after a gap', async (t) => {
  const [server, a, b, old] = await afterRemoval(t)
  await purge(server)
  const seen = await tap(server)
  b.send('queued')
  await b.up()
  await old.up()
  await waitsFor(b, 'a')

  await t.test('is told of, with its fixes', async () => {
    const told =
      /a member from a\..*relay run` on a\..*relay untrust a --keep b old`/s
    await b.reports(({ error }) => told.test(error))
    assert.match(warnings(b), told)
    assert.match(b.exec(['doctor']).stdout, told)
    assert.match(b.exec(['view']).stdout, /^relay waits for a ·/)
    const send = 'send --from app:b --to app:new --subject s'.split(' ')
    await until(() => /has heard from a\./.test(b.run(send).warnings))
  })

  await t.test('outlasts a kill, and a damaged record', async () => {
    await b.down()
    assert.deepEqual(b.report().waiting_for, ['a'])
    fs.writeFileSync(b.configFile('relay.roll-call'), '{')
    await b.up()
    await waitsFor(b, 'a')
    assert.deepEqual(secretsOf(seen, 'b'), [])
  })

  await t.test('holds for a machine that is invited meanwhile', async () => {
    const c = join(t, 'c', b)
    c.send('from c')
    await c.up()
    await waitsFor(c, 'a')
    assert.deepEqual(secretsOf(seen, 'c'), [])
    await c.down()
    await waitsFor(b, 'a')
  })

  await t.test('ends when the absent member is removed', async () => {
    b.run(['relay', 'untrust', a.name, '--keep', 'b', 'old'])
    await b.drained()
    assert.equal(b.report().waiting_for, undefined)
    await until(() => secretsOf(seen, 'b').some(({ batch }) => batch))
  })
})

test('two machines need not be on at the same time', async (t) => {
  const [server, a, b] = await afterGap(t)
  const seen = await tap(server)
  const id = b.send('queued')
  await b.up()
  await challenge(seen, 'b')
  await b.down()
  await a.up()
  await until(() =>
    sentBy(seen, 'a').some(({ statement }) => statement?.answers),
  )
  await a.down()
  await b.up()
  await b.drained()
  await b.down()
  await a.up()
  await a.has(id)
})

test('an answer from before a second gap does not count when it is put back', async (t) => {
  const [server, a, b] = await afterGap(t)
  const seen = await tap(server)
  await b.up()
  await challenge(seen, 'b')
  await b.down()
  await a.up()
  const answer = await until(() =>
    seen.find(
      ({ subject, text }) =>
        subject === 'agent-mail.a.fleet' &&
        text &&
        content(text).statement.answers,
    ),
  )
  await a.down()
  await purge(server)
  await b.up()
  await until(
    () => sentBy(seen, 'b').filter(({ statement }) => statement).length > 1,
  )
  await server.stream(async ({ publish }) => {
    await publish(answer.text)
    await publish('junk')
  })
  await b.reports(({ rejected }) => rejected.unsigned === 1)
  assert.deepEqual(b.report().waiting_for, ['a'])
  await a.up()
  await a.has(b.send('after'))
})

test('a challenge that is purged is made again', async (t) => {
  const [server, a, b] = await afterGap(t)
  const seen = await tap(server)
  await b.up()
  await challenge(seen, 'b')
  await purge(server)
  await a.up()
  await Promise.all([a.has(b.send('from b')), b.has(a.send('from a'))])
})

test('machines that are all in doubt at once go on after a few statements each', async (t) => {
  const [server, ...machines] = await fleet(t, ['a', 'b', 'c', 'd'])
  await Promise.all(machines.map((machine) => machine.down()))
  await replace(server)
  const seen = await tap(server)
  const ids = machines.map((machine) => machine.send('queued'))
  await Promise.all(machines.map((machine) => machine.up()))
  for (const machine of machines) for (const id of ids) await machine.has(id)
  // Its challenge, at most one answer for each of the others, and its keys.
  for (const { name } of machines)
    assert.ok(
      sentBy(seen, name).filter(({ statement }) => statement).length <= 5,
    )
})

test('a machine that had read all of the stream does not wait, and tells a removed one of its removal', async (t) => {
  const [server, a, b, old] = await fleet(t, ['a', 'b', 'old'])
  await old.down()
  a.run(['relay', 'untrust', 'old'])
  await trusts(b, 'a')
  await a.has(b.send('before'))
  await b.has(a.send('before too'))
  await settled(a, b)
  await a.down()
  await purge(server)
  await old.up()
  await until(() => /has been removed/.test(warnings(old)))
  b.send('after')
  await b.drained()
})

test('what left the stream before a machine joined is no gap, unlike what left before it first ran', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await a.has(b.send('before'))
  await b.down()
  const early = join(t, 'early', a)
  await trusts(a, 'b,early')
  await b.up()
  await b.has(a.send('later'))
  await b.down()
  await settled(a)
  await purge(server)
  const late = join(t, 'late', a)
  await late.up()
  await a.has(late.send('from late'))
  await early.up()
  await waitsFor(early, 'b')
})
