'use strict'
// Someone deletes mail.db-wal or mail.db-shm while a long-lived process has the mailbox open.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { POSIX, SEND, Scratch, ids } = require('./support.js')

const DRAFT = { from: 'a:a', to: 'a:b', subject: 's' }
const remove = (box, suffixes) =>
  suffixes.forEach((suffix) => fs.rmSync(box.path + suffix))

function assertStored(box, expected) {
  assert.deepEqual(ids(box.run(['list', 'a:b'])).toReversed(), expected)
  assert.deepEqual(box.sql('PRAGMA integrity_check'), [
    { integrity_check: 'ok' },
  ])
}

for (const suffixes of [['-wal', '-shm'], ['-wal'], ['-shm']]) {
  test(
    `mail sent before and after ${suffixes} is deleted under a listener is stored`,
    POSIX,
    async (t) => {
      const box = new Scratch(t)
      const listener = box.start(['listen', 'a:b'])
      await box.armed('a:b')
      const before = box.run(SEND).id
      await listener.line()
      remove(box, suffixes)
      const after = box.run(SEND).id
      const { status, stderr } = await listener.done()
      assert.equal(status, 1)
      assert.match(stderr, /-wal or -shm file was deleted/)
      assertStored(box, [before, after])
    },
  )

  test(
    `senders are refused until an idle Mailbox has noticed that ${suffixes} is gone`,
    POSIX,
    (t) => {
      const box = new Scratch(t)
      const mail = box.open()
      const before = mail.send(DRAFT).id
      remove(box, suffixes)
      assert.throws(() => box.open({ busyTimeoutMs: 20 }), {
        code: 'busy',
        message: /-wal or -shm file was deleted/,
      })
      assert.throws(() => mail.send(DRAFT), {
        code: 'storage',
        message: /-wal or -shm file was deleted/,
      })
      const after = [box.run(SEND).id, mail.send(DRAFT).id]
      mail.close()
      assertStored(box, [before, ...after])
    },
  )
}

test(
  'a listener that ends does not destroy the new WAL of another program',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const before = box.run(SEND).id
    const listener = box.start(['listen', 'a:b'])
    await box.armed('a:b')
    // The lock keeps the listener from being stopped in the middle of a write.
    const unlock = await box.lock()
    listener.kill('SIGSTOP')
    await unlock()
    remove(box, ['-wal', '-shm'])
    const after = box.insert()
    listener.kill('SIGTERM')
    listener.kill('SIGCONT')
    await listener.exited
    assertStored(box, [before, after])
  },
)

test(
  'a Mailbox that closes does not destroy the new WAL of another program',
  POSIX,
  (t) => {
    const box = new Scratch(t)
    const before = box.run(SEND).id
    const mail = box.open()
    remove(box, ['-wal', '-shm'])
    const after = box.insert()
    mail.close()
    assertStored(box, [before, after])
  },
)

test(
  'an export that ends does not destroy the new WAL of another program',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    box.fill(500, { to: 'a:c', body: 'x'.repeat(2000) })
    // The export stays open on its read-only connection until its output is read.
    const exporter = box.start(['export'])
    await exporter.line()
    remove(box, ['-wal', '-shm'])
    const after = box.insert()
    await exporter.done()
    assertStored(box, [after])
  },
)
