use super::archive::answer;
use crate::{
    cli::spec::{Spec, agent, ids, switch},
    process::answer::changing_mailbox,
};

pub const SPEC: Spec = Spec {
    name: "retry",
    about: "Let failed mail be claimed afresh.",
    args: || {
        vec![
            agent(),
            ids("Ids from list --folder failed"),
            switch("all", "All your failed mail"),
        ]
    },
    needs: &["agent"],
    examples: &["retry app:worker --all"],
    run: |args| {
        let (agent, selection) = args.agent_and_selection()?;
        let (mailbox, pending) = changing_mailbox()?;
        answer(pending, args, &agent, &mailbox.retry(&agent, &selection)?)
    },
    ..super::archive::SPEC
};
