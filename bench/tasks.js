'use strict'
// What tasks cost: a long history of them, and a wait with many open.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const { Mailbox } = require('..')
const { atRest } = require('./idle.js')
const {
  BODY,
  figure,
  interleave,
  newMailbox,
  ours,
  peer,
  run,
  start,
  time,
  within,
} = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

const LEAD = 'app:lead'
const WORKERS = Array.from({ length: 50 }, (_, at) => `app:${at}`)
const FEW = 1000
const OPEN = 10_000

/** @type {(tool: Tool, to: string, ...flags: string[]) => string} */
const send = (tool, to, ...flags) =>
  JSON.parse(
    run(
      tool(
        'send',
        '--from',
        LEAD,
        '--to',
        to,
        '--subject',
        'Review',
        '--body',
        BODY,
        ...flags,
      ),
    ),
  ).id

/**
 * Adds `count` open tasks, which go to the workers in turn.
 * @param {string} file
 * @param {number} count
 */
function withOpenTasks(file, count) {
  const mail = new Mailbox({ path: file })
  for (let sent = 0; sent < count; sent += WORKERS.length) {
    mail.sendMany(
      WORKERS.map((to) => ({
        from: LEAD,
        to,
        subject: 'Review',
        body: BODY,
        task: true,
        due: '1d',
      })),
    )
  }
  mail.close()
  return ours(file)
}

/**
 * A mailbox with `count` tasks that are done: a real one, and copies of it.
 * @param {number} count
 */
function settled(count) {
  const file = newMailbox()
  const tool = ours(file)
  run(tool('finish', WORKERS[0], send(tool, WORKERS[0], '--task')))
  run(tool('read', LEAD, '--ack'))
  const database = new (peer('better-sqlite3'))(file)
  database.exec(`PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; BEGIN;
    WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < ${count - 1})
    INSERT INTO messages (sender, recipient, subject, body, created, read_at, acked_at)
    SELECT sender, 'app:' || (i % ${WORKERS.length}), subject, body, created, read_at, acked_at FROM n, messages WHERE seq = 1;
    INSERT INTO message_headers SELECT seq, headers FROM messages, message_headers WHERE seq > 2 AND message = 1;
    INSERT INTO tasks SELECT seq, m.id, m.sender, m.recipient, state, opened, due, alarm, told, NULL FROM messages AS m, tasks WHERE seq > 2 AND message = 1;
    COMMIT`)
  assert.equal(
    database
      .prepare("SELECT count(*) FROM tasks WHERE state = 'done'")
      .pluck()
      .get(),
    count,
  )
  database.close()
  // Otherwise the first command to be timed would pay for writing the file to disk.
  const descriptor = fs.openSync(file, 'r+')
  fs.fsyncSync(descriptor)
  fs.closeSync(descriptor)
  return file
}

/**
 * The share of a core, in percent, that the lead's `watch` uses.
 * @param {Tool} tool
 * @param {number} seconds
 */
async function idleWait(tool, seconds) {
  const watch = start(tool('watch', LEAD))
  // A watch that had ended would have no entry in /proc, and so cannot pass for a cheap one.
  return (await atRest(watch, seconds).finally(() => watch.kill())).percent
}

/**
 * @param {number} count
 * @param {number} seconds
 * @returns {Promise<Row[]>}
 */
async function longHistory(count, seconds) {
  const [small, large] = [FEW, count].map((size) =>
    withOpenTasks(settled(size), WORKERS.length),
  )
  for (const tool of [small, large])
    assert.equal(JSON.parse(run(tool('tasks'))).length, WORKERS.length)
  const [setting, other] = [
    `on ${figure(count)} settled tasks`,
    `on ${figure(FEW)}`,
  ]
  // These come first, while the lead has no mail to end them.
  const [few, many] = await Promise.all(
    [small, large].map((tool) => idleWait(tool, seconds)),
  )
  /** @type {Record<string, (tool: Tool) => Promise<number>>} */
  const commands = {
    tasks: (tool) => time(tool('tasks')),
    'tasks --from --all': (tool) =>
      time(tool('tasks', '--from', LEAD, '--all')),
    finish: (tool) =>
      time(
        tool(
          'finish',
          WORKERS[1],
          send(tool, WORKERS[1], '--task'),
          '--body',
          BODY,
        ),
      ),
  }
  const rows = []
  for (const [name, measure] of Object.entries(commands)) {
    const samples = await interleave(100, {
      few: () => measure(small),
      many: () => measure(large),
    })
    rows.push(
      within(`\`${name}\`, ${setting}`, samples.many, other, samples.few, 1.2),
    )
  }
  const compared = `${other} ${figure(few)}%: ${figure(many / few)}×`
  return [
    ...rows,
    {
      measure: `An idle wait, ${setting}`,
      ours: `${figure(many)}% of a core`,
      other: compared,
      target: '≤ 1.2×',
      met: many / few <= 1.2,
    },
  ]
}

/**
 * @param {number} seconds
 * @returns {Promise<Row[]>}
 */
async function manyOpen(seconds) {
  const tool = withOpenTasks(newMailbox(), OPEN)
  const alone = await idleWait(tool, seconds)
  const listeners = WORKERS.map((worker) => start(tool('listen', worker)))
  process.on('exit', () => listeners.forEach((listener) => listener.kill()))
  await Promise.all(listeners.map(({ stdout }) => once(stdout, 'data')))
  const attended = await idleWait(tool, seconds).finally(() =>
    listeners.forEach((listener) => listener.kill()),
  )
  return Object.entries({
    'no worker running': alone,
    [`${WORKERS.length} workers listening`]: attended,
  }).map(([setting, percent]) => ({
    measure: `An idle wait with ${figure(OPEN)} open tasks, ${setting}`,
    ours: `${figure(percent)}% of a core`,
    target: '≤ 0.1%',
    met: percent <= 0.1,
  }))
}

/**
 * @param {number} [count] how many settled tasks the long history has
 * @param {number} [seconds] for how long each wait is measured, which must cover several checks of the workers
 * @returns {Promise<Row[]>}
 */
exports.tasks = async (count = 1_000_000, seconds = 60) => [
  ...(await longHistory(count, seconds)),
  ...(await manyOpen(seconds)),
]
