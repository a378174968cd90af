//! The 19 bytes that open every event, and the checksum that may close it.

use super::damage::Cause;
use crate::bytes::ByteReader;

pub const LENGTH: usize = 19;
pub const CHECKSUM_LENGTH: usize = 4;
/// An event with a checksum takes this many bytes besides its body.
pub const FRAME_LENGTH: u64 = (LENGTH + CHECKSUM_LENGTH) as u64;
pub const MAGIC: [u8; 4] = *b"\xfebin";
/// A file's first event follows four magic bytes.
pub const FIRST_OFFSET: u64 = 4;
/// No server sends more than its largest `max_allowed_packet`, plus room for headers.
pub const MAX_EVENT_LENGTH: usize = (1 << 30) + (1 << 20);

/// These are the event types. MariaDB's own start at 160.
pub mod kind {
    pub const QUERY: u8 = 2;
    pub const STOP: u8 = 3;
    pub const ROTATE: u8 = 4;
    pub const INTVAR: u8 = 5;
    pub const APPEND_BLOCK: u8 = 9;
    pub const DELETE_FILE: u8 = 11;
    pub const RAND: u8 = 13;
    pub const USER_VAR: u8 = 14;
    pub const FORMAT: u8 = 15;
    pub const XID: u8 = 16;
    pub const BEGIN_LOAD_QUERY: u8 = 17;
    pub const EXECUTE_LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const WRITE_ROWS_V0: u8 = 20;
    pub const UPDATE_ROWS_V0: u8 = 21;
    pub const DELETE_ROWS_V0: u8 = 22;
    pub const WRITE_ROWS_V1: u8 = 23;
    pub const UPDATE_ROWS_V1: u8 = 24;
    pub const DELETE_ROWS_V1: u8 = 25;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const IGNORABLE: u8 = 28;
    pub const ROWS_QUERY: u8 = 29;
    pub const WRITE_ROWS: u8 = 30;
    pub const UPDATE_ROWS: u8 = 31;
    pub const DELETE_ROWS: u8 = 32;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const TRANSACTION_CONTEXT: u8 = 36;
    pub const VIEW_CHANGE: u8 = 37;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub const PAYLOAD: u8 = 40;
    pub const HEARTBEAT_V2: u8 = 41;
    pub const TAGGED_GTID: u8 = 42;
    pub const ANNOTATE_ROWS: u8 = 160;
    pub const CHECKPOINT: u8 = 161;
    pub const MARIADB_GTID: u8 = 162;
    pub const GTID_LIST: u8 = 163;
    pub const START_ENCRYPTION: u8 = 164;
    pub const COMPRESSED_QUERY: u8 = 165;
    pub const COMPRESSED_WRITE_ROWS_V1: u8 = 166;
    pub const COMPRESSED_UPDATE_ROWS_V1: u8 = 167;
    pub const COMPRESSED_DELETE_ROWS_V1: u8 = 168;
    pub const COMPRESSED_WRITE_ROWS: u8 = 169;
    pub const COMPRESSED_UPDATE_ROWS: u8 = 170;
    pub const COMPRESSED_DELETE_ROWS: u8 = 171;

    /// Tells whether it is a rows event: of version 0, 1 or 2, a partial update, or one of MariaDB's compressed forms.
    pub fn is_rows(kind: u8) -> bool {
        matches!(kind, WRITE_ROWS_V0..=DELETE_ROWS_V1 | WRITE_ROWS..=DELETE_ROWS | PARTIAL_UPDATE_ROWS)
            || matches!(kind, COMPRESSED_WRITE_ROWS_V1..=COMPRESSED_DELETE_ROWS)
    }

    pub fn is_gtid(kind: u8) -> bool {
        matches!(kind, GTID | ANONYMOUS_GTID | TAGGED_GTID | MARIADB_GTID)
    }

    /// Returns the name that users see. All the versions and compressed forms of a type share one.
    pub fn name(kind: u8) -> &'static str {
        match kind {
            QUERY | COMPRESSED_QUERY => "query",
            STOP => "stop",
            ROTATE => "rotate",
            INTVAR => "intvar",
            APPEND_BLOCK => "append_block",
            DELETE_FILE => "delete_file",
            RAND => "rand",
            USER_VAR => "user_var",
            FORMAT => "format_description",
            XID => "xid",
            BEGIN_LOAD_QUERY => "begin_load_query",
            EXECUTE_LOAD_QUERY => "execute_load_query",
            TABLE_MAP => "table_map",
            WRITE_ROWS_V0 | WRITE_ROWS_V1 | WRITE_ROWS | COMPRESSED_WRITE_ROWS_V1 | COMPRESSED_WRITE_ROWS => {
                "write_rows"
            }
            UPDATE_ROWS_V0
            | UPDATE_ROWS_V1
            | UPDATE_ROWS
            | COMPRESSED_UPDATE_ROWS_V1
            | COMPRESSED_UPDATE_ROWS
            | PARTIAL_UPDATE_ROWS => "update_rows",
            DELETE_ROWS_V0 | DELETE_ROWS_V1 | DELETE_ROWS | COMPRESSED_DELETE_ROWS_V1 | COMPRESSED_DELETE_ROWS => {
                "delete_rows"
            }
            INCIDENT => "incident",
            IGNORABLE => "ignorable",
            ROWS_QUERY | ANNOTATE_ROWS => "rows_query",
            GTID | TAGGED_GTID | MARIADB_GTID => "gtid",
            ANONYMOUS_GTID => "anonymous_gtid",
            PREVIOUS_GTIDS | GTID_LIST => "previous_gtids",
            TRANSACTION_CONTEXT => "transaction_context",
            VIEW_CHANGE => "view_change",
            XA_PREPARE => "xa_prepare",
            PAYLOAD => "transaction_payload",
            CHECKPOINT => "binlog_checkpoint",
            _ => "unknown",
        }
    }
}

// These are the flags of a header.
pub const THREAD_SPECIFIC: u16 = 0x04;
/// The statement does not need its default database.
pub const SUPPRESS_USE: u16 = 0x08;
const ARTIFICIAL: u16 = 0x20;
pub(super) const IGNORABLE: u16 = 0x80;

#[derive(Clone, Copy, Debug)]
pub struct EventHeader {
    /// The time of the event, in seconds since the Unix epoch.
    pub seconds: u32,
    pub kind: u8,
    pub server_id: u32,
    /// The length of the whole event, with its header and its checksum.
    pub length: u32,
    /// The low 32 bits of the offset after the event, or 0 where the server left them out.
    pub(crate) end: u32,
    pub flags: u16,
}

impl EventHeader {
    pub fn parse(event: &[u8]) -> Result<Self, Cause> {
        let mut bytes = ByteReader::new(event);
        let header = Self {
            seconds: bytes.u32()?,
            kind: bytes.u8()?,
            server_id: bytes.u32()?,
            length: bytes.u32()?,
            end: bytes.u32()?,
            flags: bytes.u16()?,
        };
        if !(LENGTH..=MAX_EVENT_LENGTH).contains(&(header.length as usize)) {
            return Err(Cause::Bytes("an event has an impossible length"));
        }
        Ok(header)
    }

    /// Encodes the header for an event that has this length and ends at this offset.
    pub fn to_bytes(&self, length: u32, end: u64) -> [u8; LENGTH] {
        let mut bytes = [0; LENGTH];
        bytes[..4].copy_from_slice(&self.seconds.to_le_bytes());
        bytes[4] = self.kind;
        bytes[5..9].copy_from_slice(&self.server_id.to_le_bytes());
        bytes[9..13].copy_from_slice(&length.to_le_bytes());
        bytes[13..17].copy_from_slice(&(end as u32).to_le_bytes());
        bytes[17..].copy_from_slice(&self.flags.to_le_bytes());
        bytes
    }

    /// Tells whether the sender made the event up, so that it is in no file.
    pub fn is_artificial(&self) -> bool {
        self.flags & ARTIFICIAL != 0 || matches!(self.kind, kind::HEARTBEAT | kind::HEARTBEAT_V2)
    }

    /// MariaDB repeats its note on encryption, with no offset, to a reader who starts in the middle of a file.
    pub fn is_repeated(&self) -> bool {
        self.kind == kind::START_ENCRYPTION && self.end == 0
    }

    pub fn is_ignorable(&self) -> bool {
        self.flags & IGNORABLE != 0
    }

    /// Returns the offset after this event, given the offset after the one before. A file can outgrow 32 bits.
    pub fn end_after(&self, offset: u64) -> u64 {
        let step = if self.end == 0 { self.length } else { self.end.wrapping_sub(offset as u32) };
        offset.saturating_add(step.into())
    }
}

/// Splits an event into all but its last four bytes, and the checksum that those hold.
pub fn split_checksum(event: &[u8]) -> Result<(&[u8], u32), Cause> {
    let split = event.split_last_chunk().filter(|(rest, _)| rest.len() >= LENGTH);
    let (rest, checksum) = split.ok_or(Cause::Bytes("an event has no room for its checksum"))?;
    Ok((rest, u32::from_le_bytes(*checksum)))
}
