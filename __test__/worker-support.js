'use strict'
// A scratch home with a repository named app, real tmux and git, and a stand-in for each runtime's program.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const { createHash } = require('node:crypto')
const fs = require('node:fs')
const net = require('node:net')
const path = require('node:path')
const readline = require('node:readline')
const { connect } = require('./mcp-support.js')
const { git, repository } = require('./repository-support.js')
const { EXE, Scratch, until } = require('./support.js')

/** Options for a test of workers. It finds their processes in /proc. */
const TMUX = {
  skip: process.platform !== 'linux' || spawnSync('tmux', ['-V']).status !== 0,
}

function readOrEmpty(file) {
  try {
    return fs.readFileSync(file, 'utf8')
  } catch {
    return ''
  }
}

const isRunning = (pid) => /\) [^Z]/.test(readOrEmpty(`/proc/${pid}/stat`))

/** The ids of the running processes that have this `home`, and a variable that begins with `prefix`. */
function workerProcesses(home, prefix = 'AGENT_MAIL_WORKER=') {
  const pids = fs.readdirSync('/proc').filter((name) => /^\d+$/.test(name))
  return pids.filter((pid) => {
    const variables = readOrEmpty(`/proc/${pid}/environ`).split('\0')
    return (
      variables.includes(`HOME=${home}`) &&
      variables.some((variable) => variable.startsWith(prefix))
    )
  })
}

class Team extends Scratch {
  /** Each start of a stand-in, in order. `call(job, ...args)` runs a function in it. */
  runs = []

  constructor(t, runtimes = ['claude']) {
    super(t)
    this.bin = path.join(this.home, 'bin')
    this.path = path.join(this.home, '.agent-mail/mail.db')
    this.env = {
      HOME: this.home,
      PATH: `${this.bin}:/usr/bin:/bin`,
      STAND_IN_EXE: EXE,
    }
    const source = fs.readFileSync(require.resolve('./stand-in-runtime.js'))
    for (const runtime of runtimes) {
      const file = this.write(
        `bin/${runtime}`,
        `#!${process.execPath}\n${source}`,
      )
      fs.chmodSync(file, 0o755)
    }
    fs.symlinkSync(EXE, path.join(this.bin, 'agent-mail'))
    this.repository = repository(this).folder
    this.run(['setup', ...runtimes])
    this.#listen()
  }

  /** Records in Codex's settings what it records when the person trusts our hooks. */
  trustCodexHooks() {
    const file = path.join(this.home, '.codex/hooks.json')
    const records = Object.entries(JSON.parse(fs.readFileSync(file)).hooks)
      .map(([event, groups]) => [event.replace(/\B[A-Z]/g, '_$&'), groups[0]])
      .flatMap(([event, { matcher, hooks }]) =>
        hooks.map(({ async = false, command, timeout, type }, at) => {
          const event_name = event.toLowerCase()
          const hook = { async, command, timeout, type }
          const text = JSON.stringify({ event_name, hooks: [hook], matcher })
          const digest = createHash('sha256').update(text).digest('hex')
          return `[hooks.state.'${file}:${event_name}:0:${at}']\ntrusted_hash = "sha256:${digest}"\n`
        }),
      )
    fs.appendFileSync(
      path.join(this.home, '.codex/config.toml'),
      records.join(''),
    )
  }

  #listen() {
    const server = net.createServer(async (socket) => {
      socket.on('error', () => {})
      const reader = readline.createInterface(socket).on('error', () => {})
      const lines = reader[Symbol.asyncIterator]()
      const next = async () => JSON.parse((await lines.next()).value ?? 'null')
      const call = (job, ...args) => {
        socket.write(`${JSON.stringify([`${job}`, ...args])}\n`)
        return next()
      }
      const start = await next()
      if (start) this.runs.push({ ...start, call })
    })
    server.listen(path.join(this.home, 'stand-in.sock'))
    this.onEnd(async () => {
      await until(() => {
        const left = this.processes('')
        for (const pid of left) spawnSync('kill', ['-KILL', pid])
        return left.length === 0
      })
      server.close()
    })
  }

  processes(prefix) {
    return workerProcesses(this.home, prefix)
  }

  /** Has later stand-ins do `behaviour`, one of fails, forgets and hangs, until the result is called. */
  standIn(behaviour) {
    const file = this.write(`stand-in-${behaviour}`, '')
    return () => fs.rmSync(file)
  }

  /** The start of a stand-in with this number, from 0. */
  started(number) {
    return until(() => this.runs[number])
  }

  spawn(agent, ...flags) {
    return this.run(['spawn', agent, ...flags], { cwd: this.repository })
  }

  refusedSpawn(agent, ...flags) {
    return this.fail(['spawn', agent, ...flags], 1, { cwd: this.repository })
  }

  git(...args) {
    return git(this, this.repository, ...args)
  }

  state(agent) {
    return this.run(['who', '--agent', agent])[0]?.state
  }

  profiles(text) {
    return this.write('.config/agent-mail/workers.toml', text)
  }

  /** Where agent-mail keeps `name`. */
  data(name) {
    return path.join(this.home, '.local/share/agent-mail', name)
  }

  /** The worker's record, or undefined. */
  record(agent) {
    const file = this.data(`workers/${agent.replace(':', '.')}/worker.json`)
    const text = readOrEmpty(file)
    return text ? { ...JSON.parse(text), file } : undefined
  }

  /** Waits until the worker's runtime has reported in with the conversation of `run`. */
  reported(run) {
    return until(() => {
      const record = this.record(run.env.AGENT_MAIL_AGENT)
      return (
        record.run.has_reported &&
        record.run.processes.some((name) => name.includes(`:${run.pid}:`))
      )
    })
  }

  /** The MCP tools of a Claude Code conversation in the repository. */
  lead(agent = 'app:lead', options = {}) {
    return connect(this, {
      args: agent ? ['--agent', agent] : [],
      name: 'claude-code',
      cwd: this.repository,
      ...options,
    })
  }

  assertNothingLeft() {
    assert.deepEqual(
      {
        processes: this.processes(),
        branches: this.git('branch', '--list', 'agent/*'),
        worktrees: this.git('worktree', 'list').split('\n').length,
        status: this.git('status', '--porcelain'),
        folder: fs.existsSync(this.data('worktrees/app/api')),
        record: this.record('app:api'),
      },
      {
        processes: [],
        branches: '',
        worktrees: 1,
        status: '',
        folder: false,
        record: undefined,
      },
    )
  }
}

module.exports = { TMUX, Team, isRunning, workerProcesses }
