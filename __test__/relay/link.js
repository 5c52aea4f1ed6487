'use strict'
// A TCP proxy on loopback that stands for a link which is slow, is cut, or goes dead.
// It has a thread of its own, since tests block theirs while they run commands.

const { once } = require('node:events')
const net = require('node:net')
const { setTimeout: sleep } = require('node:timers/promises')
const {
  Worker,
  isMainThread,
  parentPort,
  workerData,
} = require('node:worker_threads')

/** How much unused time the link may make up for, since its timers run late on a busy machine. */
const CATCH_UP_MS = 500
const [RATE, IS_DEAD] = [0, 1]

class Link {
  #state = new Float64Array(new SharedArrayBuffer(16))
  #worker

  static async to(t, server, rate = Infinity) {
    const link = Object.assign(new Link(), { rate })
    link.#worker = new Worker(__filename, {
      workerData: { port: server.port, state: link.#state },
    })
    t.after(() => link.#worker.terminate())
    link.url = `nats://127.0.0.1:${(await once(link.#worker, 'message'))[0]}`
    return link
  }

  /** In bytes a second, for each direction of each connection. */
  set rate(rate) {
    this.#state[RATE] = rate
  }

  /** A dead link carries nothing, and does not close either. */
  set isDead(isDead) {
    this.#state[IS_DEAD] = Number(isDead)
  }

  async cut() {
    this.#worker.postMessage('cut', [])
    await once(this.#worker, 'message')
  }
}

function serve({ port, state }) {
  const sockets = new Set()
  const tell = (message) => parentPort.postMessage(message, [])
  async function carry(from, to) {
    sockets.add(from.setNoDelay().on('error', () => {}))
    let due = 0
    try {
      for await (const chunk of from) {
        for (let rest = chunk; rest.length > 0 && !to.destroyed;) {
          const piece = rest.subarray(0, state[RATE] / 20)
          rest = rest.subarray(piece.length)
          due =
            Math.max(due, Date.now() - CATCH_UP_MS) +
            (piece.length / state[RATE]) * 1000
          if (due > Date.now()) await sleep(due - Date.now())
          if (!state[IS_DEAD]) to.write(piece)
        }
      }
    } catch {
      // The link was cut.
    }
    sockets.delete(from)
    if (!state[IS_DEAD]) to.end()
  }
  const listener = net.createServer((near) => {
    const far = net.connect(port, '127.0.0.1')
    void carry(near, far)
    void carry(far, near)
  })
  listener.listen(0, '127.0.0.1', () => tell(listener.address().port))
  parentPort.on('message', () => {
    for (const socket of sockets) socket.destroy()
    tell('done')
  })
}

if (!isMainThread) serve(workerData)

module.exports = { Link }
