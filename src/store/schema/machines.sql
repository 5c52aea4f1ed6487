-- What a relayed mailbox has heard of the machines that it trusts. Times are Unix milliseconds, by this machine's clock.
-- A mailbox from an earlier release lacks some or all of these tables until its relay next starts.

-- `locked` means that its latest envelope needs a key that is not here.
CREATE TABLE IF NOT EXISTS machines (
  name TEXT PRIMARY KEY, key TEXT NOT NULL, added INTEGER NOT NULL, heard INTEGER,
  version TEXT, trusts_us INTEGER, locked INTEGER NOT NULL DEFAULT 0, roster_at INTEGER
) WITHOUT ROWID;

-- For each public key, the id of the latest mail key for want of which its envelopes were passed over.
CREATE TABLE IF NOT EXISTS missing_keys (owner TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID;

-- One row: when this machine last sent a heartbeat.
CREATE TABLE IF NOT EXISTS own_heartbeat (at INTEGER NOT NULL);

CREATE TABLE IF NOT EXISTS remote_agents (agent TEXT, machine TEXT, report TEXT NOT NULL, PRIMARY KEY (agent, machine)) WITHOUT ROWID;

-- One row: the folder with the settings of the relay that serves this mailbox.
CREATE TABLE IF NOT EXISTS settings_folder (path TEXT NOT NULL);
