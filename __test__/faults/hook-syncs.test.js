'use strict'
// A hook holds up its agent, so it must not wait for the disk to record a state. Linux only.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, SEND, Scratch } = require('../support.js')

test('a hook that records a state or an edit makes no sync while the mailbox is open elsewhere', (t) => {
  const box = new Scratch(t)
  /** A `w` for each write to the log, and an `S` for each sync of any file. */
  function trace(args, input) {
    box.run(
      ['-f', '-y', '-o', 'trace', '-e', 'trace=pwrite64,/sync', EXE, ...args],
      { file: 'strace', input },
    )
    const kind = (call) =>
      /^\d+ +\w*sync\w*\(/.test(call)
        ? 'S'
        : call.includes('mail.db-wal>')
          ? 'w'
          : ''
    return fs
      .readFileSync(path.join(box.home, 'trace'), 'utf8')
      .split('\n')
      .map(kind)
      .join('')
  }
  const hook = ['hook', 'claude', '--agent', 'a:c']
  const input = (event, more) =>
    JSON.stringify({ hook_event_name: event, session_id: 's', ...more })
  box.open().status()
  // This is not traced, so that the conversation's process is ours. It also begins the log, whose header SQLite syncs.
  box.run(hook, { input: input('SessionStart') })
  assert.match(
    trace(SEND),
    /^w+S+$/,
    'the trace shows a sync where there is one',
  )

  const edit = {
    tool_name: 'Write',
    tool_input: { file_path: path.join(box.home, 'a.js') },
  }
  assert.equal(
    trace(hook, input('PreToolUse', edit)),
    '',
    'an edit that meets no reservation',
  )
  box.run(['reserve', 'a:a', 'a.js'])
  assert.match(trace(hook, input('PreToolUse', edit)), /^w+$/, 'a refusal')
  assert.match(trace(hook, input('PostToolUse', edit)), /^w+$/, 'an edit')
  assert.equal(
    box.sql("SELECT 1 FROM edits WHERE agent = 'a:c' AND other = ''").length,
    1,
  )
  box.run(hook, { input: input('Stop') })

  const states = [
    ['UserPromptSubmit', 'working'],
    ['PermissionRequest', 'blocked'],
    ['PostToolUse', 'working'],
    ['Stop', 'away'],
    ['StopFailure', 'blocked'],
    ['SessionEnd', 'gone'],
  ]
  for (const [event, state] of states) {
    assert.match(trace(hook, input(event)), /^w+$/, event)
    assert.equal(box.run(['who', '--agent', 'a:c'])[0].state, state, event)
  }
})
