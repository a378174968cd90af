//! The framing of MySQL's protocol, and the limits that both kinds of connection keep to.
//!
//! A packet travels in one or more frames. Each frame starts with 3 bytes of length and 1 byte of sequence number.

use std::time::Duration;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// TCP starts to probe a peer that has been idle for this long.
pub const KEEPALIVE: Duration = Duration::from_secs(15);
/// Every wait is cut into slices of this length, between which a cancel is noticed.
pub const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// This is the greatest `max_allowed_packet` that MySQL has.
pub const MAX_PACKET_LENGTH: u32 = 1 << 30;

pub const FRAME_HEADER_LENGTH: usize = 4;
/// A frame of this length is not the last of its packet.
pub const FULL_FRAME_LENGTH: usize = 0xff_ffff;

/// The first byte of a packet from the server says what kind it is.
pub mod marker {
    pub const OK: u8 = 0;
    pub const MORE_LOGIN_DATA: u8 = 1;
    /// This ends a list of columns, rows or events. During a login it asks for another plugin.
    pub const EOF: u8 = 0xfe;
    pub const ERROR: u8 = 0xff;
}

pub struct FrameHeader {
    pub length: usize,
    pub sequence: u8,
}

impl FrameHeader {
    pub fn parse(bytes: [u8; FRAME_HEADER_LENGTH]) -> Self {
        let [low, middle, high, sequence] = bytes;
        Self { length: u32::from_le_bytes([low, middle, high, 0]) as usize, sequence }
    }
}

/// Puts a header before a payload that fits one frame.
pub fn frame(sequence: u8, payload: &[u8]) -> Vec<u8> {
    debug_assert!(payload.len() <= FULL_FRAME_LENGTH);
    [&payload.len().to_le_bytes()[..3], &[sequence], payload].concat()
}
