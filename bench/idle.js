'use strict'
// What waiting costs. It reads /proc, so it needs Linux.

const { once } = require('node:events')
const fs = require('node:fs')
const { setTimeout: sleep } = require('node:timers/promises')
const { Mailbox } = require('..')
const { BODY, figure, newMailbox, ours, start } = require('./tools.js')

/** @import { ChildProcess } from 'node:child_process' */
/** @import { Row } from './tools.js' */

/** @type {(child: ChildProcess, file: string) => string[]} */
const ofThreads = ({ pid }, file) =>
  fs
    .readdirSync(`/proc/${pid}/task`)
    .map((thread) =>
      fs.readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8'),
    )
/** @param {ChildProcess} child */
const nanoseconds = (child) =>
  ofThreads(child, 'schedstat').reduce(
    (sum, line) => sum + Number.parseInt(line),
    0,
  )
/** @type {(child: ChildProcess, kind: string) => number} */
const resident = (child, kind) =>
  (Number(
    new RegExp(`${kind}:\\s*(\\d+)`).exec(ofThreads(child, 'status')[0])?.[1],
  ) *
    1024) /
  1e6
/**
 * The bytes that its bell's thread has read: none unless it was rung.
 * @param {ChildProcess} child
 */
const heard = (child) =>
  Number(
    /rchar: (\d+)/.exec(
      ofThreads(child, 'io')[
        ofThreads(child, 'comm').indexOf('agent-mail-bell\n')
      ],
    )?.[1],
  )

/**
 * @param {ChildProcess} child
 * @param {number} [seconds]
 */
async function atRest(child, seconds = 15) {
  await sleep(1000)
  const [used, since] = [nanoseconds(child), performance.now()]
  await sleep(seconds * 1000)
  return {
    megabytes: resident(child, 'VmRSS'),
    own: resident(child, 'RssAnon'),
    percent: (nanoseconds(child) - used) / 1e4 / (performance.now() - since),
  }
}

/** @returns {Promise<Row[]>} */
async function listener() {
  const file = newMailbox()
  const [mail, child] = [
    new Mailbox({ path: file, durability: 'process' }),
    start(ours(file)('listen', 'app:worker')),
  ]
  let lines = 0
  child.stdout
    .setEncoding('utf8')
    .on('data', (text) => (lines += text.split('\n').length - 1))
  const rests = [await atRest(child)]
  for (const total of [100_000, 200_000]) {
    for (let sent = total - 100_000; sent < total; sent += 1000) {
      mail.sendMany(
        Array.from({ length: 1000 }, () => ({
          from: 'app:lead',
          to: 'app:worker',
          subject: 'Review',
          body: BODY,
        })),
      )
      await sleep(1)
    }
    while (lines < total) await once(child.stdout, 'data')
    rests.push(await atRest(child))
  }
  child.kill()
  mail.close()
  return rests.map(({ megabytes, own, percent }, at) => ({
    measure: `Idle \`listen\`, after ${figure(at * 100_000)} messages`,
    ours: `${figure(megabytes)} MB (${figure(own)} its own), ${figure(percent)}% of a core`,
    target: '≤ 8 MB, flat, ≤ 0.1%',
    // By 100,000 SQLite's cache is full, and from then on nothing may grow. The executable's pages come in as code first runs.
    met: megabytes <= 8 && own <= rests[1].own + 0.1 && percent <= 0.1,
  }))
}

/** @returns {Promise<Row>} */
async function crowd() {
  const file = newMailbox()
  const mail = new Mailbox({ path: file })
  const watchers = Array.from({ length: 200 }, (_, at) =>
    start(ours(file)('listen', `app:${at}`)),
  )
  const complaints = watchers.map((child) => child.stderr.toArray())
  // Two heartbeats each.
  await sleep(12_000)
  const armed = mail
    .status()
    .filter(
      ({ lastSeen }) => Date.now() - Date.parse(lastSeen ?? '') < 6000,
    ).length
  mail.send({ from: 'app:lead', to: 'app:7', subject: 'Review' })
  await once(watchers[7].stdout, 'data')
  await sleep(200)
  const rung = watchers.filter((child) => heard(child) > 0).length
  for (const child of watchers) child.kill()
  const errors = (await Promise.all(complaints)).flat().length
  mail.close()
  return {
    measure: '200 listeners, one direct send',
    ours: `${rung} rung, ${armed} with a fresh heartbeat, ${errors} errors`,
    target: '1 rung, no errors',
    met: rung === 1 && armed === 200 && errors === 0,
  }
}

exports.atRest = atRest
exports.idle = async () => [...(await listener()), await crowd()]
