//! Rows of `duties`, which follow the messages that arrive and the tasks that change.

use rusqlite::{Params, params};

use super::{
    agents::Scope,
    tasks::IS_OPEN,
    tx::{queries, text},
};
use crate::mail::{
    address::{is_person, project_of},
    duty::{Duty, DutyKind, UNANSWERED_AFTER_MS, is_question},
    error::Result,
    message::{Envelope, Message, Seq},
    task::Priority,
    task_progress::TaskProgress,
};

/// How far a question is followed up its thread in search of a task.
const MAX_THREAD_STEPS: usize = 20;
/// The rows of the index `duties_by_agent`.
const IS_PENDING: &str = "told_at NOT NULL AND check_at NOT NULL";

queries!(Duties from duties);

impl Duties<'_> {
    fn select(&self, which: &str, params: impl Params) -> Result<Vec<Duty>> {
        self.all(&format!("SELECT * FROM duties {which}"), params, |row| {
            Ok(Duty {
                worker: text(row, 0)?,
                kind: DutyKind::parse(&text(row, 1)?).unwrap_or(DutyKind::Stall),
                task: Some(row.get(2)?).filter(|seq| *seq > 0),
                agent: text(row, 3)?,
                question: row.get(4)?,
                told_at: row.get(5)?,
                since: row.get(6)?,
                check_at: row.get(7)?,
            })
        })
    }

    pub fn put(&self, duty: &Duty) -> Result<()> {
        let values = params![
            duty.worker,
            duty.kind.name(),
            duty.task.unwrap_or(0),
            duty.agent,
            duty.question,
            duty.told_at,
            duty.since,
            duty.check_at,
        ];
        self.run(
            "INSERT OR REPLACE INTO duties VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        )
        .map(drop)
    }

    pub fn remove(&self, duty: &Duty) -> Result<()> {
        self.run(
            "DELETE FROM duties WHERE worker = ? AND kind = ? AND task = ? AND agent = ?",
            params![
                duty.worker,
                duty.kind.name(),
                duty.task.unwrap_or(0),
                duty.agent
            ],
        )
        .map(drop)
    }

    pub fn first_check(&self) -> Result<Option<i64>> {
        let sql = "SELECT check_at FROM duties WHERE check_at NOT NULL ORDER BY 1 LIMIT 1";
        self.first(sql, [], |row| row.get(0))
    }

    pub fn to_check_by(&self, time: i64, limit: i64) -> Result<Vec<Duty>> {
        self.select(
            "WHERE check_at <= ? ORDER BY check_at LIMIT +?",
            [time, limit],
        )
    }

    /// The agents that have been told of a duty, of which the person has not.
    pub fn told_agents(&self) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT agent FROM duties INDEXED BY duties_by_agent WHERE {IS_PENDING} AND agent > ? ORDER BY 1 LIMIT 1"
        );
        let mut agents = Vec::<String>::new();
        while let Some(next) = self.first(&sql, [agents.last().map_or("", |last| last)], |row| {
            text(row, 0)
        })? {
            agents.push(next);
        }
        Ok(agents)
    }

    /// Up to `limit` such duties of one agent.
    pub fn told_to(&self, agent: &str, limit: i64) -> Result<Vec<Duty>> {
        let which = format!("INDEXED BY duties_by_agent WHERE {IS_PENDING} AND agent = ? LIMIT +?");
        self.select(&which, params![agent, limit])
    }

    /// The questions of `worker` that have had no answer.
    pub fn questions_of(&self, worker: &str) -> Result<Vec<Duty>> {
        self.select("WHERE worker = ? AND kind = 'answer'", [worker])
    }

    /// The unanswered questions that `agent` has asked or been asked.
    pub fn questions_involving(&self, agent: &str) -> Result<Vec<Seq>> {
        let sql = "SELECT question FROM duties WHERE kind = 'answer' AND ? IN (worker, agent)";
        self.all(sql, [agent], |row| row.get(0))
    }

    /// Notes what a message that has just arrived answers, and what it asks. Questions matter only while there is a
    /// task that they may hold up.
    pub(super) fn follow_arrival(&self, message: &Message) -> Result<()> {
        if message.is_broadcast() || message.from == message.to || !self.tasks().has_open()? {
            return Ok(());
        }
        if message.headers.notice.is_none() && !message.is_unreleased() {
            self.take_as_answer(message)?;
        }
        if is_question(message) && !self.is_for_no_person(message)? {
            self.take_as_question(message)?;
        }
        Ok(())
    }

    /// Whether the message is for the person of a project that has no agents, and so is likely to be a slip.
    fn is_for_no_person(&self, message: &Envelope) -> Result<bool> {
        let project = project_of(&message.to);
        Ok(is_person(&message.to)
            && project != project_of(&message.from)
            && self.agents().known(Scope::Project(project))?.is_empty())
    }

    /// The person has typed into the worker's own window, which is how they usually answer.
    pub fn forget_questions_for_people(&self, worker: &str) -> Result<()> {
        for duty in self.questions_of(worker)? {
            if is_person(&duty.agent) {
                self.remove(&duty)?;
                self.agents().note_wait_ended(worker)?;
            }
        }
        Ok(())
    }

    /// What the agent that was asked next writes to the worker is its answer, unless that is an fyi. So is anyone's
    /// reply to the question. One answer does for all the copies of a list.
    fn take_as_answer(&self, message: &Message) -> Result<()> {
        let questions = self.questions_of(&message.to)?;
        if questions.is_empty() {
            return Ok(());
        }
        let above = message
            .reply_to
            .as_deref()
            .map_or(Ok(None), |id| self.find(id))?;
        let above = above.map(|above| above.seq);
        let mut answered = Vec::new();
        for duty in &questions {
            if (duty.agent == message.from && message.headers.priority != Priority::Fyi)
                || duty.question == above
            {
                answered.extend(duty.question);
            }
        }
        for seq in answered.clone() {
            if self
                .find_seq(seq)?
                .is_some_and(|question| !question.headers.also_to.is_empty())
            {
                answered.extend(self.list_copies(seq)?.iter().map(|copy| copy.seq));
            }
        }
        for duty in &questions {
            if duty.question.is_some_and(|seq| answered.contains(&seq)) {
                self.remove(duty)?;
                self.agents().note_wait_ended(&duty.worker)?;
            }
        }
        Ok(())
    }

    fn take_as_question(&self, message: &Message) -> Result<()> {
        let task = self.open_task_above(message)?;
        let newest = self.tasks().newest_open(&message.from)?;
        // Asking again must not start the wait afresh.
        if let Some(held_up) = task.or(newest) {
            let sql = "SELECT 1 FROM duties WHERE worker = ? AND kind = 'answer' AND task = ? AND agent = ?
                       AND question > ? AND check_at NOT NULL";
            if self.exists(
                sql,
                params![message.from, task.unwrap_or(0), message.to, held_up],
            )? {
                return Ok(());
            }
        }
        let now = self.now_ms();
        let is_to_remind = newest.is_some() && !is_person(&message.to);
        self.put(&Duty {
            worker: message.from.clone(),
            kind: DutyKind::Answer,
            task,
            agent: message.to.clone(),
            question: Some(message.seq),
            told_at: None,
            since: now,
            check_at: is_to_remind.then_some(now + UNANSWERED_AFTER_MS),
        })
    }

    /// The nearest task that `message` follows in its thread, if that is open and is its sender's to do.
    fn open_task_above(&self, message: &Message) -> Result<Option<Seq>> {
        let mut reply_to = message.reply_to.clone();
        for _ in 0..MAX_THREAD_STEPS {
            let Some(above) = reply_to.map_or(Ok(None), |id| self.find(&id))? else {
                break;
            };
            if above.headers.task.is_some() {
                return Ok((above.is_open_task() && above.to == message.from).then_some(above.seq));
            }
            reply_to = self
                .stored_message(above.seq)?
                .and_then(|above| above.reply_to);
        }
        Ok(None)
    }

    /// `agent` has acknowledged, archived or deleted the message `seq`. Nothing reminds a person of a question, so if
    /// it was one, no answer is coming.
    pub(super) fn follow_settled(&self, seq: Seq, agent: &str) -> Result<()> {
        if !is_person(agent) {
            return Ok(());
        }
        let sql = "DELETE FROM duties WHERE question = ? RETURNING worker";
        let workers = self.all(sql, [seq], |row| text(row, 0))?;
        workers
            .iter()
            .try_for_each(|worker| self.agents().note_wait_ended(worker))
    }

    /// A question that its sender has withdrawn needs no answer.
    pub(super) fn forget_question(&self, message: &Envelope) -> Result<()> {
        let sql = "DELETE FROM duties WHERE worker = ? AND kind = 'answer' AND question = ?";
        self.run(sql, params![message.from, message.seq]).map(drop)
    }

    /// Gives the duties about a task, or about a question, the parties that it now has.
    pub(super) fn follow_parties(&self, before: &Envelope, after: &Envelope) -> Result<()> {
        let sql = "UPDATE OR REPLACE duties SET worker = iif(worker = ?2, ?3, iif(worker = ?4, ?5, worker)),
                     agent = iif(agent = ?2, ?3, iif(agent = ?4, ?5, agent))
                   WHERE worker IN (?2, ?4) AND (question = ?1 OR task = ?1 AND kind <> 'answer')";
        let values = params![before.seq, before.from, after.from, before.to, after.to];
        self.run(sql, values).map(drop)
    }

    /// For an agent that has taken its unread outcomes to another address.
    pub fn hand_over_outcomes(&self, former: &str, agent: &str) -> Result<()> {
        let sql = format!(
            "UPDATE OR REPLACE duties SET agent = ?2 WHERE {IS_PENDING} AND agent = ?1 AND kind = 'outcome'"
        );
        self.run(&sql, [former, agent]).map(drop)
    }

    /// Starts the duties that a task's sender has just been told of, and ends those that no longer matter.
    pub(super) fn follow_task(&self, before: &TaskProgress, after: &TaskProgress) -> Result<()> {
        if before.state.is_open() != after.state.is_open() {
            let sql = "DELETE FROM duties WHERE worker = ? AND kind IN ('answer', 'late', 'stall', 'stranded', 'outcome') AND task = ?";
            self.run(sql, params![after.recipient, after.seq])?;
        } else if before.told.is_stalled() && !after.told.is_stalled() {
            self.remove(&Duty::of_sender(after, DutyKind::Stall, 0))?;
        } else if before.told.stranded && !after.told.stranded {
            self.remove(&Duty::of_sender(after, DutyKind::Stranded, 0))?;
        }
        after
            .new_duty(before)
            .map_or(Ok(()), |kind| self.start(after, kind))
    }

    /// Starts a duty of the task's sender, as of now.
    pub(super) fn start(&self, task: &TaskProgress, kind: DutyKind) -> Result<()> {
        // An outcome is escalated only if its sender is gone, which an agent with no session never is.
        let may_escalate = !is_person(&task.sender)
            && (kind != DutyKind::Outcome || self.sessions().has_had_any(&task.sender)?);
        if may_escalate {
            self.put(&Duty::of_sender(task, kind, self.now_ms()))?;
        }
        Ok(())
    }

    /// Deletes what dates from before `cutoff` and holds up no open task.
    pub(super) fn forget_old(&self, cutoff: i64) -> Result<()> {
        let sql = format!(
            "DELETE FROM duties WHERE since < ? AND NOT EXISTS (SELECT 1 FROM tasks WHERE recipient = worker AND {IS_OPEN})"
        );
        self.run(&sql, [cutoff]).map(drop)
    }
}
