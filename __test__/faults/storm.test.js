'use strict'
// 32 processes use one mailbox while being killed at random. KILLS=10000 is the long form, and SEED
// picks another sequence of choices; the timing is the machine's own.

const assert = require('node:assert/strict')
const path = require('node:path')
const { test } = require('node:test')
const { ROOT, Scratch, range } = require('../support.js')

const KILLS = Number(process.env.KILLS ?? 400)
const PYTHON = { file: path.join(ROOT, 'peers/python/agent-mail-cli-0.5.1/bin/agent-mail') }
const AGENTS = range(6).map((at) => `a:${at}`)

function seeded(state) {
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32
}

const OLD_MAIL = `WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
  INSERT INTO messages (id, sender, recipient, subject, created)
  SELECT lower(hex(randomblob(16))), 'a:0', 'old:' || (i % 7), 'old', '2001-01-01T00:00:00.000000+00:00' FROM n`

/** Each agent's counts from the Python tool's tables alone, less the failed mail that only we know of. */
const RECOUNT = `SELECT name AS agent, count(m.seq) FILTER (WHERE iif(recipient = '*', a.read_at, m.read_at) ISNULL) AS unread,
    count(m.seq) FILTER (WHERE iif(recipient = '*', a.acked_at, m.acked_at) ISNULL) AS unacked
  FROM (SELECT DISTINCT sender AS name FROM messages UNION SELECT recipient FROM messages EXCEPT SELECT '*')
  LEFT JOIN messages AS m ON recipient IN (name, '*') AND sender <> name
  LEFT JOIN broadcast_acks AS a ON message_id = id AND a.agent = name GROUP BY name ORDER BY name`

test(`nothing is lost or doubled through ${KILLS} kills`, async (t) => {
  const box = new Scratch(t)
  box.run(['status'], PYTHON)
  box.sql(OLD_MAIL)
  const [receipts, completed, errors] = [new Map(), [], []]
  const counts = { kills: 0, pythonKills: 0, runs: 0 }
  // How long a run that is left alone takes under this load, so that kills fall all through one.
  const usual = new Map([[undefined, 50], [PYTHON, 1000]])

  async function agent(slot) {
    const random = seeded(Number(process.env.SEED ?? 1) * 1000 + slot)
    const pick = (choices) => choices[Math.floor(random() * choices.length)]
    const tool = slot < 4 ? PYTHON : undefined

    async function run(args) {
      const [child, start] = [box.start(args, tool), performance.now()]
      const timer = random() < 0.7 && setTimeout(() => child.kill('SIGKILL'), random() * usual.get(tool))
      const { status, signal, stdout, stderr } = await child.done()
      clearTimeout(timer)
      if (!timer) usual.set(tool, 0.9 * usual.get(tool) + 0.1 * (performance.now() - start))
      counts.runs++
      counts.kills += !!signal
      counts.pythonKills += !!(signal && tool)
      // A claim's message may have been acknowledged by the Python tool, or failed, in the meantime.
      if (status && !/no longer holds its message/.test(stderr)) errors.push(`${args}: ${stderr}`)
      // The Python tool prints before it commits, so only its exit status proves anything.
      return stdout.endsWith('\n}\n') && (!tool || status === 0) ? JSON.parse(stdout) : undefined
    }

    for (let round = 0; counts.kills < KILLS; round++) {
      const [me, choice] = [pick(AGENTS), random()]
      if (choice < 0.45) {
        const args = ['send', '--from', me, '--to', random() < 0.1 ? '*' : pick(AGENTS), '--subject', `${slot}-${round}`]
        const keyed = !tool && random() < 0.5 ? [...args, '--key', `${slot}-${round}`] : undefined
        const receipt = (await run(keyed ?? args)) ?? (keyed && (await run(keyed)))
        if (receipt) receipts.set(receipt.id, receipt.subject)
      } else if (choice < 0.6 || (tool && choice < 0.95)) {
        await run(['read', me, '--limit', '2', ...(random() < 0.2 ? ['--ack'] : [])])
      } else if (choice < 0.95) {
        const { delivery } = (await run(['claim', me, '--consumer', `${slot}`, '--lease-minutes', '0.01'])) ?? {}
        const reply = delivery && ['send', '--complete', delivery.token, '--to', 'replies:all', '--subject', `${me} ${delivery.message.id}`]
        const receipt = reply && ((await run(reply)) ?? (await run(reply)))
        if (receipt) receipts.set(receipt.id, receipt.subject)
        if (receipt) completed.push([me, delivery.message.id])
      } else {
        if (!tool && random() < 0.1) await run(['search', 'old', '--limit', '1'])
        await run(['cleanup', '--older-than', '1'])
        if (!tool && random() < 0.05) await box.sqlSoon(OLD_MAIL)
      }
    }
  }
  await Promise.all(range(32).map(agent))
  t.diagnostic(JSON.stringify({ ...counts, receipts: receipts.size, completed: completed.length }))

  assert.deepEqual(errors, [])
  assert.deepEqual(box.sql('PRAGMA integrity_check'), [{ integrity_check: 'ok' }])
  const stored = new Map(box.sql("SELECT id, subject FROM messages WHERE subject <> 'old'").map(({ id, subject }) => [id, subject]))
  assert.deepEqual([...receipts].filter(([id, subject]) => stored.get(id) !== subject), [])
  // Each send, and each agent's answer to each message, has a subject of its own.
  assert.equal(new Set(stored.values()).size, stored.size)
  const mail = box.open()
  assert.ok(completed.length > 0 && receipts.size > completed.length)
  for (const [me, id] of completed) assert.equal(mail.show(id).receipts.find((receipt) => receipt.agent === me).status, 'acked')
  const recount = box.sql(RECOUNT)
  const ours = recount.map(({ agent }) => mail.status({ agent })[0])
  assert.deepEqual(ours.map(({ agent, unread, unacked, failed }) => ({ agent, unread, unacked: unacked + failed })), recount)
})
