'use strict'
// What the relay's measurements share: a server, machines that are each a mailbox and a relay, and timing a crossing.

const { spawn } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const path = require('node:path')
const { Mailbox } = require('..')
const { SCRATCH, newMailbox, ours, run, start } = require('./tools.js')

/** @import { Tool } from './tools.js' */
/** @typedef {ReturnType<typeof machine>} Machine */

const COUNT = 10_000

async function startServer() {
  const folder = fs.mkdtempSync(path.join(SCRATCH, 'nats-'))
  const server = spawn(
    'nats-server',
    ['-js', '-a', '127.0.0.1', '-p', '-1', '-sd', folder],
    { env: { PATH: `${process.env.PATH}:/usr/sbin` } },
  )
  let log = ''
  server.stderr.on('data', (text) => (log += text))
  while (!log.includes('Server is ready')) await once(server.stderr, 'data')
  return {
    server,
    url: `nats://${log.match(/client connections on (\S+)/)?.[1]}`,
  }
}

/**
 * @param {string} name
 * @param {string} url
 */
function machine(name, url) {
  const file = newMailbox()
  /** @type {Tool} */
  const tool = (...args) => ({
    argv: ours(file)(...args).argv,
    env: { HOME: path.dirname(file), AGENT_MAIL_DB: file },
  })
  run(tool('relay', 'init', '--name', name, '--url', url))
  return { name, tool, mail: new Mailbox({ path: file }) }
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

/** @param {Machine[]} machines */
function formFleet([founder, ...others]) {
  for (const { tool } of others)
    run(
      tool(
        'relay',
        'join',
        JSON.parse(run(founder.tool('relay', 'invite'))).invite,
      ),
    )
}

/** @param {Machine[]} machines */
async function startRelays(machines) {
  const relays = machines.map(({ tool }) => start(tool('relay', 'run')))
  await Promise.all(relays.map((relay) => once(relay.stdout, 'data')))
  return relays
}

/** @type {(size: number, send: () => unknown) => () => Promise<void>} */
const inLots = (size, send) => async () => {
  for (let done = 0; done < COUNT; done += size) await send()
}

module.exports = {
  COUNT,
  crossing,
  formFleet,
  inLots,
  machine,
  startRelays,
  startServer,
}
