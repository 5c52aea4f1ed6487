'use strict'
// A hook reads a path as the edit tool does. live/paths.test.js checks these readings against the real tools.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { pathToFileURL } = require('node:url')
const { POSIX } = require('./support.js')
const { Worktrees } = require('./worktrees.js')

const call = (hook_event_name, tool_name, tool_input) => ({
  hook_event_name,
  tool_name,
  tool_input,
})
const write = (file_path) => call('BeforeTool', 'write_file', { file_path })
const replace = (file_path, old_string = 'a') =>
  call('BeforeTool', 'replace', { file_path, old_string })
const patch = (...lines) =>
  call('PreToolUse', 'apply_patch', {
    command: ['*** Begin Patch', ...lines].join('\n'),
  })

function shop(t) {
  const box = new Worktrees(t)
  for (const file of [
    'src/shop/order.ts',
    'src/it\u2019s.ts',
    '@scope/a.ts',
    'lib/deep/a.ts',
  ])
    box.write(`app/${file}`, '')
  fs.symlinkSync('lib/deep', box.at('app/link'))
  box.run(['reserve', 'app:lead', 'app'])
  return box
}

const refusedIn = (text) => /not made\. (.*) is reserved/.exec(text)?.[1]

test('the file that a refusal names', POSIX, async (t) => {
  const box = shop(t)
  for (const [runtime, event, file] of [
    ['gemini', write('@src/a.ts'), 'src/a.ts'],
    ['gemini', write('@/src/b.ts'), 'src/b.ts'],
    ['gemini', write('@scope/new.ts'), '@scope/new.ts'],
    ['gemini', write('src/a%20b.ts'), 'src/a b.ts'],
    ['gemini', write('src/5%%20.ts'), 'src/5%%20.ts'],
    ['gemini', write('link/../c.ts'), 'c.ts'],
    ['gemini', write('~/d.ts'), '~/d.ts'],
    ['gemini', write('order.ts'), 'order.ts'],
    ['gemini', replace('shop/order.ts', ''), 'shop/order.ts'],
    ['gemini', replace('shop/order.ts'), 'src/shop/order.ts'],
    ['codex', patch('*** Add File: link/../e.ts'), 'e.ts'],
    ['codex', patch('  *** Add File: f.ts'), 'f.ts'],
    [
      'qwen',
      call('PreToolUse', 'edit', {
        file_path: `${box.at('app/link')}/../g.ts`,
      }),
      'lib/g.ts',
    ],
  ])
    await t.test(`${runtime}: ${JSON.stringify(event.tool_input)}`, () => {
      const input = JSON.stringify({
        ...event,
        session_id: runtime,
        cwd: box.at('app'),
      })
      const { stdout } = box.exec(['hook', runtime], { input })
      assert.equal(refusedIn(stdout), file)
    })
})

test("the file that Pi's extension reports", POSIX, async (t) => {
  const box = shop(t)
  box.run(['setup', 'pi'])
  const script = box.at('extension.mjs')
  fs.copyFileSync(box.at('.pi/agent/extensions/agent-mail.js'), script)
  const driver = `
    const [script, toolName, path] = process.argv.slice(1)
    const handlers = {}
    ;(await import(script)).default({ on: (name, handler) => (handlers[name] = handler) })
    const context = { cwd: process.cwd(), mode: 'tui', sessionManager: { getSessionId: () => 's1' } }
    console.log(JSON.stringify((await handlers.tool_call({ toolName, input: { path } }, context)) ?? {}))`
  for (const [tool, given, file] of [
    ['write', pathToFileURL(box.at('app/src/a b.ts')).href, 'src/a b.ts'],
    ['write', '~/app/b.ts', 'b.ts'],
    ['write', 'link/../c.ts', 'c.ts'],
    ['write', "src/it's.ts", "src/it's.ts"],
    ['edit', "src/it's.ts", 'src/it\u2019s.ts'],
    ['edit', 'file://elsewhere/a.ts', undefined],
  ])
    await t.test(`${tool} ${given}`, () => {
      const { reason } = box.run(
        ['--input-type=module', '-e', driver, script, tool, given],
        {
          file: process.execPath,
          cwd: box.at('app'),
        },
      )
      assert.equal(refusedIn(reason), file)
    })
})
