//! Checking the file's schema and derived tables, and rebuilding them.

use rusqlite::ErrorCode;

use super::{
    Store, Tx,
    long_job::Job,
    migrations,
    tx::{queries, text},
};
use crate::mail::{
    copy::{CopyEvent, Stamps, State},
    error::{Error, Result},
    message::{Envelope, Seq},
    task::{Notice, TaskState},
    task_progress::{TaskEvent, TaskProgress},
    time::millis,
};

/// How many messages' numbers are held in memory during a pass over all of them.
const BATCH: i64 = 10_000;

queries!(Health from health);

/// A table, column, index, view or trigger.
pub struct Object {
    pub kind: String,
    pub name: String,
    definition: String,
}

/// How much of what is derived differs from what it is derived from.
#[derive(Debug, Default, PartialEq)]
pub struct Miscounts {
    pub copies: i64,
    pub counters: i64,
    /// The agents whose ranges of untouched broadcasts are wrong.
    pub gaps: i64,
    pub watches: i64,
    pub tasks: i64,
}

/// Every object that a mailbox of `format` should have, in the order of creation.
fn objects(format: i64) -> Result<Vec<Object>> {
    let model = migrations::empty_mailbox(format)?;
    let sql = "WITH ours AS (SELECT rowid, * FROM sqlite_schema WHERE sql NOT NULL AND name NOT LIKE 'sqlite%')
               SELECT type, name, sql, rowid, -1 FROM ours
               UNION ALL SELECT 'column', t.name || '.' || c.name, format('ALTER TABLE %s ADD %s %s', t.name, c.name, c.type)
                 || ifnull(iif(c.\"notnull\", ' NOT NULL', '') || ' DEFAULT ' || c.dflt_value, ''), t.rowid, cid
               FROM ours AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' ORDER BY 4, 5";
    Tx::begin(&model, "BEGIN")?.all(sql, [], |row| {
        Ok(Object {
            kind: text(row, 0)?,
            name: text(row, 1)?,
            definition: text(row, 2)?,
        })
    })
}

impl Tx<'_> {
    /// Gives this connection a cache of 256 MiB, for a job that passes over all the mail. Ids are random, so
    /// with the usual cache it would read each page of their index many times.
    pub fn cache_much(&self) -> Result<()> {
        Ok(self
            .connection
            .execute_batch("PRAGMA cache_size = -262144")?)
    }
}

impl Health<'_> {
    /// SQLite's first few complaints about the file.
    pub fn damage(&self) -> Result<Vec<String>> {
        #[cfg(test)]
        super::INTEGRITY_CHECKS.set(super::INTEGRITY_CHECKS.get() + 1);
        match self.all("PRAGMA integrity_check(3)", [], |row| text(row, 0)) {
            Err(Error::Sqlite(error))
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) =>
            {
                Ok(vec![error.to_string()])
            }
            verdict => Ok(verdict?.into_iter().filter(|line| line != "ok").collect()),
        }
    }

    /// The objects of `format` that are missing or have been changed.
    pub fn drift(&self, format: i64) -> Result<Vec<Object>> {
        let mut drifted = Vec::new();
        for object in objects(format)? {
            if let Some((table, column)) = object.name.split_once('.') {
                let sql = "SELECT max(name = ?2) = 0 FROM pragma_table_info(?1)";
                drifted.extend((self.number(sql, [table, column])? == 1).then_some(object));
                continue;
            }
            let found = self.first(
                "SELECT sql FROM sqlite_schema WHERE name = ?",
                [&object.name],
                |row| text(row, 0),
            )?;
            // Users add columns, and the Python tool formats the SQL of its indexes differently.
            let may_differ = object.kind == "table" || object.name.starts_with("idx_");
            if found.is_none_or(|found| !may_differ && found != object.definition) {
                drifted.push(object);
            }
        }
        Ok(drifted)
    }

    fn restore_objects(&self, format: i64) -> Result<()> {
        for Object {
            kind,
            name,
            definition,
        } in self.drift(format)?
        {
            let removal = if kind == "column" {
                String::new()
            } else {
                format!("DROP {kind} IF EXISTS {name};")
            };
            self.connection.execute_batch(&(removal + &definition))?;
        }
        Ok(())
    }

    fn for_each_message(&self, mut job: impl FnMut(&Envelope) -> Result<()>) -> Result<()> {
        let mut after = Seq::MIN;
        while let batch @ [.., last] = &self.envelopes_after(after, BATCH)?[..] {
            batch.iter().try_for_each(&mut job)?;
            after = last.seq;
        }
        Ok(())
    }

    /// The messages that are gone, but still have a copy or an open task.
    fn vanished_messages(&self) -> Result<Vec<Seq>> {
        let sql = "SELECT DISTINCT seq FROM (
                     SELECT seq FROM copies INDEXED BY sqlite_autoindex_copies_1
                     UNION ALL SELECT message FROM tasks WHERE state IN ('waiting', 'pending', 'started')
                   ) AS ours WHERE NOT EXISTS (SELECT 1 FROM messages WHERE seq = ours.seq)";
        self.all(sql, [], |row| row.get(0))
    }

    /// What would make an open task follow its copy.
    fn copy_as_it_is(&self, message: &Envelope) -> Result<TaskEvent<'static>> {
        let after = self.copies().get(message.seq, &message.to)?.state;
        Ok(TaskEvent::CopyChanged {
            cause: CopyEvent::Mark(Stamps::NONE),
            before: State::default(),
            after,
            has_check: message.check().is_some(),
        })
    }

    /// Whether `message` is a task that lacks its row, or is open and disagrees with its copy.
    fn is_task_wrong(&self, message: &Envelope) -> Result<bool> {
        if message.headers.task.is_none() {
            return Ok(false);
        }
        let event = self.copy_as_it_is(message)?;
        Ok(self
            .tasks()
            .get(message.seq)?
            .is_none_or(|task| task.after(event).state != task.state))
    }

    /// It passes over the messages that other programs have touched, whose copies are expected to differ.
    pub fn miscounts(&self) -> Result<Miscounts> {
        let touched = self.outside().touched_messages()?;
        let vanished = self.vanished_messages()?;
        let mut found = Miscounts {
            copies: vanished.iter().filter(|seq| !touched.contains(seq)).count() as i64,
            counters: self.lanes().count_wrong_tallies()?,
            gaps: self.lanes().agents_with_wrong_gaps()?.len() as i64,
            watches: self.sessions().wrong_watches()?.len() as i64,
            tasks: 0,
        };
        self.for_each_message(|message| {
            if !touched.contains(&message.seq) {
                found.copies += self.outside().count_wrong_copies(message)?;
                found.tasks += i64::from(self.is_task_wrong(message)?);
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Gives a task that has lost its row what its thread says of it.
    fn rebuild_task(&self, message: &Envelope) -> Result<()> {
        let mut task = TaskProgress::opened_by(message, self.now_ms());
        let is_in_flight = self
            .copies()
            .get(message.seq, &message.to)?
            .state
            .is_in_flight();
        for reply in self.replies(&message.id)? {
            let ended = |state| TaskEvent::Reported {
                state,
                wins: true,
                copy: State::default(),
            };
            let events = match (reply.headers.outcome, reply.headers.notice) {
                (Some(outcome), _) => vec![TaskEvent::Replied {
                    outcome,
                    reply: &reply.id,
                }],
                // A task that is being delivered has been retried since it failed.
                (_, Some(Notice::Failed)) if is_in_flight => Vec::new(),
                (_, Some(notice @ Notice::Failed)) => {
                    vec![ended(TaskState::Failed), TaskEvent::Told(notice)]
                }
                (_, Some(notice @ Notice::Done)) => {
                    vec![ended(TaskState::Done), TaskEvent::Told(notice)]
                }
                (_, Some(Notice::Cancelled)) => vec![TaskEvent::Cancelled],
                (_, notice) => notice.map(TaskEvent::Told).into_iter().collect(),
            };
            task = events
                .into_iter()
                .fold(task, |task, event| task.after(event));
            if !task.state.is_open() {
                task.ended = task.ended.or(millis(&reply.date));
            }
        }
        task = task.after(self.copy_as_it_is(message)?);
        self.tasks().open(message)?;
        self.tasks()
            .apply(message.seq, TaskEvent::Restored(&task.record()))?;
        self.records()
            .link_predecessor(&self.message(message.seq)?, None)
    }

    /// Makes all that is derived agree with the shared tables.
    fn rebuild(&self) -> Result<()> {
        self.load_header()?;
        self.outside().apply_all()?;
        for seq in self.vanished_messages()? {
            self.forget_message(seq)?;
        }
        self.for_each_message(|message| {
            self.outside().correct_copies(message)?;
            if self.is_task_wrong(message)? {
                if self.tasks().get(message.seq)?.is_none() {
                    self.rebuild_task(message)?;
                }
                self.tasks()
                    .apply(message.seq, self.copy_as_it_is(message)?)?;
            }
            Ok(())
        })?;
        self.lanes().recount()?;
        for agent in self.lanes().agents_with_wrong_gaps()? {
            self.lanes().rebuild_gaps(&agent)?;
        }
        for id in self.sessions().wrong_watches()? {
            self.sessions().follow_watch(id.as_deref(), None)?;
        }
        self.search_index().discard()
    }
}

impl Store {
    /// Builds every index again from its table, and says whether the file is then sound. If it is not,
    /// nothing is changed, as writing to a damaged file can destroy what could still be salvaged.
    pub fn reindex(&self, veto: impl Fn() -> Result<()>) -> Result<bool> {
        let rebuild = |tx: &Tx, format| {
            if format > 0 {
                tx.search_index().discard()?;
            }
            tx.connection.execute_batch("REINDEX")?;
            if tx.health().damage()?.is_empty() {
                veto()
            } else {
                Err(Error::Closed)
            }
        };
        match self.write_as_it_is(rebuild) {
            Err(error) if error.retryable() => Err(error),
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// Rebuilds all that is derived, in one transaction, and then compacts the file.
    pub fn repair(&self, veto: impl Fn() -> Result<()>) -> Result<()> {
        let job = self.write_as_it_is(|tx, format| {
            // A migration builds on the objects of the format before it, so those come back first.
            if format > 0 {
                tx.health().restore_objects(format)?;
            }
            drop(migrations::upgrade(tx, format, self)?);
            tx.cache_much()?;
            let job = self.long_job(Job::Repair, tx.last_seq()?);
            tx.health().rebuild().and_then(|()| veto()).map(|()| job)
        })?;
        job.iter().for_each(|job| job.report(1, 2));
        self.compact()
    }
}
