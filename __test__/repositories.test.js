'use strict'
// What counts as a repository, which branch it is on, and where its submodules belong. Git itself is the judge.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { POSIX, range } = require('./support.js')
const { Worktrees } = require('./worktrees.js')

const askGit = (box, folder, ...args) =>
  box.exec(['-C', folder, ...args], { file: 'git' }).stdout.trim()

const reserve = (box, agent, folder, file) =>
  box.exec(['reserve', agent, file], { cwd: box.at(folder) })

/** The row of an agent whose conversation began in `folder`. */
function rowOf(box, folder) {
  const agent = `a:${path.basename(folder)}`
  box.run(['hook', 'claude', '--agent', agent], {
    input: JSON.stringify({
      hook_event_name: 'SessionStart',
      session_id: agent,
      cwd: box.at(folder),
    }),
  })
  return box.run(['who', '--agent', agent])[0]
}

test('a .git makes a repository only if git agrees', POSIX, async (t) => {
  const box = new Worktrees(t)
  const changes = {
    whole: 'true',
    empty: 'rm -r .git && mkdir .git',
    'no-objects': 'rm -r .git/objects',
    'no-refs': 'rm -r .git/refs',
    'empty-head': ': > .git/HEAD',
    'stray-head': 'echo ref: elsewhere > .git/HEAD',
    detached: `echo ${'a'.repeat(40)} > .git/HEAD`,
    'linked-head': 'ln -sf refs/heads/main .git/HEAD',
    pipe: 'rm -r .git && mkfifo .git',
  }
  for (const [name, change] of Object.entries(changes))
    await t.test(name, () => {
      const folder = `app/${name}`
      box.git('init', folder)
      assert.equal(box.shell(`cd ${folder} && ${change}`).status, 0)
      assert.equal(
        rowOf(box, folder).folder,
        askGit(box, folder, 'rev-parse', '--show-toplevel'),
      )
    })
})

for (const [kind, make] of Object.entries({
  folder: (file) => fs.mkdirSync(file),
  file: (file) => fs.writeFileSync(file, ''),
}))
  test(`an empty .git ${kind} does not hide a path from other worktrees`, (t) => {
    const box = new Worktrees(t, 'feature')
    box.write('app/web/a.ts', '')
    make(box.at('app/web/.git'))
    assert.equal(reserve(box, 'a:b', 'app/web', 'a.ts').status, 0)
    assert.equal(reserve(box, 'a:c', 'feature', 'web/a.ts').status, 75)
  })

test('a worktree whose git folder is hidden or masked keeps its repository', (t) => {
  const box = new Worktrees(t, 'hidden', 'masked')
  fs.rmSync(box.at('app/.git/worktrees'), { recursive: true })
  fs.mkdirSync(box.at('app/.git/worktrees/masked'), { recursive: true })
  reserve(box, 'a:b', 'app', 'src')
  for (const tree of ['hidden', 'masked'])
    assert.equal(reserve(box, 'a:c', tree, 'src/a.ts').status, 75, tree)
})

for (const [title, flags, settings] of [
  ['SHA-1', [], []],
  ['SHA-256', ['--object-format=sha256'], []],
  ['small blocks', [], ['-c', 'reftable.blockSize=300']],
  ['large blocks', [], ['-c', 'reftable.blockSize=1000000']],
])
  test(
    `who has the branch of a reftable repository with ${title}`,
    POSIX,
    async (t) => {
      const box = new Worktrees(t)
      const init = [
        'init',
        '--ref-format=reftable',
        '-b',
        'first',
        ...flags,
        'shop',
      ]
      if (box.exec(init, { file: 'git' }).status !== 0)
        return t.skip('git is older than 2.45')
      const git = (...args) => box.git(...settings, '-C', 'shop', ...args)
      const step = (name, folder, branch, change) =>
        t.test(name, () => {
          change?.()
          assert.equal(rowOf(box, folder).branch, branch)
        })
      await step('before a commit', 'shop', 'first')
      await step('after a commit', 'shop', 'first', () =>
        git('commit', '--allow-empty', '-m', 'a'),
      )
      await step('in a linked worktree', 'tree', 'fix/é', () =>
        git('worktree', 'add', '../tree', '-b', 'fix/é'),
      )
      await step(
        'among many refs, some of which sort before HEAD',
        'shop',
        'first',
        () => {
          const names = [
            ...[...'ABCDEFG'].flatMap((letter) => [
              `${letter}_HEAD`,
              `${letter}${letter}_HEAD`,
            ]),
            ...range(4000).map((at) => `refs/tags/${at}`),
          ]
          const input = names.map((name) => `create ${name} HEAD\n`).join('')
          const { status, stderr } = box.exec(
            [...settings, '-C', 'shop', 'update-ref', '--stdin'],
            { file: 'git', input },
          )
          assert.equal(status, 0, stderr)
          git('pack-refs')
        },
      )
      await step('after a switch', 'shop', 'second', () =>
        git('switch', '-c', 'second'),
      )
      await step('detached', 'shop', undefined, () => git('switch', '--detach'))
      await step('with its newest table cut short', 'shop', undefined, () => {
        git('switch', 'second')
        const folder = box.at('shop/.git/reftable')
        const tables = fs.readFileSync(path.join(folder, 'tables.list'), 'utf8')
        fs.truncateSync(path.join(folder, tables.trim().split('\n').at(-1)), 34)
      })
    },
  )

test(
  'a submodule is a part of each worktree of its superproject',
  POSIX,
  async (t) => {
    const box = new Worktrees(t)
    const git = (folder, ...args) =>
      box.git('-c', 'protocol.file.allow=always', '-C', folder, ...args)
    const commit = (folder) => git(folder, 'commit', '--allow-empty', '-m', 'a')
    for (const name of ['inner', 'lib']) box.git('init', name)
    commit('inner')
    git('lib', 'submodule', 'add', box.at('inner'), 'inner')
    commit('lib')
    git(
      'app',
      'submodule',
      'add',
      '--name',
      'renamed',
      box.at('lib'),
      'vendor/my lib',
    )
    // A clone that is added where it stands keeps its own .git folder.
    git('app', 'clone', box.at('inner'), 'vendor/adopted')
    git('app', 'submodule', 'add', box.at('inner'), 'vendor/adopted')
    commit('app')
    for (const tree of ['feature', 'bare'])
      git('app', 'worktree', 'add', box.at(tree))
    for (const tree of ['app', 'feature']) {
      git(tree, 'submodule', 'update', '--init', '--recursive')
      git(tree, 'clone', box.at('inner'), 'vendor/clone')
    }
    git('app/vendor/my lib', 'worktree', 'add', box.at('lib-tree'))

    for (const [held, wanted, status] of [
      ['app/vendor', 'feature/vendor/my lib/a.c', 75],
      ['app/vendor', 'feature/vendor/my lib/inner/a.c', 75],
      ['app/vendor/my lib', 'feature/vendor', 75],
      ['app/vendor/my lib/a.c', 'feature/vendor/my lib/a.c', 75],
      ['app/vendor/my lib/a.c', 'bare/vendor/my lib/a.c', 75],
      ['app/vendor/my lib/a.c', 'lib-tree/a.c', 75],
      ['app/vendor/adopted/a.c', 'feature/vendor/adopted/a.c', 75],
      ['app/vendor/my lib/a.c', 'feature/vendor/my lib/b.c', 0],
      ['app/vendor/my lib/a.c', 'app/a.c', 0],
      ['app/vendor/my lib/a.c', 'lib/a.c', 0],
      ['app/vendor/clone/a.c', 'feature/vendor/clone/a.c', 0],
    ])
      await t.test(`${held} ${status ? 'meets' : 'leaves'} ${wanted}`, () => {
        for (const agent of ['a:b', 'a:c'])
          box.run(['unreserve', agent, '--all'])
        box.run(['reserve', 'a:b', held])
        assert.equal(reserve(box, 'a:c', '.', wanted).status, status)
      })
    await t.test(
      'its paths are shown from the top of the superproject, however .gitmodules was saved',
      () => {
        const list = fs.readFileSync(box.at('app/.gitmodules'), 'utf8')
        box.write('app/.gitmodules', `\uFEFF${list.replaceAll('\n', '\r\n')}`)
        const { stdout } = reserve(box, 'a:b', 'app/vendor/my lib', 'inner/z.c')
        assert.deepEqual(JSON.parse(stdout).paths, ['vendor/my lib/inner/z.c'])
      },
    )
  },
)
