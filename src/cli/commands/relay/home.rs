use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cli::spec::{Args, Spec, positional},
    mail::error::Result,
    process::{answer::PendingAnswer, keys},
    relay::settings::Folder,
};

pub const SPEC: Spec = Spec {
    name: "relay home",
    about: "Make this machine the one that delivers and settles an address's mail.",
    args: || vec![positional("agent", "ADDRESS", "The address to move here").required(true)],
    output_fields: keys::all::<Answer>,
    examples: &["relay home app:worker"],
    run,
    ..super::init::SPEC
};

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    agent: &'a str,
    home: &'a str,
    former: Option<String>,
}

fn run(args: &Args) -> Result<()> {
    let agent = args.agent()?;
    let settings = Folder::find()?.load()?;
    let (mailbox, pending) = PendingAnswer::guarding(settings.open_mailbox()?)?;
    let former = mailbox.move_home(&agent, &settings.name)?;
    let answer = Answer {
        agent: &agent,
        home: &settings.name,
        former,
    };
    pending.finish(&answer, || format!("{agent}'s home is {}", settings.name))
}
