'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch, assertHas, ids, subjects } = require('./support.js')

test('list', async (t) => {
  const box = new Scratch(t)
  const sent = [...box.fill(150), ...box.fill(100, { to: '*' })].toReversed()
  const list = (...flags) => box.run(['list', 'a:b', ...flags])
  await t.test('gives envelopes', () => {
    assert.deepEqual(Object.keys(list()[0]), [
      'id',
      'from',
      'to',
      'subject',
      'date',
      'read',
    ])
  })
  await t.test('gives the newest 50, and at most 200', () => {
    assert.deepEqual(ids(list()), sent.slice(0, 50))
    assert.deepEqual(ids(list('--limit', '500')), sent.slice(0, 200))
  })
  await t.test('starts at an offset', () => {
    assert.deepEqual(
      ids(list('--offset', '90', '--limit', '20')),
      sent.slice(90, 110),
    )
  })
  await t.test('can be empty', () => {
    assert.deepEqual(list('--limit', '0'), [])
    assert.deepEqual(list('--offset', '250'), [])
    assert.deepEqual(box.run(['list', 'a:a']), [])
  })
  await t.test('marks nothing', () => {
    assert.equal(box.status().unread, 250)
  })
})

test('--before pages without repeats or gaps while mail arrives and goes', (t) => {
  const box = new Scratch(t)
  const sent = [
    ...box.fill(9),
    ...box.fill(8, { to: '*' }),
    ...box.fill(9),
  ].toReversed()
  const seen = []
  for (let page = box.run(['list', 'a:b', '--limit', '5']); page.length > 0;) {
    seen.push(...ids(page))
    box.fill(2)
    box.run(['delete', 'a:b', seen.at(-1)])
    page = box.run([
      'list',
      'a:b',
      '--limit',
      '5',
      '--before',
      seen.at(-1).toUpperCase(),
    ])
  }
  assert.deepEqual(seen, sent)
})

test('where a message stands', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const [, , acked, archived, read] = box.fill(6)
  mail.releaseDelivery(mail.deliverNext('a:b').token, {
    fail: true,
    reason: 'no',
  })
  mail.deliverNext('a:b')
  mail.ack('a:b', [acked])
  mail.archive('a:b', [archived])
  assert.deepEqual(ids(mail.read('a:b', { limit: 1 }).messages), [read])
  const [broadcast] = box.fill(1, { to: '*' })
  const statuses = () =>
    box
      .run(['list', 'a:a', '--folder', 'sent'])
      .map((row) => row.delivery_status)
      .toReversed()
  await t.test('is in the sent folder', () => {
    assert.deepEqual(statuses(), [
      'failed',
      'in_progress',
      'acked',
      'archived',
      'read',
      'pending',
      'pending',
    ])
  })
  mail.read('a:c')
  mail.ack('a:d', [broadcast])
  await t.test('is read, for a broadcast that anyone has read', () => {
    assert.equal(statuses().at(-1), 'read')
  })
  await t.test('is all that a sent row adds to the envelope', () => {
    assert.deepEqual(
      Object.keys(box.run(['list', 'a:a', '--folder', 'sent'])[0]),
      ['id', 'from', 'to', 'subject', 'date', 'delivery_status'],
    )
  })
  await t.test('is given by show for each reader', () => {
    const shown = box.run(['show', broadcast])
    assert.deepEqual(Object.keys(shown), [
      'id',
      'from',
      'to',
      'subject',
      'body',
      'refs',
      'reply_to',
      'date',
      'receipts',
      'note',
    ])
    assert.deepEqual(
      shown.receipts.map(({ agent, status, acked_at }) => ({
        agent,
        status,
        isAcked: !!acked_at,
      })),
      [
        { agent: 'a:c', status: 'read', isAcked: false },
        { agent: 'a:d', status: 'acked', isAcked: true },
      ],
    )
  })
  await t.test('is explained by the failed folder', () => {
    const [{ presentations, reason }] = box.run([
      'list',
      'a:b',
      '--folder',
      'failed',
    ])
    assert.deepEqual(
      { presentations, reason },
      { presentations: 1, reason: 'no' },
    )
  })
})

test('archive and delete', async (t) => {
  const box = new Scratch(t)
  const [direct, broadcasts] = [box.fill(2), box.fill(2, { to: '*' })]
  const kept = [direct[0], broadcasts[1]]
  assert.deepEqual(box.run(['archive', 'a:b', ...kept]), {
    agent: 'a:b',
    count: 2,
    message_ids: kept,
  })
  box.run(['delete', 'a:b', direct[1], broadcasts[0]])
  await t.test('take mail out of the inbox and its counts', () => {
    assertHas(box.status(), { unread: 0, unacked: 0 })
    assert.equal(box.run(['read', 'a:b', '--all']).count, 0)
  })
  await t.test('keep only what is archived', () => {
    assert.deepEqual(
      ids(box.run(['list', 'a:b', '--folder', 'archive'])),
      kept.toReversed(),
    )
  })
  await t.test('leave a broadcast to the other agents', () => {
    assert.deepEqual(ids(box.run(['read', 'a:c']).messages), broadcasts)
  })
  await t.test('leave no deleted mail to show or acknowledge', () => {
    for (const args of [
      ['show', direct[1]],
      ['ack', 'a:b', broadcasts[0]],
    ])
      assert.match(box.fail(args), /^Message not found/)
  })
})

test('search takes plain words, never query syntax', (t) => {
  const box = new Scratch(t)
  const bodies = {
    hyphen: 'the foo-bar flag',
    path: 'see src/a.rs:12',
    quote: 'it said "don\'t',
    chinese: '请检查数据库迁移脚本',
    syntax: 'this AND that NEAR(x) col:y*',
    accent: 'Crème BRÛLÉE',
    symbols: 'a -> b 🚀',
    flag: 'push --force',
    apart: 'bar then foo, 迁 and 移',
  }
  box.open().sendMany(
    Object.entries(bodies).map(([subject, body]) => ({
      from: 'a:a',
      to: 'a:b',
      subject,
      body,
    })),
  )
  const queries = {
    'foo-bar': ['hyphen'],
    'foo bar': ['apart', 'hyphen'],
    'src/a.rs': ['path'],
    '"don\'t': ['quote'],
    迁移: ['chinese'],
    'NEAR(x) col:y*': ['syntax'],
    'flag OR push': [],
    'creme brûlée': ['accent'],
    '->': ['symbols'],
    '🚀': ['symbols'],
    '--force': ['flag'],
    '"': ['quote'],
    'HYPHEN flag': ['hyphen'],
    '%': [],
    "'; DROP TABLE messages; --": [],
  }
  for (const [text, found] of Object.entries(queries))
    assert.deepEqual(subjects(box.run(['search', text])), found, text)
  assert.equal(box.status().unread, 9)
})

test('search', async (t) => {
  const box = new Scratch(t)
  await t.test('finds nothing in a new mailbox', () => {
    assert.deepEqual(box.run(['search', 'needle']), [])
  })
  const old = box.insert({
    subject: 'needle',
    created: '2020-06-01T23:30:00-10:00',
  })
  const body = `${'hay '.repeat(200)}the\nNeedle ${'hay '.repeat(200)}`
  const [[mine], [broadcast]] = [
    box.fill(1, { body }),
    box.fill(1, { body, from: 'a:c', to: '*' }),
  ]
  const search = (...flags) => ids(box.run(['search', ...flags]))
  for (const [how, text] of Object.entries({
    'with words': ['needle'],
    'without words': [],
  })) {
    await t.test(`${how}, filters by sender and recipient`, () => {
      assert.deepEqual(search(...text, '--from', 'a:a'), [mine, old])
      assert.deepEqual(search(...text, '--to', '*'), [broadcast])
    })
    await t.test(`${how}, pages`, () => {
      assert.deepEqual(search(...text, '--limit', '1', '--before', broadcast), [
        mine,
      ])
    })
    await t.test(`${how}, filters by age, date or instant`, () => {
      for (const since of ['2h', '3d', '2021-01-01', '2020-06-02T09:31:00Z'])
        assert.deepEqual(search(...text, '--since', since), [broadcast, mine])
      assert.equal(search(...text, '--since', '2020-06-02T09:29:00Z').length, 3)
    })
  }
  await t.test('shows the words in a snippet', () => {
    const [hit] = box.run(['search', 'needle'])
    assert.deepEqual(Object.keys(hit), [
      'id',
      'from',
      'to',
      'subject',
      'date',
      'snippet',
    ])
    assert.match(hit.snippet, /^….{30,40}the Needle .{100,120}…$/)
  })
})

test('search warns when its text is spelt like a flag of ours, and still searches for it', (t) => {
  const box = new Scratch(t)
  box.fill(1, { body: 'use --unacked' })
  const [warned, meant, other] = [
    ['--unacked'],
    ['--', '--unacked'],
    ['--verbose'],
  ].map((words) => box.exec(['search', ...words]))
  assert.match(warned.stderr, /--unacked is a flag of read, not of search/)
  assert.equal(JSON.parse(warned.stdout).length, 1)
  assert.deepEqual(warned.stdout, meant.stdout)
  assert.equal(meant.stderr, '')
  assert.equal(other.stderr, '')
})
