'use strict'
// Many writers at once, some of them stopped or killed while they queue. Linux only.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, SEND, Scratch, range, until } = require('../support.js')
const { serve } = require('./server.js')

/** The kernel marks a process that waits for a lock with an arrow. */
const flocks = (pattern, child) =>
  new RegExp(`: +${pattern}FLOCK +ADVISORY +WRITE +${child.pid} `).test(
    fs.readFileSync('/proc/locks', 'utf8'),
  )
const isAtFront = (child) => flocks('', child)
const isBehind = (child) => flocks('-> +', child)
const isStopped = (child) =>
  /\) T /.test(fs.readFileSync(`/proc/${child.pid}/stat`, 'utf8'))

for (const state of ['new', 'in use']) {
  test(`256 shells that each send four times to a mailbox that is ${state} lose nothing`, (t) => {
    const box = new Scratch(t)
    if (state === 'in use') box.open()
    const { stderr } = box.shell(
      `mkfifo go; for i in $(seq 256); do (: <go; for j in 1 2 3 4; do "$0" "$@" >/dev/null; done) & done; exec 3<>go; wait`,
      ...SEND,
    )
    assert.deepEqual([stderr, box.status().unread], ['', 1024])
  })
}

test('150 MCP servers send five each, on one connection each', async (t) => {
  const box = new Scratch(t)
  const servers = await Promise.all(range(150).map(() => serve(box)))
  const sendFive = async (server) => {
    for (const at of range(5))
      assert.equal(
        (await server.call('send', { to: 'a:b', subject: `${at}` })).error,
        undefined,
      )
  }
  await Promise.all(servers.map(sendFive))
  assert.equal(box.status().unread, 750)
  const open = (pid) =>
    fs
      .readdirSync(`/proc/${pid}/fd`)
      .filter(
        (fd) => fs.readlinkSync(`/proc/${pid}/fd/${fd}`) === `${box.path}-wal`,
      )
  assert.deepEqual(
    servers.map(({ pid }) => open(pid).length),
    servers.map(() => 1),
  )
  await Promise.all(
    servers.map((server) => (server.stdin.end(), server.exited)),
  )
})

test('writers are served in the order of their arrival', async (t) => {
  const box = new Scratch(t)
  box.fill(1, { to: 'a:c' })
  const [unlock, senders] = [await box.lock(), []]
  for (const at of range(5)) {
    senders.push(box.start([...SEND.slice(0, -1), `${at}`]))
    await until(() => (at === 0 ? isAtFront : isBehind)(senders[at]))
  }
  await unlock()
  await Promise.all(senders.map((sender) => sender.answer()))
  assert.deepEqual(
    box.run(['read', 'a:b']).messages.map(({ subject }) => subject),
    ['0', '1', '2', '3', '4'],
  )
})

for (const signal of ['SIGSTOP', 'SIGKILL']) {
  for (const victim of [0, 1]) {
    test(`${signal} to the writer ${victim ? 'in the middle' : 'at the front'} of the queue holds up no other`, async (t) => {
      const box = new Scratch(t)
      box.fill(1, { to: 'a:c' })
      const [unlock, senders] = [await box.lock(), []]
      for (const at of range(3)) {
        senders.push(box.start(SEND))
        await until(() => (at === 0 ? isAtFront : isBehind)(senders[at]))
      }
      const [hit] = senders.splice(victim, 1)
      hit.kill(signal)
      await (signal === 'SIGKILL' ? hit.exited : until(() => isStopped(hit)))
      // The others form a queue again while the lock is still held, so they did not merely outwait their limit.
      await until(() => senders.some(isAtFront) && senders.some(isBehind))
      await unlock()
      await Promise.all(
        [...senders, box.start(SEND)].map((sender) => sender.answer()),
      )
      if (signal === 'SIGSTOP') await (hit.kill('SIGCONT'), hit.answer())
      assert.equal(box.status().unread, signal === 'SIGSTOP' ? 4 : 3)
    })
  }
}

test("whatever stands in the place of the queue's file, a writer gets its turn and changes nothing else", async (t) => {
  const obstacles = { link: 'ln -s precious', pipe: 'mkfifo', folder: 'mkdir' }
  for (const command of Object.values(obstacles)) {
    const box = new Scratch(t)
    box.fill(1)
    const { mtimeMs } = fs.statSync(box.write('precious', 'text'))
    box.shell(`${command} mail.db-queue`)
    const unlock = await box.lock()
    const sender = box.start(
      ['-o', 'trace', '-e', 'trace=openat', EXE, ...SEND],
      { file: 'strace' },
    )
    await until(() =>
      /mail\.db-queue.*O_CREAT/.test(box.shell('cat trace').stdout),
    )
    await unlock()
    await sender.answer()
    assert.deepEqual(
      [
        box.status().unread,
        fs.statSync(path.join(box.home, 'precious')).mtimeMs,
      ],
      [2, mtimeMs],
    )
  }
})
