'use strict'
// Reservations, and how their paths are compared. Expiry needs a clock, so it is in src/mailbox/tests/team.rs.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { NOT_WINE, POSIX, SEND, Scratch, range } = require('./support.js')
const { layOutRepository } = require('./worktrees.js')

/** Makes a repository with git itself, and gives the options that run a command there. */
function repository(box, name, worktree) {
  const cwd = path.dirname(path.dirname(box.write(`${name}/src/a.rs`, '')))
  if (NOT_WINE.skip) {
    layOutRepository(box, name, worktree ? [path.join(name, worktree)] : [])
    return { cwd }
  }
  const commit =
    '-c user.name=Test -c user.email=test@example.com commit -m First'
  for (const step of [
    'init',
    'add .',
    commit,
    ...(worktree ? [`worktree add ${worktree}`] : []),
  ]) {
    const { status, stderr } = box.exec(step.split(' '), { file: 'git', cwd })
    assert.equal(status, 0, stderr)
  }
  return { cwd }
}

/** Whether a:c could reserve `name`. It keeps nothing. */
function isFree(box, name, options) {
  const { status, stderr } = box.exec(['reserve', 'a:c', name], options)
  assert.ok(status === 0 || status === 75, stderr)
  if (status === 0) box.run(['unreserve', 'a:c', '--all'])
  return status === 0
}

const held = (box, agent = 'a:b') =>
  box.run(['who', '--agent', agent])[0]?.reserved

test('sixteen agents that reserve one path at once get one winner, and the losers get nothing', async (t) => {
  const box = new Scratch(t)
  const app = repository(box, 'app')
  const outcomes = await Promise.all(
    range(16).map((at) =>
      box.start(['reserve', `a:${at}`, `own/${at}`, 'src'], app).done(),
    ),
  )
  assert.deepEqual(outcomes.map(({ status }) => status).toSorted(), [
    0,
    ...Array(15).fill(75),
  ])
  const winner = outcomes.findIndex(({ status }) => status === 0)
  for (const { stderr } of outcomes.toSpliced(winner, 1))
    assert.match(stderr, new RegExp(`a:${winner} has reserved src until 2`))
  assert.deepEqual(
    box.run(['who']).flatMap(({ reserved }) => reserved ?? []),
    [`own/${winner}`, 'src'],
  )
})

test('a folder covers what is in it under every spelling, and nothing beside it', (t) => {
  const box = new Scratch(t)
  const app = repository(box, 'app')
  assert.deepEqual(
    box.run(['reserve', 'a:b', 'src/', './src', 'docs/new/plan.md'], app).paths,
    ['src', 'docs/new/plan.md'],
  )
  const taken = [
    'src',
    'src/a.rs',
    'src/not/yet.rs',
    'src2/../src',
    '../app/src',
    path.join(app.cwd, 'src'),
    '.',
    '..',
    'docs',
  ]
  const free = [
    'src2',
    'sr',
    'src.rs',
    'src/../lib',
    'lib/src',
    'docs/new/plan.md.bak',
    '../app2/src',
    '%',
    's_c',
  ]
  assert.deepEqual(
    [...taken, ...free].filter((name) => isFree(box, name, app)),
    free,
  )
  assert.equal(isFree(box, 'a.rs', { cwd: path.join(app.cwd, 'src') }), false)
  assert.equal(
    isFree(box, 'SRC', app),
    !fs.existsSync(path.join(app.cwd, 'SRC')),
  )
})

test('links are followed as the file system follows them', POSIX, (t) => {
  const box = new Scratch(t)
  const app = repository(box, 'app')
  box.write('app/src/deep/b.rs', '')
  for (const [link, target] of [
    ['app/code', 'src'],
    ['app/deep', 'src/deep'],
    ['app/dangling', 'src/later.rs'],
    ['alias', 'app'],
    ['app/loop', 'loop'],
  ]) {
    fs.symlinkSync(target, path.join(box.home, link))
  }
  assert.deepEqual(box.run(['reserve', 'a:b', 'code'], app).paths, ['src'])
  const names = [
    'src/a.rs',
    'code/new.rs',
    'deep/../a.rs',
    'dangling',
    '../alias/src',
    'deep/../../lib',
    'loop',
  ]
  assert.deepEqual(
    names.filter((name) => isFree(box, name, app)),
    ['deep/../../lib', 'loop'],
  )
})

test(
  'a link whose name differs only in case does not make letter case count for nothing',
  { skip: process.platform !== 'linux' },
  (t) => {
    const box = new Scratch(t)
    const [app, feature] = [
      repository(box, 'app', '../feature'),
      { cwd: path.join(box.home, 'feature') },
    ]
    fs.symlinkSync('src', path.join(app.cwd, 'SRC'))
    box.run(['reserve', 'a:b', 'src/Main.rs'], app)
    assert.equal(isFree(box, 'SRC/Main.rs', app), false)
    assert.equal(isFree(box, 'src/Main.rs', feature), false)
    assert.equal(isFree(box, 'src/main.rs', app), true)
  },
)

test('a reservation holds in every worktree of its repository, and in no other repository', (t) => {
  const box = new Scratch(t)
  const [app, other] = [
    repository(box, 'app', '../feature'),
    repository(box, 'other', 'trees/inner'),
  ]
  const [feature, inner] = ['feature', 'other/trees/inner'].map((name) => ({
    cwd: path.join(box.home, name),
  }))
  assert.deepEqual(box.run(['reserve', 'a:b', 'src/a.rs'], feature).paths, [
    'src/a.rs',
  ])
  assert.deepEqual(
    [app, feature, other, inner, {}].map((where) => isFree(box, 'src', where)),
    [false, false, true, true, true],
  )
  assert.deepEqual(box.run(['unreserve', 'a:b', 'src/a.rs'], app).paths, [
    'src/a.rs',
  ])
  box.run(['reserve', 'a:b', 'src'], other)
  assert.deepEqual(
    [app, feature, other, inner].map((where) => isFree(box, 'src/a.rs', where)),
    [true, true, false, false],
  )
})

test('outside a repository a path is absolute', (t) => {
  const box = new Scratch(t)
  assert.deepEqual(box.run(['reserve', 'a:b', 'notes']).paths, [
    path.join(box.home, 'notes'),
  ])
  assert.deepEqual(
    ['notes/a.md', 'notes2'].map((name) => isFree(box, name)),
    [false, true],
  )
})

test('unreserve ends only your own, and refuses a part of a folder', (t) => {
  const box = new Scratch(t)
  const app = repository(box, 'app')
  box.run(['reserve', 'src/a.rs', 'src/b.rs', 'docs'], {
    ...app,
    env: { AGENT_MAIL_AGENT: 'a:b' },
  })
  assert.deepEqual(box.run(['unreserve', 'a:c', 'docs'], app).paths, [])
  assert.match(
    box.fail(['unreserve', 'a:b', 'src', 'docs/a.md'], 1, app),
    /^docs\/a\.md is only part of your reservation of docs; nothing was changed/,
  )
  assert.deepEqual(box.run(['unreserve', 'a:b', 'src'], app).paths, [
    'src/a.rs',
    'src/b.rs',
  ])
  assert.deepEqual(held(box), ['docs'])
})

test('a reservation ends with its holder, and does not come back with it', async (t) => {
  const box = new Scratch(t)
  const hook = (name) =>
    box.run(['hook', 'claude', '--agent', 'a:b'], {
      input: JSON.stringify({
        hook_event_name: name,
        session_id: 's1',
        cwd: box.home,
      }),
    })
  for (const leave of [
    () => box.run(['retire', 'a:b']),
    () => hook('SessionEnd'),
  ]) {
    hook('SessionStart')
    box.run(['reserve', 'a:b', 'src'])
    assert.equal(isFree(box, 'src'), false)
    leave()
    hook('SessionStart')
    assert.equal(held(box), undefined)
    assert.equal(isFree(box, 'src'), true)
  }
})

test('a path that is taken over from a killed agent has one holder when that agent returns', async (t) => {
  const box = new Scratch(t)
  box.run(['reserve', 'a:b', 'src'])
  const watch = box.start(['watch', 'a:b'])
  await box.armed('a:b')
  watch.kill('SIGKILL')
  await watch.exited
  const { paths } = box.run(['reserve', 'a:c', 'src'])
  box.run(SEND)
  box.run(['watch', 'a:b'])
  assert.equal(box.run(['who', '--agent', 'a:b'])[0].state, 'unknown')
  assert.equal(held(box), undefined)
  assert.deepEqual(held(box, 'a:c'), paths)
})

test('a bad request is refused with its limit, and reserves nothing', (t) => {
  const box = new Scratch(t)
  const files = (folder, count) => range(count).map((at) => `${folder}/${at}`)
  const { paths } = box.run(['reserve', 'a:b', ...files('first', 199)])
  for (const [words, expected] of [
    [['ok', ''], /is empty/],
    [['ok', 'a\nb'], /control character/],
    [['ok', 'src/**'], /is a pattern/],
    [['ok', 'x/'.repeat(2100)], /over 4096 bytes/],
    [files('second', 201), /201 paths; an agent may reserve 200/],
    [files('second', 2), /201 paths; an agent may reserve 200/],
    ...['0', '-1', '1441', 'nan', 'inf'].map((minutes) => [
      ['ok', '--minutes', minutes],
      /--minutes must be between 0\.01 and 1440/,
    ]),
  ]) {
    assert.match(box.fail(['reserve', 'a:b', ...words]), expected)
  }
  assert.deepEqual(held(box).toSorted(), paths.toSorted())
})

test('the API starts relative paths at cwd, and a conflict is worth a retry', (t) => {
  const box = new Scratch(t)
  const [mail, app] = [box.open(), repository(box, 'app')]
  assert.deepEqual(mail.reserve('a:b', ['src'], app).paths, ['src'])
  assert.throws(() => mail.reserve('a:c', ['src'], app), {
    code: 'busy',
    retryable: true,
  })
  assert.throws(() => mail.unreserve('a:b', []), {
    code: 'invalid_input',
    message: /unreserve\("a:b", "all"\)/,
  })
  assert.deepEqual(mail.unreserve('a:b', ['src'], app).paths, ['src'])
})
