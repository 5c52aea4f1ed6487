'use strict'
// node scripts/publish.js FOLDER
// Publishes what scripts/pack.js wrote to npm's configured registry, and ends once all of it can be installed.
// A rerun skips what is already there.

const { execSync, spawnSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { setTimeout: sleep } = require('node:timers/promises')

/** @typedef {{ name: string, version: string, tarball: string }} Packed */

const WAIT_MINUTES = 30

/**
 * @param {string} folder
 * @returns {{ platforms: Packed[], main: Packed }}
 */
const readRelease = (folder) =>
  JSON.parse(fs.readFileSync(path.join(folder, 'release.json'), 'utf8'))

/**
 * Downloads the package as an install would. The registry can list a version before it serves the tarball.
 * @param {Packed} packed
 */
function isServed({ name, version }) {
  // Publishing leaves the tarball in the usual cache.
  const cache = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-cache-'))
  const { status } = spawnSync(
    `npm cache add ${name}@${version} --cache "${cache}"`,
    { shell: true, stdio: 'ignore' },
  )
  fs.rmSync(cache, { recursive: true, maxRetries: 5 })
  return status === 0
}

/**
 * @param {string} folder
 * @param {Packed[]} packages
 */
async function publish(folder, packages) {
  const absent = packages.filter((packed) => !isServed(packed))
  for (const { version, tarball } of absent) {
    const tag = version.includes('-') ? 'next' : 'latest'
    execSync(
      `npm publish ./${tarball} --access public --tag ${tag} --loglevel=warn`,
      { cwd: folder, stdio: 'inherit' },
    )
  }
  const deadline = Date.now() + WAIT_MINUTES * 60_000
  for (const packed of absent) {
    while (!isServed(packed)) {
      const spec = `${packed.name}@${packed.version}`
      if (Date.now() > deadline)
        throw new Error(
          `${spec} is not served after ${WAIT_MINUTES} minutes. Run this again once \`npm view ${spec}\` shows it.`,
        )
      console.log(`Waiting for ${spec}`)
      await sleep(15_000)
    }
  }
}

/** @param {string} folder */
async function main(folder) {
  const release = readRelease(folder)
  // npm passes over an optional package that it cannot fetch, and lockfiles keep the gap. So those go first.
  await publish(folder, release.platforms)
  await publish(folder, [release.main])
}

if (require.main === module) void main(path.resolve(process.argv[2] ?? 'dist'))

module.exports = { readRelease }
