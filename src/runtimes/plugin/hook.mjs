import { execFile } from 'node:child_process'

const [program, ...args] = ['agent-mail', 'hook', 'RUNTIME']

/**
 * Runs `agent-mail hook` on one event.
 * @param {{ hook_event_name: string, session_id: string, cwd: string, [key: string]: unknown }} event
 * @param {AbortSignal} [signal] given to wait for mail
 * @returns {Promise<string | undefined>} what to tell the agent; a failure tells nothing
 */
export const hook = (event, signal) =>
  new Promise((resolve) => {
    const options = signal ? { signal } : { timeout: 10_000 }
    const child = execFile(
      program,
      signal ? [...args, '--wait'] : args,
      options,
      (error, stdout) => resolve(error ? '{}' : stdout),
    )
    child.stdin?.on('error', () => {}).end(JSON.stringify(event))
  })
    .then((reply) => JSON.parse(reply).additional_context)
    .catch(() => undefined)
