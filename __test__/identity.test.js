'use strict'
// Each runtime process keeps its own name and mail, whatever ids and variables it shares with another.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { EXE, POSIX, assertHas } = require('./support.js')
const { Worktrees } = require('./worktrees.js')

const textOf = (reply) =>
  reply.hookSpecificOutput?.additionalContext ?? reply.reason
const addressOf = (reply) => /agents is (\S+)\./.exec(textOf(reply))[1]
const named = (agent) => ({ AGENT_MAIL_AGENT: agent })
const states = (box) =>
  Object.fromEntries(box.run(['who']).map(({ agent, state }) => [agent, state]))
const send = (box, to, ...flags) =>
  box.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    to,
    '--subject',
    's',
    ...flags,
  ])

const HOST = `require('node:readline').createInterface(process.stdin).on('line', (line) => {
  const [args, input, env] = JSON.parse(line)
  const { stdout, stderr } = require('node:child_process').spawnSync(${JSON.stringify(EXE)}, args, { input, env: { ...process.env, ...env } })
  console.log(JSON.stringify(JSON.parse(stdout.length ? stdout : stderr)))
})`

/** Starts a process that runs hooks as `runtime` does, with `words` on its command line. */
function start(box, runtime, { words = [], env } = {}) {
  const host = box.start([box.write('host.js', HOST), ...words], {
    file: process.execPath,
    env,
  })
  const run = (args, input, own) => {
    host.stdin.write(`${JSON.stringify([args, input, own])}\n`)
    return host.json()
  }
  const hook = (hook_event_name, session_id, { env: own, ...more } = {}) => {
    const event = { hook_event_name, session_id, cwd: box.at('app'), ...more }
    return run(['hook', runtime], JSON.stringify(event), own)
  }
  return Object.assign(hook, { run })
}

test('a conversation that is resumed in a second process', POSIX, async (t) => {
  const box = new Worktrees(t)
  const first = start(box, 'claude')
  const second = start(box, 'claude')
  await first('SessionStart', 's')
  box.run(['join', 'app:boss', '--session', 's'])
  box.run(['reserve', 'app:boss', 'a.js'], { cwd: box.at('app') })
  const primer = await second('SessionStart', 's', { source: 'resume' })

  await t.test(
    'has another name there, and an id with which to change that',
    () => {
      assert.equal(addressOf(primer), 'app:claude')
      box.run([
        'join',
        'app:other',
        '--session',
        /--session (\S+)`/.exec(textOf(primer))[1],
      ])
      assertHas(states(box), { 'app:boss': 'away', 'app:other': 'away' })
    },
  )
  await t.test('has its own turns and notices there', async () => {
    send(box, 'app:boss')
    assert.deepEqual(await second('PostToolUse', 's'), {})
    assert.deepEqual(
      [states(box)['app:boss'], states(box)['app:other']],
      ['away', 'working'],
    )
  })
  await t.test(
    'carries on in the first when the second ends, however often that is reported',
    async () => {
      await second('SessionEnd', 's')
      await second('SessionEnd', 's')
      assert.deepEqual(
        [states(box)['app:boss'], states(box)['app:other']],
        ['away', 'gone'],
      )
      assert.equal(
        box.run(['who', '--agent', 'app:boss'])[0].reserved.length,
        1,
      )
      assert.match(
        textOf(await first('PostToolUse', 's')),
        /1 unread message for app:boss/,
      )
    },
  )
})

for (const [kind, words] of [
  ['one-shot run', []],
  ['hosted run', ['--input-format', 'stream-json']],
])
  for (const id of ['inner', 'outer'])
    test(
      `a ${kind} with the id '${id}' is left alone at an address that a live conversation has`,
      POSIX,
      async (t) => {
        const box = new Worktrees(t)
        const env = named('app:worker')
        const outer = start(box, 'claude', { env })
        await outer('SessionStart', 'outer')
        await outer('UserPromptSubmit', 'outer')
        send(box, 'app:worker', '--task')
        box.run(['read', 'app:worker'])
        send(box, 'app:worker')
        const inner = start(box, 'claude', {
          words,
          env: { ...env, CLAUDE_CODE_SESSION_ATTENDED: '0' },
        })
        const primer = textOf(await inner('SessionStart', id))
        assert.match(
          primer,
          /app:worker\. Another conversation has it too, and is the one to read/,
        )
        assert.doesNotMatch(primer, /unread|open task/)
        for (const event of ['PostToolUse', 'Stop', 'SessionEnd'])
          assert.deepEqual(await inner(event, id), {})
        assert.equal(states(box)['app:worker'], 'working')
        assert.match(
          textOf(await outer('Stop', 'outer')),
          /1 unread message[^]*1 started task/,
        )
      },
    )

for (const [runtime, flag, session] of [
  ['codex', '--managed-daemon', 'CODEX_SESSION_ID'],
  ['claude', '--bg-pty-host', 'CLAUDE_CODE_SESSION_ID'],
  ['claude', '--team-name', 'CLAUDE_CODE_SESSION_ID'],
])
  test(
    `${runtime} ${flag}: the variable of a shared process`,
    POSIX,
    async (t) => {
      const box = new Worktrees(t)
      const shared = start(box, runtime, {
        words: [flag],
        env: named('shop:one'),
      })
      const agent = `app:${runtime}`

      await t.test('names no conversation, at its start or later', async () => {
        assert.equal(addressOf(await shared('SessionStart', 'a')), agent)
        send(box, agent)
        assert.match(
          textOf(await shared('PostToolUse', 'a')),
          new RegExp(`for ${agent}\\.`),
        )
      })
      await t.test(
        'gives way to one that is set for a conversation',
        async () => {
          assert.equal(
            addressOf(
              await shared('SessionStart', 'b', { env: named('shop:two') }),
            ),
            'shop:two',
          )
        },
      )
      await t.test(
        "is not the sender of a command in the conversation's shell",
        () => {
          const sender = (variable) => {
            const { id } = box.run(
              ['send', '--to', 'app:lead', '--subject', 's'],
              {
                env: {
                  ...named(variable),
                  [session]: 'a',
                  CODEX_THREAD_ID: 'a',
                },
              },
            )
            return box.run(['show', id]).from
          }
          assert.deepEqual(
            [sender('shop:one'), sender('shop:script')],
            [agent, 'shop:script'],
          )
        },
      )
      await t.test(
        'is refused in a shell whose conversation is not recorded',
        async () => {
          const env = { [session]: 'other', CODEX_THREAD_ID: 'other' }
          const { error } = await shared.run(['read'], '', env)
          assert.match(
            error,
            /is shop:one, which this shell has from another window/,
          )
        },
      )
      await t.test('is not whom its tools act as', async () => {
        const tools = await connect(box, {
          args: [],
          name: runtime,
          env: { ...named('shop:one'), [session]: 'a' },
        })
        const _meta = { 'x-codex-turn-metadata': { session_id: 'a' } }
        assert.equal((await tools.run('read', {}, { _meta })).agent, agent)
      })
    },
  )

test(
  'tools act as their own window when another has resumed the conversation that it cleared',
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    const here = (hook_event_name, session_id, source) =>
      box.run(['hook', 'claude'], {
        input: JSON.stringify({
          hook_event_name,
          session_id,
          source,
          cwd: box.at('app'),
        }),
      })
    here('SessionStart', 'old')
    box.run(['join', 'app:boss', '--session', 'old'])
    const tools = await connect(box, {
      args: [],
      name: 'claude-code',
      env: { CLAUDE_CODE_SESSION_ID: 'old' },
    })
    here('SessionEnd', 'old')
    here('SessionStart', 'new', 'clear')
    const resumed = await start(box, 'claude')('SessionStart', 'old', {
      source: 'resume',
    })
    assert.deepEqual(
      [(await tools.run('read')).agent, addressOf(resumed)],
      ['app:boss', 'app:claude'],
    )
  },
)

test(
  'a conversation that carries on under a new id keeps its name and reservations',
  POSIX,
  async (t) => {
    const fork = { source: 'fork' }
    for (const [how, runtime, carryOn] of [
      [
        'cleared',
        'claude',
        async (box, window) => {
          await window('SessionEnd', 'old')
          return window('SessionStart', 'new', { source: 'clear' })
        },
      ],
      [
        'branched',
        'claude',
        (box, window) => window('SessionStart', 'new', fork),
      ],
      [
        'moved to the background',
        'claude',
        async (box, window) => {
          await window('SessionEnd', 'old')
          box.write(
            'job/state.json',
            JSON.stringify({ sessionId: 'new', movedFromSessionId: 'old' }),
          )
          return start(box, 'claude', {
            env: { CLAUDE_JOB_DIR: box.at('job') },
          })('SessionStart', 'new', fork)
        },
      ],
      [
        'forked',
        'codex',
        (box, window) => {
          const payload = {
            originator: 'codex-tui',
            thread_source: 'user',
            forked_from_id: 'old',
          }
          return window('SessionStart', 'new', {
            ...fork,
            transcript_path: box.write(
              'new.jsonl',
              JSON.stringify({ payload }),
            ),
          })
        },
      ],
    ])
      await t.test(how, async (t) => {
        const box = new Worktrees(t)
        const [other, window] = [start(box, runtime), start(box, runtime)]
        const agent = `app:${runtime}-2`
        await other('SessionStart', 'other')
        await window('SessionStart', 'old')
        await other('SessionEnd', 'other')
        box.run(['reserve', agent, 'a.js'], { cwd: box.at('app') })
        const primer = await carryOn(box, window)
        assert.equal(addressOf(primer), agent)
        assert.doesNotMatch(textOf(primer), /Another live/)
        assert.deepEqual(box.run(['who', '--agent', agent])[0].reserved, [
          'a.js',
        ])
      })
  },
)

test(
  "Claude Code's spare background session begins at its first prompt",
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    send(box, 'app:other')
    const spare = start(box, 'claude', {
      env: { CLAUDE_JOB_DIR: box.at('job') },
    })
    assert.deepEqual(
      [await spare('SessionStart', 's'), states(box)['app:claude']],
      [{}, undefined],
    )
    box.write('job/state.json', '{}')
    assert.equal(addressOf(await spare('UserPromptSubmit', 's')), 'app:claude')
    assert.deepEqual(await spare('UserPromptSubmit', 's'), {})
  },
)

test(
  'a conversation that enters another worktree takes its folder along',
  POSIX,
  async (t) => {
    const box = new Worktrees(t, 'feature')
    const window = start(box, 'claude')
    const folder = () => box.run(['who'])[0].folder
    box.git('init', 'unrelated')
    await window('SessionStart', 's')
    await window('PostToolUse', 's', { cwd: box.at('unrelated') })
    await window('PostToolUse', 's', {
      cwd: box.at('feature'),
      agent_id: 'subagent',
    })
    assert.equal(folder(), box.at('app'))
    await window('PostToolUse', 's', { cwd: box.at('feature') })
    assert.equal(folder(), box.at('feature'))
    const ref = box.write('feature/a.md', '')
    const tools = await connect(box, {
      args: [],
      name: 'claude-code',
      cwd: box.at('app'),
      env: { CLAUDE_CODE_SESSION_ID: 's' },
    })
    const { id } = await tools.run('send', {
      to: 'app:lead',
      subject: 's',
      refs: ['a.md'],
    })
    assert.deepEqual(box.run(['show', id]).refs, [ref])
  },
)

test('a joined name comes back with its conversation', POSIX, async (t) => {
  async function left(t, runtime, env) {
    const box = new Worktrees(t)
    const window = start(box, runtime, { env })
    await window('SessionStart', 'old')
    box.run(['join', 'app:boss', '--session', 'old'])
    await window('SessionEnd', 'old')
    return { box, window }
  }
  await t.test('unless a live conversation has it', async (t) => {
    const { box } = await left(t, 'claude')
    const fresh = await start(box, 'claude')('SessionStart', 'new')
    const resumed = await start(box, 'claude')('SessionStart', 'old', {
      source: 'resume',
    })
    assert.deepEqual([fresh, resumed].map(addressOf), [
      'app:boss',
      'app:claude',
    ])
  })
  await t.test(
    'in the window that had cleared it, ahead of the variable',
    async (t) => {
      const { window } = await left(t, 'claude', named('app:given'))
      await window('SessionStart', 'new', { source: 'clear' })
      await window('SessionEnd', 'new')
      assert.equal(
        addressOf(await window('SessionStart', 'old', { source: 'resume' })),
        'app:boss',
      )
    },
  )
  await t.test(
    "but not at Gemini's /resume, where the window keeps its own",
    async (t) => {
      const { box } = await left(t, 'gemini')
      const window = start(box, 'gemini')
      await window('SessionStart', 'new')
      box.run(['join', 'app:second', '--session', 'new'])
      assert.equal(
        addressOf(await window('BeforeAgent', 'old', { prompt: 'hi' })),
        'app:second',
      )
    },
  )
})

test(
  "a nested run's tools do not act as the window that has started it",
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    const event = {
      hook_event_name: 'SessionStart',
      session_id: 'outer',
      cwd: box.at('app'),
    }
    box.run(['hook', 'claude', '--agent', 'app:boss'], {
      input: JSON.stringify(event),
    })
    const runServer = `child_process.spawn(process.argv[1], ['mcp'], { stdio: 'inherit', env: { ...process.env, CLAUDE_CODE_SESSION_ID: 'inner' } })`
    const command = [process.execPath, '-e', runServer, EXE]
    const tools = await connect(box, {
      command,
      name: 'claude-code',
      cwd: box.at('app'),
    })
    assert.equal((await tools.run('read')).agent, 'app:claude')
  },
)

test(
  "an event that another process passes on is still its window's",
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    const env = { QWEN_CODE_MESSAGING_SOCKET: box.at('socket') }
    await start(box, 'qwen', { env })('SessionStart', 's')
    await start(box, 'qwen', { env })('StopFailure', 's')
    assert.deepEqual(states(box), { 'app:qwen': 'blocked' })
  },
)

test(
  'a command that a user has put before a hook is no second window',
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    const input = JSON.stringify({
      hook_event_name: 'SessionStart',
      session_id: 's',
      cwd: box.at('app'),
    })
    box.run(['hook', 'claude'], { input })
    const wrapper = start(box, 'claude')
    await wrapper('UserPromptSubmit', 's')
    assert.deepEqual(states(box), { 'app:claude': 'working' })
    await wrapper('SessionEnd', 's')
    assert.deepEqual(states(box), { 'app:claude': 'gone' })
  },
)

test(
  "Gemini's prompt in another conversation of the same process",
  POSIX,
  async (t) => {
    for (const [what, words, agent, expected] of [
      [
        "takes over its window's name, with a primer",
        [],
        'app:gemini',
        { 'app:gemini': 'working' },
      ],
      [
        'gets a name of its own under an editor',
        ['--acp'],
        undefined,
        { 'app:gemini': 'away', 'app:gemini-2': 'working' },
      ],
    ])
      await t.test(what, async (t) => {
        const box = new Worktrees(t)
        const gemini = start(box, 'gemini', { words })
        await gemini('SessionStart', 'new')
        const reply = await gemini('BeforeAgent', 'old', { prompt: 'hi' })
        if (agent) assert.equal(addressOf(reply), agent)
        assert.deepEqual(states(box), expected)
      })
  },
)

test('a run of Gemini is one-shot by its own rule', POSIX, async (t) => {
  for (const [line, isOneShot] of [
    ['-yp question', true],
    ['--prompt=question', true],
    ['/bin/gemini question', true],
    ['/bin/gemini -i question', false],
    ['/bin/gemini --acp', false],
  ])
    await t.test(line, async (t) => {
      const box = new Worktrees(t)
      await start(box, 'gemini', { words: line.split(' ') })(
        'SessionStart',
        's',
      )
      assert.deepEqual(
        Object.keys(states(box)),
        isOneShot ? [] : ['app:gemini'],
      )
    })
})
