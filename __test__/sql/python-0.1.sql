/* The tables of a mailbox from version 0.1 of the Python tool. */
CREATE TABLE messages (
  id TEXT PRIMARY KEY, sender TEXT NOT NULL, recipient TEXT NOT NULL, subject TEXT NOT NULL,
  body TEXT NOT NULL DEFAULT '', refs TEXT, reply_to TEXT, type TEXT NOT NULL DEFAULT 'direct',
  ttl_hours INTEGER NOT NULL DEFAULT 24, created TEXT NOT NULL, read_at TEXT, acked_at TEXT
);
CREATE TABLE broadcast_acks (
  message_id TEXT NOT NULL, agent TEXT NOT NULL, read_at TEXT, acked_at TEXT, PRIMARY KEY (message_id, agent)
);
