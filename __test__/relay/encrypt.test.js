'use strict'
// What the server, a removed machine and the thief of an invitation can read.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  chain,
  content,
  invite,
  join,
  joining,
  newcomer,
  tap,
  trusts,
  warnings,
} = require('./fleet-support.js')
const { Machine, Server, settled } = require('./support.js')

/** The mail keys that `machine` holds: all of them, or those of `owners`. */
function heldKeys(machine, owners) {
  const keys = machine.mailKeys()
  return owners
    ? owners.flatMap(({ key }) => keys[key])
    : Object.values(keys).flat()
}
const stateOf = (machine, agent) =>
  machine.run(['who', '--agent', agent])[0]?.state

test('the server sees no subject, body, address, ref, file, role or key', async (t) => {
  const server = await Server.start(t)
  const seen = await tap(server)
  const a = new Machine(t, 'a', server.url)
  const b = join(t, 'b', a)
  for (const machine of [a, b]) await machine.up()
  b.run(['join', 'zebra:walrus', '--role', 'giraffe'])
  b.start(['listen', 'zebra:walrus'])
  await until(() => stateOf(a, 'zebra:walrus') === 'idle')
  const { id } = a.run([
    'send',
    '--from',
    'zebra:otter',
    '--to',
    'zebra:walrus',
    '--subject',
    'pelican',
    '--body',
    'flamingo',
    '--ref',
    a.write('buffalo.txt', ''),
    '--attach',
    a.write('badger.txt', 'antelope'),
    '--task',
  ])
  await b.has(id)
  assert.equal(
    fs.readFileSync(b.run(['show', id]).refs.at(-1), 'utf8'),
    'antelope',
  )
  b.run(['finish', 'zebra:walrus', id, '--body', 'penguin'])
  await until(() => a.subjects().length === 2)
  await settled(a, b)

  const secrets = new RegExp(
    [
      'zebra|walrus|giraffe|otter|pelican|flamingo|buffalo|badger|antelope|penguin',
      id,
      ...heldKeys(a),
      ...heldKeys(b),
    ].join('|'),
  )
  const published = seen.filter(({ subject }) =>
    /^agent-mail(-live)?\./.test(subject),
  )
  for (const kind of ['batch', 'statement', 'join', 'heartbeat'])
    assert.ok(
      published.some(({ text }) => content(text)[kind]),
      kind,
    )
  assert.ok(seen.some(({ subject }) => subject.startsWith('agent-mail-files.')))
  assert.ok(!seen.some(({ text }) => text.includes('tickets')))
  for (const { subject, text } of seen) {
    const decoded = (text.match(/[\w-]{40,}/g) ?? []).map((run) =>
      Buffer.from(run, 'base64url').toString('latin1'),
    )
    assert.doesNotMatch([subject, text, ...decoded].join(), secrets)
  }
  assert.equal(fs.statSync(a.configFile('relay.keys')).mode & 0o777, 0o600)
  for (const name of fs
    .readdirSync(path.dirname(a.path))
    .filter(
      (file) =>
        file.startsWith('mail.db') &&
        fs.statSync(path.join(path.dirname(a.path), file)).isFile(),
    )) {
    assert.ok(
      !heldKeys(a).some((key) =>
        fs
          .readFileSync(path.join(path.dirname(a.path), name), 'latin1')
          .includes(key),
      ),
      name,
    )
  }
})

test("the server's store holds no mail in clear", async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await b.has(a.send('pelican', '--body', 'flamingo'))
  await server.down()
  const files = fs
    .readdirSync(path.join(server.home, 'store'), { recursive: true })
    .filter((name) => name.endsWith('.blk'))
  const stored = files
    .map((name) =>
      fs.readFileSync(path.join(server.home, 'store', name), 'latin1'),
    )
    .join()
  assert.match(stored, /"batch"/)
  assert.doesNotMatch(stored, /pelican|flamingo|app:worker/)
})

test('a removed machine reads nothing that is sent afterwards, even by a member that was off at the time', async (t) => {
  const [, a, b, c, gone] = await chain(t, ['a', 'b', 'c', 'gone'])
  for (const machine of [a, b, c]) await gone.has(machine.send('before'))
  await c.down()
  c.send('queued')
  const stolen = () => heldKeys(gone, [a, b, c])
  // Mail can be read before the statement that gives its key is saved.
  await until(() => [a, b, c].every(({ key }) => gone.mailKeys()[key]?.length))
  const before = stolen()
  a.run(['relay', 'untrust', 'gone'])
  await b.has(a.send('from a'))
  await a.has(b.send('from b'))
  await c.up()
  await settled(a, b, c)
  assert.equal(a.subjects().length, 6)

  // It still trusts them all, and reads the whole stream again.
  await gone.down()
  await gone.up('--from-start')
  await until(
    () => gone.sql('SELECT 1 FROM machines WHERE locked').length === 3,
  )
  assert.deepEqual(
    [gone.subjects(), stolen(), before.length],
    [['before', 'before', 'before'], before, 3],
  )
  a.start(['listen', 'app:late'])
  await until(() => stateOf(b, 'app:late') === 'idle')
  assert.equal(stateOf(gone, 'app:late'), undefined)
})

test('a new member reads the earlier mail once any member is running, though its sender is off', async (t) => {
  const [, a, b, old] = await chain(t, ['a', 'b', 'old'])
  await b.has(a.send('1'))
  b.run(['relay', 'untrust', 'old'])
  await trusts(a, 'b')
  await b.has(a.send('2'))
  await Promise.all([a, b, old].map((machine) => machine.down()))
  const c = join(t, 'c', b)
  await c.up()
  await until(() =>
    /a has not yet given this machine the key/.test(warnings(c)),
  )
  assert.deepEqual(c.subjects(), [])
  await b.up()
  await until(() => c.subjects().length === 2)
  assert.deepEqual(
    [c.subjects(), c.report().missed, c.report().kept],
    [['1', '2'], undefined, 0],
  )
  assert.doesNotMatch(warnings(c), /the key/)
})

test('the thief of an invitation reads the mail only by joining in time, where every member sees it', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await b.has(a.send('secret'))
  const [used, unused] = [invite(a), invite(a)]
  assert.ok(
    !heldKeys(a).some((key) =>
      Buffer.from(used.split('.')[1], 'base64url').includes(key),
    ),
  )
  const c = newcomer(t, 'c')
  c.run(joining(c), { input: used })
  const late = new Machine(t, 'late', server.url)
  late.fail(joining(late), 1, { input: used })
  // It writes itself into its own list of members, which no member does.
  const [settings, { fleet, members }] = [late, a].map((machine) =>
    JSON.parse(fs.readFileSync(machine.configFile('relay.json'), 'utf8')),
  )
  fs.writeFileSync(
    late.configFile('relay.json'),
    JSON.stringify({
      ...settings,
      fleet,
      members: [...members, { machine: 'late', key: late.key, at: Date.now() }],
    }),
  )
  await late.up()
  await until(
    () => late.sql('SELECT 1 FROM machines WHERE locked').length === 1,
  )
  await until(() => /a does not trust this machine/.test(warnings(late)))
  assert.deepEqual(late.subjects(), [])

  const quick = newcomer(t, 'quick')
  quick.run(joining(quick), { input: unused })
  await quick.up()
  await until(() => quick.subjects().length === 1)
  await until(() => b.report().machines.some(({ name }) => name === 'quick'))
})

test('a deleted mailbox gets its encrypted mail back, and a relay killed while publishing doubles none', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  await a.has(b.send('from b'))
  for (let round = 0; round < 5; round++) {
    a.fill(200)
    await a.down()
    await a.up()
  }
  await settled(a, b)
  assert.equal(b.subjects().length, 1001)
  await a.down()
  fs.rmSync(path.dirname(a.path), { recursive: true })
  await a.up()
  await until(() => a.subjects().length === 1001)
})
