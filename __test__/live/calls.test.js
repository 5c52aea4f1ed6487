'use strict'
// What spares a model its calls, in the real runtimes.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { EXE, until } = require('../support.js')
const { Live, RUNTIMES, Window } = require('./support.js')

const WOKEN = ['claude', 'codex', 'opencode', 'pi', 'copilot', 'qwen']

const send = (box, to, ...flags) =>
  box.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    to,
    '--subject',
    'SECRET',
    ...flags,
  ]).id
const sendFyi = (box, to) => send(box, to, '--priority', 'fyi')
const statusOf = (box, id) => box.run(['show', id]).receipts[0].status

/** For each runtime that can run a command unasked, its flags for that and the call. */
const SHELLS = {
  claude: [
    ['--permission-mode=default', '--allowedTools=Bash'],
    (command) => ({ name: 'Bash', input: { command } }),
  ],
  codex: [
    ['--sandbox', 'workspace-write'],
    (cmd) => ({ name: 'exec_command', input: { cmd } }),
  ],
  gemini: [
    ['--yolo'],
    (command) => ({ name: 'run_shell_command', input: { command } }),
  ],
  opencode: [
    [],
    (command) => ({ name: 'bash', input: { command, description: 'Read' } }),
  ],
  pi: [[], (command) => ({ name: 'bash', input: { command } })],
  copilot: [
    ['--allow-all-tools', '--allow-all-paths'],
    (command) => ({ name: 'bash', input: { command, description: 'Read' } }),
  ],
  qwen: [
    ['--yolo'],
    (command) => ({ name: 'run_shell_command', input: { command } }),
  ],
}

for (const runtime of Object.keys(RUNTIMES)) {
  const agent = `app:${runtime}`
  const [args, shell] = SHELLS[runtime]

  test(`${runtime}: only a turn that ends normally acknowledges the fyi that it has read`, async (t) => {
    const box = await Live.with(t, [runtime])
    const window = await box.window(runtime, { args })
    let request = await window.prompt('Look at your mail')
    const byTool = sendFyi(box, agent)
    request = await window.use(request, 'mail_read')
    if (WOKEN.includes(runtime))
      assert.match(request.added, /"reachable":true,"next":\[\]/)
    const byShell = sendFyi(box, agent)
    request.call(shell(`${EXE} read ${agent}`))
    request = await window.model.next()
    assert.match(request.added, new RegExp(byShell))
    assert.doesNotMatch(request.added, /agent-mail ack /)
    assert.equal(statusOf(box, byTool), 'read')
    await window.finish(request)
    await until(() => box.status(agent).unacked === 0)

    request = await window.prompt('This will be interrupted')
    const interrupted = sendFyi(box, agent)
    await window.use(request, 'mail_read')
    await window.interrupt()
    await window.model.staysIdle()

    request = await window.prompt('This will fail')
    const failed = sendFyi(box, agent)
    ;(await window.use(request, 'mail_read')).fail()
    await until(
      async () => (
        window.model.isAsked && (await window.model.next()).fail(),
        /stand-in refuses/.test(window.screen())
      ),
    )
    await window.model.staysIdle()

    request = await window.prompt('Carry on')
    const last = sendFyi(box, agent)
    await window.finish(await window.use(request, 'mail_read'))
    await until(() => statusOf(box, last) === 'acked')
    assert.deepEqual(
      [interrupted, failed].map((id) => statusOf(box, id)),
      ['read', 'read'],
    )
  })

  test(`${runtime}: the destructive tools run with no prompt`, async (t) => {
    const box = await Live.with(t, [runtime])
    const window = await box.window(runtime)
    let request = await window.prompt('Change your mind')
    const { id } = box.run([
      'send',
      '--from',
      agent,
      '--to',
      'app:w',
      '--subject',
      'S',
      '--task',
    ])
    request = await window.use(request, 'mail_cancel', { id })
    request = await window.use(request, 'mail_join', { role: 'Tester' })
    await window.use(request, 'mail_reserve', { paths: ['README.md'] })
    const [{ role, reserved }] = box.run(['who', '--agent', agent])
    assert.deepEqual(
      [statusOf(box, id), role, reserved],
      ['cancelled', 'Tester', ['README.md']],
    )
  })

  test(`${runtime}: a one-shot run is never told to wait`, async (t) => {
    const box = await Live.with(t, [runtime])
    // Only its terminal interface asks the user to trust the hooks.
    if (runtime === 'codex') await (await box.window('codex')).quit()
    const model = box.models[runtime]
    for (const env of [{}, { AGENT_MAIL_AGENT: 'app:worker' }]) {
      const run = box.headless(
        runtime,
        [...RUNTIMES[runtime].oneShot('hi'), ...args],
        { env },
      )
      let request = await new Window(box, runtime).use(
        await model.next(),
        'mail_read',
      )
      assert.match(request.added, /"reachable":false,"next":\[\]/)
      request.call(shell(`${EXE} read ${env.AGENT_MAIL_AGENT ?? agent}`))
      request = await model.next()
      assert.match(request.added, /"next": \[\]/)
      request.say('THE ANSWER')
      await run.done()
    }
  })
}

for (const runtime of WOKEN) {
  test(`${runtime}: a conversation that starts with a started task takes one turn for it`, async (t) => {
    const box = await Live.with(t, [runtime])
    const agent = `app:${runtime}`
    const id = send(box, agent, '--task')
    box.run(['read', agent])
    const window = await box.window(runtime)
    let request = await window.model.next()
    assert.match(
      request.added,
      new RegExp(
        `1 started task for ${agent} from before this start.*mail_read with unacked`,
      ),
    )
    assert.doesNotMatch(request.text, /SECRET/)
    request = await window.use(request, 'mail_read', { unacked: true })
    assert.match(request.added, new RegExp(id))
    request.say('Not now.')
    request = await window.model.next()
    assert.match(request.added, /1 started task of/)
    await window.finish(request)
    await window.model.staysIdle()
  })
}

for (const [runtime, args] of Object.entries({
  claude: ['--continue'],
  opencode: ['--continue'],
  pi: ['--continue'],
})) {
  test(`${runtime}: a conversation that was killed with a notice in hand takes one turn for it when resumed`, async (t) => {
    const box = await Live.with(t, [runtime])
    const agent = `app:${runtime}`
    let window = await box.window(runtime)
    await window.finish(await window.prompt('Lead the team'))
    box.run([
      'send',
      '--from',
      agent,
      '--to',
      'app:w',
      '--subject',
      'S',
      '--task',
      '--due',
      '2001-01-01',
    ])
    box.run(['tasks'])
    let request = await window.use(await window.model.next(), 'mail_read')
    assert.match(request.added, /"notice":"late"/)
    window.crash()
    await box.reaches(agent, 'gone')

    window = await box.window(runtime, { args })
    request = await window.model.next()
    assert.match(
      request.added,
      /1 unhandled notice for .* You gave 1 open task/,
    )
    await window.finish(
      await window.use(request, 'mail_read', { unacked: true }),
    )
    await window.model.staysIdle()
    assert.equal(box.status(agent).unacked, 0)
  })
}
