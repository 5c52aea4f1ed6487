// Written by `agent-mail setup`, which replaces it.
// The extension for Pi: it gives the primer and the notices, reports each turn and edit, and wakes the session.

import { existsSync } from 'node:fs'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { hook } from '../plugin/hook.mjs'

/**
 * @typedef {{ cwd: string, mode: string, sessionManager: { getSessionId(): string }, isIdle(): boolean }} Context
 * @typedef {{ toolName: string, input: { path?: string }, isError?: boolean }} ToolEvent
 * @typedef {{ entries: object[], outcome: string }} Boundary
 *
 * @typedef {{
 *   session_start: { reason: string },
 *   before_agent_start: { prompt?: string, message?: { content: unknown }, systemPromptOptions: { sections: Record<string, string> } },
 *   before_provider_request: object,
 *   after_provider_response: { status: number, headers: object },
 *   tool_call: ToolEvent,
 *   tool_result: ToolEvent,
 *   turn_end: Boundary & { toolResults: object[] },
 *   ui_prompt_start: { kind: string },
 *   ui_prompt_end: object,
 *   agent_before_settle: Boundary,
 *   agent_settled: { aborted: boolean },
 *   session_shutdown: object,
 * }} Events
 *
 * @typedef {object} Api
 * @property {<Name extends keyof Events>(name: Name, handler: (event: Events[Name], context: Context) => unknown) => void} on
 * @property {(message: object, options: { triggerTurn: boolean }) => void} sendMessage
 */

const EDIT_TOOLS = new Set(['edit', 'write'])
/** What we report for a turn that has not ended normally. */
const ENDS = new Map([
  ['error', 'StopFailure'],
  ['aborted', 'Interrupt'],
])

/** @type {(event: string, context: Context, more?: object, signal?: AbortSignal) => Promise<string | undefined>} */
const report = (event, { sessionManager, cwd, mode }, more, signal) =>
  hook(
    {
      hook_event_name: event,
      session_id: sessionManager.getSessionId(),
      cwd,
      one_shot: mode !== 'tui',
      ...more,
    },
    signal,
  )

/**
 * A path without the notations that Pi's tools accept: a file URL, `~`, and on Windows a drive as Bash writes it.
 * @param {string} given
 */
function plainPath(given) {
  if (given.startsWith('file://')) return fileURLToPath(given)
  const home = () => homedir()
  if (process.platform !== 'win32') return given.replace(/^~(?=\/|$)/, home)
  return given
    .replace(/^~(?=[/\\]|$)/, home)
    .replace(/^(?:\/mnt|\/cygdrive)?\/([a-z])(?:\/|$)(?!.*\\)/i, '$1:/')
}

/**
 * The names under which `edit` looks for a file, in its order. The later ones are as macOS writes them.
 * @param {string} file
 */
const spellingsOf = (file) =>
  [file, file.replace(/(?!\u1680)\p{Zs}/gu, ' ')].flatMap((name) => {
    const accents = [name, name.normalize('NFD')]
    return [
      name,
      name.replace(/ (?=[ap]m\.)/gi, '\u202f'),
      ...accents,
      ...accents.map((spelling) => spelling.replaceAll("'", '\u2019')),
    ]
  })

/**
 * The input of an edit, with the absolute path of the file that Pi takes it to mean.
 * @type {(event: ToolEvent, context: Context) => object}
 */
function editOf({ toolName, input }, { cwd }) {
  try {
    const file = plainPath(input.path ?? '')
    const found =
      toolName === 'edit' &&
      spellingsOf(file).find((name) => existsSync(resolve(cwd, name)))
    return { tool_input: { path: file && resolve(cwd, found || file) } }
  } catch {
    // The tool fails on a malformed URL, and says why.
    return {}
  }
}

/** @param {string} content */
const message = (content) => ({
  customType: 'agent-mail',
  content,
  display: true,
})

/** @type {(boundary: Boundary, text: string) => object[]} */
const entriesWith = ({ entries }, text) => [
  ...entries,
  { type: 'custom_message', ...message(text) },
]

/** @param {Api} pi */
export default function agentMail(pi) {
  /** @type {AbortController | undefined} */
  let waiter
  /**
   * What is to be said once the present tool calls end. A call that a script makes has no result that the model reads.
   * @type {(string | undefined)[]}
   */
  const remarks = []
  /** @type {object | undefined} those of the answer to the latest request, if that refused it at a rate or usage limit */
  let limitHeaders

  /** @type {(event: string, context: Context, more?: object) => void} */
  function wait(event, context, more) {
    waiter?.abort()
    if (context.mode !== 'tui') return
    const { signal } = (waiter = new AbortController())
    void report(event, context, more, signal).then(
      (text) =>
        text &&
        !signal.aborted &&
        pi.sendMessage(message(text), { triggerTurn: true }),
    )
  }

  pi.on('session_start', async ({ reason }, context) => {
    // Commands and the MCP server get no event, and a one-shot run may have no record.
    process.env['AGENT_MAIL_PI_ONE_SHOT'] = String(context.mode !== 'tui')
    await report('SessionStart', context, {
      source: ['new', 'fork'].includes(reason) ? 'clear' : 'resume',
    })
    wait('SessionStart', context, { source: 'resume' })
  })

  pi.on('before_agent_start', async (event, context) => {
    waiter?.abort()
    const content = event.message?.content
    const notice = await report('UserPromptSubmit', context, {
      prompt: typeof content === 'string' ? content : event.prompt,
    })
    // Asked each time, since `join` changes the address.
    const primer = await report('SystemPrompt', context)
    if (primer) event.systemPromptOptions.sections['agent-mail'] = primer
    return notice ? { message: message(notice) } : undefined
  })

  pi.on('before_provider_request', () => void (limitHeaders = undefined))
  pi.on('after_provider_response', ({ status, headers }) => {
    limitHeaders = status === 429 ? headers : undefined
  })

  pi.on('tool_call', async (event, context) => {
    const reason =
      EDIT_TOOLS.has(event.toolName) &&
      (await report('BeforeEdit', context, editOf(event, context)))
    return reason ? { block: true, reason } : undefined
  })

  pi.on('tool_result', async (event, context) => {
    if (EDIT_TOOLS.has(event.toolName) && !event.isError)
      remarks.push(await report('AfterEdit', context, editOf(event, context)))
  })

  pi.on('turn_end', async (event, context) => {
    if (event.toolResults.length > 0 && event.outcome === 'completed')
      remarks.push(await report('PostToolUse', context))
    const text = remarks.splice(0).filter(Boolean).join('\n')
    return text ? { entries: entriesWith(event, text) } : undefined
  })

  // Pi asks nothing itself, but another extension may. It does not wait for these two handlers, so they wait for each other.
  /** @type {Promise<unknown>} */
  let asked = Promise.resolve()
  pi.on('ui_prompt_start', ({ kind }, context) => {
    if (!context.isIdle())
      asked = report(
        kind === 'confirm' ? 'PermissionRequest' : 'Question',
        context,
      )
  })
  pi.on('ui_prompt_end', (_, context) =>
    asked.then(() => report('Answered', context)),
  )

  pi.on('agent_before_settle', async (event, context) => {
    const refusal = await report(ENDS.get(event.outcome) ?? 'Stop', context, {
      error: limitHeaders && 'rate_limit',
      limit_headers: limitHeaders,
    })
    return refusal
      ? { entries: entriesWith(event, refusal), continue: true }
      : undefined
  })

  pi.on('agent_settled', async ({ aborted }, context) => {
    if (aborted) await report('Interrupt', context)
    wait('Stop', context)
  })

  pi.on('session_shutdown', async (_, context) => {
    waiter?.abort()
    await report('SessionEnd', context)
  })
}
