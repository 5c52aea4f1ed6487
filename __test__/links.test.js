'use strict'
// A sandboxed agent can write the mailbox's folder. Hooks and the MCP server run outside the sandbox, and follow no link there.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { POSIX, SEND, Scratch } = require('./support.js')

const hook = (box, hook_event_name, ...flags) =>
  box.exec(['hook', 'claude', '--agent', 'a:b', ...flags], {
    input: JSON.stringify({ hook_event_name, session_id: 's1', cwd: box.home }),
  })

/** A folder out of the sandbox's reach. Its time is set back, so that even a file that comes and goes shows. */
function outsideFolder(box) {
  const folder = path.join(box.home, 'outside')
  fs.mkdirSync(folder)
  fs.utimesSync(folder, 0, 0)
  return {
    folder,
    assertUntouched: () =>
      assert.deepEqual(
        [fs.readdirSync(folder), fs.statSync(folder).mtimeMs],
        [[], 0],
      ),
  }
}

test(
  'hooks and the server create nothing where a link in the place of the mailbox leads',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const { folder, assertUntouched } = outsideFolder(box)
    fs.symlinkSync(path.join(folder, 'new.db'), box.path)
    assert.match(
      hook(box, 'SessionStart').stdout,
      /is not working.*symbolic link.*set AGENT_MAIL_DB to the file itself/,
    )
    assert.match(
      await (await connect(box)).fail('send', { to: 'a:a', subject: 's' }),
      /symbolic link/,
    )
    assertUntouched()
  },
)

test(
  'hooks and the server read no other mailbox through such a link, though a command does',
  POSIX,
  async (t) => {
    const [box, other] = [new Scratch(t), new Scratch(t)]
    other.fill(1)
    fs.symlinkSync(other.path, box.path)
    assert.equal(hook(box, 'PostToolUse').stdout, '{}\n')
    assert.match(
      await (await connect(box, { name: 'claude-code' })).fail('search'),
      /symbolic link/,
    )
    assert.equal(box.run(['read', 'a:b']).count, 1)
  },
)

test(
  'a running server does not follow a link that replaces the mailbox',
  POSIX,
  async (t) => {
    const [box, other] = [new Scratch(t), new Scratch(t)]
    other.fill(1)
    const mcp = await connect(box)
    await mcp.run('search')
    fs.rmSync(box.path)
    fs.symlinkSync(other.path, box.path)
    assert.match(await mcp.fail('search'), /symbolic link/)
  },
)

test(
  "a link among the folders above the mailbox is the person's, and is followed",
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    box.fill(1)
    fs.symlinkSync(box.home, path.join(box.home, 'linked'))
    const mcp = await connect(box, {
      env: { AGENT_MAIL_DB: path.join(box.home, 'linked/mail.db') },
    })
    assert.equal((await mcp.run('read')).count, 1)
  },
)

for (const name of ['mail.db-wake', 'mail.db-wake/a.b', 'mail.db-files']) {
  test(
    `a link in the place of ${name} is not followed, and mail still arrives`,
    POSIX,
    async (t) => {
      const box = new Scratch(t)
      const { folder, assertUntouched } = outsideFolder(box)
      fs.mkdirSync(path.dirname(path.join(box.home, name)), { recursive: true })
      fs.symlinkSync(folder, path.join(box.home, name))
      const mcp = await connect(box, { name: 'claude-code' })
      await mcp.listTools()
      const waiting = mcp.run('wait')
      await box.armed('a:b')
      box.run([...SEND, '--attach', box.write('notes.txt', 'notes')])
      assert.equal((await waiting).count, 1)
      assert.equal((await mcp.run('read')).count, 1)
      assertUntouched()
    },
  )
}

test('a ring removes no pipe where a link leads', POSIX, (t) => {
  const box = new Scratch(t)
  box.shell(
    'mkdir -p outside/a.b && mkfifo outside/x.bell outside/a.b/x.bell && ln -s outside mail.db-wake',
  )
  for (const to of ['a:b', '*']) box.run(SEND.with(4, to))
  assert.deepEqual(
    fs
      .readdirSync(path.join(box.home, 'outside'), { recursive: true })
      .toSorted(),
    ['a.b', 'a.b/x.bell', 'x.bell'],
  )
})

for (const suffix of ['-wal', '-shm', '-journal']) {
  test(
    `a link in the place of mail.db${suffix} is not followed`,
    POSIX,
    (t) => {
      const box = new Scratch(t)
      box.fill(1)
      const { folder, assertUntouched } = outsideFolder(box)
      fs.symlinkSync(path.join(folder, 'new'), box.path + suffix)
      hook(box, 'SessionStart')
      assertUntouched()
    },
  )
}

test(
  "doctor reports a link in the place of a runtime's mailbox, and --fix does not follow it",
  POSIX,
  (t) => {
    const box = new Scratch(t)
    box.run(['setup', 'claude'])
    const target = box.write('outside/empty', '')
    fs.rmSync(box.path)
    fs.symlinkSync(target, box.path)
    const { ok, findings } = JSON.parse(box.exec(['doctor', '--fix']).stdout)
    assert.equal(ok, false)
    assert.equal(findings[0].check, 'link')
    assert.equal(fs.statSync(target).size, 0)
  },
)
