//! Why a log cannot be read on.

use std::io;

use crate::model::position::Position;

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
