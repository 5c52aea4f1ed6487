-- Added by `relay init`, so that a mailbox with no relay has none of it to parse or run.
-- The triggers queue every writer's changes, and so use nothing newer than SQLite 3.31.

-- Those with IF NOT EXISTS outlive `relay remove`, so that a later relay knows what this one has read.
CREATE TABLE IF NOT EXISTS relay (
  since INTEGER NOT NULL, joined INTEGER NOT NULL DEFAULT 0, quiet INTEGER NOT NULL DEFAULT 0, published INTEGER NOT NULL DEFAULT 0,
  position INTEGER NOT NULL DEFAULT 0, position_time INTEGER, furthest INTEGER NOT NULL DEFAULT 0, judged_time INTEGER NOT NULL DEFAULT 0,
  incoming INTEGER NOT NULL DEFAULT 0, missed INTEGER NOT NULL DEFAULT 0, missed_at INTEGER, problem TEXT
);
INSERT INTO relay (since) SELECT ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'messages'), 0) WHERE NOT EXISTS (SELECT 1 FROM relay);

CREATE TABLE relay_projects (name TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS relay_homes (agent TEXT PRIMARY KEY, machine TEXT NOT NULL, rank INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE relay_outbox (
  n INTEGER PRIMARY KEY, kind TEXT NOT NULL, id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler,
  agent, place, read_at, acked_at, consumer, presentations, first_presented, due, reason, rank, seq
);

CREATE TABLE relay_versions (seq INTEGER, agent TEXT, rank INTEGER, n INTEGER NOT NULL, PRIMARY KEY (seq, agent)) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS relay_seen (key TEXT, through INTEGER, after INTEGER NOT NULL, PRIMARY KEY (key, through)) WITHOUT ROWID;

CREATE TABLE relay_early (id TEXT NOT NULL, change TEXT NOT NULL);
CREATE INDEX relay_early_by_id ON relay_early (id);

CREATE TABLE relay_rejected (
  id INTEGER PRIMARY KEY AUTOINCREMENT, reason TEXT NOT NULL, machine TEXT, key TEXT, at INTEGER NOT NULL, stream_time INTEGER,
  digest BLOB NOT NULL, size INTEGER NOT NULL, payload BLOB NOT NULL, UNIQUE (reason, digest)
);
CREATE INDEX relay_rejected_by_key ON relay_rejected (reason, key, machine);
CREATE TABLE relay_rejections (reason TEXT PRIMARY KEY, n INTEGER NOT NULL) WITHOUT ROWID;

-- Numbers follow the clock in microseconds, so that a mailbox restored from a backup uses none again.
CREATE VIEW relay_next (n) AS
SELECT max(ifnull((SELECT max(n) FROM relay_outbox), published) + 1, CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)) FROM relay;

-- The mail that other machines share. It belongs to its recipient's project, or if a broadcast to its sender's.
CREATE VIEW relay_mail AS
SELECT seq, id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler, read_at, acked_at FROM messages
WHERE seq > (SELECT since FROM relay WHERE NOT quiet) AND (NOT EXISTS (SELECT 1 FROM relay_projects) OR EXISTS (
  SELECT 1 FROM relay_projects WHERE instr(CASE recipient WHEN '*' THEN sender ELSE recipient END, name || ':') = 1));

CREATE TRIGGER relay_message AFTER INSERT ON messages BEGIN
  INSERT INTO relay_outbox (n, kind, id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler)
  SELECT n, 'message', id, sender, recipient, subject, body, refs, reply_to, created, type, from_handler
  FROM relay_mail, relay_next WHERE seq = NEW.seq;
END;

-- What another tool does to the mail of an address whose home is elsewhere stays here.
CREATE VIEW relay_stating (seq, agent) AS SELECT 0, 0 WHERE 0;
CREATE TRIGGER relay_state INSTEAD OF INSERT ON relay_stating BEGIN
  INSERT INTO relay_outbox (n, kind, id, agent, place, read_at, acked_at, consumer, presentations, first_presented, due, reason, rank, seq)
  SELECT n, 'state', id, c.agent, place, CASE WHEN broadcast THEN a.read_at ELSE m.read_at END,
    CASE WHEN broadcast THEN a.acked_at ELSE m.acked_at END, consumer, nullif(presentations, 0), first_presented, due, reason, rank, c.seq
  FROM relay_mail AS m CROSS JOIN copies AS c CROSS JOIN relay_next LEFT JOIN relay_homes AS h ON h.agent = c.agent
  LEFT JOIN broadcast_acks AS a ON broadcast AND message_id = id AND a.agent = c.agent
  WHERE m.seq = NEW.seq AND c.seq = NEW.seq AND c.agent = NEW.agent AND c.agent <> '*'
    AND (h.machine ISNULL OR h.machine = (SELECT machine FROM mailbox));
END;

CREATE TRIGGER relay_stated AFTER INSERT ON relay_outbox WHEN NEW.kind = 'state' BEGIN
  INSERT INTO relay_versions VALUES (NEW.seq, NEW.agent, NEW.rank, NEW.n)
  ON CONFLICT (seq, agent) DO UPDATE SET rank = NEW.rank, n = NEW.n;
END;

CREATE TRIGGER relay_copy_dropped AFTER DELETE ON copies BEGIN
  DELETE FROM relay_versions WHERE seq = OLD.seq AND agent = OLD.agent;
END;

CREATE TRIGGER relay_copy_added AFTER INSERT ON copies WHEN NEW.stamps BEGIN
  INSERT INTO relay_stating VALUES (NEW.seq, NEW.agent);
END;

CREATE TRIGGER relay_copy_changed AFTER UPDATE ON copies
WHEN NEW.place <> OLD.place OR NEW.stamps <> OLD.stamps OR NEW.due IS NOT OLD.due BEGIN
  INSERT INTO relay_stating VALUES (NEW.seq, NEW.agent);
END;

-- `delete` alone writes `removed`. What `cleanup` takes is each machine's own affair.
CREATE TRIGGER relay_deleted AFTER INSERT ON removed BEGIN
  INSERT INTO relay_outbox (n, kind, id) SELECT n, 'deleted', id FROM relay_mail, relay_next WHERE seq = NEW.seq;
END;
