'use strict'
// Which folder setup opens to sandboxes, and which links to a mailbox it follows.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { SANDBOXED, opened, scratch } = require('./setup-support.js')
const { POSIX, ROOT } = require('./support.js')

const DEFAULT = '.agent-mail/mail.db'
const everywhere = (...folders) => SANDBOXED.map(() => folders)

/** Replaces the file `name` with a link to `target`, and gives the target's path. */
function replaceWithLink(box, name, target) {
  fs.rmSync(path.join(box.home, name), { force: true })
  box.link(name, path.join(box.home, target))
  return path.join(box.home, target)
}

test("a folder that holds only the mailbox's files is opened, and the answer says so", (t) => {
  const box = scratch(t)
  const [table] = /## The files[^]*?\n\n.*?\n\n/s.exec(
    fs.readFileSync(path.join(ROOT, 'docs/file-format.md'), 'utf8'),
  )
  const endings = [...table.matchAll(/`(?:mail\.db)?(-[a-z]+)`/g)].map(
    ([, ending]) => ending,
  )
  assert.ok(endings.includes('-wake') && endings.includes('-repairing'))
  for (const name of [
    ...endings.map((ending) => `box.db${ending}`),
    'agent-mail-draft-x.txt',
  ])
    box.write(`mail/${name}`, '')
  const folder = path.join(box.home, 'mail')
  for (const { notes } of box.run([
    'setup',
    ...SANDBOXED,
    '--db',
    'mail/box.db',
    '--dry-run',
  ]).runtimes)
    assert.ok(
      notes.some((note) =>
        note.startsWith(`Sandboxed commands may write ${folder},`),
      ),
    )
  fs.rmSync(folder, { recursive: true })
  box.setup([...SANDBOXED, '--db', 'mail/box.db'])
  assert.deepEqual(opened(box), everywhere(folder))
})

test('a folder that holds anything else is not opened, and the answer names the fix', (t) => {
  for (const [mailbox, other] of [
    ['Documents/mail.db', 'Documents/letter.txt'],
    ['mail/mail.db', 'mail/mail.db-old'],
    ['mail/mail.db', 'mail/.hidden/x'],
    [DEFAULT, '.agent-mail/backup.db'],
  ]) {
    const box = scratch(t)
    box.write(other, '')
    const { runtimes, warnings } = box.run(['setup', ...SANDBOXED], {
      env: { AGENT_MAIL_DB: mailbox === DEFAULT ? '' : mailbox },
    })
    assert.deepEqual(opened(box), everywhere())
    assert.doesNotMatch(JSON.stringify(runtimes), /may write/)
    for (const runtime of SANDBOXED)
      assert.match(
        warnings.join('\n'),
        new RegExp(
          `not opened to the sandbox of ${runtime}, because it also holds .*${other.split('/')[1]}.* setup ${runtime} --db FOLDER/mail.db`,
        ),
      )
  }
})

test('an empty folder is not opened if settings or the executable are to go there', (t) => {
  for (const [mailbox, flags] of [
    ['mail.db', []],
    ['.codex/mail.db', []],
    ['.agents/mail.db', []],
    ['data/mail.db', []],
    ['.claude/mail.db', ['--project']],
  ]) {
    const box = scratch(t)
    const cwd = flags.length > 0 ? box.emptyRepository('app') : box.home
    const { warnings } = box.run(
      ['setup', 'claude', '--db', mailbox, ...flags],
      {
        cwd,
        env: {
          XDG_DATA_HOME: path.join(box.home, 'data'),
          LOCALAPPDATA: path.join(box.home, 'data'),
        },
      },
    )
    assert.match(warnings[0], /not opened.*it is to hold/, mailbox)
    assert.equal(
      JSON.parse(fs.readFileSync(path.join(cwd, '.claude/settings.json')))
        .sandbox,
      undefined,
    )
  }
})

test('a folder that has gained another file is reported by doctor, and closed until that is gone', (t) => {
  const box = scratch(t)
  const problems = () =>
    JSON.parse(box.exec(['doctor']).stdout)
      .findings.filter(({ check }) => check === 'setup')
      .map(({ problem }) => problem)
  box.setup(SANDBOXED)
  assert.deepEqual(problems(), [])
  const other = box.write('.agent-mail/notes.txt', '')
  assert.deepEqual(
    problems().map((problem) =>
      /lets sandboxed commands write .* also holds .*notes.txt/.test(problem),
    ),
    SANDBOXED.map(() => true),
  )
  box.setup(SANDBOXED)
  assert.deepEqual(opened(box), everywhere())
  assert.deepEqual(problems(), [])
  fs.rmSync(other)
  box.setup(SANDBOXED)
  assert.deepEqual(opened(box), everywhere(path.dirname(other)))
})

test(
  'a link that was made before setup is resolved, and the real folder is opened',
  POSIX,
  (t) => {
    for (const name of [DEFAULT, 'Documents/mail.db']) {
      const box = scratch(t)
      const [real, env] = [
        replaceWithLink(box, name, 'disk/box.db'),
        { AGENT_MAIL_DB: name === DEFAULT ? '' : name },
      ]
      for (const runtimes of [['claude'], SANDBOXED, SANDBOXED])
        box.setup(runtimes, { env })
      assert.deepEqual(opened(box), everywhere(path.dirname(real)))
      assert.equal(
        box.json('.claude.json').mcpServers['agent-mail'].env.AGENT_MAIL_DB,
        real,
      )
      assert.ok(
        box
          .json('.claude/settings.json')
          .hooks.Stop[0].hooks[0].command.endsWith(` --db ${real}`),
      )
      assert.ok(fs.lstatSync(real).isFile())
    }
  },
)

test(
  "a link at the default mailbox's folder is followed, whenever it was made",
  POSIX,
  (t) => {
    const box = scratch(t)
    box.setup(SANDBOXED)
    fs.renameSync(
      path.join(box.home, '.agent-mail'),
      path.join(box.home, 'disk'),
    )
    box.link('.agent-mail', 'disk')
    box.setup(SANDBOXED)
    assert.deepEqual(opened(box), everywhere(path.join(box.home, 'disk')))
  },
)

test(
  'a link that appears where sandboxes may write is refused, for any runtime and however it is reached',
  POSIX,
  (t) => {
    const box = scratch(t)
    const cwd = box.emptyRepository('app')
    box.setup(['claude'])
    const target = replaceWithLink(box, DEFAULT, 'private/new.db')
    box.link('.agent-mail/inner', '../private')
    box.link('mine.db', DEFAULT)
    const before = box.tree()
    for (const args of [
      ['claude'],
      ['claude', '--dry-run'],
      ['codex'],
      ['pi', '--project'],
      ['claude', '--db', `~/${DEFAULT}`],
      ['codex', '--db', '~/mine.db'],
      ['codex', '--db', '~/.agent-mail/inner/new.db'],
    ]) {
      const error = box.fail(['setup', ...args], 1, { cwd })
      assert.ok(
        /is a link.*sandboxed command may have made it/.test(error) &&
          error.endsWith(`--db ${target}`),
        error,
      )
    }
    assert.deepEqual(box.tree(), before)
    assert.equal(
      box.obey(/If you did, run: (.*)/.exec(box.fail(['setup', 'claude']))[1])
        .status,
      0,
    )
    assert.deepEqual(
      box.json('.claude/settings.json').sandbox.filesystem.allowWrite,
      [path.dirname(target)],
    )
  },
)

test(
  'a link that takes the place of a mailbox is refused, even if it was the user who opened the folder',
  POSIX,
  (t) => {
    const box = scratch(t)
    box.write(
      '.claude/settings.json',
      JSON.stringify({
        sandbox: { filesystem: { allowWrite: [path.join(box.home, 'mail')] } },
      }),
    )
    box.setup(['claude', '--db', 'mail/box.db'])
    replaceWithLink(box, 'mail/box.db', 'private/new.db')
    for (const args of [['claude'], ['codex', '--db', 'mail/box.db']])
      assert.match(box.fail(['setup', ...args]), /box.db is a link/)
  },
)

test('a mailbox that cannot be opened stops setup before any file is changed, and does not stop --remove', (t) => {
  const box = scratch(t)
  box.setup(['claude'])
  box.write(DEFAULT, 'not a database '.repeat(100))
  const before = box.tree()
  assert.match(box.fail(['setup', 'claude', 'codex']), /mail\.db/)
  assert.deepEqual(box.tree(), before)
  box.setup(['claude', '--remove'])
  assert.deepEqual(box.tree(), {})
})
