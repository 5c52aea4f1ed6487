'use strict'

const { checkWaitOptions } = require('./arguments.js')
const { Wait } = require('./wait.js')

/** @import * as api from '../index' */

/**
 * Not itself a generator, so that bad arguments throw here and `since: 'now'` means now.
 * @param {import('./native.js').Link} link
 * @param {string} agent
 * @param {api.ListenOptions} options
 */
function listen(link, agent, options) {
  checkWaitOptions(options, { since: ["'now' or a cursor", (value) => typeof value === 'string'] })
  return arrivals(new Wait(link, 'listen', { agent, since: options.since }, options))
}

/** @param {Wait<api.Arrival[]>} wait */
async function* arrivals(wait) {
  try {
    for (let batch; (batch = await wait.next()); ) {
      for (const arrival of batch) if (!wait.isEnded) yield arrival
      if (wait.isOverdue) wait.end('timeout')
    }
  } finally {
    wait.end('stopped')
  }
}

module.exports = { listen }
