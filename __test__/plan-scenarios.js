'use strict'
// Scenarios of tasks that wait for others, take another's place or follow one, which every front end must play alike.

const assert = require('node:assert/strict')
const { assertHas, ids, range } = require('./support.js')

const NOTE = { from: 'a:lead', to: 'a:w', subject: 'first' }
const TASK = { ...NOTE, task: true }
const NEXT = { ...TASK, to: 'a:x', subject: 'second' }
const [LEAD, W, X] = ['a:lead', 'a:w', 'a:x'].map((agent) => ({ agent }))

const unread = async (front, agent) =>
  (await front.call('read', agent)).messages
const row = async (front, id) =>
  (await front.call('tasks', { all: true })).find((task) => task.id === id)
const refusalText = async (front, operation, given) =>
  (await front.refusal(operation, given)).message

exports.PLAN_SCENARIOS = {
  'a task that waits for two others': {
    needs: ['finish'],
    async play(front, box, t) {
      const one = await front.call('send', TASK)
      const other = await front.call('send', TASK)
      const { id, task } = await front.call('send', {
        ...NEXT,
        after: [one.id.slice(0, 8), other.id],
        due: '90m',
      })
      const first = await front.call('finish', { ...W, id: one.id })
      await t.test(
        'is waiting in tasks, show and the sent folder',
        async () => {
          assert.deepEqual(task, { state: 'waiting', dueIn: '90m' })
          assertHas(await row(front, id), {
            state: 'waiting',
            after: [
              { id: one.id, reply: first.reply },
              { id: other.id, reply: null, state: 'open' },
            ],
          })
          assert.deepEqual(ids(await front.call('tasks', {})), [id, other.id])
          assertHas((await front.call('show', { id })).receipts[0], {
            status: 'waiting',
            readAt: null,
            ackedAt: null,
          })
          assertHas(
            (await front.call('list', { ...LEAD, folder: 'sent' }))[0],
            { id, deliveryStatus: 'waiting' },
          )
        },
      )
      await t.test('is nowhere else', async () => {
        const read = await front.call('read', { ...X, all: true })
        assert.deepEqual([read.messages, read.openTasks ?? 0], [[], 0])
        assert.deepEqual(await front.call('list', X), [])
        assertHas((await front.call('status', X))[0], { unread: 0, unacked: 0 })
        assert.deepEqual(await front.call('search', { text: 'second' }), [])
        assert.doesNotMatch(box.exec(['log']).stdout, /second/)
      })
      const second = await front.call('finish', { ...W, id: other.id })
      await t.test(
        'arrives with their results once both are done',
        async () => {
          assertHas((await front.call('show', { id })).task, {
            state: 'pending',
            dueIn: undefined,
          })
          const [message, ...rest] = await unread(front, X)
          assert.deepEqual([message.id, rest], [id, []])
          assert.deepEqual(message.after, [
            { id: one.id, reply: first.reply },
            { id: other.id, reply: second.reply },
          ])
          assert.equal(
            Date.parse(message.task.due) - Date.parse(message.task.released),
            90 * 60_000,
          )
          assert.deepEqual(
            ids(await front.call('search', { text: 'second' })),
            [id],
          )
        },
      )
      await t.test('does not wait for what is done already', async () => {
        const sent = await front.call('send', { ...NEXT, after: [one.id] })
        assert.equal(sent.task.state, 'pending')
        assertHas((await unread(front, X))[0], {
          id: sent.id,
          after: [{ id: one.id, reply: first.reply }],
        })
      })
    },
  },

  'a failure strands a waiting task, and reassigning mends that': {
    needs: ['finish'],
    async play(front) {
      const first = await front.call('send', TASK)
      const { id } = await front.call('send', { ...NEXT, after: [first.id] })
      await front.call('finish', { ...W, id: first.id, fail: true, body: 'No' })
      const [, notice] = await unread(front, LEAD)
      assertHas(notice, { notice: 'stranded', replyTo: id, subject: 'second' })
      assert.match(
        notice.body,
        RegExp(
          `waits for task ${first.id}, which has failed.*(reassign|mail_cancel).*${first.id}.*cancel.*${id}`,
        ),
      )
      const again = await front.call('reassign', {
        ...LEAD,
        id: first.id,
        to: 'a:w',
      })
      assert.deepEqual(await unread(front, X), [])
      const { reply } = await front.call('finish', { ...W, id: again.id })
      assertHas((await unread(front, X))[0], {
        id,
        after: [{ id: again.id, reply }],
      })
    },
  },

  'any chooses when the task is released': {
    needs: ['finish'],
    async play(front) {
      await unread(front, W)
      const first = await front.call('send', TASK)
      const sent = await front.call('send', {
        ...NEXT,
        to: 'a:*',
        any: true,
        after: [first.id],
      })
      assertHas(sent, { to: 'a:*', task: { state: 'waiting', any: ['a:*'] } })
      assert.deepEqual(sent.warnings ?? [], [])
      await front.call('send', TASK)
      await unread(front, X)
      await front.call('finish', { ...W, id: first.id })
      assertHas(await row(front, sent.id), { to: 'a:x', state: 'pending' })
      const names = (await front.call('status', {})).map(({ agent }) => agent)
      assert.deepEqual(names, ['a:lead', 'a:w', 'a:x'])
    },
  },

  'a waiting task that is cancelled is never delivered': {
    needs: ['cancel'],
    async play(front) {
      const first = await front.call('send', TASK)
      const { id } = await front.call('send', { ...NEXT, after: [first.id] })
      assert.deepEqual(await front.call('cancel', { ...LEAD, id }), {
        id,
        seen: false,
      })
      await front.call('finish', { ...W, id: first.id })
      assertHas(await front.call('read', { ...X, all: true }), { messages: [] })
      assertHas(await row(front, id), { state: 'cancelled' })
    },
  },

  'after is refused unless it names up to 50 tasks for a task': {
    needs: ['finish'],
    async play(front) {
      const task = await front.call('send', TASK)
      const note = await front.call('send', NOTE)
      for (const [given, text] of [
        [
          { ...TASK, after: [note.id] },
          RegExp(`takes tasks, and ${note.id} is not one`),
        ],
        [
          { ...TASK, after: ['00000000-0000-4000-8000-000000000000'] },
          /00000000-0000-4000/,
        ],
        [{ after: [task.id] }, /after works only with (--)?task/],
        [
          { ...TASK, after: range(51).map(() => task.id) },
          /names 51 tasks; the limit is 50/,
        ],
      ])
        assert.match(
          await refusalText(front, 'send', { ...NOTE, ...given }),
          text,
        )
      assert.deepEqual(ids(await front.call('tasks', {})), [task.id])
    },
  },

  'a key tells one plan from another': {
    needs: ['finish'],
    async play(front) {
      const [one, other] = [
        await front.call('send', TASK),
        await front.call('send', TASK),
      ]
      const draft = { ...NEXT, key: 'k', after: [one.id] }
      const { id } = await front.call('send', draft)
      assertHas(await front.call('send', draft), { id, duplicate: true })
      assert.match(
        await refusalText(front, 'send', { ...draft, after: [other.id] }),
        /key/i,
      )
    },
  },

  'the note and the deadline of a reassignment reach the new worker': {
    needs: ['reassign'],
    async play(front) {
      const { id } = await front.call('send', { ...TASK, due: '1m' })
      const given = {
        ...LEAD,
        id,
        to: 'a:x',
        note: 'Use your own branch',
        due: '2031-01-01T00:00Z',
      }
      assert.match(
        await refusalText(front, 'reassign', {
          ...given,
          note: 'x'.repeat(501),
        }),
        /501 characters; the limit is 500/,
      )
      const again = await front.call('reassign', given)
      const [task] = await unread(front, X)
      assert.deepEqual(task.reassignedFrom, {
        id,
        agent: 'a:w',
        note: 'Use your own branch',
      })
      assert.equal(Date.parse(task.task.due), Date.parse('2031-01-01T00:00Z'))
      const reassignedTo = { id: again.id, agent: 'a:x' }
      assertHas(await row(front, id), { state: 'cancelled', reassignedTo })
      assertHas(await front.call('show', { id }), { reassignedTo })
    },
  },

  'an ended task has its result, and a task in reply to that follows it': {
    needs: ['finish'],
    async play(front) {
      const { id } = await front.call('send', TASK)
      assertHas(await row(front, id), { reply: undefined, endedAt: undefined })
      const { reply } = await front.call('finish', { ...W, id, body: 'Done' })
      const result = { reply, endedAt: (await unread(front, LEAD))[0].date }
      assertHas(await row(front, id), result)
      assertHas(await front.call('show', { id }), result)
      const change = await front.call('send', {
        from: 'a:lead',
        replyTo: reply,
        task: true,
        body: 'Also tabs',
      })
      assertHas((await unread(front, W))[0], { id: change.id, follows: id })
      const moved = await front.call('reassign', {
        ...LEAD,
        id: change.id,
        to: 'a:x',
      })
      assertHas(await row(front, moved.id), { follows: id })
      assert.ok(
        (await row(front, change.id)).endedAt >= result.endedAt.slice(0, 23),
      )
    },
  },
}
