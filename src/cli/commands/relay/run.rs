use crate::{
    cli::spec::{Spec, switch},
    relay::{self, settings::Folder},
};

pub const SPEC: Spec = Spec {
    name: "relay run",
    about: "Send and receive, in the foreground, until stopped.",
    args: || {
        vec![switch(
            "from-start",
            "Read the whole stream again. Nothing arrives twice",
        )]
    },
    output_fields: &["connection", "url"],
    examples: &["relay run"],
    run: |args| relay::run(&Folder::find()?, args.is_given("from-start")),
    ..super::init::SPEC
};
