'use strict'
// What the machine can do to us. Linux only. __test__/storage.test.js and integrity.test.js have the
// faults that need no special tools: foreign, cut and newer files, a read-only folder, a held lock.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { EXE, PYTHON_TABLES, SEND, Scratch, until } = require('../support.js')

test('the log is synced between the last write to it and the end of the receipt', (t) => {
  const box = new Scratch(t)
  box.fill(2)
  const { token } = box.run(['claim', 'a:b']).delivery
  // With the file open elsewhere there is no checkpoint at exit, whose sync would hide a missing one.
  box.open().status()
  // A repeat is synced too: the first may have been killed between its write and its sync.
  const keyed = [...SEND, '--key', 'k']
  for (const args of [
    keyed,
    keyed,
    ['send', '--complete', token],
    ['complete', token],
    ['claim', 'a:b'],
  ]) {
    box.run(
      [
        '-y',
        '-s',
        '4096',
        '-o',
        'trace',
        '-e',
        'trace=write,pwrite64,fsync,fdatasync',
        EXE,
        ...args,
      ],
      { file: 'strace' },
    )
    const kind = (call) =>
      call.startsWith('write(1<')
        ? 'o'
        : !call.includes('mail.db-wal>')
          ? ''
          : call.includes('sync(')
            ? 'S'
            : 'w'
    // The first byte, the writes to the log, a sync, and the rest.
    assert.match(
      fs
        .readFileSync(path.join(box.home, 'trace'), 'utf8')
        .split('\n')
        .map(kind)
        .join(''),
      /^o(wS)?w+So$/,
    )
  }
})

test('a full disk is named, loses nothing, and passes once there is room', (t) => {
  const box = new Scratch(t)
  const inNamespace = (script) =>
    box.exec(
      [
        '--map-root-user',
        '--mount',
        'sh',
        '-c',
        script,
        EXE,
        ...SEND,
        '--body',
        'x'.repeat(2000),
      ],
      { file: 'unshare' },
    )
  fs.mkdirSync(path.join(box.home, 'disk'))
  const mount = 'mount -t tmpfs -o size=800k none disk'
  if (inNamespace(mount).status !== 0)
    return t.skip('this machine does not allow a private mount')
  const { stdout } =
    inNamespace(`${mount}; export AGENT_MAIL_DB=disk/mail.db; head -c 200000 /dev/zero >disk/ballast
    sent=0; while "$0" "$@" >receipt 2>error; do sent=$((sent + 1)); done
    cat /dev/zero >disk/rest 2>/dev/null; "$0" "$@" >/dev/null 2>brim
    rm disk/ballast disk/rest; "$0" "$@" >/dev/null; echo "[$sent, $("$0" status --agent a:b)]"`)
  const [sent, [{ unread }]] = JSON.parse(stdout)
  assert.ok(sent > 10)
  assert.equal(unread, sent + 1)
  const left = (name) => fs.readFileSync(path.join(box.home, name), 'utf8')
  assert.match(
    left('receipt'),
    /^(\{"error": ?"The command did not finish[^{}]*\}\n)?$/,
  )
  for (const name of ['error', 'brim'])
    assert.match(
      JSON.parse(left(name)).error,
      /disk\/mail\.db: .*disk is (not )?full/,
    )
})

test('a watcher whose mailbox is deleted or replaced says so, and harms no new one', async (t) => {
  for (const replaced of [false, true]) {
    const box = new Scratch(t)
    const watchers = [
      ['watch', 'a:b'],
      ['listen', 'a:c'],
    ].map((args) => box.start(args))
    await Promise.all([box.armed('a:b'), box.armed('a:c')])
    for (const watcher of watchers) watcher.kill('SIGSTOP')
    for (const ending of ['', '-wal', '-shm']) fs.rmSync(box.path + ending)
    const mail = replaced && box.open()
    if (mail) mail.send({ from: 'a:a', to: 'a:b', subject: 'in the new one' })
    for (const watcher of watchers) watcher.kill('SIGCONT')
    for (const { status, stderr } of await Promise.all(
      watchers.map((watcher) => watcher.done()),
    )) {
      assert.equal(status, 1)
      assert.match(stderr, /deleted or replaced while in use/)
    }
    assert.equal(box.run(['read', 'a:b']).count, Number(replaced))
  }
})

test('oversized input is refused within 200 MB of address space', (t) => {
  const box = new Scratch(t)
  const capped = (script) => box.shell(`ulimit -v 200000; ${script}`, ...SEND)
  assert.match(capped('"$0" "$@" --body-file /dev/zero').stderr, /over 16 MiB/)
  assert.match(
    capped('yes | head -c 16000000 | "$0" "$@" --body -').stderr,
    /Body is 16000000 characters/,
  )
  assert.match(
    capped('"$0" "$@" --to "$(yes a:b | head -n 30000 | tr "\\n" ,)"').stderr,
    /the limit is 1000/,
  )
  const huge = (start, end) =>
    `{ printf '%s' '${start}'; yes x | tr -d '\\n' | head -c 250000000; echo '${end}'; }`
  assert.equal(
    capped(
      `${huge('{"hook_event_name":"Stop","tool_response":"', '"}')} | "$0" hook claude`,
    ).stdout,
    '{}\n',
  )
  const { status, stdout } = capped(
    `${huge('{"session_id":"', '"}')} | "$0" hook claude`,
  )
  assert.deepEqual([status, stdout], [0, '{}\n'])
})

for (const [job, args, marker] of [
  ['upgrading', ['status'], '-upgrading'],
  ['indexing', ['search', 'word'], '-indexing'],
]) {
  test(`${job} shows progress on a terminal, tells a waiting process why, and can be killed`, async (t) => {
    const box = new Scratch(t)
    box.sql(`${PYTHON_TABLES} PRAGMA journal_mode = WAL; WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
      INSERT INTO messages (id, sender, recipient, subject, created) SELECT hex(randomblob(16)), 'a:a', 'a:b', 'word ' || i, 'then' FROM n`)
    if (job === 'indexing') box.run(['status'])
    const worker = box.start(args)
    // Stopped while it holds the write lock, so that there is certainly something to wait for.
    const isLocking = () =>
      new RegExp(`WRITE +${worker.pid} \\S+ 120 120`).test(
        fs.readFileSync('/proc/locks', 'utf8'),
      )
    const isStopped = () =>
      /\) T /.test(fs.readFileSync(`/proc/${worker.pid}/stat`, 'utf8'))
    await until(() => fs.existsSync(box.path + marker))
    await until(
      async () => (
        worker.kill('SIGSTOP'),
        await until(isStopped),
        isLocking() || !worker.kill('SIGCONT')
      ),
    )
    const sender = box.start(['-c', '"$0" "$@" 2>&1', EXE, ...SEND], {
      file: 'sh',
    })
    assert.match(
      (await sender.json()).warning,
      new RegExp(`^Waiting: another process is ${job}`),
    )
    // Otherwise the sender would do the upgrade, and leave none to be watched below.
    if (job === 'upgrading') sender.stdout.destroy()
    worker.kill('SIGKILL')
    await Promise.all([worker.exited, sender.exited])

    const { stdout } = box.exec(
      ['-qec', `"${EXE}" ${args.join(' ')} >/dev/null`, '/dev/null'],
      { file: 'script', env: { TERM: 'xterm' } },
    )
    assert.match(stdout, new RegExp(`${job} the mailbox.*%`))
    assert.deepEqual(
      [box.status().unread, box.run(['search', 'word 99999']).length],
      [job === 'upgrading' ? 100_000 : 100_001, 1],
    )
    assert.deepEqual(
      [box.sql('PRAGMA quick_check'), fs.readdirSync(box.home)],
      [[{ quick_check: 'ok' }], ['mail.db', 'mail.db-queue']],
    )
  })
}
