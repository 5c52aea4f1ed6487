use std::{env, panic::UnwindSafe, process::ExitCode};

use super::mcp::agent_flag;
use crate::{
    cli::spec::{Args, Spec, positional, switch, text},
    mail::error::{Error, Result},
    process::output,
    runtimes::{
        self,
        hook::{Hook, Reply},
    },
};

pub const SPEC: Spec = Spec {
    name: "hook",
    about: "Answer a runtime's hook event from stdin. A failure never blocks the agent.",
    args: || {
        vec![
            positional(
                "runtime",
                "RUNTIME",
                "claude, codex, gemini, cursor, opencode, pi, copilot or qwen",
            )
            .required(true),
            agent_flag(),
            text("db", "FILE", "The mailbox, in place of $AGENT_MAIL_DB"),
            switch("wait", "Wait for mail, then wake the idle conversation"),
            text(
                "session",
                "SESSION",
                "With --wait: the conversation's id, in place of an event. It comes last",
            )
            .requires("wait"),
            switch("wake", "Use the waking that setup --wake turns on"),
        ]
    },
    examples: &["hook claude"],
    run,
    ..super::mcp::SPEC
};

fn run(args: &Args) -> Result<()> {
    let runtime = runtimes::by_name(&args.text("runtime").unwrap_or_default())?;
    // `setup` approves every command that starts like the waiting hook's. If these flags could follow the
    // session, a model could use that approval to act as another agent or on another mailbox.
    let session_at = args.matches.index_of("session");
    let is_after_session = |name| args.is_given(name) && args.matches.index_of(name) > session_at;
    if session_at.is_some() && ["agent", "db"].into_iter().any(is_after_session) {
        return Err(Error::Missing(
            "--agent and --db may not follow --session. Run the command as it was given.".into(),
        ));
    }
    let hook = Hook {
        runtime,
        agent: args.text("agent"),
        mailbox: args.text("db"),
        wait: args.is_given("wait"),
        wake: args.is_given("wake"),
        session: args.text("session"),
    };
    match hook.answer()? {
        Reply::Nothing => output::text("{}\n"),
        Reply::Json(reply) => output::text(&output::render_line(&reply)),
        Reply::Text(text) => output::text(&format!("{text}\n")),
        Reply::Rewake(text) => {
            eprintln!("{text}");
            std::process::exit(2)
        }
        Reply::Abstain => std::process::exit(1),
    }
}

/// Runtimes take a hook's failure, even a usage error or a panic, as an order to block the agent.
pub fn never_failing(hook: impl FnOnce() -> Result<()> + UnwindSafe) -> ExitCode {
    std::panic::set_hook(Box::new(|panic| {
        output::warning(&format!("Internal error in agent-mail: {panic}"))
    }));
    let outcome = std::panic::catch_unwind(hook);
    if let Ok(Err(error)) = &outcome {
        output::warning(&error.to_string());
    }
    if !matches!(outcome, Ok(Ok(()))) {
        let runtime = env::args_os().find_map(|word| runtimes::by_name(word.to_str()?).ok());
        if runtime.is_some_and(|runtime| runtime.must_abstain(None)) {
            return ExitCode::FAILURE;
        }
        let _ = output::text("{}\n");
    }
    ExitCode::SUCCESS
}

#[test]
fn a_hook_that_panics_still_succeeds() {
    let usual = std::panic::take_hook();
    let code = never_failing(|| panic!("on purpose"));
    std::panic::set_hook(usual);
    assert_eq!(code, ExitCode::SUCCESS);
}
