//! The ways in which edit tools read a path, where that is not a shell's way.

use std::path::{Component, Path, PathBuf};

/// For a tool that strikes out the name before each `..`, even if that is a link, and to which a leading `~` is a name
/// like any other.
pub fn normalised(file: &str) -> String {
    let mut path = PathBuf::from(".");
    for part in Path::new(file).components() {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    // An empty path names nothing, and must not become the whole folder.
    if file.is_empty() {
        String::new()
    } else {
        path.to_string_lossy().into()
    }
}

/// For a tool that opens an absolute path as it is, and normalises any other.
pub fn normalised_if_relative(file: &str) -> String {
    if Path::new(file).is_relative() {
        normalised(file)
    } else {
        file.into()
    }
}
