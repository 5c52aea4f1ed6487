//! Working out the new text of one settings file, and how to give back the old.

use std::path::Path;

use super::{
    Setup,
    change::{Change, Editor, servers},
    document::{self, Document},
    hooks,
    links::resolve,
    record::History,
    undo::Undo,
};

/// One settings file, as one runtime uses it.
pub struct SettingsFile<'a> {
    pub setup: &'a Setup,
    pub owner: &'a str,
    pub file: &'a Path,
    pub is_recorded: bool,
    pub is_shared: bool,
}

impl SettingsFile<'_> {
    /// The file's new text, or None if it should go. The error is the cause.
    pub fn edited(
        &self,
        text: &str,
        wanted: &[&Change],
        history: &mut History,
    ) -> Result<Option<String>, String> {
        let original = history.undo.take().and_then(|undo| undo.original(text));
        if wanted.is_empty() && !self.is_shared && original.is_some() {
            return Ok(original);
        }
        let mut document = match document::parse(self.file, text) {
            Err(_) if wanted.is_empty() && !text.contains("agent-mail") => {
                return Ok(Some(text.into()));
            }
            parsed => parsed?,
        };
        let untouched = document.text();
        // A file that names our copy has been set up before, even if the record of that was deleted.
        let is_first = !self.is_recorded && !self.names_copy(&*document);
        let mut editor = Editor {
            setup: self.setup,
            runtime: self.owner,
            document: &mut *document,
            added: &mut history.added,
            is_first,
            is_shared: self.is_shared,
        };
        editor
            .apply(wanted)
            .map_err(|key| format!("{key} is not of the type that the runtime expects"))?;
        let new = document.text();
        // A file that the user has since moved and linked to is theirs to keep.
        let may_delete = history.created
            && (!self.file.is_symlink() || history.created_at == Some(resolve(self.file)));
        if may_delete
            && matches!(
                new.split_whitespace().collect::<String>().as_str(),
                "" | "{}"
            )
        {
            return Ok(None);
        }
        let new = if new == untouched {
            text.into()
        } else {
            document::saved_like(text, new)
        };
        let original = original
            .as_deref()
            .or((is_first && !history.created).then_some(text));
        history.undo = original.map(|original| Undo::new(&new, original));
        Ok(Some(new))
    }

    fn names_copy(&self, document: &dyn Document) -> bool {
        let hooks = hooks::all(document)
            .into_iter()
            .map(|hook| self.setup.hook_call(&hook, self.owner));
        let servers = servers(document)
            .into_iter()
            .map(|(_, server)| self.setup.server_call(&server));
        hooks
            .chain(servers)
            .filter_map(|call| call?.program)
            .any(|program| self.setup.is_copy(&program))
    }
}
