'use strict'
// A random sequence in which a tool that knows nothing of tasks handles them beside this build, checked against
// a model. SEED picks another sequence, and STEPS its length.

const assert = require('node:assert/strict')
const { ids } = require('../support.js')

const LEAD = 'a:lead'
const WORKERS = ['a:one', 'a:two']
const STEPS = Number(process.env.STEPS ?? 250)

const isOpen = ({ state }) => state === 'pending' || state === 'started'

/** What must be true of one task. */
class Task {
  state = 'pending'
  /** Each outcome that its sender must hear of, as `reply done` or `notice failed`. */
  outcomes = []
  heard = []
  isHeld = false
  isDeleted = false
  /** It was cancelled unseen. */
  isHidden = false

  constructor({ id, to }) {
    Object.assign(this, { id, to })
  }

  start() {
    if (isOpen(this)) this.state = 'started'
  }

  settle(state, how) {
    if (!isOpen(this)) return
    Object.assign(this, { state, isHeld: false })
    if (how) this.outcomes.push(`${how} ${state}`)
  }

  vanish() {
    this.settle('failed', 'notice')
    this.isDeleted = true
  }
}

/** Each step gives a truthy value if it did something. `run` is the tool that takes it, and gives null for a refusal. */
function stepsOn(box, mail, tasks, pick) {
  const some = (suits = () => true) =>
    pick([...tasks.values()].filter((task) => !task.isDeleted && suits(task)))
  const shown = (id) => {
    const task = tasks.get(id)
    assert.ok(!task?.isHidden, `${id} was cancelled unseen, and is shown`)
    task?.start()
    return task
  }
  /** A step on a task that `suits`, if there is one. */
  const on = (suits, step) => (run) => {
    const task = some(suits)
    return task && step(task, run)
  }
  const isClaimed = (task) => task.token
  const isHeld = (task) => task.isHeld
  let consumers = 0
  return {
    give() {
      const receipt = mail.send({
        from: LEAD,
        to: pick(WORKERS),
        subject: 's',
        task: true,
        priority: pick(['normal', 'normal', 'urgent']),
      })
      return tasks.set(receipt.id, new Task(receipt))
    },
    finish: on(isOpen, (task) => {
      const fail = pick([true, false])
      task.settle(fail ? 'failed' : 'done', 'reply')
      return mail.finish(task.to, task.id, { fail, body: 'result' })
    }),
    cancel: on(isOpen, (task) => {
      task.isHidden = task.state === 'pending'
      task.settle('cancelled')
      assert.equal(mail.cancel(LEAD, task.id).seen, !task.isHidden)
      return true
    }),
    read: (run) =>
      ids(run('read', pick(WORKERS), '--limit', '2').messages).filter(shown)
        .length,
    ack: on(undefined, (task, run) => {
      if (!run('ack', task.to, task.id)) return false
      // In the file, acknowledging a message that a consumer holds is the same as completing it.
      if (task.isHeld) task.settle('done', 'notice')
      task.start()
      return true
    }),
    claim(run) {
      const { delivery } = run(
        'claim',
        pick(WORKERS),
        '--consumer',
        `c${consumers++}`,
      )
      const task = delivery && shown(delivery.message.id)
      return (
        task && Object.assign(task, { token: delivery.token, isHeld: true })
      )
    },
    complete: on(isClaimed, (task, run) => {
      const completed = run('complete', task.token)
      if (task.isHeld) assert.ok(completed)
      if (task.isHeld) task.settle('done', 'notice')
      return completed
    }),
    fail: on(isHeld, (task, run) => {
      task.settle('failed', 'notice')
      return run('release', task.token, '--fail')
    }),
    retry: on(
      (task) =>
        task.outcomes.at(-1) === 'notice failed' && task.state === 'failed',
      (task, run) => {
        if (!run('retry', task.to, task.id)) return false
        // A failure that is undone before this build has looked is no longer an outcome.
        const [{ told }] = box.sql(
          `SELECT count(*) AS told FROM messages WHERE reply_to = '${task.id}' AND recipient = '${LEAD}'`,
        )
        if (told < task.outcomes.length) task.outcomes.pop()
        return (task.state = 'started')
      },
    ),
    cleanup: on(undefined, (task, run) => {
      box.sql(
        `UPDATE messages SET created = '2001-01-01T00:00:00.000000+00:00' WHERE id = '${task.id}'`,
      )
      const { deleted_count } = run('cleanup', '--older-than', '1')
      const kept = ids(box.sql('SELECT id FROM messages'))
      const lost = [...tasks.values()].filter(
        (task) => !task.isDeleted && !kept.includes(task.id),
      )
      if (run.isOurs) assert.deepEqual(lost.filter(isOpen), [])
      for (const task of lost) task.vanish()
      return deleted_count
    }),
  }
}

/** The law: each task is in the state that the model gives it, and its sender has heard of each outcome once. */
function check(mail, tasks) {
  for (let messages; (messages = mail.read(LEAD).messages).length > 0;) {
    for (const { replyTo, outcome, notice } of messages)
      tasks
        .get(replyTo)
        .heard.push(outcome ? `reply ${outcome}` : `notice ${notice}`)
  }
  const all = [...tasks.values()]
  assert.deepEqual(
    all.map(({ id, heard }) => [id, heard]),
    all.map(({ id, outcomes }) => [id, outcomes]),
  )
  const listed = []
  for (
    let page;
    (page = mail.tasks({ all: true, before: listed.at(-1)?.id })).length > 0;
  )
    listed.push(...page)
  const states = (rows) => rows.map(({ id, state }) => `${id} ${state}`)
  assert.deepEqual(
    states(listed.toReversed()),
    states(all.filter((task) => !task.isDeleted)),
  )
}

/** `theirs` names the steps that the executable `other` can take. */
function playTasks(t, box, other, theirs) {
  const seed = Number(process.env.SEED ?? 1)
  let state = seed * 7919
  const pick = (list) =>
    list[
      Math.floor(
        ((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) *
          list.length,
      )
    ]
  const tool =
    (file) =>
    (...args) => {
      const { status, stdout, stderr } = box.exec(args, { file })
      if (status === 0) return JSON.parse(stdout)
      assert.doesNotMatch(JSON.parse(stderr).error, /sql|database|constraint/i)
      return null
    }
  const tools = {
    theirs: tool(other),
    ours: Object.assign(tool(box.exe), { isOurs: true }),
  }
  const [mail, tasks, log] = [box.open(), new Map(), []]
  const steps = {
    ...stepsOn(box, mail, tasks, pick),
    check: () => (check(mail, tasks), true),
  }
  const ours = [
    'give',
    'give',
    'give',
    'give',
    'finish',
    'cancel',
    'claim',
    'claim',
    'complete',
    'fail',
    'retry',
    'cleanup',
    'check',
  ]
  const choices = [
    ...ours.map((name) => ['ours', name]),
    ...[...theirs, ...theirs].map((name) => ['theirs', name]),
  ]
  const isUntried = () => theirs.some((name) => !log.includes(`theirs ${name}`))

  for (let step = 0; step < STEPS || isUntried(); step++) {
    assert.ok(step < STEPS + 2000, `Some step of ${theirs} never worked.`)
    const [who, name] = pick(choices)
    try {
      if (steps[name](tools[who])) log.push(`${who} ${name}`)
    } catch (error) {
      t.diagnostic(
        `SEED=${seed}, step ${step}: ${who} ${name}, after ${log.slice(-20).join(', ')}`,
      )
      throw error
    }
  }
  // Whatever the seed, the other tool deletes a task that is open.
  steps.give()
  const last = [...tasks.values()].at(-1)
  box.sql(
    `UPDATE messages SET created = '2001-01-01T00:00:00.000000+00:00' WHERE id = '${last.id}'`,
  )
  steps.cleanup(tools.theirs)
  check(mail, tasks)
  assert.deepEqual(last.heard, ['notice failed'])
  assert.equal(box.run(['doctor']).ok, true)
  t.diagnostic(
    `${tasks.size} tasks, ${log.filter((step) => step.startsWith('theirs')).length} changes by the other tool`,
  )
}

module.exports = { playTasks }
