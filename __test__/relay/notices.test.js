'use strict'
// A sender hears each notice once, though machines die, homes move and mailboxes are restored.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { range, until } = require('../support.js')
const { fleet, settled } = require('./support.js')

const [LEAD, WORKER] = ['app:lead', 'app:worker']
/** Makes the other machines ones whose heartbeats stopped long ago. */
const SILENCE =
  "UPDATE machines SET version = '1', heard = 1, added = 1, roster_at = 1"

/** Machines of these names. The lead's home is the first, and the worker's the second. */
async function team(t, ...names) {
  const [, ...machines] = await fleet(t, names)
  machines[0].run(['read', LEAD])
  machines[1].run(['read', WORKER])
  await settled(...machines)
  return machines
}

const give = (machine, ...flags) =>
  machine.run([
    ...`send --from ${LEAD} --to ${WORKER} --task --subject s`.split(' '),
    ...flags,
  ]).id

/** The lead's unread notices, each with its task, in a fixed order. */
function heard(machine) {
  const mail = machine.open()
  mail.tasks()
  const { messages } = mail.read(LEAD)
  return messages
    .map(({ notice, cause, replyTo }) =>
      [notice, cause, replyTo].filter(Boolean).join(' '),
    )
    .toSorted()
}

const noticeIds = (machine) =>
  machine
    .sql(
      `SELECT id FROM messages WHERE sender = 'agent-mail:postmaster' AND recipient = '${LEAD}' ORDER BY id`,
    )
    .map((row) => row.id)

test('a new home posts the notices that the former could not, and that adds none when it is back', async (t) => {
  const [a, b, c] = await team(t, 'a', 'b', 'c')
  const worker = b.open()
  const done = give(a)
  await settled(a, b, c)
  worker.completeDelivery(worker.deliverNext(WORKER).token)
  await settled(a, b, c)
  assert.deepEqual(heard(a), [`done ${done}`])
  const [failed, late] = [give(a), give(a, '--due', '20m')]
  await settled(a, b, c)
  await a.down()

  worker.releaseDelivery(worker.deliverNext(WORKER).token, { fail: true })
  await settled(b, c)
  c.sql('UPDATE tasks SET due = 1, check_at = 1 WHERE due NOT NULL')
  for (const machine of [b, c]) machine.run(['tasks'])
  c.run(['relay', 'home', LEAD])
  assert.deepEqual(heard(c), [`failed ${failed}`, `late ${late}`])

  a.sql('UPDATE tasks SET due = 1, check_at = 1 WHERE due NOT NULL')
  a.run(['tasks'])
  await a.up()
  await settled(a, b, c)
  a.run(['relay', 'home', LEAD])
  assert.deepEqual(heard(a), [])
  await settled(a, b, c)
  assert.equal(noticeIds(a).length, 3)
  for (const machine of [b, c])
    assert.deepEqual(noticeIds(machine), noticeIds(a))
})

test('a lead that listens while its restored mailbox catches up has one notice for each task', async (t) => {
  const [a, b] = await team(t, 'a', 'b')
  const [lead, worker] = [a.open(), b.open()]
  const tasks = range(60).map(
    () => lead.send({ from: LEAD, to: WORKER, subject: 's', task: true }).id,
  )
  await settled(a, b)
  const { path: copy } = a.run(['backup', 'copy.db'])
  const bulk = range(20).map((at) => `app:other${at}`)
  for (const id of tasks) {
    worker.completeDelivery(worker.deliverNext(WORKER).token)
    // Other mail makes the stream too long to be read in one transaction.
    worker.sendMany([
      { from: WORKER, to: bulk, subject: 's', body: 'x'.repeat(2000) },
    ])
    await until(() =>
      lead.read(LEAD).messages.some((message) => message.replyTo === id),
    )
  }
  await settled(a, b)
  const before = noticeIds(a)
  lead.close()
  await a.down('SIGTERM')
  fs.renameSync(copy, a.path)

  a.start(['listen', LEAD], { stdio: 'ignore' })
  await until(() => a.status(LEAD).watch_state === 'armed')
  await a.up()
  await settled(a, b)
  a.run(['tasks'])
  await settled(a, b)
  assert.equal(before.length, 60)
  assert.deepEqual([noticeIds(a), noticeIds(b)], [before, before])
})

const WAYS_TO_START = {
  read: (b) => b.run(['read', WORKER]),
  claimed: (b) => b.run(['claim', WORKER]),
  'under consume': (b) => {
    b.open().consume(WORKER, () => new Promise((resolve) => b.onEnd(resolve)))
  },
}

const WAYS_TO_GO = {
  dies: (a) => a.sql(SILENCE),
  'is removed': async (a) => {
    a.run(['relay', 'untrust', 'b'])
    await until(() => a.sql('SELECT 1 FROM machines').length === 0)
  },
}

for (const [start, begin] of Object.entries(WAYS_TO_START))
  for (const [end, go] of Object.entries(WAYS_TO_GO))
    test(`a task that is ${start} on a machine that ${end} is quiet, with the cause machine`, async (t) => {
      const [a, b] = await team(t, 'a', 'b')
      const id = give(a)
      await b.has(id)
      begin(b)
      await until(
        () =>
          a.run(['tasks'])[0].state === 'started' &&
          a.sql('SELECT 1 FROM remote_agents').length,
      )
      await b.down('SIGKILL')
      // The relay takes in any heartbeat that is still on its way.
      await a.down('SIGTERM')
      await a.up()
      await go(a)
      a.pass(25)
      assert.deepEqual(heard(a), [])
      a.pass(5)
      assert.deepEqual(heard(a), [`quiet machine ${id}`])
    })
