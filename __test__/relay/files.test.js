'use strict'
// Attachments and refs between machines.

const assert = require('node:assert/strict')
const { createHash, randomBytes } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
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
const { fleet, settled } = require('./support.js')

test('a file crosses once for all recipients, and the server sees neither its name, hash nor content', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('no file'))
  assert.deepEqual(
    await asOperator(server, ({ streams }) => streams.names().next()),
    ['AGENT_MAIL'],
  )

  const content = Buffer.from('confidential '.repeat(5000))
  const flags = [
    '--attach',
    a.write('payroll.csv', content),
    a.write('empty', ''),
    '--ref',
    a.home,
  ]
  const { messages } = a.run([
    'send',
    '--from',
    'app:a',
    '--to',
    'app:one,app:two',
    '--subject',
    's',
    ...flags,
  ])
  for (const { id, attachments } of messages) {
    await b.has(id)
    const shown = b.run(['show', id])
    assert.deepEqual(
      [shown.attachments, shown.refs[0], path.dirname(shown.refs[1])],
      [attachments, `a:${a.home}`, `${b.path}-files`],
    )
    assert.deepEqual(
      shown.refs.slice(1).map((file) => fs.readFileSync(file)),
      [content, Buffer.alloc(0)],
    )
  }
  await b.has(a.send('again', ...flags))
  await uploaded(a)
  const chunks = await asOperator(server, ({ all }) => all(FILES))
  assert.equal(chunks.length, 6)
  const hash = createHash('sha256').update(content).digest('hex')
  for (const { subject, header, data } of chunks) {
    assert.match(subject, /^agent-mail-files\.a\.[0-9a-f]{32}\.[01]$/)
    assert.deepEqual(header?.keys() ?? [], [])
    assert.ok(
      !subject.includes(hash.slice(0, 8)) &&
        !Buffer.from(data).includes('confidential'),
    )
  }
  assert.equal(
    new Set(a.sql('SELECT key FROM attachment_transfers').map((row) => row.key))
      .size,
    4,
  )

  const mail = b.open()
  for (const { id, to } of mail.search('').filter((row) => row.attachments))
    mail.delete(to, [id])
  await settled(a, b)
  for (const machine of [a, b]) {
    assert.deepEqual(
      [
        fs.readdirSync(`${machine.path}-files`),
        machine.sql(
          'SELECT 1 FROM attachment_chunks UNION SELECT 1 FROM attachment_transfers',
        ),
      ],
      [[], []],
    )
  }
})

for (const side of ['sender', 'receiver']) {
  test(`while the ${side} is stuck in a file, its message is hidden and other mail passes`, async (t) => {
    const [, a, b] = await linkedFleet(t, ['a', 'b'])
    const [{ link }, content] = [
      side === 'sender' ? a : b,
      randomBytes(20 * CHUNK),
    ]
    link.allowance = 4 * CHUNK
    const id = a.send('hidden', '--attach', a.write('large', content))
    await until(() => transfers(b)[0]?.remaining < 20)
    await b.has(a.send('passes', '--to', 'app:other'))
    await a.has(b.send('passes back', '--to', 'app:other'))
    assert.match(b.fail(['show', id]), /not found/)
    assert.deepEqual(
      [
        b.run(['read', 'app:worker']).count,
        b.open().search('hidden'),
        b.status('app:worker').unread,
      ],
      [0, [], 0],
    )
    const woken = b.open().watch('app:worker', { timeoutMs: 60_000 })
    link.allowance = Infinity
    assert.deepEqual(
      (await woken).messages.map((message) => message.id),
      [id],
    )
    assert.ok(
      fs
        .readFileSync(
          JSON.parse(
            b.sql(`SELECT refs FROM messages WHERE id = '${id}'`)[0].refs,
          )[0],
        )
        .equals(content),
    )
  })
}

test('on a slow link, mail and a small file overtake a large one', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.bytesPerSecond = b.link.bytesPerSecond = 10_000
  const content = randomBytes(100 * CHUNK)
  const large = a.send('large', '--attach', a.write('large', content))
  await until(() => transfers(b)[0]?.remaining < 100)
  const small = a.send('small', '--attach', a.write('small', 'small'))
  await b.has(a.send('plain'))
  await b.has(small)
  a.link.bytesPerSecond = b.link.bytesPerSecond = Infinity
  await b.has(large)
  assert.deepEqual(
    [b.subjects().at(-1), `${contentOf(b, small)}`],
    ['large', 'small'],
  )
  assert.ok(contentOf(b, large).equals(content))
})

test('25 MiB arrive whole through kills of both relays and of the server', async (t) => {
  const [server, a, b] = await linkedFleet(t, ['a', 'b'])
  const content = randomBytes(25 << 20)
  a.link.allowance = 0
  const id = a.send('large', '--attach', a.write('large', content))
  await holds(b, id)
  // The links run in this process, so a query that blocked it would hold them up.
  const left = async () => (
    await sleep(100),
    (
      await b.sqlSoon('SELECT total(remaining) AS n FROM attachment_transfers')
    )[0].n
  )
  for (const victim of [a, b, server, a, server, b]) {
    a.link.allowance = 100 * CHUNK
    const mark = (await left()) - 20
    await until(async () => (await left()) <= mark)
    await victim.down()
    await victim.up()
    assert.ok(transfers(b)[0].remaining <= mark)
  }
  a.link.allowance = Infinity
  // An unoptimised build encrypts slowly, so each stretch has its own deadline.
  for (const mark of [500, 400, 300, 200, 100, 0])
    await until(async () => (await left()) <= mark)
  await b.has(id)
  assert.ok(contentOf(b, id).equals(content))
  assert.deepEqual(
    [
      b.subjects(),
      transfers(b),
      b.sql('SELECT count(*) AS n FROM attachment_chunks'),
    ],
    [['large'], [], [{ n: 800 }]],
  )
})

test('a relay that is told to stop in the middle of a file ends cleanly', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.allowance = 4 * CHUNK
  a.send('s', '--attach', a.write('large', randomBytes(20 * CHUNK)))
  await until(() => transfers(b)[0]?.remaining < 20)
  for (const machine of [a, b]) {
    await machine.down('SIGTERM')
    assert.deepEqual(
      [await machine.relay.stderrText, fs.existsSync(`${machine.path}-wal`)],
      ['', false],
    )
  }
})

test('what is done with a message while it waits takes effect with it', async (t) => {
  const [, a, b, c] = await linkedFleet(t, ['a', 'b', 'c'])
  c.link.allowance = 0
  const send = (name, ...flags) =>
    a.send(name, '--attach', a.write(name, name), ...flags)
  const [acked, finished, deleted, cancelled] = [
    send('acked'),
    send('finished', '--task'),
    send('deleted'),
    send('cancelled', '--task', '--to', 'app:idle'),
  ]
  const plain = a.send('plain task', '--task')
  for (const id of [acked, finished, deleted, cancelled, plain]) await b.has(id)
  b.run(['ack', 'app:worker', acked])
  b.run(['finish', 'app:worker', finished, '--body', 'done'])
  const answer = b.run([
    'send',
    '--from',
    'app:worker',
    '--reply-to',
    deleted,
  ]).id
  const result = b.run([
    'finish',
    'app:worker',
    plain,
    '--attach',
    b.write('result', 'result'),
  ]).reply
  await a.has(result)
  b.run(['delete', 'app:worker', deleted, plain])
  a.run(['cancel', 'app:a', cancelled])
  await settled(a, b, c)
  assert.deepEqual(c.sql('SELECT id FROM messages ORDER BY seq'), [
    { id: plain },
    { id: answer },
  ])

  c.link.allowance = Infinity
  await until(() => held(c).length === 0)
  const state = (machine) =>
    machine.sql(
      'SELECT m.id, folder, delivery, stamps, state FROM messages AS m JOIN copies USING (seq) LEFT JOIN tasks ON message = seq ORDER BY 1',
    )
  assert.deepEqual(state(c), state(b))
  assert.deepEqual(
    [finished, cancelled].map((id) => c.run(['show', id]).task.state),
    ['done', 'cancelled'],
  )
  assert.deepEqual(c.sql("SELECT 1 FROM tasks WHERE state = 'failed'"), [])
  assert.deepEqual(
    [fs.readdirSync(`${c.path}-files`).length, transfers(c)],
    [4, []],
  )
})

test('files stay within the chosen projects', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  for (const [machine, projects] of [
    [a, ['app', 'web']],
    [b, ['app']],
  ]) {
    machine.run([
      'relay',
      'init',
      '--name',
      machine.name,
      '--url',
      server.url,
      ...projects.flatMap((project) => ['--project', project]),
    ])
  }
  const [, , id] = ['private', 'web', 'app'].map((name) =>
    a.send(name, '--to', `${name}:worker`, '--attach', a.write(name, name)),
  )
  await b.has(id)
  await uploaded(a)
  assert.equal((await asOperator(server, ({ all }) => all(FILES))).length, 2)
  assert.deepEqual(
    [
      b.sql('SELECT CAST(bytes AS TEXT) AS text FROM attachment_chunks'),
      held(b),
      transfers(b),
    ],
    [[{ text: 'app' }], [], []],
  )
})

test('cleanup spares a file that has yet to leave, and a lost mailbox fetches its own again', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.allowance = 0
  const id = a.send('old', '--attach', a.write('old', 'old'))
  await holds(b, id)
  a.sql(
    "UPDATE messages SET created = '2001-01-01T00:00:00Z'; UPDATE attachment_transfers SET send = '2001-01-01T00:00:00Z'",
  )
  assert.equal(
    a.run(['cleanup', '--older-than', '1', '--unread']).deleted_count,
    0,
  )
  a.link.allowance = Infinity
  await b.has(id)
  await uploaded(a)
  assert.equal(
    a.run(['cleanup', '--older-than', '1', '--unread']).deleted_count,
    1,
  )

  await a.down()
  fs.rmSync(path.dirname(a.path), { recursive: true })
  await a.up()
  await a.has(id)
  assert.equal(`${contentOf(a, id)}`, 'old')
})

test('a forwarded ref names its machine everywhere but there', async (t) => {
  const [, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  const file = a.write('plan.md', '')
  const first = a.send('first', '--ref', `a:${file}`)
  await b.has(first)
  const id = b.send(
    'forwarded',
    '--ref',
    b.run(['show', first]).refs[0],
    '--ref',
    b.home,
  )
  for (const machine of [a, c]) await machine.has(id)
  const refs = (machine) => machine.run(['show', id]).refs
  assert.deepEqual(a.run(['show', first]).refs, [file])
  assert.deepEqual([a, b, c].map(refs), [
    [file, `b:${b.home}`],
    [`a:${file}`, b.home],
    [`a:${file}`, `b:${b.home}`],
  ])

  c.sql('DELETE FROM messages')
  c.run(['import', '-'], { input: a.exec(['export']).stdout })
  assert.deepEqual(refs(c), [`a:${file}`, `b:${b.home}`])
})
