// Written by `agent-mail setup`, which replaces it.
// The extension for Copilot CLI, which runs one for each session: it wakes the session, and reports what no hook does.

import { hook } from '../plugin/hook.mjs'

/**
 * @typedef {object} Session
 * @property {string} sessionId
 * @property {(type: string, handler: (event: { agentId?: string, data?: { errorType?: string } }) => unknown) => void} on
 * @property {(message: { prompt: string }) => Promise<unknown>} send
 */

// Copilot supplies this package when it loads the extension.
const SDK = '@github/copilot-sdk/extension'
/** @type {Session} */
const session = await (await import(SDK)).joinSession()

/** @type {(event: string, more?: object, signal?: AbortSignal) => Promise<string | undefined>} */
const report = (event, more, signal) =>
  hook(
    {
      hook_event_name: event,
      session_id: session.sessionId,
      cwd: process.cwd(),
      source: 'resume',
      ...more,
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
  const prompt = await report(event, {}, signal)
  if (prompt) await session.send({ prompt }).catch(() => {})
}

/**
 * The hook for an error is not told its kind. Copilot does not wait for these two handlers, so they wait for each other.
 * @type {Promise<unknown>}
 */
let limitReported = Promise.resolve()
session.on('session.error', ({ agentId, data }) => {
  if (!agentId && ['rate_limit', 'quota'].includes(data?.errorType ?? ''))
    limitReported = report('StopFailure', { error: 'rate_limit' })
})
session.on('session.idle', async ({ agentId }) => {
  if (agentId) return
  await limitReported
  await report('Settled')
  await wait('Settled')
})
for (const type of ['permission.completed', 'elicitation.completed'])
  session.on(type, () => report('Answered'))
process.on('SIGTERM', () => process.exit())
process.on('exit', () => waiter?.abort())
void wait('SessionStart')
