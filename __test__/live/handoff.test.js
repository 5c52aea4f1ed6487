'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, addresses, notices } = require('./support.js')

test('Claude Code hands a task to a Codex that nobody has touched, and wakes for the reply', async (t) => {
  const box = await Live.with(t, ['claude', 'codex'])
  const [codex, claude] = [
    await box.window('codex'),
    await box.window('claude'),
  ]

  let lead = await claude.prompt('Have Codex review the schema')
  assert.deepEqual(addresses(lead.text), ['app:claude'])
  lead = await claude.use(lead, 'mail_send', {
    to: 'app:codex',
    subject: 'Review',
    body: 'Is the schema sound?',
  })
  await claude.finish(lead)

  // No key is pressed from here on, so a permission prompt would stall the test.
  let worker = await codex.model.next()
  assert.deepEqual(
    [addresses(worker.text), notices(worker.text)],
    [['app:codex'], 1],
  )
  assert.doesNotMatch(worker.text, /schema sound/)
  worker = await codex.use(worker, 'mail_read')
  assert.match(worker.added, /Is the schema sound\?/)
  const [task] = box.run(['list', 'app:codex'])
  worker = await codex.use(worker, 'mail_send', {
    reply_to: task.id,
    body: 'It lacks an index.',
  })
  await codex.finish(worker)

  lead = await claude.model.next()
  assert.equal(notices(lead.added), 1)
  assert.doesNotMatch(lead.text, /lacks an index/)
  lead = await claude.use(lead, 'mail_read')
  assert.match(lead.added, /It lacks an index\./)
  await claude.finish(lead)

  // Mail is marked only after its result has been written, and a slow disk can make that outlast the turn.
  await until(() => box.status('app:claude').unread === 0)
  assert.deepEqual(
    box
      .run(['status'])
      .map(({ agent, unread, unacked }) => [agent, unread, unacked]),
    [
      ['app:claude', 0, 1],
      ['app:codex', 0, 0],
    ],
  )
  await Promise.all([
    box.armed('app:claude'),
    box.armed('app:codex'),
    claude.model.staysIdle(),
    codex.model.staysIdle(),
  ])
})
