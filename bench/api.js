'use strict'
// The TypeScript API, against bare SQLite and plainjob. Run as a child, it is one of the two listeners.

const { fork } = require('node:child_process')
const { randomUUID } = require('node:crypto')
const { once } = require('node:events')
const path = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { Mailbox } = require('..')

/** @import { Row } from './tools.js' */

/** The monotonic clock, which processes share. */
const now = () => Number(process.hrtime.bigint()) / 1e6

/** @param {string} file */
async function listen(file) {
  const arrivals = new Mailbox({ path: file }).listen('app:worker')
  process.send?.(0)
  for await (const _ of arrivals) process.send?.(now())
}

/**
 * The baseline: asks every millisecond whether the file has changed.
 * @param {string} file
 */
function poll(file) {
  const database = new (require(
    path.join(__dirname, '../__test__/peers/node_modules/better-sqlite3'),
  ))(file)
  const version = database.prepare('PRAGMA data_version').pluck()
  const newer = database.prepare(
    "SELECT seq, id, sender, subject, created FROM messages WHERE recipient = 'app:worker' AND seq > ?",
  )
  let [seen, cursor] = [version.get(), 0]
  setInterval(() => {
    if (seen === (seen = version.get())) return
    for ({ seq: cursor } of newer.all(cursor)) process.send?.(now())
  }, 1)
  process.send?.(0)
}

/** @returns {Promise<Row[]>} */
async function api() {
  const {
    BODY,
    figure,
    interleave,
    ms,
    newMailbox,
    peer,
    python,
    quantile,
    run,
  } = require('./tools.js')
  const draft = {
    from: 'app:lead',
    to: 'app:worker',
    subject: 'Review',
    body: BODY,
  }
  const [Database, { better, defineQueue }] = [
    peer('better-sqlite3'),
    await import(
      path.join(
        __dirname,
        '../__test__/peers/node_modules/plainjob/dist/plainjob.js',
      )
    ),
  ]

  /** @param {string} kind */
  async function listener(kind) {
    const file = newMailbox()
    const [mail, child] = [
      new Mailbox({ path: file }),
      fork(__filename, [kind, file]),
    ]
    await once(child, 'message')
    const measure = async () => {
      await sleep(1 + Math.random() * 2)
      const [heard, start] = [once(child, 'message'), now()]
      mail.send(draft)
      return (await heard)[0] - start
    }
    return { measure, stop: () => (child.kill(), mail.close()) }
  }
  const [rung, polled] = [await listener('listen'), await listener('poll')]
  const wakes = await interleave(1500, {
    rung: rung.measure,
    polled: polled.measure,
  })
  for (const { stop } of [rung, polled]) stop()
  /** @type {Row[]} */
  const rows = [50, 99].map((percent) => {
    const [ours, other] = [wakes.rung, wakes.polled].map((taken) =>
      quantile(taken, percent / 100),
    )
    return {
      measure: `\`send\` to \`listen\` in another process, p${percent}`,
      ours: ms(ours),
      other: `1 ms poll ${ms(other)}`,
      target: 'faster',
      met: ours < other,
    }
  })

  /** @type {(job: () => unknown) => () => number} */
  const perSecond = (job) => () => {
    const start = now()
    for (let done = 0; done < 200; done++) job()
    return 200_000 / (now() - start)
  }
  for (const [durability, synchronous] of /** @type {const} */ ([
    ['power', 'FULL'],
    ['process', 'NORMAL'],
  ])) {
    const [mail, file, oursToo] = [
      new Mailbox({ path: newMailbox(), durability }),
      newMailbox(),
      newMailbox(),
    ]
    new Mailbox({ path: oursToo }).close()
    // The floor is the Python tool's table, which we must write whatever else we do.
    run(python(file)('status'))
    const [bare, triggered, jobs] = [
      new Database(file),
      new Database(oursToo),
      new Database(newMailbox()),
    ]
    const queue = defineQueue({ connection: better(jobs) })
    for (const database of [bare, triggered, jobs])
      database.pragma(`synchronous = ${synchronous}`)
    const [floor, throughTriggers] = [bare, triggered].map((database) => {
      const insert = database.prepare(
        "INSERT INTO messages (id, sender, recipient, subject, body, created) VALUES (?, 'app:lead', 'app:worker', 'Review', ?, ?)",
      )
      return perSecond(() =>
        insert.run(randomUUID(), BODY, new Date().toISOString()),
      )
    })
    const sends = await interleave(12, {
      ours: perSecond(() => mail.send(draft)),
      floor,
      throughTriggers,
      plainjob: perSecond(() => queue.add('mail', draft)),
    })
    const claims = await interleave(12, {
      ours: perSecond(() =>
        mail.completeDelivery(mail.deliverNext('app:worker')?.token ?? ''),
      ),
      plainjob: perSecond(() =>
        queue.markJobAsDone(
          queue.getJobById(queue.getAndMarkJobAsProcessing('mail').id).id,
        ),
      ),
    })
    /** @type {(what: string, ours: number[], name: string, other: number[]) => Row} */
    const row = (what, ours, name, other) => ({
      measure: `${what}, \`${durability}\``,
      ours: `${figure(quantile(ours))}/s`,
      other: `${name} ${figure(quantile(other))}/s: ${figure(quantile(ours) / quantile(other))}×`,
    })
    /** @type {(what: string, samples: { ours: number[], plainjob: number[] }) => Row} */
    const againstPlainjob = (what, { ours, plainjob }) => ({
      ...row(what, ours, 'plainjob', plainjob),
      ...(durability === 'power' && {
        target: '≥ 1×',
        met: quantile(ours) >= quantile(plainjob),
      }),
    })
    rows.push(
      againstPlainjob('`send`', sends),
      againstPlainjob('claim and complete', claims),
    )
    rows.push(
      row('`send`', sends.ours, 'bare insert', sends.floor),
      row(
        '`send`',
        sends.ours,
        'insert through our triggers',
        sends.throughTriggers,
      ),
    )
    for (const open of [mail, queue, bare, triggered]) open.close()
  }

  const mail = new Mailbox({ path: newMailbox(), durability: 'process' })
  /** @param {number} count */
  const withRefs = (count) => () => {
    const start = now()
    mail.send({ ...draft, refs: Array(count).fill(__filename) })
    return now() - start
  }
  const [few, many] = Object.values(
    await interleave(9, { few: withRefs(300), many: withRefs(3000) }),
  ).map((taken) => quantile(taken))
  mail.close()
  return [
    ...rows,
    {
      measure: '`send` with 3,000 refs',
      ours: ms(many),
      other: `300 refs ${ms(few)}: ${figure(many / few)}×`,
      target: 'about 10×',
      met: many / few <= 12,
    },
  ]
}

if (require.main === module)
  void (process.argv[2] === 'listen' ? listen : poll)(process.argv[3])

exports.api = api
