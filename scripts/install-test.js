'use strict'
// node scripts/install-test.js [FOLDER]
// Publishes a packed release to a registry on loopback that has no uplink, and runs the smoke test
// against it. Without FOLDER it packs what is built for this platform.

const { execFileSync, fork } = require('node:child_process')
const { once } = require('node:events')
const fs = require('node:fs')
const net = require('node:net')
const os = require('node:os')
const path = require('node:path')
const { readRelease } = require('./publish.js')

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-registry-'))

/**
 * @param {string} script
 * @param {string[]} args
 */
const runScript = (script, ...args) =>
  execFileSync(process.execPath, [path.join(__dirname, script), ...args], {
    stdio: 'inherit',
  })

async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = /** @type {net.AddressInfo} */ (server.address())
  await once(server.close(), 'close')
  return port
}

async function main() {
  const release = path.resolve(process.argv[2] ?? path.join(scratch, 'dist'))
  if (!process.argv[2])
    runScript('pack.js', release, '--scope=Install-Test', '--this-platform')

  const host = `127.0.0.1:${await freePort()}`
  const [config, npmrc] = ['verdaccio.yaml', 'npmrc'].map((file) =>
    path.join(scratch, file),
  )
  const packages = { '**': { access: '$all', publish: '$all' } }
  const settings = {
    storage: 'storage',
    uplinks: {},
    packages,
    web: { enable: false },
    max_body_size: '100mb',
    log: { level: 'error' },
  }
  fs.writeFileSync(config, JSON.stringify(settings))
  // npm will not publish without a token, though this registry checks none.
  fs.writeFileSync(npmrc, `//${host}/:_authToken=none\n`)
  Object.assign(process.env, {
    npm_config_registry: `http://${host}/`,
    npm_config_userconfig: npmrc,
  })

  const registry = fork(
    path.join(
      __dirname,
      '../__test__/peers/node_modules/verdaccio/bin/verdaccio',
    ),
    ['--config', config, '--listen', host],
  )
  const exited = once(registry, 'exit')
  try {
    await Promise.race([once(registry, 'message'), exited])
    runScript('publish.js', release)
    // The registry refuses a version twice, so this fails unless a rerun skips what is there.
    runScript('publish.js', release)
    const { name, version } = readRelease(release).main
    runScript('smoke.js', `${name}@${version}`)
  } finally {
    registry.kill()
    await exited
  }
}

void main().finally(() =>
  fs.rmSync(scratch, { recursive: true, maxRetries: 5 }),
)
