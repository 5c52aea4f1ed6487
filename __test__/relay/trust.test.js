'use strict'
// Signatures, replays, and the ways to reach a server.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { range, until } = require('../support.js')
const { Machine, Server, fleet, peer, settled } = require('./support.js')

const NONE = { unsigned: 0, altered: 0, untrusted: 0, replay: 0, unreadable: 0, too_large: 0 }

test('unsigned, altered, forged and repeated envelopes reach no inbox and block nothing', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('genuine'))
  b.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
  b.run(['cleanup', '--older-than', '1'])
  await server.stream(async ({ publish, last }) => {
    const envelope = `${await last()}`
    const bad = ['', 'hello', envelope.split('\n')[1], envelope.replace('genuine', 'forgery'), envelope.replace('"machine":"a"', '"machine":"b"'), envelope]
    for (const data of bad) await publish(data)
  })
  const impostor = new Machine(t, 'a', server.url)
  impostor.send('impostor')
  await impostor.up()
  await impostor.drained()
  await b.has(a.send('next'))
  assert.deepEqual(b.subjects(), ['next'])
  const { rejected, kept, untrusted } = b.report()
  assert.deepEqual([rejected, kept], [{ ...NONE, unsigned: 3, altered: 2, untrusted: 1, replay: 1 }, 7])
  assert.deepEqual(untrusted, [{ name: 'a', public_key: impostor.key, kept: 1 }])

  await b.down()
  await b.up('--from-start')
  await b.has(a.send('last'))
  assert.deepEqual([b.subjects(), b.report().rejected, b.report().missed], [['next', 'last'], rejected, undefined])
})

test('mail from a machine trusted later arrives in order, with what others did with it', async (t) => {
  const [server, b, c] = await fleet(t, ['b', 'c'])
  const a = new Machine(t, 'a', server.url)
  b.trust(a)
  await a.up()
  for (const subject of ['1', '2', '3']) await b.has(a.send(subject))
  b.run(['read', 'app:worker', '--ack', '--limit', '1'])
  await c.has(b.send('from b'))
  assert.deepEqual(c.subjects(), ['from b'])
  assert.deepEqual(c.trust(a), { name: 'a', public_key: a.key, retried: 3 })
  await c.has(a.send('4'))
  assert.deepEqual([c.subjects(), c.status('app:worker').unacked, c.report().kept], [['from b', '1', '2', '3', '4'], 4, 0])

  c.run(['relay', 'untrust', 'a'])
  a.send('5')
  await until(() => c.report().kept === 1)
  assert.ok(!c.subjects().includes('5'))
})

test('rejected envelopes are kept within a bound for each reason, and the stream has the rest', async (t) => {
  const [server, b] = await fleet(t, ['b'])
  const a = new Machine(t, 'a', server.url)
  await a.up()
  for (const subject of ['1', '2']) {
    a.send(subject)
    await a.drained()
  }
  await server.stream(async ({ publish }) => {
    for (const at of range(1100)) await publish(`junk ${at}`)
  })
  await until(() => b.report().rejected.unsigned === 1100)
  assert.equal(b.report().kept, 1002)
  await server.stream(async ({ publish }) => {
    for (const at of range(20)) await publish(`${at}`.padEnd(1_000_000))
  })
  await until(() => b.report().rejected.unsigned === 1120)
  assert.equal(b.report().kept, 18)

  await b.down()
  b.sql('DELETE FROM relay_rejected WHERE id = 1')
  assert.match(b.trust(a).warnings[0], /from the stream again/)
  await b.up()
  await until(() => b.subjects().length === 2)
  assert.deepEqual([b.subjects(), b.report().missed], [['1', '2'], undefined])
})

test('a change too large for the server is set aside, and large batches are split', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'], 'max_payload: 20000')
  a.insert({ body: 'x'.repeat(30_000) })
  a.fill(100, { body: 'x'.repeat(2000) })
  await settled(a, b)
  assert.deepEqual([b.subjects(), a.report().rejected], [range(100).map(String), { ...NONE, too_large: 1 }])
})

/** Mail crosses with `url` and `flags`. With `wrongUrl` and `wrongFlags`, the status gives `cause`. */
async function reach(t, [url, ...flags], [wrongUrl, ...wrongFlags], cause) {
  const [a, b, wrong] = [new Machine(t, 'a', url, ...flags), new Machine(t, 'b', url, ...flags), new Machine(t, 'c', wrongUrl, ...wrongFlags)]
  b.trust(a)
  for (const machine of [a, b]) await machine.up()
  await b.has(a.send('hello'))
  wrong.relay = wrong.start(['relay', 'run'])
  await until(() => cause.test(wrong.report().error))
  await wrong.down('SIGTERM')
  return JSON.stringify([a.report(), wrong.report(), await wrong.relay.stderrText])
}

test('a password or a token in the URL works, and is never shown', async (t) => {
  for (const [config, secret] of [['user: me, password: "s3cret@/é"', `me:${encodeURIComponent('s3cret@/é')}`], ['token: s3cret', 's3cret']]) {
    const { url } = await Server.start(t, `authorization { ${config} }`)
    assert.doesNotMatch(await reach(t, [url.replace('//', `//${secret}@`)], [url.replace('//', `//${secret}x@`)], /authorization/i), /s3cret/)
  }
})

test('TLS works, with a private authority and a client certificate', async (t) => {
  const server = await Server.start(t, (box) => {
    const make = (name, ...flags) => box.exec(['req', '-x509', '-nodes', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-subj', `/CN=${name}`, '-keyout', `${name}.key`, '-out', `${name}.pem`, ...flags], { file: 'openssl' })
    make('ca')
    make('leaf', '-CA', 'ca.pem', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', '-addext', 'subjectAltName=DNS:localhost')
    return 'tls { cert_file: leaf.pem, key_file: leaf.key, ca_file: ca.pem, verify: true }'
  })
  const [url, client] = [`tls://localhost:${server.port}`, ['--tls-cert', `${server.home}/leaf.pem`, '--tls-key', `${server.home}/leaf.key`]]
  await reach(t, [url, '--tls-ca', `${server.home}/ca.pem`, ...client], [url, ...client], /certificate/)
})

test('a credentials file works', async (t) => {
  const jwt = peer('@nats-io/jwt')
  const [operator, account, system, user] = [jwt.createOperator(), jwt.createAccount(), jwt.createAccount(), jwt.createUser()]
  const limits = { conn: -1, subs: -1, data: -1, payload: -1, wildcards: true, disk_storage: -1, mem_storage: -1, streams: -1, consumer: -1 }
  const accounts = [[account, { limits }], [system, {}]].map(async ([key, claims]) => `${key.getPublicKey()}: ${await jwt.encodeAccount('a', key, claims, { signer: operator })}`)
  const server = await Server.start(t, `operator: ${await jwt.encodeOperator('o', operator)}
    system_account: ${system.getPublicKey()}\nresolver: MEMORY\nresolver_preload: {\n${(await Promise.all(accounts)).join('\n')}\n}`)
  const creds = Buffer.from(jwt.fmtCreds(await jwt.encodeUser('u', user, account), user)).toString()
  const saved = server.write('user.creds', `\uFEFF${creds.replaceAll('\n', '\r\n')}`)
  await reach(t, [server.url, '--creds', saved], [server.url], /authorization/i)
})
