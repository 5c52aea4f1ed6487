'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const {
  POSIX,
  PYTHON_TABLES,
  SEND,
  Scratch,
  assertHas,
  range,
  withToken,
} = require('./support.js')

const FROM = ['send', '--from', 'a:a', '--subject', 's']
const bodies = (box) =>
  box
    .run(['read', 'a:b', '--limit', '100'])
    .messages.map((message) => message.body)

test('a receipt', async (t) => {
  const box = new Scratch(t)
  box.run(['read', 'a:b'])
  const { stdout } = box.exec(
    ['send', '--from=a:a', '--to=a:b', '--subject', '-é 中', '--body', '--x'],
    { env: { TZ: 'XXX-5:30' } },
  )
  const receipt = JSON.parse(stdout)
  await t.test('has its keys in order, unescaped and indented', () => {
    assert.equal(stdout, `${JSON.stringify(receipt, null, 2)}\n`)
    assert.deepEqual(Object.keys(receipt), [
      'id',
      'sender',
      'recipient',
      'subject',
      'type',
      'created',
    ])
  })
  await t.test('has a random UUID', () => {
    assert.match(
      receipt.id,
      /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/,
    )
  })
  await t.test('has the local time, to the microsecond', POSIX, () => {
    assert.match(
      receipt.created,
      /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}\+05:30$/,
    )
  })
  await t.test('is for the text as given, even with a leading dash', () => {
    assert.equal(receipt.subject, '-é 中')
    assert.deepEqual(bodies(box), ['--x'])
  })
})

test('2000 and 200 code points pass, and 2001 and 201 do not, by every route', (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const routes = [
    (body) => [[...SEND, '--body', body]],
    (body) => [[...SEND, '--body-file', box.write('body.txt', body)]],
    (input) => [[...SEND, '--body-file', '-'], { input }],
    (input) => [[...SEND, '--body', '-'], { input }],
  ]
  const tooLong =
    /^Body is 2001 characters; the limit is 2000\. .*agent-mail send --from a:a --to a:b .*--ref .*--refs.*Splitting/
  for (const character of ['x', '😀']) {
    for (const route of routes) {
      box.run(...route(character.repeat(2000)))
      const [args, options] = route(character.repeat(2001))
      assert.match(box.fail(args, 1, options), tooLong)
    }
    const draft = {
      from: 'a:a',
      to: 'a:b',
      subject: character.repeat(200),
      body: character.repeat(2000),
    }
    mail.send(draft)
    assert.throws(() => mail.send({ ...draft, body: character.repeat(2001) }), {
      code: 'invalid_input',
      message:
        /^Body is 2001 characters; the limit is 2000\. .*send\(\{ from: "a:a".*refs: \["FILE"\]/,
    })
    assert.throws(
      () => mail.send({ ...draft, subject: character.repeat(201) }),
      { message: /^Subject is 201 characters; the limit is 200\./ },
    )
    box.run([...SEND.slice(0, -1), draft.subject, '--body', draft.body])
    assert.match(
      box.fail([...SEND.slice(0, -1), character.repeat(201)]),
      /^Subject is 201 characters; the limit is 200\./,
    )
    assert.deepEqual(bodies(box), Array(6).fill(draft.body))
  }
})

test('a body file gives the same text however it was saved', (t) => {
  const box = new Scratch(t)
  const text = `${'é😀\n'.repeat(666)}ab`
  const crlf = `\ufeff${text.replaceAll('\n', '\r\n')}`
  const forms = [
    text,
    crlf.slice(1),
    crlf,
    Buffer.from(crlf, 'utf16le'),
    Buffer.from(crlf, 'utf16le').swap16(),
  ]
  for (const form of forms) {
    box.run([...SEND, '--body-file', box.write('body.txt', form)])
    box.run([...SEND, '--body-file', '-'], { input: form })
  }
  assert.deepEqual(bodies(box), Array(10).fill(text))
})

test('a body that cannot be read is refused with the cause', (t) => {
  const box = new Scratch(t)
  const causes = [
    [Buffer.from('caf\xe9', 'latin1'), /not UTF-8: byte 0xE9 at offset 3/],
    [Buffer.from('text', 'utf16le'), /UTF-16 without a byte-order mark/],
    [Buffer.from([0xff, 0xfe, 0, 0, 65, 0, 0, 0]), /UTF-32/],
    [Buffer.from([0xff, 0xfe, 65]), /broken UTF-16/],
    [Buffer.from([0xff, 0xfe]), /byte-order mark but no text/],
    ['\ufeff', /byte-order mark but no text/],
    ['red \x1b[31m', /control character U\+001B at position 5/],
    [Buffer.alloc(16 * 1024 * 1024 + 1, 'x'), /over 16 MiB/],
  ]
  for (const [content, cause] of causes)
    assert.match(
      box.fail([...SEND, '--body-file', box.write('body', content)]),
      cause,
    )
  assert.match(
    box.fail([...SEND, '--body', '-'], 1, { input: '' }),
    /Standard input is empty/,
  )
  assert.match(box.fail([...SEND, '--body-file', '.']), /is a folder/)
  if (!POSIX.skip)
    assert.match(
      box.shell('yes | "$0" "$@" --body -', ...SEND).stderr,
      /over 16 MiB/,
    )
  assert.ok(!fs.existsSync(box.path))
})

test('a relative ref sent from one folder opens from another', (t) => {
  const box = new Scratch(t)
  const spec = box.write('one/docs/spec é.md', 'the spec')
  const cwd = path.join(box.home, 'one')
  box.run([...SEND, '--ref', 'docs/../docs/spec é.md', '--ref', '~/one'], {
    cwd,
  })
  box.run([...SEND, '--refs', '[]'])
  box.run(SEND)
  box.open().send({
    from: 'a:a',
    to: 'a:b',
    subject: 's',
    refs: ['docs/spec é.md'],
    cwd,
  })
  const refs = box
    .run(['read', 'a:b'], { cwd: path.dirname(box.write('two/x', '')) })
    .messages.map((message) => JSON.parse(message.refs))
  assert.deepEqual(refs, [[spec, cwd], [], null, [spec]])
  assert.equal(fs.readFileSync(refs[0][0], 'utf8'), 'the spec')
})

test('--db before the command names the mailbox, in place of the variable', (t) => {
  const box = new Scratch(t)
  box.run(['--db', '~/other.db', ...SEND])
  assert.deepEqual(box.run(['status']), [])
  assert.equal(
    box.run([
      '--db',
      'other.db',
      'consume',
      'a:b',
      '--drain',
      '--',
      ...withToken(['send']),
    ]).completed,
    1,
  )
  assert.equal(
    box.run(['read', 'a:a'], { env: { AGENT_MAIL_DB: 'other.db' } }).count,
    1,
  )
  assert.equal(box.run(['--db=other.db', 'list', 'a:a']).length, 1)
  assert.match(box.fail(['--db'], 2), /--db/)
})

test('a ref is a real path, and its content is never opened', POSIX, (t) => {
  const box = new Scratch(t)
  box.shell('mkfifo pipe && ln -s pipe link && ln -s loop loop')
  assert.deepEqual(
    box.run(['show', box.run([...SEND, '--ref', 'link']).id]).refs,
    [path.join(box.home, 'pipe')],
  )
  assert.match(
    box.fail([...SEND, '--ref', 'loop']),
    /--ref entry cannot be resolved: loop \(resolved to /,
  )
})

test('invalid input leaves even an unmigrated file byte for byte as it was', (t) => {
  const box = new Scratch(t)
  box.sql(`${PYTHON_TABLES} PRAGMA journal_mode = WAL`)
  const before = fs.readFileSync(box.path)
  const unknown = ['--reply-to', '00000000-0000-4000-8000-000000000000']
  for (const flags of [
    ['--body', 'x'.repeat(2001)],
    unknown,
    ['--to', 'nobody:*'],
    ['--key', 'k', '--ref', 'gone'],
  ]) {
    box.fail([...SEND, ...flags])
  }
  assert.match(
    box.fail([...SEND, ...unknown, '--ref', 'gone', '--to', 'B']),
    /^2 problems with this send:\n1\. .*\n2\. .*$/,
  )
  assert.ok(fs.readFileSync(box.path).equals(before))
  assert.deepEqual(fs.readdirSync(box.home), ['mail.db'])
})

test('each of several recipients gets its own copy', (t) => {
  const box = new Scratch(t)
  const sent = box.run([...FROM, '--to', 'a:b', '--to', 'a:c, a:d,a:b'])
  assert.equal(sent.count, 3)
  assert.deepEqual(
    sent.messages.map((receipt) => receipt.recipient),
    ['a:b', 'a:c', 'a:d'],
  )
  for (const { id, recipient } of sent.messages)
    assert.equal(box.run(['list', recipient])[0].id, id)
})

test('a send has at most 1,000 recipients', (t) => {
  const box = new Scratch(t)
  const crowd = range(1001).map((at) => `c:${at}`)
  assert.match(
    box.fail([...FROM, '--to', crowd.join()]),
    /1001 recipients; the limit is 1000/,
  )
  const { count, warnings } = box.run([...FROM, '--to', crowd.slice(1).join()])
  assert.equal(count, 1000)
  assert.equal(warnings.length, 11)
})

test('project:* reaches those who have sent, read, claimed or watched', (t) => {
  const box = new Scratch(t)
  box.run(['send', '--from', 'a:sender', '--to', 'a:typo', '--subject', 's'])
  for (const args of [
    ['read', 'a:reader'],
    ['claim', 'a:claimer'],
    ['watch', 'a:watcher', '--once'],
    ['read', 'a-b:x'],
    ['read', 'a:a'],
  ])
    box.run(args)
  const { messages } = box.run([...FROM, '--to', 'a:*'])
  assert.deepEqual(
    messages.map((receipt) => receipt.recipient),
    ['a:claimer', 'a:reader', 'a:sender', 'a:watcher'],
  )
  assert.equal(box.run([...FROM, '--to', 'a-b:*']).count, 1)
})

test('a reply inherits, and acknowledges only when it comes from the recipient', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  const id = box.insert({ subject: 'é'.repeat(300) })
  const reply = (from, ...flags) =>
    box.run(['send', '--from', from, '--reply-to', id.toUpperCase(), ...flags])
  for (const [receipt, to] of [
    [reply('a:a'), 'a:b'],
    [reply('a:c'), 'a:a'],
    [reply('a:b', '--no-ack'), 'a:a'],
  ]) {
    assertHas(receipt, {
      recipient: to,
      subject: `${'é'.repeat(199)}…`,
      acked: undefined,
    })
  }
  assert.equal(box.run(['show', id]).receipts[0].status, 'pending')
  assert.equal(reply('a:b').acked, id)
  const [{ status, read_at }] = box.run(['show', id]).receipts
  assert.ok(status === 'acked' && read_at)
})

test('a key sends once, though the ref has gone or senders race', async (t) => {
  const box = new Scratch(t)
  const args = [...SEND, '--key', 'k', '--ref', box.write('spec', '')]
  const receipts = await Promise.all(
    range(8).map(() => box.start(args).answer()),
  )
  const [first, ...others] = receipts.filter((receipt) => !receipt.duplicate)
  assert.deepEqual(others, [])
  fs.rmSync(args.at(-1))
  assert.deepEqual(box.run(args), { ...first, duplicate: true })
  assert.match(box.fail([...args, '--body', 'other']), /refused as a replay/)
  assert.equal(
    box.run([
      'send',
      '--from',
      'a:c',
      '--to',
      'a:b',
      '--subject',
      's',
      '--key',
      'k',
    ]).duplicate,
    undefined,
  )
  assert.equal(box.status().unread, 2)
})

test('a receipt warns of unknown names, of mail to oneself, and of a lapsed watch', (t) => {
  const box = new Scratch(t)
  box.run(['read', 'app:worker'])
  assert.match(
    box.run([...FROM, '--to', 'app:wroker']).warnings[0],
    /^app:wroker has never .* Did you mean app:worker\?$/,
  )
  assert.doesNotMatch(
    box.run([...FROM, '--to', 'app:lead']).warnings[0],
    /Did you mean/,
  )
  assert.match(box.run([...FROM, '--to', 'a:a']).warnings[0], /is the sender/)
  assert.equal(box.run(['watch', 'a:a', '--once']).count, 0)
  const { warnings, reachable, next } = box.run([...FROM, '--to', 'app:worker'])
  assert.deepEqual(
    { warnings, reachable, next },
    { warnings: undefined, reachable: false, next: ['agent-mail watch a:a'] },
  )
})

test('AGENT_MAIL_AGENT stands in for --from and AGENT', (t) => {
  const box = new Scratch(t)
  const as = (agent) => ({ env: { AGENT_MAIL_AGENT: agent } })
  const { id, sender } = box.run(
    ['send', '--to', 'a:b', '--subject', 's'],
    as('a:a'),
  )
  assert.equal(sender, 'a:a')
  assert.equal(box.run(['read', 'a:c'], as('a:b')).count, 0)
  assert.equal(box.run(['read'], as('a:b')).count, 1)
  assert.deepEqual(box.run(['ack', id], as('a:b')).message_ids, [id])
  assert.match(box.fail(['read'], 2, as('')), /needs your address/)
})
