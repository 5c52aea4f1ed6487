'use strict'
// Machines that join by invitation, and a view of all that the server holds and passes on.

const path = require('node:path')
const { Scratch, until } = require('../support.js')
const { Machine, Server, peer } = require('./support.js')

/** A machine with no relay yet. */
function newcomer(t, name) {
  const machine = Reflect.construct(Scratch, [t], Machine)
  machine.name = name
  machine.path = machine.env.AGENT_MAIL_DB = path.join(
    machine.home,
    'mail/mail.db',
  )
  return machine
}

const invite = (inviter, ...flags) =>
  inviter.run(['relay', 'invite', ...flags]).invite
const joining = (machine, ...flags) => [
  'relay',
  'join',
  '-',
  '--name',
  machine.name,
  ...flags,
]

function join(t, name, inviter, ...flags) {
  const machine = newcomer(t, name)
  machine.key = machine.run(joining(machine, ...flags), {
    input: invite(inviter),
  }).public_key
  return machine
}

const trusted = (machine) => Object.keys(machine.report().trusted).join()
const trusts = (machine, names) => until(() => trusted(machine) === names)

/** Running machines, each invited by the one before it. `flags` are the first one's. */
async function chain(t, names, ...flags) {
  const server = await Server.start(t)
  const machines = [new Machine(t, names[0], server.url, ...flags)]
  for (const name of names.slice(1))
    machines.push(join(t, name, machines.at(-1)))
  for (const machine of machines) await machine.up()
  for (const machine of machines)
    await trusts(machine, names.filter((name) => name !== machine.name).join())
  return [server, ...machines]
}

/** Records the subject and the payload of all that machines publish, as the server sees them. */
async function tap(server) {
  const connection = await peer('@nats-io/transport-node').connect({
    servers: server.url,
  })
  server.onEnd(() => connection.close())
  const seen = []
  connection.subscribe('>', {
    callback: (_, { subject, data }) =>
      seen.push({ subject, text: Buffer.from(data).toString('latin1') }),
  })
  await connection.flush()
  return seen
}

const content = (text) => JSON.parse(text.split('\n')[1])
const warnings = (machine) => (machine.report().warnings ?? []).join('\n')

module.exports = {
  chain,
  content,
  invite,
  join,
  joining,
  newcomer,
  tap,
  trusted,
  trusts,
  warnings,
}
