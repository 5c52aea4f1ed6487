'use strict'
// A worker in a real runtime that meets a usage limit with a task open, and carries on with no key pressed.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { assertHas, until } = require('../support.js')
const { Live } = require('./support.js')

const RETRY = /agent-mail: your last turn ended at a rate or usage limit/
/** Claude Code reads the headers about an allowance only if it has a subscriber's token. */
const SUBSCRIBER = {
  ANTHROPIC_API_KEY: '',
  CLAUDE_CODE_OAUTH_TOKEN: 'a-dummy-token-for-the-stand-in-model',
}

/** By default Qwen Code tries by itself for many minutes before its turn fails. */
function shortenQwensRetries(box) {
  const file = path.join(box.home, '.qwen/settings.json')
  const generationConfig = { maxRetries: 0 }
  const settings = JSON.parse(fs.readFileSync(file, 'utf8'))
  fs.writeFileSync(
    file,
    JSON.stringify({ ...settings, model: { generationConfig } }),
  )
}

/** A window that has been woken for a task from app:lead, and has read it. */
async function atWork(t, runtime, env) {
  const box = await Live.with(t, [runtime])
  if (runtime === 'qwen') shortenQwensRetries(box)
  const agent = `app:${runtime}`
  const window = await box.window(runtime, { env })
  await window.finish(await window.prompt('Stand by'))
  await box.armed(agent)
  const mail = box.open()
  const { id } = mail.send({
    from: 'app:lead',
    to: agent,
    subject: 'Schema',
    task: true,
  })
  const request = await window.use(await window.model.next(), 'mail_read')
  return {
    box,
    agent,
    window,
    mail,
    request,
    /** Refuses `first`, and each attempt that the runtime adds, until it is blocked and its waiter is armed. */
    async refuse(first, how) {
      how(first)
      await until(async () => {
        if (window.model.isAsked) how(await window.model.next())
        return mail.who({ agent })[0].reason === 'limit'
      })
      await box.armed(agent)
    },
    knowsReset: () =>
      until(() => box.sql('SELECT 1 FROM sessions WHERE limit_resets').length),
    /** Fails unless the next turn starts once `minutes` have passed, and not a minute sooner. */
    async retryAfter(minutes) {
      box.pass(minutes - 1)
      await window.model.staysIdle(1500)
      box.pass(1)
      const retry = await window.model.next()
      assert.match(retry.added, RETRY)
      assert.match(retry.added, /has 1 started task/)
      return retry
    },
    async finish(retry) {
      await window.finish(
        await window.use(retry, 'mail_finish', { id, body: 'Done.' }),
      )
      await box.reaches(agent, 'idle')
      assert.equal(mail.read('app:lead').messages.at(-1).outcome, 'done')
      assert.deepEqual(box.sql('SELECT 1 FROM sessions WHERE limit_since'), [])
    },
  }
}

for (const [runtime, env] of [['claude', SUBSCRIBER], ['codex'], ['pi']]) {
  test(`${runtime}: a worker is woken when its limit resets, and finishes`, async (t) => {
    const worker = await atWork(t, runtime, env)
    const { box, agent, mail } = worker
    await worker.refuse(worker.request, (request) => request.usageLimit(90))
    await worker.knowsReset()
    box.send(agent)
    box.pass(10)
    const [notice] = mail.read('app:lead').messages
    assertHas(notice, { notice: 'quiet', cause: 'limit' })
    assert.match(notice.body, /resets at (\S+), and its next try is at \1\./)

    const retry = await worker.retryAfter(80)
    assert.match(retry.added, /1 unread message/)
    await worker.finish(await worker.window.use(retry, 'mail_read'))
  })
}

for (const runtime of ['claude', 'codex', 'opencode', 'pi', 'copilot']) {
  test(`${runtime}: with no reset time, a worker is woken after longer and longer pauses, and finishes`, async (t) => {
    const worker = await atWork(t, runtime)
    // OpenCode tries several times by itself, so it is asked to be quick about it.
    const how = (request) =>
      runtime === 'opencode' ? request.limit() : request.usageLimit()
    let { request } = worker
    for (const minutes of [1, 2, 4]) {
      await worker.refuse(request, how)
      request = await worker.retryAfter(minutes)
    }
    await worker.finish(request)
  })
}

test('qwen: a worker is woken once Qwen Code has given up, and finishes', async (t) => {
  const worker = await atWork(t, 'qwen')
  await worker.refuse(worker.request, (request) => request.usageLimit(1 / 60))
  await worker.finish(await worker.retryAfter(1))
})

test('claude: a dozen retries in a row each start a turn', async (t) => {
  const worker = await atWork(t, 'claude')
  let { request } = worker
  for (let round = 0; round < 12; round++) {
    await worker.refuse(request, (refused) => refused.usageLimit())
    // Claude Code counts wake-ups by the real clock, and real retries are at least a minute apart.
    await worker.window.model.staysIdle()
    worker.box.pass(30)
    request = await worker.window.model.next()
  }
  await worker.finish(request)
})

test('claude: the person is told if the dialog for a weekly limit holds the retry back', async (t) => {
  const worker = await atWork(t, 'claude', SUBSCRIBER)
  const { box, window, mail } = worker
  await worker.refuse(worker.request, (request) =>
    request.usageLimit(3 * 24 * 60),
  )
  await worker.knowsReset()
  await window.shows(/What do you want to do/)
  box.pass(6 * 60)
  await box.reaches(worker.agent, 'working')
  await window.model.staysIdle()
  box.pass(1)
  const subjects = mail.read('app:human').messages.map(({ subject }) => subject)
  assert.ok(
    subjects.includes('A window needs a prompt from you'),
    subjects.join(),
  )

  window.press('Escape')
  const retry = await window.model.next()
  assert.match(retry.added, RETRY)
  await worker.finish(retry)
})

test('opencode: a worker is blocked while OpenCode itself waits for the reset', async (t) => {
  const worker = await atWork(t, 'opencode')
  const { box, agent, window } = worker
  // OpenCode goes by the real clock.
  await worker.refuse(worker.request, (request) => request.usageLimit(1.1))
  box.send(agent)
  await window.model.staysIdle(45_000)
  await box.reaches(agent, 'blocked: limit')
  const own = await window.model.next()
  assert.doesNotMatch(own.text, RETRY)
  await box.reaches(agent, 'working')
  await worker.finish(await window.use(own, 'mail_read'))
})
