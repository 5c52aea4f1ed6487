'use strict'
// Mail that cannot cross because a project is not relayed is refused, or its sender is told.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { assertHas, until } = require('../support.js')
const { Machine, Server, enlist, fleet, settled } = require('./support.js')

const [LEAD, WORKER, LOCAL] = ['ops:lead', 'app:worker', 'app:local']
const FIX = /agent-mail relay init --project app ops/

/** `a` relays these projects, and has the lead and `LOCAL`. `b` relays only `app`, and has the worker. */
async function team(t, ...projects) {
  const { url } = await Server.start(t)
  const [a, b] = await enlist([
    new Machine(t, 'a', url, '--project', ...projects),
    new Machine(t, 'b', url, '--project', 'app'),
  ])
  b.run(['relay', 'init', '--project', 'app', '--force'])
  const [here, there] = [a.open(), b.open()]
  for (const agent of [LEAD, LOCAL]) here.read(agent)
  there.read(WORKER)
  await settled(a, b)
  return { a, b, here, there }
}

const task = (to, more) => ({
  from: LEAD,
  to,
  subject: 's',
  task: true,
  ...more,
})

test('a sender whose project is not relayed', async (t) => {
  const { a, b, here, there } = await team(t, 'app')
  const flags = ['--from', LEAD, '--to', WORKER, '--subject', 's']

  await t.test('cannot give a task to another machine, or ask there', () => {
    assert.match(a.fail(['send', '--task', ...flags]), FIX)
    assert.match(a.fail(['ask', '--timeout-minutes', '0.01', ...flags]), FIX)
    for (const to of [WORKER, [LOCAL, WORKER], 'app:*', 'app:homeless'])
      assert.throws(() => here.sendMany([task(to)]), FIX)
    assert.throws(() => here.send(task([WORKER], { any: true })), FIX)
    assert.deepEqual(a.subjects(), [])
  })

  await t.test(
    'gets the result of a task that stays on its machine',
    async () => {
      const { id, to } = here.send(task([WORKER, LOCAL], { any: true }))
      assert.equal(to, LOCAL)
      assert.throws(() => here.reassign(LEAD, id, { to: WORKER }), FIX)
      assert.equal(
        here.finish(LOCAL, id, { body: 'result' }).warnings,
        undefined,
      )
      here.tasks()
      assert.deepEqual(
        here.read(LEAD).messages.map((message) => message.body),
        ['result'],
      )
      await settled(a, b)
      assert.equal(there.show(id).task.state, 'done')
    },
  )

  await t.test(
    'can send a plain message, to which a reply is refused',
    async () => {
      const { id } = a.run(['send', ...flags])
      await b.has(id)
      assert.throws(() => there.send({ from: WORKER, replyTo: id }), FIX)
      assert.throws(
        () => there.send({ from: WORKER, to: LEAD, subject: 's' }),
        FIX,
      )
      const { warnings } = there.send({ from: 'ops:x', to: LEAD, subject: 's' })
      assert.deepEqual(warnings, [])
    },
  )

  await t.test('is warned that its broadcast stays', () => {
    const { warnings } = here.send({ from: LEAD, to: '*', subject: 's' })
    assert.match(warnings.join(), FIX)
  })
})

test("an outcome crosses without its words from a machine that does not relay the sender's project", async (t) => {
  const { a, b, here, there } = await team(t, 'app', 'ops')
  for (const notice of ['done', 'failed']) {
    const { id } = here.send(task(WORKER))
    await b.has(id)
    there.ack(WORKER, [id])
    const fail = notice === 'failed'
    const { warnings } = there.finish(WORKER, id, { fail, body: 'secret' })
    assert.match(warnings.join(), FIX)
    there.archive(WORKER, [id])
    await settled(a, b)
    const { messages } = here.read(LEAD)
    assert.equal(messages.length, 1)
    assertHas(messages[0], { replyTo: id, notice })
    assert.match(messages[0].body, /does not relay ops/)
    assert.equal(here.show(id).task.state, notice)
  }
  assert.deepEqual(
    a.sql("SELECT 1 FROM messages WHERE body LIKE '%secret%'"),
    [],
  )
})

test('the notice of a task that is not relayed reaches a sender on another machine', async (t) => {
  const { a, b, here, there } = await team(t, 'app')
  const { id } = here.send({ ...task('ops:worker'), from: WORKER })
  here.completeDelivery(here.deliverNext('ops:worker').token)
  await settled(a, b)
  assertHas(there.read(WORKER).messages[0], { replyTo: id, notice: 'done' })
})

test("mail for a project that its recipient's home has dropped is refused, with a fix that works", async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  b.run(['read', 'ops:worker'])
  await settled(a, b)
  b.run(['relay', 'init', '--project', 'app'])
  const send = 'send --from ops:lead --to ops:worker --subject s'.split(' ')
  await until(() => a.exec(send).status !== 0)
  const [, fix] = a.fail(send).match(/run on b: `agent-mail (.*?)`/)
  b.run(fix.split(' '))
  const { stdout } = await until(() =>
    [a.exec(send)].find(({ status }) => status === 0),
  )
  await b.has(JSON.parse(stdout).id)
})
