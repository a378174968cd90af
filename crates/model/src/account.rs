//! The accounts behind MySQL's connections. The binlog names only a connection's id, so the server is asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::change::Seq;
use super::position::Position;

/// The connections that a server had just after its binlog ended at a position.
#[derive(Clone, Debug)]
pub struct ConnectionList {
    pub position: Position,
    pub server_id: u32,
    /// This holds the `user@host` of each connection, by its id.
    pub accounts: Arc<BTreeMap<u32, Arc<str>>>,
}

/// Every transaction of a connection from one seq to another was made by this account. It is one row of the table
/// `account`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AccountRange {
    pub connection_id: u32,
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub account: String,
}
