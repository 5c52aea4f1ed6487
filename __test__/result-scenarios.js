'use strict'
// Scenarios of work, checks and `outcome`, which every front end must play alike.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { commandOf } = require('./front-ends.js')
const { repository } = require('./repository-support.js')
const { IS_WINDOWS, NOT_WINE, assertHas } = require('./support.js')

const TASK = { from: 'a:lead', to: 'a:w', subject: 's', task: true }
const LEAD = { agent: 'a:lead' }
const W = { agent: 'a:w' }
/** It counts its runs in the file `runs`, and passes if the file `ok` exists. */
const WORDS = [
  'node',
  '-e',
  "fs.appendFileSync('runs', 'x'); process.exit(+!fs.existsSync('ok'))",
]
const CHECKED = { ...TASK, check: commandOf(WORDS) }

const unread = async (front, agent) =>
  (await front.call('read', agent)).messages
const stateOf = async (front, id) =>
  (await front.call('show', { id })).task.state
const refusalText = async (front, operation, given) =>
  (await front.refusal(operation, given)).message
function runs(box) {
  const file = path.join(box.home, 'runs')
  return fs.existsSync(file) ? fs.statSync(file).size : 0
}

const RESULT_SCENARIOS = {
  'finish in a working tree tells the sender where the code stands': {
    async play(front, box, t) {
      if (NOT_WINE.skip) return t.skip()
      // The API runs in this process, and makes its temporary git folder there.
      process.env.XDG_CONFIG_HOME = path.join(box.home, '.config')
      t.after(() => delete process.env.XDG_CONFIG_HOME)
      box.write('.gitignore', '/*\n!/kept\n!/new\n')
      const work = repository(box, '.')
      const finish = async (options) => {
        const { id } = await front.call('send', TASK)
        const answer = await front.call('finish', { ...W, id, ...options })
        return { ...answer, work: (await unread(front, LEAD))[0].work }
      }
      assertHas(await finish({}), { work, warnings: undefined })
      box.write('new', '')
      const failed = await finish({ fail: true, body: 'No' })
      assert.deepEqual(failed.work, { ...work, dirty: 1 })
      assert.match(failed.warnings[0], /lacks 1 changed or untracked path\./)
    },
  },

  'a check that needs a shell, or a task, is refused': {
    async play(front) {
      assert.match(
        await refusalText(front, 'send', { ...TASK, check: 'a && b' }),
        /"&" needs one.*: sh -c 'a && b'$/,
      )
      const { task: _, ...plain } = CHECKED
      assert.ok(
        (await refusalText(front, 'send', plain)).startsWith(
          `${front.spell('check')} works only with ${front.spell('task')}`,
        ),
      )
    },
  },

  'a check is part of what a key identifies': {
    async play(front) {
      const keyed = { ...CHECKED, key: 'k' }
      await front.call('send', keyed)
      assertHas(await front.call('send', keyed), { duplicate: true })
      await front.refusal('send', { ...keyed, check: 'true' })
    },
  },

  'the call that resends a long task keeps its check': {
    async play(front) {
      const long = { ...TASK, check: 'make', body: 'x'.repeat(2001) }
      assert.match(await refusalText(front, 'send', long), /check\W+make/)
    },
  },

  'a reassigned task keeps its check': {
    async play(front) {
      const { id } = await front.call('send', CHECKED)
      await front.call('reassign', { ...LEAD, id, to: 'a:x' })
      const [{ task }] = await unread(front, { agent: 'a:x' })
      assert.equal(task.check, CHECKED.check)
    },
  },

  'a plain finish of a checked task is refused with a command that works': {
    async play(front, box) {
      const { id } = await front.call('send', CHECKED)
      box.write('ok', '')
      const text = await refusalText(front, 'finish', { ...W, id })
      assert.deepEqual([await stateOf(front, id), runs(box)], ['pending', 0])
      if (IS_WINDOWS) return
      box.shell(text.replace(/.*: agent-mail /, '"$0" '))
      assert.equal(await stateOf(front, id), 'done')
    },
  },

  'a checked task can fail without its check': {
    async play(front) {
      const { id } = await front.call('send', CHECKED)
      await front.call('finish', { ...W, id, fail: true, body: 'No' })
      const [reply] = await unread(front, LEAD)
      assertHas(reply, { outcome: 'failed', checked: undefined })
    },
  },

  'completing the delivery of a checked task is refused': {
    needs: ['claim', 'complete', 'completeWithReply'],
    async play(front) {
      const { id } = await front.call('send', CHECKED)
      const { token } = (await front.call('claim', W)).delivery
      for (const [operation, given] of [
        ['complete', { token }],
        ['completeWithReply', { complete: token, body: 'Done' }],
        ['completeWithReply', { complete: token, to: 'a:x' }],
      ])
        assert.match(
          await refusalText(front, operation, given),
          /agent-mail finish .* -- node /,
        )
      assert.equal(await stateOf(front, id), 'started')
      assert.deepEqual(await unread(front, LEAD), [])
    },
  },

  'finish runs the check': {
    needs: ['finishByCheck'],
    async play(front, box, t) {
      const { id } = await front.call('send', CHECKED)
      const call = { ...W, id, words: WORDS }
      const refused = (given) =>
        refusalText(front, 'finishByCheck', { ...call, ...given })
      await t.test('only once all else is valid', async () => {
        const unchecked = await front.call('send', TASK)
        for (const [given, problem] of [
          [{ words: [...WORDS, 'more'] }, /not the task's check/],
          [{ id: unchecked.id }, /has no check/],
          [{ agent: 'a:x' }, /a:x/],
          [{ body: 'x'.repeat(2001) }, /2001/],
          [{ refs: ['missing'] }, /missing/],
        ])
          assert.match(await refused(given), problem)
        assert.equal(runs(box), 0)
      })
      await t.test('and leaves the task open if it fails', async () => {
        assert.match(await refused({}), /failed \(exit \w+: 1\).* still open/)
        assert.deepEqual([await stateOf(front, id), runs(box)], ['pending', 1])
      })
      await t.test('and finishes the task if it passes', async () => {
        box.write('ok', '')
        assertHas(await front.call('finishByCheck', call), { state: 'done' })
        const [{ checked }] = await unread(front, LEAD)
        assert.deepEqual(checked, { command: CHECKED.check })
      })
      await t.test('but not in a repeat', async () => {
        assertHas(await front.call('finishByCheck', call), { duplicate: true })
        assert.equal(runs(box), 2)
      })
      await t.test('nor to fail', async () => {
        const other = await front.call('send', CHECKED)
        const failure = { ...call, id: other.id, fail: true, body: 'No' }
        const { state } = await front.call('finishByCheck', failure)
        assert.deepEqual([state, runs(box)], ['failed', 2])
      })
    },
  },

  'a check that cannot start leaves the task open': {
    needs: ['finishByCheck'],
    async play(front) {
      const words = ['./no-such-program']
      const { id } = await front.call('send', { ...TASK, check: words[0] })
      assert.match(
        await refusalText(front, 'finishByCheck', { ...W, id, words }),
        /could not start .* still open/,
      )
    },
  },

  'outcome follows a task through reassignments': {
    needs: ['outcome'],
    async play(front, _, t) {
      const { id } = await front.call('send', TASK)
      await front
        .call('reassign', { ...LEAD, id, to: 'a:x' })
        .then((second) =>
          front.call('reassign', { ...LEAD, id: second.id, to: 'a:y' }),
        )
      const [last] = await front.call('tasks')
      const start = { id: id.slice(0, 8) }
      await t.test('to a timeout', async () =>
        assertHas(
          await front.call('outcome', { ...start, timeoutMinutes: 0 }),
          {
            id: last.id,
            state: 'pending',
            reply: null,
            timeout: true,
          },
        ),
      )
      await t.test('to its outcome, which it marks read', async () => {
        await front.call('finish', { agent: 'a:y', id: last.id, body: 'Done' })
        const answer = await front.call('outcome', start)
        assertHas(answer, { id: last.id, state: 'done', timeout: false })
        assert.equal(answer.reply.body, 'Done')
        assert.deepEqual(await unread(front, LEAD), [])
      })
    },
  },

  'outcome ends on a cancellation': {
    needs: ['outcome'],
    async play(front) {
      const { id } = await front.call('send', TASK)
      await front.call('cancel', { ...LEAD, id })
      assertHas(await front.call('outcome', { id }), {
        state: 'cancelled',
        reply: null,
        timeout: false,
      })
    },
  },

  'outcome refuses what is no task': {
    needs: ['outcome'],
    async play(front) {
      const { task: _, ...plain } = TASK
      const { id } = await front.call('send', plain)
      assert.match(await refusalText(front, 'outcome', { id }), /not a task/)
      assert.match(
        await refusalText(front, 'outcome', { id: crypto.randomUUID() }),
        /not found/,
      )
    },
  },
}

module.exports = { RESULT_SCENARIOS }
