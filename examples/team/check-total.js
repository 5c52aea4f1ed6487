'use strict'
// node check-total.js WORDS
// The check of the last task. It passes if total.txt has that number.

const fs = require('node:fs')

const [expected] = process.argv.slice(2)
const total = fs.readFileSync('total.txt', 'utf8')
const isRight = total === expected
console.log(
  `  check: total.txt says ${total}, which is ${isRight ? 'right' : 'wrong'}`,
)
process.exitCode = isRight ? 0 : 1
