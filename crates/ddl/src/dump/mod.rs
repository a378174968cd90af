//! Reads the output of `mysqldump` or `mariadb-dump`, of any size, in the memory of its longest statement.
//!
//! ```text
//! bytes ── splitter ──▶ comments, statements ── command ──▶ DumpReader ─┬─▶ DumpContents
//!                                                                       └─▶ DumpInsert ── DumpRowDecoder ──▶ rows
//! ```
//!
//! A dump is not a faithful copy, and does not always say what it lacks. Two files judge that. `contents` decides
//! whether the dump has all the rows of a table, and `value` whether a printed value is the stored one. `formula`
//! computes the generated columns, which MySQL's tool leaves out.

mod command;
mod contents;
mod error;
mod formula;
mod reader;
mod rows;
mod splitter;
#[cfg(test)]
mod tests;
mod value;

pub use contents::{DumpContents, DumpTable};
pub use error::DumpError;
pub use reader::{DumpReader, DumpSettings, read_schema_dump};
pub use rows::{DumpInsert, DumpRowDecoder, DumpRowError, DumpTuples};
