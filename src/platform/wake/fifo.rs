//! The Unix bell: one named pipe per waiting process, hard-linked into a folder for each address
//! that it waits for. A ring writes the recipient to the pipes in that recipient's folder.
//!
//! We use pipes rather than file watchers because Linux allows a user only 128 watchers by default, and
//! on macOS watchers are slow or open the files that they watch. Sandboxes often forbid sockets.

use std::{
    ffi::CString,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use rustix::fs::OFlags;

use super::file_name;
use crate::{mail::address::EVERYONE, platform::working_folder};

const SUFFIX: &str = ".bell";

pub struct Bell {
    root: PathBuf,
    name: String,
    /// This keeps the pipe open between rings. Closing it gives the reading thread an end of file.
    _writer: File,
}

impl Bell {
    pub fn open(root: &Path, on_ring: impl Fn(&str) + Send + 'static) -> Option<Self> {
        let name = format!("{}{SUFFIX}", uuid::Uuid::new_v4().simple());
        let (reader, writer) = create_pipe(root, &name).ok()?;
        let bell = Self {
            root: root.into(),
            name,
            _writer: writer,
        };
        let listen = move || {
            for line in BufReader::new(reader).split(b'\n').map_while(Result::ok) {
                on_ring(&String::from_utf8_lossy(&line));
            }
        };
        std::thread::Builder::new()
            .name("agent-mail-bell".into())
            .spawn(listen)
            .ok()?;
        Some(bell)
    }

    pub fn add_recipient(&self, agent: &str) {
        let Ok(root) = working_folder::open(&self.root) else {
            return;
        };
        let _ = until_folder_stays(|| {
            let _ = root.create_dir(file_name(agent));
            root.hard_link(
                &self.name,
                &root.open_dir_nofollow(file_name(agent))?,
                &self.name,
            )
        });
    }

    pub fn remove_recipient(&self, agent: &str) {
        remove(&self.root, agent, self.name.as_ref());
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        remove(&self.root, EVERYONE, self.name.as_ref());
    }
}

pub fn ring(root: &Path, recipient: &str) {
    let Ok(folder) = open_folder(root, recipient) else {
        return;
    };
    for entry in folder.entries().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !name.as_bytes().ends_with(SUFFIX.as_bytes()) {
            continue;
        }
        match entry
            .open_with(working_folder::file_options().write(true))
            .map(|pipe| pipe.into_std())
        {
            // Sandboxed agents can put any file in this folder, so we write only to what is really a pipe.
            Ok(mut pipe) if pipe.metadata().is_ok_and(|pipe| pipe.file_type().is_fifo()) => {
                // If the pipe is full, its reader will wake anyway, so a failed write does not matter.
                let _ = pipe.write(format!("{recipient}\n").as_bytes());
            }
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                remove(root, recipient, name.as_ref());
                remove(root, EVERYONE, name.as_ref());
            }
            _ => {}
        }
    }
}

/// The folder with the pipes of `recipient`. The root itself has everyone's.
fn open_folder(root: &Path, recipient: &str) -> io::Result<Dir> {
    let root = working_folder::open(root)?;
    if recipient == EVERYONE {
        Ok(root)
    } else {
        root.open_dir_nofollow(file_name(recipient))
    }
}

/// Puts the pipe `name` in `root`, and gives its reading and its writing end.
///
/// The pipe is made beside `root`, because `mkfifo` takes a path and would follow a link in the place of `root`. It is
/// moved in once we read it, since `ring` removes pipes that have no reader.
fn create_pipe(root: &Path, name: &str) -> io::Result<(File, File)> {
    let path = root.with_added_extension(name);
    let (parent, temporary) = working_folder::open_parent(&path)?;
    make_fifo(&path)?;
    let open_and_move = || {
        let reader = parent
            .open_with(temporary, working_folder::file_options().read(true))?
            .into_std();
        let writer = parent
            .open_with(temporary, working_folder::file_options().write(true))?
            .into_std();
        rustix::fs::fcntl_setfl(&reader, OFlags::empty())?;
        until_folder_stays(|| {
            parent.rename(temporary, &working_folder::open_or_create(root)?, name)
        })?;
        Ok((reader, writer))
    };
    open_and_move().inspect_err(|_| drop(parent.remove_file(temporary)))
}

#[allow(
    unsafe_code,
    reason = "neither std nor rustix has mkfifo on every Unix"
)]
fn make_fifo(path: &Path) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` is NUL-terminated and outlives the call.
    if unsafe { libc::mkfifo(path.as_ptr(), 0o600) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Retries `create`, which makes a folder and a file in it, because another process may remove the empty folder in between.
fn until_folder_stays(create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let mut attempts = 0;
    loop {
        match create() {
            Err(error) if error.kind() == io::ErrorKind::NotFound && attempts < 5 => attempts += 1,
            outcome => return outcome,
        }
    }
}

/// Removes a pipe from the folder of `recipient`, and that folder if it is then empty.
fn remove(root: &Path, recipient: &str, name: &Path) {
    let _ = open_folder(root, recipient).and_then(|folder| folder.remove_file(name));
    let _ = match recipient {
        EVERYONE => std::fs::remove_dir(root),
        _ => working_folder::open(root).and_then(|root| root.remove_dir(file_name(recipient))),
    };
}
