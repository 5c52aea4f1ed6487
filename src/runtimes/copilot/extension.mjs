// Written by `agent-mail setup`, which replaces it.
// The extension for Copilot CLI, which runs one for each session: it wakes the session, and reports what no hook does.

import { hook } from '../plugin/hook.mjs'

/**
 * @typedef {object} Session
 * @property {string} sessionId
 * @property {(type: string, handler: (event: { agentId?: string }) => unknown) => void} on
 * @property {(message: { prompt: string }) => Promise<unknown>} send
 */

// Copilot supplies this package when it loads the extension.
const SDK = '@github/copilot-sdk/extension'
/** @type {Session} */
const session = await (await import(SDK)).joinSession()

/** @type {(event: string, signal?: AbortSignal) => Promise<string | undefined>} */
const report = (event, signal) =>
  hook(
    {
      hook_event_name: event,
      session_id: session.sessionId,
      cwd: process.cwd(),
      source: 'resume',
    },
    signal,
  )

/** @type {AbortController | undefined} */
let waiter

/**
 * A prompt's hook dismisses the waiter.
 * @param {string} event
 */
async function wait(event) {
  waiter?.abort()
  const { signal } = (waiter = new AbortController())
  const prompt = await report(event, signal)
  if (prompt) await session.send({ prompt }).catch(() => {})
}

session.on(
  'session.idle',
  ({ agentId }) => agentId ?? report('Settled').then(() => wait('Settled')),
)
for (const type of ['permission.completed', 'elicitation.completed'])
  session.on(type, () => report('Answered'))
process.on('SIGTERM', () => process.exit())
process.on('exit', () => waiter?.abort())
void wait('SessionStart')
