'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { NOTE, SEND, Scratch } = require('./support.js')

test("a command's answer has the note exactly when it carries another agent's text", async (t) => {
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
  for (const args of commands) assert.equal(note(...args), undefined, args[0])
  assert.equal(note(...SEND), undefined)

  const id = box.insert({ created: '2001-01-01T00:00:00Z' })
  // A reply that has no subject of its own repeats the other agent's.
  assert.equal(
    note('send', '--from', 'a:a', '--reply-to', box.run(ask).id),
    NOTE,
  )
  assert.equal((await box.start(['listen', 'a:b']).json()).note, NOTE)
  for (const args of [
    ...commands,
    ['show', id],
    ['read', 'a:b', '--thread', id],
  ])
    assert.equal(note(...args), NOTE, args[0])
  const withFields = (fields) =>
    note('read', 'a:b', '--all', '--fields', fields)
  assert.deepEqual(
    ['id,subject', 'body', 'refs', 'id,sender'].map(withFields),
    [NOTE, NOTE, NOTE, undefined],
  )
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
