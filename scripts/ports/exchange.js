'use strict'
// node scripts/ports/exchange.js
// The addon's part of a smoke run: it waits for a request, which the executable sends, and replies.

const assert = require('node:assert/strict')
const { Mailbox } = require('../..')

const mail = new Mailbox()
mail.watch('smoke:addon', { timeoutMs: 300_000 }).then(({ messages }) => {
  assert.deepEqual(
    messages.map(({ subject }) => subject),
    ['ping é'],
  )
  mail.send({
    from: 'smoke:addon',
    replyTo: messages[0].id,
    body: `pong from ${process.arch}`,
  })
  mail.close()
})
