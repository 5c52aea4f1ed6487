'use strict'
// A scratch home with a repository named app and its worktrees, for tests of conversations that work together.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { IS_WINDOWS, NOT_WINE, Scratch } = require('./support.js')

/** Where there is no git, this writes those of its files that agent-mail reads. The paths start at the home folder. */
function layOutRepository(box, repository, trees) {
  box.emptyRepository(repository)
  for (const tree of trees) {
    const name = path.basename(tree)
    const folder = path.dirname(
      box.write(
        `${repository}/.git/worktrees/${name}/HEAD`,
        `ref: refs/heads/${name}\n`,
      ),
    )
    fs.writeFileSync(path.join(folder, 'commondir'), '../..\n')
    box.write(`${tree}/.git`, `gitdir: ${folder.replaceAll(path.sep, '/')}\n`)
  }
}

class Worktrees extends Scratch {
  constructor(t, ...trees) {
    super(t)
    if (NOT_WINE.skip) {
      layOutRepository(this, 'app', trees)
      return
    }
    this.git('init', 'app')
    this.git('-C', 'app', 'commit', '--allow-empty', '-m', 'first')
    for (const tree of trees)
      this.git('-C', 'app', 'worktree', 'add', this.at(tree))
  }

  at(file) {
    return path.join(this.home, file)
  }

  git(...args) {
    const { status, stderr } = this.exec(
      ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args],
      { file: 'git' },
    )
    assert.equal(status, 0, stderr)
  }

  /** Gives the variables that make a new process stand for Claude Code, and a function that kills it. */
  runtimeProcess() {
    const child = IS_WINDOWS
      ? this.start(['-e', 'setTimeout(() => {}, 600_000)'], {
          file: process.execPath,
        })
      : this.start(['600'], { file: 'sleep' })
    return {
      env: { CLAUDE_PID: `${child.pid}` },
      crash: () => (child.kill('SIGKILL'), child.exited),
    }
  }
}

module.exports = { Worktrees, layOutRepository }
