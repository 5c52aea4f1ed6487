'use strict'
// node scripts/pack.js FOLDER [--this-platform]
// Packs the release into a new FOLDER: platforms/*.tgz, main/*.tgz, and executables/ for the release page.
// It refuses if any platform's files are missing, unless --this-platform asks, for a test, for one alone.

const { execSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { parseArgs } = require('node:util')
const { ADDON, PLATFORM, TARGETS, executableOf, name, version } = require('../npm/platform.js')
const manifest = require('../package.json')

const root = path.join(__dirname, '..')
const { values, positionals } = parseArgs({ options: { 'this-platform': { type: 'boolean' } }, allowPositionals: true })
const out = path.resolve(positionals[0] ?? 'dist')
const platforms = Object.keys(TARGETS)
const built = values['this-platform'] ? [PLATFORM] : platforms

/** @param {string} platform */
const filesOf = (platform) => [ADDON, executableOf(platform)].map((file) => path.join(root, 'npm', platform, file))

/**
 * @param {string} kind
 * @param {object} manifest
 * @param {(stage: string) => void} fill
 */
function pack(kind, manifest, fill) {
  const stage = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-pack-'))
  // npm accepts provenance only for a package that names the repository where it was built.
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: source } = process.env
  const repository = source && { type: 'git', url: `git+${server}/${source}.git` }
  fs.writeFileSync(path.join(stage, 'package.json'), `${JSON.stringify({ ...manifest, repository }, null, 2)}\n`)
  fs.copyFileSync(path.join(root, 'LICENSE'), path.join(stage, 'LICENSE'))
  fill(stage)
  const tarball = execSync('npm pack --loglevel=error', { cwd: stage, encoding: 'utf8' }).trim()
  fs.cpSync(path.join(stage, tarball), path.join(out, kind, tarball))
  fs.rmSync(stage, { recursive: true })
}

const missing = built.flatMap(filesOf).filter((file) => !fs.statSync(file, { throwIfNoEntry: false })?.size)
if (missing.length > 0) {
  console.error(`Nothing was packed, because a release must be whole. Missing:\n${missing.join('\n')}`)
  process.exit(1)
}
execSync('node scripts/manifests.js --check', { cwd: root, stdio: 'inherit' })
if (fs.existsSync(out) && fs.readdirSync(out).length > 0) {
  console.error(`Nothing was packed, because ${out} is not empty. Delete it, or name another folder.`)
  process.exit(1)
}

for (const platform of built) {
  const [addon, executable] = filesOf(platform)
  // Workflow artifacts lose their run bit.
  fs.chmodSync(executable, 0o755)
  pack('platforms', require(`../npm/${platform}/package.json`), (stage) => {
    for (const file of [addon, executable]) fs.copyFileSync(file, path.join(stage, path.basename(file)))
  })
  fs.cpSync(executable, path.join(out, 'executables', `agent-mail-${platform}${path.extname(executable)}`))
}

// Only here, not in the repository, where `npm ci` would fail on versions that are not published yet.
const optionalDependencies = Object.fromEntries(platforms.map((platform) => [`${name}-${platform}`, version]))
// The platforms' folders are in `files` only for an install from git, which builds into them.
const files = manifest.files.filter((entry) => !entry.includes('*'))
pack('main', { ...manifest, scripts: undefined, devDependencies: undefined, files, optionalDependencies }, (stage) => {
  for (const entry of [...files, 'README.md']) fs.cpSync(path.join(root, entry), path.join(stage, entry), { recursive: true })
})
