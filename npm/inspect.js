'use strict'
// Checks that the executable can start, before handing over. Afterwards is too late: a failed
// process.execve aborts Node before version 26, and the dynamic loader prints its own error.

const { fs } = require('./host.js')

/** What the header's machine field holds for each architecture. */
const ELF = { x64: 0x3e, arm64: 0xb7 }
const MACH_O = { x64: 0x01000007, arm64: 0x0100000c }

/**
 * The first bytes of a native file, which must be whole.
 * @param {string} file
 * @param {number} length
 */
function head(file, length) {
  const [descriptor, bytes] = [fs.openSync(file, 'r'), Buffer.alloc(length)]
  fs.readSync(descriptor, bytes)
  const { size } = fs.fstatSync(descriptor)
  fs.closeSync(descriptor)
  // The section table ends an ELF file. Loading one without its end crashes the process.
  if (
    bytes.toString('latin1', 0, 5) === '\x7fELF\x02' &&
    bytes.readBigUInt64LE(0x28) > size
  )
    throw new Error('it is cut short')
  return bytes
}

/**
 * @param {Buffer} bytes
 * @param {string | undefined} glibc the path of the glibc that Node is using
 */
function checkElf(bytes, glibc) {
  // The loader's path and the needed symbol versions lie near the start, unless the file is static.
  if (!bytes.includes('/ld-') && !bytes.includes('GLIBC_')) return
  const text = bytes.toString('latin1')
  const loader = /\/lib[\w/]*\/ld-[\w.-]+/.exec(text)?.[0]
  if (loader && !fs.existsSync(loader))
    throw new Error(`it needs the loader ${loader}`)
  const needed = Math.max(
    ...(text.match(/(?<=GLIBC_)\d\.\d+/g) ?? []).map(
      (name) => Number(name[0]) * 1000 + Number(name.slice(2)),
    ),
  )
  // Node 20 itself needs 2.28, and the published files need less.
  if (!glibc || needed <= 2028) return
  const name = `GLIBC_${Math.floor(needed / 1000)}.${needed % 1000}`
  if (!head(glibc, 256 * 1024).includes(`${name}\0`))
    throw new Error(`version \`${name}' not found`)
}

/**
 * Throws if `file` cannot run here.
 * @param {string} file
 * @param {string | undefined} glibc
 */
function inspect(file, glibc) {
  fs.accessSync(file, fs.constants.X_OK)
  const bytes = head(file, 16 * 1024)
  const magic = bytes.toString('latin1', 0, 4)
  const arch = /** @type {'x64' | 'arm64'} */ (process.arch)
  if (
    process.platform === 'win32'
      ? magic.startsWith('MZ')
      : magic.startsWith('#!')
  )
    return
  if (process.platform === 'darwin') {
    if (magic === '\xcf\xfa\xed\xfe' && bytes.readUInt32LE(4) === MACH_O[arch])
      return
  } else if (magic === '\x7fELF' && process.platform !== 'win32') {
    if (!(arch in ELF)) return
    if (bytes.readUInt16LE(0x12) === ELF[arch]) return checkElf(bytes, glibc)
  }
  throw new Error(`it is not an executable for ${process.platform} on ${arch}`)
}

module.exports = { head, inspect }
