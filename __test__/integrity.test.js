'use strict'

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const { Socket } = require('node:net')
const { test } = require('node:test')
const {
  EXE,
  NOT_WINE,
  POSIX,
  SEND,
  Scratch,
  ids,
  range,
} = require('./support.js')

const LINUX = { skip: process.platform !== 'linux' }

test(
  'a command that cannot write its first byte changes nothing',
  LINUX,
  (t) => {
    const box = new Scratch(t)
    box.fill(1)
    const { token } = box.run(['claim', 'a:b']).delivery
    const id = box.insert({ created: '2001-01-01T00:00:00Z' })
    box.run(['status'])
    const state = () =>
      box.sql('SELECT * FROM messages JOIN copies USING (seq)')
    const before = state()
    const changes = [
      SEND,
      ['read', 'a:b'],
      ['ack', 'a:b', id],
      ['archive', 'a:b', id],
      ['delete', 'a:b', id],
      ['claim', 'a:b'],
    ]
    changes.push(
      ['complete', token],
      ['release', token],
      ['extend', token],
      ['cleanup', '--older-than', '1'],
      ['ask', ...SEND.slice(1)],
    )
    // The last is a pipe whose reader has gone.
    for (const redirect of ['>/dev/full', '>&-', '1</dev/null', '>&4']) {
      for (const args of changes) {
        const { status, stderr } = box.shell(
          `rm -f p; mkfifo p; exec 3<>p 4>p 3<&-; "$0" "$@" ${redirect}`,
          ...args,
        )
        assert.equal(status, 1, `${args} ${redirect}`)
        assert.match(
          JSON.parse(stderr).error,
          /^Cannot write to standard output/,
        )
      }
    }
    assert.deepEqual(state(), before)
  },
)

test(
  'a reader or a sender with a stalled stdout blocks nobody, and loses nothing',
  NOT_WINE,
  async (t) => {
    const box = new Scratch(t)
    box.fill(1000, { body: 'x'.repeat(2000) })
    const reader = box.start(['read', 'a:b', '--limit', '1000'])
    await once(reader.stdout, 'readable')
    const crowd = [
      '--to',
      range(1000)
        .map((at) => `c:${at}`)
        .join(),
    ]
    const sender = box.start([
      'send',
      '--from',
      'a:a',
      '--subject',
      '😀'.repeat(200),
      ...crowd,
    ])
    await once(sender.stdout, 'readable')
    box.run(SEND)
    assert.deepEqual(
      [reader.exitCode, sender.exitCode, box.status().unread],
      [null, null, 1001],
    )

    for (const child of [reader, sender]) child.stdout.destroy()
    assert.deepEqual(
      [await reader.exited, await sender.exited],
      [
        [1, null],
        [1, null],
      ],
    )
    assert.equal(box.status().unread, 1001)
    assert.match(
      await sender.stderrText,
      new RegExp(`The change stands.*${box.run(['list', 'c:999'])[0].id}`),
    )
  },
)

test('output goes whole through a non-blocking pipe', POSIX, async (t) => {
  const box = new Scratch(t)
  box.fill(200, { body: 'x'.repeat(2000) })
  box.shell('mkfifo pipe')
  const open = (flag) =>
    fs.openSync(`${box.home}/pipe`, flag | fs.constants.O_NONBLOCK)
  const [reading, writing] = [
    open(fs.constants.O_RDONLY),
    open(fs.constants.O_WRONLY),
  ]
  // As descriptor 3, since Node would make descriptor 1 blocking.
  const reader = box.start(['-c', '"$0" read a:b --limit 200 >&3', EXE], {
    file: 'sh',
    stdio: ['ignore', 'pipe', 'pipe', writing],
  })
  fs.closeSync(writing)
  const output = await new Socket({ fd: reading }).toArray()
  assert.equal(JSON.parse(Buffer.concat(output)).count, 200)
  assert.deepEqual(await reader.exited, [0, null])
})

test('a sender killed as its receipt arrives has stored the message', async (t) => {
  const box = new Scratch(t)
  const received = []
  for (const _ of range(40)) {
    const sender = box.start(SEND)
    let receipt = ''
    for (let line; line !== '}'; receipt += line) line = await sender.line()
    sender.kill('SIGKILL')
    received.unshift(JSON.parse(receipt).id)
    await sender.exited
  }
  assert.deepEqual(ids(box.run(['list', 'a:b'])), received)
})

test('a lock held too long is a retryable error, and readers carry on', async (t) => {
  const box = new Scratch(t)
  const mail = box.open({ busyTimeoutMs: 20 })
  box.fill(1)
  const unlock = await box.lock()
  const [sender, reader] = [box.start(SEND), box.start(['read', 'a:b'])]
  assert.throws(() => mail.send({ from: 'a:a', to: 'a:b', subject: 's' }), {
    code: 'busy',
    retryable: true,
  })
  assert.deepEqual(
    [
      box.run(['list', 'a:b']).length,
      box.run(['watch', 'a:b', '--once']).count,
    ],
    [1, 1],
  )
  const [sent, read] = [await sender.done(), await reader.done()]
  assert.deepEqual([sent.status, sent.stdout, read.status], [75, '', 75])
  assert.match(read.stderr, /is busy.*not marked/)
  await unlock()
  assert.equal(box.status().unread, 1)
})
