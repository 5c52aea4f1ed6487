'use strict'
// What only Windows does to us. ports/shells.test.js gives the same commands to Bash and PowerShell.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { COPY, scratch } = require('./setup-support.js')
const { EXE, IS_WINDOWS, SEND, Scratch, until } = require('./support.js')

const WINDOWS = { skip: !IS_WINDOWS }
const SETTINGS = '.claude/settings.json'

const forward = (file) => file.replaceAll('\\', '/')
const event = (name, more) =>
  JSON.stringify({ hook_event_name: name, session_id: 's1', ...more })
const textOf = (reply) => reply.hookSpecificOutput.additionalContext

for (const user of ['Jo Smith', 'Zoë', "O'Neil (work) & co"]) {
  test(
    `the hook, and the command in its notice, run in the home of ${user}`,
    WINDOWS,
    (t) => {
      const box = scratch(t)
      const home = path.dirname(box.write(`${user}/x`, ''))
      const env = {
        USERPROFILE: home,
        AGENT_MAIL_DB: path.join(home, 'mail/box.db'),
      }
      box.setup(['claude', '--agent', 'a:b'], { env })
      assert.deepEqual(box.setup(['claude', '--agent', 'a:b'], { env }), [])
      box.run(SEND, { env })
      const { command } = box.json(`${user}/${SETTINGS}`).hooks.Stop[0].hooks[0]
      const [, read] = /`(.*)`/.exec(
        textOf(
          box.run([], { file: command, shell: true, input: event('Stop') }),
        ),
      )
      assert.equal(box.run([], { file: read, shell: true }).count, 1)
      box.setup(['claude', '--remove'], { env })
      assert.deepEqual(fs.readdirSync(home).toSorted(), ['mail', 'x'])
    },
  )

  test(
    `hooks in POSIX quotes are upgraded and removed in the home of ${user}`,
    WINDOWS,
    (t) => {
      const box = scratch(t)
      const home = path.dirname(box.write(`${user}/x`, ''))
      const env = {
        USERPROFILE: home,
        AGENT_MAIL_DB: path.join(home, 'mail/box.db'),
      }
      const [program, mailbox] = [path.join(home, COPY), env.AGENT_MAIL_DB].map(
        (file) => `'${forward(file).replaceAll("'", "'\\''")}'`,
      )
      const asReleased = (key, value) =>
        key === 'command'
          ? `${program} ${/hook claude( --wait)?/.exec(value)[0]} --db ${mailbox}`
          : value
      const file = `${user}/${SETTINGS}`
      box.setup(['claude'], { env })
      const wanted = box.json(file)
      box.write(file, JSON.stringify(wanted, asReleased))
      box.setup(['claude'], { env })
      assert.deepEqual(box.json(file), wanted)
      box.write(file, JSON.stringify(wanted, asReleased))
      box.setup(['claude', '--remove'], { env })
      assert.ok(!fs.existsSync(path.join(box.home, file)))
    },
  )
}

test(
  'the copy is upgraded and removed while it runs, and what is set aside is deleted later',
  WINDOWS,
  async (t) => {
    const [box, temporary] = [scratch(t), new Scratch(t).home]
    Object.assign(box.env, { TMP: temporary, TEMP: temporary })
    const file = path.join(box.home, COPY)
    box.setup(['claude'])
    fs.appendFileSync(file, 'an older version')
    const running = []
    for (const flags of [[], ['--remove']]) {
      const agent = `a:${running.length}`
      running.push(box.start(['watch', agent], { file }))
      await box.armed(agent)
      box.setup(['claude', ...flags])
      if (flags.length === 0)
        assert.ok(fs.readFileSync(file).equals(fs.readFileSync(EXE)))
    }
    assert.deepEqual(box.tree(), {})
    assert.equal(fs.readdirSync(temporary).length, 2)
    box.run(['send', '--from', 'a:a', '--to', 'a:0,a:1', '--subject', 's'])
    for (const watch of running) assert.equal((await watch.answer()).count, 1)
    await until(
      () => (
        box.setup(['claude']),
        box.setup(['claude', '--remove']),
        fs.readdirSync(temporary).length === 0
      ),
    )
  },
)

test(
  'consume finds a .cmd program as a shell would, and its arguments stay text',
  WINDOWS,
  (t) => {
    const box = new Scratch(t)
    box.write('bin/tool', '#!/bin/sh\n')
    box.write('bin/tool.cmd', `@"${process.execPath}" "%~dp0tool.js" %*\r\n`)
    box.write(
      'bin/tool.js',
      "require('fs').writeFileSync('given', JSON.stringify(process.argv.slice(2)))",
    )
    const env = { PATH: path.join(box.home, 'bin') }
    const words = ['two words', 'a&echo>made', 'a|b', '(c)']
    for (const program of ['tool', 'tool.cmd', 'bin\\tool', './bin/tool']) {
      box.fill(1)
      assert.equal(
        box.run(['consume', 'a:b', '--drain', '--', program, ...words], { env })
          .completed,
        1,
        program,
      )
      assert.deepEqual(
        JSON.parse(fs.readFileSync(path.join(box.home, 'given'))),
        words,
      )
      fs.rmSync(path.join(box.home, 'given'))
    }
    box.fill(1)
    assert.match(
      box.fail(['consume', 'a:b', '--drain', '--', 'tool', 'two\nlines'], 1, {
        env,
      }),
      /tool.*batch file arguments/,
    )
    assert.ok(!fs.existsSync(path.join(box.home, 'made')))
  },
)

test(
  "a hook's runtime is found past cmd, and the agent is gone when that has died",
  WINDOWS,
  async (t) => {
    const box = new Scratch(t)
    const runtime = box.node(
      (_, line, input) => {
        require('node:child_process').execSync(line, { input })
        console.log('started')
        setInterval(() => {}, 60_000)
      },
      `"${EXE}" hook gemini --agent a:b`,
      event('SessionStart'),
    )
    await runtime.line()
    const state = () => box.run(['who', '--agent', 'a:b'])[0].state
    assert.equal(state(), 'away')
    const [{ host }] = box.sql('SELECT host FROM sessions')
    assert.equal(host.split(':')[1], `${runtime.pid}`)
    runtime.kill()
    await runtime.exited
    assert.equal(state(), 'gone')
  },
)

test(
  'a pid that is used again is dead, and one of another computer is unknown',
  WINDOWS,
  (t) => {
    const [START, COMPUTER] = [2, 4]
    for (const [changed, state] of [
      [START, 'gone'],
      [COMPUTER, 'unknown'],
    ]) {
      const box = new Scratch(t)
      box.run(['hook', 'claude', '--agent', 'a:b'], {
        input: event('SessionStart'),
      })
      const [{ host }] = box.sql('SELECT host FROM sessions')
      box.sql(
        `UPDATE sessions SET host = '${host.split(':').with(changed, '7').join(':')}'`,
      )
      assert.equal(box.run(['who', '--agent', 'a:b'])[0].state, state)
    }
  },
)

test(
  '~\\ is the home folder in a ref and in the path of the mailbox',
  WINDOWS,
  (t) => {
    const box = new Scratch(t)
    const notes = box.write('notes.md', '')
    const options = {
      env: { AGENT_MAIL_DB: '~\\mail.db' },
      cwd: path.dirname(box.write('app/x', '')),
    }
    const { id } = box.run([...SEND, '--ref', '~\\notes.md'], options)
    assert.deepEqual(box.run(['show', id]).refs, [notes])
  },
)

test("doctor's command makes a read-only mailbox writable", WINDOWS, (t) => {
  const box = new Scratch(t)
  box.run(SEND)
  fs.chmodSync(box.path, 0o444)
  const { fix } = JSON.parse(box.exec(['doctor']).stdout).findings.find(
    ({ check }) => check === 'permissions',
  )
  assert.equal(
    box.exec([], { file: fix.split('run: ')[1], shell: true }).status,
    0,
  )
  assert.ok(fs.statSync(box.path).mode & 0o200)
})
