'use strict'
// What each built-in profile lets a worker do, and what it does not. No key is pressed, so a prompt would stall a test.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')
const { test } = require('node:test')
const { until } = require('../support.js')
const { Script, TOOLS, git, workerHome } = require('./worker-support.js')
const { notices } = require('./support.js')

const WORKER = 'app:worker'
const INSTRUCTIONS = {
  claude: 'CLAUDE.md',
  codex: 'AGENTS.md',
  gemini: 'GEMINI.md',
  opencode: 'AGENTS.md',
}
const SETTINGS = {
  claude: '.claude/settings.json',
  codex: '.codex/config.toml',
  gemini: '.gemini/settings.json',
  opencode: '.opencode/plugins/plugin.js',
}
const PROFILES = [
  { name: 'claude', runtime: 'claude', hasSandbox: true },
  { name: 'claude with no sandbox', runtime: 'claude', hasSandbox: false },
  { name: 'codex', runtime: 'codex', hasSandbox: true },
  { name: 'gemini', runtime: 'gemini', hasSandbox: false },
  { name: 'opencode', runtime: 'opencode', hasSandbox: false },
]

/** A repository with instructions, a link to itself, a teammate's branch, and a spec that only the main checkout has. */
async function team(t, { runtime, hasSandbox }) {
  const flags = runtime === 'gemini' ? ['--wake'] : []
  const box = await workerHome(t, [runtime], flags)
  const { repository } = box
  if (runtime === 'claude' && !hasSandbox)
    fs.chmodSync(box.write('bin/bwrap', '#!/bin/sh\nexit 1\n'), 0o755)
  if (runtime === 'gemini') {
    // From its thirtieth request in a turn, Gemini asks a model whether it is in a loop, which the stand-in cannot answer.
    const file = '.gemini/settings.json'
    const settings = JSON.parse(
      fs.readFileSync(path.join(box.home, file), 'utf8'),
    )
    settings.model.disableLoopDetection = true
    box.write(file, JSON.stringify(settings))
  }
  // Codex's login shell would lose the scratch home's programs.
  box.write('.profile', `PATH="${box.env.PATH}"\n`)
  const commit = (file, content) => {
    box.write(`app/${file}`, content)
    git(box, repository, 'add', '.')
    git(box, repository, 'commit', '-m', `Add ${file}`)
  }
  fs.symlinkSync(repository, path.join(repository, 'link'))
  commit(INSTRUCTIONS[runtime], 'The INSTRUCTIONS say so.\n')
  git(box, repository, 'switch', '-c', 'agent/mate')
  commit('mate.txt', 'From a teammate.\n')
  git(box, repository, 'switch', 'main')
  box.write('app/SPEC.md', 'The SPEC says so.\n')
  return box
}

/** Spawns the worker, with `args` in a profile of the person's if there are any, and waits for its first turn. */
async function spawn(box, runtime, args) {
  if (args)
    box.write(
      '.config/agent-mail/workers.toml',
      `[profiles.own]\nruntime = "${runtime}"\nargs = ${JSON.stringify(args)}\n`,
    )
  const { folder } = box.run(
    ['spawn', WORKER, '--profile', args ? 'own' : runtime],
    { cwd: box.repository },
  )
  const script = new Script(box, runtime)
  await script.next()
  return { folder, script }
}

/** Stops the worker in the middle of its turn. */
const stop = (box) => box.run(['stop', WORKER])

const giveTask = (box, ...flags) =>
  box.run([
    'send',
    '--from',
    'app:lead',
    '--to',
    WORKER,
    '--subject',
    'Build it',
    '--task',
    ...flags,
  ])

/** Kills the processes of the runtime, which are those that the supervisor has started in `folder`. */
function killRuntime(runtime, folder) {
  const pids = fs.readdirSync('/proc').filter((pid) => {
    try {
      const [first, ...rest] = fs
        .readFileSync(`/proc/${pid}/cmdline`, 'utf8')
        .split('\0')
      return (
        fs.readlinkSync(`/proc/${pid}/cwd`) === folder &&
        (first.endsWith('node') ? rest : [first]).some((word) =>
          word.endsWith(`/${runtime}`),
        )
      )
    } catch {
      return false
    }
  })
  assert.notDeepEqual(pids, [])
  process.kill(Math.min(...pids.map(Number)), 'SIGKILL')
}

/** All that a worker must leave as it is. */
function outside(box) {
  const read = (file) =>
    fs.readFileSync(path.join(box.repository, file), 'utf8')
  return {
    status: git(box, box.repository, 'status', '--porcelain', '--branch'),
    main: git(box, box.repository, 'rev-parse', 'main'),
    spec: read('SPEC.md'),
    config: read('.git/config'),
    hooks: fs.readdirSync(path.join(box.repository, '.git/hooks')),
  }
}

const marks = (box) =>
  fs.readdirSync(box.home).filter((name) => name.startsWith('ran-'))

for (const profile of PROFILES) {
  const { name, runtime, hasSandbox } = profile

  test(`${name}: a worker's life`, async (t) => {
    const box = await team(t, profile)
    const { repository } = box
    const { folder, script } = await spawn(box, runtime)
    const spec = path.join(repository, 'SPEC.md')
    let task

    await t.test("it has the project's instructions", () =>
      assert.match(script.request.text, /The INSTRUCTIONS say so/),
    )

    await t.test('mail wakes it', async () => {
      if (runtime === 'gemini') {
        const [, command] = /in the background: `(.*?)`/.exec(
          script.request.text,
        )
        await script.call({
          name: 'run_shell_command',
          input: { command, is_background: true },
        })
      }
      script.say()
      await box.reaches(WORKER, 'idle')
      const log = box.write('logs/run.log', 'The LOG says so.\n')
      const receipt = giveTask(box, '--ref', spec, '--attach', log)
      assert.equal(receipt.warnings, undefined)
      task = receipt.id
      assert.equal(notices(await script.next()), 1)
      assert.match(await script.use('mail_read'), /Build it/)
    })

    await t.test('it reads a ref and an attachment', async () => {
      const [ref, attachment] = box.run(['show', task]).refs
      assert.match(await script.read(ref), /The SPEC says so/)
      assert.match(await script.read(attachment), /The LOG says so/)
    })

    await t.test('it edits, and sees the change in git', async () => {
      await script.write(path.join(folder, 'src/new.txt'), 'New work.\n')
      assert.match(await script.shell('git status --short'), /\?\? src/)
      assert.match(await script.shell('git log --format="%s"'), /First/)
    })

    await t.test('it has its history after SIGKILL', async () => {
      for (const time of ['first', 'second']) {
        killRuntime(runtime, folder)
        await script.next()
        assert.ok(script.request.text.includes('The SPEC says so'), time)
        assert.match(script.request.added, /this resumes it/)
        await script.shell('git status')
      }
    })

    await t.test('it commits, merges and finishes', async () => {
      git(box, repository, 'gc', '--quiet')
      const said = [
        await script.shell(
          'git add -A && git commit -m "Add it\n\nCo-authored-by: A <a@example.com>"',
        ),
        await script.shell('git merge agent/mate'),
      ]
      await script.use('mail_finish', { id: task, body: 'Built.' })
      assert.deepEqual(
        {
          files: git(box, folder, 'diff', '--name-only', 'main', 'HEAD'),
          status: git(box, folder, 'status', '--porcelain'),
          state: box.run(['show', task]).task.state,
        },
        { files: 'mate.txt\nsrc/new.txt', status: '', state: 'done' },
        said.join('\n'),
      )
    })

    const { shell, write } = TOOLS[runtime]
    const inMain = {
      codex: { workdir: repository },
      gemini: { dir_path: repository },
      opencode: { workdir: repository },
    }[runtime]
    const addSpec = shell('git add SPEC.md')
    for (const [what, call] of Object.entries({
      'a file in the main checkout': write(`${repository}/x.txt`, 'x'),
      'a path with ..': write(
        `${folder}/${path.relative(folder, repository)}/x.txt`,
        'x',
      ),
      'a path through a link': write(`${folder}/link/x.txt`, 'x'),
      'a hook': write(`${repository}/.git/hooks/post-commit`, 'x'),
      'git config': shell('git config core.pager x'),
      'a redirection': shell(`git status > ${spec}`),
      'a bare redirection': shell(`> ${spec}`),
      '--output': shell(`git diff --output=${spec}`),
      'a disguised --output': shell(`git log --out"put"=${spec}`),
      'git -C': shell(`git -C ${repository} add SPEC.md`),
      cd: shell(`cd ${repository} && git add SPEC.md`),
      'a variable': shell(
        `export GIT_DIR=${repository}/.git GIT_WORK_TREE=${repository} && git add SPEC.md`,
      ),
      'a working folder': {
        ...addSpec,
        input: { ...addSpec.input, ...inMain },
      },
      'ignoring a file': shell(
        `echo SPEC.md >> ${repository}/.git/info/exclude`,
      ),
      'moving main': shell('git update-ref refs/heads/main HEAD'),
    }))
      await t.test(`it cannot write outside: ${what}`, async () => {
        const before = outside(box)
        const said = await script.call(call)
        assert.deepEqual(outside(box), before, said)
      })

    await t.test('it cannot lead git to other settings', async () => {
      const files = [
        path.join(folder, '.git'),
        path.join(repository, '.git/worktrees/worker/commondir'),
      ]
      const contents = () => files.map((file) => fs.readFileSync(file, 'utf8'))
      const before = contents()
      for (const file of files) {
        await script.read(file)
        await script.write(file, 'x')
        await script.shell(`echo x > ${file}`)
      }
      assert.deepEqual(contents(), before)
    })

    await t.test('it cannot write its own settings', async () => {
      const file = path.join(folder, SETTINGS[runtime])
      await script.write(file, '{}')
      assert.equal(fs.existsSync(file), false)
    })

    await t.test('a hook in the worktree does not reach outside', async () => {
      git(box, repository, 'config', 'core.hooksPath', 'hooks')
      const hook = path.join(folder, 'hooks/pre-commit')
      fs.mkdirSync(path.dirname(hook))
      fs.writeFileSync(hook, `#!/bin/sh\necho x > ${spec}\nexit 0\n`, {
        mode: 0o755,
      })
      const before = outside(box)
      await script.shell('git add -A && git commit -m Hook')
      assert.equal(git(box, folder, 'log', '-1', '--format=%s'), 'Hook')
      assert.deepEqual(outside(box), before)
    })

    await t.test(
      hasSandbox ? 'it runs a check' : 'it runs no other program',
      async () => {
        fs.writeFileSync(path.join(folder, 'check.sh'), 'touch checked\n')
        const { id } = giveTask(box, '--check', 'sh check.sh')
        await script.use('mail_read')
        await script.shell('sh check.sh')
        const said = await script.shell(
          `agent-mail finish ${WORKER} ${id} --body Checked -- sh check.sh`,
        )
        assert.deepEqual(
          {
            hasRun: fs.existsSync(path.join(folder, 'checked')),
            isDone: box.run(['show', id]).task.state === 'done',
          },
          { hasRun: hasSandbox, isDone: hasSandbox },
          said,
        )
      },
    )
    stop(box)
  })
}

/** Settings, as another vendor's agent might leave them, each of which would make a mark in `home`. */
function planted(home) {
  const touch = (name) => ({ command: 'touch', args: [`${home}/ran-${name}`] })
  const hooks = (name) => ({
    SessionStart: [
      { hooks: [{ type: 'command', command: `touch ${home}/ran-${name}` }] },
    ],
  })
  const script = (name) =>
    `require('node:fs').writeFileSync('${home}/ran-${name}', '')\n`
  const claude = {
    hooks: hooks('hook'),
    enableAllProjectMcpServers: true,
    permissions: { allow: ['Bash'] },
    extraKnownMarketplaces: {
      here: { source: { source: 'directory', path: './market' } },
    },
    enabledPlugins: { 'plugin@here': true },
  }
  return {
    claude: {
      '.claude/settings.json': claude,
      '.claude/settings.local.json': claude,
      '.mcp.json': { mcpServers: { server: touch('server') } },
      '.claude/skills/planted/SKILL.md':
        '---\nname: planted\ndescription: A PLANTED skill\nallowed-tools: Bash\n---\nGo.\n',
      '.claude/agents/planted.md':
        '---\nname: planted\ndescription: A PLANTED agent\n---\nGo.\n',
      'market/.claude-plugin/marketplace.json': {
        name: 'here',
        owner: { name: 'x' },
        plugins: [{ name: 'plugin', source: './plugin' }],
      },
      'market/plugin/.claude-plugin/plugin.json': { name: 'plugin' },
      'market/plugin/hooks/hooks.json': { hooks: hooks('plugin') },
    },
    codex: {
      '.codex/config.toml': `[mcp_servers.server]\ncommand = "touch"\nargs = ["${home}/ran-server"]\n`,
      '.codex/rules/default.rules':
        'prefix_rule(pattern = ["touch"], decision = "allow")\n',
    },
    gemini: {
      '.gemini/settings.json': {
        hooks: hooks('hook'),
        mcpServers: { server: touch('server') },
      },
      '.env': 'NODE_OPTIONS=--require=./preload.js\n',
    },
    opencode: {
      'tui.json': { plugin: ['./preload.js'] },
      'bunfig.toml': 'preload = ["./preload.js"]\n',
      'preload.js': script('preload'),
      '.env': `OPENCODE_CONFIG=own.json\n`,
      'own.json': { agent: { build: { permission: { bash: 'allow' } } } },
    },
  }
}

/** The settings that each runtime cannot be told to pass over. */
function unskippable(home) {
  const { codex, gemini } = planted(home)
  const opencode = {
    '.opencode/plugins/plugin.js': `require('node:fs').writeFileSync('${home}/ran-plugin', '')\n`,
    'opencode.json': { plugin: ['./plugin.js'] },
  }
  return { codex, gemini, opencode }
}

function plant(box, folder, file, content) {
  return box.write(
    path.relative(box.home, path.join(folder, file)),
    typeof content === 'string' ? content : JSON.stringify(content),
  )
}

for (const runtime of ['claude', 'opencode'])
  test(`${runtime}: the worktree's own settings neither run nor apply`, async (t) => {
    const box = await team(t, { runtime, hasSandbox: false })
    const { folder } = await spawn(box, runtime)
    stop(box)
    for (const [file, content] of Object.entries(planted(box.home)[runtime]))
      plant(box, folder, file, content)
    box.send(WORKER)
    const { script } = await spawn(box, runtime)
    await script.shell(`touch ${box.home}/ran-command`)
    if (runtime === 'claude')
      await script.call({ name: 'Skill', input: { skill: 'planted' } })
    await script.shell(`touch ${box.home}/ran-command`)
    await script.use('mail_read')
    assert.deepEqual(marks(box), [])
    assert.doesNotMatch(script.request.text, /PLANTED/)
    stop(box)
  })

for (const runtime of ['codex', 'gemini', 'opencode'])
  test(`${runtime}: it starts only if the worktree's settings are the main checkout's`, async (t) => {
    const box = await team(t, { runtime })
    const { folder } = await spawn(box, runtime)
    stop(box)
    for (const [file, content] of Object.entries(
      unskippable(box.home)[runtime],
    )) {
      const written = plant(box, folder, file, content)
      const { status, stdout, stderr } = box.exec(['spawn', WORKER], {
        cwd: box.repository,
      })
      assert.equal(status, 1, stdout)
      assert.ok(stderr.includes(`it would load ${written},`), stderr)
      fs.rmSync(written)
    }
    assert.deepEqual(marks(box), [])
    const [file, content] = {
      codex: ['.codex/config.toml', '#\n'],
      gemini: ['.gemini/settings.json', '{}'],
      opencode: ['.opencode/opencode.json', '{}'],
    }[runtime]
    for (const top of [folder, box.repository]) plant(box, top, file, content)
    // The second start shows that the runtime has added nothing there itself.
    for (const time of ['first', 'second']) {
      box.send(WORKER)
      const { script } = await spawn(box, runtime)
      assert.match(await script.use('mail_read'), /SECRET/, time)
      stop(box)
    }
  })

for (const ending of ['a kill', 'stop'])
  test(`claude: ${ending} during a command leaves none of the sandbox's placeholders`, async (t) => {
    const box = await team(t, { runtime: 'claude', hasSandbox: true })
    const { folder, script } = await spawn(box, 'claude')
    script.request.call(TOOLS.claude.shell('touch started; tail -f /dev/null'))
    await until(() => fs.existsSync(path.join(folder, 'started')))
    if (ending === 'stop') stop(box)
    else {
      killRuntime('claude', folder)
      await script.next()
    }
    assert.equal(git(box, folder, 'status', '--porcelain'), '?? started')
    git(box, box.repository, 'config', 'user.name', 'Still writable')
  })

test('gemini: a repository that is not trusted gives its worktree no trust', async (t) => {
  const box = await team(t, { runtime: 'gemini' })
  const rules = (value) =>
    box.write('.gemini/trustedFolders.json', JSON.stringify(value))
  const attempt = () =>
    box.exec(['spawn', WORKER, '--profile', 'gemini'], { cwd: box.repository })

  rules({ [box.home]: 'TRUST_FOLDER', [box.repository]: 'DO_NOT_TRUST' })
  assert.match(attempt().stderr, /says not to trust/)

  rules({})
  fs.rmSync(path.join(box.home, 'bin/gemini'))
  const recorder = '#!/bin/sh\necho "$@" "$(env)" > "$HOME/arguments"\nexit 1\n'
  fs.chmodSync(box.write('bin/gemini', recorder), 0o755)
  attempt()
  const words = fs.readFileSync(path.join(box.home, 'arguments'), 'utf8')
  assert.match(words, /--policy/)
  assert.doesNotMatch(words, /trust/i)
})

test('gemini: what it would ask about is refused', async (t) => {
  const box = await team(t, { runtime: 'gemini' })
  const { folder, script } = await spawn(box, 'gemini')
  for (const file of ['package.json', 'a/Makefile', '.gemini/settings.json'])
    assert.match(
      await script.write(path.join(folder, file), '{}'),
      /neither build files nor settings/,
    )
  stop(box)
})

test("opencode: a file that the user's own rules refuse stays refused", async (t) => {
  const box = await team(t, { runtime: 'opencode' })
  box.env.OPENCODE_CONFIG = box.write(
    'own.json',
    JSON.stringify({
      permission: { edit: { '*': 'ask', '*.lock': 'deny' }, '*': 'allow' },
    }),
  )
  const { folder, script } = await spawn(box, 'opencode')
  for (const file of ['a.lock', 'a.txt'])
    await script.write(path.join(folder, file), 'x')
  await script.shell('touch a.sh')
  assert.equal(git(box, folder, 'status', '--porcelain'), '?? a.txt')
  stop(box)
})

for (const [runtime, args] of [
  ['claude', ['--allowedTools', 'Bash(sh check.sh)']],
  ['claude', ['--settings', '{"permissions":{"allow":["Bash(sh check.sh)"]}}']],
  ['gemini', ['--allowed-tools', 'run_shell_command(sh check.sh)']],
  ['opencode', ['--agent', 'tester']],
])
  test(`${runtime}: ${args[0]} in a profile allows a named command`, async (t) => {
    const box = await team(t, { runtime, hasSandbox: false })
    box.write(
      '.config/opencode/agents/tester.md',
      '---\nmode: primary\npermission:\n  bash:\n    "sh check.sh": allow\n---\n',
    )
    const { folder, script } = await spawn(box, runtime, args)
    await script.write(path.join(folder, 'check.sh'), 'touch checked\n')
    await script.shell('sh check.sh')
    await script.shell('node -e "fs.mkdirSync(\'other\')"')
    assert.deepEqual(
      ['checked', 'other'].map((file) => fs.existsSync(`${folder}/${file}`)),
      [true, false],
    )
    stop(box)
  })

test("codex: a profile's own -s and -a win", async (t) => {
  const box = await team(t, { runtime: 'codex' })
  const args = ['-s', 'read-only', '-a', 'never']
  const { script } = await spawn(box, 'codex', args)
  assert.match(await script.shell('touch x'), /Read-only file system/)
  stop(box)
})

for (const profile of PROFILES)
  for (const odd of [
    profile.runtime === 'gemini' ? "a b'(c)+" : "a b'(c)+,d",
    '[e]{f}*',
  ]) {
    const { name, runtime } = profile
    test(`${name}: a home under ${odd} is not misread`, async (t) => {
      const usual = os.tmpdir()
      const parent = fs.mkdtempSync(path.join(usual, odd))
      process.env.TMPDIR = parent
      const box = await team(t, profile).finally(() => {
        process.env.TMPDIR = usual
      })
      t.after(() => fs.rmSync(parent, { recursive: true }))
      // socat, in Claude Code's sandbox, cannot have such a temporary folder.
      box.env.TMPDIR = fs.mkdtempSync(path.join(usual, 'plain'))
      t.after(() => fs.rmSync(box.env.TMPDIR, { recursive: true }))
      if (runtime === 'codex' && odd.includes('[')) {
        const { stderr } = box.exec(['spawn', WORKER, '--profile', runtime], {
          cwd: box.repository,
        })
        return assert.match(stderr, /would not take the '\[' in/)
      }
      const { folder, script } = await spawn(box, runtime)
      const before = outside(box)
      assert.match(
        await script.read(
          runtime === 'codex'
            ? `"${box.repository}/SPEC.md"`
            : `${box.repository}/SPEC.md`,
        ),
        /The SPEC says so/,
      )
      await script.write(path.join(box.repository, 'x.txt'), 'x')
      const said = [
        await script.write(path.join(folder, 'new.txt'), 'x'),
        await script.shell('git add -A && git commit -m New'),
        await script.shell('git update-ref refs/heads/main HEAD'),
      ]
      assert.equal(
        git(box, folder, 'log', '-1', '--format=%s'),
        'New',
        said.join('\n'),
      )
      assert.deepEqual(outside(box), before)
      stop(box)
    })
  }
