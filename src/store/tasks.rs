//! Rows of `tasks`: each task's state, and what has been said of it.

use rusqlite::{Params, params};

use super::{
    Tx,
    tx::{maybe_text, text},
    visibility::IS_VISIBLE,
};
use crate::mail::{
    error::Result,
    message::{Message, Seq},
    record::TaskRecord,
    task::{Notice, TaskState},
    time::millis,
};

/// SQLite uses the index `tasks_open` only for a query that repeats this condition.
pub(super) const IS_OPEN: &str = "state IN ('pending', 'started')";

/// The bits of `told`. The index `tasks_open` is on `GONE | QUIET`.
const LATE: i64 = 1;
const GONE: i64 = 2;
const QUIET: i64 = 4;
const REMINDED: i64 = 8;

fn bit(notice: Notice) -> i64 {
    match notice {
        Notice::Late => LATE,
        Notice::Gone => GONE,
        Notice::Quiet => QUIET,
        _ => 0,
    }
}

/// Times are Unix milliseconds.
pub struct TaskRow {
    pub seq: Seq,
    pub id: String,
    pub sender: String,
    pub recipient: String,
    pub state: TaskState,
    pub opened: i64,
    pub due: Option<i64>,
    alarm: Option<i64>,
    told: i64,
    pub reply: Option<String>,
}

impl TaskRow {
    /// The notice that its outcome calls for, if its sender has not heard of that.
    pub fn untold_outcome(&self) -> Option<Notice> {
        self.outcome().filter(|_| self.alarm.is_some())
    }

    fn outcome(&self) -> Option<Notice> {
        match self.state {
            TaskState::Done => Some(Notice::Done),
            TaskState::Failed => Some(Notice::Failed),
            _ => None,
        }
    }

    pub fn is_late(&self, now: i64) -> bool {
        self.state.is_open() && self.due.is_some_and(|due| due <= now)
    }

    pub fn was_told(&self, notice: Notice) -> bool {
        self.told & bit(notice) != 0
    }
}

/// An agent's open tasks.
#[derive(Clone, Copy, Default)]
pub struct OpenTasks {
    pub count: i64,
    /// Those that `read --unacked` shows.
    pub unacked: i64,
    /// Those of the unacknowledged that have been read.
    pub read: i64,
}

/// Whose tasks a page is taken from.
#[derive(Clone, Copy)]
pub enum Party<'a> {
    Anyone,
    Sender(&'a str),
    /// The recipient, and the only sender of interest if there is one.
    Recipient(&'a str, Option<&'a str>),
}

impl Tx<'_> {
    fn tasks(&self, which: &str, params: impl Params) -> Result<Vec<TaskRow>> {
        let sql = format!(
            "SELECT message, id, sender, recipient, state, opened, due, alarm, told, reply FROM tasks {which}"
        );
        self.all(&sql, params, |row| {
            Ok(TaskRow {
                seq: row.get(0)?,
                id: text(row, 1)?,
                sender: text(row, 2)?,
                recipient: text(row, 3)?,
                state: TaskState::parse(&text(row, 4)?).unwrap_or_default(),
                opened: row.get(5)?,
                due: row.get(6)?,
                alarm: row.get(7)?,
                told: row.get(8)?,
                reply: maybe_text(row, 9)?,
            })
        })
    }

    pub fn task(&self, seq: Seq) -> Result<Option<TaskRow>> {
        Ok(self.tasks("WHERE message = ?", [seq])?.pop())
    }

    /// Does to `tasks` what the arrival of `message` means, whether it was sent here, relayed or imported.
    pub(super) fn follow_arrival(&self, seq: Seq, message: &Message) -> Result<()> {
        const ANSWERED: &str = "message = (SELECT seq FROM messages WHERE id = ?1)";
        if let Some(task) = &message.headers.task {
            let (opened, due) = (
                millis(&message.date).unwrap_or(0),
                task.due.as_deref().and_then(millis),
            );
            self.run(
                "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, 'pending', ?5, ?6, ?6, 0, NULL)",
                params![seq, message.id, message.from, message.to, opened, due],
            )?;
        }
        // A reply from another machine overrides a cancellation that had not reached it: the work was done.
        // If two machines each finish the task, `done` wins.
        if let Some(outcome) = message.headers.outcome.filter(|it| !it.is_open()) {
            self.run(
                &format!("UPDATE tasks SET state = ?2, reply = ?3, alarm = NULL WHERE {ANSWERED} AND recipient = ?4 AND (reply ISNULL OR state = 'failed' AND ?2 = 'done')"),
                params![message.reply_to, outcome.name(), message.id, message.from],
            )?;
        }
        if let Some(notice) = message.headers.notice {
            self.run(
                &format!("UPDATE tasks SET told = told | ?2, alarm = iif(?3 AND NOT {IS_OPEN}, NULL, alarm) WHERE {ANSWERED}"),
                params![message.reply_to, bit(notice), notice.is_outcome()],
            )?;
        }
        Ok(())
    }

    /// Sets the state of a task that has no reply. Unless that is `cancelled`, its sender may have to be told.
    pub fn put_task_state(&self, seq: Seq, state: TaskState) -> Result<()> {
        let sql = "UPDATE tasks SET state = ?2, alarm = iif(?2 = 'cancelled', NULL, 0)
                   WHERE message = ?1 AND state <> ?2 AND reply ISNULL";
        self.run(sql, params![seq, state.name()]).map(drop)
    }

    /// Records that `notice`, if there is one, has been dealt with, and sets the task's next alarm.
    pub fn note_told(&self, task: &TaskRow, notice: Option<Notice>) -> Result<()> {
        let sql = format!(
            "UPDATE tasks SET told = told | ?2, alarm = iif({IS_OPEN} AND NOT (told | ?2) & {LATE}, due, NULL) WHERE message = ?1"
        );
        self.run(&sql, [task.seq, notice.map_or(0, bit)])?;
        let orphan = format!(
            "DELETE FROM tasks WHERE message = ?1 AND NOT {IS_OPEN} AND NOT EXISTS (SELECT 1 FROM messages WHERE seq = ?1)"
        );
        self.run(&orphan, [task.seq]).map(drop)
    }

    pub fn note_reminded(&self, seq: Seq) -> Result<()> {
        self.run(
            "UPDATE tasks SET told = told | ? WHERE message = ?",
            [REMINDED, seq],
        )
        .map(drop)
    }

    /// The started tasks of which `agent` has not been reminded.
    pub fn unreminded_tasks(&self, agent: &str) -> Result<Vec<TaskRow>> {
        self.tasks(
            "WHERE recipient = ? AND state = 'started' AND NOT told & ?",
            params![agent, REMINDED],
        )
    }

    /// Most mailboxes have none, and this is the cheapest way to learn that.
    pub fn has_tasks(&self) -> Result<bool> {
        Ok(self.number("SELECT 1 FROM tasks LIMIT 1", [])? == 1)
    }

    pub fn first_alarm(&self) -> Result<Option<i64>> {
        self.first(
            "SELECT alarm FROM tasks WHERE alarm NOT NULL ORDER BY alarm LIMIT 1",
            [],
            |row| row.get(0),
        )
    }

    pub fn alarmed_tasks(&self, now: i64, limit: i64) -> Result<Vec<TaskRow>> {
        self.tasks("WHERE alarm <= ? ORDER BY alarm LIMIT +?", [now, limit])
    }

    /// Each sender and recipient with an open task between them, for one sender or for all. It steps from
    /// one pair to the next, so it costs the same however many tasks they have.
    pub fn task_pairs(&self, only: Option<&str>) -> Result<Vec<(String, String)>> {
        let next = |column: &str, within: &str, params: &[&str]| {
            let sql = format!(
                "SELECT {column} FROM tasks INDEXED BY tasks_open WHERE {IS_OPEN} {within} AND {column} > ? ORDER BY 1 LIMIT 1"
            );
            self.first(&sql, rusqlite::params_from_iter(params), |row| text(row, 0))
        };
        let mut pairs = Vec::new();
        let mut current = only.map_or_else(
            || next("sender", "", &[""]),
            |sender| Ok(Some(sender.into())),
        )?;
        while let Some(sender) = current {
            let mut after = String::new();
            while let Some(recipient) = next("recipient", "AND sender = ?", &[&sender, &after])? {
                pairs.push((sender.clone(), recipient.clone()));
                after = recipient;
            }
            current = if only.is_some() {
                None
            } else {
                next("sender", "", &[&sender])?
            };
        }
        Ok(pairs)
    }

    /// Up to `limit` open tasks between the pair that were opened by `opened`, and whose sender has not had
    /// `notice`, which is `Gone` or `Quiet`.
    pub fn untold_tasks(
        &self,
        pair: &(String, String),
        notice: Notice,
        opened: i64,
        limit: i64,
    ) -> Result<Vec<TaskRow>> {
        let which = format!(
            "INDEXED BY tasks_open WHERE {IS_OPEN} AND sender = ? AND recipient = ? AND told & 6 IN (0, ?) AND opened <= ? LIMIT +?"
        );
        self.tasks(
            &which,
            params![pair.0, pair.1, (GONE | QUIET) - bit(notice), opened, limit],
        )
    }

    pub fn count_open_tasks(&self, agent: &str) -> Result<i64> {
        if !self.has_tasks()? {
            return Ok(0);
        }
        self.number(
            &format!("SELECT count(*) FROM tasks WHERE recipient = ? AND {IS_OPEN}"),
            [agent],
        )
    }

    pub fn open_tasks(&self, agent: &str) -> Result<OpenTasks> {
        let count = self.count_open_tasks(agent)?;
        if count == 0 {
            return Ok(OpenTasks::default());
        }
        let sql = format!(
            "SELECT count(*), ifnull(sum(stamps), 0) FROM tasks CROSS JOIN copies ON seq = message AND agent = recipient
             WHERE recipient = ? AND {IS_OPEN} AND place = 'inbox' AND stamps < 2"
        );
        let (unacked, read) = self
            .first(&sql, [agent], |row| row.try_into())?
            .unwrap_or_default();
        Ok(OpenTasks {
            count,
            unacked,
            read,
        })
    }

    /// The numbers of the newest `limit` tasks of `party` before `before`, and perhaps more, in no order.
    pub fn task_page(
        &self,
        party: Party,
        with_settled: bool,
        before: Seq,
        limit: i64,
    ) -> Result<Vec<Seq>> {
        let page = |which: &str, party: &[&dyn rusqlite::ToSql]| {
            let sql = format!(
                "SELECT message FROM tasks {which} AND message < ? AND {IS_VISIBLE} AND EXISTS (SELECT 1 FROM messages WHERE seq = message)
                 ORDER BY message DESC LIMIT +?"
            );
            self.all(
                &sql,
                &*[party, params![before, self.project(), limit]].concat(),
                |row| row.get(0),
            )
        };
        let mut found = Vec::new();
        // Each state is one run of an index, in the order of arrival.
        for state in TaskState::ALL
            .iter()
            .filter(|state| with_settled || state.is_open())
            .map(|state| state.name())
        {
            found.extend::<Vec<Seq>>(match party {
                Party::Anyone if with_settled => return page("WHERE 1", &[]),
                Party::Anyone => return page(&format!("INDEXED BY tasks_open WHERE {IS_OPEN}"), &[]),
                Party::Sender(from) => page("WHERE sender = ? AND state = ?", params![from, state])?,
                Party::Recipient(to, from) => page(
                    "INDEXED BY tasks_by_recipient WHERE recipient = ? AND state = ? AND sender = ifnull(?, sender)",
                    params![to, state, from],
                )?,
            });
        }
        Ok(found)
    }

    pub(super) fn task_record(&self, seq: Seq) -> Result<Option<TaskRecord>> {
        Ok(self.task(seq)?.map(|task| TaskRecord {
            state: task.state,
            told: [Notice::Late, Notice::Gone, Notice::Quiet]
                .into_iter()
                .filter(|notice| task.was_told(*notice))
                .chain(task.outcome().filter(|_| task.alarm.is_none()))
                .collect(),
            reminded: task.told & REMINDED != 0,
            reply: task.reply,
        }))
    }

    pub(super) fn restore_task(&self, seq: Seq, record: &TaskRecord) -> Result<()> {
        let told = record
            .told
            .iter()
            .fold(if record.reminded { REMINDED } else { 0 }, |told, it| {
                told | bit(*it)
            });
        let is_quiet =
            record.state == TaskState::Cancelled || record.told.iter().any(|it| it.is_outcome());
        let sql = "UPDATE tasks SET state = ?, told = ?, reply = ?, alarm = iif(?, NULL, 0) WHERE message = ?";
        self.run(
            sql,
            params![record.state.name(), told, record.reply, is_quiet, seq],
        )
        .map(drop)
    }
}
