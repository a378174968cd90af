//! Table maps and row events: bytes to rows, and their values to `jsonb`.
//!
//! A row image says neither where its values end nor what they mean. A [`TableMap`] says the first and a table's
//! definition the second; a [`RowReader`] exists only where the two agree. Every `body` here is an event without its
//! common header and checksum.

mod agreement;
mod compressed;
mod count;
mod cursor;
mod decimal;
mod definition;
mod event;
mod format;
mod json;
mod json_diff;
mod map_cache;
mod mariadb_types;
mod reader;
mod table_map;
mod temporal;
#[cfg(test)]
mod tests;

pub use count::RowCounter;
pub use event::{RowsEvent, RowsKind, ends_statement, is_rows_event, kind_of, mark_statement_end};
pub use map_cache::TableMapCache;
pub use model::value::Unreadable;
pub use reader::{Field, Image, RowReader, Rows};
pub use table_map::{TableMap, table_id};
