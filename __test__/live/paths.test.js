'use strict'
// Each runtime is the judge of its own paths: a hook refuses a spelling exactly if the tool takes it to the reserved file.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { pathToFileURL } = require('node:url')
const { Live } = require('./support.js')

/** What a model might write for a new file, given its path from the top of the repository and its absolute one. */
const SPELLINGS = {
  absolute: (_, file) => file,
  relative: (name) => name,
  'a file URL': (_, file) => pathToFileURL(file).href,
  'from the home folder': (name) => `~/app/${name}`,
  'a mention': (name) => `@${name}`,
  'a mention from the top': (name) => `@/${name}`,
  'a space before': (_, file) => ` ${file}`,
  'a space after': (_, file) => `${file} `,
  'a no-break space': (_, file) => file.replace(' ', '\u00a0'),
  'an escaped space': (_, file) => file.replace(' ', '\\ '),
  'a percent code': (_, file) => file.replace(' ', '%20'),
  backslashes: (name) => name.replace('/', '\\'),
  quoted: (name) => `"${name}"`,
  'back out of a link': (_, file) => file.replace('/src/', '/link/../src/'),
  'relative, back out of a link': (name) => `link/../${name}`,
}

/** Files that exist, each with a name for it that an edit tool might put right. */
const NEAR_MISSES = {
  'src/a b.ts': 'src/a\u00a0b.ts',
  'src/at 9\u202fAM.ts': 'src/at 9 AM.ts',
  'src/it\u2019s.ts': "src/it's.ts",
  'src/cafe\u0301.ts': 'src/caf\u00e9.ts',
  'src/shop/order.ts': 'shop/order.ts',
}

const tool = (name, input) => ({ name, input })
const patch = (...lines) =>
  ['*** Begin Patch', ...lines, '*** End Patch'].join('\n')
const adding = (file) => patch(`*** Add File: ${file}`, '+new')

/** Windows that edit without asking. `write` makes a file, and `edit` changes one. */
const CASES = {
  pi: {
    write: (file) => tool('write', { path: file, content: 'new' }),
    edit: (file) =>
      tool('edit', { path: file, edits: [{ oldText: 'old', newText: 'new' }] }),
  },
  claude: {
    args: ['--permission-mode', 'dontAsk', '--allowedTools', 'Write'],
    write: (file_path) => tool('Write', { file_path, content: 'new' }),
  },
  codex: {
    args: ['-m', 'gpt-5.5', '-s', 'danger-full-access', '-a', 'never'],
    ready: /gpt-5.5 \w+/i,
    // A patch's header is trimmed for every runtime. That costs a needless refusal here, of a path that nobody means.
    except: 'a space before',
    write: (file) =>
      tool('apply_patch', adding(file).replace('*** Add', '  $&')),
  },
  gemini: {
    args: ['--approval-mode', 'auto_edit'],
    write: (file_path) => tool('write_file', { file_path, content: 'new' }),
    edit: (file_path) =>
      tool('replace', {
        file_path,
        instruction: 'Renew it.',
        old_string: 'old',
        new_string: 'new',
      }),
  },
  opencode: {
    env: { OPENCODE_PERMISSION: '{"external_directory":"allow"}' },
    write: (filePath) => tool('write', { filePath, content: 'new' }),
    edit: (filePath) =>
      tool('edit', { filePath, oldString: 'old', newString: 'new' }),
  },
  'opencode, with patches': {
    args: ['--model', 'stand-in/gpt-5-stand-in'],
    env: { OPENCODE_PERMISSION: '{"external_directory":"allow"}' },
    write: (file) => tool('apply_patch', { patchText: adding(file) }),
  },
  copilot: {
    args: ['--allow-all'],
    write: (file) => tool('create', { path: file, file_text: 'new' }),
    edit: (file, top) =>
      tool('edit', { path: `${top}/${file}`, old_str: 'old', new_str: 'new' }),
  },
  'copilot, with patches': {
    args: ['--allow-all'],
    env: { COPILOT_MODEL: 'gpt-5.4', COPILOT_PROVIDER_WIRE_API: 'responses' },
    write: (file) => tool('apply_patch', adding(file)),
  },
  qwen: {
    args: ['--approval-mode', 'yolo'],
    write: (file_path) => tool('write_file', { file_path, content: 'new' }),
  },
}

for (const [title, { write, edit, except, ...options }] of Object.entries(
  CASES,
)) {
  const [runtime] = title.split(',')
  test(`${title}: a path is read as the edit tool reads it`, async (t) => {
    const box = await Live.with(t, [runtime])
    const at = (file) => path.join(box.repository, file)
    for (const folder of ['src', 'lib/deep'])
      fs.mkdirSync(at(folder), { recursive: true })
    fs.symlinkSync('lib/deep', at('link'))
    const window = await box.window(runtime, options)
    let request = await window.prompt('Edit the files')

    async function make(call) {
      request.call(call)
      request = await window.model.next()
      return request.added
    }

    /** Whether the hook after an edit has recorded one of `file`. */
    function isRecorded(file) {
      const input = JSON.stringify({
        hook_event_name: 'PostToolUse',
        session_id: 'lead',
        cwd: box.repository,
        tool_name: 'Write',
        tool_input: { file_path: file },
      })
      const { stdout } = box.exec(['hook', 'claude', '--agent', 'app:lead'], {
        input,
      })
      return stdout.includes(`also edited by app:${runtime}`)
    }

    /** Makes the call while `file` is reserved, and again if it is refused. Gives whether it changed the file. */
    async function check(file, call) {
      box.run(['reserve', 'app:lead', file])
      const isRefused = /is reserved by app:lead/.test(await make(call))
      if (isRefused) await make(call)
      const isChanged =
        fs.existsSync(file) && /new/.test(fs.readFileSync(file, 'utf8'))
      assert.deepEqual(
        { isRefused, isRecorded: isRecorded(file) },
        { isRefused: isChanged, isRecorded: isChanged },
      )
      return isChanged
    }

    for (const [index, [kind, spell]] of Object.entries(SPELLINGS).entries()) {
      if (kind === except) continue
      await t.test(kind, async () => {
        const name = `src/my cart${index}.ts`
        const isChanged = await check(at(name), write(spell(name, at(name))))
        if (kind === 'absolute') assert.ok(isChanged, request.added)
      })
    }
    for (const [file, spelling] of edit ? Object.entries(NEAR_MISSES) : [])
      await t.test(`an edit of ${spelling}`, async () => {
        await check(
          box.write(`app/${file}`, 'old'),
          edit(spelling, box.repository),
        )
      })
  })
}
