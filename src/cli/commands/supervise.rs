use super::spawn::worker;
use crate::{cli::spec::Spec, workers};

pub const SPEC: Spec = Spec {
    name: "supervise",
    about: "Keep a worker's runtime running. spawn runs this in the worker's terminal.",
    args: || vec![worker()],
    output_fields: Vec::new,
    examples: &["supervise app:api"],
    run: |args| workers::supervise(&args.agent()?),
    ..super::spawn::SPEC
};
