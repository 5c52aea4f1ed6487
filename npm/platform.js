'use strict'
// Finds the native files: those built in this folder, or else those of the platform's own package.
// The launcher loads this at every start, so it does no more than it must.

const { name, version } = require('../package.json')
const { HERE, fs, nodeRequire, path } = require('./host.js')

/** Each platform that has a package, and its Rust target. */
const TARGETS = {
  'linux-x64-gnu': 'x86_64-unknown-linux-gnu',
  'linux-x64-musl': 'x86_64-unknown-linux-musl',
  'linux-arm64-gnu': 'aarch64-unknown-linux-gnu',
  'linux-arm64-musl': 'aarch64-unknown-linux-musl',
  'darwin-x64': 'x86_64-apple-darwin',
  'darwin-arm64': 'aarch64-apple-darwin',
  'win32-x64': 'x86_64-pc-windows-msvc',
}

const ADDON = 'agent-mail.node'

/** @param {string} platform */
const executableOf = (platform) =>
  platform.startsWith('win32') ? 'agent-mail.exe' : 'agent-mail'

/** Asks what Node itself has loaded, since a system can have both C libraries installed. */
function findLibc() {
  try {
    const maps = fs.readFileSync('/proc/self/maps', 'latin1')
    // musl's file has several names, one of them plain libc.so. glibc's always has a number, and may have been upgraded since.
    const [, file, isDeleted] =
      /(\/.*\/libc(?:-[\d.]+\.so|\.so\.6))( \(deleted\))?$/m.exec(maps) ?? []
    return file
      ? { libc: '-gnu', file: isDeleted ? undefined : file }
      : { libc: '-musl' }
  } catch {
    return {
      libc: JSON.stringify(process.report.getReport()).includes(
        'glibcVersionRuntime',
      )
        ? '-gnu'
        : '-musl',
    }
  }
}

const { libc, file: GLIBC } =
  process.platform === 'linux' ? findLibc() : { libc: '', file: undefined }
const PLATFORM = `${process.platform}-${process.arch}${libc}`

/**
 * @param {string} platform
 * @returns {string | undefined} the folder of that platform's package, if it is installed
 */
function installed(platform) {
  const folders = (nodeRequire.resolve.paths(name) ?? []).map((modules) =>
    path.join(modules, `${name}-${platform}`),
  )
  const plain = folders.find((folder) => fs.existsSync(folder))
  try {
    // Resolving costs more, and is needed only where packages are not plain folders (Yarn PnP).
    return (
      plain ??
      path.dirname(nodeRequire.resolve(`${name}-${platform}/package.json`))
    )
  } catch {
    return undefined
  }
}

/**
 * @param {string} file
 * @returns {string | undefined} where the file should be, unless nothing is built or installed
 */
function locate(file) {
  const built = path.join(HERE, '..', PLATFORM, file)
  if (fs.existsSync(built)) return built
  const folder = installed(PLATFORM)
  return folder && path.join(folder, file)
}

module.exports = {
  ADDON,
  GLIBC,
  PLATFORM,
  TARGETS,
  executableOf,
  installed,
  locate,
  name,
  version,
}
