'use strict'
// A task's check as a real process, and the ways to `done` that must not go round it.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { commandOf } = require('./front-ends.js')
const { git, repository } = require('./repository-support.js')
const { POSIX, Scratch, assertHas, until } = require('./support.js')

const TASK = { from: 'a:lead', to: 'a:w', subject: 's', task: true }
/** It starts a process that ignores SIGTERM, and then runs until the file `go` exists. */
const LONG = `(trap '' TERM; exec sleep 600) & echo $$ $! > p; mv p pids; until [ -e go ]; do sleep 0.05; done`

/** Gives a task whose check is the shell script `script`. */
function checkedTask(t, script) {
  const box = new Scratch(t)
  const mail = box.open()
  const words = ['sh', '-c', script]
  const check = commandOf(words)
  const { id } = mail.send({ ...TASK, check })
  const pids = path.join(box.home, 'pids')
  return {
    box,
    mail,
    id,
    check,
    finish: ['finish', 'a:w', id, '--', ...words],
    state: () => mail.show(id).task.state,
    outcome: () => mail.read('a:lead').messages[0],
    started: () => until(() => fs.existsSync(pids)),
    /** A process that has ended may be listed until its new parent has waited for it. */
    ended: () =>
      until(() =>
        fs
          .readFileSync(pids, 'utf8')
          .trim()
          .split(' ')
          .every((pid) =>
            /^\s*(Z|$)/.test(
              box.exec(['-o', 'stat=', '-p', pid], { file: 'ps' }).stdout,
            ),
          ),
      ),
  }
}

test("a check's output goes to stderr, and it has no input", POSIX, (t) => {
  const { box, finish } = checkedTask(t, 'cat; echo out; echo err >&2')
  const { stdout, stderr } = box.exec(finish, { input: 'typed' })
  assert.deepEqual([JSON.parse(stdout).state, stderr], ['done', 'out\nerr\n'])
})

test('finish takes a check without AGENT, or after a second --', POSIX, (t) => {
  const { box, mail, id, check, finish } = checkedTask(t, 'true')
  const words = finish.slice(3)
  const env = { AGENT_MAIL_AGENT: 'a:w' }
  assert.equal(box.run(['finish', id, ...words], { env }).state, 'done')
  const next = mail.send({ ...TASK, check }).id
  assert.equal(box.run(['finish', '--', 'a:w', next, ...words]).state, 'done')
})

test('a check names the commit only if it ran on that', POSIX, async (t) => {
  const commit =
    'git -c user.name=t -c user.email=t@t commit -qm m --allow-empty'
  for (const [name, script, isDirty, isNamed, warning] of [
    ['a clean tree', 'true', false, true, /^$/],
    ['a file that the check leaves', ': > log', false, true, /lacks 1/],
    ['a dirty tree', 'true', true, false, /lacks 1/],
    ['a tree that the check cleans', 'rm new', true, false, /did not begin/],
    ['a HEAD that moves', commit, false, false, /did not begin/],
  ])
    await t.test(name, (subtest) => {
      const { box, check, finish, outcome } = checkedTask(subtest, script)
      const { folder } = repository(box)
      if (isDirty) box.write('app/new', '')
      const { warnings = [] } = box.run(finish, { cwd: folder })
      const head = git(box, folder, 'rev-parse', 'HEAD')
      const { checked, work } = outcome()
      assertHas(checked, { command: check, commit: isNamed ? head : undefined })
      assert.equal(work.commit, head)
      assert.match(warnings.join(), warning)
    })
})

test('a check that is killed leaves the task open', POSIX, (t) => {
  const { box, finish, state } = checkedTask(t, 'kill -9 $$')
  const { status, stderr } = box.exec(finish)
  assert.equal(status, 1)
  assert.match(stderr, /^\n{"error": .*failed \(signal: 9.* still open/)
  assert.equal(state(), 'pending')
})

for (const signal of ['SIGINT', 'SIGKILL'])
  test(`${signal} to finish ends all of the check`, POSIX, async (t) => {
    const { box, finish, started, ended, state } = checkedTask(t, LONG)
    const child = box.start(finish)
    await started()
    child.kill(signal)
    await ended()
    assertHas(await child.done(), { signal, stdout: '' })
    assert.equal(state(), 'pending')
  })

test('a check that passes leaves nothing running', POSIX, async (t) => {
  const { box, finish, ended } = checkedTask(t, LONG)
  box.write('go', '')
  assert.equal(box.run(finish).state, 'done')
  await ended()
})

test('reassigning a task stops its check', POSIX, async (t) => {
  const { box, mail, id, finish, started, ended } = checkedTask(t, LONG)
  const child = box.start(finish)
  await started()
  mail.reassign('a:lead', id, { to: 'a:x' })
  await ended()
  const { status, stderr } = await child.done()
  assert.equal(status, 1)
  assert.match(stderr, /was cancelled by a:lead/)
})

test('a long check keeps its worker from being quiet', POSIX, async (t) => {
  const { box, mail, finish, started, outcome } = checkedTask(t, LONG)
  const child = box.start(finish)
  await started()
  const progress = () =>
    box.sql("SELECT progress FROM agents WHERE name = 'a:w'")[0].progress
  for (const minutes of [25, 25]) {
    box.pass(minutes)
    mail.join('a:other')
    await until(() => progress() > Date.now() - 60_000)
  }
  mail.tasks()
  box.write('go', '')
  await child.answer()
  assertHas(outcome(), { outcome: 'done' })
})

test('a long check renews the lease on its task', POSIX, async (t) => {
  const { box, mail, finish } = checkedTask(t, LONG)
  const { leaseExpiresAt } = mail.deliverNext('a:w', { leaseMs: 5000 })
  box.start(finish)
  const due = () => box.sql('SELECT due FROM copies')[0].due
  await until(() => due() > Date.parse(leaseExpiresAt) + 1000)
})

test('a check that has passed outlasts a busy mailbox', POSIX, async (t) => {
  const { box, finish, started, ended } = checkedTask(t, LONG)
  const child = box.start(finish)
  await started()
  const unlock = await box.lock()
  box.write('go', '')
  await ended()
  await unlock()
  assertHas(await child.answer(), { state: 'done' })
})

test("the API's check leaves the event loop free", POSIX, async (t) => {
  const { box, mail, id, check, started } = checkedTask(t, LONG)
  const finished = mail.finish('a:w', id, { check, cwd: box.home })
  await started()
  box.write('go', '')
  assertHas(await finished, { state: 'done' })
})

test("close() stops the API's check", POSIX, async (t) => {
  const { box, mail, id, check, started, ended } = checkedTask(t, LONG)
  const finished = mail.finish('a:w', id, { check, cwd: box.home })
  await started()
  mail.close()
  await assert.rejects(finished, { code: 'closed' })
  await ended()
})

test('a handler that skips the check fails the task once', async (t) => {
  const consumers = {
    CLI({ box }) {
      const handler = ['--', process.execPath, '-e', '']
      const run = box.exec(['consume', 'a:w', '--drain', ...handler])
      assertHas(JSON.parse(run.stdout), { completed: 0, failed: 1 })
      return run.stderr
    },
    async TypeScript({ mail }) {
      const stop = new AbortController()
      const errors = []
      await mail.consume('a:w', () => ({ reply: { body: 'Done' } }), {
        signal: stop.signal,
        onError: (error) => errors.push(error.message),
        onFailed: () => stop.abort(),
      })
      return errors.join()
    },
  }
  for (const [name, consume] of Object.entries(consumers))
    await t.test(name, async (subtest) => {
      const task = checkedTask(subtest, 'true')
      assert.match(await consume(task), /agent-mail finish .* -- sh /)
      const { notice, body } = task.outcome()
      assert.equal(notice, 'failed')
      assert.match(body, /without passing the task's check/)
    })
})

test('a handler may pass the check itself', POSIX, async (t) => {
  await t.test('CLI', (subtest) => {
    const { box, finish, state } = checkedTask(subtest, 'true')
    const consume = ['consume', 'a:w', '--drain', '--', box.exe, ...finish]
    assert.deepEqual([box.run(consume).completed, state()], [1, 'done'])
  })
  await t.test('TypeScript', async (subtest) => {
    const { box, mail, id } = checkedTask(subtest, 'true')
    const stop = new AbortController()
    const consumer = mail.consume(
      'a:w',
      ({ task }) =>
        mail.finish('a:w', id, { check: task.check, cwd: box.home }),
      { signal: stop.signal },
    )
    const { state } = await mail.outcome(id)
    stop.abort()
    await consumer
    assert.equal(state, 'done')
  })
})

test("another program's acknowledgement is no check", async (t) => {
  const ack = "UPDATE messages SET read_at = 'now', acked_at = 'now'"
  await t.test('the task stays open', (subtest) => {
    const { box, mail, state } = checkedTask(subtest, 'true')
    mail.deliverNext('a:w')
    box.sql(ack)
    assert.equal(state(), 'started')
  })
  await t.test('it fails if it is then deleted', (subtest) => {
    const { box, mail, outcome } = checkedTask(subtest, 'true')
    mail.deliverNext('a:w')
    box.sql(ack)
    box.sql('DELETE FROM messages')
    assert.equal(outcome().notice, 'failed')
  })
})

test('claim and --text show how to pass the check', POSIX, (t) => {
  const { box, id, check, finish } = checkedTask(t, 'exit 0')
  const text = box.exec(['read', 'a:w', '--text']).stdout
  assert.ok(text.includes(`Check: ${check}\n`), text)
  assert.match(text, /finish a:w \w+ --body TEXT -- sh -c 'exit 0'/)
  assert.ok(
    box
      .run(['claim', 'a:w'])
      .hint.includes(`${id} --body RESULT -- sh -c 'exit 0'`),
  )
  const shown = box.exec(['show', box.run(finish).reply, '--text']).stdout
  assert.ok(shown.includes(`Passed: ${check}\n`), shown)
})

test('ask --task takes a check', (t) => {
  const box = new Scratch(t)
  const flags = '--from a:a --to a:b --subject s --task --check make'
  const { id } = box.run(['ask', ...flags.split(' '), '--timeout-minutes=0'])
  assert.equal(box.run(['show', id]).task.check, 'make')
})
