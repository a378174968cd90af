//! What the user is told when reading the log fails.

use std::fmt::Display;

use crate::binlog::events::{Cause, Damage};
use crate::source::{ErrorClass, SourceError};

/// The sender's one error, for a purged file, a damaged one, and on MySQL an evicted reader too.
const CANNOT_SEND_LOG: u16 = 1236;
const DAMAGE_HINT: &str = "Check the file with mysqlbinlog, and the disk that holds it.";

pub fn unreachable(detail: impl Display) -> SourceError {
    let hint = "Check that MySQL is running, and that its host and port can be reached from the Postgres server.";
    SourceError::new(ErrorClass::Unreachable, "cannot reach MySQL", detail.to_string(), hint)
}

pub fn garbled() -> SourceError {
    unreachable("The peer's answer is not in MySQL's protocol.")
}

pub fn login(detail: impl Display, hint: &str) -> SourceError {
    SourceError::new(ErrorClass::Login, "cannot log in to MySQL", detail.to_string(), hint)
}

pub fn no_binlog() -> SourceError {
    SourceError::new(ErrorClass::Setup, "MySQL keeps no binlog", "log_bin is OFF.", "Start MySQL with --log-bin.")
}

pub fn changed() -> SourceError {
    let detail = "It was reset, purged or replaced while it was being read.";
    SourceError::new(ErrorClass::Unreachable, "the binlog has changed", detail, "Try again.")
}

/// Reads an error packet. `grant` is the one that the refused command needs.
pub fn from_packet(packet: &[u8], grant: &str) -> SourceError {
    let [_, low, high, rest @ ..] = packet else { return garbled() };
    let code = u16::from_le_bytes([*low, *high]);
    // Before the handshake there is no SQLSTATE.
    let (state, text) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"HY000", rest));
    let (state, text) = (String::from_utf8_lossy(state), String::from_utf8_lossy(text));
    let detail = format!("MySQL error {code} ({state}): {text}");
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let error = match code {
        // Some versions refuse the log as they refuse a password.
        1045 | 1227 if !grant.is_empty() => {
            let hint = format!("Run on MySQL: GRANT {grant} ON *.* TO this user.");
            SourceError::new(ErrorClass::Setup, format!("the MySQL user lacks the {grant} grant"), detail, hint)
        }
        1044 | 1045 | 1130 | 1251 | 1698 | 1820 | 1862 | 3118 | 3159 | 4151 => {
            login(detail, "Check the user and the password, the hosts that the account allows, and sslmode.")
        }
        1381 => SourceError { detail, ..no_binlog() },
        CANNOT_SEND_LOG | 4052 if says(&["same server"]) => {
            let hint = "Give each replica and each source a server_id of its own.";
            SourceError::new(ErrorClass::Unreachable, "another reader uses the same server_id", detail, hint)
        }
        CANNOT_SEND_LOG if says(&["bogus", "truncated", "crc", "checksum", "corrupt", "exceeded", "too big"]) => {
            SourceError::new(ErrorClass::Damaged, "MySQL cannot read its binlog", detail, DAMAGE_HINT)
        }
        CANNOT_SEND_LOG => {
            let hint = "If the binlog was purged or reset, the next attempt will say so.";
            SourceError::new(ErrorClass::Unreachable, "MySQL stopped sending its binlog", detail, hint)
        }
        // Too many connections, a shutdown, a killed session: all pass.
        _ => unreachable(detail),
    };
    SourceError { code: Some(code), ..error }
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
