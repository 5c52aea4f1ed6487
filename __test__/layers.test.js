'use strict'
// Imports point one way, and only `store` knows SQL. The patterns rely on rustfmt's layout, and test code is exempt.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')

const SRC = path.join(__dirname, '..', 'src')
/** A module may use those of any later layer. */
const LAYERS = [
  ['main', 'lib'],
  ['cli'],
  ['mcp', 'view', 'relay', 'workers', 'runtimes'],
  ['process'],
  ['mailbox'],
  ['store'],
  ['platform'],
  ['mail'],
]
const ALLOWED = Object.fromEntries(
  LAYERS.flatMap((layer, at) =>
    layer.map((name) => [name, LAYERS.slice(at + 1).flat()]),
  ),
)
ALLOWED.mcp.push('workers', 'runtimes')
ALLOWED.workers.push('runtimes')
ALLOWED.node = ['mailbox', 'platform', 'mail']

const TEST_FILE = /(^|\/)tests(\/|\.rs$)/
const TEST_MODULE = /^mod tests \{$[^]*?^\}/gm
const COMMENT = /^ *\/\/.*/gm
const SQL =
  /\b(rusqlite|libsqlite3_sys)\b|"\s*(SELECT|PRAGMA|VACUUM|BEGIN|WITH)\s|\b(INSERT (OR \w+ )?INTO|DELETE FROM|UPDATE \w+ SET|(CREATE|DROP|ALTER) (TABLE|INDEX|TRIGGER|VIEW))\b/

/** The top-level module that a file belongs to. */
const moduleOf = (file) => file.match(/^\w+/)[0]

/** The top-level modules that `code` names, in `crate::name` or in `use crate::{…};`. */
function modulesUsed(code) {
  const paths = [...code.matchAll(/\bcrate::(\w+)/g)].map(([, name]) => name)
  const grouped = [...code.matchAll(/\buse crate::\{([^;]*)\};/g)].flatMap(
    ([, group]) => {
      while (group.includes('{')) group = group.replaceAll(/\{[^{}]*\}/g, '')
      return group.split(',').flatMap((item) => item.match(/\w+/) ?? [])
    },
  )
  return new Set([...paths, ...grouped])
}

function wrongImports({ file, code }) {
  const own = moduleOf(file)
  if (!ALLOWED[own]) return [`${file} has no place in LAYERS`]
  return [...modulesUsed(code)]
    .filter((used) => used !== own && !ALLOWED[own].includes(used))
    .map((used) => `${file} uses ${used}`)
}

function hasStraySql({ file, code }) {
  if (moduleOf(file) === 'store') return false
  // Our error type carries SQLite's own error up to the part of `store` that explains it.
  if (file === 'mail/error.rs') code = code.replaceAll('rusqlite::Error', '')
  return file.endsWith('.sql') || SQL.test(code)
}

const SOURCES = fs
  .readdirSync(SRC, { recursive: true })
  .map((file) => file.replaceAll(path.sep, '/'))
  .filter((file) => /\.(rs|sql)$/.test(file) && !TEST_FILE.test(file))
  .map((file) => ({
    file,
    code: fs
      .readFileSync(path.join(SRC, file), 'utf8')
      .replaceAll(TEST_MODULE, '')
      .replaceAll(COMMENT, ''),
  }))

test('no import points back or sideways', () => {
  assert.deepEqual(SOURCES.flatMap(wrongImports), [])
})

test('only store has SQL', () => {
  assert.deepEqual(
    SOURCES.filter(hasStraySql).map(({ file }) => file),
    [],
  )
})

test('the check finds a wrong import in a path and in a group', () => {
  const code = `
    use crate::{
        mail::{cli, error::{Error, Result}},
        view::Frame,
    };
    fn f() { crate::mailbox::open() }`
  assert.deepEqual(wrongImports({ file: 'store/a.rs', code }), [
    'store/a.rs uses mailbox',
    'store/a.rs uses view',
  ])
})

test('the check finds SQL outside store', () => {
  assert.ok(hasStraySql({ file: 'cli/a.rs', code: 'run("SELECT 1")' }))
})
