use crate::{
    cli::spec::{Spec, switch},
    process::keys,
    relay::{self, settings::Folder, status::Connected},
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
    output_fields: keys::all::<Connected>,
    examples: &["relay run"],
    run: |args| relay::run(&Folder::find()?, args.is_given("from-start")),
    ..super::init::SPEC
};
