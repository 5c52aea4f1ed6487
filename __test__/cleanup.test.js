'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const {
  PYTHON_TABLES,
  SEND,
  Scratch,
  assertHas,
  subjects,
  until,
} = require('./support.js')

const CLEANUP = ['cleanup', '--older-than', '1']

const age = (box) =>
  box.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
const stored = (box) =>
  subjects(box.sql('SELECT subject FROM messages ORDER BY seq'))

/** An old mailbox with four unread messages, and four that nobody waits to read. */
function withOldMail(t) {
  const box = new Scratch(t)
  const mail = box.open()
  const send = (subject, more) =>
    mail.send({ from: 'a:a', to: 'a:b', subject, ...more }).id
  const task = send('task', { task: true })
  send('read')
  mail.read('a:b')
  mail.finish('a:b', task)
  mail.archive('a:b', [send('archived unread')])
  send('to itself', { to: 'a:a' })
  send('urgent', { to: 'a:human', priority: 'urgent' })
  send('fyi', { priority: 'fyi' })
  send('broadcast', { to: '*' })
  age(box)
  return box
}

test('cleanup spares unread mail and counts it, as its dry run says', (t) => {
  const box = withOldMail(t)
  const [preview, cleaned] = [
    box.run([...CLEANUP, '--dry-run']),
    box.run(CLEANUP),
  ]
  assertHas(preview, { would_delete: 4, skipped_unread: 4 })
  assertHas(cleaned, {
    deleted_count: 4,
    skipped_unread: 4,
    unread_deleted: undefined,
  })
  assert.deepEqual(stored(box), ['task', 'urgent', 'fyi', 'broadcast'])
  assert.equal(box.run(['read', 'a:a']).messages[0].outcome, 'done')
})

test('cleanup --unread deletes unread mail too, and counts it', (t) => {
  const box = withOldMail(t)
  const cleaned = box.run([...CLEANUP, '--unread'])
  assertHas(cleaned, {
    deleted_count: 8,
    unread_deleted: 4,
    skipped_unread: undefined,
  })
  assert.deepEqual(stored(box), [])
})

test('TypeScript spares unread mail in the same way', (t) => {
  const mail = withOldMail(t).open()
  assert.equal(mail.cleanup({ olderThanDays: 1 }).skippedUnread, 4)
  assert.equal(
    mail.cleanup({ olderThanDays: 1, unread: true }).unreadDeleted,
    4,
  )
})

test('a broadcast is unread until each agent that is not retired has read it or put it away', (t) => {
  const box = new Scratch(t)
  const { id } = box.run(SEND.with(4, '*'))
  for (const agent of ['a:b', 'a:c', 'a:d']) box.run(['join', agent])
  age(box)
  for (const step of [
    ['read', 'a:b'],
    ['delete', 'a:c', id],
    ['retire', 'a:d'],
  ]) {
    assert.equal(box.run(CLEANUP).skipped_unread, 1, `before ${step}`)
    box.run(step)
  }
  assert.equal(box.run(CLEANUP).deleted_count, 1)
})

test('cleanup goes by true age, whatever the offset,', async (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  const at = (hoursAgo, offset) =>
    new Date(Date.now() + (offset - hoursAgo) * 3_600_000)
      .toISOString()
      .replace('Z', `000${offset < 0 ? '' : '+'}${offset}:00`)
  const [young, old, oldest] = [at(23, -12), at(25, -11), at(26, 14)]
  box.insert({ subject: 'young', created: young })
  box.insert({ created: old, read_at: 'then' })
  const broadcast = box.insert({ created: oldest, recipient: '*' })
  box.sql(`INSERT INTO broadcast_acks VALUES ('${broadcast}', 'a:b', NULL, 'then');
    INSERT INTO watch_sessions (id, agent, started_at, last_seen) VALUES (1, 'a:b', '${old}', '${old}'), (2, 'a:b', '${old}', '${young}')`)
  await t.test('in a dry run', () => {
    const { messages, note: _, ...preview } = box.run([...CLEANUP, '--dry-run'])
    assert.deepEqual(preview, {
      dry_run: true,
      would_delete: 2,
      oldest,
      newest: old,
    })
    assert.equal(messages.length, 2)
  })
  await t.test('for an age that nothing has', () => {
    assert.deepEqual(box.run(['cleanup', '--older-than', '9'.repeat(18)]), {
      deleted_count: 0,
    })
  })
  await t.test('for mail', () => {
    assert.deepEqual(box.run(CLEANUP), {
      deleted_count: 2,
      oldest_deleted: oldest,
      newest_deleted: old,
    })
    assert.deepEqual(subjects(box.run(['list', 'a:b'])), ['young'])
  })
  await t.test("for watches and a broadcast's receipts", () => {
    assert.deepEqual(
      box.sql(
        'SELECT id FROM watch_sessions UNION ALL SELECT agent FROM broadcast_acks',
      ),
      [{ id: '2' }],
    )
  })
})

test('cleanup of 250,001 messages lets other writers in all along', async (t) => {
  const box = new Scratch(t)
  box.sql(`${PYTHON_TABLES} WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 250001)
    INSERT INTO messages (id, sender, recipient, subject, created) SELECT printf('%09d', i), 'a:a', 'a:old', 's', '2001-01-01T00:00:00Z' FROM n`)
  const mail = box.open()
  const preview = mail.cleanup({ olderThanDays: 1, dryRun: true, unread: true })
  assert.equal(preview.wouldDelete, 250_001)
  assert.equal(preview.messages.length, 50)
  const cleanup = box.start([...CLEANUP, '--unread'])
  const stages = new Set()
  await until(() => {
    mail.send({ from: 'a:a', to: 'a:b', subject: 'meanwhile' })
    stages.add(mail.status({ agent: 'a:old' })[0]?.unread)
    return cleanup.exitCode !== null
  }, 240_000)
  assert.equal((await cleanup.answer()).deleted_count, 250_001)
  assert.ok(stages.size > 10, `a writer got in at ${stages.size} stages`)
})
