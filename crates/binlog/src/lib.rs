//! Turns the bytes of a MySQL or MariaDB binlog into transactions, events and values. It needs no network and no
//! Postgres.
//!
//! [`events`] checks raw events and groups them into whole transactions. [`rows`] decodes the table maps and rows
//! events inside a transaction. Both read their fields with [`bytes::ByteReader`].

pub mod bytes;
mod compressed;
pub mod events;
pub mod rows;
