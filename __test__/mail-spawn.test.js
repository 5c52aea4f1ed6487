'use strict'
// Agents that start workers: only when the person has allowed it, and within the cap.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, assertHas, range } = require('./support.js')
const { TMUX, Team, isRunning } = require('./worker-support.js')

const toolsOf = async (client) => (await client.listTools()).tools
const hasSpawn = async (client) =>
  (await toolsOf(client)).some(({ name }) => name === 'mail_spawn')

function withCap(t, cap) {
  const box = new Team(t)
  box.run(['setup', 'claude', '--workers', String(cap)])
  return box
}

test('setup --workers', TMUX, async (t) => {
  const box = new Team(t)
  const capFile = path.join(box.home, '.config/agent-mail/caps/claude')
  const setup = (...flags) => box.run(['setup', 'claude', ...flags]).runtimes[0]
  const lead = await box.lead()
  await t.test('is needed for mail_spawn', async () => {
    assert.equal(await hasSpawn(lead), false)
    assert.match(
      await lead.fail('spawn', { name: 'api' }),
      /Ask them to run: agent-mail setup claude --workers 3/,
    )
    box.assertNothingLeft()
  })
  await t.test('changes nothing in a dry run', () => {
    assert.deepEqual(setup('--workers', '2', '--dry-run').changed, [capFile])
    assert.equal(fs.existsSync(capFile), false)
  })
  await t.test(
    'adds the tool, within the bytes that the list may have',
    async () => {
      assertHas(setup('--workers', '2').choices, { workers: 2 })
      const tools = await toolsOf(await box.lead())
      const { name, inputSchema } = tools.at(-1)
      assert.deepEqual(
        [name, ...Object.keys(inputSchema.properties).toSorted()],
        ['mail_spawn', 'name', 'profile', 'role', 'stop'],
      )
      const bytes = Buffer.byteLength(JSON.stringify({ tools }))
      assert.ok(bytes <= 7500, `${bytes} bytes`)
    },
  )
  await t.test('adds it for no other runtime or client', async () => {
    for (const name of ['codex-mcp-client', 'unknown']) {
      const other = await box.lead('app:other', { name })
      assert.equal(await hasSpawn(other), false)
      assert.match(await other.fail('spawn', { name: 'api' }), /--workers/)
    }
  })
  await t.test(
    'stays through a later setup, and gives doctor no finding',
    () => {
      assertHas(setup(), { changed: [] })
      assert.equal(setup().choices.workers, 2)
      assert.deepEqual(JSON.parse(box.exec(['doctor']).stdout).findings, [])
    },
  )
  await t.test('is taken back at once by 0, and by --remove', async () => {
    setup('--workers', '0')
    assert.match(
      await lead.fail('spawn', { name: 'api' }),
      /has not let agents start workers/,
    )
    setup('--workers', '1')
    setup('--remove')
    assert.equal(fs.existsSync(capFile), false)
  })
  await t.test('refuses a cap out of range, or for one repository', () => {
    for (const cap of ['-1', '101'])
      assert.match(
        box.fail(['setup', 'claude', '--workers', cap]),
        /--workers.*0.*100/,
      )
    assert.match(
      box.fail(['setup', 'claude', '--project', '--workers', '1']),
      /leave out --project/,
    )
  })
})

test('the cap', TMUX, async (t) => {
  const box = withCap(t, 3)
  box.spawn('app:persons')
  const leads = await Promise.all(range(4).map(() => box.lead()))
  let started
  await t.test(
    "holds under sixteen simultaneous calls, and does not count the person's workers",
    async () => {
      const results = await Promise.all(
        range(16).map((at) =>
          leads[at % 4].callTool({
            name: 'mail_spawn',
            arguments: { name: `w${at}` },
          }),
        ),
      )
      const answers = results.map(({ content }) => JSON.parse(content[0].text))
      started = answers
        .filter(({ state }) => state === 'working')
        .map(({ agent }) => agent)
      assert.equal(started.length, 3)
      assert.equal(
        answers.filter(({ error }) => /may have 3 live workers/.test(error))
          .length,
        13,
      )
      assert.equal(box.git('branch', '--list', 'agent/*').split('\n').length, 4)
    },
  )
  await t.test(
    'holds after an agent has emptied the mailbox and taken another project',
    async () => {
      box.sql('DELETE FROM sessions; DELETE FROM agents')
      for (const lead of [leads[0], await box.lead('elsewhere:lead')])
        assert.match(
          await lead.fail('spawn', { name: 'more' }),
          /may have 3 live workers/,
        )
    },
  )
  await t.test('does not refuse a worker that is live already', async () => {
    assertHas(await leads[0].run('spawn', { name: started[0] }), {
      agent: started[0],
    })
  })
  await t.test(
    'has room once one is stopped, and counts a resume',
    async () => {
      assertHas(await leads[0].run('spawn', { name: started[0], stop: true }), {
        removed: false,
      })
      await leads[0].run('spawn', { name: 'more' })
      assert.match(
        await leads[0].fail('spawn', { name: started[0] }),
        /may have 3 live workers/,
      )
    },
  )
})

test('an agent', TMUX, async (t) => {
  const box = withCap(t, 3)
  const [lead, other] = [await box.lead(), await box.lead('app:other')]
  const answer = await lead.run('spawn', {
    name: 'api',
    profile: 'claude',
    role: 'API',
  })
  box.spawn('app:persons')
  const worker = await box.started(0)
  await t.test('starts a worker in its own project and repository', () => {
    assertHas(answer, {
      agent: 'app:api',
      branch: 'agent/api',
      state: 'working',
    })
    assert.equal(box.run(['who', '--agent', 'app:api'])[0].role, 'API')
  })
  await t.test('passes no flag, path or other project', async () => {
    for (const [given, refusal] of [
      [{ name: 'x', base: 'HEAD' }, /base/],
      [{ name: 'x', args: ['--yolo'] }, /args/],
      [{ name: 'x', profile: '--yolo' }, /Unknown profile/],
      [{ name: '../x' }, /\.\.\/x/],
      [{ name: 'other:x' }, /not in your project/],
      [{ name: 'human' }, /app:human/],
      [{ name: 'api', stop: true, remove: true }, /remove/],
      [{}, /Give name/],
    ])
      assert.match(await lead.fail('spawn', given), refusal)
  })
  await t.test('stops only its own workers', async () => {
    assert.match(
      await other.fail('spawn', { name: 'api', stop: true }),
      /was started by app:lead/,
    )
    assert.match(
      await lead.fail('spawn', { name: 'persons', stop: true }),
      /was started by the person/,
    )
    assert.ok(box.runs.every(({ pid }) => isRunning(pid)))
  })
  await t.test(
    'that is a worker can use neither the tool nor the commands, whatever it unsets',
    async () => {
      const requests = [
        {
          method: 'initialize',
          params: {
            protocolVersion: '2025-06-18',
            capabilities: {},
            clientInfo: { name: 'claude-code', version: '1' },
          },
        },
        { method: 'tools/list' },
        {
          method: 'tools/call',
          params: { name: 'mail_spawn', arguments: { name: 'child' } },
        },
      ].map(
        (request, id) =>
          `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`,
      )
      const [served, ...refusals] = await worker.call(
        async ({ childProcess }, exe, input) => {
          const env = { HOME: process.env.HOME, PATH: process.env.PATH }
          const server = childProcess.spawn(exe, ['mcp'], { env })
          server.stdin.write(input)
          let output = ''
          for await (const chunk of server.stdout)
            if ((output += chunk).split('\n').length > 3) break
          server.kill()
          const commands = [
            'spawn app:child',
            'stop app:persons',
            'attach app:persons',
            'setup claude --workers 9',
          ]
          return [
            output,
            ...commands.map(
              (line) =>
                `${childProcess.spawnSync(exe, line.split(' '), { env }).stderr}`,
            ),
          ]
        },
        EXE,
        requests.join(''),
      )
      assert.match(served, /"mail_reserve"/)
      assert.doesNotMatch(served, /"mail_spawn"/)
      for (const refusal of [served, ...refusals])
        assert.match(refusal, /A worker cannot start/)
    },
  )
  await t.test('cannot get round the cap in its shell', () => {
    const script = `require('node:child_process').spawnSync(${JSON.stringify(EXE)}, process.argv.slice(2), { stdio: 'inherit' })`
    const runtime = box.write('lead/claude', script)
    for (const line of [
      'spawn app:child',
      'stop app:persons',
      'setup claude --workers 9',
    ]) {
      const { stderr } = box.exec([runtime, ...line.split(' ')], {
        file: process.execPath,
        cwd: box.repository,
        env: { CLAUDE_CODE_SESSION_ID: 'lead' },
      })
      assert.match(stderr, /is for the person.*mail_spawn/)
    }
  })
})

test(
  "a worker has the variables that its lead's runtime withholds from MCP servers",
  TMUX,
  async (t) => {
    const box = withCap(t, 1)
    const runtime = box.write(
      'lead/claude',
      `const { WITHHELD, ...env } = process.env
     require('node:child_process').spawn(${JSON.stringify(EXE)}, ['mcp', '--agent', 'app:lead'], { stdio: 'inherit', env })`,
    )
    const lead = await box.lead(null, {
      command: [process.execPath, runtime],
      env: { WITHHELD: 'key' },
    })
    await lead.run('spawn', { name: 'api' })
    assert.equal((await box.started(0)).env.WITHHELD, 'key')
  },
)

test(
  'a lead that has taken another address still stops its workers',
  TMUX,
  async (t) => {
    const box = withCap(t, 1)
    const runtime = box.write(
      'lead/claude',
      `require('node:child_process').spawn(${JSON.stringify(EXE)}, ['mcp'], { stdio: 'inherit' })`,
    )
    const lead = await box.lead(null, { command: [process.execPath, runtime] })
    await lead.run('spawn', { name: 'api' })
    await lead.run('join', { agent: 'app:lead' })
    assertHas(await lead.run('spawn', { name: 'api', stop: true }), {
      agent: 'app:api',
    })
  },
)
