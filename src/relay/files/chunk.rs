//! A chunk of a file as the server sees it: a random subject, a random nonce and XChaCha20-Poly1305 ciphertext.

use chacha20poly1305::{
    AeadCore, KeyInit, XChaCha20Poly1305,
    aead::{Aead, OsRng, Payload},
};

use crate::mail::attachment::Ticket;

pub const PREFIX: &str = "agent-mail-files";
const NONCE_BYTES: usize = 24;
/// The nonce and the tag.
pub const OVERHEAD_BYTES: usize = NONCE_BYTES + 16;

pub fn subject(machine: &str, ticket: &Ticket, n: u32) -> String {
    format!("{PREFIX}.{machine}.{}.{n}", ticket.id)
}

fn cipher(ticket: &Ticket) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&ticket.key.bytes().into())
}

/// The fleet and the chunk's number are authenticated with it, so that no chunk can take another's place.
fn context(fleet: &str, n: u32) -> Vec<u8> {
    format!("agent-mail chunk {fleet} {n}").into_bytes()
}

pub fn seal(fleet: &str, ticket: &Ticket, n: u32, chunk: &[u8]) -> Vec<u8> {
    let nonce = XChaCha20Poly1305::generate_nonce(&mut OsRng);
    // Encrypting fails only for hundreds of gigabytes.
    let sealed = cipher(ticket)
        .encrypt(
            &nonce,
            Payload {
                msg: chunk,
                aad: &context(fleet, n),
            },
        )
        .unwrap_or_default();
    [&nonce[..], &sealed].concat()
}

/// Gives None unless `payload` is the chunk `n` of the ticket's file, unaltered.
pub fn open(fleet: &str, ticket: &Ticket, n: u32, payload: &[u8]) -> Option<Vec<u8>> {
    let (nonce, sealed) = payload.split_first_chunk::<NONCE_BYTES>()?;
    cipher(ticket)
        .decrypt(
            nonce.into(),
            Payload {
                msg: sealed,
                aad: &context(fleet, n),
            },
        )
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mail::attachment::Hash;

    fn new_ticket() -> Ticket {
        Ticket::new(&Hash::of(b"")).unwrap()
    }

    /// A ticket, and chunk 1 of its file in the fleet `f`.
    fn sealed_chunk() -> (Ticket, Vec<u8>) {
        let ticket = new_ticket();
        let sealed = seal("f", &ticket, 1, b"content");
        (ticket, sealed)
    }

    #[test]
    fn a_chunk_opens_to_its_content() {
        let (ticket, sealed) = sealed_chunk();
        assert_eq!(open("f", &ticket, 1, &sealed).unwrap(), b"content");
    }

    #[test]
    fn a_chunk_does_not_open_under_another_number() {
        let (ticket, sealed) = sealed_chunk();
        assert_eq!(open("f", &ticket, 2, &sealed), None);
    }

    #[test]
    fn a_chunk_does_not_open_for_another_file() {
        let (_, sealed) = sealed_chunk();
        assert_eq!(open("f", &new_ticket(), 1, &sealed), None);
    }

    #[test]
    fn a_chunk_does_not_open_in_another_fleet() {
        let (ticket, sealed) = sealed_chunk();
        assert_eq!(open("another", &ticket, 1, &sealed), None);
    }

    #[test]
    fn an_empty_payload_does_not_open() {
        assert_eq!(open("f", &new_ticket(), 1, b""), None);
    }

    #[test]
    fn a_chunk_does_not_open_with_any_byte_altered() {
        let (ticket, sealed) = sealed_chunk();
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[at] ^= 1;
            assert_eq!(open("f", &ticket, 1, &altered), None, "byte {at}");
        }
    }
}
