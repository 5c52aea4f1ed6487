'use strict'
// Scenarios of tasks, priorities and groups, which every front end must play alike.

const assert = require('node:assert/strict')
const { assertNames, assertNext } = require('./scenarios.js')
const { assertHas, ids, subjects } = require('./support.js')

const NOTE = { from: 'a:lead', to: 'a:w', subject: 's' }
const TASK = { ...NOTE, task: true }
const LEAD = { agent: 'a:lead' }
const W = { agent: 'a:w' }

const unread = async (front, agent) =>
  (await front.call('read', agent)).messages
const states = async (front) =>
  (await front.call('tasks', { all: true })).map((row) => row.state)
const refusalText = async (front, operation, given) =>
  (await front.refusal(operation, given)).message
const claimToken = async (front) =>
  (await front.call('claim', W)).delivery.token
/** Reads the lead's mail, and gives the cause of each notice. */
const noticesToLead = async (front) =>
  (await unread(front, LEAD)).map(
    ({ notice, outcome }) => notice ?? `reply: ${outcome}`,
  )

/** The same story for a task and for a plain message. `finishError` is why neither can be finished afterwards. */
const cancelling = (draft, { finishError, taskStates }) => ({
  async play(front, box, t) {
    const unseen = await front.call('send', draft)
    await t.test('before it is seen, says so each time', async () => {
      for (const _ of [1, 2])
        assert.deepEqual(
          await front.call('cancel', { ...LEAD, id: unseen.id }),
          { id: unseen.id, seen: false },
        )
    })
    await t.test('before it is seen, hides it from its recipient', async () => {
      assertHas((await front.call('status', W))[0], { unread: 0, unacked: 0 })
      assert.deepEqual(await front.call('list', W), [])
      assertHas(await front.call('read', { ...W, all: true }), { messages: [] })
    })
    await t.test(
      'before it is seen, shows it as cancelled and unread',
      async () => {
        const { receipts } = await front.call('show', { id: unseen.id })
        assertHas(receipts[0], { status: 'cancelled', readAt: null })
      },
    )

    const { id } = await front.call('send', draft)
    await unread(front, W)
    await t.test('after it is seen, says so each time', async () => {
      for (const _ of [1, 2])
        assert.deepEqual(
          await front.call('cancel', { ...LEAD, id, reason: 'Plans changed' }),
          { id, seen: true },
        )
    })
    await t.test(
      'after it is seen, sends one urgent notice with the reason',
      async () => {
        const [notice, ...rest] = await unread(front, W)
        assertHas(notice, {
          from: 'agent-mail:postmaster',
          notice: 'cancelled',
          priority: 'urgent',
          replyTo: id,
        })
        assert.match(notice.body, /a:lead gave this reason: "Plans changed"$/)
        assert.deepEqual(rest, [])
      },
    )
    await t.test('leaves nothing to finish', async () => {
      assert.match(
        await refusalText(front, 'finish', { ...W, id }),
        finishError,
      )
      await front.call('ack', { ...W, all: true })
      assert.deepEqual(await states(front), taskStates)
    })
    await t.test('does not put the postmaster on the roster', async () => {
      assert.deepEqual(
        (await front.call('who')).map((row) => row.agent),
        ['a:lead', 'a:w'],
      )
    })
  },
})

const TASK_SCENARIOS = {
  'a task': {
    async play(front, box, t) {
      const { id, task, date } = await front.call('send', {
        ...TASK,
        due: '2h',
      })
      await t.test('is pending, and due a span after it was sent', () => {
        assert.equal(task.state, 'pending')
        assert.equal(Date.parse(task.due) - Date.parse(date), 7_200_000)
      })
      await t.test('is started by a read, which suggests no ack', async () => {
        const page = await front.call('read', W)
        assert.deepEqual(page.messages[0].task, { ...task, state: 'started' })
        assert.equal(page.openTasks, 1)
        assertNext(front, page, [['watch', W]])
      })
      await t.test('is passed over when all mail is acknowledged', async () => {
        assertHas(await front.call('ack', { ...W, all: true }), {
          ids: [],
          openTasks: 1,
        })
        const { messages } = await front.call('read', { ...W, unacked: true })
        assert.deepEqual(ids(messages), [id])
      })
      await t.test('brings a warning on a plain reply', async () => {
        const { warnings } = await front.call('send', {
          from: 'a:w',
          replyTo: id,
          body: 'On it',
        })
        assert.equal(warnings[0], `Task ${id} stays open until you finish it.`)
      })
      await t.test('stays open through that reply and an ack', async () => {
        await front.call('ack', { ...W, ids: [id] })
        assert.deepEqual(await front.call('tasks', { to: 'a:w' }), [
          {
            id,
            from: 'a:lead',
            to: 'a:w',
            subject: 's',
            date,
            state: 'started',
            due: task.due,
            agentState: 'unknown',
          },
        ])
        assertHas((await front.call('who'))[1], { agent: 'a:w', tasks: 1 })
      })

      const result = {
        ...W,
        id,
        body: 'Passed',
        refs: [box.write('report.md', '')],
      }
      const finished = await front.call('finish', result)
      await t.test(
        'is done by finish, and a repeat gives the same answer',
        async () => {
          assert.deepEqual(finished, {
            id,
            state: 'done',
            reply: finished.reply,
          })
          assert.deepEqual(await front.call('finish', result), {
            ...finished,
            duplicate: true,
          })
        },
      )
      await t.test('has an outcome that cannot be cancelled', async () => {
        assert.match(
          await refusalText(front, 'cancel', { ...W, id: finished.reply }),
          /gives the outcome of task/,
        )
      })
      await t.test(
        'keeps its outcome against a different one, with a warning',
        async () => {
          const changed = await front.call('finish', {
            ...W,
            id,
            fail: true,
            body: 'No',
          })
          assert.equal(changed.state, 'done')
          assert.equal(changed.warnings.length, 1)
        },
      )
      await t.test('gives its sender one reply with the outcome', async () => {
        const [onIt, outcome, ...rest] = await unread(front, LEAD)
        assert.equal(onIt.outcome, undefined)
        assertHas(outcome, {
          id: finished.reply,
          outcome: 'done',
          body: 'Passed',
          refs: result.refs,
          replyTo: id,
        })
        assert.deepEqual(rest, [])
      })
      await t.test('is no longer listed or counted as open', async () => {
        assert.deepEqual(await front.call('tasks'), [])
        assert.deepEqual(await states(front), ['done'])
        assert.equal((await front.call('read', W)).openTasks, undefined)
      })
    },
  },

  'cancelling a task': cancelling(TASK, {
    finishError: /was cancelled by a:lead/,
    taskStates: ['cancelled', 'cancelled'],
  }),

  'cancelling a message': cancelling(NOTE, {
    finishError: /not a task/,
    taskStates: [],
  }),

  'reassigning a task': {
    async play(front, box, t) {
      const refs = [box.write('spec.md', '')]
      const { id } = await front.call('send', {
        ...TASK,
        body: 'b',
        refs,
        priority: 'urgent',
      })
      await unread(front, W)
      const toAnyone = { ...LEAD, id, to: 'a:*', any: true }
      await t.test('is refused if only its recipient is free', async () => {
        assert.match(
          await refusalText(front, 'reassign', toAnyone),
          /^Nobody is free.*a:w is the one that had it/,
        )
        assert.deepEqual(await states(front), ['started'])
      })

      await front.call('join', { agent: 'a:x' })
      const moved = await front.call('reassign', toAnyone)
      await t.test('gives a new task to whoever else is free', () => {
        assertHas(moved, { to: 'a:x', task: { state: 'pending' } })
      })
      await t.test('again to the same agent is a duplicate', async () => {
        assertHas(await front.call('reassign', { ...LEAD, id, to: 'a:x' }), {
          id: moved.id,
          duplicate: true,
        })
      })
      await t.test(
        'again to another is refused, and names the new task',
        async () => {
          assert.match(
            await refusalText(front, 'reassign', { ...LEAD, id, to: 'a:y' }),
            new RegExp(moved.id),
          )
        },
      )
      await t.test('keeps its thread, body, refs and priority', async () => {
        const [message] = await unread(front, { agent: 'a:x' })
        assertHas(message, {
          id: moved.id,
          body: 'b',
          refs,
          priority: 'urgent',
          replyTo: id,
        })
      })
      await t.test(
        'cancels the first task, and tells its recipient',
        async () => {
          assertHas((await unread(front, W))[0], { notice: 'cancelled' })
          assert.deepEqual(await states(front), ['started', 'cancelled'])
        },
      )

      const third = await front.call('reassign', {
        ...LEAD,
        id: moved.id,
        to: 'a:y',
      })
      await t.test(
        'that has moved twice is refused, and names the latest',
        async () => {
          assert.match(
            await refusalText(front, 'reassign', { ...LEAD, id, to: 'a:x' }),
            new RegExp(third.id),
          )
        },
      )
      await t.test('that a successor has done brings a warning', async () => {
        await front.call('finish', { agent: 'a:y', id: third.id })
        const { warnings } = await front.call('reassign', {
          ...LEAD,
          id,
          to: 'a:x',
        })
        assert.match(warnings[0], /^a:y has already done this task/)
      })
    },
  },

  'a late task whose recipient retires': {
    async play(front, box, t) {
      await front.call('join', { agent: 'a:x' })
      const { id, warnings } = await front.call('send', {
        ...TASK,
        due: '2020-01-01T00:00:00Z',
      })
      const retired = box.run(['retire', 'a:w'])
      const notices = await unread(front, LEAD)
      await t.test('is sent with a warning', () => {
        assert.match(warnings[0], /late already/)
      })
      await t.test('is counted in what the recipient leaves', () => {
        assert.equal(retired.tasks, 1)
      })
      await t.test('brings one notice for each cause', async () => {
        assert.deepEqual(
          notices.map(({ notice, replyTo }) => ({ notice, replyTo })),
          [
            { notice: 'late', replyTo: id },
            { notice: 'gone', replyTo: id },
          ],
        )
        assert.deepEqual(await unread(front, LEAD), [])
      })
      await t.test('is listed with both causes', async () => {
        assertHas((await front.call('tasks'))[0], {
          late: true,
          agentState: 'retired',
        })
      })
      await t.test("is reassigned by the notice's command", async () => {
        const [, command] = /free: `([^`]+)`/.exec(notices[1].body)
        if (command.startsWith('mail_')) {
          await front.call(...front.parseStep(command))
        } else {
          box.run(command.replaceAll(/['"]/g, '').split(' ').slice(1))
        }
        assertHas((await front.call('tasks'))[0], { to: 'a:x' })
      })
    },
  },

  'an fyi ends no watch, but comes with the mail that does': {
    async play(front) {
      const watch = () => front.call('watch', { ...W, once: true })
      await front.call('send', { ...NOTE, priority: 'fyi' })
      assertHas(await watch(), { timeout: true })
      for (const priority of ['normal', 'urgent'])
        await front.call('send', { ...NOTE, priority })
      assert.equal((await watch()).messages.length, 3)
    },
  },

  'urgent mail is read first, and the rest in order': {
    async play(front) {
      for (const priority of ['fyi', 'normal', 'URGENT'])
        await front.call('send', { ...NOTE, subject: priority, priority })
      const { messages } = await front.call('read', { ...W, limit: 1 })
      assert.deepEqual(subjects(messages), ['URGENT'])
      assert.deepEqual(
        (await unread(front, W)).map((message) => message.priority),
        ['fyi', undefined],
      )
    },
  },

  'a task to a list': {
    async play(front, box, t) {
      const { messages: sent } = await front.call('sendMany', {
        ...TASK,
        to: 'a:w,a:x,a:y',
      })
      const threadLength = async () =>
        (await front.call('thread', { ...LEAD, thread: sent[2].id })).messages
          .length
      await t.test('names the other recipients', async () => {
        assertHas((await unread(front, W))[0], { alsoTo: ['a:x', 'a:y'] })
      })
      await t.test('gives each a task and a thread of its own', async () => {
        assert.deepEqual(await states(front), ['pending', 'pending', 'started'])
        assert.equal(await threadLength(), 1)
      })
      await t.test('has its threads joined by a reply to all', async () => {
        const { messages: replies } = await front.call('sendMany', {
          from: 'a:w',
          replyTo: sent[0].id,
          replyAll: true,
          body: 'b',
        })
        assert.deepEqual(
          replies.map((reply) => reply.to),
          ['a:lead', 'a:x', 'a:y'],
        )
        assert.equal(await threadLength(), 6)
      })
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

  'a mistake with a task': {
    async play(front, box, t) {
      const { id } = await front.call('send', TASK)
      await t.test('is refused with the options that would fix it', () =>
        assertNames(front, [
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
        ]),
      )
      await t.test('only its recipient may finish it', async () => {
        assert.match(
          await refusalText(front, 'finish', { ...LEAD, id }),
          /not a recipient/,
        )
      })
      await t.test(
        'a reason that is too long is refused with its length',
        async () => {
          assert.match(
            await refusalText(front, 'cancel', {
              ...LEAD,
              id,
              reason: 'x'.repeat(501),
            }),
            /501/,
          )
        },
      )
      await t.test('no sender can forge a notice', () =>
        front.refusal('send', { ...NOTE, notice: 'done' }),
      )
      await t.test('leaves the task as it was', async () => {
        assert.deepEqual(await states(front), ['pending'])
      })
    },
  },

  'a task that has failed cannot be cancelled': {
    async play(front) {
      const { id } = await front.call('send', TASK)
      await front.call('finish', { ...W, id, fail: true, body: 'No branch' })
      assert.match(
        await refusalText(front, 'cancel', { ...LEAD, id }),
        /has already failed/,
      )
    },
  },

  'an open task cannot be archived': {
    needs: ['archive'],
    async play(front) {
      const { id } = await front.call('send', TASK)
      assert.match(
        await refusalText(front, 'archive', { ...W, ids: [id] }),
        /open task.*finish/,
      )
    },
  },

  'a task that is delivered': {
    needs: ['claim', 'release', 'retry', 'complete'],
    async play(front, box, t) {
      const { id } = await front.call('send', TASK)
      await t.test(
        'fails with its delivery, and the sender gets a notice',
        async () => {
          await front.call('release', {
            token: await claimToken(front),
            fail: true,
            reason: 'No branch',
          })
          assert.deepEqual(await states(front), ['failed'])
          assert.deepEqual(await noticesToLead(front), ['failed'])
        },
      )
      await t.test('is opened again by retry', async () => {
        await front.call('retry', { ...W, ids: [id] })
        assert.deepEqual(await states(front), ['started'])
      })
      await t.test(
        'is done with its delivery, and the sender gets a notice',
        async () => {
          await front.call('complete', { token: await claimToken(front) })
          assert.deepEqual(await states(front), ['done'])
          assert.deepEqual(await noticesToLead(front), ['done'])
        },
      )
    },
  },

  "a delivery's reply carries a task's outcome, and is never an fyi": {
    needs: ['claim', 'completeWithReply'],
    async play(front) {
      await front.call('send', TASK)
      await front.call('completeWithReply', {
        complete: await claimToken(front),
        body: 'Passed',
        priority: 'fyi',
      })
      const [reply, ...rest] = await unread(front, LEAD)
      assertHas(reply, { outcome: 'done', priority: undefined })
      assert.deepEqual(rest, [])
    },
  },

  'the delivery of a cancelled task cannot be completed': {
    needs: ['claim', 'complete'],
    async play(front) {
      const { id } = await front.call('send', TASK)
      const token = await claimToken(front)
      await front.call('cancel', { ...LEAD, id })
      assert.match(
        await refusalText(front, 'complete', { token }),
        /its sender cancelled it/,
      )
      await front.call('ack', { ...W, ids: ids(await unread(front, W)) })
    },
  },

  'a failed task that has been reassigned cannot be retried': {
    needs: ['claim', 'release', 'retry'],
    async play(front) {
      const { id } = await front.call('send', TASK)
      await front.call('release', {
        token: await claimToken(front),
        fail: true,
      })
      await front.call('reassign', { ...LEAD, id, to: 'a:x' })
      await front.refusal('retry', { ...W, ids: [id] })
      assert.deepEqual(await states(front), ['pending', 'failed'])
    },
  },
}

module.exports = { TASK_SCENARIOS }
