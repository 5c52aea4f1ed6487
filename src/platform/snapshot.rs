//! Reading the files that a send attaches, which happens before the mailbox is locked.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io::{self, Read},
    path::Path,
    rc::Rc,
};

use super::{
    paths::{locate, real_path},
    refs::resolve_ref,
};
use crate::mail::{
    attach_error::AttachError,
    attachment::{Attachment, Hash, MAX_BYTES, MAX_CALL_BYTES, MAX_FILES, shown_name},
    draft::gather,
    error::{Error, Result},
    refs,
};

/// A file as it was when it was read.
pub struct Snapshot {
    pub attachment: Attachment,
    pub path: String,
    pub content: Rc<Vec<u8>>,
}

/// A regular file that has been found, and not yet opened.
struct Found<'a> {
    given: &'a str,
    path: String,
    size: u64,
}

/// Reads each file once, however many of a call's drafts attach it.
pub struct SnapshotReader<'a> {
    mailbox: &'a Path,
    by_path: HashMap<String, (Hash, Rc<Vec<u8>>)>,
    bytes: u64,
}

impl<'a> SnapshotReader<'a> {
    pub fn new(mailbox: &'a Path) -> Self {
        Self {
            mailbox,
            by_path: HashMap::new(),
            bytes: 0,
        }
    }

    /// Reads nothing unless the count, the kinds and the sizes are all in order.
    pub fn read(
        &mut self,
        entries: &[String],
        cwd: Option<&Path>,
        problems: &mut Vec<Error>,
    ) -> Vec<Snapshot> {
        if entries.len() > MAX_FILES {
            problems.push(
                AttachError::TooMany {
                    count: entries.len(),
                }
                .into(),
            );
            return Vec::new();
        }
        let found: Vec<_> = entries
            .iter()
            .filter_map(|given| gather(problems, self.find(given, cwd)))
            .collect();
        let bytes = found
            .iter()
            .fold(0, |sum: u64, file| sum.saturating_add(file.size));
        if let Some(largest) = found
            .iter()
            .max_by_key(|file| file.size)
            .filter(|_| bytes > MAX_BYTES)
        {
            problems.push(
                AttachError::TooLarge {
                    bytes,
                    largest: largest.given.into(),
                }
                .into(),
            );
        }
        if !problems.is_empty() {
            return Vec::new();
        }
        found
            .into_iter()
            .filter_map(|file| gather(problems, self.snapshot(file)))
            .collect()
    }

    fn find<'b>(&self, given: &'b str, cwd: Option<&Path>) -> Result<Found<'b>> {
        let metadata = fs::metadata(locate(given, cwd));
        let size = match metadata {
            Ok(file) if file.is_file() => file.len(),
            // An empty entry would be taken for the working folder.
            _ if given.is_empty() => 0,
            Ok(file) if file.is_dir() => {
                return Err(AttachError::Folder {
                    given: given.into(),
                }
                .into());
            }
            Ok(_) => {
                return Err(AttachError::Special {
                    given: given.into(),
                }
                .into());
            }
            Err(_) if refs::remote(given).is_some() => {
                return Err(AttachError::Remote {
                    given: given.into(),
                }
                .into());
            }
            // `resolve_ref` reports the other failures.
            Err(_) => 0,
        };
        let path = resolve_ref(given, cwd, "attach")?;
        // Closing one of these files would drop this process's locks on the mailbox.
        let suffix = real_path(self.mailbox)
            .to_str()
            .and_then(|mailbox| path.strip_prefix(mailbox));
        if suffix.is_some_and(|suffix| ["", "-wal", "-shm"].contains(&suffix)) {
            return Err(AttachError::Mailbox {
                given: given.into(),
            }
            .into());
        }
        Ok(Found { given, path, size })
    }

    fn snapshot(&mut self, Found { given, path, size }: Found) -> Result<Snapshot> {
        if !self.by_path.contains_key(&path) {
            self.bytes += size;
            if self.bytes > MAX_CALL_BYTES {
                return Err(AttachError::TooLargeTogether { bytes: self.bytes }.into());
            }
            let content = read_unchanged(&path, size)
                .map_err(|cause| AttachError::Unreadable {
                    given: given.into(),
                    cause,
                })?
                .ok_or_else(|| AttachError::Changing {
                    given: given.into(),
                })?;
            self.by_path
                .insert(path.clone(), (Hash::of(&content), content.into()));
        }
        let (sha256, content) = self.by_path[&path].clone();
        let attachment = Attachment {
            name: shown_name(given),
            size: content.len() as u32,
            sha256,
            missing: false,
        };
        Ok(Snapshot {
            attachment,
            path,
            content,
        })
    }
}

/// Gives None unless the file is a regular one of `size` bytes, and nobody writes to it meanwhile.
fn read_unchanged(path: &str, size: u64) -> io::Result<Option<Vec<u8>>> {
    let mut options = fs::OpenOptions::new();
    // Otherwise a pipe that has just taken the file's place would keep `open` waiting.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    let before = file.metadata()?;
    if !before.is_file() {
        return Ok(None);
    }
    let mut content = Vec::with_capacity(size as usize + 1);
    (&file).take(size + 1).read_to_end(&mut content)?;
    let version = |file: &Metadata| (file.len(), file.modified().ok());
    let is_unchanged =
        content.len() as u64 == size && version(&before) == version(&file.metadata()?);
    Ok(is_unchanged.then_some(content))
}

#[test]
fn a_file_that_has_grown_or_shrunk_since_it_was_measured_is_not_taken() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "four").unwrap();
    let read = |size| read_unchanged(file.path().to_str().unwrap(), size).unwrap();
    assert_eq!(
        [read(3), read(4), read(5)],
        [None, Some(b"four".to_vec()), None]
    );
}
