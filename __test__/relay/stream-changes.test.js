'use strict'
// Streams and consumers that change under a connected relay. These tests mostly wait, so they run at once.

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { range } = require('../support.js')
const { Link } = require('./link.js')
const { SERVERS, Server, joined } = require('./support.js')

const STREAM = 'AGENT_MAIL'
const WAITING = 40

/** Leaves `far` connected, with a message to send once it has read more envelopes than its link lets through. */
async function catchingUp(t, file) {
  const server = await Server.start(t, '', { file })
  const link = await Link.to(t, server)
  const [far, near] = await joined(t, { far: link.url, near: server.url })
  await far.down()
  await server.stream(async ({ publish }) => {
    for (const _ of range(WAITING)) await publish(Buffer.alloc(15_000))
  })
  far.send('queued')
  link.rate = 5000
  await far.up()
  return { server, link, far, near }
}

const stateOf = async (streams) => (await streams.info(STREAM)).state

const CHANGES = {
  'its stream is purged': {
    change: ({ streams }) => streams.purge(STREAM),
    isMissed: true,
  },
  'its envelopes expire': {
    async change({ streams }) {
      await streams.update(STREAM, { max_age: 1e9, duplicate_window: 1e9 })
      while ((await stateOf(streams)).messages > 0);
      await streams.update(STREAM, { max_age: 0 })
    },
    isMissed: true,
  },
  'the last envelopes are deleted': {
    async change({ streams }) {
      const { last_seq } = await stateOf(streams)
      for (const back of range(WAITING / 2))
        await streams.deleteMessage(STREAM, last_seq - back, false)
    },
    isMissed: true,
  },
  'its stream is replaced': {
    async change({ streams }) {
      const { config } = await streams.info(STREAM)
      await streams.delete(STREAM)
      await streams.add(config)
    },
    isMissed: true,
  },
  'its consumer is deleted': {
    async change({ consumers }) {
      const all = await consumers.list(STREAM).next()
      const { name } = all.find((one) => one.name.startsWith('far-'))
      await consumers.delete(STREAM, name)
    },
    isMissed: false,
  },
}

describe('a relay that is catching up', { concurrency: true }, () => {
  for (const [version, file] of Object.entries(SERVERS)) {
    for (const [what, { change, isMissed }] of Object.entries(CHANGES)) {
      test(`goes on when ${what} (${version} server)`, async (t) => {
        const { server, link, far, near } = await catchingUp(t, file)
        await server.stream(change)
        link.rate = Infinity
        await near.reports(() => near.subjects().includes('queued'))
        await far.reports(
          ({ connection, backlog, incoming, missed }) =>
            connection === 'connected' &&
            backlog + incoming === 0 &&
            Boolean(missed) === isMissed,
        )
      })
    }

    test(`reports a purge though no envelope follows, and blames no connection (${version} server)`, async (t) => {
      const { server, link, far, near } = await catchingUp(t, file)
      await near.down()
      await server.stream(({ streams }) => streams.purge(STREAM))
      link.rate = Infinity
      await far.reports(({ missed, incoming }) => missed && incoming === 0)
      assert.doesNotMatch((await far.log()).stderr, /Not connected/)
    })
  }
})
