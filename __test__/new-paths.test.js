'use strict'
// Which text is taken for the name of a file that does not exist yet, and which is refused as guarding nothing.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')
const { pathToFileURL } = require('node:url')
const { connect } = require('./mcp-support.js')
const { IS_WINDOWS, POSIX, Scratch } = require('./support.js')

function shop(t) {
  const box = new Scratch(t)
  box.emptyRepository()
  for (const file of [
    'src/cart.ts',
    'src/order.ts',
    'docs/api/a.md',
    'README.md',
    'my app/a.ts',
  ])
    box.write(file, '')
  return box
}

const plain = (file) => `is not a plain path. Give '${file}'.`
const pattern = (folder) =>
  `is a pattern. Give each file by itself, or the folder '${folder}',`
const several = (first) =>
  `holds more than one path. Give each by itself, starting with '${first}'.`

test('what would guard nothing is refused with its fix', async (t) => {
  const box = shop(t)
  const cart = path.join(box.home, 'src/cart.ts')
  const onUnix = {
    'src\\cart.ts': plain('src/cart.ts'),
    '.\\app\\[id]\\page.tsx': plain('./app/[id]/page.tsx'),
    'app/\\[id\\]/page.tsx': plain('app/[id]/page.tsx'),
    'my\\ app/a.ts': plain('my app/a.ts'),
    'C:\\app\\cart.ts': "has ':' in a name.",
    'src/cart.ts ': plain('src/cart.ts'),
    './...': pattern('.'),
    [pathToFileURL(path.join(box.home, 'my app'))]: plain(`${box.home}/my app`),
  }
  for (const [given, expected] of Object.entries({
    'src/{cart,order}.ts': pattern('src'),
    '{src,docs}/new': pattern('.'),
    'new/part{1..3}.ts': pattern('new'),
    'src/car?.ts': pattern('src'),
    'src/**/*.ts': pattern('src'),
    '@src/*.ts': pattern('src'),
    '@src/cart.ts': plain('src/cart.ts'),
    '@/src/new.ts': plain('src/new.ts'),
    ' src/cart.ts': plain('src/cart.ts'),
    '"src/cart.ts"': plain('src/cart.ts'),
    "'my app'": plain('my app'),
    '`src/cart.ts`': plain('src/cart.ts'),
    'src/cart.ts,': plain('src/cart.ts'),
    'src/cart.ts:12': plain('src/cart.ts'),
    'src/cart.ts:12:3': plain('src/cart.ts'),
    'src/cart.ts#L12-L20': plain('src/cart.ts'),
    'src/cart.ts(12,3)': plain('src/cart.ts'),
    'src/cart.ts/total': plain('src/cart.ts'),
    'src/cart.ts+src/order.ts': several('src/cart.ts'),
    'src/cart.ts src/order.ts': several('src/cart.ts'),
    'src/cart.ts, src/order.ts': several('src/cart.ts'),
    'src/cart.ts and its tests': several('src/cart.ts'),
    'src/cart.ts::total': several('src/cart.ts'),
    '["src/cart.ts", "src/order.ts"]': several('src/cart.ts'),
    'my app/a.ts README.md': several('my app/a.ts'),
    [`${cart} ${cart}`]: several(cart),
    'src docs': several('src'),
    'src/ docs/': several('src/'),
    'src,lib': several('src'),
    'src/new docs/new': several('src/new'),
    'lib/a.ts;lib/b.css': several('lib/a.ts'),
    'a.ts b.css': several('a.ts'),
    '$PWD/src': "starts with '$'",
    '!src': "starts with '!'",
    'https://example.com/cart.ts': "has ':' in a name.",
    'src/<name>.ts': "has '<' in a name.",
    '""': 'is empty.',
    ...(IS_WINDOWS ? {} : onUnix),
  }))
    await t.test(given, () => {
      const error = box.fail(['reserve', 'a:b', given])
      assert.ok(error.includes(`' ${expected}`), error)
    })
})

test('the odd names that projects give their files are names', (t) => {
  const names = [
    'app/[id]/page.tsx',
    'app/[...slug]/page.tsx',
    'app/(shop)/x',
    'app/(..)photo/page.tsx',
    'app/@modal/page.tsx',
    'routes/$id.tsx',
    'routes/{-$lang}/+page.svelte',
    '{{cookiecutter.name}}/setup.py',
    'docs/release notes.md',
    'docs/api notes.md',
    'docs/Node.js notes.md',
    'docs/v1.2 notes.md',
    'docs/My Project/plan.md',
    'docs/Smith, John.md',
    "docs/it's 100% done.md",
    'docs/C# notes.md',
    'src/C#/a.cs',
    'src/c++/a.cc',
    'my app/new file.ts',
    'old README.md',
    '#draft.md',
  ]
  assert.deepEqual(shop(t).run(['reserve', 'a:b', ...names]).paths, names)
})

test('a leading ./ makes a name of what starts with a sign', (t) => {
  assert.deepEqual(
    shop(t).run(['reserve', 'a:b', './@modal/page.tsx', './$id.tsx']).paths,
    ['@modal/page.tsx', '$id.tsx'],
  )
})

test('whatever exists is a name, and so is a new file in it', POSIX, (t) => {
  const box = shop(t)
  const folders = ['{a,b}', 'why?', '@src', 'a\\b', 'src docs', 'a:12', '"a"']
  for (const folder of folders) fs.mkdirSync(path.join(box.home, folder))
  const names = folders.flatMap((folder) => [folder, `${folder}/new.ts`])
  assert.deepEqual(box.run(['reserve', 'a:b', ...names]).paths, names)
})

test(
  'an odd name can be renewed and unreserved after its file has gone',
  POSIX,
  (t) => {
    const box = shop(t)
    const file = box.write('why?.md', '')
    box.run(['reserve', 'a:b', file])
    fs.rmSync(file)
    for (const command of ['reserve', 'unreserve'])
      assert.deepEqual(box.run([command, 'a:b', file]).paths, ['why?.md'])
  },
)

test('unreserve refuses what would end nothing', (t) => {
  const box = shop(t)
  box.run(['reserve', 'a:b', 'src/cart.ts'])
  assert.match(
    box.fail(['unreserve', 'a:b', '@src/cart.ts']),
    /Give 'src\/cart.ts'/,
  )
})

test('MCP has the same rule', async (t) => {
  const mcp = await connect(shop(t))
  assert.match(
    await mcp.fail('reserve', { paths: ['@src/cart.ts'] }),
    /Give 'src\/cart.ts'/,
  )
})

test('the API has the same rule', (t) => {
  const box = shop(t)
  assert.throws(
    () => box.open().reserve('a:b', ['src docs'], { cwd: box.home }),
    {
      code: 'invalid_input',
      message: /starting with 'src'/,
    },
  )
})
