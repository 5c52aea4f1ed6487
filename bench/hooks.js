'use strict'
// Claude Code's hooks, in conversations that work in one git repository.

const { execFileSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { SCRATCH, numbered, time } = require('./tools.js')

/** @import { Tool } from './tools.js' */

const REPOSITORY = path.join(SCRATCH, 'app')
const FILES = numbered('src/file-', 20).map((name) =>
  path.join(REPOSITORY, name),
)
execFileSync('git', ['init', '--quiet', REPOSITORY])
fs.mkdirSync(path.dirname(FILES[0]))
for (const file of FILES) fs.writeFileSync(file, '')

/** @param {string} name */
const event = (name) => ({ hook_event_name: name })
/** @type {(name: string, tool: string, file: string) => object} */
const toolEvent = (name, tool, file) => ({
  ...event(name),
  tool_name: tool,
  tool_input: { file_path: file },
})
const afterRead = toolEvent('PostToolUse', 'Read', FILES[0])
/** @param {string} file */
const beforeEdit = (file) => toolEvent('PreToolUse', 'Edit', file)
/** @param {string} file */
const afterEdit = (file) => toolEvent('PostToolUse', 'Edit', file)

/** @type {(agent: string, fields: object) => string} */
const hookInput = (agent, fields) =>
  JSON.stringify({ session_id: agent, cwd: REPOSITORY, ...fields })

/**
 * Times a hook in `agent`'s conversation. The stopwatch is its parent, and so stands for the runtime's process.
 * @param {Tool} tool
 * @param {string} agent
 * @param {object} fields
 */
function hook(tool, agent, fields) {
  const stdin = path.join(SCRATCH, 'event.json')
  fs.writeFileSync(stdin, hookInput(agent, fields))
  return time({ ...tool('hook', 'claude', '--agent', agent), stdin })
}

/**
 * What a hook says. One that fails still exits with 0 and would only look fast, so each measure checks this.
 * @param {Tool} tool
 * @param {string} agent
 * @param {object} fields
 */
function hookOutput(tool, agent, fields) {
  const { argv, env } = tool('hook', 'claude', '--agent', agent)
  return execFileSync(argv[0], argv.slice(1), {
    env,
    input: hookInput(agent, fields),
    encoding: 'utf8',
  }).trim()
}

module.exports = {
  FILES,
  REPOSITORY,
  afterEdit,
  afterRead,
  beforeEdit,
  event,
  hook,
  hookOutput,
}
