'use strict'
// The ways to reach a server, and keeping its password off the network.

const assert = require('node:assert/strict')
const { createHash } = require('node:crypto')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const { test } = require('node:test')
const { until } = require('../support.js')
const { invite, joining, newcomer, warnings } = require('./fleet-support.js')
const { Machine, Server, joined, mutualTls, peer } = require('./support.js')

/** Mail crosses with `url` and `flags`. With `wrongUrl` and `wrongFlags`, the status gives `cause`. */
async function reach(t, [url, ...flags], [wrongUrl, ...wrongFlags], cause) {
  const [a, b] = await joined(t, { a: url, b: url }, ...flags)
  const wrong = new Machine(t, 'c', wrongUrl, ...wrongFlags)
  await b.has(a.send('hello'))
  wrong.relay = wrong.start(['relay', 'run'])
  await until(() => cause.test(wrong.report().error))
  await wrong.down('SIGTERM')
  return JSON.stringify([
    a.report(),
    wrong.report(),
    await wrong.relay.stderrText,
  ])
}

test('a password or a token in the URL works, and is never shown', async (t) => {
  for (const [config, secret] of [
    [
      'user: me, password: "s3cret@/é"',
      `me:${encodeURIComponent('s3cret@/é')}`,
    ],
    ['token: s3cret', 's3cret'],
  ]) {
    const { url } = await Server.start(t, `authorization { ${config} }`)
    assert.doesNotMatch(
      await reach(
        t,
        [url.replace('//', `//${secret}@`)],
        [url.replace('//', `//${secret}x@`)],
        /authorization/i,
      ),
      /s3cret/,
    )
  }
})

test('TLS works, with a private authority and a client certificate', async (t) => {
  const server = await Server.start(t, mutualTls)
  const [url, client] = [
    `tls://localhost:${server.port}`,
    [
      '--tls-cert',
      `${server.home}/leaf.pem`,
      '--tls-key',
      `${server.home}/leaf.key`,
    ],
  ]
  await reach(
    t,
    [url, '--tls-ca', `${server.home}/ca.pem`, ...client],
    [url, ...client],
    /certificate/,
  )
})

test('a credentials file works', async (t) => {
  const jwt = peer('@nats-io/jwt')
  const [operator, account, system, user] = [
    jwt.createOperator(),
    jwt.createAccount(),
    jwt.createAccount(),
    jwt.createUser(),
  ]
  const limits = {
    conn: -1,
    subs: -1,
    data: -1,
    payload: -1,
    wildcards: true,
    disk_storage: -1,
    mem_storage: -1,
    streams: -1,
    consumer: -1,
  }
  const accounts = [
    [account, { limits }],
    [system, {}],
  ].map(
    async ([key, claims]) =>
      `${key.getPublicKey()}: ${await jwt.encodeAccount('a', key, claims, { signer: operator })}`,
  )
  const server = await Server.start(
    t,
    `operator: ${await jwt.encodeOperator('o', operator)}
    system_account: ${system.getPublicKey()}\nresolver: MEMORY\nresolver_preload: {\n${(await Promise.all(accounts)).join('\n')}\n}`,
  )
  const creds = Buffer.from(
    jwt.fmtCreds(await jwt.encodeUser('u', user, account), user),
  ).toString()
  const saved = server.write(
    'user.creds',
    `\uFEFF${creds.replaceAll('\n', '\r\n')}`,
  )
  await reach(t, [server.url, '--creds', saved], [server.url], /authorization/i)
})

/** A stand-in for a server, on loopback. It greets with `info`, records what it is sent, and hangs up once a client has logged in. */
async function listener(t, info = {}) {
  const heard = { connections: 0, text: '' }
  const server = net.createServer((socket) => {
    heard.connections++
    socket
      .on('error', () => {})
      .write(`INFO ${JSON.stringify({ max_payload: 1 << 20, ...info })}\r\n`)
    socket.on('data', (data) => {
      heard.text += data
      if (`${data}`.includes('PING')) socket.end('PONG\r\n')
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close())
  return Object.assign(heard, { port: server.address().port })
}

/** 0.0.0.0 is not a loopback address, so the rule applies, and yet a connection to it would reach only the listener. */
const beyondLoopback = ({ port }) => `nats://me:s3cret@0.0.0.0:${port}`

test('init refuses a password or credentials beyond loopback without TLS, and names a URL that it takes', async (t) => {
  const [server, a] = [await listener(t), newcomer(t, 'a')]
  const init = (url, ...flags) => [
    'relay',
    'init',
    '--name',
    'a',
    '--url',
    url,
    ...flags,
  ]
  const error = a.fail(init(beyondLoopback(server)))
  assert.match(
    error,
    new RegExp(`in clear.*--url tls://0.0.0.0:${server.port}`),
  )
  assert.doesNotMatch(error, /s3cret/)
  assert.match(
    a.fail(init(`nats://0.0.0.0:${server.port}`, '--creds', 'user.creds')),
    /in clear/,
  )
  a.run(init(beyondLoopback(server).replace('nats', 'tls')))
  assert.match(a.fail(init(`nats://0.0.0.0:${server.port}`)), /in clear/)
})

test('a password that an earlier release stored is neither sent in clear nor passed on', async (t) => {
  const server = await listener(t)
  const a = new Machine(t, 'a', `nats://127.0.0.1:${server.port}`)
  const settings = JSON.parse(
    fs.readFileSync(a.configFile('relay.json'), 'utf8'),
  )
  fs.writeFileSync(
    a.configFile('relay.json'),
    JSON.stringify({ ...settings, server: { url: beyondLoopback(server) } }),
  )
  for (const command of ['run', 'invite'])
    assert.match(a.fail(['relay', command]), /in clear/)
  assert.match(warnings(a), /in clear.*--url tls:/)
  assert.equal(server.connections, 0)
})

test('join refuses an invitation whose password would cross in clear', async (t) => {
  const server = await listener(t)
  const [prefix, encoded] = invite(
    new Machine(t, 'a', `nats://127.0.0.1:${server.port}`),
  ).split('.')
  const json = Buffer.from(
    JSON.stringify({
      ...JSON.parse(Buffer.from(encoded, 'base64url').subarray(4)),
      url: beyondLoopback(server),
    }),
  )
  const input = `${prefix}.${Buffer.concat([createHash('sha256').update(json).digest().subarray(0, 4), json]).toString('base64url')}`
  const b = newcomer(t, 'b')
  assert.match(b.fail(joining(b), 1, { input }), /in clear/)
  assert.equal(server.connections, 0)
})

test('one tls:// URL in a list keeps the password from a server that offers no TLS', async (t) => {
  const [first, second] = [await listener(t), await listener(t)]
  const a = new Machine(
    t,
    'a',
    `${beyondLoopback(first)},tls://127.0.0.1:${second.port}`,
  )
  a.start(['relay', 'run'])
  await until(() => first.connections > 2 && second.connections > 2)
  assert.doesNotMatch(first.text + second.text, /s3cret/)
})

test('a server that another advertises is never connected to', async (t) => {
  const advertised = await listener(t)
  const chosen = await listener(t, {
    connect_urls: [`127.0.0.1:${advertised.port}`],
  })
  new Machine(t, 'a', `nats://me:s3cret@127.0.0.1:${chosen.port}`).start([
    'relay',
    'run',
  ])
  await until(() => chosen.connections > 20)
  assert.deepEqual(
    [/s3cret/.test(chosen.text), advertised.connections],
    [true, 0],
  )
})
