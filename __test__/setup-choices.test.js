'use strict'
// The choices of a set-up, which stay until a flag changes them.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { DATA, EVERY, scratch } = require('./setup-support.js')
const { POSIX, assertHas } = require('./support.js')

const choices = (box, args, options) =>
  box.run(['setup', ...args], options).runtimes[0].choices
const inRepository = (box) => ({ cwd: box.emptyRepository('app') })
/** The text of each file but setup's own. */
const settings = (box) =>
  Object.entries(box.tree()).filter(
    ([name, text]) =>
      text !== null && !name.startsWith(DATA) && !name.startsWith('mail/'),
  )
const parsed = (box) =>
  settings(box).map(([name, text]) => [
    name,
    name.endsWith('.json') ? JSON.parse(text) : text,
  ])

for (const scope of [[], ['--project']]) {
  test(`${['setup', ...scope].join(' ')} keeps every choice of every runtime, and each has a way back`, (t) => {
    const box = scratch(t)
    const [options, mailbox] = [
      inRepository(box),
      path.join(box.home, 'mail/box.db'),
    ]
    const run = (flags, env) =>
      box.run(['setup', ...EVERY, ...scope, ...flags], { ...options, env })
        .runtimes
    run([])
    const usual = parsed(box)
    run(['--remove'])
    const first = run(['--agent', 'a:b', '--no-allow-tools', '--wake'], {
      AGENT_MAIL_DB: mailbox,
    })
    const chosen = settings(box)
    for (const [at, { runtime, changed, choices: kept }] of run([]).entries()) {
      assert.deepEqual(
        { changed, kept },
        { changed: [], kept: first[at].choices },
        runtime,
      )
      assertHas(kept, { agent: 'a:b', mailbox })
    }
    assert.deepEqual(settings(box), chosen)
    run([
      '--no-agent',
      '--allow-tools',
      '--no-wake',
      '--db',
      '~/.agent-mail/mail.db',
    ])
    assert.deepEqual(parsed(box), usual)
  })
}

test('a flag changes its own choice and no other', (t) => {
  const box = scratch(t)
  const [one, other] = ['one', 'other'].map((name) =>
    path.join(box.home, name, 'mail.db'),
  )
  const expected = {
    agent: 'a:b',
    mailbox: one,
    allow_tools: false,
    wake: true,
  }
  assert.deepEqual(
    choices(box, [
      'gemini',
      '--agent',
      'a:b',
      '--db',
      one,
      '--no-allow-tools',
      '--wake',
    ]),
    expected,
  )
  const steps = [
    [['--allow-tools'], { allow_tools: true }],
    [['--agent', 'a:c'], { agent: 'a:c' }],
    [['--db', other], { mailbox: other }],
    [['--no-wake'], { wake: false }],
    [['--no-agent'], { agent: null }],
  ]
  for (const [flags, change] of steps) {
    Object.assign(expected, change)
    assert.deepEqual(choices(box, ['gemini', ...flags]), expected)
    assert.deepEqual(choices(box, ['gemini']), expected)
  }
})

test('a new runtime takes the mailbox that the others use', (t) => {
  const box = scratch(t)
  const own = path.join(box.home, 'own/mail.db')
  box.setup(['claude', '--db', own])
  assert.deepEqual(choices(box, ['codex']).mailbox, own)
  assert.deepEqual(
    choices(box, ['gemini', '--project'], inRepository(box)).mailbox,
    own,
  )
})

test("doctor says when a runtime's mailbox is not the shell's", (t) => {
  const box = scratch(t)
  const own = path.join(box.home, 'own/mail.db')
  box.setup(['claude', '--db', own])
  const problems = (env) =>
    box
      .run(['doctor'], { env })
      .findings.filter(({ check }) => check === 'setup')
      .map(({ problem }) => problem)
  assert.deepEqual(problems({}), [
    `claude is set up for the mailbox ${own.replaceAll('\\', '/')}, and sees none of the mail in this one.`,
  ])
  assert.deepEqual(problems({ AGENT_MAIL_DB: own }), [])
})

test('runtimes that are named together keep their own choices', (t) => {
  const box = scratch(t)
  const [own, usual] = ['own', '.agent-mail'].map((name) =>
    path.join(box.home, name, 'mail.db'),
  )
  box.setup(['claude', '--no-allow-tools', '--db', own])
  box.setup(['codex', '--agent', 'a:b', '--db', usual])
  assert.deepEqual(
    box
      .run(['setup', 'claude', 'codex', 'qwen'])
      .runtimes.map((report) => report.choices),
    [
      { agent: null, mailbox: own, allow_tools: false },
      { agent: 'a:b', mailbox: usual, allow_tools: true },
      { agent: null, mailbox: usual, allow_tools: true },
    ],
  )
})

test('codex: a refusal of our tools is written down, and so is kept', (t) => {
  const box = scratch(t)
  const modes = [['--no-allow-tools'], [], ['--allow-tools']].map((flags) => {
    box.setup(['codex', ...flags])
    return /default_tools_approval_mode = "(\w+)"/.exec(
      box.tree()['.codex/config.toml'],
    )[1]
  })
  assert.deepEqual(modes, ['prompt', 'prompt', 'approve'])
})

test('a flag and its opposite are refused together', (t) => {
  const box = scratch(t)
  for (const flags of [
    ['--agent', 'a:b', '--no-agent'],
    ['--wake', '--no-wake'],
    ['--allow-tools', '--no-allow-tools'],
  ])
    assert.match(box.fail(['setup', 'gemini', ...flags]), /Give one of them/)
})

test(
  'AGENT_MAIL_DB chooses the mailbox at first, and later only --db changes it',
  POSIX,
  (t) => {
    for (const first of ['', 'one/mail.db']) {
      const box = scratch(t)
      const [env, other] = [
        (AGENT_MAIL_DB) => ({ env: { AGENT_MAIL_DB } }),
        path.join(box.home, 'other/mail.db'),
      ]
      const { mailbox } = choices(box, ['claude'], env(first))
      assert.equal(mailbox, path.join(box.home, first || '.agent-mail/mail.db'))
      for (const value of ['', mailbox])
        assert.deepEqual(box.setup(['claude'], env(value)), [])
      const before = box.tree()
      const [, keep, change] =
        /To keep its mailbox, run: (.*)\. To change it.*run: (.*)/.exec(
          box.fail(['setup', 'claude'], 1, env(other)),
        )
      assert.deepEqual(box.tree(), before)
      const after = (command) =>
        JSON.parse(box.obey(command, env(other)).stdout).runtimes[0].choices
          .mailbox
      assert.deepEqual(after(keep), mailbox)
      assert.deepEqual(after(change), other)
      assert.equal(
        box.run(['--db', mailbox, 'setup', 'claude']).runtimes[0].choices
          .mailbox,
        mailbox,
      )
    }
  },
)

test(
  'the address and the mailbox outlast the loss of the record, or of any one file',
  POSIX,
  (t) => {
    const cases = {
      claude: [`${DATA}/setup.json`, '.claude.json', '.claude/settings.json'],
      pi: ['.pi/agent/mcp.json', '.pi/agent/extensions/agent-mail.js'],
      opencode: ['.config/opencode/opencode.json'],
    }
    for (const [runtime, files] of Object.entries(cases)) {
      const box = scratch(t)
      const first = choices(box, [
        runtime,
        '--agent',
        'a:b',
        '--no-allow-tools',
        '--db',
        `it's $a "b"/mail.db`,
      ])
      for (const file of files) {
        fs.rmSync(path.join(box.home, file))
        assert.deepEqual(choices(box, [runtime]), first, file)
      }
    }
  },
)

test('a permission that the user has taken out by hand stays out', (t) => {
  const box = scratch(t)
  box.setup(['claude'])
  box.edit('.claude/settings.json', (text) =>
    text.replace('"mcp__agent-mail"', '"Read"'),
  )
  const [{ notes }] = box.run(['setup', 'claude']).runtimes
  assert.deepEqual(box.json('.claude/settings.json').permissions.allow, [
    'Read',
  ])
  assert.match(notes[0], /run setup with --allow-tools/)
})

test('a grant that setup did not make stays, and the answer says that it is still in force', (t) => {
  const box = scratch(t)
  const folder = path.dirname(box.write('Documents/letter.txt', ''))
  const leftovers = () =>
    box
      .run([
        'setup',
        'claude',
        'qwen',
        '--no-allow-tools',
        '--db',
        'Documents/mail.db',
      ])
      .warnings.flatMap(
        (warning) => /still has .* in ([\w.-]+),/.exec(warning)?.[1] ?? [],
      )
  box.setup(['claude', 'qwen'])
  assert.deepEqual(leftovers(), [])
  box.write(
    '.claude/settings.json',
    JSON.stringify({
      permissions: { allow: ['mcp__agent-mail'] },
      sandbox: { filesystem: { allowWrite: [folder] } },
    }),
  )
  box.edit('.qwen/settings.json', (text) =>
    text.replace('"args"', '"trust": true, "args"'),
  )
  assert.deepEqual(leftovers(), [
    'permissions.allow',
    'sandbox.filesystem.allowWrite',
    'mcpServers.agent-mail.trust',
  ])
})

test('choices are read from files that were saved with a byte-order mark and CRLF', (t) => {
  const box = scratch(t)
  const run = (flags) =>
    box
      .run(['setup', ...EVERY, ...flags])
      .runtimes.map((report) => report.choices)
  const first = run(['--agent', 'a:b', '--wake', '--db', 'mail/box.db'])
  for (const [name, text] of settings(box))
    box.write(name, `\ufeff${text.replaceAll('\n', '\r\n')}`)
  assert.deepEqual(run([]), first)
})

test('an address in the settings that is not valid is refused, with the way out', (t) => {
  const box = scratch(t)
  box.setup(['qwen', '--agent', 'a:b'])
  box.edit('.qwen/settings.json', (text) => text.replaceAll('a:b', 'nobody'))
  assert.match(
    box.fail(['setup', 'qwen']),
    /'nobody'.*settings of qwen.*--no-agent/,
  )
  assert.equal(choices(box, ['qwen', '--no-agent']).agent, null)
})

test("a mailbox that a repository's settings name is not used unless setup wrote them, or the user confirms it", (t) => {
  const box = scratch(t)
  const [options, mailbox] = [
    inRepository(box),
    path.join(box.home, 'mail/box.db'),
  ]
  const first = choices(
    box,
    ['claude', '--project', '--no-allow-tools', '--db', mailbox],
    options,
  )
  fs.rmSync(path.dirname(mailbox), { recursive: true })
  const cwd = path.join(box.home, 'moved')
  fs.renameSync(options.cwd, cwd)
  assert.match(
    box.fail(['setup', 'claude', '--project'], 1, { cwd }),
    /no record of writing them.*setup claude --project --db \S+box.db/,
  )
  assert.ok(!fs.existsSync(mailbox))
  assert.deepEqual(
    choices(box, ['claude', '--project', '--db', mailbox], { cwd }),
    first,
  )
})

test("a repository's hooks and the user's, which both run, cannot be given different choices", (t) => {
  for (const [flags, what] of [
    [['--agent', 'a:b'], /another address/],
    [['--db', '~/mail/box.db'], /another mailbox/],
    [['--wake'], /another choice of --wake/],
  ]) {
    for (const [first, second] of [
      [[], ['--project']],
      [['--project'], []],
    ]) {
      const box = scratch(t)
      const options = inRepository(box)
      box.setup(['gemini', ...first, ...flags], options)
      const before = box.tree()
      const error = box.fail(
        ['setup', 'gemini', ...second, '--db', '~/.agent-mail/mail.db'],
        1,
        options,
      )
      assert.ok(
        what.test(error) &&
          error.endsWith(['setup gemini', ...first, '--remove'].join(' ')),
        error,
      )
      assert.deepEqual(box.tree(), before)
      assert.ok(box.setup(['gemini', ...second, ...flags], options).length > 0)
    }
  }
})
