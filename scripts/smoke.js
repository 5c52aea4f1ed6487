'use strict'
// node scripts/smoke.js [VERSION]
// Installs the package from npm's configured registry as users do, outside the checkout and with
// install scripts off, then uses it every way. It needs `npm ci --ignore-scripts` here and in peers/.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { ADDON, PLATFORM, executableOf, name, version: ours } = require('../npm/platform.js')

const version = process.argv[2] ?? ours
const scratch = fs.realpathSync.native(fs.mkdtempSync(path.join(os.tmpdir(), 'agent-mail-smoke-')))
const tools = ['../node_modules/.bin', '../peers/node_modules/.bin'].map((folder) => path.join(__dirname, folder))
const env = {
  // Less what `npm run` adds, which would point npm back at the checkout.
  ...Object.fromEntries(Object.entries(process.env).filter(([key]) => !/^(path$|npm_(?!config_(registry|userconfig)$))/i.test(key))),
  PATH: [path.dirname(process.execPath), process.env.PATH, ...tools].join(path.delimiter),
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
  const result = spawnSync(command, { cwd, env, shell: true, encoding: 'utf8', timeout: 300_000 })
  assert.equal(result.status, expected, `${command}\n${result.stdout}${result.stderr}`)
  return result
}

const EXCHANGE = `const mail = new Mailbox()
  const { id } = mail.send({ from: 'smoke:a', to: 'smoke:b', subject: 'é' })
  console.log(mail.show(id).subject, MailError.name)`
const CONSUMERS = {
  'import.mjs': `import { Mailbox, MailError } from '${name}'\n${EXCHANGE}`,
  'require.cjs': `const { Mailbox, MailError } = require('${name}')\n${EXCHANGE}`,
  'typed.mts': `import { Mailbox, MailError, type SentRow } from '${name}'\n${EXCHANGE}
    export const rows: SentRow[] = mail.list('smoke:a', { folder: 'sent' })
    // @ts-expect-error: sent rows have no such key
    void mail.list('smoke:a', { folder: 'sent' })[0]?.read`,
  'catch.cjs': `try { new (require('${name}').Mailbox)() } catch ({ code, message }) { console.log(JSON.stringify({ code, message })) }`,
}

/** @param {string} label */
function project(label) {
  const folder = path.join(scratch, label)
  fs.mkdirSync(folder)
  for (const [file, text] of Object.entries({ ...CONSUMERS, 'package.json': '{}' })) fs.writeFileSync(path.join(folder, file), text)
  return folder
}

/**
 * @param {string} command
 * @param {string} cwd
 */
function checkCommand(command, cwd) {
  const { id } = JSON.parse(run(`${command} send --from smoke:a --to smoke:c --subject "two words"`, cwd).stdout)
  const [message] = JSON.parse(run(`${command} read smoke:c`, cwd).stdout).messages
  assert.deepEqual([message.id, message.subject], [id, 'two words'])
  assert.match(run(`${command} read --nonsense`, cwd, 2).stderr, /^{"error": "Unknown flag/m)
}

/** @param {string} folder of the platform's package */
function checkNative(folder) {
  const [addon, executable] = [ADDON, executableOf(PLATFORM)].map((file) => path.join(folder, file))
  const reports = {
    [addon]: run(`node -p "require('./${ADDON}').versions().join(' ')"`, folder).stdout,
    [executable]: run(`"${executable}" --version`, folder).stdout,
  }
  for (const [file, report] of Object.entries(reports)) {
    const [built, sqlite] = report.match(/\d+\.\d+\.[\w.-]+/g) ?? []
    assert.equal(built, version)
    // Earlier ones can corrupt a database when its WAL is reset.
    assert.ok(sqlite.localeCompare('3.51.3', 'en', { numeric: true }) >= 0, `${file} has SQLite ${sqlite}`)
    console.log(`${path.basename(file)}: SQLite ${sqlite}, ${fs.statSync(file).size.toLocaleString('en')} bytes`)
  }
}

const spec = `${name}@${version}`
const registry = run('npm config get registry', scratch).stdout.trim()
const managers = {
  npm: [`npm install ${spec}`, 'npx --no agent-mail'],
  pnpm: [`pnpm add ${spec} --ignore-scripts --registry ${registry} --config.minimum-release-age=0`, 'pnpm exec agent-mail'],
}
for (const [manager, [install, command]] of Object.entries(managers)) {
  const folder = project(manager)
  run(install, folder)
  checkCommand(command, folder)
  run('tsc --strict --module node20 --target es2022 typed.mts', folder)
  for (const file of ['import.mjs', 'require.cjs', 'typed.mjs']) assert.equal(run(`node ${file}`, folder).stdout, 'é MailError\n')
  console.log(`${manager}: the command, import, require and strict TypeScript work`)
}
checkNative(path.join(scratch, 'npm/node_modules', `${name}-${PLATFORM}`))

checkCommand(`npx --yes ${spec}`, scratch)
run(`npm install --global ${spec}`, scratch)
checkCommand(`"${path.join(env.npm_config_prefix, process.platform === 'win32' ? '' : 'bin', 'agent-mail')}"`, scratch)
console.log('npx with nothing installed, and a global install, work')

const bare = project('bare')
run(`npm install --omit=optional ${spec}`, bare)
const { error } = JSON.parse(run('npx --no agent-mail status', bare, 1).stderr)
for (const part of [`${name}-${PLATFORM}`, 'not installed', '--include=optional']) assert.ok(error.includes(part), error)
assert.deepEqual(JSON.parse(run('node catch.cjs', bare).stdout), { code: 'native_unavailable', message: error })
run(error.match(/npm install .*(?=\.$)/)[0], bare)
checkCommand('npx --no agent-mail', bare)
console.log(`--omit=optional gives a clear error, whose fix works\nThe smoke test passed on ${PLATFORM}, Node ${process.version}`)
fs.rmSync(scratch, { recursive: true, maxRetries: 5 })
