'use strict'
// Runs a handler for each delivery. The rules of delivery are the core's; this is the scheduling.

const { checkWaitOptions } = require('./arguments.js')
const { Cancellation } = require('./cancellation.js')
const { MailError, invalid } = require('./errors.js')
const { Wait } = require('./wait.js')

/** @import * as api from '../index' */
/** @import * as core from './types.js' */
/** @import { Link } from './native.js' */
/** @import { Rule } from './arguments.js' */

/** @typedef {Parameters<api.Mailbox['consume']>[1]} Handler */
/** @typedef {{ delivery: api.Delivery | null, failed: core.Failure[], warning: string | null }} Claim */

const LEASE_MS = 30_000
/** How long finished work waits for a busy mailbox once the consumer has been told to stop. */
const LAST_TRY_MS = 10_000

/** @type {Rule} */
const COUNT = [
  'a whole number, 1 or more',
  (value) => Number.isInteger(value) && Number(value) >= 1,
]
/** @type {Rule} */
const CALLBACK = ['a function', (value) => typeof value === 'function']

/** @param {string} warning */
const log = (warning) =>
  process.stderr.write(`{"warning": ${JSON.stringify(warning)}}\n`)

/** @param {core.Failure[]} failed */
const logFailures = (failed) => failed.forEach(({ notice }) => log(notice))

/** @param {unknown} value */
const inspect = (value) =>
  (process.getBuiltinModule?.('node:util') ?? require('node:util')).inspect(
    value,
  )

/** @param {unknown} error anything that can be thrown */
const describe = (error) =>
  (error instanceof Error
    ? `${error.name}: ${error.message}`
    : inspect(error)
  ).toWellFormed()

/**
 * @param {unknown} error
 * @param {api.MailErrorCode[]} codes
 */
const hasCode = (error, ...codes) =>
  error instanceof MailError && codes.includes(error.code)

/**
 * For the token of each running handler: its message, and whether the handler has settled the delivery itself.
 * @type {Map<string, { id: string, isSettled: boolean }>}
 */
const handling = new Map()

/** @param {string} token that a call has just completed or released */
function noteSettled(token) {
  const run = handling.get(token)
  if (run) run.isSettled = true
}

/** @param {api.Finished} finished the answer of a call that has just finished a task */
function noteFinished(finished) {
  handling.forEach((run) => (run.isSettled ||= run.id === finished.id))
  return finished
}

/** @param {string} token */
const isHandling = (token) => handling.has(token)

class Consumer {
  #link
  #agent
  #handler
  #options
  #leaseMs
  /** @type {Wait<Claim>} */
  #wait

  /**
   * @param {Link} link
   * @param {string} agent
   * @param {Handler} handler
   * @param {api.ConsumeOptions} options
   */
  constructor(link, agent, handler, options) {
    this.#link = link
    this.#agent = agent
    this.#handler = handler
    this.#options = options
    this.#leaseMs = options.leaseMs ?? LEASE_MS
    this.#wait = new Wait(
      link,
      'consume',
      { agent, options: { leaseMs: this.#leaseMs } },
      options,
    )
  }

  /** Resolves once stopped, when every running handler has been settled. */
  async run() {
    /** @type {Set<Promise<void>>} */
    const running = new Set()
    /** @type {unknown[]} */
    const fatal = []
    let onFree = () => {}
    /** @param {unknown} error */
    const abandon = (error) => {
      fatal.push(error)
      this.#wait.end('stopped')
    }
    /** @param {Claim} claim */
    const start = ({ delivery, failed }) => {
      this.#announce(failed)
      if (!delivery) return
      const job = this.#link
        .holding(() => this.#handle(delivery))
        .catch(abandon)
      running.add(job)
      void job.then(() => {
        running.delete(job)
        onFree()
      })
    }
    // A delivery may be claimed just before close(), and must still be settled.
    await this.#link.holding(async () => {
      for (let claim; (claim = await this.#wait.next().catch(abandon));) {
        start(claim)
        if (running.size >= (this.#options.concurrency ?? 1))
          await new Promise((resolve) => (onFree = () => resolve(null)))
        if (this.#wait.isOverdue) this.#wait.end('timeout')
      }
    })
    await Promise.all(running)
    if (fatal.length > 0) throw fatal[0]
  }

  /** @param {api.Delivery} delivery */
  async #handle(delivery) {
    const { token, message } = delivery
    const stopRenewing = this.#renew(token)
    const run = { id: message.id, isSettled: false }
    const cancellation = new Cancellation(this.#link, this.#agent, message.id)
    handling.set(token, run)
    try {
      let result
      try {
        result = await this.#handler(message, cancellation.addSignal(delivery))
      } catch (error) {
        if (cancellation.isAborted) return
        this.#report(error, message)
        if (run.isSettled) return
        return await this.#release(token, { reason: describe(error) })
      }
      // A handler may return the answer of its own call, which has a status or a state. Any other reply must be sent or reported.
      const { reply, status, state } = Object(result)
      if (cancellation.isAborted) return
      if (!run.isSettled || (reply && !status && !state))
        await this.#complete(delivery, Object(result))
    } catch (error) {
      if (!hasCode(error, 'stale_delivery', 'busy')) throw error
      this.#report(error, message)
    } finally {
      handling.delete(token)
      cancellation.end()
      stopRenewing()
    }
  }

  /**
   * @param {api.Delivery} delivery
   * @param {api.CompleteOptions} result whatever the handler returned, as an object
   */
  async #complete({ token, message }, result) {
    const { reply } = result
    if (!reply && 'body' in result && !('id' in result))
      log(`No reply was sent for ${message.id}: return { reply: { body } }.`)
    try {
      /** @type {{ warnings?: string[] }} */
      const { warnings = [] } = await this.#settle('completeHandled', token, {
        reply,
      })
      for (const warning of warnings) log(`${message.id}: ${warning}`)
    } catch (error) {
      if (
        !hasCode(error, 'invalid_input', 'not_found', 'not_recipient', 'replay')
      )
        throw error
      // Running the handler again would end in the same way.
      this.#report(error, message)
      await this.#release(token, {
        fail: true,
        reason:
          message.task?.check === undefined
            ? `invalid reply: ${describe(error)}`
            : "the handler ended without passing the task's check",
      })
    }
  }

  /**
   * @param {string} token
   * @returns {() => void} stops renewing
   */
  #renew(token) {
    let isDone = false
    const renew = async () => {
      const request = { token, options: { leaseMs: this.#leaseMs } }
      const check = () => {
        if (isDone) throw new Error('no longer needed')
      }
      // Any other failure is ignored here, because it shows again when the delivery is settled.
      await this.#link
        .callSoon('extendDelivery', request, check)
        .catch(() => {})
      if (!isDone) timer.refresh()
    }
    const timer = setTimeout(renew, this.#leaseMs / 3)
    return () => {
      isDone = true
      clearTimeout(timer)
    }
  }

  /**
   * @template T
   * @param {string} name
   * @param {string} token
   * @param {object} options
   * @returns {Promise<T>}
   */
  #settle(name, token, options) {
    const start = performance.now()
    return this.#link.callSoon(name, { token, options }, (busy) => {
      if (busy && this.#wait.isEnded && performance.now() - start > LAST_TRY_MS)
        throw busy
    })
  }

  /**
   * @param {string} token
   * @param {api.ReleaseOptions} options
   */
  async #release(token, options) {
    /** @type {{ failed: core.Failure[] }} */
    const { failed } = await this.#settle('releaseHandled', token, options)
    this.#announce(failed)
  }

  /** @param {core.Failure[]} failed */
  #announce(failed) {
    logFailures(failed)
    for (const { notice: _, ...failure } of failed)
      void callBack('onFailed', () => this.#options.onFailed?.(failure))
  }

  /**
   * @param {unknown} error
   * @param {api.Message} message
   */
  #report(error, message) {
    const { onError } = this.#options
    if (onError) void callBack('onError', () => onError(error, message))
    else log(`Handling ${message.id} failed: ${describe(error)}`)
  }
}

/**
 * A callback that throws must not cost a delivery its outcome.
 * @param {string} name
 * @param {() => unknown} callback
 */
async function callBack(name, callback) {
  try {
    await callback()
  } catch (error) {
    log(`${name} threw ${describe(error)}`)
  }
}

/**
 * @param {Link} link
 * @param {string} agent
 * @param {Handler} handler
 * @param {api.ConsumeOptions} options
 */
async function consume(link, agent, handler, options) {
  if (typeof handler !== 'function')
    throw invalid('Invalid handler: expected a function.')
  checkWaitOptions(options, {
    concurrency: COUNT,
    leaseMs: COUNT,
    onError: CALLBACK,
    onFailed: CALLBACK,
  })
  await new Consumer(link, agent, handler, options).run()
}

module.exports = { consume, isHandling, logFailures, noteFinished, noteSettled }
