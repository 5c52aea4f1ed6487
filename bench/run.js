'use strict'
// node bench/run.js [commands] [api] [crowd] [scale] [team] [tasks] [idle] [relay] [fleet] [--write]
// Prints the tables of docs/performance.md. --write also puts them there, with the chart.

const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { parseArgs } = require('node:util')
const { chart } = require('./chart.js')
const { ROOT, stopwatch } = require('./tools.js')

/** @import { Row } from './tools.js' */

const { values, positionals } = parseArgs({
  options: { write: { type: 'boolean' } },
  allowPositionals: true,
})

/** @type {Record<string, () => Promise<Row[]>>} */
const PARTS = {
  async commands() {
    const { rows, bars } = await require('./commands.js').commands()
    if (values.write)
      fs.writeFileSync(path.join(ROOT, 'docs/performance.svg'), chart(bars))
    return rows
  },
  api: require('./api.js').api,
  crowd: require('./crowd.js').crowd,
  scale: require('./scale.js').scale,
  team: require('./team.js').team,
  tasks: require('./tasks.js').tasks,
  idle: require('./idle.js').idle,
  relay: require('./relay.js').relay,
  fleet: require('./fleet.js').fleet,
}

/** @param {Row[]} rows */
function table(rows) {
  /** @param {Row} row */
  const line = ({ measure, ours, other = '', target, met }) =>
    `| ${measure} | ${ours} | ${other} | ${target ? `${target}: ${met ? 'met' : '**missed**'}` : ''} |`
  return [
    '| Measure | agent-mail | Compared with | Target |',
    '|---|---|---|---|',
    ...rows.map(line),
  ].join('\n')
}

/**
 * @param {string} name
 * @param {string} text
 */
function report(name, text) {
  console.log(`${text}\n`)
  if (!values.write) return
  const page = path.join(ROOT, 'docs/performance.md')
  const marked = new RegExp(`(?<=<!-- ${name} -->\\n)[^]*?(?=<!-- end -->)`)
  fs.writeFileSync(
    page,
    fs.readFileSync(page, 'utf8').replace(marked, () => `${text}\n`),
  )
}

async function main() {
  const unknown = positionals.find((name) => !(name in PARTS))
  if (unknown)
    throw new Error(
      `Unknown part: ${unknown}. Use any of ${Object.keys(PARTS).join(', ')}.`,
    )
  report(
    'machine',
    `Measured on ${os.availableParallelism()} cores of ${os.cpus()[0].model}, ${os.type()} ${os.arch()}, with Node ${process.version}.`,
  )
  for (const name of positionals.length > 0 ? positionals : Object.keys(PARTS))
    report(name, table(await PARTS[name]()))
}

void main().finally(() => stopwatch.stdin.end())
