'use strict'
// Adding machines with invitations, and removing them.

const assert = require('node:assert/strict')
const { generateKeyPairSync, sign } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { asOperator } = require('./files-support.js')
const {
  chain,
  content,
  invite,
  join,
  joining,
  newcomer,
  tap,
  trusted,
  trusts,
  warnings,
} = require('./fleet-support.js')
const { Machine, Server, mutualTls, settled } = require('./support.js')

const refusal = (machine, input, ...flags) =>
  machine.fail(joining(machine, ...flags), 1, { input })
const rejections = (machine) =>
  Object.values(machine.report().rejected).reduce((sum, count) => sum + count)

test('two commands add a machine to the whole fleet, even to members that are switched off', async (t) => {
  const [, a, b, c] = await chain(t, ['a', 'b', 'c'], '--project', 'app')
  const before = a.send('before')
  await settled(a, b, c)
  await Promise.all([a.down(), b.down()])

  const d = newcomer(t, 'd')
  const answer = b.run(['relay', 'invite'])
  assert.deepEqual(Object.keys(answer), ['invite', 'expires_at'])
  assert.equal(
    Math.round((Date.parse(answer.expires_at) - Date.now()) / 60_000),
    60,
  )
  const joined = d.run(['relay', 'join', answer.invite, '--name', 'd'])
  assert.deepEqual(
    [Object.keys(joined.trusted), joined.projects, joined.next],
    [['a', 'b', 'c'], ['app'], ['agent-mail relay run']],
  )
  const hello = d.send('hello')
  await d.up()
  await Promise.all([d.has(before), c.has(hello)])
  await a.up()
  await a.has(hello)
  await d.has(a.send('welcome'))
  assert.deepEqual(
    [trusted(a), rejections(a), rejections(d), d.report().missed],
    ['b,c,d', 0, 0, undefined],
  )
})

test('an invitation works once, and its maker hears of the second user', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  const [secret, first, second] = [
    invite(a),
    newcomer(t, 'thief'),
    newcomer(t, 'c'),
  ]
  const { public_key } = first.run(joining(first), { input: secret })
  assert.match(refusal(second, secret), /used, by thief.*relay untrust thief/)
  assert.match(second.fail(['relay', 'status']), /no relay yet/)
  assert.equal(
    first.run(joining(first), { input: secret }).public_key,
    public_key,
  )
  await b.has(a.send('after'))
  assert.deepEqual([trusted(a), trusted(b)], ['b,thief', 'a,thief'])
  assert.match(
    (await a.log()).stderr,
    /c could not join, because thief had used its invitation/,
  )
})

test('of several machines that use one invitation at once, all agree on one', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  const secret = invite(b)
  const rivals = ['w', 'x', 'y', 'z'].map((name) => newcomer(t, name))
  const ends = await Promise.all(
    rivals.map((rival) =>
      rival.start(['relay', 'join', secret, '--name', rival.name]).done(),
    ),
  )
  const winners = rivals
    .filter((_, at) => ends[at].status === 0)
    .map(({ name }) => name)
  assert.equal(winners.length, 1)
  await Promise.all([trusts(a, `b,${winners}`), trusts(b, `a,${winners}`)])
})

test('an invitation that has expired, or whose maker has been removed, admits nobody', async (t) => {
  const [, a, b, c] = await chain(t, ['a', 'b', 'c'])
  const { invite: brief, expires_at } = a.run([
    'relay',
    'invite',
    '--minutes',
    '0.01',
  ])
  const orphaned = invite(c)
  a.run(['relay', 'untrust', 'c'])
  await trusts(b, 'a')
  await until(() => Date.now() > Date.parse(expires_at))
  assert.match(refusal(newcomer(t, 'd'), brief), /expired at .*relay invite/)
  assert.match(refusal(newcomer(t, 'e'), orphaned), /void, because c/)
  await b.has(a.send('after'))
  assert.deepEqual([trusted(a), trusted(b)], ['b', 'a'])
})

test('the request that the server holds cannot be used for another key', async (t) => {
  const server = await Server.start(t)
  const seen = await tap(server)
  const a = new Machine(t, 'a', server.url)
  const secret = invite(a)
  const b = newcomer(t, 'b')
  b.run(joining(b), { input: secret })
  const request = await until(() =>
    seen.find(({ subject }) => subject === 'agent-mail.b.fleet'),
  )
  const oneTimeKey = JSON.parse(
    Buffer.from(secret.split('.')[1], 'base64url').subarray(4),
  ).secret
  assert.ok(oneTimeKey.length === 64 && !request.text.includes(oneTimeKey))

  // The same request under another machine's own, sound signature comes first in the stream.
  const { privateKey, publicKey } = generateKeyPairSync('ed25519')
  const key = Buffer.from(
    publicKey.export({ format: 'jwk' }).x,
    'base64url',
  ).toString('hex')
  const copied = `${JSON.stringify({ ...content(request.text), key })}\n`
  await server.stream(async ({ streams, publish }) => {
    await streams.purge('AGENT_MAIL')
    await publish(
      `${sign(null, Buffer.from(copied), privateKey).toString('base64url')}\n${copied}`,
    )
    await publish(request.text)
  })
  await a.up()
  await trusts(a, 'b')
  assert.equal(a.report().trusted.b, b.report().public_key)
})

test('a name is refused while it is taken, which does not use the invitation up', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  const [secret, twin] = [invite(a), newcomer(t, 'b')]
  assert.match(refusal(twin, secret), /already has a machine named b/)
  await b.down()
  a.run(['relay', 'untrust', 'b'])
  await b.up()
  await until(() => /has been removed/.test(warnings(b)))
  const { public_key } = twin.run(joining(twin), { input: secret })
  await until(() => a.report().trusted.b === public_key)

  await a.down()
  await a.up('--from-start')
  await twin.up()
  await a.has(twin.send('again'))
  assert.deepEqual(a.report().trusted, { b: public_key })
})

test('untrust on any member removes a machine for all, and keeps what it sent before', async (t) => {
  const [, a, b, c, d] = await chain(t, ['a', 'b', 'c', 'd'])
  await d.down()
  const before = a.send('before')
  await c.has(before)
  await c.down()
  assert.match(
    c.run(['relay', 'untrust', 'a']).warnings[0],
    /until this machine tells them/,
  )
  await c.up()
  await trusts(b, 'c,d')
  await until(() => /has been removed/.test(warnings(a)))
  a.send('queued')
  // The machines that the founder invited stay. It has no say any more: neither its removals nor its invitations count.
  a.run(['relay', 'untrust', 'b'])
  assert.match(a.fail(['relay', 'invite']), /has been removed/)
  await d.up()
  await d.has(before)
  const last = d.send('last')
  await b.has(last)
  assert.deepEqual(
    [b.subjects(), d.subjects(), trusted(d)],
    [['before', 'last'], ['before', 'last'], 'b,c'],
  )
})

test('a member from which the server withholds a removal learns of it from the one that made it', async (t) => {
  const [server, a, b, c] = await chain(t, ['a', 'b', 'c'])
  await b.down()
  a.run(['relay', 'untrust', 'c'])
  await until(() => /has been removed/.test(warnings(c)))
  await Promise.all([a.down(), c.down()])
  await server.stream(({ streams }) => streams.purge('AGENT_MAIL'))
  await b.up()
  await until(() => b.report().missed)
  assert.equal(trusted(b), 'a,c')
  await a.up()
  await trusts(b, 'a')
})

test('a machine that is alone keeps its mail queued, and sends it to the fleet that it joins', async (t) => {
  const [server, a] = await chain(t, ['a', 'b'])
  const early = a.send('early')
  await a.drained()
  const c = new Machine(t, 'c', server.url)
  invite(c)
  await c.up()
  const id = c.send('queued', '--attach', c.write('file', 'x'))
  await until(() => c.report().untrusted)
  assert.match(
    warnings(c),
    /No other machine is in a fleet with this one.*relay invite/,
  )
  await c.join(a)
  await Promise.all([a.has(id), c.has(early)])
  assert.deepEqual(
    [a.run(['show', id]).attachments[0].missing, c.report().kept],
    [undefined, 0],
  )
})

test('a member of one fleet cannot take its keys and its queue to another', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  a.run(['relay', 'untrust', 'b'])
  await until(() => /has been removed/.test(warnings(b)))
  const stranger = new Machine(t, 'stranger', server.url)
  for (const machine of [a, b]) {
    await machine.down()
    assert.match(refusal(machine, invite(stranger)), /member of another fleet/)
  }
})

test('join keeps the settings that a machine has, unless its flags change them', async (t) => {
  const [server, a] = await chain(t, ['a', 'b'], '--project', 'app')
  const c = new Machine(t, 'c', server.url, '--project', 'web')
  const joinWith = (...flags) =>
    c.run(['relay', 'join', invite(a), ...flags]).projects
  assert.deepEqual(
    [
      joinWith(),
      joinWith('--project', 'docs'),
      joinWith(),
      joinWith('--unset', 'project'),
      joinWith(),
    ],
    [['web'], ['docs'], ['docs'], [], []],
  )
})

test('members that missed a join learn of it from the others', async (t) => {
  const [server, a, b] = await chain(t, ['a', 'b'])
  await b.down()
  const c = join(t, 'c', a)
  await trusts(a, 'b,c')
  await a.down()
  await server.stream(({ streams }) => streams.purge('AGENT_MAIL'))
  for (const machine of [c, b, a]) await machine.up()
  await b.has(c.send('hello'))
})

test('an invitation is read as people pass it on, and a mistake is named without showing it', async (t) => {
  const server = await Server.start(t, 'authorization { token: s3cret }')
  const a = newcomer(t, 'a')
  a.run(['relay', 'init', '--name', 'a', '--url', '-'], {
    input: `${server.url.replace('//', '//s3cret@')}\n`,
  })
  const forms = [
    (text) => text,
    (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
    (text) => JSON.parse(text).invite.replaceAll(/.{70}/g, '$&\r\n  '),
  ]
  for (const [at, form] of forms.entries()) {
    const machine = newcomer(t, `m${at}`)
    const { status, stdout, stderr } = machine.exec(joining(machine), {
      input: form(a.exec(['relay', 'invite']).stdout),
    })
    assert.deepEqual([status, /s3cret/.test(stdout)], [0, false], stderr)
  }
  const [secret, b] = [invite(a), newcomer(t, 'b')]
  assert.match(
    Buffer.from(secret.split('.')[1], 'base64url').toString(),
    /s3cret/,
  )
  const altered =
    secret.slice(0, 60) + (secret[60] === 'A' ? 'B' : 'A') + secret.slice(61)
  for (const [input, expected] of [
    ['hello', /not an invitation/],
    [secret.slice(0, -9), /cut short/],
    [altered, /cut short or altered/],
    [secret.replace('2.', '1.'), /Upgrade/],
  ]) {
    assert.match(refusal(b, input), expected)
  }
  for (const [input, expected] of [
    ['', /is empty/],
    ['x'.repeat(2 << 20), /over 1 MiB/],
  ])
    assert.match(b.fail(joining(b), 2, { input }), expected)
  assert.deepEqual(fs.readdirSync(b.home), [])
  assert.match(refusal(a, secret), /made that invitation/)
  for (const minutes of ['0', '-1', '20000', 'nan'])
    assert.match(a.fail(['relay', 'invite', '--minutes', minutes]), /minutes/)

  await server.down()
  const error = refusal(b, secret)
  assert.ok(
    /Cannot join through .*--url/.test(error) && !error.includes('s3cret'),
    error,
  )
  await server.up()
  b.run(joining(b), { input: secret })
  assert.doesNotMatch(fs.readFileSync(b.path, 'latin1'), /s3cret/)
})

test("an invitation carries the server's authority, and no private key", async (t) => {
  const server = await Server.start(t, mutualTls)
  const file = (name) => path.join(server.home, name)
  const bundle = server.write(
    'bundle.pem',
    fs.readFileSync(file('ca.key'), 'utf8') +
      fs.readFileSync(file('ca.pem'), 'utf8'),
  )
  const client = ['--tls-cert', file('leaf.pem'), '--tls-key', file('leaf.key')]
  const a = new Machine(
    t,
    'a',
    `tls://localhost:${server.port}`,
    '--tls-ca',
    bundle,
    ...client,
  )
  assert.doesNotMatch(
    Buffer.from(invite(a).split('.')[1], 'base64url').toString(),
    /PRIVATE/,
  )
  assert.match(
    refusal(newcomer(t, 'b'), invite(a)),
    /needs --tls-cert FILE and --tls-key FILE/,
  )
  const b = join(t, 'b', a, ...client)
  for (const machine of [a, b]) await machine.up()
  await a.has(b.send('hello'))
})

test('a join that no member can have seen is warned of, or refused', async (t) => {
  const [server, a] = await chain(t, ['a', 'b'])
  const [stray, c] = [newcomer(t, 'stray'), newcomer(t, 'c')]
  const { url } = await Server.start(t)
  const secret = invite(a)
  assert.match(
    stray.run(joining(stray, '--url', url), { input: secret }).warnings[0],
    /nothing from a yet.*--url/,
  )
  const mended = stray.run(
    joining(stray, '--url', server.url.replace('127.0.0.1', 'localhost')),
    { input: secret },
  )
  assert.equal(mended.warnings, undefined)
  await trusts(a, 'b,stray')

  const lone = new Machine(t, 'lone', url)
  const { invite: brief, expires_at } = lone.run([
    'relay',
    'invite',
    '--minutes',
    '0.1',
  ])
  c.run(joining(c), { input: brief })
  await asOperator({ url }, ({ streams }) => streams.purge('AGENT_MAIL'))
  await until(() => Date.now() > Date.parse(expires_at))
  assert.match(refusal(c, brief), /expired/)
})

test("mail and files queue at a server that has no sign of a member, and cross at the fleet's", async (t) => {
  const [server, a] = await chain(t, ['a', 'b'])
  const [wrong, stray, input] = [
    await Server.start(t),
    newcomer(t, 'stray'),
    invite(a),
  ]
  stray.run(joining(stray, '--url', wrong.url), { input })
  const id = stray.send('queued', '--attach', stray.write('file', 'x'))
  await stray.up()
  const { connection, backlog } = await stray.reports(({ error }) =>
    /no sign of another member/.test(error),
  )
  assert.deepEqual([connection, backlog], ['connected', 1])
  stray.run(joining(stray, '--url', server.url), { input })
  await a.has(id)
  assert.equal(a.run(['show', id]).attachments[0].missing, undefined)
})

test('a member that has joined and never run gets what was published meanwhile', async (t) => {
  const a = new Machine(t, 'a', (await Server.start(t)).url)
  const [b, id] = [join(t, 'b', a), a.send('meanwhile')]
  await a.up()
  await a.drained()
  await a.down()
  await b.up()
  await b.has(id)
})

for (const where of ['the same', 'another']) {
  test(`a founder cannot leave a machine that has joined it unseen, for a fleet on ${where} server`, async (t) => {
    const server = await Server.start(t)
    const { url } = where === 'another' ? await Server.start(t) : server
    const [a, c] = [new Machine(t, 'a', server.url), new Machine(t, 'c', url)]
    join(t, 'b', a)
    assert.match(
      refusal(a, invite(c), '--url', url),
      /b has joined this machine's fleet.*relay invite` here.*on c/,
    )
  })

  test(`the invitations of a founder are void once it has joined a fleet on ${where} server`, async (t) => {
    const server = await Server.start(t)
    const { url } = where === 'another' ? await Server.start(t) : server
    const [a, c] = [new Machine(t, 'a', server.url), new Machine(t, 'c', url)]
    const stale = invite(a)
    a.run(joining(a, '--url', url), { input: invite(c) })
    assert.match(refusal(newcomer(t, 'b'), stale), /void, because a/)
  })
}

test('two machines that join each other at once end in one fleet', async (t) => {
  const { url } = await Server.start(t)
  const [a, b] = ['a', 'b'].map((name) => new Machine(t, name, url))
  const [fromA, fromB] = [invite(a), invite(b)]
  const ends = await Promise.all([
    a.start(['relay', 'join', fromB]).done(),
    b.start(['relay', 'join', fromA]).done(),
  ])
  assert.deepEqual(
    ends.map(({ status }) => status).toSorted((one, other) => one - other),
    [0, 1],
  )
  await Promise.all([a.up(), b.up()])
  await Promise.all([a.has(b.send('from b')), b.has(a.send('from a'))])
})
