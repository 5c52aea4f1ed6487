//! Finding hooks in a settings file, and making ours the ones that are wanted.

use serde_json::{Value, json};

use super::{
    change::Editor,
    command_line::is_misquoted,
    document::{Document, child, key_path},
};

/// The path of each event's list. Codex keeps its `state` table beside them, which is no list.
pub fn events(document: &dyn Document) -> Vec<Vec<String>> {
    let top = key_path(&["hooks"]);
    document
        .keys(&top)
        .into_iter()
        .flatten()
        .map(|event| child(&top, event))
        .collect()
}

/// The hooks in one item of an event's list, which is a group of hooks or itself a hook.
pub fn members(item: &Value) -> &[Value] {
    item["hooks"]
        .as_array()
        .map_or(std::slice::from_ref(item), Vec::as_slice)
}

/// Every hook that `document` defines.
pub fn all(document: &dyn Document) -> Vec<Value> {
    let items = events(document)
        .into_iter()
        .flat_map(|event| document.items(&event));
    items.flat_map(|item| members(&item).to_vec()).collect()
}

impl Editor<'_> {
    fn is_our_hook(&self, hook: &Value) -> bool {
        self.setup.hook_call(hook, self.runtime).is_some()
    }

    fn is_as_wanted(&self, present: &Value, wanted: &Value) -> bool {
        let [one, other] = [present, wanted].map(|hook| {
            let mut options = hook.as_object().cloned().unwrap_or_default();
            options.retain(|key, _| key != "command" && key != "args");
            options
        });
        let call = |hook| self.setup.hook_call(hook, self.runtime);
        one == other
            && !is_misquoted(present)
            && self.setup.is_equivalent(call(present), call(wanted))
    }

    /// Makes our hooks in the list at `event` those of the items `wanted`.
    pub fn set_hooks(&mut self, event: &[String], wanted: &[&Value]) -> Result<(), String> {
        let mut present = Vec::new();
        for (at, item) in self.document.items(event).iter().enumerate() {
            for (inner, hook) in members(item)
                .iter()
                .enumerate()
                .filter(|(_, hook)| self.is_our_hook(hook))
            {
                let place = child(event, at);
                let place = if hook == item {
                    place
                } else {
                    child(&child(&place, "hooks"), inner)
                };
                present.push((place, item["matcher"].clone(), hook.clone()));
            }
        }
        let hooks: Vec<_> = wanted
            .iter()
            .flat_map(|item| members(item).iter().map(|hook| (&item["matcher"], hook)))
            .collect();
        if present
            .iter()
            .map(|(_, matcher, _)| matcher)
            .eq(hooks.iter().map(|(matcher, _)| *matcher))
        {
            // Codex trusts a hook by its position, so the user's later hooks must not move.
            for ((place, _, present), (_, wanted)) in present.iter().zip(hooks) {
                if !self.is_as_wanted(present, wanted) {
                    self.rewrite(place, wanted);
                }
            }
            return Ok(());
        }
        self.remove_hooks(event);
        for item in wanted {
            self.ensure(event, json!([]))?;
            self.document.put(event, None, item);
        }
        Ok(())
    }

    /// Removes our hooks from `list`. Their group is removed too, unless the user has put a hook of their own in it.
    pub fn remove_hooks(&mut self, list: &[String]) {
        for (at, item) in self.document.items(list).iter().enumerate().rev() {
            if !members(item).is_empty() && members(item).iter().all(|hook| self.is_our_hook(hook))
            {
                self.document.remove(&child(list, at));
            } else {
                self.remove_hooks(&child(&child(list, at), "hooks"));
            }
        }
    }
}
