'use strict'
// What only one runtime does.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, addresses, notices } = require('./support.js')

test('claude: a refused stop and a wake-up are shown as mail, and not as errors', async (t) => {
  const box = await Live.with(t, ['claude'])
  const window = await box.window('claude', {
    args: ['--permission-mode', 'default'],
  })
  let request = await window.prompt('Work')
  box.send('app:claude')
  request.say('Stopping')
  request = await window.model.next()
  assert.equal(notices(request.added), 1)
  await window.finish(await window.use(request, 'mail_read'))
  await box.armed('app:claude')
  box.send('app:claude')
  request = await window.model.next()
  await window.finish(request)
  assert.match(
    window.screen(),
    /1 unread message[^]*New mail from another agent/,
  )
  assert.doesNotMatch(
    window.screen() + request.added,
    /error|problem|feedback/i,
  )
})

for (const [runtime, args, question] of [
  ['claude', ['--permission-mode', 'default'], /Do you want to proceed/],
  ['gemini', [], /Allow execution of MCP tool/],
  ['copilot', [], /Do you want to use this tool/],
  ['qwen', [], /Allow execution of MCP tool/],
]) {
  test(`${runtime}: with --no-allow-tools, the user is asked`, async (t) => {
    const box = await Live.with(t, [runtime])
    box.run(['setup', runtime, '--no-allow-tools'])
    const window = await box.window(runtime, { args })
    const result = window.use(await window.prompt('Write'), 'mail_send', {
      to: 'app:lead',
      subject: 's',
    })
    await window.shows(question)
    assert.deepEqual(box.run(['list', 'app:lead']), [])
    await window.model.staysIdle(1000)
    window.press('Enter')
    assert.match((await result).added, /app:lead/)
  })
}

test('codex: two windows both keep waking, and one that is closed does not', async (t) => {
  const box = await Live.with(t, ['codex'])
  const windows = {}
  for (const name of ['first', 'second']) {
    const window = (windows[name] = await box.window('codex'))
    const request = await window.prompt(`I am the ${name} window`)
    box.run([
      'join',
      `app:${name}`,
      '--session',
      /--session (\S+)`/.exec(request.text)[1],
    ])
    await window.finish(request)
  }
  for (const [name, window] of Object.entries(windows)) {
    await box.armed(`app:${name}`)
    box.send(`app:${name}`)
    const request = await window.use(await window.model.next(), 'mail_read')
    assert.match(
      request.text,
      new RegExp(`I am the ${name} window[^]*"agent":"app:${name}"`),
    )
    await window.finish(request)
  }
  await windows.first.quit()
  await until(() => box.status('app:first').watch_state === 'released')
  box.send('app:first')
  await windows.second.model.staysIdle()
})

test('codex: a resumed window is woken before any prompt, while a one-shot run is under way', async (t) => {
  const box = await Live.with(t, ['codex'])
  let window = await box.window('codex')
  await window.finish(await window.prompt('The earlier topic'))
  await window.quit()
  window = await box.window('codex', { args: ['resume', '--last'] })
  box.oneShot('codex', 'A long job')
  assert.match((await window.model.next()).added, /A long job/)
  box.send('app:codex')
  const request = await window.model.next()
  assert.deepEqual(
    [/The earlier topic/.test(request.text), notices(request.added)],
    [true, 1],
  )
})

test('claude: a prompt on the command line goes before unread mail', async (t) => {
  const box = await Live.with(t, ['claude'])
  box.send('app:claude')
  const window = await box.window('claude', { args: ['Do my task'] })
  const request = await window.model.next()
  assert.match(request.text, /Do my task/)
  assert.deepEqual(
    [/It has 1 unread/.test(request.text), notices(request.text)],
    [true, 0],
  )
})

test('codex: hooks that setup adds to config.toml run, with no warning', async (t) => {
  const box = await Live.with(t, ['codex'], null)
  fs.appendFileSync(
    path.join(box.home, '.codex/config.toml'),
    '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "true"\n',
  )
  box.run(['setup', 'codex'])
  const window = await box.window('codex')
  const request = await window.prompt('Work')
  assert.deepEqual(addresses(request.text), ['app:codex'])
  await window.finish(request)
  await box.armed('app:codex')
  assert.doesNotMatch(window.screen(), /hooks\.json/)
})

test('gemini: the main agent knows its address after /clear and after --resume', async (t) => {
  const box = await Live.with(t, ['gemini'])
  let window = await box.window('gemini')
  await window.finish(await window.prompt('The first topic'))
  await window.leave('/clear')
  const request = await window.prompt('The second topic')
  assert.deepEqual(addresses(request.text), ['app:gemini'])
  await window.finish(request)
  await window.quit()
  window = await box.window('gemini', { args: ['--resume', 'latest'] })
  await window.shows(/The second topic/)
  assert.deepEqual(addresses((await window.prompt('The third topic')).added), [
    'app:gemini',
  ])
})

test("gemini: a subagent does not get the main agent's notice", async (t) => {
  const box = await Live.with(t, ['gemini'])
  const window = await box.window('gemini')
  ;(await window.prompt('Delegate')).call({
    name: 'invoke_agent',
    input: { agent_name: 'generalist', prompt: 'Read the README' },
  })
  let request = await window.model.next()
  assert.doesNotMatch(request.text, /Delegate$/m)
  box.send('app:gemini')
  request = await window.work(request)
  assert.equal(notices(request.text), 0)
  request.call({
    name: 'complete_task',
    input: { result: { response: 'Read it.' } },
  })
  request = await window.model.next()
  assert.deepEqual(
    [addresses(request.text), notices(request.added)],
    [['app:gemini'], 1],
  )
})

test('gemini: with --wake, the command in the primer runs unasked, and mail starts a turn with only a count', async (t) => {
  const box = await Live.with(t, ['gemini'], ['--wake'])
  const window = await box.window('gemini')
  let request = await window.prompt('Work')
  for (const count of [1, 2]) {
    const [, command] = /in the background: `(.*?)`/.exec(request.added)
    request.call({
      name: 'run_shell_command',
      input: { command, is_background: true },
    })
    await window.finish(await window.model.next())
    await window.finish(await window.prompt('A prompt in between'))
    await box.armed('app:gemini')
    box.send('app:gemini')
    request = await window.model.next()
    assert.match(
      request.added,
      new RegExp(`${count} unread messages? for app:gemini`),
    )
    assert.doesNotMatch(request.text, /SECRET/)
  }
})

test('opencode: there is one system message, and a wake-up keeps the agent and the variant', async (t) => {
  const box = await Live.with(t, ['opencode'])
  const window = await box.window('opencode')
  window.press('C-t')
  await window.shows(/· low\b/)
  window.press('Tab')
  await window.shows(/Plan/)
  const first = await window.prompt('Work')
  assert.deepEqual(
    [
      first.messages.filter(({ role }) => role === 'system').length,
      first.body.reasoning_effort,
    ],
    [1, 'low'],
  )
  await window.finish(first)
  await box.armed('app:opencode')
  box.send('app:opencode')
  const woken = await window.model.next()
  assert.equal(woken.body.reasoning_effort, 'low')
  assert.match(woken.added, /plan mode/i)
})

test('opencode: mail that is unread at a prompt is announced with it', async (t) => {
  const box = await Live.with(t, ['opencode'])
  box.send('app:worker')
  const run = box.oneShot('opencode', 'hi', {
    env: { AGENT_MAIL_AGENT: 'app:worker' },
  })
  const request = await box.models.opencode.next()
  assert.equal(notices(request.added), 1)
  request.say('THE ANSWER')
  assert.equal((await run.done()).status, 0)
})
