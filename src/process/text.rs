//! Turning bytes that a person has saved into text: UTF-8, or UTF-16 if a byte-order mark says so.

use std::io::Read;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Why bytes are not text. Each message continues a sentence that starts with the file's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "has NUL bytes: it is binary, UTF-32, or UTF-16 without a byte-order mark. Save it as UTF-8."
    )]
    Nul,

    #[error(
        "is not UTF-8: byte 0x{byte:02X} at offset {offset} suggests another encoding. Save it as UTF-8."
    )]
    NotUtf8 { byte: u8, offset: usize },

    #[error("is broken UTF-16. Save it as UTF-8.")]
    BrokenUtf16,
}

/// The text of a whole file, without its byte-order mark and with LF line ends.
pub fn decode(bytes: &[u8]) -> Result<String, DecodeError> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    match text.trim_start_matches('\u{FEFF}') {
        text if text.contains('\0') => Err(DecodeError::Nul),
        _ if is_malformed && encoding == UTF_8 => {
            let offset = Encoding::utf8_valid_up_to(bytes);
            Err(DecodeError::NotUtf8 {
                byte: bytes[offset],
                offset,
            })
        }
        _ if is_malformed => Err(DecodeError::BrokenUtf16),
        text if text.contains('\n') => Ok(text.replace("\r\n", "\n")),
        text => Ok(text.replace('\r', "\n")),
    }
}

/// Decodes input that is too large to hold in memory, or that may never close.
///
/// Malformed UTF-8 is passed on unchanged, so that the caller's parser can refuse it with its position.
/// Malformed UTF-16 becomes U+FFFD.
pub fn decoding_reader(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}
