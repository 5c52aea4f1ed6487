'use strict'
// What the runtimes that can be woken have in common.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Live, addresses, notices } = require('./support.js')

for (const runtime of [
  'claude',
  'codex',
  'opencode',
  'pi',
  'copilot',
  'qwen',
]) {
  const agent = `app:${runtime}`

  test(`${runtime}: mail that is unread at the start gives one notice, and no later prompt repeats it`, async (t) => {
    const box = await Live.with(t, [runtime])
    box.send(agent)
    const window = await box.window(runtime)
    await window.finish(await window.model.next())
    await window.model.staysIdle()
    assert.equal(notices((await window.prompt('Go on')).text), 1)
  })

  test(`${runtime}: mail wakes it after a failed request, and after Esc either wakes it or is not promised to`, async (t) => {
    const box = await Live.with(t, [runtime])
    const window = await box.window(runtime)
    await window.enter('This will fail')
    // Claude Code and Qwen Code first retry with fewer features.
    await until(
      async () => (
        window.model.isAsked && (await window.model.next()).fail(),
        /stand-in refuses/.test(window.screen())
      ),
    )
    await box.armed(agent)
    box.send(agent)
    let request = await window.model.next()
    assert.equal(notices(request.added), 1)
    await window.finish(await window.use(request, 'mail_read'))
    box.run(['ack', agent, '--all'])

    await window.prompt('This will be interrupted')
    assert.deepEqual(box.run(['read', agent]).next, [])
    await window.interrupt()
    if (runtime === 'codex') {
      await until(() =>
        box.run(['read', agent]).next.includes(`agent-mail watch ${agent}`),
      )
      box.send(agent)
      await window.model.staysIdle()
      assert.equal(box.status(agent).watch_state, 'released')
      request = await window.prompt('Carry on')
    } else {
      await box.armed(agent)
      box.send(agent)
      request = await window.model.next()
    }
    assert.equal(notices(request.added), 1)
  })

  test(`${runtime}: after join, the conversation is woken at its new address and not at the old`, async (t) => {
    const box = await Live.with(t, [runtime])
    const window = await box.window(runtime)
    let request = await window.prompt('Take another name')
    box.run([
      'join',
      'app:reviewer',
      '--session',
      /--session (\S+)`/.exec(request.text)[1],
    ])
    request = await window.work(request)
    if (runtime === 'opencode')
      assert.deepEqual(addresses(request.text), ['app:reviewer'])
    await window.finish(request)
    await box.armed('app:reviewer')
    box.send(agent)
    await window.model.staysIdle()
    box.send('app:reviewer')
    request = await window.model.next()
    assert.match(request.added, /1 unread message for app:reviewer/)
    assert.match(
      (await window.use(request, 'mail_read')).added,
      /"agent":"app:reviewer"/,
    )
  })

  for (const command of {
    claude: ['/clear'],
    codex: ['/new', '/clear'],
    opencode: ['/new'],
    pi: ['/new'],
    copilot: ['/clear'],
    qwen: ['/clear'],
  }[runtime]) {
    test(`${runtime}: after ${command}, mail wakes the conversation on the screen and not the one that was left`, async (t) => {
      const box = await Live.with(t, [runtime])
      const window = await box.window(runtime)
      await window.finish(await window.prompt('The abandoned topic'))
      await box.armed(agent)
      await window.leave(command)
      box.send(agent)
      const request = await window.model.next()
      assert.deepEqual(
        [
          notices(request.text),
          addresses(request.text),
          /abandoned topic/.test(request.text),
        ],
        [1, [agent], false],
      )
      await window.finish(request)
      await window.model.staysIdle()
    })
  }
}
