'use strict'
// A scratch home for the tests of setup.

const fs = require('node:fs')
const path = require('node:path')
const { IS_WINDOWS, Scratch } = require('./support.js')

const ALL = ['claude', 'codex', 'gemini', 'cursor', 'opencode']
const EVERY = [...ALL, 'pi', 'copilot', 'qwen']
const DATA = IS_WINDOWS ? 'AppData/Local/agent-mail' : '.local/share/agent-mail'
const COPY = `${DATA}/bin/agent-mail${IS_WINDOWS ? '.exe' : ''}`

const withSlashes = (file) => file.replaceAll(path.sep, '/')

function scratch(t) {
  const box = new Scratch(t)
  box.env.AGENT_MAIL_DB = ''
  box.read = (file) => fs.readFileSync(path.join(box.home, file), 'utf8')
  box.json = (file) => JSON.parse(box.read(file))
  box.edit = (file, change) => box.write(file, change(box.read(file)))
  box.link = (name, target) => {
    fs.mkdirSync(path.dirname(path.join(box.home, name)), { recursive: true })
    fs.symlinkSync(target, path.join(box.home, name))
  }
  /** Runs setup, and gives the files that it changed. */
  box.setup = (args, options) =>
    box
      .run(['setup', ...args], options)
      .runtimes.flatMap(({ changed }) =>
        changed.map((file) => withSlashes(path.relative(box.home, file))),
      )
  /** Every file and folder but the mailbox's, with the content of each settings file. */
  box.tree = () => {
    const names = fs
      .readdirSync(box.home, { recursive: true })
      .map(withSlashes)
      .filter((name) => !name.startsWith('.agent-mail'))
      .toSorted()
    return Object.fromEntries(
      names.map((name) => [
        name,
        name === COPY || !fs.lstatSync(path.join(box.home, name)).isFile()
          ? null
          : box.read(name),
      ]),
    )
  }
  return box
}

/** Where each runtime that has a sandbox lists the folders that it may write. */
const WRITABLE = {
  claude: (box) =>
    box.json('.claude/settings.json').sandbox?.filesystem.allowWrite,
  codex: (box) =>
    /^writable_roots = \[(.*)\]/m
      .exec(box.read('.codex/config.toml'))?.[1]
      .split(', ')
      .map((root) => root.slice(1, -1)),
  gemini: (box) =>
    JSON.parse(box.read('.gemini/settings.json').replace(/^ *\/\/.*/m, ''))
      .tools?.sandboxAllowedPaths,
  cursor: (box) =>
    fs.existsSync(path.join(box.home, '.cursor/sandbox.json'))
      ? box.json('.cursor/sandbox.json').additionalReadwritePaths
      : [],
  copilot: (box) =>
    box.json('.copilot/settings.json').sandbox?.userPolicy.filesystem
      .readwritePaths,
}
const SANDBOXED = Object.keys(WRITABLE)

/** The folders that the sandbox of each of `runtimes` may write. */
const opened = (box, runtimes = SANDBOXED) =>
  runtimes.map((runtime) => WRITABLE[runtime](box) ?? [])

module.exports = {
  ALL,
  COPY,
  DATA,
  EVERY,
  SANDBOXED,
  opened,
  scratch,
  withSlashes,
}
