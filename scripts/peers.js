'use strict'
// Installs, under __test__/peers/, the other people's programs that the interoperability and install tests need.
// --bench adds those of the benchmark.

const { execFileSync, execSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')

const PEERS = path.join(__dirname, '..', '__test__/peers')

/**
 * Gives each release an environment of its own, since they all install the same command.
 * @param {string} name
 * @param {string} version
 */
function installPython(name, version) {
  const folder = path.join(PEERS, 'python', `${name}-${version}`)
  if (fs.existsSync(path.join(folder, 'installed'))) return
  execFileSync('python3', ['-m', 'venv', '--clear', folder], {
    stdio: 'inherit',
  })
  execFileSync(
    path.join(folder, 'bin/pip'),
    ['install', '--quiet', `${name}==${version}`],
    { stdio: 'inherit' },
  )
  fs.writeFileSync(path.join(folder, 'installed'), '')
}

/**
 * better-sqlite3 may take minutes to compile and the runtimes are large, so an install that matches the lockfile is kept.
 * @param {string} folder
 * @param {string} [command]
 */
function installNode(folder, command = 'npm ci') {
  const lock =
    fs.readFileSync(path.join(folder, 'package-lock.json'), 'utf8') +
    process.version
  const stamp = path.join(folder, 'node_modules', '.installed')
  if (fs.existsSync(stamp) && fs.readFileSync(stamp, 'utf8') === lock) return
  execSync(`${command} --no-audit --no-fund`, { cwd: folder, stdio: 'inherit' })
  fs.writeFileSync(stamp, lock)
}

if (require.main === module) {
  for (const version of ['0.1.0', '0.4.0', '0.5.1'])
    installPython('agent-mail-cli', version)
  if (process.argv.includes('--bench')) installPython('hcom', '0.7.31')
  installNode(PEERS)
}

module.exports = { installNode }
