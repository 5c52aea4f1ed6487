//! The addon. Requests and answers cross as JSON text: serde then refuses wrong types and unknown
//! options in one place, and V8 builds objects from JSON faster than Node-API builds them by field.
//! `index.js` is its only caller.

mod calls;
mod terms;
mod types;
mod waits;

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use napi::{bindgen_prelude::Function, threadsafe_function::ThreadsafeFunctionCallMode};
use napi_derive::napi;
use serde::{Deserialize, de::DeserializeOwned};

use self::{types::MailboxOptions, waits::AnyWait};
use crate::{
    mail::error::{Error, Result},
    mailbox::{BUSY_TIMEOUT, Mailbox, location::Location},
};

/// Thrown with the status as its `code`, from which `index.js` makes a `MailError`.
type Thrown<T> = napi::Result<T, &'static str>;

/// Runs `job` so that neither an error nor a panic gets past as anything but an exception.
fn guarded<T>(job: impl FnOnce() -> Result<T>) -> Thrown<T> {
    match catch_unwind(AssertUnwindSafe(job)) {
        Ok(outcome) => {
            outcome.map_err(|error| napi::Error::new(error.code(), error.text(&terms::MethodTerms)))
        }
        Err(panic) => {
            let cause = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            let text = format!(
                "Internal error in agent-mail: {}. Please report it.",
                cause.unwrap_or("a panic")
            );
            Err(napi::Error::new("internal", text))
        }
    }
}

/// An argument of the wrong type, or an option that does not exist.
#[derive(Debug, thiserror::Error)]
#[error("Invalid {path}: {cause}.")]
struct WrongArgument {
    path: String,
    cause: String,
}

impl From<WrongArgument> for Error {
    fn from(error: WrongArgument) -> Self {
        Self::Command(Box::new(error))
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let text = error.inner().to_string();
            let cause = text
                .rsplit_once(" at line ")
                .map_or(text.as_str(), |(cause, _)| cause);
            let cause = cause
                .replace("i64", "a whole number")
                .replace("u32", "a whole number from 0 to 4294967295");
            let cause = cause
                .replace("a sequence", "an array")
                .replace("unknown field", "unknown option");
            let path = Some(error.path().to_string())
                .filter(|path| path != ".")
                .unwrap_or("arguments".into());
            WrongArgument {
                path,
                cause: crate::mail::text::clip(&cause).into(),
            }
            .into()
        },
    )
}

struct Open {
    waits: HashMap<u32, Box<dyn AnyWait>>,
    next_wait: u32,
    mailbox: Mailbox,
}

impl Drop for Open {
    fn drop(&mut self) {
        for wait in self.waits.values_mut() {
            wait.end(&self.mailbox, "stopped");
        }
    }
}

#[napi]
pub struct Connection(Option<Open>);

#[napi]
impl Connection {
    /// `variable` is `AGENT_MAIL_DB` as JavaScript sees it: a worker thread has its own environment.
    #[napi(constructor, catch_unwind)]
    pub fn new(request: String, variable: Option<String>) -> napi::Result<Self, &'static str> {
        #[derive(Deserialize)]
        struct Request {
            options: MailboxOptions,
        }
        guarded(|| {
            let Request { options } = parse(&request)?;
            let location = match options.path {
                Some(path) => Location::at(&path)?,
                None => Location::usual(variable.map(Into::into))?,
            };
            let busy_timeout = options
                .busy_timeout_ms
                .map_or(BUSY_TIMEOUT, |ms| Duration::from_millis(ms.into()));
            let mailbox = Mailbox::new(
                location,
                options.durability.unwrap_or_default(),
                busy_timeout,
            );
            mailbox.open()?;
            Ok(Self(Some(Open {
                waits: HashMap::new(),
                next_wait: 0,
                mailbox,
            })))
        })
    }

    /// With `fails_if_busy` the call does not wait for the lock, so that a background job never blocks the event loop.
    #[napi(catch_unwind)]
    pub fn call(
        &mut self,
        name: String,
        request: String,
        fails_if_busy: bool,
    ) -> napi::Result<String, &'static str> {
        self.with(|Open { mailbox, .. }| {
            let call = || calls::call(mailbox, &name, &request);
            if fails_if_busy {
                mailbox.with_busy_timeout(Duration::ZERO, call)
            } else {
                call()
            }
        })
    }

    #[napi(catch_unwind)]
    pub fn start_wait(
        &mut self,
        name: String,
        request: String,
        on_ring: Function<(), ()>,
    ) -> napi::Result<u32, &'static str> {
        // The callback is weak, since the wait's timer keeps the process alive. One queued ring is enough.
        let on_ring = on_ring
            .build_threadsafe_function::<()>()
            .weak::<true>()
            .max_queue_size::<1>()
            .build();
        let on_ring =
            on_ring.map_err(|error| napi::Error::new("internal", error.reason.clone()))?;
        self.with(|open| {
            let on_ring = move || _ = on_ring.call((), ThreadsafeFunctionCallMode::NonBlocking);
            let wait = waits::start(&open.mailbox, &name, &request, on_ring)?;
            open.next_wait = open.next_wait.wrapping_add(1);
            open.waits.insert(open.next_wait, wait);
            Ok(open.next_wait)
        })
    }

    /// `{"found": …}`, or `{"sleep": milliseconds, "fallback": …}`. A fallback is the answer if time is up.
    #[napi(catch_unwind)]
    pub fn step_wait(&mut self, id: u32) -> napi::Result<String, &'static str> {
        self.with(|open| {
            open.waits
                .get_mut(&id)
                .ok_or(Error::Closed)?
                .step(&open.mailbox)
        })
    }

    /// Keeps a wait shown as watching while it is not being stepped.
    #[napi(catch_unwind)]
    pub fn beat_wait(&mut self, id: u32) {
        if let Some(Open { waits, mailbox, .. }) = &mut self.0
            && let Some(wait) = waits.get_mut(&id)
        {
            wait.beat(mailbox);
        }
    }

    /// Ends a wait. Returns false if the mailbox was too busy to record that; call it again later if so.
    #[napi(catch_unwind)]
    pub fn end_wait(&mut self, id: u32, reason: String) -> napi::Result<bool, &'static str> {
        let Some(open) = &mut self.0 else {
            return Ok(true);
        };
        let reason = ["delivered", "timeout"]
            .into_iter()
            .find(|known| *known == reason)
            .unwrap_or("stopped");
        guarded(|| {
            if let Some(mut wait) = open.waits.remove(&id) {
                wait.end(&open.mailbox, reason);
            }
            Ok(open
                .mailbox
                .with_busy_timeout(Duration::ZERO, || open.mailbox.release_watches()))
        })
    }

    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.0 = None;
    }
}

impl Connection {
    fn with<T>(&mut self, job: impl FnOnce(&mut Open) -> Result<T>) -> Thrown<T> {
        guarded(|| job(self.0.as_mut().ok_or(Error::Closed)?))
    }
}

/// The versions of agent-mail and of SQLite, for the loader and the install tests.
#[napi(catch_unwind)]
pub fn versions() -> Vec<&'static str> {
    vec![env!("CARGO_PKG_VERSION"), crate::mailbox::sqlite_version()]
}
