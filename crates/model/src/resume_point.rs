//! Where to go on reading a binlog, with the proof that it is still the same log. This is a stored format.

use serde::{Deserialize, Serialize};

use super::gtid::GtidSet;
use super::position::Position;

/// Always lies between two transactions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResumePoint {
    /// Whose log it is: MySQL's `server_uuid`, MariaDB's `server_id`.
    pub server: String,
    pub position: Position,
    /// Exactly those executed up to `position`; `None` if the server logs none.
    pub gtids: Option<GtidSet>,
    /// What was read from another server before a failover, for as long as some of it still lies after `position`
    /// here. A replica need not log transactions in its source's order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_elsewhere: Option<GtidSet>,
    #[serde(rename = "seal")]
    pub fingerprint: LogFingerprint,
}

/// A log that was reset uses the same file names and offsets again, so these alone prove nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFingerprint {
    /// The time of the file's format event, in seconds since 1970.
    pub file_created: Option<u32>,
    /// The event that ends at the position, if it was read.
    pub last_event: Option<EventFingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventFingerprint {
    /// Where the event starts.
    pub offset: u64,
    /// The CRC-32 of its header and body.
    pub checksum: u32,
}

impl ResumePoint {
    /// With no GTIDs, and a seal that any log fits.
    pub fn new(server: impl Into<String>, position: Position) -> Self {
        Self {
            server: server.into(),
            position,
            gtids: None,
            read_elsewhere: None,
            fingerprint: LogFingerprint::default(),
        }
    }
}
