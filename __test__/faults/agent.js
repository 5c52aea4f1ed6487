'use strict'
// One of the storm's 32 agents: node agent.js PROGRAM SLOT KILLS. It stops after so many kills or,
// given 0, once the file `stop` appears, and prints what it was told.

const { spawnSync } = require('node:child_process')
const fs = require('node:fs')

const [program, slot, quota] = process.argv.slice(2)
const isPython = program.includes('agent-mail-cli')
const told = {
  kills: 0,
  runs: 0,
  receipts: [],
  completed: [],
  errors: [],
  shown: [],
  joined: [],
  retired: [],
  holding: [],
  outcomes: [],
  cancelling: [],
  failing: [],
  completions: [],
}

/** Another agent may have taken over a short lease, retired the recipient or reserved the path, and a `join` may have been killed. */
const EXPECTED =
  /no longer holds its message|is retired, so nothing was sent|has reserved .* so nothing was reserved|has never used this mailbox/
/** Another agent may have ended or moved a task first, or it may still be waiting. */
const LOST_RACE =
  /was cancelled by|so it was not cancelled|has already been reassigned|has not been delivered/

let state = Number(process.env.SEED ?? 1) * 7919 + Number(slot) * 104_729
const random = () =>
  (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32
const anyAgent = () => `a:${Math.floor(random() * 6)}`
const anyWorker = () => `job:${Math.floor(random() * 3)}`
// How long a run takes under this load, so that kills fall all through one.
let usual = 50

function run(args) {
  const timeout = random() < 0.8 ? 1 + Math.floor(random() * usual) : undefined
  // At its timeout, spawnSync drops what is still in a pipe, even if the program has ended by itself.
  const files = ['out', 'err'].map((stream) => `${slot}.${stream}`)
  const handles = files.map((file) => fs.openSync(file, 'wx'))
  const { status, signal } = spawnSync(program, args, {
    timeout,
    killSignal: 'SIGKILL',
    stdio: ['pipe', ...handles],
  })
  for (const handle of handles) fs.closeSync(handle)
  const [stdout, stderr] = files.map((file) => fs.readFileSync(file, 'utf8'))
  for (const file of files) fs.rmSync(file)
  // Settles where two in three of the runs that have a timeout are killed.
  if (timeout) usual *= signal ? 1.1 : 0.83
  told.runs++
  told.kills += !!signal
  const failed =
    status || /"error"/.test(stderr) || (signal && signal !== 'SIGKILL')
  if (failed && !EXPECTED.test(stderr) && !LOST_RACE.test(stderr))
    told.errors.push(`${args}: ${signal ?? status} ${stderr}`)
  if (args[0] === 'read' && stdout.endsWith('\n}\n'))
    told.shown.push(...JSON.parse(stdout).messages.map((message) => message.id))
  // The Python tool prints before it commits, so only its exit status proves anything.
  return /\n[}\]]\n$/.test(stdout) && (!isPython || status === 0)
    ? JSON.parse(stdout)
    : undefined
}

const insist = (args) => run(args) ?? run(args) ?? run(args)

function send(args, isSafeToRepeat) {
  const receipt = run(args) ?? (isSafeToRepeat && run(args))
  if (receipt) told.receipts.push([receipt.id, receipt.subject])
  return receipt
}

/** A newcomer joins and reserves one of the pairs of paths. Then it either stays, or retires. Each step is safe to repeat. */
function visit(agent) {
  if (insist(['join', agent, '--role', agent])) told.joined.push(agent)
  const pair = Math.floor(random() * 8)
  const isHolder = insist([
    'reserve',
    agent,
    `left/${pair}`,
    `right/${pair}`,
    '--minutes',
    '1440',
  ])
  if (random() < 0.5) {
    if (isHolder) told.holding.push([agent, pair])
  } else if (insist(['retire', agent])) {
    told.retired.push(agent)
  }
}

/** Ends a task as its recipient or its sender, and notes the outcome that it is told of. */
function settle({ id, from, to }) {
  const choice = random()
  if (choice < 0.4) {
    if (choice < 0.15) told.failing.push(id)
    const finished = insist([
      'finish',
      to,
      id,
      '--body',
      'result',
      ...(choice < 0.15 ? ['--fail'] : []),
    ])
    if (finished) told.outcomes.push([id, finished.state])
  } else if (choice < 0.7) {
    told.cancelling.push(id)
    if (insist(['cancel', from, id])) told.outcomes.push([id, 'cancelled'])
  } else {
    send(['reassign', from, id, '--to', anyWorker()], true)
  }
}

/** Takes a worker's messages until one is a task, and ends that by its delivery. */
function deliver(worker) {
  const { delivery } =
    run(['claim', worker, '--consumer', slot, '--lease-minutes', '0.02']) ?? {}
  if (!delivery) return
  const { token, message } = delivery
  if (!message.task) return run(['complete', token]) && deliver(worker)
  const choice = Math.floor(random() * 3)
  if (choice === 0 && insist(['complete', token]))
    told.completions.push(message.id)
  if (choice === 1 && insist(['send', '--complete', token, '--body', 'result']))
    told.outcomes.push([message.id, 'done'])
  if (choice === 2 && insist(['release', token, '--fail']))
    told.outcomes.push([message.id, 'failed'])
}

function give(name, flags) {
  const task = ['--task', '--from', 'job:lead', '--to', anyWorker()]
  return send(
    ['send', ...task, '--subject', name, '--key', name, ...flags],
    true,
  )
}

/** Gives a task that waits for a new one, and perhaps for another agent's, and then ends the new one. */
function plan(name) {
  const first = give(`${name} first`, [])
  if (!first) return
  const others = random() < 0.3 ? run(['tasks', '--limit', '1']) : []
  give(name, ['--after', ...[first, ...(others ?? [])].map(({ id }) => id)])
  if (random() < 0.5)
    settle({ id: first.id, from: first.sender, to: first.recipient })
  else insist(['finish', first.recipient, first.id])
}

/** Gives a task, and then tries both ways of ending one. All agents choose among the same few, so that they race. */
function delegate(name) {
  give(name, random() < 0.5 ? ['--due', '1s'] : [])
  deliver(anyWorker())
  const [task] = run(['tasks', '--limit', '1']) ?? []
  if (task) settle(task)
}

for (
  let round = 0;
  Number(quota) ? told.kills < Number(quota) : !fs.existsSync('stop');
  round++
) {
  const [me, choice, name] = [anyAgent(), random(), `${slot}-${round}`]
  if (!isPython && random() < 0.15) {
    if (choice < 0.85) visit(`crew:${name}`)
    else run(['retire', me])
  } else if (!isPython && random() < 0.25) {
    delegate(name)
  } else if (!isPython && random() < 0.3) {
    plan(name)
  } else if (choice < 0.4) {
    const key = !isPython && random() < 0.5 ? ['--key', name] : []
    send(
      [
        'send',
        '--from',
        me,
        '--to',
        random() < 0.1 ? '*' : anyAgent(),
        '--subject',
        name,
        ...key,
      ],
      key.length > 0,
    )
  } else if (choice < (isPython ? 0.95 : 0.55)) {
    run(['read', me, '--limit', '2', ...(random() < 0.2 ? ['--ack'] : [])])
  } else if (choice < 0.93) {
    const { delivery } =
      run(['claim', me, '--consumer', slot, '--lease-minutes', '0.02']) ?? {}
    const reply = delivery && [
      'send',
      '--complete',
      delivery.token,
      '--to',
      'replies:all',
      '--subject',
      `${me} ${delivery.message.id}`,
    ]
    if (reply && send(reply, true))
      told.completed.push([me, delivery.message.id])
  } else {
    run(
      choice < 0.95
        ? ['search', 'old', '--limit', '1']
        : ['cleanup', '--older-than', '1'],
    )
  }
}
console.log(JSON.stringify(told))
