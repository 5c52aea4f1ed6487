//! The id of a relayed notice follows from what it tells. So a notice that two machines raise, or that a restored
//! mailbox raises again, is one message. Every machine must derive the same ids, which makes this a public format.

use uuid::{Uuid, Version, uuid};

use super::task::Notice;

const NAMESPACE: Uuid = uuid!("6f1d3c0e-5b0a-4c57-9a43-8e2b7d61f4a9");

/// What a notice tells.
pub struct Topic {
    notice: Notice,
    /// The ids of the messages that it is about, and whatever else sets it apart.
    about: Vec<String>,
}

impl Topic {
    pub fn new(notice: Notice, about: impl IntoIterator<Item = impl ToString>) -> Self {
        let about = about.into_iter().map(|part| part.to_string()).collect();
        Self { notice, about }
    }

    /// The id of the notice that tells it after as many `earlier` ones.
    pub fn id(&self, earlier: u32) -> String {
        let name = serde_json::json!([self.notice, self.about, earlier]).to_string();
        Uuid::new_v5(&NAMESPACE, name.as_bytes()).to_string()
    }
}

/// Whether `id` may be that of a topic. All other ids are random.
pub fn is_derived(id: &str) -> bool {
    Uuid::parse_str(id).is_ok_and(|id| id.get_version() == Some(Version::Sha1))
}
