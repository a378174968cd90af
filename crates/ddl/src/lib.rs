//! Turns the text of a statement into a change of schema, and [reads dumps](DumpReader). It opens no file or socket.
//!
//! The work has two stages:
//!
//! ```text
//! text ── parse ──▶ Statement, which holds TableChanges ── create, alter ──▶ Definition, RowEffect
//! ```
//!
//! [`parse`] reads a logged statement without knowing any table. [`create`] and [`alter`] then apply what it read.
//! Neither stage guesses. [`Altered::effect`] says what may have happened to stored values, and a function returns
//! `None` when the schema is in doubt.
//!
//! # Adding a form of DDL
//!
//! | The new form is | Add it in |
//! |---|---|
//! | a statement that changes no table | `HARMLESS` or `OTHER_OBJECTS` in `parse/statement.rs` |
//! | any other statement | [`Statement`], and `statement` in `parse/statement.rs` |
//! | an item of `ALTER TABLE` | `alter_item` in `parse/alter.rs` |
//! | an option of a table | `parse/options.rs` |
//! | an attribute of a column | `attribute` in `parse/column.rs` |
//! | a kind of index or constraint | `parse/keys.rs` |
//! | a change of partitions | `parse/partitions.rs` |
//!
//! Most of those files start with a list of keywords that change nothing that is tracked, and often that list is all
//! that needs to grow. A form that does change a definition also needs a `Clause` in `syntax.rs`, and its meaning in
//! `apply/columns.rs`, `apply/indexes.rs` or `apply/foreign_keys.rs`. `tests/servers/schemas` compares the result with
//! real servers.
//!
//! # Adding a column type
//!
//! The comment of the crate `model` lists all the steps. Here, `parse/datatype.rs` reads the type's name,
//! `apply/fill.rs` gives its value in the rows that are older than the column, and `apply/widening.rs` says which
//! changes of it keep every value.

mod apply;
mod catalog;
mod context;
mod dialect;
mod dump;
mod parse;
mod restore;
mod statement;
mod syntax;
#[cfg(test)]
mod tests;

pub use apply::{Altered, RowEffect, add_trigger, alter, create, create_like, rename, revert};
pub use catalog::{parse_database, parse_definition, parse_trigger};
pub use context::Context;
pub use dump::{
    DumpContents, DumpError, DumpInsert, DumpReader, DumpRowDecoder, DumpRowError, DumpSettings, DumpTable, DumpTuples,
    read_schema_dump,
};
pub use parse::{Outline, Subject, outline, parse, tables_read};
pub use restore::{fill_of_new_column, keeps_every_value};
pub use statement::{EncodingChange, Statement, TableBody, TriggerChange, TriggerPlace};
pub use syntax::{Alteration, TableSpec};
