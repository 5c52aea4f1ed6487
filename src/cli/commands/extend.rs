use super::{
    claim,
    complete::{token, with_token},
};
use crate::{cli::spec::Spec, mailbox::delivery::lease::ExtendRequest};

pub const SPEC: Spec = Spec {
    name: "extend",
    about: "Renew the lease on a claimed message, from now.",
    args: || vec![token(), claim::lease_arg()],
    output_fields: &["id", "status", "lease_expires_at"],
    examples: &["extend TOKEN --lease-minutes 60"],
    run: |args| {
        let options = ExtendRequest {
            lease_ms: claim::lease_ms(args)?,
        };
        with_token(args, |mailbox, token| mailbox.extend(token, &options))
    },
    ..super::complete::SPEC
};
