//! Rewrites MySQL's GTID events for a new file.
//!
//! Such an event holds the length of its transaction, and a logical clock that tells which other transactions a replica
//! may apply beside it. Both are wrong once events are left out or logs are merged. The new clock makes each
//! transaction wait for the one before.

use super::gtids::{LOGICAL_CLOCK_LENGTH, TIME_LENGTH, tagged_field};
use super::header::{FRAME_LENGTH, kind};
use crate::bytes::{ByteReader, Malformed, push_packed};

/// The values that replace those in the event.
#[derive(Clone, Copy)]
struct GtidStamp {
    /// The number of the transaction in its file, counted from 1.
    sequence_number: u64,
    body_length: u64,
    transaction_length: u64,
}

impl GtidStamp {
    fn last_committed(self) -> u64 {
        self.sequence_number.saturating_sub(1)
    }
}

/// Returns the new body of a GTID event, for a transaction that has `rest` more bytes after that event.
pub fn restamp(event_kind: u8, body: &[u8], sequence_number: u64, rest: u64) -> Result<Vec<u8>, Malformed> {
    let rewrite = if event_kind == kind::TAGGED_GTID { rewrite_tagged } else { rewrite_plain };
    // The event holds lengths that count their own bytes. Starting from zero, they settle in a few rounds.
    let mut body_length = 0;
    loop {
        let stamp = GtidStamp { sequence_number, body_length, transaction_length: FRAME_LENGTH + body_length + rest };
        let rewritten = rewrite(ByteReader::new(body), stamp)?;
        if rewritten.len() as u64 == body_length {
            return Ok(rewritten);
        }
        body_length = rewritten.len() as u64;
    }
}

/// The older the server, the sooner its event ends, and no field is added that the event lacks.
fn rewrite_plain(mut bytes: ByteReader<'_>, stamp: GtidStamp) -> Result<Vec<u8>, Malformed> {
    const FLAGS_AND_GTID_LENGTH: usize = 25;
    const ORIGINAL_TIME_FOLLOWS: u8 = 0x80;
    let mut out = bytes.take(FLAGS_AND_GTID_LENGTH)?.to_vec();
    if let Ok([clock_type, ..]) = bytes.array::<LOGICAL_CLOCK_LENGTH>() {
        out.push(clock_type);
        out.extend(stamp.last_committed().to_le_bytes());
        out.extend(stamp.sequence_number.to_le_bytes());
    }
    if let Ok(commit_time @ [.., highest_byte]) = bytes.array::<TIME_LENGTH>() {
        out.extend(commit_time);
        if highest_byte & ORIGINAL_TIME_FOLLOWS != 0 {
            out.extend(bytes.take(TIME_LENGTH)?);
        }
        if bytes.packed().is_ok() {
            push_packed(stamp.transaction_length, &mut out);
        }
    }
    out.extend(bytes.rest());
    Ok(out)
}

fn rewrite_tagged(mut bytes: ByteReader<'_>, stamp: GtidStamp) -> Result<Vec<u8>, Malformed> {
    let version = bytes.varint()?;
    let _old_body_length = bytes.varint()?;
    let last_needed_field = bytes.varint()?;
    let mut out = Vec::new();
    push_varint(version, &mut out);
    push_varint(stamp.body_length, &mut out);
    push_varint(last_needed_field, &mut out);
    loop {
        let field = bytes.varint()?;
        push_varint(field, &mut out);
        match field {
            tagged_field::UUID => {
                for _ in 0..16 {
                    push_varint(bytes.varint()?, &mut out);
                }
            }
            tagged_field::TAG => {
                let tag = bytes.varint_bytes()?;
                push_varint(tag.len() as u64, &mut out);
                out.extend(tag);
            }
            _ => {
                let old = bytes.varint()?;
                // The clock's two numbers are signed, with the sign in the lowest bit.
                let new = match field {
                    tagged_field::LAST_COMMITTED => stamp.last_committed() << 1,
                    tagged_field::SEQUENCE_NUMBER => stamp.sequence_number << 1,
                    tagged_field::TRANSACTION_LENGTH => stamp.transaction_length,
                    _ => old,
                };
                push_varint(new, &mut out);
            }
        }
        if field == tagged_field::TRANSACTION_LENGTH {
            out.extend(bytes.rest());
            return Ok(out);
        }
    }
}

/// Appends what [`ByteReader::varint`] reads.
fn push_varint(value: u64, out: &mut Vec<u8>) {
    match (1..=8).find(|width| value >> (7 * width) == 0) {
        Some(width) => {
            let ones_for_following_bytes = (1 << (width - 1)) - 1;
            let encoded = value << width | ones_for_following_bytes;
            out.extend_from_slice(&encoded.to_le_bytes()[..width]);
        }
        None => {
            out.push(0xff);
            out.extend(value.to_le_bytes());
        }
    }
}
