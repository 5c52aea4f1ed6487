'use strict'
// What only Pi, Copilot CLI or Qwen Code does.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, RUNTIMES, addresses, notices } = require('./support.js')

const agents = (box) =>
  box
    .run(['who', '--all'])
    .map(({ agent }) => agent)
    .filter((agent) => agent !== 'app:lead')
    .toSorted()

for (const [runtime, args] of [
  ['pi', ['--approve']],
  ['copilot', ['--experimental']],
  ['qwen', []],
]) {
  test(`${runtime}: a set-up with --project, for a mailbox with an odd path, gives the tools and a wake-up`, async (t) => {
    const box = await Live.with(t, [runtime], null)
    // Only Pi has a way to keep a dollar sign in its settings from being expanded.
    const env = {
      AGENT_MAIL_DB: path.join(
        box.home,
        `Zoë's ${runtime === 'pi' ? '$HOME' : 'own'} mail/mail.db`,
      ),
    }
    box.run(
      ['setup', runtime, '--project', ...(RUNTIMES[runtime].flags ?? [])],
      { cwd: box.repository, env },
    )
    const approval = runtime === 'qwen' ? /Approve this server/ : undefined
    const window = await box.window(runtime, { args, ready: approval })
    if (approval) {
      await window.model.staysIdle(700)
      window.press('Enter')
      await window.shows(RUNTIMES.qwen.ready)
    }
    await window.finish(await window.prompt('Get to work'))
    box.run(
      [
        'send',
        '--from',
        'app:lead',
        '--to',
        `app:${runtime}`,
        '--subject',
        'Oddly placed',
      ],
      { env },
    )
    const request = await window.model.next()
    assert.deepEqual(
      [addresses(request.text), notices(request.text)],
      [[`app:${runtime}`], 1],
    )
    assert.match((await window.use(request, 'mail_read')).added, /Oddly placed/)
  })
}

const SUBAGENTS = {
  copilot: {
    start: {
      name: 'task',
      input: {
        name: 'helper',
        description: 'Help',
        prompt: 'Subtask',
        agent_type: 'general-purpose',
        mode: 'sync',
      },
    },
    create: (file) => ({
      name: 'create',
      input: { path: file, file_text: 'New' },
    }),
    asks: /Do you want to/,
  },
  qwen: {
    args: ['--yolo'],
    start: {
      name: 'agent',
      input: {
        description: 'Help',
        prompt: 'Subtask',
        subagent_type: 'general-purpose',
        run_in_background: false,
      },
    },
    create: (file_path) => ({
      name: 'write_file',
      input: { file_path, content: 'New' },
    }),
  },
}

for (const [runtime, { args, start, create, asks }] of Object.entries(
  SUBAGENTS,
)) {
  test(`${runtime}: a subagent is told of no mail, and its edits are its main agent's`, async (t) => {
    const box = await Live.with(t, [runtime])
    const [agent, window, file] = [
      `app:${runtime}`,
      await box.window(runtime, { args }),
      path.join(box.repository, 'new.txt'),
    ]
    ;(await window.prompt('Delegate')).call(start)
    let request = await window.model.next()
    box.send(agent)
    box.run(['reserve', 'app:lead', file])
    request.call(create(file))
    request = await window.model.next()
    assert.match(
      request.added,
      new RegExp(`new.txt is reserved by app:lead .* --from ${agent} `),
    )
    request.call(create(file))
    if (asks) {
      await window.shows(asks)
      await box.reaches(agent, 'blocked: permission')
      await window.model.staysIdle(700)
      window.press('Enter')
    }
    request = await window.model.next()
    assert.deepEqual(
      [fs.readFileSync(file, 'utf8'), notices(request.text)],
      ['New', 0],
    )
    request.say('Subtask done')
    assert.equal(notices((await window.model.next()).added), 1)
    assert.deepEqual(agents(box), [agent])
  })
}

test("copilot: without --wake it is away between turns, and Claude Code's hooks in the repository do not hold it", async (t) => {
  const box = await Live.with(t, ['copilot'], [])
  box.run(['setup', 'claude', '--project'], { cwd: box.repository })
  const window = await box.window('copilot')
  const request = await window.prompt('Get to work')
  assert.deepEqual(addresses(request.text), ['app:copilot'])
  assert.match(request.text, /when idle, mail_wait/)
  await window.finish(
    await window.use(request, 'mail_send', { to: 'app:lead', subject: 's' }),
  )
  await box.reaches('app:copilot', 'away')
  assert.deepEqual(
    [agents(box), box.run(['list', 'app:lead'])[0].from],
    [['app:copilot'], 'app:copilot'],
  )
})

test('copilot: a one-shot run sends mail with no prompt, unless the user denies that tool', async (t) => {
  const box = await Live.with(t, ['copilot'])
  for (const flags of [['--deny-tool', 'agent-mail(mail_send)'], []]) {
    const run = box.headless('copilot', [
      ...RUNTIMES.copilot.oneShot('hi'),
      ...flags,
    ])
    ;(await box.models.copilot.next()).call({
      ...RUNTIMES.copilot.mcp('mail_send'),
      input: { to: 'app:lead', subject: 's' },
    })
    ;(await box.models.copilot.next()).say('Done')
    await run.done()
    assert.equal(box.run(['list', 'app:lead']).length, flags.length > 0 ? 0 : 1)
  }
})

test('copilot: after /new, each conversation sends from its own address', async (t) => {
  const box = await Live.with(t, ['copilot'])
  const window = await box.window('copilot')
  await window.finish(await window.prompt('The first topic'))
  await box.armed('app:copilot')
  await window.leave('/new')
  await window.finish(
    await window.use(await window.prompt('The second topic'), 'mail_send', {
      to: 'app:lead',
      subject: 'second',
    }),
  )
  box.send('app:copilot')
  const request = await window.model.next()
  assert.match(request.text, /The first topic/)
  await window.use(request, 'mail_send', { to: 'app:lead', subject: 'first' })
  assert.deepEqual(
    box
      .run(['list', 'app:lead'])
      .map(({ subject, from }) => `${subject} ${from}`)
      .toSorted(),
    ['first app:copilot', 'second app:copilot-2'],
  )
})

test('qwen: with its socket turned off, it is told of mail while it works, and is promised no wake-up', async (t) => {
  const box = await Live.with(t, ['qwen'])
  const settings = JSON.parse(
    fs.readFileSync(path.join(box.home, '.qwen/settings.json'), 'utf8'),
  )
  box.write(
    '.qwen/settings.json',
    JSON.stringify({ ...settings, agents: { crossSessionMessaging: false } }),
  )
  const window = await box.window('qwen')
  let request = await window.prompt('Get to work')
  assert.match(request.text, /when idle, mail_wait/)
  box.send('app:qwen')
  request = await window.work(request)
  assert.equal(notices(request.added), 1)
  await window.finish(await window.use(request, 'mail_read'))
  await box.reaches('app:qwen', 'away')
})

test('qwen: a prompt that is given with no flag makes a one-shot run', async (t) => {
  const box = await Live.with(t, ['qwen'])
  box.send('app:qwen')
  const window = await box.window('qwen', { args: ['Say hello'], ready: /^/ })
  const request = await window.model.next()
  assert.deepEqual(
    [addresses(request.text), /\d unread message/.test(request.text)],
    [['app:qwen'], false],
  )
  request.say('Hello')
  await until(
    () => box.tmux('display', '-p', '-t', window.id, '#{pane_dead}') === '1\n',
  )
})

test('qwen: a woken turn counts as work, and is not told of the same mail again', async (t) => {
  const box = await Live.with(t, ['qwen'])
  const window = await box.window('qwen')
  await box.armed('app:qwen')
  box.send('app:qwen')
  const request = await window.work(await window.model.next())
  await box.reaches('app:qwen', 'working')
  assert.equal(notices(request.text), 1)
})

test('pi: with no setup, the MCP settings and the consume command of docs/other-runtimes.md work', async (t) => {
  const box = await Live.with(t, ['pi'], null)
  const page = fs.readFileSync(
    path.join(__dirname, '../../docs/other-runtimes.md'),
    'utf8',
  )
  const settings = JSON.parse(/```json\n(.*)/.exec(page)[1])
  settings.mcpServers['agent-mail'].exposure = 'direct'
  box.write('.pi/agent/mcp.json', JSON.stringify(settings))
  fs.symlinkSync(RUNTIMES.pi.program, path.join(box.home, 'bin/my-agent'))
  box.start(['-c', `exec ${/^agent-mail consume.*/m.exec(page)[0]}`], {
    file: 'sh',
    cwd: box.repository,
    env: RUNTIMES.pi.env(),
  })
  await box.reaches('app:other', 'idle')
  box.send('app:other')
  const request = await box.models.pi.next()
  assert.match(request.added, /SECRET body[^]*Do the work in this mail/)
  request.call({
    ...RUNTIMES.pi.mcp('mail_send'),
    input: { to: 'app:lead', subject: 'Done' },
  })
  ;(await box.models.pi.next()).say('Done')
  await box.reaches('app:other', 'idle')
  assert.deepEqual(
    [box.run(['list', 'app:lead'])[0].from, box.status('app:other').unacked],
    ['app:other', 0],
  )
})

for (const [runtime, flags] of [
  ['pi', []],
  ['copilot', ['-i']],
  ['qwen', ['-i']],
]) {
  test(`${runtime}: mail that is unread at the start does not displace a prompt from the command line`, async (t) => {
    const box = await Live.with(t, [runtime])
    box.send(`app:${runtime}`)
    const window = await box.window(runtime, {
      args: [...flags, 'The opening prompt'],
      ready: /^/,
    })
    const request = await window.model.next()
    assert.match(request.text, /The opening prompt/)
    assert.match(request.text, /1 unread message/)
  })
}
