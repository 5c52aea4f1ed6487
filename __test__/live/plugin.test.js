'use strict'
// The plugin, installed from this repository's marketplace by the real Claude Code.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { ROOT } = require('../support.js')
const { Live, addresses, notices } = require('./support.js')

async function claude(box, ...args) {
  const { status, stdout, stderr } = await box.headless('claude', args).done()
  assert.equal(status, 0, stdout + stderr)
  return stdout
}

async function installPlugin(box) {
  for (const entry of ['.claude-plugin', 'plugins'])
    fs.cpSync(path.join(ROOT, entry), path.join(box.home, 'market', entry), {
      recursive: true,
    })
  await claude(
    box,
    'plugin',
    'marketplace',
    'add',
    path.join(box.home, 'market'),
  )
  await claude(box, 'plugin', 'install', 'agent-mail@agent-mail')
}

/** One primer, one notice during a turn, and one wake-up. `read` makes the model read its mail. */
async function hearsEachThingOnce(box, agent, read) {
  const window = await box.window('claude')
  let request = await window.prompt('Get to work')
  assert.deepEqual(addresses(request.text), [agent])
  assert.match(
    request.text,
    /agent-mail:agent-mail/,
    "the plugin's skill is listed",
  )
  box.send(agent)
  request = await window.work(request)
  assert.equal(notices(request.added), 1)
  request = await read(window, request)
  assert.match(request.added, /SECRET body/)
  await window.finish(request)

  await box.armed(agent)
  await window.model.staysIdle(500)
  box.send(agent)
  request = await window.model.next()
  assert.equal(notices(request.added), 1)
  await window.finish(await read(window, request))
  await window.model.staysIdle()
  return request
}

test('claude: the marketplace and the plugin are valid', async (t) => {
  const box = await Live.with(t, ['claude'], null)
  for (const folder of ['.', 'plugins/claude'])
    assert.match(
      await claude(
        box,
        'plugin',
        'validate',
        '--strict',
        path.join(ROOT, folder),
      ),
      /Validation passed/,
    )
})

test('claude: the plugin alone gives the primer, notices, tools and a wake-up', async (t) => {
  const box = await Live.with(t, ['claude'], null)
  box.write(
    '.claude/settings.json',
    JSON.stringify({ permissions: { allow: ['mcp__plugin_agent-mail_mail'] } }),
  )
  await installPlugin(box)
  const name = 'mcp__plugin_agent-mail_mail__mail_read'
  await hearsEachThingOnce(box, 'app:claude', async (window, request) => {
    request.call({ name: 'ToolSearch', input: { query: `select:${name}` } })
    request = await window.model.next()
    request.call({ name, input: {} })
    return window.model.next()
  })
})

test("claude: with the plugin and setup, each thing is said once, and setup's flags hold", async (t) => {
  const box = await Live.with(t, ['claude'], ['--agent', 'app:chosen'])
  await installPlugin(box)
  const request = await hearsEachThingOnce(
    box,
    'app:chosen',
    (window, request) => window.use(request, 'mail_read'),
  )
  assert.doesNotMatch(
    request.text,
    /mcp__plugin_agent-mail|plugin:agent-mail:mail/,
  )
})
