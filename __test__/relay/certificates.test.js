'use strict'
// Self-signed certificates, and servers that start with TLS.

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { SERVERS, Server, joined, refused } = require('./support.js')

const SELF_SIGNED =
  'openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.pem'
const LEAF = `${SELF_SIGNED} -addext basicConstraints=CA:FALSE`

/** A server whose certificate `command` makes. Gives it with the URL and the flag that reach it. */
async function secured(t, command, setting = '', options = {}) {
  const server = await Server.start(
    t,
    (box) => {
      assert.equal(box.shell(command).status, 0)
      return `tls { cert_file: server.pem, key_file: server.key\n${setting} }`
    },
    options,
  )
  return [
    server,
    `tls://127.0.0.1:${server.port}`,
    '--tls-ca',
    `${server.home}/server.pem`,
  ]
}

async function crosses(t, url, ...flags) {
  const [a, b] = await joined(t, { a: url, b: url }, ...flags)
  await b.has(a.send('hello'))
  assert.deepEqual(await a.log(), { reconnections: 0, stderr: '' })
}

describe('certificates', { concurrency: true }, () => {
  for (const [fault, command] of [
    ["openssl's defaults", SELF_SIGNED],
    ['no subjectAltName', LEAF],
  ]) {
    test(`a self-signed certificate with ${fault} is refused with a command that makes one which works`, async (t) => {
      const [server, ...reach] = await secured(t, command)
      const error = await refused(t, /certificate/, ...reach)
      assert.equal(server.shell(error.match(/`(openssl .*?)`/)[1]).status, 0)
      await server.down()
      await server.up()
      assert.match(
        await refused(t, /certificate/, reach[0]),
        /with --tls-ca FILE/,
      )
      await crosses(t, ...reach)
    })
  }

  test('handshake_first needs only a tls:// URL', async (t) => {
    const command = `${LEAF} -addext subjectAltName=IP:127.0.0.1`
    const [server, ...reach] = await secured(
      t,
      command,
      'handshake_first: true',
      { file: SERVERS.recent },
    )
    const [plain, unknown] = await Promise.all([
      refused(t, /handshake_first/, server.url),
      refused(t, /certificate/, reach[0]),
      crosses(t, ...reach),
    ])
    assert.match(plain, /tls:\/\/ URL/)
    assert.match(unknown, /with --tls-ca FILE/)
  })
})
