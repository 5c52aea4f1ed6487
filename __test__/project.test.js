'use strict'

const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { NOT_WINE, POSIX, Scratch, range } = require('./support.js')

const SUFFIXED = /^api-[0-9a-f]{6}$/
const projectIn = (reply) =>
  /\b([a-z0-9-]+):claude\b/.exec(JSON.stringify(reply))[1]

/** A scratch home in which paths are relative to the home. */
class Disk extends Scratch {
  at(folder) {
    return path.join(this.home, folder)
  }

  git(...args) {
    const settings = [
      'user.name=t',
      'user.email=t@example.com',
      'protocol.file.allow=always',
    ].flatMap((setting) => ['-c', setting])
    const { status, stderr } = this.exec([...settings, ...args], {
      file: 'git',
    })
    assert.equal(status, 0, stderr)
  }

  /** A repository with one commit. The remote is only written down, and never contacted. */
  init(folder, remote, ...flags) {
    this.git('init', ...flags, folder)
    this.git('-C', folder, 'commit', '--allow-empty', '-m', 'first')
    if (remote) this.git('-C', folder, 'remote', 'add', 'origin', remote)
    return folder
  }

  worktree(repository, folder) {
    this.git('-C', repository, 'worktree', 'add', '--detach', this.at(folder))
    return folder
  }

  event(folder, name = 'SessionStart') {
    fs.mkdirSync(this.at(folder), { recursive: true })
    return JSON.stringify({
      hook_event_name: name,
      session_id: randomUUID(),
      cwd: this.at(folder),
    })
  }

  /** With no PATH, the hook could not run git if it tried. */
  project(folder) {
    return projectIn(
      this.run(['hook', 'claude'], {
        input: this.event(folder),
        env: { PATH: '' },
      }),
    )
  }

  projects(...folders) {
    return folders.map((folder) => this.project(folder))
  }
}

test(
  'the projects of different repositories and folders',
  NOT_WINE,
  async (t) => {
    const box = new Disk(t)
    const long = 'x'.repeat(70)
    const folders = [
      ...['work/api', 'oss/api', '商店', '日記', 'My_App', 'my-app'].map(
        (folder) => box.init(folder),
      ),
      'plain/api',
      `${long}1`,
      `${long}2`,
    ]
    const projects = box.projects(...folders)
    await t.test('are named after the first to ask', () => {
      assert.equal(projects[0], 'api')
      assert.equal(projects[2], 'project')
      assert.equal(projects[4], 'my-app')
      assert.deepEqual(projects[7], 'x'.repeat(60))
    })
    await t.test('differ, by a suffix if need be', () => {
      assert.match(projects[1], SUFFIXED)
      assert.equal(new Set(projects).size, folders.length)
    })
    await t.test('are stable', () => {
      assert.deepEqual(
        box.projects(...folders.toReversed()),
        projects.toReversed(),
      )
    })
  },
)

test(
  'clones of one remote share a project however it is spelt, and no credential is stored',
  NOT_WINE,
  (t) => {
    const box = new Disk(t)
    box.write('.gitconfig', '[url "git@example.com:"]\n\tinsteadOf = ex:\n')
    const spellings = [
      'https://example.com/org/api.git',
      'git@example.com:org/api.git',
      'ssh://git@ssh.example.com:443/Org/API',
      'https://me:hunter2@EXAMPLE.com/org/api.git/',
      'https://example.com/org/%61pi?token=hunter2',
      'ex:org/api',
    ]
    for (const [at, url] of spellings.entries())
      assert.equal(
        box.project(box.init(at ? `copy-${at}` : 'api', url)),
        'api',
        url,
      )
    const others = [
      'https://example.com/other/api',
      'https://example.org/org/api',
    ].map((url, at) => box.project(box.init(`${at}/api`, url)))
    assert.equal(new Set(['api', ...others]).size, 3)
    box.git('clone', '0/api', 'local')
    assert.equal(box.project('local'), others[0])
    assert.ok(!fs.readFileSync(box.path).includes('hunter2'))
  },
)

test("git's configuration is read as git reads it", NOT_WINE, (t) => {
  const box = new Disk(t)
  const url = 'https://example.com/org/api'
  box.project(box.init('api', url))
  box.write(
    'included',
    `[remote "origin"]\nurl = ${url}\n[include]\npath = included`,
  )
  const configurations = [
    `\ufeff[remote "origin"]\r\n\turl = ${url}\r\n`,
    `[REMOTE "origin"] URL="${url}" ; a comment`,
    `[remote.origin]\n# url = https://example.com/old\nprune\nurl = https://example.com/\\\norg/api # a comment\nurl = https://example.com/mirror`,
    `[remote "fork"]\nurl = https://example.com/me/api\n[remote "origin"]\npushurl = nowhere\nurl = ${url}`,
    `[remote "up]stream"]\nurl = ${url}`,
    '[include]\npath = ../../included',
  ]
  for (const [at, text] of configurations.entries()) {
    box.emptyRepository(`copy-${at}`)
    box.write(`copy-${at}/.git/config`, text)
    assert.equal(box.project(`copy-${at}`), 'api', text)
  }
  box.emptyRepository('broken')
  box.write('broken/.git/config', Buffer.from('[remote "\xff\0\\', 'latin1'))
  assert.equal(box.project('broken'), 'broken')
})

test(
  'a clone whose folder name is already in use as a project keeps it',
  NOT_WINE,
  (t) => {
    const box = new Disk(t)
    box.run([
      'send',
      '--from',
      'api-2:claude',
      '--to',
      'api:claude',
      '--subject',
      's',
    ])
    const folders = ['api', 'api-2', 'api-3'].map((folder) =>
      box.init(folder, 'https://example.com/api'),
    )
    assert.deepEqual(box.projects(...folders), ['api', 'api-2', 'api'])
  },
)

test(
  'a project survives git init, a new remote, a renamed remote and a new clone',
  NOT_WINE,
  (t) => {
    const box = new Disk(t)
    const before = box.projects('work/api', 'oss/api')
    const check = () =>
      assert.deepEqual(box.projects('oss/api', 'work/api').toReversed(), before)
    for (const folder of ['work/api', 'oss/api']) box.init(folder)
    check()
    for (const folder of ['work/api', 'oss/api'])
      box.git(
        '-C',
        folder,
        'remote',
        'add',
        'origin',
        `https://example.com/${folder}`,
      )
    check()
    box.git(
      '-C',
      'oss/api',
      'remote',
      'set-url',
      'origin',
      'https://example.com/renamed',
    )
    check()
    fs.rmSync(box.at('oss/api'), { recursive: true })
    box.init('oss/api', 'git@example.com:renamed.git')
    check()
    fs.rmSync(box.at('oss/api'), { recursive: true })
    assert.equal(
      box.project(box.init('elsewhere', 'git@example.com:renamed.git')),
      before[1],
    )
  },
)

test(
  'a project follows a move, and is not left to another repository at the old path',
  POSIX,
  (t) => {
    const box = new Disk(t)
    if (!fs.statSync(box.home).birthtimeMs)
      return t.skip('the file system has no times of creation')
    box.projects(box.init('api'), box.init('web', 'https://example.com/web'))
    fs.renameSync(box.at('api'), box.at('moved'))
    assert.equal(box.project('moved'), 'api')
    assert.match(box.project(box.init('api')), SUFFIXED)
    fs.rmSync(box.at('web'), { recursive: true })
    assert.match(
      box.project(box.init('web', 'https://example.com/other')),
      /^web-/,
    )
  },
)

test(
  'copies of a template part when they get remotes of their own',
  NOT_WINE,
  (t) => {
    const box = new Disk(t)
    const folders = ['shop', 'blog'].map((folder) =>
      box.init(folder, 'https://example.com/template'),
    )
    assert.deepEqual(box.projects(...folders), ['shop', 'shop'])
    for (const folder of folders)
      box.git(
        '-C',
        folder,
        'remote',
        'set-url',
        'origin',
        `https://example.com/${folder}`,
      )
    assert.deepEqual(box.projects(...folders), ['shop', 'blog'])
  },
)

/** Each makes a repository named app, and gives folders that belong to it. */
const LAYOUTS = {
  'a separate git folder': (box) => [
    box.init('app', null, '--separate-git-dir', box.at('store.git')),
    box.worktree('app', 'tree'),
  ],
  'a bare repository': (box) => {
    box.git('clone', '--bare', box.init('source'), 'app.git')
    box.git('-C', 'app.git', 'remote', 'remove', 'origin')
    return [
      box.worktree('app.git', 'one'),
      box.worktree('app.git', 'two'),
      'app.git',
    ]
  },
  '.bare': (box) => {
    box.git('clone', '--bare', box.init('source'), 'app/.bare')
    box.write('app/.git', 'gitdir: ./.bare\n')
    box.git('-C', 'app', 'remote', 'remove', 'origin')
    return [box.worktree('app', 'app/main'), 'app', box.worktree('app', 'tree')]
  },
  'a submodule': (box) => {
    box.git(
      '-C',
      box.init('outer'),
      'submodule',
      'add',
      box.at(box.init('source')),
      'libs/app',
    )
    box.git('-C', 'outer/libs/app', 'remote', 'remove', 'origin')
    assert.equal(box.project('outer/libs'), 'outer')
    return ['outer/libs/app', box.worktree('outer/libs/app', 'tree')]
  },
  'a relative gitdir': (box) => {
    fs.rmSync(box.at(`${box.worktree(box.init('app'), 'tree')}/.git`))
    box.write('tree/.git', 'gitdir: ../app/.git/worktrees/tree\r\n')
    return ['tree/deep/down', 'app', 'app/.git/refs']
  },
  links: (box) => {
    fs.renameSync(box.at(`${box.init('app')}/.git`), box.at('store'))
    fs.symlinkSync(box.at('store'), box.at('app/.git'), 'junction')
    fs.symlinkSync(box.at('app'), box.at('link'), 'junction')
    return ['link', 'app', box.worktree('link', 'tree')]
  },
  'a worktree whose repository is out of sight': (box) => {
    box.worktree(box.init('app', 'https://example.com/app'), 'tree')
    box.project('app')
    fs.renameSync(box.at('app'), box.at('hidden'))
    return ['tree']
  },
}

for (const [layout, make] of Object.entries(LAYOUTS)) {
  test(
    `every working tree has its repository's project: ${layout}`,
    NOT_WINE,
    (t) => {
      const box = new Disk(t)
      const folders = make(box)
      assert.deepEqual(
        box.projects(...folders),
        folders.map(() => 'app'),
      )
    },
  )
}

test(
  '16 processes that meet four repositories at once agree',
  NOT_WINE,
  async (t) => {
    const box = new Disk(t)
    const folders = range(4).map((at) => box.init(`${at}/api`))
    const hooks = range(16).map(() => box.start(['hook', 'claude']))
    for (const [at, hook] of hooks.entries())
      hook.stdin.end(box.event(folders[at % 4]))
    const answers = (await Promise.all(hooks.map((hook) => hook.answer()))).map(
      projectIn,
    )
    const projects = box.projects(...folders)
    assert.deepEqual(
      answers,
      range(16).map((at) => projects[at % 4]),
    )
    assert.ok(
      new Set(projects).size === 4 && projects.includes('api'),
      `${projects}`,
    )
  },
)

test(
  'only the start creates the mailbox, and a known repository needs no lock',
  NOT_WINE,
  async (t) => {
    const box = new Disk(t)
    const afterTool = () =>
      box.exec(['hook', 'claude'], { input: box.event('api', 'PostToolUse') })
    box.init('api', 'https://example.com/api')
    assert.equal(afterTool().stdout, '{}\n')
    assert.equal(fs.existsSync(box.path), false)
    box.project('api')
    const unlock = await box.lock()
    const { stdout, stderr } = afterTool()
    await unlock()
    assert.deepEqual({ stdout, stderr }, { stdout: '{}\n', stderr: '' })
  },
)

test(
  'a second machine arrives at the same projects, in either order once it has heard of them',
  NOT_WINE,
  (t) => {
    const [first, second, third] = range(3).map(() => new Disk(t))
    const folders = ['work/api', 'oss/api']
    for (const box of [first, second, third])
      for (const folder of folders)
        box.init(folder, `https://example.com/${folder}`)
    const projects = first.projects(...folders)
    assert.deepEqual(second.projects(...folders), projects)
    for (const project of projects)
      third.run([
        'send',
        '--from',
        `${project}:claude-laptop`,
        '--to',
        '*',
        '--subject',
        's',
      ])
    assert.deepEqual(
      third.projects(...folders.toReversed()),
      projects.toReversed(),
    )
  },
)
