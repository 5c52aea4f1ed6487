'use strict'
// A conversation whose history no longer holds the primer is given it again.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Scratch } = require('./support.js')

const PRIMER = 'agent-mail: your address for mail between coding agents is '

/** Runs a hook, and says whether its reply has the primer. */
function isPrimed(box, runtime, name, more) {
  const event = {
    hook_event_name: name,
    session_id: 's1',
    cwd: box.home,
    ...more,
  }
  const reply = box.run(['hook', runtime], { input: JSON.stringify(event) })
  return JSON.stringify(reply).includes(PRIMER)
}

for (const [runtime, [start, compact, afterTool]] of Object.entries({
  copilot: ['SessionStart', 'PreCompact', 'PostToolUse'],
  cursor: ['sessionStart', 'preCompact', 'postToolUse'],
})) {
  test(`${runtime}: the first tool call after a compaction brings the primer`, (t) => {
    const box = new Scratch(t)
    for (const name of [start, afterTool]) isPrimed(box, runtime, name)
    assert.deepEqual(
      [afterTool, compact, afterTool, afterTool].map((name) =>
        isPrimed(box, runtime, name),
      ),
      [false, false, true, false],
    )
  })
}

const said = (text) => ({ type: 'user', content: [{ text }] })
const PRIMED = said(`${PRIMER}app:gemini.`)
const COMPRESSED = { $patch: { removeIds: ['1'] } }
const LONG = said('é'.repeat(100_000))

test('gemini: the primer is given when the transcript shows that the model lacks it', async (t) => {
  const box = new Scratch(t)
  isPrimed(box, 'gemini', 'SessionStart')
  const transcript = (records) => ({
    transcript_path: box.write(
      'chat.jsonl',
      [{ sessionId: 's1' }, ...records]
        .map((record) => `${JSON.stringify(record)}\n`)
        .join(''),
    ),
  })
  for (const [name, records, expected] of [
    ['no start has run', [], true],
    ['it is there', [PRIMED, said('Go on')], false],
    ['it is far back', [PRIMED, LONG], false],
    ['the history is compressed', [PRIMED, COMPRESSED], true],
    ['that was far back', [PRIMED, COMPRESSED, LONG], true],
    ['the history is rewound', [PRIMED, { $rewindTo: '1' }], true],
    ['a rewrite only quotes it', [{ $patch: { updates: [PRIMED] } }], true],
    ['it has been given again', [PRIMED, COMPRESSED, PRIMED], false],
  ]) {
    await t.test(name, () => {
      for (const event of ['BeforeAgent', 'AfterTool'])
        assert.equal(
          isPrimed(box, 'gemini', event, transcript(records)),
          expected,
        )
    })
  }
  await t.test('but not when the prompt holds it', () => {
    const event = { ...transcript([]), prompt: `${PRIMER}app:gemini. Go` }
    assert.equal(isPrimed(box, 'gemini', 'BeforeAgent', event), false)
  })
  await t.test('nor to a subagent', () => {
    isPrimed(box, 'gemini', 'BeforeTool', { tool_name: 'invoke_agent' })
    assert.equal(isPrimed(box, 'gemini', 'AfterTool', transcript([])), false)
  })
  await t.test('nor by refusing a stop', () => {
    assert.equal(isPrimed(box, 'gemini', 'AfterAgent', transcript([])), false)
  })
})
