'use strict'
// `work`: where a worker's code stands, as real git repositories show it.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { commitAll, git, repository } = require('./repository-support.js')
const { NOT_WINE, POSIX, Scratch, assertHas, range } = require('./support.js')

const TASK = ['send', '--from', 'a:lead', '--subject', 's', '--task']

/** Finishes a new task in the folder `cwd`, and gives the answer with the outcome's `work`. */
function finishIn(box, cwd, env) {
  const { id } = box.run([...TASK, '--to', 'a:w'])
  const answer = box.run(['finish', 'a:w', id], { cwd, env })
  return { ...answer, work: box.run(['show', answer.reply]).work }
}

/** Makes git compare the file's content, which is when it runs filters. */
const touch = (file) => fs.utimesSync(file, 1000, 1000)

/** Puts a `git` on PATH that never ends. Gives the variables, and a function that lists its process ids. */
function hangingGit(box) {
  const pids = box.write('pids', '')
  const script = `#!/bin/sh\necho $$ >> '${pids}'\nexec sleep 600\n`
  fs.chmodSync(box.write('bin/git', script), 0o755)
  return {
    env: { PATH: `${box.home}/bin:${box.env.PATH}` },
    started: () => fs.readFileSync(pids, 'utf8').split('\n').slice(0, -1),
  }
}

test('work describes the working tree', NOT_WINE, async (t) => {
  const box = new Scratch(t)
  const work = repository(box)
  const { folder } = work
  await t.test('from a subfolder', () => {
    fs.mkdirSync(path.join(folder, 'sub'))
    assert.deepEqual(finishIn(box, path.join(folder, 'sub')).work, work)
  })
  await t.test('of a linked worktree, not the main one', () => {
    const linked = path.join(box.home, 'linked')
    git(box, folder, 'worktree', 'add', '-b', 'side', linked)
    box.write('linked/more', '')
    const commit = commitAll(box, linked)
    assert.deepEqual(finishIn(box, linked).work, {
      folder: linked,
      branch: 'side',
      commit,
      dirty: 0,
    })
  })
  await t.test('with no branch on a detached HEAD', () => {
    git(box, folder, 'checkout', '--detach')
    assertHas(finishIn(box, folder).work, {
      branch: undefined,
      commit: work.commit,
    })
  })
  await t.test('without ignored or merely touched files', () => {
    box.write('app/.git/info/exclude', 'by-repository\n')
    const ignored = box.write('ignored', 'by-user\n')
    git(box, folder, 'config', '--global', 'core.excludesFile', ignored)
    box.write('app/by-repository', '')
    box.write('app/by-user', '')
    touch(path.join(folder, 'kept'))
    assert.equal(finishIn(box, folder).work.dirty, 0)
  })
  await t.test('counting changed, staged and untracked paths', () => {
    git(box, folder, 'config', 'status.showUntrackedFiles', 'no')
    for (const name of ['kept', 'staged', 'sub/one', 'sub/two'])
      box.write(`app/${name}`, name)
    git(box, folder, 'add', 'staged')
    assert.equal(finishIn(box, folder).work.dirty, 4)
  })
  await t.test('with a split index', () => {
    git(box, folder, 'update-index', '--split-index')
    assert.equal(finishIn(box, folder).work.dirty, 4)
  })
})

test('work reads a repository with SHA-256 names', NOT_WINE, (t) => {
  const box = new Scratch(t)
  const work = repository(box, 'app', '--object-format=sha256')
  assert.deepEqual(finishIn(box, work.folder).work, work)
})

test('dirty is right when the paths take over 1 MiB', POSIX, (t) => {
  const box = new Scratch(t)
  const { folder } = repository(box)
  const deep = range(3).map(() => 'x'.repeat(250))
  for (const at of range(1500)) box.write(`app/${deep.join('/')}/${at}`, '')
  assert.equal(finishIn(box, folder).work.dirty, 1500)
})

test('the outcome stands without work', NOT_WINE, async (t) => {
  const box = new Scratch(t)
  const assertBare = (answer, cause) =>
    assertHas(answer, {
      state: 'done',
      work: undefined,
      warnings: cause && [
        `The outcome was sent, but names no commit: ${cause}.`,
      ],
    })
  const { folder } = repository(box)
  await t.test('outside a working tree', () =>
    assertBare(finishIn(box, box.home)),
  )
  await t.test('before the first commit', () =>
    assertBare(
      finishIn(box, box.emptyRepository('new')),
      'the repository has none yet',
    ),
  )
  await t.test('where git is not installed', () =>
    assertBare(finishIn(box, folder, { PATH: box.home }), 'git cannot be run'),
  )
  await t.test('when git hangs, and git is ended', POSIX, () => {
    const { env, started } = hangingGit(box)
    assertBare(finishIn(box, folder, env), 'git took over two seconds')
    assert.throws(() => process.kill(Number(started()[0]), 0), /ESRCH/)
  })
})

test('reading work runs nothing that settings name', POSIX, async (t) => {
  const filtering = (box, folder, ...config) => {
    fs.writeFileSync(`${folder}/.git/info/attributes`, '* filter=x\n')
    git(box, folder, 'config', ...config)
  }
  const plants = {
    'a hook': (box, folder, program) =>
      fs.copyFileSync(program, `${folder}/.git/hooks/post-index-change`),
    'a monitor': (box, folder, program) =>
      git(box, folder, 'config', 'core.fsmonitor', program),
    'a clean filter': (box, folder, program) =>
      filtering(box, folder, 'filter.x.clean', program),
    'a process filter': (box, folder, program) =>
      filtering(box, folder, 'filter.x.process', program),
    "a filter of the user's": (box, folder, program) =>
      filtering(box, folder, '--global', 'filter.x.clean', program),
    'a filter in an included file': (box, folder, program) => {
      const file = box.write('included', `[filter "x"]\nclean = ${program}\n`)
      filtering(box, folder, 'includeIf.onbranch:main.path', file)
    },
    'a filter in a submodule': (box, folder, program) => {
      const inner = repository(box, 'app/inner').folder
      git(box, folder, 'submodule', 'add', './inner', 'inner')
      commitAll(box, folder)
      filtering(box, inner, 'filter.x.clean', program)
      touch(`${inner}/kept`)
    },
  }
  for (const [name, plant] of Object.entries(plants))
    await t.test(name, (subtest) => {
      const box = new Scratch(subtest)
      const { folder } = repository(box)
      const ran = path.join(box.home, 'ran')
      const program = box.write('program', `#!/bin/sh\n: > '${ran}'\nexit 1\n`)
      fs.chmodSync(program, 0o755)
      plant(box, folder, program)
      touch(`${folder}/kept`)
      const files = () =>
        fs
          .readdirSync(folder, { recursive: true })
          .map((file) => [file, fs.statSync(path.join(folder, file)).mtimeMs])
      const before = files()
      assert.equal(finishIn(box, folder).work.dirty, 0)
      assert.equal(fs.existsSync(ran), false)
      assert.deepEqual(files(), before)
      assert.deepEqual(fs.readdirSync(`${box.home}/.config/agent-mail`), [])
      box.exec(['status'], { file: 'git', cwd: folder })
      assert.ok(fs.existsSync(ran), 'a plain git status runs it')
    })
})

test('dirty counts the changes in a submodule', NOT_WINE, (t) => {
  const box = new Scratch(t)
  const { folder } = repository(box)
  repository(box, 'app/inner')
  git(box, folder, 'submodule', 'add', './inner', 'inner')
  commitAll(box, folder)
  box.write('app/inner/kept', 'changed')
  assert.equal(finishIn(box, folder).work.dirty, 1)
})

test('--text spells out what a terminal would obey in work', POSIX, (t) => {
  const box = new Scratch(t)
  const { folder, commit } = repository(box, 'a\x1b[2J')
  const { reply } = finishIn(box, folder)
  const { stdout } = box.exec(['show', reply, '--text'])
  const line = `Work: ${commit.slice(0, 8)} on main in ${box.home}/a\\x1b[2J\n`
  assert.ok(stdout.includes(line), stdout)
})

/** Starts a conversation of `agent` in `cwd`, and gives a function that runs more of its hooks. */
function converse(box, agent, cwd) {
  const hook = (event, env) =>
    box.exec(['hook', 'claude'], {
      cwd,
      env: { AGENT_MAIL_AGENT: agent, CLAUDE_PID: `${process.pid}`, ...env },
      input: JSON.stringify({ hook_event_name: event, session_id: agent, cwd }),
    })
  hook('SessionStart')
  return hook
}

/** This raises no notice itself. */
function lastMessage(box) {
  const [{ id }] = box.sql('SELECT id FROM messages ORDER BY seq DESC LIMIT 1')
  return box.run(['show', id])
}

test("a notice of a stall has the recipient's work", NOT_WINE, async (t) => {
  const looks = {
    read: (box) => box.run(['read', 'a:lead']).messages[0],
    claim: (box) => box.run(['claim', 'a:lead']).delivery.message,
    start(box, hook) {
      hook('SessionStart')
      return lastMessage(box)
    },
    hook(box, hook) {
      hook('UserPromptSubmit')
      return lastMessage(box)
    },
  }
  const stalls = { gone: 'SessionEnd', quiet: 'Stop' }
  for (const [notice, event] of Object.entries(stalls))
    for (const [command, look] of Object.entries(looks))
      await t.test(`${notice}, raised by ${command}`, (subtest) => {
        const box = new Scratch(subtest)
        const work = repository(box)
        const hook = converse(box, 'a:lead', box.home)
        converse(box, 'a:w', work.folder)(event)
        box.run([...TASK, '--to', 'a:w'])
        box.write('app/half-done', '')
        box.pass(31)
        const message = look(box, hook)
        assertHas(message, { notice, work: { ...work, dirty: 1 } })
        assert.ok(!message.body.includes(work.folder))
      })
})

test('the notice of a retirement has work', NOT_WINE, (t) => {
  const box = new Scratch(t)
  const work = repository(box)
  converse(box, 'a:w', work.folder)
  box.run([...TASK, '--to', 'a:w'])
  box.run(['retire', 'a:w'])
  assertHas(lastMessage(box), { notice: 'gone', work })
})

test('many notices ask a hanging git once for each folder', POSIX, (t) => {
  const box = new Scratch(t)
  const workers = ['a:w', 'a:x']
  for (const agent of workers)
    converse(box, agent, repository(box, agent).folder)('SessionEnd')
  for (const to of workers) box.fill(30, { from: 'a:lead', to, task: true })
  box.pass(2)
  const { env, started } = hangingGit(box)
  box.run(['tasks'], { env })
  assert.equal(box.status('a:lead').unread, 60)
  assert.ok([1, 2].includes(started().length), `${started()}`)
})

test('git is asked while no lock is held', POSIX, (t) => {
  const box = new Scratch(t)
  const { folder } = repository(box)
  const write = `'${box.exe}' send --from a:git --to a:log --subject s >/dev/null`
  fs.chmodSync(box.write('bin/git', `#!/bin/sh\n${write}\nexit 2\n`), 0o755)
  const env = { PATH: `${box.home}/bin:${box.env.PATH}` }
  finishIn(box, folder, env)
  assert.equal(box.status('a:log').unread, 1)
  converse(box, 'a:x', folder)('SessionEnd')
  box.run([...TASK, '--to', 'a:x'])
  box.pass(2)
  box.run(['claim', 'a:lead'], { env })
  assert.equal(box.status('a:log').unread, 2)
})

test(
  'mail_finish names the commit in another worktree, and looks into no other repository',
  NOT_WINE,
  async (t) => {
    const box = new Scratch(t)
    const { folder } = repository(box)
    const side = path.join(box.home, 'side')
    git(box, folder, 'worktree', 'add', '-b', 'side', side)
    const commit = commitAll(box, side)
    const { id } = box.run([...TASK, '--to', 'a:b'])
    const tools = await connect(box, { cwd: folder })
    const cwd = repository(box, 'secret').folder
    assert.match(
      await tools.fail('finish', { id, cwd }),
      /cwd must be a folder within yours/,
    )
    const { reply } = await tools.run('finish', { id, cwd: '../side' })
    assertHas(box.run(['show', reply]).work, {
      folder: side,
      branch: 'side',
      commit,
    })
  },
)

test("a project does not learn of another's work", NOT_WINE, async (t) => {
  await t.test(
    'by waiting for a task that has been reassigned there',
    (subtest) => {
      const box = new Scratch(subtest)
      const mail = box.open()
      const first = mail.send({
        from: 'b:lead',
        to: 'a:w',
        subject: 's',
        task: true,
      })
      const { id } = mail.reassign('b:lead', first.id, { to: 'b:w' })
      const { reply } = mail.finish('b:w', id, { cwd: repository(box).folder })
      assert.ok(mail.show(reply).work)
      assert.deepEqual(
        box.run([...TASK, '--to', 'a:w', '--after', first.id]).after,
        [{ id, reply }],
      )
    },
  )
  await t.test('by giving a task that nobody takes up', (subtest) => {
    const box = new Scratch(subtest)
    converse(box, 'b:w', repository(box).folder)('SessionEnd')
    box.run([...TASK, '--to', 'b:w'])
    box.pass(2)
    assertHas(box.run(['read', 'a:lead']).messages[0], {
      notice: 'gone',
      work: undefined,
    })
  })
})

test(
  'a task says how far the tasks before it, and its former worker, had come',
  NOT_WINE,
  (t) => {
    const box = new Scratch(t)
    const work = repository(box)
    converse(box, 'a:w', work.folder)
    const first = box.run([...TASK, '--to', 'a:w'])
    box.run([...TASK, '--to', 'a:y', '--after', first.id])
    box.run(['read', 'a:w'])
    box.write('app/half-done', '')
    const { id, reassigned_from } = box.run([
      'reassign',
      'a:lead',
      first.id,
      '--to',
      'a:x',
    ])
    assert.deepEqual(reassigned_from, {
      id: first.id,
      agent: 'a:w',
      work: { ...work, dirty: 1 },
    })
    const done = { ...work, commit: commitAll(box, work.folder) }
    const { reply } = box.run(['finish', 'a:x', id], { cwd: work.folder })
    assert.deepEqual(box.run(['read', 'a:y']).messages[0].after, [
      { id, reply, work: done },
    ])
    assertHas(box.run(['tasks', '--to', 'a:x', '--all'])[0], {
      reply,
      work: done,
    })
  },
)
