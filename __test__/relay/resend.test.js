'use strict'
// Changes that the server has lost come again from a mailbox that has them.

const assert = require('node:assert/strict')
const { randomBytes } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { describe, test } = require('node:test')
const { until } = require('../support.js')
const { CHUNK, contentOf, uploaded } = require('./files-support.js')
const { invite, joining, join, trusts } = require('./fleet-support.js')
const { age, cleanUp, purge } = require('./resend-support.js')
const { fleet, settled } = require('./support.js')

/** Each prepares the server, and gives the function that makes it lose what it has stored since. */
const LOSSES = {
  purged: async (server) => () => purge(server),
  'put back to an earlier copy': async (server) => {
    const [store, copy] = ['store', 'copy'].map((name) =>
      path.join(server.home, name),
    )
    await server.down()
    fs.cpSync(store, copy, { recursive: true })
    await server.up()
    return async () => {
      await server.down()
      fs.rmSync(store, { recursive: true })
      fs.renameSync(copy, store)
      await server.up()
    }
  },
  replaced: async (server) => async () => {
    await server.down()
    fs.rmSync(path.join(server.home, 'store'), { recursive: true })
    await server.up()
  },
}

const mailOf = (machine) =>
  machine.sql(
    'SELECT id, subject, body, read_at, acked_at FROM messages ORDER BY id',
  )

const converged = (...machines) =>
  until(
    () =>
      new Set(machines.map((machine) => JSON.stringify(mailOf(machine))))
        .size === 1,
  )

const isConfirmed = (sender, by) =>
  sender.sql(
    `SELECT 1 FROM machines, relay WHERE name = '${by.name}' AND confirmed ->> '$[#-1][1]' = published`,
  ).length

describe('mail for a machine that is off', () => {
  for (const [loss, prepare] of Object.entries(LOSSES)) {
    test(`arrives once, with its states, after the server's store is ${loss}`, async (t) => {
      const [server, a, b] = await fleet(t, ['a', 'b'])
      await b.has(a.send('before'))
      await b.down()
      const lose = await prepare(server)
      const task = a.send('task', '--task', '--ref', '.')
      a.send('read', '--to', 'app:local')
      a.run(['read', 'app:local', '--ack'])
      const content = randomBytes(2 * CHUNK)
      const file = a.send('file', '--attach', a.write('file', content))
      await a.drained()
      await uploaded(a)
      await lose()
      await b.up()
      await converged(a, b)
      assert.deepEqual(b.subjects(), ['before', 'task', 'read', 'file'])
      assert.ok(contentOf(b, file).equals(content))
      assert.deepEqual(b.run(['show', task]).refs, [`a:${a.home}`])
      const { missed, rejected } = await b.reports(({ warnings }) => !warnings)
      assert.deepEqual([missed?.from ?? [], rejected.replay], [[], 0])
    })
  }

  test('arrives though the two are never on together, and status says meanwhile that it is asked for', async (t) => {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    await b.down()
    const lost = a.send('lost')
    await a.drained()
    await purge(server)
    const later = a.send('later')
    await a.drained()
    await a.down()

    await b.up()
    await b.has(later)
    const { missed, warnings } = b.report()
    assert.deepEqual(missed.from, ['a'])
    assert.match(warnings.join(), /Some mail from a has not come/)
    await server.stream(({ streams }) =>
      until(() =>
        streams
          .getMessage('AGENT_MAIL', { last_by_subj: 'agent-mail.b' })
          .catch(() => false),
      ),
    )
    await b.down()

    const count = (streams) =>
      streams
        .info('AGENT_MAIL', { subjects_filter: 'agent-mail.a' })
        .then(({ state }) => state.subjects['agent-mail.a'])
    await a.up()
    // Those are the later message, its inventory and the answer.
    await server.stream(({ streams }) =>
      until(async () => (await count(streams)) >= 3),
    )
    await a.down()
    await b.up()
    await b.has(lost)
  })

  test('comes from another member while its own machine is off, as if from that', async (t) => {
    const [server, a, b, c] = await fleet(t, ['a', 'b', 'c'])
    await b.down()
    const id = a.send('task', '--task', '--ref', '.', '--ref', `c:${c.home}`)
    const file = a.send('file', '--attach', a.write('file', 'content'))
    await c.has(file)
    await a.down()
    await purge(server)
    await b.up()
    await b.has(id)
    // The roll call holds up the request for the file.
    b.run(['relay', 'untrust', 'a', '--keep', 'c'])
    await b.has(file)
    assert.equal(`${contentOf(b, file)}`, 'content')
    const { origin, refs } = b.run(['show', id])
    assert.deepEqual([origin, refs], ['a', [`a:${a.home}`, `c:${c.home}`]])
  })

  test('is spared by cleanup until that machine has confirmed it', async (t) => {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    await b.down()
    const id = a.send('read', '--to', 'app:local')
    a.run(['read', 'app:local', '--ack'])
    await a.drained()
    age(a)
    assert.equal(cleanUp(a), 0)
    await purge(server)
    await b.up()
    await b.has(id)
    await until(() => cleanUp(a) === 1)
  })

  test('comes without the words of what has been deleted since', async (t) => {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    b.run(['read', 'app:lead'])
    await settled(a, b)
    await b.down()
    const { id } = a.run(
      'send --from app:lead --to app:local --task --subject secret'.split(' '),
    )
    a.run(['complete', a.run(['claim', 'app:local']).delivery.token])
    await a.drained()
    a.run(['delete', 'app:local', id])
    await a.drained()
    await purge(server)
    await b.up()
    const [notice] = await until(() =>
      [b.run(['read', 'app:lead']).messages].find((rows) => rows.length),
    )
    assert.deepEqual([notice.notice, notice.reply_to], ['done', id])
    for (const machine of [a, b])
      assert.doesNotMatch(machine.exec(['export']).stdout, /secret/)
  })
})

test('a restored mailbox gets back its own mail and that of others, though the stream has neither', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  const { path: copy } = a.run(['backup', 'copy.db'])
  const own = a.send('own', '--ref', '.')
  await b.has(own)
  b.run(['read', 'app:worker', '--ack'])
  b.send('theirs')
  await settled(a, b)
  await a.down('SIGTERM')
  fs.renameSync(copy, a.path)
  await purge(server)
  a.send('after')
  await a.up()
  await until(() => a.subjects().length === 3)
  await converged(a, b)
  const { origin, refs } = a.run(['show', own])
  assert.deepEqual([origin, refs], [undefined, [a.home]])
})

test('a new member gets the mail that left the stream before it joined', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  const id = a.send('early')
  await settled(a, b)
  await purge(server)
  const c = join(t, 'c', b)
  await c.up()
  await c.has(id)
})

test('what a machine published after its removal arrives once it has joined again', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  await a.down()
  a.run(['relay', 'untrust', 'b'])
  const id = b.send('unaware')
  await b.drained()
  await a.up()
  await a.reports(({ rejected }) => rejected.untrusted === 1)
  await b.reports(({ warnings }) => /has been removed/.test(warnings))
  await b.down()
  b.run(joining(b), { input: invite(a) })
  await b.up()
  await trusts(a, 'b')
  await a.has(id)
})

test('changes that are queued offline keep all that they need through a cleanup', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  const toFinish = b.send('to finish', '--task', '--to', 'app:a')
  const toCancel = a.send('to cancel', '--task', '--to', 'app:b')
  await settled(a, b)
  await until(() => isConfirmed(a, b))
  await a.down()
  a.run(['finish', 'app:a', toFinish, '--body', 'result'])
  a.run(['cancel', 'app:a', toCancel])
  age(a)
  a.run(['cleanup', '--older-than', '1', '--unread'])
  await a.up()
  await settled(a, b)
  assert.deepEqual(
    [toFinish, toCancel].map((id) => b.run(['show', id]).task.state),
    ['done', 'cancelled'],
  )
  assert.deepEqual(
    b
      .run(['read', 'app:b'])
      .messages.map(({ outcome, body }) => [outcome, body]),
    [['done', 'result']],
  )
})

test('relay remove is refused while this machine alone has mail that another lacks', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.down()
  const id = a.send('only here')
  await a.drained()
  await a.down()
  await purge(server)
  assert.match(a.fail(['relay', 'remove']), /has not confirmed.*--force/)
  for (const machine of [a, b]) await machine.up()
  await b.has(id)
  await until(() => isConfirmed(a, b))
  await settled(a, b)
  await a.down()
  assert.equal(a.run(['relay', 'remove']).removed, true)
})

test('a flood that is larger than the stream arrives whole', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await server.stream(({ streams }) =>
    streams.update('AGENT_MAIL', { max_bytes: 50_000 }),
  )
  for (const machine of [a, b]) await machine.down()
  a.fill(300, { body: 'x'.repeat(1000) })
  await a.up()
  await a.drained()
  await b.up()
  await b.reports(() => b.subjects().length === 300)
})

describe('a sender is told', () => {
  const noticesOf = (machine, agent) =>
    machine
      .run(['read', agent])
      .messages.filter((row) => row.notice === 'undelivered')
  const told = (machine, agent) =>
    until(() => [noticesOf(machine, agent)].find((rows) => rows.length))

  test('of mail that another machine has not got in 90 days, and that machine of its loss', async (t) => {
    const [server, a, b] = await fleet(t, ['a', 'b'])
    b.run(['read', 'app:worker'])
    await b.has(a.send('delivered'))
    await until(() => isConfirmed(a, b))
    await b.down()
    const id = a.send('task', '--task')
    a.send('needs no relay', '--to', 'app:local')
    a.run(['relay', 'home', 'app:local'])
    await a.drained()
    await a.down()
    await purge(server)
    const days = 91 * 24 * 60 * 60 * 1000
    a.sql(
      `UPDATE relay_log SET at = at - ${days}; UPDATE machines SET added = added - ${days}`,
    )
    await a.up()
    const [notice, ...others] = await told(a, 'app:a')
    assert.deepEqual([notice.reply_to, others], [id, []])
    assert.match(notice.body, /machine b in 90 days.*agent-mail cancel/)
    await b.up()
    const { missed } = await b.reports(({ warnings }) =>
      /over 90 days ago.*export/.test(warnings),
    )
    assert.deepEqual(missed.from, ['a'])
  })

  test('of a result that is too large for the server, whose outcome still crosses', async (t) => {
    const [, a, b] = await fleet(t, ['a', 'b'], 'max_payload: 6000')
    const task = a.send('task', '--task')
    await b.has(task)
    b.run(['finish', 'app:worker', task, '--body', '😀'.repeat(2000)])
    const [notice] = await told(b, 'app:worker')
    assert.match(notice.body, /over the \d+ bytes.*shorter body/)
    await settled(a, b)
    const [reply] = a.run(['read', 'app:a']).messages
    assert.equal(reply.outcome, 'done')
    assert.match(reply.body, /too large/)
  })
})
