//! Reading git's own files. An agent can put anything in their place, so only a regular file is opened, and only its
//! start is read.

use std::{fs::File, io::Read, path::Path};

const MAX_BYTES: u64 = 4 << 20;

pub fn start(file: &Path, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file.is_file().then_some(file)?)
        .ok()?
        .take(limit)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

pub fn text(file: &Path) -> Option<String> {
    Some(encoding_rs::UTF_8.decode(&start(file, MAX_BYTES)?).0.into())
}
