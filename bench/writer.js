'use strict'
// node bench/writer.js api|plain|reader FILE [BODY]
// One member of bench/crowd.js. Told a number, a writer sends that many messages and reports each one's time.

const { randomUUID } = require('node:crypto')
const path = require('node:path')

const [kind, file, body] = process.argv.slice(2)
const openPlain = () =>
  new (require(
    path.join(__dirname, '../__test__/peers/node_modules/better-sqlite3'),
  ))(file, { timeout: 10_000 })

/** @type {Record<string, () => () => unknown>} */
const KINDS = {
  api() {
    const mail = new (require('..').Mailbox)({ path: file })
    return () =>
      mail.send({ from: 'app:lead', to: 'app:worker', subject: 'Review', body })
  },
  /** The same row, in a mailbox of ours, with SQLite's own busy handler. */
  plain() {
    const database = openPlain()
    database.pragma('synchronous = FULL')
    const insert = database.prepare(
      "INSERT INTO messages (id, sender, recipient, subject, body, created) VALUES (?, 'app:lead', 'app:worker', 'Review', ?, ?)",
    )
    return database.transaction(() =>
      insert.run(randomUUID(), body, new Date().toISOString()),
    ).immediate
  },
  /** Holds one snapshot until it is killed. */
  reader() {
    const database = openPlain().exec('BEGIN; SELECT count(*) FROM messages')
    return () => database
  },
}

const send = KINDS[kind]()
process.on('message', (/** @type {number} */ count) => {
  const report = { times: /** @type {number[]} */ ([]), failed: 0 }
  while (report.times.length < count) {
    const began = performance.now()
    try {
      send()
    } catch {
      report.failed++
    }
    report.times.push(performance.now() - began)
  }
  process.send?.(report)
})
process.send?.('ready')
