'use strict'
// The hooks of docs/other-runtimes.md, run as they are written. __test__/live runs the rest of that page.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, POSIX, ROOT, Scratch } = require('./support.js')

const PAGE = fs.readFileSync(path.join(ROOT, 'docs/other-runtimes.md'), 'utf8')

test(
  "the page's calls give a primer, a notice, a refused stop, a wake-up and an end",
  POSIX,
  async (t) => {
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

    assert.match(await start(), /your address .* is app:other\./)
    assert.deepEqual([await prompt(), state()], [undefined, 'working'])
    send()
    assert.match(await afterTool(), /1 unread message for app:other/)
    assert.match(await stop(), /1 unread message/)
    assert.equal(await stop(), undefined)
    const woken = wait()
    await box.armed('app:other')
    assert.equal(state(), 'idle')
    send()
    assert.match(await woken, /2 unread messages/)
    assert.deepEqual([await end(), state()], [undefined, 'gone'])
  },
)
