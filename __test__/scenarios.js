'use strict'
// Scenarios that every front end must play alike. `needs` lists the operations that not all of them have.
// They are the guard on documented behaviour, so a change to one needs an upgrade step in the changelog.

const assert = require('node:assert/strict')
const path = require('node:path')
const { ids, subjects } = require('./support.js')

const DRAFT = { from: 'a:a', to: 'a:b', subject: 's' }
const B = { agent: 'a:b' }
const UNKNOWN = '00000000-0000-4000-8000-000000000000'

/** Compares only the keys that `expected` has, since each front end adds some of its own. */
function assertHas(actual, expected) {
  assert.deepEqual(
    Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key]])),
    expected,
  )
}

/** TypeScript has no `next`, because a program needs no prompting. */
function assertNext(front, answer, expected) {
  assert.deepEqual(answer.next, front.parseStep && expected)
}

/** Each mistake's error must name its options as this front end spells them, and none as another does. */
async function assertNames(front, mistakes) {
  const foreign = ['--reply-to', 'replyTo', 'reply_to'].filter(
    (spelling) => spelling !== front.spell('replyTo'),
  )
  const isForeign = (word) =>
    foreign.includes(word) ||
    (word.startsWith('--') && !front.spell('all').startsWith('--'))
  const wrong = []
  for (const [operation, given, options] of mistakes) {
    const { message } = await front.refusal(operation, given)
    const [words, names] = [message.match(/[\w-]+/g), options.map(front.spell)]
    if (words.some(isForeign) || !names.every((name) => words.includes(name)))
      wrong.push(`${names.join(', ')}: ${message}`)
  }
  assert.deepEqual(wrong, [])
}

async function sendEach(front, subjectsToSend, draft) {
  const sent = []
  for (const subject of subjectsToSend)
    sent.push((await front.call('send', { ...DRAFT, subject, ...draft })).id)
  return sent
}

const SCENARIOS = {
  'a handoff is sent, noticed, read, answered and found': {
    async play(front, box) {
      const spec = box.write('spec.md', '')
      const sent = await front.call('send', {
        ...DRAFT,
        subject: 'Review é中',
        body: 'the schema',
        refs: [spec],
      })
      assertHas(sent, { from: 'a:a', to: 'a:b', subject: 'Review é中' })
      assert.match(sent.warnings[0], /a:b/)
      assert.deepEqual(
        ids((await front.call('watch', { ...B, once: true })).messages),
        [sent.id],
      )
      const [message] = (await front.call('read', B)).messages
      assertHas(message, {
        id: sent.id,
        from: 'a:a',
        body: 'the schema',
        refs: [spec],
        replyTo: null,
        date: sent.date,
      })
      const reply = await front.call('send', {
        from: 'a:b',
        replyTo: sent.id,
        body: 'Done',
      })
      assertHas(reply, { to: 'a:a', acked: sent.id })
      assertHas((await front.call('show', { id: sent.id })).receipts[0], {
        agent: 'a:b',
        status: 'acked',
      })
      assert.deepEqual(
        ids((await front.call('thread', { ...B, thread: reply.id })).messages),
        [sent.id, reply.id],
      )
      assert.deepEqual(ids(await front.call('search', { text: 'schema' })), [
        sent.id,
      ])
      assertHas(
        (await front.call('list', { agent: 'a:a', folder: 'sent' }))[0],
        { id: sent.id, deliveryStatus: 'acked' },
      )
    },
  },

  'a restarted agent is led to the mail that it has not settled': {
    async play(front) {
      const [first, second] = await sendEach(front, ['1', '2'])
      const page = await front.call('read', { ...B, limit: 1 })
      assert.deepEqual([ids(page.messages), page.remaining], [[first], 1])
      assertNext(front, page, [
        ['read', B],
        ['ack', { ...B, all: true }],
        ['watch', B],
      ])
      assertNext(front, await front.call('read', B), [
        ['ack', { ...B, ids: [second] }],
        ['read', { ...B, unacked: true }],
        ['watch', B],
      ])
      assert.deepEqual((await front.call('ack', { ...B, ids: [second] })).ids, [
        second,
      ])
      assert.deepEqual(
        ids((await front.call('read', { ...B, unacked: true })).messages),
        [first],
      )
      await sendEach(front, ['3'])
      assertHas(await front.call('ack', { ...B, all: true }), {
        ids: [first],
        skippedUnread: 1,
      })
      assertHas((await front.call('status', B))[0], { unread: 1, unacked: 1 })
    },
  },

  'a broadcast is read by each agent apart, and a key sends once': {
    async play(front) {
      const draft = { ...DRAFT, to: '*', key: 'k' }
      const { id } = await front.call('send', draft)
      assertHas(await front.call('send', draft), { id, duplicate: true })
      for (const [agent, expected] of [
        ['a:a', []],
        ['a:b', [id]],
        ['a:b', []],
        ['z:z', [id]],
      ]) {
        assert.deepEqual(
          ids((await front.call('read', { agent })).messages),
          expected,
        )
      }
      assert.match(
        (await front.refusal('send', { ...draft, body: 'other' })).message,
        /'k'/,
      )
    },
  },

  'a refusal gives the offending value, and changes nothing': {
    async play(front) {
      const [id] = await sendEach(front, ['only'])
      for (const [operation, given, value, code] of [
        [
          'send',
          { ...DRAFT, to: 'Not An Address' },
          'Not An Address',
          'invalid_input',
        ],
        ['send', { ...DRAFT, body: 'x'.repeat(2001) }, '2001', 'invalid_input'],
        ['show', { id: UNKNOWN }, UNKNOWN, 'not_found'],
        ['ack', { ...B, ids: [id, UNKNOWN] }, UNKNOWN, 'not_found'],
        ['ack', { agent: 'a:c', ids: [id] }, 'a:c', 'not_recipient'],
      ]) {
        const refusal = await front.refusal(operation, given)
        assert.ok(refusal.message.includes(value), refusal.message)
        assert.equal(refusal.code, front.mail && code)
      }
      assert.deepEqual(subjects((await front.call('read', B)).messages), [
        'only',
      ])
    },
  },

  'a delivery fails, is retried, is completed and is archived': {
    needs: ['claim', 'release', 'retry', 'complete', 'archive'],
    async play(front) {
      const [id] = await sendEach(front, ['job'])
      const { token } = (await front.call('claim', B)).delivery
      assert.equal(
        (await front.call('claim', { ...B, consumer: 'other' })).delivery,
        null,
      )
      assertHas(
        await front.call('release', { token, fail: true, reason: 'No branch' }),
        { id, status: 'failed' },
      )
      assertHas((await front.call('list', { ...B, folder: 'failed' }))[0], {
        id,
        presentations: 1,
        reason: 'No branch',
      })
      assert.deepEqual((await front.call('retry', { ...B, all: true })).ids, [
        id,
      ])
      const again = (await front.call('claim', B)).delivery
      await front.refusal('complete', { token })
      assertHas(await front.call('complete', { token: again.token }), {
        id,
        status: 'acked',
      })
      await front.call('archive', { ...B, ids: [id] })
      assert.deepEqual(
        [
          await front.call('list', B),
          ids(await front.call('list', { ...B, folder: 'archive' })),
        ],
        [[], [id]],
      )
    },
  },

  "an error names options in the front end's own terms": {
    async play(front) {
      const [id] = await sendEach(front, ['s'])
      await assertNames(front, [
        ['send', { ...DRAFT, replyTo: [id, id] }, ['replyTo']],
        ['send', { ...DRAFT, refs: ['gone.md'] }, ['refs']],
        ['send', { ...DRAFT, body: 'x'.repeat(2001) }, ['refs']],
        ['read', { ...B, all: true, unacked: true }, ['all', 'unacked']],
        ['list', { ...B, offset: 1, before: id }, ['offset', 'before']],
        ['search', { since: 'soon' }, ['since']],
      ])
    },
  },

  'a team is listed with its roles, and a retired agent leaves it until it reads again':
    {
      async play(front, box) {
        assert.deepEqual(
          await front.call('join', { agent: 'a:a', role: ' Leads é中 ' }),
          { agent: 'a:a', role: 'Leads é中' },
        )
        for (const agent of ['a:b', 'a:c', 'z:z'])
          await front.call('join', { agent })
        await sendEach(front, ['kept'])
        const rows = await front.call('who', { project: 'a' })
        assert.deepEqual(
          rows.map(({ since, ...row }) => (assert.ok(Date.parse(since)), row)),
          [
            {
              agent: 'a:a',
              state: 'unknown',
              role: 'Leads é中',
              unread: 0,
              tasks: 0,
            },
            { agent: 'a:b', state: 'unknown', unread: 1, tasks: 0 },
            { agent: 'a:c', state: 'unknown', unread: 0, tasks: 0 },
          ],
        )
        // MCP has no tool that retires.
        const retired =
          'retire' in front.constructor.operations
            ? await front.call('retire', B)
            : box.run(['retire', 'a:b'])
        assert.deepEqual(retired, { agent: 'a:b', unread: 1, tasks: 0 })
        const roster = async (filter) =>
          (await front.call('who', filter)).map(
            ({ agent, state }) => `${agent} ${state}`,
          )
        assert.deepEqual(await roster(), [
          'a:a unknown',
          'a:c unknown',
          'z:z unknown',
        ])
        assert.ok((await roster({ all: true })).includes('a:b retired'))
        assert.match(
          (await front.refusal('send', DRAFT)).message,
          /^a:b is retired.*: a:c\.$/,
        )
        assert.deepEqual(subjects((await front.call('read', B)).messages), [
          'kept',
        ])
        assert.ok((await roster()).includes('a:b unknown'))
      },
    },

  'a send to an agent that is gone is stored, with a warning': {
    async play(front, box) {
      for (const hook_event_name of ['SessionStart', 'SessionEnd']) {
        box.run(['hook', 'claude', '--agent', 'a:b'], {
          input: JSON.stringify({
            hook_event_name,
            session_id: 's1',
            cwd: box.home,
          }),
        })
      }
      assert.match(
        (await front.call('send', DRAFT)).warnings.join(),
        /^a:b is gone: the message is stored/,
      )
      assertHas((await front.call('who'))[1], {
        agent: 'a:b',
        state: 'gone',
        runtime: 'claude',
        unread: 1,
      })
    },
  },

  'paths are reserved all or nothing, and are free once released': {
    async play(front, box) {
      box.write('.git/HEAD', '')
      const at = (...names) => names.map((name) => path.join(box.home, name))
      const { expiresAt, ...reserved } = await front.call('reserve', {
        ...B,
        paths: at('src', 'README.md'),
        minutes: 5,
      })
      assert.deepEqual(reserved, { ...B, paths: ['src', 'README.md'] })
      const wanted = { agent: 'a:c', paths: at('docs', 'src/a.rs') }
      const refusal = await front.refusal('reserve', wanted)
      assert.ok(
        refusal.message.startsWith(`a:b has reserved src until ${expiresAt}`),
        refusal.message,
      )
      assert.equal(refusal.code, front.mail && 'busy')
      const held = async () =>
        (await front.call('who')).flatMap((row) =>
          (row.reserved ?? []).map((name) => `${row.agent} ${name}`),
        )
      assert.deepEqual(await held(), ['a:b README.md', 'a:b src'])
      assert.deepEqual(
        await front.call('unreserve', { ...B, paths: at('src') }),
        { ...B, paths: ['src'] },
      )
      await front.call('reserve', wanted)
      assert.deepEqual(await front.call('unreserve', { ...B, all: true }), {
        ...B,
        paths: ['README.md'],
      })
      assert.deepEqual(await held(), ['a:c docs', 'a:c src/a.rs'])
      await assertNames(front, [
        ['reserve', { ...wanted, minutes: 1441 }, ['minutes']],
      ])
    },
  },

  "an error about a delivery's reply names options in the front end's own terms":
    {
      needs: ['claim', 'completeWithReply'],
      async play(front) {
        const [, other] = await sendEach(front, ['claimed', 'other'])
        const { token } = (await front.call('claim', B)).delivery
        await assertNames(front, [
          [
            'completeWithReply',
            { complete: token, replyTo: other },
            ['replyTo'],
          ],
        ])
      },
    },
}

module.exports = { SCENARIOS, UNKNOWN, assertHas, assertNames, assertNext }
