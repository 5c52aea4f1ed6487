'use strict'
// A task with a check, between a lead on one machine and a worker on another.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { repository } = require('../repository-support.js')
const { assertHas } = require('../support.js')
const { fleet, settled } = require('./support.js')

test('only its check makes a relayed task done', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const [lead, worker] = [a.open(), b.open()]
  const draft = { from: 'app:lead', to: 'app:w', subject: 's', task: true }
  const { id } = lead.send({ ...draft, check: 'true' })
  await settled(a, b)
  await t.test("not another program's acknowledgement", async () => {
    assert.equal(worker.deliverNext('app:w').message.task.check, 'true')
    b.sql("UPDATE messages SET read_at = 'now', acked_at = 'now'")
    worker.tasks()
    await settled(a, b)
    assert.equal(lead.show(id).task.state, 'started')
  })
  await t.test('and the outcome crosses with its work', async () => {
    const work = repository(b)
    b.run(['finish', 'app:w', id, '--', 'true'], { cwd: work.folder })
    assertHas((await lead.outcome(id)).reply, {
      outcome: 'done',
      work,
      checked: { command: 'true', commit: work.commit },
    })
  })
})
