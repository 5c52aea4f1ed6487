'use strict'
// Mailboxes that are restored or cleaned up, while the stream has lost what they once had.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { until } = require('../support.js')
const { join } = require('./fleet-support.js')
const { age, cleanUp, purge } = require('./resend-support.js')
const { fleet, settled } = require('./support.js')

/** Gives the function that stops the relay and puts the mailbox back, with any of the `settings`. */
function backUp(machine, ...settings) {
  const { path: copy } = machine.run(['backup', 'copy.db'])
  const files = settings.map((name) => machine.configFile(name))
  const contents = files.map((file) => fs.readFileSync(file))
  return async () => {
    await machine.down('SIGTERM')
    fs.renameSync(copy, machine.path)
    files.forEach((file, at) => fs.writeFileSync(file, contents[at]))
  }
}

const stateOf = (machine, id) => machine.run(['show', id]).task.state

for (const isPurged of [false, true]) {
  test(`a restored worker does no finished task again, ${isPurged ? 'without' : 'with'} the stream`, async (t) => {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    b.run(['read', 'app:worker'])
    await settled(a, b)
    const restore = backUp(b)
    const done = a.send('done', '--task')
    // These keep the task and its outcome apart in the stream.
    a.fill(600, { to: 'app:other', body: 'x'.repeat(2000) })
    await settled(a, b)
    b.run(['finish', 'app:worker', done, '--body', 'result'])
    await settled(a, b)
    await restore()
    const open = a.send('open', '--task')
    await a.drained()
    if (isPurged) await purge(server)
    const claim = b.start(['claim', 'app:worker', '--wait'])
    await b.armed('app:worker')
    await b.up()
    assert.equal((await claim.answer()).delivery.message.id, open)
  })
}

test('a machine that is restored with its settings takes no mail from the others', async (t) => {
  const [server, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  a.send('before')
  await settled(a, b, c)
  await c.down('SIGTERM')
  const restore = backUp(a, 'relay.number')
  await b.has(a.send('between'))
  await restore()
  await purge(server)
  a.send('after')
  for (const machine of [c, a]) await machine.up()
  for (const machine of [a, b, c])
    await until(
      () => machine.subjects().toSorted().join() === 'after,before,between',
    )
})

test('an outcome that its own machine has cleaned up comes from another', async (t) => {
  const [server, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  const task = a.send('task', '--task')
  await settled(a, b, c)
  const restore = backUp(a)
  b.run(['finish', 'app:worker', task, '--body', 'result'])
  await settled(a, b, c)
  a.run(['read', 'app:a', '--ack'])
  await settled(a, b, c)
  age(b)
  await until(() => (cleanUp(b), b.subjects().length === 0))
  await restore()
  await purge(server)
  await a.up()
  await until(() => stateOf(a, task) === 'done')
  assert.deepEqual(
    [
      a.sql("SELECT 1 FROM messages WHERE body = 'result'").length,
      b.subjects(),
    ],
    [1, []],
  )
})

test('a task that was passed on and cleaned up does not come back with its own machine', async (t) => {
  const [server, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  await b.down()
  const task = a.send('task', '--task')
  await settled(a, c)
  await a.down()
  await purge(server)
  await b.up()
  await b.has(task)
  await a.up()
  b.run(['finish', 'app:worker', task, '--body', 'result'])
  await settled(a, b, c)
  age(b)
  cleanUp(b)
  await purge(server)
  const d = join(t, 'd', a)
  await d.up()
  await d.has(task)
  await b.has(a.send('later'))
  assert.equal(b.exec(['show', task]).status, 1)
})

test('changes that a restore has taken from everyone are not asked for any more', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.down()
  const restore = backUp(a)
  a.send('gone')
  await a.drained()
  await restore()
  await purge(server)
  for (const machine of [a, b]) await machine.up()
  await b.has(a.send('later'))
  await b.reports(({ missed, warnings }) => !missed.from.length && !warnings)
})
