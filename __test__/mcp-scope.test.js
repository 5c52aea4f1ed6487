'use strict'
// The tools are approved in advance, so they act only as their own address and show only their own project's mail.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { connect } = require('./mcp-support.js')
const { POSIX, Scratch, subjects } = require('./support.js')

const serverFor = (box, agent) => connect(box, { args: ['--agent', agent] })
const startConversation = (box, runtime, event, ...flags) =>
  box.run(['hook', runtime, ...flags], { input: JSON.stringify(event) })

test('no tool acts as another address', async (t) => {
  const box = new Scratch(t)
  const { id } = box
    .open()
    .send({ from: 'app:lead', to: 'app:human', subject: 'May I?', task: true })
  const mcp = await serverFor(box, 'app:worker')
  const before = box.exec(['export']).stdout
  const calls = {
    send: { reply_to: id },
    read: {},
    finish: { id, body: 'Yes' },
    cancel: { id },
    list: {},
    ack: { ids: [id] },
    wait: {},
    reserve: { paths: ['src'] },
  }
  for (const agent of ['app:human', 'app:lead']) {
    for (const [tool, given] of Object.entries(calls)) {
      assert.equal(
        await mcp.fail(tool, { ...given, agent }),
        `These tools act only as app:worker, not as ${agent}; nothing was done. Leave agent out.`,
      )
    }
  }
  assert.equal(box.exec(['export']).stdout, before)
})

test('a call that names its own address works', async (t) => {
  const box = new Scratch(t)
  const [[id], mcp] = [box.fill(1), await serverFor(box, 'a:b')]
  for (const [tool, given] of [
    ['search'],
    ['tasks'],
    ['who'],
    ['show', { id }],
    ['read'],
    ['send', { reply_to: id }],
  ])
    await mcp.run(tool, { ...given, agent: 'a:b' })
  assert.equal(box.run(['read', 'a:a']).messages[0].sender, 'a:b')
})

test(
  "Cursor's server, which cannot tell its chats apart, acts as one in its own folder if that is named",
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const [app, other] = ['app', 'other'].map((name) =>
      box.emptyRepository(name),
    )
    for (const [conversation_id, root] of [
      ['one', other],
      ['two', app],
      ['three', app],
    ]) {
      startConversation(box, 'cursor', {
        hook_event_name: 'sessionStart',
        conversation_id,
        cursor_version: '1',
        workspace_roots: [root],
      })
    }
    const mcp = await connect(box, {
      args: [],
      name: 'cursor-vscode',
      cwd: app,
    })
    for (const agent of ['app:cursor', 'app:cursor-2'])
      assert.equal((await mcp.run('read', { agent })).agent, agent)
    assert.match(
      await mcp.fail('read', { agent: 'other:cursor' }),
      /act only as app:cursor/,
    )
    const named = await connect(box, {
      args: ['--agent', 'app:cursor'],
      name: 'cursor-vscode',
      cwd: app,
    })
    assert.match(
      await named.fail('read', { agent: 'app:cursor-2' }),
      /act only as app:cursor,/,
    )
  },
)

/** A mailbox in which `payroll` has a failed task of its own, and so a notice, and has also written to others. */
function withTwoProjects(t) {
  const box = new Scratch(t)
  const mail = box.open()
  const send = (from, to, subject, more) =>
    mail.send({ from, to, subject, body: 'word', ...more }).id
  const secret = send('payroll:lead', 'payroll:worker', 'secret', {
    task: true,
  })
  mail.releaseDelivery(mail.deliverNext('payroll:worker').token, { fail: true })
  mail.send({
    from: 'payroll:lead',
    replyTo: mail.read('payroll:lead').messages[0].id,
  })
  const received = send('payroll:lead', 'oss:claude', 'received', {
    task: true,
    replyTo: secret,
  })
  send('oss:codex', 'payroll:lead', 'sent', { task: true })
  send('oss-2:lead', 'oss-2:worker', 'secret')
  send('payroll:lead', '*', 'broadcast')
  return { box, secret, received }
}

test('search finds only mail to or from its project, and broadcasts', async (t) => {
  const mcp = await serverFor(withTwoProjects(t).box, 'oss:claude')
  const found = async (query) => subjects(await mcp.run('search', query))
  assert.deepEqual(await found({}), ['broadcast', 'sent', 'received'])
  assert.deepEqual(await found({ limit: 2 }), ['broadcast', 'sent'])
  assert.deepEqual(await found({ text: 'word' }), [
    'broadcast',
    'sent',
    'received',
  ])
  assert.deepEqual(await found({ from: 'payroll:lead' }), [
    'broadcast',
    'received',
  ])
  assert.deepEqual(await found({ to: 'payroll:worker' }), [])
})

test('tasks lists only those to or from its project', async (t) => {
  const mcp = await serverFor(withTwoProjects(t).box, 'oss:claude')
  const listed = async (filter) =>
    subjects(await mcp.run('tasks', { ...filter, all: true }))
  assert.deepEqual(await listed({}), ['sent', 'received'])
  assert.deepEqual(await listed({ project: 'payroll' }), ['sent', 'received'])
  assert.deepEqual(await listed({ from: 'payroll:lead', project: 'payroll' }), [
    'received',
  ])
  assert.deepEqual(
    await listed({ from: 'payroll:lead', to: 'payroll:worker' }),
    [],
  )
})

test("a thread leaves out another project's part of it", async (t) => {
  const { box, received } = withTwoProjects(t)
  const mcp = await serverFor(box, 'oss:claude')
  assert.deepEqual(
    subjects((await mcp.run('read', { thread: received })).messages),
    ['received'],
  )
})

test("another project's id is not found, whole or shortened", async (t) => {
  const { box, secret } = withTwoProjects(t)
  const mcp = await serverFor(box, 'oss:claude')
  // A second id with the same start must not bring a list of both, with their senders.
  box.insert({
    id: `${secret.slice(0, 35)}x`,
    sender: 'payroll:lead',
    recipient: 'payroll:worker',
  })
  for (const id of [secret, secret.slice(0, 8)]) {
    for (const [tool, given] of [
      ['show', { id }],
      ['send', { reply_to: id }],
      ['ack', { ids: [id] }],
      ['finish', { id }],
      ['cancel', { id }],
    ]) {
      assert.match(await mcp.fail(tool, given), /^Message not found/, tool)
    }
    assert.match(
      await mcp.fail('send', { reply_to: id, priority: 'wrong' }),
      /^2 problems[^]*Message not found/,
    )
  }
})

test("a project named agent-mail does not see the postmaster's mail with others", async (t) => {
  const mcp = await serverFor(withTwoProjects(t).box, 'agent-mail:claude')
  for (const query of [
    {},
    { from: 'agent-mail:postmaster' },
    { to: 'agent-mail:postmaster' },
    { text: 'secret' },
  ]) {
    assert.ok(!subjects(await mcp.run('search', query)).includes('secret'))
  }
})

test("who gives the state of another project's agents, but not what they work on", async (t) => {
  const box = new Scratch(t)
  for (const agent of ['oss:codex', 'payroll:lead']) {
    startConversation(
      box,
      'claude',
      { hook_event_name: 'SessionStart', session_id: agent, cwd: box.home },
      '--agent',
      agent,
    )
    box.run(['join', agent, '--role', 'Works'])
    box.run(['reserve', agent, agent.replace(':', '-')])
  }
  const rows = await (await serverFor(box, 'oss:claude')).run('who')
  const details = (row) =>
    ['state', 'role', 'folder', 'reserved'].filter((key) => key in row)
  assert.deepEqual(rows.map(details), [
    ['state', 'role', 'folder', 'reserved'],
    ['state'],
  ])
})

test('sending to another project, and answering it, still work', async (t) => {
  const { box, received } = withTwoProjects(t)
  const mcp = await serverFor(box, 'oss:claude')
  await mcp.run('send', { to: 'payroll:worker', subject: 'hello' })
  assert.equal((await mcp.run('finish', { id: received })).state, 'done')
  assert.equal(box.run(['list', 'payroll:worker'])[0].subject, 'hello')
})

test('mail_join takes a name in its own project or a new one, and can go back', async (t) => {
  const box = new Scratch(t)
  box.fill(1, { from: 'app:a', to: 'app:reviewer' })
  const mcp = await serverFor(box, 'app:worker')
  for (const agent of [
    'app:reviewer',
    'fresh:one',
    'fresh:two',
    'app:worker',
  ]) {
    await mcp.run('join', { agent })
    assert.equal((await mcp.run('read')).agent, agent)
  }
})

test('mail_join is refused a name in another project, the person and the postmaster', async (t) => {
  const box = new Scratch(t)
  box.fill(1, { from: 'payroll:lead', to: 'awaited:worker' })
  box.sql(
    "INSERT INTO known_repositories (path, project) VALUES ('/quiet', 'quiet')",
  )
  const mcp = await serverFor(box, 'app:worker')
  for (const agent of ['payroll:new', 'awaited:worker', 'quiet:new'])
    assert.match(
      await mcp.fail('join', { agent }),
      /another project.*Take a name in app,/,
    )
  for (const agent of ['app:human', 'fresh:human'])
    assert.match(await mcp.fail('join', { agent }), /the person's address/)
  assert.match(
    await mcp.fail('join', { agent: 'agent-mail:postmaster' }),
    /the mailbox itself/,
  )
  assert.equal((await mcp.run('read')).agent, 'app:worker')
})

test('mail_join is refused the name of a live conversation until that ends', async (t) => {
  const box = new Scratch(t)
  const event = (hook_event_name) =>
    startConversation(
      box,
      'claude',
      { hook_event_name, session_id: 's1', cwd: box.home },
      '--agent',
      'app:lead',
    )
  const mcp = await serverFor(box, 'app:worker')
  event('SessionStart')
  assert.match(
    await mcp.fail('join', { agent: 'app:lead' }),
    /^app:lead is in use.*mail_who/,
  )
  event('SessionEnd')
  assert.equal((await mcp.run('join', { agent: 'app:lead' })).agent, 'app:lead')
})

test('mail_join is refused the name of another server, from its start and through a join, until it ends', async (t) => {
  const box = new Scratch(t)
  const [lead, worker] = [
    await serverFor(box, 'app:lead'),
    await serverFor(box, 'app:worker'),
  ]
  assert.match(await worker.fail('join', { agent: 'app:lead' }), /is in use/)
  await lead.run('join', { agent: 'app:chief' })
  assert.match(await worker.fail('join', { agent: 'app:chief' }), /is in use/)
  await worker.run('join', { agent: 'app:lead' })
  await lead.close()
  await worker.run('join', { agent: 'app:chief' })
})

test('mail_join is refused the name of a program that waits for mail', async (t) => {
  const box = new Scratch(t)
  box.start(['listen', 'app:pool'])
  await box.armed('app:pool')
  assert.match(
    await (
      await serverFor(box, 'app:worker')
    ).fail('join', { agent: 'app:pool' }),
    /is in use/,
  )
})
