#!/usr/bin/env node
'use strict'
// Hands over to the native executable.

const { PLATFORM, executableOf, locate } = require('./platform.js')

/**
 * @param {string | undefined} file
 * @param {string} [report]
 * @returns {never}
 */
function fail(file, report) {
  const error = require('./diagnose.js').diagnose(file, report)
  require('node:fs').writeSync(2, `{"error": ${JSON.stringify(error)}}\n`)
  process.exit(1)
}

const file = locate(executableOf(PLATFORM)) ?? fail(undefined)
const env = { ...process.env, AGENT_MAIL_SHIM: __filename, AGENT_MAIL_LAUNCHER: String(process.pid) }
const child = require('node:child_process').spawn(file, process.argv.slice(2), { stdio: 'inherit', env })
const forwarded = /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])
for (const signal of forwarded) process.on(signal, () => child.kill(signal))
child.on('error', (error) => fail(file, error.message))
child.on('exit', (status, signal) => {
  if (signal) {
    process.removeAllListeners(signal)
    process.kill(process.pid, signal)
  }
  process.exit(status ?? 1)
})
