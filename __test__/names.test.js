'use strict'
// The names that conversations get when nobody gives them one.

const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const fs = require('node:fs')
const { test } = require('node:test')
const { range } = require('./support.js')
const { Worktrees } = require('./worktrees.js')

const addressOf = (reply) =>
  /agents is (\S+)\./.exec(reply.hookSpecificOutput.additionalContext)[1]
const numbered = (count) =>
  range(count).map((at) => (at ? `app:claude-${at + 1}` : 'app:claude'))

/** Starts a conversation in a process of its own. */
function begin(
  box,
  folder,
  {
    runtime = 'claude',
    id = randomUUID(),
    source = 'startup',
    host = box.runtimeProcess(),
  } = {},
) {
  const hook = (hook_event_name) =>
    box.run(['hook', runtime], {
      input: JSON.stringify({
        hook_event_name,
        session_id: id,
        source,
        cwd: box.at(folder),
      }),
      env: host.env,
    })
  const reply = hook('SessionStart')
  return {
    id,
    host,
    hook,
    agent: addressOf(reply),
    primer: reply.hookSpecificOutput.additionalContext,
    crash: host.crash,
  }
}

for (const [where, trees] of [
  ['one folder', []],
  ['four worktrees', ['one', 'two', 'three']],
]) {
  test(`sixteen conversations that start at once in ${where} get sixteen names`, async (t) => {
    const box = new Worktrees(t, ...trees)
    const folders = ['app', ...trees]
    const hooks = range(16).map(() => box.start(['hook', 'claude']))
    for (const [at, hook] of hooks.entries())
      hook.stdin.end(
        JSON.stringify({
          hook_event_name: 'SessionStart',
          session_id: `s${at}`,
          cwd: box.at(folders[at % folders.length]),
        }),
      )
    const ended = await Promise.all(hooks.map((hook) => hook.done()))
    for (const { status, stderr } of ended)
      assert.deepEqual({ status, stderr }, { status: 0, stderr: '' })
    const names = ended.map(({ stdout }) => addressOf(JSON.parse(stdout)))
    assert.deepEqual(names.toSorted(), numbered(16).toSorted())
    const rows = box.run(['who']).map(({ agent, folder }) => [agent, folder])
    assert.deepEqual(
      Object.fromEntries(rows),
      Object.fromEntries(
        names.map((name, at) => [name, box.at(folders[at % folders.length])]),
      ),
    )
  })
}

test('the hooks and the MCP server of a second conversation agree on its name', async (t) => {
  const box = new Worktrees(t)
  const [first, second] = [begin(box, 'app'), begin(box, 'app')]
  assert.deepEqual([first.agent, second.agent], numbered(2))
  box.fill(1, { to: second.agent })
  assert.deepEqual(first.hook('PostToolUse'), {})
  assert.match(
    second.hook('PostToolUse').hookSpecificOutput.additionalContext,
    /1 unread message for app:claude-2/,
  )

  const server = box.start(['mcp'], {
    cwd: box.at('app'),
    env: { CLAUDE_CODE_SESSION_ID: second.id },
  })
  const ask = (id, method, params) => (
    server.stdin.write(
      `${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`,
    ),
    server.json()
  )
  await ask(1, 'initialize', {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo: { name: 'claude-code', version: '1' },
  })
  const { result } = await ask(2, 'tools/call', {
    name: 'mail_read',
    arguments: {},
  })
  const { agent, count } = JSON.parse(result.content[0].text)
  assert.deepEqual({ agent, count }, { agent: second.agent, count: 1 })
})

test('after a crash each worktree gets its name and its mail back, in any order', async (t) => {
  const box = new Worktrees(t, 'one', 'two')
  const before = ['app', 'one', 'two'].map((folder) => begin(box, folder))
  box.run(['join', 'app:reviewer', '--session', before[2].id])
  await Promise.all(before.map(({ crash }) => crash()))
  box.fill(2, { to: 'app:claude-2' })
  const after = ['two', 'one', 'app'].map((folder) => begin(box, folder))
  assert.deepEqual(
    after.map(({ agent }) => agent),
    ['app:reviewer', 'app:claude-2', 'app:claude'],
  )
  assert.match(after[1].primer, /It has 2 unread/)
})

test("another worktree, and another runtime, does not inherit a conversation's name", async (t) => {
  const box = new Worktrees(t, 'one', 'two')
  const [plain, joined] = [begin(box, 'app'), begin(box, 'one')]
  box.run(['join', 'app:reviewer', '--session', joined.id])
  plain.hook('SessionEnd')
  await joined.crash()
  assert.equal(begin(box, 'two').agent, 'app:claude-2')
  assert.equal(begin(box, 'one', { runtime: 'codex' }).agent, 'app:codex')
  assert.equal(begin(box, 'one').agent, 'app:reviewer')
  assert.equal(begin(box, 'app').agent, 'app:claude')
})

test('a conversation keeps its name when it is compacted, cleared or resumed, though an earlier name is free', async (t) => {
  const box = new Worktrees(t)
  const [first, { id, host }] = [begin(box, 'app'), begin(box, 'app')]
  await first.crash()
  assert.equal(
    begin(box, 'app', { id, host, source: 'compact' }).agent,
    'app:claude-2',
  )
  const cleared = begin(box, 'app', { host, source: 'clear' })
  assert.equal(cleared.agent, 'app:claude-2')
  await host.crash()
  assert.equal(
    begin(box, 'app', { id: cleared.id, source: 'resume' }).agent,
    'app:claude-2',
  )
})

test('a conversation that is resumed after its name was taken gets another', async (t) => {
  const box = new Worktrees(t)
  for (const leave of [
    (conversation) => conversation.crash(),
    (conversation) => conversation.hook('SessionEnd'),
  ]) {
    const first = begin(box, 'app')
    await leave(first)
    assert.equal(begin(box, 'app').agent, first.agent)
    assert.notEqual(
      begin(box, 'app', { id: first.id, source: 'resume' }).agent,
      first.agent,
    )
  }
})

test("a removed worktree's name is given again only once its mail is dealt with", async (t) => {
  const box = new Worktrees(t, 'one', 'two', 'three')
  begin(box, 'app')
  await begin(box, 'one').crash()
  box.fill(1, { to: 'app:claude-2' })
  for (const folder of ['one', 'app/.git/worktrees/one'])
    fs.rmSync(box.at(folder), { recursive: true })
  assert.equal(begin(box, 'two').agent, 'app:claude-3')
  box.run(['read', 'app:claude-2', '--ack'])
  assert.equal(begin(box, 'three').agent, 'app:claude-2')
})

test('a joined name is remembered even if it looks like an automatic name of another project', async (t) => {
  const box = new Worktrees(t)
  for (const name of ['team:claude-tests', 'team:claude']) {
    const first = begin(box, 'app')
    box.run(['join', name, '--session', first.id])
    await first.crash()
    const second = begin(box, 'app')
    assert.equal(second.agent, name)
    await second.crash()
  }
})

test("an automatic name lapses when the mailbox gains a relay, since another machine's clone has it too", async (t) => {
  const box = new Worktrees(t, 'one')
  const before = [begin(box, 'app'), begin(box, 'one')]
  box.run(['join', 'app:claude', '--session', before[0].id, '--role', 'Leads'])
  box.run(['join', 'app:reviewer', '--session', before[1].id])
  await Promise.all(before.map(({ crash }) => crash()))
  box.run(['relay', 'init', '--name', 'laptop', '--url', 'nats://127.0.0.1:1'])
  assert.equal(begin(box, 'app').agent, 'app:claude-laptop')
  assert.equal(begin(box, 'one').agent, 'app:reviewer')
})

test('the address that a conversation leaves is gone, and its next user starts without a role', (t) => {
  const box = new Worktrees(t, 'one')
  const { id } = begin(box, 'app')
  box.run(['join', 'app:claude', '--role', 'Parses'])
  box.run(['join', 'app:parser', '--session', id])
  assert.deepEqual(
    box.run(['who']).map(({ agent, state }) => [agent, state]),
    [
      ['app:claude', 'gone'],
      ['app:parser', 'away'],
    ],
  )
  assert.match(
    box.run([
      'send',
      '--from',
      'app:lead',
      '--to',
      'app:claude',
      '--subject',
      's',
    ]).warnings[0],
    /^app:claude is gone/,
  )
  assert.equal(begin(box, 'one').agent, 'app:claude')
  const [{ state, role, folder }] = box.run(['who', '--agent', 'app:claude'])
  assert.deepEqual(
    { state, role, folder },
    { state: 'away', role: undefined, folder: box.at('one') },
  )
})

test('a retired conversation is told of no mail, and its next start brings it back with that mail', async (t) => {
  const box = new Worktrees(t)
  const first = begin(box, 'app')
  box.fill(1, { to: first.agent })
  box.run(['retire', first.agent])
  box.fill(1, { to: '*' })
  assert.deepEqual(
    ['UserPromptSubmit', 'PostToolUse', 'Stop'].map(first.hook),
    [{}, {}, {}],
  )
  await first.crash()
  assert.match(begin(box, 'app').primer, /is app:claude\. It has 2 unread/)
})
