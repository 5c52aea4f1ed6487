//! Which notices have been posted, on any machine, and which a sender's new home has to post.

use rusqlite::params;

use super::tx::queries;
use crate::mail::{
    duty::{Duty, DutyKind},
    error::Result,
    message::{Message, Seq},
    notice_id::{Topic, is_derived},
    task::Notice,
    task_progress::{TaskEvent, TaskProgress},
};

/// Notices wait no longer than this for the relay to catch up, since it may have stopped, or be in a flood.
const MAX_CATCHING_UP_MS: i64 = 60_000;

queries!(Notices from notices);

impl Notices<'_> {
    /// Whether the notice is here, has been deleted, or is on its way behind a change to it.
    pub fn is_posted(&self, id: &str) -> Result<bool> {
        Ok(self.has_message(id)?
            || self.was_deleted(id)?
            || self.exists("SELECT 1 FROM relay_early WHERE id = ?", [id])?)
    }

    /// Whether the relay is reading a backlog, which may hold a notice that seems due, or make it needless.
    pub fn must_wait_for_relay(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM relay WHERE abs(? - behind_since) < ?";
        Ok(self.machine().is_some() && self.exists(sql, [self.now_ms(), MAX_CATCHING_UP_MS])?)
    }

    /// Each delivery of a task can fail, and is known on all machines by when it began.
    pub fn topic(&self, task: &TaskProgress, notice: Notice) -> Result<Topic> {
        let began = match notice {
            Notice::Failed => {
                self.copies()
                    .get(task.seq, &task.recipient)?
                    .first_presented
            }
            _ => None,
        };
        let about = [task.id.clone()].into_iter();
        Ok(Topic::new(
            notice,
            about.chain(began.map(|at| at.to_string())),
        ))
    }

    /// Records that the sender of a task has been told what `message` tells.
    pub(super) fn follow(&self, message: &Message, notice: Notice) -> Result<()> {
        let seq_of = |sql: &str, params: &[&dyn rusqlite::ToSql]| {
            self.first(sql, params, |row| row.get::<_, Seq>(0))
        };
        let task_id = &message.reply_to;
        let seq = match seq_of("SELECT seq FROM messages WHERE id = ?", params![task_id])? {
            Some(seq) if self.is_of_other_failure(message, seq)? => None,
            Some(seq) => Some(seq),
            None => seq_of(
                "SELECT message FROM tasks INDEXED BY tasks_unposted WHERE unposted NOT NULL AND sender = ? AND id = ?",
                params![message.to, task_id],
            )?,
        };
        seq.map_or(Ok(()), |seq| {
            self.tasks().apply(seq, TaskEvent::Told(notice)).map(drop)
        })
    }

    fn is_of_other_failure(&self, message: &Message, seq: Seq) -> Result<bool> {
        if message.headers.notice != Some(Notice::Failed) || !is_derived(&message.id) {
            return Ok(false);
        }
        self.tasks().get(seq)?.map_or(Ok(false), |task| {
            Ok(self.topic(&task, Notice::Failed)?.id(0) != message.id)
        })
    }

    /// Makes due here all that was left to another machine, now that this one is the home of `sender`. Unless that
    /// `had_home`, the tasks that it gave here were this machine's to speak of already.
    pub(super) fn take_over(&self, sender: &str, had_home: bool) -> Result<()> {
        for task in self.tasks().with_unposted(sender)? {
            self.tasks().apply(task.seq, TaskEvent::TakenOver)?;
        }
        for task in self.tasks().given_by(sender, i64::MAX)? {
            let was_ours = !had_home
                && self
                    .find_seq(task.seq)?
                    .is_some_and(|message| message.origin.is_none());
            if !was_ours && !task.told.escalated {
                self.resume_duties(&task)?;
            }
        }
        self.ring_after_commit(sender);
        Ok(())
    }

    /// A machine closes the duties that are another's to escalate, and sends no reminder of their questions.
    fn resume_duties(&self, task: &TaskProgress) -> Result<()> {
        let told = [
            (DutyKind::Late, task.told.late),
            (DutyKind::Stall, task.told.is_stalled()),
            (DutyKind::Stranded, task.told.stranded),
        ];
        for (kind, _) in told.into_iter().filter(|(_, is_told)| *is_told) {
            self.duties().start(task, kind)?;
        }
        for duty in self.duties().questions_of(&task.recipient)? {
            if duty.told_at.is_some() && duty.is_question_about(task.seq) {
                self.duties().put(&Duty {
                    told_at: None,
                    check_at: Some(self.now_ms()),
                    ..duty
                })?;
            }
        }
        Ok(())
    }
}
