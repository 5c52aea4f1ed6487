'use strict'
// The relay's commands, as far as they need no server. The rest is in relay/.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { POSIX, SEND, Scratch } = require('./support.js')

const INIT = [
  'relay',
  'init',
  '--name',
  'laptop',
  '--url',
  'nats://me:s3cret@127.0.0.1:1',
]
const folderOf = (box) =>
  path.join(
    box.home,
    POSIX.skip ? 'AppData/Roaming/agent-mail' : '.config/agent-mail',
  )

test('init keeps a private key outside the mailbox, and the same one when run again', (t) => {
  const box = new Scratch(t)
  box.env.AGENT_MAIL_DB = ''
  const first = box.run(INIT)
  assert.match(first.public_key, /^[0-9a-f]{64}$/)
  assert.deepEqual(
    [first.name, first.url, first.next],
    ['laptop', 'nats://127.0.0.1:1', ['agent-mail relay run']],
  )
  for (const name of fs.readdirSync(folderOf(box)))
    assert.equal(
      fs.statSync(path.join(folderOf(box), name)).mode & 0o777,
      POSIX.skip ? 0o666 : 0o600,
    )
  assert.deepEqual(fs.readdirSync(path.join(box.home, '.agent-mail')), [
    'mail.db',
  ])
  assert.doesNotMatch(fs.readFileSync(first.mailbox, 'latin1'), /s3cret/)
  assert.deepEqual(box.run([...INIT, '--project', 'app']), {
    ...first,
    projects: ['app'],
  })
  assert.match(box.fail(INIT.with(3, 'other')), /already named laptop/)
  assert.match(
    box.fail(['relay', 'status'], 1, { env: { AGENT_MAIL_DB: box.path } }),
    /serves .*Unset it/,
  )
})

test('a refused init leaves nothing behind', (t) => {
  const box = new Scratch(t)
  assert.match(box.fail(INIT.with(3, 'My Laptop')), /such as my-laptop/)
  for (const url of ['', 'http://host', 'nats://me:s3cret@host:port'])
    assert.doesNotMatch(box.fail(INIT.with(5, url)), /s3cret/)
  for (const flags of [
    ['--project', 'A:b'],
    ['--creds', 'gone'],
    ['--creds', __filename],
    ['--tls-ca', __filename],
  ])
    box.fail([...INIT, ...flags])
  for (const command of ['status', 'run'])
    assert.match(box.fail(['relay', command]), /relay init --name/)
  assert.deepEqual(fs.readdirSync(box.home), [])
})

const settingsOf = (box) =>
  JSON.parse(fs.readFileSync(path.join(folderOf(box), 'relay.json'), 'utf8'))

/** A machine that has been given every setting but credentials. */
function configured(t) {
  const box = new Scratch(t)
  const pem = box.write('any.pem', '-----BEGIN CERTIFICATE-----\n')
  box.run([
    ...INIT,
    '--project',
    'app',
    '--tls-ca',
    pem,
    '--tls-cert',
    pem,
    '--tls-key',
    pem,
  ])
  return box
}

test('a setting that a second init leaves out keeps its value', (t) => {
  const box = configured(t)
  const before = settingsOf(box)
  for (const args of [
    INIT,
    ['relay', 'init'],
    ['relay', 'init', '--url', box.run(['relay', 'status']).url],
  ]) {
    box.run(args)
    assert.deepEqual(settingsOf(box), before, args.join(' '))
  }
})

test('a password is kept for the same server, and is not taken to another', (t) => {
  const box = configured(t)
  const storedFor = (url) => (
    box.run(['relay', 'init', '--url', url]),
    settingsOf(box).server.url
  )
  assert.deepEqual(
    [storedFor('tls://127.0.0.1:1'), storedFor('tls://127.0.0.1:2')],
    ['tls://me:s3cret@127.0.0.1:1', 'tls://127.0.0.1:2'],
  )
})

test('--unset drops the setting that it names, and no other', (t) => {
  const changes = {
    project: { projects: [] },
    password: { url: 'nats://127.0.0.1:1' },
    'tls-ca': { tls_ca: null },
    'tls-cert': { tls_cert: null, tls_key: null },
  }
  for (const [setting, change] of Object.entries(changes)) {
    const box = configured(t)
    const chosen = () => ({
      projects: settingsOf(box).projects,
      ...settingsOf(box).server,
    })
    const before = chosen()
    box.run(['relay', 'init', '--unset', setting])
    assert.deepEqual(chosen(), { ...before, ...change })
  }
  assert.match(
    configured(t).fail([
      'relay',
      'init',
      '--unset',
      'project',
      '--project',
      'app',
    ]),
    /give that setting a value, or drop it/,
  )
})

test('the first init needs a name and a URL', (t) => {
  const box = new Scratch(t)
  for (const args of [INIT.slice(0, 4), INIT.toSpliced(2, 2)])
    assert.match(box.fail(args, 2), /needs --name.* the first time/)
  assert.deepEqual(fs.readdirSync(box.home), [])
})

test('there is no way to turn encryption off or on, or to pair', (t) => {
  const box = new Scratch(t)
  assert.match(
    box.fail([...INIT, '--encrypt'], 2),
    /Unknown flag for relay init: --encrypt/,
  )
  assert.match(
    box.fail(['relay', 'trust', 'server', 'KEY'], 2),
    /Unknown command: 'trust'\. Commands: init, invite, join/,
  )
})

test('settings are read as people save them', (t) => {
  const box = configured(t)
  const before = box.run(['relay', 'status'])
  const file = path.join(folderOf(box), 'relay.json')
  fs.writeFileSync(
    file,
    `\uFEFF${fs.readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`,
    'utf16le',
  )
  assert.deepEqual(box.run(['relay', 'status']), before)
})

test(
  'the settings have the real path of a mailbox that is reached through a link',
  POSIX,
  (t) => {
    const box = new Scratch(t)
    box.run(SEND)
    const link = path.join(box.home, 'link.db')
    fs.symlinkSync(box.path, link)
    box.run(INIT, { env: { AGENT_MAIL_DB: link } })
    assert.equal(settingsOf(box).mailbox, box.path)
  },
)

test(
  'the relay follows no link that takes the place of its mailbox, unless the user names the target',
  POSIX,
  (t) => {
    const box = new Scratch(t)
    box.run(INIT)
    const moved = path.join(box.home, 'moved.db')
    fs.renameSync(box.path, moved)
    fs.symlinkSync(moved, box.path)
    for (const command of ['run', 'init'])
      assert.match(box.fail(['relay', command]), /symbolic link/)
    assert.equal(
      box.run(['relay', 'init'], { env: { AGENT_MAIL_DB: moved } }).mailbox,
      moved,
    )
  },
)

test('a mailbox has one relay, which another folder can take over only once its settings are gone', (t) => {
  const box = new Scratch(t)
  box.run([...INIT, '--project', 'a'])
  box.run(SEND)
  const elsewhere = {
    env: { XDG_CONFIG_HOME: path.join(box.home, 'elsewhere') },
  }
  for (const args of [
    INIT,
    [...INIT, '--force'],
    ['relay', 'status'],
    ['relay', 'remove', '--force'],
  ])
    assert.match(
      box.fail(args, 1, elsewhere),
      /already has a relay, whose settings are in/,
    )
  assert.match(
    box
      .run(['doctor'], elsewhere)
      .findings.find(({ check }) => check === 'relay').fix,
    /XDG_CONFIG_HOME/,
  )
  fs.rmSync(folderOf(box), { recursive: true })
  assert.deepEqual(box.run(INIT, elsewhere).projects, ['a'])
  assert.equal(box.run(['relay', 'status'], elsewhere).backlog, 1)
})

test('delete takes the words of a message out of the queue, and archive does not', (t) => {
  const box = new Scratch(t)
  box.run(INIT)
  for (const command of ['delete', 'archive'])
    box.run([command, 'a:b', box.run([...SEND, '--body', command]).id])
  assert.deepEqual(
    box.sql(`SELECT ifnull(blank ->> 'subject', subject) AS subject, ifnull(blank ->> 'body', body) AS body
      FROM events LEFT JOIN messages ON messages.seq = message LEFT JOIN removed ON removed.id = events.id WHERE kind = 'message' AND queued NOT NULL ORDER BY queued`),
    [
      { subject: '', body: '' },
      { subject: 's', body: 'archive' },
    ],
  )
})

test('remove with a backlog is refused, and changes nothing', (t) => {
  const box = new Scratch(t)
  box.run(INIT)
  box.run(SEND)
  const before = box.run(['relay', 'status'])
  assert.match(
    box.fail(['relay', 'remove']),
    /1 change or file has yet to cross.*relay run.*relay remove --force/,
  )
  assert.deepEqual(box.run(['relay', 'status']), before)
})

test('dropping a project whose mail is queued is refused unless forced', (t) => {
  const box = new Scratch(t)
  box.run([...INIT, '--project', 'a', 'idle'])
  box.run(SEND)
  assert.deepEqual(box.run(['relay', 'init', '--project', 'a']).projects, ['a'])
  const before = box.run(['relay', 'status'])
  assert.match(
    box.fail(['relay', 'init', '--project', 'ops']),
    /1 change or file has yet to cross for projects other than ops.*--force/,
  )
  assert.deepEqual(box.run(['relay', 'status']), before)
  assert.deepEqual(
    box.run(['relay', 'init', '--project', 'ops', '--force']).projects,
    ['ops'],
  )
})

test('cleanup spares a message while it has a queued change of any kind', (t) => {
  const box = new Scratch(t)
  box.run(INIT)
  const [unsent, marked] = ['unsent', 'marked', 'crossed'].map(
    (body) => box.run([...SEND, '--body', body]).id,
  )
  box.run(['read', 'a:b', '--ack'])
  box.sql(
    `UPDATE events SET queued = NULL WHERE NOT (id = '${unsent}' AND kind = 'message' OR id = '${marked}' AND kind = 'relayed')`,
  )
  box.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
  assert.equal(
    box.run(['cleanup', '--older-than', '1', '--dry-run']).would_delete,
    1,
  )
  box.run(['cleanup', '--older-than', '1'])
  assert.deepEqual(box.sql('SELECT body FROM messages ORDER BY seq'), [
    { body: 'unsent' },
    { body: 'marked' },
  ])
})

test('an address with no scheme keeps the TLS of the same server', (t) => {
  const box = new Scratch(t)
  box.run(INIT.with(5, 'tls://127.0.0.1:1'))
  const shownFor = (url) => box.run(['relay', 'init', '--url', url]).url
  assert.deepEqual(
    [shownFor('127.0.0.1:1'), shownFor('nats://127.0.0.1:1')],
    ['tls://127.0.0.1:1', 'nats://127.0.0.1:1'],
  )
})

test('the error for another scheme shows it, and not the password', (t) => {
  assert.match(
    new Scratch(t).fail(INIT.with(5, 'wss://me:s3cret@127.0.0.1:1')),
    /'wss:\/\/127.0.0.1:1'/,
  )
})

test('a founder that is alone and has lost its key gets a new one from init, and keeps its queue', (t) => {
  const box = new Scratch(t)
  box.run(INIT)
  box.run(SEND)
  box.run(['relay', 'invite'])
  fs.rmSync(path.join(folderOf(box), 'relay.key'))
  assert.match(
    box.fail(['relay', 'invite']),
    /for a new one run: agent-mail relay init/,
  )
  box.run(['relay', 'init'])
  box.run(['relay', 'invite'])
  assert.equal(box.run(['relay', 'status']).backlog, 1)
})

test('with no relay running mail queues, and remove keeps the mail and ends the queue', (t) => {
  const box = new Scratch(t)

  const primer = (id) =>
    box.run(['hook', 'claude'], {
      input: JSON.stringify({
        hook_event_name: 'SessionStart',
        session_id: id,
      }),
    }).hookSpecificOutput.additionalContext
  box.run(SEND)

  box.run(INIT)
  box.run(SEND)
  const { connection, backlog } = box.run(['relay', 'status'])
  assert.deepEqual([connection, backlog], ['stopped', 1])
  assert.match(
    box.run(['doctor']).findings.find(({ check }) => check === 'relay').fix,
    /relay run/,
  )
  assert.match(primer('1'), /:claude-laptop\. /)

  assert.deepEqual(box.run(['relay', 'remove', '--force']), {
    removed: true,
    unsent: 1,
  })
  assert.equal(box.status().unread, 2)
  box.run(SEND)
  assert.deepEqual(box.sql('SELECT n FROM events WHERE queued NOT NULL'), [])
  assert.match(primer('2'), /:claude\. /)
  assert.ok(!fs.existsSync(path.join(folderOf(box), 'relay.key')))
})

test('init queues none of the mail that is there, whatever its dates', (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  box.insert({ created: '2999-01-01T00:00:00Z' })
  box.run(SEND)
  box.run(INIT)
  assert.equal(box.run(['relay', 'status']).backlog, 0)
})

test(
  'the commands for people change nothing if they cannot answer',
  { skip: !fs.existsSync('/dev/full') },
  (t) => {
    const box = new Scratch(t)
    const unanswered = (...args) =>
      assert.match(
        box.shell('"$0" "$@" >/dev/full', ...args).stderr,
        /Nothing was changed/,
        args.join(' '),
      )
    box.run(SEND)
    box.sql('DELETE FROM tally')
    unanswered('doctor', '--fix')
    unanswered(...INIT)
    assert.deepEqual(
      [box.sql('SELECT * FROM tally'), box.sql('SELECT machine FROM mailbox')],
      [[], [{ machine: null }]],
    )
    assert.ok(!fs.existsSync(path.join(folderOf(box), 'relay.key')))

    box.run(INIT)
    box.run(['relay', 'invite'])
    const settings = settingsOf(box)
    settings.members.push({
      machine: 'server',
      key: new Scratch(t).run(INIT).public_key,
      at: 1,
    })
    fs.writeFileSync(
      path.join(folderOf(box), 'relay.json'),
      JSON.stringify(settings),
    )
    assert.match(box.fail(['relay', 'untrust', 'sever']), /Use one of server/)
    const before = box.run(['relay', 'status'])
    for (const args of [
      ['invite'],
      ['untrust', 'server'],
      ['home', 'a:b'],
      ['remove'],
    ])
      unanswered('relay', ...args)
    assert.deepEqual(box.run(['relay', 'status']), before)
  },
)

test('describe takes a subcommand, and no other second word', (t) => {
  const box = new Scratch(t)
  assert.deepEqual(Object.keys(box.run(['describe', 'relay run'])), [
    'relay run',
  ])
  assert.match(box.fail(['describe', 'send now']), /Unknown command/)
})

test('a password or token with a bare separator in it is refused, and never shown', (t) => {
  const box = new Scratch(t)
  for (const secret of ['#', '?', ',', '/'].flatMap((mark) => [
    `bob:2024${mark}Lily`,
    `t2024${mark}Lily`,
  ])) {
    const error = box.fail([
      'relay',
      'init',
      '--name',
      'a',
      '--url',
      `nats://${secret}@127.0.0.1:4222`,
    ])
    assert.match(error, /percent-encoded/)
    assert.doesNotMatch(error, /2024|Lily/)
  }
  assert.equal(
    box.run([
      'relay',
      'init',
      '--name',
      'a',
      '--url',
      'nats://bob:2024%23Lily@127.0.0.1:1,127.0.0.1:2',
    ]).url,
    'nats://127.0.0.1:1,nats://127.0.0.1:2',
  )
})

test('an invitation or a password that is put in the wrong place is not shown', (t) => {
  const box = new Scratch(t)
  box.run(INIT)
  const { invite } = box.run(['relay', 'invite'])
  const url = 'nats://me:s3cret@127.0.0.1:1'
  for (const secret of [
    invite,
    url,
    url.replace('s3cret', 's3cret'.repeat(99)),
  ]) {
    for (const args of [
      ['join', 'server', secret],
      ['init', '--unset', secret],
      ['untrust', secret],
      ['join', invite, '--name', secret],
      [secret],
      ['init', secret],
    ]) {
      const { status, stdout, stderr } = box.exec(['relay', ...args])
      assert.notEqual(status, 0)
      assert.doesNotMatch(
        stdout + stderr,
        new RegExp(
          `s3cret|${invite.slice(30, 42).replaceAll(/[-_]/g, '.')}`,
          'i',
        ),
        args[0],
      )
    }
  }
  assert.match(box.fail(INIT.with(5, invite)), /not a URL.*relay join INVITE/)
})
