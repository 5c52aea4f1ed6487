'use strict'
// What setup and the hooks do for Pi, Copilot CLI and Qwen Code. __test__/live runs the real programs.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const path = require('node:path')
const { test } = require('node:test')
const { COPY, scratch } = require('./setup-support.js')
const { POSIX, Scratch, snapshot } = require('./support.js')

const RUNTIMES = ['pi', 'copilot', 'qwen']

const event = (box, name, more) =>
  JSON.stringify({
    hook_event_name: name,
    session_id: 's1',
    cwd: box.home,
    ...more,
  })
const hook = (box, runtime, name, more, env) =>
  box.run(['hook', runtime, '--agent', 'app:own'], {
    input: event(box, name, more),
    env,
  })
const state = (box) =>
  box
    .run(['who', '--agent', 'app:own'])
    .map((row) => [row.state, row.reason].filter(Boolean).join(': '))[0]

test("setup writes these files, changes nothing the second time, and --remove gives back the user's", (t) => {
  const box = scratch(t)
  box.write(
    '.pi/agent/mcp.json',
    '{\n  "mcpServers": {\n    "other": { "command": "x" }\n  }\n}\n',
  )
  box.write(
    '.copilot/settings.json',
    '{\n  // mine\n  "enabledFeatureFlags": {\n    "EXTENSIONS": false\n  }\n}\n',
  )
  const before = box.tree()
  box.setup([...RUNTIMES, '--wake'])
  const settings = Object.entries(box.tree()).filter(
    ([name]) => name.endsWith('.json') && !name.startsWith('.local'),
  )
  // Paths are spelt and quoted differently on Windows.
  if (process.platform !== 'win32')
    snapshot(
      'setup-pi-copilot-qwen.txt',
      settings
        .map(([name, text]) => `==> ${name}\n${text.replaceAll(box.home, '~')}`)
        .join('\n'),
    )
  assert.deepEqual(box.setup([...RUNTIMES, '--wake']), [])
  box.setup([...RUNTIMES, '--remove'])
  assert.deepEqual(box.tree(), before)
})

test("setup follows each runtime's variable, and with --project writes only in the repository", (t) => {
  const box = scratch(t)
  const env = {
    PI_CODING_AGENT_DIR: path.join(box.home, 'p'),
    COPILOT_HOME: path.join(box.home, 'c'),
    QWEN_HOME: path.join(box.home, 'q'),
  }
  const changed = (flags, options) =>
    box
      .setup([...RUNTIMES, ...flags], options)
      .filter((file) => !file.includes('.agents'))
  assert.deepEqual(changed([], { env }), [
    'p/mcp.json',
    'p/extensions/agent-mail.js',
    'c/mcp-config.json',
    'c/settings.json',
    'c/skills/agent-mail/SKILL.md',
    'q/settings.json',
  ])
  assert.deepEqual(
    changed(['--project', '--wake'], {
      cwd: box.emptyRepository('app'),
    }),
    [
      'app/.pi/mcp.json',
      'app/.pi/extensions/agent-mail.js',
      'app/.github/mcp.json',
      'app/.github/copilot/settings.local.json',
      'app/.github/extensions/agent-mail/extension.mjs',
      'app/.qwen/settings.json',
    ],
  )
})

test('doctor names each runtime whose executable is missing', (t) => {
  const box = scratch(t)
  box.setup(RUNTIMES)
  fs.rmSync(path.join(box.home, COPY))
  const { stdout } = box.exec(['doctor'])
  for (const runtime of RUNTIMES)
    assert.match(stdout, new RegExp(`Run: \\S+ setup ${runtime}"`))
})

test('an MCP client gets the name of a runtime only if it is that runtime', (t) => {
  const box = new Scratch(t)
  const cwd = box.emptyRepository('app')
  for (const [name, address] of [
    ['pi', 'pi'],
    ['copilot-cli', 'copilot'],
    ['qwen-cli-mcp-client-agent-mail', 'qwen'],
    ['Zapier', 'zapier'],
    ['GitHub Copilot', 'github-copilot'],
  ]) {
    const messages = [
      {
        id: 1,
        method: 'initialize',
        params: {
          protocolVersion: '2025-11-25',
          capabilities: {},
          clientInfo: { name, version: '1' },
        },
      },
      { method: 'notifications/initialized' },
      {
        id: 2,
        method: 'tools/call',
        params: { name: 'mail_read', arguments: {} },
      },
    ]
    const { stdout } = box.exec(['mcp'], {
      cwd,
      input: messages
        .map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
        .join(''),
    })
    assert.equal(
      JSON.parse(
        JSON.parse(stdout.trim().split('\n').at(-1)).result.content[0].text,
      ).agent,
      `app:${address}`,
    )
  }
})

test('copilot: a later setup takes back the waking and the permission', (t) => {
  const box = scratch(t)
  const present = () => {
    const { hooks, enabledFeatureFlags } = box.json('.copilot/settings.json')
    return [
      hooks.permissionRequest?.length,
      enabledFeatureFlags,
      fs.existsSync(path.join(box.home, '.copilot/extensions')),
    ]
  }
  box.setup(['copilot', '--wake'])
  assert.deepEqual(present(), [
    process.platform === 'win32' ? undefined : 1,
    { EXTENSIONS: true },
    true,
  ])
  box.setup(['copilot', '--no-allow-tools', '--no-wake'])
  assert.deepEqual(present(), [undefined, undefined, false])
})

test('copilot: the hook allows our tools and no other, and promises a wake-up only with --wake', (t) => {
  const box = new Scratch(t)
  const ask = (toolName) =>
    box.run(['hook', 'copilot'], {
      input: JSON.stringify({
        hookName: 'permissionRequest',
        sessionId: 's1',
        toolName,
      }),
    })
  assert.deepEqual(
    [
      'agent-mail/mail_send',
      'bash',
      'other/agent-mail/mail_send',
      'agent-mail-2/mail_send',
    ].map(ask),
    [process.platform === 'win32' ? {} : { behavior: 'allow' }, {}, {}, {}],
  )
  const wakes = (...flags) =>
    /wakes you/.test(
      box.run(['hook', 'copilot', ...flags], {
        input: event(box, 'SessionStart'),
      }).additionalContext,
    )
  assert.equal(wakes(), false)
  assert.equal(wakes('--wake'), true)
})

test("copilot: Claude Code's hooks do nothing under it, but work in a Claude Code that it has started", (t) => {
  const [box, env] = [new Scratch(t), { COPILOT_PROJECT_DIR: '/app' }]
  assert.deepEqual(
    hook(
      box,
      'claude',
      'SessionStart',
      { timestamp: '2030-01-01T09:30:00.000Z' },
      env,
    ),
    {},
  )
  assert.match(
    hook(box, 'claude', 'SessionStart', {}, env).hookSpecificOutput
      .additionalContext,
    /your address/,
  )
})

test("Claude Code's hooks do nothing under the Copilot of VS Code, which has no variable of its own", (t) => {
  const [box, fields] = [
    new Scratch(t),
    { timestamp: '2030-01-01T09:30:00.000Z' },
  ]
  assert.deepEqual(hook(box, 'claude', 'SessionStart', fields), {})
  assert.match(
    hook(box, 'claude', 'SessionStart', fields, { CLAUDECODE: '1' })
      .hookSpecificOutput.additionalContext,
    /your address/,
  )
})

test('qwen: a session', async (t) => {
  const box = new Scratch(t)
  const env = { QWEN_HOME: path.join(box.home, 'qwen') }
  const primer = () =>
    hook(box, 'qwen', 'SessionStart', {}, env).hookSpecificOutput
      .additionalContext
  const isRecorded = () => (
    box.run(['hook', 'qwen'], { input: event(box, 'SessionStart'), env }),
    box.sql('SELECT 1 FROM sessions').length > 0
  )
  box.run(['join', 'app:own'])
  await t.test('is attended only if Qwen lists it', () => {
    box.write('qwen/sessions/1.json', '{"sessionId":"another"}')
    assert.equal(isRecorded(), false)
    box.write('qwen/sessions/2.json', '{"sessionId":"s1"}')
    assert.equal(isRecorded(), true)
  })
  await t.test('is told to wait for mail when idle', () => {
    assert.match(primer(), /when idle, mail_wait/)
  })
  const after = (name, more) => (hook(box, 'qwen', name, more, env), state(box))
  const settle = () =>
    after('Notification', { notification_type: 'idle_prompt' })
  await t.test(
    'is away after an idle notice, if its turn reported no end',
    () => {
      assert.equal(after('UserPromptSubmit', { prompt: 'Go' }), 'working')
      assert.equal(settle(), 'away')
    },
  )
  await t.test('starts no turn on an empty prompt', () => {
    assert.equal(after('UserPromptSubmit', { prompt: '' }), 'away')
  })
  await t.test('stays blocked after an idle notice, if its turn failed', () => {
    assert.equal(after('UserPromptSubmit', { prompt: 'Go' }), 'working')
    assert.equal(after('StopFailure'), 'blocked: error')
    assert.equal(settle(), 'blocked: error')
  })
})

test(
  'qwen: the waiter sends the notice to its socket, and says so if it cannot',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const env = {
      QWEN_CODE_MESSAGING_SOCKET: path.join(box.home, 'inbox'),
      QWEN_CODE_MESSAGING_TOKEN: 'dummy',
    }
    const wait = () => {
      box.fill(1, { to: 'app:own' })
      const waiter = box.start(
        ['hook', 'qwen', '--agent', 'app:own', '--wait'],
        { env },
      )
      waiter.stdin.end(
        event(box, 'Notification', { notification_type: 'idle_prompt' }),
      )
      return waiter.done()
    }
    hook(box, 'qwen', 'SessionStart', {}, env)
    assert.match(
      (await wait()).stderr,
      /Cannot write to .*inbox.*Restart Qwen Code/,
    )

    const server = net.createServer().listen(env.QWEN_CODE_MESSAGING_SOCKET)
    t.after(() => server.close())
    const [[connection]] = await Promise.all([
      once(server, 'connection'),
      wait(),
    ])
    const [greeting, { toSessionId, message }] = (await connection.toArray())
      .join('')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line))
    assert.equal(greeting.token, 'dummy')
    assert.equal(toSessionId, 's1')
    assert.match(message.content, /2 unread messages for app:own/)
  },
)

test("doctor accepts setup's scripts, and misses one that is deleted", (t) => {
  const box = scratch(t)
  const problems = () =>
    box
      .run(['doctor'])
      .findings.filter(({ check }) => check === 'setup')
      .map(({ problem, fix }) => `${problem} ${fix}`)
  box.setup([...RUNTIMES, '--wake'])
  assert.deepEqual(problems(), [])
  fs.rmSync(path.join(box.home, '.pi/agent/extensions/agent-mail.js'))
  assert.match(
    problems().join('\n'),
    /^[^\n]*agent-mail\.js, which setup wrote, is missing.* setup pi$/,
  )
})

test(
  "copilot: only a --deny-tool about our tools withholds the hook's approval",
  POSIX,
  (t) => {
    const box = new Scratch(t)
    const input = JSON.stringify({
      hookName: 'permissionRequest',
      sessionId: 's1',
      toolName: 'agent-mail/mail_send',
    })
    const parent = box.write(
      'copilot.js',
      "require('node:child_process').spawnSync(process.env.EXE, ['hook', 'copilot'], { stdio: 'inherit' })",
    )
    const ask = (flags) =>
      box.run([parent, ...flags], {
        file: process.execPath,
        input,
        env: { EXE: box.exe },
      }).behavior
    const cases = [
      ['--deny-tool', 'shell(rm)', '-p', 'Check agent-mail'],
      ['--deny-tool', 'shell(rm)', 'agent-mail'],
      ['--deny-tool=agent-mail(mail_send)'],
    ]
    assert.deepEqual(cases.map(ask), ['allow', undefined, undefined])
  },
)

test('qwen: setup says that it cannot run a path with a dollar sign', (t) => {
  const box = scratch(t)
  assert.match(
    box.exec(['setup', 'qwen'], {
      env: { AGENT_MAIL_DB: path.join(box.home, 'a$b/mail.db') },
    }).stdout,
    /expands \$NAME/,
  )
})

test(
  'on Windows, Qwen is told to use PowerShell, and setup gives the flag that allows the tools in Copilot',
  { skip: process.platform !== 'win32' },
  (t) => {
    const box = scratch(t)
    assert.match(
      box.exec(['setup', 'qwen', 'copilot']).stdout,
      /--allow-tool agent-mail/,
    )
    const hooks = Object.values(box.json('.qwen/settings.json').hooks)
      .flat()
      .flatMap((group) => group.hooks)
    assert.deepEqual(
      [...new Set(hooks.map(({ shell }) => shell))],
      ['powershell'],
    )
  },
)
