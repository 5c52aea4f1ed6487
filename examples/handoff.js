'use strict'
// Two agents hand over a task through `npx agent-mail`, in a scratch mailbox.

const { exec } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { promisify } = require('node:util')

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-'))
const env = { ...process.env, AGENT_MAIL_DB: path.join(scratch, 'mail.db') }

/** @param {string} args */
async function run(args) {
  // --no: use this folder's command, and never fetch one.
  const { stdout } = await promisify(exec)(`npx --no agent-mail ${args}`, { cwd: path.join(__dirname, '..'), env })
  console.log(`$ npx agent-mail ${args}\n${stdout}`)
  return JSON.parse(stdout)
}

async function main() {
  await run('read app:worker')
  await Promise.all([
    run('watch app:worker'),
    run('send --from app:lead --to app:worker --subject "Review the README" --ref README.md'),
  ])
  const [task] = (await run('read app:worker')).messages
  await run(`send --from app:worker --reply-to ${task.id} --body "Looks good"`)
  const [reply] = (await run('read app:lead --ack')).messages
  console.log(`Handoff complete: ${reply.sender} answered "${reply.body}".`)
}

void main().finally(() => fs.rmSync(scratch, { recursive: true }))
