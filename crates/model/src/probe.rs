//! A reading of a server's clock and binlog position. It is how an idle source is known to be complete up to now.

use std::time::Duration;

use crate::position::{Position, Time};

/// A probe tells where the server's log stood at a time on its clock, or a little later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub time: Time,
    pub position: Position,
    /// This is MySQL's `server_uuid`, or MariaDB's `server_id`.
    pub server: String,
    /// This tells how far the server's clock is ahead of this machine's, if that is more than the tolerance. `time` is
    /// then this machine's: a history whose clock ran ahead would stay there after the server's was put right.
    pub clock_ahead: Option<Duration>,
    /// Whether `binlog_do_db` or `binlog_ignore_db` is set.
    pub has_filter: bool,
}
