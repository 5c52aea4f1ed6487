'use strict'

const { checkWaitOptions } = require('./arguments.js')
const { Wait } = require('./wait.js')

/** @import * as api from '../index' */

/**
 * This function is not a generator, so that bad arguments throw at the call and `since: 'now'` means the time
 * of the call.
 * @param {import('./native.js').Link} link
 * @param {string} agent
 * @param {api.ListenOptions} options
 * @returns {AsyncIterableIterator<api.Arrival>}
 */
function listen(link, agent, options) {
  checkWaitOptions(options, {
    since: ["'now' or a cursor", (value) => typeof value === 'string'],
  })
  /** @type {Wait<api.Arrival[]>} */
  const wait = new Wait(
    link,
    'listen',
    { agent, since: options.since },
    options,
  )
  const generator = arrivals(wait)
  return {
    next: () => generator.next(),
    // A generator would delay return() until its pending next() had an answer.
    return() {
      wait.end('stopped')
      return generator.return()
    },
    [Symbol.asyncIterator]() {
      return this
    },
  }
}

/** @param {Wait<api.Arrival[]>} wait */
async function* arrivals(wait) {
  for (let batch; (batch = await wait.next());) {
    for (const arrival of batch) {
      if (wait.isEnded) return
      yield arrival
      if (wait.isOverdue) wait.end('timeout')
    }
  }
}

module.exports = { listen }
