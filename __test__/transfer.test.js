'use strict'
// backup, export and import.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const {
  POSIX,
  PYTHON_TABLES,
  SEND,
  Scratch,
  range,
  snapshot,
  until,
} = require('./support.js')

const exported = (box, ...flags) => box.exec(['export', ...flags]).stdout

/** Mail in every state, and some that only another writer could store. */
function varied(t) {
  const box = new Scratch(t)
  const mail = box.open()
  const [acked, archived, , leased] = box.fill(7, {
    body: 'é 漢\r\n',
    refs: [box.home],
  })
  mail.ack('a:b', [acked])
  mail.archive('a:b', [archived])
  mail.releaseDelivery(mail.deliverNext('a:b').token, {
    fail: true,
    reason: 'broke',
  })
  mail.deliverNext('a:b', { consumer: 'slow' })
  mail.releaseDelivery(mail.deliverNext('a:b').token, { delayMs: 3600e3 })
  mail.read('a:b', { limit: 1 })
  const { id: broadcast } = mail.send({ from: 'a:a', to: '*', subject: 'all' })
  mail.ack('a:c', [broadcast])
  mail.delete('a:d', [broadcast])
  mail.send({ from: 'a:b', replyTo: acked, body: 'done' })
  mail.archive('a:a', [
    mail.send({ from: 'a:a', to: 'a:a', subject: 'note' }).id,
  ])
  box.insert({
    id: 'odd',
    sender: 'Not An Address',
    body: `${'x'.repeat(100_000)}\0\x1b`,
    refs: 'not json',
    created: 'then',
    type: 'memo',
  })
  box.insert({ refs: '["caf\\u00e9"]' })
  // An export has no `ttl_hours`, since our mail never expires.
  box.sql(
    'UPDATE messages SET ttl_hours = (SELECT max(ttl_hours) FROM messages)',
  )
  mail.close()
  return Object.assign(box, { leased })
}

test('an export of mail in every state', async (t) => {
  const [from, to] = [varied(t), new Scratch(t)]
  const lines = exported(from)
  await t.test('starts with a header that counts it', () => {
    assert.deepEqual(JSON.parse(lines.split('\n')[0]), {
      format: 'agent-mail-export',
      version: 1,
      messages: 12,
    })
  })
  await t.test('is imported whole, and exported again alike', () => {
    assert.deepEqual(to.run(['import', to.write('mail.jsonl', lines)]), {
      imported: 12,
      skipped: 0,
    })
    assert.equal(exported(to), lines)
  })
  await t.test('gives the same rows', () => {
    from.run(['status'])
    for (const query of [
      'SELECT * FROM messages',
      'SELECT * FROM broadcast_acks',
      'SELECT seq, agent, folder, delivery, stamps, due FROM copies',
    ]) {
      assert.deepEqual(to.sql(query), from.sql(query))
    }
  })
  await t.test('gives the same counts, failures and leases', () => {
    assert.deepEqual(to.run(['status']), from.run(['status']))
    assert.equal(
      to.run(['list', 'a:b', '--folder', 'failed'])[0].reason,
      'broke',
    )
    assert.match(to.fail(['ack', 'a:b', from.leased], 75), /slow/)
  })
  await t.test('gives a healthy mailbox', () => {
    assert.equal(to.run(['doctor']).ok, true)
  })
  await t.test('changes nothing when it is imported again', () => {
    to.run(['retry', 'a:b', '--all'])
    const before = fs.readFileSync(to.path)
    assert.deepEqual(to.run(['import', '-'], { input: lines + lines }), {
      imported: 0,
      skipped: 24,
    })
    assert.ok(fs.readFileSync(to.path).equals(before))
  })
  await t.test('brings a warning for a known id whose content differs', () => {
    assert.match(
      to.run(['import', '-'], { input: lines.replace('Not An', 'No') })
        .warnings[0],
      /differ.*: odd$/,
    )
  })
})

test('an export as people save it imports the same', (t) => {
  const lines = exported(varied(t))
  const crlf = `\uFEFF${lines.replaceAll('\n', '\r\n\r\n')}`
  for (const saved of [
    crlf,
    lines.trimEnd(),
    Buffer.from(crlf, 'utf16le'),
    Buffer.from(crlf, 'utf16le').swap16(),
  ]) {
    const box = new Scratch(t)
    box.run(['import', box.write('saved', saved)])
    assert.equal(exported(box), lines)
  }
})

test('a bad line is named, and nothing is imported, however late it comes', (t) => {
  const [from, to] = [new Scratch(t), new Scratch(t)]
  from.fill(2500)
  const lines = exported(from).trimEnd().split('\n')
  const [head, last] = [`${lines.slice(0, -1).join('\n')}\n`, lines.at(-1)]
  const cases = [
    [head + last.slice(0, 50), /line 2501 .*not a message \(EOF/],
    [head + last.replace('"from"', '"by"'), /line 2501 .*missing field `from`/],
    [head + last.replace('"inbox"', '"attic"'), /line 2501 .*'attic'/],
    [
      head + last.replace('"agent":"a:b"', '"agent":"a:c"'),
      /line 2501 .*copy for a:c/,
    ],
    [
      Buffer.from(head + last.replace('a:a', 'é'), 'latin1'),
      /line 2501 .*not UTF-8/,
    ],
    [head, /cut short, with 1 of/],
    [head.replace('"version":1', '"version":2'), /line 1 .*version 2.*Upgrade/],
    [Buffer.from(head, 'utf16le'), /UTF-16 without/],
    [fs.readFileSync(from.path), /a mailbox, not an export/],
    [last, /line 1 .*not the header/],
    ['', /empty/],
  ]
  for (const [input, expected] of cases)
    assert.match(to.fail(['import', '-'], 1, { input }), expected)
  assert.deepEqual(fs.readdirSync(to.home), [])
})

test('an import wakes whoever waits for its mail', async (t) => {
  const [from, to] = [new Scratch(t), new Scratch(t)]
  from.run(SEND)
  const watch = to.start(['watch', 'a:b'])
  await to.armed('a:b')
  to.run(['import', '-'], { input: exported(from) })
  assert.equal((await watch.answer()).count, 1)
})

test('a thread exports as Markdown in which stored text stays text', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  const created = '2030-01-01T00:00:00Z'
  box.insert({
    id: 'one',
    subject: '# <img src=x> [a](b)',
    body: '```\n# not a heading\x1b[2J',
    refs: '["/a `b`"]',
    created,
    read_at: created,
  })
  box.insert({
    id: 'two',
    sender: 'a:b',
    recipient: '*',
    reply_to: 'one',
    created,
  })
  box.insert({ subject: 'unrelated' })
  snapshot('thread.md', exported(box, '--thread', 'two', '--markdown'))
  assert.deepEqual(
    exported(box, '--thread', 'one')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).id),
    [undefined, 'one', 'two'],
  )
  assert.match(
    box.fail(['export', '--thread', '00000000-0000-4000-8000-000000000000']),
    /not found/,
  )
})

test('a backup and an export are whole while others write', async (t) => {
  const box = new Scratch(t)
  box.fill(6000, { body: 'x'.repeat(2000) })
  const writer = box.node(async ({ Mailbox }) => {
    for (const mail = new Mailbox({ durability: 'process' }); ;)
      mail.sendMany([{ from: 'a:a', to: ['b:1', 'b:2'], subject: 'pair' }])
  })
  await until(() => box.status('b:1'))
  for (const at of range(2)) {
    const copy = box.run(['backup', `copy${at}.db`])
    const env = { AGENT_MAIL_DB: copy.path }
    const [one, two] = box.run(['status', '--project', 'b'], { env })
    assert.deepEqual(one.unread, two.unread)
    assert.deepEqual(copy.messages, 6000 + 2 * two.unread)
    assert.equal(box.run(['doctor'], { env }).ok, true)
  }
  const lines = exported(box).trimEnd().split('\n')
  assert.equal(JSON.parse(lines[0]).messages, lines.length - 1)
  assert.equal(writer.exitCode, null)
})

test('a backup', async (t) => {
  const box = new Scratch(t)
  await t.test('like an export, needs a mailbox', () => {
    for (const command of [['backup', 'copy.db'], ['export']])
      assert.match(box.fail(command), /does not exist/)
  })
  box.sql(PYTHON_TABLES)
  box.insert()
  const before = fs.readFileSync(box.path)
  const copy = path.join(box.home, 'copy.db')
  await t.test('answers with its path, count and size', () => {
    assert.deepEqual(box.run(['backup', 'copy.db']), {
      path: copy,
      messages: 1,
      size_bytes: before.length,
    })
  })
  await t.test('is private', POSIX, () => {
    assert.equal(fs.statSync(copy).mode & 0o777, 0o600)
  })
  await t.test('fails if its answer cannot be written', POSIX, () => {
    assert.equal(box.shell('"$0" backup other.db >&-').status, 1)
  })
  if (POSIX.skip) box.write('link', '')
  else fs.symlinkSync('nowhere', path.join(box.home, 'link'))
  await t.test('overwrites nothing', () => {
    for (const taken of ['copy.db', 'mail.db', 'link', '.'])
      assert.match(box.fail(['backup', taken]), /overwrites nothing/)
  })
  await t.test("may not take the name of a file of SQLite's", () => {
    assert.match(
      box.fail(['backup', `../${path.basename(box.home)}/mail.db-journal`]),
      /clashes/,
    )
  })
  await t.test('needs a folder that exists', () => {
    assert.match(box.fail(['backup', 'gone/copy.db']), /folder that exists/)
  })
  await t.test('leaves the mailbox as it is, and no stray file', () => {
    assert.ok(fs.readFileSync(box.path).equals(before))
    assert.deepEqual(fs.readdirSync(box.home).toSorted(), [
      'copy.db',
      'link',
      'mail.db',
    ])
  })
})
