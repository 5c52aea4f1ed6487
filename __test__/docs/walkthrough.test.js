'use strict'
// Runs the commands of docs/walkthrough.md, and holds them to the output that it shows.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, ROOT, Scratch } = require('../support.js')

/** Takes out what differs from run to run. */
const steady = (text) =>
  text
    .replaceAll(/\b[0-9a-f]{8}(-[-0-9a-f]{27})?\b/g, 'ID')
    .replaceAll(/\d\d-\d\d \d\d:\d\d|\b\d+s\b/g, 'TIME')
    .replaceAll(/File: .*\/shop\//g, 'File: shop/')
    .replaceAll(/(· Task|has cancelled) .*/g, '$1 …')

test('the walkthrough runs as it is written', (t) => {
  const box = new Scratch(t)
  const blocks = [
    ...fs
      .readFileSync(path.join(ROOT, 'docs/walkthrough.md'), 'utf8')
      .matchAll(/^```(\w+)\n(.*?)^```$/gms),
  ]
  const all = (language) =>
    blocks
      .filter((block) => block[1] === language)
      .map((block) => block[2])
      .join('')
  const env = {
    PATH: path.dirname(EXE) + path.delimiter + box.env.PATH,
    TMPDIR: box.home,
  }
  const { status, stdout, stderr } = box.exec(['-e', '-c', all('sh')], {
    file: 'bash',
    env,
  })
  assert.equal(status, 0, stderr)
  assert.equal(steady(stdout), steady(all('text')))
})
