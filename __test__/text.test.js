'use strict'
// Output for people: --text and log.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const { test } = require('node:test')
const { EXE, POSIX, Scratch, snapshot } = require('./support.js')

const COMMANDS = [
  'who',
  'tasks --all',
  'read app:human --all',
  'list app:lead',
  'list app:lead --folder sent',
  'search lexer',
  'status',
  'doctor',
]
const IN_TERMINAL = {
  skip:
    process.platform !== 'linux' ||
    spawnSync('script', ['--version']).status !== 0,
}

function team(t) {
  const box = new Scratch(t)
  const mail = box.open()
  mail.join('app:w', {
    role: 'Fixes the lexer, 字句解析器, and whatever else the parser needs',
  })
  const give = (subject, more) =>
    mail.send({ from: 'app:lead', to: 'app:w', subject, task: true, ...more })
      .id
  const id = give('Fix the lexer', {
    body: 'It drops the last token of a file that has no line end, and the parser then fails in a puzzling way.',
  })
  give('Write a changelog entry that explains what has changed', { due: '3h' })
  mail.cancel('app:lead', give('Stale'))
  mail.finish('app:w', id, { body: 'Fixed' })
  mail.send({
    from: 'app:w',
    to: 'app:human',
    subject: 'May I drop Node 18?',
    body: 'One\n\tTwo',
    priority: 'urgent',
  })
  return { box, mail, id }
}

function text(box, command, env) {
  const { status, stdout, stderr } = box.exec(
    [...command.split(' '), '--text'],
    { env },
  )
  assert.equal(status, 0, stderr)
  return stdout
}

/** Runs a command in a terminal of `columns`. */
const inTerminal = (box, command, columns, env) =>
  box.exec(
    [
      '-qec',
      `stty cols ${columns} rows 24; "$EXE" ${command} 2>/dev/null`,
      '/dev/null',
    ],
    { file: 'script', env: { EXE, TERM: 'xterm', ...env } },
  ).stdout

test('--text and log keep their layout', (t) => {
  const { box, id } = team(t)
  const pages = [...COMMANDS.slice(0, -1), `show ${id}`, 'log'].map(
    (command) => `$ ${command}\n${text(box, command, { COLUMNS: '80' })}`,
  )
  const steady = pages
    .join('\n')
    .replaceAll(/\b[0-9a-f]{8}(-[-0-9a-f]{27})?\b/g, '1a2b3c4d')
    .replaceAll(/\d\d-\d\d \d\d:\d\d/g, '01-01 09:30')
  snapshot(
    'text.txt',
    steady.replaceAll(/\b\ds\b/g, '0s').replace('in 2h', 'in 3h'),
  )
})

test(
  'a terminal gets colour and its own width, unless NO_COLOR is set, and JSON without --text',
  IN_TERMINAL,
  (t) => {
    const { box } = team(t)
    for (const command of [...COMMANDS, 'log']) {
      assert.ok(
        inTerminal(box, `${command} --text`, 72).includes('\x1b['),
        command,
      )
      const plain = inTerminal(box, `${command} --text`, 72, { NO_COLOR: '1' })
      assert.ok(
        !plain.includes('\x1b') &&
          plain.split('\r\n').every((line) => line.length <= 72),
        plain,
      )
    }
    assert.equal(JSON.parse(inTerminal(box, 'who', 72)).length, 3)
    assert.match(text(box, 'tasks'), /explains what has changed\n/)
  },
)

test('stored text stays text', (t) => {
  const box = new Scratch(t)
  const hostile =
    'lexer \x1b[31m \x1b]0;t\x07 \x9b2J \u202e \u2066 \u2028 \r x\nforged'
  box.run(['status'])
  for (const [sender, recipient] of [
    ['app:lead', 'app:human'],
    [hostile, 'app:lead'],
    ['app:lead', hostile],
  ]) {
    box.insert({
      sender,
      recipient,
      subject: hostile,
      body: hostile,
      refs: JSON.stringify([hostile]),
    })
  }
  box.run(['join', 'app:w', '--role', 'a \u202e b'])
  const { id } = box.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    'app:w',
    '--task',
    '--subject',
    'a \u202e\x9b\nforged',
  ])
  for (const command of [...COMMANDS, `show ${id}`, 'log']) {
    assert.doesNotMatch(
      text(box, command),
      /[^\P{Cc}\n]|[\u202e\u2066\u2028]|^forged/mu,
      command,
    )
  }
  assert.match(text(box, 'log'), /\\x1b\[31m/)
})

test('read --text marks what it shows, and refuses --fields', (t) => {
  const { box } = team(t)
  assert.match(
    box.fail(['read', 'app:human', '--text', '--fields', 'id']),
    /--text and --fields/,
  )
  assert.match(text(box, 'read app:human'), /May I drop/)
  assert.equal(text(box, 'read app:human'), 'Nothing to read for app:human.\n')
})

test('log filters by project, time and count, and marks nothing', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  box.insert({ subject: 'old', created: '2020-01-01T00:00:00+00:00' })
  for (const [from, to, subject] of [
    ['a:a', 'b:b', 'across'],
    ['b:a', 'b:b', 'within'],
    ['c:a', '*', 'all'],
  ])
    box.fill(1, { from, to, subject })
  const logged = (flags) =>
    text(box, `log ${flags}`)
      .split('\n')
      .slice(0, -1)
      .map((line) => line.split(' ').at(-1))
      .join()
  assert.deepEqual(
    ['--project a', '--project b', '--since 1h', '--limit 1'].map(logged),
    ['old,across,all', 'across,within,all', 'across,within,all', 'all'],
  )
  assert.equal(box.status('b:b').unread, 3)
  assert.match(box.fail(['log', '--limit', '10001']), /10000/)
})

test(
  'log --follow prints each message and outcome once, and ends on a signal',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const mail = box.open()
    const [withdrawn, done] = box.fill(2, { task: true })
    const log = box.start(['log', '--follow', '--project', 'a'])
    const next = async () => (await log.line()).split(' ').slice(3).join(' ')
    assert.equal(await next(), 'a:a → a:b [task] 0')
    assert.equal(await next(), 'a:a → a:b [task] 1')
    box.fill(1, { from: 'b:a', to: 'b:b' })
    mail.cancel('a:a', withdrawn)
    assert.equal(await next(), 'a:a → a:b [cancelled] 0')
    mail.finish('a:b', done, { fail: true, body: 'No\nbranch' })
    assert.equal(await next(), 'a:b → a:a [failed] 1 · No branch')
    log.kill('SIGINT')
    assert.equal((await log.done()).stdout, '')
  },
)

test('log shows the cancellation of a task that is older than its window', (t) => {
  const box = new Scratch(t)
  const [task] = box.fill(1, { task: true, subject: 'Old' })
  box.sql(`UPDATE messages SET created = '2020-01-01T00:00:00+00:00'`)
  box.fill(3)
  box.open().cancel('a:a', task)
  for (const flags of ['--limit 1', '--since 1h'])
    assert.match(text(box, `log ${flags}`), /\[cancelled\] Old\n$/)
  assert.equal(text(box, 'log --limit 1').split('\n').length, 2)
  assert.equal(text(box, 'log --project b').includes('Old'), false)
})

test('a full page says how to get the next, and every table fits 60 columns', (t) => {
  const box = new Scratch(t)
  const to = 'my-service:codex-reviewer'
  const ids = box.fill(3, {
    from: 'my-service:lead',
    to,
    task: true,
    due: '30m',
    subject: 'A subject that is far too long to be shown whole',
  })
  box.run(['join', to])
  for (const command of ['tasks', `list ${to}`, 'search subject']) {
    assert.match(
      text(box, `${command} --limit 2`),
      new RegExp(`--before ${ids[1].slice(0, 8)}\n$`),
    )
    assert.doesNotMatch(text(box, command), /--before/)
  }
  for (const command of [
    'tasks',
    `list ${to}`,
    'search subject',
    'who',
    'status',
  ]) {
    assert.deepEqual(
      text(box, command, { COLUMNS: '60' })
        .split('\n')
        .filter((line) => line.length > 60),
      [],
    )
  }
})
