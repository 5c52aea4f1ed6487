'use strict'
// What the tests of spawned workers share: a home in which they can start, and a model's ways of getting work done.

const assert = require('node:assert/strict')
const { Live, RUNTIMES, Window } = require('./support.js')

/** The calls with which a model runs a shell command, and writes a new file, in each runtime. */
const TOOLS = {
  claude: {
    shell: (command) => ({ name: 'Bash', input: { command } }),
    write: (file_path, content) => ({
      name: 'Write',
      input: { file_path, content },
    }),
  },
  codex: {
    shell: (cmd) => ({ name: 'exec_command', input: { cmd } }),
    // Codex takes a patch out of a command, and applies it as its own tool does.
    write: (file, content) =>
      TOOLS.codex.shell(
        [
          "apply_patch <<'PATCH'",
          '*** Begin Patch',
          `*** Add File: ${file}`,
          ...content
            .trimEnd()
            .split('\n')
            .map((line) => `+${line}`),
          '*** End Patch',
          'PATCH',
        ].join('\n'),
      ),
  },
  gemini: {
    shell: (command) => ({ name: 'run_shell_command', input: { command } }),
    write: (file_path, content) => ({
      name: 'write_file',
      input: { file_path, content },
    }),
  },
  opencode: {
    shell: (command) => ({
      name: 'bash',
      input: { command, description: 'A command' },
    }),
    write: (filePath, content) => ({
      name: 'write',
      input: { filePath, content },
    }),
  },
}

/** Runs git, and gives what it prints. */
function git(box, folder, ...args) {
  const { status, stdout, stderr } = box.exec(['-C', folder, ...args], {
    file: 'git',
  })
  assert.equal(status, 0, stderr)
  return stdout.trim()
}

/**
 * A home in which `runtimes` can be spawned: the repository has a first commit on main, Codex's hooks are trusted, and
 * every command has the variables that lead the runtimes to their stand-ins.
 */
async function workerHome(t, runtimes, flags) {
  const box = await Live.with(t, runtimes, flags)
  box.write('.gitconfig', '[user]\nname = t\nemail = t@example.com\n')
  git(box, box.repository, 'symbolic-ref', 'HEAD', 'refs/heads/main')
  git(box, box.repository, 'add', '.')
  git(box, box.repository, 'commit', '-m', 'First')
  for (const name of runtimes)
    Object.assign(box.env, RUNTIMES[name].env(box.models[name].url))
  if (runtimes.includes('codex'))
    await (await box.window('codex', { args: ['--no-daemon'] })).quit()
  return box
}

/** The model's side of a conversation. Each step answers the waiting request, and gives what the next one adds. */
class Script {
  constructor(box, runtime) {
    Object.assign(this, { runtime, model: box.models[runtime] })
  }

  /** Waits for a turn to begin. */
  async next() {
    this.request = await this.model.next()
    return this.request.added
  }

  call(call) {
    this.request.call(call)
    return this.next()
  }

  async use(tool, input) {
    const { use } = Window.prototype
    this.request = await use.call(this, this.request, tool, input)
    return this.request.added
  }

  read(file) {
    return this.call(RUNTIMES[this.runtime].readFile(file))
  }

  write(file, content) {
    return this.call(TOOLS[this.runtime].write(file, content))
  }

  shell(command) {
    return this.call(TOOLS[this.runtime].shell(command))
  }

  /** Ends the turn. */
  say(text = 'Done.') {
    this.request.say(text)
  }
}

module.exports = { Script, TOOLS, git, workerHome }
