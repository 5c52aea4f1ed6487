'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const {
  NOTE,
  POSIX,
  ROOT,
  Scratch,
  assertHas,
  ids,
  range,
  snapshot,
  until,
} = require('./support.js')

/** A server driven by hand, for what the client would hide. */
async function raw(box, launcher = []) {
  const args = ['mcp', '--agent', 'a:b']
  const server =
    launcher.length > 0
      ? box.start([...launcher, ...args], { file: process.execPath })
      : box.start(args)
  server.post = (message) =>
    server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`)
  server.call = (id, name, given) =>
    server.post({
      id,
      method: 'tools/call',
      params: { name, arguments: given },
    })
  server.post({
    id: 0,
    method: 'initialize',
    params: {
      protocolVersion: '2024-11-05',
      capabilities: {},
      clientInfo: { name: 'x', version: '1' },
    },
  })
  assert.equal((await server.json()).result.protocolVersion, '2024-11-05')
  server.post({ method: 'notifications/initialized' })
  return server
}

test('there are at most 14 tools in 7,500 bytes, and none takes the caller as an argument', async (t) => {
  const { tools } = await (await connect(new Scratch(t))).listTools()
  assert.equal(
    tools.map((tool) => tool.name.slice(5)).join(),
    'send,read,finish,tasks,cancel,list,show,search,ack,wait,status,who,join,reserve',
  )
  const bytes = Buffer.byteLength(JSON.stringify({ tools }))
  assert.ok(
    tools.length <= 14 && bytes <= 7500,
    `${tools.length} tools in ${bytes} bytes`,
  )
  assert.deepEqual(
    tools
      .filter(({ inputSchema }) => inputSchema.properties.agent)
      .map(({ name }) => name),
    ['mail_status', 'mail_join'],
  )
  snapshot('tools.json', `${JSON.stringify(tools, null, 2)}\n`)
})

for (const mode of ['legacy', 'auto']) {
  test(`every tool works, with the client's ${mode} negotiation`, async (t) => {
    const box = new Scratch(t)
    const mcp = await connect(box, {
      options: { versionNegotiation: { mode } },
    })
    const spec = box.write('docs/spec.md', '')
    const sender = await connect(box, { args: ['--agent', 'a:a'] })
    const sent = await sender.run('send', {
      to: 'a:b',
      subject: 'Review',
      body: 'the schema',
      refs: ['spec.md'],
      cwd: 'docs',
      key: 'k',
    })
    await t.test('mail_send', () => {
      assert.deepEqual(Object.keys(sent), [
        'id',
        'from',
        'to',
        'subject',
        'date',
        'warnings',
      ])
    })
    await t.test('mail_wait', async () => {
      assert.deepEqual(ids((await mcp.run('wait')).messages), [sent.id])
    })
    await t.test('mail_list', async () => {
      assert.deepEqual(await mcp.run('list'), box.run(['list', 'a:b']))
    })
    await t.test('mail_search', async () => {
      assert.deepEqual(
        await mcp.run('search', { text: 'schema', since: '1h' }),
        box.run(['search', 'schema']),
      )
    })
    await t.test('mail_show, which marks nothing', async () => {
      const shown = await mcp.run('show', { id: sent.id })
      assert.deepEqual(shown, box.run(['show', sent.id]))
      assert.equal(box.status().unread, 1)
    })
    await t.test('mail_read', async () => {
      const read = await mcp.run('read')
      assert.deepEqual(read.note, NOTE)
      assert.deepEqual(read.messages[0].refs, [spec])
      assert.deepEqual(read.next, ['mail_ack {"all":true}', 'mail_wait {}'])
    })
    await t.test('mail_ack', async () => {
      assert.deepEqual((await mcp.run('ack', { all: true })).ids, [sent.id])
    })
    await t.test('mail_read of a thread', async () => {
      const reply = await mcp.run('send', { reply_to: sent.id, body: 'Done' })
      assert.deepEqual(
        ids((await mcp.run('read', { thread: sent.id })).messages),
        [sent.id, reply.id],
      )
    })
    await t.test('mail_status', async () => {
      assert.deepEqual(await mcp.run('status'), box.run(['status']))
      assert.deepEqual(await mcp.run('status', { agent: 'a:a' }), [
        box.status('a:a'),
      ])
    })
  })
}

for (const name of ['claude-code', 'gemini-cli-mcp-client']) {
  test(`each result for ${name} has the note exactly when it carries another agent's text`, async (t) => {
    const box = new Scratch(t)
    const mcp = await connect(box, { name })
    const noted = async (calls) => {
      const tools = []
      for (const [tool, given] of Object.entries(calls)) {
        const { content, isError } = await mcp.callTool({
          name: `mail_${tool}`,
          arguments: given,
        })
        assert.ok(!isError, content[0].text)
        if (content.some(({ text }) => text.includes(NOTE))) tools.push(tool)
      }
      return tools.join()
    }
    const calls = {
      list: {},
      search: { from: 'a:a' },
      wait: { timeout_seconds: 0 },
      read: {},
      ack: { all: true },
      status: {},
    }
    assert.equal(
      await noted({ ...calls, send: { to: 'a:a', subject: 'mine' } }),
      '',
    )
    const [id] = box.fill(1)
    assert.equal(
      await noted({ ...calls, show: { id }, send: { reply_to: id } }),
      'list,search,wait,read,show,send',
    )
  })
}

test('Gemini CLI may add its own argument, and gets an object', async (t) => {
  const box = new Scratch(t)
  const mcp = await connect(box, { name: 'gemini-cli-mcp-client' })
  const run = (tool, given) =>
    mcp.run(tool, { ...given, wait_for_previous: true })
  await t.test('for an empty list', async () => {
    assert.deepEqual(await run('list'), { messages: [] })
    assert.deepEqual(await run('search', { text: 'x' }), { messages: [] })
  })
  const [id] = box.fill(1)
  await t.test('with the note, for a list of mail', async () => {
    assert.deepEqual(await run('list'), {
      note: NOTE,
      messages: box.run(['list', 'a:b']),
    })
    assert.deepEqual(await run('search', { text: '0' }), {
      note: NOTE,
      messages: box.run(['search', '0']),
    })
  })
  await t.test('for a list of agents', async () => {
    assert.deepEqual(await run('status'), { agents: box.run(['status']) })
    assert.deepEqual(await run('who'), { agents: box.run(['who']) })
  })
  await t.test('as it is from the other tools', async () => {
    for (const [tool, given] of [['wait'], ['read'], ['ack', { all: true }]])
      assert.equal((await run(tool, given)).count, 1)
    assert.equal((await run('show', { id })).id, id)
    assert.equal((await run('send', { reply_to: id })).to, 'a:a')
  })
})

test('arguments are accepted as models really send them', async (t) => {
  const box = new Scratch(t)
  const mcp = await connect(box)
  const blanks = { reply_to: '', key: null, cwd: '', agent: '' }
  for (const [to, refs] of [
    ['["a:c","a:d"]', '["."]'],
    [['a:c', 'a:d'], '.'],
    ['a:c, a:d', ['.']],
  ]) {
    const { messages } = await mcp.run('send', {
      ...blanks,
      to,
      refs,
      subject: 42,
      body: '["as it is"]',
    })
    assertHas(box.run(['show', messages[1].id]), {
      subject: '42',
      body: '["as it is"]',
      refs: [box.home],
    })
  }
  const reader = await connect(box, { args: ['--agent', 'a:c'] })
  const read = await reader.run('read', {
    limit: '2',
    all: 'false',
    unacked: null,
    thread: '',
    from: '',
  })
  assert.equal(
    (
      await reader.run('ack', {
        ids: JSON.stringify(ids(read.messages)),
        all: false,
      })
    ).count,
    2,
  )
})

test('errors name tools and arguments, never commands and flags', async (t) => {
  const mcp = await connect(new Scratch(t))
  const draft = { to: 'a:c', subject: 's' }
  const mistakes = [
    [
      'send',
      { ...draft, body: 'x'.repeat(2001) },
      /^Body is 2001 characters; the limit is 2000\. .*mail_send.*"refs"/,
    ],
    [
      'send',
      { ...draft, subject: 'x'.repeat(201), refs: ['gone'], body: '\x1b' },
      /^3 problems.*\n.*\n.*with refs\.\n3\. refs entry does not exist/,
    ],
    ['send', {}, /needs `to` .* and `subject`/],
    ['send', { ...draft, from: 'a:b' }, /takes no from.*Leave it out/],
    ['send', { ...draft, replyTo: 'x' }, /Use reply_to/],
    ['send', { ...draft, to: 'z:*' }, /mail_who/],
    ['send', { ...draft, refs: 7 }, /refs must be an array of strings, got 7/],
    ['read', { from: 'A:B' }, /Use a:b/],
    ['read', { all: true, unacked: true }, /both all and unacked/],
    [
      'show',
      { id: '00000000-0000-4000-8000-000000000000' },
      /^Message not found.*mail_list/,
    ],
    ['search', { since: 'soon' }, /^Invalid since/],
    ['ack', {}, /"ids"/],
    ['wait', { timeout_seconds: -1 }, /between 0 and 3600/],
    ['reserve', {}, /mail_reserve .*"paths"/],
    ['join', { role: 'x'.repeat(121) }, /at most 120 .* has 121/],
  ]
  for (const [tool, given, expected] of mistakes) {
    const error = await mcp.fail(tool, given)
    assert.match(error, expected)
    assert.doesNotMatch(error, /--\w|agent-mail \w/)
  }
})

test('mail_read stops under 10,000 bytes, and an ack straight after it finds the mail read', async (t) => {
  const box = new Scratch(t)
  const sent = box.fill(20, { body: '😀'.repeat(2000) })
  const mcp = await connect(box)
  for (const round of range(20)) {
    const read = await mcp.run('read', { limit: 20 })
    assert.ok(Buffer.byteLength(JSON.stringify(read)) < 10_000)
    assert.deepEqual((await mcp.run('ack', { all: true })).ids, [sent[round]])
  }
})

test('mail is not marked if its result is never written', POSIX, async (t) => {
  const box = new Scratch(t)
  box.fill(1)
  const server = await raw(box)
  server.stdout.destroy()
  server.call(1, 'mail_read')
  server.stdin.end()
  await server.exited
  assert.equal(box.status().unread, 1)
})

test('mail_wait lets other calls run, times out, and consumes nothing when cancelled', async (t) => {
  const box = new Scratch(t)
  const [mcp, cancel] = [await connect(box), new AbortController()]
  assert.equal((await mcp.run('wait', { timeout_seconds: 0.01 })).timeout, true)
  const cancelled = mcp.run(
    'wait',
    { timeout_seconds: 3600 },
    { signal: cancel.signal },
  )
  await box.armed('a:b')
  cancel.abort()
  await assert.rejects(cancelled)
  await until(() => box.status().watch_state === 'released')
  const waiting = mcp.run('wait')
  await box.armed('a:b')
  assert.equal((await mcp.run('status')).length, 1)
  const [id] = box.fill(1)
  assert.deepEqual(ids((await waiting).messages), [id])
  assert.equal(box.status().unread, 1)
})

test(
  'the server ends, releasing its watch, when its input closes or on SIGTERM',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    assert.deepEqual(box.exec(['mcp'], { input: '' }).status, 0)
    for (const [launcher, signal] of [
      [[], null],
      [[path.join(ROOT, 'npm/cli.js')], null],
      [[], 'SIGTERM'],
    ]) {
      const server = await raw(box, launcher)
      server.post({ id: 1, method: 'no/such/method' })
      assert.equal((await server.json()).error.code, -32601)
      server.call(2, 'mail_wait', { timeout_seconds: 3600 })
      await box.armed('a:b')
      if (signal) server.kill(signal)
      else server.stdin.end()
      assert.deepEqual(await server.exited, [signal ? null : 0, signal])
      assert.equal(box.status().watch_state, 'released')
    }
  },
)

test("the server's address, like that of the hooks,", async (t) => {
  const box = new Scratch(t)
  const cwd = path.join(box.home, 'My App/src')
  fs.mkdirSync(cwd, { recursive: true })
  box.emptyRepository('My App')
  box.run(['join', 'a:joined', '--session', 's1'])
  const who = async (options, _meta) =>
    (
      await (
        await connect(box, { args: [], cwd, ...options })
      ).run('read', {}, { _meta })
    ).agent
  const env = { CLAUDE_CODE_SESSION_ID: 's1', AGENT_MAIL_AGENT: 'a:env' }
  await t.test('comes from the repository and the client', async () => {
    assert.equal(await who({ name: 'gemini-cli-mcp-client' }), 'my-app:gemini')
    assert.equal(await who({ name: 'Some Editor' }), 'my-app:some-editor')
  })
  await t.test('is the joined one, even with --agent', async () => {
    assert.equal(
      await who({ name: 'claude-code', env, args: ['--agent', 'a:flag'] }),
      'a:joined',
    )
  })
  await t.test(
    "ignores another runtime's conversation, for --agent or the variable",
    async () => {
      // Claude Code's variable has leaked into a Codex that runs within it.
      assert.equal(
        await who({
          name: 'codex-mcp-client',
          env,
          args: ['--agent', 'a:flag'],
        }),
        'a:flag',
      )
      assert.equal(await who({ name: 'codex-mcp-client', env }), 'a:env')
    },
  )
  await t.test("follows the conversation in Codex's metadata", async () => {
    assert.equal(
      await who(
        { name: 'codex-mcp-client' },
        { 'x-codex-turn-metadata': { session_id: 's1' } },
      ),
      'a:joined',
    )
  })
  if (POSIX.skip) return
  await t.test('follows a conversation that was cleared', async () => {
    for (const [session_id, source] of [
      ['s1', 'startup'],
      ['s2', 'clear'],
    ]) {
      box.run(['hook', 'claude'], {
        input: JSON.stringify({
          hook_event_name: 'SessionStart',
          session_id,
          source,
        }),
      })
    }
    box.run(['join', 'a:cleared', '--session', 's2'])
    assert.equal(await who({ name: 'claude-code', env }), 'a:cleared')
  })
})
