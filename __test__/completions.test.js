'use strict'

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, POSIX, Scratch, until } = require('./support.js')

const needs = (...programs) => ({
  skip:
    POSIX.skip ||
    programs.some(
      (program) =>
        spawnSync('sh', ['-c', `command -v ${program}`]).status !== 0,
    ),
})

function team(t) {
  const box = new Scratch(t)
  box.env.PATH = path.dirname(EXE) + path.delimiter + box.env.PATH
  box.fill(1, { from: 'app:lead', to: 'app:worker' })
  box.insert({ recipient: 'app:$(touch ran)' })
  return box
}

test('bash completes commands, flags and values', POSIX, (t) => {
  const box = new Scratch(t)
  const complete = (...words) => {
    const script =
      'eval "$("$0" completions bash)"; COMP_WORDS=(agent-mail "$@"); COMP_CWORD=$#; _agent_mail agent-mail "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[*]}"'
    return box
      .exec(['-c', script, EXE, ...words], { file: 'bash' })
      .stdout.trim()
  }
  assert.equal(complete('doc'), 'doctor')
  assert.equal(complete('send', '--body-'), '--body-file')
  assert.equal(complete('relay', 'init', '--tls-k'), '--tls-key')
  assert.equal(complete('import', ''), '')
  assert.equal(complete('view', '--panel', ''), 'recent flow')
  assert.deepEqual(fs.readdirSync(box.home), [])
})

test('the other shells get a script that has the flags', POSIX, (t) => {
  const box = new Scratch(t)
  for (const shell of ['zsh', 'fish', 'powershell', 'elvish'])
    assert.match(box.exec(['completions', shell]).stdout, /body-file/)
})

test('completing an address creates no mailbox', POSIX, (t) => {
  const box = new Scratch(t)
  assert.equal(box.exec(['completions', '--addresses']).stdout, '')
  assert.deepEqual(fs.readdirSync(box.home), [])
})

for (const [shell, start, load] of [
  ['bash', 'HISTFILE= bash --norc', 'eval "$(agent-mail completions bash)"'],
  [
    'zsh',
    'zsh -f',
    'autoload compinit; compinit -u; eval "$(agent-mail completions zsh)"',
  ],
  ['fish', 'fish --no-config', 'agent-mail completions fish | source'],
]) {
  test(
    `${shell} completes addresses at the Tab key`,
    needs(shell, 'tmux'),
    async (t) => {
      const box = team(t)
      const tmux = (...args) =>
        box.exec(
          ['-S', path.join(box.home, 'tmux'), '-f', '/dev/null', ...args],
          { file: 'tmux' },
        ).stdout
      const shows = (text) =>
        until(() => tmux('capture-pane', '-p').includes(text))
      tmux(
        'new-session',
        '-d',
        '-x',
        '200',
        `env PATH='${box.env.PATH}' ${start}`,
      )
      box.onEnd(() => tmux('kill-server'))
      tmux('send-keys', `${load}; echo load''ed`, 'Enter')
      await shows('loaded')
      for (const [typed, completed] of [
        ['read app:w', 'read app:worker'],
        ['send --from app:l', '--from app:lead'],
        ['send --to app:h', '--to app:human'],
        ['send --to app:lead,app:h', ',app:human'],
        ['read --text app:l', '--text app:lead'],
      ]) {
        tmux('send-keys', 'C-u', `agent-mail ${typed}`, 'Tab')
        await shows(completed)
      }
      assert.ok(!fs.existsSync(path.join(box.home, 'ran')))
    },
  )
}
