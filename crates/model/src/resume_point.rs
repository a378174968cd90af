//! Where to go on reading a binlog, with the proof that it is still the same log. This is a stored format.

use serde::{Deserialize, Serialize};

use super::gtid::GtidSet;
use super::position::Position;

/// A resume point always lies between two transactions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResumePoint {
    /// This tells whose log it is: MySQL's `server_uuid`, or MariaDB's `server_id`.
    pub server: String,
    pub position: Position,
    /// These are exactly the GTIDs executed up to `position`. It is `None` if the server logs none.
    pub gtids: Option<GtidSet>,
    /// These GTIDs were read from another server before a failover. They are kept for as long as some of them still lie
    /// after `position` here, since a replica need not log transactions in its source's order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_elsewhere: Option<GtidSet>,
    #[serde(rename = "seal")]
    pub fingerprint: LogFingerprint,
}

/// A fingerprint tells one log from another. A log that was reset uses the same file names and offsets again, so those
/// alone prove nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFingerprint {
    /// This is the time of the file's format event, in seconds since 1970.
    pub file_created: Option<u32>,
    /// This is the event that ends at the position, if it was read.
    pub last_event: Option<EventFingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EventFingerprint {
    /// The event starts at this offset.
    pub offset: u64,
    /// This is the CRC-32 of the event's header and body.
    pub checksum: u32,
}

impl ResumePoint {
    /// The new point has no GTIDs, and a fingerprint that any log fits.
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
