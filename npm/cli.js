#!/usr/bin/env node
'use strict'
// Hands over to the native executable.

const { inspect } = require('./inspect.js')
const { GLIBC, PLATFORM, executableOf, locate } = require('./platform.js')

/**
 * @param {string | undefined} file
 * @param {unknown} [cause]
 * @returns {never}
 */
function fail(file, cause) {
  const error = require('./diagnose.js').diagnose(file, cause)
  require('node:fs').writeSync(2, `{"error": ${JSON.stringify(error)}}\n`)
  process.exit(1)
}

/**
 * Runs the executable as a child process, where Node has no execve.
 * The executable ends by itself if this process is killed outright.
 * @param {string} file
 * @param {string[]} args
 */
function runAsChild(file, args) {
  process.env.AGENT_MAIL_LAUNCHER = String(process.pid)
  // The handlers are installed before the child starts, so that no signal ends the launcher alone.
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) {
    // On Windows the console tells the child itself, and kill() would end it outright.
    process.on(signal, () => process.platform === 'win32' || child.kill(signal))
  }
  const child = require('node:child_process').spawn(file, args, {
    stdio: 'inherit',
  })
  child.on('error', (error) => fail(file, error))
  child.on('exit', (status, signal) => {
    if (!signal) process.exit(status)
    process.removeAllListeners(signal)
    process.kill(process.pid, signal)
    // Node ignores some signals. If it is still running, it reports the signal as a shell does.
    process.exit(128 + require('node:os').constants.signals[signal])
  })
}

const file = locate(executableOf(PLATFORM)) ?? fail(undefined)
const args = process.argv.slice(2)
const { execve } =
  /** @type {{ execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never }} */ (
    process
  )
try {
  inspect(file, GLIBC)
  process.env.AGENT_MAIL_SHIM = __filename
  if (execve && process.platform !== 'win32')
    execve(file, [file, ...args], process.env)
  else runAsChild(file, args)
} catch (error) {
  fail(file, error)
}
