use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    cli::spec::{Args, Spec, for_people, switch},
    mail::error::{Error, Result},
    mailbox::{
        Mailbox,
        upkeep::doctor::{Finding, Integrity, Severity},
    },
    process::{answer::changing_mailbox, keys, output, progress},
    relay::{RelayError, status::Status},
    runtimes::setup,
};

pub const SPEC: Spec = Spec {
    name: "doctor",
    about: "Check the mailbox and the set-up, and give a fix for each finding. Exits 1 if something is broken.",
    mutating: true,
    args: || {
        vec![
            switch(
                "fix",
                "First rebuild counters and indexes, compact the file and make it private. No mail is discarded",
            ),
            for_people(),
        ]
    },
    needs: &[],
    output_fields: keys::all::<Report>,
    notes: None,
    examples: &["doctor", "doctor --fix"],
    run,
};

#[derive(Serialize, JsonSchema)]
struct Report {
    ok: bool,
    path: String,
    findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed: Option<Repair>,
}

#[derive(Serialize, JsonSchema)]
struct Repair {
    /// The problems that the repair has solved.
    problems: Vec<String>,
    size_bytes_before: Option<u64>,
    size_bytes: Option<u64>,
}

/// Why `doctor` exits with a failure after printing its findings.
#[derive(Debug, thiserror::Error)]
enum DoctorError {
    #[error("Something is broken. Apply the fix of each finding whose severity is error.")]
    Broken,
}

impl From<DoctorError> for Error {
    fn from(error: DoctorError) -> Self {
        Self::Command(Box::new(error))
    }
}

fn examine(mailbox: &Mailbox, integrity: &mut Integrity) -> Result<Vec<Finding>> {
    let _spinner = progress::spinner("checking the mailbox");
    mailbox.examine(integrity)
}

fn run(args: &Args) -> Result<()> {
    let printer = args.printer()?;
    // Text for people cannot be a pending answer, which begins with the `{` of JSON.
    let (mailbox, pending) = match printer {
        Some(_) => (crate::process::mailbox()?, None),
        None => changing_mailbox().map(|(mailbox, pending)| (mailbox, Some(pending)))?,
    };
    let integrity = &mut Integrity::default();
    let mut findings = examine(&mailbox, integrity)?;
    let mut fixed = None;
    let size = || mailbox.path().metadata().map(|file| file.len()).ok();
    let size_before = size();
    let about_setup = setup::audit(mailbox.path())?;
    // A sandboxed agent may have made the link, to have us write elsewhere.
    let has_link = about_setup
        .iter()
        .any(|finding| finding.check == setup::LINK_CHECK);
    if args.is_given("fix") && !has_link && mailbox.repair(integrity)? {
        let before = std::mem::replace(&mut findings, examine(&mailbox, integrity)?);
        let solved = before
            .into_iter()
            .filter(|old| findings.iter().all(|new| new.check != old.check));
        fixed = Some(Repair {
            problems: solved.map(|finding| finding.problem).collect(),
            size_bytes_before: size_before,
            size_bytes: size(),
        });
    }
    findings.extend(about_setup);
    findings.extend(crate::workers::audit());
    // Asking about the relay would upgrade the file.
    match (!mailbox.needs_upgrade().unwrap_or_default()).then(|| Status::of(&mailbox)) {
        Some(Ok(relay)) => findings.extend(relay.findings()),
        Some(Err(Error::Command(problem))) if problem.is::<RelayError>() => findings.push(
            Severity::Error.finding("relay", problem.to_string(), "Correct or delete that file."),
        ),
        // Any other error is about the mailbox itself, and `examine` has already reported it.
        _ => {}
    }
    findings.sort_by_key(|finding| finding.severity as u8);
    let report = Report {
        ok: findings
            .iter()
            .all(|finding| finding.severity != Severity::Error),
        path: mailbox.path().to_string_lossy().into(),
        findings,
        fixed,
    };
    if let Some(printer) = printer {
        let solved = report
            .fixed
            .as_ref()
            .map_or(&[][..], |repair| &repair.problems);
        output::text(&printer.findings(&report.path, &report.findings, solved))?;
    } else if let Some(pending) = pending {
        pending.finish(&report, || "any repair was made".into())?;
    }
    if report.ok {
        Ok(())
    } else {
        Err(DoctorError::Broken.into())
    }
}
