'use strict'
// Builds the executable and the addon, and copies both to npm/<platform>/, where they are loaded from.

const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { ADDON, PLATFORM, executableOf } = require('../npm/platform.js')

const root = path.join(__dirname, '..')

/**
 * @param {string[]} args
 * @returns {string[]} the files of the last thing that Cargo built
 */
function cargo(args) {
  const run = spawnSync('cargo', [...args, '--release', '--locked', '--message-format=json-render-diagnostics'], {
    cwd: root,
    encoding: 'utf8',
    maxBuffer: Infinity,
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  if (run.error) console.error(`Cannot run cargo (${run.error.message}). Install Rust from https://rustup.rs.`)
  if (run.status !== 0) process.exit(1)
  /** @type {{ filenames?: string[] }[]} */
  const messages = run.stdout.trim().split('\n').map((line) => JSON.parse(line))
  return messages.findLast((message) => message.filenames)?.filenames ?? []
}

/**
 * Renames into place, since a running process may have the old file mapped.
 * @param {string[]} built
 * @param {string} name
 */
function install([file], name) {
  const to = path.join(root, 'npm', PLATFORM, name)
  fs.mkdirSync(path.dirname(to), { recursive: true })
  fs.copyFileSync(file, `${to}.new`)
  fs.renameSync(`${to}.new`, to)
}

install(cargo(['build']), executableOf(PLATFORM))
install(cargo(['rustc', '--lib', '--crate-type=cdylib', '--no-default-features', '--features=node']), ADDON)
