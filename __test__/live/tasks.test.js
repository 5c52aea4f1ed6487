'use strict'
// Tasks between the real runtimes, with a lead that only sleeps.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, notices } = require('./support.js')

/** Takes the turn that mail has started, reads that mail, and gives the request that carries it. */
async function wake(window) {
  const request = await window.model.next()
  assert.equal(notices(request.added), 1)
  return window.use(request, 'mail_read')
}

test('an idle lead wakes for a result and for a killed worker, reassigns, and gets the other result', async (t) => {
  const box = await Live.with(t, ['claude', 'codex', 'opencode'])
  const [survivor, victim, lead] = [
    await box.window('codex'),
    await box.window('opencode'),
    await box.window('claude'),
  ]
  // `tasks` and `read` raise notices themselves. The test looks with SQL, so that only the lead's waiter can.
  const taskOf = (agent) =>
    box
      .sql(
        `SELECT id, state FROM tasks WHERE recipient = '${agent}' ORDER BY message`,
      )
      .at(-1)

  let request = await lead.prompt('Share out the work')
  request = await lead.use(request, 'mail_send', {
    to: 'app:codex',
    subject: 'Schema',
    body: 'Check the schema.',
    task: true,
  })
  request = await lead.use(request, 'mail_send', {
    to: 'app:opencode',
    subject: 'Queries',
    body: 'Check the queries.',
    task: true,
  })
  await lead.finish(request)

  // No key is pressed from here on.
  const [schema, queries] = [await wake(survivor), await wake(victim)]
  assert.match(schema.added, /Check the schema\./)
  assert.match(queries.added, /Check the queries\./)
  await survivor.finish(
    await survivor.use(schema, 'mail_finish', {
      id: taskOf('app:codex').id,
      body: 'It lacks an index.',
    }),
  )
  request = await wake(lead)
  assert.match(request.added, /It lacks an index\./)
  assert.match(request.added, /"outcome":"done"/)
  await lead.finish(request)
  await box.armed('app:claude')

  const { id, state } = taskOf('app:opencode')
  assert.equal(state, 'started')
  victim.crash()
  await until(
    () =>
      box.sql(
        "SELECT 1 FROM sessions WHERE kind = 'conversation' AND agent = 'app:opencode' AND live",
      ).length === 0,
  )
  // Within its minute of grace, the worker may yet come back.
  await lead.model.staysIdle()
  box.pass(1)
  request = await wake(lead)
  assert.match(request.added, /"notice":"gone"/)
  assert.match(request.added, /whoever is free: `mail_cancel /)
  assert.match(
    request.added,
    new RegExp(`Task ${id} is still open, and app:opencode is gone`),
  )
  await lead.finish(
    await lead.use(request, 'mail_cancel', { id, reassign_to: 'app:codex' }),
  )

  request = await wake(survivor)
  assert.match(request.added, /Check the queries\./)
  await survivor.finish(
    await survivor.use(request, 'mail_finish', {
      id: taskOf('app:codex').id,
      body: 'One scans a table.',
    }),
  )
  request = await wake(lead)
  assert.match(request.added, /One scans a table\./)
  await lead.finish(request)

  await Promise.all([lead.model.staysIdle(), survivor.model.staysIdle()])
  assert.equal(notices(request.text), 3)
  assert.deepEqual(
    box
      .run(['tasks', '--all'])
      .map((task) => `${task.subject} ${task.to} ${task.state}`),
    [
      'Queries app:codex done',
      'Queries app:opencode cancelled',
      'Schema app:codex done',
    ],
  )
  assert.deepEqual(
    box.run(['list', 'app:claude']).map((row) => row.outcome ?? row.notice),
    ['done', 'gone', 'done'],
  )
})
