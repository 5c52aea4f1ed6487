'use strict'
// Each test holds the write lock throughout, so a command that waited for it would end as busy, or never.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { Scratch } = require('./support.js')

test('a reply that is too long is refused with all its problems, without the lock', async (t) => {
  const box = new Scratch(t)
  box.fill(1)
  await box.lock()
  const mail = box.open({ busyTimeoutMs: 4_000_000 })
  assert.throws(
    () =>
      mail.send({
        from: 'a:b',
        replyTo: '00000000-0000-4000-8000-000000000000',
        body: 'x'.repeat(2001),
      }),
    /2 problems[^]*2001 characters[^]*not found/,
  )
})

test('ask gives a reply that has arrived, though it cannot be marked', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const asking = mail.ask(
    { from: 'a:a', to: 'a:b', subject: 's', key: 'k' },
    { timeoutMs: 0 },
  )
  mail.send({ from: 'a:b', replyTo: (await asking).id, body: 'yes' })
  await box.lock()
  const { reply } = box.run([
    'ask',
    '--from',
    'a:a',
    '--to',
    'a:b',
    '--subject',
    's',
    '--key',
    'k',
    '--timeout-minutes',
    '0.001',
  ])
  assert.equal(reply.body, 'yes')
  assert.equal(
    (
      await mail.ask(
        { from: 'a:a', to: 'a:b', subject: 's', key: 'k' },
        { timeoutMs: 50 },
      )
    ).reply.body,
    'yes',
  )
  assert.equal(box.status('a:a').unread, 1)
})

test('a first wait in a relayed mailbox sees its mail, or times out', async (t) => {
  const box = new Scratch(t)
  box.run(['relay', 'init', '--name', 'here', '--url', 'nats://127.0.0.1:1'])
  box.fill(1)
  await box.lock()
  for (const [agent, count] of [
    ['a:b', 1],
    ['a:c', 0],
  ]) {
    const mcp = await connect(box, { args: ['--agent', agent] })
    assert.equal(
      (await mcp.run('wait', { timeout_seconds: 0.05 })).count,
      count,
    )
    assert.equal(box.run(['watch', agent, '--once']).count, count)
  }
})
