'use strict'
// Scenarios that every front end must play alike. `needs` lists the operations that not all of them have.
// They are the guard on documented behaviour, so a change to one needs an upgrade step in the changelog.
// `play` is given the front end, its scratch mailbox, and the test, whose subtests name the steps of a longer story.

const assert = require('node:assert/strict')
const path = require('node:path')
const { assertHas, ids, subjects } = require('./support.js')

const DRAFT = { from: 'a:a', to: 'a:b', subject: 's' }
const B = { agent: 'a:b' }
const UNKNOWN = '00000000-0000-4000-8000-000000000000'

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

/** Sends a message with a body and a ref. */
async function sendHandoff(front, box) {
  const refs = [box.write('spec.md', '')]
  const sent = await front.call('send', {
    ...DRAFT,
    subject: 'Review é中',
    body: 'the schema',
    refs,
  })
  return { sent, refs }
}

/** Sends a message, and fails its delivery. */
async function failDelivery(front) {
  const [id] = await sendEach(front, ['job'])
  const { token } = (await front.call('claim', B)).delivery
  const released = await front.call('release', {
    token,
    fail: true,
    reason: 'No branch',
  })
  return { id, token, released }
}

const roster = async (front, filter) =>
  (await front.call('who', filter)).map(
    ({ agent, state }) => `${agent} ${state}`,
  )

const SCENARIOS = {
  'a receipt repeats the envelope, and warns of a recipient never seen': {
    async play(front, box) {
      const { sent } = await sendHandoff(front, box)
      assertHas(sent, { from: 'a:a', to: 'a:b', subject: 'Review é中' })
      assert.match(sent.warnings[0], /a:b/)
    },
  },

  'a handoff': {
    async play(front, box, t) {
      const { sent, refs } = await sendHandoff(front, box)
      await t.test('ends a watch', async () => {
        const { messages } = await front.call('watch', { ...B, once: true })
        assert.deepEqual(ids(messages), [sent.id])
      })
      await t.test('is read as it was sent', async () => {
        const [message] = (await front.call('read', B)).messages
        assertHas(message, {
          id: sent.id,
          from: 'a:a',
          body: 'the schema',
          refs,
          replyTo: null,
          date: sent.date,
        })
      })
      const reply = await front.call('send', {
        from: 'a:b',
        replyTo: sent.id,
        body: 'Done',
      })
      await t.test('is acknowledged by a reply', async () => {
        assertHas(reply, { to: 'a:a', acked: sent.id })
        const { receipts } = await front.call('show', { id: sent.id })
        assertHas(receipts[0], { agent: 'a:b', status: 'acked' })
      })
      await t.test('shares a thread with its reply', async () => {
        const { messages } = await front.call('thread', {
          ...B,
          thread: reply.id,
        })
        assert.deepEqual(ids(messages), [sent.id, reply.id])
      })
      await t.test('is found by a word of its body', async () => {
        assert.deepEqual(ids(await front.call('search', { text: 'schema' })), [
          sent.id,
        ])
      })
      await t.test('is in the sent folder, with its status', async () => {
        const [row] = await front.call('list', { agent: 'a:a', folder: 'sent' })
        assertHas(row, { id: sent.id, deliveryStatus: 'acked' })
      })
    },
  },

  'a read that leaves mail counts it, and leads to another read': {
    async play(front) {
      const [first] = await sendEach(front, ['1', '2'])
      const page = await front.call('read', { ...B, limit: 1 })
      assert.deepEqual(ids(page.messages), [first])
      assert.equal(page.remaining, 1)
      assertNext(front, page, [
        ['read', B],
        ['ack', { ...B, all: true }],
        ['watch', B],
      ])
    },
  },

  'a restarted agent is led to the mail that it has not settled': {
    async play(front) {
      const [first, second] = await sendEach(front, ['1', '2'])
      await front.call('read', { ...B, limit: 1 })
      assertNext(front, await front.call('read', B), [
        ['ack', { ...B, ids: [second] }],
        ['read', { ...B, unacked: true }],
        ['watch', B],
      ])
      assertHas(await front.call('ack', { ...B, ids: [second] }), {
        ids: [second],
      })
      const { messages } = await front.call('read', { ...B, unacked: true })
      assert.deepEqual(ids(messages), [first])
    },
  },

  'acknowledging all mail passes over what is unread': {
    async play(front) {
      const [read] = await sendEach(front, ['1', '2'])
      await front.call('read', { ...B, limit: 1 })
      assertHas(await front.call('ack', { ...B, all: true }), {
        ids: [read],
        skippedUnread: 1,
      })
      assertHas((await front.call('status', B))[0], { unread: 1, unacked: 1 })
    },
  },

  'a broadcast with a key': {
    async play(front, box, t) {
      const draft = { ...DRAFT, to: '*', key: 'k' }
      const { id } = await front.call('send', draft)
      await t.test('is not sent again by a retry', async () => {
        assertHas(await front.call('send', draft), { id, duplicate: true })
      })
      await t.test('is read once by each agent but its sender', async () => {
        const read = async (agent) =>
          ids((await front.call('read', { agent })).messages)
        assert.deepEqual(await read('a:a'), [])
        assert.deepEqual(await read('a:b'), [id])
        assert.deepEqual(await read('a:b'), [])
        assert.deepEqual(await read('z:z'), [id])
      })
      await t.test('keeps its key from a different message', async () => {
        const { message } = await front.refusal('send', {
          ...draft,
          body: 'other',
        })
        assert.match(message, /'k'/)
      })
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

  'a claimed message is withheld from another consumer': {
    needs: ['claim'],
    async play(front) {
      await sendEach(front, ['job'])
      await front.call('claim', B)
      assertHas(await front.call('claim', { ...B, consumer: 'other' }), {
        delivery: null,
      })
    },
  },

  'a failed delivery is kept in the failed folder, with its reason': {
    needs: ['claim', 'release'],
    async play(front) {
      const { id, released } = await failDelivery(front)
      assertHas(released, { id, status: 'failed' })
      const [row] = await front.call('list', { ...B, folder: 'failed' })
      assertHas(row, { id, presentations: 1, reason: 'No branch' })
    },
  },

  'a retried delivery': {
    needs: ['claim', 'release', 'retry', 'complete', 'archive'],
    async play(front, box, t) {
      const { id, token: oldToken } = await failDelivery(front)
      assertHas(await front.call('retry', { ...B, all: true }), { ids: [id] })
      await t.test('is completed only by its new token', async () => {
        const { token } = (await front.call('claim', B)).delivery
        await front.refusal('complete', { token: oldToken })
        assertHas(await front.call('complete', { token }), {
          id,
          status: 'acked',
        })
      })
      await t.test('can then be moved to the archive', async () => {
        await front.call('archive', { ...B, ids: [id] })
        assert.deepEqual(await front.call('list', B), [])
        assert.deepEqual(
          ids(await front.call('list', { ...B, folder: 'archive' })),
          [id],
        )
      })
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

  'a team': {
    async play(front, box, t) {
      await t.test('is joined with a role, which is trimmed', async () => {
        assert.deepEqual(
          await front.call('join', { agent: 'a:a', role: ' Leads é中 ' }),
          { agent: 'a:a', role: 'Leads é中' },
        )
      })
      for (const agent of ['a:b', 'a:c', 'z:z'])
        await front.call('join', { agent })
      await sendEach(front, ['kept'])
      await t.test('is listed by project, with roles and counts', async () => {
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
      })
      await t.test('hears what a retiring agent leaves', async () => {
        // MCP has no tool that retires.
        const retired =
          'retire' in front.constructor.operations
            ? await front.call('retire', B)
            : box.run(['retire', 'a:b'])
        assert.deepEqual(retired, { agent: 'a:b', unread: 1, tasks: 0 })
      })
      await t.test(
        'lists a retired agent only when asked for all',
        async () => {
          assert.deepEqual(await roster(front), [
            'a:a unknown',
            'a:c unknown',
            'z:z unknown',
          ])
          assert.ok(
            (await roster(front, { all: true })).includes('a:b retired'),
          )
        },
      )
      await t.test(
        'refuses mail to it, and names the live agents',
        async () => {
          const { message } = await front.refusal('send', DRAFT)
          assert.match(message, /^a:b is retired.*: a:c\.$/)
        },
      )
      await t.test('has it back when it reads its kept mail', async () => {
        assert.deepEqual(subjects((await front.call('read', B)).messages), [
          'kept',
        ])
        assert.ok((await roster(front)).includes('a:b unknown'))
      })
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

  'a reservation': {
    async play(front, box, t) {
      box.emptyRepository()
      const at = (...names) => names.map((name) => path.join(box.home, name))
      const held = async () =>
        (await front.call('who')).flatMap((row) =>
          (row.reserved ?? []).map((name) => `${row.agent} ${name}`),
        )
      const wanted = { agent: 'a:c', paths: at('docs', 'src/a.rs') }
      const { expiresAt, ...reserved } = await front.call('reserve', {
        ...B,
        paths: at('src', 'README.md'),
        minutes: 5,
      })
      await t.test('has its paths from the top of the repository', () => {
        assert.deepEqual(reserved, { ...B, paths: ['src', 'README.md'] })
      })
      await t.test('refuses all of a request that overlaps it', async () => {
        const refusal = await front.refusal('reserve', wanted)
        assert.ok(
          refusal.message.startsWith(`a:b has reserved src until ${expiresAt}`),
          refusal.message,
        )
        assert.equal(refusal.code, front.mail && 'busy')
        assert.deepEqual(await held(), ['a:b README.md', 'a:b src'])
      })
      await t.test('frees a path that is released', async () => {
        assert.deepEqual(
          await front.call('unreserve', { ...B, paths: at('src') }),
          { ...B, paths: ['src'] },
        )
        await front.call('reserve', wanted)
      })
      await t.test("is released whole, which leaves the others'", async () => {
        assert.deepEqual(await front.call('unreserve', { ...B, all: true }), {
          ...B,
          paths: ['README.md'],
        })
        assert.deepEqual(await held(), ['a:c docs', 'a:c src/a.rs'])
      })
      await t.test('is refused for more than a day', () =>
        assertNames(front, [
          ['reserve', { ...wanted, minutes: 1441 }, ['minutes']],
        ]),
      )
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

module.exports = { SCENARIOS, UNKNOWN, assertNames, assertNext }
