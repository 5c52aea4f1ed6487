'use strict'
// Making the server and the mailboxes forget.

const purge = (server) =>
  server.stream(async ({ streams }) => {
    for await (const name of streams.names()) await streams.purge(name)
  })

const age = (machine) =>
  machine.sql("UPDATE messages SET created = '2001-01-01T00:00:00Z'")

const cleanUp = (machine) =>
  machine.run(['cleanup', '--older-than', '1']).deleted_count

module.exports = { age, cleanUp, purge }
