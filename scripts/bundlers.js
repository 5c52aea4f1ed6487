'use strict'
// The bundlers in __test__/peers/, each with the least settings that it needs for a Node program. The smoke test uses them.

const { createRequire } = require('node:module')
const path = require('node:path')

const peer = createRequire(
  path.join(__dirname, '../__test__/peers/package.json'),
)

/** @typedef {(entry: string, file: string, format: 'cjs' | 'esm') => Promise<unknown[]>} Bundler gives its warnings */

/** @type {Record<string, Bundler>} */
const BUNDLERS = {
  async esbuild(entry, outfile, format) {
    const { warnings } = await peer('esbuild').build({
      entryPoints: [entry],
      outfile,
      format,
      bundle: true,
      platform: 'node',
    })
    return warnings
  },
  async rollup(input, file, format) {
    /** @type {unknown[]} */
    const warnings = []
    const plugins = [
      peer('@rollup/plugin-node-resolve').nodeResolve(),
      peer('@rollup/plugin-commonjs')(),
      peer('@rollup/plugin-json')(),
    ]
    const bundle = await peer('rollup').rollup({
      input,
      plugins,
      onwarn: (/** @type {unknown} */ warning) => warnings.push(warning),
    })
    await bundle.write({ file, format })
    await bundle.close()
    return warnings
  },
  async webpack(entry, file, format) {
    const isModule = format === 'esm'
    const output = {
      path: path.dirname(file),
      filename: path.basename(file),
      module: isModule,
    }
    const settings = {
      entry,
      output,
      mode: 'production',
      target: 'node20',
      experiments: { outputModule: isModule },
    }
    const { compilation } = await require('node:util').promisify(
      peer('webpack'),
    )(settings)
    return [...compilation.errors, ...compilation.warnings]
  },
}

module.exports = { BUNDLERS }
