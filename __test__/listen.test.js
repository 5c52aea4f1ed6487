'use strict'

const assert = require('node:assert/strict')
const { once } = require('node:events')
const fs = require('node:fs')
const { test } = require('node:test')
const { POSIX, Scratch, assertHas, ids, range, until } = require('./support.js')

async function take(listener, count) {
  const lines = []
  while (lines.length < count) lines.push(await listener.json())
  return lines
}

test('listen gives what is unread, then each arrival, and consumes nothing', async (t) => {
  const box = new Scratch(t)
  const [, ...unread] = box.fill(3)
  box.run(['read', 'a:b', '--limit', '1'])
  const listener = box.start(['listen', 'a:b'])
  const starting = box.fill(2, { to: '*' })
  const lines = await take(listener, 4)
  assert.deepEqual(Object.keys(lines[0]), [
    'cursor',
    'id',
    'from',
    'to',
    'subject',
    'date',
    'note',
  ])
  assert.deepEqual(ids(lines), [...unread, ...starting])
  await box.armed('a:b')
  box.fill(1, { to: 'a:c' })
  box.fill(1, { from: 'a:b', to: '*' })
  const alreadyRead = box.insert({ read_at: 'then' })
  assert.equal((await listener.json()).id, alreadyRead)
  assert.equal(box.status().unread, 4)
})

test('listen repeats and skips nothing after archive, delete or cleanup', async (t) => {
  const box = new Scratch(t)
  box.fill(2)
  const listener = box.start(['listen', 'a:b'])
  let newest = (await take(listener, 2))[1].id
  const removals = [
    () => box.run(['archive', 'a:b', newest]),
    () => box.run(['delete', 'a:b', newest]),
    () => box.sql(`DELETE FROM messages WHERE id = '${newest}'; VACUUM`),
    () => (
      box.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'"),
      box.run(['cleanup', '--older-than', '1'])
    ),
  ]
  for (const remove of removals) {
    remove()
    ;[newest] = box.fill(1)
    assert.equal((await listener.json()).id, newest)
  }
})

test('listen resumes from any cursor, or from now', async (t) => {
  const box = new Scratch(t)
  const [first, read, third] = box.fill(3)
  box.run(['ack', 'a:b', read])
  const listener = box.start(['listen', 'a:b'])
  const lines = await take(listener, 2)
  assert.deepEqual(ids(lines), [first, third])
  listener.kill('SIGKILL')
  const whileDown = box.fill(2)
  box.run(['ack', 'a:b', whileDown[0]])
  const resume = async (since, count) =>
    ids(await take(box.start(['listen', 'a:b', '--since', since]), count))
  assert.deepEqual(await resume(lines[0].cursor, 3), [third, ...whileDown])
  assert.deepEqual(await resume(lines[1].cursor, 2), whileDown)

  const fromNow = box.start(['listen', 'a:c', '--since', 'now'])
  await box.armed('a:c')
  assert.deepEqual(box.fill(1, { to: 'a:c' }), ids(await take(fromNow, 1)))
})

test(
  'behind a stalled reader, listen does not grow, loses nothing and obeys a signal',
  { skip: process.platform !== 'linux' },
  async (t) => {
    const box = new Scratch(t)
    const mail = box.open({ durability: 'process' })
    const send = (count) =>
      ids(
        mail.sendMany(
          range(count).map(() => ({
            from: 'a:a',
            to: 'a:b',
            subject: '😀'.repeat(200),
          })),
        ),
      )
    const peak = (child) =>
      Number(
        /VmHWM:\s*(\d+)/.exec(
          fs.readFileSync(`/proc/${child.pid}/status`, 'utf8'),
        )[1],
      )
    const sent = send(3000)
    const [listener, stalled] = range(2).map(() => box.start(['listen', 'a:b']))
    const heard = await take(listener, 2500)
    const before = peak(listener)
    sent.push(...send(20_000))
    heard.push(...(await take(listener, 20_500)))
    assert.deepEqual(ids(heard), sent)
    assert.ok(
      peak(listener) - before < 4000,
      `it grew by ${peak(listener) - before} kB behind 16,000 kB of mail`,
    )
    if (stalled.stdout.readableLength === 0)
      await once(stalled.stdout, 'readable')
    stalled.kill('SIGTERM')
    assert.deepEqual(await stalled.exited, [null, 'SIGTERM'])
  },
)

test('waits deliver when no bell can be set up, or when it has gone', async (t) => {
  for (const sabotage of ['before', 'after']) {
    const box = new Scratch(t)
    if (sabotage === 'before') box.write('mail.db-wake', 'a file in the way')
    const listener = box.start(['listen', 'a:b'])
    await box.armed('a:b')
    const mail = box.open()
    const watch = mail.watch('a:b')
    if (sabotage === 'after') fs.rmSync(`${box.path}-wake`, { recursive: true })
    const { id } = mail.send({ from: 'a:a', to: 'a:b', subject: 's' })
    assert.equal((await listener.json()).id, id)
    assert.equal((await watch).messages[0].id, id)
  }
})

test(
  "a ring clears a killed waiter's pipe, and writes to nothing but pipes",
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const watch = box.start(['watch', 'a:b'])
    await box.armed('a:b')
    watch.kill('SIGKILL')
    await watch.exited
    const victim = box.write('victim', 'intact')
    fs.symlinkSync(victim, `${box.path}-wake/a.b/soft.bell`)
    fs.linkSync(victim, `${box.path}-wake/a.b/hard.bell`)
    box.fill(1)
    assert.deepEqual(
      fs.readdirSync(`${box.path}-wake`, { recursive: true }).toSorted(),
      ['a.b', 'a.b/hard.bell', 'a.b/soft.bell'],
    )
    assert.equal(fs.readFileSync(victim, 'utf8'), 'intact')
  },
)

test('ask', async (t) => {
  const box = new Scratch(t)
  const args = [
    'ask',
    '--from',
    'a:b',
    '--to',
    'a:a',
    '--subject',
    'Which?',
    '--key',
    'k',
  ]
  const { stdout, stderr } = box.exec([...args, '--timeout-minutes', '0.001'])
  const { id, ...timedOut } = JSON.parse(stdout)
  await t.test('names its question when it times out', () => {
    assert.deepEqual(timedOut, { reply: null, timeout: true })
    assert.ok(JSON.parse(stderr).warning.includes(id))
  })
  const asker = box.start(args)
  await until(() => fs.existsSync(`${box.path}-wake`))
  box.fill(1)
  box.run(['send', '--from', 'a:a', '--to', 'a:c', '--reply-to', id])
  box.run(['send', '--from', 'a:a', '--reply-to', id, '--body', 'This one'])
  const answer = await asker.answer()
  await t.test('waits for its own reply', () => {
    assertHas(answer, { id, timeout: false })
    assert.equal(answer.reply.body, 'This one')
  })
  await t.test('marks only that reply', () => {
    assertHas(box.status(), { unread: 1, unacked: 2 })
  })
  await t.test('resumes by key, without asking again', () => {
    assert.equal(box.run(['list', 'a:a']).length, 1)
    assert.deepEqual(box.run(args), answer)
  })
})
