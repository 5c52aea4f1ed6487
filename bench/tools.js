'use strict'
// What the measurements share: scratch folders, the programs under test, and the stopwatch.

const { execFileSync, spawn } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const readline = require('node:readline')
const { PLATFORM, executableOf, locate } = require('../npm/platform.js')

/** @typedef {{ argv: string[], env: Record<string, string>, stdin?: string }} Program */
/** @typedef {(...args: string[]) => Program} Tool */
/**
 * @typedef {object} Row
 * @property {string} measure
 * @property {string} ours
 * @property {string} [other] what it is compared with
 * @property {string} [target]
 * @property {boolean} [met]
 */

const ROOT = path.join(__dirname, '..')
const EXE = String(locate(executableOf(PLATFORM)))
const SCRATCH = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-bench-'))
process.on('exit', () => fs.rmSync(SCRATCH, { recursive: true, force: true }))
if (fs.statfsSync(SCRATCH).type === 0x01021994)
  throw new Error(
    `${SCRATCH} is in memory, where syncs are free. Set TMPDIR to a folder on a disk.`,
  )
// It adds 50 ms to the start of Node.
delete process.env.NODE_EXTRA_CA_CERTS

const newMailbox = () =>
  path.join(fs.mkdtempSync(path.join(SCRATCH, 'box-')), 'mail.db')

/** @param {string} name */
const peer = (name) =>
  require(require.resolve(name, { paths: [path.join(ROOT, '__test__/peers')] }))

/**
 * @param {string[]} command
 * @returns {(mailbox?: string) => Tool}
 */
const onMailbox =
  (...command) =>
  (mailbox = newMailbox()) =>
  (...args) => ({
    argv: [...command, ...args],
    env: { HOME: SCRATCH, AGENT_MAIL_DB: mailbox },
  })

const ours = onMailbox(EXE)
const launcher = onMailbox(process.execPath, path.join(ROOT, 'npm/cli.js'))
const python = onMailbox(
  path.join(ROOT, '__test__/peers/python/agent-mail-cli-0.5.1/bin/agent-mail'),
)

/** @returns {Tool} an hcom that installs no hooks and makes no update check */
function hcom() {
  const home = path.dirname(newMailbox())
  fs.mkdirSync(path.join(home, 'hcom/.tmp/flags'), { recursive: true })
  fs.writeFileSync(path.join(home, 'hcom/.tmp/flags/update_check'), '')
  const env = {
    HOME: home,
    HCOM_DIR: path.join(home, 'hcom'),
    HCOM_RELAY_ENABLED: '0',
    PATH: '',
  }
  /** @type {Tool} */
  const tool = (...args) => ({
    argv: [
      path.join(ROOT, '__test__/peers/python/hcom-0.7.31/bin/hcom'),
      ...args,
    ],
    env,
  })
  for (const name of ['lead', 'worker']) run(tool('start', '--as', name))
  return tool
}

/** @param {Program} program */
const run = ({ argv, env }) =>
  execFileSync(argv[0], argv.slice(1), { env, cwd: SCRATCH, encoding: 'utf8' })

/** @param {Program} program */
const start = ({ argv, env }) =>
  spawn(argv[0], argv.slice(1), { env, cwd: SCRATCH })

const stopwatch = spawn(
  path.resolve(
    ROOT,
    process.env.CARGO_TARGET_DIR ?? 'target',
    'debug/examples/stopwatch',
  ),
  { cwd: SCRATCH, stdio: ['pipe', 'pipe', 'inherit'] },
)
const readings = readline
  .createInterface({ input: stopwatch.stdout })
  [Symbol.asyncIterator]()

/**
 * @param {Program} program
 * @param {[Program, number]} [watcher]
 * @returns {Promise<number>} milliseconds to the program's exit, or to the watcher's first output
 */
async function time(program, watcher) {
  stopwatch.stdin.write(`${JSON.stringify({ run: program, watcher })}\n`)
  const { done, value } = await readings.next()
  if (done) throw new Error(`${program.argv.join(' ')} failed`)
  return Number(value)
}

/**
 * @param {number[]} samples
 * @param {number} [share]
 */
const quantile = (samples, share = 0.5) =>
  samples.toSorted((a, b) => a - b)[Math.floor(samples.length * share)]

/**
 * Takes the measurements in turns, so that a change in the machine's speed touches all alike.
 * @template {string} K
 * @param {number} rounds
 * @param {Record<K, () => Promise<number> | number>} measures
 * @returns {Promise<Record<K, number[]>>}
 */
async function interleave(rounds, measures) {
  const names = /** @type {K[]} */ (Object.keys(measures))
  const samples = /** @type {Record<K, number[]>} */ (
    Object.fromEntries(
      names.map((name) => [name, /** @type {number[]} */ ([])]),
    )
  )
  // The first round warms the caches, and each starts with another measure.
  for (let round = 0; round <= rounds; round++) {
    for (const name of names.map(
      (_, at) => names[(at + round) % names.length],
    )) {
      const sample = await measures[name]()
      if (round > 0) samples[name].push(sample)
    }
  }
  return samples
}

/** @param {number} value */
const figure = (value) =>
  Number(value.toPrecision(3)).toLocaleString('en', {
    maximumFractionDigits: 4,
  })
/** @param {number} value */
const ms = (value) => `${figure(value)} ms`

/**
 * @param {string} measure
 * @param {number[]} samples
 * @param {string} other
 * @param {number[]} others
 * @param {number} limit
 * @returns {Row}
 */
function within(measure, samples, other, others, limit) {
  const ratio = quantile(samples) / quantile(others)
  return {
    measure,
    ours: ms(quantile(samples)),
    other: `${other} ${ms(quantile(others))}: ${figure(ratio)}×`,
    target: `≤ ${limit}×`,
    met: ratio <= limit,
  }
}

const BODY =
  'The schema is ready for review. Please check the indexes, and reply with what you find.'

module.exports = {
  BODY,
  ROOT,
  SCRATCH,
  figure,
  hcom,
  interleave,
  launcher,
  ms,
  newMailbox,
  ours,
  peer,
  python,
  quantile,
  run,
  start,
  stopwatch,
  time,
  within,
}
