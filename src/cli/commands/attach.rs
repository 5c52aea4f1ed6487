use super::spawn::worker;
use crate::{cli::spec::Spec, workers};

pub const SPEC: Spec = Spec {
    name: "attach",
    about: "Take this terminal to a worker's own. Ctrl-b d comes back, and leaves it running.",
    mutating: false,
    args: || vec![worker()],
    output_fields: Vec::new,
    examples: &["attach app:api"],
    run: |args| workers::attach(&args.agent()?),
    ..super::spawn::SPEC
};
