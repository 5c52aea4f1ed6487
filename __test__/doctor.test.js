'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const {
  EXE,
  POSIX,
  PYTHON_TABLES,
  SEND,
  Scratch,
  range,
} = require('./support.js')

/** The report, with `found` as "severity check" for each finding. */
function doctor(box, flags = [], env = {}) {
  const { status, stdout } = box.exec(['doctor', ...flags], {
    env: { PATH: '', ...env },
  })
  const report = JSON.parse(stdout)
  assert.equal(status, report.ok ? 0 : 1)
  assert.equal(
    report.ok,
    report.findings.every(({ severity }) => severity !== 'error'),
  )
  assert.ok(report.findings.every(({ fix }) => fix))
  return {
    ...report,
    found: report.findings.map(({ severity, check }) => `${severity} ${check}`),
  }
}

function used(t) {
  const box = new Scratch(t)
  const mail = box.open()
  const [archived] = box.fill(4)
  const broadcasts = box.fill(3, { to: '*' })
  mail.archive('a:b', [archived])
  mail.releaseDelivery(mail.deliverNext('a:b').token, { fail: true })
  mail.ack('a:b', [broadcasts[1]])
  mail.search('1')
  mail.close()
  return box
}

test('doctor finds nothing in a sound mailbox, and neither creates nor upgrades one', (t) => {
  assert.deepEqual(doctor(used(t)).found, [])
  const box = new Scratch(t)
  for (const flags of [[], ['--fix']])
    assert.deepEqual(doctor(box, flags).found, ['info file'])
  assert.deepEqual(fs.readdirSync(box.home), [])
  box.sql(PYTHON_TABLES)
  fs.chmodSync(box.path, 0o600)
  const before = fs.readFileSync(box.path)
  assert.deepEqual(doctor(box).found, ['info format'])
  assert.ok(fs.readFileSync(box.path).equals(before))
  assert.deepEqual(doctor(box, ['--fix']).found, [])
})

test('--fix mends each kind of derived state, and keeps all mail as it was', (t) => {
  const answers = (box) => [
    box.exec(['export']).stdout,
    box.run(['status']),
    box.run(['list', 'a:b']),
    box.run(['search', '1']),
  ]
  const faults = {
    'UPDATE tally SET n = n + 1': 'counters',
    'DELETE FROM tally': 'counters',
    'DELETE FROM copies WHERE seq = 4': 'counters',
    'UPDATE copies SET stamps = 3 WHERE seq = 3': 'counters',
    "INSERT INTO copies (seq, agent, broadcast, urgent, folder, delivery, stamps, presentations) VALUES (99, 'a:b', 0, 0, 'inbox', 'none', 0, 0)":
      'counters',
    "UPDATE gaps SET low = 0 WHERE agent = 'a:b'": 'counters',
    'DELETE FROM gaps': 'counters',
    'DROP TRIGGER note_message_added': 'format',
    'DROP TRIGGER note_watch_added; CREATE TRIGGER note_watch_added AFTER INSERT ON watch_sessions BEGIN SELECT 1; END':
      'format',
    'DROP INDEX copies_by_lane': 'format',
    'DROP TABLE tally': 'format',
    'DROP TABLE outside_writes': 'format',
    "INSERT INTO sessions (kind, id, agent, host, live) VALUES ('watch', 'stray', 'a:b', '', 1)":
      'counters',
    'ALTER TABLE messages DROP COLUMN from_machine': 'format',
    'DELETE FROM search_data WHERE id > 10': 'integrity',
    "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, '(sender)', '(subject)') WHERE name = 'idx_messages_sender'":
      'integrity',
  }
  for (const [fault, check] of Object.entries(faults)) {
    const box = used(t)
    const before = answers(box)
    box.sql(fault)
    assert.deepEqual(doctor(box).found, [`error ${check}`], fault)
    const { found, fixed } = doctor(box, ['--fix'])
    assert.deepEqual([found, fixed.problems.length], [[], 1], fault)
    assert.deepEqual(answers(box), before, fault)
  }
})

test('--fix compacts the file under a listener, whose cursor stays good', async (t) => {
  const box = new Scratch(t)
  box.fill(500, { body: 'x'.repeat(2000) })
  box.sql('DELETE FROM messages')
  const listener = box.start(['listen', 'a:b'])
  await box.armed('a:b')
  const { fixed } = doctor(box, ['--fix'])
  assert.ok(
    fixed.size_bytes * 5 < fixed.size_bytes_before,
    JSON.stringify(fixed),
  )
  const { id } = box.run(SEND)
  assert.equal((await listener.json()).id, id)
})

test('a file that is damaged, foreign or newer is reported, and --fix leaves it alone', (t) => {
  const spoil = {
    'error integrity': (box) => {
      const [{ rootpage }] = box.sql(
        "SELECT rootpage FROM sqlite_schema WHERE name = 'messages'",
      )
      fs.writeFileSync(
        box.path,
        fs
          .readFileSync(box.path)
          .fill(7, (rootpage - 1) * 2048, rootpage * 2048),
      )
    },
    'error file': (box) => box.write('mail.db', 'some notes'),
    'error format': (box) =>
      box.sql('PRAGMA user_version = 9; UPDATE mailbox SET format = 9'),
  }
  for (const [expected, action] of Object.entries(spoil)) {
    const box = used(t)
    action(box)
    const before = fs.readFileSync(box.path)
    const { found, fixed } = doctor(box, ['--fix'])
    assert.deepEqual([found, fixed], [[expected], undefined])
    assert.ok(fs.readFileSync(box.path).equals(before), expected)
  }
})

test(
  'doctor warns of open permissions, a broken wake path and stranded mail',
  POSIX,
  (t) => {
    const box = used(t)
    fs.chmodSync(box.path, 0o644)
    box.write('mail.db-wake', '')
    box.run(['send', '--from', 'a:a', '--to', 'a:bb', '--subject', 's'])
    const { found, findings } = doctor(box)
    assert.deepEqual(found, [
      'warning stranded_mail',
      'warning permissions',
      'warning wake',
    ])
    assert.match(findings[0].fix, /^Was a:b meant/)
    assert.equal(findings[1].fix, 'Run: agent-mail doctor --fix')
  },
)

for (const command of [
  ['doctor', '--fix'],
  ['setup', 'claude'],
]) {
  test(
    `${command.join(' ')} makes the mailbox and its working files private`,
    POSIX,
    async (t) => {
      const box = used(t)
      box.start(['listen', 'a:listener'])
      await box.armed('a:listener')
      box.run([...SEND, '--attach', box.write('notes.txt', '')])
      const files = ['', '-wal', '-shm', '-files', '-wake'].map(
        (suffix) => box.path + suffix,
      )
      for (const file of files)
        fs.chmodSync(file, fs.statSync(file).mode | 0o044)
      box.run(command)
      assert.deepEqual(
        files.map((file) => fs.statSync(file).mode & 0o777),
        [0o600, 0o600, 0o600, 0o700, 0o700],
      )
    },
  )
}

test('doctor names the state of each agent whose mail nobody will see, and changes nothing', (t) => {
  const box = new Scratch(t)
  const events = {
    'a:away': [],
    'a:blocked': ['PermissionRequest'],
    'a:gone': ['SessionEnd'],
    'a:retired': [],
    'a:working': ['UserPromptSubmit'],
  }
  for (const [agent, later] of Object.entries(events)) {
    for (const event of ['SessionStart', ...later])
      box.run(['hook', 'claude', '--agent', agent], {
        input: JSON.stringify({ hook_event_name: event, session_id: agent }),
      })
  }
  box.run(['join', 'a:unknown'])
  assert.deepEqual(doctor(box).found, [])
  box.run([
    'send',
    '--from',
    'a:a',
    '--subject',
    's',
    '--to',
    [...Object.keys(events), 'a:unknown'].join(),
  ])
  box.run(['retire', 'a:retired'])
  const before = fs.readFileSync(box.path)
  const { found, findings } = doctor(box)
  assert.deepEqual(found, Array(4).fill('warning stranded_mail'))
  assert.deepEqual(
    findings.map(({ problem }) => problem),
    [
      '1 message waits for a:away, which is away.',
      '1 message waits for a:blocked, which is blocked (permission).',
      '1 message waits for a:gone, which is gone.',
      '1 message waits for a:retired, which is retired.',
    ],
  )
  assert.ok(fs.readFileSync(box.path).equals(before))

  box.run([
    'send',
    '--from',
    'a:a',
    '--subject',
    's',
    '--to',
    range(19)
      .map((at) => `b:${at}`)
      .join(),
  ])
  assert.deepEqual(
    doctor(box)
      .findings.slice(20)
      .map(({ problem }) => problem),
    ['Mail waits for 3 more addresses at which nobody will see it.'],
  )
})

test(
  'doctor finds a set-up whose executable is old or gone, and a rival on PATH',
  POSIX,
  (t) => {
    const box = used(t)
    const { executable } = box.run([
      'setup',
      'claude',
      'cursor',
      'opencode',
      'qwen',
    ])
    const project = box.emptyRepository('app')
    box.run(['setup', 'gemini', '--project'], { cwd: project })
    assert.deepEqual(
      doctor(box, [], {
        PATH: [path.dirname(EXE), path.dirname(executable)].join(':'),
      }).found,
      [],
    )

    fs.writeFileSync(executable, '#!/bin/sh\necho agent-mail 0.5.9')
    assert.deepEqual(doctor(box).found, Array(5).fill('warning setup'))
    fs.rmSync(executable)
    const { found, findings } = doctor(box)
    assert.deepEqual(found, Array(5).fill('error setup'))
    assert.equal(findings[0].fix, `Run: ${EXE} setup claude`)
    assert.match(findings[1].fix, /setup gemini --project$/)
    box.run(['setup', 'claude'])
    fs.appendFileSync(path.join(project, '.gemini/settings.json'), '{')
    assert.match(
      JSON.parse(box.exec(['doctor'], { cwd: project }).stdout).findings.at(-1)
        .problem,
      /not valid JSON/,
    )

    const rival = box.write('bin/agent-mail', '#!/usr/bin/python3\n')
    const report = doctor(box, [], { PATH: path.dirname(rival) })
    assert.deepEqual(report.found, ['warning path'])
    assert.ok(
      report.findings[0].problem.startsWith(`${rival}, the Python tool`),
    )
  },
)

test("doctor does not run what a repository's settings name", POSIX, (t) => {
  const box = used(t)
  const command = box.write('tools/agent-mail', '#!/bin/sh\n: > "$0.ran"')
  fs.chmodSync(command, 0o755)
  box.write(
    '.mcp.json',
    JSON.stringify({ mcpServers: { 'agent-mail': { command } } }),
  )
  assert.deepEqual(doctor(box).found, [])
  assert.ok(!fs.existsSync(`${command}.ran`))
})
