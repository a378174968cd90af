//! Events to the bytes of a file, each with its own position and checksum.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::bytes::Bytes;
use super::header::{self, CHECKSUM_LENGTH, Header, MAGIC, kind};
use super::{Cause, Format};

/// What an event takes besides its body.
pub const FRAME_LENGTH: u64 = (header::LENGTH + CHECKSUM_LENGTH) as u64;

pub struct EventWriter<W> {
    out: W,
    length: u64,
    /// Of the last event.
    last: Header,
    transactions: u64,
    /// The last number in each of MariaDB's domains.
    domains: BTreeMap<u32, u64>,
    /// How many GTIDs had to change.
    pub renumbered: u64,
    /// Making a hasher probes the processor; copying one does not.
    empty_sum: crc32fast::Hasher,
}

impl<W: Write> EventWriter<W> {
    /// Begins a file of this format that has no transactions before it.
    pub fn new(mut out: W, format: &Format, created: u32) -> io::Result<Self> {
        out.write_all(&MAGIC)?;
        let mut writer = Self {
            out,
            length: header::FIRST_OFFSET,
            last: format.header,
            transactions: 0,
            domains: BTreeMap::new(),
            renumbered: 0,
            empty_sum: crc32fast::Hasher::new(),
        };
        let mut header = format.header;
        (header.seconds, header.flags) = (created, 0);
        writer.write(&header, &format.body_for_copy())?;
        let mariadb = format.server.is_mariadb();
        (header.kind, header.flags) =
            if mariadb { (kind::GTID_LIST, 0) } else { (kind::PREVIOUS_GTIDS, header::IGNORABLE) };
        writer.write(&header, if mariadb { &[0; 6] } else { &[0; 8] })?;
        Ok(writer)
    }

    /// Writes a transaction's GTID event, which `rest` more bytes will follow.
    pub fn open_transaction(&mut self, header: &Header, body: &[u8], rest: u64) -> io::Result<()> {
        self.transactions += 1;
        let body = match header.kind {
            kind::MARIADB_GTID => self.renumber(Bytes(body)),
            other => restamp(other, body, self.transactions, rest),
        };
        self.write(header, &body.map_err(io::Error::other)?)
    }

    /// `mariadb-binlog` refuses a file in which a domain's numbers do not rise, and shards all use domain 0.
    fn renumber(&mut self, mut bytes: Bytes) -> Result<Vec<u8>, Cause> {
        let (own, domain) = (bytes.u64()?, bytes.u32()?);
        let last = self.domains.entry(domain).or_default();
        *last = own.max(last.saturating_add(1));
        self.renumbered += u64::from(*last != own);
        Ok([&last.to_le_bytes()[..], &domain.to_le_bytes(), bytes.0].concat())
    }

    /// Closes the file as a server does when it stops, so that it is known to be whole. Gives its length.
    pub fn finish(mut self) -> io::Result<u64> {
        let mut stop = self.last;
        (stop.kind, stop.flags) = (kind::STOP, 0);
        self.write(&stop, &[])?;
        self.out.flush().map(|()| self.length)
    }

    /// The header's own length and position are not used.
    pub fn write(&mut self, header: &Header, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(FRAME_LENGTH + body.len() as u64).map_err(io::Error::other)?;
        self.last = *header;
        self.length += u64::from(length);
        let head = header.to_bytes(length, self.length);
        let mut sum = self.empty_sum.clone();
        sum.update(&head);
        sum.update(body);
        [&head[..], body, &sum.finalize().to_le_bytes()].iter().try_for_each(|part| self.out.write_all(part))
    }
}

/// The body of a transaction's first event, for the `number`th transaction of a file, with `rest` more bytes in it.
///
/// MySQL keeps the transaction's length there, and a logical clock that tells which others it may run beside. The new
/// clock says none.
fn restamp(event_kind: u8, body: &[u8], number: u64, rest: u64) -> Result<Vec<u8>, Cause> {
    let stamp = if event_kind == kind::TAGGED_GTID { stamp_tagged } else { stamp_plain };
    // The event holds lengths that count their own bytes. From below, they settle in a few rounds.
    let mut size = 0;
    loop {
        let stamped = stamp(Bytes(body), number, size, FRAME_LENGTH + size + rest)?;
        if stamped.len() as u64 == size {
            return Ok(stamped);
        }
        size = stamped.len() as u64;
    }
}

fn stamp_plain(mut bytes: Bytes, number: u64, _size: u64, length: u64) -> Result<Vec<u8>, Cause> {
    const ORIGINAL_TIME_FOLLOWS: u8 = 0x80;
    let mut out = bytes.take(25)?.to_vec();
    if let Ok([clock_type, ..]) = bytes.array::<17>() {
        out.push(clock_type);
        out.extend([number.saturating_sub(1), number].map(u64::to_le_bytes).as_flattened());
    }
    if let Ok(time @ [.., top]) = bytes.array::<7>() {
        out.extend(time);
        out.extend(bytes.take(if top & ORIGINAL_TIME_FOLLOWS == 0 { 0 } else { 7 })?);
        if bytes.packed().is_ok() {
            let (mark, width) = match length {
                ..251 => (None, 1),
                251..0x1_0000 => (Some(0xfc), 2),
                0x1_0000..0x100_0000 => (Some(0xfd), 3),
                _ => (Some(0xfe), 8),
            };
            out.extend(mark.into_iter().chain(length.to_le_bytes().into_iter().take(width)));
        }
    }
    out.extend(bytes.0);
    Ok(out)
}

fn stamp_tagged(mut bytes: Bytes, number: u64, size: u64, length: u64) -> Result<Vec<u8>, Cause> {
    let mut out = Vec::new();
    push_varint(bytes.varint()?, &mut out);
    push_varint(bytes.varint().map(|_| size)?, &mut out);
    push_varint(bytes.varint()?, &mut out);
    loop {
        let field = bytes.varint()?;
        push_varint(field, &mut out);
        for _ in 0..if field == 1 { 16 } else { 1 } {
            let old = bytes.varint()?;
            // The clock's two numbers are signed, with the sign in the lowest bit.
            let new = match field {
                4 => number.saturating_sub(1) << 1,
                5 => number << 1,
                8 => length,
                _ => old,
            };
            push_varint(new, &mut out);
            if field == 3 {
                out.extend(bytes.take(old)?);
            }
        }
        if field == 8 {
            out.extend(bytes.0);
            return Ok(out);
        }
    }
}

fn push_varint(value: u64, out: &mut Vec<u8>) {
    match (1..=8).find(|width| value >> (7 * width) == 0) {
        Some(width) => out.extend((value << width | ((1 << (width - 1)) - 1)).to_le_bytes().into_iter().take(width)),
        None => out.extend([0xff].into_iter().chain(value.to_le_bytes())),
    }
}
