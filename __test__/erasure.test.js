'use strict'
// What is deleted leaves the mailbox's files, and is in no later backup.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { withReleasedMailbox } = require('./fixture-support.js')
const { SEND, Scratch, assertHas } = require('./support.js')

/** The index stores a word without the start that it shares with the word before, so these all start differently. */
const SECRETS = {
  subject: 'qqsubjectword',
  body: 'xxbodyword',
  name: 'yyfilename',
  content: 'zzfilecontent',
}
const DELETIONS = {
  delete: (box, id) => box.run(['delete', 'a:b', id]),
  'delete in TypeScript': (box, id) => box.open().delete('a:b', [id]),
  cleanup(box, id) {
    // The row keeps its size, so that this other writer leaves no copy of it behind.
    box.sql(
      `UPDATE messages SET created = '2001' || substr(created, 5) WHERE id = '${id}'`,
    )
    assert.equal(box.run(['cleanup', '--older-than', '1']).deleted_count, 1)
  },
}

/** Which of `words` each of the mailbox's files and of its copies holds. */
function traces(box, words) {
  const names = fs
    .readdirSync(box.home, { recursive: true })
    .filter(
      (name) =>
        /^(mail|copy)\.db/.test(name) &&
        fs.statSync(path.join(box.home, name)).isFile(),
    )
  // Reading the files in this process would drop the locks of its own connections.
  const holds = (name, word) =>
    box.exec(
      [
        '-e',
        'process.exit(+fs.readFileSync(process.argv[1]).includes(process.argv[2]))',
        name,
        word,
      ],
      { file: process.execPath },
    ).status === 1
  return names.flatMap((name) =>
    words.filter((word) => holds(name, word)).map((word) => `${name}: ${word}`),
  )
}

/** Sends a message with a key and an attachment among other mail, and has it read and indexed. */
function sendSecret(box) {
  box.fill(20, { body: 'other words '.repeat(20) })
  const attachment = box.write(
    `${SECRETS.name}.txt`,
    SECRETS.content.repeat(500),
  )
  const args = [
    ...SEND.with(6, SECRETS.subject),
    '--body',
    `${SECRETS.body} `.repeat(20),
    '--attach',
    attachment,
    '--key',
    'k',
  ]
  const { id } = box.run(args)
  box.fill(20)
  box.run(['read', 'a:b', '--limit', '50'])
  assert.equal(box.run(['search', SECRETS.body]).length, 1)
  return { id, args }
}

for (const [name, remove] of Object.entries(DELETIONS)) {
  test(`${name} leaves no word of a message in any file, though another process has the mailbox open`, async (t) => {
    const box = new Scratch(t)
    box.start(['listen', 'a:listener'])
    await box.armed('a:listener')
    const { id } = sendSecret(box)
    assert.ok(traces(box, [SECRETS.body]).length > 0)
    remove(box, id)
    box.run(['backup', 'copy.db'])
    assert.deepEqual(traces(box, Object.values(SECRETS)), [])
    assert.equal(box.run(['search', 'other']).length, 20)
  })
}

test('a cleanup of much of the mail leaves none of its words either, and the rest is still found', (t) => {
  const box = new Scratch(t)
  box.fill(100, { body: SECRETS.body })
  box.sql("UPDATE messages SET created = '2001' || substr(created, 5)")
  box.fill(3, { body: 'kept' })
  assert.equal(box.run(['search', SECRETS.body]).length, 50)
  box.run(['cleanup', '--older-than', '1', '--unread'])
  assert.deepEqual(traces(box, [SECRETS.body]), [])
  assert.equal(box.run(['search', 'kept']).length, 3)
})

test('a key still sends once after its message is deleted', (t) => {
  const box = new Scratch(t)
  const { id, args } = sendSecret(box)
  assert.equal(box.run(args).attachments[0].name, `${SECRETS.name}.txt`)
  box.run(['delete', 'a:b', id])
  const again = box.run(args)
  assertHas(again, { id, subject: SECRETS.subject, duplicate: true })
})

for (const format of [1, 2]) {
  test(`delete also wipes what the release of format ${format} left in free space and in its index`, (t) => {
    const box = withReleasedMailbox(t, format)
    const [{ id }] = box.run(['list', 'app:b', '--folder', 'archive'])
    assert.ok(traces(box, ['about-archived']).length > 0)
    box.run(['delete', 'app:b', id])
    assert.deepEqual(traces(box, ['about-archived', 'about-deleted']), [])
    assert.deepEqual(
      box.sql("SELECT name FROM sqlite_schema WHERE name = 'search'"),
      [],
    )
    assert.equal(box.run(['search', 'archived']).length, 0)
    assert.equal(box.run(['search', 'thanks']).length, 1)
  })
}

test('delete wipes the subject that an earlier release kept with a key', (t) => {
  const box = withReleasedMailbox(t, 2)
  box.run(['delete', 'app:b', box.run(['search', 'keyed'])[0].id])
  box.run(['backup', 'copy.db'])
  assert.deepEqual(traces(box, ['keyed']), [])
})

test('a backup has no word of a message that another program has deleted', (t) => {
  const box = new Scratch(t)
  const { id } = sendSecret(box)
  box.sql(`DELETE FROM messages WHERE id = '${id}'`)
  box.run(['backup', 'copy.db'])
  assert.deepEqual(
    traces(box, [SECRETS.subject, SECRETS.body]).filter((trace) =>
      trace.startsWith('copy'),
    ),
    [],
  )
  assert.equal(box.run(['--db', 'copy.db', 'search', 'other']).length, 20)
})
