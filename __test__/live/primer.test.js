'use strict'
// The model has the primer after its history is summarised, and when an editor hosts the runtime.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES, addresses } = require('./support.js')

const EARLY = 'An early remark.'
const words = (count) =>
  Array.from({ length: count }, (_, at) => `word${at}`).join(' ')

const SUMMARISING = {
  claude: { command: '/compact', asksModel: true, done: /Compacted/ },
  codex: { command: '/compact', done: /Context compacted/ },
  copilot: {
    command: '/compact',
    asksModel: true,
    done: /Compaction completed/,
  },
  qwen: { command: '/compress', done: /history compressed/ },
}

for (const [runtime, { command, asksModel, done }] of Object.entries(
  SUMMARISING,
)) {
  test(`${runtime}: the prompt after ${command} has the primer, once`, async (t) => {
    const box = await Live.with(t, [runtime])
    const window = await box.window(runtime)
    ;(await window.prompt('Begin')).say(`${EARLY} ${words(1500)} Begun`)
    await window.shows(/Begun/)
    await window.finish(await window.prompt('Go on'))
    await window.enter(command)
    if (asksModel) (await window.model.next()).say('<summary>Little.</summary>')
    await window.shows(done)
    const request = await window.prompt('And now')
    assert.ok(!request.text.includes(EARLY))
    assert.deepEqual(addresses(request.text), [`app:${runtime}`])
    assert.deepEqual(addresses((await window.work(request)).text), [
      `app:${runtime}`,
    ])
  })
}

/** Answers Gemini with `parts`, and says that the request took `tokens`, by which it decides to compress. */
function answerGemini(request, parts, tokens) {
  const answer = {
    candidates: [{ content: { role: 'model', parts }, finishReason: 'STOP' }],
    usageMetadata: { promptTokenCount: tokens },
  }
  request.response
    .writeHead(200, { 'content-type': 'text/event-stream' })
    .end(`data: ${JSON.stringify(answer)}\n\n`)
}

test('gemini: the prompt after /compress has the primer, once', async (t) => {
  const box = await Live.with(t, ['gemini'])
  const window = await box.window('gemini')
  ;(await window.prompt('Begin')).say(`${EARLY} ${words(1500)} Begun`)
  await window.shows(/Begun/)
  answerGemini(await window.prompt('Go on'), [{ text: 'Gone on' }], 100_000)
  await window.shows(/Gone on/)
  await window.enter('/compress')
  await window.shows(/history compressed/)
  const request = await window.prompt('And now')
  assert.ok(!request.text.includes(EARLY))
  assert.deepEqual(addresses(request.text), ['app:gemini'])
  assert.deepEqual(addresses((await window.work(request)).text), ['app:gemini'])
})

test('gemini: once it has compressed its history within a turn, the next tool call brings the primer', async (t) => {
  const box = await Live.with(t, ['gemini'])
  const window = await box.window('gemini')
  ;(await window.prompt('Begin')).say(`${EARLY} ${words(1500)} Begun`)
  await window.shows(/Begun/)
  const { name, input } = RUNTIMES.gemini.readFile(
    `${box.repository}/README.md`,
  )
  answerGemini(
    await window.prompt('Go on'),
    [{ functionCall: { name, args: input } }],
    600_000,
  )
  let request = await window.model.next()
  assert.ok(!request.text.includes(EARLY))
  request = await window.work(request)
  assert.deepEqual(addresses(request.text), ['app:gemini'])
  assert.deepEqual(addresses((await window.work(request)).text), ['app:gemini'])
})

/** Starts a runtime as an editor does, and gives the function that sends it a prompt. */
async function host(box, runtime) {
  const run = box.headless(runtime, ['--acp'], { stdin: 'pipe' })
  let count = 0
  const call = async (method, params) => {
    const id = ++count
    run.stdin.write(
      `${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`,
    )
    let message
    do message = await run.json()
    while (message.method || message.id !== id)
    assert.equal(message.error, undefined)
    return message.result
  }
  await call('initialize', { protocolVersion: 1, clientCapabilities: {} })
  const { sessionId } = await call('session/new', {
    cwd: box.repository,
    mcpServers: [],
  })
  return (text) =>
    call('session/prompt', { sessionId, prompt: [{ type: 'text', text }] })
}

for (const runtime of ['gemini', 'copilot', 'qwen']) {
  test(`${runtime}: under --acp, each request has the primer, once`, async (t) => {
    const box = await Live.with(t, [runtime])
    const prompt = await host(box, runtime)
    for (const text of ['Begin', 'Go on']) {
      const turn = prompt(text)
      const request = await box.models[runtime].next()
      request.say('Done')
      await turn
      assert.deepEqual(addresses(request.text), [`app:${runtime}`])
    }
  })
}
