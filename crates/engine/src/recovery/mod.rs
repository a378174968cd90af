//! Undo and replay: chosen changes as a script for MySQL as it is now.
//!
//! ```text
//! chosen, cascades      which changes: a range or a list, with what they cascaded into
//! survey                refuses if changes that belong with them are missing
//! losses                which of their DDL lost something
//! succession, routes    which table each version's rows belong in today; `schema_repair` has the DDL that it needs
//! plan                  newest first, one step for each row: `rewind` for a change, `lost_rows` for DDL
//! step_store            holds the steps in a temporary file, table by table
//! script, summary       puts the script together, with the statements of `render`
//! ```

mod cascades;
mod chosen;
mod conflicts;
mod definition;
pub mod dump;
mod losses;
mod lost_rows;
mod notes;
mod plan;
mod request;
mod rewind;
mod routes;
mod schema_repair;
mod script;
mod spool;
mod step_store;
mod stored;
mod succession;
mod summary;
mod survey;
mod table_order;

pub use conflicts::{UndoConflict, UndoConflicts};
pub use request::{ScriptOptions, ScriptRequest, UndoChoice};
pub use script::ScriptStatements;
