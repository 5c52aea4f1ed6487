'use strict'
// Runs the *.test.js files of one folder. Node 20 has no globs, and given a folder it runs every script in it.

const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')

const [folder, ...flags] = process.argv.slice(2)
const files = fs
  .readdirSync(folder)
  .filter((name) => name.endsWith('.test.js'))
  .map((name) => path.join(folder, name))
// The spec reporter ends with the failures, so a log that is cut to its end still shows them.
const args = [
  '--test',
  '--test-reporter=spec',
  '--test-concurrency=2',
  `--test-timeout=${process.env.KILLS ? 3_600_000 : 300_000}`,
  ...flags,
  ...files,
]
process.exit(
  spawnSync(process.execPath, args, { stdio: 'inherit' }).status ?? 1,
)
