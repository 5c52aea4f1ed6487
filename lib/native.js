'use strict'
// Loads the addon and speaks to it. src/node/mod.rs is the other side.

const { encode } = require('./arguments.js')
const { MailError, closed } = require('./errors.js')

/**
 * @typedef {object} Connection
 * @property {(name: string, request: string, failsIfBusy: boolean) => string} call
 * @property {(name: string, request: string, onRing: () => void) => number} startWait
 * @property {(id: number) => string} stepWait
 * @property {(id: number) => void} beatWait
 * @property {(id: number, reason: string) => boolean} endWait
 * @property {() => void} close
 *
 * @typedef {object} Addon
 * @property {new (request: string, variable: string | undefined) => Connection} Connection
 * @property {() => [ours: string, sqlite: string]} versions
 */

/** @type {Addon | undefined} */
let addon

/** The one part that can fail to load is the `require` that an ES module bundle lacks on an old Node. */
function loadHost() {
  try {
    return require('../npm/host.js')
  } catch (cause) {
    const problem = `agent-mail is in a bundle that cannot load Node's own modules on Node ${process.versions.node}.`
    throw new MailError(
      'native_unavailable',
      `${problem} Use Node 20.16, 22.3 or later, or bundle as CommonJS (for esbuild, --format=cjs).`,
      { cause },
    )
  }
}

/** Loads the addon when the first Mailbox is made, so a program can import MailError and catch a failure. */
function load() {
  if (addon) return addon
  const { nodeRequire } = loadHost()
  const { ADDON, locate, version } = require('../npm/platform.js')
  const file = locate(ADDON)
  try {
    if (!file) throw new Error('not installed')
    require('../npm/inspect.js').head(file, 64)
    const loaded = /** @type {Addon} */ (nodeRequire(file))
    const [built] = loaded.versions()
    if (built !== version)
      throw new Error(`it is version ${built}, not ${version}`)
    process.once('exit', closeAll)
    return (addon = loaded)
  } catch (cause) {
    throw new MailError(
      'native_unavailable',
      require('../npm/diagnose.js').diagnose(file, cause),
      { cause },
    )
  }
}

/** @type {Set<WeakRef<Connection>>} */
const unclosed = new Set()
const collected = new FinalizationRegistry(
  (/** @type {WeakRef<Connection>} */ ref) => unclosed.delete(ref),
)

/** process.exit() runs no finalizers, which would leave watches armed and mail in the -wal file. */
function closeAll() {
  for (const ref of unclosed) ref.deref()?.close()
}

/**
 * @template T
 * @param {() => T} call
 */
function translating(call) {
  try {
    return call()
  } catch (error) {
    const { code, message } = /** @type {MailError} */ (error)
    throw error instanceof MailError
      ? error
      : new MailError(/^[a-z_]+$/.test(code ?? '') ? code : 'internal', message)
  }
}

/** One open mailbox. */
class Link {
  #connection
  #holds = 0
  isClosed = false
  /** @type {Set<() => void>} */
  onClose = new Set()

  /** @param {object} options */
  constructor(options) {
    const request = encode({ options })
    const { Connection } = load()
    this.#connection = translating(
      () => new Connection(request, process.env.AGENT_MAIL_DB),
    )
    const ref = new WeakRef(this.#connection)
    unclosed.add(ref)
    collected.register(this.#connection, ref)
  }

  checkOpen() {
    if (this.isClosed) throw closed()
  }

  /**
   * @template T
   * @param {string} name
   * @param {Record<string, unknown>} request
   * @returns {T}
   */
  call(name, request) {
    this.checkOpen()
    return JSON.parse(
      translating(() => this.#connection.call(name, encode(request), false)),
    )
  }

  /**
   * A call made in the background: it waits out a busy mailbox on timers, not on the event loop.
   * @template T
   * @param {string} name
   * @param {Record<string, unknown>} request
   * @param {(busy?: MailError) => void} check called before each attempt; it throws to give up
   * @returns {Promise<T>}
   */
  async callSoon(name, request, check) {
    /** @type {MailError | undefined} */
    let busy
    for (const start = performance.now(); ;) {
      check(busy)
      try {
        return JSON.parse(
          translating(() => this.#connection.call(name, encode(request), true)),
        )
      } catch (error) {
        if (!(error instanceof MailError && error.retryable)) throw error
        busy = error
      }
      // Among busy writers the lock is seldom free, so it takes many tries.
      await new Promise((resolve) =>
        setTimeout(resolve, Math.min((performance.now() - start) / 32, 25)),
      )
    }
  }

  /**
   * @param {string} name
   * @param {Record<string, unknown>} request
   * @param {() => void} onRing
   */
  startWait(name, request, onRing) {
    this.checkOpen()
    return translating(() =>
      this.#connection.startWait(name, encode(request), onRing),
    )
  }

  /**
   * @template T
   * @param {number} id
   * @returns {{ found: T } | { sleep: number, fallback?: T | null }}
   */
  stepWait(id) {
    return JSON.parse(translating(() => this.#connection.stepWait(id)))
  }

  /** @param {number} id */
  beatWait(id) {
    this.#connection.beatWait(id)
  }

  /**
   * @param {number} id
   * @param {string} reason
   */
  endWait(id, reason) {
    if (!this.#connection.endWait(id, reason))
      setTimeout(() => this.endWait(id, reason), 50).unref()
  }

  /**
   * Keeps the file open until `job` is done, even past close(), so that it can record its outcome.
   * @param {() => Promise<void>} job
   */
  async holding(job) {
    this.#holds++
    try {
      await job()
    } finally {
      if (--this.#holds === 0 && this.isClosed) this.#connection.close()
    }
  }

  close() {
    this.isClosed = true
    for (const stop of this.onClose) stop()
    if (this.#holds === 0) this.#connection.close()
  }
}

exports.Link = Link
exports.load = load
