'use strict'
// Servers that are full, or that limit an account.

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { setTimeout: sleep } = require('node:timers/promises')
const { range } = require('../support.js')
const { SERVERS, Server, fleet, refused, settled } = require('./support.js')

const account = (limits) =>
  `accounts { team { jetstream: ${limits}, users: [{ user: u, password: p }] } }\nno_auth_user: u\nauthorization { timeout: 60 }`
const configOf = async (server) =>
  (await server.stream(({ streams }) => streams.info('AGENT_MAIL'))).config
const edit = (server, change) =>
  server.stream(({ streams }) => streams.update('AGENT_MAIL', change))

/** Each way of being full: the configuration, any change to the stream, and the fix that the relay names. */
const FULL = {
  server: ['jetstream { max_file_store: 100KB }', {}, /max_file_store/],
  account: [account('{ max_file: 100KB }'), {}, /account's max_file/],
  stream: [
    '',
    { max_bytes: 100_000, discard: 'new' },
    /Raise the limit with `nats stream edit AGENT_MAIL`/,
  ],
}

for (const [version, file] of Object.entries(SERVERS)) {
  describe(`the ${version} server`, { concurrency: true }, () => {
    for (const [what, [config, change, fix]] of Object.entries(FULL)) {
      test(`a full ${what} is one steady cause; mail is still received, and is sent when there is room`, async (t) => {
        const [server, a, b] = await fleet(t, ['a', 'b'], config, { file })
        await edit(server, change)
        await a.down()
        const early = b.send('early')
        await b.drained()
        const { seq } = await server.stream(async ({ publish }) =>
          (await publish(Buffer.alloc(90_000))).json(),
        )
        a.fill(30, { body: 'x'.repeat(2000) })
        await a.up()
        const { connection, error, backlog, warnings } = await a.reports(
          (report) => report.error,
        )
        assert.deepEqual(
          [connection, backlog > 0, warnings],
          ['connected', true, [error]],
        )
        assert.match(error, /^The server's store is full/)
        assert.match(error, fix)
        assert.match(a.exec(['view']).stdout, /^relay server full/)
        await a.has(early)
        // Long enough for the envelope to be refused again.
        await sleep(3000)
        assert.equal(a.report().error, error)

        await server.stream(({ streams }) =>
          streams.deleteMessage('AGENT_MAIL', seq, false),
        )
        await a.reports((report) => report.backlog === 0 && !report.error)
        await settled(a, b)
        // NATS 2.9 stores an envelope for a moment before an account refuses it, which looks like a loss. If the sender
        // has read it back in that moment, it comes only when the other machine asks for it, behind later mail.
        const seemsLost = what === 'account' && version === 'system'
        const [first, ...rest] = b.subjects()
        if (seemsLost) rest.sort((one, other) => one - other)
        assert.deepEqual([first, ...rest], ['early', ...range(30).map(String)])
        const { missed } = b.report()
        assert.deepEqual(seemsLost ? missed?.from.at(0) : missed, undefined)
        // A roll call connects again when it opens and when it closes.
        const { reconnections, stderr } = await a.log()
        assert.deepEqual(
          [
            seemsLost ? 0 : reconnections,
            stderr.match(/store is full|Not connected/g),
          ],
          [0, ['store is full']],
        )
      })
    }

    test('an account that demands a size gets one, with room for a second stream', async (t) => {
      const cases = [
        [account('{ max_bytes_required: true, max_file: 100M }'), 40_000_000],
        [
          account(
            '{ max_bytes_required: true, max_file: 100M, disk_max_stream_bytes: 5M }',
          ),
          5_000_000,
        ],
        [
          `jetstream { max_file_store: 100MB }\n${account('{ max_bytes_required: true }')}`,
          64 << 20,
        ],
      ]
      for (const [config, size] of cases) {
        const [server, a, b] = await fleet(t, ['a', 'b'], config, { file })
        await b.has(a.send('hello'))
        assert.equal((await configOf(server)).max_bytes, size)
      }
    })

    test('max_request_batch is kept to', async (t) => {
      const [, a, b] = await fleet(
        t,
        ['a', 'b'],
        'jetstream { limits { max_request_batch: 2 } }',
        { file },
      )
      await b.down()
      for (const at of range(5)) {
        a.send(`${at}`)
        await a.drained()
      }
      await b.up()
      await settled(a, b)
      assert.deepEqual(
        [b.subjects(), await b.log()],
        [range(5).map(String), { reconnections: 0, stderr: '' }],
      )
    })

    test('a missing JetStream and a limit on consumers each name their own fix', async (t) => {
      const plain = await Server.start(t, '', { file, flags: [] })
      assert.match(
        await refused(t, /JetStream/, plain.url),
        /Start it with -js/,
      )
      const barred = await Server.start(t, account('disabled'), { file })
      assert.match(
        await refused(t, /JetStream/, barred.url),
        /jetstream: enabled/,
      )
      const [small] = await fleet(t, ['a'], account('{ max_consumers: 1 }'), {
        file,
      })
      assert.match(
        await refused(t, /consumers/, small.url),
        /Raise max_consumers/,
      )
    })
  })
}
