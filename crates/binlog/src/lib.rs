//! Bytes of a binlog to transactions, events and values, for both flavours. No network, no Postgres.

pub mod events;
pub mod rows;
