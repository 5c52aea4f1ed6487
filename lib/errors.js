'use strict'

/** @import * as api from '../index' */

/** @implements {api.MailError} */
class MailError extends Error {
  /**
   * @param {api.MailErrorCode} code
   * @param {string} message
   * @param {{ cause?: unknown }} [options]
   */
  constructor(code, message, options) {
    super(message, options)
    this.code = code
    this.retryable = code === 'busy'
  }
}
MailError.prototype.name = 'MailError'

/** @param {string} message */
const invalid = (message) => new MailError('invalid_input', message)

const closed = () =>
  new MailError('closed', 'This Mailbox is closed. Open a new one.')

exports.MailError = MailError
exports.closed = closed
exports.invalid = invalid
