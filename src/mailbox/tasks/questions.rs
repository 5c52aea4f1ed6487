//! Whether an agent that has stopped working on a task has a good reason: it waits for an answer.

use crate::{
    mail::{
        error::Result,
        message::{Message, Seq},
        task::Priority,
        task_progress::TaskProgress,
        time::millis,
    },
    store::Tx,
};

/// How many of an agent's latest messages are searched for a question, and how far each is followed up its thread.
const RECENT: usize = 20;

pub(super) enum Answer {
    Owed,
    /// In Unix milliseconds.
    GivenAt(i64),
}

struct Question {
    seq: Seq,
    /// The task in whose thread it was asked. A question outside any is about all that were open then.
    task: Option<Seq>,
    answer: Answer,
}

/// What one agent has lately asked of another, newest first.
pub(super) struct Questions(Vec<Question>);

impl Questions {
    pub fn between(tx: &Tx, asker: &str, asked: &str) -> Result<Self> {
        let question = |message: Message| {
            let answer = tx.first_sent_after(asked, asker, message.seq)?;
            let answer = answer.map_or(Answer::Owed, |answer| {
                Answer::GivenAt(millis(&answer.date).unwrap_or(0))
            });
            Ok(Question {
                seq: message.seq,
                answer,
                task: task_above(tx, message)?,
            })
        };
        let sent = tx.lately_sent(asker, asked, RECENT as i64)?;
        sent.into_iter()
            .filter(is_question)
            .map(question)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// What has become of the last question about `task`.
    pub fn answer_about(&self, task: &TaskProgress) -> Option<&Answer> {
        let is_about = |question: &&Question| {
            question.seq > task.seq && question.task.is_none_or(|seq| seq == task.seq)
        };
        self.0
            .iter()
            .find(is_about)
            .map(|question| &question.answer)
    }
}

/// "On it" must not count, or the commonest way of going quiet would never be reported.
fn is_question(message: &Message) -> bool {
    // A reply's subject is usually the other agent's.
    let subject = if message.reply_to.is_none() {
        message.subject.as_str()
    } else {
        ""
    };
    let asks = match message.headers.priority {
        Priority::Urgent => true,
        Priority::Normal => has_question_mark(subject) || has_question_mark(&message.body),
        Priority::Fyi => false,
    };
    asks && message.headers.outcome.is_none() && !message.is_cancelled()
}

/// One that ends a word, unlike those of `user?.name`, `a ?? b` and an address on the web.
fn has_question_mark(text: &str) -> bool {
    let asks = |word: &str| {
        let word = word.trim_end_matches(['!', '"', '\'', ')', '*', '_', '”', '»']);
        word.ends_with('?') && !word.ends_with("??")
    };
    text.contains(['？', '؟']) || text.split_whitespace().any(asks)
}

/// The nearest task that `message` follows in its thread.
fn task_above(tx: &Tx, mut message: Message) -> Result<Option<Seq>> {
    for _ in 0..RECENT {
        match message
            .reply_to
            .as_deref()
            .map_or(Ok(None), |id| tx.find(id))?
        {
            Some(above) if above.headers.task.is_some() => return Ok(Some(above.seq)),
            Some(above) => message = tx.message(above.seq)?,
            None => break,
        }
    }
    Ok(None)
}
