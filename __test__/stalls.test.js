'use strict'
// Real workers that die, hang or change their names with a task open, and who hears of it.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { POSIX, Scratch, assertHas, range, until } = require('./support.js')

const TASK = { from: 'a:lead', to: 'a:w', subject: 's', task: true }
const ANY = [
  'send',
  '--from',
  'a:lead',
  '--to',
  'a:*',
  '--any',
  '--subject',
  's',
]
/** A handler that makes the file `pid`, and runs until that is removed with the scratch home. */
const handler = (script = '') => [
  process.execPath,
  '-e',
  `${script}; fs.writeFileSync('pid', String(process.pid)); setInterval(() => fs.existsSync('pid') || process.exit(), 20)`,
]

const stateOf = (box, agent) => box.run(['who', '--agent', agent])[0].state
const hook = (box, name, more) =>
  box.run(['hook', 'claude', '--agent', 'a:w'], {
    input: JSON.stringify({
      hook_event_name: name,
      session_id: 's',
      cwd: box.home,
      ...more,
    }),
  })

test('a shell worker that reads its task and dies is reported, and then the person is told', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const { id } = mail.send(TASK)
  box.run(['read', 'a:w'])
  box.pass(29)
  assert.deepEqual(mail.read('a:lead').messages, [])
  box.pass(1)
  assertHas(mail.read('a:lead').messages[0], {
    notice: 'quiet',
    cause: 'no_sign',
    replyTo: id,
  })
  box.pass(30)
  const [escalation, ...others] = mail.read('a:human').messages
  assertHas(escalation, { notice: 'escalated', replyTo: id })
  assert.deepEqual(others, [])

  mail.join('a:other')
  const [, reassign] = /whoever is free: `(.*?)`/.exec(escalation.body)
  const moved = box.obey(
    reassign.replace('agent-mail', `"${box.exe}"`).replaceAll("'", '"'),
  )
  assert.equal(JSON.parse(moved.stdout).recipient, 'a:other')
})

test('a consumer that ends is gone, however it ends', POSIX, async (t) => {
  const endings = {
    'an uncaught exception': async (box) => {
      const worker = box.node(async ({ Mailbox }) => {
        process.stdin.once('data', () => {
          throw new Error('on purpose')
        })
        await new Mailbox().consume('a:w', () => {})
      })
      await box.armed('a:w')
      worker.stdin.write('now')
      await worker.exited
    },
    'an uncaught exception in a handler': async (box) => {
      box.open().send({ ...TASK, task: false })
      const worker = box.node(({ Mailbox }) =>
        new Mailbox().consume(
          'a:w',
          () => new Promise(() => setTimeout(() => assert.fail())),
        ),
      )
      await worker.exited
    },
    'an abort': async (box) => {
      const stop = new AbortController()
      const consuming = box
        .open()
        .consume('a:w', () => {}, { signal: stop.signal })
      await box.armed('a:w')
      stop.abort()
      await consuming
    },
  }
  for (const command of [
    ['consume', 'a:w', '--', 'true'],
    ['listen', 'a:w'],
  ])
    endings[`SIGTERM to ${command[0]}`] = async (box) => {
      const worker = box.start(command)
      await box.armed('a:w')
      worker.kill()
      await worker.exited
    }
  for (const [name, end] of Object.entries(endings))
    await t.test(name, async (t) => {
      const box = new Scratch(t)
      await end(box)
      assert.match(box.fail(ANY), /a:w \(gone\)|a:w is gone/)
      const mail = box.open()
      mail.send(TASK)
      box.pass(1)
      assert.equal(mail.read('a:lead').messages[0].notice, 'gone')
    })
})

test('a consumer that has only run out of mail may be chosen', (t) => {
  const box = new Scratch(t)
  box.run(['consume', 'a:w', '--drain', '--', process.execPath, '--version'])
  assert.equal(box.run(ANY).recipient, 'a:w')
})

test(
  'a consumer is not free while its cancelled handler runs',
  POSIX,
  async (t) => {
    const starts = {
      'on the command line': (box) =>
        box.start(
          [
            'consume',
            'a:w',
            '--',
            ...handler("process.on('SIGTERM', () => {})"),
          ],
          { stdio: 'ignore' },
        ),
      'in TypeScript': (box) =>
        box.node(({ Mailbox }) =>
          new Mailbox().consume('a:w', () => new Promise(() => {})),
        ),
    }
    for (const [name, start] of Object.entries(starts))
      await t.test(name, async (t) => {
        const box = new Scratch(t)
        const mail = box.open()
        const { id } = mail.send(TASK)
        start(box)
        box.start(['watch', 'a:x'])
        await box.armed('a:x')
        await until(
          () =>
            box.sql("SELECT 1 FROM sessions WHERE activity = 'working'").length,
        )
        if (name === 'on the command line')
          await until(() => fs.existsSync(path.join(box.home, 'pid')))
        mail.cancel('a:lead', id)
        assert.equal(stateOf(box, 'a:w'), 'working')
        assert.equal(box.run(ANY).recipient, 'a:x')
      })
  },
)

test('a tool call is progress, and a failed turn is none', (t) => {
  const box = new Scratch(t)
  hook(box, 'SessionStart')
  const mail = box.open()
  mail.send(TASK)
  hook(box, 'UserPromptSubmit')
  box.pass(25)
  hook(box, 'PostToolUse', { agent_id: 'sub' })
  for (const expected of [[], ['limit']]) {
    box.pass(5)
    hook(box, 'UserPromptSubmit')
    hook(box, 'StopFailure', { error: 'rate_limit' })
    assert.deepEqual(
      mail.read('a:lead').messages.map(({ cause }) => cause),
      expected,
    )
  }
})

test('a worker that has asked the person may stop, and who says what it waits for', (t) => {
  const box = new Scratch(t)
  hook(box, 'SessionStart')
  const mail = box.open()
  mail.send(TASK)
  mail.read('a:w')
  mail.send({ from: 'a:w', to: 'a:human', subject: 'May I drop Node 18?' })
  assert.deepEqual(hook(box, 'Stop'), {})
  assert.deepEqual(box.run(['who', '--agent', 'a:w'])[0].waiting_for, [
    'a:human',
  ])
  assert.deepEqual(mail.who({ agent: 'a:w' })[0].waitingFor, ['a:human'])
})

test('a conversation that takes a new name finishes its task under that', (t) => {
  const box = new Scratch(t)
  hook(box, 'SessionStart')
  const mail = box.open()
  const { id } = mail.send(TASK)
  box.run(['join', 'a:parser', '--session', 's'])
  box.pass(2)
  assert.equal(box.run(['finish', 'a:parser', id]).state, 'done')
  assert.deepEqual(
    mail.read('a:lead').messages.map(({ from, outcome }) => [from, outcome]),
    [['a:parser', 'done']],
  )
  assert.deepEqual(
    box.run(['doctor']).findings.filter(({ severity }) => severity === 'error'),
    [],
  )
})

test('--any chooses from a project that has had over a thousand names, and prefers those on the roster', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  mail.sendMany(
    range(1100).map((at) => ({ from: `a:old-${at}`, to: 'b:b', subject: 's' })),
  )
  box.sql("UPDATE agents SET active = 1 WHERE name GLOB 'a:old-*'")
  const { id, recipient } = box.run(ANY)
  assert.match(recipient, /^a:old-/)
  mail.cancel('a:lead', id)
  box.sql("UPDATE agents SET active = 1 WHERE name GLOB 'a:old-*'")
  mail.join('a:recent')
  assert.equal(box.run(ANY).recipient, 'a:recent')
})

test('an import of a later export ends the tasks that have ended since', async (t) => {
  const endings = {
    done: (mail, id) => mail.finish('a:w', id, { body: 'result' }),
    failed: (mail) =>
      mail.releaseDelivery(mail.deliverNext('a:w').token, { fail: true }),
    cancelled: (mail, id) => mail.cancel('a:lead', id),
  }
  for (const [state, end] of Object.entries(endings))
    for (const isOneInput of [false, true])
      await t.test(`${state}, in ${isOneInput ? 'one input' : 'two'}`, (t) => {
        const [source, target] = [new Scratch(t), new Scratch(t)]
        const mail = source.open()
        const { id } = mail.send(TASK)
        const exports = [source.exec(['export']).stdout]
        end(mail, id)
        exports.push(source.exec(['export']).stdout)
        for (const input of isOneInput ? [exports.join('')] : exports)
          target.run(['import', '-'], { input })
        const copy = target.open()
        assert.equal(copy.show(id).task.state, state)
        assert.equal(copy.deliverNext('a:w'), null)
        assert.equal(
          copy.read('a:lead').messages.length,
          state === 'cancelled' ? 0 : 1,
        )
      })
})
