'use strict'
// Answers that a model reads fit in what every runtime shows, and say how to get the rest.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { Scratch, range } = require('./support.js')

const PAGE_BYTES = 10_000
const MODELS_SHELL = { env: { CODEX_THREAD_ID: 'thread' } }
const FULL = { body: 'x'.repeat(2000) }
const LONG_SUBJECT = { subject: 's'.repeat(200) }

const ids = (rows) => rows.map(({ id }) => id)

function assertFits(text) {
  assert.ok(
    Buffer.byteLength(text) < PAGE_BYTES,
    `${Buffer.byteLength(text)} bytes`,
  )
}

/** Runs a command as a model does, and checks that all of its output fits. */
function inShell(box, args) {
  const { status, stdout, stderr } = box.exec(args, MODELS_SHELL)
  assert.equal(status, 0, stderr)
  assertFits(stdout + stderr)
  return { stdout, stderr }
}

/** Gives a function that calls a tool as the client `name`, and checks that all of its blocks fit. */
async function asRuntime(box, name = 'codex-mcp-client') {
  const mcp = await connect(box, { name })
  return async (tool, given) => {
    const { content } = await mcp.callTool({
      name: `mail_${tool}`,
      arguments: given,
    })
    const blocks = content.map(({ text }) => text)
    assertFits(blocks.join('\n'))
    return blocks
  }
}

test("in a model's shell, read marks only a page, whatever its flags", (t) => {
  for (const flags of [[], ['--limit', '20'], ['--text']]) {
    const box = new Scratch(t)
    box.fill(12, FULL)
    const { stdout } = inShell(box, ['read', 'a:b', ...flags])
    const shown = stdout.split(FULL.body).length - 1
    assert.equal(box.status().unread, 12 - shown)
    assert.ok(shown >= 3)
  }
})

test('a program that gives a limit gets that many', (t) => {
  const box = new Scratch(t)
  box.fill(12, FULL)
  assert.equal(box.run(['read', 'a:b', '--limit', '12']).count, 12)
})

test('an offset reaches what remains of a thread, or of mail that has been read', async (t) => {
  const box = new Scratch(t)
  const [first] = box.fill(1, FULL)
  const sent = [first, ...box.fill(11, { ...FULL, replyTo: first })]
  box.run(['read', 'a:b', '--limit', '12'])
  const call = await asRuntime(box)
  const inTool = (given) => async (offset) =>
    (await call('read', { ...given, offset }))[0]
  const inCommand = (flag) => (offset) =>
    inShell(box, ['read', 'a:b', flag, '--offset', `${offset}`]).stdout
  for (const read of [
    ...[{ thread: first }, { all: true }, { unacked: true }].map(inTool),
    ...['--all', '--unacked'].map(inCommand),
  ]) {
    const seen = []
    for (let remaining = 12; remaining > 0;) {
      const page = JSON.parse(await read(seen.length))
      seen.push(...ids(page.messages))
      remaining = page.remaining ?? 0
      assert.equal(remaining, 12 - seen.length)
    }
    assert.deepEqual(seen, sent)
  }
  assert.equal(
    box.run(['read', 'a:b', '--thread', first], MODELS_SHELL).count,
    12,
  )
  assert.match(
    box.fail(['read', 'a:b', '--thread', first, '--offset', '12']),
    /--offset must be between 0 and 11, got 12/,
  )
})

test('a list stops at a page, and says where to go on', async (t) => {
  const box = new Scratch(t)
  const sent = box.fill(50, { ...LONG_SUBJECT, task: true }).toReversed()
  const call = await asRuntime(box)
  const asGemini = await asRuntime(box, 'gemini-cli-mcp-client')
  for (const name of ['list', 'search', 'tasks']) {
    const ways = {
      async tool(before) {
        const [rows, note] = await call(name, { before })
        return [JSON.parse(rows), note]
      },
      async object(before) {
        const { note, messages, tasks } = JSON.parse(
          await asGemini(name, { before }),
        )
        return [messages ?? tasks, note]
      },
    }
    for (const [way, page] of Object.entries(ways)) {
      await t.test(`${name}, as ${way}`, async () => {
        const seen = []
        let before
        do {
          const [rows, note] = await page(before)
          seen.push(...ids(rows))
          before = /more did not fit.*before ([\w-]+)/.exec(note)?.[1]
        } while (before)
        assert.deepEqual(seen, sent)
      })
    }
  }
  await t.test(
    'but not for a program, even one that a model has started',
    async () => {
      assert.equal(box.run(['list', 'a:b'], MODELS_SHELL).length, 50)
      assert.equal((await (await connect(box)).run('list')).length, 50)
    },
  )
})

test('a wait lists a page, and counts the rest', async (t) => {
  const box = new Scratch(t)
  box.fill(60, LONG_SUBJECT)
  const call = await asRuntime(box)
  const { messages, remaining } = JSON.parse(await call('wait', {}))
  assert.equal(messages.length + remaining, 60)
})

test("in a model's shell, the manual fits and lacks nothing", (t) => {
  const box = new Scratch(t)
  assert.deepEqual(
    JSON.parse(inShell(box, ['describe']).stdout),
    box.run(['describe']),
  )
})

test('a message that is larger than a page is given whole, after a warning', async (t) => {
  const box = new Scratch(t)
  const body = 'x'.repeat(12_000)
  const [id] = box.fill(1)
  box.sql(`UPDATE messages SET body = '${body}' WHERE id = '${id}'`)
  const mcp = await connect(box)
  const command = `parts, 1 to 2, starting with: agent-mail show ${id} --part 1`
  const tool = `parts, 1 to 2, starting with: mail_show {"id":"${id}","part":1}`
  for (const [answer, fix] of [
    [box.run(['show', id]), command],
    [box.run(['read', 'a:b', '--no-mark-read']), command],
    [await mcp.run('show', { id }), tool],
    [await mcp.run('read', { thread: id }), tool],
    [box.run(['claim', 'a:b']), command],
  ]) {
    assert.equal(Object.keys(answer)[0], 'warnings')
    assert.ok(answer.warnings[0].endsWith(fix), answer.warnings[0])
    assert.equal(
      (answer.messages?.[0] ?? answer.delivery?.message ?? answer).body,
      body,
    )
  }
})

test('the parts of a message each fit, and together are its JSON', (t) => {
  const box = new Scratch(t)
  const body = '"\\😀\u0085\u202ex'.repeat(2000)
  const [id] = box.fill(1)
  box.sql(`UPDATE messages SET body = '${body}' WHERE id = '${id}'`)
  const part = (number) =>
    JSON.parse(inShell(box, ['show', id, '--part', `${number}`]).stdout)
  const { parts } = part(1)
  const texts = range(parts).map((at) => part(at + 1).text)
  assert.equal(JSON.parse(texts.join('')).body, body)
  assert.match(
    box.fail(['show', id, '--part', '99']),
    new RegExp(`--part must be between 1 and ${parts}, got 99`),
  )
})

test('a part that a model fills in unasked changes nothing for a small message', async (t) => {
  const box = new Scratch(t)
  const [id] = box.fill(1)
  const mcp = await connect(box)
  for (const part of [0, 1])
    assert.deepEqual(
      await mcp.run('show', { id, part }),
      await mcp.run('show', { id }),
    )
})
