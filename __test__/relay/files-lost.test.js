'use strict'
// Attachments that are forged, altered, refused or never come.

const assert = require('node:assert/strict')
const { randomBytes, randomUUID } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  CHUNK,
  FILES,
  asOperator,
  contentOf,
  held,
  holds,
  linkedFleet,
  transfers,
  uploaded,
} = require('./files-support.js')
const { fleet } = require('./support.js')

const DAY_MS = 24 * 60 * 60 * 1000

/** A file of three chunks that `a` has published, and `b`, which is down, has not seen. */
async function published(t) {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.down()
  const content = randomBytes(3 * CHUNK)
  const id = a.send('s', '--attach', a.write('data.zip', content))
  await uploaded(a)
  const chunks = await asOperator(server, ({ all }) => all(FILES))
  /** Puts these in the place of the stream's chunks. */
  const replace = (others) =>
    asOperator(server, async ({ streams, publish }) => {
      await streams.purge(FILES)
      for (const { subject, data } of others) await publish(subject, data)
    })
  return { server, a, b, id, content, chunks, replace }
}

async function assertShownAsMissing({ a, b, id }, reason) {
  await b.has(id)
  const shown = b.run(['show', id])
  assert.deepEqual(
    [shown.attachments[0].missing, shown.refs],
    [true, [`a:${a.run(['show', id]).refs[0]}`]],
  )
  assert.match(b.exec(['show', id, '--text']).stdout, /missing\s+here/)
  assert.deepEqual(
    [
      b.sql('SELECT 1 FROM attachment_chunks'),
      transfers(b),
      fs.existsSync(`${b.path}-files`),
    ],
    [[], [], false],
  )
  await b.down()
  assert.match(await b.relay.stderrText, reason)
}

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

test('an altered chunk ends the wait at once', async (t) => {
  const sent = await published(t)
  const [first, second, last] = sent.chunks
  await sent.replace([
    first,
    {
      subject: second.subject,
      data: second.data.map((byte, at) => (at === 99 ? byte ^ 1 : byte)),
    },
    last,
  ])
  await sent.b.up()
  await assertShownAsMissing(
    sent,
    /from a is lost: part of it has been dropped from the stream, or altered/,
  )
})

test('a file that never comes is given up after a day of asking, and can be sent again', async (t) => {
  const sent = await published(t)
  const { a, b, content } = sent
  await sent.replace([])
  await b.up()
  await until(() => transfers(b)[0]?.stalled_ms > 0)
  assert.deepEqual(b.subjects(), [])
  b.sql(`UPDATE attachment_transfers SET stalled_ms = ${DAY_MS}`)
  await assertShownAsMissing(sent, /nothing more of it has come for a day/)
  await b.up()
  const again = a.send('again', '--attach', 'data.zip')
  await b.has(again)
  assert.ok(contentOf(b, again).equals(content))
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

test('relay remove is refused while a file is on its way; forced, it shows what has waited and counts what never left', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.allowance = 0
  const id = a.send('s', '--attach', a.write('file', 'x'))
  await holds(b, id)
  await a.drained()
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
