'use strict'
// What setup writes is where each runtime looks, and doctor agrees with Codex on which hooks are trusted.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { Live, addresses } = require('./support.js')

/** The first request of a one-shot run. */
async function firstRequest(box, runtime) {
  const run = box.oneShot(runtime, 'hi')
  const request = await box.models[runtime].next()
  request.say('Done')
  await run.done()
  return request
}

test('codex: doctor names the hooks exactly while Codex skips them', async (t) => {
  const box = await Live.with(t, ['codex'])
  const problems = () =>
    box
      .run(['doctor'])
      .findings.filter(({ check }) => check === 'trust')
      .map(({ problem }) => problem)
  const primed = async () => addresses((await firstRequest(box, 'codex')).text)

  await t.test('before they are trusted', async () => {
    assert.deepEqual(await primed(), [])
    assert.match(problems().join(), /SessionStart, .* have not been trusted/)
  })
  await t.test('once they are', async () => {
    await (await box.window('codex')).quit()
    assert.deepEqual(await primed(), ['app:codex'])
    assert.deepEqual(problems(), [])
  })
  await t.test('after setup has changed them', async () => {
    box.run(['setup', 'codex', '--agent', 'app:other'])
    assert.deepEqual(await primed(), [])
    assert.match(problems().join(), /SessionStart, .* have changed since/)
  })
})

// The variable that moves a runtime's settings, the folder that it moves, and where that is within its value.
const MOVED = {
  codex: ['CODEX_HOME', '.codex', ''],
  gemini: ['GEMINI_CLI_HOME', '.gemini', '.gemini'],
  pi: ['PI_CODING_AGENT_DIR', '.pi/agent', ''],
  copilot: ['COPILOT_HOME', '.copilot', ''],
  qwen: ['QWEN_HOME', '.qwen', ''],
}

for (const [runtime, [variable, usual, inner]] of Object.entries(MOVED)) {
  test(`${runtime}: with ${variable}, the model is offered the skill`, async (t) => {
    const box = await Live.with(t, [runtime], null)
    box.env[variable] = path.join(box.home, 'profile')
    fs.cpSync(path.join(box.home, usual), path.join(box.env[variable], inner), {
      recursive: true,
    })
    box.run(['setup', runtime])
    const { body } = await firstRequest(box, runtime)
    assert.ok(
      /agent-mail\/SKILL\.md|Exchange mail with other/.test(
        JSON.stringify(body),
      ),
    )
  })
}
