'use strict'
// node scripts/live.js [--quick] [--latest] [--test-name-pattern=…] [FILE…]
// Installs the agent runtimes pinned in __test__/peers/runtimes, then runs __test__/live against them.
// --quick runs the handoff, a lead's tasks, stalled workers, the plugin, one team of spawned workers and one case for each runtime. --latest installs each runtime's newest version.
// Each file runs with only loopback for a network, in a PID namespace that takes every daemon with it.

const { execFileSync, spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { parseArgs } = require('node:util')
const { installNode } = require('./peers.js')

const RUNTIMES = path.join(__dirname, '../__test__/peers/runtimes')
const TESTS = path.join(__dirname, '../__test__/live')

/** Pi and Qwen Code need Node 22.19. Under an older one, the tests get a newer one from conda-forge. */
function recentNode() {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number)
  if (major > 22 || (major === 22 && minor >= 19)) return process.execPath
  const folder = path.join(__dirname, '../target/ports/node22')
  const node = path.join(folder, 'bin/node')
  if (!fs.existsSync(node))
    spawnSync(
      'micromamba',
      [
        'create',
        '--quiet',
        '--yes',
        '--prefix',
        folder,
        '--channel',
        'conda-forge',
        'nodejs>=22.19,<23',
      ],
      { stdio: 'inherit' },
    )
  if (fs.existsSync(node)) return node
  console.error(
    `The runtimes need Node 22.19 or later, and this is ${process.version}. Run this with a newer Node, or put micromamba on PATH.`,
  )
  process.exit(1)
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: 'boolean' },
    latest: { type: 'boolean' },
    'test-name-pattern': { type: 'string' },
  },
})

// This follows the lockfile too. `npm ci` refuses it, because it lacks OpenCode's builds for other platforms.
installNode(RUNTIMES, 'npm install --no-save --ignore-scripts')
if (values.latest) {
  const names = Object.keys(
    JSON.parse(fs.readFileSync(path.join(RUNTIMES, 'package.json'), 'utf8'))
      .dependencies,
  )
  execFileSync(
    'npm',
    [
      'install',
      '--no-save',
      '--ignore-scripts',
      ...names.map((name) => `${name}@latest`),
    ],
    { cwd: RUNTIMES, stdio: 'inherit' },
  )
  fs.rmSync(path.join(RUNTIMES, 'node_modules/.installed'), { force: true })
}

const all = fs.readdirSync(TESTS).filter((name) => name.endsWith('.test.js'))
const files =
  positionals.length > 0
    ? positionals
    : (values.quick
        ? [
            'handoff.test.js',
            'tasks.test.js',
            'stalls.test.js',
            'basics.test.js',
            'plugin.test.js',
            'workers.test.js',
          ]
        : all
      ).map((name) => path.join(TESTS, name))
const asRoot = process.getuid?.() === 0 ? [] : ['--user', '--map-root-user']
const pattern = values['test-name-pattern']
  ? [`--test-name-pattern=${values['test-name-pattern']}`]
  : []
// The shell stays on as the namespace's first process, which must reap orphans.
const script = 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && "$@"; exit $?'
const node = [
  recentNode(),
  '--test',
  '--test-concurrency=1',
  '--test-timeout=1500000',
  '--test-reporter=spec',
  ...pattern,
  ...files,
]
const run = spawnSync(
  'unshare',
  [
    ...asRoot,
    '--net',
    '--pid',
    '--fork',
    '--mount-proc',
    '--kill-child',
    'sh',
    '-c',
    script,
    'sh',
    ...node,
  ],
  { stdio: 'inherit', env: { ...process.env, QUICK: values.quick ? '1' : '' } },
)
if (run.error)
  console.error(
    `Cannot run unshare (${run.error.message}). These tests need Linux, with util-linux, iproute2 and tmux.`,
  )
process.exit(run.status ?? 1)
