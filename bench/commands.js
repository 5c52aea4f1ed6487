'use strict'
// Whole commands, against the Python tool and hcom.

const fs = require('node:fs')
const path = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')
const {
  BODY,
  SCRATCH,
  figure,
  hcom,
  interleave,
  launcher,
  ms,
  ours,
  python,
  quantile,
  run,
  start,
  time,
} = require('./tools.js')

/** @import { Row, Tool } from './tools.js' */

/** @param {Tool} tool */
const mailer = (tool) => ({
  send: tool(
    'send',
    '--from',
    'app:lead',
    '--to',
    'app:worker',
    '--subject',
    'Review',
    '--body',
    BODY,
  ),
  read: tool('read', 'app:worker'),
  watch: tool('watch', 'app:worker'),
})

/** @param {Tool} tool */
const hcomMailer = (tool) => ({
  send: tool('send', '@worker', '--name', 'lead', '--', BODY),
  read: tool('listen', '--name', 'worker', '--json', '--timeout', '30'),
  watch: tool('listen', '--name', 'worker', '--json', '--timeout', '30'),
})

/**
 * `send` and `read` while a third agent waits for mail, and so keeps each tool's file open.
 * @returns {Promise<Row[]>}
 */
async function besideWaiter() {
  const [mail, other] = [ours(), hcom()]
  run(other('start', '--as', 'idle'))
  const waiters = [
    mail('listen', 'app:idle'),
    other('listen', '--name', 'idle', '--json', '--timeout', '600'),
  ].map(start)
  await sleep(500)
  /** @type {(tool: ReturnType<typeof mailer>, timed: 'send' | 'read') => () => Promise<number>} */
  const measure = (tool, timed) => async () =>
    ({ send: await time(tool.send), read: await time(tool.read) })[timed]
  /** @type {Row[]} */
  const rows = []
  for (const timed of /** @type {const} */ (['send', 'read'])) {
    const [we, they] = Object.values(
      await interleave(80, {
        we: measure(mailer(mail), timed),
        they: measure(hcomMailer(other), timed),
      }),
    ).map((taken) => quantile(taken))
    rows.push({
      measure: `${timed}, file open elsewhere`,
      ours: ms(we),
      other: `hcom ${ms(they)}: ${figure(they / we)}×`,
    })
  }
  if (waiters.some((waiter) => waiter.exitCode !== null))
    throw new Error('A waiter ended early, so its file was not kept open')
  for (const waiter of waiters) waiter.kill()
  return rows
}

/** @returns {Promise<{ rows: Row[], bars: Record<string, Record<string, number>> }>} */
exports.commands = async () => {
  const tools = {
    'agent-mail': mailer(ours()),
    'through npm': mailer(launcher()),
    hcom: hcomMailer(hcom()),
    Python: mailer(python()),
  }
  /** @type {Record<string, Record<string, number>>} */
  const bars = {}
  /**
   * @param {string} label
   * @param {number} rounds
   * @param {(tool: ReturnType<typeof mailer>, name: string) => Promise<number>} measure
   */
  async function compare(label, rounds, measure) {
    const samples = await interleave(
      rounds,
      Object.fromEntries(
        Object.entries(tools).map(([name, tool]) => [
          name,
          () => measure(tool, name),
        ]),
      ),
    )
    bars[label] = Object.fromEntries(
      Object.entries(samples).map(([name, taken]) => [name, quantile(taken)]),
    )
  }
  const reads = new Map(
    Object.keys(tools).map((name) => [name, /** @type {number[]} */ ([])]),
  )
  await compare('send', 80, async ({ send, read }, name) => {
    const sent = await time(send)
    reads.get(name)?.push(await time(read))
    return sent
  })
  bars['read one message'] = Object.fromEntries(
    [...reads].map(([name, taken]) => [name, quantile(taken)]),
  )
  let round = 0
  await compare('send to a blocked watch printing', 16, async (tool, name) => {
    // The Python tool polls every second, so its sends are spread evenly over one.
    const woken = await time(tool.send, [
      tool.watch,
      name === 'Python' ? (400 + (round++ * 1000) / 16) | 0 : 200,
    ])
    if (tool.read.argv.includes('read')) run(tool.read)
    return woken
  })

  /** @type {(label: string, who: string, other: string, factor: number) => Row} */
  const versus = (label, who, other, factor) => {
    const ratio = bars[label][other] / bars[label][who]
    const measure = who === 'agent-mail' ? label : `${label}, ${who}`
    return {
      measure,
      ours: ms(bars[label][who]),
      other: `${other} ${ms(bars[label][other])}: ${figure(ratio)}×`,
      target: `≥ ${factor}×`,
      met: ratio >= factor,
    }
  }
  const [send, read, wake] = Object.keys(bars)
  const rows = [send, read, wake].flatMap((label) => [
    versus(label, 'agent-mail', 'Python', label === wake ? 150 : 25),
    versus(label, 'agent-mail', 'hcom', label === wake ? 2.5 : 3),
  ])
  rows.push(...(await besideWaiter()))
  rows.push(
    ...[send, read].map((label) => versus(label, 'through npm', 'Python', 2)),
  )

  const [empty, event, tool] = [
    path.join(SCRATCH, 'empty.js'),
    path.join(SCRATCH, 'event.json'),
    ours(),
  ]
  fs.writeFileSync(empty, '')
  fs.writeFileSync(
    event,
    JSON.stringify({
      hook_event_name: 'PostToolUse',
      session_id: 's',
      cwd: SCRATCH,
    }),
  )
  run(tool('status'))
  const programs = {
    node: { argv: [process.execPath, empty], env: {} },
    launcher: launcher()('--version'),
    version: tool('--version'),
    hook: { ...tool('hook', 'claude'), stdin: event },
  }
  const starts = await interleave(
    60,
    Object.fromEntries(
      Object.entries(programs).map(([name, program]) => [
        name,
        () => time(program),
      ]),
    ),
  )
  const [node, launched, version, hook] = Object.values(starts).map((taken) =>
    quantile(taken),
  )
  rows.push(
    {
      measure: '`--version`, through npm',
      ours: ms(launched),
      other: `empty Node ${ms(node)}: ${ms(launched - node)} more`,
      target: '≤ 10 ms more',
      met: launched - node <= 10,
    },
    {
      measure: '`hook` with no mail',
      ours: ms(hook),
      other: `\`--version\` ${ms(version)}`,
    },
  )
  return { rows, bars }
}
