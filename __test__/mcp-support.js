'use strict'

const assert = require('node:assert/strict')
const { Client } = require('@modelcontextprotocol/client')
const { StdioClientTransport } = require('@modelcontextprotocol/client/stdio')
const { EXE } = require('./support.js')

/** A client of a new server. `run` gives the result of a tool that must succeed, and `fail` the error of one that must not. */
async function connect(
  box,
  {
    args = ['--agent', 'a:b'],
    command = [EXE, 'mcp', ...args],
    name = 'test',
    env,
    cwd = box.home,
    options,
  } = {},
) {
  const client = new Client({ name, version: '1' }, options)
  await client.connect(
    new StdioClientTransport({
      command: command[0],
      args: command.slice(1),
      cwd,
      env: { ...box.env, ...env },
    }),
  )
  box.onEnd(() => client.close())
  const call =
    (expectError) =>
    async (tool, given = {}, { _meta, ...rest } = {}) => {
      const { content, isError } = await client.callTool(
        { name: `mail_${tool}`, arguments: given, _meta },
        rest,
      )
      assert.equal(!!isError, expectError, content[0].text)
      const result = JSON.parse(content[0].text)
      assert.equal(content[0].text, JSON.stringify(result))
      return expectError ? result.error : result
    }
  return Object.assign(client, { run: call(false), fail: call(true) })
}

module.exports = { connect }
