'use strict'
// What a refused first command, `cleanup` and `delete` leave in the file.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { SEND, Scratch } = require('./support.js')

const UNKNOWN = '00000000-0000-4000-8000-000000000000'
const schema = (box) => box.sql('SELECT name, sql FROM sqlite_schema')

test('a refused first command leaves either no file or a whole mailbox', (t) => {
  const whole = new Scratch(t)
  whole.run(SEND)
  const commands = [
    [...SEND, '--reply-to', UNKNOWN],
    [...SEND, '--ref', 'gone'],
    ['ask', ...SEND.slice(1), '--reply-to', UNKNOWN],
    ...['ack', 'archive', 'delete'].map((command) => [command, 'a:b', UNKNOWN]),
    ['list', 'a:b', '--before', UNKNOWN],
    ['read', 'A:B'],
    ['cleanup'],
    ['export'],
    ['import', 'gone'],
  ]
  const created = commands.filter((args) => {
    const box = new Scratch(t)
    box.fail(args)
    if (!fs.existsSync(box.path)) return false
    assert.deepEqual(schema(box), schema(whole), args.join(' '))
    return true
  })
  assert.ok(created.includes(commands[0]))
})

/** How many rows of each table belong to a message. */
const rows = (box) =>
  box.sql(`SELECT (SELECT count(*) FROM broadcast_acks) AS acks, (SELECT count(*) FROM copies) AS copies,
    (SELECT count(*) FROM search) AS indexed, (SELECT total(n) FROM tally) AS counted`)[0]
const NONE = { acks: 0, copies: 0, indexed: 0, counted: 0 }

function withAck(box, columns) {
  const id = box.insert({ created: '2001-01-01T00:00:00Z', ...columns })
  box.sql(`INSERT INTO broadcast_acks VALUES ('${id}', 'a:b', 'then', NULL)`)
  assert.equal(box.run(['search', 's']).length, 1)
  return id
}

for (const recipient of ['a:b', '*']) {
  test(`no row outlives a message to ${recipient} that cleanup removes`, (t) => {
    const box = new Scratch(t)
    box.run(['status'])
    withAck(box, { recipient })
    assert.equal(
      box.run(['cleanup', '--older-than', '1', '--unread']).deleted_count,
      1,
    )
    assert.deepEqual(rows(box), NONE)
  })
}

test('no row outlives a message that delete removes', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  box.run(['delete', 'a:b', withAck(box)])
  assert.deepEqual(rows(box), NONE)
})

test('cleanup removes acknowledgements whose message is already gone, over several batches', (t) => {
  const box = new Scratch(t)
  const [kept] = box.fill(1, { to: '*' })
  box.sql(`WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 3500)
    INSERT INTO broadcast_acks SELECT iif(i <= 1200 OR i = 3000, '${kept}', 'gone'), 'c:' || i, 'then', NULL FROM n`)
  const acks = () =>
    box.sql(
      'SELECT message_id AS id, count(*) AS n FROM broadcast_acks GROUP BY 1 ORDER BY 2',
    )
  box.run(['cleanup', '--older-than', '1', '--dry-run'])
  assert.deepEqual(acks(), [
    { id: kept, n: 1201 },
    { id: 'gone', n: 2299 },
  ])
  assert.deepEqual(box.run(['cleanup', '--older-than', '1']), {
    deleted_count: 0,
  })
  assert.deepEqual(acks(), [{ id: kept, n: 1201 }])
})
