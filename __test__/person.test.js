'use strict'
// The person's address, and notify. What needs a clock is in src/mailbox/tests/person.rs.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { NOTE, POSIX, Scratch, assertHas, until } = require('./support.js')

const LINUX = { skip: process.platform !== 'linux' }
const QUESTION = { from: 'a:w', to: 'a:human' }

test('the person needs no set-up, is never gone, and gets no work that is meant for agents', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const watch = box.start(['watch', 'a:human'])
  await box.armed('a:human')
  watch.kill('SIGKILL')
  await watch.exited
  for (const to of ['a:human', 'b:human'])
    assert.deepEqual(mail.send({ ...QUESTION, to, subject: 's' }).warnings, [])
  assert.equal(mail.who({ agent: 'a:human' })[0].state, 'unknown')
  assert.deepEqual(
    box
      .run(['doctor'])
      .findings.filter(({ check }) => check.startsWith('stranded')),
    [],
  )
  assert.match(
    box.fail(['retire', 'a:human']),
    /a:human is the address of the project's person/,
  )
  const reached = (more) =>
    mail
      .sendMany([{ from: 'a:lead', to: 'a:*', subject: 's', ...more }])
      .map(({ to }) => to)
  assert.deepEqual([{}, { task: true }, { any: true }].map(reached), [
    ['a:human', 'a:w'],
    ['a:w'],
    ['a:w'],
  ])
})

test('the primer names the person', (t) => {
  const box = new Scratch(t)
  const input = JSON.stringify({
    hook_event_name: 'SessionStart',
    session_id: 's',
    cwd: box.home,
  })
  assert.match(
    box.exec(['hook', 'claude', '--agent', 'app:w'], { input }).stdout,
    /decision, ask app:human/,
  )
})

test('notify gives a command each message as JSON, with no shell, goes on when it fails, and marks nothing', async (t) => {
  const box = new Scratch(t)
  const [waiting] = box.fill(1, QUESTION)
  const script =
    'console.log(JSON.stringify([process.argv[1], JSON.parse(require("fs").readFileSync(0))])); process.exit(3)'
  const notify = box.start([
    'notify',
    'a:human',
    '--',
    process.execPath,
    '-e',
    script,
    '$HOME; *',
  ])
  const [argument, { event, id, from, note }] = await notify.json()
  assert.deepEqual(
    { argument, event, id, from, note },
    {
      argument: '$HOME; *',
      event: 'message',
      id: waiting,
      from: 'a:w',
      note: NOTE,
    },
  )
  for (const draft of [
    { to: 'a:b' },
    { to: '*' },
    { priority: 'fyi' },
    { body: 'Which?' },
  ])
    box.fill(1, { ...QUESTION, ...draft })
  assert.equal((await notify.json())[1].body, 'Which?')
  assertHas(box.status('a:human'), { unread: 4, watch_state: 'never' })
  assert.match(
    box.fail(['notify', 'a:human', '--', 'no-such-program']),
    /no-such-program/,
  )
})

test(
  'with no desktop, notify says so once, prints a line and rings the bell',
  LINUX,
  async (t) => {
    const box = new Scratch(t)
    box.fill(1, { ...QUESTION, subject: 'First \u202e' })
    const notify = box.start(['notify', 'a:human'], { env: { PATH: '' } })
    assert.match(await notify.line(), /a:w → a:human First \\u\{202e\}$/)
    box.fill(1, QUESTION)
    assert.equal((await notify.line())[0], '\x07')
    notify.kill('SIGTERM')
    assert.equal((await notify.done()).stderr.match(/no desktop/g).length, 1)
  },
)

test('the desktop is given no markup, escape or option', LINUX, async (t) => {
  const box = new Scratch(t)
  const program = box.write(
    'bin/notify-send',
    '#!/bin/sh\nprintf "%s|" "$@" > "$HOME/given"',
  )
  fs.chmodSync(program, 0o755)
  box.run(['status'])
  box.insert({
    sender: 'a:w',
    recipient: 'a:human',
    subject: '--wait <b>&',
    body: '\\074 \x1b',
  })
  box.start(['notify', 'a:human'], { env: { PATH: path.dirname(program) } })
  const file = path.join(box.home, 'given')
  const given = await until(
    () => fs.existsSync(file) && fs.readFileSync(file, 'utf8'),
  )
  assert.equal(
    given,
    '--app-name=agent-mail|--|agent-mail: a:w|--wait &lt;b&gt;&amp;\n\\\\074 \\\\x1b|',
  )
})

test('with no display, notify says so before any event', LINUX, async (t) => {
  const notify = new Scratch(t).start(['notify', 'a:human'])
  assert.match(`${await once(notify.stderr, 'data')}`, /no desktop/)
})

test(
  'a command of notify gets bidirectional controls as JSON escapes',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    box.fill(1, { ...QUESTION, subject: 'pay \u202egnp.exe' })
    assert.match(
      await box.start(['notify', 'a:human', '--', 'cat']).line(),
      /"pay \\u202egnp.exe"/,
    )
  },
)

test('a slip in the project of the person is pointed out', (t) => {
  const send = (to) =>
    new Scratch(t).open().send({ from: 'shop:api', to, subject: 's' }).warnings
  assert.deepEqual(['shop:human', 'blog:human', 'shpo:human'].map(send), [
    [],
    [],
    ['The project shpo has no agents. Did you mean shop:human?'],
  ])
})
