'use strict'
// Driving the dashboard in a terminal.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { EXE, until } = require('./support.js')

const TMUX = {
  skip: spawnSync('tmux', ['-V']).status !== 0 && 'tmux is not installed',
}

const hook = (box, agent, event) =>
  box.run(['hook', 'claude', '--agent', agent], {
    input: JSON.stringify({ hook_event_name: event, session_id: agent }),
  })

/** Runs `command`, in which "$0" is the executable, in a terminal. `after()` waits for its end and gives its status. */
function terminal(box, command, env = {}) {
  const tmux = (...args) =>
    box.exec(['-u', '-S', path.join(box.home, 'tmux'), ...args], {
      file: 'tmux',
      env,
    }).stdout
  const script = `stty -g > before; sh -c 'echo $$ > pid; exec ${command}' "$0"; echo $? > status; stty -g > after; exec cat`
  tmux('new-session', '-d', '-x', '90', '-y', '20', 'sh', '-c', script, EXE)
  box.onEnd(() => tmux('kill-server'))
  const file = (name) =>
    fs.existsSync(path.join(box.home, name)) &&
    fs.readFileSync(path.join(box.home, name), 'utf8').trim()
  const shows = (pattern, ...flags) =>
    until(() =>
      [tmux('capture-pane', '-p', ...flags)].find((frame) =>
        pattern.test(frame),
      ),
    )
  async function after() {
    assert.equal(await until(() => file('after')), file('before'))
    await until(
      () => tmux('display', '-p', '#{alternate_on} #{cursor_flag}') === '0 1\n',
    )
    return Number(file('status'))
  }
  return {
    tmux,
    shows,
    after,
    pid: () => Number(file('pid')),
    keys: (...keys) => tmux('send-keys', ...keys),
  }
}

module.exports = { TMUX, hook, terminal }
