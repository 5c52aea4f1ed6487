'use strict'
// node lead.js WORKER WORKER WORKER
// Gives all the tasks of its plan at once, then sleeps until there is mail: a result, or the mailbox's notice that a task has stalled.

const { Mailbox } = require('agent-mail')

const ME = 'book:lead'
const CHAPTERS = [
  'The ship left at dawn',
  'A storm broke the mast on the third night',
  'They rowed home',
]
const workers = process.argv.slice(2)
const mail = new Mailbox()

/** Yields each message as it comes. `watch` sleeps until there is one. */
async function* inbox() {
  for (;;) {
    const { timeout } = await mail.watch(ME, { timeoutMs: 120_000 })
    if (timeout) throw new Error('No mail came for two minutes.')
    yield* mail.read(ME, { ack: true, limit: 1 }).messages
  }
}

function assign() {
  const counts = CHAPTERS.map((body, at) => {
    const { id, to, subject } = mail.send({
      from: ME,
      to: workers[at],
      subject: `Count chapter ${at + 1}`,
      body,
      task: true,
      due: '3s',
    })
    console.log(`${ME} gives "${subject}" to ${to}, due in 3 seconds.`)
    return id
  })
  const { subject, task } = mail.send({
    from: ME,
    to: 'book:*',
    any: true,
    subject: 'Write the total',
    task: true,
    after: counts,
    check: `node check-total.js ${CHAPTERS.join(' ').split(' ').length}`,
  })
  console.log(
    `${ME} gives "${subject}", which is ${task?.state} for those three. Its check is: ${task?.check}`,
  )
}

/**
 * A `late` notice comes at the deadline. With no deadline, a `gone` notice would come a minute after the crash.
 * @param {import('agent-mail').Message} notice
 */
function rescue(notice) {
  console.log(
    `\n${ME} is woken by a "${notice.notice}" notice from ${notice.from}:\n  ${notice.body}\n`,
  )
  const task = mail.tasks({ from: ME }).find(({ id }) => id === notice.replyTo)
  // A worker that is only slow keeps its task.
  if (task?.agentState !== 'gone') return
  const { to } = mail.reassign(ME, task.id, { to: 'book:*', any: true })
  console.log(
    `${ME} reassigns "${task.subject}" to whoever is free, which is ${to}.`,
  )
}

async function main() {
  let ready = 0
  for await (const message of inbox()) {
    if (message.notice) {
      rescue(message)
    } else if (message.outcome === 'done') {
      console.log(`${ME} hears from ${message.from}: ${message.body}.`)
      if (message.checked) break
    } else if (message.subject === 'Ready' && ++ready === workers.length) {
      assign()
    }
  }
  console.log('\nEvery task has an outcome:')
  for (const { subject, to, state, checked } of mail
    .tasks({ from: ME, all: true })
    .toReversed())
    console.log(
      `  ${subject}  ${to.padEnd(9)}  ${state}${checked ? ', checked' : ''}`,
    )
}

void main().finally(() => mail.close())
