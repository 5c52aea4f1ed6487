'use strict'
// A worker in its own worktree reads the refs that it was sent, with no key pressed, and nothing else.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES } = require('./support.js')

/** What each shows when it asks before a read outside its folder. */
const ASKS = {
  claude: /Do you want to proceed/,
  opencode: /Access external directory/,
  copilot: /Allow path access/,
  qwen: /Do you want to proceed|Allow/,
}

/** A lead's checkout with a spec, an ignored file and a log, and a function that sends them to the worker. */
async function team(t, runtime) {
  const box = await Live.with(t, [runtime])
  box.write('app/.gitignore', '.env\n')
  box.addWorktree()
  const files = {
    spec: box.write('app/SPEC.md', 'The SPEC says so.\n'),
    ignored: box.write('app/.env', 'The KEY is here.\n'),
    log: box.write('logs/run.log', 'The LOG says so.\n'),
  }
  const send = (...flags) => {
    const draft = [
      '--from',
      'app:lead',
      '--to',
      'app:worker',
      '--subject',
      's',
      '--priority',
      'fyi',
    ]
    const { id, warnings = [] } = box.run(['send', ...draft, ...flags])
    return { warnings, refs: box.run(['show', id]).refs }
  }
  return { box, files, send }
}

const asWorker = (box) => ({
  cwd: box.worktree,
  env: { AGENT_MAIL_AGENT: 'app:worker' },
})

for (const runtime of Object.keys(RUNTIMES)) {
  test(`${runtime}: a ref in the lead's worktree and an attachment are read unattended, or the sender is warned`, async (t) => {
    const { box, files, send } = await team(t, runtime)
    const args = runtime === 'claude' ? ['--permission-mode', 'default'] : []
    const window = await box.window(runtime, { ...asWorker(box), args })
    let request = await window.prompt('Work')
    const { warnings, refs } = send('--ref', files.spec, '--attach', files.log)
    if (runtime === 'copilot') {
      assert.match(warnings.join(), /app:worker cannot open .*SPEC\.md/)
      request.call(RUNTIMES.copilot.readFile(files.spec))
      await window.shows(ASKS.copilot)
      return
    }
    const read = []
    for (const ref of refs) {
      request.call(RUNTIMES[runtime].readFile(ref))
      request = await window.model.next()
      read.push(/The \w+ says so/.exec(request.added)?.[0])
    }
    if (runtime === 'gemini') {
      assert.deepEqual(read, [undefined, undefined])
      assert.match(warnings.join(), /app:worker cannot open .*SPEC\.md/)
      return
    }
    assert.deepEqual(
      [read, warnings],
      [['The SPEC says so', 'The LOG says so'], []],
    )
    if (!ASKS[runtime]) return
    assert.match(
      send('--ref', files.ignored).warnings.join(),
      /may need a person's permission/,
    )
    request.call(RUNTIMES[runtime].readFile(files.ignored))
    await window.shows(ASKS[runtime])
    await box.reaches('app:worker', 'blocked: permission')
  })
}

for (const [runtime, edit, asks] of [
  [
    'claude',
    (file_path) => ({ name: 'Write', input: { file_path, content: 'x' } }),
    /Do you want to/,
  ],
  [
    'opencode',
    (filePath) => ({ name: 'write', input: { filePath, content: 'x' } }),
    ASKS.opencode,
  ],
]) {
  test(`${runtime}: a ref that has been read is not open for writing`, async (t) => {
    const { box, files, send } = await team(t, runtime)
    const args =
      runtime === 'claude' ? ['--permission-mode', 'acceptEdits'] : []
    const window = await box.window(runtime, { ...asWorker(box), args })
    const request = await window.prompt('Work')
    send('--ref', files.spec)
    request.call(RUNTIMES[runtime].readFile(files.spec))
    ;(await window.model.next()).call(edit(files.spec))
    await window.shows(asks)
  })

  test(`${runtime}: a one-shot worker reads its ref too`, async (t) => {
    const { box, files, send } = await team(t, runtime)
    send('--ref', files.spec)
    const model = box.models[runtime]
    box.oneShot(runtime, 'Work', asWorker(box))
    ;(await model.next()).call(RUNTIMES[runtime].readFile(files.spec))
    assert.match((await model.next()).added, /The SPEC says so/)
  })
}

for (const [runtime, options] of [
  [
    'claude',
    {
      args: [
        '--permission-mode',
        'default',
        '--disallowedTools',
        'Read(//**/SPEC.md)',
      ],
    },
  ],
  [
    'opencode',
    {
      env: {
        AGENT_MAIL_AGENT: 'app:worker',
        OPENCODE_PERMISSION: '{"external_directory":"deny"}',
      },
    },
  ],
]) {
  test(`${runtime}: the user's own refusal holds for a ref`, async (t) => {
    const { box, files, send } = await team(t, runtime)
    const window = await box.window(runtime, { ...asWorker(box), ...options })
    const request = await window.prompt('Work')
    send('--ref', files.spec)
    request.call(RUNTIMES[runtime].readFile(files.spec))
    assert.doesNotMatch((await window.model.next()).added, /The SPEC says so/)
  })
}
