// A plugin that feeds an agent's mail to its host, one message at a time. A message is completed only
// once the host has taken it, so a crash in between presents it again.
// It uses the mailbox that AGENT_MAIL_DB names, or else the default one.
// To run it: npx tsc --ignoreConfig --module node20 --types node examples/plugin.cts && node examples/plugin.cjs

import agentMail = require('agent-mail')

interface Host {
  prompt(text: string): Promise<void>
}

/** Returns a function that stops the plugin. */
function startPlugin(host: Host, agent: string): () => Promise<void> {
  const mail = new agentMail.Mailbox()

  async function drain(): Promise<void> {
    // A fixed consumer name lets a restarted plugin resume its message at once.
    for (
      let delivery;
      (delivery = mail.deliverNext(agent, { consumer: 'plugin' }));
    ) {
      await host.prompt(
        `Mail from ${delivery.message.from}: ${delivery.message.subject}`,
      )
      mail.completeDelivery(delivery.token)
    }
  }

  const stop = new AbortController()
  // Listen before draining, so that nothing arrives unnoticed between the two.
  const arrivals = mail.listen(agent, { since: 'now', signal: stop.signal })
  const running = (async () => {
    await drain()
    for await (const _ of arrivals) await drain()
  })()

  return async () => {
    stop.abort()
    await running.finally(() => mail.close())
  }
}

const sender = new agentMail.Mailbox()
sender.send({
  from: 'example:lead',
  to: 'example:plugin',
  subject: 'Sent before the start',
})

const stopPlugin = startPlugin(
  {
    async prompt(text) {
      console.log(text)
      if (text.endsWith('while running')) void stopPlugin()
    },
  },
  'example:plugin',
)

sender.send({
  from: 'example:lead',
  to: 'example:plugin',
  subject: 'Sent while running',
})
sender.close()
