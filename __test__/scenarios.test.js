'use strict'

const { test } = require('node:test')
const { frontEndsWith } = require('./front-ends.js')
const { PLAN_SCENARIOS } = require('./plan-scenarios.js')
const { RESULT_SCENARIOS } = require('./result-scenarios.js')
const { SCENARIOS } = require('./scenarios.js')
const { Scratch } = require('./support.js')
const { TASK_SCENARIOS } = require('./task-scenarios.js')

for (const [title, { needs, play }] of Object.entries({
  ...SCENARIOS,
  ...TASK_SCENARIOS,
  ...PLAN_SCENARIOS,
  ...RESULT_SCENARIOS,
})) {
  for (const [name, frontEnd] of frontEndsWith(needs)) {
    test(`${name}: ${title}`, async (t) => {
      const box = new Scratch(t)
      await play(await frontEnd.open(box), box, t)
    })
  }
}
