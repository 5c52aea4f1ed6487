'use strict'
// Real git repositories in a scratch home.

const assert = require('node:assert/strict')
const path = require('node:path')

/** Runs git in `folder`, and gives what it prints. */
function git(box, folder, ...args) {
  const { status, stdout, stderr } = box.exec(
    ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args],
    { file: 'git', cwd: folder },
  )
  assert.equal(status, 0, stderr)
  return stdout.trim()
}

/** Commits everything, and gives the commit. */
function commitAll(box, folder) {
  git(box, folder, 'add', '--all')
  git(box, folder, 'commit', '--allow-empty', '-m', 'next')
  return git(box, folder, 'rev-parse', 'HEAD')
}

/** Makes a repository with one committed file, `kept`, and gives its `work`. */
function repository(box, name = 'app', ...flags) {
  const folder = path.dirname(box.write(`${name}/kept`, 'kept\n'))
  git(box, folder, 'init', '-b', 'main', ...flags)
  return { folder, branch: 'main', commit: commitAll(box, folder), dirty: 0 }
}

module.exports = { commitAll, git, repository }
