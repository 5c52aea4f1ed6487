//! Windows does not let a running program's file be replaced or deleted, but does let it be renamed.

use std::{env, fs, io, path::Path};

const PREFIX: &str = "agent-mail-replaced-";

/// Runs `change`, which replaces or deletes `file`. If a process runs that file, it is first moved away.
pub fn change_even_if_running(
    file: &Path,
    mut change: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    if !cfg!(windows) || file.extension().is_none_or(|ending| ending != "exe") {
        return change();
    }
    // A file that is left beside the copy keeps `--remove` from deleting the folder, but a rename cannot
    // reach a temporary folder on another drive.
    let folders = [env::temp_dir(), file.with_file_name("")];
    folders.iter().for_each(|folder| delete_replaced(folder));
    let Err(refusal) = change() else {
        return Ok(());
    };
    let name = format!("{PREFIX}{}.old", uuid::Uuid::new_v4());
    let mut places = folders.iter().map(|folder| folder.join(&name));
    let aside = places
        .find(|place| fs::rename(file, place).is_ok())
        .ok_or(refusal)?;
    change().inspect_err(|_| _ = fs::rename(&aside, file))
}

/// Deletes the files that earlier runs moved away, except those that still run.
fn delete_replaced(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(".old"))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
