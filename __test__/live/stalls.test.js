'use strict'
// A worker in a real runtime that hangs, stops, fails, waits or takes a new name with a task open, and who hears of it.

const assert = require('node:assert/strict')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live } = require('./support.js')

/** A window that has been woken for a task from app:lead, and has read it. */
async function atWork(t, runtime, options) {
  const box = await Live.with(t, [runtime])
  const agent = `app:${runtime}`
  const window = await box.window(runtime, options)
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
  /** The new notices of `reader` once `minutes` have passed, as `notice` or `notice: cause`. */
  const after = (minutes, reader = 'app:lead') => {
    box.pass(minutes)
    return mail
      .read(reader)
      .messages.filter(({ notice }) => notice)
      .map(({ notice, cause }) => [notice, cause].filter(Boolean).join(': '))
  }
  return { box, agent, window, mail, id, request, after }
}

/** Ends a turn whose stop is refused once, for the task that is still open. */
async function stopAfterReminder(window, request) {
  request.say('That is all.')
  const reminded = await window.model.next()
  assert.match(reminded.added, /1 started task/)
  await window.finish(reminded)
}

for (const runtime of ['claude', 'codex', 'opencode']) {
  test(`${runtime}: a hung turn, a second stall and a death each bring a notice, and then the person is told`, async (t) => {
    const { box, agent, window, request, after } = await atWork(t, runtime)
    assert.deepEqual([after(29), after(1)], [[], ['quiet: no_sign']])

    await stopAfterReminder(window, await window.work(request))
    await box.reaches(agent, 'idle')
    assert.deepEqual([after(9), after(1)], [[], ['quiet: idle']])

    window.crash()
    await box.reaches(agent, 'gone')
    box.run([
      'send',
      '--from',
      agent,
      '--to',
      'app:lead',
      '--subject',
      'From an orphan',
    ])
    assert.deepEqual(after(1), ['gone'])
    assert.deepEqual(after(30, 'app:human'), ['escalated'])
  })
}

for (const runtime of ['claude', 'codex', 'opencode']) {
  test(`${runtime}: turns that fail at a rate limit do not restart the ten minutes`, async (t) => {
    const { box, agent, window, request, after } = await atWork(t, runtime, {
      env: { CLAUDE_CODE_MAX_RETRIES: '0' },
    })
    // OpenCode tries a few more times.
    const failAtLimit = (first) => {
      first.limit()
      return until(async () => {
        if (window.model.isAsked) (await window.model.next()).limit()
        return box.run(['who', '--agent', agent])[0].reason === 'limit'
      })
    }
    await failAtLimit(request)
    assert.deepEqual(after(5), [])
    box.send(agent)
    const woken = await window.model.next()
    await box.reaches(agent, 'working')
    await failAtLimit(woken)
    assert.deepEqual(after(5), ['quiet: limit'])
  })
}

test('claude: a worker that asks may stop, and its lead is reminded of the question', async (t) => {
  const { box, agent, window, mail, id, request, after } = await atWork(
    t,
    'claude',
  )
  await window.finish(
    await window.use(request, 'mail_send', {
      to: 'app:human',
      subject: 'May I drop it?',
    }),
  )
  await box.reaches(agent, 'idle')
  assert.deepEqual(after(120), [])
  assert.deepEqual(mail.who({ agent })[0].waitingFor, ['app:human'])

  mail.send({ from: 'app:human', to: agent, subject: 'Ask your lead' })
  const read = await window.use(await window.model.next(), 'mail_read')
  await window.finish(
    await window.use(read, 'mail_send', {
      reply_to: id,
      body: 'Shall I go on?',
    }),
  )
  mail.read('app:lead', { ack: true })
  assert.deepEqual([after(9), after(1)], [[], ['unanswered']])
})

test('claude: a task follows its conversation to a new name', async (t) => {
  const { window, mail, id, request, after } = await atWork(t, 'claude')
  const joined = await window.use(request, 'mail_join', { agent: 'app:parser' })
  assert.deepEqual(after(2), [])
  await window.finish(
    await window.use(joined, 'mail_finish', { id, body: 'Parsed.' }),
  )
  assert.equal(mail.read('app:lead').messages[0].outcome, 'done')
})

test("claude: a background subagent's tool calls are progress, and do not answer the main agent's prompt", async (t) => {
  const { box, agent, window, request, after } = await atWork(t, 'claude', {
    args: ['--permission-mode', 'default'],
  })
  request.call({
    name: 'Agent',
    input: {
      description: 'Survey',
      prompt: 'Survey the files',
      subagent_type: 'general-purpose',
      run_in_background: true,
    },
  })
  const both = [await window.model.next(), await window.model.next()]
  const isMain = ({ text }) => text.includes('Stand by')
  let subagent = both.find((one) => !isMain(one))
  await stopAfterReminder(window, both.find(isMain))
  await box.reaches(agent, 'idle')
  for (let round = 0; round < 3; round++) {
    subagent = await window.work(subagent)
    await box.reaches(agent, 'working')
    assert.deepEqual(after(8), [])
  }

  const main = await window.prompt('Write a file')
  main.call({
    name: 'Write',
    input: { file_path: path.join(box.repository, 'new.txt'), content: 'new' },
  })
  await window.shows(/Do you want to/)
  await box.reaches(agent, 'blocked: permission')
  await window.work(subagent)
  assert.equal(box.run(['who', '--agent', agent])[0].state, 'blocked')
  assert.deepEqual(after(10), ['quiet: permission'])
})

test('claude: a lead that is killed before it has read a result leaves that to the person', async (t) => {
  const box = await Live.with(t, ['claude'])
  const lead = await box.window('claude')
  const given = await lead.use(await lead.prompt('Delegate'), 'mail_send', {
    to: 'app:w',
    subject: 'Schema',
    task: true,
  })
  await lead.finish(given)
  lead.crash()
  await box.reaches('app:claude', 'gone')
  const notify = box.start([
    'notify',
    'app:human',
    '--',
    'tee',
    path.join(box.home, 'events'),
  ])
  box.run(['finish', 'app:w', box.run(['tasks'])[0].id])
  box.pass(1)
  await until(async () => /escalated/.test(await notify.line()))
})

test("opencode: a subagent's tool calls are progress", async (t) => {
  const { window, request, after } = await atWork(t, 'opencode')
  request.call({
    name: 'task',
    input: {
      description: 'Survey',
      prompt: 'Survey the files',
      subagent_type: 'general',
    },
  })
  let subagent = await window.model.next()
  assert.doesNotMatch(subagent.text, /Stand by/)
  for (let round = 0; round < 2; round++) {
    subagent = await window.work(subagent)
    assert.deepEqual(after(20), [])
  }
  assert.deepEqual(after(10), ['quiet: no_sign'])
})
