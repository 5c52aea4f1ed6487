'use strict'
// Drives a wait of the core from the event loop: step, sleep until rung or due, step again.

const { closed } = require('./errors.js')

/** @import { Link } from './native.js' */
/** @import { WaitOptions } from '../index' */

/** A consumer shows as busy this soon after it has stopped asking for mail. */
const HEARTBEAT_CHECK_MS = 100

/** @type {WeakMap<AbortSignal, Set<() => void>>} */
const aborts = new WeakMap()

/**
 * All the waits that share a signal share one listener, since Node warns of a leak past ten listeners.
 * @param {AbortSignal} signal
 */
function onAbort(signal) {
  let stops = aborts.get(signal)
  if (!stops) {
    const all = (stops = new Set())
    aborts.set(signal, all)
    signal.addEventListener('abort', () => all.forEach((stop) => stop()), {
      once: true,
    })
  }
  return stops
}

/** @template T */
class Wait {
  #link
  #signal
  #deadline
  #id
  #wake = () => {}
  #stop = () => this.end('stopped')
  #steps = 0
  /** @type {NodeJS.Timeout | undefined} */
  #heartbeat
  isEnded = false

  /**
   * @param {Link} link
   * @param {string} name
   * @param {Record<string, unknown>} request
   * @param {WaitOptions} options
   */
  constructor(link, name, request, { signal, timeoutMs = Infinity }) {
    this.#link = link
    this.#signal = signal
    this.#deadline = performance.now() + timeoutMs
    this.#id = link.startWait(name, request, () => this.#wake())
    link.onClose.add(this.#stop)
    if (signal) onAbort(signal).add(this.#stop)
    if (signal?.aborted) this.#stop()
  }

  get isOverdue() {
    return performance.now() >= this.#deadline
  }

  /** @returns {Promise<T | undefined>} undefined once the wait has timed out, been aborted or been closed */
  async next() {
    // A backlog is worked off in microtasks, which would starve timers and I/O.
    if (++this.#steps % 16 === 0) await new Promise(setImmediate)
    try {
      while (!this.isEnded) {
        /** @type {{ found: T } | { sleep: number, fallback?: T | null }} */
        const step = this.#link.stepWait(this.#id)
        if ('found' in step) {
          // The agent is still watching while its caller works on what was found.
          this.#heartbeat ??= setInterval(
            () => this.#link.beatWait(this.#id),
            HEARTBEAT_CHECK_MS,
          ).unref()
          return step.found
        }
        clearInterval(this.#heartbeat)
        this.#heartbeat = undefined
        if (this.isOverdue && step.fallback) return step.fallback
        if (this.isOverdue) this.end('timeout')
        else
          await this.#sleep(
            Math.min(step.sleep, Math.ceil(this.#deadline - performance.now())),
          )
      }
    } catch (error) {
      this.#stop()
      throw error
    }
  }

  /** As next(), for a wait with one answer: an abort or close() rejects. */
  async finish() {
    const found = await this.next()
    this.end('delivered')
    if (found === undefined) this.#signal?.throwIfAborted()
    if (found === undefined && this.#link.isClosed) throw closed()
    return found
  }

  /** @param {'delivered' | 'timeout' | 'stopped'} reason */
  end(reason) {
    if (this.isEnded) return
    this.isEnded = true
    clearInterval(this.#heartbeat)
    this.#link.onClose.delete(this.#stop)
    if (this.#signal) onAbort(this.#signal).delete(this.#stop)
    this.#link.endWait(this.#id, reason)
    this.#wake()
  }

  /**
   * @param {number} milliseconds
   * @returns {Promise<void>}
   */
  #sleep(milliseconds) {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.max(milliseconds, 1))
      this.#wake = () => {
        clearTimeout(timer)
        resolve()
      }
    })
  }
}

exports.Wait = Wait
