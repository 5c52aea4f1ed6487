'use strict'
// The core checks requests. These are the checks that JSON cannot carry to it.

const { invalid } = require('./errors.js')

const OBJECTS = new Set(['draft', 'reply', 'options', 'filter', 'query'])

/** @param {string} name of an option, which may be any length */
const clip = (name) => (name.length > 300 ? `${name.slice(0, 300)}…` : name)

/** @param {unknown} value */
const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1)

/**
 * Refuses what JSON would drop or turn into something else.
 * @this {Record<string, unknown>}
 * @param {string} key
 * @param {unknown} converted the value after its toJSON()
 */
function checkValue(key, converted) {
  const value = this[key]
  if (typeof value === 'string' && value.isWellFormed() && !OBJECTS.has(key))
    return value
  if ((key === 'since' || key === 'due') && kindOf(value) === 'Date')
    return converted ?? 'Invalid Date'
  // serde would take an array for a struct, field by field.
  if (OBJECTS.has(key) && (value != null || key !== 'reply'))
    checkObject(key, value)
  if (key === 'drafts' && Array.isArray(value))
    value.forEach((draft, at) => checkObject(`drafts[${at}]`, draft))
  if (typeof value === 'string') {
    throw invalid(
      `Invalid ${clip(key)}: it has half of a surrogate pair, as slice() can leave. Use toWellFormed().`,
    )
  }
  if (typeof value === 'number' && !Number.isFinite(value))
    throw invalid(`Invalid ${clip(key)}: ${value} is not a finite number.`)
  if (
    !/^(String|Number|Boolean|Null|Undefined|Array|Object)$/.test(kindOf(value))
  ) {
    throw invalid(
      `Invalid ${clip(key)}: a ${kindOf(value)} is not allowed here. Use a plain value, array or object.`,
    )
  }
  return value
}

/** @param {Record<string, unknown>} request */
function encode(request) {
  try {
    return JSON.stringify(request, checkValue)
  } catch (error) {
    throw error instanceof TypeError
      ? invalid(`Invalid argument: ${error.message}`)
      : error
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function checkObject(name, value) {
  if (kindOf(value) !== 'Object')
    throw invalid(
      `Invalid ${name}: expected an object, got ${kindOf(value).toLowerCase()}.`,
    )
}

/** @typedef {[expected: string, test: (value: unknown) => boolean]} Rule */

/** @type {Record<string, Rule>} */
const WAIT_RULES = {
  signal: ['an AbortSignal', (value) => kindOf(value) === 'AbortSignal'],
  timeoutMs: [
    'a number, 0 or more',
    (value) => typeof value === 'number' && value >= 0,
  ],
}

/**
 * Checks the options of a wait, some of which never leave JavaScript.
 * @param {object} options
 * @param {Record<string, Rule>} [more]
 */
function checkWaitOptions(options, more) {
  checkOptions(options, { ...WAIT_RULES, ...more })
}

/**
 * @param {object} options
 * @param {Record<string, Rule>} byName
 */
function checkOptions(options, byName) {
  checkObject('options', options)
  const rules = new Map(Object.entries(byName))
  for (const [name, value] of Object.entries(options)) {
    const rule = rules.get(name)
    if (!rule) {
      const names = [...rules.keys()].map((known) => `\`${known}\``).join(', ')
      throw invalid(
        `Invalid options.${clip(name)}: unknown option \`${clip(name)}\`, expected one of ${names}.`,
      )
    }
    if (value !== undefined && !rule[1](value))
      throw invalid(`Invalid options.${name}: expected ${rule[0]}.`)
  }
}

module.exports = { checkObject, checkOptions, checkWaitOptions, encode }
