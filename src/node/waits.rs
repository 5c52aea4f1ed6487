//! The waits, by the name of their method. JavaScript does the sleeping between steps, so a wait
//! holds neither a thread of its own nor one of Node's pool.

use std::time::Duration;

use serde::Serialize;

use super::calls::{arguments, encode};
use crate::{
    mail::{address::Address, error::Result},
    mailbox::{
        Mailbox,
        wait::{Goal, Step, Wait},
        watch::UnreadMail,
    },
};

pub trait AnyWait {
    fn step(&mut self, mailbox: &Mailbox) -> Result<String>;
    fn end(&mut self, mailbox: &Mailbox, reason: &'static str);
}

impl<G: Goal<Found: Serialize>> AnyWait for Wait<G> {
    fn step(&mut self, mailbox: &Mailbox) -> Result<String> {
        Ok(match Wait::step(self, mailbox)? {
            Step::Ready(found) => format!("{{\"found\":{}}}", encode(found)?),
            Step::Sleep(time) => format!("{{\"sleep\":{}}}", time.as_millis().max(1)),
        })
    }

    fn end(&mut self, mailbox: &Mailbox, reason: &'static str) {
        mailbox.with_patience(Duration::ZERO, || Wait::end(self, mailbox, reason));
    }
}

pub fn start(
    mailbox: &Mailbox,
    name: &str,
    request: &str,
    on_ring: impl Fn() + Send + 'static,
) -> Result<Box<dyn AnyWait>> {
    arguments!(request => agent: String);
    let agent = Address::parse(&agent)?;
    Ok(match name {
        "watch" => Box::new(Wait::new(mailbox, UnreadMail(agent), on_ring)),
        _ => panic!("no wait is named {name}"),
    })
}
