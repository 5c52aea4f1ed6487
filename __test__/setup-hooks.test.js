'use strict'
// How setup and doctor find our hooks: however they are spelt, wherever they live, and when they are turned off.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { COPY, scratch, withSlashes } = require('./setup-support.js')
const { POSIX } = require('./support.js')

const SETTINGS = '.claude/settings.json'

const findings = (box, options) =>
  JSON.parse(box.exec(['doctor'], options).stdout).findings.filter(
    ({ check }) => check === 'setup',
  )
const respell = (box, file, spelling) =>
  box.edit(file, (text) =>
    text.replaceAll(withSlashes(path.join(box.home, COPY)), () =>
      JSON.stringify(spelling).slice(1, -1),
    ),
  )

/** A home in which `agent-mail` on PATH, and ~/mail, are links to the copy. */
function linked(t) {
  const box = scratch(t)
  for (const name of ['bin/agent-mail', 'mail'])
    box.link(name, path.join(box.home, COPY))
  box.env.PATH = path.join(box.home, 'bin')
  return box
}

test(
  'a respelt hook is kept by setup, checked by doctor and taken out by --remove',
  POSIX,
  (t) => {
    const spellings = [
      `"$HOME/${COPY}"`,
      `"$HOME"/${COPY}`,
      `\${HOME}/${COPY}`,
      `~/${COPY}`,
      '~/mail',
      'agent-mail',
      `'agent-mail'`,
      `A=1 ~/${COPY}`,
      '/usr/bin/env A="b c" agent-mail',
      '[ -x ~/mail ] && exec ~/mail',
    ]
    for (const spelling of spellings) {
      const box = linked(t)
      const before = box.tree()
      box.setup(['claude'])
      respell(box, SETTINGS, spelling)
      assert.deepEqual(box.setup(['claude']), [], spelling)
      assert.deepEqual(findings(box), [], spelling)
      for (const name of [COPY, '.claude.json'])
        fs.rmSync(path.join(box.home, name))
      assert.match(
        findings(box)[0].problem,
        /settings.json runs .*, which does not exist/,
      )
      box.setup(['claude', '--remove'])
      assert.deepEqual(box.tree(), before, spelling)
    }
  },
)

test('doctor follows a respelt path', (t) => {
  const box = scratch(t)
  const hooks = {
    Anything: [
      {
        hooks: [
          { command: 'A=1 "$HOME/gone/agent-mail" hook claude 2>/dev/null' },
        ],
      },
    ],
  }
  box.write(SETTINGS, JSON.stringify({ hooks }))
  assert.deepEqual(
    findings(box).map(({ problem }) => withSlashes(problem)),
    [
      withSlashes(
        `${box.home}/${SETTINGS} runs ${box.home}/gone/agent-mail, which does not exist.`,
      ),
    ],
  )
})

test(
  'a respelt server is kept, and is not taken for a server of the user',
  POSIX,
  (t) => {
    const cases = [
      ['claude', '.claude.json', `\${HOME}/${COPY}`],
      ['codex', '.codex/config.toml', 'agent-mail'],
      ['cursor', '.cursor/mcp.json', '${userHome}/mail'],
      ['opencode', '.config/opencode/opencode.json', `{env:HOME}/${COPY}`],
    ]
    for (const [runtime, file, spelling] of cases) {
      const box = linked(t)
      const before = box.tree()
      box.setup([runtime])
      respell(box, file, spelling)
      assert.deepEqual(box.setup([runtime]), [], spelling)
      assert.deepEqual(findings(box), [], spelling)
      box.setup([runtime, '--remove'])
      assert.deepEqual(box.tree(), before, spelling)
    }
  },
)

test('a hook of ours that is not as wanted is replaced, and never doubled', (t) => {
  for (const [spelling, flags] of [
    [`~/${COPY}`, ['--agent', 'a:b']],
    [POSIX.skip ? 'C:/gone/agent-mail' : '/gone/agent-mail', []],
    ['agent-mail', []],
  ]) {
    const box = scratch(t)
    box.env.PATH = path.dirname(
      box.write('py/agent-mail', '#!/usr/bin/python3\n'),
    )
    box.setup(['claude', ...flags])
    const wanted = box.read(SETTINGS)
    box.setup(['claude', '--no-agent'])
    respell(box, SETTINGS, spelling)
    box.setup(['claude', ...flags])
    assert.equal(box.read(SETTINGS), wanted)
  }
})

test("a hook that only resembles ours is the user's", (t) => {
  const box = scratch(t)
  const commands = [
    'echo agent-mail hook claude',
    'agent-mail status',
    'other hook claude',
    'make && agent-mail hook claude',
    'agent-mail "hook',
  ]
  const theirs = {
    hooks: { Stop: [{ hooks: commands.map((command) => ({ command })) }] },
  }
  box.write(SETTINGS, JSON.stringify(theirs))
  box.setup(['claude'])
  box.edit(SETTINGS, (text) => `${text}\n`)
  box.setup(['claude', '--remove'])
  assert.deepEqual(box.json(SETTINGS), theirs)
})

const CONFIG = '.codex/config.toml'
const INLINE =
  '\n# mine\n[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "say done"\n'

test("Codex's hooks", async (t) => {
  const box = scratch(t)
  const places = () =>
    Object.entries(box.tree())
      .filter(
        ([name, text]) =>
          name.startsWith('.codex') && text?.includes('hook codex'),
      )
      .map(([name]) => name)
  const trust = '[hooks.state."x:stop:0:0"]\ntrusted_hash = "sha256:0"\n'
  box.write(CONFIG, trust)
  box.setup(['codex'])
  await t.test('go in hooks.json if the user has none', () => {
    assert.deepEqual(places(), ['.codex/hooks.json'])
  })
  const count = box.read('.codex/hooks.json').match(/hook codex/g).length

  await t.test('move to config.toml when the user has some there', () => {
    box.edit(CONFIG, (text) => text + INLINE)
    box.setup(['codex'])
    assert.deepEqual(fs.readdirSync(path.join(box.home, '.codex')), [
      'config.toml',
    ])
    assert.equal(box.read(CONFIG).match(/hook codex/g).length, count)
    assert.match(
      box.read(CONFIG),
      /say done"\n\n\[\[hooks.Stop\]\]\n\n\[\[hooks.Stop.hooks\]\]\ntype = "command"\ncommand = .* hook codex"/,
    )
    assert.match(box.read(CONFIG), /\[\[hooks.SessionStart\]\]/)
  })
  await t.test('are rewritten there only if an option changes', () => {
    assert.deepEqual(box.setup(['codex']), [])
    box.setup(['codex', '--agent', 'a:b'])
    assert.equal(box.read(CONFIG).match(/hook codex.*a:b/g).length, count)
  })
  await t.test('are removed from there without a trace', () => {
    box.setup(['codex', '--remove'])
    assert.equal(box.read(CONFIG), trust + INLINE)
  })
  await t.test("stay there when the user's go", () => {
    box.setup(['codex'])
    box.edit(CONFIG, (text) => text.replace(INLINE, ''))
    assert.deepEqual(box.setup(['codex']), [])
  })
  await t.test('move back when the user has some in hooks.json', () => {
    box.write(
      '.codex/hooks.json',
      '{"hooks":{"Stop":[{"hooks":[{"command":"say done"}]}]}}',
    )
    box.setup(['codex'])
    assert.deepEqual(places(), ['.codex/hooks.json'])
    assert.doesNotMatch(box.read(CONFIG), /hooks\.[A-Z]/)
  })
})

/** Gives the warnings of setup about hooks, after checking that doctor says the same. */
function hooksOff(box, args, options) {
  const warnings = box
    .run(['setup', ...args], options)
    .warnings.filter((warning) => warning.includes('will not run'))
  assert.deepEqual(
    findings(box, options).map(({ problem, fix }) => `${problem} ${fix}`),
    warnings,
  )
  return warnings
}

test('setup and doctor say when a runtime will not run the hooks, why, and the fix', (t) => {
  const cases = [
    [
      'claude',
      SETTINGS,
      '{"disableAllHooks":true}',
      /settings.json sets disableAllHooks to true. Take disableAllHooks out/,
    ],
    [
      'claude',
      'app/.claude/settings.local.json',
      '{"disableAllHooks":true}',
      /settings.local.json sets disableAllHooks/,
    ],
    [
      'claude',
      'x',
      '',
      /Unset CLAUDE_CODE_SIMPLE/,
      { CLAUDE_CODE_SIMPLE: '1' },
    ],
    [
      'codex',
      CONFIG,
      '[features]\nhooks = false',
      /sets features.hooks to false/,
    ],
    [
      'codex',
      'app/.codex/config.toml',
      'features.codex_hooks = false',
      /sets features.codex_hooks to false/,
    ],
    [
      'gemini',
      '.gemini/settings.json',
      '{"hooksConfig":{"enabled":false}}',
      /sets hooksConfig.enabled to false/,
    ],
    [
      'gemini',
      '.gemini/settings.json',
      `{"hooksConfig":{"disabled":["x","@HOME@/${COPY} hook gemini"]}}`,
      /hook gemini" in hooksConfig.disabled/,
    ],
    [
      'gemini',
      'system.json',
      '{"hooksConfig":{"enabled":false}}',
      /Ask your administrator/,
    ],
    [
      'copilot',
      '.copilot/settings.json',
      '{"disableAllHooks":true}',
      /settings.json sets disableAllHooks to true/,
    ],
    [
      'copilot',
      'app/.github/copilot/settings.json',
      '{"disableAllHooks":true}',
      /copilot.settings.json sets disableAllHooks/,
    ],
    [
      'qwen',
      '.qwen/settings.json',
      '{"disableAllHooks":true}',
      /settings.json sets disableAllHooks to true/,
    ],
    [
      'qwen',
      '.qwen/settings.json',
      '{"tools":{"executionSandbox":{"filesystem":"read-only","network":"closed"}}}',
      /sets tools.executionSandbox/,
    ],
    [
      'qwen',
      'x',
      '',
      /Unset QWEN_CODE_SAFE_MODE/,
      { QWEN_CODE_SAFE_MODE: '1' },
    ],
    ['opencode', 'x', '', /Unset OPENCODE_PURE/, { OPENCODE_PURE: 'true' }],
  ]
  for (const [runtime, file, text, cause, env] of cases) {
    for (const flags of [[], ['--project']]) {
      const box = scratch(t)
      const options = {
        cwd: box.emptyRepository('app'),
        env: {
          GEMINI_CLI_SYSTEM_SETTINGS_PATH: path.join(box.home, 'system.json'),
          ...env,
        },
      }
      box.write(file, text.replace('@HOME@', withSlashes(box.home)))
      assert.deepEqual(findings(box, options), [])
      const warnings = hooksOff(box, [runtime, ...flags], options)
      assert.equal(warnings.length, 1, file)
      assert.match(warnings[0], cause)
    }
  }
})

test("a switch that is overridden, or that is for another's hook, is not reported", (t) => {
  const box = scratch(t)
  const options = {
    cwd: box.emptyRepository('app'),
    env: { OPENCODE_PURE: '0' },
  }
  box.write(SETTINGS, '{"disableAllHooks":true}')
  box.write('app/.claude/settings.local.json', '{"disableAllHooks":false}')
  box.write(
    '.gemini/settings.json',
    '{"hooksConfig":{"enabled":true,"disabled":["lint"]}}',
  )
  assert.deepEqual(
    hooksOff(box, ['claude', 'gemini', 'opencode', '--project'], options),
    [],
  )
})

test('a hook of ours that was turned off in Codex is reported', (t) => {
  const box = scratch(t)
  const off = (group) =>
    `[hooks.state."${withSlashes(box.home)}/${CONFIG}:stop:${group}:0"]\nenabled = false\n`
  box.write(CONFIG, off(0) + INLINE)
  assert.deepEqual(hooksOff(box, ['codex']), [])
  box.edit(CONFIG, (text) => text + off(1))
  assert.match(
    hooksOff(box, ['codex'])[0],
    /turns off .*:stop:1:0. Open \/hooks/,
  )
})
