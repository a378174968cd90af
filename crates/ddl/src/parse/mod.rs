//! Reads a statement's text, without knowing any table.
//!
//! `lexer` makes tokens, and `cursor` steps through them. The other files each hold a part of the grammar, as functions
//! that take a cursor and leave it after what they read. A function that returns `None` has met something that it does
//! not understand, and leaves the cursor anywhere. Nothing recurses, so deep nesting cannot overflow the stack.
//!
//! ```text
//! logged ─▶ statement ─┬▶ alter ─▶ table ─▶ column ─▶ datatype, keys, options
//!                      ├▶ trigger                                  └▶ partitions
//!                      └▶ dml
//! ```
//!
//! What bears on no row, such as a default or a check, is not understood further, but kept as SQL by `spelling`.

mod alter;
mod column;
mod cursor;
mod datatype;
mod dml;
mod keys;
mod lexer;
mod literal;
mod logged;
mod options;
mod outline;
mod partitions;
mod spelling;
mod statement;
mod table;
mod trigger;

pub use cursor::TokenCursor;
pub use dml::tables_read;
pub use lexer::{DoubleByteCharset, Lexer, Token};
pub use logged::parse;
pub use outline::{Outline, Subject, outline};
pub use spelling::{may_mistake_column, mentions_column, rename_columns};
pub use statement::{parse_catalogue, statement_or_unknown};
