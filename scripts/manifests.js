'use strict'
// Writes the name and version in package.json to Cargo and to every other manifest.
// With --check, it only fails if any of them is out of date.

const fs = require('node:fs')
const path = require('node:path')
const { ADDON, TARGETS, executableOf, name, version } = require('../npm/platform.js')
const { engines, license } = require('../package.json')

const root = path.join(__dirname, '..')
/** @param {object} manifest */
const json = (manifest) => `${JSON.stringify(manifest, null, 2)}\n`

/** @param {string} platform */
function platformManifest(platform) {
  const [os, cpu, libc] = platform.split('-')
  return json({
    name: `${name}-${platform}`,
    version,
    description: `The addon and the executable of ${name} for ${platform}`,
    license,
    os: [os],
    cpu: [cpu],
    libc: libc && [libc === 'gnu' ? 'glibc' : libc],
    engines,
    files: [ADDON, executableOf(platform)],
    // Yarn would otherwise keep them in a zip file, where they cannot run.
    preferUnplugged: true,
  })
}

/** @param {string} text */
const withCrateVersion = (text) => text.replace(/(name = "agent-mail"\nversion = )".*"/, `$1"${version}"`)

/** @param {string} text */
function withLockedName(text) {
  const lock = JSON.parse(text)
  for (const entry of [lock, lock.packages['']]) Object.assign(entry, { name, version })
  return json(lock)
}

/** @type {Record<string, (text: string) => string>} */
const edits = { 'Cargo.toml': withCrateVersion, 'Cargo.lock': withCrateVersion, 'package-lock.json': withLockedName }
for (const platform of Object.keys(TARGETS)) edits[`npm/${platform}/package.json`] = () => platformManifest(platform)

for (const [relative, edit] of Object.entries(edits)) {
  const file = path.join(root, relative)
  const before = fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : ''
  if (edit(before) === before) continue
  if (process.argv.includes('--check')) {
    console.error(`${relative} is out of date. Run: node scripts/manifests.js`)
    process.exitCode = 1
  } else {
    fs.mkdirSync(path.dirname(file), { recursive: true })
    fs.writeFileSync(file, edit(before))
  }
}
