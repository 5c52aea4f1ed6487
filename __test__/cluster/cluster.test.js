'use strict'
// Real clusters. NATS sets no bound on its elections, so these tests run on a schedule, and not for each change.

const assert = require('node:assert/strict')
const { describe, test } = require('node:test')
const { range, until } = require('../support.js')
const {
  Machine,
  SERVERS,
  Server,
  freePort,
  joined,
  settled,
} = require('../relay/support.js')

const FORMING_MS = 10_000
const ELECTION_MS = 30_000
const MOST_STARTS = 6

async function startNodes(t, size, file) {
  const ports = await Promise.all(range(size).map(freePort))
  const routes = ports.map((port) => `"nats://127.0.0.1:${port}"`)
  const nodes = []
  for (const [at, port] of ports.entries()) {
    const config = `server_name: n${at}\ncluster { name: mail, listen: "127.0.0.1:${port}", routes: [${routes}] }`
    nodes.push(
      Object.assign(await Server.start(t, config, { file }), {
        name: `n${at}`,
      }),
    )
  }
  return nodes
}

/** Whether a stream can be put on every node. A relay that came before that would make do with one replica. */
function isFormed(nodes) {
  const probe = ({ streams }) =>
    streams
      .add({ name: 'PROBE', num_replicas: nodes.length })
      .then(() => streams.delete('PROBE'))
  return until(
    () => nodes[0].stream(probe).catch(() => false),
    FORMING_MS,
  ).catch(() => false)
}

/** NATS 2.10 sometimes leaves a node out of a new cluster and never adds it. Such a cluster is replaced before any relay starts. */
async function cluster(t, size, file) {
  for (let starts = 0; starts < MOST_STARTS; starts++) {
    const nodes = await startNodes(t, size, file)
    if (await isFormed(nodes))
      return { nodes, url: nodes.map((node) => node.url).join(',') }
    for (const node of nodes) await node.down()
  }
  assert.fail(`${file} formed no cluster of ${size} in ${MOST_STARTS} starts`)
}

const infoOf = (node) =>
  node.stream(({ streams }) => streams.info('AGENT_MAIL'))

/** Whether the cluster takes a write. Asking for its leader would not do, since a node may name one that it has lost. */
function hasQuorum(node) {
  const probe = ({ consumers }) =>
    consumers.add('AGENT_MAIL', {
      durable_name: 'probe',
      ack_policy: 'explicit',
    })
  return until(() => node.stream(probe).catch(() => false), ELECTION_MS).catch(
    () => false,
  )
}

describe('a cluster', { concurrency: true }, () => {
  for (const [version, file] of Object.entries(SERVERS)) {
    test(`mail crosses with one node of three lost, and waits with two lost (${version} server)`, async (t) => {
      const { nodes, url } = await cluster(t, 3, file)
      const [a, b] = await joined(t, { a: url, b: url })
      const arrives = (subject) =>
        b.reports(() => b.subjects().includes(subject))
      a.send('three')
      await arrives('three')
      const {
        config,
        cluster: { leader },
      } = await infoOf(nodes[0])
      assert.equal(config.num_replicas, 3)

      const [first, second] = nodes.toSorted(
        (one, other) => (other.name === leader) - (one.name === leader),
      )
      await first.down()
      a.send('two')
      await arrives('two')
      // An envelope can arrive although its confirmation was lost in the election. It is in the backlog until it is offered again.
      await a.reports((report) => report.backlog === 0)

      await second.down()
      a.send('one')
      const { error, backlog } = await a.reports((report) =>
        /JetStream/.test(report.error),
      )
      assert.match(error, /more than half of its nodes/)
      assert.equal(backlog, 1)
      await second.up()
      // Two nodes of NATS 2.10 sometimes elect no leader after a restart, and then no client is served until the third is back.
      if (!(await hasQuorum(second))) await first.up()
      await arrives('one')
      await settled(a, b)
      assert.deepEqual(
        [b.subjects(), b.report().missed],
        [['three', 'two', 'one'], undefined],
      )
      assert.doesNotMatch((await a.log()).stderr, /-js/)
    })

    test(`a machine joins as soon as the first relay has made the stream (${version} server)`, async (t) => {
      const { nodes, url } = await cluster(t, 3, file)
      const [a, b] = ['a', 'b'].map((name) => new Machine(t, name, url))
      const { invite } = a.run(['relay', 'invite'])
      a.start(['relay', 'run'])
      await nodes[0].stream(({ streams }) =>
        until(async () =>
          (await streams.names().next()).includes('AGENT_MAIL'),
        ),
      )
      const { trusted } = b.run(['relay', 'join', invite])
      assert.deepEqual(Object.keys(trusted), ['a'])
    })

    test(`a cluster of two gets one replica, and a warning (${version} server)`, async (t) => {
      const { nodes, url } = await cluster(t, 2, file)
      const [a, b] = await joined(t, { a: url, b: url })
      await b.has(a.send('hello'))
      assert.equal((await infoOf(nodes[0])).config.num_replicas, 1)
      assert.match(
        (await a.log()).stderr,
        /nats stream edit AGENT_MAIL --replicas 3/,
      )
    })
  }
})
