//! Decodes table maps and rows events: their bytes into rows, and the rows' values into `jsonb`.
//!
//! A row image says neither where its values end nor what they mean. A [`TableMap`] says the first, and a table's
//! definition says the second. A [`RowReader`] exists only where the two agree, so a row is read exactly or not at all.
//!
//! ```text
//! table map event -> TableMap --+                                      rows event -> RowsEvent
//!                               +-> agreement -> RowReader                               |
//! DDL or catalogue -> Definition+                  each column's Framing ----------> RowWalker -> Field
//!                                                  each column's ValueFormat, applied to a Field -> jsonb
//! ```
//!
//! Every `body` here is an event without its common header and its checksum.
//!
//! # Adding a column type
//!
//! 1. Add a variant to `model::schema::Type`, and parse its name in the `ddl` crate's `parse/datatype.rs`.
//! 2. If the server logs it under a new type code, go to `column.rs`. Add the code to `code`, a variant to
//!    `ColumnLayout`, and an arm to `ColumnLayout::read`, and say there whether the optional metadata lists a sign or a
//!    character set for it. Then give its size in `Extent::of` in `walker.rs`, and its type in `type_of` in
//!    `definition.rs`. A type that is logged as an old one, as MariaDB logs `UUID` as `BINARY(16)`, skips this step,
//!    but belongs in `is_ambiguous_on_mariadb` in `definition.rs`.
//! 3. In `value_format.rs`, add a variant to `ValueFormat`, and an arm to `ValueFormat::write` that decodes a value.
//! 4. In `agreement.rs`, add an arm to `value_format` that pairs the layout with the type. The compiler does not ask
//!    for this one, and without it every table with such a column is refused.
//! 5. A value that is copied with `SELECT` must give the same `jsonb`: see `model::value`. A search of the workspace
//!    for `Inet4` shows every other place that knows the types. The tests against servers are in
//!    `tests/servers/values`.

mod agreement;
mod column;
mod count;
mod decimal;
mod definition;
pub mod encode;
mod encode_json;
mod encode_value;
mod event;
mod json;
mod json_diff;
mod json_path;
mod map_cache;
mod mariadb_types;
mod optional_metadata;
mod reader;
mod table_map;
mod temporal;
#[cfg(test)]
mod tests;
mod value_format;
mod walker;

pub use count::RowCounter;
pub use event::{RowsEvent, RowsKind, ends_statement, kind_of, mark_statement_end};
pub use map_cache::TableMapCache;
pub use model::value::Unreadable;
pub use reader::{Image, RowReader, Rows};
pub use table_map::{TableMap, table_id};
pub use walker::Field;
