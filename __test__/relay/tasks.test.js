'use strict'
// Tasks between a lead whose home is one machine and a worker whose home is another.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { assertHas, ids, subjects, until } = require('../support.js')
const { fleet, settled } = require('./support.js')

const [LEAD, WORKER] = ['app:lead', 'app:worker']
/** Makes the other machine one whose heartbeats stopped long ago. */
const SILENCE =
  "UPDATE machines SET version = '1', heard = 1, added = 1, roster_at = 1"

async function team(t) {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const [lead, worker] = [a.open(), b.open()]
  await Promise.all([
    lead.watch(LEAD, { timeoutMs: 200 }),
    worker.watch(WORKER, { timeoutMs: 200 }),
  ])
  await settled(a, b)
  assert.deepEqual([a.status(WORKER).home, b.status(LEAD).home], ['b', 'a'])
  const give = (subject, more) =>
    lead.send({ from: LEAD, to: WORKER, subject, task: true, ...more }).id

  /** Lets each machine look, the worker's first, and waits for whatever that raises to cross. */
  async function sync() {
    await settled(a, b)
    for (const mail of [worker, lead]) mail.tasks()
    await settled(a, b)
  }

  /** Both machines must give these states, oldest first. */
  async function agree(...states) {
    await sync()
    const on = (mail) =>
      mail
        .tasks({ all: true })
        .map((task) => task.state)
        .toReversed()
    assert.deepEqual(
      { lead: on(lead), worker: on(worker) },
      { lead: states, worker: states },
    )
  }

  return { a, b, lead, worker, give, sync, agree }
}

/** What a task's thread says of it on one machine. A notice that a relay brought names its machine. */
const reports = (mail, id) =>
  mail
    .thread(id)
    .slice(1)
    .map(({ outcome, notice, origin }) =>
      [outcome ? `reply ${outcome}` : notice, origin]
        .filter(Boolean)
        .join(' from '),
    )

test('a task, its deadline and its outcome cross, and end an ask', async (t) => {
  const { a, b, lead, worker, give, agree } = await team(t)
  const [done, failed] = [give('done', { due: '2h' }), give('failed')]
  await agree('pending', 'pending')
  assert.deepEqual(worker.show(done).task, lead.show(done).task)
  assert.equal(worker.read(WORKER).openTasks, 2)
  worker.send({ from: WORKER, replyTo: done, body: 'On it' })
  await agree('started', 'started')

  worker.finish(WORKER, done, { body: 'result' })
  worker.finish(WORKER, failed, { fail: true, body: 'why' })
  await agree('done', 'failed')
  assert.deepEqual(
    [reports(lead, done), reports(lead, failed)],
    [['b', 'reply done from b'], ['reply failed from b']],
  )

  const asking = lead.ask({
    from: LEAD,
    to: WORKER,
    subject: 'asked',
    task: true,
  })
  const {
    messages: [{ id }],
  } = await worker.watch(WORKER)
  worker.finish(WORKER, id, { body: 'answer' })
  const { state, reply } = await asking
  assert.deepEqual([state, reply.body], ['done', 'answer'])
  for (const machine of [a, b]) assert.equal(machine.run(['doctor']).ok, true)
})

test("a notice is raised once, on the sender's home, and wakes the sender there", async (t) => {
  const { a, b, lead, worker, give, agree } = await team(t)
  const outcomes = [
    ['done', (token) => worker.completeDelivery(token)],
    [
      'failed',
      (token) => worker.releaseDelivery(token, { fail: true, reason: 'broke' }),
    ],
  ]
  const hears = async (id, notice) => {
    await lead.watch(LEAD, { timeoutMs: 60_000 })
    assert.deepEqual(
      lead
        .read(LEAD)
        .messages.map((message) => [message.replyTo, message.notice]),
      [[id, notice]],
    )
  }
  const tasks = {}
  for (const [notice, settle] of outcomes) {
    tasks[notice] = give(notice)
    await b.has(tasks[notice])
    const hearing = hears(tasks[notice], notice)
    settle(worker.deliverNext(WORKER).token)
    await hearing
  }
  tasks.late = give('late', { due: '1s' })
  await hears(tasks.late, 'late')
  await agree('done', 'failed', 'pending')
  for (const [notice, id] of Object.entries(tasks))
    assert.deepEqual(
      [reports(lead, id), reports(worker, id)],
      [[notice], [`${notice} from a`]],
    )

  worker.retry(WORKER, [tasks.failed])
  await agree('done', 'started', 'pending')
  worker.completeDelivery(worker.deliverNext(WORKER).token, {
    reply: { body: 'At last' },
  })
  await agree('done', 'done', 'pending')
  assert.deepEqual(reports(lead, tasks.failed), ['failed', 'reply done from b'])
  for (const machine of [a, b]) assert.equal(machine.run(['doctor']).ok, true)
})

test('a cancellation crosses: unseen mail is never shown, and a recipient that has seen it is told', async (t) => {
  const { a, b, lead, worker, give, sync, agree } = await team(t)
  const unseen = [give('task'), give('message', { task: false })]
  await sync()
  for (const id of unseen) assert.equal(lead.cancel(LEAD, id).seen, false)
  await agree('cancelled')
  assert.deepEqual(
    [worker.read(WORKER), a.status(WORKER).unread, b.status(WORKER).unacked],
    [{ messages: [], remaining: 0 }, 0, 0],
  )

  const seen = [give('task'), give('message', { task: false })]
  await sync()
  assert.deepEqual(ids(worker.read(WORKER).messages), seen)
  await sync()
  for (const id of seen)
    assert.equal(lead.cancel(LEAD, id, { reason: 'New plan' }).seen, true)
  await agree('cancelled', 'cancelled')
  const told = worker.read(WORKER).messages
  assert.deepEqual(
    told.map((message) => [
      message.replyTo,
      message.notice,
      message.priority,
      /New plan/.test(message.body),
    ]),
    seen.map((id) => [id, 'cancelled', 'urgent', true]),
  )
  assert.throws(
    () => worker.finish(WORKER, seen[0]),
    /was cancelled by app:lead/,
  )
  for (const machine of [a, b]) assert.equal(machine.run(['doctor']).ok, true)
})

test('a message that is cancelled before it has left its machine is never shown', async (t) => {
  const { a, lead, worker, give, sync } = await team(t)
  await a.down()
  lead.cancel(LEAD, give('message', { task: false }))
  await a.up()
  await sync()
  assert.deepEqual(worker.read(WORKER).messages, [])
})

test('a cancellation stops a handler on the other machine', async (t) => {
  const { lead, worker, give, agree } = await team(t)
  const [id, stop] = [give('long'), new AbortController()]
  const handler = async (_, { signal }) => {
    lead.cancel(LEAD, id)
    await new Promise((resolve) => signal.addEventListener('abort', resolve))
    stop.abort()
  }
  await worker.consume(WORKER, handler, { signal: stop.signal })
  await agree('cancelled')
})

test('machines that were apart agree on one outcome', async (t) => {
  const { b, lead, worker, give, sync, agree } = await team(t)
  const [read, finished, completed, failed] = [
    'read',
    'finished',
    'completed',
    'failed',
  ].map((subject) => give(subject))
  await sync()
  await b.down()
  // The first claim holds the oldest task, so the others take the last two.
  worker.deliverNext(WORKER, { consumer: 'first' })
  worker.finish(WORKER, finished, { body: 'result' })
  worker.completeDelivery(worker.deliverNext(WORKER).token)
  worker.releaseDelivery(worker.deliverNext(WORKER).token, { fail: true })
  for (const id of [read, finished, completed, failed])
    assert.equal(lead.cancel(LEAD, id).seen, false)
  await b.up()
  // Work that was done stays done, and a worker that had begun is told to stop.
  await agree('cancelled', 'done', 'done', 'cancelled')
  assert.deepEqual(
    worker
      .read(WORKER)
      .messages.map((message) => [message.replyTo, message.notice]),
    [[read, 'cancelled']],
  )
  assert.deepEqual(
    lead
      .read(LEAD)
      .messages.map((message) => [
        message.replyTo,
        message.outcome ?? message.notice,
      ]),
    [
      [finished, 'done'],
      [completed, 'done'],
    ],
  )
})

test('priorities cross: urgent mail comes first, and fyi ends no watch', async (t) => {
  const { lead, worker, sync } = await team(t)
  const send = (priority) =>
    lead.send({ from: LEAD, to: WORKER, subject: priority, priority })
  send('fyi')
  await sync()
  assert.equal((await worker.watch(WORKER, { timeoutMs: 100 })).timeout, true)
  for (const priority of ['normal', 'urgent']) send(priority)
  await sync()
  const { messages } = worker.read(WORKER)
  assert.deepEqual(
    [subjects(messages), messages.map((message) => message.priority)],
    [
      ['urgent', 'fyi', 'normal'],
      ['urgent', 'fyi', undefined],
    ],
  )
})

test("a worker's progress crosses, and its machine's silence is the cause when it stops", async (t) => {
  const { a, b, lead, worker, give, sync } = await team(t)
  const id = give('s')
  await sync()
  worker.read(WORKER)
  await sync()
  a.pass(25)
  lead.tasks()
  const progress = () =>
    a.sql(`SELECT progress FROM agents WHERE name = '${WORKER}'`)[0].progress
  // Only a heartbeat tells of a call that changes no mail.
  const since = Date.now() - 60_000
  worker.reserve(WORKER, ['src'], { cwd: b.home })
  await until(() => progress() > since)
  await b.down('SIGKILL')
  a.sql(SILENCE)
  a.pass(29)
  assert.deepEqual(lead.read(LEAD).messages, [])
  a.pass(1)
  assertHas(lead.read(LEAD).messages[0], {
    replyTo: id,
    notice: 'quiet',
    cause: 'machine',
  })
})

test("the worker's machine tells the person of a stall if the lead's is silent", async (t) => {
  const { a, b, worker, give, sync } = await team(t)
  const id = give('s')
  await sync()
  await a.down('SIGKILL')
  b.sql(SILENCE)
  b.pass(30)
  assert.deepEqual(worker.read('app:human').messages, [])
  b.pass(10)
  const [escalation] = worker.read('app:human').messages
  assertHas(escalation, { replyTo: id, notice: 'escalated' })
  assert.match(escalation.body, /The machine of app:lead is silent/)
})

test('a task follows both its parties to their new names, on both machines', async (t) => {
  const { a, b, lead, worker, give, sync, agree } = await team(t)
  const id = give('s')
  await sync()
  worker.read(WORKER)
  for (const [machine, former, agent] of [
    [a, LEAD, 'app:boss'],
    [b, WORKER, 'app:parser'],
  ]) {
    const input = JSON.stringify({
      hook_event_name: 'SessionStart',
      session_id: 's',
      cwd: machine.home,
    })
    machine.run(['hook', 'claude', '--agent', former], { input })
    machine.run(['join', agent, '--session', 's'])
  }
  await agree('started')
  for (const mail of [lead, worker])
    assertHas(mail.show(id), { from: 'app:boss', to: 'app:parser' })
  worker.finish('app:parser', id, { body: 'result' })
  await agree('done')
  assert.equal(lead.read('app:boss').messages[0].outcome, 'done')
})

test('a cancellation that crosses a renaming still reaches the worker', async (t) => {
  const { b, lead, worker, give, sync, agree } = await team(t)
  const id = give('s')
  await sync()
  worker.read(WORKER)
  await sync()
  await b.down()
  const input = JSON.stringify({
    hook_event_name: 'SessionStart',
    session_id: 's',
    cwd: b.home,
  })
  b.run(['hook', 'claude', '--agent', WORKER], { input })
  b.run(['join', 'app:parser', '--session', 's'])
  lead.cancel(LEAD, id)
  await b.up()
  await agree('cancelled')
  assert.equal(worker.read('app:parser').messages[0].notice, 'cancelled')
})

test('a plan crosses, is stranded and mended, and releases its task once', async (t) => {
  const { lead, worker, give, agree } = await team(t)
  const first = give('first')
  const named = give('named', { after: [first] })
  const chosen = give('chosen', { after: [first], to: 'app:*', any: true })
  await agree('pending', 'waiting', 'waiting')
  assert.deepEqual(ids(worker.read(WORKER).messages), [first])
  worker.finish(WORKER, first, { fail: true, body: 'No' })
  await agree('failed', 'waiting', 'waiting')
  assert.deepEqual(
    lead.read(LEAD).messages.map(({ notice }) => notice),
    [undefined, 'stranded', 'stranded'],
  )

  const again = lead.reassign(LEAD, first, { to: WORKER, note: 'Try harder' })
  await agree('failed', 'waiting', 'waiting', 'pending')
  assert.equal(
    worker.read(WORKER).messages[0].reassignedFrom.note,
    'Try harder',
  )
  const listening = worker.watch(WORKER, { timeoutMs: 30_000 })
  const { reply } = worker.finish(WORKER, again.id)
  await listening
  await agree('failed', 'done', 'pending', 'pending')
  const { messages } = worker.read(WORKER)
  assert.deepEqual(ids(messages), [named, chosen])
  for (const { after } of messages) assertHas(after[0], { id: again.id, reply })
  await agree('failed', 'done', 'started', 'started')
  assert.deepEqual(
    lead.read(LEAD).messages.map(({ id }) => id),
    [reply],
  )
})
