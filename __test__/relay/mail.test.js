'use strict'
// Mail, its state and homes, between machines that trust each other.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { ROOT, subjects, until } = require('../support.js')
const { Machine, Server, fleet, settled } = require('./support.js')

const PYTHON = {
  file: path.join(
    ROOT,
    '__test__/peers/python/agent-mail-cli-0.5.1/bin/agent-mail',
  ),
}
const states = (machine) =>
  machine.sql(
    'SELECT id, agent, folder, delivery, stamps, reason FROM messages JOIN copies USING (seq) ORDER BY id, agent',
  )

test('a watch, a thread and receipts work across machines, and refs name their machine', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const watch = b.start(['watch', 'app:worker'])
  await b.armed('app:worker')
  const asking = a.start([
    'ask',
    '--from',
    'app:lead',
    '--to',
    'app:worker',
    '--subject',
    'é',
    '--ref',
    '.',
  ])
  assert.equal((await watch.answer()).messages[0].origin, 'a')
  const [message] = b.run(['read', 'app:worker']).messages
  assert.deepEqual(
    [message.subject, message.origin, JSON.parse(message.refs)],
    ['é', 'a', [`a:${a.home}`]],
  )
  b.run([
    'send',
    '--from',
    'app:worker',
    '--reply-to',
    message.id,
    '--body',
    'done',
  ])
  const { reply } = await asking.answer()
  assert.deepEqual([reply.body, reply.origin], ['done', 'b'])

  await settled(a, b)
  const [here, there] = [a, b].map((machine) =>
    machine.run(['show', message.id]),
  )
  assert.deepEqual(
    [here.receipts, here.receipts[0].status, here.refs, 'origin' in here],
    [there.receipts, 'acked', [a.home], false],
  )
  assert.equal(b.open().list('app:worker')[0].origin, 'a')
  assert.deepEqual(
    a.run(['read', 'app:lead', '--thread', message.id, '--fields', 'origin'])
      .messages,
    [{ origin: null }, { origin: 'b' }],
  )
  assert.equal(a.status('app:worker').home, 'b')
  assert.ok(
    !(
      'warnings' in
      a.run([
        'send',
        '--from',
        'app:lead',
        '--to',
        'app:worker',
        '--subject',
        's',
      ])
    ),
  )
})

test('every state crosses, whoever writes it, and cleanup and import stay local', async (t) => {
  const [, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  const [archived, deleted] = [
    'archived',
    'deleted',
    'failed',
    'leased',
    'read',
  ].map((subject) => a.send(subject))
  const broadcast = a.send('all', '--to', '*')
  const { id: python } = a.run(
    ['send', '--from', 'app:old', '--to', 'app:older', '--subject', 'python'],
    PYTHON,
  )
  await b.has(python)
  const mail = b.open()
  mail.archive('app:worker', [archived])
  mail.delete('app:worker', [deleted])
  mail.releaseDelivery(mail.deliverNext('app:worker').token, {
    fail: true,
    reason: 'broke',
  })
  mail.deliverNext('app:worker')
  mail.read('app:worker')
  mail.delete('app:other', [broadcast])
  b.run(['ack', 'app:older', python], PYTHON)
  await settled(a, b, c)
  assert.deepEqual(
    a
      .run(['list', 'app:a', '--folder', 'sent'])
      .map((row) => row.delivery_status),
    ['read', 'read', 'in_progress', 'failed', 'archived'],
  )
  for (const machine of [a, c]) assert.deepEqual(states(machine), states(b))
  const roster = a
    .run(['who', '--all'])
    .filter((row) => row.home)
    .map(({ agent, state, home }) => `${agent} ${state} ${home}`)
  assert.deepEqual(
    roster.filter((row) => /worker|other/.test(row)),
    ['app:other unknown b', 'app:worker working b'],
  )
  assert.equal(c.run(['show', python]).receipts[0].status, 'acked')

  const line = {
    id: 'old',
    from: 'app:a',
    to: 'app:z',
    subject: 'imported',
    body: '',
    date: '2001-01-01T00:00:00Z',
  }
  a.run(['import', '-'], {
    input: `{"format":"agent-mail-export","version":1}\n${JSON.stringify(line)}`,
  })
  a.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
  assert.ok(a.run(['cleanup', '--older-than', '1']).deleted_count > 1)
  await settled(a, b, c)
  assert.deepEqual(c.subjects(), [
    'archived',
    'failed',
    'leased',
    'read',
    'all',
    'python',
  ])
  for (const machine of [a, b, c])
    assert.equal(machine.run(['doctor', '--fix']).ok, true)
})

test("a deletion takes the words out of the other machine's files too", async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const { id } = a.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    'app:worker',
    '--subject',
    's',
    '--body',
    'xxbodyword',
  ])
  const hasWords = (machine) =>
    ['', '-wal'].some((suffix) =>
      fs.readFileSync(machine.path + suffix).includes('xxbodyword'),
    )
  await settled(a, b)
  assert.deepEqual([a, b].map(hasWords), [true, true])
  b.run(['delete', 'app:worker', id])
  await until(() => !hasWords(a) && !hasWords(b))
})

test("only mail sent after init, within both machines' projects, crosses", async (t) => {
  const server = await Server.start(t)
  const a = new Machine(t, 'a', server.url)
  a.run(['relay', 'remove'])
  a.send('before')
  a.key = a.run([
    'relay',
    'init',
    '--name',
    'a',
    '--url',
    server.url,
    '--project',
    'app',
    'ours',
  ]).public_key
  const b = new Machine(t, 'b', server.url, '--project', 'app,theirs')
  await b.join(a)
  for (const to of ['apple:x', 'ours:x', 'theirs:x', '*'])
    a.send(to, '--to', to)
  a.run(['send', '--from', 'secret:x', '--to', '*', '--subject', 'secret'])
  for (const machine of [a, b])
    assert.equal(machine.run(['read', 'apple:x']).agent, 'apple:x')
  const last = a.send('after')
  for (const machine of [a, b]) await machine.up()
  await b.has(last)
  assert.deepEqual(b.subjects(), ['*', 'after'])
  const everything = new Machine(t, 'everything', server.url)
  await everything.join(a)
  await everything.up()
  await everything.has(last)
  assert.deepEqual(everything.subjects(), ['ours:x', '*', 'after'])
})

test('only the home delivers and settles, until the address is moved', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const [first, second] = [a.send('first'), a.send('second')]
  await b.has(second)
  const { token } = b.run(['claim', 'app:worker']).delivery
  await settled(a, b)
  const refused = [
    ['read'],
    ['watch'],
    ['watch', '--once'],
    ['listen'],
    ['claim'],
    ['claim', '--wait'],
    ['consume', '--', 'true'],
    ['ack', second],
    ['archive', second],
    ['delete', second],
    ['retry', '--all'],
  ]
  for (const [command, ...rest] of refused)
    assert.match(
      a.fail([command, 'app:worker', ...rest]),
      /home of app:worker is the machine b.*relay home app:worker$/,
      command,
    )
  assert.throws(() => a.open().read('app:worker'), { code: 'not_recipient' })
  assert.deepEqual(a.run(['read', 'app:worker', '--no-mark-read']).next, [])
  assert.match(
    a.run(['send', '--from', 'app:worker', '--reply-to', second]).warnings[0],
    /not acknowledged: app:worker's home is b/,
  )
  assert.deepEqual(
    a.run(['hook', 'claude', '--agent', 'app:worker'], {
      input: '{"hook_event_name":"Stop","session_id":"s"}',
    }),
    {},
  )
  assert.match(a.exec(['view']).stdout, /app:worker +working/)

  const listener = b.start(['listen', 'app:worker'])
  await listener.line()
  assert.deepEqual(a.run(['relay', 'home', 'app:worker']), {
    agent: 'app:worker',
    home: 'a',
    former: 'b',
  })
  assert.match((await listener.done()).stderr, /is the machine a/)
  assert.match(b.fail(['complete', token]), /is the machine a/)
  assert.match(a.fail(['ack', 'app:worker', first], 75), /lease/)
  assert.deepEqual(subjects(a.run(['read', 'app:worker']).messages), ['second'])
})

test('claims made apart are resolved the same way everywhere', async (t) => {
  const [server, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  await server.down()
  for (const machine of [c, a, b]) machine.run(['watch', 'app:early', '--once'])
  for (const machine of [c, b]) {
    machine.run(['read', 'app:tied'])
    machine.sql(
      "UPDATE relay_homes SET rank = -5 WHERE agent = 'app:tied'; UPDATE events SET change = json_replace(change, '$.rank', -5) WHERE agent = 'app:tied'",
    )
  }
  await server.up()
  await settled(a, b, c)
  const expected = [
    { agent: 'app:early', machine: 'c' },
    { agent: 'app:tied', machine: 'b' },
  ]
  for (const machine of [a, b, c])
    assert.deepEqual(
      machine.sql('SELECT agent, machine FROM relay_homes'),
      expected,
    )
})

test('after a move, the new home has the last word everywhere', async (t) => {
  const [, a, b, c] = await fleet(t, ['a', 'b', 'c'])
  const [contested, quiet] = [c.send('contested'), c.send('quiet')]
  await settled(a, b, c)
  await a.down()
  const mail = a.open()
  for (const _ of [contested, quiet])
    mail.releaseDelivery(mail.deliverNext('app:worker').token, { fail: true })
  b.run(['relay', 'home', 'app:worker'])
  b.run(['archive', 'app:worker', contested])
  await settled(b, c)
  await a.up()
  await settled(a, b, c)
  for (const machine of [a, b, c])
    assert.deepEqual(
      [contested, quiet].map(
        (id) => machine.run(['show', id]).receipts[0].status,
      ),
      ['archived', 'failed'],
    )
})

test('the Python tool cannot settle mail for a home elsewhere', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  b.run(['read', 'app:worker'])
  await settled(a, b)
  a.run(['ack', 'app:worker', a.send('task')], PYTHON)
  await settled(a, b)
  assert.equal(b.status('app:worker').unacked, 1)
})

test('a new machine learns homes that have left the stream, and has missed nothing', async (t) => {
  const [server, a] = await fleet(t, ['a', 'other'])
  a.run(['read', 'app:worker'])
  await a.drained()
  await server.stream(({ streams }) => streams.purge('AGENT_MAIL'))
  a.send('still in the stream')
  await a.drained()
  const b = new Machine(t, 'b', server.url)
  await b.join(a)
  await b.up()
  await until(() => b.status('app:worker')?.home === 'a')
  assert.equal(b.report().missed, undefined)
})

test('a mailbox that is restored or replaced gets back what it had lost, and is heard again', async (t) => {
  for (const isRestored of [true, false]) {
    const [, a, b] = await fleet(t, ['a', 'b'])
    await b.has(a.send('1'))
    const { path: copy } = a.run(['backup', 'copy.db'])
    a.send('2', '--ref', '.')
    a.run(['read', 'app:worker', '--ack'])
    await settled(a, b)
    await a.has(b.send('3'))
    await a.down('SIGTERM')
    if (isRestored) fs.renameSync(copy, a.path)
    else fs.rmSync(a.path)
    const after = a.send('4')
    await a.up()
    await b.has(after)
    await settled(a, b)
    assert.deepEqual(
      [a.subjects().toSorted(), b.subjects()],
      [
        ['1', '2', '3', '4'],
        ['1', '2', '3', '4'],
      ],
    )
    assert.deepEqual(states(a), states(b))
    assert.deepEqual(
      a.sql("SELECT refs, from_machine FROM messages WHERE subject = '2'"),
      [{ refs: `["${a.home}"]`, from_machine: null }],
    )
    assert.equal(b.report().missed, undefined)
  }
})

test('mail sent after a restore arrives though the clock has gone back, even if the stream has been emptied', async (t) => {
  for (const isPurged of [false, true]) {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    await a.down()
    const { path: copy } = a.run(['backup', 'copy.db'])
    const before = a.send('before')
    // The numbers that a clock an hour ahead would have given.
    a.sql('UPDATE events SET queued = queued + 3600000000')
    await a.up()
    await b.has(before)
    await a.down('SIGTERM')
    fs.renameSync(copy, a.path)
    if (isPurged)
      await server.stream(({ streams }) => streams.purge('AGENT_MAIL'))
    const after = a.send('after')
    await a.up()
    await b.has(after)
    assert.deepEqual(
      [b.subjects(), b.report().rejected.replay],
      [['before', 'after'], 0],
    )
  }
})

test('what is imported into a replaced mailbox is not published again', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('cleaned up'))
  b.sql('DELETE FROM messages')
  await a.down('SIGTERM')
  const input = a.exec(['export']).stdout
  fs.rmSync(a.path)
  a.run(['import', '-'], { input })
  await a.up()
  await b.has(a.send('new'))
  assert.deepEqual(b.subjects(), ['new'])
})

test('a machine keeps its place and its homes through a change of key', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  const id = b.send('task')
  b.run(['read', 'app:b'])
  await settled(a, b)
  await a.down('SIGTERM')
  a.run(['relay', 'remove'])
  a.run(['relay', 'init', '--name', 'a', '--url', server.url])
  b.run(['relay', 'untrust', 'a'])
  await until(
    () =>
      a.exec(['relay', 'join', b.run(['relay', 'invite']).invite]).status === 0,
  )
  a.run(['ack', 'app:worker', id])
  assert.match(a.fail(['read', 'app:b']), /is the machine b/)
  await a.up()
  await until(() => b.run(['show', id]).receipts[0].status === 'acked')
  assert.deepEqual([a.report().kept, b.report().missed], [0, undefined])
})
