// Loaded into an OpenCode worker by agent-mail. OpenCode's rules match the text of each command, and so do not see a
// redirection, an assignment, a working folder, or a flag that the shell puts together.

/** A quote opens only at the start of a word or of a flag's value, so that no quoting can hide `--output`. */
const PLAIN = '[\\w./:@^~%+,=-]+'
const WORD = `(?:${PLAIN}|(?:${PLAIN}=)?(?:'[^']*'|"[^"\\\\$\`]*"))`
const COMMAND = new RegExp(`^[\\w./-]+(?: ${WORD})*(?: && git(?: ${WORD})*)*$`)
/** OpenCode has no rule for these, and each can change what a later command does. */
const UNCHECKED =
  /^(?:cd|chdir|pushd|popd|declare|export|local|readonly|typeset|unset)\b/

/** The first prompt of a resumed worker, until a turn has carried it. */
let resumption = process.env.AGENT_MAIL_OPENCODE_RESUME

/** @param {{ directory: string }} context */
export const AgentMailWorker = async ({ directory }) => ({
  /** @type {(settings: { permission: Record<string, string | Record<string, string>> }) => Promise<void>} */
  config: async ({ permission }) => {
    // The profile's rules come after the user's. What the user has refused by name stays refused.
    for (const tool of ['bash', 'edit', 'external_directory', 'read']) {
      const refusals = Object.entries(permission[tool] ?? {}).filter(
        ([pattern, action]) => action === 'deny' && pattern !== '*',
      )
      permission[`${tool}**`] = Object.fromEntries(refusals)
    }
  },
  /** @type {(input: object, message: { parts: { text?: string }[] }) => Promise<void>} */
  'chat.message': async (_, { parts }) => {
    const first = parts.find(({ text }) => text)
    if (!resumption || !first) return
    first.text += `\n\n${resumption}`
    resumption = undefined
  },
  /** @type {(input: { tool: string }, call: { args: { command: string, workdir?: string } }) => Promise<void>} */
  'tool.execute.before': async ({ tool }, { args }) => {
    if (tool !== 'bash') return
    const command = args.command.trim()
    if (
      !COMMAND.test(command) ||
      UNCHECKED.test(command) ||
      /\bgit [^]*--output/.test(command) ||
      ![undefined, '', '.', directory].includes(args.workdir)
    )
      throw new Error(
        'agent-mail: a worker runs a command at the top of its worktree, with plain or quoted words. Only git may follow &&, and it takes no --output.',
      )
  },
})
