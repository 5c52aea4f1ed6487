'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES } = require('./support.js')

const reminders = (text) =>
  text.match(/agent-mail: \d+ started tasks? of/g)?.length ?? 0

for (const runtime of Object.keys(RUNTIMES)) {
  test(`${runtime}: a stop with a started task brings one reminder, which holds no text of the sender's`, async (t) => {
    const box = await Live.with(t, [runtime])
    const [agent, window] = [`app:${runtime}`, await box.window(runtime)]
    let request = await window.prompt('Get to work')
    const { id } = box.run([
      'send',
      '--from',
      'app:lead',
      '--to',
      agent,
      '--subject',
      'SECRET subject',
      '--body',
      'SECRET body',
      '--task',
    ])
    request = await window.use(await window.work(request), 'mail_read')
    assert.match(request.added, /"state":"started"/)
    request = await window.use(request, 'mail_send', {
      reply_to: id,
      body: 'On it.',
    })

    request.say('That is all.')
    request = await window.model.next()
    assert.equal(reminders(request.added), 1)
    assert.match(
      request.added,
      new RegExp(`1 started task of ${agent} .* \`finish ${agent} ID`),
    )
    assert.doesNotMatch(request.added, /SECRET/)
    await window.finish(request)
    await window.model.staysIdle()
    await box.reaches(agent, runtime === 'gemini' ? 'away' : 'idle')

    request = await window.use(await window.prompt('Wrap it up'), 'mail_tasks')
    assert.match(request.added, new RegExp(id))
    await window.finish(
      await window.use(request, 'mail_finish', {
        id,
        fail: true,
        body: 'There is no schema.',
      }),
    )
    assert.deepEqual(
      box.run(['list', 'app:lead']).map((row) => row.outcome),
      ['failed', undefined],
    )
  })
}
