//! What a Codex process is, by its command line.

/// The flags that can come before a subcommand and take a value. `--image` takes all the words that follow.
const FLAGS_WITH_VALUE: [&str; 19] = [
    "-a",
    "-C",
    "-c",
    "-m",
    "-p",
    "-s",
    "--add-dir",
    "--ask-for-approval",
    "--cd",
    "--config",
    "--disable",
    "--enable",
    "--env",
    "--local-provider",
    "--model",
    "--profile",
    "--remote",
    "--remote-auth-token-env",
    "--sandbox",
];

/// Whether `words` start the daemon that runs the threads of all of a user's windows.
pub fn is_daemon(words: &[String]) -> bool {
    words.iter().any(|word| word == "--managed-daemon")
}

#[derive(Default)]
pub struct CommandLine<'a> {
    /// A subcommand or a prompt.
    first_operand: &'a str,
    /// The value of `--cd`.
    pub folder: &'a str,
    avoids_daemon: bool,
}

impl<'a> CommandLine<'a> {
    pub fn parse(words: &'a [String]) -> Self {
        let mut command = Self::default();
        let mut words = words.iter().skip(1).map(String::as_str).peekable();
        while let Some(word) = words.next().filter(|word| *word != "--") {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) if flag.starts_with('-') => (flag, Some(value)),
                _ if FLAGS_WITH_VALUE.contains(&word) => (word, words.next()),
                _ => (word, None),
            };
            match flag {
                "-C" | "--cd" => command.folder = value.unwrap_or_default(),
                "-i" | "--image" => while words.next_if(|word| !word.starts_with('-')).is_some() {},
                "--no-daemon" | "--remote" => command.avoids_daemon = true,
                _ if command.first_operand.is_empty() && !word.starts_with('-') => {
                    command.first_operand = word
                }
                _ => {}
            }
        }
        command
    }

    pub fn is_one_shot(&self) -> bool {
        ["exec", "e", "review"].contains(&self.first_operand)
    }

    /// Whether this can be a window whose threads the daemon runs.
    pub fn may_use_daemon(&self) -> bool {
        !self.avoids_daemon && !self.is_one_shot() && self.first_operand != "app-server"
    }
}

#[test]
fn only_a_subcommand_makes_a_one_shot_run() {
    for (line, is_one_shot) in [
        ("exec hi", true),
        ("-m review e hi", true),
        ("--profile=x --oss review", true),
        ("--no-daemon --profile review", false),
        ("-C exec", false),
        ("-i a.png e", false),
        ("resume review", false),
        ("-- review", false),
        ("app-server --enable exec", false),
    ] {
        let words: Vec<String> = ["codex"]
            .into_iter()
            .chain(line.split(' '))
            .map(Into::into)
            .collect();
        assert_eq!(
            CommandLine::parse(&words).is_one_shot(),
            is_one_shot,
            "{line}"
        );
    }
}
