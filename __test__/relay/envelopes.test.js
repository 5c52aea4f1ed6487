'use strict'
// Envelopes that are forged, repeated, too large, or from a machine that is not yet known.

const assert = require('node:assert/strict')
const { generateKeyPairSync, sign } = require('node:crypto')
const { test } = require('node:test')
const { range } = require('../support.js')
const { trusts } = require('./fleet-support.js')
const { Machine, fleet, settled } = require('./support.js')

const NONE = {
  unsigned: 0,
  altered: 0,
  untrusted: 0,
  replay: 0,
  unreadable: 0,
  too_large: 0,
}

test('unsigned, altered, forged and repeated envelopes reach no inbox and block nothing', async (t) => {
  const [server, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('genuine'))
  b.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
  b.run(['cleanup', '--older-than', '1', '--unread'])
  await server.stream(async ({ publish, firstBatch }) => {
    const envelope = (await firstBatch()).toString('latin1')
    const flipped =
      envelope.slice(0, -1) +
      String.fromCharCode(envelope.charCodeAt(envelope.length - 1) ^ 1)
    const bad = [
      '',
      'hello',
      envelope.split('\n')[1],
      flipped,
      envelope.replace('"machine":"a"', '"machine":"b"'),
      envelope,
    ]
    for (const data of bad) await publish(Buffer.from(data, 'latin1'))
  })
  const impostor = new Machine(t, 'a', server.url)
  await new Machine(t, 'accomplice', server.url).join(impostor)
  impostor.send('impostor')
  await impostor.up()
  await impostor.drained()
  await b.has(a.send('next'))
  assert.deepEqual(b.subjects(), ['next'])
  const { rejected, kept, untrusted } = b.report()
  assert.deepEqual(
    [rejected, kept],
    [{ ...NONE, unsigned: 3, altered: 2, untrusted: 1, replay: 1 }, 1],
  )
  assert.deepEqual(untrusted, [
    { name: 'a', public_key: impostor.key, kept: 1 },
  ])

  await b.down()
  await b.up('--from-start')
  await b.has(a.send('last'))
  assert.deepEqual(
    [b.subjects(), b.report().rejected, b.report().missed],
    [['next', 'last'], rejected, undefined],
  )
})

test('mail from a member that is learnt of later arrives in order, with what others did with it', async (t) => {
  const [server, b, c] = await fleet(t, ['b', 'c'])
  await c.down()
  const a = new Machine(t, 'a', server.url)
  await a.join(b)
  await a.up()
  for (const subject of ['1', '2', '3']) await b.has(a.send(subject))
  b.run(['read', 'app:worker', '--ack', '--limit', '1'])
  const fromB = b.send('from b')
  await b.drained()
  await Promise.all([a.down(), b.down()])
  // The stream loses the request to join, and every statement that tells of it.
  for (const name of ['a', 'b'])
    await server.stream(({ streams }) =>
      streams.purge('AGENT_MAIL', { filter: `agent-mail.${name}.fleet` }),
    )
  await c.up()
  await c.has(fromB)
  assert.deepEqual([c.subjects(), c.report().kept], [['from b'], 3])
  assert.match(
    c.report().warnings.join(),
    /signs as a sends mail, and is no member/,
  )

  await Promise.all([b.up(), a.up()])
  await trusts(c, 'a,b')
  await c.has(a.send('4'))
  assert.deepEqual(
    [c.subjects(), c.status('app:worker').unacked, c.report().kept],
    [['from b', '1', '2', '3', '4'], 4, 0],
  )
})

test("only a stranger's envelopes are kept, within a bound", async (t) => {
  const [server, , b] = await fleet(t, ['a', 'b'])
  const { privateKey, publicKey } = generateKeyPairSync('ed25519')
  const key = Buffer.from(
    publicKey.export({ format: 'jwk' }).x,
    'base64url',
  ).toString('hex')
  const signed = (text) => {
    const content = `${JSON.stringify({ version: 3, fleet: key, machine: 'stranger', key, batch: { key_id: '0' } })}\n${text}`
    return `${sign(null, Buffer.from(content), privateKey).toString('base64url')}\n${content}`
  }
  await server.stream(async ({ publish }) => {
    for (const at of range(1100)) await publish(signed(at))
    await publish('junk')
  })
  await b.reports(({ rejected }) => rejected.unsigned === 1)
  assert.deepEqual(b.sql('SELECT count(*) AS n FROM relay_untrusted'), [
    { n: 1000 },
  ])
  await server.stream(async ({ publish }) => {
    for (const at of range(20)) await publish(signed(`${at}`.padEnd(1_000_000)))
  })
  assert.equal(
    (await b.reports(({ rejected }) => rejected.untrusted === 1120)).kept,
    16,
  )
})

test('a change too large for the server is set aside, and large batches are split', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'], 'max_payload: 20000')
  const large = a.insert({ body: 'x'.repeat(30_000) })
  a.fill(100, { body: 'x'.repeat(2000) })
  await settled(a, b)
  // The notice may come before the others or after them.
  const from = (sender) =>
    b.sql(`SELECT * FROM messages WHERE sender = '${sender}' ORDER BY seq`)
  assert.deepEqual(
    [
      from('a:a').map((message) => message.subject),
      from('agent-mail:postmaster').map((notice) => notice.reply_to),
      a.report().rejected,
    ],
    [range(100).map(String), [large], { ...NONE, too_large: 1 }],
  )
})
