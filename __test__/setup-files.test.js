'use strict'
// Setup on files as they really are: linked, read-only or on one line.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { ALL, COPY, DATA, scratch, withSlashes } = require('./setup-support.js')
const { EXE, POSIX, range } = require('./support.js')

const RECORD = `${DATA}/setup.json`
const IS_ROOT = process.getuid?.() === 0
const NOBODY = 65534

/** Options that run setup as a user whom permissions bind, and who owns all that is in the home now. */
function unprivileged(box) {
  if (!IS_ROOT) return {}
  const file = path.join(box.home, '.agent-mail-program')
  fs.copyFileSync(EXE, file)
  for (const name of ['', ...fs.readdirSync(box.home, { recursive: true })])
    fs.chownSync(path.join(box.home, name), NOBODY, NOBODY)
  return { file, uid: NOBODY, gid: NOBODY }
}

test(
  "--project is refused wherever the project's files would be the user's own",
  POSIX,
  (t) => {
    const cases = [
      [
        (box) => box.emptyRepository(),
        'app',
        /nearest git repository is your home folder.*git init/,
        ALL,
      ],
      [() => {}, '.', /is your home folder/, ALL],
      [
        (box) => box.link('app/.claude', '../.claude'),
        'app',
        /app\/.claude\/settings.json is the same file as/,
        ['claude'],
      ],
      [
        (box) => box.link('app/.mcp.json', '../.cursor/mcp.json'),
        'app',
        /same file as .*\.cursor\/mcp.json/,
        ['claude'],
      ],
      [
        (box) => (box.env.CODEX_HOME = path.join(box.home, 'app/.codex')),
        'app',
        /same file as/,
        ['codex'],
      ],
    ]
    for (const [arrange, folder, cause, runtimes] of cases) {
      const box = scratch(t)
      box.write('app/x', '')
      arrange(box)
      box.setup(runtimes)
      const before = box.tree()
      for (const runtime of runtimes) {
        for (const flags of [[], ['--remove']])
          assert.match(
            box.fail(['setup', runtime, '--project', ...flags], 1, {
              cwd: path.join(box.home, folder),
            }),
            cause,
          )
      }
      assert.deepEqual(box.tree(), before)
    }
  },
)

test(
  'a skill that two runtimes reach through a link stays until the last is removed',
  POSIX,
  (t) => {
    const links = [
      ['.claude/skills', '../.agents/skills'],
      ['.agents', '.claude'],
      [
        '.claude/skills/agent-mail/SKILL.md',
        '../../../.agents/skills/agent-mail/SKILL.md',
      ],
    ]
    for (const [name, target] of links) {
      for (const [first, last] of [
        ['claude', 'codex'],
        ['codex', 'claude'],
      ]) {
        const box = scratch(t)
        box.link(name, target)
        const before = box.tree()
        for (const runtimes of first === 'claude'
          ? [[first, last]]
          : [[first], [last]])
          box.setup(runtimes)
        box.setup([first, '--remove'])
        for (const folder of ['.claude', '.agents'])
          assert.match(
            box.read(`${folder}/skills/agent-mail/SKILL.md`),
            /name: agent-mail/,
          )
        box.setup([last, '--remove'])
        assert.deepEqual(box.tree(), before, name)
      }
    }
  },
)

test(
  'a settings file that two runtimes share holds what each needs',
  POSIX,
  (t) => {
    const box = scratch(t)
    box.write('.claude/settings.json', '{"a":1}')
    box.link('.codex/hooks.json', '../.claude/settings.json')
    box.link('.cursor/mcp.json', '../.claude.json')
    const before = box.tree()
    box.setup(['claude', 'codex', 'cursor'])
    assert.match(box.read('.codex/hooks.json'), /hook claude[^]*hook codex/)
    assert.deepEqual(box.setup(['codex', 'cursor', 'claude']), [])
    box.setup(['claude', '--remove'])
    assert.deepEqual(
      [...new Set(box.read('.codex/hooks.json').match(/hook \w+/g))],
      ['hook codex'],
    )
    assert.ok(box.json('.cursor/mcp.json').mcpServers['agent-mail'])
    box.setup(['codex', 'cursor', '--remove'])
    assert.deepEqual(box.tree(), before)
  },
)

test('a loop of links is refused', POSIX, (t) => {
  const box = scratch(t)
  box.link('.claude.json', '.claude.json')
  assert.match(
    box.fail(['setup', 'claude']),
    /\.claude\.json: (Too many levels of symbolic links|Symbolic link loop)/,
  )
})

test('what a runtime may write is accepted and kept, even if the file is edited in between', (t) => {
  const members = [
    String.raw`"cut":"\ud83d","low":"\uDE00x","\ud83d":"\ud83d\ud83d\ude00\ude00","plain":"\\ud83d\\\ud83d"`,
    '"marks":"\ufdd0\ufdd1ud83d \ufdd0\ufdd2 \u2028\u007f\\u0000"',
    '"huge":1e999,"long":123456789012345678901234567890,"zero":-0.0',
    '"mcpServers":{"shadowed":{}},"mcpServers":{"other":{"command":"x"}}',
    String.raw`"mcpServers":{"agent-mail":{"command":"theirs","note":"\ud83d"}}`,
    `"deep":${'['.repeat(200)}${']'.repeat(200)}`,
  ]
  for (const member of members) {
    const box = scratch(t)
    box.write('.claude.json', `{"runs":1,${member}}`)
    const { mcpServers, ...theirs } = box.json('.claude.json')
    box.setup(['claude'])
    const { mcpServers: servers, ...rest } = box.json('.claude.json')
    assert.deepEqual(servers['agent-mail'].args, ['mcp'])
    assert.deepEqual(rest, theirs)
    assert.equal(box.exec(['doctor']).stdout.includes('"setup"'), false)
    box.edit('.claude.json', (text) => text.replace('"runs":1', '"runs":2'))
    box.setup(['claude', '--remove'])
    assert.deepEqual(box.json('.claude.json'), {
      ...theirs,
      runs: 2,
      ...(mcpServers && { mcpServers }),
    })
  }
})

test('any layout comes back byte for byte, also after repeated set-ups', (t) => {
  const layouts = {
    '.claude/settings.json': [
      '{"a":1,"hooks":{"Stop":[{"hooks":[{"command":"x"}]}],"SessionStart":[]}}',
      '',
      '{ }',
      '\ufeff{\r\n"a":1,\n"b":[ ]}\n\n',
      '// only a comment',
    ],
    '.claude.json': [
      '{"mcpServers":{"agent-mail":{"url":"u","n":1.50},"b":{}}}',
      '{"mcpServers":{"agent-mail":{"command":"agent-mail","args":["mcp"]}}}',
    ],
    '.codex/config.toml': [
      'a=1',
      'a = 1\r\nb = 2\n',
      'mcp_servers={x={command="y"}}\nhooks.Stop=[{hooks=[{command="x"}]}]\n',
      "[sandbox_workspace_write]\nwritable_roots=[\n'/a', # why\n]",
    ],
  }
  for (const [name, texts] of Object.entries(layouts)) {
    for (const text of texts) {
      const box = scratch(t)
      box.write(name, text)
      const before = box.tree()
      for (const flags of [[], ['--agent', 'a:b'], ['--no-agent']])
        assert.ok(box.setup(['claude', 'codex', ...flags]).includes(name))
      box.setup(['claude', 'codex', '--remove'])
      assert.deepEqual(box.tree(), before)
    }
  }
})

test('a large file comes back too, and none of its content enters the record', (t) => {
  const box = scratch(t)
  const projects = Object.fromEntries(
    range(10_000).map((at) => [
      `/p/${at}`,
      { history: ['secret '.repeat(40)] },
    ]),
  )
  const text = JSON.stringify({
    key: 'secret',
    projects,
    mcpServers: { other: { env: { TOKEN: 'secret' } } },
    last: 'secret',
  })
  box.write('.claude.json', text)
  box.setup(['claude'])
  assert.ok(
    box.read(RECORD).length < 10_000 && !box.read(RECORD).includes('secret'),
  )
  box.setup(['claude', '--remove'])
  assert.ok(box.read('.claude.json') === text)
})

test('--remove does not bring our entries back when the record was lost', (t) => {
  const box = scratch(t)
  box.setup(['claude'])
  fs.rmSync(path.join(box.home, RECORD))
  box.setup(['claude', '--agent', 'a:b'])
  box.setup(['claude', '--remove'])
  assert.doesNotMatch(
    box.read('.claude.json') + box.read('.claude/settings.json'),
    /bin[/\\]+agent-mail/,
  )
})

test('one read-only file stops the whole run, even for root', (t) => {
  for (const name of ['.claude.json', '.claude/settings.json', RECORD, COPY]) {
    const box = scratch(t)
    box.setup(['claude'])
    fs.chmodSync(box.write(COPY, 'old'), 0o755)
    fs.chmodSync(path.join(box.home, name), 0o444)
    const before = box.tree()
    for (const flags of [
      ['--agent', 'a:b'],
      ['--agent', 'a:b', '--dry-run'],
      ['--remove'],
    ]) {
      assert.ok(
        withSlashes(box.fail(['setup', 'codex', 'claude', ...flags])).includes(
          `${name}: it is read-only`,
        ),
      )
      assert.deepEqual(box.tree(), before)
      assert.equal(box.read(COPY), 'old')
    }
  }
})

test(
  'a folder that cannot be written leaves everything as it was',
  POSIX,
  (t) => {
    for (const name of ['.agents', '.gemini', '.local']) {
      const box = scratch(t)
      box.write('.claude.json', '{}')
      const folder = path.dirname(box.write(`${name}/x`, ''))
      const [options, before] = [unprivileged(box), box.tree()]
      fs.chmodSync(folder, 0o555)
      const error = box.fail(['setup', ...ALL], 1, options)
      fs.chmodSync(folder, 0o755)
      assert.match(error, /Permission denied.*nothing was changed/)
      assert.deepEqual(box.tree(), before)
    }
  },
)

test(
  'a rename that fails takes back those before it',
  { skip: !IS_ROOT },
  (t) => {
    for (const flags of [['--agent', 'a:b'], ['--remove']]) {
      const box = scratch(t)
      box.setup(['claude', 'cursor', 'gemini'])
      box.write(COPY, 'old')
      const [options, before] = [unprivileged(box), box.tree()]
      // In a sticky folder, a user may write to another's file and yet not replace it.
      for (const [name, mode] of [
        ['.cursor', 0o1777],
        ['.cursor/hooks.json', 0o666],
      ]) {
        fs.chownSync(path.join(box.home, name), 0, 0)
        fs.chmodSync(path.join(box.home, name), mode)
      }
      assert.match(
        box.fail(['setup', ...ALL, ...flags], 1, options),
        /hooks.json: Operation not permitted.*nothing was changed/,
      )
      assert.deepEqual(box.tree(), before)
      assert.equal(box.read(COPY), 'old')
    }
  },
)

test('setting up one scope or profile leaves the others alone', (t) => {
  const box = scratch(t)
  const places = [
    [['--project'], { cwd: box.emptyRepository('.claude') }],
    [[], { env: { CLAUDE_CONFIG_DIR: path.join(box.home, 'work') } }],
    [[], {}],
  ]
  for (const [flags, options] of places)
    box.setup(['claude', ...flags], options)
  for (const [flags, options] of places)
    assert.deepEqual(box.setup(['claude', ...flags], options), [])
})
