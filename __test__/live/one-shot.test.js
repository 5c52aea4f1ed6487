'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { Live, RUNTIMES, addresses, notices } = require('./support.js')

async function home(t, runtime) {
  const box = await Live.with(t, [runtime])
  // Only its terminal interface asks the user to trust the hooks.
  if (runtime === 'codex') await (await box.window('codex')).quit()
  return box
}

for (const runtime of Object.keys(RUNTIMES)) {
  test(`${runtime}: a one-shot run prints its task's answer and exits, whatever mail waits at the default address`, async (t) => {
    const box = await home(t, runtime)
    const [agent, model] = [`app:${runtime}`, box.models[runtime]]
    box.send(agent)
    const run = box.oneShot(runtime, 'hi')
    let request = await model.next()
    assert.deepEqual(addresses(request.text), [agent])
    box.send(agent)
    request.call(RUNTIMES[runtime].readFile(`${box.repository}/README.md`))
    request = await model.next()
    assert.doesNotMatch(request.text, /\d unread message/)
    request.say('THE ANSWER')
    const { status, stdout } = await run.done()
    assert.deepEqual(
      [status, stdout.trim(), model.isAsked, box.status(agent).unread],
      [0, 'THE ANSWER', false, 2],
    )
  })
}

for (const runtime of ['claude', 'codex', 'gemini', 'pi', 'copilot', 'qwen']) {
  test(`${runtime}: a one-shot run that was given an address is held for its mail, once`, async (t) => {
    const box = await home(t, runtime)
    const model = box.models[runtime]
    const run = box.oneShot(runtime, 'hi', {
      env: { AGENT_MAIL_AGENT: 'app:worker' },
    })
    let request = await model.next()
    box.send('app:worker')
    request.say('THE ANSWER')
    request = await model.next()
    assert.equal(notices(request.added), 1)
    request.say('I WILL NOT READ IT')
    assert.deepEqual([(await run.done()).status, model.isAsked], [0, false])
  })
}

const STREAMING = [
  '-p',
  '--input-format',
  'stream-json',
  '--output-format',
  'stream-json',
  '--verbose',
]
const PROMPT = `${JSON.stringify({ type: 'user', message: { role: 'user', content: 'hi' } })}\n`
const results = (stdout) =>
  stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .filter(({ type }) => type === 'result')
    .map(({ result }) => result)

test('claude: a stream-json host that stays open is woken, and its waiter ends when the input closes', async (t) => {
  const box = await Live.with(t, ['claude'])
  const [run, model] = [
    box.headless('claude', STREAMING, { stdin: 'pipe' }),
    box.models.claude,
  ]
  run.stdin.write(PROMPT)
  ;(await model.next()).say('FIRST')
  await box.armed('app:claude')
  box.send('app:claude')
  const request = await model.next()
  assert.equal(notices(request.added), 1)
  request.say('SECOND')
  await box.armed('app:claude')
  run.stdin.end()
  // Claude Code would wait 30 seconds for a waiter that stayed.
  const ended = await Promise.race([
    run.done(),
    sleep(25_000, undefined, { ref: false }),
  ])
  assert.ok(ended, 'the waiter held it')
  assert.deepEqual(results(ended.stdout), ['FIRST', 'SECOND'])
})

test('claude: a stream-json host that wants one answer gets one', async (t) => {
  const box = await Live.with(t, ['claude'])
  box.send('app:claude')
  const run = box.headless('claude', STREAMING, { stdin: 'pipe' })
  run.stdin.end(PROMPT)
  ;(await box.models.claude.next()).say('THE ANSWER')
  assert.deepEqual(results((await run.done()).stdout), ['THE ANSWER'])
})
