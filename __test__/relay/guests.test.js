'use strict'
// A removal takes with it the machines that the removed one invited.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  chain,
  content,
  invite,
  join,
  joining,
  tap,
  trusted,
  trusts,
  warnings,
} = require('./fleet-support.js')
const { Machine, Server, fleet } = require('./support.js')

const untrust = (machine, ...args) => machine.run(['relay', 'untrust', ...args])

/** The public keys to which the statements of `name` have granted mail keys. */
const readers = (seen, name) =>
  seen
    .filter(
      ({ subject, text }) => text && subject === `agent-mail.${name}.fleet`,
    )
    .flatMap(({ text }) =>
      Object.keys(content(text).statement?.grant?.readers ?? {}),
    )

test('a thief that joined while the relay was off is removed with its guests, before any gets a key', async (t) => {
  const server = await Server.start(t)
  const a = new Machine(t, 'a', server.url)
  const seen = await tap(server)
  const thief = join(t, 'thief', a)
  const guest = join(t, 'guest', thief)
  join(t, 'third', guest)
  const b = join(t, 'b', a)
  const id = a.send('secret')
  const answer = untrust(a, 'thief')
  assert.deepEqual(
    [answer.removed, Object.keys(answer.trusted)],
    [['thief', 'guest', 'third'], ['b']],
  )
  assert.match(answer.warnings[1], /: guest, third\..*relay invite.*relay join/)
  for (const machine of [a, b, thief, guest]) await machine.up()
  await b.has(id)
  await until(() => /has been removed/.test(warnings(guest)))
  assert.deepEqual(new Set(readers(seen, 'a')), new Set([a.key, b.key]))
  assert.deepEqual([trusted(b), guest.subjects()], ['a', []])
})

test('a guest that joins before the removal is announced goes too, on every member', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await a.down()
  const thief = join(t, 'thief', a)
  assert.deepEqual(untrust(a, 'thief').removed, ['thief'])
  const guest = join(t, 'guest', thief)
  await trusts(b, 'a,guest,thief')
  const seen = await tap(server)
  await a.up()
  await trusts(b, 'a')
  await b.has(a.send('after'))
  assert.deepEqual(
    [trusted(a), readers(seen, 'a').includes(guest.key)],
    ['b', false],
  )
  assert.match((await a.log()).stderr, /guest is no member, because thief/)
})

test('a known member is removed though the server does not answer, and an unknown one once it does', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await a.down()
  join(t, 'guest', b)
  join(t, 'thief', a)
  server.process.kill('SIGSTOP')
  const { removed, warnings } = untrust(a, 'b')
  await server.down()
  assert.deepEqual(removed, ['b'])
  assert.match(warnings[1], /could not be asked whom b has invited/)
  assert.match(a.fail(['relay', 'untrust', 'thief']), /keep the relay stopped/)
  await server.up()
  assert.deepEqual(untrust(a, 'thief').trusted, {})
})

test('removing the machine that invited all the others', async (t) => {
  const [, , b, c, d] = await fleet(t, ['laptop', 'b', 'c', 'd'])

  await t.test('is refused until the user says who stays', () => {
    assert.match(
      b.fail(['relay', 'untrust', 'laptop']),
      /untrust laptop --keep c d`.*untrust laptop --keep b`/,
    )
    for (const name of ['typo', 'laptop'])
      assert.match(
        b.fail(['relay', 'untrust', 'laptop', '--keep', name]),
        /names no member that could stay. Use any of b, c, d\./,
      )
    assert.equal(trusted(b), 'c,d,laptop')
  })

  await t.test('spares this machine and those that are kept', async () => {
    assert.deepEqual(untrust(b, 'laptop', '--keep', 'c').removed, [
      'laptop',
      'd',
    ])
    await trusts(c, 'b')
    await b.has(c.send('kept'))
  })

  await t.test('lets a guest come back with its queue', async () => {
    await until(() => /has been removed/.test(warnings(d)))
    await d.down()
    const id = d.send('queued')
    d.run(joining(d), { input: invite(c) })
    await d.up()
    await b.has(id)
    assert.equal(trusted(d), 'b,c')
  })
})

test('a machine can be kept though its inviter goes as a guest', async (t) => {
  const [, a, , , d] = await chain(t, ['a', 'b', 'c', 'd'])
  assert.deepEqual(untrust(a, 'b', '--keep', 'd').removed, ['b', 'c'])
  await trusts(d, 'a')
  await a.has(d.send('kept'))
})

test('the fix for a lost key keeps the machines that it had invited', async (t) => {
  const [, a, b, c] = await chain(t, ['a', 'b', 'c'])
  await b.down()
  fs.rmSync(b.configFile('relay.key'))
  const [, fix] = b
    .fail(['relay', 'run'])
    .match(/run `agent-mail (.*?)` on a member/)
  assert.deepEqual(a.run(fix.split(' ')).removed, ['b'])
  b.run(joining(b), { input: invite(a) })
  await b.up()
  await c.has(b.send('after'))
})

test('members with no inviter on record stay', async (t) => {
  const server = await Server.start(t)
  const a = new Machine(t, 'a', server.url)
  const b = join(t, 'b', a)
  join(t, 'c', b)
  await a.up()
  await trusts(a, 'b,c')
  await a.down()
  const file = a.configFile('relay.json')
  const settings = JSON.parse(fs.readFileSync(file, 'utf8'))
  for (const member of settings.members) delete member.inviter
  fs.writeFileSync(file, JSON.stringify(settings))
  assert.deepEqual(Object.keys(untrust(a, 'b').trusted), ['c'])
})
