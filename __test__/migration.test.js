'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { withReleasedMailbox } = require('./fixture-support.js')
const { SEND, range } = require('./support.js')

const FORMAT = 3

const formats = (box) =>
  Object.values(
    box.sql('SELECT user_version, format FROM pragma_user_version, mailbox')[0],
  )
const findings = (box, ...flags) =>
  JSON.parse(
    box.exec(['doctor', ...flags], { env: { PATH: '' } }).stdout,
  ).findings.map(({ severity, check }) => `${severity} ${check}`)
const errors = (box, ...flags) =>
  findings(box, ...flags).filter((finding) => finding.startsWith('error'))

test('doctor, describe, backup and export leave an earlier format as it is', (t) => {
  const box = withReleasedMailbox(t, 1)
  const [{ count }] = box.sql('SELECT count(*) AS count FROM messages')
  const before = fs.readFileSync(box.path)
  assert.deepEqual(findings(box), ['info format'])
  assert.equal(box.run(['describe']).storage.messages, count)
  assert.equal(box.run(['backup', 'copy.db']).messages, count)
  assert.equal(box.exec(['export']).stdout.trim().split('\n').length, count + 1)
  assert.ok(fs.readFileSync(box.path).equals(before))
})

test('view upgrades an earlier format, and shows its mail', (t) => {
  const box = withReleasedMailbox(t, 1)
  assert.match(box.exec(['view', '--once']).stdout, /app:pool/)
  assert.deepEqual(formats(box), [FORMAT, FORMAT])
})

test('16 processes upgrade format 1 together', async (t) => {
  const box = withReleasedMailbox(t, 1)
  await Promise.all(range(16).map(() => box.start(SEND).answer()))
  assert.deepEqual(
    [
      formats(box),
      box.run(['list', 'a:a', '--folder', 'sent']).length,
      errors(box),
    ],
    [[FORMAT, FORMAT], 16, []],
  )
})

test('a refused command leaves format 1 as it is, and a file restored from a dump is upgraded', (t) => {
  const box = withReleasedMailbox(t, 1)
  box.fail([...SEND, '--reply-to', '00000000-0000-4000-8000-000000000000'])
  box.fail([
    ...SEND,
    '--reply-to',
    '00000000-0000-4000-8000-000000000000',
    '--ref',
    'gone',
  ])
  assert.deepEqual(formats(box), [1, 1])
  box.sql('PRAGMA user_version = 0')
  box.run(SEND)
  assert.deepEqual(formats(box), [FORMAT, FORMAT])
})

test('doctor --fix upgrades a file of format 1 that has lost tables', (t) => {
  const box = withReleasedMailbox(t, 1)
  box.sql('DROP TABLE conversations; DROP TABLE tally')
  assert.deepEqual(
    [errors(box, '--fix'), formats(box), box.status('app:b').unread],
    [[], [FORMAT, FORMAT], 2],
  )
})
