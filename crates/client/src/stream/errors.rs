//! What the user is told when reading the log fails.

use std::fmt::Display;

use model::error::{Error, ErrorCode};
use mysql_async::ServerError;

use crate::denial::REACH_HINT;

pub fn unreachable(detail: impl Display) -> Error {
    Error::new(ErrorCode::Unreachable, "cannot reach MySQL", detail.to_string(), REACH_HINT)
}

pub fn garbled() -> Error {
    unreachable("The peer's answer is not in MySQL's protocol.")
}

pub fn login(detail: impl Display, hint: &str) -> Error {
    Error::new(ErrorCode::Login, "cannot log in to MySQL", detail.to_string(), hint)
}

pub fn changed() -> Error {
    let detail = "It was reset, purged or replaced while it was being read.";
    Error::new(ErrorCode::Unreachable, "the binlog has changed", detail, "Try again.")
}

pub fn from_packet(packet: &[u8], explain: impl FnOnce(&ServerError) -> Error) -> Error {
    let [_, low, high, rest @ ..] = packet else { return garbled() };
    // Before the handshake there is no SQLSTATE.
    let (state, text) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"HY000", rest));
    let [state, message] = [state, text].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    explain(&ServerError { code: u16::from_le_bytes([*low, *high]), state, message })
}
