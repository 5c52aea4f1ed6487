'use strict'
// One driver for each front end, so that a scenario is written once.
//
// `call(operation, given)` takes camelCase keys and gives an answer with the TypeScript API's keys. A refusal is thrown as
// a Refusal. Each step of `next` becomes `[operation, given]`, which `call` takes; TypeScript answers have no `next`.
// To add an operation, add a line to the table of each front end that has it.

const { Client } = require('@modelcontextprotocol/client')
const { StdioClientTransport } = require('@modelcontextprotocol/client/stdio')

/** The command, then the keys that are positional. Every other key becomes a flag. */
const COMMANDS = {
  send: ['send'],
  read: ['read', 'agent'],
  thread: ['read', 'agent'],
  list: ['list', 'agent'],
  show: ['show', 'id'],
  search: ['search', 'text'],
  ack: ['ack', 'agent', 'ids'],
  watch: ['watch', 'agent'],
  status: ['status'],
  archive: ['archive', 'agent', 'ids'],
  claim: ['claim', 'agent'],
  complete: ['complete', 'token'],
  completeWithReply: ['send'],
  release: ['release', 'token'],
  retry: ['retry', 'agent', 'ids'],
  finish: ['finish', 'agent', 'id'],
  finishByCheck: ['finish', 'agent', 'id'],
  outcome: ['outcome', 'id'],
  tasks: ['tasks'],
  cancel: ['cancel', 'agent', 'id'],
  reassign: ['reassign', 'agent', 'id'],
  sendMany: ['send'],
  who: ['who'],
  join: ['join', 'agent'],
  retire: ['retire', 'agent'],
  reserve: ['reserve', 'agent', 'paths'],
  unreserve: ['unreserve', 'agent', 'paths'],
}

/** The words as a POSIX shell reads them. */
const commandOf = (words) =>
  words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ')

const METHODS = {
  send: (mail, draft) => mail.send(draft),
  read: (mail, { agent, ...options }) => mail.read(agent, options),
  thread: (mail, { thread }) => ({ messages: mail.thread(thread) }),
  list: (mail, { agent, ...options }) => mail.list(agent, options),
  show: (mail, { id }) => mail.show(id),
  search: (mail, query) => mail.search(query),
  ack: (mail, { agent, ids, all }) => mail.ack(agent, all ? 'all' : ids),
  watch: (mail, { agent, once }) =>
    mail.watch(agent, once ? { timeoutMs: 0 } : {}),
  status: (mail, filter) => mail.status(filter),
  archive: (mail, { agent, ids }) => mail.archive(agent, ids),
  claim: (mail, { agent, ...options }) => ({
    delivery: mail.deliverNext(agent, options),
  }),
  complete: (mail, { token }) => mail.completeDelivery(token),
  completeWithReply: (mail, { complete, ...reply }) =>
    mail.completeDelivery(complete, { reply }),
  release: (mail, { token, ...options }) =>
    mail.releaseDelivery(token, options),
  retry: (mail, { agent, ids, all }) => mail.retry(agent, all ? 'all' : ids),
  finish: (mail, { agent, id, ...options }, cwd) =>
    mail.finish(agent, id, { cwd, ...options }),
  finishByCheck: (mail, { agent, id, words, ...options }, cwd) =>
    mail.finish(agent, id, { cwd, check: commandOf(words), ...options }),
  outcome: (mail, { id, timeoutMinutes = 5 }) =>
    mail.outcome(id, { timeoutMs: timeoutMinutes * 60_000 }),
  tasks: (mail, filter) => mail.tasks(filter),
  cancel: (mail, { agent, id, ...options }) => mail.cancel(agent, id, options),
  reassign: (mail, { agent, id, ...options }) =>
    mail.reassign(agent, id, options),
  sendMany: (mail, draft) => ({ messages: mail.sendMany([draft]) }),
  who: (mail, filter) => mail.who(filter),
  join: (mail, { agent, ...options }) => mail.join(agent, options),
  retire: (mail, { agent }) => mail.retire(agent),
  reserve: (mail, { agent, paths, ...options }) =>
    mail.reserve(agent, paths, options),
  unreserve: (mail, { agent, paths, all }) =>
    mail.unreserve(agent, all ? 'all' : paths),
}

/** The tool, and how its arguments differ from ours in more than letter case. */
const TOOLS = {
  send: ['mail_send', ({ from, ...draft }) => ({ agent: from, ...draft })],
  read: ['mail_read'],
  thread: ['mail_read'],
  list: ['mail_list'],
  show: ['mail_show'],
  search: ['mail_search'],
  ack: ['mail_ack'],
  watch: [
    'mail_wait',
    ({ once, ...rest }) => (once ? { ...rest, timeoutSeconds: 0 } : rest),
  ],
  status: ['mail_status'],
  finish: ['mail_finish'],
  tasks: ['mail_tasks'],
  cancel: ['mail_cancel'],
  reassign: [
    'mail_cancel',
    ({ to, note, ...rest }) => ({
      reassignTo: to,
      ...(note && { reason: note }),
      ...rest,
    }),
  ],
  sendMany: ['mail_send', ({ from, ...draft }) => ({ agent: from, ...draft })],
  who: ['mail_who'],
  join: ['mail_join'],
  reserve: ['mail_reserve'],
  unreserve: [
    'mail_reserve',
    ({ agent, paths }) => ({ agent, paths, release: true }),
  ],
}

/** The command line keeps the Python tool's names for these keys. */
const SYNONYMS = {
  sender: 'from',
  recipient: 'to',
  created: 'date',
  message_ids: 'ids',
}

const camel = (name) =>
  name.replaceAll(/[-_](.)/g, (_, letter) => letter.toUpperCase())
const snake = (name) =>
  name.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
const flag = (name) =>
  name === 'refs' ? '--ref' : `--${snake(name).replaceAll('_', '-')}`
const mapKeys = (object, rename) =>
  Object.fromEntries(
    Object.entries(object).map(([key, value]) => [rename(key), value]),
  )
const operationOf = (table, name) =>
  Object.keys(table).find((operation) => table[operation][0] === name)

function normalise(value, parseStep) {
  if (Array.isArray(value))
    return value.map((item) => normalise(item, parseStep))
  if (value === null || typeof value !== 'object') return value
  const entry = ([key, item]) => {
    if (key === 'next') return [key, item.map(parseStep)]
    // The `read` command gives refs as JSON text, as the Python tool does.
    if (key === 'refs' && typeof item === 'string')
      return [key, JSON.parse(item)]
    return [SYNONYMS[key] ?? camel(key), normalise(item, parseStep)]
  }
  return Object.fromEntries(Object.entries(value).map(entry))
}

/** A front end's refusal. Only TypeScript gives a `code`. */
class Refusal extends Error {
  constructor(message, code) {
    super(message)
    this.code = code
  }
}

class Driver {
  async call(operation, given = {}) {
    const { answer, error, code } = await this.perform(operation, given)
    if (error !== undefined) throw new Refusal(error, code)
    return normalise(answer, (step) => this.parseStep(step))
  }

  /** The Refusal of a call that must fail. */
  async refusal(operation, given) {
    try {
      await this.call(operation, given)
    } catch (error) {
      if (error instanceof Refusal) return error
      throw error
    }
    throw new Error(`${operation} ${JSON.stringify(given)} was not refused`)
  }
}

class Cli extends Driver {
  static operations = COMMANDS
  static open = (box) => Object.assign(new Cli(), { box })
  spell = flag

  perform(operation, { words: check, ...given }) {
    const [command, ...positional] = COMMANDS[operation]
    const words = ([key, value]) => {
      if (typeof value === 'boolean')
        return value ? flag(key) : flag(key).replace('--', '--no-')
      return [value].flat().map((item) => `${flag(key)}=${item}`)
    }
    const flags = Object.entries(given)
      .filter(([key]) => !positional.includes(key))
      .flatMap(words)
    const { status, stdout, stderr } = this.box.exec([
      command,
      ...positional.flatMap((key) => given[key] ?? []),
      ...flags,
      ...(check ? ['--', ...check] : []),
    ])
    return status === 0
      ? { answer: JSON.parse(stdout) }
      : { error: JSON.parse(stderr).error }
  }

  /** Steps have no flags with values. */
  parseStep(step) {
    const [, command, ...words] = step.split(' ')
    const operation = operationOf(COMMANDS, command)
    const values = words.filter((word) => !word.startsWith('--'))
    const positional = COMMANDS[operation]
      .slice(1, values.length + 1)
      .map((key, at) => [key, key === 'ids' ? values.slice(at) : values[at]])
    const switches = words
      .filter((word) => word.startsWith('--'))
      .map((word) => [camel(word.slice(2)), true])
    return [operation, Object.fromEntries([...positional, ...switches])]
  }
}

class TypeScript extends Driver {
  static operations = METHODS
  static open = (box) =>
    Object.assign(new TypeScript(), { mail: box.open(), home: box.home })
  spell = (name) => name

  async perform(operation, given) {
    try {
      return { answer: await METHODS[operation](this.mail, given, this.home) }
    } catch (thrown) {
      if (thrown.name !== 'MailError') throw thrown
      return { error: thrown.message, code: thrown.code }
    }
  }
}

/** A server acts as one address, so this starts one for each agent that a scenario plays. */
class Mcp extends Driver {
  static operations = TOOLS
  static open = (box) => Object.assign(new Mcp(), { box })
  spell = snake
  #clients = new Map()
  /** The agent of the latest call that named one. */
  #caller = 'a:onlooker'

  async #client(agent) {
    if (!this.#clients.has(agent)) {
      const [client, { exe, home, env }] = [
        new Client({ name: 'test', version: '1' }),
        this.box,
      ]
      await client.connect(
        new StdioClientTransport({
          command: exe,
          args: ['mcp', '--agent', agent],
          cwd: home,
          env,
        }),
      )
      this.box.onEnd(() => client.close())
      this.#clients.set(agent, client)
    }
    return this.#clients.get(agent)
  }

  async perform(operation, given) {
    const [name, adapt = (same) => same] = TOOLS[operation]
    const { agent, ...rest } = adapt(given)
    // For status, `agent` is a filter.
    if (operation !== 'status') this.#caller = agent ?? this.#caller
    const client = await this.#client(this.#caller)
    const { content, isError } = await client.callTool({
      name,
      arguments: mapKeys(operation === 'status' ? given : rest, snake),
    })
    // Mail is marked after its result is written. Only the same server waits for that before its next call.
    if (name === 'mail_read')
      await client.callTool({ name: 'mail_status', arguments: {} })
    const answer = JSON.parse(content[0].text)
    return isError ? { error: answer.error } : { answer }
  }

  parseStep(step) {
    const [, name, given] = /^(\S+) (.*)$/.exec(step)
    return [
      operationOf(TOOLS, name),
      { agent: this.#caller, ...mapKeys(JSON.parse(given), camel) },
    ]
  }
}

const FRONT_ENDS = { CLI: Cli, TypeScript, MCP: Mcp }

/** The front ends, by name, that have all of `operations`. */
const frontEndsWith = (operations = []) =>
  Object.entries(FRONT_ENDS).filter(([, { operations: known }]) =>
    operations.every((name) => name in known),
  )

module.exports = { commandOf, frontEndsWith }
