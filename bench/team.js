'use strict'
// What knowing the team costs: hooks, and `who` on a long history.

const assert = require('node:assert/strict')
const { execFileSync } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const path = require('node:path')
const { history } = require('./history.js')
const {
  BODY,
  SCRATCH,
  interleave,
  ours,
  run,
  start,
  time,
  within,
} = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

const ROUNDS = 300
const AGENTS = 200
const REPOSITORY = path.join(SCRATCH, 'app')
const FILES = Array.from({ length: 20 }, (_, at) =>
  path.join(REPOSITORY, 'src', `${at}.js`),
)

/** @param {string} name */
const event = (name) => ({ hook_event_name: name })
/** @type {(tool: string, file: string) => object} */
const afterTool = (tool, file) => ({
  ...event('PostToolUse'),
  tool_name: tool,
  tool_input: { file_path: file },
})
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
  const stdin = path.join(SCRATCH, 'team-event.json')
  fs.writeFileSync(stdin, hookInput(agent, fields))
  return time({ ...tool('hook', 'claude', '--agent', agent), stdin })
}

/** @type {(tool: Tool, to: string) => Promise<number>} */
const send = (tool, to) =>
  time(
    tool(
      'send',
      '--from',
      'app:lead',
      '--to',
      to,
      '--subject',
      'Review',
      '--body',
      BODY,
    ),
  )

/**
 * Starts a listener. Once it has printed a message, it certainly has the file open.
 * @param {Tool} tool
 */
async function holdOpen(tool) {
  await send(tool, 'app:listener')
  const listener = start(tool('listen', 'app:listener'))
  process.on('exit', () => listener.kill())
  await once(listener.stdout, 'data')
  return listener
}

/**
 * A hook that fails still exits with 0, and would only look fast.
 * @param {Tool} tool
 */
async function checkRecording(tool) {
  for (const [name, state] of [
    ['UserPromptSubmit', 'working'],
    ['Stop', 'away'],
  ]) {
    await hook(tool, 'app:turns', event(name))
    assert.equal(
      JSON.parse(run(tool('who', '--agent', 'app:turns')))[0].state,
      state,
      `The hook did not record ${name}.`,
    )
  }
  const { argv, env } = tool('hook', 'claude', '--agent', 'app:quiet')
  const warning = execFileSync(argv[0], argv.slice(1), {
    env,
    input: hookInput('app:quiet', afterTool('Edit', FILES[0])),
    encoding: 'utf8',
  })
  assert.match(warning, /app:editor/, 'The hook did not record an edit.')
}

/** @param {boolean} isHeldOpen */
async function hooks(isHeldOpen) {
  const tool = ours()
  for (const agent of ['app:quiet', 'app:turns', 'app:editor'])
    await hook(tool, agent, event('SessionStart'))
  const listener = isHeldOpen ? await holdOpen(tool) : undefined
  let [turns, edits] = [0, 0]
  const { quiet, state, edit } = await interleave(ROUNDS, {
    quiet: () => hook(tool, 'app:quiet', afterTool('Read', FILES[0])),
    state: () =>
      hook(tool, 'app:turns', event(turns++ % 2 ? 'Stop' : 'UserPromptSubmit')),
    edit: () =>
      hook(
        tool,
        'app:editor',
        afterTool('Edit', FILES[edits++ % FILES.length]),
      ),
  }).finally(() => listener?.kill())
  await checkRecording(tool)
  const setting = isHeldOpen ? 'file open elsewhere' : 'alone'
  return [
    within(
      `A hook that records a state, ${setting}`,
      state,
      'with nothing to say',
      quiet,
      1.5,
    ),
    within(
      `A hook that records an edit, ${setting}`,
      edit,
      'with nothing to say',
      quiet,
      1.5,
    ),
  ]
}

async function who() {
  const [small, large] = [1000, 1_000_000].map((count) => ours(history(count)))
  for (const tool of [small, large]) {
    // A hook would give up on the upgrade, so a command does it.
    run(tool('status'))
    for (let at = 0; at < AGENTS; at++) {
      if (at % 2) run(tool('join', `app:${at}`))
      else await hook(tool, `app:${at}`, event('SessionStart'))
    }
    assert.equal(JSON.parse(run(tool('who'))).length, AGENTS)
  }
  const { few, many } = await interleave(100, {
    few: () => time(small('who')),
    many: () => time(large('who')),
  })
  return within(
    `\`who\` for ${AGENTS} agents, on a million messages`,
    many,
    'on 1,000',
    few,
    1.2,
  )
}

/** @returns {Promise<Row[]>} */
exports.team = async () => {
  execFileSync('git', ['init', '--quiet', REPOSITORY])
  fs.mkdirSync(path.dirname(FILES[0]))
  for (const file of FILES) fs.writeFileSync(file, '')
  return [...(await hooks(true)), ...(await hooks(false)), await who()]
}
