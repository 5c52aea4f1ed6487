//! A chunk of a file as the server sees it: a random subject, a random nonce and XChaCha20-Poly1305 ciphertext.

use chacha20poly1305::{
    AeadCore, KeyInit, XChaCha20Poly1305,
    aead::{Aead, OsRng, Payload},
};

use crate::mail::attachment::Ticket;

pub const PREFIX: &str = "agent-mail-files";
const NONCE_BYTES: usize = 24;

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

#[test]
fn a_chunk_opens_only_unaltered_in_its_own_place_file_and_fleet() {
    use crate::mail::attachment::{Hash, Hex};
    let new = || Ticket {
        sha256: Hash::of(b""),
        id: Hex::random().unwrap(),
        key: Hex::random().unwrap(),
    };
    let ticket = new();
    let sealed = seal("f", &ticket, 1, b"content");
    assert_eq!(open("f", &ticket, 1, &sealed).unwrap(), b"content");
    assert_eq!(
        [
            open("f", &ticket, 2, &sealed),
            open("f", &new(), 1, &sealed),
            open("f", &ticket, 1, b"")
        ],
        [None, None, None]
    );
    assert_eq!(open("another", &ticket, 1, &sealed), None);
    for at in 0..sealed.len() {
        let mut altered = sealed.clone();
        altered[at] ^= 1;
        assert_eq!(open("f", &ticket, 1, &altered), None, "byte {at}");
    }
}
