'use strict'
// Only the relay's own settings decide what it publishes. Each watcher accepts all projects.

const assert = require('node:assert/strict')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { FILES, asOperator, transfers, uploaded } = require('./files-support.js')
const { Machine, Server, enlist } = require('./support.js')

async function watched(t, ...projects) {
  const server = await Server.start(t)
  return [
    server,
    ...(await enlist([
      new Machine(t, 'a', server.url, '--project', ...projects),
      new Machine(t, 'watcher', server.url),
    ])),
  ]
}

/** Makes a message with a file, a broadcast, changes of state, a home and a row of the roster, all of `payroll`. */
function workOnPayroll(machine) {
  machine.send('for all', '--to', '*')
  machine.send(
    'salaries',
    '--to',
    'payroll:clerk',
    '--attach',
    machine.write('salaries.csv', '1'),
  )
  machine.run([
    'send',
    '--from',
    'payroll:clerk',
    '--to',
    '*',
    '--subject',
    'salaries',
  ])
  machine.run(['join', 'payroll:clerk', '--role', 'Pays'])
  machine.run(['read', 'payroll:clerk', '--ack'])
}

async function assertNoPayroll(server, a, watcher) {
  a.run(['join', 'app:last', '--role', 'Comes last'])
  await watcher.has(a.send('last'))
  await until(
    () =>
      watcher.sql("SELECT 1 FROM remote_agents WHERE agent = 'app:last'")
        .length,
  )
  assert.deepEqual(watcher.subjects(), ['for all', 'last'])
  for (const table of ['copies', 'relay_homes', 'remote_agents'])
    assert.deepEqual(
      watcher.sql(`SELECT agent FROM ${table} WHERE agent LIKE 'payroll:%'`),
      [],
      table,
    )
  assert.deepEqual(
    [watcher.sql('SELECT id FROM relay_early'), watcher.report().missed],
    [[], undefined],
  )
  assert.ok(
    !(
      await asOperator(server, ({ streams }) => streams.names().next())
    ).includes(FILES),
  )
}

test('a mailbox whose list of projects has been emptied publishes no other project', async (t) => {
  const [server, a, watcher] = await watched(t, 'app')
  await a.down()
  a.sql("UPDATE relay SET projects = '[]'")
  workOnPayroll(a)
  await a.up()
  await assertNoPayroll(server, a, watcher)
})

test('what was queued for a project is not published once that project is dropped', async (t) => {
  const [server, a, watcher] = await watched(t, 'app', 'payroll')
  await a.down()
  workOnPayroll(a)
  a.run(['relay', 'init', '--project', 'app', '--force'])
  await a.up()
  await assertNoPayroll(server, a, watcher)
})

test('init from another configuration folder changes nothing that the running relay publishes', async (t) => {
  const [server, a, watcher] = await watched(t, 'app')
  const env = { XDG_CONFIG_HOME: path.join(a.home, 'elsewhere') }
  assert.match(
    a.fail(['relay', 'init', '--name', 'a', '--url', server.url], 1, { env }),
    /already has a relay/,
  )
  workOnPayroll(a)
  await assertNoPayroll(server, a, watcher)
})

test("a running relay puts back the mailbox's copy of its name and projects", async (t) => {
  const [, a, watcher] = await watched(t, 'app')
  a.sql(
    "BEGIN; UPDATE relay SET projects = json_array('payroll'); UPDATE mailbox SET machine = 'other'; COMMIT",
  )
  await until(
    () =>
      a.sql(
        "SELECT 1 FROM relay, mailbox WHERE projects = json_array('app') AND machine = 'a'",
      ).length,
  )
  await watcher.has(a.send('still relayed'))
})

test("an upload that is written into the mailbox does not publish another project's file", async (t) => {
  const [server, a, watcher] = await watched(t, 'app')
  await watcher.has(a.send('shared', '--attach', a.write('shared', 'shared')))
  await uploaded(a)
  const [{ sha256, size }] = a.run([
    'show',
    a.send(
      'salaries',
      '--to',
      'payroll:clerk',
      '--attach',
      a.write('salaries.csv', '1'),
    ),
  ]).attachments
  a.sql(
    `INSERT INTO attachment_transfers (id, key, sha256, size, send, remaining) VALUES ('${'1'.repeat(32)}', '${'2'.repeat(64)}', '${sha256}', ${size}, 'now', 1)`,
  )
  await until(() => transfers(a).length === 0)
  assert.equal((await asOperator(server, ({ all }) => all(FILES))).length, 1)
})

test('dropping a project whose file is half sent is refused', async (t) => {
  const [, a, watcher] = await watched(t, 'app')
  await watcher.has(a.send('shared', '--attach', a.write('shared', 'shared')))
  await Promise.all([uploaded(a), a.drained()])
  await a.down()
  a.sql('UPDATE attachment_transfers SET remaining = 1')
  assert.match(
    a.fail(['relay', 'init', '--project', 'ops']),
    /1 change or file has yet to cross/,
  )
})

test("an invitation's projects replace a default that nobody chose, and not a choice of all", async (t) => {
  const server = await Server.start(t)
  const a = new Machine(t, 'a', server.url, '--project', 'app')
  const [plain, busy, all] = [
    ['plain'],
    ['busy'],
    ['all', '--unset', 'project'],
  ].map(([name, ...flags]) => new Machine(t, name, server.url, ...flags))
  const joining = (...flags) => [
    'relay',
    'join',
    a.run(['relay', 'invite']).invite,
    ...flags,
  ]
  busy.send('salaries', '--to', 'payroll:clerk')
  assert.match(busy.fail(joining()), /projects other than app.*--force/)
  assert.deepEqual(
    [
      plain.run(joining()),
      busy.run(joining('--force')),
      all.run(joining()),
    ].map(({ projects }) => projects),
    [['app'], ['app'], []],
  )
})
