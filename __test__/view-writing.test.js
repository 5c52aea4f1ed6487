'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { Scratch, until } = require('./support.js')
const { TMUX, hook, terminal } = require('./view-support.js')

const VIEW = '"$0" view --as app:human --interval 0.1'
const QUESTION = [
  'send',
  '--from',
  'app:worker',
  '--to',
  'app:human',
  '--subject',
  'Which database?',
  '--body',
  'Both would do.',
]
const TASK = [
  'send',
  '--from',
  'app:lead',
  '--to',
  'app:worker',
  '--task',
  '--subject',
  'Fix the lexer',
]

const inbox = (box, agent) => box.run(['read', agent]).messages
const drafts = (box) =>
  fs
    .readdirSync(box.home)
    .filter((name) => name.startsWith('agent-mail-draft-'))
    .map((name) => path.join(box.home, name))

/** A dashboard in which an answer to a question has been begun. */
async function answering(t) {
  const box = new Scratch(t)
  box.run(QUESTION)
  const view = terminal(box, VIEW)
  await view.shows(/Which database/)
  view.keys('r', 'SQLite, 全部')
  await view.shows(/Body 10\/2000/)
  return { box, ...view }
}

function paste(box, tmux, text, ...flags) {
  tmux('load-buffer', box.write('clipboard', text))
  tmux('paste-buffer', ...flags)
}

test(
  'one key answers a question, and the agent that asked it hears the answer',
  TMUX,
  async (t) => {
    const box = new Scratch(t)
    box.run(['join', 'app:worker'])
    const { tmux, shows, keys, after } = terminal(box, VIEW)
    await shows(/Needs you nothing/)
    const asking = box.start(['ask', ...QUESTION.slice(1)])
    await shows(
      /^1 needs you[^]*› +\ds mail +app:worker +Which database\? · Both would do/,
    )
    keys('r', '全部')
    await shows(
      /Both would do\.\n─ Reply as app:human[^]*Body 2\/2000 ─+\n 全部\n/,
    )
    await until(
      () => tmux('display', '-p', '#{cursor_flag} #{cursor_x}') === '1 5\n',
    )
    keys('C-j', 'SQLite', 'Enter')
    assert.equal((await asking.answer()).reply.body, '全部\nSQLite')
    await shows(/Needs you nothing[^]*Sent to app:worker\./)
    keys('q')
    assert.equal(await after(), 0)
    assert.equal(box.status('app:human').unacked, 0)
    assert.deepEqual(drafts(box), [])
  },
)

test(
  'a task is given to a completed address, and the warnings of the send show',
  TMUX,
  async (t) => {
    const box = new Scratch(t)
    box.run(['join', 'app:lead'])
    hook(box, 'app:worker', 'SessionStart')
    const { shows, keys } = terminal(box, VIEW)
    await shows(/›app:worker/)
    keys('t', 'BTab', 'C-u', 'wor')
    await shows(/\[app:worker\] away/)
    keys(
      'Enter',
      'Fix the lexer',
      'Enter',
      '2h',
      'Enter',
      'It drops tabs.',
      'Enter',
    )
    await shows(
      /app:human → app:worker pending due in 119m +Fix the lexer[^]*Gave the task to app:worker\.\n app:worker is away/,
    )
    const [{ body, task }] = inbox(box, 'app:worker')
    assert.equal(body, 'It drops tabs.')
    assert.equal(task.state, 'started')
  },
)

test(
  "another agent's task is cancelled for its sender, and only once that is confirmed",
  TMUX,
  async (t) => {
    const box = new Scratch(t)
    box.run([...TASK, '--due', '2001-01-01T00:00:00Z'])
    inbox(box, 'app:worker')
    const { shows, keys } = terminal(box, VIEW)
    await shows(/›.* late +app:worker +Fix the lexer/)
    keys('x')
    await shows(/app:lead gave this task, and will be told/)
    assert.equal(box.run(['tasks']).length, 1)
    keys('Not needed', 'Enter')
    await shows(
      /Needs you nothing[^]*Cancelled for app:lead, who is told\. app:worker is told\./,
    )
    assert.equal(box.run(['tasks', '--all'])[0].state, 'cancelled')
    assert.match(inbox(box, 'app:worker')[0].body, /Not needed/)
  },
)

test('a task whose agent is gone is reassigned', TMUX, async (t) => {
  const box = new Scratch(t)
  for (const event of ['SessionStart', 'SessionEnd'])
    hook(box, 'app:worker', event)
  for (const event of ['SessionStart', 'UserPromptSubmit'])
    hook(box, 'app:spare', event)
  box.run(TASK)
  const { shows, keys } = terminal(box, VIEW)
  await shows(/›.* gone +app:worker +Fix the lexer/)
  keys('m')
  await shows(/app:lead gave this task[^]*\[app:spare\] working/)
  keys('Enter')
  await shows(/Enter reassign it/)
  keys('Enter')
  await shows(
    /Needs you nothing[^]*Reassigned to app:spare for app:lead, who is told\./,
  )
  assert.deepEqual(
    box
      .run(['tasks', '--all'])
      .map(({ from, to, state }) => `${from} ${to} ${state}`),
    ['app:lead app:spare pending', 'app:lead app:worker cancelled'],
  )
})

test(
  'a paste is text: its lines send nothing, and its escapes do nothing',
  TMUX,
  async (t) => {
    const { box, tmux, shows, keys } = await answering(t)
    const title = tmux('display', '-p', '#{pane_title}')
    paste(box, tmux, '\nq\x1b]2;taken\x07\u202e\n', '-p')
    await shows(/\n q\\x1b\]2;taken\\x07\\u\{202e\}\n/)
    paste(box, tmux, 'not\nmarked')
    await shows(/\n not\n marked\n/)
    assert.equal(tmux('display', '-p', '#{pane_title}'), title)
    keys('Enter')
    await shows(/Sent to/)
    assert.deepEqual(
      inbox(box, 'app:worker').map(({ body }) => body),
      ['SQLite, 全部\nq\\x1b]2;taken\\x07\\u{202e}\nnot\nmarked'],
    )
  },
)

test(
  'a draft outlives a refusal, a busy mailbox, a resize, Esc and Ctrl-C',
  TMUX,
  async (t) => {
    const { box, tmux, shows, keys } = await answering(t)
    box.run(['retire', 'app:worker'])
    keys('Enter')
    await shows(/SQLite, 全部[^]*app:worker is retired, so nothing was sent/)
    box.run(['join', 'app:worker'])
    const release = await box.lock()
    keys('Enter')
    await shows(/SQLite, 全部[^]*is\s+busy/)
    await release()
    for (const [columns, rows] of [
      [5, 2],
      [200, 50],
      [60, 14],
    ])
      tmux('resize-window', '-x', `${columns}`, '-y', `${rows}`)
    for (const [close, reopen] of [
      ['Escape', 'r'],
      ['C-c', 'd'],
    ]) {
      keys(close)
      await shows(/The draft is kept/)
      keys(reopen)
      await shows(/\n SQLite, 全部\n/)
    }
    keys('Enter')
    await shows(/Sent to app:worker/)
    assert.deepEqual(
      inbox(box, 'app:worker').map(({ body }) => body),
      ['SQLite, 全部'],
    )
    await until(() => drafts(box).length === 0)
  },
)

test(
  'an unsent draft is printed on leaving, and is in a private file even after a kill',
  TMUX,
  async (t) => {
    for (const ending of ['quit', 'SIGTERM', 'SIGKILL', 'hang-up']) {
      const { box, tmux, shows, keys, after, pid } = await answering(t)
      if (ending === 'quit') keys('C-c', 'q')
      else if (ending === 'hang-up') tmux('kill-server')
      else process.kill(pid(), ending)
      if (ending === 'quit' || ending === 'SIGTERM') {
        await after()
        await shows(
          /To: app:worker\n\nSQLite, 全部\n\nThis was not sent\. It is kept in .*agent-mail-draft-/,
          '-J',
        )
      }
      const [file] = drafts(box)
      assert.match(fs.readFileSync(file, 'utf8'), /\nSQLite, 全部\n$/, ending)
      assert.equal(fs.statSync(file).mode & 0o777, 0o600)
    }
  },
)

test(
  'without --as, no key writes and a late task raises no notice',
  TMUX,
  async (t) => {
    const box = new Scratch(t)
    box.run(QUESTION)
    box.run([...TASK, '--due', '2001-01-01T00:00:00Z'])
    const before = fs.readFileSync(box.path)
    const { shows, keys, after } = terminal(box, '"$0" view', {
      AGENT_MAIL_AGENT: 'app:human',
    })
    await shows(/^2 need you/)
    keys('r', 'a', 'j', 'x', 'm', 'f', 't', 'c')
    await shows(/To write, run: agent-mail view --as app:human/)
    keys('Enter', 'q')
    assert.equal(await after(), 0)
    assert.ok(fs.readFileSync(box.path).equals(before))
  },
)

test('--as takes an address, shows its mail, and by itself changes nothing', (t) => {
  const box = new Scratch(t)
  assert.match(box.fail(['view', '--as', 'App/Human']), /app:human/)
  assert.match(
    box.exec(['view', '--as', 'app:human']).stdout,
    /^No mailbox yet/,
  )
  assert.deepEqual(fs.readdirSync(box.home), [])
  box.run(TASK)
  const before = fs.readFileSync(box.path)
  assert.match(
    box.exec(['view', '--as', 'app:worker']).stdout,
    /^1 needs you[^]* task +app:lead +Fix the lexer/,
  )
  assert.ok(fs.readFileSync(box.path).equals(before))
})
