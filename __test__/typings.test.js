'use strict'

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const agentMail = require('..')
const { EXE, NOT_WINE, POSIX, ROOT, Scratch } = require('./support.js')

const read = (file) => fs.readFileSync(path.join(ROOT, file), 'utf8')
const blocks = (language) =>
  [
    ...read('README.md').matchAll(
      new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``, 'g'),
    ),
  ].map((match) => match[1])

/** Compiles `sources` strictly, in a project that depends on this package. */
function compile(box, sources) {
  fs.mkdirSync(path.join(box.home, 'node_modules'))
  fs.symlinkSync(
    ROOT,
    path.join(box.home, 'node_modules/agent-mail'),
    'junction',
  )
  for (const [name, source] of Object.entries(sources)) box.write(name, source)
  const flags = [
    '--strict',
    '--module',
    'node20',
    '--target',
    'es2022',
    '--types',
    'node',
    '--typeRoots',
    path.join(ROOT, 'node_modules/@types'),
  ]
  const tsc = path.join(ROOT, 'node_modules/typescript/bin/tsc')
  const { status, stdout } = box.exec(
    [tsc, ...flags, ...Object.keys(sources)],
    { file: process.execPath },
  )
  assert.equal(status, 0, stdout)
}

/** The options that a call really takes, as it lists them when refusing another. */
async function optionsOf(call) {
  const { message } = await (async () => call({ zzz: 1 }))().catch(
    (error) => error,
  )
  return [...message.split('expected')[1].matchAll(/`(\w+)`/g)].map(
    (match) => match[1],
  )
}

test(
  'index.d.ts agrees with the real exports, options, results and error codes',
  NOT_WINE,
  async (t) => {
    const box = new Scratch(t)
    const mail = box.open()
    const draft = { from: 'a:a', to: 'a:b', subject: 's' }
    const task = { ...draft, to: 'a:t', task: true, due: new Date(0) }
    const old = box.insert({ refs: 'broken', created: '2001-01-01T00:00:00Z' })
    box.fill(3)
    const claim = (consumer) => mail.deliverNext('a:b', { consumer })
    const names = {
      'typeof api': Object.keys(agentMail),
      'api.Mailbox': Object.getOwnPropertyNames(
        agentMail.Mailbox.prototype,
      ).filter((name) => name !== 'constructor'),
      'Record<api.MailErrorCode, 1>': [
        ...new Set(
          [...read('src/mail/error.rs').matchAll(/=> "(\w+)"/g)].map(
            (match) => match[1],
          ),
        ),
        'native_unavailable',
      ],
      'api.MailboxOptions': await optionsOf(
        (options) => new agentMail.Mailbox(options),
      ),
      'api.Draft': await optionsOf((options) => mail.send(options)),
      'api.ReadOptions': await optionsOf((options) =>
        mail.read('a:b', options),
      ),
      'api.ListOptions': await optionsOf((options) =>
        mail.list('a:b', options),
      ),
      'api.SearchQuery': await optionsOf((options) => mail.search(options)),
      'api.StatusFilter': await optionsOf((options) => mail.status(options)),
      'api.WhoFilter': await optionsOf((options) => mail.who(options)),
      'api.FinishOptions': await optionsOf((options) =>
        mail.finish('a:b', old, options),
      ),
      'api.TasksFilter': await optionsOf((options) => mail.tasks(options)),
      'api.CancelOptions': await optionsOf((options) =>
        mail.cancel('a:a', old, options),
      ),
      'api.ReassignOptions': await optionsOf((options) =>
        mail.reassign('a:a', old, options),
      ),
      'api.JoinOptions': await optionsOf((options) =>
        mail.join('a:b', options),
      ),
      'api.ReserveOptions': await optionsOf((options) =>
        mail.reserve('a:b', ['src'], options),
      ),
      'api.UnreserveOptions': await optionsOf((options) =>
        mail.unreserve('a:b', 'all', options),
      ),
      'api.CleanupOptions': await optionsOf((options) => mail.cleanup(options)),
      'api.DeliverOptions': await optionsOf((options) =>
        mail.deliverNext('a:b', options),
      ),
      'api.CompleteOptions': await optionsOf((options) =>
        mail.completeDelivery('', options),
      ),
      'api.ReleaseOptions': await optionsOf((options) =>
        mail.releaseDelivery('', options),
      ),
      'api.ExtendOptions': await optionsOf((options) =>
        mail.extendDelivery('', options),
      ),
      'api.WaitOptions': await optionsOf((options) =>
        mail.watch('a:b', options),
      ),
      'api.ListenOptions': await optionsOf((options) =>
        mail.listen('a:b', options),
      ),
      'api.ConsumeOptions': await optionsOf((options) =>
        mail.consume('a:b', () => {}, options),
      ),
    }
    t.mock.method(process.stderr, 'write', () => true)
    const results = [
      ['send(draft)', mail.send(draft)],
      ['send(draft)', mail.send({ ...draft, to: 'a:f', attach: [__filename] })],
      ['sendMany([])', mail.sendMany([draft])],
      ["watch('')", await mail.watch('a:b')],
      [
        "listen('').next().then((step) => (step.done ? undefined : step.value))",
        (await mail.listen('a:b').next()).value,
      ],
      ["read('')", mail.read('a:b')],
      ["show('')", mail.show(old)],
      ["thread('')", mail.thread(old)],
      ["search('')", mail.search('s')],
      ["deliverNext('')", claim('1')],
      ["extendDelivery('')", mail.extendDelivery(claim('1').token)],
      [
        "completeDelivery('')",
        mail.completeDelivery(claim('1').token, { reply: {} }),
      ],
      ["completeDelivery('')", mail.completeDelivery(claim('1').token)],
      [
        "releaseDelivery('')",
        mail.releaseDelivery(claim('1').token, { fail: true }),
      ],
      ["list('')", mail.list('a:b')],
      ["list('', { folder: 'sent' })", mail.list('a:a', { folder: 'sent' })],
      [
        "list('', { folder: 'failed' })",
        mail.list('a:b', { folder: 'failed' }),
      ],
      ["retry('', 'all')", mail.retry('a:b', 'all')],
      ["ack('', 'all')", mail.ack('a:b', 'all')],
      ["archive('', [])", mail.archive('a:b', [old])],
      ["delete('', [])", mail.delete('a:b', [mail.send(draft).id])],
      ['ask(draft)', await mail.ask(draft, { timeoutMs: 0 })],
      ['status()', mail.status()],
      [
        'sendMany([])',
        mail.sendMany([{ ...task, to: 'a:t,a:u', priority: 'urgent' }]),
      ],
      ['ask(draft)', await mail.ask(task, { timeoutMs: 0 })],
      ['tasks()', mail.tasks()],
      ["read('')", mail.read('a:t')],
      ["finish('', '')", mail.finish('a:t', mail.send(task).id)],
      ["cancel('', '')", mail.cancel('a:a', mail.send(task).id)],
      [
        "reassign('', '', { to: '' })",
        mail.reassign('a:a', mail.send(task).id, { to: 'a:u' }),
      ],
      ["read('')", mail.read('a:a')],
      ["join('')", mail.join('a:b', { role: 'Tests', session: 's1' })],
      ["reserve('', [])", mail.reserve('a:b', ['src'])],
      ['who()', mail.who()],
      ["unreserve('', 'all')", mail.unreserve('a:b', 'all')],
      ["retire('')", mail.retire('a:b')],
      [
        'cleanup({ olderThanDays: 1, dryRun: true })',
        mail.cleanup({ olderThanDays: 1, dryRun: true }),
      ],
      ['cleanup({ olderThanDays: 1 })', mail.cleanup({ olderThanDays: 1 })],
      ['storage()', mail.storage()],
    ]
    // An object literal must have every required key of its type, and no other.
    const literal = (keys) =>
      JSON.stringify(Object.fromEntries(keys.map((key) => [key, 1])))
    const source = [
      "import * as api from 'agent-mail'",
      'declare const mail: api.Mailbox, draft: api.Draft',
      ...Object.entries(names).map(
        ([type, keys]) =>
          `void (${literal(keys)} satisfies Record<Exclude<keyof ${type}, symbol | 'default'>, 1>)`,
      ),
      ...results.map(
        ([call, result]) =>
          `{ let result = await mail.${call}; result = ${JSON.stringify(result)} }`,
      ),
    ]
    compile(box, { 'check.mts': source.join('\n') })
    assert.doesNotMatch(
      read('index.d.ts').replaceAll(/\/\*[^]*?\*\//g, ''),
      /\bany\b(?!\?:)/,
    )
  },
)

test(
  'the examples and the README type-check and run, through import and require',
  NOT_WINE,
  (t) => {
    const box = new Scratch(t)
    compile(box, {
      'pool.mts': read('examples/worker-pool.mts'),
      'plugin.cts': read('examples/plugin.cts'),
      'readme.mts': blocks('ts')[0],
    })
    const output = (file) =>
      box.exec([file], { file: process.execPath }).stdout.trim().split('\n')
    const answers = [1, 2, 3, 4, 5, 6].map((n) => `Chapter ${n}: ${n} words`)
    assert.deepEqual(output('pool.mjs'), [
      'Chapter 3 will be tried again after Error: a passing fault',
      ...answers,
    ])
    assert.deepEqual(output('plugin.cjs'), [
      'Mail from example:lead: Sent before the start',
      'Mail from example:lead: Sent while running',
    ])
    assert.deepEqual(output('readme.mjs'), ['Done: Run the tests'])
  },
)

test("the README's shell session runs", POSIX, (t) => {
  const box = new Scratch(t)
  const script = blocks('sh')
    .find((block) => block.startsWith('agent-mail send'))
    .replace(' ID ', ' "$(agent-mail log | cut -c13-18)" ')
  const env = { PATH: path.dirname(EXE) + path.delimiter + process.env.PATH }
  const { status, stdout, stderr } = box.exec(['-ec', script], {
    file: 'sh',
    cwd: ROOT,
    env,
  })
  assert.equal(status, 0, stderr)
  assert.match(
    stdout,
    /"subject": "Review this"[^]*"state": "done"[^]*app:worker +[^]*"more_commands"/,
  )
})
