'use strict'
// A million messages against a thousand.

const fs = require('node:fs')
const path = require('node:path')
const { history } = require('./history.js')
const {
  BODY,
  SCRATCH,
  figure,
  interleave,
  ms,
  newMailbox,
  ours,
  peer,
  quantile,
  run,
  time,
} = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

/** @param {number} milliseconds */
const seconds = (milliseconds) => `${figure(milliseconds / 1000)} s`

/** @returns {Promise<Row[]>} */
exports.scale = async () => {
  const files = [history(1000), history(1_000_000)]
  const megabytes = () => `${figure(fs.statSync(files[1]).size / 1e6)} MB`
  const [small, large] = files.map((file) => ours(file))
  const before = megabytes()
  run(small('status'))
  /** @type {Row[]} */
  const once = [
    {
      measure: "Upgrading the Python tool's file, once",
      ours: seconds(await time(large('status'))),
      other: `${before} becomes ${megabytes()}`,
    },
  ]
  once.push({
    measure: 'The first `search`',
    ours: seconds(await time(large('search', 'schema'))),
    other: `the next ${ms(await time(large('search', 'schema')))}`,
  })

  const stdin = path.join(SCRATCH, 'after-tool.json')
  fs.writeFileSync(
    stdin,
    JSON.stringify({ hook_event_name: 'PostToolUse', session_id: 's' }),
  )
  /** @type {(tool: Tool, to: string) => Promise<number>} */
  const send = (tool, to) =>
    time(
      tool(
        'send',
        '--from',
        'app:0',
        '--to',
        to,
        '--subject',
        'Review',
        '--body',
        BODY,
      ),
    )
  const shortIds = new Map(
    [small, large].map((tool) => [
      tool,
      JSON.parse(run(tool('list', 'app:1')))[0].id.slice(0, 13),
    ]),
  )
  /** @type {Record<string, (tool: Tool) => Promise<number>>} */
  const commands = {
    send: (tool) => send(tool, 'app:1'),
    read: async (tool) => (
      await send(tool, 'app:2'),
      time(tool('read', 'app:2'))
    ),
    'show, by a short id': (tool) =>
      time(tool('show', `${shortIds.get(tool)}`)),
    log: (tool) => time(tool('log')),
    list: (tool) => time(tool('list', 'app:1')),
    'watch --once': (tool) => time(tool('watch', 'app:3', '--once')),
    claim: async (tool) => (
      await send(tool, 'app:4'),
      time(tool('claim', 'app:4', '--consumer', `${Math.random()}`))
    ),
    status: (tool) => time(tool('status')),
    describe: (tool) => time(tool('describe')),
    hook: (tool) =>
      time({ ...tool('hook', 'claude', '--agent', 'app:5'), stdin }),
  }
  /** @type {Row[]} */
  const rows = []
  for (const [name, measure] of Object.entries(commands)) {
    const [few, many] = Object.values(
      await interleave(100, {
        few: () => measure(small),
        many: () => measure(large),
      }),
    ).map((taken) => quantile(taken))
    rows.push({
      measure: `\`${name}\``,
      ours: ms(many),
      other: `on 1,000 ${ms(few)}: ${figure(many / few)}×`,
      target: '≤ 1.2×',
      met: many / few <= 1.2,
    })
  }
  return [...rows, ...once, ...(await wholeFile(small, large, files[1]))]
}

/**
 * The commands for people, most of which go through all the mail.
 * @param {Tool} small
 * @param {Tool} large
 * @param {string} file the large one's mailbox
 * @returns {Promise<Row[]>}
 */
async function wholeFile(small, large, file) {
  const frame = (/** @type {Tool} */ tool) => () =>
    time(tool('view', '--once', '--window', '1e7'))
  const [few, many] = Object.values(
    await interleave(10, { few: frame(small), many: frame(large) }),
  ).map((taken) => quantile(taken))
  const lines = path.join(SCRATCH, 'mail.jsonl')
  const { argv, env } = large('export')
  const backup = await time(large('backup', newMailbox()))
  const exported = await time({
    argv: ['/bin/sh', '-c', '"$0" export > "$1"', argv[0], lines],
    env,
  })
  const imported = await time(ours()('import', lines))
  const integrityCheck = () => {
    const [database, began] = [
      new (peer('better-sqlite3'))(file),
      performance.now(),
    ]
    if (database.pragma('integrity_check', { simple: true }) !== 'ok')
      throw new Error(`${file} is damaged`)
    database.close()
    return performance.now() - began
  }
  const checks = await interleave(1, {
    sqlite: integrityCheck,
    doctor: () => time(large('doctor')),
    fix: () => time(large('doctor', '--fix')),
  })
  /** @type {(measure: string, took: number, name: string, other: number, limit: number) => Row} */
  const row = (measure, took, name, other, limit) => ({
    measure,
    ours: seconds(took),
    other: `${name} ${seconds(other)}: ${figure(took / other)}×`,
    target: `≤ ${limit}×`,
    met: took <= limit * other,
  })
  return [
    {
      measure: '`view --once`, with all mail in its window',
      ours: ms(many),
      other: `on 1,000 ${ms(few)}`,
    },
    { measure: '`backup`', ours: seconds(backup) },
    row('`import`', imported, '`export`', exported, 3),
    row(
      '`doctor`',
      checks.doctor[0],
      "SQLite's integrity check",
      checks.sqlite[0],
      1.3,
    ),
    row(
      '`doctor --fix`, with nothing to mend',
      checks.fix[0],
      "SQLite's integrity check",
      checks.sqlite[0],
      1.3,
    ),
  ]
}
