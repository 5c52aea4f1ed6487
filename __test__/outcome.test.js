'use strict'
// `outcome`: waiting for a task that exists.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch, assertHas } = require('./support.js')

const TASK = { from: 'a:lead', to: 'a:w', subject: 's', task: true }

test('outcome follows a reassignment that is made while it waits', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const { id } = mail.send(TASK)
  const waiting = mail.outcome(id)
  const next = mail.reassign('a:lead', id, { to: 'a:x' })
  assertHas(await mail.outcome(id, { timeoutMs: 0 }), { timeout: true })
  box.run(['finish', 'a:x', next.id])
  assertHas(await waiting, { id: next.id, state: 'done' })
})

test('outcome ends when the recipient is gone', (t) => {
  const box = new Scratch(t)
  const { id } = box.open().send(TASK)
  box.run(['join', 'a:w'])
  box.run(['retire', 'a:w'])
  assertHas(box.run(['outcome', id]), { notice: 'gone', state: 'pending' })
})

test("an onlooker's outcome leaves the sender's mail unread", async (t) => {
  const box = new Scratch(t)
  const { id } = box.open().send(TASK)
  box.run(['finish', 'a:w', id])
  const unreadAfter = (env) => {
    assert.equal(box.run(['outcome', id], { env }).state, 'done')
    return box.status('a:lead').unread
  }
  await t.test('if it is another agent', () =>
    assert.equal(unreadAfter({ AGENT_MAIL_AGENT: 'a:x' }), 1),
  )
  await t.test('if it has no address, and the sender is a conversation', () => {
    box.exec(['hook', 'claude'], {
      env: { AGENT_MAIL_AGENT: 'a:lead' },
      input: JSON.stringify({
        hook_event_name: 'SessionStart',
        session_id: 'lead',
        cwd: box.home,
      }),
    })
    assert.equal(unreadAfter({}), 1)
    assert.equal(unreadAfter({ AGENT_MAIL_AGENT: 'a:lead' }), 0)
  })
})

test('a wait for a task ends when that is stranded', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const task = { from: 'a:lead', to: 'a:w', subject: 's', task: true }
  const first = mail.send(task)
  const { id } = mail.send({ ...task, after: [first.id] })
  mail.cancel('a:lead', first.id)
  const { state, notice, timeout } = box.run(['outcome', id])
  assert.deepEqual([state, notice, timeout], ['waiting', 'stranded', false])
  assert.match(box.exec(['tasks', '--text']).stdout, /stranded/)
  assert.match(
    box.exec(['show', id, '--text']).stdout,
    /Waits for \w+, which was cancelled/,
  )
})
