//! MySQL's values as `jsonb`, and back.
//!
//! A value comes from a `SELECT` or from the binlog, and must give the same bytes either way. Both therefore end in
//! the writers here. After an error the buffer may hold part of a value.

mod annotation;
mod escape;
mod json;
mod json_literal;
mod json_types;
mod literal;
mod quoting;
mod scalar;
mod selected;
#[cfg(test)]
mod tests;
mod twins;
mod unreadable;

pub use annotation::{read_alike, without_annotations};
pub use escape::{BYTES_TAG, JSON_TAG};
pub use json::{finish_document, write_json_double};
pub use json_literal::{as_double, survives_json_parser};
pub use json_types::{JsonScalarType, JsonTypes, for_each_scalar, is_ambiguous_scalar};
pub use literal::{is_refused_when_strict, literal, unhex};
pub use quoting::{bytes_literal, text_literal};
pub use scalar::{trim_padding, write_bytes, write_float, write_string, write_vector};
pub use selected::{selection, write_selected, write_selected_document};
pub use twins::{check_key, has_twins};
pub use unreadable::Unreadable;
