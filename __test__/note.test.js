'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { NOTE, SEND, Scratch } = require('./support.js')

test("the note about another agent's text", async (t) => {
  const box = new Scratch(t)
  const note = (...args) => box.run(args).note
  const ask = [
    'ask',
    '--from',
    'a:b',
    '--to',
    'a:a',
    '--subject',
    'Which?',
    '--key',
    'k',
    '--timeout-minutes',
    '0',
  ]
  const commands = [
    ['watch', 'a:b', '--once'],
    ['read', 'a:b', '--no-mark-read'],
    ['cleanup', '--older-than', '1', '--unread', '--dry-run'],
    ['claim', 'a:b'],
    ask,
  ]
  await t.test('is left out of an answer that has none', () => {
    for (const args of commands) assert.equal(note(...args), undefined, args[0])
    assert.equal(note(...SEND), undefined)
  })
  const id = box.insert({ created: '2001-01-01T00:00:00Z' })
  await t.test('comes with a receipt that repeats a subject', () => {
    // A reply that has no subject of its own repeats the other agent's.
    assert.equal(
      note('send', '--from', 'a:a', '--reply-to', box.run(ask).id),
      NOTE,
    )
  })
  await t.test('comes with every answer that has mail', async () => {
    assert.equal((await box.start(['listen', 'a:b']).json()).note, NOTE)
    for (const args of [
      ...commands,
      ['show', id],
      ['read', 'a:b', '--thread', id],
    ])
      assert.equal(note(...args), NOTE, args[0])
  })
  await t.test('comes with --fields only if they have such text', () => {
    for (const fields of ['id,subject', 'body', 'refs'])
      assert.equal(
        note('read', 'a:b', '--all', '--fields', fields),
        NOTE,
        fields,
      )
    assert.equal(
      note('read', 'a:b', '--all', '--fields', 'id,sender'),
      undefined,
    )
  })
  await t.test('is described for each command that gives it', () => {
    for (const name of [
      'send',
      'read',
      'watch',
      'show',
      'listen',
      'ask',
      'claim',
    ])
      assert.match(
        JSON.stringify(box.run(['describe', name])),
        /"note"|note\?/,
        name,
      )
  })
})
