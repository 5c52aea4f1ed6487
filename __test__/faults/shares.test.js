'use strict'
// What a network share can do to us, played by strace. Linux only.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { scratch } = require('../setup-support.js')
const { EXE, SEND, Scratch } = require('../support.js')

/** The arguments of strace that make each fsync fail. SQLite syncs with fdatasync, so the mailbox is spared. */
const failingSync = (code, ...args) => [
  '-o',
  '.agent-mail-trace',
  '-e',
  'trace=fsync',
  '-e',
  `inject=fsync:error=${code}`,
  EXE,
  ...args,
]
const STRACE = { file: 'strace' }

test('setup and backup work where a sync is unsupported, and fail where it fails', (t) => {
  const box = scratch(t)
  const trace = () => box.read('.agent-mail-trace')
  box.run(SEND)
  for (const code of ['EINVAL', 'EOPNOTSUPP']) {
    assert.equal(
      box.run(failingSync(code, 'backup', `${code}.db`), STRACE).messages,
      1,
    )
    assert.equal(
      trace().match(/INJECTED/g).length,
      2,
      'the file and its folder',
    )
    box.run(failingSync(code, 'setup', 'claude'), STRACE)
    assert.match(trace(), /INJECTED/)
    assert.ok(box.json('.claude.json').mcpServers['agent-mail'])
    box.run(failingSync(code, 'setup', 'claude', '--remove'), STRACE)
  }
  const before = box.tree()
  for (const args of [
    ['backup', 'lost.db'],
    ['setup', 'claude'],
  ])
    assert.match(
      box.fail(failingSync('EIO', ...args), 1, STRACE),
      /Input\/output error/,
    )
  assert.deepEqual(box.tree(), before)
})

test('a mailbox that cannot be looked up is not said to be deleted', (t) => {
  const box = new Scratch(t)
  const folder = path.join(box.home, 'share')
  const mail = box.open({ path: path.join(folder, 'mail.db') })
  mail.send({ from: 'a:a', to: 'a:b', subject: 's' })
  fs.renameSync(folder, `${folder}-away`)
  fs.symlinkSync('share', folder)
  assert.throws(
    () => mail.status(),
    /went out of reach while in use: Too many levels of symbolic links/,
  )
  fs.rmSync(folder)
  fs.renameSync(`${folder}-away`, folder)
  assert.equal(mail.read('a:b').messages.length, 1)
})
