//! The sink's target that keeps typed tables in Postgres: in the extension's own database, or in another server.
//!
//! The two differ only in how a statement reaches the database, which [`MirrorDatabase`] hides. DDL, rows, notes and the
//! watermark all go into one transaction, so a reader sees whole rounds. Each statement on a user's table runs with the
//! sink's rights, and only on a table that the ledger knows as the sink's own.
//!
//! ```text
//! target        `PostgresTarget`, which the planner drives
//! versions      the rows of history mode, and their erasure
//! rows          the rows of a mirror
//! batch         rows as the arguments of a statement, or as the data of a COPY
//! columns       ALTER TABLE
//! retype        a change of type, which must hide no row from an open report
//! views         the users' views that are in the way of that
//! tables        CREATE, RENAME and DROP TABLE
//! indexes       the sink's own indexes
//! ledger        the notes, and who may have which table
//! form          the columns that tenants and history mode add
//! held          a table as the catalogue has it
//! remote        `MirrorDatabase` for another server
//! database      the interface to the database
//! ```

mod batch;
mod catalog;
mod columns;
mod database;
mod form;
mod indexes;
mod ledger;
mod remote;
mod retype;
mod rows;
mod tables;
mod target;
mod versions;
mod views;

pub use database::{CopyIn, MirrorDatabase, STATEMENT_SETTINGS, SavepointWork};
pub use form::HISTORY_COLUMNS;
pub use ledger::LedgerIdentity;
pub use remote::{RemoteDatabase, RemoteSettings};
pub use retype::MARK_AS_WAITING;
pub use target::PostgresTarget;
