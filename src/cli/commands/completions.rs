use std::collections::BTreeSet;

use clap::ValueEnum;
use clap_complete::Shell;

use crate::{
    cli::{
        spec::{Args, Spec, positional, switch},
        specs, usage,
    },
    mail::error::Result,
    process::output,
};

pub const SPEC: Spec = Spec {
    name: "completions",
    about: "Print a script that makes a shell complete commands, flags and addresses.",
    mutating: false,
    args: || {
        let shells = Shell::value_variants()
            .iter()
            .filter_map(Shell::to_possible_value);
        vec![
            positional("shell", "SHELL", "Your shell")
                .required_unless_present("addresses")
                .value_parser(shells.collect::<Vec<_>>()),
            switch("addresses", "List the addresses, for the scripts to offer").hide(true),
        ]
    },
    needs: &["shell"],
    output_fields: Vec::new,
    notes: None,
    examples: &[
        "completions bash >> ~/.bashrc",
        "completions fish > agent-mail.fish",
    ],
    run,
};

/// The flags whose value is an address.
const ADDRESS_FLAGS: [&str; 4] = ["to", "from", "agent", "as"];

/// The generated function offers flags after `backup` and `import`, where a file belongs. This wrapper offers nothing
/// there, which makes bash complete file names. Bash ends a word at a colon, so an address is taken from the whole line.
const BASH: &str = r#"
_agent_mail() {
    local line=${COMP_LINE:0:COMP_POINT} word before
    word=${line##*[ =,]}
    before=${line%"${line##*[ =]}"}
    if [[ $word != -* && ($before =~ \ --(FLAGS)[\ =]+$ || $before =~ ^[^\ ]+\ +(COMMANDS)(\ +--(SWITCHES))*\ +$) ]]; then
        COMPREPLY=($(compgen -W "$("$1" completions --addresses 2>/dev/null)" -- "$word"))
        [[ $word == *:* && $COMP_WORDBREAKS == *:* ]] && COMPREPLY=("${COMPREPLY[@]#*:}")
        return 0
    fi
    _agent__mail "$@"
    [[ $2 == -* || ($3 != backup && $3 != import) ]] || COMPREPLY=()
}
complete -F _agent_mail -o bashdefault -o default agent-mail
"#;

const ZSH_ADDRESSES: &str =
    "{compset -P \"*,\"; compadd -- $(agent-mail completions --addresses 2>/dev/null)}";
const FISH_FUNCTION: &str =
    "function __agent_mail_addresses; agent-mail completions --addresses 2>/dev/null; end\n";
const FISH_ADDRESSES: &str = "'(__fish_complete_list , __agent_mail_addresses)'";

fn run(args: &Args) -> Result<()> {
    if args.is_given("addresses") {
        let addresses = crate::process::unopened_mailbox()?.addresses()?;
        return output::text(
            &addresses
                .into_iter()
                .map(|address| address + "\n")
                .collect::<String>(),
        );
    }
    let shell = args
        .text("shell")
        .and_then(|name| name.parse().ok())
        .unwrap_or(Shell::Bash);
    let mut overview = usage::overview().disable_help_subcommand(true);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut overview, "agent-mail", &mut script);
    output::text(&with_addresses(shell, &String::from_utf8_lossy(&script)))
}

/// Makes the generated `script` offer addresses wherever one is taken.
fn with_addresses(shell: Shell, script: &str) -> String {
    let takes_address = |spec: &&Spec| {
        (spec.args)()
            .first()
            .is_some_and(|arg| arg.is_positional() && arg.get_id() == "agent")
    };
    let commands: Vec<_> = specs()
        .filter(takes_address)
        .map(|spec| spec.name)
        .collect();
    let flags = specs().filter(takes_address).flat_map(|spec| (spec.args)());
    let switches: BTreeSet<_> = flags
        .filter(|arg| !arg.get_action().takes_values())
        .filter_map(|arg| arg.get_long().map(String::from))
        .collect();
    let switches = Vec::from_iter(switches);
    match shell {
        // The script for bash spells a name with a hyphen in two ways, and then completes no flag.
        Shell::Bash => {
            script.replace("agent__subcmd__mail", "agent__mail")
                + &BASH
                    .replace("FLAGS", &ADDRESS_FLAGS.join("|"))
                    .replace("COMMANDS", &commands.join("|"))
                    .replace("SWITCHES", &switches.join("|"))
        }
        Shell::Zsh => {
            let is_address = |line: &str| {
                let spec = line.trim_start_matches(['\'', '*', ':']);
                spec.starts_with("agent -- ")
                    || ADDRESS_FLAGS
                        .iter()
                        .any(|flag| spec.starts_with(&format!("--{flag}=")))
            };
            let line = |line: &str| {
                if is_address(line) {
                    line.replace("_default'", &format!("{ZSH_ADDRESSES}'"))
                } else {
                    line.into()
                }
            };
            script.split_inclusive('\n').map(line).collect()
        }
        Shell::Fish => {
            let line = |line: &str| match ADDRESS_FLAGS
                .iter()
                .any(|flag| line.contains(&format!(" -l {flag} ")))
            {
                true => format!("{line} -f -a {FISH_ADDRESSES}\n"),
                false => format!("{line}\n"),
            };
            let is_first = format!(
                "__fish_seen_subcommand_from {}; and test (count (string match -rv -- ^- (commandline -opc))) = 2",
                commands.join(" ")
            );
            script.lines().map(line).collect::<String>()
                + FISH_FUNCTION
                + &format!("complete -c agent-mail -n '{is_first}' -f -a {FISH_ADDRESSES}\n")
        }
        _ => script.into(),
    }
}
