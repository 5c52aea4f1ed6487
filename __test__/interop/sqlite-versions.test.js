'use strict'
// One file, written by our SQLite and by Python's. Versions such as 3.40 round the last half millisecond of a
// second up in `julianday`, and ours does not.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { ROOT, SEND, Scratch } = require('../support.js')

const PEER = path.join(ROOT, '__test__/peers/python/agent-mail-cli-0.5.1/bin')
const TIME = '2001-01-01T00:00:00.999700+00:00'
const watch = (id) =>
  `INSERT INTO watch_sessions (id, agent, started_at, last_seen) VALUES ('${id}', 'a:b', '${TIME}', '${TIME}');`
const FORMAT_1 = ['messages', 'python', 'tables', 'triggers']
  .map((part) =>
    fs.readFileSync(
      path.join(ROOT, `src/store/migrations/1-${part}.sql`),
      'utf8',
    ),
  )
  .join('')

/** Runs `script` and then `query` in Python's SQLite, and gives the first value of the answer. */
function python(box, script, query = 'SELECT 1') {
  const program = `import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(sys.stdin.read())
print(json.dumps(db.execute(sys.argv[2]).fetchone()[0]))
db.close()`
  return box.run(['-c', program, box.path, query], {
    file: path.join(PEER, 'python'),
    input: script,
  })
}

const WRITERS = { ours: (box, sql) => box.sql(sql), "Python's": python }
const verdicts = (box) => [
  box.sql('PRAGMA integrity_check')[0].integrity_check,
  python(box, '', 'PRAGMA integrity_check'),
]
const doctor = (box, ...flags) =>
  JSON.parse(box.exec(['doctor', ...flags], { env: { PATH: '' } }).stdout)
    .findings

function assertSound(box) {
  assert.deepEqual(verdicts(box), ['ok', 'ok'])
  assert.equal(box.status().last_seen, TIME)
  box.run(['cleanup', '--older-than', '1'], {
    file: path.join(PEER, 'agent-mail'),
  })
  assert.deepEqual(
    [box.sql('SELECT * FROM watch_sessions'), verdicts(box)],
    [[], ['ok', 'ok']],
  )
}

test('both libraries compute the same keys for watches', (t) => {
  const box = new Scratch(t)
  box.run(SEND)
  for (const [at, write] of Object.values(WRITERS).entries())
    write(box, watch(at))
  assertSound(box)
})

for (const [name, write] of Object.entries(WRITERS)) {
  for (const heal of [SEND, ['doctor', '--fix']]) {
    test(`${heal[0]} heals a file of format 1 with a watch from ${name} SQLite`, (t) => {
      const box = new Scratch(t)
      python(
        box,
        `PRAGMA journal_mode = WAL; ${FORMAT_1} PRAGMA user_version = 1`,
      )
      fs.chmodSync(box.path, 0o600)
      write(box, watch(1))
      const day = `SELECT julianday('${TIME}') AS day`
      if (python(box, '', day) === box.sql(day)[0].day)
        t.diagnostic(
          "This Python's SQLite agrees with ours, so the file is not damaged.",
        )
      else assert.notDeepEqual(verdicts(box), ['ok', 'ok'])
      box.exec(heal)
      // The old watch was never released, so its agent is gone and the new message waits.
      assert.deepEqual(
        doctor(box).map(({ check }) => check),
        heal === SEND ? ['stranded_mail'] : [],
      )
      assertSound(box)
    })
  }
}
