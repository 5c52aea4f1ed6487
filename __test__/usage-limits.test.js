'use strict'
// Real hooks and waiters, for a turn that ends at a usage limit. __test__/live runs the real runtimes.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { POSIX, Scratch, assertHas, until } = require('./support.js')

const LIMIT = { error: 'rate_limit' }
const inMinutes = (minutes) => Math.floor(Date.now() / 1000) + minutes * 60
const lines = (...records) =>
  records.map((record) => `${JSON.stringify(record)}\n`).join('')

/** A conversation of a:w that has read a task from a:lead. */
function atWork(t, runtime) {
  const box = new Scratch(t)
  const transcript = box.write('transcript.jsonl', '')
  const args = ['hook', runtime, '--agent', 'a:w']
  const event = (name, more) =>
    JSON.stringify({
      hook_event_name: name,
      session_id: 's',
      cwd: box.home,
      transcript_path: transcript,
      ...more,
    })
  const hook = (name, more) => box.run(args, { input: event(name, more) })
  const start = (name, more, flags = []) => {
    const child = box.start([...args, ...flags])
    child.stdin.end(event(name, more))
    return child
  }
  hook('SessionStart')
  box.run([
    'send',
    '--from',
    'a:lead',
    '--to',
    'a:w',
    '--subject',
    'secret',
    '--task',
  ])
  box.run(['read', 'a:w'])
  return {
    box,
    hook,
    start,
    record: (...records) => fs.appendFileSync(transcript, lines(...records)),
    isLimited: () => box.run(['who', '--agent', 'a:w'])[0].reason === 'limit',
    /** In how many minutes its limit resets, by the notice to the task's sender. */
    reset() {
      box.pass(10)
      const [notice] = box.run(['read', 'a:lead']).messages
      assertHas(notice, { notice: 'quiet', cause: 'limit' })
      const at = /resets at (\S+\d)/.exec(notice.body)?.[1]
      // Rounded, so that a slow machine does not matter.
      return at && Math.round((Date.parse(at) - Date.now()) / 600_000) * 10 + 10
    },
  }
}

test(
  'a waiter wakes a limited worker with a text of ours',
  POSIX,
  async (t) => {
    const { box, hook, start } = atWork(t, 'pi')
    hook('StopFailure', LIMIT)
    const waiter = start('Stop', {}, ['--wait'])
    await box.armed('a:w')
    box.sql("UPDATE sessions SET wakeups = 7 WHERE kind = 'conversation'")
    box.pass(1)
    const prompt = (await waiter.answer()).additional_context
    await t.test(
      'which says what to go on with, and nothing that the sender wrote',
      () => {
        assert.match(
          prompt,
          /^agent-mail: your last turn ended at a rate or usage limit, which may be over now\. Go on from where you stopped\. a:w has 1 started task\. To read again: `.* read a:w --unacked`/,
        )
        assert.doesNotMatch(prompt, /secret/)
      },
    )
    await t.test("and which is not taken for a person's prompt", () => {
      hook('UserPromptSubmit', { prompt: `<reminder>\nNew mail. ${prompt}` })
      assert.equal(
        box.sql('SELECT 1 FROM sessions WHERE wakeups = 7').length,
        1,
      )
    })
  },
)

test("a worker's first prompt is no person's, and is told of the work in hand", (t) => {
  const { box, hook } = atWork(t, 'pi')
  hook('SessionEnd')
  hook('SessionStart')
  box.fill(1, { to: 'a:w' })
  box.sql("UPDATE sessions SET wakeups = 7 WHERE kind = 'conversation'")
  const reply = hook('UserPromptSubmit', {
    prompt: 'agent-mail: you are the worker a:w. Begin.',
  })
  assert.match(
    reply.additional_context,
    /1 unread message for a:w\. 1 started task for a:w/,
  )
  assert.equal(box.sql('SELECT 1 FROM sessions WHERE wakeups = 7').length, 1)
})

test("a plugin's headers give the reset", POSIX, async (t) => {
  const anthropic = (status) => ({
    'anthropic-ratelimit-unified-status': status,
    'anthropic-ratelimit-unified-reset': `${inMinutes(120)}`,
    'retry-after': '3600',
  })
  const cases = {
    seconds: [{ 'retry-after': '3600' }, 60],
    milliseconds: [{ 'retry-after-ms': '3600000', 'retry-after': '1' }, 60],
    'a date': [
      { 'retry-after': new Date(inMinutes(60) * 1000).toUTCString() },
      60,
    ],
    "Anthropic's allowance, if it is used up": [anthropic('rejected'), 120],
    'and not otherwise': [anthropic('allowed'), 60],
    "Codex's allowance that is used up": [
      {
        'x-codex-primary-used-percent': '100',
        'x-codex-primary-reset-at': `${inMinutes(60)}`,
        'x-codex-secondary-used-percent': '40',
        'x-codex-secondary-reset-at': `${inMinutes(600)}`,
      },
      60,
    ],
    'nothing in the past': [{ 'retry-after': '-3600' }],
    'nothing absurd': [{ 'retry-after': '1e300' }],
    'nothing that is no time': [{ 'retry-after': 'NaN', 'retry-after-ms': [] }],
    'nothing that is no object': ['soon'],
  }
  for (const [name, [limit_headers, minutes]] of Object.entries(cases))
    await t.test(name, (t) => {
      const { hook, reset } = atWork(t, 'opencode')
      hook('StopFailure', { ...LIMIT, limit_headers })
      assert.equal(reset(), minutes)
    })
})

test('prose about a limit is no limit', POSIX, (t) => {
  const { box, hook } = atWork(t, 'claude')
  hook('StopFailure', {
    error: 'unknown',
    last_assistant_message: 'rate_limit: 429, usage limit reached',
  })
  assert.equal(box.run(['who', '--agent', 'a:w'])[0].reason, 'error')
})

const claudeTurn = (promptId, minutes) => [
  { type: 'user', promptId },
  {
    type: 'assistant',
    isApiErrorMessage: true,
    quotaLimits: { status: 'rejected', resetsAt: inMinutes(minutes) },
  },
  { type: 'system' },
]

test("Claude Code: the reset comes from this turn's record", POSIX, (t) => {
  const { hook, record, reset } = atWork(t, 'claude')
  record(...claudeTurn('first', 60), ...claudeTurn('second', 120))
  hook('StopFailure', { ...LIMIT, prompt_id: 'second' })
  assert.equal(reset(), 120)
})

test("Claude Code: an earlier turn's record gives no reset", POSIX, (t) => {
  const { hook, record, reset } = atWork(t, 'claude')
  record(...claudeTurn('first', 60))
  hook('StopFailure', { ...LIMIT, prompt_id: 'second' })
  assert.equal(reset(), undefined)
})

test(
  'Codex: the reset is that of the last allowance that is used up',
  POSIX,
  async (t) => {
    const cases = {
      'one of two': ['usage_limit_exceeded', [100, 40], 60],
      both: ['usage_limit_exceeded', [100, 100], 600],
      neither: ['usage_limit_exceeded', [99, 40]],
      'a rate limit has none': ['rate_limit_exceeded', [100, 40]],
    }
    for (const [name, [codex_error_info, used, minutes]] of Object.entries(
      cases,
    ))
      await t.test(name, async (t) => {
        const { hook, start, record, isLimited, reset } = atWork(t, 'codex')
        const prompt = { turn_id: 'turn', prompt: 'Work' }
        hook('UserPromptSubmit', prompt)
        const waiter = start('UserPromptSubmit', prompt, ['--wait'])
        const rate_limits = {
          primary: { used_percent: used[0], resets_at: inMinutes(60) },
          secondary: { used_percent: used[1], resets_at: inMinutes(600) },
        }
        record(
          { payload: { type: 'token_count', rate_limits } },
          {
            payload: {
              type: 'task_complete',
              turn_id: 'turn',
              error: { codex_error_info },
            },
          },
        )
        await until(isLimited)
        // A retry would run Codex.
        waiter.kill()
        await waiter.exited
        assert.equal(reset(), minutes)
      })
  },
)
