'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { Mailbox, MailError } = require('..')
const { Link } = require('../lib/native.js')
const { SEND, Scratch, assertHas, ids, range, until } = require('./support.js')

const DRAFT = { from: 'a:a', to: 'a:b', subject: 's' }

test('the API and the command line share', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const { id } = mail.send({ ...DRAFT, body: 'b', refs: [box.home] })
  await t.test('a message', () => {
    const {
      receipts: _,
      note: _note,
      reply_to: replyTo,
      ...shown
    } = box.run(['show', id])
    assert.deepEqual(mail.read('a:b'), {
      messages: [{ ...shown, replyTo }],
      remaining: 0,
    })
  })
  await t.test('what is read and unread', () => {
    box.run(SEND)
    assert.deepEqual(mail.ack('a:b', 'all'), {
      ids: [id],
      skippedUnread: 1,
      skippedBusy: 0,
    })
  })
  await t.test('the rows of a list', () => {
    assert.deepEqual(mail.list('a:b'), box.run(['list', 'a:b']))
  })
  await t.test('what a search finds', () => {
    assert.deepEqual(
      ids(
        mail.search({
          since: new Date(0),
          limit: 1,
          before: mail.search('s')[0].id,
        }),
      ),
      [id],
    )
  })
  await t.test('one file', () => {
    assertHas(mail.storage(), { path: box.path, messages: 2 })
  })
  const refusals = [
    ['not_recipient', () => mail.ack('a:c', [id]), ['ack', 'a:c', id]],
    ['invalid_input', () => mail.read('A:b'), ['read', 'A:b']],
    [
      'not_found',
      () => mail.show(id.replace(/^.{8}/, '00000000')),
      ['show', id.replace(/^.{8}/, '00000000')],
    ],
    [
      'stale_delivery',
      () => mail.completeDelivery('t1-000000000000'),
      ['complete', 't1-000000000000'],
    ],
    [
      'replay',
      () => [1, 2].map((n) => mail.send({ ...DRAFT, key: 'k', body: `${n}` })),
      [...SEND, '--key', 'k'],
    ],
  ]
  for (const [code, call, args] of refusals) {
    await t.test(`the error ${code}`, () => {
      assert.throws(call, MailError)
      assert.throws(call, {
        name: 'MailError',
        code,
        retryable: false,
        message: box.fail(args).replaceAll(/`agent-mail (\w+)`/g, '$1()'),
      })
    })
  }
})

test('sendMany sends every draft or none', (t) => {
  const mail = new Scratch(t).open()
  for (const bad of [{ to: 'nobody:*' }, { body: 'x'.repeat(2001) }]) {
    assert.throws(() => mail.sendMany([DRAFT, { ...DRAFT, ...bad }]), {
      code: 'invalid_input',
      message: /drafts\[1\]/,
    })
  }
  assert.deepEqual(mail.status(), [])
  assert.deepEqual(mail.sendMany([]), [])
  assert.deepEqual(
    mail
      .sendMany([DRAFT, { ...DRAFT, to: ['a:c', 'a:d'] }])
      .map((receipt) => receipt.to),
    ['a:b', 'a:c', 'a:d'],
  )
})

test('a wrong type or an unknown option is refused before any work', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const cyclic = {}
  cyclic.body = cyclic
  const wrong = [
    { boddy: 'x' },
    { body: 1 },
    { body: () => {} },
    { body: 1n },
    { body: new Date() },
    { body: '\ud83d' },
    { refs: 'a' },
    cyclic,
  ]
  const calls = [
    ...[...wrong, { to: ['a:b', 'a:c'] }, { to: 1 }, { from: undefined }].map(
      (change) => () => mail.send({ ...DRAFT, ...change }),
    ),
    ...[-1, 1.5, NaN, '1'].map((limit) => () => mail.list('a:b', { limit })),
    () => mail.send(),
    () => mail.send([]),
    () => mail.sendMany(DRAFT),
    () => mail.sendMany([['a:a', 'a:b', 's']]),
    () => mail.read(),
    () => mail.read('a:b', null),
    () => mail.ack('a:b', 'some'),
    () => mail.archive('a:b', 'all'),
    () => mail.cleanup({}),
    () => mail.search(new Map()),
    () => mail.search({ since: new Date(NaN) }),
    () => mail.deliverNext('a:b', { leaseMs: 0 }),
    () => mail.listen('a:b', { since: 1 }),
    () => new Mailbox(box.path),
    () => new Mailbox({ path: '' }),
    () => box.open({ durability: 'none' }),
    () => box.open({ timeout: 1 }),
  ]
  for (const call of calls)
    assert.throws(call, { code: 'invalid_input' }, `${call}`)
  const waits = [
    mail.watch('a:b', { timeout: 1 }),
    mail.watch('a:b', { signal: {} }),
    mail.ask(DRAFT, { timeoutMs: -1 }),
    mail.ask({ ...DRAFT, to: '*' }),
  ]
  waits.push(
    mail.consume('a:b'),
    mail.consume('a:b', () => {}, { concurrency: 0 }),
    mail.consume('B', () => {}),
  )
  await Promise.all(
    waits.map((wait) => assert.rejects(wait, { code: 'invalid_input' })),
  )
  assert.deepEqual(mail.status(), [])
})

test('a panic becomes an exception, and the mailbox goes on working', async (t) => {
  const box = new Scratch(t)
  const link = new Link({ path: box.path })
  // The addon panics when asked for a call that it does not have.
  assert.throws(() => link.call('nothing', {}), {
    code: 'internal',
    message: /no call is named nothing/,
  })
  assert.deepEqual(link.call('status', { filter: {} }), [])
  link.close()
})

test('every kind of wait ends', async (t) => {
  const box = new Scratch(t)
  const drain = async (arrivals) => {
    for await (const arrival of arrivals) assert.fail(arrival.id)
  }
  const start = (mail, options) =>
    Promise.allSettled([
      mail.watch('a:c', options),
      mail.ask(DRAFT, options),
      drain(mail.listen('a:c', options)),
      mail.consume('a:c', assert.fail, options),
    ])
  const outcomes = async (waits) => {
    const [watch, ask, listen, consume] = (await waits).map(
      ({ value, reason }) => value?.timeout ?? reason?.code ?? reason,
    )
    return { watch, ask, listen, consume }
  }
  /** Only watch and ask say why they ended. */
  const endedBy = (cause) => ({
    watch: cause,
    ask: cause,
    listen: undefined,
    consume: undefined,
  })
  const mail = box.open()
  await t.test('at its timeout', async () => {
    assert.deepEqual(
      await outcomes(start(mail, { timeoutMs: 20 })),
      endedBy(true),
    )
  })
  await t.test(
    'at once if already aborted, and then ask sends nothing',
    async () => {
      assert.deepEqual(
        await outcomes(start(mail, { signal: AbortSignal.abort('early') })),
        endedBy('early'),
      )
      assert.equal(mail.list('a:b').length, 1)
    },
  )
  await t.test('on an abort, and releases its watch', async () => {
    const stop = new AbortController()
    const aborted = start(mail, { signal: stop.signal })
    await box.armed('a:c')
    stop.abort('enough')
    assert.deepEqual(await outcomes(aborted), endedBy('enough'))
    assert.equal(box.status('a:c').watch_state, 'released')
  })
  await t.test('on close(), and releases its watch', async () => {
    const closed = start(mail)
    await box.armed('a:c')
    mail[Symbol.dispose]()
    mail.close()
    assert.deepEqual(await outcomes(closed), endedBy('closed'))
    assert.equal(box.status('a:c').watch_state, 'released')
    assert.throws(() => mail.status(), { code: 'closed' })
  })
})

for (const ending of ['abort', 'close']) {
  test(`200 waits share one bell, leave fs and timers free, and let the process exit on ${ending}`, async (t) => {
    const box = new Scratch(t)
    const waiter = async ({ Mailbox }, ending) => {
      const fs = require('node:fs')
      const [mail, stop] = [new Mailbox(), new AbortController()]
      const waits = Array.from({ length: 200 }, (_, at) =>
        mail.watch(`w:${at}`, { signal: stop.signal }).catch(() => 'ended'),
      )
      await Promise.all(Array.from({ length: 50 }, () => fs.promises.stat('.')))
      await new Promise((resolve) => setTimeout(resolve, 10))
      console.log(
        JSON.stringify(
          fs
            .readdirSync('mail.db-wake')
            .filter((name) => name.endsWith('.bell')).length,
        ),
      )
      console.log(JSON.stringify((await Promise.race(waits)).messages[0].to))
      if (ending === 'abort') stop.abort()
      else mail.close()
      console.log(
        (await Promise.all(waits)).filter((outcome) => outcome === 'ended')
          .length,
      )
    }
    const child = box.node(waiter, ending)
    assert.equal(await child.json(), process.platform === 'win32' ? 0 : 1)
    box.fill(1, { to: 'w:123' })
    assert.deepEqual(await child.done(), {
      status: 0,
      signal: null,
      stdout: '"w:123"\n199\n',
      stderr: '',
    })
    assert.deepEqual(
      box.sql(
        "SELECT count(*) AS n FROM watch_sessions WHERE state = 'released'",
      ),
      [{ n: 200 }],
    )
  })
}

test('waits leave the event loop free while the mailbox is locked', async (t) => {
  const box = new Scratch(t)
  const mail = box.open({ busyTimeoutMs: 600_000 })
  const unlock = await box.lock()
  const stop = new AbortController()
  const worker = mail.consume('a:b', () => ({ reply: { body: 'at last' } }), {
    signal: stop.signal,
  })
  const asked = mail.ask(DRAFT)
  // Only this event loop can release the lock.
  await new Promise((resolve) => setTimeout(resolve, 50))
  await unlock()
  assert.equal((await asked).reply.body, 'at last')
  stop.abort()
  await worker
})

test('process.exit() releases watches and leaves one whole file', async (t) => {
  const box = new Scratch(t)
  const script = ({ Mailbox }) => {
    const mail = new Mailbox()
    mail.send({ from: 'a:a', to: 'a:b', subject: 's' })
    void mail.watch('a:c')
    process.exit(0)
  }
  await box.node(script).done()
  assert.ok(!fs.existsSync(`${box.path}-wal`))
  assert.equal(box.status().unread, 1)
  assert.equal(box.status('a:c').watch_state, 'released')
})

test('listen starts where it was called, and releases its watch when the loop is left', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  mail.send(DRAFT)
  const arrivals = mail.listen('a:b', { since: 'now' })
  const [sent, heard] = [box.fill(2), []]
  for await (const { id } of arrivals) if (heard.push(id) === 2) break
  assert.deepEqual(heard, sent)
  assert.equal(box.status().watch_state, 'released')
  const idle = mail.listen('a:c')
  assert.deepEqual(
    (await Promise.all([idle.next(), idle.return()])).map((step) => step.done),
    [true, true],
  )
})

test('consume runs as many handlers as asked, and settles them even after close()', async (t) => {
  const box = new Scratch(t)
  const sent = box.fill(5)
  const [mail, running] = [box.open(), []]
  const pool = mail.consume(
    'a:b',
    ({ id }) => new Promise((finish) => running.push({ id, finish })),
    { concurrency: 3, leaseMs: 600 },
  )
  await until(() => running.length === 3)
  const due = () => box.sql('SELECT min(due) AS due FROM copies')[0].due
  const first = due()
  await until(() => due() > first)
  assert.deepEqual(ids(running), sent.slice(0, 3))
  assert.equal(box.status().unread, 2)
  mail.close()
  for (const { finish } of running) finish({ reply: { body: 'late' } })
  await pool
  assert.equal(box.status().unacked, 2)
  assert.equal(box.status('a:a').unread, 3)
})

test('consume releases on a throw, and fails an invalid reply at once', async (t) => {
  const box = new Scratch(t)
  const [thrown, long, mistyped] = box.fill(3)
  const [mail, stop, errors, failures] = [
    box.open(),
    new AbortController(),
    [],
    [],
  ]
  const log = t.mock.method(process.stderr, 'write', () => true)
  const handler = ({ id }, { presentation }) => {
    if (id === thrown && presentation === 1) throw new Error('boom')
    if (id === thrown) return stop.abort()
    return { reply: id === long ? { body: 'x'.repeat(2001) } : 'Done' }
  }
  const onError = (error, { id }) =>
    errors.push([id, error.code ?? error.message])
  await mail.consume('a:b', handler, {
    signal: stop.signal,
    onError,
    onFailed: (failure) => failures.push(failure),
  })
  assert.deepEqual(errors, [
    [thrown, 'boom'],
    [long, 'invalid_input'],
    [mistyped, 'invalid_input'],
  ])
  assert.deepEqual(ids(failures), [long, mistyped])
  assert.equal(failures[0].presentations, 1)
  assert.equal(log.mock.callCount(), 2)
  assert.equal(mail.show(thrown).receipts[0].status, 'acked')
  assert.deepEqual(mail.list('a:a'), [])
})

test("two handlers do not answer each other's replies", async (t) => {
  const box = new Scratch(t)
  const [mails, stop, handled] = [
    range(2).map(() => box.open()),
    new AbortController(),
    [],
  ]
  const workers = ['a:a', 'a:b'].map((agent, at) =>
    mails[at].consume(
      agent,
      ({ to }) => (handled.push(to), { reply: { body: 'pong' } }),
      { signal: stop.signal },
    ),
  )
  mails[0].send(DRAFT)
  await until(() => handled.length >= 2)
  stop.abort()
  await Promise.all(workers)
  assert.deepEqual(handled, ['a:b', 'a:a'])
  assert.equal(mails[0].storage().messages, 2)
  assert.equal(box.status('a:a').unacked, 0)
})
