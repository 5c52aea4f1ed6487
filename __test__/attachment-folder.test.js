'use strict'
// What a sender and doctor say when the files of attachments cannot be written.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, POSIX, SEND, Scratch } = require('./support.js')

const NOBODY = 65534

/** Options that run a command as a user whom permissions bind. */
function unprivileged(box) {
  if (process.getuid() !== 0) return {}
  const file = path.join(box.home, 'program')
  fs.copyFileSync(EXE, file)
  fs.chownSync(box.home, NOBODY, NOBODY)
  return { file, uid: NOBODY, gid: NOBODY }
}

for (const [fault, make] of Object.entries({
  'is a link': (folder) => fs.symlinkSync(path.dirname(folder), folder),
  'is not a folder': (folder) => fs.writeFileSync(folder, ''),
  'is not writable': (folder) => fs.mkdirSync(folder, 0o555),
}))
  test(`mail.db-files ${fault}`, POSIX, async (t) => {
    const box = new Scratch(t)
    const user = unprivileged(box)
    const folder = `${box.path}-files`
    const fix = `mv ${folder} ${folder}.old`
    const send = [...SEND, '--attach', box.write('notes.txt', 'notes')]
    const assertSaid = (text) =>
      assert.ok(text.includes(`${folder} ${fault}`) && text.endsWith(fix), text)
    const findings = () =>
      JSON.parse(box.exec(['doctor'], user).stdout).findings.filter(
        ({ check }) => check === 'attachments',
      )
    box.run(['join', 'a:b'], user)
    make(folder)
    const { id, warnings } = box.run(send, user)

    await t.test('send says so', () => assertSaid(warnings[0]))
    await t.test('doctor says so', () => {
      const [finding] = findings()
      assert.equal(finding.severity, 'error')
      assertSaid(`${finding.problem} ${finding.fix}`)
    })
    await t.test('the fix works, for the mail that was sent too', () => {
      assert.equal(box.obey(fix).status, 0)
      const { refs } = box.run(['show', id], user)
      assert.equal(fs.readFileSync(refs[0], 'utf8'), 'notes')
      assert.deepEqual(findings(), [])
      assert.equal(box.run(send, user).warnings, undefined)
    })
  })

test('each way of sending a file warns once', async (t) => {
  const box = new Scratch(t)
  const attach = ['--attach', box.write('notes.txt', 'notes')]
  const task = () => box.run([...SEND, '--task', ...attach]).id
  box.write('mail.db-files', '')
  for (const [name, words] of Object.entries({
    'to several': [...SEND.with(4, 'a:b,a:c'), ...attach],
    finish: ['finish', 'a:b', task(), '--body', 'Done', ...attach],
    reassign: ['reassign', 'a:a', task(), '--to', 'a:c'],
  }))
    await t.test(name, () => {
      const { warnings } = box.run(words)
      assert.equal(
        warnings.filter((text) => /is not a folder/.test(text)).length,
        1,
      )
    })
})

test(
  "any other failure to write is reported in the system's words",
  POSIX,
  (t) => {
    const box = new Scratch(t)
    const send = [...SEND, '--attach', box.write('notes.txt', 'notes')]
    const [file] = box.run(['show', box.run(send).id]).refs
    fs.rmSync(file)
    fs.mkdirSync(file)
    assert.match(box.run(send).warnings[0], /cannot be written: Is a directory/)
  },
)
