//! Why a path cannot be reserved. `platform::new_path` finds the faults of spelling.

use super::{refs::MAX_PATH_BYTES, text::clip};

const WAY_OUT: &str = "If that really is a name, create it first.";

#[derive(Debug)]
pub enum PathFault {
    Empty,
    TooLong,
    Control,
    /// It is `plain` in another notation, such as a URL.
    Notation {
        plain: String,
    },
    /// All that it matches is in `folder`.
    Pattern {
        folder: String,
    },
    Several {
        first: String,
    },
    /// It starts with a sign that a shell would have replaced.
    Unexpanded(char),
    /// It has a character that not every system allows in a name.
    Character(char),
}

impl PathFault {
    pub fn text(&self, entry: &str) -> String {
        let fault = match self {
            Self::Empty => "is empty. Give a file or a folder.".into(),
            Self::TooLong => {
                format!("is over {MAX_PATH_BYTES} bytes long. Give a folder above it.")
            }
            Self::Control => "has a control character. Give each path by itself.".into(),
            Self::Notation { plain } => {
                format!("is not a plain path. Give '{}'. {WAY_OUT}", clip(plain))
            }
            Self::Pattern { folder } => format!(
                "is a pattern. Give each file by itself, or the folder '{}', which covers all that is in it. {WAY_OUT}",
                clip(folder)
            ),
            Self::Several { first } => format!(
                "holds more than one path. Give each by itself, starting with '{}'. {WAY_OUT}",
                clip(first)
            ),
            Self::Unexpanded(sign) => format!(
                "starts with '{sign}', which means nothing here. Write the path out. If that really is a name, give './{}'.",
                clip(entry)
            ),
            Self::Character(character) => format!(
                "has '{character}' in a name. Give only the path of a file or a folder on this machine. {WAY_OUT}"
            ),
        };
        format!("The path '{}' {fault}", clip(entry))
    }
}
