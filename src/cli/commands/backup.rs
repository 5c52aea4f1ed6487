use crate::{
    cli::spec::{Args, Spec, file},
    mail::error::{Error, Result},
    mailbox::upkeep::transfer::Backup,
    platform::paths,
    process::{answer::changing_mailbox, keys, output, progress, signals},
};

pub const SPEC: Spec = Spec {
    name: "backup",
    about: "Copy the mailbox to a new file, consistently, while others go on writing.",
    mutating: false,
    args: || vec![file("Where to put the copy. It must not exist")],
    needs: &[],
    output_fields: keys::all::<Backup>,
    notes: None,
    examples: &["backup mail-copy.db"],
    run,
};

/// Why the command's argument is refused.
#[derive(Debug, thiserror::Error)]
enum BackupError {
    #[error("backup needs a file name. To write to a pipe, use: agent-mail export")]
    NotAFileName,
}

impl From<BackupError> for Error {
    fn from(error: BackupError) -> Self {
        Self::Command(Box::new(error))
    }
}

fn run(args: &Args) -> Result<()> {
    let name = args.text("file").unwrap_or_default();
    if name.is_empty() || name == "-" {
        return Err(BackupError::NotAFileName.into());
    }
    let (mailbox, pending) = changing_mailbox()?;
    // A signal must end the backup with an error, so that the unfinished copy is removed.
    signals::catch_signals(|| ());
    let bar = progress::bar("copying");
    let backup = mailbox.backup(&paths::locate(&name, None), |done, total| {
        progress::advance(&bar, done, total);
        if signals::is_stopping() {
            Err(Error::Output("Stopped; no copy was made.".into()))
        } else {
            Ok(())
        }
    })?;
    drop(bar);
    pending.finish(&output::snake(&backup), || {
        format!("copied to {}", backup.path)
    })
}
