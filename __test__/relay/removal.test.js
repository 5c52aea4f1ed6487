'use strict'
// What a removal leaves behind, for machines that read the stream late or are restored.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const {
  chain,
  invite,
  join,
  joining,
  trusted,
  trusts,
  warnings,
} = require('./fleet-support.js')
const { settled } = require('./support.js')

const sendTo = (machine, to) =>
  machine.exec([
    'send',
    '--from',
    'app:lead',
    '--to',
    to,
    '--subject',
    `to ${to}`,
  ]).stdout

/** Copies folders of a machine whose relay is running, and gives a function that puts them back. */
async function snapshot(machine, ...folders) {
  const copy = (from, to) =>
    fs.cpSync(from, to, {
      recursive: true,
      filter: (file) => !fs.statSync(file).isFIFO(),
    })
  const whileDown = async (job) => {
    await machine.down('SIGTERM')
    for (const folder of folders) job(path.join(machine.home, folder))
    await machine.up()
  }
  await whileDown((folder) => copy(folder, `${folder}.saved`))
  return () =>
    whileDown(
      (folder) => (
        fs.rmSync(folder, { recursive: true }),
        copy(`${folder}.saved`, folder)
      ),
    )
}

test('a machine that replaces a removed one does not do its finished tasks again', async (t) => {
  const [, a, d] = await chain(t, ['a', 'd'])
  const id = a.send('task', '--to', 'app:d', '--task')
  await d.has(id)
  d.run(['finish', 'app:d', id, '--body', 'done'])
  await settled(a, d)
  a.run(['relay', 'untrust', 'd'])
  await until(() => /has been removed/.test(warnings(d)))
  assert.match(
    sendTo(a, 'app:d'),
    /lives on d, which is not in this machine's fleet.*relay home app:d/,
  )

  const next = join(t, 'd', a)
  await next.up()
  await until(() => next.subjects().length === 3)
  assert.deepEqual(
    next.run(['read', 'app:d']).messages.map(({ subject }) => subject),
    ['to app:d'],
  )
  assert.deepEqual([next.report().kept, next.report().missed], [0, undefined])
})

test('a member that removes a machine while it is behind, or is restored afterwards, gets its earlier mail', async (t) => {
  const [, a, c, d] = await chain(t, ['a', 'c', 'd'])
  const restore = await snapshot(a, 'mail')
  await c.down()
  const id = d.send('before')
  await a.has(id)
  c.run(['relay', 'untrust', 'd'])
  d.send('after')
  await d.drained()
  await c.up()
  await trusts(a, 'c')
  await restore()
  await until(() => c.report().kept === 1 && a.report().kept === 1)
  assert.deepEqual([a.subjects(), c.subjects()], [['before'], ['before']])
})

test('a machine that is removed and joins again gets what was sent meanwhile, and nothing twice', async (t) => {
  const [, q, r] = await chain(t, ['q', 'r', 's'])
  await q.has(r.send('cleaned up'))
  await r.drained()
  r.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")
  r.run(['cleanup', '--older-than', '1', '--unread'])
  q.run(['relay', 'untrust', 'r', '--keep', 's'])
  const id = q.send('meanwhile')
  await until(
    () => r.sql('SELECT 1 FROM relay, json_each(missing_keys)').length,
  )
  await r.down()
  r.run(['relay', 'remove'])
  r.run(joining(r), { input: invite(q) })
  await r.up()
  await r.has(id)
  assert.deepEqual(
    [r.subjects(), r.report().missed],
    [['meanwhile'], undefined],
  )
})

for (const hasHeard of [true, false]) {
  test(`a removed machine that ${hasHeard ? 'has' : 'has not'} heard of it joins again with a new key, and sends its queue`, async (t) => {
    const [, q, r, s] = await chain(t, ['q', 'r', 's'])
    await q.has(r.send('before'))
    if (!hasHeard) await r.down()
    q.run(['relay', 'untrust', 'r', '--keep', 's'])
    await trusts(s, 'q')
    if (hasHeard) {
      await until(() =>
        /has been removed.*relay invite.*relay join/.test(warnings(r)),
      )
      assert.match(
        r.fail(joining(r), 1, { input: invite(q) }),
        /Stop `agent-mail relay run` first/,
      )
      await r.down()
    }
    const [queued, meanwhile] = [
      r.send('queued', '--attach', r.write('file', 'content')),
      q.send('meanwhile'),
    ]
    assert.notEqual(r.run(joining(r), { input: invite(q) }).public_key, r.key)
    await r.up()
    await Promise.all([q.has(queued), r.has(meanwhile)])
    assert.equal(
      fs.readFileSync(q.run(['show', queued]).refs[0], 'utf8'),
      'content',
    )
    for (const machine of [q, r])
      assert.deepEqual(
        [machine.subjects().toSorted(), machine.report().missed],
        [['before', 'meanwhile', 'queued'], undefined],
      )
  })
}

test('restoring the settings alone does not undo a removal', async (t) => {
  const [, k, l, o] = await chain(t, ['k', 'l', 'o'])
  const restore = await snapshot(l, '.config')
  k.run(['relay', 'untrust', 'o'])
  await l.has(k.send('1'))
  await k.has(l.send('2'))
  await restore()
  await k.has(l.send('3'))
  await l.has(k.send('4'))
  await until(
    () =>
      o.sql('SELECT position FROM relay')[0].position >=
      l.sql('SELECT position FROM relay')[0].position,
  )
  assert.deepEqual([trusted(l), o.subjects()], ['k', []])
})

test('a machine restored from before it changed its key gets its own later mail back', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b', 'c'])
  const restore = await snapshot(a, '.config', 'mail')
  b.run(['relay', 'untrust', 'c'])
  await trusts(a, 'b')
  const id = a.send('own')
  await b.has(id)
  await restore()
  await a.has(id)
  await b.has(a.send('next'))
})

test('a member whose keys are damaged or lost is told what to do', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  await b.has(a.send('1'))
  await b.down()
  const file = b.write('.config/agent-mail/relay.keys', '{')
  assert.match(b.fail(['relay', 'run']), /relay.keys is damaged.*Delete it/)
  fs.rmSync(file)
  await b.up()
  await b.has(a.send('2'))
  await a.has(b.send('3'))

  await b.down()
  const { url } = b.report()
  fs.rmSync(path.join(path.dirname(file), 'relay.key'))
  assert.match(
    b.fail(['relay', 'init', '--name', 'b', '--url', url]),
    /relay untrust.*relay invite.*relay join/,
  )
  const queued = b.send('queued')
  a.run(['relay', 'untrust', 'b'])
  b.run(joining(b), { input: invite(a) })
  await b.up()
  await a.has(queued)
})

test('a refused join changes no file, and the fix that it names works', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  await a.has(b.send('before'))
  await b.down()
  fs.appendFileSync(b.configFile('relay.key'), 'x')
  const files = () => [
    fs
      .readdirSync(b.configFile(''))
      .map((name) => [name, fs.readFileSync(b.configFile(name), 'utf8')]),
    b.sql('SELECT * FROM relay'),
  ]
  const [before, input] = [files(), invite(a)]
  const [, fix] = b
    .fail(joining(b), 1, { input })
    .match(/run `agent-mail (.*?)` on a member/)
  assert.deepEqual(files(), before)
  a.run(fix.split(' '))
  b.run(joining(b), { input })
  await b.up()
  await a.has(b.send('after'))
})

test('join waits for a removal that the inviter has yet to announce, and never keeps the removed key', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  await Promise.all([a.down(), b.down()])
  a.run(['relay', 'untrust', 'b'])
  const secret = invite(a)
  assert.match(
    b.fail(joining(b), 1, { input: secret }),
    /relay run` on a, and then this command again/,
  )
  const waiting = b.start(['relay', 'join', secret])
  await a.up()
  assert.notEqual((await waiting.answer()).public_key, b.key)
})

test('the last member keeps its mail queued for the next', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  a.run(['relay', 'untrust', 'b'])
  const id = a.send('alone')
  await until(() => /has been removed/.test(warnings(b)))
  assert.match(
    (await a.reports(({ connection }) => connection === 'connected'))
      .warnings[0],
    /No other machine is in a fleet/,
  )
  await a.down()
  assert.match(a.fail(['relay', 'remove']), /1 change or file has yet to cross/)
  const c = join(t, 'c', a)
  await Promise.all([a.up(), c.up()])
  await c.has(id)
})

test('remove is refused while the stream has unread mail, and then says to untrust this machine', async (t) => {
  const [, a, b] = await chain(t, ['a', 'b'])
  await b.down()
  const id = a.send('unread')
  await a.drained()
  assert.match(
    b.fail(['relay', 'remove']),
    /server has mail that this machine has not read/,
  )
  await b.up()
  await b.has(id)
  await b.down()
  assert.match(
    b.run(['relay', 'remove']).warnings.join(),
    /^The other members.*relay untrust b$/,
  )
})
