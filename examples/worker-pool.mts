// Four handlers share one address. One task fails once and comes back; each is answered once.
// It uses the mailbox that AGENT_MAIL_DB names, or else the default one.
// To run it: npx tsc --ignoreConfig --module node20 --types node examples/worker-pool.mts && node examples/worker-pool.mjs

import { setTimeout as sleep } from 'node:timers/promises'
import { Mailbox, type Handler } from 'agent-mail'

using mail = new Mailbox()
const stop = new AbortController()

const countWords: Handler = async (task, { presentation }) => {
  await sleep(10)
  if (task.subject === 'Chapter 3' && presentation === 1)
    throw new Error('a passing fault')
  return { reply: { body: `${task.body.split(' ').length} words` } }
}

const pool = mail.consume('example:counter', countWords, {
  concurrency: 4,
  signal: stop.signal,
  onError: (error, task) =>
    console.log(`${task.subject} will be tried again after ${error}`),
})

const answers = await Promise.all(
  [1, 2, 3, 4, 5, 6].map((n) =>
    mail.ask({
      from: 'example:lead',
      to: 'example:counter',
      subject: `Chapter ${n}`,
      body: 'word '.repeat(n).trim(),
    }),
  ),
)
for (const { reply } of answers)
  console.log(`${reply?.subject}: ${reply?.body}`)

stop.abort()
await pool
