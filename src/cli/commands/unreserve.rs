use super::reserve::{agent_and_paths, paths};
use crate::{
    cli::spec::{Args, Spec, agent, switch},
    mail::error::Result,
    mailbox::team::reservations::{UnreserveRequest, Unreserved},
    process::{answer::changing_mailbox, keys, output},
};

pub const SPEC: Spec = Spec {
    name: "unreserve",
    about: "End your reservations.",
    mutating: true,
    args: || vec![agent(), paths(), switch("all", "All of them")],
    needs: &["agent"],
    output_fields: keys::all::<Unreserved>,
    notes: None,
    examples: &["unreserve app:worker --all"],
    run,
};

fn run(args: &Args) -> Result<()> {
    let (agent, paths) = agent_and_paths(args)?;
    let (mailbox, pending) = changing_mailbox()?;
    let ended = mailbox.unreserve(
        &agent,
        &UnreserveRequest {
            paths,
            all: args.is_given("all"),
            cwd: None,
        },
    )?;
    pending.finish(&output::snake(ended), || {
        "the reservations have ended".into()
    })
}
