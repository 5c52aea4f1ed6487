'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch, ids } = require('./support.js')

test('every command that takes an id takes its first six characters, and answers with the whole', (t) => {
  const box = new Scratch(t)
  const [first, second, third, fourth] = box.fill(4)
  const [finished, cancelled, moved] = box.fill(3, { task: true })
  const run = (...args) =>
    box.run(
      args.map((arg) =>
        arg.length === 36 ? arg.slice(0, 6).toUpperCase() : arg,
      ),
    )
  assert.equal(run('show', first).id, first)
  assert.deepEqual(ids(run('list', 'a:b', '--before', second)), [first])
  assert.deepEqual(ids(run('search', '--before', second)), [first])
  assert.deepEqual(ids(run('tasks', '--before', cancelled)), [finished])
  const reply = run('send', '--from', 'a:b', '--reply-to', first)
  assert.deepEqual(
    [reply.acked, box.run(['show', reply.id]).reply_to],
    [first, first],
  )
  assert.deepEqual(ids(run('read', 'a:a', '--thread', first).messages), [
    first,
    reply.id,
  ])
  assert.match(
    box.exec(['export', '--thread', first.slice(0, 6)]).stdout,
    /"messages":2/,
  )
  for (const [command, id] of [
    ['ack', second],
    ['archive', third],
    ['delete', fourth],
  ]) {
    assert.deepEqual(run(command, 'a:b', id, id).message_ids, [id])
  }
  assert.deepEqual(ids(run('list', 'a:b', '--before', fourth)), [second, first])
  assert.equal(run('finish', 'a:b', finished).id, finished)
  assert.equal(run('cancel', 'a:a', cancelled).id, cancelled)
  const { id } = run('reassign', 'a:a', moved, '--to', 'a:c')
  assert.equal(box.run(['show', id]).reply_to, moved)
  run('release', run('claim', 'a:c').delivery.token, '--fail')
  assert.deepEqual(run('retry', 'a:c', id).message_ids, [id])
  assert.equal(
    run(
      'send',
      '--complete',
      run('claim', 'a:c').delivery.token,
      '--reply-to',
      id,
    ).acked,
    id,
  )
  assert.deepEqual(
    [
      box.open().show(first.slice(0, 13)).id,
      box.open().thread(first.slice(0, 6)).length,
    ],
    [first, 2],
  )
})

test('a prefix that is ambiguous, unknown or too short is refused, and changes nothing', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  const twins = ['abcdef01', 'ABCDEF02'].map((start) =>
    box.insert({ id: `${start}-0000-4000-8000-000000000000` }),
  )
  for (const args of [
    ['show'],
    ['ack', 'a:b'],
    ['send', '--from', 'a:b', '--reply-to'],
    ['read', 'a:b', '--thread'],
  ]) {
    const error = box.fail([...args, 'abcdef'])
    assert.ok(
      twins.every((id) => error.includes(id)),
      error,
    )
  }
  assert.match(box.fail(['show', 'abcde']), /first 6 characters/)
  assert.match(box.fail(['show', 'abcdee']), /abcdee/)
  assert.equal(box.status().unacked, 2)
  assert.equal(box.run(['show', 'abcdef02']).id, twins[1])
})

test('a retry with a key may spell the id that it answers either way', (t) => {
  const box = new Scratch(t)
  const [id] = box.fill(1)
  const reply = (given) =>
    box.run([
      'send',
      '--from',
      'a:b',
      '--reply-to',
      given,
      '--body',
      'b',
      '--key',
      'k',
    ]).id
  assert.equal(reply(id.slice(0, 8)), reply(id))
})
