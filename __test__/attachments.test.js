'use strict'
// Attachments on one machine.

const assert = require('node:assert/strict')
const { createHash, randomBytes } = require('node:crypto')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { POSIX, SEND, Scratch, range } = require('./support.js')

const LIMIT = 25 << 20
const sha256 = (content) => createHash('sha256').update(content).digest('hex')
const folderOf = (box) => `${box.path}-files`
const filesOf = (box) => fs.readdirSync(folderOf(box))
const storedBytes = (box) =>
  box.sql('SELECT total(length(bytes)) AS n FROM attachment_chunks')[0].n
const contents = (message) =>
  message.refs.map((file) => fs.readFileSync(file, 'utf8'))
const attach = (box, content, ...flags) =>
  box.run([...SEND, '--attach', box.write('notes.txt', content), ...flags])
const exported = (box) =>
  box
    .exec(['export'])
    .stdout.trim()
    .split('\n')
    .map((line) => JSON.parse(line))
const importing = (lines) => [
  ['import', '-'],
  { input: lines.map((line) => JSON.stringify(line)).join('\n') },
]

test('an attachment', async (t) => {
  const box = new Scratch(t)
  const [plain, first, second] = [
    box.write('plain', 'p'),
    box.write('one/Notes.TXT', 'first'),
    box.write('two/Notes.TXT', ''),
  ]
  const { id, attachments } = box.run([
    ...SEND,
    '--attach',
    'one/Notes.TXT',
    'two/Notes.TXT',
    '--ref',
    'plain',
  ])
  await t.test('has its name, size and hash in the receipt', () => {
    assert.deepEqual(attachments, [
      { name: 'Notes.TXT', size: 5, sha256: sha256('first') },
      { name: 'Notes.TXT', size: 0, sha256: sha256('') },
    ])
  })
  fs.writeFileSync(first, 'changed')
  fs.rmSync(second)
  // Other programs take the paths from the column, without any reader of ours having run.
  const refs = JSON.parse(box.sql('SELECT refs FROM messages')[0].refs)
  await t.test('comes after the plain refs', () => {
    assert.deepEqual(refs, [
      plain,
      ...['first', ''].map((content) =>
        path.join(folderOf(box), `${sha256(content).slice(0, 32)}.txt`),
      ),
    ])
  })
  await t.test('is the file as it was when sent', () => {
    assert.deepEqual(contents({ refs }), ['p', 'first', ''])
  })
  await t.test('is given by show and read', () => {
    assert.deepEqual(box.run(['show', id]).refs, refs)
    assert.deepEqual(
      box.run(['read', 'a:b']).messages[0].attachments,
      attachments,
    )
    assert.match(
      box.exec(['show', id, '--text']).stdout,
      /\(Notes.TXT,\s+attached\)/,
    )
  })
})

test('a mailbox with no attachment has no table or folder for them', (t) => {
  const box = new Scratch(t)
  box.run(['delete', 'a:b', box.run(SEND).id])
  box.run(['cleanup', '--older-than', '1'])
  box.fail([...SEND, '--attach', box.write('x', 'x'), '--reply-to', '00000000'])
  assert.deepEqual(
    box.sql(
      'SELECT 1 FROM attachment_chunks UNION SELECT 1 FROM attachment_uses',
    ),
    [],
  )
  assert.ok(!fs.existsSync(folderOf(box)))
})

test('replies, ask, finish, completions and reassign carry attachments', async (t) => {
  const box = new Scratch(t)
  const mail = box.open()
  const file = (name) => ({
    attach: [path.basename(box.write(name, name))],
    cwd: box.home,
  })
  const task = { from: 'a:a', to: 'a:b', subject: 's', task: true }
  const asked = await mail.ask(
    { ...task, ...file('question') },
    { timeoutMs: 0 },
  )
  fs.rmSync(path.join(box.home, 'question'))
  const again = mail.reassign('a:a', asked.id, { to: 'a:c' })
  const delivery = mail.deliverNext('a:c')
  const replies = [
    mail.send({ from: 'a:c', replyTo: again.id, ...file('reply') }).id,
    mail.completeDelivery(delivery.token, { reply: file('completion') }).reply
      .id,
    mail.finish('a:b', mail.send(task).id, file('result')).reply,
    box.run([
      'finish',
      'a:b',
      mail.send(task).id,
      '--attach',
      box.write('flag', 'flag'),
    ]).reply,
  ]
  assert.deepEqual(
    [again.id, ...replies].flatMap((id) => contents(mail.show(id))),
    ['question', 'reply', 'completion', 'result', 'flag'],
  )
})

test('the content sent to several recipients', async (t) => {
  const box = new Scratch(t)
  const content = randomBytes(LIMIT)
  const [toB, toC] = attach(box, content, '--to', 'a:c').messages
  const [file] = box.run(['show', toB.id]).refs
  await t.test('is stored once', () => {
    assert.ok(fs.readFileSync(file).equals(content))
    assert.equal(storedBytes(box), LIMIT)
    assert.equal(filesOf(box).length, 1)
  })
  await t.test('stays while one of them has it', () => {
    box.run(['delete', 'a:b', toB.id])
    assert.equal(storedBytes(box), LIMIT)
    assert.equal(fs.existsSync(file), true)
  })
  await t.test('goes with the last of their messages', () => {
    box.run(['delete', 'a:c', toC.id])
    assert.equal(storedBytes(box), 0)
    assert.deepEqual(filesOf(box), [])
  })
})

test("cleanup removes old attachments, those of another tool's deletions, and stray files", (t) => {
  const box = new Scratch(t)
  const [old, erased, kept] = ['old', 'erased', 'kept'].map(
    (content) => attach(box, content).id,
  )
  box.sql(
    `UPDATE messages SET created = '2001-01-01T00:00:00Z' WHERE id = '${old}'; DELETE FROM messages WHERE id = '${erased}'`,
  )
  for (const name of ['0'.repeat(32), '.agent-mail-killed', 'mine.txt'])
    fs.utimesSync(box.write(`mail.db-files/${name}`, ''), 1, 1)
  box.run(['cleanup', '--older-than', '1', '--unread', '--dry-run'])
  assert.equal(filesOf(box).length, 6)
  assert.equal(
    box.run(['cleanup', '--older-than', '1', '--unread']).deleted_count,
    1,
  )
  assert.equal(storedBytes(box), 4)
  assert.deepEqual(filesOf(box).toSorted(), [
    `${sha256('kept').slice(0, 32)}.txt`,
    'mine.txt',
  ])
  assert.deepEqual(contents(box.run(['show', kept])), ['kept'])
  assert.equal(box.run(['doctor']).ok, true)
})

test(
  'a file that is edited or removed is written again, and never through a link',
  POSIX,
  (t) => {
    const box = new Scratch(t)
    const { id } = attach(box, 'sent')
    const [file] = box.run(['show', id]).refs
    assert.deepEqual(
      [file, folderOf(box)].map((entry) => fs.statSync(entry).mode & 0o777),
      [0o400, 0o700],
    )
    const victim = box.write('elsewhere/victim', 'safe')
    const edit = () => (
      fs.chmodSync(file, 0o600),
      fs.writeFileSync(file, 'edit')
    )
    for (const harm of [
      edit,
      () => (fs.rmSync(file), fs.symlinkSync(victim, file)),
      () => fs.rmSync(folderOf(box), { recursive: true }),
    ]) {
      harm()
      assert.deepEqual(contents(box.run(['show', id])), ['sent'])
    }
    fs.rmSync(folderOf(box), { recursive: true })
    fs.symlinkSync(path.dirname(victim), folderOf(box))
    assert.equal(
      box.run(['read', 'a:b']).messages[0].attachments[0].missing,
      true,
    )
    assert.deepEqual(filesOf(box), ['victim'])
    assert.equal(fs.readFileSync(victim, 'utf8'), 'safe')
  },
)

test('a key sends once, whatever has become of the file', (t) => {
  const box = new Scratch(t)
  const first = attach(box, 'one', '--key', 'k')
  assert.deepEqual(attach(box, 'two', '--key', 'k'), {
    ...first,
    duplicate: true,
  })
  const file = path.join(box.home, 'notes.txt')
  fs.rmSync(file)
  assert.equal(box.run([...SEND, '--attach', file, '--key', 'k']).id, first.id)
  for (const flags of [[], ['--attach', box.write('other', 'one')]])
    assert.match(box.fail([...SEND, '--key', 'k', ...flags]), /replay/)
  assert.equal(storedBytes(box), 3)
  assert.equal(filesOf(box).length, 1)
})

test(
  'what cannot be attached is refused, without waiting for the lock',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    box.run(SEND)
    box.shell('mkfifo pipe')
    const sized = (name, size) => (
      fs.truncateSync(box.write(name, ''), size),
      name
    )
    const unlock = await box.lock()
    for (const [files, error] of [
      [['.'], /--attach entry \. is a folder.*--ref/],
      [['pipe'], /pipe is a device, a pipe or a socket/],
      [['/dev/zero'], /zero is a device/],
      [['gone'], /--attach entry does not exist: gone/],
      [[''], /--attach entry is empty/],
      [['laptop:/x'], /on another machine.*--ref/],
      [['mail.db'], /the mailbox itself.*backup/],
      [
        [sized('huge', 2 ** 36)],
        /68719476736 bytes; the limit for a message is 26214400.*huge/,
      ],
      [[sized('most', LIMIT), sized('byte', 1)], /26214401 bytes.*most/],
      [range(21).map(() => 'byte'), /21 files; the limit is 20/],
      // Its size is given as 0, so it grows as it is read.
      ...(process.platform === 'linux'
        ? [[['/proc/self/status'], /changed while it was read/]]
        : []),
    ]) {
      assert.match(box.fail([...SEND, '--attach', ...files]), error)
    }
    assert.match(
      box.fail([...SEND, '--attach', 'byte', '--body', 'x'.repeat(2001)]),
      /--ref FILE --attach byte/,
    )
    await unlock()
    const drafts = range(5).map((at) => ({
      from: 'a:a',
      to: 'a:b',
      subject: 's',
      cwd: box.home,
      attach: [sized(`${at}`, LIMIT)],
    }))
    assert.throws(() => box.open().sendMany(drafts), {
      code: 'invalid_input',
      message: /limit for one call.*drafts\[4\]/,
    })
    assert.equal(box.sql('SELECT 1 FROM messages').length, 1)
  },
)

test("an attachment's content", async (t) => {
  const [box, restored, other] = range(3).map(() => new Scratch(t))
  const sent = attach(box, 'kept', '--to', 'a:c').messages
  box.run(['backup', restored.path])
  const lines = exported(box)
  await t.test('is exported once', () => {
    assert.deepEqual(
      lines.map((line) => line.version ?? line.contents),
      [1, { [sha256('kept')]: btoa('kept') }, undefined],
    )
  })
  await t.test('is imported once', () => {
    assert.deepEqual(other.run(...importing(lines)), {
      imported: 2,
      skipped: 0,
    })
    assert.deepEqual(other.run(...importing(lines)), {
      imported: 0,
      skipped: 2,
    })
  })
  await t.test('is in a backup, without a folder of files', () => {
    assert.deepEqual(exported(restored), lines)
    assert.ok(!fs.existsSync(folderOf(restored)))
  })
  await t.test('has a path that opens after a restore or an import', () => {
    for (const home of [restored, other]) {
      for (const message of [
        home.open().deliverNext('a:b').message,
        home.run(['show', sent[1].id]),
      ]) {
        assert.deepEqual(path.dirname(message.refs[0]), folderOf(home))
        assert.deepEqual(contents(message), ['kept'])
      }
    }
  })
})

test('an import of attachments', async (t) => {
  const [box, other] = [new Scratch(t), new Scratch(t)]
  attach(box, 'text', '--to', 'a:c')
  const [{ messages: _, ...header }, first, second] = exported(box)
  const [attachment] = first.headers.attachments
  const changed = (change) => ({
    ...first,
    headers: { attachments: [{ ...attachment, ...change }] },
  })
  await t.test('refuses a wrong content, hash, size or list of refs', () => {
    for (const [line, error] of [
      [
        { ...first, contents: { [attachment.sha256]: btoa('evil') } },
        /not the base64 of an attachment/,
      ],
      [changed({ sha256: '../x' }), /not 64 lowercase hex digits/],
      [changed({ size: LIMIT + 1 }), /the limits are/],
      [{ ...first, refs: [] }, /only 0 refs/],
    ]) {
      const [args, options] = importing([header, line])
      assert.match(other.fail(args, 1, options), error)
    }
  })
  await t.test('marks a content that it lacks', () => {
    assert.match(
      other.run(...importing([header, second])).warnings[0],
      new RegExp(`marked as missing in: ${second.id}`),
    )
    assert.deepEqual(other.run(['show', second.id]).attachments, [
      { ...attachment, missing: true },
    ])
  })
  await t.test('lets no name choose a path', () => {
    other.run(
      ...importing([
        header,
        {
          ...changed({ name: '../../.claude/CLAUDE.md' }),
          refs: [path.join(other.home, 'CLAUDE.md')],
        },
      ]),
    )
    const shown = other.run(['show', first.id])
    assert.deepEqual(shown.refs, [
      path.join(folderOf(other), `${attachment.sha256.slice(0, 32)}.md`),
    ])
    assert.equal(shown.attachments[0].name, 'CLAUDE.md')
    assert.deepEqual(
      fs.readdirSync(other.home).filter((name) => !name.startsWith('mail.db')),
      [],
    )
  })
})

test("an attachment's path can be attached or referenced again, and a remote ref passed on", (t) => {
  const box = new Scratch(t)
  const { id } = attach(box, 'again')
  const [file] = box.run(['show', id]).refs
  const next = box.run([
    ...SEND,
    '--ref',
    'laptop:/src/a.rs',
    '--ref',
    'desk:C:\\a.rs',
    '--ref',
    file,
    '--attach',
    file,
  ])
  box.run(['delete', 'a:b', id])
  assert.deepEqual(box.run(['show', next.id]).refs, [
    'laptop:/src/a.rs',
    'desk:C:\\a.rs',
    file,
    file,
  ])
  assert.equal(fs.readFileSync(file, 'utf8'), 'again')
  for (const typo of [
    'file:/gone',
    'laptop:gone',
    'https://example.com/a',
    'Lap top:/gone',
  ])
    assert.match(box.fail([...SEND, '--ref', typo]), /does not exist/)
})

test('MCP refuses attach, and reads no file', async (t) => {
  const box = new Scratch(t)
  const { id } = box.run([...SEND, '--task'])
  const server = box.start(['mcp'], { env: { AGENT_MAIL_AGENT: 'a:b' } })
  const request = (method, params) => (
    server.stdin.write(
      `${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`,
    ),
    server.json()
  )
  await request('initialize', {
    protocolVersion: '2025-06-18',
    capabilities: {},
    clientInfo: { name: 'test', version: '1' },
  })
  server.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
  const secret = box.write('secret', 'secret')
  for (const [name, rest] of [
    ['mail_send', { to: 'a:a', subject: 's' }],
    ['mail_finish', { id }],
  ]) {
    for (const [key, error] of [
      ['attach', /No tool takes attach/],
      ['Attach', /Unknown argument/],
    ]) {
      const { result } = await request('tools/call', {
        name,
        arguments: { ...rest, [key]: [secret] },
      })
      assert.equal(result.isError, true)
      assert.match(result.content[0].text, error)
    }
  }
  assert.equal(box.sql('SELECT 1 FROM messages').length, 1)
  assert.equal(fs.existsSync(folderOf(box)), false)
})
