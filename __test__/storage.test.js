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
  subjects,
} = require('./support.js')

test('the default mailbox is private, and is one file after a clean exit', (t) => {
  const box = new Scratch(t)
  box.run(SEND, { env: { AGENT_MAIL_DB: '' } })
  const folder = path.join(box.home, '.agent-mail')
  box.run(['watch', 'a:b'], { env: { AGENT_MAIL_DB: '~/.agent-mail/mail.db' } })
  if (POSIX.skip) return
  assert.deepEqual(fs.readdirSync(folder), ['mail.db'])
  assert.deepEqual(
    [folder, `${folder}/mail.db`].map((file) => fs.statSync(file).mode & 0o777),
    [0o700, 0o600],
  )
})

test('16 processes create, or migrate, a mailbox together', async (t) => {
  for (const round of range(8)) {
    const box = new Scratch(t)
    if (round % 2) box.sql(PYTHON_TABLES)
    else box.env.AGENT_MAIL_DB = path.join(box.home, 'new/folder/mail.db')
    await Promise.all(range(16).map(() => box.start(SEND).answer()))
    assert.equal(box.status().unread, 16)
  }
})

test('a file from 0.1 opens with every row, and with what its owner added', (t) => {
  const box = new Scratch(t)
  box.sql(`${PYTHON_TABLES} ALTER TABLE messages ADD COLUMN "my note" TEXT NOT NULL DEFAULT 'none'; CREATE INDEX mine ON messages ("my note");
    CREATE VIEW titles AS SELECT subject FROM messages`)
  box.insert({
    subject: 'first',
    created: '2026-02-02T00:00:00+09:00',
    read_at: 'then',
    ttl_hours: '1',
    '"my note"': 'kept',
  })
  const broadcast = box.insert({
    subject: 'second',
    recipient: '*',
    type: 'broadcast',
    created: '2026-02-01T20:00:00-08:00',
  })
  box.sql(
    `INSERT INTO broadcast_acks VALUES ('${broadcast}', 'a:c', 'then', NULL)`,
  )
  box.sql(
    'CREATE TABLE notes (id REFERENCES messages (id) ON DELETE CASCADE); INSERT INTO notes SELECT id FROM messages',
  )
  const rows = () => [
    box.sql('SELECT * FROM notes'),
    box
      .sql('SELECT * FROM messages')
      .map((row) => ({ ...row, seq: 0, from_handler: 0, from_machine: null })),
    box.sql('SELECT * FROM broadcast_acks'),
  ]
  const before = rows()
  const counts = box
    .run(['status'])
    .map(({ agent, unread, unacked }) => [agent, unread, unacked])
  assert.deepEqual(counts, [
    ['a:a', 0, 0],
    ['a:b', 1, 2],
    ['a:c', 0, 1],
  ])
  assert.deepEqual(rows(), before)
  assert.deepEqual(subjects(box.sql('SELECT * FROM titles')), [
    'first',
    'second',
  ])
  assert.deepEqual(
    box.sql(
      `SELECT count(*) AS n FROM messages INDEXED BY mine WHERE "my note" = 'kept'`,
    ),
    [{ n: 1 }],
  )
  assert.deepEqual(
    box.sql('SELECT * FROM pragma_integrity_check, pragma_user_version'),
    [{ integrity_check: 'ok', user_version: 3 }],
  )
  assert.deepEqual(
    box.sql(
      `SELECT "my note" AS note FROM messages WHERE id = '${box.run(SEND).id}'`,
    ),
    [{ note: 'none' }],
  )
  // As after a restore from an SQL dump.
  box.sql('PRAGMA user_version = 0')
  assert.equal(box.run(['read', 'a:b']).count, 2)
})

test('a newer file is refused untouched, also by a process that has it open', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  box.sql('PRAGMA user_version = 9; UPDATE mailbox SET format = 9')
  assert.throws(() => mail.list('a:b'), { code: 'newer_format' })
  mail.close()
  for (const change of [
    'SELECT 1',
    'PRAGMA user_version = 99',
    'DROP TABLE messages',
  ]) {
    box.sql(change)
    const before = fs.readFileSync(box.path)
    assert.match(box.fail(SEND), /needs a newer agent-mail/)
    assert.ok(fs.readFileSync(box.path).equals(before))
  }
})

test('the question by which 0.6 and 0.7 know a newer mailbox has an answer', (t) => {
  const box = new Scratch(t)
  box.fill(1)
  assert.deepEqual(box.sql('SELECT format, oldest_format FROM mailbox'), [
    { format: 3, oldest_format: 3 },
  ])
})

test('a file that is no mailbox is an error naming the path and the cause, and is left alone', (t) => {
  const whole = new Scratch(t)
  whole.fill(200)
  const cases = [
    [
      (box) => box.write('mail.db', 'some notes '.repeat(100)),
      /not a database/,
    ],
    [(box) => box.sql('CREATE TABLE messages (text)'), /not a mailbox/],
    [
      (box) => box.sql('CREATE TABLE notes (text); PRAGMA user_version = 1'),
      /not a mailbox/,
    ],
    [
      (box) =>
        box.write('mail.db', fs.readFileSync(whole.path).subarray(0, 20_000)),
      /damaged or cut short/,
    ],
    [(box) => box.write('mail.db', 'x'), /not a database/],
  ]
  for (const [prepare, cause] of cases) {
    const box = new Scratch(t)
    prepare(box)
    const before = fs.readFileSync(box.path)
    for (const args of [SEND, ['read', 'a:b'], ['status'], ['watch', 'a:b']]) {
      const error = box.fail(args)
      assert.match(error, cause)
      assert.ok(error.includes(box.path))
    }
    assert.throws(() => box.open(), { code: 'storage', message: cause })
    assert.equal(box.run(['describe']).storage.messages, null)
    assert.ok(fs.readFileSync(box.path).equals(before))
  }
  assert.match(
    whole.fail(['read', 'a:b'], 1, { env: { AGENT_MAIL_DB: whole.home } }),
    /it is a folder/,
  )
})

test(
  'a read-only folder is an error that names the sandbox, never an empty inbox',
  POSIX,
  (t) => {
    const box = new Scratch(t)
    box.fill(1)
    const file = path.join(box.home, 'agent-mail')
    fs.copyFileSync(EXE, file)
    fs.chmodSync(box.path, 0o444)
    fs.chmodSync(box.home, 0o555)
    const uid = process.getuid() === 0 ? 65534 : undefined
    const errors = [box.path, `${box.home}/new.db`].map((AGENT_MAIL_DB) =>
      box.fail(['read', 'a:b'], 1, { file, uid, env: { AGENT_MAIL_DB } }),
    )
    fs.chmodSync(box.home, 0o700)
    for (const error of errors)
      assert.match(error, /needs write access.*sandbox/)
  },
)
