CREATE TABLE known_repositories (id INTEGER PRIMARY KEY, path TEXT NOT NULL, folder_id TEXT, remote TEXT, project TEXT NOT NULL);
-- The project of the repository in which a conversation starts.
CREATE INDEX known_repositories_by_path ON known_repositories (path);

-- Where each conversation is in its turn.
ALTER TABLE conversations ADD COLUMN activity TEXT NOT NULL DEFAULT '';
ALTER TABLE conversations ADD COLUMN since INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN turn TEXT NOT NULL DEFAULT '';
ALTER TABLE conversations ADD COLUMN subagents INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN needs_primer INTEGER NOT NULL DEFAULT 0;

-- The optional fields of a message, as a JSON object. Most messages have none, and so no row.
CREATE TABLE message_headers (message INTEGER PRIMARY KEY, headers TEXT NOT NULL);

-- `alarm` is when the task is next to be looked at: its deadline, or 0 once it has an outcome that its
-- sender has not heard of. The row repeats enough of the message to report on it after that is deleted.
CREATE TABLE tasks (message INTEGER PRIMARY KEY, id TEXT, sender TEXT, recipient TEXT, state TEXT, opened INTEGER, due INTEGER, alarm INTEGER, told INTEGER, reply TEXT);
CREATE INDEX tasks_by_recipient ON tasks (recipient, state);
CREATE INDEX tasks_by_sender ON tasks (sender, state);
CREATE INDEX tasks_by_alarm ON tasks (alarm) WHERE alarm NOT NULL;
-- The open tasks between two agents whose sender has not been told that the recipient is gone, or quiet.
CREATE INDEX tasks_open ON tasks (sender, recipient, told & 6, opened) WHERE state IN ('pending', 'started');

-- A task follows its delivery, whichever program moves that on. An acknowledgement completes a delivery
-- only if a consumer holds it, and `retry` is the one way back from an outcome.
CREATE TRIGGER task_moved AFTER UPDATE OF place, stamps ON copies BEGIN
  UPDATE tasks SET alarm = CASE WHEN NEW.place = 'deleted' THEN NULL
    WHEN 'failed' IN (NEW.place, state) OR OLD.place = 'in_progress' AND NEW.stamps > 1 THEN 0 ELSE alarm END,
  state = CASE WHEN NEW.place = 'deleted' THEN 'cancelled' WHEN NEW.place = 'failed' THEN 'failed'
    WHEN OLD.place = 'in_progress' AND NEW.stamps > 1 THEN 'done' WHEN NEW.stamps THEN 'started' ELSE 'pending' END
  WHERE message = NEW.seq AND (state IN ('pending', 'started') OR state = 'failed' AND OLD.place = 'failed' AND NEW.place = 'pending');
END;

-- Only another tool deletes an open task. It then fails, and its row stays until the sender has been told.
CREATE TRIGGER message_erased AFTER DELETE ON messages BEGIN
  DELETE FROM message_headers WHERE message = OLD.seq;
  UPDATE tasks SET alarm = 0, state = 'failed' WHERE message = OLD.seq AND state IN ('pending', 'started');
  DELETE FROM tasks WHERE message = OLD.seq AND alarm ISNULL;
END;

-- The urgent messages that may still be unacknowledged, by recipient.
CREATE TABLE urgent (agent TEXT, message INTEGER, PRIMARY KEY (agent, message)) WITHOUT ROWID;
-- When a conversation was last told of urgent mail.
ALTER TABLE conversations ADD COLUMN urged INTEGER NOT NULL DEFAULT 0;

-- The times of the latest messages between two conversations. Mail after `muted_after` wakes neither.
CREATE TABLE exchanges (one TEXT, other TEXT, times TEXT, muted_after INTEGER, expires INTEGER, PRIMARY KEY (one, other)) WITHOUT ROWID;

-- The top of the working tree that a conversation began in.
ALTER TABLE conversations ADD COLUMN folder TEXT NOT NULL DEFAULT '';
-- An agent's latest conversation, though it has ended.
CREATE INDEX conversations_by_time ON conversations (agent, seen);

-- What is known of an agent beyond its mail, and the working tree and runtime that its name is remembered for.
CREATE TABLE members (agent TEXT PRIMARY KEY, role TEXT, retired INTEGER, seen INTEGER, folder TEXT, runtime TEXT, rank INTEGER, joined INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;

-- `path` and `on_disk` are the two forms in which paths are compared.
CREATE TABLE reservations (agent TEXT, path TEXT, on_disk TEXT, shown TEXT, since INTEGER, expires INTEGER, PRIMARY KEY (agent, path)) WITHOUT ROWID;
-- An agent's recent edit of a path, where `other` is empty; or else that it has been warned of that other agent there.
CREATE TABLE edits (path TEXT, agent TEXT, other TEXT, on_disk TEXT, expires INTEGER, PRIMARY KEY (path, agent, other)) WITHOUT ROWID;
