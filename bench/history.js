'use strict'
// Files of the Python tool with a past. Only its own three tables are written, so any build can open them.

const fs = require('node:fs')
const { BODY, newMailbox, peer, python, run } = require('./tools.js')

const RANDOM_ID =
  "lower(printf('%s-%s-%s-%s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)), hex(randomblob(2)), hex(randomblob(6))))"

/** @param {string} sql */
function pythonFile(sql) {
  const file = newMailbox()
  run(python(file)('status'))
  const database = new (peer('better-sqlite3'))(file)
  database.exec(
    `PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; ${sql}`,
  )
  database.close()
  // Otherwise the first command to be timed would pay for writing the file to disk.
  const descriptor = fs.openSync(file, 'r+')
  fs.fsyncSync(descriptor)
  fs.closeSync(descriptor)
  return file
}

/**
 * 50 agents, 1% broadcasts, and all but the last 500 messages settled.
 * @param {number} count
 */
exports.history = (count) =>
  pythonFile(`
    WITH RECURSIVE n (i, at) AS (VALUES (1, '') UNION ALL SELECT i + 1, strftime('%Y-%m-%dT%H:%M:%f000+00:00', 1767225600 + i, 'unixepoch') FROM n WHERE i < ${count})
    INSERT INTO messages (id, sender, recipient, subject, body, type, created, read_at, acked_at)
    SELECT ${RANDOM_ID},
      'app:' || (i / 7 % 50), iif(i % 100, 'app:' || (i % 50), '*'), 'Task ' || i, '${BODY}', iif(i % 100, 'direct', 'broadcast'), at,
      iif(i % 100 AND i <= ${count - 500}, at, NULL), iif(i % 100 AND i <= ${count - 500}, at, NULL) FROM n;
    WITH RECURSIVE agents (i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM agents WHERE i < 49)
    INSERT INTO broadcast_acks SELECT id, 'app:' || i, created, created FROM messages, agents
    WHERE recipient = '*' AND messages.rowid <= ${count - 500} AND sender <> 'app:' || i`)

/**
 * `count` names, each of which last sent, read and watched three weeks ago, and has no mail waiting.
 * @param {number} count
 */
exports.deadNames = (count) => {
  const then = new Date(Date.now() - 21 * 86_400_000)
    .toISOString()
    .replace('Z', '000+00:00')
  return pythonFile(`
    WITH RECURSIVE n (i) AS (VALUES (0) UNION ALL SELECT i + 1 FROM n WHERE i < ${count - 1})
    INSERT INTO messages (id, sender, recipient, subject, body, created, read_at, acked_at)
    SELECT ${RANDOM_ID}, 'app:dead-' || i, 'app:dead-' || ((i + 1) % ${count}), 'Review', '${BODY}', '${then}', '${then}', '${then}' FROM n;
    INSERT INTO watch_sessions (id, agent, started_at, last_seen, state, released_at, released_reason)
    SELECT ${RANDOM_ID}, recipient, created, created, 'released', created, 'delivered' FROM messages`)
}
