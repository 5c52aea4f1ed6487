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
 * @param {string} file
 * @param {string[]} args
 * @param {(status: number | null, signal: NodeJS.Signals | null | '') => void} onExit
 * @returns {(signal: NodeJS.Signals) => void} signals the child
 */
function spawn(file, args, onExit) {
  // Loading child_process costs more than a send. The Node versions that come here all have the
  // binding that it wraps, and later ones have execve, so this cannot go out of date.
  const warns = process.env.NODE_PENDING_DEPRECATION || `${process.env.NODE_OPTIONS} ${process.execArgv}`.includes('--pending-deprecation')
  const isPlainNode = process.platform !== 'win32' && !process.versions.bun && !Reflect.has(process, 'permission') && !warns
  if (isPlainNode && Number.parseInt(process.versions.node) <= 23) {
    const child = new (Reflect.get(process, 'binding')('process_wrap').Process)()
    child.onexit = onExit
    const code = child.spawn({ file, args: [file, ...args], stdio: [0, 1, 2].map((fd) => ({ type: 'inherit', fd })) })
    if (code !== 0) throw new Error(require('node:util').getSystemErrorName(code))
    return (signal) => child.kill(require('node:os').constants.signals[signal])
  }
  const child = require('node:child_process').spawn(file, args, { stdio: 'inherit' })
  child.on('error', (error) => fail(file, error)).on('exit', onExit)
  return (signal) => child.kill(signal)
}

/**
 * Stays on as the parent. The executable ends by itself if this process is killed outright.
 * @param {string} file
 * @param {string[]} args
 */
function runAsChild(file, args) {
  process.env.AGENT_MAIL_LAUNCHER = String(process.pid)
  // Before the child exists, so that no signal falls in between.
  for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP'])) {
    // On Windows the console tells the child itself, and kill() would end it outright.
    process.on(signal, () => process.platform === 'win32' || kill(signal))
  }
  const kill = spawn(file, args, (status, signal) => {
    if (!signal) process.exit(status)
    process.removeAllListeners(signal)
    process.kill(process.pid, signal)
    // Node ignores some signals, and then the shell's convention will do.
    process.exit(128 + require('node:os').constants.signals[signal])
  })
}

const file = locate(executableOf(PLATFORM)) ?? fail(undefined)
const args = process.argv.slice(2)
const { execve } = /** @type {{ execve?: (file: string, args: string[], env: NodeJS.ProcessEnv) => never }} */ (process)
try {
  inspect(file, GLIBC)
  process.env.AGENT_MAIL_SHIM = __filename
  if (execve && process.platform !== 'win32') execve(file, [file, ...args], process.env)
  else runAsChild(file, args)
} catch (error) {
  fail(file, error)
}
