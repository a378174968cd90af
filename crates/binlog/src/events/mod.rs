//! Groups raw binlog events into whole transactions, for MySQL and for MariaDB.
//!
//! The [`Assembler`] is the way in. It shows nothing of a transaction until it has seen the transaction's end and every
//! checksum has held. Until then the events wait in a [`Spool`], and afterwards a [`Transaction`] reads them back.
//!
//! ```text
//! raw event -> Assembler: checksum, position, GTIDs -> TransactionBuffer: begin, end, savepoints -> Transaction
//!                 '-> Unpacker, for a compressed transaction ---^
//! ```
//!
//! The [`writer`] goes the other way, from events to the bytes of a file.

mod assembler;
mod buffer;
mod damage;
mod format_description;
mod gtids;
pub mod header;
mod payload;
mod query;
mod restamp;
mod savepoint;
mod spool;
#[cfg(test)]
mod tests;
mod transaction;
pub mod writer;
mod xid;

pub use assembler::{Assembler, Restart};
pub use damage::{Cause, DAMAGE_HINT, Damage};
pub use format_description::FormatDescription;
pub use payload::Unpacker;
pub use query::Query;
pub use spool::Spool;
pub use transaction::{Event, Transaction, TransactionEvent, TransactionOutcome};
pub use xid::Xid;
