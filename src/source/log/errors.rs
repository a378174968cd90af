//! What the user is told when reading the log fails.

use std::fmt::Display;

use mysql_async::ServerError;

use crate::binlog::events::{Cause, Damage};
use crate::source::denial::{DAMAGE_HINT, REACH_HINT};
use crate::source::{ErrorClass, SourceError};

pub fn unreachable(detail: impl Display) -> SourceError {
    SourceError::new(ErrorClass::Unreachable, "cannot reach MySQL", detail.to_string(), REACH_HINT)
}

pub fn garbled() -> SourceError {
    unreachable("The peer's answer is not in MySQL's protocol.")
}

pub fn login(detail: impl Display, hint: &str) -> SourceError {
    SourceError::new(ErrorClass::Login, "cannot log in to MySQL", detail.to_string(), hint)
}

pub fn changed() -> SourceError {
    let detail = "It was reset, purged or replaced while it was being read.";
    SourceError::new(ErrorClass::Unreachable, "the binlog has changed", detail, "Try again.")
}

pub fn from_packet(packet: &[u8], explain: impl FnOnce(&ServerError) -> SourceError) -> SourceError {
    let [_, low, high, rest @ ..] = packet else { return garbled() };
    // Before the handshake there is no SQLSTATE.
    let (state, text) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"HY000", rest));
    let [state, message] = [state, text].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    explain(&ServerError { code: u16::from_le_bytes([*low, *high]), state, message })
}

impl From<Damage> for SourceError {
    fn from(damage: Damage) -> Self {
        let (class, message, hint) = match damage.cause {
            Cause::Bytes(_) => (ErrorClass::Damaged, "the binlog is damaged", DAMAGE_HINT),
            Cause::Spool(_) => {
                (ErrorClass::Unreachable, "cannot hold a large transaction", "Free disk space on the Postgres server.")
            }
        };
        Self::new(class, message, damage.to_string(), hint)
    }
}
