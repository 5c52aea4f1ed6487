//! A stored message, and the state of one recipient's copy of it.

use serde::Serialize;

use super::{address::EVERYONE, refs};

/// Arrival order. A number is never reused.
pub type Seq = i64;

/// What a list or a wake-up shows of a message.
#[derive(Debug, Clone, Serialize)]
pub struct Envelope {
    #[serde(skip)]
    pub seq: Seq,
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub date: String,
    /// The machine that it was sent on, unless that is this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The `type` column.
    #[serde(skip)]
    pub kind: String,
}

/// The `type` of a message to this recipient.
pub fn usual_kind(to: &str) -> &'static str {
    if to == EVERYONE { "broadcast" } else { "direct" }
}

impl Envelope {
    pub fn is_broadcast(&self) -> bool {
        self.to == EVERYONE
    }

    pub fn is_for(&self, agent: &str) -> bool {
        if self.is_broadcast() { self.from != agent } else { self.to == agent }
    }
}

/// A message exactly as stored, however odd. For a broadcast the stamps are one agent's.
#[derive(Debug, Clone)]
pub struct Stored {
    pub envelope: Envelope,
    pub body: String,
    pub refs: Option<String>,
    pub reply_to: Option<String>,
    pub read_at: Option<String>,
    pub acked_at: Option<String>,
}

/// A message as every interface but the seven original commands shows it.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub id: String,
    pub from: String,
    pub to: String,
    pub subject: String,
    pub body: String,
    pub refs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refs_raw: Option<String>,
    pub reply_to: Option<String>,
    pub date: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

impl From<Stored> for Message {
    fn from(stored: Stored) -> Self {
        let Envelope { id, from, to, subject, date, origin, .. } = stored.envelope;
        let (refs, refs_raw) = refs::decode(stored.refs.as_deref());
        Self {
            id,
            from,
            to,
            subject,
            body: stored.body,
            refs,
            refs_raw,
            reply_to: stored.reply_to,
            date,
            origin,
        }
    }
}

/// Where a recipient's copy lies.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Place {
    #[default]
    Inbox,
    InProgress,
    /// Claimed before and not finished: released, or revived by `retry`.
    Pending,
    Failed,
    Archived,
    /// A broadcast that this agent deleted.
    Deleted,
    /// The agent sent it, and an inbox does not show its own mail.
    Own,
    /// Set by a later version. Such a copy is withheld and never changed.
    Unknown(String),
}

impl Place {
    pub fn parse(name: &str) -> Self {
        use Place::*;
        [Inbox, InProgress, Pending, Failed, Archived, Deleted, Own]
            .into_iter()
            .find(|place| place.name() == name)
            .unwrap_or_else(|| Unknown(name.into()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Inbox => "inbox",
            Self::InProgress => "in_progress",
            Self::Pending => "pending",
            Self::Failed => "failed",
            Self::Archived => "archived",
            Self::Deleted => "deleted",
            Self::Own => "own",
            Self::Unknown(name) => name,
        }
    }
}

/// The state of one recipient's copy. Each predicate below is one rule about who sees what.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    pub place: Place,
    pub read: bool,
    pub acked: bool,
}

impl State {
    pub const NEW: Self = Self { place: Place::Inbox, read: false, acked: false };

    /// `read --all` shows it.
    pub fn is_readable(&self) -> bool {
        self.place == Place::Inbox
    }

    pub fn is_unread(&self) -> bool {
        self.is_readable() && !self.read
    }

    /// Unacknowledged, and with no delivery: `read --unacked` shows it.
    pub fn is_open(&self) -> bool {
        self.is_readable() && !self.acked
    }

    /// `ack --all` settles it.
    pub fn is_settleable(&self) -> bool {
        self.is_open() && self.read
    }

    /// Its delivery has begun and has neither ended nor failed.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.place, Place::InProgress | Place::Pending | Place::Unknown(_))
    }

    /// The `inbox` folder lists it.
    pub fn is_in_inbox(&self) -> bool {
        self.is_readable() || self.is_in_flight()
    }

    pub fn is_unacked(&self) -> bool {
        self.is_in_inbox() && !self.acked
    }

    pub fn is_failed(&self) -> bool {
        self.place == Place::Failed
    }

    /// What the sender is told.
    pub fn status(&self) -> &'static str {
        match self.place {
            Place::Archived => "archived",
            Place::Failed => "failed",
            Place::InProgress | Place::Unknown(_) => "in_progress",
            Place::Pending => "pending",
            _ if self.acked => "acked",
            _ if self.read => "read",
            _ => "pending",
        }
    }
}
