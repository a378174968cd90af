//! Postgres's binary `jsonb`, built and read without Postgres, so that any thread can do it.
//!
//! What is built here is byte for byte what Postgres builds from the same JSON text. Values of one column can
//! therefore be compared as bytes, also after a dump and restore. A container is held without the four-byte length
//! that starts a datum. `format` describes its bytes.

mod build;
mod cells;
mod format;
mod number;
mod parse;
mod read;
#[cfg(test)]
mod tests;

pub use build::{Builder, ObjectHead, split_object, write_array, write_object};
pub use cells::Cells;
pub use format::{Kind, MAX_BYTES, TooLarge, key_bytes_order, key_order};
pub use number::{Number, write_decimal, write_integer, write_number, write_scaled};
pub use parse::{write_json, write_loose_json};
pub use read::{ANNOTATED_TAG, Container, Value, write_text};
