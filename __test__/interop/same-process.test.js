'use strict'
// What docs/api.md calls safe: opening the file another way in the process that has a Mailbox open.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const Database = require('../peers/node_modules/better-sqlite3')
const { ROOT, SEND, Scratch, ids, range } = require('../support.js')

const PYTHON = {
  file: path.join(
    ROOT,
    '__test__/peers/python/agent-mail-cli-0.5.1/bin/agent-mail',
  ),
}

function using(file, job) {
  const database = new Database(file)
  job(database)
  database.close()
}

const INTRUSIONS = {
  'fs.readFile': (box) => fs.promises.readFile(box.path),
  'a better-sqlite3 reader': (box) =>
    using(box.path, (database) =>
      database.prepare('SELECT count(*) FROM messages').get(),
    ),
  'a better-sqlite3 writer': (box) =>
    using(box.path, (database) =>
      database.exec("UPDATE messages SET subject = 'edited'"),
    ),
  'a second Mailbox': (box) => box.open().close(),
}

for (const [name, intrude] of Object.entries(INTRUSIONS)) {
  test(
    `${name} in the same process loses no mail while other processes write`,
    { skip: process.platform !== 'linux' },
    async (t) => {
      const box = new Scratch(t)
      const mail = box.open()
      const send = () => mail.send({ from: 'a:a', to: 'a:b', subject: 's' }).id
      const sent = [send()]
      for (const round of range(6)) {
        await intrude(box)
        sent.push(box.run(SEND, round % 2 ? {} : PYTHON).id, send())
        assert.deepEqual(ids(box.run(['list', 'a:b'])).toReversed(), sent)
      }
      mail.close()
      assert.deepEqual(fs.readdirSync(box.home), ['mail.db'])
      assert.deepEqual(
        box.sql(
          'SELECT *, (SELECT count(*) FROM messages) AS n FROM pragma_integrity_check',
        ),
        [{ integrity_check: 'ok', n: 13 }],
      )
    },
  )
}
