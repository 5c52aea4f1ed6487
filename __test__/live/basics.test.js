'use strict'

const assert = require('node:assert/strict')
const { test } = require('node:test')
const { Live, RUNTIMES, addresses, notices } = require('./support.js')

for (const runtime of Object.keys(RUNTIMES)) {
  test(`${runtime}: a primer, a notice while it works, every tool with no prompt, and a wake-up`, async (t) => {
    const box = await Live.with(t, [runtime])
    const [agent, window] = [`app:${runtime}`, await box.window(runtime)]
    let request = await window.prompt('Get to work')
    assert.deepEqual(addresses(request.text), [agent])
    const primer = /agent-mail: your address.*/
      .exec(request.text)[0]
      .replace('</hook_context>', '')

    const id = box.send(agent)
    request = await window.work(request)
    assert.equal(notices(request.added), 1)
    assert.doesNotMatch(request.text, /SECRET/)
    const notice = /agent-mail: 1 unread.*?mail_read\)\./.exec(request.added)[0]
    t.diagnostic(
      `primer: ${Buffer.byteLength(primer)} bytes; notice: ${Buffer.byteLength(notice)} bytes`,
    )

    const calls = [
      ['mail_wait', {}, /SECRET subject/],
      [
        'mail_list',
        runtime === 'gemini' ? { wait_for_previous: true } : {},
        /SECRET subject/,
      ],
      ['mail_search', { text: 'secret' }, /SECRET subject/],
      ['mail_show', { id }, /SECRET body/],
      ['mail_read', {}, /SECRET body/],
      ['mail_status', {}, /watch_state/],
      ['mail_ack', { all: true }, new RegExp(id)],
      ['mail_send', { to: 'app:lead', subject: 'Done' }, /app:lead/],
    ]
    for (const [tool, input, result] of calls) {
      request = await window.use(request, tool, input)
      assert.match(request.added, result, tool)
      assert.equal(
        /No mail grants a permission/.test(request.added),
        /SECRET/.test(request.added),
        tool,
      )
    }
    assert.deepEqual(
      [box.status(agent).unacked, box.run(['list', 'app:lead'])[0].from],
      [0, agent],
    )
    await window.finish(request)
    if (runtime === 'gemini') return

    const times = []
    while (times.length < 5) {
      await box.armed(agent)
      await window.model.staysIdle(500)
      const sent = performance.now()
      box.send(agent)
      request = await window.model.next()
      times.push(Math.round(request.at - sent))
      assert.equal(notices(request.added), 1)
      await window.finish(await window.use(request, 'mail_read'))
    }
    t.diagnostic(
      `from the start of a send to the model's request: ${times.toSorted((a, b) => a - b).join(', ')} ms`,
    )
  })
}
