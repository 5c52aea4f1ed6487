// Written by `agent-mail setup`, which replaces it.
// OpenCode has plugins instead of hooks, so this turns its events into calls of `agent-mail hook`.

import { execFile } from 'node:child_process'

const [program, ...args] = ['agent-mail', 'hook', 'opencode']

/**
 * @typedef {object} Session
 * @property {Promise<string | undefined>} primer undefined for a subagent, which gets no mail
 * @property {{ agent?: string, model?: object }} [turn] what the user last chose, which a wake-up must keep
 * @property {AbortController} [waiter]
 * @property {boolean} [aborted]
 *
 * @typedef {object} Client
 * @property {{
 *   get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }>,
 *   promptAsync(request: { path: { id: string }, body: object }): Promise<unknown>,
 * }} session
 *
 * @typedef {{ sessionID?: string, status?: { type: string }, error?: { name: string }, info?: { id: string } }} Properties
 */

/** @param {{ client: Client, directory: string }} context */
export const AgentMail = async ({ client, directory }) => {
  /** @type {Map<string, Session>} */
  const sessions = new Map()

  /**
   * @param {string} event
   * @param {string} id
   * @param {AbortSignal} [signal] given to wait for mail
   * @returns {Promise<string | undefined>} what to tell the agent; a failure tells nothing
   */
  const hook = (event, id, signal) =>
    new Promise((resolve) => {
      const options = signal ? { signal } : { timeout: 10_000 }
      const child = execFile(program, signal ? [...args, '--wait'] : args, options, (error, stdout) => {
        resolve(error || !stdout ? undefined : JSON.parse(stdout).additional_context)
      })
      child.stdin?.on('error', () => {}).end(JSON.stringify({ hook_event_name: event, session_id: id, cwd: directory }))
    })

  /**
   * Starts it when first seen, since a resumed session is never announced.
   * @param {string} id
   */
  function session(id) {
    const start = async () => {
      const found = await client.session.get({ path: { id } })
      return found.data?.parentID ? undefined : hook('SessionStart', id)
    }
    const known = sessions.get(id) ?? { primer: start().catch(() => hook('SessionStart', id)) }
    sessions.set(id, known)
    return known
  }

  /** @param {string} id */
  async function wakeOnMail(id) {
    const idle = session(id)
    idle.waiter?.abort()
    const { signal } = (idle.waiter = new AbortController())
    const text = !idle.aborted && (await idle.primer) && (await hook('Stop', id, signal))
    if (text) await client.session.promptAsync({ path: { id }, body: { ...idle.turn, parts: [{ type: 'text', text }] } })
  }

  /** @param {string} id */
  async function end(id) {
    sessions.get(id)?.waiter?.abort()
    if (sessions.delete(id)) await hook('SessionEnd', id)
  }

  return {
    /** @type {(input: { sessionID: string, agent?: string, model?: object }) => Promise<void>} */
    'chat.message': async ({ sessionID, agent, model }) => {
      Object.assign(session(sessionID), { turn: { agent, model }, aborted: false })
    },
    /** @type {(input: { sessionID?: string }, output: { system: string[] }) => Promise<void>} */
    'experimental.chat.system.transform': async ({ sessionID }, output) => {
      const primer = sessionID && (await session(sessionID).primer)
      if (primer) output.system.push(primer)
    },
    /** @type {(input: { sessionID: string }, result: { output?: unknown, content?: object[] }) => Promise<void>} */
    'tool.execute.after': async ({ sessionID }, result) => {
      const text = (await session(sessionID).primer) && (await hook('PostToolUse', sessionID))
      if (text && typeof result.output === 'string') result.output += `\n\n${text}`
      else if (text) result.content?.push({ type: 'text', text })
    },
    /** @type {(input: { event: { type: string, properties: Properties } }) => Promise<void>} */
    event: async ({ event: { type, properties } }) => {
      const id = properties.sessionID ?? properties.info?.id ?? ''
      if (type === 'session.idle') void wakeOnMail(id).catch(() => {})
      if (type === 'session.status' && properties.status?.type === 'busy') sessions.get(id)?.waiter?.abort()
      if (type === 'session.error' && properties.error?.name === 'MessageAbortedError') session(id).aborted = true
      if (type === 'session.deleted') await end(id)
    },
    dispose: async () => void (await Promise.all([...sessions.keys()].map(end))),
  }
}
