'use strict'
// Tasks among real processes. What all front ends share is in task-scenarios.js, and what needs a clock is in src/mailbox/tests/.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const { test } = require('node:test')
const { POSIX, Scratch, assertHas, range, until } = require('./support.js')

const TASK = { from: 'a:lead', to: 'a:w', subject: 's', task: true }
const ASK = [
  'ask',
  '--from',
  'a:lead',
  '--to',
  'a:w',
  '--subject',
  's',
  '--task',
]

const states = (mail) => mail.tasks({ all: true }).map((row) => row.state)
const hook = (box, agent, name) =>
  box.exec(['hook', 'claude', '--agent', agent], {
    input: JSON.stringify({
      hook_event_name: name,
      session_id: agent,
      cwd: box.home,
    }),
    env: { CLAUDE_PID: `${process.pid}` },
  }).stdout

test('sixteen processes that look at once raise a notice once', async (t) => {
  const box = new Scratch(t)
  box.open().send({ ...TASK, due: '0s' })
  await Promise.all(
    range(16).map((at) =>
      box.start(at % 2 ? ['tasks'] : ['watch', 'a:lead', '--once']).answer(),
    ),
  )
  assert.deepEqual(
    box.run(['read', 'a:lead']).messages.map((message) => message.notice),
    ['late'],
  )
})

test('of a simultaneous finish and cancel one wins, and the other is told', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  for (const _ of range(10)) {
    const { id } = mail.send(TASK)
    const unlock = await box.lock()
    const racers = [
      box.start(['finish', 'a:w', id]),
      box.start(['cancel', 'a:lead', id]),
    ]
    await unlock()
    const [finish, cancel] = await Promise.all(
      racers.map((racer) => racer.done()),
    )
    const { state } = mail.show(id).task
    assert.deepEqual(
      { finish: finish.status, cancel: cancel.status },
      state === 'done' ? { finish: 0, cancel: 1 } : { finish: 1, cancel: 0 },
    )
    assert.match(
      finish.stderr + cancel.stderr,
      state === 'done' ? /already done/ : /was cancelled/,
    )
  }
})

const ENDS_OF_ASK = {
  'an outcome': {
    end: (mail, id) => mail.finish('a:w', id, { body: 'Passed' }),
    state: 'done',
    from: 'a:w',
  },
  'a failed delivery': {
    end: (mail) =>
      mail.releaseDelivery(mail.deliverNext('a:w').token, { fail: true }),
    state: 'failed',
    notice: 'failed',
    from: 'agent-mail:postmaster',
  },
  'an urgent question': {
    end: (mail, id) =>
      mail.send({
        from: 'a:w',
        replyTo: id,
        body: 'Which?',
        priority: 'urgent',
      }),
    state: 'started',
    from: 'a:w',
  },
  'a retirement': {
    end: (mail) => mail.retire('a:w'),
    state: 'started',
    notice: 'gone',
    from: 'agent-mail:postmaster',
  },
  'a cancellation': {
    end: (mail, id) => mail.cancel('a:lead', id),
    state: 'cancelled',
  },
}

for (const [cause, { end, state, notice, from }] of Object.entries(
  ENDS_OF_ASK,
)) {
  for (const [frontEnd, ask] of Object.entries({
    CLI: (box) => box.start(ASK).answer(),
    TypeScript: (box) => box.open().ask(TASK),
  })) {
    test(`${frontEnd}: asking for a task waits past a reply, and ends on ${cause}`, async (t) => {
      const box = new Scratch(t)
      const [mail, asking] = [box.open(), ask(box)]
      const { id } = await until(() => mail.read('a:w').messages[0])
      mail.send({ from: 'a:w', replyTo: id, body: 'On it', ack: false })
      mail.send({
        from: 'a:w',
        to: '*',
        subject: 's',
        body: 'To all',
        priority: 'urgent',
      })
      end(mail, id)
      const answer = await asking
      assertHas(answer, { state, notice, timeout: false })
      assert.equal(answer.reply?.from, from)
      assert.deepEqual(
        mail.read('a:lead').messages.map((message) => message.body),
        ['To all', 'On it'],
      )
    })
  }
}

test('ask --task gives the state when it times out', async (t) => {
  const box = new Scratch(t)
  for (const { id: _, ...rest } of [
    box.run([...ASK, '--timeout-minutes', '0']),
    await box.open().ask(TASK, { timeoutMs: 0 }),
  ]) {
    assert.deepEqual(rest, { reply: null, timeout: true, state: 'pending' })
  }
})

test("a handler's signal aborts when its task is cancelled, and its outcome is dropped", async (t) => {
  const box = new Scratch(t)
  const [mail, stop, seen, errors] = [box.open(), new AbortController(), [], []]
  const { id } = mail.send(TASK)
  const handler = async (message, delivery) => {
    seen.push(message.notice ?? message.id)
    if (message.notice) return stop.abort() ?? { reply: { body: 'Thanks' } }
    const aborted = once(delivery.signal, 'abort')
    box.run(['cancel', 'a:lead', id])
    await aborted
    delivery.signal.throwIfAborted()
  }
  await mail.consume('a:w', handler, {
    signal: stop.signal,
    onError: (error) => errors.push(error),
  })
  assert.deepEqual({ seen, errors }, { seen: [id, 'cancelled'], errors: [] })
  assert.deepEqual(states(mail), ['cancelled'])
  assert.deepEqual(mail.list('a:w', { folder: 'sent' }), [])
})

test('a handler may finish its task itself, and a handler that gave a task gets its result', async (t) => {
  const box = new Scratch(t)
  const [mail, errors] = [box.open(), []]
  const drain = (agent, handler) =>
    mail.consume(agent, handler, {
      timeoutMs: 0,
      onError: (error) => errors.push(error),
    })
  mail.send(TASK)
  await drain('a:w', ({ id }) =>
    mail.finish('a:w', id, { fail: true, body: 'No branch' }),
  )
  await drain('a:lead', () => ({ reply: { to: 'a:x', task: true } }))
  await drain('a:x', () => ({ reply: { body: 'Passed' } }))
  assert.deepEqual(states(mail), ['done', 'failed'])
  assert.deepEqual(errors, [])
  assert.deepEqual(
    mail
      .read('a:lead')
      .messages.map(({ body, outcome }) => ({ body, outcome })),
    [{ body: 'Passed', outcome: 'done' }],
  )
})

test(
  "consume's command gets SIGTERM when its task is cancelled",
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const mail = box.open()
    const { id } = mail.send(TASK)
    const consumer = box.start([
      'consume',
      'a:w',
      '--drain',
      '--',
      'sh',
      '-c',
      'grep -q \'"notice"\' || exec sleep 200',
    ])
    await until(() => states(mail)[0] === 'started')
    mail.cancel('a:lead', id)
    assert.deepEqual(await consumer.answer(), {
      agent: 'a:w',
      completed: 1,
      released: 0,
      failed: 0,
      cancelled: 1,
    })
  },
)

test('any prefers an idle agent to a working one, and that to an unknown one, and else lists the states', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  for (const [agent, events] of [
    ['a:away', []],
    ['a:gone', ['SessionEnd']],
    ['a:working', ['UserPromptSubmit']],
  ]) {
    for (const event of ['SessionStart', ...events]) hook(box, agent, event)
  }
  mail.join('a:unknown')
  box.start(['listen', 'a:idle'])
  await box.armed('a:idle')
  for (const expected of ['a:idle', 'a:working', 'a:unknown']) {
    for (const _ of range(2))
      assert.equal(mail.send({ ...TASK, to: 'a:*', any: true }).to, expected)
    mail.retire(expected)
  }
  assert.throws(
    () => mail.send({ ...TASK, to: 'a:away,a:gone,a:idle', any: true }),
    /a:away is away, a:gone is gone, a:idle is retired/,
  )
})

test('hooks count open tasks, remind of a started one once, and repeat none of its text', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  mail.send({ ...TASK, subject: 'SECRET', priority: 'urgent' })
  const said = [
    hook(box, 'a:w', 'SessionStart'),
    hook(box, 'a:w', 'PostToolUse'),
  ]
  mail.read('a:w')
  said.push(hook(box, 'a:w', 'Stop'), hook(box, 'a:w', 'Stop'))
  const expected = [
    /1 open task/,
    /1 unread message for a:w \(1 task; 1 urgent\)/,
    /1 started task.*tasks --to a:w.*finish a:w ID/,
    /^\{\}\s*$/,
  ]
  said.forEach((text, at) => assert.match(text, expected[at]))
  assert.doesNotMatch(said.join(), /SECRET/)
})

test('a claim of tasks', async (t) => {
  const box = new Scratch(t)
  const [, urgent] = box
    .open()
    .sendMany([TASK, { ...TASK, priority: 'urgent' }])
  const { delivery, next, hint } = box.run(['claim', 'a:w'])
  await t.test('gives the urgent one first, and starts it', () => {
    assert.equal(delivery.message.id, urgent.id)
    assert.equal(delivery.message.task.state, 'started')
  })
  await t.test('suggests finish, and no step that would make it done', () => {
    assert.deepEqual(next, [])
    assert.ok(hint.includes(`finish a:w ${urgent.id}`))
  })
  await t.test('can be finished with a body from a file', () => {
    assert.equal(
      box.run(
        [
          'finish',
          urgent.id,
          '--body-file',
          box.write('result.txt', '\ufeffPassed'),
        ],
        { env: { AGENT_MAIL_AGENT: 'a:w' } },
      ).state,
      'done',
    )
    assert.equal(
      box.run(['read', 'a:lead', '--fields', 'body,outcome']).messages[0].body,
      'Passed',
    )
  })
})

/** Makes a task in every state, with every kind of notice that needs no clock. */
function populate(mail) {
  const [done, failed, seen, hidden, late] = [
    'a:w',
    'a:x',
    'a:y',
    'a:z',
    'a:v',
  ].map((to) => mail.send({ ...TASK, to, due: to === 'a:v' ? '0s' : '1h' }).id)
  mail.finish('a:w', done, { body: 'Passed' })
  mail.releaseDelivery(mail.deliverNext('a:x').token, { fail: true })
  mail.read('a:y')
  for (const id of [seen, hidden]) mail.cancel('a:lead', id)
  mail.sendMany([
    { ...TASK, task: false, to: 'a:w,a:x' },
    { ...TASK, to: 'a:w,a:x', priority: 'urgent' },
  ])
  return { done, failed, late }
}

const picture = (mail) => ({
  tasks: mail
    .tasks({ all: true })
    .map((row) => ({ ...row, agentState: undefined })),
  inboxes: ['a:lead', 'a:w', 'a:x', 'a:y', 'a:z'].map((agent) =>
    mail.read(agent, { all: true, markRead: false }),
  ),
})

test('export, import and backup keep tasks, and what has been said of them', (t) => {
  const [box, imported] = [new Scratch(t), new Scratch(t)]
  const mail = box.open()
  const { done } = populate(mail)
  const before = picture(mail)
  imported.run([
    'import',
    imported.write('mail.jsonl', box.exec(['export']).stdout),
  ])
  box.run(['backup', 'copy.db'])
  for (const copy of [
    imported.open(),
    box.open({ path: `${box.home}/copy.db` }),
  ]) {
    assert.deepEqual(picture(copy), before)
    assert.deepEqual(copy.finish('a:w', done), mail.finish('a:w', done))
  }
})

test('cleanup spares an open task', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const { late } = populate(mail)
  mail.ack('a:v', [late])
  const open = mail.tasks().map((row) => row.id)
  box.sql("UPDATE messages SET created = '2020-01-01T00:00:00.000000+00:00'")
  assert.ok(mail.cleanup({ olderThanDays: 1 }).deletedCount > 0)
  assert.deepEqual(
    mail.tasks().map((row) => row.id),
    open,
  )
  assert.equal(open.length, 3)
})

test('doctor finds tasks that nobody will do, and rebuilds lost records of tasks', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  populate(mail)
  mail.retire('a:v')
  const findings = (...flags) =>
    JSON.parse(box.exec(['doctor', ...flags]).stdout).findings.filter(
      (finding) => finding.check.includes('tasks'),
    )
  assert.deepEqual(
    findings().map((finding) => finding.problem),
    ['1 open task waits for a:v, which is retired.'],
  )
  // The time at which a task ended is rebuilt from its thread, and so can be a moment off.
  const untimed = ({ tasks, inboxes }) => ({
    inboxes,
    tasks: tasks.map((task) => ({ ...task, endedAt: 'endedAt' in task })),
  })
  const before = untimed(picture(mail))
  box.sql('DELETE FROM tasks')

  assert.deepEqual(
    findings().map((finding) => finding.severity),
    ['error'],
  )
  assert.deepEqual(
    findings('--fix').map((finding) => finding.check),
    ['stranded_tasks'],
  )
  assert.deepEqual(untimed(picture(mail)), before)
})

test('finish tells a worker whose watch has ended to watch again', (t) => {
  const box = new Scratch(t)
  const { id } = box.open().send(TASK)
  box.run(['watch', 'a:w'])
  assert.deepEqual(box.run(['finish', 'a:w', id]).next, [
    'agent-mail watch a:w',
  ])
})
