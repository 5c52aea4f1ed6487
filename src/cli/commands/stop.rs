use super::spawn::worker;
use crate::{
    cli::spec::{Args, Spec, switch},
    mail::error::Result,
    mailbox::workers::Stopped,
    process::{keys, mailbox, output},
    workers::{self, Caller},
};

pub const SPEC: Spec = Spec {
    name: "stop",
    about: "End a worker and all that it started. spawn resumes it. This is for the person: an agent uses mail_spawn.",
    args: || {
        vec![
            worker(),
            switch(
                "remove",
                "Also remove its worktree and branch, unless that would lose a change or a commit",
            ),
        ]
    },
    output_fields: keys::all::<Stopped>,
    examples: &["stop app:api", "stop app:api --remove"],
    run,
    ..super::spawn::SPEC
};

fn run(args: &Args) -> Result<()> {
    let (agent, request) = (args.agent()?, args.request(&["agent"])?);
    let stopped = workers::stop(&mailbox()?, &agent, &request, &Caller::Person)?;
    output::answer(&output::snake(stopped))
}
