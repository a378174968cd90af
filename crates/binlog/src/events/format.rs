//! The event that opens a file, and says who wrote it and how.

use model::server::Server;

use super::Cause;
use super::bytes::Bytes;
use super::header::{self, Header, split_checksum};

const FLAGS_AT: usize = 17;
const IN_USE: u8 = 0x01;
const RELAY_LOG: u16 = 0x40;
/// In the body, after the format's number and the server's version.
const STARTED: std::ops::Range<usize> = 52..56;

#[derive(Clone, Debug)]
pub struct Format {
    pub header: Header,
    pub server: Server,
    /// Whether the file's events end in one.
    pub checksums: bool,
    /// False if it has a checksum, and that is wrong.
    pub intact: bool,
    /// The file is the first since the server started.
    pub after_start: bool,
    body: Vec<u8>,
}

impl Format {
    pub fn parse(event: &[u8]) -> Result<Self, Cause> {
        // It has room for a checksum even if the file has none.
        let (header, (event, stored)) = (Header::parse(event)?, split_checksum(event)?);
        let body = &event[header::LENGTH..];
        let mut bytes = Bytes(body);
        let (format, version, started, header_length) = (bytes.u16()?, bytes.take(50)?, bytes.u32()?, bytes.u8()?);
        let (4, header::LENGTH, Some(&algorithm @ 0..=1)) = (format, header_length.into(), bytes.0.last()) else {
            return Err(Cause::Bytes("the log has an unknown format"));
        };
        // The server clears this flag when it closes the file, and sums the event as it will be then.
        let mut closed = event.to_vec();
        closed[FLAGS_AT] &= !IN_USE;
        let server = Server::parse(&String::from_utf8_lossy(version));
        Ok(Self {
            header,
            server: server.ok_or(Cause::Bytes("the format event names no server version"))?,
            checksums: algorithm == 1,
            intact: algorithm == 0 || crc32fast::hash(&closed) == stored,
            after_start: started != 0,
            body: body.to_vec(),
        })
    }

    /// The server was still writing to the file. MySQL also clears this when it recovers from a crash.
    pub fn in_use(&self) -> bool {
        self.header.flags & u16::from(IN_USE) != 0
    }

    pub fn is_relay_log(&self) -> bool {
        self.header.flags & RELAY_LOG != 0
    }

    /// The body for a file with checksums that follows no start of a server.
    pub fn body_for_copy(&self) -> Vec<u8> {
        let mut body = self.body.clone();
        body.get_mut(STARTED).into_iter().for_each(|started| started.fill(0));
        body.last_mut().into_iter().for_each(|algorithm| *algorithm = 1);
        body
    }
}
