'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch, ids } = require('./support.js')

test("an id's first six characters are taken, and the whole is answered, by", async (t) => {
  const box = new Scratch(t)
  const [first, second, third, fourth] = box.fill(4)
  const [finished, cancelled, moved] = box.fill(3, { task: true })
  const run = (...args) =>
    box.run(
      args.map((arg) =>
        arg.length === 36 ? arg.slice(0, 6).toUpperCase() : arg,
      ),
    )
  await t.test('show', () => {
    assert.equal(run('show', first).id, first)
  })
  await t.test('--before of list, search and tasks', () => {
    assert.deepEqual(ids(run('list', 'a:b', '--before', second)), [first])
    assert.deepEqual(ids(run('search', '--before', second)), [first])
    assert.deepEqual(ids(run('tasks', '--before', cancelled)), [finished])
  })
  const reply = run('send', '--from', 'a:b', '--reply-to', first)
  await t.test('send --reply-to', () => {
    assert.deepEqual(reply.acked, first)
    assert.deepEqual(box.run(['show', reply.id]).reply_to, first)
  })
  await t.test('--thread of read and export', () => {
    assert.deepEqual(ids(run('read', 'a:a', '--thread', first).messages), [
      first,
      reply.id,
    ])
    assert.match(
      box.exec(['export', '--thread', first.slice(0, 6)]).stdout,
      /"messages":2/,
    )
  })
  await t.test('ack, archive and delete', () => {
    for (const [command, id] of [
      ['ack', second],
      ['archive', third],
      ['delete', fourth],
    ]) {
      assert.deepEqual(run(command, 'a:b', id, id).message_ids, [id])
    }
  })
  await t.test('--before, for a message since deleted', () => {
    assert.deepEqual(ids(run('list', 'a:b', '--before', fourth)), [
      second,
      first,
    ])
  })
  await t.test('finish', () => {
    assert.equal(run('finish', 'a:b', finished).id, finished)
  })
  await t.test('cancel', () => {
    assert.equal(run('cancel', 'a:a', cancelled).id, cancelled)
  })
  const { id } = run('reassign', 'a:a', moved, '--to', 'a:c')
  await t.test('reassign', () => {
    assert.equal(box.run(['show', id]).reply_to, moved)
  })
  await t.test('retry', () => {
    run('release', run('claim', 'a:c').delivery.token, '--fail')
    assert.deepEqual(run('retry', 'a:c', id).message_ids, [id])
  })
  await t.test('send --complete', () => {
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
  })
  await t.test('the API', () => {
    assert.equal(box.open().show(first.slice(0, 13)).id, first)
    assert.equal(box.open().thread(first.slice(0, 6)).length, 2)
  })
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
