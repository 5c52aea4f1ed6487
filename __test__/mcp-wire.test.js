'use strict'
// The MCP server driven byte by byte, for what a client would never send or would hide.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const { POSIX, Scratch, range, until } = require('./support.js')

const BATCHING = '2025-03-26'
const [NOT_JSON, INVALID, INVALID_PARAMS] = [-32700, -32600, -32602]

/** The id comes last, where the JavaScript SDK puts it. `params` is JSON text. */
const request = (id, method, params = '{}') =>
  `{"method":"${method}","params":${params},"jsonrpc":"2.0","id":${id}}`
const ping = (id) => request(id, 'ping')
const call = (id, tool, given = '') =>
  request(id, 'tools/call', `{"name":"mail_${tool}","arguments":{${given}}}`)
const send = (id, body) =>
  call(id, 'send', `"to":"a:c","subject":"s","body":${body}`)
const cancel = (id) =>
  `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":${id}}}`
const initialize = (id, protocolVersion) =>
  request(
    id,
    'initialize',
    JSON.stringify({
      protocolVersion,
      capabilities: {},
      clientInfo: { name: 'x', version: '1' },
    }),
  )
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth)
const payload = ({ result }) => JSON.parse(result.content[0].text)
const codes = (answers) => answers.map(({ id, error }) => [id, error?.code])

async function serve(box, revision) {
  const server = box.start(['mcp', '--agent', 'a:b'])
  server.post = (line) => (server.stdin.write(line), server.stdin.write('\n'))
  server.ask = (line) => (server.post(line), server.json())
  /** Shows that the server still serves, and that it had nothing else to say. */
  server.isQuiet = async () =>
    assert.deepEqual(await server.ask(ping('"next"')), {
      jsonrpc: '2.0',
      id: 'next',
      result: {},
    })
  if (revision)
    assert.equal(
      (await server.ask(initialize(0, revision))).result.protocolVersion,
      revision,
    )
  return server
}

test('half of a surrogate pair is taken as U+FFFD', async (t) => {
  const box = new Scratch(t)
  const server = await serve(box, '2025-11-25')
  const bodies = [
    [String.raw`"cut \ud83d"`, 'cut \ufffd'],
    [String.raw`"\uDE00\uD83Dé"`, '\ufffd\ufffdé'],
    [String.raw`"\ud83d\ud83d\ude00\ud83d\n"`, '\ufffd😀\ufffd\n'],
    [String.raw`"\\ud83d \\\ud83d\\ude00"`, '\\ud83d \\\ufffd\\ude00'],
  ]
  for (const [json, stored] of bodies)
    assert.equal(
      box.run(['show', payload(await server.ask(send(1, json))).id]).body,
      stored,
    )
  const file = box.write('\ufffd', '')
  const sent = payload(
    await server.ask(send(2, String.raw`"","refs":"[\"\\ud83d\"]"`)),
  )
  assert.deepEqual(box.run(['show', sent.id]).refs, [file])
})

const UNREADABLE = [
  [
    call(7, 'wait', '"timeout_seconds":1e999'),
    NOT_JSON,
    /number out of range.*below 1e308/,
  ],
  [send(7, nested(100_000)), NOT_JSON, /within 127 levels/],
  [send(7, 'NaN'), NOT_JSON, /not JSON: .* column \d+/],
  [send(7, String.raw`"\x \"id\":8, }"`), NOT_JSON, /invalid escape/],
  [send(7, '"a\tb"'), NOT_JSON, /control character/],
  [
    Buffer.from(send(7, '"café"'), 'latin1'),
    NOT_JSON,
    /0xe9 at offset \d+\. Send UTF-8/,
  ],
  [
    '{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"id":8,"name":"mail_',
    NOT_JSON,
    /not JSON/,
  ],
  [ping(7).slice(0, -1), NOT_JSON, /not JSON/],
  [`${ping(7)} and more`, NOT_JSON, /trailing characters/],
  [ping(7).replace('2.0', '1.0'), INVALID, /jsonrpc must be "2.0", got "1.0"/],
  [
    String.raw`{ "\u0069d" : 7 , "method": "ping" }`,
    INVALID,
    /jsonrpc must be "2.0", got null/,
  ],
  ['{"jsonrpc":"2.0","id":7}', INVALID, /method must be a string/],
  [
    '{"jsonrpc":"2.0","id":7,"method":"ping","result":{}}',
    INVALID,
    /no result or error/,
  ],
  [request(7, 'tools/call', '"text"'), INVALID_PARAMS, /params/i],
  [request(7, 'tools/call', '[]'), INVALID_PARAMS, /param/i],
  [request(7, 'tools/call', '{"name":7}'), INVALID_PARAMS, /param/i],
  [
    request(7, 'tools/call', '{"name":"mail_read","arguments":[]}'),
    INVALID_PARAMS,
    /param/i,
  ],
  [
    request(7, 'tools/call', '{"name":"mail_read","_meta":7}'),
    INVALID_PARAMS,
    /_meta is an object/,
  ],
  [request(7, 'initialize'), INVALID_PARAMS, /Give protocolVersion/],
]

for (const revision of [undefined, BATCHING, '2025-11-25']) {
  test(`a faulty request is refused by its id, and the next is served (${revision ?? 'before initialize'})`, async (t) => {
    const server = await serve(new Scratch(t), revision)
    for (const [line, code, message] of UNREADABLE) {
      const answer = await server.ask(line)
      assert.deepEqual(codes([answer]), [[7, code]], `${line.slice(0, 200)}`)
      if (revision || code !== INVALID_PARAMS)
        assert.match(answer.error.message, message)
      await server.isQuiet()
    }
    const unknown = revision === BATCHING ? null : undefined
    for (const line of [
      'hello',
      '7',
      '{}',
      '[]',
      '\0',
      ping('null'),
      ping('{"id":1}'),
      ping(`"${'x'.repeat(1000)}"`),
    ]) {
      const { id, error } = await server.ask(line)
      assert.deepEqual(id, unknown, line)
      assert.equal([NOT_JSON, INVALID].includes(error.code), true, line)
    }
    // None of these is a request.
    for (const line of [
      '',
      ' \r',
      '{"jsonrpc":"2.0","id":1,"result":{}}',
      '{"id":null,"error":1e999}',
      '{"method":"x","params":1e999}',
      cancel(99),
    ])
      server.post(line)
    await server.isQuiet()
  })
}

test('the deepest nesting that is allowed reaches the tool', async (t) => {
  const server = await serve(new Scratch(t), '2025-11-25')
  assert.match(
    payload(await server.ask(send(1, nested(124)))).error,
    /^body must be a string/,
  )
  assert.equal((await server.ask(send(2, nested(125)))).error.code, NOT_JSON)
})

test('a request before initialize is told what to do', async (t) => {
  const server = await serve(new Scratch(t))
  assert.match(
    (await server.ask(call(1, 'read'))).error.message,
    /Send initialize first/,
  )
  assert.ok((await server.ask(initialize(2, '2025-11-25'))).result)
  assert.equal(payload(await server.ask(call(3, 'read'))).count, 0)
})

test('an id comes back as it was spelt, even if another request has it', async (t) => {
  const box = new Scratch(t)
  const server = await serve(box, '2025-11-25')
  for (const id of [
    '-1',
    '1.5',
    '1e2',
    '18446744073709551616',
    '""',
    String.raw`"\ud83d é\",}"`,
  ]) {
    server.post(ping(id))
    assert.equal(
      await server.line(),
      `{"jsonrpc":"2.0","id":${id},"result":{}}`,
    )
  }
  server.post(call(1, 'wait'))
  await box.armed('a:b')
  assert.deepEqual(await server.ask(ping(1)), {
    jsonrpc: '2.0',
    id: 1,
    result: {},
  })
  box.fill(1)
  const woken = await server.json()
  assert.equal(woken.id, 1)
  assert.equal(payload(woken).count, 1)
})

test('a byte-order mark, CRLF and a missing last line end make no difference', (t) => {
  const lines = [initialize(0, BATCHING), 'junk', `[${ping(1)}]`, ping(2)]
  const answers = (input) =>
    new Scratch(t).exec(['mcp'], { input }).stdout.trim().split('\n').toSorted()
  const clean = answers(`${lines.join('\n')}\n`)
  assert.equal(clean.length, 4)
  assert.deepEqual(answers(`\ufeff${lines.join('\r\n\ufeff')}`), clean)
})

test('a line over the limit is refused by its id, and is not kept', async (t) => {
  const server = await serve(new Scratch(t), BATCHING)
  const padded = (length) => ping(1).padStart(length - 1)
  assert.deepEqual((await server.ask(padded(16 << 20))).result, {})
  assert.match(
    (await server.ask(padded((16 << 20) + 1))).error.message,
    /is 16777217 bytes; the limit is 16777216\./,
  )
  const peak = () =>
    process.platform === 'linux'
      ? Number(
          /VmHWM:\s*(\d+)/.exec(
            fs.readFileSync(`/proc/${server.pid}/status`, 'utf8'),
          )[1],
        ) << 10
      : 0
  const before = peak()
  const answers = await server.ask(
    `[${ping(2)},${send(3, `"${'x'.repeat(80 << 20)}"`)}]`,
  )
  assert.deepEqual(codes(answers), [
    [2, INVALID],
    [3, INVALID],
  ])
  assert.ok(peak() - before < 40 << 20)
  await server.isQuiet()
})

test('a batch gets one array, in which a faulty request spoils no other', async (t) => {
  const box = new Scratch(t)
  const server = await serve(box, BATCHING)
  const notification = '{"jsonrpc":"2.0","method":"notifications/initialized"}'
  const batch = [
    send(1, '"hi"'),
    notification,
    send(2, '1e999'),
    '7',
    '"],"',
    `[${ping(9)}]`,
    initialize(3, BATCHING),
    request(4, 'nope'),
    ping(5),
  ]
  const answers = await server.ask(`[ ${batch.join(' , ')} ]`)
  const nameless = [null, INVALID]
  assert.deepEqual(codes(answers), [
    [1, undefined],
    [2, NOT_JSON],
    nameless,
    nameless,
    nameless,
    [3, INVALID],
    [4, -32601],
    [5, undefined],
  ])
  assert.equal(box.run(['show', payload(answers[0]).id]).body, 'hi')
  server.post(`[${notification}]`)
  await server.isQuiet()
  assert.deepEqual(
    codes(await server.ask(`[${range(100).map(ping)}]`)),
    range(100).map((id) => [id, undefined]),
  )
  const tooMany = await server.ask(`[${range(101).map(ping)}]`)
  assert.deepEqual(
    codes(tooMany),
    range(101).map((id) => [id, INVALID]),
  )
  assert.match(tooMany[0].error.message, /at most 100/)
})

for (const revision of [undefined, '2024-11-05', '2025-06-18', '2025-11-25']) {
  test(`each request of a batch is refused, and none is run (${revision ?? 'before initialize'})`, async (t) => {
    const box = new Scratch(t)
    const server = await serve(box, revision)
    const answers = [
      await server.ask(`[${send(1, '""')},${ping(2)}]`),
      await server.json(),
    ]
    assert.deepEqual(codes(answers), [
      [1, INVALID],
      [2, INVALID],
    ])
    assert.match(
      answers[0].error.message,
      /2025-03-26\. Send each message on its own line/,
    )
    await server.isQuiet()
    assert.deepEqual(box.run(['status']), [])
  })
}

test('mail that a batch reads', POSIX, async (t) => {
  const box = new Scratch(t)
  // An fyi ends no wait.
  box.fill(1, { priority: 'fyi' })
  /** The read is done, and its result is held back by the wait. */
  const held = async () => {
    const server = await serve(box, BATCHING)
    server.post(`[${call(1, 'read')},${call(2, 'wait')}]`)
    await box.armed('a:b')
    assert.equal(
      payload(await server.ask(call(3, 'read', '"all":true,"from":"a:nobody"')))
        .count,
      0,
    )
    assert.equal(box.status().unread, 1)
    return server
  }
  await t.test('stays unread if the batch cannot be written', async () => {
    const unheard = await held()
    unheard.stdout.destroy()
    unheard.stdin.end()
    await unheard.exited
    assert.equal(box.status().unread, 1)
  })
  await t.test('stays unread if the read is cancelled', async () => {
    const regretted = await held()
    regretted.post(cancel(1))
    regretted.stdin.end()
    assert.deepEqual(codes(await regretted.answer()), [[2, undefined]])
    assert.equal(box.status().unread, 1)
  })
  await t.test('is marked once the whole batch is written', async () => {
    const server = await held()
    const [read, ...others] = await server.ask(cancel(2))
    assert.equal(payload(read).count, 1)
    assert.deepEqual(others, [])
    assert.equal(
      payload(await server.ask(call(4, 'ack', '"all":true'))).count,
      1,
    )
    await until(() => box.status().watch_state === 'released')
  })
})
