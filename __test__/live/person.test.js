'use strict'
// A runtime that is started from the person's own shell, which has their address in AGENT_MAIL_AGENT.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES, addresses } = require('./support.js')

// Codex runs a login shell, which sets PATH afresh.
const command = '~/bin/agent-mail send --to app:lead --subject Yes'
/** Each runtime's shell tool, and the flags that let a one-shot run use it. */
const SHELLS = {
  claude: [
    { name: 'Bash', input: { command } },
    ['--permission-mode', 'default', '--allowedTools=Bash'],
  ],
  codex: [
    { name: 'exec_command', input: { cmd: command } },
    ['--sandbox', 'danger-full-access'],
  ],
  gemini: [{ name: 'run_shell_command', input: { command } }, ['--yolo']],
  opencode: [{ name: 'bash', input: { command, description: 'Answers' } }, []],
  pi: [{ name: 'bash', input: { command } }, []],
  copilot: [
    { name: 'bash', input: { command, description: 'Answers' } },
    ['--allow-all-tools'],
  ],
  qwen: [
    { name: 'run_shell_command', input: { command, is_background: false } },
    ['--yolo'],
  ],
}

for (const [runtime, [shell, flags]] of Object.entries(SHELLS)) {
  test(`${runtime}: neither the conversation nor its shell is the person`, async (t) => {
    const box = await Live.with(t, [runtime])
    box.headless(
      runtime,
      [...RUNTIMES[runtime].oneShot('Get to work'), ...flags],
      { env: { AGENT_MAIL_AGENT: 'app:human' } },
    )
    const request = await box.models[runtime].next()
    assert.ok(!addresses(request.text).includes('app:human'))
    request.call(shell)
    assert.match(
      (await box.models[runtime].next()).added,
      /AGENT_MAIL_AGENT is app:human/,
    )
    assert.deepEqual(box.run(['list', 'app:lead']), [])
  })
}
