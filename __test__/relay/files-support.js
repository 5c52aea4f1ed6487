'use strict'
// A link that can hold files back, and the means to look at them on both sides of it.

const { randomBytes } = require('node:crypto')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const { setTimeout: sleep } = require('node:timers/promises')
const { until } = require('../support.js')
const { Machine, Server, enlist, fleet, peer } = require('./support.js')

const FILES = 'AGENT_MAIL_FILES'
const CHUNK = 32 << 10
const DAY_MS = 24 * 60 * 60 * 1000

/** A proxy on loopback between one machine and the server. */
class Link {
  /** How many more bytes may pass on connections that carry files. */
  allowance = Infinity
  /** For all its connections together. */
  bytesPerSecond = Infinity
  #queue = Promise.resolve()

  static async start(server) {
    const [link, sockets] = [new Link(), new Set()]
    const proxy = net.createServer((near) => {
      const [far, connection] = [
        net.connect(server.port, '127.0.0.1'),
        { carriesFiles: false },
      ]
      const end = () => [near, far].forEach((socket) => socket.destroy())
      for (const [from, to] of [
        [near, far],
        [far, near],
      ]) {
        sockets.add(from.on('error', end).on('close', end))
        link.#pass(from, to, connection).catch(end)
      }
    })
    await once(proxy.listen(0, '127.0.0.1'), 'listening')
    server.onEnd(
      () => (sockets.forEach((socket) => socket.destroy()), proxy.close()),
    )
    link.url = `nats://127.0.0.1:${proxy.address().port}`
    return link
  }

  async #pass(from, to, connection) {
    for await (const data of from) {
      connection.carriesFiles ||= data.includes(FILES)
      for (let at = 0; at < data.length; at += 4096) {
        const piece = data.subarray(at, at + 4096)
        if (connection.carriesFiles) {
          while (this.allowance < piece.length && !from.destroyed)
            await sleep(10)
          this.allowance -= piece.length
        }
        if (this.bytesPerSecond < Infinity)
          await (this.#queue = this.#queue.then(() =>
            sleep((1000 * piece.length) / this.bytesPerSecond),
          ))
        to.write(piece)
      }
    }
  }
}

/** As `fleet`, with a `link` for each machine. */
async function linkedFleet(t, names) {
  const [server, machines] = [await Server.start(t), []]
  for (const name of names) {
    const link = await Link.start(server)
    machines.push(Object.assign(new Machine(t, name, link.url), { link }))
  }
  return [server, ...(await enlist(machines))]
}

/** Runs `job` with a client that may administer the server. */
async function asOperator(server, job) {
  const connection = await peer('@nats-io/transport-node').connect({
    servers: server.url,
  })
  const { streams } =
    await peer('@nats-io/jetstream').jetstreamManager(connection)
  const all = async (name) => {
    const { first_seq, messages } = (await streams.info(name)).state
    return Promise.all(
      Array.from({ length: messages }, (_, at) =>
        streams.getMessage(name, { seq: first_seq + at }),
      ),
    )
  }
  const publish = (subject, data) => connection.request(subject, data)
  return job({ streams, all, publish }).finally(() => connection.close())
}

const rows = (machine, table, which) =>
  machine.sql(`SELECT * FROM ${table} WHERE ${which}`)
const transfers = (machine) =>
  rows(machine, 'attachment_transfers', 'remaining > 0')
const held = (machine) => rows(machine, 'held_changes', 'true')
const holds = (machine, id) =>
  until(() => held(machine).some((row) => row.message === id))
const uploaded = async (machine) => (
  await machine.drained(),
  until(() => transfers(machine).length === 0)
)
const contentOf = (machine, id) =>
  fs.readFileSync(machine.run(['show', id]).refs.at(-1))

/** A file of three chunks that `a` has published, and `b`, which is down, has not seen. */
async function published(t, names = ['a', 'b']) {
  const [server, a, b, c] = await fleet(t, names)
  await b.down()
  const content = randomBytes(3 * CHUNK)
  const id = a.send('s', '--attach', a.write('data.zip', content))
  await uploaded(a)
  const chunks = await asOperator(server, ({ all }) => all(FILES))
  /** Puts these in the place of the stream's chunks. */
  const replace = (others) =>
    asOperator(server, async ({ streams, publish }) => {
      await streams.purge(FILES)
      for (const { subject, data } of others) await publish(subject, data)
    })
  return { server, a, b, c, id, content, chunks, replace }
}

module.exports = {
  CHUNK,
  DAY_MS,
  FILES,
  asOperator,
  contentOf,
  held,
  holds,
  linkedFleet,
  published,
  transfers,
  uploaded,
}
