'use strict'
// A NATS server of 2.10 or later, for the tests of what 2.9 lacks. Debian 12 has 2.9, so there it comes from Debian 13.

const { execFileSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')

const FOLDER = path.join(__dirname, '..', '__test__/peers/nats')
const RECENT_NATS = path.join(FOLDER, 'usr/sbin/nats-server')
const SUITE = 'trixie'

/** @type {(file: string, ...args: string[]) => string} */
const run = (file, ...args) =>
  execFileSync(file, args, {
    cwd: FOLDER,
    encoding: 'utf8',
    env: { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` },
  }).trim()

/** Uses the machine's own mirror and keys, with lists of its own, so that the machine's packages stay as they are. */
function unpackFromDebian() {
  const [mirror] = run(
    'apt-get',
    'indextargets',
    '--format',
    '$(REPO_URI)',
    'Label: Debian',
  ).split('\n')
  if (!mirror)
    throw new Error(
      'The relay tests need nats-server 2.10 or later. Put one on PATH; or, on Debian, run: apt-get update',
    )
  fs.mkdirSync(path.join(FOLDER, 'lists/partial'), { recursive: true })
  fs.writeFileSync(
    path.join(FOLDER, 'sources.list'),
    `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${SUITE} main\n`,
  )
  const settings = {
    'Dir::Etc::SourceList': 'sources.list',
    'Dir::Etc::SourceParts': 'none',
    'Dir::State::Lists': 'lists',
    'Dir::Cache': '.',
  }
  const options = Object.entries(settings).flatMap(([name, file]) => [
    '-o',
    `${name}=${path.join(FOLDER, file)}`,
  ])
  run('apt-get', '-qq', ...options, 'update')
  run(
    'apt-get',
    '-qq',
    ...options,
    '-o',
    'APT::Sandbox::User=root',
    'download',
    `nats-server/${SUITE}`,
  )
  run(
    'dpkg',
    '-x',
    String(fs.readdirSync(FOLDER).find((name) => name.endsWith('.deb'))),
    '.',
  )
}

function installRecentNats() {
  if (fs.existsSync(RECENT_NATS)) return
  fs.rmSync(FOLDER, { recursive: true, force: true })
  fs.mkdirSync(path.dirname(RECENT_NATS), { recursive: true })
  if (/v2\.\d\./.test(run('nats-server', '--version'))) unpackFromDebian()
  else fs.symlinkSync(run('sh', '-c', 'command -v nats-server'), RECENT_NATS)
}

if (require.main === module) installRecentNats()

module.exports = { RECENT_NATS }
