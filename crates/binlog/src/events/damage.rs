//! Why a log cannot be read on.

use std::io;

use model::error::{Error, ErrorCode};
use model::position::Position;

#[derive(Debug, thiserror::Error)]
#[error("{} at offset {}: {cause}", position.file, position.offset)]
pub struct Damage {
    pub position: Position,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Bytes(&'static str),
    /// No fault of the log's: the disk is full, say.
    #[error("cannot hold a transaction in a temporary file: {0}")]
    Spool(io::Error),
}

pub const DAMAGE_HINT: &str = "Check the file with mysqlbinlog, and the disk that holds it.";

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        let (code, message, hint) = match damage.cause {
            Cause::Bytes(_) => (ErrorCode::Damaged, "the binlog is damaged", DAMAGE_HINT),
            Cause::Spool(_) => {
                (ErrorCode::Unreachable, "cannot hold a large transaction", "Free disk space on the Postgres server.")
            }
        };
        Self::new(code, message, damage.to_string(), hint)
    }
}
