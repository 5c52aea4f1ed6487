'use strict'
// Workers are started and stopped by the executable, which knows the runtimes. The addon does not.

const { checkOptions } = require('./arguments.js')
const { MailError, invalid } = require('./errors.js')

/** @import { Rule } from './arguments.js' */

/** The exit status with which a command says that it may be tried again. */
const BUSY = 75

/** @type {Rule} */
const TEXT = [
  'a well-formed string with no NUL',
  (value) =>
    typeof value === 'string' && value.isWellFormed() && !value.includes('\0'),
]

/** @type {Record<'spawn' | 'stop', Record<string, Rule>>} */
const RULES = {
  spawn: { profile: TEXT, base: TEXT, role: TEXT },
  stop: { remove: ['a boolean', (value) => typeof value === 'boolean'] },
}

/**
 * @param {Error & { code?: unknown }} failure
 * @param {string} stderr
 */
function refusal(failure, stderr) {
  const line = stderr.split('\n').findLast((one) => one.startsWith('{"error"'))
  if (failure.code === 'E2BIG') return invalid('Invalid options: too long.')
  if (!line)
    return new MailError('internal', failure.message, { cause: failure })
  const code = failure.code === BUSY ? 'busy' : 'invalid_input'
  return new MailError(code, JSON.parse(line).error)
}

/**
 * @template T
 * @param {'spawn' | 'stop'} command
 * @param {{ mailbox: string, agent: string, options: object }} request
 * @returns {Promise<T>}
 */
async function runWorkerCommand(command, { mailbox, agent, options }) {
  if (!TEXT[1](agent)) throw invalid(`Invalid agent: expected ${TEXT[0]}.`)
  checkOptions(options, RULES[command])
  const flags = Object.entries(options)
    .filter(([, value]) => value !== undefined && value !== false)
    .map(([name, value]) => `--${name}${value === true ? '' : `=${value}`}`)
  const { nodeRequire } = require('../npm/host.js')
  const { PLATFORM, executableOf, locate } = require('../npm/platform.js')
  /** @type {typeof import('node:child_process')} */
  const { execFile } = nodeRequire('node:child_process')
  /** @type {typeof import('node:util')} */
  const { promisify } = nodeRequire('node:util')
  try {
    const { stdout } = await promisify(execFile)(
      String(locate(executableOf(PLATFORM))),
      ['--db', mailbox, command, ...flags, '--', agent],
      { env: { ...process.env, AGENT_MAIL_LAUNCHER: undefined } },
    )
    return JSON.parse(stdout)
  } catch (error) {
    const failure = /** @type {Error & { stderr?: string }} */ (error)
    throw refusal(failure, failure.stderr ?? '')
  }
}

module.exports = { runWorkerCommand }
