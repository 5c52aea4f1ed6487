'use strict'
// Explains why a native file cannot be used. Loaded only once that has happened.

const { HERE, fs, path } = require('./host.js')
const { PLATFORM, TARGETS, installed, name, version } = require('./platform.js')

const IS_BUNDLED = !HERE.endsWith(path.join('npm', 'host.js'))
const IS_CLONE =
  !IS_BUNDLED && fs.existsSync(path.join(HERE, '../../Cargo.toml'))
/** Only releases have a scope. On the registry, the name without one is not ours, so no fix may install it. */
const IS_RELEASE = name.startsWith('@')
const ELSEWHERE =
  "for a global install add --global; for npx delete the _npx folder in npm's cache"
const REINSTALL = IS_CLONE
  ? 'Run `npm run build` in the clone'
  : `Delete node_modules and the lockfile, then run npm install here (${ELSEWHERE})`
const FROM_SOURCE =
  'Build it from a clone with `npm ci && npm run build`, which needs Rust and a C compiler'

/** The name that the program imports, which differs from ours if npm installed this as an alias. */
const IMPORTED =
  /.*node_modules\/(.+)\/npm\/host\.js$/.exec(
    HERE.replaceAll('\\', '/'),
  )?.[1] ?? name

/** @returns {[cause: string, fix: string]} */
function whyAbsentFromBundle() {
  const external = `Mark the package as external in the bundler (for esbuild, --external:${name}, or its alias if you import that)`
  const beside = IS_RELEASE
    ? `, or run this in the bundle's folder: npm install ${name}-${PLATFORM}@${version}`
    : ''
  return [`it is not installed beside the bundle ${HERE}`, external + beside]
}

/** @returns {[cause: string, fix: string]} */
function whyAbsent() {
  if (IS_CLONE) return ['this clone has not been built', REINSTALL]
  if (!(PLATFORM in TARGETS)) return ['there is no such package', FROM_SOURCE]
  if (IS_BUNDLED) return whyAbsentFromBundle()
  if (!IS_RELEASE)
    return [
      'this copy came from source and was not built, as happens when install scripts are off',
      FROM_SOURCE,
    ]
  const other = Object.keys(TARGETS).find(installed)
  if (other)
    return [
      `${name}-${other}, which is for another platform, is installed instead`,
      REINSTALL,
    ]
  return [
    'it is not installed, as happens with --omit=optional or a lockfile from another platform',
    `Install again with optional dependencies (${ELSEWHERE}): npm install --include=optional ${IMPORTED === name ? '' : `${IMPORTED}@npm:`}${name}@${version}`,
  ]
}

/**
 * @param {string} file
 * @param {string} report what the system said
 * @returns {[cause: string, fix: string]}
 */
function whyUnusable(file, report) {
  if (!fs.existsSync(file)) return [`${file} is missing`, REINSTALL]
  const glibc = /GLIBC_[\d.]+(?=' not found)/.exec(report)
  if (glibc)
    return [
      `${file} needs ${glibc[0]}, which is newer than this system's`,
      FROM_SOURCE,
    ]
  if (/EACCES|EPERM|failed to map segment/.test(report)) {
    return [
      `${file} may not be run (${report})`,
      'Restore its run bit with chmod +x, and keep it off file systems mounted noexec',
    ]
  }
  const fix =
    IS_BUNDLED && IS_RELEASE
      ? `Run this in the bundle's folder: npm install ${name}-${PLATFORM}@${version}`
      : REINSTALL
  return [
    `${file} is damaged, or was built for another platform or version (${report})`,
    fix,
  ]
}

/**
 * @param {string | undefined} file
 * @param {unknown} [error] what trying to use it threw
 */
function diagnose(file, error) {
  const report = error instanceof Error ? error.message : String(error)
  const [cause, fix] = file ? whyUnusable(file, report.trim()) : whyAbsent()
  return `agent-mail cannot run on ${PLATFORM} without a working ${name}-${PLATFORM} package: ${cause}. ${fix}.`
}

module.exports = { diagnose }
