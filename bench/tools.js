'use strict'
// What the measurements share: scratch folders, the programs under test, and the stopwatch.

const { execFileSync, spawn } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const readline = require('node:readline')

/** @typedef {{ argv: string[], env: Record<string, string>, stdin?: string }} Program */
/** @typedef {(...args: string[]) => Program} Tool */
/**
 * @typedef {object} Row
 * @property {string} measure
 * @property {string} ours
 * @property {string} [other] what it is compared with
 * @property {string} [beside] the same measure of the build that --beside names
 */
/**
 * @typedef {object} Build
 * @property {string} name
 * @property {(mailbox?: string) => Tool} on its executable, on that mailbox or a new one
 * @property {typeof import('..').Mailbox} Mailbox
 */

const ROOT = path.join(__dirname, '..')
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

/**
 * @param {string} folder a checkout that has been built
 * @returns {Build}
 */
function buildIn(folder) {
  const root = path.resolve(folder)
  const { PLATFORM, executableOf, locate } = require(
    path.join(root, 'npm/platform.js'),
  )
  const executable = locate(executableOf(PLATFORM))
  if (!executable)
    throw new Error(`${root} is not built. Run \`npm run build\` there.`)
  return {
    name: path.basename(root),
    on: onMailbox(executable),
    Mailbox: require(root).Mailbox,
  }
}

const THIS_BUILD = buildIn(ROOT)
const ours = THIS_BUILD.on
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
  execFileSync(argv[0], argv.slice(1), {
    env,
    cwd: SCRATCH,
    encoding: 'utf8',
    maxBuffer: Infinity,
  })

/** @param {Program} program */
const start = ({ argv, env }) =>
  spawn(argv[0], argv.slice(1), { env, cwd: SCRATCH })

/**
 * The answer of a command of ours.
 * @param {Program} program
 */
const answer = (program) => JSON.parse(run(program))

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
 * As `interleave`, but gives the median of each.
 * @template {string} K
 * @param {number} rounds
 * @param {Record<K, () => Promise<number> | number>} measures
 * @returns {Promise<Record<K, number>>}
 */
async function medians(rounds, measures) {
  const samples = Object.entries(await interleave(rounds, measures))
  return /** @type {Record<K, number>} */ (
    Object.fromEntries(samples.map(([name, taken]) => [name, quantile(taken)]))
  )
}

/**
 * A row of two times, with the first divided by the second.
 * @param {string} measure
 * @param {number} took
 * @param {string} other
 * @param {number} otherTook
 * @returns {Row}
 */
const compared = (measure, took, other, otherTook) => ({
  measure,
  ours: ms(took),
  other: `${other} ${ms(otherTook)}: ${figure(took / otherTook)}×`,
})

/**
 * The cell for another build's figure, if there is one.
 * @param {number} own
 * @param {number | undefined} theirs
 * @param {(value: number) => string} [show]
 */
const besideCell = (own, theirs, show = ms) =>
  theirs === undefined ? undefined : `${show(theirs)}: ${figure(own / theirs)}×`

const BODY =
  'The schema is ready for review. Please check the indexes, and reply with what you find.'
const LEAD = 'app:lead'
const DRAFT = { from: LEAD, to: 'app:worker', subject: 'Review', body: BODY }

/**
 * The arguments of a `send` from the lead.
 * @param {string} [to]
 */
const sendArgs = (to = DRAFT.to) => [
  'send',
  '--from',
  LEAD,
  '--to',
  to,
  '--subject',
  DRAFT.subject,
  '--body',
  BODY,
]

/**
 * @param {string} prefix
 * @param {number} count
 */
const numbered = (prefix, count) =>
  Array.from({ length: count }, (_, at) => `${prefix}${at}`)

module.exports = {
  BODY,
  DRAFT,
  LEAD,
  ROOT,
  SCRATCH,
  THIS_BUILD,
  answer,
  besideCell,
  buildIn,
  compared,
  figure,
  hcom,
  interleave,
  launcher,
  medians,
  ms,
  newMailbox,
  numbered,
  ours,
  peer,
  python,
  quantile,
  run,
  sendArgs,
  start,
  stopwatch,
  time,
}
