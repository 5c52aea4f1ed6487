// Written by `agent-mail setup`, which replaces it.
// The plugin for OpenCode's terminal interface: it wakes the session on the screen, and no other.
// On the opening screen, where there is no session yet, mail starts one.

import { setTimeout as sleep } from 'node:timers/promises'
import { hook } from '../plugin/hook.mjs'

/**
 * @typedef {{ role: string, agent?: string, model?: { providerID: string, modelID: string, variant?: string } }} Message
 *
 * @typedef {object} Api
 * @property {{ current: { name: string, params?: { sessionID?: string } }, navigate(name: string, params: object): void }} route
 * @property {{
 *   ready: boolean,
 *   path: { directory: string },
 *   session: { get(id: string): { parentID?: string } | undefined, messages(id: string): Message[] },
 * }} state
 * @property {{ session: { create(request: object): Promise<{ data?: { id: string } }>, promptAsync(request: object): Promise<unknown> } }} client
 * @property {{ onDispose(cleanup: () => unknown): void }} lifecycle
 */

/** OpenCode has no event for a change of screen. */
const LOOK_EVERY_MS = 200

/** Under `opencode attach`, the sessions run in a server elsewhere, whose own plugin wakes them. */
const isAttached = process.argv[2] === 'attach'

/** @param {Api} api */
async function tui({ route, state, client, lifecycle }) {
  // The server's plugin ends this one when a session starts, so that the session gets its address.
  const opening = `opening-${process.pid}`
  /** @type {{ id: string, waiter: AbortController } | undefined} */
  let shown
  /** @type {(id: string) => boolean} */
  const isOurs = (id) => id === opening || !isAttached

  /** @type {(event: string, id: string, signal?: AbortSignal) => Promise<string | undefined>} */
  const report = (event, id, signal) =>
    hook(
      {
        hook_event_name: event,
        session_id: id,
        cwd: state.path.directory,
        source: 'resume',
      },
      signal,
    )

  /** @type {(id: string) => string | undefined} */
  const mainSession = (id) => {
    const session = state.session.get(id)
    return session?.parentID ? mainSession(session.parentID) : session && id
  }

  /** @type {(id: string, text: string) => Promise<unknown>} */
  async function wake(id, text) {
    const sessionID =
      id === opening ? (await client.session.create({})).data?.id : id
    if (!sessionID) return
    if (id === opening) {
      await report('SessionEnd', opening)
      // Recorded before the session is shown, so that its own waiter does not wake it for the same mail.
      await hook({
        hook_event_name: 'UserPromptSubmit',
        session_id: sessionID,
        cwd: state.path.directory,
        prompt: text,
      })
      route.navigate('session', { sessionID })
    }
    const { agent, model } =
      state.session
        .messages(sessionID)
        .findLast(({ role }) => role === 'user') ?? {}
    const choices = {
      agent,
      model: model && { providerID: model.providerID, modelID: model.modelID },
      variant: model?.variant,
    }
    return client.session.promptAsync({
      sessionID,
      ...choices,
      parts: [{ type: 'text', text }],
    })
  }

  /**
   * The server's plugin reports the turns, so a waiter sits them out by itself.
   * @type {(id: string, signal: AbortSignal) => Promise<void>}
   */
  async function keepWaiting(id, signal) {
    while (!signal.aborted) {
      const text = await report('SessionStart', id, signal)
      if (text && !signal.aborted) await wake(id, text).catch(() => {})
      if (id === opening) return
      // Each prompt dismisses the waiter. The pause is for one that cannot start at all.
      await sleep(500)
    }
  }

  /** @param {string} [id] */
  async function show(id) {
    const left = shown
    const entered = (shown = id
      ? { id, waiter: new AbortController() }
      : undefined)
    left?.waiter.abort()
    if (left && isOurs(left.id)) await report('SessionEnd', left.id)
    if (entered && isOurs(entered.id))
      void keepWaiting(entered.id, entered.waiter.signal)
  }

  const timer = setInterval(() => {
    const { name, params } = route.current
    const id =
      name === 'home'
        ? opening
        : params?.sessionID && mainSession(params.sessionID)
    if (state.ready && id && id !== shown?.id) void show(id)
  }, LOOK_EVERY_MS)
  lifecycle.onDispose(() => (clearInterval(timer), show()))
}

export default { id: 'agent-mail', tui }
