//! Whether a settings file already runs this program and can, or already grants it something.

use super::{
    Setup,
    change::{Change, Edit, servers},
    command_line::ParsedCommand,
    document::{Document, key_path},
    hooks,
};

fn can_run(call: ParsedCommand) -> bool {
    call.program
        .is_none_or(|program| program.is_relative() || program.is_file())
}

impl Setup {
    pub fn has_working_hook(&self, document: &dyn Document, runtime: &str, event: &str) -> bool {
        let items = document.items(&key_path(&["hooks", event]));
        items
            .iter()
            .flat_map(hooks::members)
            .filter_map(|hook| self.hook_call(hook, runtime))
            .any(can_run)
    }

    /// Whether `document` holds the change that allows our tools or opens a folder.
    pub(super) fn has_grant(&self, document: &dyn Document, runtime: &str, grant: &Change) -> bool {
        let items = document.items(&grant.path);
        match &grant.edit {
            Edit::Entry(Some(entry)) => items.contains(entry),
            Edit::Suggestion(value) => document.get(&grant.path) == *value,
            Edit::Hook(_) => items
                .iter()
                .flat_map(hooks::members)
                .any(|hook| self.hook_call(hook, runtime).is_some()),
            _ => false,
        }
    }

    pub fn has_working_server(&self, document: &dyn Document) -> bool {
        servers(document)
            .iter()
            .filter_map(|(_, server)| self.server_call(server))
            .any(can_run)
    }
}
