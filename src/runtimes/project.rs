//! The project of a default address: what the disk says of a repository, for the mailbox to name it by.

mod remote;

use std::path::Path;

use super::identity::slug;
use crate::{
    mail::error::Result,
    mailbox::{
        Mailbox,
        team::project::{Repository, digest},
    },
    platform::{folder_id::folder_id, repository::Checkout},
};

/// The project of the repository that holds `cwd`, or of that folder if none does. This opens the
/// mailbox, and so creates one that is missing.
pub fn project(mailbox: &Mailbox, cwd: &Path) -> Result<String> {
    let checkout = Checkout::containing(cwd);
    let seen = Repository {
        path: path_key(checkout.repository()),
        folder_id: folder_id(checkout.repository()),
        remote: remote::identify(&checkout).as_deref().map(digest),
    };
    mailbox.project(&seen, &folder_name(&checkout))
}

/// `path` as text that no other path gives, even if it is not Unicode.
fn path_key(path: &Path) -> String {
    path.to_str().map_or_else(
        || {
            path.as_os_str()
                .as_encoded_bytes()
                .escape_ascii()
                .to_string()
        },
        Into::into,
    )
}

/// The project that the repository gets unless another has it. Addresses in use depend on this rule.
fn folder_name(checkout: &Checkout) -> String {
    let name = match checkout
        .common_folder
        .as_deref()
        .filter(|_| checkout.is_linked)
    {
        // The git folder is `app/.git` or `app/.bare`, as against `app.git`.
        Some(git)
            if git
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) =>
        {
            git.parent().and_then(Path::file_name)
        }
        Some(git) if git.extension().is_some_and(|ending| ending == "git") => git.file_stem(),
        Some(git) => git.file_name(),
        None => checkout.top.file_name(),
    };
    slug(&name.unwrap_or_default().to_string_lossy(), "project")
}
