'use strict'
// Handlers that pass work on, answer each other, or settle their own deliveries.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch, until, withToken } = require('./support.js')

/** Runs a handler for each address until the test ends, and gives all that is reported. */
function handle(t, box, handlers) {
  const [mail, stop, reports] = [box.open(), new AbortController(), []]
  t.mock.method(process.stderr, 'write', (line) => reports.push(line))
  const onError = (error) => reports.push(`onError: ${error.message}`)
  const running = Object.entries(handlers).map(([agent, handler]) =>
    mail.consume(agent, (...given) => handler(mail, ...given), {
      signal: stop.signal,
      onError,
    }),
  )
  const end = () => (stop.abort(), Promise.all(running))
  box.onEnd(end)
  return { mail, reports, end }
}

const passTo =
  (to) =>
  (_, { body }) => ({ reply: { to, body } })

test('handlers pass a message along a pipeline', async (t) => {
  const { mail, reports } = handle(t, new Scratch(t), {
    'p:a': passTo('p:b'),
    'p:b': passTo('p:c'),
  })
  mail.send({ from: 'p:lead', to: 'p:a', subject: 's', body: 'work' })
  await mail.watch('p:c')
  assert.deepEqual(
    mail
      .read('p:c')
      .messages.map(({ from, body, hops }) => ({ from, body, hops })),
    [{ from: 'p:b', body: 'work', hops: 2 }],
  )
  assert.deepEqual(reports, [])
})

test('an answer to a handler only completes, and says so', async (t) => {
  const { mail, reports } = handle(t, new Scratch(t), {
    'p:a': passTo(),
    'p:b': passTo(),
  })
  const { id } = mail.send({ from: 'p:a', to: 'p:b', subject: 's' })
  await until(() => reports.length)
  assert.match(
    reports[0],
    /completed, but no reply was sent: it would answer p:b's handler/,
  )
  assert.deepEqual(
    mail.thread(id).map((message) => mail.show(message.id).receipts[0].status),
    ['acked', 'acked'],
  )
})

test('handlers that answer everyone, or complete for themselves, do not go on for ever', async (t) => {
  const completing = (mail, _, { token }) =>
    mail.completeDelivery(token, { reply: { body: 'x' } })
  for (const [handler, most] of [
    [passTo('*'), 3],
    [completing, 2],
  ]) {
    const box = new Scratch(t)
    const { mail, end } = handle(t, box, {
      'p:a': handler,
      'p:b': handler,
      'p:c': handler,
    })
    const { id } = mail.send({ from: 'p:a', to: 'p:b', subject: 's' })
    await until(
      () =>
        mail.thread(id).length > 1 &&
        mail.status().every(({ unacked }) => unacked === 0),
    )
    await end()
    assert.ok(mail.thread(id).length <= most)
  }
})

test('a handler late in a chain cannot reply to a list', (t) => {
  const box = new Scratch(t)
  box.run(['send', '--from', 'p:lead', '--to', 'p:a', '--subject', 's'])
  const pass = (agent, to) =>
    box.exec([
      'consume',
      agent,
      '--drain',
      '--',
      ...withToken(['send', '--to', to]),
    ])
  pass('p:a', 'p:b')
  pass('p:b', 'p:c,p:d')
  const { stdout, stderr } = pass('p:c', 'p:e,p:f')
  assert.match(stdout + stderr, /could multiply without end/)
  assert.deepEqual(
    box
      .run(['status'])
      .filter(({ unread }) => unread)
      .map(({ agent }) => agent),
    ['p:d'],
  )
})

test('a ring of handlers stops after 16 hops, and says so, though an export lies between', async (t) => {
  const box = new Scratch(t)
  const { mail, reports } = handle(t, box, {
    'p:a': passTo('p:b'),
    'p:b': passTo('p:c'),
    'p:c': passTo('p:a'),
  })
  const { id } = mail.send({ from: 'p:lead', to: 'p:a', subject: 's' })
  await until(() => reports.length)
  assert.match(reports[0], /16 hops/)
  const copy = new Scratch(t)
  copy.run(['import', '-'], { input: box.exec(['export']).stdout })
  for (const thread of [mail.thread(id), copy.open().thread(id)]) {
    assert.equal(thread.length, 17)
    assert.equal(thread.at(-1).hops, 16)
  }
  box.sql('DELETE FROM messages')
  box.run(['status'])
  assert.deepEqual(box.sql('SELECT * FROM message_headers'), [])
})

test('a handler that settles its own delivery is not told of a lost lease', async (t) => {
  const handlers = {
    'p:release': (mail, _, { token }) =>
      void mail.releaseDelivery(token, { delayMs: 60_000 }),
    'p:fail': (mail, _, { token }) =>
      mail.releaseDelivery(token, { fail: true }),
    'p:complete': (mail, _, { token }) =>
      mail.completeDelivery(token, { reply: { body: 'done' } }),
  }
  const { mail, reports, end } = handle(t, new Scratch(t), handlers)
  const sent = mail.sendMany([
    { from: 'p:lead', to: Object.keys(handlers), subject: 's' },
  ])
  await until(() => sent.every(({ id }) => mail.show(id).receipts[0].readAt))
  await end()
  assert.deepEqual(
    sent.map(({ id }) => mail.show(id).receipts[0].status),
    ['pending', 'failed', 'acked'],
  )
  assert.deepEqual(
    reports.filter((line) => !/It is kept/.test(line)),
    [],
  )
  assert.equal(mail.list('p:lead').length, 1)
})

test("ask --complete on a handler's reply is refused, and completes nothing", (t) => {
  const box = new Scratch(t)
  box.fill(1)
  const consume = (agent, command) =>
    box.exec(['consume', agent, '--drain', '--', ...withToken([command])])
  consume('a:b', 'send')
  const { stderr } = consume('a:a', 'ask')
  assert.match(
    stderr,
    /Nothing was asked or completed: it would answer a:b's handler.*give --from, --to and --subject in place of --complete/,
  )
  assert.equal(box.status('a:a').unacked, 1)
})
