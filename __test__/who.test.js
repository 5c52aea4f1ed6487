'use strict'
// The roster, retirement, and what a sender is told of its recipient. What needs a clock is in src/mailbox/tests/team.rs.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { POSIX, SEND, Scratch, range } = require('./support.js')

const row = (box, agent = 'a:b') => box.run(['who', '--agent', agent])[0]
const stateOf = (box, agent) =>
  [row(box, agent)].map(({ state, reason }) =>
    reason ? `${state} (${reason})` : state,
  )[0]
const names = (box, ...flags) =>
  box.run(['who', ...flags]).map(({ agent }) => agent)

async function kill(child) {
  child.kill('SIGKILL')
  await child.exited
}

/** Starts a Claude Code conversation as `agent`, with a process of its own that stands for the runtime. */
function converse(box, agent, { cwd = box.home, session = agent } = {}) {
  const runtime = box.node(() => setInterval(() => {}, 60_000))
  const env = { CLAUDE_PID: `${runtime.pid}`, AGENT_MAIL_AGENT: agent }
  const input = (name, more) =>
    JSON.stringify({ hook_event_name: name, session_id: session, cwd, ...more })
  const hook = (name, more) =>
    box.run(['hook', 'claude'], { input: input(name, more), env })
  hook('SessionStart')
  return {
    runtime,
    hook,
    wait() {
      const waiter = box.start(['hook', 'claude', '--wait'], { env })
      waiter.stdin.end(input('Stop'))
      return waiter
    },
  }
}

test("each of a conversation's events gives its state, and a sender is warned of those that will not see mail", (t) => {
  const box = new Scratch(t)
  const { hook } = converse(box, 'a:b')
  for (const [event, more, state, isWarned] of [
    ['UserPromptSubmit', {}, 'working', false],
    ['PermissionRequest', { tool_name: 'Bash' }, 'blocked (permission)', true],
    ['PostToolUse', { tool_name: 'Bash' }, 'working', false],
    [
      'PermissionRequest',
      { tool_name: 'AskUserQuestion' },
      'blocked (question)',
      true,
    ],
    ['StopFailure', {}, 'blocked (error)', true],
    ['UserPromptSubmit', {}, 'working', false],
    ['Stop', {}, 'away', true],
    ['SessionEnd', {}, 'gone', true],
  ]) {
    hook(event, more)
    assert.equal(stateOf(box), state, event)
    const { id, warnings = [] } = box.run(SEND)
    assert.deepEqual(
      warnings.map((warning) => warning.split(', but')[0]),
      isWarned ? [`a:b is ${state}: the message is stored`] : [],
    )
    box.run(['ack', 'a:b', id])
  }
})

test('a waiter makes a conversation idle, and the death of its runtime makes it gone from one fixed time', async (t) => {
  const box = new Scratch(t)
  const { runtime, hook, wait } = converse(box, 'a:b')
  hook('Stop')
  wait()
  await box.armed('a:b')
  assert.equal(stateOf(box), 'idle')
  await kill(runtime)
  const gone = row(box)
  assert.equal(gone.state, 'gone')
  assert.deepEqual(row(box).since, gone.since)
})

test(
  'the waiter of a dead runtime leaves alone a conversation that has been resumed meanwhile',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    const first = converse(box, 'a:b')
    const orphan = first.wait()
    await box.armed('a:b')
    // Once another write has gone through, the waiter is not stopped with the lock in hand.
    box.run(['join', 'a:c'])
    orphan.kill('SIGSTOP')
    await kill(first.runtime)

    const resumed = converse(box, 'a:b').wait()
    orphan.kill('SIGCONT')
    await orphan.exited
    assert.notEqual(stateOf(box), 'gone')
    box.run(SEND)
    assert.match((await resumed.done()).stderr, /1 unread message for a:b/)
  },
)

test('an address with two conversations is gone only when both are', async (t) => {
  const box = new Scratch(t)
  const [first, second] = ['s1', 's2'].map((session) =>
    converse(box, 'a:b', { session }),
  )
  first.hook('UserPromptSubmit')
  assert.equal(stateOf(box), 'working')
  await kill(first.runtime)
  assert.equal(stateOf(box), 'away')
  second.hook('SessionEnd')
  assert.equal(stateOf(box), 'gone')
})

test('an agent without a runtime', async (t) => {
  const box = new Scratch(t)
  await t.test('is idle only while it watches', async () => {
    const watch = box.start(['watch', 'a:b'])
    await box.armed('a:b')
    assert.equal(stateOf(box), 'idle')
    assert.equal(box.run(SEND).warnings, undefined)
    await watch.answer()
    assert.equal(stateOf(box), 'unknown')
  })
  await t.test('is working only while it holds a lease', () => {
    const { token } = box.run(['claim', 'a:b']).delivery
    assert.equal(stateOf(box), 'working')
    box.run(['complete', token])
    assert.equal(stateOf(box), 'unknown')
  })
  await t.test('is gone once its watch is killed', async () => {
    const killed = box.start(['watch', 'a:b'])
    await box.armed('a:b')
    await kill(killed)
    assert.equal(stateOf(box), 'gone')
  })
})

const USES = [
  'join a:b',
  'read a:b',
  'claim a:b',
  'watch a:b --once',
  'reserve a:b src',
]

const WAYS_TO_LEAVE = {
  async retired(box) {
    box.run(['join', 'a:b'])
    box.run(['retire', 'a:b'])
  },
  'gone with its ended conversation': async (box) =>
    converse(box, 'a:b').hook('SessionEnd'),
  'gone with its dead runtime': (box) => kill(converse(box, 'a:b').runtime),
  async 'gone with its killed watch'(box) {
    const watch = box.start(['watch', 'a:b'])
    await box.armed('a:b')
    await kill(watch)
  },
}

for (const [left, leave] of Object.entries(WAYS_TO_LEAVE)) {
  test(`an agent that is ${left} is back once it uses the mailbox, but not when it is only looked at`, async (t) => {
    for (const use of USES) {
      const box = new Scratch(t)
      await leave(box)
      for (const look of ['list a:b', 'read a:b --no-mark-read'])
        box.run(look.split(' '))
      assert.equal(stateOf(box), left.split(' ')[0])
      box.run(use.split(' '))
      assert.equal(stateOf(box), 'unknown', use)
    }
  })
}

test('a row has the runtime, the working tree and its present branch', (t) => {
  const box = new Scratch(t)
  box.emptyRepository('app')
  box.write('app/src/a.rs', '')
  const folder = path.join(box.home, 'app')
  converse(box, 'a:b', { cwd: `${folder}/src` })
  const { since, ...rest } = row(box)
  assert.ok(Date.parse(since) <= Date.now())
  assert.deepEqual(rest, {
    agent: 'a:b',
    state: 'away',
    runtime: 'claude',
    folder,
    branch: 'main',
    unread: 0,
    tasks: 0,
  })
  box.write('app/.git/HEAD', 'ref: refs/heads/fix/parser\n')
  assert.equal(row(box).branch, 'fix/parser')
  box.emptyRepository()
  fs.rmSync(folder, { recursive: true })
  assert.equal(row(box).branch, undefined)
})

test('the roster is by name, and leaves out the retired and those long unseen with no mail of their own', (t) => {
  const box = new Scratch(t)
  for (const agent of ['ab:a', 'a:retired', 'a:here']) box.run(['join', agent])
  box.run(['retire', 'a:retired'])
  box.insert({
    sender: 'a:old',
    recipient: 'a:awaited',
    created: '2001-01-01T00:00:00Z',
  })
  box.insert({ sender: 'a:here', recipient: '*' })
  assert.deepEqual(names(box), ['a:awaited', 'a:here', 'ab:a'])
  assert.deepEqual(names(box, '--project', 'a'), ['a:awaited', 'a:here'])
  assert.deepEqual(names(box, '--project', 'a', '--all'), [
    'a:awaited',
    'a:here',
    'a:old',
    'a:retired',
  ])
  assert.deepEqual(
    ['a:old', 'a:retired', 'a:nobody'].map((agent) =>
      names(box, '--agent', agent),
    ),
    [['a:old'], ['a:retired'], []],
  )
  assert.deepEqual(row(box, 'a:awaited'), {
    agent: 'a:awaited',
    state: 'unknown',
    since: null,
    unread: 2,
    tasks: 0,
  })
})

test('who answers while the mailbox is locked, even of a death that it cannot record', async (t) => {
  const box = new Scratch(t)
  await kill(converse(box, 'a:b').runtime)
  const unlock = await box.lock()
  assert.equal(stateOf(box), 'gone')
  await unlock()
})

test('a role is one line of 120 characters, which is kept until it is replaced or cleared', (t) => {
  const box = new Scratch(t)
  const role = `'; --${'😀'.repeat(115)}`
  box.run(['join', 'a:b', '--role', role])
  for (const bad of [`${role}x`, 'two\nlines', 'a\u2028b', '\x1b[31m'])
    assert.match(
      box.fail(['join', 'a:b', '--role', bad]),
      /one line of at most 120/,
    )
  assert.deepEqual(box.run(['join', 'a:b']), { agent: 'a:b', role })
  assert.deepEqual(row(box).role, role)
  box.run(['join', 'a:b', '--role', ''])
  assert.equal(row(box).role, undefined)
})

test('retiring an agent', async (t) => {
  const box = new Scratch(t)
  const keyed = [...SEND, '--key', 'k']
  const { id } = box.run(keyed)
  converse(box, 'a:live')
  converse(box, 'a:gone').hook('SessionEnd')
  converse(box, 'z:live')
  await t.test('counts what it leaves, each time', () => {
    for (const _ of range(2))
      assert.deepEqual(box.run(['retire', 'a:b']), {
        agent: 'a:b',
        unread: 1,
        tasks: 0,
      })
  })
  const send = (to) => ['send', '--from', 'a:a', '--to', to, '--subject', 's']
  await t.test(
    'refuses a whole list that has it, and names the live agents',
    () => {
      assert.match(
        box.fail(send('a:live,a:b')),
        /^a:b is retired, so nothing was sent\..*: a:live\.$/,
      )
      assert.equal(row(box, 'a:live').unread, 0)
    },
  )
  await t.test("takes it out of its project's group", () => {
    assert.deepEqual(
      box.run(send('a:*')).messages.map(({ recipient }) => recipient),
      ['a:gone', 'a:live'],
    )
  })
  await t.test('keeps its mail, and lets an earlier send be retried', () => {
    assert.equal(box.run(keyed).id, id)
    assert.equal(box.status().unread, 1)
  })
  await t.test('by a misspelt name suggests the right one', () => {
    assert.match(box.fail(['retire', 'a:liev']), /Did you mean a:live\?/)
  })
})

test('a retired sender stays retired, and is warned once that it will get no reply', (t) => {
  const box = new Scratch(t)
  for (const agent of ['a:a', 'a:b', 'a:c']) box.run(['join', agent])
  box.run(['retire', 'a:a'])
  const { warnings } = box.run([
    'send',
    '--from',
    'a:a',
    '--to',
    'a:*',
    '--subject',
    's',
  ])
  assert.deepEqual(warnings, [
    'a:a is retired, so a reply will be refused. Reading its mail brings it back.',
  ])
  assert.equal(row(box, 'a:a').state, 'retired')
})

test('claimed work can be answered and completed after its sender has retired', (t) => {
  const box = new Scratch(t)
  const { id } = box.run(SEND)
  const { token } = box.run(['claim', 'a:b']).delivery
  box.run(['retire', 'a:a'])
  const { acked, warnings } = box.run([
    'send',
    '--complete',
    token,
    '--body',
    'Done',
  ])
  assert.deepEqual(acked, id)
  assert.equal(row(box, 'a:a').unread, 1)
  assert.match(warnings[0], /^a:a is retired: the message is stored/)
})
