'use strict'
// Imports point one way, and only `store` knows SQL. Code that is compiled for tests alone is exempt.

const assert = require('node:assert/strict')
const fs = require('node:fs')
const path = require('node:path')
const { test } = require('node:test')

const SRC = path.join(__dirname, '..', 'src')
/** A module may use those of any later layer. */
const LAYERS = [
  ['main', 'lib'],
  ['cli'],
  ['mcp', 'view', 'relay', 'runtimes'],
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
ALLOWED.mcp.push('runtimes')
ALLOWED.node = ['mailbox', 'platform', 'mail']

/** Comments, raw strings, strings, characters, words, `::`, and any other sign. */
const TOKEN =
  /\/\/.*|\/\*[^]*?\*\/|[bc]?r(#*)"[^]*?"\1|"(?:\\[^]|[^"\\])*"|'(?:\\.[^']*|[^'\\])'|\w+|::|\S/gu
const TEST_ONLY =
  /^#\[(test|cfg\(test\)|cfg\(all\((\w+(="[^"]*")?,)*test[,)].*)\]$/
const SQL =
  /^(rusqlite|libsqlite3_sys)$|"\s*(SELECT|PRAGMA|VACUUM|BEGIN|WITH)\s|\b(INSERT (OR \w+ )?INTO|DELETE FROM|UPDATE \w+ SET|(CREATE|DROP|ALTER) (TABLE|INDEX|TRIGGER|VIEW))\b/
/** Our error type has a variant that carries SQLite's own error up to the part of `store` that explains it. */
const WRAPS_SQLITE_ERRORS = 'mail/error.rs'
const DEPTH = { '{': 1, '(': 1, '[': 1, '}': -1, ')': -1, ']': -1 }

/** The index of the first of `ends` from `start` on that is outside all brackets, or of a bracket that closes an earlier one. */
function endOf(words, start, ends) {
  for (let at = start, depth = 0; at < words.length; at++) {
    depth += DEPTH[words[at]] ?? 0
    if (depth < 0) return at - 1
    if (depth === 0 && ends.includes(words[at])) return at
  }
  return words.length
}

/** Reads the path or `use` tree at `start`. Gives each path that it spells, and the index of its last word. */
function readPaths(words, start) {
  if (words[start] === '{') {
    const end = endOf(words, start, ['}'])
    const paths = []
    for (let at = start + 1; at < end; at = endOf(words, at, [',']) + 1)
      paths.push(...readPaths(words, at).paths)
    return { paths, end }
  }
  if (words[start + 1] !== '::') return { paths: [[words[start]]], end: start }
  const { paths, end } = readPaths(words, start + 2)
  return { paths: paths.map((rest) => [words[start], ...rest]), end }
}

/** The top-level module that `segments` leads to from `module`. A path of another crate stays in `module`. */
function topOf(segments, module) {
  let at = [...module]
  for (const segment of segments) {
    if (segment === 'crate') at = []
    else if (segment === 'super') at.pop()
    else if (segment !== 'self') at.push(segment)
  }
  return at[0] ?? 'lib'
}

/** What one file imports, where it has SQL, and the modules that it declares for tests alone. */
function scan(file, text) {
  const tokens = [...text.matchAll(TOKEN)].filter(
    ([word]) => !/^\/[/*]/.test(word),
  )
  const words = tokens.map(([word]) => word)
  const place = (at) =>
    `src/${file}:${text.slice(0, tokens[at].index).split('\n').length}`
  const base = file.replace(/(\/mod)?\.rs$/, '').split('/')
  const found = { file, from: base[0], imports: [], sql: [], testModules: [] }
  const inline = []
  for (let at = 0; at < words.length; at++) {
    while (inline.at(-1)?.end < at) inline.pop()
    const module = [...base, ...inline.map(({ name }) => name)]
    if (
      words[at] === '#' &&
      words[at + 1] === '[' &&
      TEST_ONLY.test(words.slice(at, endOf(words, at, [']']) + 1).join(''))
    ) {
      const rest = endOf(words, at, [']']) + 1
      // A comma ends a field or an arm, but not an item, whose generics may hold one.
      const isItem =
        /^(#\[.*\] )?(pub (\( \w+ \) )?)?(fn|impl|struct|enum|type|const|static|trait)\b/.test(
          words.slice(rest, rest + 6).join(' '),
        ) || words[rest] === '#'
      at = endOf(words, rest, isItem ? [';', '}'] : [';', '}', ','])
      if (words[at] === ';' && words[at - 2] === 'mod')
        found.testModules.push([...module, words[at - 1]].join('/'))
    } else if (words[at] === 'mod' && words[at + 2] === '{') {
      inline.push({ name: words[at + 1], end: endOf(words, at + 2, ['}']) })
    } else if (
      ['crate', 'super', 'self'].includes(words[at]) &&
      words[at + 1] === '::'
    ) {
      const { paths, end } = readPaths(words, at)
      for (const to of new Set(
        paths.map((segments) => topOf(segments, module)),
      ))
        if (to !== base[0]) found.imports.push({ to, place: place(at) })
      at = end
    } else if (
      SQL.test(words[at]) &&
      !(file === WRAPS_SQLITE_ERRORS && words[at] === 'rusqlite')
    ) {
      found.sql.push(place(at))
    }
  }
  return found
}

/** The faults of a crate, given as the text of each file under src/. */
function check(sources) {
  const scanned = Object.entries(sources)
    .filter(([file]) => file.endsWith('.rs'))
    .map(([file, text]) => scan(file, text))
  const testModules = scanned.flatMap((found) => found.testModules)
  const isProduct = (file) =>
    !testModules.some(
      (module) => file === `${module}.rs` || file.startsWith(`${module}/`),
    )
  const files = scanned.filter(({ file }) => isProduct(file))
  const imports = files.flatMap(({ from, imports: own }) =>
    own.map((one) => ({ from, ...one })),
  )
  const reach = (start) => {
    const reached = new Set(
      imports.filter(({ from }) => from === start).map(({ to }) => to),
    )
    for (const module of reached)
      for (const { from, to } of imports) if (from === module) reached.add(to)
    return reached
  }
  const modules = [...new Set(files.map(({ from }) => from))]
  return {
    imports: [
      ...modules
        .filter((name) => !ALLOWED[name])
        .map((name) => `${name} has no place in LAYERS`),
      ...imports
        .filter(({ from, to }) => !ALLOWED[from]?.includes(to))
        .map(({ from, to, place }) => `${place}: ${from} uses ${to}`),
    ],
    circle: modules.filter((name) => reach(name).has(name)),
    sql: [
      ...new Set(
        files.filter(({ from }) => from !== 'store').flatMap(({ sql }) => sql),
      ),
      ...Object.keys(sources).filter(
        (file) =>
          file.endsWith('.sql') &&
          !file.startsWith('store/') &&
          isProduct(file),
      ),
    ],
  }
}

const names = fs
  .readdirSync(SRC, { recursive: true })
  .filter((name) => /\.(rs|sql)$/.test(name))
const faults = check(
  Object.fromEntries(
    names.map((name) => [
      name.replaceAll(path.sep, '/'),
      fs.readFileSync(path.join(SRC, name), 'utf8'),
    ]),
  ),
)

test('no import points back or sideways', () =>
  assert.deepEqual(faults.imports, []))
test('no modules import each other in a circle', () =>
  assert.deepEqual(faults.circle, []))
test('only store has SQL', () => assert.deepEqual(faults.sql, []))

test('the check finds an import however it is written', () => {
  for (const [file, text, expected] of [
    ['store/a.rs', 'use crate::mailbox::Mailbox;', 'store uses mailbox'],
    [
      'store/a.rs',
      'use crate::{mail::{a::B, c as d}, view::{self, Bell},};',
      'store uses view',
    ],
    [
      'view/a.rs',
      `fn f<'a>(x: &'a str) { g('"', "//"); crate::relay::status::<u8>() }`,
      'view uses relay',
    ],
    [
      'mail/a/b.rs',
      'use super::super::super::store::Store;',
      'mail uses store',
    ],
    ['mail/a/mod.rs', 'use super::{x, super::{cli}};', 'mail uses cli'],
    [
      'mail/mod.rs',
      'mod inner { use super::x; } use super::store;',
      'mail uses store',
    ],
    ['mail/mod.rs', 'use super::*;', 'mail uses *'],
    ['runtimes/a.rs', 'use crate::mcp;', 'runtimes uses mcp'],
    ['node/a.rs', '#[cfg(not(test))] use crate::process;', 'node uses process'],
    [
      'cli/a.rs',
      '#[cfg(test)] mod tests { } use crate::node;',
      'cli uses node',
    ],
    [
      'platform/a.rs',
      'struct S { #[cfg(test)] a: u8, b: crate::store::B }',
      'platform uses store',
    ],
  ]) {
    assert.deepEqual(check({ [file]: text }).imports, [
      `src/${file}:1: ${expected}`,
    ])
  }
  assert.deepEqual(check({ 'extra.rs': '' }).imports, [
    'extra has no place in LAYERS',
  ])
  assert.deepEqual(
    check({
      'cli/a.rs': 'use crate::mcp;',
      'mcp/a.rs': 'use crate::runtimes;',
      'runtimes/a.rs': 'use crate::cli;',
    }).circle,
    ['cli', 'mcp', 'runtimes'],
  )
  assert.deepEqual(
    check({
      'cli/a.rs': 'rusqlite::Error;\nr#"SELECT "a" FROM b"#',
      'cli/b.sql': '',
    }).sql,
    ['src/cli/a.rs:1', 'src/cli/a.rs:2', 'cli/b.sql'],
  )
})

test('the check passes over comments, strings and code for tests', () => {
  const sources = {
    'mcp/a.rs':
      'use crate::{runtimes, mail::{cli, view}}; // crate::cli\n"crate::cli"; pub(crate) fn f() {}',
    'mail/mod.rs':
      '#[cfg(test)] pub mod tests; mod inner { use super::store; } #[cfg(all(unix, test))] #[test] fn f<A, B>() { crate::cli::f("SELECT 1") }',
    'mail/tests/a.rs': 'use crate::cli; use rusqlite;',
    'store/a.rs': 'use rusqlite; "SELECT 1"',
  }
  assert.deepEqual(check(sources), { imports: [], circle: [], sql: [] })
})
