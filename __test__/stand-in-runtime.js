// Stands in for a runtime's program in the tests of workers, under that runtime's name. It reports in through the real hook,
// says how it was started on the test's socket, and then runs each function that it is sent.
'use strict'

const childProcess = require('node:child_process')
const { randomUUID } = require('node:crypto')
const fs = require('node:fs')
const net = require('node:net')
const path = require('node:path')
const readline = require('node:readline')

const { HOME, STAND_IN_EXE } = process.env
const runtime = path.basename(process.argv[1])
const args = process.argv.slice(2)
const resumed = args
  .flatMap((word) => word.split('='))
  .find((word) => word.startsWith('conversation-'))
const id = resumed ?? `conversation-${randomUUID()}`
const isTold = (name) => fs.existsSync(path.join(HOME, `stand-in-${name}`))

function hook(event, fields) {
  const input = { hook_event_name: event, session_id: id, cwd: process.cwd() }
  return childProcess.execFileSync(STAND_IN_EXE, ['hook', runtime], {
    input: JSON.stringify({ ...input, ...fields }),
    encoding: 'utf8',
  })
}

if (isTold('fails') || (resumed && isTold('forgets'))) process.exit(2)
console.log(`This is the screen of ${process.env.AGENT_MAIL_AGENT}`)
const socket = net.connect(path.join(HOME, 'stand-in.sock'))
const say = (value) => socket.write(`${JSON.stringify(value ?? null)}\n`)
const { env, pid, ppid } = process
say({ runtime, args, id, env, pid, ppid, cwd: process.cwd() })
if (!isTold('hangs')) {
  hook('SessionStart', { source: resumed ? 'resume' : 'startup' })
  hook('UserPromptSubmit', { prompt: args.at(-1) })
}
readline.createInterface(socket).on('line', async (line) => {
  const [source, ...given] = JSON.parse(line)
  const job = require('node:vm').runInThisContext(`(${source})`)
  say(await job({ hook, childProcess }, ...given))
})
socket.on('close', () => process.exit(0))
