'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const {
  NOTE,
  POSIX,
  SEND,
  Scratch,
  assertHas,
  ids,
  range,
  subjects,
} = require('./support.js')

const commands = (...steps) => steps.map((step) => `agent-mail ${step}`)

test('of 45 unread, read then ack --all settles the 20 that were shown', (t) => {
  const box = new Scratch(t)
  const sent = box.fill(45)
  const { messages, ...read } = box.run(['read', 'a:b'])
  const next = commands('read a:b', 'ack a:b --all', 'watch a:b')
  assert.deepEqual(read, {
    agent: 'a:b',
    note: NOTE,
    count: 20,
    remaining: 25,
    reachable: false,
    next,
  })
  const acked = box.run(['ack', 'a:b', '--all'])
  assert.deepEqual(acked.message_ids, sent.slice(0, 20))
  assert.deepEqual(ids(messages), sent.slice(0, 20))
  assert.equal(acked.skipped_unread, 25)
  assertHas(box.status(), { unread: 25, unacked: 25 })
})

test('read stops under 10,000 bytes, and marks only what it showed', (t) => {
  const box = new Scratch(t)
  for (const body of ['x'.repeat(2000), '😀'.repeat(2000), '"'.repeat(2000)]) {
    const sent = box.fill(20, { body })
    const { stdout } = box.exec(['read', 'a:b'])
    const { count, remaining } = JSON.parse(stdout)
    const size = Buffer.byteLength(stdout)
    assert.ok(size < 10_000 && size + size / count > 9000, `${size}`)
    assert.equal(remaining, 20 - count)
    assert.deepEqual(
      ids(box.run(['read', 'a:b', '--limit', '20', '--ack']).messages),
      sent.slice(count),
    )
  }
  for (const _ of range(2)) box.insert({ body: 'x'.repeat(30_000) })
  assert.equal(box.run(['read', 'a:b']).count, 1)
})

test('a restarted agent is not told to settle mail that it has not been shown', (t) => {
  const box = new Scratch(t)
  box.fill(2)
  box.run(['read', 'a:b'])
  assert.deepEqual(
    box.run(['read', 'a:b']).next,
    commands('read a:b --unacked', 'watch a:b'),
  )
  const [id] = box.fill(1)
  assert.deepEqual(
    box.run(['read', 'a:b']).next,
    commands(`ack a:b ${id}`, 'read a:b --unacked', 'watch a:b'),
  )
  const all = box.run(['read', 'a:b', '--unacked'])
  assertHas(all, { count: 3, next: commands('ack a:b --all', 'watch a:b') })
})

test('read filters, projects and can leave mail unread', (t) => {
  const box = new Scratch(t)
  box.fill(3, { from: 'a:c' })
  box.fill(2, { to: '*' })
  const peek = box.run([
    'read',
    'a:b',
    '--from',
    'a:a',
    '--limit',
    '1',
    '--no-mark-read',
    '--fields',
    'subject, type',
  ])
  assertHas(peek, {
    messages: [{ subject: '0', type: 'broadcast' }],
    remaining: 1,
  })
  box.run(['read', 'a:b', '--no-mark-read', '--ack'])
  assertHas(box.status(), { unread: 5, unacked: 0 })
  assert.equal(box.run(['read', 'a:b', '--limit', '0']).remaining, 5)
  box.run(['read', 'a:b'])
  assert.ok(
    box
      .run(['read', 'a:b', '--all'])
      .messages.every((message) => message.read_at && message.acked_at),
  )
  assert.deepEqual(
    box.run(['read', 'a:new', '--all', '--fields', 'read_at']).messages,
    [{ read_at: null }, { read_at: null }],
  )
})

test('a thread is whole from any of its messages, marks nothing, and survives a cycle', (t) => {
  const box = new Scratch(t)
  const [root] = box.fill(2)
  const replies = ['a:a', 'a:c'].map(
    (from) => box.run(['send', '--from', from, '--reply-to', root]).id,
  )
  const thread = [
    root,
    ...replies,
    box.run(['send', '--from', 'a:a', '--reply-to', replies[0]]).id,
  ]
  box.sql(`UPDATE messages SET reply_to = '${thread[3]}' WHERE id = '${root}'`)
  for (const id of thread)
    assert.deepEqual(
      ids(box.run(['read', 'a:b', '--thread', id]).messages),
      thread,
    )
  assert.equal(box.status().unread, 4)
  box.run(['delete', 'a:b', root])
  assert.deepEqual(ids(box.open().thread(thread[2])), thread.slice(1))
})

test('settling mail', async (t) => {
  const box = new Scratch(t)
  const [mine] = box.fill(1)
  const [theirs] = box.fill(1, { to: 'a:c' })
  const [ownBroadcast] = box.fill(1, { from: 'a:b', to: '*' })
  await t.test('is all or nothing, and only for a recipient', () => {
    for (const command of ['ack', 'archive', 'delete']) {
      for (const id of [theirs, ownBroadcast])
        assert.match(
          box.fail([command, 'a:b', mine, id]),
          /a:b is not a recipient/,
        )
      assert.match(
        box.fail([
          command,
          'a:b',
          mine,
          '00000000-0000-4000-8000-000000000000',
        ]),
        /^Message not found/,
      )
    }
    assert.equal(box.status().unacked, 1)
    assert.equal(box.status('a:c').unacked, 2)
  })
  const first = box.run(['ack', 'a:b', mine, mine.toUpperCase()])
  await t.test('counts an id once, in either case', () => {
    assert.equal(first.count, 1)
    assert.equal(box.status().unread, 0)
  })
  await t.test('a second time keeps the first time', () => {
    assert.deepEqual(box.run(['ack', 'a:b', mine]), first)
    assert.equal(box.run(['show', mine]).receipts[0].acked_at, first.acked_at)
  })
})

test('senders in three time zones are read in arrival order', (t) => {
  const box = new Scratch(t)
  const zones = ['XXX-14', 'UTC', 'XXX+12']
  for (const TZ of zones) box.run([...SEND.slice(0, -1), TZ], { env: { TZ } })
  assert.deepEqual(
    subjects(box.run(['watch', 'a:b', '--once']).messages),
    zones,
  )
  assert.deepEqual(subjects(box.run(['list', 'a:b'])), zones.toReversed())
  assert.deepEqual(subjects(box.run(['read', 'a:b']).messages), zones)
})

test('stored mail that a send would refuse', async (t) => {
  const box = new Scratch(t)
  const watch = box.start(['watch', 'a:b'])
  await box.armed('a:b')
  const id = box.insert({
    body: 'x'.repeat(9000),
    subject: '\x1b[2J\x9b',
    refs: '{oops',
    created: 'yesterday',
  })
  await t.test('ends a watch', async () => {
    assert.deepEqual(ids((await watch.answer()).messages), [id])
  })
  box.insert({ id: '-x; rm', body: Buffer.from([0xff]) })
  await t.test('is counted and listed', () => {
    assert.equal(box.status().unread, 2)
    assert.equal(box.run(['list', 'a:b']).length, 2)
  })
  await t.test('is shown with its raw refs', () => {
    const { refs, refs_raw } = box.run(['show', id])
    assert.deepEqual({ refs, refs_raw }, { refs: [], refs_raw: '{oops' })
  })
  await t.test('is read whole, with control characters escaped', () => {
    const { stdout } = box.exec(['read', 'a:b', '--limit', '1'])
    assert.ok(stdout.includes(String.raw`"\u001b[2J\u009b"`))
    assert.equal(JSON.parse(stdout).messages[0].body.length, 9000)
  })
  const { messages, next } = box.run(['read', 'a:b'])
  await t.test('has U+FFFD for bytes that are not UTF-8', () => {
    assert.equal(messages[0].body, '\ufffd')
  })
  await t.test('has its id quoted in the next step', POSIX, () => {
    assert.deepEqual(
      JSON.parse(box.shell(next[0].replace('agent-mail', '"$0"')).stdout)
        .message_ids,
      ['-x; rm'],
    )
  })
  await t.test('is read once even without an id', () => {
    box.insert({ id: null, recipient: '*' })
    assert.deepEqual(
      range(2).map(() => box.run(['read', 'a:b']).count),
      [1, 0],
    )
  })
  await t.test('is not taken for old by cleanup', () => {
    assert.equal(box.run(['cleanup', '--older-than', '1']).deleted_count, 0)
  })
})

test('a watch', async (t) => {
  const box = new Scratch(t)
  const watch = box.start(['watch', 'a:b', '--timeout-minutes', '5'])
  await box.armed('a:b')
  await t.test('makes its agent reachable', () => {
    const { reachable, next } = box.run(['read', 'a:b'])
    assert.deepEqual({ reachable, next }, { reachable: true, next: [] })
  })
  await t.test('gives up to 50 envelopes, and the next steps', async () => {
    box.fill(60)
    const { messages, ...woken } = await watch.answer()
    assert.deepEqual(Object.keys(messages[0]), [
      'id',
      'sender',
      'subject',
      'type',
      'created',
    ])
    const steps = commands('read a:b', 'ack a:b --all', 'watch a:b')
    assert.deepEqual(woken, {
      agent: 'a:b',
      note: NOTE,
      count: 50,
      remaining: 10,
      timeout: false,
      reachable: false,
      next: steps,
    })
  })
  await t.test('marks nothing, and is released', () => {
    assertHas(box.status(), { unread: 60, watch_state: 'released' })
  })
  await t.test('records why it ended', () => {
    assert.equal(box.run(['watch', 'a:c', '--once']).timeout, true)
    assert.deepEqual(
      box.sql('SELECT released_reason AS r FROM watch_sessions ORDER BY rowid'),
      [{ r: 'delivered' }, { r: 'timeout' }],
    )
  })
})

test('a signal or a closed stdout releases a watch', POSIX, async (t) => {
  const box = new Scratch(t)
  for (const args of [
    ['watch', 'a:b'],
    ['listen', 'a:b'],
    ['claim', 'a:b', '--wait'],
  ]) {
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP', null]) {
      const watch = box.start(args)
      await box.armed('a:b')
      if (signal) watch.kill(signal)
      else watch.stdout.destroy()
      assert.deepEqual(await watch.exited, [signal ? null : 1, signal])
      assert.equal(box.status().watch_state, 'released')
    }
  }
})
