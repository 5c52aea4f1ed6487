'use strict'
// A mailbox on a network disk, played by a table of mounts in a namespace of the command's own.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const { test } = require('node:test')
const { withReleasedMailbox } = require('./fixture-support.js')
const { EXE, SEND, Scratch } = require('./support.js')

const NAMESPACES = { skip: spawnSync('unshare', ['-rm', 'true']).status !== 0 }
const REFUSAL =
  /network or VM-shared file system \(nfs4\).*Set AGENT_MAIL_DB to a path on a local disk.*agent-mail backup/

/** Runs a command for which the home folder is on NFS. */
function onNetworkDisk(box, args, options) {
  const mounts = box.write(
    'mounts',
    `/dev/a / ext4 rw 0 0\nhost:/export ${box.home} nfs4 rw 0 0\n`,
  )
  return box.exec(
    [
      '-rm',
      'sh',
      '-c',
      'mount --bind "$0" /proc/$$/mounts && exec "$@"',
      mounts,
      EXE,
      ...args,
    ],
    { file: 'unshare', ...options },
  )
}

test(
  'no mailbox is created on a network disk, and the error names the fix',
  NAMESPACES,
  (t) => {
    const box = new Scratch(t)
    for (const args of [SEND, ['setup', 'claude']])
      assert.match(onNetworkDisk(box, args).stderr, REFUSAL)
    assert.deepEqual(fs.readdirSync(box.home), ['mounts'])
  },
)

test('a mailbox on a network disk', NAMESPACES, async (t) => {
  const box = new Scratch(t)
  box.fill(1)
  const before = fs.readFileSync(box.path)
  await t.test('is refused by commands', () => {
    for (const args of [SEND, ['read', 'a:b'], ['view', '--once']]) {
      const { status, stderr } = onNetworkDisk(box, args)
      assert.equal(status, 1)
      assert.match(stderr, REFUSAL)
    }
  })
  await t.test('is reported by a hook', () => {
    const input = JSON.stringify({
      hook_event_name: 'SessionStart',
      session_id: 's1',
      cwd: box.home,
    })
    assert.match(
      onNetworkDisk(box, ['hook', 'claude'], { input }).stdout,
      REFUSAL,
    )
  })
  await t.test('is reported by describe and doctor', () => {
    assert.match(
      JSON.parse(onNetworkDisk(box, ['describe']).stdout).storage.warning,
      REFUSAL,
    )
    assert.equal(
      JSON.parse(onNetworkDisk(box, ['doctor', '--fix']).stdout).findings[0]
        .check,
      'file_system',
    )
  })
  await t.test('is left as it is', () => {
    assert.ok(fs.readFileSync(box.path).equals(before))
  })
})

for (const format of [1, 2]) {
  test(
    `backup and export take the mail of format ${format} off a network disk`,
    NAMESPACES,
    (t) => {
      const [box, local] = [withReleasedMailbox(t, format), new Scratch(t)]
      const before = fs.readFileSync(box.path)
      assert.equal(onNetworkDisk(box, ['backup', local.path]).status, 0)
      const exported = onNetworkDisk(box, ['export']).stdout
      assert.match(exported, /"subject":\s?"keyed"/)
      assert.equal(exported, local.exec(['export']).stdout)
      assert.ok(fs.readFileSync(box.path).equals(before))
    },
  )
}
