//! MySQL's compressed transactions: one event that holds all the others. Neither form is ever in memory whole.

use std::io::{self, BufRead, Read};

use zstd::zstd_safe::{DCtx, ResetDirective};

use super::Cause;
use super::bytes::Bytes;
use super::header::{self, Header};

pub const BROKEN: Cause = Cause::Bytes("a compressed transaction does not unpack");
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub struct Unpacker {
    context: Option<DCtx<'static>>,
    event: Vec<u8>,
}

impl Unpacker {
    /// Hands each inner event's header and body to `each`. Inner events have no checksum.
    pub fn unpack(
        &mut self,
        body: &mut impl BufRead,
        each: impl FnMut(&Header, &[u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        const COMPRESSION: u64 = 2;
        const UNPACKED_LENGTH: u64 = 3;
        const ZSTD: u64 = 0;
        const NONE: u64 = 255;
        let (mut compression, mut length) = (None, None);
        // Fields of a type, a length and a value, up to type 0.
        while let field @ 1.. = read_packed(body)? {
            let width = read_packed(body)?;
            let mut value = body.take(width);
            match field {
                COMPRESSION => compression = Some(read_packed(&mut value)?),
                UNPACKED_LENGTH => length = Some(read_packed(&mut value)?),
                _ => {}
            }
            io::copy(&mut value, &mut io::sink()).map_err(|_| BROKEN)?;
        }
        match compression {
            Some(NONE) => split(body, length, &mut self.event, each),
            Some(ZSTD) => {
                let context = self.context.get_or_insert_default();
                context.reset(ResetDirective::SessionOnly).map_err(|_| BROKEN)?;
                split(zstd::Decoder::with_context(body, context), length, &mut self.event, each)
            }
            _ => Err(Cause::Bytes("a transaction is compressed in an unknown way")),
        }
    }
}

fn split(
    mut events: impl Read,
    length: Option<u64>,
    event: &mut Vec<u8>,
    mut each: impl FnMut(&Header, &[u8]) -> Result<(), Cause>,
) -> Result<(), Cause> {
    // The buffer grows with the bytes that really come, whatever a length field claims.
    let mut read = |event: &mut Vec<u8>, count: usize| {
        event.clear();
        events.by_ref().take(count as u64).read_to_end(event).map_err(|_| BROKEN)
    };
    let mut total = 0;
    while read(event, header::LENGTH)? > 0 {
        let header = Header::parse(event)?;
        let body_length = header.length as usize - header::LENGTH;
        total += u64::from(header.length);
        if length.is_some_and(|length| total > length) || read(event, body_length)? < body_length {
            return Err(BROKEN);
        }
        each(&header, event)?;
    }
    event.shrink_to(KEPT_CAPACITY);
    if length.is_some_and(|length| total != length) { Err(BROKEN) } else { Ok(()) }
}

fn read_packed(input: &mut impl Read) -> Result<u64, Cause> {
    let mut bytes = [0; 9];
    for length in 1..=bytes.len() {
        input.read_exact(&mut bytes[length - 1..length]).map_err(|_| BROKEN)?;
        if let Ok(value) = Bytes(&bytes[..length]).packed() {
            return Ok(value);
        }
    }
    Err(BROKEN)
}

/// Sums up the bytes that are read through it.
pub struct Summed<R> {
    pub input: R,
    pub sum: crc32fast::Hasher,
}

impl<R: BufRead> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        self.sum.update(&buffer[..count]);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for Summed<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.input.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0 {
            self.sum.update(self.input.fill_buf().ok().and_then(|bytes| bytes.get(..count)).unwrap_or_default());
            self.input.consume(count);
        }
    }
}
