'use strict'
// The Python tool, run as a black box. Each difference allowed for here is in docs/switching.md.

const assert = require('node:assert/strict')
const path = require('node:path')
const { test } = require('node:test')
const { ROOT, SEND, Scratch, ids, range, subjects } = require('../support.js')

const python = (version) => ({
  file: path.join(
    ROOT,
    `__test__/peers/python/agent-mail-cli-${version}/bin/agent-mail`,
  ),
})
const US = {}
/** 0.4.0 answers `read` with a bare array. */
const messages = (answer) => answer.messages ?? answer

/** Each is a list of commands, in which $n is the id of the nth message sent. 0.4.0 lacks what starts with `+`. */
const SCENARIOS = {
  'a handoff': [
    'status',
    'send --from a:a --to a:b --subject é中 --body text --refs ["spec.md","."]',
    'status',
    'watch a:b --once',
    'read a:b --no-mark-read',
    'read a:b',
    'status --agent a:b',
    'read a:b --all',
    '+send --from a:b --to a:a --subject re --reply-to $1 --ref spec.md',
    '+read a:a --ack',
    'read a:a --thread $1',
    'watch a:b --once',
    'status --fields unacked,agent',
  ],
  broadcasts: [
    'send --from a:a --to * --subject all --refs []',
    'send --from b:b --to a:b --subject one --body-file spec.md',
    'send --from a:a --to a:a --subject self',
    'send --from c:c --to b:b --subject hello',
    'read a:a',
    'read a:b --from a:a --fields id,type',
    'read a:b --all --limit 5',
    'status --project a',
    '+send --from a:b --to a:a --subject re --reply-to $1 --no-ack',
    'ack a:b $1',
    '+ack a:b --all',
    '+read c:c --ack --no-mark-read',
    'read c:c',
    'read a:b --all',
    'status',
  ],
  cleanup: [
    'send --from a:a --to a:b --subject old',
    'send --from a:a --to * --subject older',
    'send --from a:a --to a:b --subject new',
    'read a:b',
    'cleanup --older-than 1',
    'AGE',
    'cleanup --older-than 30 --dry-run',
    'cleanup --older-than 30',
    'status',
  ],
  mistakes: [
    'read A:B',
    'read a:b --fields nope',
    '+ack a:b',
    'ack a:b nope',
    'ack a:b 00000000-0000-4000-8000-000000000000',
    'watch a:b --timeout-minutes 1',
    'watch a:b --once --timeout-minutes 5',
    'cleanup',
    'cleanup --older-than 0',
    'describe nope',
    'send',
    'nope',
    ...[
      '--refs {',
      '--refs ["gone"]',
      '--body-file gone',
      '--body x --body-file spec.md',
      `--body ${'x'.repeat(2001)}`,
      '--body \x1b',
    ].map((flags) => `${SEND.join(' ')} ${flags}`),
    `+${SEND.join(' ')} --ref gone`,
    `+${SEND.join(' ')} --ref . --refs []`,
  ],
}

const FRAGMENTS =
  /Invalid agent identity|Message not found|Unknown --fields|Invalid --refs JSON|--refs? entry does not exist|--body-file not found|Cannot use both|at least 1 day|between 5.0 and 240.0|Body is 2001 characters; the limit is 2000\./

/** Plays a scenario, giving each command to the next of `tools` in turn. Ids, times and paths are made comparable. */
function play(t, commands, tools) {
  const box = new Scratch(t)
  box.write('spec.md', 'line\r\n')
  const sent = []
  return commands.map((command, at) => {
    if (command === 'AGE')
      return box.sql(
        "UPDATE messages SET created = '2001-01-0' || rowid || 'T00:00:00.000000+00:00' WHERE subject LIKE 'old%'",
      )
    const args = command.replaceAll(/\$(\d)/g, (_, n) => sent[n - 1]).split(' ')
    const { status, stdout, stderr } = box.exec(args, tools[at % tools.length])
    if (status !== 0)
      return { command, status, fragment: FRAGMENTS.exec(stderr)?.[0] }
    if (args[0] === 'send') sent.push(JSON.parse(stdout).id)
    const text = stdout
      .replaceAll(box.home, '~')
      .replaceAll(/[0-9a-f-]{36}/g, (id) => `$${sent.indexOf(id) + 1}`)
      .replaceAll(
        /20[2-9]\d-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}[+-]\d\d:\d\d/g,
        'TIME',
      )
    return { command, answer: JSON.parse(text) }
  })
}

/** An answer less what one of the two tools lacks. */
function comparable({ command, answer, ...failure }, version) {
  const older = version === '0.4.0'
  if (older && command?.startsWith('read')) answer &&= messages(answer)
  if (older && answer?.message_ids)
    answer = {
      message_id: answer.message_ids[0],
      agent: answer.agent,
      acked_at: answer.acked_at,
    }
  for (const row of [answer?.messages ?? answer].flat())
    if (row?.recipient === '*')
      Object.assign(row, { read_at: null, acked_at: null })
  const added = [
    'note',
    'warnings',
    'in_progress',
    'failed',
    ...(older ? ['next'] : []),
  ]
  const onlyOurs = (step) => /^agent-mail (read|ack \S+ \$)/.test(step)
  const settle = (next) =>
    next
      .map((step) => step.replace(/read (\S+) --unacked/, 'ack $1 --all'))
      .filter((step) => !onlyOurs(step))
  return JSON.stringify({ command, answer, failure }, (key, value) =>
    added.includes(key) ? undefined : key === 'next' ? settle(value) : value,
  )
}

for (const version of ['0.4.0', '0.5.1']) {
  const THEM = python(version)

  for (const [name, all] of Object.entries(SCENARIOS)) {
    const commands = all
      .filter((command) => version !== '0.4.0' || command[0] !== '+')
      .map((command) => command.replace(/^\+/, ''))
    test(`${name}: the same answers from ${version}, from us, and from both taking turns on one file`, (t) => {
      const answers = (tools) =>
        play(t, commands, tools).map((result) => comparable(result, version))
      const expected = answers([THEM])
      for (const tools of [[US], [US, THEM], [THEM, US]])
        assert.deepEqual(answers(tools), expected)
    })
  }

  for (const [creator, first] of [
    ['they', THEM],
    ['we', US],
  ]) {
    test(`${version} and we work at once on a file that ${creator} created`, async (t) => {
      const box = new Scratch(t)
      box.run(['status'], first)
      const watches = [THEM, US].map((tool, at) =>
        box.start(['watch', `w:${at}`], tool),
      )
      const agent = async (tool, at) => {
        const [name, sent, seen] = [`a:${at}`, [], []]
        for (const round of range(6)) {
          const to = round % 3 ? `a:${(at + 1) % 4}` : '*'
          sent.push(
            await box
              .start(
                ['send', '--from', name, '--to', to, '--subject', 's'],
                tool,
              )
              .answer(),
          )
          seen.push(...messages(await box.start(['read', name], tool).answer()))
        }
        return { name, tool, sent, seen }
      }
      const agents = await Promise.all([THEM, US, THEM, US].map(agent))
      for (const watch of watches)
        assert.equal((await watch.answer()).timeout, false)
      const counts = (tool) =>
        box.run(['status', '--fields', 'agent,unread,unacked'], tool)
      assert.deepEqual(counts(US), counts(THEM))
      for (const { name, tool, seen } of agents) {
        seen.push(...messages(box.run(['read', name], tool)))
        const due = agents
          .flatMap(({ sent }) => sent)
          .filter(
            ({ sender, recipient }) =>
              sender !== name && [name, '*'].includes(recipient),
          )
        assert.deepEqual(ids(seen).toSorted(), ids(due).toSorted())
      }
      assert.deepEqual(box.sql('PRAGMA integrity_check'), [
        { integrity_check: 'ok' },
      ])
    })
  }
}

test("describe keeps the Python tool's flags, types and defaults", (t) => {
  const box = new Scratch(t)
  const [theirs, ours] = [python('0.5.1'), US].map((tool) =>
    box.run(['describe'], tool),
  )
  assert.deepEqual(ours.storage, theirs.storage)
  for (const [name, command] of Object.entries(theirs.commands)) {
    const { args, output_fields, mutating } = ours.commands[name]
    for (const [flag, { description: _, ...shape }] of Object.entries(
      command.args,
    )) {
      assert.deepEqual(
        args[flag],
        { ...args[flag], ...shape },
        `${name} ${flag}`,
      )
    }
    assert.deepEqual(
      output_fields?.slice(0, command.output_fields.length),
      command.output_fields,
    )
    assert.equal(mutating, command.mutating ?? false)
  }
})

test('the Python tool carries on after a search, an archive and a claim, and its ack ends the delivery', (t) => {
  const box = new Scratch(t)
  const THEM = python('0.5.1')
  const [claimed, archived] = box.fill(2, { to: '*' })
  box.run(['search', '0'])
  box.run(['archive', 'a:b', archived])
  box.run(['claim', 'a:b'])
  box.run(['ack', 'a:b', claimed], THEM)
  assert.deepEqual(
    [box.status().in_progress, box.run(['claim', 'a:b']).delivery],
    [0, null],
  )
  box.sql("UPDATE messages SET created = '2001-01-01T00:00:00.000000+00:00'")
  assert.equal(box.run(['cleanup', '--older-than', '1'], THEM).deleted_count, 2)
  box.run([...SEND.slice(0, -1), '0 again'], THEM)
  assert.deepEqual(subjects(box.run(['search', '0'])), ['0 again'])
})

test('a file made by 0.1.0 opens with every row, and 0.1.0 can still use it', (t) => {
  const box = new Scratch(t)
  const THEM = python('0.1.0')
  box.run([...SEND, '--body', 'x'.repeat(9000)], THEM)
  box.run(
    [
      'ack',
      'a:b',
      box.run(['send', '--from', 'a:a', '--to', '*', '--subject', 'all'], THEM)
        .id,
    ],
    THEM,
  )
  const before = [
    box.sql('SELECT * FROM messages'),
    box.sql('SELECT * FROM broadcast_acks'),
  ]
  assert.equal(box.run(['list', 'a:b']).length, 2)
  assert.deepEqual(
    [
      box.sql(`SELECT ${Object.keys(before[0][0])} FROM messages`),
      box.sql('SELECT * FROM broadcast_acks'),
    ],
    before,
  )
  box.run(SEND, THEM)
  assert.equal(box.run(['read', 'a:b'], THEM).length, 3)
  assert.equal(box.status().unread, 0)
})

test('0.1.0 expires its own mail after a day, and not ours', (t) => {
  const box = new Scratch(t)
  box.run(SEND.with(6, 'ours'))
  box.run(SEND.with(6, 'theirs'), python('0.1.0'))
  box.sql("UPDATE messages SET created = '2001-01-01T00:00:00.000000+00:00'")
  assert.deepEqual(subjects(box.run(['read', 'a:b'], python('0.1.0'))), [
    'ours',
  ])
})
