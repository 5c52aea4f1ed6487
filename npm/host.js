'use strict'
// Node's own modules, and where this code runs from, in a way that survives bundling.
// An ES module bundle has no `require` and no `__filename`, and every bundler rewrites `require.resolve`.

// getBuiltinModule came with Node 20.16.
const fs = process.getBuiltinModule?.('node:fs') ?? require('node:fs')
const path = process.getBuiltinModule?.('node:path') ?? require('node:path')
const { createRequire } =
  process.getBuiltinModule?.('node:module') ?? require('node:module')

/** The file of an ES module bundle. `import.meta.url` would say, but is a syntax error in CommonJS. */
function fileFromStack() {
  const { fileURLToPath } =
    process.getBuiltinModule?.('node:url') ?? require('node:url')
  const { prepareStackTrace, stackTraceLimit } = Error
  try {
    Error.stackTraceLimit = 10
    Error.prepareStackTrace = (_, calls) =>
      calls.map((call) => call.getFileName()).find(Boolean)
    const file = String(new Error().stack)
    return file.startsWith('file:') ? fileURLToPath(file) : file
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit })
  }
}

/** This file, or the bundle that holds it. */
const HERE = path.resolve(
  typeof __filename === 'string' ? __filename : fileFromStack(),
)

module.exports = { HERE, fs, nodeRequire: createRequire(HERE), path }
