use clap::Arg;

use crate::{
    cli::spec::{Args, Spec, text},
    mail::{address::Address, error::Result},
};

pub const SPEC: Spec = Spec {
    name: "mcp",
    about: "Serve the mail tools over MCP on stdio.",
    args: || vec![agent_flag()],
    output_fields: Vec::new,
    examples: &["mcp --agent app:worker"],
    run: |args| crate::mcp::serve(checked_agent(args)?),
    ..super::join::SPEC
};

pub(super) fn agent_flag() -> Arg {
    text(
        "agent",
        "AGENT",
        "The address, unless join gives one (default: $AGENT_MAIL_AGENT, or repository:runtime)",
    )
}

pub(super) fn checked_agent(args: &Args) -> Result<Option<String>> {
    args.text("agent")
        .map(|agent| {
            Address::parse(&agent)?
                .check_for_conversation()
                .map(|()| agent)
        })
        .transpose()
}
