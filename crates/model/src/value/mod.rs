//! MySQL's values as `jsonb`, and back.
//!
//! A value comes from a `SELECT` or from the binlog, and must give the same bytes either way. Both therefore end in
//! the writers here. After an error the buffer may hold part of a value.

mod json;
mod literal;
mod scalar;
mod selected;
#[cfg(test)]
mod tests;
mod twins;

pub use json::{finish_document, write_json_double};
pub use literal::{bytes_literal, is_refused_when_strict, literal, text_literal};
pub use scalar::{trim_padding, write_bytes, write_float, write_string, write_vector};
pub use selected::{selection, write_selected};
pub use twins::{check_key, has_twins};

use super::jsonb::TooLarge;

/// The key of the escape for text that `jsonb` cannot hold.
pub const BYTES_TAG: &str = "$bytes";
/// The key of the escape for a JSON document that cannot stand for itself.
pub const JSON_TAG: &str = "$json";

/// Why a value has no exact reading. It never holds the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// Names what was being read.
    #[error("{0} is damaged")]
    Damaged(&'static str),
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    #[error("an ENUM or SET value has a label that is not known")]
    UnknownLabel,
    #[error("a column's character set is not known")]
    UnknownCharset,
    #[error("a value is larger than the 256 MiB that jsonb can hold")]
    TooLarge,
    #[error(
        "a key reads like another that MySQL tells apart, by a character's second code or an empty or repeated label"
    )]
    Twin,
}

impl From<TooLarge> for Unreadable {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}
