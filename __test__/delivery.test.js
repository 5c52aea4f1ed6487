'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const { test } = require('node:test')
const {
  EXE,
  POSIX,
  Scratch,
  assertHas,
  ids,
  range,
  until,
  withToken,
} = require('./support.js')

const claim = (box, ...flags) => box.run(['claim', 'a:b', ...flags]).delivery
const NAMED = ['--consumer', 'w']
const counts = ({ unread, unacked, in_progress, failed }) => ({
  unread,
  unacked,
  in_progress,
  failed,
})
const node = (script) => ['--', process.execPath, '-e', script]

test('six plain claims take six jobs', (t) => {
  const box = new Scratch(t)
  const jobs = box.fill(6)
  const claims = range(6).map(() => box.run(['claim', 'a:b']))
  assert.deepEqual(
    claims.map(({ delivery }) => ({
      id: delivery.message.id,
      presentation: delivery.presentation,
    })),
    jobs.map((id) => ({ id, presentation: 1 })),
  )
  assert.equal(claim(box), null)
  for (const { delivery } of claims)
    assert.equal(box.run(['complete', delivery.token]).status, 'acked')
})

test('so do six calls of deliverNext on one Mailbox', (t) => {
  const box = new Scratch(t)
  const [jobs, mail] = [box.fill(6), box.open()]
  assert.deepEqual(
    range(7).map(() => mail.deliverNext('a:b')?.message.id),
    [...jobs, undefined],
  )
})

test('a plain claim takes a message again once its lease has ended', (t) => {
  const box = new Scratch(t)
  box.fill(1)
  claim(box)
  box.sql('UPDATE copies SET due = 1 WHERE due NOT NULL')
  assert.equal(claim(box).presentation, 2)
})

test("a named consumer's delivery", async (t) => {
  const box = new Scratch(t)
  const [first, second] = box.fill(2)
  const one = box.run(['claim', 'a:b', ...NAMED])
  await t.test('has a token, and the command that completes it', () => {
    assert.deepEqual(Object.keys(one.delivery), [
      'token',
      'presentation',
      'lease_expires_at',
      'message',
    ])
    assertHas(one, {
      warnings: undefined,
      next: [`agent-mail complete ${one.delivery.token}`],
    })
  })
  const { delivery, warnings } = box.run(['claim', 'a:b', ...NAMED])
  await t.test('is presented again by its next claim, with a warning', () => {
    assert.equal(delivery.message.id, first)
    assert.equal(delivery.presentation, 2)
    assert.match(warnings[0], /distinct consumer names/)
    assert.deepEqual(counts(box.status()), {
      unread: 1,
      unacked: 2,
      in_progress: 1,
      failed: 0,
    })
  })
  await t.test('refuses the older token', () => {
    for (const args of [
      ['complete'],
      ['release'],
      ['extend'],
      ['send', '--complete'],
    ]) {
      assert.match(box.fail([...args, one.delivery.token]), /superseded/)
    }
  })
  await t.test('can be completed twice', () => {
    for (const _ of range(2))
      assert.deepEqual(box.run(['complete', delivery.token]), {
        id: first,
        status: 'acked',
      })
  })
  await t.test('then makes way for the next message', () => {
    assert.equal(claim(box).message.id, second)
  })
})

test('a rival uses up no presentation, and each agent gets its own delivery of a broadcast', (t) => {
  const box = new Scratch(t)
  const [id] = box.fill(1, { to: '*' })
  box.fill(1, { from: 'a:b' })
  claim(box, ...NAMED)
  for (const _ of range(6))
    assert.equal(claim(box, '--consumer', 'rival'), null)
  const { token, presentation } = claim(box, ...NAMED)
  assert.equal(presentation, 2)
  box.run(['complete', token])
  const theirs = box.run(['claim', 'a:c']).delivery
  assert.equal(theirs.message.id, id)
  assert.equal(theirs.presentation, 1)
  assert.equal(box.run(['claim', 'a:a']).delivery, null)
})

for (const [bound, presentations, age] of [
  ['the fifth presentation', 5, 0],
  ['24 hours', 1, 86_400_001],
]) {
  test(`after ${bound} a message`, async (t) => {
    const box = new Scratch(t)
    const [bad, good] = box.fill(2)
    for (const at of range(presentations))
      assert.equal(claim(box, ...NAMED).presentation, at + 1)
    box.sql(`UPDATE copies SET first_presented = first_presented - ${age}`)
    const { stdout, stderr } = box.exec(['claim', 'a:b', ...NAMED])
    const { delivery, failed } = JSON.parse(stdout)
    await t.test('fails, and the next is delivered', () => {
      assert.equal(delivery.message.id, good)
      assert.deepEqual(ids(failed), [bad])
    })
    await t.test('is logged once', () => {
      for (const part of [
        box.path,
        'a:b',
        bad,
        `${presentations} presentation`,
      ])
        assert.ok(JSON.parse(stderr).warning.includes(part), part)
      box.run(['complete', delivery.token])
      assert.equal(box.exec(['claim', 'a:b']).stderr, '')
    })
    await t.test(
      'is kept in the failed folder, out of the reach of ack',
      () => {
        assert.deepEqual(counts(box.status()), {
          unread: 0,
          unacked: 0,
          in_progress: 0,
          failed: 1,
        })
        assert.deepEqual(ids(box.run(['list', 'a:b', '--folder', 'failed'])), [
          bad,
        ])
        assert.equal(box.run(['ack', 'a:b', '--all']).count, 0)
      },
    )
    await t.test('is not retried along with one that has not failed', () => {
      assert.match(box.fail(['retry', 'a:b', bad, good]), /has not failed/)
    })
    await t.test('is delivered afresh after retry', () => {
      assert.deepEqual(box.run(['retry', 'a:b', '--all']).message_ids, [bad])
      assert.equal(box.run(['ack', 'a:b', '--all']).count, 0)
      const again = claim(box)
      assert.equal(again.message.id, bad)
      assert.equal(again.presentation, 1)
    })
  })
}

test('mail under a lease', async (t) => {
  const box = new Scratch(t)
  box.run(['status'])
  const id = box.insert({ created: '2001-01-01T00:00:00Z' })
  claim(box)
  const state = () =>
    box.sql('SELECT * FROM messages JOIN copies USING (seq) WHERE seq = 1')
  const before = state()
  await t.test('is withheld by read', () => {
    for (const flag of ['--all', '--unacked']) {
      const { count, next } = box.run(['read', 'a:b', flag, '--ack'])
      assert.deepEqual(
        { count, next },
        { count: 0, next: ['agent-mail watch a:b'] },
      )
    }
  })
  await t.test('is still shown in its thread', () => {
    assert.equal(box.run(['read', 'a:b', '--thread', id]).count, 1)
  })
  await t.test('cannot be settled by another command', () => {
    assert.equal(box.run(['ack', 'a:b', '--all']).skipped_busy, 1)
    for (const command of ['ack', 'archive', 'delete', 'retry'])
      box.fail([command, 'a:b', id], 75)
  })
  await t.test('is not acknowledged by a reply', () => {
    const reply = box.run(['send', '--from', 'a:b', '--reply-to', id])
    assert.ok(!reply.acked && /not acknowledged/.test(reply.warnings[0]))
  })
  await t.test('is spared by cleanup', () => {
    assert.equal(box.run(['cleanup', '--older-than', '1']).deleted_count, 0)
  })
  await t.test('is withheld from another consumer', () => {
    assert.equal(claim(box, '--consumer', 'rival'), null)
  })
  await t.test('is unchanged by all of those', () => {
    assert.deepEqual(state(), before)
  })
})

test("another tool's ack or delete ends a delivery", (t) => {
  const box = new Scratch(t)
  const [acked, deleted] = box.fill(2)
  const [broadcast] = box.fill(1, { to: '*' })
  const tokens = ['1', '2', '3'].map(
    (consumer) => claim(box, '--consumer', consumer).token,
  )
  box.sql(`UPDATE messages SET acked_at = 'then' WHERE id = '${acked}'; DELETE FROM messages WHERE id = '${deleted}';
    INSERT OR REPLACE INTO broadcast_acks VALUES ('${broadcast}', 'a:b', 'then', 'then')`)
  assert.deepEqual(counts(box.status()), {
    unread: 0,
    unacked: 0,
    in_progress: 0,
    failed: 0,
  })
  assert.equal(claim(box, '--consumer', '1'), null)
  assert.equal(box.run(['complete', tokens[0]]).status, 'acked')
  assert.match(box.fail(['complete', tokens[1]]), /deleted/)
})

test('send --complete', async (t) => {
  const box = new Scratch(t)
  const [id] = box.fill(1)
  const args = ['send', '--complete', claim(box).token]
  await t.test('does nothing if its reply is refused', () => {
    for (const flags of [
      ['--body', 'x'.repeat(2001)],
      ['--ref', 'gone'],
      ['--from', 'a:c'],
      ['--no-ack'],
    ])
      box.fail([...args, ...flags])
    assert.deepEqual(counts(box.status()), {
      unread: 0,
      unacked: 1,
      in_progress: 1,
      failed: 0,
    })
    assert.deepEqual(box.run(['list', 'a:a']), [])
  })
  const receipt = box.run([...args, '--body', 'done'], {
    env: { AGENT_MAIL_AGENT: 'a:other' },
  })
  await t.test("replies as the delivery's agent", () => {
    assertHas(receipt, { sender: 'a:b', recipient: 'a:a', acked: id })
  })
  await t.test('replies and completes only once', () => {
    assert.deepEqual(box.run([...args, '--body', 'done again']), {
      ...receipt,
      duplicate: true,
    })
    assert.deepEqual(counts(box.status()), {
      unread: 0,
      unacked: 0,
      in_progress: 0,
      failed: 0,
    })
    assert.deepEqual(ids(box.run(['list', 'a:a'])), [receipt.id])
  })
})

test("a reply's key cannot complete another task unanswered", (t) => {
  const box = new Scratch(t)
  box.fill(2)
  const reply = () => ['send', '--complete', claim(box).token, '--key', 'done']
  box.run(reply())
  assert.match(box.fail(reply()), /replay/)
  assert.deepEqual(counts(box.status()), {
    unread: 0,
    unacked: 1,
    in_progress: 1,
    failed: 0,
  })
})

test('two commands that reply do not answer each other', (t) => {
  const box = new Scratch(t)
  box.fill(1)
  const drain = (agent) =>
    box.run([
      'consume',
      agent,
      '--drain',
      '--',
      ...withToken(['send'], { fails: true }),
    ])
  assert.deepEqual(
    ['a:b', 'a:a', 'a:b'].map((agent) => drain(agent).completed),
    [1, 1, 0],
  )
})

test('a kill at each boundary loses nothing and gives one reply', async (t) => {
  const worker = async ({ Mailbox }, boundary) => {
    const reach = (name) =>
      name === boundary && process.kill(process.pid, 'SIGKILL')
    const mail = new Mailbox()
    reach('before the claim')
    const delivery = mail.deliverNext('a:b', { consumer: 'w' })
    reach('after the claim')
    await new Promise(setImmediate)
    reach('inside the handler')
    if (delivery)
      mail.completeDelivery(delivery.token, {
        reply: { body: `${delivery.presentation}` },
      })
    reach('after the reply')
  }
  const boundaries = {
    'before the claim': '1',
    'after the claim': '2',
    'inside the handler': '2',
    'after the reply': '1',
  }
  for (const [boundary, presentation] of Object.entries(boundaries)) {
    const box = new Scratch(t)
    box.fill(1)
    assert.notEqual((await box.node(worker, boundary).done()).status, 0)
    assert.equal((await box.node(worker, 'none').done()).status, 0)
    assert.deepEqual(
      box.run(['read', 'a:a']).messages.map((reply) => reply.body),
      [presentation],
      boundary,
    )
    assert.deepEqual(counts(box.status()), {
      unread: 0,
      unacked: 0,
      in_progress: 0,
      failed: 0,
    })
  }
})

// The first byte of an answer is written inside the transaction. With no room for it in a file of
// limited size, the kernel kills the writer at exactly that point: changed, but not committed.
test(
  'a kill just before the commit leaves no trace of',
  { skip: process.platform !== 'linux' },
  async (t) => {
    const box = new Scratch(t)
    box.fill(1)
    fs.truncateSync(box.write('full', ''), 64 << 20)
    const killed = (...args) =>
      assert.equal(
        box.shell(
          'ulimit -c 0; ulimit -f 16384; exec "$0" "$@" >>full',
          ...args,
        ).signal,
        'SIGXFSZ',
      )
    await t.test('a claim', () => {
      killed('claim', 'a:b')
      assert.deepEqual(counts(box.status()), {
        unread: 1,
        unacked: 1,
        in_progress: 0,
        failed: 0,
      })
    })
    await t.test('a reply', () => {
      const { token, presentation } = claim(box)
      killed('send', '--complete', token)
      assert.equal(presentation, 1)
      assert.deepEqual(counts(box.status()), {
        unread: 0,
        unacked: 1,
        in_progress: 1,
        failed: 0,
      })
      assert.deepEqual(box.run(['list', 'a:a']), [])
      assert.equal(box.run(['send', '--complete', token]).duplicate, undefined)
      assert.equal(box.run(['list', 'a:a']).length, 1)
    })
  },
)

test('eight consumers in processes and worker threads complete 5,000 messages, each once', async (t) => {
  const box = new Scratch(t)
  const sent = [...box.fill(4900), ...box.fill(100, { to: '*' })]
  const consumer = async ({ Mailbox }) => {
    const [mail, stop, handled] = [
      new Mailbox({ durability: 'process' }),
      new AbortController(),
      [],
    ]
    const timer = setInterval(
      () => mail.status({ agent: 'a:b' })[0].unacked === 0 && stop.abort(),
      100,
    )
    const handler = async ({ id }) => {
      handled.push(id)
      await new Promise((resolve) => setTimeout(resolve, 1))
      return { reply: { body: id } }
    }
    await mail.consume('a:b', handler, { signal: stop.signal })
    clearInterval(timer)
    console.log(JSON.stringify(handled))
  }
  const withThread = (agentMail, source, root) => {
    const run = `(${source})(require(${JSON.stringify(root)}))`
    void new (require('node:worker_threads').Worker)(run, { eval: true })
    require('node:vm').runInThisContext(`(${source})`)(agentMail)
  }
  const outputs = await Promise.all(
    range(4).map(() =>
      box.node(withThread, `${consumer}`, require.resolve('..')).done(),
    ),
  )
  const shares = outputs.flatMap(
    ({ stdout, stderr }) => (
      assert.equal(stderr, ''),
      stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line))
    ),
  )
  assert.equal(shares.filter((share) => share.length > 0).length, 8)
  assert.deepEqual(shares.flat().toSorted(), sent.toSorted())
  assert.deepEqual(
    box.sql(
      "SELECT count(*) AS n, count(DISTINCT reply_to) AS d FROM messages WHERE sender = 'a:b'",
    ),
    [{ n: 5000, d: 5000 }],
  )
})

test('claim --wait wakes for new mail, and when a lease or a delay runs out', async (t) => {
  const box = new Scratch(t)
  const wait = (consumer, ...flags) =>
    box
      .start(['claim', 'a:b', '--wait', '--consumer', consumer, ...flags])
      .answer()
  const first = wait('1', '--lease-minutes', '0.005')
  await box.armed('a:b')
  box.fill(1)
  assert.equal((await first).delivery.presentation, 1)
  const { delivery } = await wait('2')
  assert.deepEqual(
    box.run(['release', delivery.token, '--delay-seconds', '0.3']),
    { id: delivery.message.id, status: 'pending' },
  )
  assert.equal((await wait('3')).delivery.presentation, 3)
})

test('consume gives each message to a command, whose exit status decides', (t) => {
  const box = new Scratch(t)
  const sent = box.fill(3, { body: '$(boom) `x`' })
  const script = `const text = fs.readFileSync(0, 'utf8'); fs.appendFileSync('log', text); console.log('noise')
    const { subject } = JSON.parse(text)
    if (subject === '2') process.exit(3)
    if (subject === '1') child_process.execFileSync(${JSON.stringify(EXE)}, ['send', '--complete', process.env.AGENT_MAIL_TOKEN])`
  const summary = box.run(['consume', 'a:b', '--drain', ...node(script)])
  assert.deepEqual(summary, {
    agent: 'a:b',
    completed: 2,
    released: 1,
    failed: 0,
  })
  const given = fs
    .readFileSync(`${box.home}/log`, 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
  assert.deepEqual(ids(given), sent)
  assert.equal(given[0].body, '$(boom) `x`')
  assert.deepEqual(counts(box.status()), {
    unread: 0,
    unacked: 1,
    in_progress: 0,
    failed: 0,
  })
  assert.equal(box.run(['list', 'a:a']).length, 1)
  assert.match(
    box.sql('SELECT reason FROM copies WHERE due NOT NULL')[0].reason,
    /3$/,
  )
})

test('a command that cannot start uses no presentation', (t) => {
  const box = new Scratch(t)
  box.fill(1)
  for (const _ of range(6))
    assert.match(
      box.fail(['consume', 'a:b', '--', 'no-such-program']),
      /^Cannot start 'no-such-program'/,
    )
  assert.deepEqual(counts(box.status()), {
    unread: 1,
    unacked: 1,
    in_progress: 0,
    failed: 0,
  })
  assert.equal(claim(box).presentation, 1)
})

test(
  'consume renews its lease, and on SIGTERM stops its command and releases',
  POSIX,
  async (t) => {
    const box = new Scratch(t)
    box.fill(1)
    const consumer = box.start([
      'consume',
      'a:b',
      ...node('setInterval(() => {}, 1000)'),
    ])
    const due = () => box.sql('SELECT due FROM copies')[0].due
    await until(() => box.status().in_progress === 1)
    const first = due()
    await until(() => due() > first)
    consumer.kill('SIGTERM')
    const { signal, stdout } = await consumer.done()
    assert.equal(signal, 'SIGTERM')
    assert.equal(JSON.parse(stdout).released, 1)
    assert.deepEqual(counts(box.status()), {
      unread: 0,
      unacked: 1,
      in_progress: 0,
      failed: 0,
    })
  },
)
