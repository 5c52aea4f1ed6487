//! Finding `HEAD` in a repository that keeps its refs in tables, as git's `reftable` document lays them out.
//!
//! The reader is our own, because neither crates.io nor gitoxide has a `reftable` crate, and `HEAD` needs little of the
//! format: refs are sorted, and only a few such as `AUTO_MERGE` come before it.

use std::{cmp::Ordering, path::Path};

use super::git_file;

const MAX_TABLES: usize = 1000;
/// No more than this is read of a table.
const MAX_TABLE_BYTES: u64 = 64 << 10;

/// What one table says of `HEAD`.
enum Head {
    Unmentioned,
    /// It is detached or deleted.
    NoRef,
    Names(String),
}

/// The ref that `HEAD` names, from the newest table in `folder` that mentions it. None if that table or a newer one
/// cannot be read, since an older one would give a former branch.
pub fn head(folder: &Path) -> Option<String> {
    let list = git_file::text(&folder.join("tables.list"))?;
    for name in list.lines().rev().take(MAX_TABLES) {
        let file = folder.join(Path::new(name).file_name()?);
        match head_in(&git_file::start(&file, MAX_TABLE_BYTES)?)? {
            Head::Unmentioned => {}
            Head::NoRef => return None,
            Head::Names(target) => return Some(target),
        }
    }
    None
}

fn head_in(table: &[u8]) -> Option<Head> {
    let (header_bytes, hash_bytes) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"sha1") => (28, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        _ => return None,
    };
    // The first block's length counts the file's header too.
    let mut start = 0;
    let mut kind_at = header_bytes;
    while *table.get(kind_at)? == b'r' {
        let end = start + number(table.get(kind_at + 1..kind_at + 4)?);
        // A block ends with a list of offsets and their count, unless it is longer than what was read.
        let records_end = match table.get(end.checked_sub(2)?..end) {
            Some(count) => end.checked_sub(2 + 3 * number(count))?,
            None => table.len(),
        };
        let mut records = table.get(kind_at + 4..records_end)?;
        let mut name = Vec::new();
        while !records.is_empty() {
            let head = read_record(&mut records, &mut name, hash_bytes)?;
            match name.as_slice().cmp(b"HEAD") {
                Ordering::Less => {}
                Ordering::Equal => return Some(head),
                Ordering::Greater => return Some(Head::Unmentioned),
            }
        }
        start = end + table.get(end..)?.iter().position(|byte| *byte != 0)?;
        kind_at = start;
    }
    Some(Head::Unmentioned)
}

/// Gives the next ref's value. `name` is the previous ref's name, and becomes this one's.
fn read_record(records: &mut &[u8], name: &mut Vec<u8>, hash_bytes: usize) -> Option<Head> {
    name.truncate(varint(records)?);
    let length_and_kind = varint(records)?;
    name.extend(records.split_off(..length_and_kind >> 3)?);
    let _update_index = varint(records)?;
    match length_and_kind & 7 {
        hashes @ 0..=2 => records
            .split_off(..hashes * hash_bytes)
            .map(|_| Head::NoRef),
        3 => {
            let length = varint(records)?;
            let target = records.split_off(..length)?;
            Some(Head::Names(String::from_utf8_lossy(target).into()))
        }
        _ => None,
    }
}

fn number(big_endian: &[u8]) -> usize {
    big_endian
        .iter()
        .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

/// Git's own form, in which each byte that has a successor counts for one more than its seven bits.
fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut sum = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        sum = sum.checked_add(usize::from(byte & 0x7f))?;
        if byte < 0x80 {
            return Some(sum);
        }
        sum = sum.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn a_damaged_table_is_read_without_a_panic(
        damage in proptest::collection::vec((0..64_usize, proptest::num::u8::ANY), 1..6),
        length in 0..80_usize,
    ) {
        let mut table = [&b"REFT\x01"[..], &[0; 19], b"r\0\0\x39\0\x08A\0\0\x23HEAD\0\x0crefs/heads/w\0\0\x1c\0\x01\0\0REFT"].concat();
        assert!(matches!(head_in(&table), Some(Head::Names(name)) if name == "refs/heads/w"));
        for (at, byte) in damage {
            if let Some(place) = table.get_mut(at) {
                *place = byte;
            }
        }
        table.truncate(length);
        if let Some(Head::Names(name)) = head_in(&table) {
            assert!(name.chars().count() < length);
        }
    }
}
