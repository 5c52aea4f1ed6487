'use strict'
// To the Python tool a task is an ordinary message.

const path = require('node:path')
const { test } = require('node:test')
const { ROOT, Scratch } = require('../support.js')
const { playTasks } = require('./task-sequence.js')

const PYTHON = path.join(
  ROOT,
  '__test__/peers/python/agent-mail-cli-0.5.1/bin/agent-mail',
)

test('while the Python tool reads, acknowledges and cleans up tasks, their sender hears of each outcome once', (t) => {
  const box = new Scratch(t)
  box.run(['status'], { file: PYTHON })
  playTasks(t, box, PYTHON, ['read', 'ack', 'cleanup'])
})
