'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { pathToFileURL } = require('node:url')
const { EXE, NOT_WINE, POSIX, Scratch, range, until } = require('./support.js')

const specific = (hookEventName) => (additionalContext) => ({
  hookSpecificOutput: { hookEventName, additionalContext },
})
const flat = (text) => ({ additional_context: text })
const block = (reason) => ({ decision: 'block', reason })

/** Each runtime's name for the three events, and the exact form of each reply. */
const RUNTIMES = {
  claude: [
    ['SessionStart', specific('SessionStart')],
    ['PostToolUse', specific('PostToolUse')],
    ['Stop', specific('Stop')],
  ],
  codex: [
    ['SessionStart', specific('SessionStart')],
    ['PostToolUse', specific('PostToolUse')],
    ['Stop', block],
  ],
  gemini: [
    ['SessionStart', specific('SessionStart')],
    ['AfterTool', specific('AfterTool')],
    ['AfterAgent', (reason) => ({ decision: 'deny', reason })],
  ],
  cursor: [
    ['sessionStart', flat],
    ['postToolUse', flat],
    ['stop', (text) => ({ followup_message: text })],
  ],
}

const textOf = (reply) =>
  reply.hookSpecificOutput?.additionalContext ??
  reply.additional_context ??
  reply.reason ??
  reply.followup_message

function event(box, runtime, name, more) {
  const cwd = path.join(box.home, 'app')
  fs.mkdirSync(cwd, { recursive: true })
  const common =
    runtime === 'cursor'
      ? {
          conversation_id: 's1',
          cursor_version: '1',
          workspace_roots: [cwd],
          status: 'completed',
        }
      : { session_id: 's1', cwd }
  return JSON.stringify({ hook_event_name: name, ...common, ...more })
}

const hook = (box, runtime, name, more, { args = [], env } = {}) =>
  box.run(['hook', runtime, ...args], {
    input: event(box, runtime, name, more),
    env,
  })
const addressOf = (reply) => /agents is (\S+)\./.exec(textOf(reply))[1]

function waiter(box, runtime, more, env) {
  const child = box.start(['hook', runtime, '--wait'], { env })
  child.stdin.end(event(box, runtime, 'Stop', more))
  return child
}

for (const [runtime, [start, afterTool, stop]] of Object.entries(RUNTIMES)) {
  test(`${runtime}: the hooks of a conversation`, async (t) => {
    const box = new Scratch(t)
    const agent = `app:${runtime}`
    const said = ([name, form], more) => {
      const reply = hook(box, runtime, name, more)
      assert.deepEqual(reply, textOf(reply) ? form(textOf(reply)) : {})
      assert.doesNotMatch(textOf(reply) ?? '', /secret|[<>]/)
      return textOf(reply)
    }
    const send = (count) =>
      box.fill(count, { to: agent, subject: 'secret', body: 'secret' })
    const primer = said(start)
    await t.test('give a short primer with the address', () => {
      assert.ok(
        primer.includes(`is ${agent}.`) && Buffer.byteLength(primer) <= 800,
        primer,
      )
      assert.match(primer, /teammates: mail_who lists them.* who`/)
    })
    await t.test('ask for a watch only where no waiter runs', () => {
      assert.equal(
        /\bwatch\b/.test(primer),
        !['claude', 'codex'].includes(runtime),
      )
    })
    await t.test('then say nothing while there is no mail', () => {
      // Cursor may drop the reply to the start.
      if (runtime === 'cursor') assert.equal(said(afterTool), primer)
      assert.equal(said(afterTool), undefined)
      assert.equal(said(stop), undefined)
    })
    await t.test('give one notice for a burst', () => {
      send(3)
      assert.match(
        said(afterTool, { tool_response: 'x'.repeat(5_000_000) }),
        new RegExp(`3 unread messages for ${agent}.*read ${agent}`),
      )
      assert.equal(said(afterTool), undefined)
    })
    await t.test('refuse a stop once for the same mail', () => {
      assert.match(said(stop), /3 unread/)
      assert.equal(said(stop, { stop_hook_active: true }), undefined)
    })
    await t.test('refuse a stop again for new mail', () => {
      send(1)
      assert.match(said(stop, { stop_hook_active: true }), /4 unread/)
    })
    await t.test('mark nothing as read', () => {
      assert.equal(said(stop), undefined)
      assert.equal(said(afterTool), undefined)
      assert.equal(box.status(agent).unread, 4)
    })
    await t.test('count the mail again after a compaction', () => {
      assert.match(said(start, { source: 'compact' }), /4 unread/)
    })
  })
}

test('with no mail a hook writes nothing, even while the mailbox is locked', async (t) => {
  const box = new Scratch(t)
  assert.deepEqual(hook(box, 'claude', 'PostToolUse'), {})
  assert.equal(fs.existsSync(box.path), false)
  hook(box, 'claude', 'SessionStart')
  const before = fs.readFileSync(box.path)
  const unlock = await box.lock()
  for (const name of ['PostToolUse', 'Stop']) {
    const { stdout, stderr } = box.exec(['hook', 'claude'], {
      input: event(box, 'claude', name),
    })
    assert.deepEqual({ stdout, stderr }, { stdout: '{}\n', stderr: '' })
  }
  await unlock()
  assert.ok(fs.readFileSync(box.path).equals(before))
})

test('the hooks of parallel tool calls give one notice between them', async (t) => {
  const box = new Scratch(t)
  box.fill(1, { to: 'app:claude' })
  const hooks = range(8).map(() => box.start(['hook', 'claude']))
  for (const child of hooks)
    child.stdin.end(event(box, 'claude', 'PostToolUse'))
  assert.equal(
    (await Promise.all(hooks.map((child) => child.answer()))).filter(textOf)
      .length,
    1,
  )
})

test("a subagent, an abort, and Cursor running Claude Code's hook are told nothing and use up nothing", (t) => {
  const box = new Scratch(t)
  box.fill(1, { to: '*' })
  assert.deepEqual(hook(box, 'claude', 'PostToolUse', { agent_id: 'sub' }), {})
  for (const args of [[], ['--wait']])
    assert.deepEqual(
      hook(box, 'claude', 'Stop', { cursor_version: '1' }, { args }),
      {},
    )
  assert.deepEqual(hook(box, 'cursor', 'stop', { status: 'aborted' }), {})
  assert.ok(textOf(hook(box, 'claude', 'PostToolUse')))
  assert.ok(
    textOf(
      box.run(['hook', 'cursor'], {
        input: `\ufeff${event(box, 'cursor', 'stop')}\r\n`,
      }),
    ),
  )
})

test('any failure exits 0 with {}, and only at the start is a broken mailbox mentioned', (t) => {
  const box = new Scratch(t)
  const input = event(box, 'claude', 'Stop')
  for (const args of [
    [],
    ['nope'],
    ['claude', '--nope'],
    ['claude', '--agent', 'BAD'],
    ['claude', '--wait', '--agent'],
  ]) {
    box.fill(1, { to: '*' })
    assert.deepEqual(box.run(['hook', ...args], { input }), {})
  }
  for (const bad of [
    '',
    'nonsense',
    '[]',
    '{"session_id":7}',
    '{',
    Buffer.from([0xff, 0xfe]),
  ])
    assert.deepEqual(box.run(['hook', 'claude'], { input: bad }), {})
  box.write('mail.db', 'not a database at all')
  for (const [runtime, [start, ...others]] of Object.entries(RUNTIMES)) {
    assert.match(
      textOf(hook(box, runtime, start[0])),
      /not working.*not a database.*AGENT_MAIL_DB/,
    )
    for (const [name] of others) assert.deepEqual(hook(box, runtime, name), {})
  }
})

test('the address of a conversation', NOT_WINE, async (t) => {
  const box = new Scratch(t)
  const main = path.join(box.home, 'Web_App')
  const git = (...args) =>
    assert.equal(
      box.exec(
        ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args],
        { file: 'git' },
      ).status,
      0,
    )
  git('init', main)
  git('-C', main, 'commit', '--allow-empty', '-m', 'first')
  git('-C', main, 'worktree', 'add', '../other-tree')
  const start = (more, options) =>
    addressOf(hook(box, 'claude', 'SessionStart', more, options))
  await t.test('comes from the repository, in any folder or worktree', () => {
    for (const folder of [
      'Web_App',
      'Web_App/a/b',
      'other-tree',
      'other-tree/a',
    ]) {
      assert.equal(
        start({ cwd: path.dirname(box.write(`${folder}/x`, '')) }),
        'web-app:claude',
      )
    }
  })
  await t.test('stays when the working folder changes', () => {
    box.fill(1, { to: 'web-app:claude' })
    assert.match(
      textOf(hook(box, 'claude', 'PostToolUse', { cwd: box.home })),
      /for web-app:claude/,
    )
  })
  const both = {
    args: ['--agent', 'a:flag'],
    env: { AGENT_MAIL_AGENT: 'a:env' },
  }
  await t.test('is overridden by the variable, and that by --agent', () => {
    assert.equal(start({}, { env: both.env }), 'a:env')
    assert.equal(start({}, both), 'a:flag')
  })
  await t.test('is the joined one above all, after a resume or a clear', () => {
    box.run(['join', 'a:joined', '--session', 's1'])
    hook(box, 'claude', 'SessionEnd')
    assert.equal(start({ source: 'resume' }, both), 'a:joined')
    assert.equal(start({ source: 'clear', session_id: 's2' }, both), 'a:joined')
  })
})

test('a name that was joined outlasts a clear', (t) => {
  const box = new Scratch(t)
  hook(box, 'claude', 'SessionStart')
  box.run(['join', 'a:joined', '--session', 's1'])
  hook(box, 'claude', 'SessionEnd')
  assert.equal(
    addressOf(
      hook(
        box,
        'claude',
        'SessionStart',
        { source: 'clear', session_id: 's2' },
        { args: ['--agent', 'a:flag'] },
      ),
    ),
    'a:joined',
  )
})

test('a second live conversation at a given address is told that it shares it, and the command to join works', async (t) => {
  const box = new Scratch(t)
  const other = box.start(['-e', 'setInterval(() => {}, 1000)'], {
    file: process.execPath,
  })
  const start = (session_id, env) =>
    textOf(
      hook(
        box,
        'claude',
        'SessionStart',
        { session_id },
        { env, args: ['--agent', 'a:b'] },
      ),
    )
  assert.doesNotMatch(
    start('s1', { CLAUDE_PID: `${other.pid}` }),
    /Another live/,
  )
  const session = "s2'; touch pwned"
  const [, join] = /Another live conversation.*`(.*? join .*?)`/.exec(
    start(session),
  )
  assert.equal(
    JSON.parse(box.obey(join.replace('join a:b', 'join a:c')).stdout).session,
    session,
  )
  assert.match(start(session), /is a:c\./)
  other.kill()
  await other.exited
  assert.doesNotMatch(start('s3'), /Another live/)
  hook(box, 'claude', 'SessionEnd', { session_id: 's3' })
  assert.doesNotMatch(start('s4'), /Another live/)
})

const asked = (details) => ({ notification_type: 'ToolPermission', details })
/** For each runtime, events in order, each with the state that it gives. */
const STATES = {
  claude: [
    ['UserPromptSubmit', 'working'],
    ['PermissionRequest', 'blocked permission'],
    ['PostToolUseFailure', 'working'],
    ['PermissionRequest', 'blocked question', { tool_name: 'AskUserQuestion' }],
    ['PostToolUse', 'blocked question', { agent_id: 'sub' }],
    ['PostToolUse', 'working'],
    ['PermissionRequest', 'blocked permission', { agent_id: 'sub' }],
    ['PostToolUse', 'working', { agent_id: 'sub' }],
    ['Stop', 'away'],
    ['PostToolUse', 'working', { agent_id: 'sub' }],
    ['StopFailure', 'blocked error', { error: 'server_error' }],
    ['StopFailure', 'blocked limit', { error: 'rate_limit' }],
    ['SessionEnd', 'gone'],
  ],
  codex: [
    ['UserPromptSubmit', 'working'],
    ['PermissionRequest', 'blocked permission'],
    ['PostToolUse', 'working'],
    ['PreToolUse', 'blocked question', { tool_name: 'request_user_input' }],
    ['Stop', 'away'],
    ['SessionEnd', 'gone'],
  ],
  gemini: [
    ['BeforeAgent', 'working'],
    ['Notification', 'blocked permission', asked({ type: 'edit' })],
    ['AfterTool', 'working'],
    ['Notification', 'blocked question', asked({ type: 'ask_user' })],
    ['AfterAgent', 'away'],
    ['SessionEnd', 'gone'],
  ],
  cursor: [
    ['beforeSubmitPrompt', 'working'],
    ['stop', 'away'],
    ['postToolUse', 'working'],
    ['stop', 'blocked error', { status: 'error' }],
    ['stop', 'away', { status: 'aborted' }],
    ['sessionEnd', 'gone'],
  ],
}

for (const [runtime, steps] of Object.entries(STATES)) {
  test(`${runtime}: setup installs a hook for each event that gives a state`, (t) => {
    const box = new Scratch(t)
    box.run(['setup', runtime])
    const file = ['hooks.json', 'settings.json']
      .map((name) => path.join(box.home, `.${runtime}`, name))
      .find(fs.existsSync)
    const { hooks } = JSON.parse(fs.readFileSync(file, 'utf8'))
    for (const [name, expected, more] of [
      [RUNTIMES[runtime][0][0], 'away'],
      ...steps,
    ]) {
      assert.ok(hooks[name], name)
      hook(box, runtime, name, more)
      const [{ state, reason }] = box.run(['who', '--agent', `app:${runtime}`])
      assert.equal(reason ? `${state} ${reason}` : state, expected, name)
    }
  })
}

test('the commands given work whatever agent-mail is on PATH, and the primer stays within 800 bytes', (t) => {
  const box = new Scratch(t)
  const file = path.join(
    box.home,
    `it's a ${'long '.repeat(POSIX.skip ? 25 : 40)}path`,
    path.basename(EXE),
  )
  fs.cpSync(EXE, file)
  const agent = `a:${'b'.repeat(126)}`
  box.fill(1, { to: agent })
  const run = (name) =>
    textOf(
      box.run(['hook', 'claude', '--agent', agent, '--db', box.path], {
        file,
        input: event(box, 'claude', name),
        env: { AGENT_MAIL_DB: '' },
      }),
    )
  const primer = run('SessionStart')
  assert.ok(
    Buffer.byteLength(primer) <= 800 && primer.includes('teammates: mail_who'),
    primer,
  )
  const [, read] = /`(.*)`/.exec(run('Stop'))
  assert.equal(
    box.run([], {
      file: read,
      shell: true,
      env: { PATH: '', AGENT_MAIL_DB: '' },
    }).count,
    1,
  )
})

test("Claude Code: a conversation's waiter", async (t) => {
  const box = new Scratch(t)
  hook(box, 'claude', 'SessionStart')
  await t.test('takes the place of a watch in the next steps of read', () => {
    assert.deepEqual(box.run(['read', 'app:claude']).next, [])
  })
  const first = waiter(box, 'claude')
  await box.armed('app:claude')
  const second = waiter(box, 'claude')
  await t.test('gives way to a newer one', async () => {
    assert.deepEqual(await first.answer(), {})
  })
  await t.test('wakes it with exit 2, and no words of the sender', async () => {
    box.fill(2, { to: 'app:claude', subject: 'secret' })
    const { status, stderr } = await second.done()
    assert.equal(status, 2)
    assert.match(
      stderr,
      /^agent-mail: 2 unread messages for app:claude\. [^\n]*\n$/,
    )
  })
  await t.test('takes the place of a watch after a send too', () => {
    assert.equal(
      box.run(['send', '--from', 'app:claude', '--to', 'a:a', '--subject', 's'])
        .next,
      undefined,
    )
  })
  await t.test('ignores the same mail, and ends with a new turn', async () => {
    const third = waiter(box, 'claude')
    await box.armed('app:claude')
    hook(box, 'claude', 'UserPromptSubmit')
    assert.deepEqual(await third.answer(), {})
  })
  await t.test(
    'ends with the conversation, so a watch is suggested again',
    async () => {
      const fourth = waiter(box, 'claude')
      await box.armed('app:claude')
      hook(box, 'claude', 'SessionEnd')
      assert.deepEqual(await fourth.answer(), {})
      assert.equal(
        box.run(['read', 'app:claude']).next.at(-1),
        'agent-mail watch app:claude',
      )
    },
  )
})

test('a join that races the start stands, and the waiter follows it', async (t) => {
  const box = new Scratch(t)
  for (const session_id of range(12).map((at) => `s${at}`)) {
    const agent = `a:${session_id}`
    const child = waiter(box, 'claude', {
      session_id,
      hook_event_name: 'SessionStart',
    })
    const start = box.start(['hook', 'claude'])
    start.stdin.end(event(box, 'claude', 'SessionStart', { session_id }))
    await Promise.all([
      start.answer(),
      box.start(['join', agent, '--session', session_id]).answer(),
    ])
    await box.armed(agent)
    box.fill(1, { to: agent })
    assert.match((await child.done()).stderr, new RegExp(`for ${agent}\\.`))
  }
})

test('a waiter that starts with a turn', async (t) => {
  const box = new Scratch(t)
  const prompt = { prompt_id: 'p1', prompt: 'work' }
  hook(box, 'claude', 'SessionStart')
  hook(box, 'claude', 'UserPromptSubmit', prompt)
  const child = waiter(box, 'claude', {
    hook_event_name: 'UserPromptSubmit',
    ...prompt,
  })
  await until(() => box.sql("SELECT 1 FROM sessions WHERE waiter <> ''").length)
  box.fill(1, { to: 'app:claude' })
  await t.test('is no watch while the turn lasts', () => {
    assert.match(textOf(hook(box, 'claude', 'PostToolUse')), /1 unread/)
    assert.equal(box.status('app:claude').watch_state, 'never')
    assert.equal(child.exitCode, null)
  })
  await t.test('gives its notice once, when the turn ends', async () => {
    hook(box, 'claude', 'StopFailure')
    const { stderr } = await child.done()
    assert.match(stderr, /1 unread/)
    assert.deepEqual(
      hook(box, 'claude', 'UserPromptSubmit', {
        prompt_id: 'p2',
        prompt: `New mail. ${stderr}`,
      }),
      {},
    )
    assert.deepEqual(hook(box, 'claude', 'Stop'), {})
  })
  await t.test('then leaves the agent to watch', () => {
    assert.equal(
      box.run(['read', 'app:claude']).next.at(-1),
      'agent-mail watch app:claude',
    )
  })
})

test('a run that nobody attends has no waiter, and minds mail only at an address given on purpose', (t) => {
  const box = new Scratch(t)
  const env = { CLAUDE_CODE_SESSION_ATTENDED: '0' }
  box.fill(1, { to: '*' })
  assert.doesNotMatch(
    textOf(hook(box, 'claude', 'SessionStart', {}, { env })),
    /unread|wakes/,
  )
  for (const name of ['PostToolUse', 'Stop'])
    assert.deepEqual(hook(box, 'claude', name, {}, { env }), {})
  assert.deepEqual(
    hook(
      box,
      'claude',
      'Stop',
      {},
      { env, args: ['--wait', '--agent', 'a:b'] },
    ),
    {},
  )
  assert.match(
    textOf(hook(box, 'claude', 'Stop', {}, { env, args: ['--agent', 'a:b'] })),
    /1 unread message for a:b/,
  )
})

test('a conversation resumed under another address is told of the older mail there', (t) => {
  const box = new Scratch(t)
  for (const to of ['r:two', 'r:one']) box.fill(1, { to })
  for (const agent of ['r:one', 'r:two']) {
    const replies = ['SessionStart', 'Stop', 'SessionEnd'].map((name) =>
      hook(
        box,
        'codex',
        name,
        { source: 'resume' },
        { args: ['--agent', agent] },
      ),
    )
    assert.match(replies[1].reason, new RegExp(`for ${agent}`))
  }
  assert.equal(box.run(['join', 'r:z', '--session', 's1']).warnings, undefined)
  assert.match(
    box.run(['join', 'r:z', '--session', 'typo']).warnings[0],
    /No hook has reported/,
  )
})

test('half an emoji anywhere in an event is accepted', (t) => {
  const box = new Scratch(t)
  box.fill(1, { to: 'app:claude' })
  assert.match(
    textOf(
      hook(box, 'claude', 'UserPromptSubmit', {
        prompt: 'cut \ud83d',
        'key \ud83d': ['\udc00'],
      }),
    ),
    /1 unread/,
  )
})

test("Cursor's workspace is found however it is spelt, or if its placeholder is left unexpanded", (t) => {
  const box = new Scratch(t)
  const root = path.dirname(box.write('my shop/x', ''))
  const start = (more, env) =>
    addressOf(hook(box, 'cursor', 'sessionStart', more, { env }))
  assert.equal(
    start({ workspace_roots: [pathToFileURL(root).href] }),
    'my-shop:cursor',
  )
  assert.equal(
    start(
      { workspace_roots: [], cwd: '' },
      {
        CURSOR_PROJECT_DIR: '${workspaceFolder}',
        WORKSPACE_FOLDER_PATHS: root,
      },
    ),
    'my-shop:cursor',
  )
})

test('a waiter is gone when its runtime is', async (t) => {
  const box = new Scratch(t)
  const input = box.write('input', event(box, 'claude', 'Stop'))
  const script = `child_process.spawn('sh', ['-c', '"$0" hook claude --wait <"$1"${process.platform === 'linux' ? '; true' : ''}', ...process.argv.slice(1)], { stdio: 'ignore' })`
  // Windows would end a child with its parent, unless it is detached.
  const onWindows =
    "child_process.spawn(process.argv[1], ['hook', 'claude', '--wait'], { detached: true, stdio: [fs.openSync(process.argv[2]), 'ignore', 'ignore'] })"
  const runtime = box.start(
    ['-e', POSIX.skip ? onWindows : script, EXE, input],
    { file: process.execPath },
  )
  await box.armed('app:claude')
  runtime.kill('SIGKILL')
  await until(() => box.status('app:claude').watch_state === 'released')
})

test('Codex: the waiter queues a notice in its thread', async (t) => {
  const box = new Scratch(t)
  const recorder = box.write(
    'codex.js',
    "require('fs').writeFileSync('queued', process.argv.slice(2).join('\\n'))",
  )
  const run = `"${process.execPath}" "${recorder}"`
  const codex = POSIX.skip
    ? box.write('bin/codex.cmd', `@${run} %*`)
    : box.write('bin/codex', `#!/bin/sh\n${run} "$@"`)
  fs.chmodSync(codex, 0o755)
  const child = waiter(box, 'codex', {}, { PATH: path.dirname(codex) })
  await box.armed('app:codex')
  box.fill(1, { to: 'app:codex' })
  assert.deepEqual(await child.answer(), {})
  assert.match(
    fs.readFileSync(path.join(box.home, 'queued'), 'utf8'),
    /^queue\n--thread\ns1\n--message\nagent-mail: 1 unread message for app:codex/,
  )
  assert.deepEqual(box.run(['read', 'app:codex', '--ack']).next, [])

  box.fill(1, { to: 'app:codex' })
  assert.match(
    (await waiter(box, 'codex', {}, { PATH: '' }).done()).stderr,
    /Cannot run `codex queue`/,
  )
  assert.deepEqual(box.run(['read', 'app:codex', '--ack']).next, [
    'agent-mail watch app:codex',
  ])
})

test('two hooks that name different addresses do not refuse a stop for ever', (t) => {
  const box = new Scratch(t)
  for (const to of ['a:b', 'a:c']) box.fill(1, { to })
  const refusals = ['a:b', 'a:c', 'a:b', 'a:c'].map(
    (agent) =>
      hook(box, 'codex', 'Stop', {}, { args: ['--agent', agent] }).decision,
  )
  assert.deepEqual(refusals, ['block', 'block', undefined, undefined])
})

test("OpenCode: the installed plugin primes, tells of mail, and wakes an idle session but not a subagent's", async (t) => {
  const box = new Scratch(t)
  box.run(['setup', 'opencode', '--agent', 'a:b'])
  const plugin = path.join(box.home, 'plugin.mjs')
  fs.copyFileSync(
    path.join(box.home, '.config/opencode/plugins/agent-mail.js'),
    plugin,
  )
  const prompts = []
  const session = {
    get: async ({ path: { id } }) => ({
      data: id === 'sub' ? { parentID: 's1' } : {},
    }),
    promptAsync: async (prompt) => prompts.push(prompt),
  }
  const hooks = await (
    await import(pathToFileURL(plugin))
  ).AgentMail({ client: { session }, directory: box.home })
  box.onEnd(hooks.dispose)
  const turn = {
    agent: 'plan',
    model: { providerID: 'p', modelID: 'm' },
    variant: 'high',
  }
  await hooks['chat.message']({ sessionID: 's1', ...turn })
  const output = { system: [] }
  for (const sessionID of ['s1', 'sub', undefined])
    await hooks['experimental.chat.system.transform']({ sessionID }, output)
  assert.deepEqual(
    output.system.map((primer) => /is (\S+)\./.exec(primer)[1]),
    ['a:b'],
  )
  box.run(['join', 'a:c', '--session', 's1'])
  const joined = { system: ['theirs'] }
  await hooks['experimental.chat.system.transform']({ sessionID: 's1' }, joined)
  assert.match(joined.system.join('|'), /^theirs\n\n[^|]* is a:c\./)
  box.run(['join', 'a:b', '--session', 's1'])

  for (const result of [{ output: 'ran' }, { content: [] }]) {
    box.fill(1)
    for (const sessionID of ['sub', 's1', 's1'])
      await hooks['tool.execute.after']({ sessionID }, result)
    assert.equal(JSON.stringify(result).match(/unread/g).length, 1)
  }
  box.run(['read', 'a:b'])
  for (const sessionID of ['sub', 's1'])
    await hooks.event({
      event: { type: 'session.idle', properties: { sessionID } },
    })
  await box.armed('a:b')
  box.fill(1)
  await until(() => prompts.length > 0)
  assert.deepEqual(prompts, [
    {
      path: { id: 's1' },
      body: {
        ...turn,
        parts: [{ type: 'text', text: prompts[0].body.parts[0].text }],
      },
    },
  ])
  assert.match(prompts[0].body.parts[0].text, /1 unread message for a:b/)
})
