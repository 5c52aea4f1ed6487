'use strict'
// Attachments that the server has lost, or that come late.

const assert = require('node:assert/strict')
const { randomBytes } = require('node:crypto')
const fs = require('node:fs')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  CHUNK,
  DAY_MS,
  FILES,
  asOperator,
  contentOf,
  holds,
  linkedFleet,
  published,
  transfers,
  uploaded,
} = require('./files-support.js')

/** The content as a program finds it that reads only the table of messages. */
const storedContent = (machine, id) =>
  fs.readFileSync(
    JSON.parse(
      machine.sql(`SELECT refs FROM messages WHERE id = '${id}'`)[0].refs,
    )[0],
  )

async function waitADay(machine, id) {
  await holds(machine, id)
  machine.sql(`UPDATE attachment_transfers SET stalled_ms = ${DAY_MS}`)
  await machine.has(id)
}

const altered = ({ subject, data }) => ({
  subject,
  data: data.map((byte, at) => (at === 99 ? byte ^ 1 : byte)),
})

for (const [loss, lose] of Object.entries({
  'its stream is deleted': ({ server }) =>
    asOperator(server, ({ streams }) => streams.delete(FILES)),
  'a chunk is altered': ({ replace, chunks: [first, second, last] }) =>
    replace([first, altered(second), last]),
})) {
  test(`a file arrives whole although ${loss}`, async (t) => {
    const sent = await published(t)
    const { b, id, content } = sent
    await lose(sent)
    await b.up()
    await b.has(id)
    assert.ok(storedContent(b, id).equals(content))
  })
}

test('a file arrives although the stream is purged in the middle of its upload', async (t) => {
  const [server, a, b] = await linkedFleet(t, ['a', 'b'])
  await b.down()
  a.link.allowance = 4 * CHUNK
  const content = randomBytes(10 * CHUNK)
  const id = a.send('s', '--attach', a.write('file', content))
  await until(() => transfers(a)[0]?.remaining < 10)
  await asOperator(server, ({ streams }) => streams.purge(FILES))
  a.link.allowance = Infinity
  await b.up()
  await b.has(id)
  assert.ok(storedContent(b, id).equals(content))
})

test('a lost file arrives although its two machines are never on together', async (t) => {
  const { server, a, b, id, content, replace } = await published(t)
  await a.down()
  await replace([])
  await b.up()
  await until(() => b.sql('SELECT 1 FROM wanted_files WHERE unanswered').length)
  await b.drained()
  await b.down()
  await a.up()
  await until(
    async () => (await asOperator(server, ({ all }) => all(FILES))).length >= 3,
  )
  await a.down()
  await b.up()
  await b.has(id)
  assert.ok(storedContent(b, id).equals(content))
})

test('another member uploads a lost file whose sender is off', async (t) => {
  const { a, b, c, id, content, replace } = await published(t, ['a', 'b', 'c'])
  await c.has(id)
  await a.down()
  await replace([])
  await b.up()
  await b.has(id)
  assert.ok(storedContent(b, id).equals(content))
})

test('a file whose upload ends after the day of waiting opens', async (t) => {
  const [, a, b] = await linkedFleet(t, ['a', 'b'])
  a.link.allowance = 0
  const id = a.send('s', '--attach', a.write('file', 'late'))
  await waitADay(b, id)
  const shown = b.run(['show', id])
  assert.deepEqual(
    [shown.attachments[0].missing, shown.refs],
    [true, [`a:${a.run(['show', id]).refs[0]}`]],
  )
  assert.match(b.exec(['show', id, '--text']).stdout, /missing\s+here/)
  a.link.allowance = Infinity
  await uploaded(a)
  await until(() => b.report().files === undefined)
  assert.equal(`${contentOf(b, id)}`, 'late')
  assert.match((await b.log()).stderr, /nothing more of it has come for a day/)
})

test('a missing file opens once its message is imported', async (t) => {
  const { a, b, id, content, replace } = await published(t)
  await a.down()
  await replace([])
  await b.up()
  await waitADay(b, id)
  b.run(['import', '-'], { input: a.exec(['export']).stdout })
  assert.ok(storedContent(b, id).equals(content))
  assert.equal(b.report().files, undefined)
})
