'use strict'
// Links that are slow, cut or dead, and servers that fall silent. These tests mostly wait, so they run at once.

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { range } = require('../support.js')
const { Link } = require('./link.js')
const { Machine, SERVERS, Server, fleet, joined } = require('./support.js')

const RATE = 10_000
const BODY = { body: 'x'.repeat(550) }
const QUIET = { reconnections: 0, stderr: '' }

/** One machine behind a link of `rate`, and one beside the server. */
async function apart(t, rate, config, options) {
  const server = await Server.start(t, config, options)
  const link = await Link.to(t, server, rate)
  const [far, near] = await joined(t, { far: link.url, near: server.url })
  return { server, link, far, near }
}

const count = (machine) =>
  machine.sql('SELECT count(*) AS n FROM messages')[0].n
const consumersOf = (server) =>
  server.stream(({ consumers }) => consumers.list('AGENT_MAIL').next())

/** The values that `key` takes in the reports until `isDone`. Every report must say that the relay is connected. */
async function course(machine, key, isDone) {
  const values = new Set()
  await machine.reports((report) => {
    assert.equal(report.connection, 'connected', report.error)
    values.add(report[key])
    return isDone(report)
  })
  return [...values]
}

describe('a poor link', { concurrency: true }, () => {
  for (const [version, file] of Object.entries(SERVERS)) {
    test(`a slow receiver takes full envelopes one by one, and counts those that wait (${version} server)`, async (t) => {
      const { far, near } = await apart(t, RATE, '', { file })
      // A long backlog lets the sender's envelopes grow to their full size.
      await near.down()
      await far.down()
      near.fill(300, BODY)
      await near.up()
      await near.reports(({ backlog }) => backlog === 0)
      await far.up()
      const incoming = await course(
        far,
        'incoming',
        (report) => report.incoming === 0,
      )
      assert.ok(incoming.length > 2, `${incoming}`)
      assert.deepEqual(
        incoming,
        incoming.toSorted((a, b) => b - a),
      )
      assert.deepEqual(
        [far.subjects(), await far.log()],
        [range(300).map(String), QUIET],
      )
    })
  }

  test('a slow sender works its backlog off in small steps', async (t) => {
    const { far, near } = await apart(t, RATE)
    far.fill(300, BODY)
    const backlog = await course(
      far,
      'backlog',
      (report) => report.backlog === 0,
    )
    assert.ok(backlog.length > 5, `${backlog}`)
    await near.reports(() => count(near) === 300)
    assert.deepEqual(
      [near.subjects(), await far.log()],
      [range(300).map(String), QUIET],
    )
  })

  test('a message near the size limit is sent, though it takes longer than any timeout', async (t) => {
    const { far, near } = await apart(t, 3 * RATE)
    far.insert({ body: 'x'.repeat(1_040_000) })
    assert.deepEqual(
      await course(far, 'backlog', ({ backlog }) => backlog === 0),
      [1, 0],
    )
    await near.reports(() => count(near) === 1)
    assert.deepEqual(await far.log(), QUIET)
  })

  test('a message near the size limit is received, and is not fetched again to resume after it', async (t) => {
    const { far, near } = await apart(t, 3 * RATE)
    near.insert({ body: 'x'.repeat(1_040_000) })
    await far.reports(({ incoming }) => incoming === 1)
    await course(far, 'incoming', ({ incoming }) => incoming === 0)
    assert.deepEqual([count(far), await far.log()], [1, QUIET])
    near.send('next')
    await near.reports(({ backlog }) => backlog === 0)
    await far.up()
    await far.reports(() => count(far) === 2)
    assert.deepEqual(await far.log(), QUIET)
  })

  test('a link that dies without closing is noticed, when idle and in mid-envelope, and mail then crosses', async (t) => {
    const cases = [
      () => {},
      ({ near }) => near.insert({ body: 'x'.repeat(500_000) }),
      ({ far }) => far.insert({ body: 'x'.repeat(500_000) }),
    ]
    await Promise.all(
      cases.map(async (begin) => {
        const parts = await apart(t, RATE)
        const { link, far, near } = parts
        const expected = begin(parts) ? 2 : 1
        await far.reports(
          ({ incoming, backlog }) => incoming + backlog === expected - 1,
        )
        link.isDead = true
        assert.match(
          (await far.reports(({ connection }) => connection === 'disconnected'))
            .error,
          /sent nothing for 15 seconds/,
        )
        far.send('after')
        Object.assign(link, { isDead: false, rate: Infinity })
        await far.reports(
          () => count(far) === expected && count(near) === expected,
        )
      }),
    )
  })

  test("an envelope that outlasts the server's write deadline is reported with the setting to change", async (t) => {
    // Loopback buffers hold megabytes, so only an envelope this large blocks the server's write.
    const { server, far } = await apart(
      t,
      1_000_000,
      'max_payload: 16MB\nwrite_deadline: "500ms"',
    )
    await server.stream(({ publish }) => publish(Buffer.alloc(16_000_000)))
    await far.relay.json()
    assert.match((await far.log()).stderr, /large envelope.*write_deadline/)
  })

  for (const [version, file] of Object.entries(SERVERS)) {
    test(`a server whose disk is full is named as that (${version} server)`, async (t) => {
      const onSmallDisk = `mkdir store && mount -t tmpfs -o size=200k small store && exec "$0" -js "$@"`
      const [, a] = await fleet(
        t,
        ['a', 'b'],
        'jetstream { max_file_store: 1GB }',
        { file: 'unshare', flags: ['-rm', 'sh', '-c', onSmallDisk, file] },
      )
      a.fill(300, BODY)
      const { backlog } = await a.reports(({ error }) =>
        /its disk.*room.*restart it/i.test(error),
      )
      assert.ok(backlog > 0)
      assert.equal((await a.log()).reconnections, 0)
    })
  }

  test('twelve cuts leave one consumer', async (t) => {
    const { server, link, far, near } = await apart(t, Infinity)
    for (const at of range(12)) {
      await link.cut()
      near.send(`${at}`)
      await far.relay.json()
    }
    await far.reports(() => count(far) === 12)
    assert.deepEqual(
      (await consumersOf(server))
        .map(({ name }) => name.split('-')[0])
        .toSorted(),
      ['far', 'near'],
    )
  })

  test('machines with one name and two keys each have a consumer', async (t) => {
    const server = await Server.start(t)
    const twins = range(2).map(() => new Machine(t, 'twin', server.url))
    for (const twin of twins) await twin.up()
    assert.equal((await consumersOf(server)).length, 2)
    for (const twin of twins) assert.deepEqual(await twin.log(), QUIET)
  })
})
