//! Raw binlog events to whole transactions, for both flavours.
//!
//! The [`Assembler`] shows nothing of a transaction until its end has been seen and every checksum has held.

mod assembler;
mod bytes;
mod damage;
mod format;
mod group;
mod gtids;
pub mod header;
mod payload;
mod query;
mod spool;
#[cfg(test)]
mod tests;
mod transaction;
pub mod writer;
mod xid;

pub use assembler::{Assembler, Restart};
pub use damage::{Cause, DAMAGE_HINT, Damage};
pub use format::Format;
pub use payload::Unpacker;
pub use query::Query;
pub use spool::Spool;
pub use transaction::{Event, Fate, Logged, Transaction};
pub use xid::Xid;
