'use strict'
// What is marked read has reached the model whole, through the tools and through the runtime's shell.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES } = require('./support.js')

/** For each runtime: a call of its shell tool, and the flags that let that run unasked. */
const SHELLS = {
  claude: { name: 'Bash', flags: ['--allowedTools', 'Bash'] },
  codex: {
    name: 'exec_command',
    key: 'cmd',
    flags: ['--sandbox', 'danger-full-access'],
  },
  gemini: { name: 'run_shell_command', flags: ['--yolo'] },
  opencode: { name: 'bash', more: { description: 'Read mail' } },
  pi: { name: 'bash' },
  copilot: {
    name: 'bash',
    more: { description: 'Read mail' },
    flags: ['--allow-all-tools', '--allow-all-paths'],
  },
  qwen: {
    name: 'run_shell_command',
    more: { is_background: false },
    flags: ['--yolo'],
  },
}

const text = (label, length) =>
  Array.from({ length }, (_, at) => `${label}-${at}`)
    .join(' ')
    .slice(0, length)

for (const [
  runtime,
  { name, key = 'command', more, flags = [] },
] of Object.entries(SHELLS)) {
  test(`${runtime}: no answer is cut`, async (t) => {
    const box = await Live.with(t, [runtime])
    const agent = `app:${runtime}`
    const model = box.models[runtime]
    const run = box.headless(runtime, [
      ...RUNTIMES[runtime].oneShot('hi'),
      ...flags,
    ])
    let request = await model.next()
    const call = async (tool) => {
      request.call(tool)
      request = await model.next()
      return request.added
    }
    const mcp = (tool, input) => call({ ...RUNTIMES[runtime].mcp(tool), input })
    const shell = (command) =>
      call({ name, input: { [key]: `${box.exe} ${command}`, ...more } })
    const send = (body) =>
      box.run([
        'send',
        '--from',
        'app:lead',
        '--to',
        agent,
        '--subject',
        'Full',
        '--body',
        body,
      ]).id
    if (runtime === 'claude') {
      const tools = ['mail_read', 'mail_show'].map(
        (tool) => RUNTIMES.claude.mcp(tool).name,
      )
      await call({ name: 'ToolSearch', input: { query: `select:${tools}` } })
    }

    for (const [way, read] of Object.entries({
      tool: (limit) => mcp('mail_read', { limit }),
      shell: (limit) => shell(`read ${agent} --limit ${limit}`),
    })) {
      await t.test(`twelve full messages, by the ${way}`, async () => {
        const bodies = Array.from({ length: 12 }, (_, at) =>
          text(`${way}${at}`, 2000),
        )
        bodies.forEach(send)
        let seen = ''
        // The limit differs each time, because some runtimes stop a model that repeats a call.
        for (
          let limit = 20;
          limit < 32 && box.status(agent).unread > 0;
          limit++
        )
          seen += await read(limit)
        assert.equal(bodies.filter((body) => seen.includes(body)).length, 12)
      })
    }

    await t.test(
      'a message that is larger than a page, in its parts',
      async () => {
        const id = send('Large')
        box.sql(
          `UPDATE messages SET body = '${text('large', 30_000)}' WHERE id = '${id}'`,
        )
        assert.match(
          await mcp('mail_read', {}),
          /get each of its parts, 1 to 4,/,
        )
        for (const part of [1, 2, 3, 4]) {
          const whole = JSON.stringify(
            box.run(['show', id, '--part', `${part}`]),
          )
          assert.ok((await mcp('mail_show', { id, part })).includes(whole))
        }
      },
    )

    await t.test('the manual', async () => {
      const [manual] = /\{"name":"agent-mail".*\}/.exec(await shell('describe'))
      assert.equal(JSON.parse(manual).invariants.length, 7)
    })
    request.say('Done')
    await run.done()
  })
}
