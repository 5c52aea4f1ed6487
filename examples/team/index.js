'use strict'
// A lead and three workers, each a process, in a scratch mailbox. One worker crashes in the middle of its task.
// The last task waits for the others, and has a check that fails at first.
// To run it: node examples/team

const { fork } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-'))
const env = { ...process.env, AGENT_MAIL_DB: path.join(scratch, 'mail.db') }

/** @type {(file: string, ...args: string[]) => import('node:child_process').ChildProcess} */
const start = (file, ...args) =>
  fork(path.join(__dirname, file), args, { env, cwd: scratch })

async function main() {
  fs.copyFileSync(
    path.join(__dirname, 'check-total.js'),
    path.join(scratch, 'check-total.js'),
  )
  const workers = [
    start('worker.js', 'book:ada'),
    start('worker.js', 'book:ben', '--crash'),
    start('worker.js', 'book:cleo'),
  ]
  const exits = workers.map((worker) => once(worker, 'exit'))
  // The lead is not the workers' parent, so it knows only what the mailbox tells it.
  const [status] = await once(
    start('lead.js', 'book:ada', 'book:ben', 'book:cleo'),
    'exit',
  )
  for (const worker of workers) worker.kill()
  await Promise.all(exits)
  process.exitCode = status ?? 1
}

void main().finally(() => fs.rmSync(scratch, { recursive: true }))
