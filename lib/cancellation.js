'use strict'
// Tells a running handler that the sender has cancelled its message.

const { Wait } = require('./wait.js')

/** @import * as api from '../index' */
/** @import { Link } from './native.js' */

class Cancellation {
  #link
  #request
  /** @type {AbortController | undefined} */
  #controller
  /** @type {Wait<boolean> | undefined} */
  #wait
  #isEnded = false

  /**
   * @param {Link} link
   * @param {string} agent
   * @param {string} id
   */
  constructor(link, agent, id) {
    this.#link = link
    this.#request = { agent, id }
  }

  get isAborted() {
    return this.#controller?.signal.aborted ?? false
  }

  /**
   * The wait starts only if the handler asks for the signal, so other handlers pay nothing for it.
   * The property is not enumerable, so a delivery still copies and serialises as plain data.
   * @param {api.Delivery} delivery
   */
  addSignal(delivery) {
    const get = () => (this.#controller ??= this.#start()).signal
    return /** @type {api.RunningDelivery} */ (
      Object.defineProperty(delivery, 'signal', { get })
    )
  }

  #start() {
    const controller = new AbortController()
    if (this.#isEnded || this.#link.isClosed) return controller
    this.#wait = new Wait(this.#link, 'cancellation', this.#request, {})
    const abort = () =>
      controller.abort(
        new DOMException(
          'The sender has cancelled this message.',
          'AbortError',
        ),
      )
    // Whatever ends the wait early shows again when the delivery is settled.
    this.#wait.next().then(
      (isCancelled) => isCancelled && abort(),
      () => {},
    )
    return controller
  }

  end() {
    this.#isEnded = true
    this.#wait?.end('stopped')
  }
}

exports.Cancellation = Cancellation
