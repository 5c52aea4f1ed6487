'use strict'
// The Claude Code plugin's hooks, run as Claude Code runs them. live/plugin.test.js has the real program.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { COPY } = require('./setup-support.js')
const { EXE, POSIX, ROOT, Scratch } = require('./support.js')

const PLUGIN = path.join(ROOT, 'plugins/claude')
const { hooks } = require('../plugins/claude/hooks/hooks.json')

/** A home whose PATH has `program` as agent-mail. `fire` runs the plugin's hook, or its waiter, for an event. */
function withPlugin(t, program) {
  const box = new Scratch(t)
  const app = path.dirname(box.write('app/README.md', ''))
  box.exec(['init', app], { file: 'git' })
  const bin = path.join(box.home, 'bin')
  fs.mkdirSync(bin)
  fs.symlinkSync('/bin/sh', path.join(bin, 'sh'))
  if (program)
    fs.chmodSync(box.write('bin/agent-mail', `#!/bin/sh\n${program}`), 0o755)
  const env = { PATH: bin, CLAUDE_PLUGIN_ROOT: PLUGIN, CLAUDE_PROJECT_DIR: app }
  const fire = (event, at = 0, { fields, variables } = {}) => {
    const input = JSON.stringify({
      hook_event_name: event,
      session_id: 's',
      cwd: app,
      ...fields,
    })
    return box.exec(['-c', hooks[event][0].hooks[at].command], {
      file: '/bin/sh',
      env: { ...env, ...variables },
      input,
    })
  }
  return { box, app, fire }
}

test('the plugin has the events, matchers and options that setup writes', (t) => {
  const box = new Scratch(t)
  box.run(['setup', 'claude'])
  const shape = (all) =>
    JSON.parse(JSON.stringify(all), (key, value) =>
      key === 'command' || key === 'args' ? undefined : value,
    )
  assert.deepEqual(
    shape(hooks),
    shape(
      JSON.parse(
        fs.readFileSync(path.join(box.home, '.claude/settings.json'), 'utf8'),
      ).hooks,
    ),
  )
})

test("the plugin's hooks speak only while setup's are absent", POSIX, (t) => {
  const { box, app, fire } = withPlugin(t, `exec "${EXE}" "$@"`)
  box.write(
    '.claude/settings.json',
    JSON.stringify({
      hooks: {
        Stop: [{ hooks: [{ type: 'command', command: 'echo agent-mail' }] }],
      },
    }),
  )
  for (const flags of [[], ['--project']]) {
    assert.match(fire('SessionStart').stdout, /your address/)
    box.run(['setup', 'claude', ...flags], { cwd: app })
    for (const at of [0, 1])
      assert.equal(fire('SessionStart', at).stdout, '{}\n')
    box.run(['setup', 'claude', '--remove', ...flags], { cwd: app })
  }
})

test(
  'with no agent-mail on PATH, or another program of that name, the plugin says so at the start and blocks nothing',
  POSIX,
  (t) => {
    for (const [program, found] of [
      [undefined, /PATH has none/],
      ['exit 2', /PATH has \S+bin\/agent-mail, which cannot/],
    ]) {
      const { fire } = withPlugin(t, program)
      assert.match(fire('SessionStart').stderr, found)
      for (const [event, [group]] of Object.entries(hooks)) {
        for (const at of group.hooks.keys())
          assert.equal(
            fire(event, at).status,
            event === 'SessionStart' && at === 0 ? 1 : 0,
            event,
          )
      }
    }
  },
)

test(
  'under Cursor, the hook before an edit gives no verdict, whatever is on PATH',
  POSIX,
  (t) => {
    for (const program of [`exec "${EXE}" "$@"`, undefined, 'exit 2']) {
      const { status, stdout } = withPlugin(t, program).fire('PreToolUse', 0, {
        fields: { hook_event_name: 'preToolUse', cursor_version: '3' },
        variables: { CURSOR_VERSION: '3' },
      })
      assert.deepEqual({ status, stdout }, { status: 1, stdout: '' })
    }
  },
)

test(
  'the plugin gives way only to a hook for the same event, or a server, that can run',
  POSIX,
  (t) => {
    const { box, fire } = withPlugin(t, `exec "${EXE}" "$@"`)
    const input = [
      {
        id: 1,
        method: 'initialize',
        params: {
          protocolVersion: '2025-11-25',
          capabilities: {},
          clientInfo: { name: 'claude-code', version: '1' },
        },
      },
      { method: 'notifications/initialized' },
      { id: 2, method: 'tools/list' },
    ]
      .map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
      .join('')
    const speaks = () => [
      /your address/.test(fire('SessionStart').stdout),
      box
        .exec(['mcp'], { input, env: { AGENT_MAIL_PLUGIN: '1' } })
        .stdout.includes('"name":"mail_send"'),
    ]
    box.write(
      '.claude/settings.json',
      JSON.stringify({
        hooks: {
          Stop: [
            { hooks: [{ type: 'command', command: 'agent-mail hook claude' }] },
          ],
        },
      }),
    )
    assert.deepEqual(speaks(), [true, true])
    box.run(['setup', 'claude'])
    assert.deepEqual(speaks(), [false, false])
    fs.rmSync(path.join(box.home, COPY))
    assert.deepEqual(speaks(), [true, true])
  },
)
