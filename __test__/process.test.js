'use strict'
// Whether a conversation's runtime is taken for dead, from inside and outside sandboxes.

const assert = require('node:assert/strict')
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const { test } = require('node:test')
const { EXE, Scratch, until } = require('./support.js')

const UNSHARE = ['--user', '--map-root-user', '--mount', '--kill-child']
const OWN_PROC = ['--pid', '--mount-proc']
const LINUX = { skip: process.platform !== 'linux' }
const SANDBOX = {
  skip:
    spawnSync('unshare', [...UNSHARE, ...OWN_PROC, 'true']).status !== 0 &&
    'unshare is not permitted',
}

/** Shell text that starts the conversation `id`, and prints the hook's reply. */
const begin = (id) =>
  `echo '{"hook_event_name":"SessionStart","session_id":"${id}"}' | "$0" hook claude --agent a:b`
const run = (box, script, env) =>
  box.exec(['-c', script, EXE], { file: 'sh', env })
const sandboxed = (box, flags, script, env) =>
  box.exec([...UNSHARE, ...flags, 'sh', '-c', script, EXE], {
    file: 'unshare',
    env,
  })
const hostOf = (box, id) =>
  box.sql(`SELECT host FROM sessions WHERE id = '${id}'`)[0].host

/** Whether s1 still counts as live after `start` has begun another conversation at its address. */
function survives(box, start = () => run(box, begin('s2'))) {
  const { status, stdout, stderr } = start()
  assert.deepEqual({ status, stderr }, { status: 0, stderr: '' })
  assert.match(stdout, /a:b/)
  return box.sql("SELECT live FROM sessions WHERE id = 's1'")[0].live === 1
}

/** A mailbox with the conversation s1, whose runtime is a process of its own. */
function withRuntime(t) {
  const box = new Scratch(t)
  const runtime = box.start(['600'], { file: 'sleep' })
  run(box, begin('s1'), { CLAUDE_PID: `${runtime.pid}` })
  return { box, runtime }
}

const SANDBOXES = {
  'its own /proc': [OWN_PROC, ''],
  'the outer /proc': [['--pid'], ''],
  'no /proc': [['--pid'], 'mount -t tmpfs none /proc && '],
}

for (const [kind, [flags, prepare]] of Object.entries(SANDBOXES)) {
  test(
    `a hook in a PID namespace with ${kind} leaves an outer conversation live`,
    SANDBOX,
    (t) => {
      const { box } = withRuntime(t)
      assert.ok(
        survives(box, () => sandboxed(box, flags, prepare + begin('s2'))),
      )
    },
  )

  test(
    `a conversation begun in a PID namespace with ${kind} outlives that namespace`,
    SANDBOX,
    (t) => {
      for (const env of [
        {},
        { CLAUDE_PID: `${process.pid}` },
        { CLAUDE_PID: '1' },
      ]) {
        const box = new Scratch(t)
        sandboxed(box, flags, prepare + begin('s1'), env)
        assert.equal(hostOf(box, 's1'), '')
        assert.ok(
          survives(box, () =>
            sandboxed(box, flags, prepare + begin('s2'), env),
          ),
        )
        assert.ok(survives(box))
      }
    },
  )
}

test(
  "an outer runtime's pid is not taken for the inner process that has the same number",
  SANDBOX,
  (t) => {
    const box = new Scratch(t)
    const script = `sleep 600 & ${begin('s1')}; kill $!; wait; ${begin('s2')}`
    const start = () =>
      box.exec(
        [...UNSHARE, ...OWN_PROC, 'timeout', '600', 'sh', '-c', script, EXE],
        { file: 'unshare', env: { CLAUDE_PID: '3' } },
      )
    assert.ok(survives(box, start))
  },
)

test(
  'a runtime in a container is judged there, and not from outside',
  SANDBOX,
  (t) => {
    const inContainer = (box, script) =>
      box.exec(
        [
          ...UNSHARE,
          ...OWN_PROC,
          'timeout',
          '600',
          'sh',
          '-c',
          `sleep 600 & export CLAUDE_PID=$!; ${begin('s1')}; ${script}`,
          EXE,
        ],
        { file: 'unshare' },
      )
    const [live, ended] = [new Scratch(t), new Scratch(t)]
    assert.ok(survives(live, () => inContainer(live, begin('s2'))))
    assert.match(hostOf(live, 's1'), /^v2:/)
    assert.ok(survives(live))
    assert.ok(
      !survives(ended, () =>
        inContainer(ended, `kill $!; wait; ${begin('s2')}`),
      ),
    )
  },
)

test('a process whose entry in /proc is hidden is not dead', SANDBOX, (t) => {
  const { box, runtime } = withRuntime(t)
  assert.ok(
    survives(box, () =>
      sandboxed(
        box,
        [],
        `mount -t tmpfs none /proc/${runtime.pid} && ${begin('s2')}`,
      ),
    ),
  )
})

test(
  'a runtime is dead once it has exited, its pid is used again or the machine has restarted',
  LINUX,
  async (t) => {
    const [START, BOOT, MACHINE] = [2, 3, 5]
    for (const [changed, isLive] of [
      [[], true],
      [[START], false],
      [[BOOT], false],
      [[BOOT, MACHINE], true],
    ]) {
      const { box } = withRuntime(t)
      const host = hostOf(box, 's1')
        .split(':')
        .map((part, at) => (changed.includes(at) ? '7' : part))
      box.sql(`UPDATE sessions SET host = '${host.join(':')}'`)
      assert.equal(survives(box), isLive, `${changed}`)
    }
    const { box, runtime } = withRuntime(t)
    box.sql('UPDATE sessions SET seen = 0')
    assert.ok(survives(box))
    runtime.kill()
    await runtime.exited
    box.sql(`UPDATE sessions SET seen = ${Date.now()}`)
    assert.ok(!survives(box))
  },
)

test('a zombie is dead', LINUX, async (t) => {
  const box = new Scratch(t)
  const parent = box.start(['-c', 'sleep 600 & echo $!; exec sleep 600'], {
    file: 'sh',
  })
  const pid = await parent.line()
  run(box, begin('s1'), { CLAUDE_PID: pid })
  await until(
    () => fs.readFileSync(`/proc/${parent.pid}/comm`, 'utf8') === 'sleep\n',
  )
  process.kill(Number(pid))
  await until(() =>
    fs.readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z '),
  )
  assert.ok(!survives(box))
})

test(
  'the names that an earlier agent-mail wrote are read, and ours do not look like them',
  SANDBOX,
  async (t) => {
    const { box, runtime } = withRuntime(t)
    const [mark, pid, started] = hostOf(box, 's1').split(':')
    assert.ok(Number.isNaN(Number(mark)))
    box.sql(`UPDATE sessions SET host = '${pid}:${started}', seen = 0`)
    assert.ok(survives(box))
    box.sql(`UPDATE sessions SET seen = ${Date.now()}`)
    assert.ok(survives(box, () => sandboxed(box, OWN_PROC, begin('s3'))))
    runtime.kill()
    await runtime.exited
    const isOutermost =
      fs.readlinkSync('/proc/self/ns/pid') === 'pid:[4026531836]'
    assert.equal(survives(box), !isOutermost)
  },
)
