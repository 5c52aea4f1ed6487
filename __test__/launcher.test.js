'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const {
  ADDON,
  PLATFORM,
  TARGETS,
  executableOf,
  locate,
} = require('../npm/platform.js')
const {
  EXE,
  POSIX,
  ROOT,
  SEND,
  Scratch,
  assertHas,
  until,
} = require('./support.js')

const name = '@scope/agent-mail'
const NODE = { file: process.execPath }
const LAUNCHER = path.join(ROOT, 'npm/cli.js')
const GLIBC = { skip: !PLATFORM.endsWith('-gnu') }

/** Lays the package out as npm installs it, with `files` as the package of `platform`. */
function install(box, files, platform = PLATFORM, ownName = name) {
  const main = path.join(box.home, 'node_modules', name)
  for (const entry of require('../package.json').files.filter(
    (entry) => !entry.includes('*'),
  )) {
    fs.cpSync(path.join(ROOT, entry), path.join(main, entry), {
      recursive: true,
    })
  }
  fs.writeFileSync(
    path.join(main, 'package.json'),
    JSON.stringify({ ...require('../package.json'), name: ownName }),
  )
  for (const [file, content] of Object.entries(files))
    fs.chmodSync(
      box.write(`node_modules/${name}-${platform}/${file}`, content),
      0o755,
    )
  return path.join(main, 'npm/cli.js')
}

/** What the command and the library say is wrong. */
function complaints(box, launcher) {
  const script = `try { new (require('${name}').Mailbox)() } catch ({ code, message }) { console.log(JSON.stringify({ code, message })) }`
  const thrown = box.run(['-e', script], NODE)
  assert.equal(thrown.code, 'native_unavailable')
  const both = [box.fail([launcher, 'status'], 1, NODE), thrown.message]
  for (const text of both)
    assert.ok(
      text.includes(`on ${PLATFORM} without a working ${name}-${PLATFORM}`),
      text,
    )
  return both
}

test('the launcher passes on arguments, streams and the exit status', (t) => {
  const box = new Scratch(t)
  const subject = `--a "b" 'c' $d %e% é\\`
  const { id } = box.run(
    [LAUNCHER, ...SEND.slice(0, -1), subject, '--body', '-'],
    { ...NODE, input: 'piped' },
  )
  const shown = box.run(['show', id])
  assertHas(shown, { subject, body: 'piped' })
  assert.match(
    box.fail([LAUNCHER, 'read', '--version'], 2, NODE),
    /Unknown flag/,
  )
})

test(
  'a signal to the launcher, even SIGKILL, ends the watch and leaves no orphan',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    for (const [at, signal] of [
      'SIGINT',
      'SIGTERM',
      'SIGHUP',
      'SIGKILL',
    ].entries()) {
      const agent = `a:${at}`
      const launcher = box.start([LAUNCHER, 'watch', agent], NODE)
      await box.armed(agent)
      launcher.kill(signal)
      // The output ends only once no process is left holding it.
      assert.equal((await launcher.done()).signal, signal)
      // With execve there is one process, and SIGKILL gives it no chance.
      if (signal !== 'SIGKILL' || !process.execve)
        await until(() => box.status(agent).watch_state === 'released')
    }
  },
)

test("the executable's death by a signal is never a success", POSIX, (t) => {
  const box = new Scratch(t)
  const launcher = install(box, {
    'agent-mail': '#!/bin/sh\nulimit -c 0; kill -s "$1" $$',
  })
  for (const signal of ['KILL', 'SEGV'])
    assert.equal(box.exec([launcher, signal], NODE).signal, `SIG${signal}`)
})

test('a package that is missing, empty or for another platform is named, with the fix', (t) => {
  const other = Object.keys(TARGETS).find((platform) => platform !== PLATFORM)
  const cases = [
    [{}, PLATFORM, /not installed.*--include=optional/],
    [{ 'package.json': '{}' }, PLATFORM, /is missing\. Delete node_modules/],
    [
      { 'package.json': '{}' },
      other,
      new RegExp(
        `${other}, which is for another platform.*Delete node_modules`,
      ),
    ],
    [
      { [executableOf(PLATFORM)]: 'echo junk', [ADDON]: 'junk' },
      PLATFORM,
      /damaged, or was built for another platform/,
    ],
  ]
  for (const [files, platform, cause] of cases) {
    const box = new Scratch(t)
    for (const text of complaints(box, install(box, files, platform)))
      assert.match(text, cause)
  }
})

test('a copy from source never advises installing its unscoped name, which is not ours on the registry', (t) => {
  const box = new Scratch(t)
  const error = box.fail(
    [install(box, {}, PLATFORM, 'agent-mail'), 'status'],
    1,
    NODE,
  )
  assert.match(error, /came from source and was not built.*npm run build/)
  assert.doesNotMatch(error, /npm install|npx/)
})

test(
  'the C library is told by the file that Node has loaded, whatever musl calls its own',
  { skip: process.platform !== 'linux' },
  (t) => {
    const box = new Scratch(t)
    const script = `require('fs').readFileSync = ((read) => (file, ...rest) => (file === '/proc/self/maps' ? process.argv[2] : read(file, ...rest)))(require('fs').readFileSync)
    const { PLATFORM, GLIBC } = require(process.argv[1])
    console.log(JSON.stringify([PLATFORM.split('-')[2], GLIBC ?? null]))`
    const cases = {
      '/usr/lib/x86_64-linux-musl/libc.so': ['musl', null],
      '/lib/ld-musl-x86_64.so.1': ['musl', null],
      '/usr/lib/libc.so.6': ['gnu', '/usr/lib/libc.so.6'],
      '/usr/lib64/libc-2.28.so': ['gnu', '/usr/lib64/libc-2.28.so'],
      '/usr/lib/libc.so.6 (deleted)': ['gnu', null],
    }
    for (const [file, expected] of Object.entries(cases)) {
      const maps = ['/usr/bin/node', file, '/usr/lib/libcrypto.so.3']
        .map((mapped) => `7f00-7f01 r-xp 00000000 fe:00 12    ${mapped}\n`)
        .join('')
      assert.deepEqual(
        box.run(['-e', script, path.join(ROOT, 'npm/platform.js'), maps], NODE),
        expected,
        file,
      )
    }
  },
)

test(
  'files for another processor or a newer glibc, or cut short, give the real cause',
  GLIBC,
  (t) => {
    const newer = (bytes) => {
      // The loader compares a version's hash, then its name, so changing the name is enough.
      bytes.write('GLIBC_2.99', bytes.indexOf('GLIBC_2.17'))
      return bytes
    }
    const cases = [
      [
        (bytes) => (bytes.writeUInt16LE(0xf3, 0x12), bytes),
        /built for another platform/,
      ],
      [
        newer,
        /needs GLIBC_2\.99, which is newer than this system's\. Build it/,
      ],
      [(bytes) => bytes.subarray(0, 100_000), /damaged.*cut short/],
    ]
    for (const [damage, cause] of cases) {
      const box = new Scratch(t)
      // The addon stands in for an executable that is not static.
      const bytes = damage(fs.readFileSync(locate(ADDON)))
      const files = { 'agent-mail': bytes, [ADDON]: bytes }
      for (const text of complaints(box, install(box, files)))
        assert.match(text, cause)
    }
  },
)

test("a package manager's wrapper on PATH counts as this copy", POSIX, (t) => {
  const box = new Scratch(t)
  const wrapper = box.write(
    'bin/agent-mail',
    `#!/bin/sh\nexec "${process.execPath}" "${LAUNCHER}" "$@"`,
  )
  assert.equal(
    box.run([wrapper], {
      file: '/bin/sh',
      env: { PATH: path.dirname(wrapper) },
    }).usage,
    'agent-mail <command> [args]',
  )
})

test('an executable without its run bit gets the fix', POSIX, (t) => {
  const box = new Scratch(t)
  const launcher = install(box, { 'agent-mail': fs.readFileSync(EXE) })
  assert.deepEqual(box.run([launcher, 'status'], NODE), [])
  fs.chmodSync(
    path.join(box.home, `node_modules/${name}-${PLATFORM}/agent-mail`),
    0o644,
  )
  assert.match(box.fail([launcher, 'status'], 1, NODE), /chmod \+x/)
})

test('a release', async (t) => {
  const box = new Scratch(t)
  for (const entry of [
    'package-lock.json',
    'Cargo.toml',
    'Cargo.lock',
    'scripts',
    'npm/host.js',
    'npm/platform.js',
    'plugins',
    'src/runtimes/setup/SKILL.md',
  ]) {
    fs.cpSync(path.join(ROOT, entry), path.join(box.home, entry), {
      recursive: true,
    })
  }
  box.write(
    'package.json',
    JSON.stringify({
      ...require('../package.json'),
      name: 'mail',
      version: '9.8.7',
    }),
  )
  const script = (...args) => box.exec(args, NODE)
  await t.test('fails its check until the manifests are rewritten', () => {
    assert.equal(script('scripts/manifests.js', '--check').status, 1)
    script('scripts/manifests.js')
    assert.equal(script('scripts/manifests.js', '--check').status, 0)
  })
  const read = (file) => fs.readFileSync(path.join(box.home, file), 'utf8')
  await t.test('has one name and one version in every manifest', () => {
    for (const file of ['Cargo.toml', 'Cargo.lock'])
      assert.match(read(file), /name = "agent-mail"\nversion = "9.8.7"/)
    for (const platform of Object.keys(TARGETS)) {
      const manifest = JSON.parse(read(`npm/${platform}/package.json`))
      assertHas(manifest, { name: `mail-${platform}`, version: '9.8.7' })
    }
  })
  for (const platform of Object.keys(TARGETS))
    for (const file of JSON.parse(read(`npm/${platform}/package.json`)).files)
      if (file !== 'agent-mail.exe')
        box.write(`npm/${platform}/${file}`, 'built')
  await t.test('is refused without a scope', () => {
    assert.match(
      script('scripts/pack.js', 'dist').stderr,
      /'' is not a scope\. Add --scope NAME/,
    )
  })
  await t.test('is refused if a file is missing', () => {
    const { status, stderr } = script(
      'scripts/pack.js',
      'dist',
      '--scope',
      'scope',
    )
    assert.equal(status, 1)
    assert.equal(fs.existsSync(path.join(box.home, 'dist')), false)
    assert.match(stderr, /Missing:\n.*agent-mail\.exe\n$/)
  })
})
