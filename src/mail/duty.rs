//! What an agent has to attend to for a task to go on. If it does not, the person is told.

use super::{
    message::{Message, Seq},
    stall::MINUTE_MS,
    task::Priority,
    task_progress::TaskProgress,
};

/// An agent is reminded of a question that has waited this long.
pub const UNANSWERED_AFTER_MS: i64 = 10 * MINUTE_MS;
/// The person is told of a notice that has been unread for this long.
pub const UNREAD_FOR_MS: i64 = 10 * MINUTE_MS;
/// And of one that has been followed by no progress for this long.
pub const NEGLECTED_FOR_MS: i64 = 30 * MINUTE_MS;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DutyKind {
    /// To answer a question.
    Answer,
    /// To act on a `late` notice.
    Late,
    /// To act on a `gone` or a `quiet` notice.
    Stall,
    /// To act on a `stranded` notice.
    Stranded,
    /// To read an outcome.
    Outcome,
}

impl DutyKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Late => "late",
            Self::Stall => "stall",
            Self::Stranded => "stranded",
            Self::Outcome => "outcome",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        [
            Self::Answer,
            Self::Late,
            Self::Stall,
            Self::Stranded,
            Self::Outcome,
        ]
        .into_iter()
        .find(|kind| kind.name() == name)
    }
}

/// Times are Unix milliseconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Duty {
    /// Who has the task, or has asked the question.
    pub worker: String,
    pub kind: DutyKind,
    /// None for a question outside the thread of any task, which is about all that were open when it was asked.
    pub task: Option<Seq>,
    /// Whose duty it is.
    pub agent: String,
    pub question: Option<Seq>,
    /// When the question was asked, or the notice or the outcome came.
    pub since: i64,
    /// When the agent was told of it. For a question, that is when it was reminded.
    pub told_at: Option<i64>,
    /// When it is next to be examined. None once there is nobody left to tell.
    pub check_at: Option<i64>,
}

impl Duty {
    /// The duty of the task's sender, which has just been told of it.
    pub fn of_sender(task: &TaskProgress, kind: DutyKind, now: i64) -> Self {
        // A look finds a sender that is gone by polling, so an outcome needs examining only to be forgotten.
        let delay = if kind == DutyKind::Outcome {
            UNREAD_FOR_MS
        } else {
            0
        };
        Self {
            worker: task.recipient.clone(),
            kind,
            task: Some(task.seq),
            agent: task.sender.clone(),
            question: None,
            told_at: Some(now),
            since: now,
            check_at: Some(now + delay),
        }
    }

    /// Whether this is a question that holds up the worker's task `seq`.
    pub fn is_question_about(&self, seq: Seq) -> bool {
        self.question > Some(seq) && self.task.is_none_or(|task| task == seq)
    }
}

/// "On it" must not count, or the commonest way of going quiet would never be reported.
pub fn is_question(message: &Message) -> bool {
    // A reply's subject is usually the other agent's.
    let subject = if message.reply_to.is_none() {
        message.subject.as_str()
    } else {
        ""
    };
    let headers = &message.headers;
    let asks = match headers.priority {
        Priority::Urgent => true,
        Priority::Normal => has_question_mark(subject) || has_question_mark(&message.body),
        Priority::Fyi => false,
    };
    let is_plain = headers.task.is_none() && headers.outcome.is_none() && headers.notice.is_none();
    asks && is_plain && !message.is_cancelled()
}

/// One that ends a word, unlike those of `user?.name`, `a ?? b` and an address on the web.
fn has_question_mark(text: &str) -> bool {
    let asks = |word: &str| {
        let word = word.trim_end_matches(['!', '"', '\'', ')', '*', '_', '”', '»']);
        word.ends_with('?') && !word.ends_with("??")
    };
    text.contains(['？', '؟']) || text.split_whitespace().any(asks)
}
