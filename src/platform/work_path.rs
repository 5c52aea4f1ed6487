//! A file or folder that agents work on, in the form in which paths are compared.

use std::path::{Path, PathBuf};

use super::repository::Checkout;

/// Submodules are followed outwards this far, which also ends a circle.
const MAX_SUBMODULE_DEPTH: usize = 8;

#[derive(Clone)]
pub struct WorkPath {
    /// From the top of its working tree, with `/` between names. Outside a repository it is absolute.
    pub shown: String,
    /// The same for this path in every working tree of its repository, and for no other path.
    pub in_repository: String,
    /// The same for every name of this one file or folder.
    pub on_disk: String,
}

impl WorkPath {
    /// `path` need not exist. Links and `..` are followed as far as the file system would follow them.
    pub fn of(path: &Path) -> Self {
        let real = soft_canonicalize::soft_canonicalize(path).unwrap_or_else(|_| path.into());
        let ignores_case = ignores_case(&real);
        let key = |path: &Path| {
            let text = format!("{}/", with_slashes(path).trim_end_matches('/'));
            if ignores_case {
                text.to_lowercase()
            } else {
                text
            }
        };
        let on_disk = key(&real);
        match place_in_repository(&real) {
            Some((checkout, relative)) => Self {
                shown: Some(with_slashes(&relative))
                    .filter(|shown| !shown.is_empty())
                    .unwrap_or(".".into()),
                // No path has an empty name, so the doubled slash separates the repository from the rest.
                in_repository: key(checkout.repository()) + &key(&Path::new("/").join(relative)),
                on_disk,
            },
            None => Self {
                shown: real.to_string_lossy().into(),
                in_repository: on_disk.clone(),
                on_disk,
            },
        }
    }

    /// Whether `other` is this path or lies inside it. Each key ends in a slash, so `src2` is not in `src`.
    pub fn covers(&self, other: &Self) -> bool {
        let is_same_repository =
            || self.in_repository.contains("//") == other.in_repository.contains("//");
        other.on_disk.starts_with(&self.on_disk)
            || other.in_repository.starts_with(&self.in_repository) && is_same_repository()
    }
}

/// The working tree that holds `real`, and the path from its top. Each worktree has its own clone of a submodule, so a
/// path in one is taken as the superproject's, which they share.
fn place_in_repository(real: &Path) -> Option<(Checkout, PathBuf)> {
    let mut checkout = real.ancestors().find_map(Checkout::at)?;
    let mut relative = real.strip_prefix(&checkout.top).ok()?.to_path_buf();
    for _ in 0..MAX_SUBMODULE_DEPTH {
        let Some((outer, submodule)) = checkout.superproject() else {
            break;
        };
        checkout = outer;
        relative = submodule.iter().chain(&relative).collect();
    }
    Some((checkout, relative))
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}

/// Whether the file system ignores letter case. This is found by looking for the nearest folder under its name in
/// the other letter case.
fn ignores_case(path: &Path) -> bool {
    let probe = |folder: &Path| {
        let name = folder.file_name()?.to_str()?;
        let other = [name.to_ascii_uppercase(), name.to_ascii_lowercase()]
            .into_iter()
            .find(|respelt| respelt != name)?;
        let other = folder.with_file_name(other);
        // A link such as `API` beside `api` is a second name, which only a case-sensitive file system allows.
        let is_same_folder = || {
            other
                .symlink_metadata()
                .is_ok_and(|found| !found.is_symlink())
                && same_file::is_same_file(folder, &other).unwrap_or(false)
        };
        folder.is_dir().then(is_same_folder)
    };
    path.ancestors()
        .find_map(probe)
        .unwrap_or(cfg!(any(windows, target_os = "macos")))
}
