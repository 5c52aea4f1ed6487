'use strict'
// node scripts/smoke.js @SCOPE/agent-mail@VERSION
// Installs the package from npm's configured registry as users do, outside the checkout and with
// install scripts off, then uses it every way. It needs `npm ci --ignore-scripts` here and in __test__/peers/.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { ADDON, PLATFORM, executableOf } = require('../npm/platform.js')
const { BUNDLERS } = require('./bundlers.js')
const { LICENCES_FILE } = require('./licences.js')

const spec = process.argv[2] ?? ''
const [, name, version] =
  /^(@.+)@(.+)$/.exec(spec) ??
  assert.fail(
    `'${spec}' is not a release. Run: node scripts/smoke.js @SCOPE/agent-mail@VERSION`,
  )
const scratch = fs.realpathSync.native(
  fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-smoke-')),
)
const tools = [
  '../node_modules/.bin',
  '../__test__/peers/node_modules/.bin',
].map((folder) => path.join(__dirname, folder))
const env = {
  // Less what `npm run` adds, which would point npm back at the checkout.
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([key]) => !/^(path$|npm_(?!config_(registry|userconfig)$))/i.test(key),
    ),
  ),
  PATH: [path.dirname(process.execPath), process.env.PATH, ...tools].join(
    path.delimiter,
  ),
  AGENT_MAIL_DB: path.join(scratch, 'mail.db'),
  npm_config_cache: path.join(scratch, 'cache'),
  npm_config_prefix: path.join(scratch, 'global'),
  npm_config_ignore_scripts: 'true',
  npm_config_audit: 'false',
  npm_config_update_notifier: 'false',
  XDG_CACHE_HOME: path.join(scratch, 'xdg'),
  XDG_DATA_HOME: path.join(scratch, 'xdg'),
}

/**
 * @param {string} command
 * @param {string} cwd
 */
function run(command, cwd, expected = 0) {
  const result = spawnSync(command, {
    cwd,
    env,
    shell: true,
    encoding: 'utf8',
    timeout: 300_000,
  })
  assert.equal(
    result.status,
    expected,
    `${command}\n${result.stdout}${result.stderr}`,
  )
  return result
}

const EXCHANGE = `const mail = new Mailbox()
  const { id } = mail.send({ from: 'smoke:a', to: 'smoke:b', subject: 'é' })
  console.log(mail.show(id).subject, new MailError('busy', '').name)`
/** @param {string} name what the programs import */
const consumers = (name) => ({
  'import.mjs': `import { Mailbox, MailError } from '${name}'\n${EXCHANGE}`,
  'require.cjs': `const { Mailbox, MailError } = require('${name}')\n${EXCHANGE}`,
  'typed.mts': `import { Mailbox, MailError, type SentRow } from '${name}'\n${EXCHANGE}
    export const rows: SentRow[] = mail.list('smoke:a', { folder: 'sent' })
    // @ts-expect-error: sent rows have no such key
    void mail.list('smoke:a', { folder: 'sent' })[0]?.read`,
  'catch.cjs': `try { new (require('${name}').Mailbox)() } catch ({ code, message }) { console.log(JSON.stringify({ code, message })) }`,
})

/** @param {string} label */
function project(label, imported = name) {
  const folder = path.join(scratch, label)
  fs.mkdirSync(folder)
  for (const [file, text] of Object.entries({
    ...consumers(imported),
    'package.json': '{}',
  }))
    fs.writeFileSync(path.join(folder, file), text)
  return folder
}

/**
 * @param {string} command
 * @param {string} cwd
 */
function checkCommand(command, cwd) {
  const { id } = JSON.parse(
    run(
      `${command} send --from smoke:a --to smoke:c --subject "two words"`,
      cwd,
    ).stdout,
  )
  const [message] = JSON.parse(
    run(`${command} read smoke:c`, cwd).stdout,
  ).messages
  assert.deepEqual([message.id, message.subject], [id, 'two words'])
  assert.match(
    run(`${command} read --nonsense`, cwd, 2).stderr,
    /^{"error": "Unknown flag/m,
  )
}

/** @param {string} folder of the platform's package */
function checkNative(folder) {
  const [addon, executable] = [ADDON, executableOf(PLATFORM)].map((file) =>
    path.join(folder, file),
  )
  const reports = {
    [addon]: run(`node -p "require('./${ADDON}').versions().join(' ')"`, folder)
      .stdout,
    [executable]: run(`"${executable}" --version`, folder).stdout,
  }
  for (const [file, report] of Object.entries(reports)) {
    const [built, sqlite] = report.match(/\d+\.\d+\.[\w.-]+/g) ?? []
    assert.equal(built, version)
    // Earlier ones can corrupt a database when its WAL is reset.
    assert.ok(
      sqlite.localeCompare('3.51.3', 'en', { numeric: true }) >= 0,
      `${file} has SQLite ${sqlite}`,
    )
    console.log(
      `${path.basename(file)}: SQLite ${sqlite}, ${fs.statSync(file).size.toLocaleString('en')} bytes`,
    )
  }
  const licences = fs.readFileSync(path.join(folder, LICENCES_FILE), 'utf8')
  for (const part of [
    /^rusqlite \d/m,
    /^napi \d/m,
    /^async-nats \d/m,
    /Permission is hereby granted/,
  ])
    assert.match(licences, part)
}

/** @param {string} folder of the main package */
function checkDocs(folder) {
  const pages = [
    'README.md',
    ...fs.readdirSync(path.join(folder, 'docs')).map((page) => `docs/${page}`),
  ]
  const texts = pages.map((page) =>
    fs.readFileSync(path.join(folder, page), 'utf8'),
  )
  for (const part of [
    `npm install --global ${name} `,
    `\`npm install ${name}\``,
    `from '${name}'`,
  ])
    assert.ok(texts[0].includes(part), `README.md lacks ${part}`)
  assert.doesNotMatch(texts[0], /not published/)
  for (const [at, text] of texts.entries())
    assert.doesNotMatch(
      text,
      /@SCOPE|(npx|bunx|dlx|npm (i|install|exec)|pnpm add)( -\S+)* agent-mail(?!@npm:)/,
      pages[at],
    )
}

/**
 * Installs with no optional packages, and follows the error's advice.
 * @param {string} imported
 * @param {string} wanted what to install
 */
function checkOmitted(imported, wanted) {
  const bare = project(
    `bare-${imported === name ? 'scoped' : 'alias'}`,
    imported,
  )
  run(`npm install --omit=optional ${wanted}`, bare)
  const { error } = JSON.parse(
    run('npx --no agent-mail status', bare, 1).stderr,
  )
  for (const part of [
    `${name}-${PLATFORM}`,
    'not installed',
    `--include=optional ${wanted}`,
  ])
    assert.ok(error.includes(part), error)
  assert.deepEqual(JSON.parse(run('node catch.cjs', bare).stdout), {
    code: 'native_unavailable',
    message: error,
  })
  run(error.match(/npm install .*(?=\.$)/)[0], bare)
  checkCommand('npx --no agent-mail', bare)
}

/**
 * Bundles into a folder with no packages, follows the error's advice, and runs each bundle from elsewhere.
 * @param {string} source a project that has the package
 */
async function checkBundles(source) {
  const folder = project('bundled ü')
  /** @type {string[]} */
  const files = []
  for (const [bundler, bundle] of Object.entries(BUNDLERS)) {
    for (const [format, ending] of /** @type {const} */ ([
      ['cjs', 'cjs'],
      ['esm', 'mjs'],
    ])) {
      const file = path.join(folder, 'dist', `${bundler}.${ending}`)
      assert.deepEqual(
        await bundle(path.join(source, 'import.mjs'), file, format),
        [],
      )
      const { stderr } = run(`node "${file}"`, source, 1)
      for (const part of [
        `beside the bundle ${file}`,
        `--external:${name},`,
        `npm install ${name}-${PLATFORM}@${version}.`,
      ])
        assert.ok(stderr.includes(part), stderr)
      files.push(file)
    }
  }
  fs.writeFileSync(
    path.join(folder, 'old-node.cjs'),
    'delete process.getBuiltinModule',
  )
  assert.match(
    run('node --require ./old-node.cjs dist/esbuild.mjs', folder, 1).stderr,
    /own modules on Node \d.*--format=cjs/,
  )
  run(`npm install ${name}-${PLATFORM}@${version}`, folder)
  for (const file of files)
    assert.equal(run(`node "${file}"`, scratch).stdout, 'é MailError\n')
  assert.equal(
    run('node --require ./old-node.cjs dist/esbuild.cjs', folder).stdout,
    'é MailError\n',
  )
}

async function main() {
  const alias = `agent-mail@npm:${spec}`
  const pnpmFlags = `--ignore-scripts --registry ${run('npm config get registry', scratch).stdout.trim()} --config.minimum-release-age=0`
  const installs = {
    npm: [name, `npm install ${spec}`, 'npx --no agent-mail'],
    pnpm: [name, `pnpm add ${spec} ${pnpmFlags}`, 'pnpm exec agent-mail'],
    'npm-alias': ['agent-mail', `npm install ${alias}`, 'npx --no agent-mail'],
    'pnpm-alias': [
      'agent-mail',
      `pnpm add ${alias} ${pnpmFlags}`,
      'pnpm exec agent-mail',
    ],
  }
  for (const [label, [imported, install, command]] of Object.entries(
    installs,
  )) {
    const folder = project(label, imported)
    run(install, folder)
    checkCommand(command, folder)
    run('tsc --strict --module node20 --target es2022 typed.mts', folder)
    for (const file of ['import.mjs', 'require.cjs', 'typed.mjs'])
      assert.equal(run(`node ${file}`, folder).stdout, 'é MailError\n')
    console.log(
      `${label}: the command, import, require and strict TypeScript work`,
    )
  }
  checkNative(path.join(scratch, 'npm/node_modules', `${name}-${PLATFORM}`))
  checkDocs(path.join(scratch, 'npm/node_modules', name))

  checkCommand(`npx --yes ${spec}`, scratch)
  // The manual must send agents to this copy. A bare name would not be on PATH, and a bare `npx` would fetch another package.
  assert.ok(
    JSON.parse(run(`npx --yes ${spec}`, scratch).stdout).usage.includes(
      `agent-mail-${PLATFORM}`,
    ),
  )
  run(`npm install --global ${spec}`, scratch)
  checkCommand(
    `"${path.join(env.npm_config_prefix, process.platform === 'win32' ? '' : 'bin', 'agent-mail')}"`,
    scratch,
  )
  console.log('npx with nothing installed, and a global install, work')

  checkOmitted(name, spec)
  checkOmitted('agent-mail', alias)
  console.log('--omit=optional gives a clear error, whose fix works')

  await checkBundles(path.join(scratch, 'npm'))
  console.log(
    `${Object.keys(BUNDLERS).join(', ')}: CommonJS and ESM bundles work`,
  )
  console.log(`The smoke test passed on ${PLATFORM}, Node ${process.version}`)
  fs.rmSync(scratch, { recursive: true, maxRetries: 5 })
}

void main()
