'use strict'
// Claude Code stops taking wake-ups that come quickly and lead to no tool call.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, notices } = require('./support.js')

async function idleWindow(t) {
  const box = await Live.with(t, ['claude'])
  const window = await box.window('claude', {
    args: ['--permission-mode', 'default'],
  })
  await box.armed('app:claude')
  return { box, window }
}

test('claude: twelve messages in a row each start a turn, though no turn calls a tool', async (t) => {
  const { box, window } = await idleWindow(t)
  for (let sent = 0; sent < 12; sent++) {
    box.send('app:claude')
    const request = await window.model.next()
    assert.equal(notices(request.added), 1)
    request.say('Noted')
    await box.reaches('app:claude', 'idle')
  }
  assert.doesNotMatch(window.screen(), /wake limit/)
})

test("claude: if the user's own hook uses up the limit, the person is told which window to prompt", async (t) => {
  const box = await Live.with(t, ['claude'])
  const flood = {
    type: 'command',
    command: 'test -e ~/calm || { echo again >&2; exit 2; }',
    asyncRewake: true,
  }
  const settings = JSON.stringify({ hooks: { Stop: [{ hooks: [flood] }] } })
  const window = await box.window('claude', {
    args: ['--permission-mode', 'default', '--settings', settings],
  })
  await window.enter('Work')
  await until(async () => {
    if (window.model.isAsked) (await window.model.next()).say('Noted')
    return /wake limit/.test(window.screen())
  })
  box.write('calm', '')
  await box.reaches('app:claude', 'idle')
  box.send('app:claude')
  await window.model.staysIdle()
  box.pass(2)
  box.send('app:other')
  const { messages } = box.run(['read', 'app:human'])
  assert.deepEqual(
    messages.map(({ notice }) => notice),
    ['escalated'],
  )
  assert.ok(messages[0].body.includes(`claude in ${box.repository}`))
  await box.reaches('app:claude', 'away')
  await window.finish(await window.prompt('Go on'))
  await box.reaches('app:claude', 'idle')
})
