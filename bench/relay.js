'use strict'
// Two relayed mailboxes on one machine, against publishing straight to the same JetStream server.

const { spawn } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const path = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const { Mailbox } = require('..')
const { BODY, SCRATCH, figure, interleave, ms, newMailbox, ours, peer, quantile, run, start, time } = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

const COUNT = 10_000
const DRAFT = { from: 'app:lead', to: 'app:worker', subject: 'Review', body: BODY }

async function startServer() {
  const folder = fs.mkdtempSync(path.join(SCRATCH, 'nats-'))
  const server = spawn('nats-server', ['-js', '-a', '127.0.0.1', '-p', '-1', '-sd', folder], { env: { PATH: `${process.env.PATH}:/usr/sbin` } })
  let log = ''
  server.stderr.on('data', (text) => (log += text))
  while (!log.includes('Server is ready')) await once(server.stderr, 'data')
  return { server, url: `nats://${log.match(/client connections on (\S+)/)?.[1]}` }
}

/**
 * @param {string} name
 * @param {string} url
 */
function machine(name, url) {
  const file = newMailbox()
  /** @type {Tool} */
  const tool = (...args) => ({ argv: ours(file)(...args).argv, env: { HOME: path.dirname(file), AGENT_MAIL_DB: file } })
  return { name, tool, key: JSON.parse(run(tool('relay', 'init', '--name', name, '--url', url))).public_key, mail: new Mailbox({ path: file }) }
}

/**
 * Milliseconds from the start of `send` until `count` things have arrived.
 * @param {() => unknown} send
 * @param {AsyncIterator<unknown>} arrivals
 */
async function crossing(send, arrivals, count = 1) {
  const begun = performance.now()
  const arriving = (async () => {
    for (let left = count; left > 0; left--) await arrivals.next()
    return performance.now() - begun
  })()
  await send()
  return arriving
}

/** @returns {Promise<Row[]>} */
exports.relay = async () => {
  const { server, url } = await startServer()
  const [a, b] = [machine('a', url), machine('b', url)]
  run(a.tool('relay', 'trust', b.name, b.key))
  run(b.tool('relay', 'trust', a.name, a.key))
  const relays = [a, b].map(({ tool }) => start(tool('relay', 'run')))
  await Promise.all(relays.map((relay) => once(relay.stdout, 'data')))
  const connection = await peer('@nats-io/transport-node').connect({ servers: url })
  try {
    const { jetstream, jetstreamManager } = peer('@nats-io/jetstream')
    await (await jetstreamManager(connection)).streams.add({ name: 'PLAIN', subjects: ['plain'] })
    const stream = jetstream(connection)
    const published = (await (await stream.consumers.get('PLAIN')).consume())[Symbol.asyncIterator]()
    const publish = () => stream.publish('plain', JSON.stringify(DRAFT))
    const arrivals = b.mail.listen('app:worker')[Symbol.asyncIterator]()

    const waits = await interleave(1000, {
      ours: async () => (await sleep(3), crossing(() => a.mail.send(DRAFT), arrivals)),
      plain: async () => (await sleep(3), crossing(publish, published)),
    })
    const rows = [50, 99].map((percent) => {
      const [relayed, plain] = [waits.ours, waits.plain].map((taken) => quantile(taken, percent / 100))
      return { measure: `\`send\` to \`listen\` on the other mailbox, p${percent}`, ours: ms(relayed), other: `publish to consume ${ms(plain)}` }
    })

    /** @type {(size: number, send: () => unknown) => () => Promise<void>} */
    const inLots = (size, send) => async () => {
      for (let done = 0; done < COUNT; done += size) await send()
    }
    for (const [size, how] of /** @type {const} */ ([[1, 'one at a time'], [500, '500 at a time']])) {
      const lot = Array.from({ length: size }, () => DRAFT)
      const taken = await interleave(3, {
        ours: () => crossing(inLots(size, () => a.mail.sendMany(lot)), arrivals, COUNT),
        plain: () => crossing(inLots(size, () => Promise.all(lot.map(publish))), published, COUNT),
      })
      const [relayed, plain] = [taken.ours, taken.plain].map((samples) => (1000 * COUNT) / quantile(samples))
      rows.push({ measure: `Messages through, sent ${how}`, ours: `${figure(relayed)}/s`, other: `plain ${figure(plain)}/s: ${figure(relayed / plain)}×` })
    }

    // Until then, its timers keep the process alive.
    await published.return()

    const sender = (/** @type {Tool} */ tool) => () => time(tool('send', '--from', 'app:lead', '--to', 'app:other', '--subject', 'Review', '--body', BODY))
    const unconnected = machine('c', url)
    unconnected.mail.close()
    const sends = await interleave(200, { queued: sender(unconnected.tool), local: sender(ours()) })
    return [...rows, { measure: 'The `send` command, queueing for a relay', ours: ms(quantile(sends.queued)), other: `with no relay ${ms(quantile(sends.local))}` }]
  } finally {
    await connection.close()
    for (const { mail } of [a, b]) mail.close()
    for (const child of [...relays, server]) child.kill()
  }
}
