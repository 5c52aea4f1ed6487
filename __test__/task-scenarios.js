'use strict'
// Scenarios of tasks, priorities and groups, which every front end must play alike.

const assert = require('node:assert/strict')
const { assertHas, assertNames, assertNext } = require('./scenarios.js')
const { ids, subjects } = require('./support.js')

const NOTE = { from: 'a:lead', to: 'a:w', subject: 's' }
const TASK = { ...NOTE, task: true }
const [LEAD, W] = [{ agent: 'a:lead' }, { agent: 'a:w' }]

const unread = async (front, agent) =>
  (await front.call('read', agent)).messages
const states = async (front) =>
  (await front.call('tasks', { all: true })).map((row) => row.state)

const TASK_SCENARIOS = {
  'a task stays open through a reply and an ack, and finish ends it once': {
    async play(front, box) {
      const sent = await front.call('send', { ...TASK, due: '2h' })
      const { id, task } = sent
      assert.deepEqual(
        [task.state, Date.parse(task.due) - Date.parse(sent.date)],
        ['pending', 7_200_000],
      )
      const page = await front.call('read', W)
      assert.deepEqual(
        [page.messages[0].task, page.openTasks],
        [{ ...task, state: 'started' }, 1],
      )
      assertNext(front, page, [['watch', W]])
      assertHas(await front.call('ack', { ...W, all: true }), {
        ids: [],
        openTasks: 1,
      })
      assert.deepEqual(
        ids((await front.call('read', { ...W, unacked: true })).messages),
        [id],
      )
      assert.equal(
        (await front.call('send', { from: 'a:w', replyTo: id, body: 'On it' }))
          .warnings[0],
        `Task ${id} stays open until you finish it.`,
      )
      await front.call('ack', { ...W, ids: [id] })
      assert.deepEqual(await front.call('tasks', { to: 'a:w' }), [
        {
          id,
          from: 'a:lead',
          to: 'a:w',
          subject: 's',
          date: sent.date,
          state: 'started',
          due: task.due,
          agentState: 'unknown',
        },
      ])
      assertHas((await front.call('who'))[1], { agent: 'a:w', tasks: 1 })

      const result = {
        ...W,
        id,
        body: 'Passed',
        refs: [box.write('report.md', '')],
      }
      const finished = await front.call('finish', result)
      assert.deepEqual(finished, { id, state: 'done', reply: finished.reply })
      assert.deepEqual(await front.call('finish', result), {
        ...finished,
        duplicate: true,
      })
      assert.match(
        (await front.refusal('cancel', { ...W, id: finished.reply })).message,
        /gives the outcome of task/,
      )
      const changed = await front.call('finish', {
        ...W,
        id,
        fail: true,
        body: 'No',
      })
      assert.deepEqual([changed.state, changed.warnings.length], ['done', 1])
      const [onIt, outcome, ...rest] = await unread(front, LEAD)
      assert.deepEqual([onIt.outcome, rest], [undefined, []])
      assertHas(outcome, {
        id: finished.reply,
        outcome: 'done',
        body: 'Passed',
        refs: result.refs,
        replyTo: id,
      })
      assert.deepEqual(
        [
          await front.call('tasks'),
          await states(front),
          (await front.call('read', W)).openTasks,
        ],
        [[], ['done'], undefined],
      )
    },
  },

  'a cancelled message is hidden if unseen, and announced if seen': {
    async play(front) {
      for (const draft of [TASK, NOTE]) {
        const unseen = await front.call('send', draft)
        for (const _ of [1, 2])
          assert.deepEqual(
            await front.call('cancel', { ...LEAD, id: unseen.id }),
            { id: unseen.id, seen: false },
          )
        assertHas((await front.call('status', W))[0], { unread: 0, unacked: 0 })
        assert.ok(
          !ids([
            ...(await front.call('list', W)),
            ...(await front.call('read', { ...W, all: true })).messages,
          ]).includes(unseen.id),
        )
        assertHas((await front.call('show', { id: unseen.id })).receipts[0], {
          status: 'cancelled',
          readAt: null,
        })

        const { id } = await front.call('send', draft)
        await unread(front, W)
        for (const _ of [1, 2])
          assert.deepEqual(
            await front.call('cancel', {
              ...LEAD,
              id,
              reason: 'Plans changed',
            }),
            { id, seen: true },
          )
        const [notice, ...rest] = await unread(front, W)
        assertHas(notice, {
          from: 'agent-mail:postmaster',
          notice: 'cancelled',
          priority: 'urgent',
          replyTo: id,
        })
        assert.deepEqual(
          [
            notice.body.endsWith('a:lead gave this reason: "Plans changed"'),
            rest,
          ],
          [true, []],
        )
        assert.match(
          (await front.refusal('finish', { ...W, id })).message,
          draft.task ? /was cancelled by a:lead/ : /not a task/,
        )
        await front.call('ack', { ...W, all: true })
      }
      assert.deepEqual(await states(front), ['cancelled', 'cancelled'])
      assert.deepEqual(
        (await front.call('who')).map((row) => row.agent),
        ['a:lead', 'a:w'],
      )
    },
  },

  'a task is reassigned once, in its thread, with its refs and priority': {
    async play(front, box) {
      const refs = [box.write('spec.md', '')]
      const { id } = await front.call('send', {
        ...TASK,
        body: 'b',
        refs,
        priority: 'urgent',
      })
      await unread(front, W)
      assert.match(
        (await front.refusal('reassign', { ...LEAD, id, to: 'a:*', any: true }))
          .message,
        /^Nobody is free.*a:w is the one that had it/,
      )
      assert.deepEqual(await states(front), ['started'])
      await front.call('join', { agent: 'a:x' })
      const moved = await front.call('reassign', {
        ...LEAD,
        id,
        to: 'a:*',
        any: true,
      })
      assertHas(moved, { to: 'a:x', task: { state: 'pending' } })
      assertHas(await front.call('reassign', { ...LEAD, id, to: 'a:x' }), {
        id: moved.id,
        duplicate: true,
      })
      assert.ok(
        (
          await front.refusal('reassign', { ...LEAD, id, to: 'a:y' })
        ).message.includes(moved.id),
      )
      assertHas((await unread(front, { agent: 'a:x' }))[0], {
        id: moved.id,
        body: 'b',
        refs,
        priority: 'urgent',
        replyTo: id,
      })
      assert.deepEqual(
        [(await unread(front, W))[0].notice, await states(front)],
        ['cancelled', ['started', 'cancelled']],
      )

      const third = await front.call('reassign', {
        ...LEAD,
        id: moved.id,
        to: 'a:y',
      })
      assert.ok(
        (
          await front.refusal('reassign', { ...LEAD, id, to: 'a:x' })
        ).message.includes(third.id),
      )
      await front.call('finish', { agent: 'a:y', id: third.id })
      assert.match(
        (await front.call('reassign', { ...LEAD, id, to: 'a:x' })).warnings[0],
        /^a:y has already done this task/,
      )
    },
  },

  'a late task and a retired recipient each bring one notice, whose commands work':
    {
      async play(front, box) {
        await front.call('join', { agent: 'a:x' })
        const { id, warnings } = await front.call('send', {
          ...TASK,
          due: '2020-01-01T00:00:00Z',
        })
        assert.match(warnings[0], /late already/)
        assert.equal(box.run(['retire', 'a:w']).tasks, 1)
        const notices = await unread(front, LEAD)
        assert.deepEqual(
          [
            notices.map((it) => [it.notice, it.replyTo]),
            await unread(front, LEAD),
          ],
          [
            [
              ['late', id],
              ['gone', id],
            ],
            [],
          ],
        )
        assertHas((await front.call('tasks'))[0], {
          late: true,
          agentState: 'retired',
        })
        const command = /`agent-mail (reassign [^`]+)`/.exec(notices[1].body)[1]
        assert.equal(
          box.run(command.replaceAll(/['"]/g, '').split(' ')).recipient,
          'a:x',
        )
      },
    },

  'urgent mail is read first, and an fyi ends no watch': {
    async play(front) {
      await front.call('send', { ...NOTE, subject: 'fyi', priority: 'fyi' })
      assert.equal(
        (await front.call('watch', { ...W, once: true })).timeout,
        true,
      )
      for (const priority of ['normal', 'URGENT'])
        await front.call('send', { ...NOTE, subject: priority, priority })
      assert.equal(
        (await front.call('watch', { ...W, once: true })).messages.length,
        3,
      )
      assert.deepEqual(
        subjects((await front.call('read', { ...W, limit: 1 })).messages),
        ['URGENT'],
      )
      assert.deepEqual(
        (await unread(front, W)).map((it) => it.priority),
        ['fyi', undefined],
      )
    },
  },

  'each of a list gets its own task, and a reply to all joins their threads': {
    async play(front) {
      const { messages: sent } = await front.call('sendMany', {
        ...TASK,
        to: 'a:w,a:x,a:y',
      })
      assert.deepEqual(
        [(await unread(front, W))[0].alsoTo, await states(front)],
        [
          ['a:x', 'a:y'],
          ['pending', 'pending', 'started'],
        ],
      )
      const thread = async () =>
        (await front.call('thread', { ...LEAD, thread: sent[2].id })).messages
          .length
      assert.equal(await thread(), 1)
      const { messages: replies } = await front.call('sendMany', {
        from: 'a:w',
        replyTo: sent[0].id,
        replyAll: true,
        body: 'b',
      })
      assert.deepEqual(
        [replies.map((it) => it.to), await thread()],
        [['a:lead', 'a:x', 'a:y'], 6],
      )
    },
  },

  'any goes to one agent, the one with the fewest open tasks': {
    async play(front) {
      for (const agent of ['a:w', 'a:x']) await front.call('join', { agent })
      const chosen = []
      for (const _ of [1, 2, 3, 4])
        chosen.push(
          (await front.call('send', { ...TASK, to: 'a:*', any: true })).to,
        )
      assert.deepEqual(chosen, ['a:w', 'a:x', 'a:w', 'a:x'])
    },
  },

  'tasks are filtered and paged': {
    async play(front) {
      const sent = []
      // Each is to or from the project of the last sender, since MCP shows no others.
      for (const [from, to] of [
        ['a:lead', 'b:x'],
        ['a:lead', 'b:w'],
        ['b:lead', 'b:w'],
        ['b:lead', 'a:w'],
      ])
        sent.push((await front.call('send', { ...TASK, from, to })).id)
      for (const [filter, expected] of [
        [{ to: 'b:w' }, [2, 1]],
        [{ from: 'a:lead' }, [1, 0]],
        [{ from: 'a:lead', to: 'b:x' }, [0]],
        [{ project: 'a' }, [3, 1, 0]],
        [{ project: 'a', to: 'b:w' }, [1]],
        [{ project: 'a', from: 'b:lead' }, [3]],
        [{ limit: 2, before: sent[3] }, [2, 1]],
      ]) {
        assert.deepEqual(
          ids(await front.call('tasks', filter)),
          expected.map((at) => sent[at]),
          JSON.stringify(filter),
        )
      }
    },
  },

  'a mistake with a task is refused, and names its fix': {
    async play(front) {
      const { id } = await front.call('send', TASK)
      await assertNames(front, [
        ['send', { ...NOTE, due: '1h' }, ['due', 'task']],
        ['send', { ...TASK, due: 'soon' }, ['due']],
        ['send', { ...TASK, priority: 'fyi' }, ['task', 'priority']],
        ['send', { ...NOTE, priority: 'high' }, ['priority']],
        ['send', { ...TASK, to: '*' }, ['task']],
        ['send', { ...TASK, to: 'agent-mail:postmaster' }, ['to']],
        ['reassign', { ...LEAD, id, to: '*' }, ['any']],
        [
          'sendMany',
          { from: 'a:w', subject: 's', replyAll: true },
          ['replyAll', 'replyTo'],
        ],
        ['finish', { ...W, id, fail: true }, ['fail', 'body']],
        ['finish', { ...W, id, body: 'x'.repeat(2001) }, ['refs']],
        ['reassign', { ...LEAD, id, to: 'a:x,a:y' }, ['any']],
        ['cancel', { ...W, id }, ['fail']],
      ])
      assert.match(
        (await front.refusal('finish', { ...LEAD, id })).message,
        /not a recipient/,
      )
      assert.match(
        (
          await front.refusal('cancel', {
            ...LEAD,
            id,
            reason: 'x'.repeat(501),
          })
        ).message,
        /501/,
      )
      await front.refusal('send', { ...NOTE, notice: 'done' })
      assert.deepEqual(await states(front), ['pending'])
      await front.call('finish', { ...W, id, fail: true, body: 'No branch' })
      assert.match(
        (await front.refusal('cancel', { ...LEAD, id })).message,
        /has already failed/,
      )
    },
  },

  "a task's delivery gives it its outcome, of which the sender hears with or without a reply":
    {
      needs: ['claim', 'release', 'retry', 'complete', 'archive'],
      async play(front) {
        const claim = async () => (await front.call('claim', W)).delivery.token
        const heard = async () =>
          (await unread(front, LEAD)).map(
            (it) => it.notice ?? `reply: ${it.outcome}`,
          )
        const { id } = await front.call('send', TASK)
        assert.match(
          (await front.refusal('archive', { ...W, ids: [id] })).message,
          /open task.*finish/,
        )
        await front.call('release', {
          token: await claim(),
          fail: true,
          reason: 'No branch',
        })
        assert.deepEqual(
          [await states(front), await heard()],
          [['failed'], ['failed']],
        )
        await front.call('retry', { ...W, ids: [id] })
        assert.deepEqual(await states(front), ['started'])
        await front.call('complete', { token: await claim() })
        assert.deepEqual(
          [await states(front), await heard()],
          [['done'], ['done']],
        )

        await front.call('send', TASK)
        await front.call('completeWithReply', {
          complete: await claim(),
          body: 'Passed',
          priority: 'fyi',
        })
        assert.deepEqual(
          (await unread(front, LEAD)).map((it) => [it.outcome, it.priority]),
          [['done', undefined]],
        )
        const withdrawn = await front.call('send', TASK)
        const token = await claim()
        await front.call('cancel', { ...LEAD, id: withdrawn.id })
        assert.match(
          (await front.refusal('complete', { token })).message,
          /its sender cancelled it/,
        )

        await front.call('ack', { ...W, ids: ids(await unread(front, W)) })
        const failed = await front.call('send', TASK)
        await front.call('release', { token: await claim(), fail: true })
        await front.call('reassign', { ...LEAD, id: failed.id, to: 'a:x' })
        await front.refusal('retry', { ...W, ids: [failed.id] })
        assert.deepEqual((await states(front)).slice(0, 2), [
          'pending',
          'failed',
        ])
      },
    },
}

module.exports = { TASK_SCENARIOS }
