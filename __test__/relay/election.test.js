'use strict'
// Commands and relays that meet a cluster without a leader. A real election cannot be put at a chosen step, so a proxy makes a
// lone server seem a cluster, and spoils its answers. These tests mostly wait, so they run at once.

const assert = require('node:assert/strict')
const { once } = require('node:events')
const net = require('node:net')
const { test } = require('node:test')
const { Scratch } = require('../support.js')
const { Machine, Server } = require('./support.js')

const NO_LEADER = 10_008
const NOT_FOR_ACCOUNT = 10_039
const NO_RESPONDERS = 'NATS/1.0 503\r\n\r\n'

function refusing(err_code) {
  const answer = JSON.stringify({ error: { code: 503, err_code } })
  return (client, to) =>
    client.write(`MSG ${to} ${answer.length}\r\n${answer}\r\n`)
}

/** What a client may get in place of an answer. `to` is the answer's subject and subscription. */
const FAULTS = {
  refuses: refusing(NO_LEADER),
  'says nothing': () => {},
  'loses the node': (client) => client.destroy(),
}

const noResponders = (client, to) =>
  client.write(
    `HMSG ${to} ${NO_RESPONDERS.length} ${NO_RESPONDERS.length}\r\n${NO_RESPONDERS}\r\n`,
  )

/** Each step of `join`, as a pattern for all the answers up to its own. */
const STEPS = {
  'opening the stream': /stream_info_response/,
  'reading the members': /stream_msg_get_response/,
  'storing the request': /^\{"stream":/m,
  'reading the verdict': /^\{"stream":[^]*stream_msg_get_response/m,
}

/** The lines that a server sends, each with its payload if it has one. */
async function* framesOf(socket) {
  let rest = ''
  for await (const chunk of socket.setEncoding('latin1')) {
    rest += chunk
    for (let end; (end = rest.indexOf('\r\n')) >= 0;) {
      const line = rest.slice(0, end)
      const size = /^H?MSG .* (\d+)$/.exec(line)?.[1]
      const length = end + 2 + (size ? Number(size) + 2 : 0)
      if (rest.length < length) break
      yield { line, payload: rest.slice(end + 2, length) }
      rest = rest.slice(length)
    }
  }
}

/** From `step` on, `fault` takes the place of the server's next `times` answers. */
async function seemingCluster(t, server, { step, fault, times }) {
  const proxy = { connections: 0, spoiled: 0 }
  let answers = ''
  async function carry(far, client) {
    for await (const { line, payload } of framesOf(far)) {
      answers += payload
      if (payload && step.test(answers) && proxy.spoiled < times) {
        proxy.spoiled++
        fault(client, line.split(' ').slice(1, 3).join(' '))
      } else {
        const shown = line.replace(/^INFO \{/, '$&"cluster":"mail",')
        client.write(`${shown}\r\n${payload}`, 'latin1')
      }
    }
  }
  const listener = net.createServer((client) => {
    proxy.connections++
    const far = net.connect(server.port, '127.0.0.1')
    client.on('error', () => {}).on('close', () => far.destroy())
    client.pipe(far)
    carry(far, client).catch(() => client.destroy())
  })
  await once(listener.listen(0, '127.0.0.1'), 'listening')
  t.after(() => listener.close())
  proxy.url = `nats://127.0.0.1:${listener.address().port}`
  return proxy
}

test('relay join, in an election', { concurrency: true }, async (suite) => {
  const server = await Server.start(suite)
  const member = new Machine(suite, 'member', server.url)
  await member.up()
  let joiners = 0

  /** Nothing here may block, since the proxies run on this thread. */
  async function join(t, spoiling) {
    const name = `joiner${joiners++}`
    const proxy = await seemingCluster(t, server, spoiling)
    const { invite } = await member.start(['relay', 'invite']).answer()
    const args = ['relay', 'join', invite, '--name', name, '--url', proxy.url]
    return { name, proxy, ...(await new Scratch(t).start(args).done()) }
  }

  const waits = (what, when, fault) =>
    suite.test(`waits for a cluster that ${what} on ${when}`, async (t) => {
      const { name, proxy, status, stderr } = await join(t, {
        step: STEPS[when],
        fault,
        times: 1,
      })
      assert.deepEqual([status, proxy.spoiled], [0, 1], stderr)
      await member.reports(({ machines }) =>
        machines.some((machine) => machine.name === name),
      )
    })

  const fails = (title, fault, check) =>
    suite.test(title, async (t) => {
      const step = STEPS['opening the stream']
      const end = await join(t, { step, fault, times: Infinity })
      assert.equal(end.status, 1)
      check(end)
    })

  await Promise.all([
    ...Object.entries(FAULTS).flatMap(([what, fault]) =>
      Object.keys(STEPS).map((when) => waits(what, when, fault)),
    ),
    waits('has no responder', 'storing the request', noResponders),
    ...['refuses', 'says nothing'].map((what) =>
      fails(
        `gives up on a cluster that always ${what}, and says what it needs`,
        FAULTS[what],
        ({ stderr }) => assert.match(stderr, /more than half of its nodes/),
      ),
    ),
    fails(
      'does not ask again after a refusal that no election would end',
      refusing(NOT_FOR_ACCOUNT),
      ({ proxy, stderr }) => {
        assert.match(stderr, /jetstream: enabled/)
        assert.equal(proxy.connections, 1)
      },
    ),
  ])
})

test('a relay waits for its new consumer to get a leader', async (t) => {
  const proxy = await seemingCluster(t, await Server.start(t), {
    step: /consumer_create_response/,
    fault: FAULTS['says nothing'],
    times: 1,
  })
  const machine = new Machine(t, 'a', proxy.url)
  await machine.up()
  assert.equal(proxy.spoiled, 1)
  assert.doesNotMatch((await machine.log()).stderr, /Not connected/)
})

test('a cluster that cannot hold three replicas gets one, and a warning', async (t) => {
  const server = await Server.start(t)
  const proxy = await seemingCluster(t, server, { step: /^/, times: 0 })
  const machine = new Machine(t, 'a', proxy.url)
  await machine.up()
  assert.match((await machine.log()).stderr, /has 1 of 3 replicas/)
})
