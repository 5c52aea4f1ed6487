//! A file whose content travels with a message. The field names are a public format.

use std::{fmt, ops::Deref};

use data_encoding::HEXLOWER;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    address::check_machine,
    error::{Error, Result},
    text::{clip, disturbs_line},
};

pub const MAX_FILES: usize = 20;
/// The limit for all the files of one message together.
pub const MAX_BYTES: u64 = 25 << 20;
/// The limit for all the drafts of one call, whose files are in memory together and are stored under one lock.
pub const MAX_CALL_BYTES: u64 = 4 * MAX_BYTES;
/// Content is stored and relayed in pieces of this size.
pub const CHUNK_BYTES: usize = 32 << 10;
const MAX_NAME: usize = 100;
/// How many digits of the hash make up a file's name.
pub const NAME_DIGITS: usize = 32;

/// The endings that a stored file may keep, because viewers go by them. No tool runs or loads a file for one of these.
const ENDINGS: [&str; 26] = [
    "csv", "diff", "docx", "gif", "gz", "html", "ipynb", "jpeg", "jpg", "json", "jsonl", "log",
    "md", "patch", "pdf", "png", "pptx", "svg", "tar", "tgz", "tsv", "txt", "webp", "xlsx", "xml",
    "zip",
];

/// `BYTES` bytes as lowercase hex. Whoever has written it, it is safe in a path and in a NATS subject.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Hex<const BYTES: usize>(String);

pub type Hash = Hex<32>;

impl<const BYTES: usize> Hex<BYTES> {
    pub fn random() -> Result<Self> {
        let mut bytes = [0; BYTES];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::Output(format!("Cannot make a key: {error}.")))?;
        Ok(Self(HEXLOWER.encode(&bytes)))
    }

    pub fn bytes(&self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        // The digits were checked when the value was made.
        let _ = HEXLOWER.decode_mut(self.as_bytes(), &mut bytes);
        bytes
    }
}

impl Hash {
    pub fn of(content: &[u8]) -> Self {
        Self(HEXLOWER.encode(&Sha256::digest(content)))
    }
}

impl<const BYTES: usize> TryFrom<String> for Hex<BYTES> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if is_hex(&text, 2 * BYTES) {
            return Ok(Self(text));
        }
        Err(format!(
            "'{}' is not {} lowercase hex digits",
            clip(&text),
            2 * BYTES
        ))
    }
}

impl<const BYTES: usize> Deref for Hex<BYTES> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const BYTES: usize> fmt::Display for Hex<BYTES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// A message's attachments are its last refs, in the same order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// What its sender called it. It is only ever shown.
    pub name: String,
    /// In bytes.
    pub size: u32,
    #[schemars(with = "String")]
    pub sha256: Hash,
    /// The content is not on this machine, so the ref does not open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
}

impl Attachment {
    /// The name on disk: the start of the hash, and one of our own endings if the sender's name has it.
    pub fn file_name(&self) -> String {
        let given = self.name.rsplit_once('.').map_or("", |(_, ending)| ending);
        let ending = ENDINGS
            .iter()
            .find(|ending| ending.eq_ignore_ascii_case(given));
        let stem = &self.sha256[..NAME_DIGITS];
        ending.map_or(stem.into(), |ending| format!("{stem}.{ending}"))
    }
}

/// The refs for people, each attachment's with its name.
pub fn labelled(mut refs: Vec<String>, attachments: &[Attachment]) -> Vec<String> {
    for (path, Attachment { name, missing, .. }) in
        refs.iter_mut().rev().zip(attachments.iter().rev())
    {
        *path += &format!(
            " ({name}, {})",
            if *missing {
                "attached but missing here"
            } else {
                "attached"
            }
        );
    }
    refs
}

/// Whether `Attachment::file_name` could have given `name`.
pub fn is_file_name(name: &str) -> bool {
    match name.split_once('.') {
        Some((stem, ending)) => is_hex(stem, NAME_DIGITS) && ENDINGS.contains(&ending),
        None => is_hex(name, NAME_DIGITS),
    }
}

/// The end of the last part of `name`, with nothing in it that a terminal would obey or that leads to another folder.
pub fn shown_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let excess = last.chars().count().saturating_sub(MAX_NAME);
    let clean = |c: char| {
        if c.is_control() || disturbs_line(c) {
            '_'
        } else {
            c
        }
    };
    let name: String = last.chars().skip(excess).map(clean).collect();
    if name.chars().all(|c| c == '.') {
        "_".into()
    } else {
        name
    }
}

/// Refuses a list that no `send` makes, on a message with `refs` refs.
pub fn check(attachments: &[Attachment], refs: usize) -> Result<(), String> {
    let count = attachments.len();
    let bytes = attachments
        .iter()
        .map(|attachment| u64::from(attachment.size))
        .sum::<u64>();
    if count > MAX_FILES || bytes > MAX_BYTES {
        return Err(format!(
            "it has {count} attachments of {bytes} bytes, and the limits are {MAX_FILES} and {MAX_BYTES}"
        ));
    }
    if count > refs {
        Err(format!("it has {count} attachments, but only {refs} refs"))
    } else {
        Ok(())
    }
}

/// An empty file has one chunk too, so that having it differs from lacking it.
pub fn chunk_count(size: u32) -> u32 {
    size.div_ceil(CHUNK_BYTES as u32).max(1)
}

/// Where a relay finds one file's chunks, and what opens them. Both are random, and new for each send.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub sha256: Hash,
    pub id: Hex<16>,
    pub key: Hex<32>,
    /// The machine that uploads the file. Tickets that earlier releases have stored name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

impl Ticket {
    pub fn new(sha256: &Hash) -> Result<Self> {
        Ok(Self {
            sha256: sha256.clone(),
            id: Hex::random()?,
            key: Hex::random()?,
            machine: None,
        })
    }

    /// Takes the place of a ticket that has yet to be offered, so that its message waits as for any download.
    pub fn stand_in(sha256: &Hash) -> Self {
        Self {
            sha256: sha256.clone(),
            id: Hex(sha256[..32].into()),
            key: sha256.clone(),
            machine: None,
        }
    }

    pub fn is_stand_in(&self) -> bool {
        self.key == self.sha256
    }

    pub fn uploaded_by(self, machine: Option<String>) -> Self {
        Self { machine, ..self }
    }

    /// Who uploads the file of a ticket in a change of `origin`. A name that is not safe in a subject gives None.
    pub fn uploader<'a>(&'a self, origin: &'a str) -> Option<&'a str> {
        Some(self.machine.as_deref().unwrap_or(origin)).filter(|name| check_machine(name).is_ok())
    }
}

#[test]
fn no_name_gives_a_file_more_than_an_ending_of_ours() {
    let sha256 = Hash::of(b"");
    let long = format!("{}.PNG", "é".repeat(5000));
    for (name, shown, ending) in [
        ("../../CLAUDE.md", "CLAUDE.md", ".md"),
        (r"C:\x\NUL", "NUL", ""),
        ("..", "_", ""),
        ("a.md/", "_", ""),
        ("a.txt:b\0\u{202e}", "a.txt:b__", ""),
        (".envrc", ".envrc", ""),
        ("x.pth", "x.pth", ""),
        (&long, &long[long.len() - 196..], ".png"),
    ] {
        let file = Attachment {
            name: name.into(),
            size: 0,
            sha256: sha256.clone(),
            missing: false,
        }
        .file_name();
        assert_eq!(file, format!("e3b0c44298fc1c149afbf4c8996fb924{ending}"));
        assert!(is_file_name(&file) && !is_file_name(name));
        assert_eq!(shown_name(name), shown);
    }
}
