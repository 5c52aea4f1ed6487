'use strict'
// The hooks of docs/other-runtimes.md, run as they are written. __test__/live runs the rest of that page.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, POSIX, ROOT, Scratch } = require('./support.js')

const PAGE = fs.readFileSync(path.join(ROOT, 'docs/other-runtimes.md'), 'utf8')

test("the page's calls", POSIX, async (t) => {
  const box = new Scratch(t)
  const [definition] = /^report\(\) \{$[^]*?^\}$/m.exec(PAGE)
  const [start, prompt, afterTool, stop, wait, end] = [
    ...PAGE.matchAll(/\| `(report [^`]+)`/g),
  ].map(([, call]) => async () => {
    const shell = box.start(['-c', `${definition}\n${call}`], {
      file: 'sh',
      env: { PATH: `${path.dirname(EXE)}:/usr/bin:/bin` },
    })
    return (await shell.answer()).additional_context
  })
  const state = () => box.run(['who', '--agent', 'app:other'])[0].state
  const send = () => box.fill(1, { to: 'app:other' })

  await t.test('give a primer', async () => {
    assert.match(await start(), /your address .* is app:other\./)
  })
  await t.test('start a turn', async () => {
    assert.equal(await prompt(), undefined)
    assert.equal(state(), 'working')
  })
  await t.test('give a notice', async () => {
    send()
    assert.match(await afterTool(), /1 unread message for app:other/)
  })
  await t.test('refuse a stop once', async () => {
    assert.match(await stop(), /1 unread message/)
    assert.equal(await stop(), undefined)
  })
  await t.test('wait, and wake for mail', async () => {
    const woken = wait()
    await box.armed('app:other')
    assert.equal(state(), 'idle')
    send()
    assert.match(await woken, /2 unread messages/)
  })
  await t.test('end the conversation', async () => {
    assert.equal(await end(), undefined)
    assert.equal(state(), 'gone')
  })
})
