'use strict'
// Connected machines that use an address for the first time at the same moment.

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { range } = require('../support.js')
const { fleet, settled } = require('./support.js')

const COMMANDS = [
  ['claim'],
  ['claim', '--wait'],
  ['read'],
  ['watch'],
  ['watch', '--once'],
]

test('of connected machines that first use an address together, one gets its task', async (t) => {
  const [, ...machines] = await fleet(t, ['a', 'b', 'c'])
  for (const [at, [command, ...flags]] of COMMANDS.entries()) {
    await t.test([command, ...flags].join(' '), async () => {
      for (const round of range(5)) {
        const agent = `app:w${at}-${round}`
        const id = machines[0].send('task', '--task', '--to', agent)
        await settled(...machines)
        const ends = await Promise.all(
          machines.map((machine) =>
            machine.start([command, agent, ...flags]).done(),
          ),
        )
        const losers = ends.filter(({ stdout }) => !stdout.includes(id))
        assert.equal(losers.length, 2)
        for (const { stderr } of losers)
          assert.match(stderr, new RegExp(`relay home ${agent}`))
      }
    })
  }
})

test('a first use goes ahead although its relay has just been killed', async (t) => {
  const [, a] = await fleet(t, ['a', 'b'])
  const id = a.send('task', '--task')
  await a.down()
  assert.equal(a.run(['claim', 'app:worker']).delivery.message.id, id)
})

test('a first use that waits for no mail still waits for its bid', async (t) => {
  const [, a, b] = await fleet(t, ['a', 'b'])
  await b.has(a.send('task', '--task'))
  const drain = ['consume', 'app:worker', '--drain', '--', 'true']
  assert.equal(b.run(drain).completed, 1)
})
