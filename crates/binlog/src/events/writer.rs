//! Writes events as the bytes of a new binlog file, each with its own position and checksum.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::damage::Cause;
use super::format_description::FormatDescription;
use super::header::{self, EventHeader, FRAME_LENGTH, MAGIC, kind};
use super::restamp::restamp;
use crate::bytes::{ByteReader, Malformed};

pub struct EventWriter<W> {
    out: W,
    /// How many bytes have been written.
    length: u64,
    last_header: EventHeader,
    transactions: u64,
    /// The last GTID number in each of MariaDB's domains.
    domains: BTreeMap<u32, u64>,
    renumbered: u64,
    /// Making a hasher probes the processor; copying one does not.
    empty_sum: crc32fast::Hasher,
}

impl<W: Write> EventWriter<W> {
    /// Begins a file of this format, which says that no transactions came before it.
    pub fn new(mut out: W, format: &FormatDescription, created: u32) -> io::Result<Self> {
        out.write_all(&MAGIC)?;
        let mut writer = Self {
            out,
            length: header::FIRST_OFFSET,
            last_header: format.header,
            transactions: 0,
            domains: BTreeMap::new(),
            renumbered: 0,
            empty_sum: crc32fast::Hasher::new(),
        };
        let mut header = format.header;
        header.seconds = created;
        header.flags = 0;
        writer.write(&header, &format.body_for_copy())?;
        // An empty list of earlier GTIDs follows.
        if format.server.is_mariadb() {
            header.kind = kind::GTID_LIST;
            writer.write(&header, &[0; 6])?;
        } else {
            header.kind = kind::PREVIOUS_GTIDS;
            header.flags = header::IGNORABLE;
            writer.write(&header, &[0; 8])?;
        }
        Ok(writer)
    }

    /// Returns how many of MariaDB's GTIDs had to be given a higher number.
    pub fn renumbered(&self) -> u64 {
        self.renumbered
    }

    /// Writes a transaction's GTID event, which `rest` more bytes will follow.
    pub fn open_transaction(&mut self, header: &EventHeader, body: &[u8], rest: u64) -> io::Result<()> {
        self.transactions += 1;
        let body = match header.kind {
            kind::MARIADB_GTID => self.renumber(ByteReader::new(body)),
            other => restamp(other, body, self.transactions, rest),
        };
        let body = body.map_err(|malformed| io::Error::other(Cause::from(malformed)))?;
        self.write(header, &body)
    }

    /// `mariadb-binlog` refuses a file in which a domain's numbers do not rise, and shards all use domain 0.
    fn renumber(&mut self, mut bytes: ByteReader<'_>) -> Result<Vec<u8>, Malformed> {
        let logged_number = bytes.u64()?;
        let domain = bytes.u32()?;
        let last_number = self.domains.entry(domain).or_default();
        let number = logged_number.max(last_number.saturating_add(1));
        *last_number = number;
        if number != logged_number {
            self.renumbered += 1;
        }
        Ok([&number.to_le_bytes()[..], &domain.to_le_bytes(), bytes.rest()].concat())
    }

    /// Closes the file as a server does when it stops, so that it is known to be whole. Returns its length.
    pub fn finish(mut self) -> io::Result<u64> {
        let mut stop = self.last_header;
        stop.kind = kind::STOP;
        stop.flags = 0;
        self.write(&stop, &[])?;
        self.out.flush()?;
        Ok(self.length)
    }

    /// Writes one event. The length and the position in `header` are ignored.
    pub fn write(&mut self, header: &EventHeader, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(FRAME_LENGTH + body.len() as u64).map_err(io::Error::other)?;
        self.last_header = *header;
        self.length += u64::from(length);
        let head = header.to_bytes(length, self.length);
        let mut sum = self.empty_sum.clone();
        sum.update(&head);
        sum.update(body);
        self.out.write_all(&head)?;
        self.out.write_all(body)?;
        self.out.write_all(&sum.finalize().to_le_bytes())
    }
}
