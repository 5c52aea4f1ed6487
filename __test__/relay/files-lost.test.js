'use strict'
// Attachments that are forged, refused or held up.

const assert = require('node:assert/strict')
const { randomBytes, randomUUID } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  CHUNK,
  DAY_MS,
  FILES,
  asOperator,
  contentOf,
  held,
  holds,
  linkedFleet,
  published,
  transfers,
} = require('./files-support.js')
const { fleet } = require('./support.js')

test('forged chunks beside the real ones do no harm', async (t) => {
  const { b, id, content, chunks, replace } = await published(t)
  const forged = chunks.flatMap(({ subject }, at) => [
    { subject, data: randomBytes(100) },
    { subject, data: chunks[(at + 1) % 3].data },
  ])
  await replace([...forged, ...chunks, ...forged])
  await b.up()
  await b.has(id)
  assert.ok(contentOf(b, id).equals(content))
})

test('a trusted machine chooses no path, and passes off no other content', async (t) => {
  const { a, b, id, content } = await published(t)
  const [[attachment], sha256] = [
    a.run(['show', id]).attachments,
    'f'.repeat(64),
  ]
  a.sql(
    `INSERT INTO attachment_chunks SELECT '${sha256}', n, bytes FROM attachment_chunks; INSERT INTO attachment_uses VALUES ('${id}', '${sha256}', '${sha256.slice(0, 32)}')`,
  )
  // The sender's relay publishes whatever is written into its mailbox.
  const deliver = async (change, { refs = ['/file'] } = {}) => {
    const [hostile, headers] = [
      randomUUID(),
      JSON.stringify({ attachments: [{ ...attachment, ...change }] }),
    ]
    a.sql(`BEGIN; INSERT INTO messages (id, sender, recipient, subject, body, refs, created)
      VALUES ('${hostile}', 'app:a', 'app:worker', 's', '', '${JSON.stringify(refs)}', '${new Date().toISOString()}');
      INSERT INTO message_headers SELECT seq, '${headers}' FROM messages WHERE id = '${hostile}'; COMMIT`)
    await b.has(hostile)
    return b.run(['show', hostile])
  }
  await b.up()
  await b.has(id)
  const named = await deliver(
    { name: '../../.ssh/authorized_keys' },
    { refs: [`b:${b.home}/.ssh/authorized_keys`] },
  )
  assert.deepEqual(
    [named.refs, named.attachments[0].name],
    [
      [path.join(`${b.path}-files`, attachment.sha256.slice(0, 32))],
      'authorized_keys',
    ],
  )
  assert.ok(
    fs.readFileSync(named.refs[0]).equals(content) &&
      !fs.existsSync(path.join(b.home, '.ssh')),
  )
  assert.equal((await deliver({ sha256 })).attachments[0].missing, true)
  assert.equal((await deliver({ size: 0 })).attachments[0].missing, true)
  assert.equal(
    (await deliver({ sha256, size: 2 ** 31 })).attachments,
    undefined,
  )
  assert.ok(contentOf(b, id).equals(content))
  assert.deepEqual(
    [fs.readdirSync(`${b.path}-files`).length, transfers(b)],
    [2, []],
  )
})

test('a stream that refuses chunks holds up no mail, and the file goes once it has room', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await asOperator(server, ({ streams }) =>
    streams.add({
      name: FILES,
      subjects: ['agent-mail-files.>'],
      max_bytes: 2 * CHUNK,
      discard: 'new',
    }),
  )
  const content = randomBytes(5 * CHUNK)
  const id = a.send('s', '--attach', a.write('file', content))
  assert.match(
    await until(() => transfers(a)[0]?.problem),
    /did not store a chunk.*maximum bytes/,
  )
  await b.has(a.send('passes'))
  await asOperator(server, ({ streams }) =>
    streams.update(FILES, { max_bytes: -1 }),
  )
  await b.has(id)
  assert.ok(contentOf(b, id).equals(content))
})

test('a sender whose server takes no message as large as a chunk names the limit and the fix', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'], 'max_payload: 16384')
  a.send('s', '--attach', a.write('file', randomBytes(CHUNK)))
  const { files } = await a.reports(({ files }) => files?.sending[0]?.error)
  assert.match(files.sending[0].error, /16384 bytes.*Raise max_payload/)
  await b.has(a.send('passes'))
  assert.match((await a.log()).stderr, /Raise max_payload/)
  const { messages } = a.run(['read', 'app:a'])
  assert.deepEqual(
    messages.map(({ notice, subject }) => [notice, subject]),
    [['undelivered', 's']],
  )
})

test('relay remove is refused while a file is on its way; forced, it shows what has waited and counts what never left', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.allowance = 0
  const id = a.send('s', '--attach', a.write('file', 'x'))
  await holds(b, id)
  // A request for the file would count as a change.
  b.sql(`UPDATE wanted_files SET ask_at = ask_at + ${DAY_MS}`)
  for (const machine of [a, b]) await machine.drained()
  for (const machine of [a, b]) await machine.down()
  for (const machine of [a, b])
    assert.match(
      machine.fail(['relay', 'remove']),
      /1 change or file has yet to cross/,
    )
  assert.deepEqual(
    [a, b].map((machine) => machine.run(['relay', 'remove', '--force']).unsent),
    [1, 0],
  )
  assert.deepEqual(
    [
      `${contentOf(a, id)}`,
      b.run(['show', id]).attachments[0].missing,
      held(b),
    ],
    ['x', true, []],
  )
})

test('relay status shows the files that are on their way, and those that are missing', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  assert.equal(b.report().files, undefined)
  a.link.allowance = 0
  const id = a.send('s', '--attach', a.write('file', 'x'))
  await holds(b, id)
  assert.deepEqual(a.report().files, {
    held: 0,
    sending: [{ size: 1, done: 0, stalled_seconds: 0 }],
    receiving: [],
    missing: [],
  })
  const { held: count, receiving } = b.report().files
  assert.deepEqual(
    [count, receiving.map(({ from, size, done }) => [from, size, done])],
    [1, [['a', 1, 0]]],
  )
  b.sql(`UPDATE attachment_transfers SET stalled_ms = ${DAY_MS}`)
  await b.has(id)
  assert.deepEqual(b.report().files, {
    held: 0,
    sending: [],
    receiving: [],
    missing: [id],
  })
})

test('a file that is larger than its stream brings a notice, and goes once there is room', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await asOperator(server, ({ streams }) =>
    streams.add({
      name: FILES,
      subjects: ['agent-mail-files.>'],
      max_bytes: 2 * CHUNK,
    }),
  )
  const id = a.send('s', '--attach', a.write('file', randomBytes(5 * CHUNK)))
  const { body } = await until(() => a.run(['read', 'app:a']).messages[0])
  assert.match(body, /keeps 65536 bytes of files.*nats stream edit/)
  await asOperator(server, ({ streams }) =>
    streams.update(FILES, { max_bytes: -1 }),
  )
  await b.has(id)
})
