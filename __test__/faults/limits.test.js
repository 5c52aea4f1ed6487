'use strict'
// Input past the limits of docs/limits.md, under a cap on memory. The cap on processor time ends any work
// that grows faster than its input. Linux only.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { SEND, Scratch, range } = require('../support.js')
const { serve } = require('./server.js')

const CAPS = 'ulimit -v 1000000; ulimit -t 60; ulimit -f 400000'
const HEADER = '{"format":"agent-mail-export","version":1}'
const zeros = (count) => `[${'0,'.repeat(count - 1)}0]`

function assertShort(error, label) {
  const bytes = Buffer.byteLength(JSON.stringify({ error }))
  assert.ok(bytes < 4096, `${label}: an error of ${bytes} bytes`)
}

/** None of the oversized input has been stored. */
const assertSmall = (box) =>
  assert.ok(
    box.sql(
      'SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size',
    )[0].bytes < 500_000,
  )

test('import refuses endless or huge input at its first bad line', (t) => {
  const box = new Scratch(t)
  const refusal = (script) =>
    JSON.parse(box.shell(`${CAPS}; ${script}`).stderr).error
  const line = (start, unit, bytes) =>
    `{ echo '${HEADER}'; printf '%s' '${start}'; yes '${unit}' | tr -d '\\n' | head -c ${bytes}; echo; }`
  assert.match(refusal('"$0" import /dev/zero'), /line 1 .*NUL bytes/)
  assert.match(refusal('yes | "$0" import -'), /line 1 .*not the header/)
  assert.match(
    refusal(`${line('{"body":"', 'x', 600e6)} | "$0" import -`),
    /line 2 .*over 64 MiB/,
  )
  assert.match(
    refusal(`${line('{"refs":[', '"",', 60e6)} | "$0" import -`),
    /line 2 .*over 1000000 values/,
  )
  assert.equal(fs.existsSync(box.path), false)

  const message = {
    id: 'x',
    from: 'a:a',
    to: 'a:b',
    subject: 's',
    body: 'x'.repeat(63 << 20),
    refs: null,
    reply_to: null,
    date: 'then',
  }
  box.write('largest', `${HEADER}\n${JSON.stringify(message)}\n`)
  assert.equal(
    JSON.parse(box.shell(`${CAPS}; cat largest | "$0" import -`).stdout)
      .imported,
    1,
  )
})

test('import keeps within the cap when the bulk of each line is not its text', (t) => {
  const box = new Scratch(t)
  const copies = range(300).map((at) => ({ agent: `a:${at}`, place: 'inbox' }))
  const line = JSON.stringify({
    id: 'x',
    from: 'a:a',
    to: '*',
    subject: 's',
    body: '',
    date: 'then',
    copies,
  })
  // The lines share one id, so that little is stored.
  const { stdout } = box.shell(
    `${CAPS}; ulimit -v 400000; { echo '${HEADER}'; yes "$1" | head -n 10000; } | "$0" import -`,
    line,
  )
  assert.deepEqual(JSON.parse(stdout), { imported: 1, skipped: 9999 })
})

test('the MCP server reads no further while large calls wait for a locked mailbox', async (t) => {
  const box = new Scratch(t)
  box.fill(1, { to: 'a:c' })
  const [server, unlock] = [await serve(box, CAPS), await box.lock()]
  for (const _ of range(16))
    server.post(
      'tools/call',
      '{"name":"mail_send","arguments":{"to":"a:b","subject":"s"}}',
    )
  for (const _ of range(80))
    server.post(
      'tools/call',
      `{"name":"mail_send","arguments":{"refs":${zeros(199_000)}}}`,
    )
  // The first call to give up on the lock shows that the server has had ten seconds to read.
  assert.match((await server.json()).result.content[0].text, /busy/)
  await unlock()
  for (const _ of range(95)) assert.ok((await server.json()).result)
  assert.equal(
    (await server.call('send', { to: 'a:b', subject: 's' })).error,
    undefined,
  )
})

test('the MCP server refuses huge lines and goes on serving', async (t) => {
  const box = new Scratch(t)
  const server = await serve(box, CAPS)
  const send = async (rest) =>
    (await server.call('send', `{"to":"a:b","subject":"s",${rest}}`)).error
  assert.match(await send(`"refs":${zeros(7e6)}`), /over 200000 values/)
  assert.match(await send(`"refs":"${zeros(7e6)}"`), /over 4096 bytes/)
  assert.match(
    await send(`"body":"${'x'.repeat(200e6)}"`),
    /the limit is 16777216/,
  )
  for (const name of ['.', 'gone'])
    assert.match(
      await send(`"refs":${JSON.stringify(Array(100_000).fill(name))}`),
      /100000 refs; the limit is 10000/,
    )
  const missing = await send(
    `"refs":${JSON.stringify(range(10_000).map((at) => `gone${at}`))}`,
  )
  assert.match(
    missing,
    /^10000 problems with this send:\n1\. .*gone0[^]*\n99\d\d more are not shown\.$/,
  )
  assertShort(missing)
  assert.match(
    (
      await server.call('send', {
        to: range(100).map((at) => `a:${at}`),
        subject: 's',
        refs: Array(10_000).fill('.'),
      })
    ).error,
    /for each of 100 recipients/,
  )
  assertSmall(box)
  assert.equal(
    await send(`"refs":${JSON.stringify(Array(10_000).fill('.'))}`),
    undefined,
  )

  for (const _ of range(2000))
    server.post(
      'tools/call',
      '{"name":"mail_send","arguments":{"to":"a:b","subject":"s"}}',
    )
  for (const _ of range(2000))
    assert.equal((await server.json()).result.isError, false)
  assert.equal(box.status().unread, 2001)
  for (const _ of range(200))
    server.post('tools/call', '{"name":"mail_wait","arguments":{}}')
  assert.match((await server.call('wait', {})).error, /200 calls of mail_wait/)
  assert.equal(await send('"body":""'), undefined)
})

/** Text that is long in each of the ways that a parser might stumble over. */
const floods = (bytes) =>
  ['x', '/a', ':1', 'a:b,', '\u0001"'].map(
    (unit) => `${unit.repeat(bytes / unit.length)}x1`,
  )

/** A mailbox with a task from a:a to itself and one to a:b, and what else each operation needs beside the oversized value. */
function withTasks(t) {
  const box = new Scratch(t)
  const [own, given] = ['a:a', 'a:b'].map(
    (to) =>
      box.run([
        'send',
        '--from',
        to === 'a:a' ? 'a:b' : 'a:a',
        '--to',
        to,
        '--subject',
        's',
        '--task',
      ]).id,
  )
  return { box, own, given }
}

test('no argument of any MCP tool can be made to cost much or to give a long error', async (t) => {
  const { box, own, given } = withTasks(t)
  const server = await serve(box, CAPS)
  const needs = {
    send: { to: 'a:b', subject: 's' },
    finish: { id: own },
    cancel: { id: given },
    reserve: { paths: ['p'] },
    wait: { timeout_seconds: 0 },
  }
  const { tools } = (await server.ask('tools/list', '{}')).result
  const texts = floods(1_000_000)
  let refused = 0
  for (const { name, inputSchema } of tools) {
    for (const [key, { type }] of Object.entries(inputSchema.properties)) {
      const values =
        type === 'array'
          ? [...texts.map((text) => [text]), Array(100_000).fill('x')]
          : type === 'string'
            ? texts
            : [texts[0], 1e300]
      for (const value of values) {
        const { error } = await server.call(name.slice(5), {
          ...needs[name.slice(5)],
          [key]: value,
        })
        assertShort(error, `${name} ${key}`)
        refused += Number(error !== undefined)
      }
    }
  }
  assert.ok(refused > 200, `${refused} refusals`)
  assertSmall(box)
})

test('no flag of any command can be made to cost much or to give a long error', (t) => {
  const { box, own, given } = withTasks(t)
  const commands = [
    SEND,
    ['finish', 'a:a', own],
    ['cancel', 'a:a', given],
    ['reassign', 'a:a', given, '--to', 'a:c'],
    ['tasks'],
    ['who'],
    ['join', 'a:a'],
    ['retire'],
    ['reserve', 'a:a'],
    ['unreserve', 'a:a'],
    ['log'],
    ['show'],
    ['read', 'a:a'],
    ['list', 'a:a'],
    ['search'],
    ['status'],
    ['view', '--once'],
    ['completions'],
  ]
  let refused = 0
  for (const command of commands) {
    const flags = [
      ...box.exec([command[0], '--help']).stdout.matchAll(/^ +(--[a-z-]+) </gm),
    ].map(([, flag]) => flag)
    for (const flag of [undefined, ...flags]) {
      const at = command.indexOf(flag)
      for (const text of floods(100_000)) {
        const { status, stderr } = box.shell(
          `${CAPS}; exec "$0" "$@"`,
          ...(at < 0 ? command : command.toSpliced(at, 2)),
          ...(flag ? [flag] : []),
          text,
        )
        assert.ok(
          [0, 1, 2].includes(status) &&
            Buffer.byteLength(stderr) <= 4096 &&
            !stderr.includes('Internal'),
          `${command[0]} ${flag}: ${stderr.slice(0, 500)}`,
        )
        refused += Number(status !== 0)
      }
    }
  }
  assert.ok(refused > 200, `${refused} refusals`)
  assertSmall(box)
})

test('no field of an event makes a hook fail or cost much', (t) => {
  const box = new Scratch(t)
  const hook = (event) =>
    box.exec(['-c', `${CAPS}; exec "$0" hook claude`, box.exe], {
      file: 'sh',
      input: event,
    })
  const events = [
    { hook_event_name: 'SessionStart' },
    { hook_event_name: 'UserPromptSubmit' },
    { hook_event_name: 'PostToolUse', tool_name: 'Edit' },
  ]
  const long = '/a'.repeat(200_000)
  const fields = [
    'session_id',
    'cwd',
    'transcript_path',
    'source',
    'prompt',
    'prompt_id',
    'turn_id',
    'agent_id',
    'replaces',
    'notification_type',
  ]
  for (const event of events.map((fields) => ({
    session_id: 's',
    cwd: box.home,
    ...fields,
  }))) {
    const texts = [
      ...fields.map((field) => ({ [field]: long })),
      { tool_input: { file_path: long } },
    ].map((field) => JSON.stringify({ ...event, ...field }))
    for (const text of [
      ...texts,
      `${JSON.stringify(event).slice(0, -1)},"tool_input":${zeros(15e6)}}`,
    ]) {
      const { status, stdout, stderr } = hook(text)
      assert.ok(
        status === 0 && stdout.length + stderr.length < 4096,
        text.slice(0, 200),
      )
    }
  }
  assert.match(
    hook(JSON.stringify({ ...events[0], cwd: long })).stderr,
    /a path of 400000 bytes; the limit is 4096/,
  )
  assertSmall(box)
})

test('of a patch with a thousand very deep paths, only the first count', (t) => {
  const box = new Scratch(t)
  const command = `*** Begin Patch\n${range(1000)
    .map((at) => `*** Add File: ${'/a'.repeat(2030)}/${at}\n`)
    .join('')}*** End Patch`
  const session = { session_id: 's', cwd: box.home }
  box.run(['hook', 'codex'], {
    input: JSON.stringify({ hook_event_name: 'SessionStart', ...session }),
  })
  const input = JSON.stringify({
    hook_event_name: 'PostToolUse',
    ...session,
    tool_name: 'apply_patch',
    tool_input: { command },
  })
  assert.equal(
    box.exec(['-c', `${CAPS}; exec "$0" hook codex`, box.exe], {
      file: 'sh',
      input,
    }).status,
    0,
  )
  assert.deepEqual(box.sql('SELECT count(*) AS edits FROM edits'), [
    { edits: 64 },
  ])
})

test('a huge check, or huge words in its place, give a short error', (t) => {
  const box = new Scratch(t)
  const huge = 'x '.repeat(60_000)
  const tooLong = box.fail([...SEND, '--task', '--check', huge])
  assert.match(tooLong, /120000 characters; the limit is 200/)
  assertShort(tooLong)
  const { id } = box.run([...SEND, '--task', '--check', 'true'])
  assertShort(box.fail(['finish', 'a:b', id, '--', ...huge.split(' ')]))
  assertShort(box.fail(['outcome', huge]))
  assertSmall(box)
})

test('a check that prints a gigabyte keeps finish within the cap', (t) => {
  const box = new Scratch(t)
  const script = 'head -c 1100000000 /dev/zero; exit 1'
  const { id } = box.run([...SEND, '--task', '--check', `sh -c '${script}'`])
  const { stdout } = box.shell(
    `${CAPS}; "$0" finish a:b ${id} -- sh -c '${script}' 2>&1 | tail -c 300`,
  )
  assert.match(stdout, /failed \(exit status: 1\), so the task is still open/)
  assertSmall(box)
})
