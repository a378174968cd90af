//! The engine's [history](engine::history) on the tables of `sql/10-tables.sql`. `docs/storage.md` describes the format.
//!
//! The hot paths read and write those tables directly, through their indexes and by column number. The rest uses SQL.

mod accounts;
mod blocks;
mod columns;
pub mod conversion;
mod history;
mod layouts;
mod partitions;
pub mod sink;
pub mod sources;
mod upkeep;
mod writer;

pub use history::stored_bytes;
pub use upkeep::PostgresUpkeep;
pub use writer::PostgresWriter;
