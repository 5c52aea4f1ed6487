'use strict'
// A stand-in for the model. It speaks the runtimes' APIs on loopback, and hands each request to
// the test, which asserts on what the model received and then scripts the answer.

const assert = require('node:assert/strict')
const { randomUUID } = require('node:crypto')
const { once } = require('node:events')
const http = require('node:http')
const { setTimeout: sleep } = require('node:timers/promises')
const { until } = require('../support.js')

const PROSE_KEYS = new Set([
  'text',
  'content',
  'output',
  'error',
  'parts',
  'functionResponse',
  'response',
])

/** All the prose within a message of any of the APIs. */
function textOf(value) {
  if (typeof value === 'string') return value
  const parts = Array.isArray(value)
    ? value
    : Object.entries(value ?? {})
        .filter(([key]) => PROSE_KEYS.has(key))
        .map(([, part]) => part)
  return parts.map(textOf).filter(Boolean).join('\n')
}

const named = (events) =>
  events
    .map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`)
    .join('')
const unnamed = (events) =>
  events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('')

/** For each API: its path, a request's messages, and the stream that gives an answer of `text` or a tool `call`. */
const APIS = [
  {
    path: /\/v1\/messages(\?|$)/,
    messages: (body) => [
      { role: 'system', content: body.system },
      ...body.messages,
    ],
    stream: ({ text, call, id }) =>
      named([
        {
          type: 'message_start',
          message: {
            id: `msg_${id}`,
            type: 'message',
            role: 'assistant',
            model: 'stand-in',
            content: [],
            usage: { input_tokens: 1, output_tokens: 1 },
          },
        },
        {
          type: 'content_block_start',
          index: 0,
          content_block: call
            ? {
                type: 'tool_use',
                id: `toolu_${id}`,
                name: call.name,
                input: {},
              }
            : { type: 'text', text: '' },
        },
        {
          type: 'content_block_delta',
          index: 0,
          delta: call
            ? {
                type: 'input_json_delta',
                partial_json: JSON.stringify(call.input),
              }
            : { type: 'text_delta', text },
        },
        { type: 'content_block_stop', index: 0 },
        {
          type: 'message_delta',
          delta: { stop_reason: call ? 'tool_use' : 'end_turn' },
          usage: { output_tokens: 1 },
        },
        { type: 'message_stop' },
      ]),
  },
  {
    path: /\/v1\/responses$/,
    messages: (body) =>
      body.input.map((item) => ({
        ...item,
        role:
          item.role ?? (item.type.endsWith('_output') ? 'tool' : 'assistant'),
      })),
    stream: ({ text, call, id }) => {
      const tool =
        call &&
        (typeof call.input === 'string'
          ? { type: 'custom_tool_call', input: call.input }
          : { type: 'function_call', arguments: JSON.stringify(call.input) })
      const item = call
        ? {
            ...tool,
            id,
            call_id: id,
            name: call.name,
            namespace: call.namespace,
          }
        : {
            type: 'message',
            id,
            role: 'assistant',
            content: [{ type: 'output_text', text }],
          }
      return named([
        { type: 'response.created', response: { id } },
        { type: 'response.output_item.done', item },
        {
          type: 'response.completed',
          response: {
            id,
            status: 'completed',
            output: [item],
            usage: { input_tokens: 1, output_tokens: 1, total_tokens: 2 },
          },
        },
      ])
    },
  },
  {
    path: /:(streamG|g)enerateContent/,
    messages: (body) => [
      { role: 'system', ...body.systemInstruction },
      ...body.contents.map((content) => ({
        ...content,
        role: content.role === 'model' ? 'assistant' : content.role,
      })),
    ],
    stream: ({ text, call }, url) => {
      const parts = [
        call
          ? { functionCall: { name: call.name, args: call.input } }
          : { text },
      ]
      const answer = {
        candidates: [
          { content: { role: 'model', parts }, finishReason: 'STOP' },
        ],
      }
      return url.includes(':stream')
        ? unnamed([answer])
        : JSON.stringify(answer)
    },
  },
  {
    path: /\/v1\/chat\/completions$/,
    messages: (body) => body.messages,
    stream: ({ text, call, id }) => {
      const delta = call
        ? {
            tool_calls: [
              {
                index: 0,
                id,
                type: 'function',
                function: {
                  name: call.name,
                  arguments: JSON.stringify(call.input),
                },
              },
            ],
          }
        : { content: text }
      return `${unnamed([
        { id, choices: [{ index: 0, delta }] },
        {
          id,
          choices: [
            {
              index: 0,
              delta: {},
              finish_reason: call ? 'tool_calls' : 'stop',
            },
          ],
        },
      ])}data: [DONE]\n\n`
    },
  },
]

/** One request, which the runtime waits on until the test answers it. */
class Request {
  constructor(api, url, body, response) {
    Object.assign(this, { api, url, body, response, at: performance.now() })
    this.messages = api
      .messages(body)
      .map((message) => ({ role: message.role, text: textOf(message) }))
    /** All that the model can see. */
    this.text = this.messages.map(({ text }) => text).join('\n')
    /** What has been added since the model last spoke. */
    this.added = this.messages
      .slice(
        this.messages.findLastIndex(({ role }) => role === 'assistant') + 1,
      )
      .map(({ text }) => text)
      .join('\n')
  }

  /** An errand of the runtime's, such as a title, has no tools or asks for JSON. It is no part of the conversation. */
  get isErrand() {
    const { tools, input, text } = this.body
    return (
      Boolean(text?.format) ||
      !(tools?.length || input?.some((item) => item.tools?.length))
    )
  }

  #answer(answer) {
    const content = this.api.stream(
      { ...answer, id: randomUUID().replaceAll('-', '') },
      this.url,
    )
    this.response
      .writeHead(200, {
        'content-type': content.startsWith('{')
          ? 'application/json'
          : 'text/event-stream',
      })
      .end(content)
  }

  say(text) {
    this.#answer({ text })
  }

  call(call) {
    this.#answer({ call })
  }

  /** Refuses as at a rate limit, and asks for no retry. */
  limit() {
    const error = {
      type: 'rate_limit_error',
      code: 429,
      message: 'The stand-in is at its limit.',
    }
    this.response
      .writeHead(429, {
        'content-type': 'application/json',
        'x-should-retry': 'false',
        'retry-after-ms': '1',
      })
      .end(JSON.stringify({ type: 'error', error }))
  }

  /**
   * Refuses as when a subscription's allowance is used up. It resets in `minutes`, if that is given. Claude Code and
   * Codex give up at once.
   */
  usageLimit(minutes) {
    const seconds = minutes && minutes * 60
    const reset = seconds && Math.floor(Date.now() / 1000) + seconds
    const isAnthropic = this.api === APIS[0]
    const error = {
      type: isAnthropic ? 'rate_limit_error' : 'usage_limit_reached',
      code: isAnthropic ? undefined : 'insufficient_quota',
      message: 'The stand-in has no allowance left.',
      resets_at: isAnthropic ? undefined : reset,
    }
    this.response
      .writeHead(429, {
        'content-type': 'application/json',
        'x-should-retry': 'false',
        'anthropic-ratelimit-unified-status': 'rejected',
        'anthropic-ratelimit-unified-representative-claim': 'five_hour',
        'x-codex-primary-used-percent': '100',
        'x-codex-primary-window-minutes': '300',
        ...(reset && {
          'retry-after': seconds,
          'anthropic-ratelimit-unified-reset': reset,
          'x-codex-primary-reset-at': reset,
        }),
      })
      .end(JSON.stringify({ type: 'error', error }))
  }

  fail() {
    const error = {
      type: 'invalid_request_error',
      code: 400,
      status: 'INVALID_ARGUMENT',
      message: 'The stand-in refuses.',
    }
    this.response
      .writeHead(400, { 'content-type': 'application/json' })
      .end(JSON.stringify({ type: 'error', error }))
  }
}

class Model {
  #waiting = []
  #server = http.createServer(async (request, response) => {
    const api = APIS.find(({ path }) => path.test(request.url))
    const text = Buffer.concat(
      await request.toArray().catch(() => []),
    ).toString()
    if (!api || !text) return response.writeHead(404).end()
    const parsed = new Request(api, request.url, JSON.parse(text), response)
    if (parsed.isErrand) parsed.say('Errand done.')
    else this.#waiting.push(parsed)
  })

  async listen() {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening')
    this.url = `http://127.0.0.1:${this.#server.address().port}`
    return this
  }

  get isAsked() {
    return this.#waiting.length > 0
  }

  /** The conversation's next request. */
  next() {
    return until(() => this.#waiting.shift())
  }

  /** Fails if a turn starts within `milliseconds`. Nothing signals that a runtime has decided to stay idle. */
  async staysIdle(milliseconds = 3000) {
    await sleep(milliseconds)
    assert.deepEqual(
      this.#waiting.map(({ added }) => added.slice(-300)),
      [],
    )
  }

  close() {
    this.#server.close().closeAllConnections()
  }
}

module.exports = { Model }
