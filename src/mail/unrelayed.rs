//! What is said of mail that cannot cross to another machine, because its project is not relayed.

use super::{address::project_of, text::shell_word};

/// The `reason` of a task's copy when the reply that finished it has stayed on its machine.
pub const REPLY_NOT_RELAYED: &str = "Its reply was not relayed.";

/// An address whose mail a machine does not relay.
#[derive(Debug)]
pub struct Unrelayed {
    pub agent: String,
    /// The projects whose mail it does.
    pub relayed: Vec<String>,
}

impl Unrelayed {
    fn project(&self) -> String {
        shell_word(project_of(&self.agent)).into()
    }

    fn command(&self) -> String {
        let relayed: Vec<_> = self.relayed.iter().map(|name| shell_word(name)).collect();
        format!(
            "`agent-mail relay init --project {} {}`",
            relayed.join(" "),
            self.project()
        )
    }

    fn fix(&self) -> String {
        format!(
            "To relay it, run this here, and add it likewise on any other machine that lacks it: {}.",
            self.command()
        )
    }

    /// For mail to it, if the machine that does not relay it is its `home`.
    pub fn dropped_at(&self, home: &str) -> String {
        let (agent, home) = (shell_word(&self.agent), shell_word(home));
        format!(
            "{agent} lives on {home}, which no longer relays the project {}; nothing was sent. To relay it, run on {home}: {}. \
             Or, if it is to work on this machine: `agent-mail relay home {agent}`.",
            self.project(),
            self.command()
        )
    }

    /// For its task or question to `to`, whose `home` is another machine, or may become one.
    pub fn no_way_back(&self, to: &str, home: Option<&str>) -> String {
        let (place, other_fix) = match home {
            Some(home) => (format!("lives on {}", shell_word(home)), String::new()),
            None => (
                "has no home yet and may be on another machine".into(),
                format!(" Or, if it is to work on this one: `agent-mail relay home {to}`."),
            ),
        };
        format!(
            "{to} {place}, and its answer could not reach {}, since the project {} is not relayed; nothing was sent. {}{other_fix}",
            self.agent,
            self.project(),
            self.fix()
        )
    }

    /// For mail to it. `result` is what has become of that.
    pub fn out_of_reach(&self, result: &str) -> String {
        format!(
            "{} is on another machine, and this one does not relay the project {}, so {result}. {}",
            shell_word(&self.agent),
            self.project(),
            self.fix()
        )
    }

    pub fn broadcast_stays(&self) -> String {
        format!(
            "This reaches only the agents of this machine, since the project {} is not relayed. {}",
            self.project(),
            self.fix()
        )
    }
}
