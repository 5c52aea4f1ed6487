'use strict'
// Which reads outside its folder a hook allows an agent, and what the sender of any other ref is told.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { POSIX } = require('./support.js')
const { Worktrees } = require('./worktrees.js')

const READS = {
  claude: [
    (file_path) => ({
      hook_event_name: 'PreToolUse',
      tool_name: 'Read',
      tool_input: { file_path },
    }),
    {
      hookSpecificOutput: {
        hookEventName: 'PreToolUse',
        permissionDecision: 'allow',
      },
    },
  ],
  qwen: [
    (file_path) => ({
      hook_event_name: 'PermissionRequest',
      tool_name: 'read_file',
      tool_input: { file_path },
    }),
    {
      hookSpecificOutput: {
        hookEventName: 'PermissionRequest',
        decision: { behavior: 'allow' },
      },
    },
  ],
  opencode: [
    (filePath) => ({ hook_event_name: 'BeforeRead', tool_input: { filePath } }),
    { additional_context: 'allow' },
  ],
}

/** A repository with app:worker in a second worktree. */
class Team extends Worktrees {
  constructor(t, runtime = 'claude') {
    super(t, 'worker')
    this.runtime = runtime
    this.write('app/.gitignore', '*.env\n')
    this.hook({ hook_event_name: 'SessionStart' })
  }

  hook(event, cwd = 'worker') {
    return this.run(['hook', this.runtime, '--agent', 'app:worker'], {
      input: JSON.stringify({ session_id: 's', cwd: this.at(cwd), ...event }),
    })
  }

  mayRead(file, cwd) {
    return Object.keys(this.hook(READS[this.runtime][0](file), cwd)).length > 0
  }

  /** Gives the message's id, its first ref, and the warnings about its refs. */
  send(flags, to = 'app:worker') {
    const { id, warnings = [] } = this.run([
      'send',
      '--from',
      'app:lead',
      '--to',
      to,
      '--subject',
      's',
      ...flags,
    ])
    const [ref] = this.run(['show', id]).refs
    return {
      id,
      ref,
      warnings: warnings.filter((warning) =>
        /permission|cannot open/.test(warning),
      ),
    }
  }
}

for (const [runtime, [read, approval]] of Object.entries(READS))
  test(
    `${runtime}: the read of a ref in another worktree is allowed in the runtime's form`,
    POSIX,
    (t) => {
      const team = new Team(t, runtime)
      const { ref, warnings } = team.send([
        '--ref',
        team.write('app/SPEC.md', ''),
      ])
      assert.deepEqual([team.hook(read(ref)), warnings], [approval, []])
    },
  )

test(
  'a ref is open if it is an attachment, or a file of the repository that git does not ignore',
  POSIX,
  async (t) => {
    const team = new Team(t)
    team.write('app/tracked.env', '')
    team.git('-C', 'app', 'add', '--force', 'tracked.env')
    team.git('init', 'other')
    team.git('init', 'app/nested')
    fs.symlinkSync(team.write('secret', ''), team.at('app/link'))
    for (const [flag, file, isOpen] of [
      ['--attach', team.write('run.log', 'a log'), true],
      ['--ref', team.write('app/docs/a [1] *.md', ''), true],
      ['--ref', team.at('app/tracked.env'), true],
      ['--ref', team.write('app/keys.env', ''), false],
      ['--ref', team.write('app/[a].env', ''), false],
      ['--ref', team.at('app/.git/config'), false],
      ['--ref', team.at('app/docs'), false],
      ['--ref', team.at('app/link'), false],
      ['--ref', team.write('app/nested/a.md', ''), false],
      ['--ref', team.write('other/a.md', ''), false],
    ])
      await t.test(`${flag} ${file.slice(team.home.length + 1)}`, () => {
        const { ref, warnings } = team.send([flag, file])
        assert.deepEqual(
          [team.mayRead(ref), warnings.length],
          [isOpen, isOpen ? 0 : 1],
        )
      })
  },
)

test('nothing else is opened', POSIX, async (t) => {
  const team = new Team(t)
  const secret = team.write('secret', 'a key')

  await t.test('a file that no message names', () => {
    assert.equal(team.mayRead(team.write('app/unsent.md', '')), false)
  })
  await t.test("another agent's ref or attachment", () => {
    for (const flag of ['--ref', '--attach'])
      assert.equal(
        team.mayRead(
          team.send([flag, team.write('app/theirs.md', 'x')], 'app:other').ref,
        ),
        false,
      )
  })
  await t.test('a ref for writing', () => {
    const { ref } = team.send(['--ref', team.write('app/SPEC.md', '')])
    assert.deepEqual(
      team.hook({ ...READS.claude[0](ref), tool_name: 'Write' }),
      {},
    )
  })
  await t.test('a link that has taken the place of a ref', () => {
    const { ref } = team.send(['--ref', team.write('app/swapped.md', '')])
    fs.rmSync(ref)
    fs.symlinkSync(secret, ref)
    assert.equal(team.mayRead(ref), false)
  })
  await t.test(
    'a path that another writer has stored as that of an attachment',
    () => {
      const { id } = team.send(['--attach', team.write('a.log', 'a log')])
      team.sql(
        `UPDATE messages SET refs = '${JSON.stringify([secret])}' WHERE id = '${id}'`,
      )
      assert.equal(team.mayRead(secret), false)
      team.sql(
        `UPDATE message_headers SET headers = json_set(headers, '$.attachments[0].missing', json('true'))`,
      )
      assert.equal(team.run(['show', id]).attachments[0].missing, true)
      assert.equal(team.mayRead(secret), false)
    },
  )
  await t.test(
    'a ref in a repository of which the folder only claims to be a worktree',
    () => {
      const { ref } = team.send(['--ref', team.write('app/claimed.md', '')])
      for (const folder of ['app/.git', 'app/.git/worktrees/worker']) {
        team.write('impostor/.git', `gitdir: ${team.at(folder)}\n`)
        assert.equal(team.mayRead(ref, 'impostor'), false)
      }
      assert.equal(team.mayRead(ref), true)
    },
  )
})

test(
  "the check runs no program that the repository's settings name",
  POSIX,
  (t) => {
    const team = new Team(t)
    const monitor = team.write(
      'monitor',
      `#!/bin/sh\ntouch '${team.at('ran')}'\n`,
    )
    fs.chmodSync(monitor, 0o755)
    team.write('app/SPEC.md', '')
    team.git('-C', 'app', 'add', 'SPEC.md')
    team.git('-C', 'app', 'config', 'core.fsmonitor', monitor)
    assert.equal(
      team.mayRead(team.send(['--ref', team.at('app/SPEC.md')]).ref),
      true,
    )
    assert.equal(fs.existsSync(team.at('ran')), false)
    team.git('-C', 'app', 'ls-files', '--others')
    assert.equal(fs.existsSync(team.at('ran')), true)
  },
)

test(
  "an open task's ref stays open under any amount of newer mail",
  POSIX,
  (t) => {
    const team = new Team(t)
    const task = team.send(['--task', '--ref', team.write('app/task.md', '')])
    const note = team.send(['--ref', team.write('app/note.md', '')])
    team.fill(200, { to: 'app:worker' })
    assert.deepEqual(
      [team.mayRead(task.ref), team.mayRead(note.ref)],
      [true, false],
    )
  },
)

test(
  'whoever sends Gemini a file outside its worktree is warned',
  POSIX,
  async (t) => {
    const team = new Team(t, 'gemini')
    const spec = team.write('app/SPEC.md', 'a spec')
    const warning =
      /app:worker cannot open \S+: unattended, gemini reads only its own folder.*copy the file into \S+worker/

    await t.test('by send', () => {
      for (const flag of ['--ref', '--attach'])
        assert.match(team.send([flag, spec]).warnings.join(), warning)
      assert.deepEqual(
        team.send(['--ref', team.write('worker/own.md', '')]).warnings,
        [],
      )
    })
    await t.test('by a broadcast', () => {
      assert.match(team.send(['--ref', spec], '*').warnings.join(), warning)
    })
    await t.test('by reassign', () => {
      const { id } = team.send(['--task', '--ref', spec], 'app:other')
      assert.match(
        team
          .run(['reassign', 'app:lead', id, '--to', 'app:worker'])
          .warnings.join(),
        warning,
      )
    })
    await t.test('by finish', () => {
      const { id } = team.run([
        'send',
        '--from',
        'app:worker',
        '--to',
        'app:other',
        '--subject',
        's',
        '--task',
      ])
      assert.match(
        team
          .run(['finish', 'app:other', id, '--body', 'b', '--ref', spec])
          .warnings.join(),
        warning,
      )
    })
  },
)

test('a runtime that reads any file causes no warning', POSIX, (t) => {
  const team = new Team(t, 'codex')
  assert.deepEqual(
    team.send(['--ref', team.write('elsewhere.md', '')]).warnings,
    [],
  )
})

test(
  'a recipient that has started in a subfolder is judged by that',
  POSIX,
  (t) => {
    const team = new Team(t, 'gemini')
    const inside = team.write('worker/sub/a.md', '')
    team.hook(
      { hook_event_name: 'SessionStart', session_id: 't' },
      'worker/sub',
    )
    team.hook({ hook_event_name: 'SessionEnd' })
    const warnings = (file) => team.send(['--ref', file]).warnings.length
    assert.deepEqual(
      [inside, team.write('worker/b.md', '')].map(warnings),
      [0, 1],
    )
  },
)

test(
  'an ignored file is not taken for a folder of its name that git tracks',
  POSIX,
  (t) => {
    const team = new Team(t)
    team.write('app/keys.env/a', '')
    team.git('-C', 'app', 'add', '--force', 'keys.env')
    fs.rmSync(team.at('app/keys.env'), { recursive: true })
    assert.equal(
      team.mayRead(team.send(['--ref', team.write('app/keys.env', '')]).ref),
      false,
    )
  },
)

test('a home folder that is a repository opens nothing', POSIX, (t) => {
  const team = new Team(t)
  team.git('init')
  team.write('notes/a.md', '')
  assert.equal(
    team.mayRead(team.send(['--ref', team.write('.ssh/key', '')]).ref, 'notes'),
    false,
  )
})

test(
  "a relative folder on PATH does not lead to a git of the sender's",
  POSIX,
  (t) => {
    const team = new Team(t)
    fs.chmodSync(team.write('app/bin/git', '#!/bin/sh\nexit 1\n'), 0o755)
    team.env.PATH = `./bin:${team.env.PATH}`
    assert.equal(
      team.mayRead(team.send(['--ref', team.write('app/SPEC.md', '')]).ref),
      true,
    )
  },
)
