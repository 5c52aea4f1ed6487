'use strict'
// What tasks cost: a long history of them, and a wait with many open.

const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const { once } = require('node:events')
const fs = require('node:fs')
const path = require('node:path')
const { Mailbox } = require('..')
const { atRest } = require('./idle.js')
const {
  BODY,
  DRAFT,
  LEAD,
  SCRATCH,
  answer,
  compared,
  figure,
  medians,
  newMailbox,
  numbered,
  ours,
  run,
  sendArgs,
  start,
  time,
} = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

const WORKERS = numbered('app:', 50)
const FEW = 1000
const MANY = 100_000
const OPEN = 10_000
/** Long enough to cover several of a wait's checks on the workers. */
const WAIT_SECONDS = 60

/** @type {(tool: Tool, to: string) => string} */
const giveTask = (tool, to) => answer(tool(...sendArgs(to), '--task')).id

/**
 * Adds `count` open tasks, which go to the workers in turn.
 * @param {string} file
 * @param {number} count
 */
function withOpenTasks(file, count) {
  const mail = new Mailbox({ path: file })
  for (let sent = 0; sent < count; sent += WORKERS.length)
    mail.sendMany(
      WORKERS.map((to) => ({ ...DRAFT, to, task: true, due: '1d' })),
    )
  mail.close()
  return ours(file)
}

/**
 * A mailbox with `count` tasks that are done. They are imported, as copies of a real task and its reply.
 * @param {number} count
 */
function settled(count) {
  const original = ours()
  const id = giveTask(original, DRAFT.to)
  const { reply } = answer(original('finish', DRAFT.to, id))
  run(original('read', LEAD, '--ack'))
  const [header, ...records] = run(original('export')).trim().split('\n')
  const template = records.join('\n')
  const copies = Array.from({ length: count }, (_, at) =>
    template
      .replaceAll(id, randomUUID())
      .replaceAll(reply, randomUUID())
      .replaceAll(DRAFT.to, WORKERS[at % WORKERS.length]),
  )
  const messages = count * records.length
  const lines = path.join(SCRATCH, 'tasks.jsonl')
  fs.writeFileSync(
    lines,
    [JSON.stringify({ ...JSON.parse(header), messages }), ...copies, ''].join(
      '\n',
    ),
  )
  const file = newMailbox()
  const tool = ours(file)
  assert.equal(answer(tool('import', lines)).imported, messages)
  assert.equal(answer(tool('tasks', '--all'))[0].state, 'done')
  assert.deepEqual(answer(tool('tasks')), [])
  return file
}

/** @returns {Promise<Row[]>} */
async function longHistory() {
  const [small, large] = [FEW, MANY].map((size) =>
    withOpenTasks(settled(size), WORKERS.length),
  )
  for (const tool of [small, large])
    assert.equal(answer(tool('tasks')).length, WORKERS.length)
  /** @type {Record<string, (tool: Tool) => Promise<number>>} */
  const commands = {
    tasks: (tool) => time(tool('tasks')),
    'tasks --from --all': (tool) =>
      time(tool('tasks', '--from', LEAD, '--all')),
    finish: (tool) =>
      time(
        tool('finish', WORKERS[1], giveTask(tool, WORKERS[1]), '--body', BODY),
      ),
  }
  const rows = []
  for (const [name, measure] of Object.entries(commands)) {
    const { few, many } = await medians(50, {
      few: () => measure(small),
      many: () => measure(large),
    })
    rows.push(
      compared(
        `\`${name}\`, on ${figure(MANY)} settled tasks`,
        many,
        `on ${figure(FEW)}`,
        few,
      ),
    )
  }
  return rows
}

/**
 * The share of a core that the lead's `watch` uses.
 * @param {Tool} tool
 * @param {string} setting
 * @returns {Promise<Row>}
 */
async function idleWait(tool, setting) {
  const watch = start(tool('watch', LEAD))
  // A watch that had ended would have no entry in /proc, and so cannot pass for a cheap one.
  const { percent } = await atRest(watch, WAIT_SECONDS).finally(() =>
    watch.kill(),
  )
  return {
    measure: `An idle wait with ${figure(OPEN)} open tasks, ${setting}`,
    ours: `${figure(percent)}% of a core`,
  }
}

/** @returns {Promise<Row[]>} */
async function manyOpen() {
  const alone = withOpenTasks(newMailbox(), OPEN)
  const attended = withOpenTasks(newMailbox(), OPEN)
  const listeners = WORKERS.map((worker) => start(attended('listen', worker)))
  const stop = () => listeners.forEach((listener) => listener.kill())
  process.on('exit', stop)
  await Promise.all(listeners.map(({ stdout }) => once(stdout, 'data')))
  return Promise.all([
    idleWait(alone, 'no worker running'),
    idleWait(attended, `${WORKERS.length} workers listening`),
  ]).finally(stop)
}

/** @returns {Promise<Row[]>} */
exports.tasks = async () => [...(await longHistory()), ...(await manyOpen())]
