'use strict'
// A bare MCP client, light enough to run 150 of, and able to send what no real one would.

const { EXE } = require('../support.js')

/** Starts a server for a:a. `before` is shell text to run first. */
async function serve(box, before = '') {
  const server = box.start(
    ['-c', `${before}\nexec "$0" mcp --agent a:a`, EXE],
    { file: 'sh' },
  )
  /** `params` is JSON text. The id comes last, where the JavaScript SDK puts it. */
  server.post = (method, params) =>
    server.stdin.write(
      `{"jsonrpc":"2.0","method":"${method}","params":${params},"id":1}\n`,
    )
  server.ask = (method, params) => (server.post(method, params), server.json())
  /** Gives the tool's result, or `{error}` with the text of either kind of error. `given` may be JSON text. */
  server.call = async (tool, given) => {
    const text = typeof given === 'string' ? given : JSON.stringify(given)
    const { result, error } = await server.ask(
      'tools/call',
      `{"name":"mail_${tool}","arguments":${text}}`,
    )
    return error ? { error: error.message } : JSON.parse(result.content[0].text)
  }
  await server.ask(
    'initialize',
    '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"x","version":"1"}}',
  )
  return server
}

module.exports = { serve }
