'use strict'
// Each window keeps its own name and mail, among shared services, second terminals and nested runs.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { EXE, until } = require('../support.js')
const { Live, RUNTIMES, addresses, notices } = require('./support.js')

const ASKING = ['--permission-mode', 'default']
const named = (agent) => ({ AGENT_MAIL_AGENT: agent })
const roster = (box) => box.run(['who']).map(({ agent }) => agent)
const sessionOf = (request) => /--session (\S+)`/.exec(request.text)[1]

/** The address that the tools of `window` act as, in a turn of its own. */
async function toolsOf(window) {
  const request = await window.use(
    await window.prompt(`Who am I at ${Date.now()}`),
    'mail_read',
  )
  await window.finish(request)
  return /"agent":"(.*?)"/.exec(request.added)[1]
}

/** Mail to `agent` starts a turn in `window`. */
async function assertWakes(box, window, agent) {
  await box.reaches(agent, 'idle')
  box.send(agent)
  const request = await window.model.next()
  assert.match(request.added, new RegExp(`unread messages? for ${agent}\\.`))
  await window.finish(await window.use(request, 'mail_read'))
}

test("codex: each window has its own AGENT_MAIL_AGENT, and none has the daemon's", async (t) => {
  const box = await Live.with(t, ['codex'])
  const one = await box.window('codex', { env: named('shop:one') })
  await box.reaches('shop:one', 'idle')
  const two = await box.window('codex', {
    env: named('shop:two'),
    cwd: box.addWorktree(),
  })

  await t.test('in another worktree, before any prompt', async () => {
    await assertWakes(box, two, 'shop:two')
    assert.equal(await toolsOf(two), 'shop:two')
  })
  await t.test('in its shell', async () => {
    const request = await two.prompt('Use the shell')
    request.call({ name: 'exec_command', input: { cmd: `${EXE} list` } })
    const result = await two.model.next()
    assert.match(result.added, /"to": ?"shop:two"/)
    await two.finish(result)
  })
  await t.test('in the same folder', async () => {
    const three = await box.window('codex', { env: named('shop:three') })
    await assertWakes(box, three, 'shop:three')
    await three.leave('/new')
    assert.equal(await toolsOf(three), 'shop:three')
    assert.equal(await toolsOf(one), 'shop:one')
  })
  await t.test('with a prompt on its command line', async () => {
    const four = await box.window('codex', {
      args: ['Greetings'],
      env: named('shop:four'),
      ready: /Greetings/,
    })
    const request = await four.model.next()
    assert.deepEqual(addresses(request.text), ['shop:four'])
    await four.finish(request)
    await assertWakes(box, four, 'shop:four')
  })
  await t.test('with no variable, after the first has quit', async () => {
    await one.quit()
    await box.reaches('shop:one', 'gone')
    const plain = await box.window('codex', { args: ['Hello'], ready: /Hello/ })
    const request = await plain.model.next()
    assert.deepEqual(addresses(request.text), ['app:codex'])
  })
})

test('codex: a window that has had no prompt is listed, and gone once it is closed', async (t) => {
  const box = await Live.with(t, ['codex'])
  const first = await box.window('codex')
  await box.reaches('app:codex', 'idle')
  const second = await box.window('codex')
  await box.reaches('app:codex-2', 'idle')
  const draft = ['--from', 'app:lead', '--to', 'app:codex-2', '--subject', 's']
  assert.equal(box.run(['send', ...draft]).warnings, undefined)
  const request = await second.model.next()
  assert.deepEqual(
    [addresses(request.text), notices(request.added)],
    [['app:codex-2'], 1],
  )
  await second.finish(request)
  await first.quit()
  await box.reaches('app:codex', 'gone')
})

test('codex: a profile that is called review opens a window like any other', async (t) => {
  const box = await Live.with(t, ['codex'])
  box.write('.codex/review.config.toml', 'model_reasoning_summary = "none"\n')
  const window = await box.window('codex', {
    args: ['--no-daemon', '--profile', 'review'],
  })
  await window.finish(await window.prompt('Work'))
  await assertWakes(box, window, 'app:codex')
})

test('claude: background sessions get names of their own, and are woken', async (t) => {
  const box = await Live.with(t, ['claude'])
  const model = box.models.claude
  const start = async (args, env) => {
    box.headless('claude', ['--bg', ...args, 'A job'], { env })
    const request = await model.next()
    request.say('Done')
    return addresses(request.text)[0]
  }
  assert.equal(await start([], named('shop:one')), 'app:claude')
  assert.equal(await start([], named('shop:two')), 'app:claude-2')
  const settings = JSON.stringify({ env: named('shop:three') })
  assert.equal(await start(['--settings', settings]), 'shop:three')
  await box.reaches('app:claude-2', 'idle')
  box.send('app:claude-2')
  const woken = await model.next()
  assert.deepEqual(
    [addresses(woken.text), notices(woken.added)],
    [['app:claude-2'], 1],
  )
})

test("claude: a teammate in a pane of its own does not get its lead's name", async (t) => {
  const box = await Live.with(t, ['claude'])
  // The panes get the variables of the tmux server, which this starts.
  Object.assign(
    box.env,
    RUNTIMES.claude.env(box.models.claude.url),
    named('app:lead'),
  )
  const window = await box.window('claude', {
    args: [...ASKING, '--teammate-mode', 'tmux'],
    env: { CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS: '1' },
  })
  ;(await window.prompt('Make a team')).call({
    name: 'Agent',
    input: {
      name: 'mate',
      description: 'Helps',
      prompt: 'Be a mate',
      subagent_type: 'general-purpose',
    },
  })
  const requests = [await window.model.next(), await window.model.next()]
  assert.deepEqual(requests.flatMap(({ text }) => addresses(text)).toSorted(), [
    'app:claude',
    'app:lead',
  ])
  for (const request of requests) request.say('Ready')
  await box.reaches('app:claude', 'idle')
})

for (const [runtime, again, exit] of [
  ['claude', [...ASKING, '--continue'], '/exit'],
  ['gemini', ['--resume', 'latest'], '/quit'],
  ['pi', ['--continue'], '/quit'],
]) {
  test(`${runtime}: a conversation carries on when a second terminal that has resumed it is closed`, async (t) => {
    const box = await Live.with(t, [runtime])
    const agent = `app:${runtime}`
    const first = await box.window(runtime, {
      args: runtime === 'claude' ? ASKING : [],
    })
    await first.finish(await first.prompt('The first topic'))
    box.run(['reserve', agent, 'README.md'], { cwd: box.repository })
    const second = await box.window(runtime, { args: again })
    await second.shows(/The first topic/)
    assert.equal(await toolsOf(second), `${agent}-2`)
    await second.quit(exit)
    await box.reaches(`${agent}-2`, 'gone')
    assert.equal(box.run(['who', '--agent', agent])[0].reserved.length, 1)
    if (runtime === 'gemini') await box.reaches(agent, 'away')
    else await assertWakes(box, first, agent)
    assert.equal(await toolsOf(first), agent)
  })
}

test("claude: a worker's own `claude -p` gives its answer, whatever the worker has been sent", async (t) => {
  const box = await Live.with(t, ['claude'])
  const window = await box.window('claude', {
    args: [...ASKING, '--allowedTools', 'Bash'],
    env: named('app:worker'),
  })
  await box.reaches('app:worker', 'idle')
  box.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    'app:worker',
    '--subject',
    's',
    '--task',
  ])
  const request = await window.use(await window.model.next(), 'mail_read')
  request.call({
    name: 'Bash',
    input: { command: 'claude -p "The inner question" </dev/null' },
  })
  const inner = await window.model.next()
  assert.match(inner.text, /The inner question/)
  box.send('app:worker')
  inner.say('THE ANSWER')
  const outer = await window.model.next()
  assert.match(outer.added, /THE ANSWER/)
  assert.equal(notices(outer.added), 1)
  await box.reaches('app:worker', 'working')
})

test('claude: tools act as their own window, after another has resumed what it cleared', async (t) => {
  const box = await Live.with(t, ['claude'])
  const first = await box.window('claude', { args: ASKING })
  const request = await first.prompt('The first topic')
  box.run(['join', 'app:boss', '--session', sessionOf(request)])
  await first.finish(request)
  await first.leave('/clear')
  const second = await box.window('claude', {
    args: [...ASKING, '--resume', sessionOf(request)],
  })
  assert.deepEqual(
    [await toolsOf(first), await toolsOf(second)],
    ['app:boss', 'app:claude'],
  )
})

test('gemini: /resume keeps the name of the window, and gives the primer', async (t) => {
  const box = await Live.with(t, ['gemini'])
  const window = await box.window('gemini')
  await window.finish(await window.prompt('The first topic'))
  await window.leave('/clear')
  await window.finish(await window.prompt('The second topic'))
  await window.enter('/resume')
  await window.shows(/Chat Sessions/)
  await window.shows(/The first topic/)
  window.press('Down')
  await sleep(700)
  window.press('Enter')
  await until(() => !/Chat Sessions/.test(window.screen()))
  await window.shows(/The first topic/)
  const request = await window.prompt('The third topic')
  assert.doesNotMatch(request.text, /The second topic/)
  assert.deepEqual(
    [addresses(request.added), roster(box)],
    [['app:gemini'], ['app:gemini']],
  )
  await window.finish(request)
  assert.equal(await toolsOf(window), 'app:gemini')
})

for (const line of [
  'gemini "A question" > out',
  'CI=true gemini "A question"',
]) {
  test(`gemini: in a terminal, \`${line}\` is a one-shot run`, async (t) => {
    const box = await Live.with(t, ['gemini'])
    const model = box.models.gemini
    box.send('app:gemini')
    Object.assign(box.env, RUNTIMES.gemini.env(model.url))
    box.tmux(
      'new-session',
      '-d',
      '-c',
      box.repository,
      `${line}; tmux wait-for -S ended; sleep 600`,
    )
    const request = await model.next()
    assert.doesNotMatch(request.text, /\d unread message/)
    request.say('THE ANSWER')
    box.tmux('wait-for', 'ended')
    assert.deepEqual(
      [model.isAsked, box.run(['who', '--agent', 'app:gemini'])[0]?.runtime],
      [false, undefined],
    )
  })
}

for (const [how, move] of Object.entries({
  '/bg': (window) => window.enter('/bg'),
  'the list of agents': (window) => window.press('Left'),
}))
  test(`claude: a conversation that ${how} moves to the background keeps its name, mail and reservations`, async (t) => {
    const box = await Live.with(t, ['claude'])
    const window = await box.window('claude', {
      args: ASKING,
      env: named('app:worker'),
    })
    await window.finish(await window.prompt('The first topic'))
    box.run(['reserve', 'app:worker', 'README.md'], { cwd: box.repository })
    await move(window)
    await until(
      () =>
        box.sql("SELECT 1 FROM sessions WHERE kind = 'conversation'").length ===
        2,
    )
    await box.reaches('app:worker', 'idle')
    box.send('app:worker')
    const request = await window.use(await window.model.next(), 'mail_read')
    assert.match(request.text, /The first topic[^]*"agent":"app:worker"/)
    const listed = box.run(['who']).filter(({ runtime }) => runtime)
    assert.deepEqual(
      listed.map(({ agent, reserved }) => [agent, reserved]),
      [['app:worker', ['README.md']]],
    )
  })

test('claude: the spare session behind the list of agents gets a name only with its job', async (t) => {
  const box = await Live.with(t, ['claude'])
  box.send('app:claude')
  const window = await box.window('claude', { args: ['agents'], ready: /\S/ })
  await window.model.staysIdle(6000)
  const request = await window.prompt('A new job')
  assert.deepEqual(addresses(request.text), ['app:claude'])
  request.say('Done')
})

test('claude: after EnterWorktree, a ref is in that worktree, and so is the agent', async (t) => {
  const box = await Live.with(t, ['claude'])
  box.addWorktree()
  const window = await box.window('claude', {
    args: [...ASKING, '--allowedTools', 'EnterWorktree'],
  })
  ;(await window.prompt('Work')).call({
    name: 'EnterWorktree',
    input: { name: 'two' },
  })
  await window.use(await window.model.next(), 'mail_send', {
    to: 'app:lead',
    subject: 's',
    refs: ['README.md'],
  })
  const tree = `${box.repository}/.claude/worktrees/two`
  assert.deepEqual(JSON.parse(box.run(['read', 'app:lead']).messages[0].refs), [
    `${tree}/README.md`,
  ])
  assert.equal(box.run(['who', '--agent', 'app:claude'])[0].folder, tree)
})

for (const args of [[], ['--no-daemon']])
  test(`${['codex', ...args].join(' ')}: after /fork the window keeps its name, and only what it shows is woken`, async (t) => {
    const box = await Live.with(t, ['codex'])
    const window = await box.window('codex', { args, env: named('shop:one') })
    await window.finish(await window.prompt('The first topic'))
    await window.enter('/fork')
    await window.shows(/Where should/)
    window.press('Enter')
    await window.shows(/Fork created/)
    assert.equal(await toolsOf(window), 'shop:one')
    await assertWakes(box, window, 'shop:one')
    await window.model.staysIdle()
    await window.enter('/side')
    await window.shows(/Side from main thread/)
    await window.finish(await window.prompt('An aside'))
    box.send('shop:one')
    assert.doesNotMatch((await window.model.next()).text, /An aside/)
    await window.model.staysIdle()
  })
