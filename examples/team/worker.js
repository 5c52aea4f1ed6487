'use strict'
// node worker.js ADDRESS [--crash]
// Counts the words of a chapter, or adds up the counts of the tasks that its own has waited for.

const fs = require('node:fs')
const { Mailbox } = require('agent-mail')

/** @import { Handler, Message } from 'agent-mail' */

const [me, flag] = process.argv.slice(2)
const mail = new Mailbox()

/**
 * Writes the total, and finishes the task if its check passes.
 * @param {Message} task
 * @param {number[]} counts
 */
async function submit(task, counts) {
  const total = counts.reduce((sum, count) => sum + count)
  fs.writeFileSync('total.txt', `${total}`)
  // This runs whatever command the task's sender has chosen, so it suits only a sender that you trust.
  await mail.finish(me, task.id, {
    body: `${total} words in all`,
    check: task.task?.check ?? '',
  })
}

/** @param {Message} task */
async function addUp(task) {
  const counts = (task.after ?? []).map(({ reply }) =>
    parseInt(mail.show(reply ?? '').body),
  )
  try {
    console.log(`${me} forgets a chapter, and tries to finish.`)
    await submit(task, counts.slice(1))
  } catch {
    console.log(
      `${me} is refused, and the task is still ${mail.show(task.id).task?.state}. It adds up all of them.`,
    )
    await submit(task, counts)
  }
}

/** @type {Handler} */
function work(task) {
  console.log(`${me} starts "${task.subject}".`)
  if (flag === '--crash') {
    console.log(`${me} crashes, and tells nobody.`)
    process.kill(process.pid, 'SIGKILL')
  }
  if (task.after) return addUp(task)
  // Returning marks the task done and sends the reply, in one transaction.
  return { reply: { body: `${task.body.split(' ').length} words` } }
}

mail.send({ from: me, to: 'book:lead', subject: 'Ready' })
// A worker counts as working until its lease runs out, so a short lease shows a crash sooner.
void mail.consume(me, work, { leaseMs: 1000 })
