//! Cuts a script for the `mysql` client into statements, as it is read.

use std::io::{BufRead, Read};

use model::charset::Charset;

use super::error::DumpError;
use crate::parse::DoubleByteCharset;

/// No server takes a longer statement.
const MAX_STATEMENT_BYTES: usize = 1 << 30;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// MariaDB starts a dump with this command to its own client, which no semicolon ends.
const SANDBOX_COMMAND: &[u8] = b"/*M!999999";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptPart {
    /// A line between two statements starts with `--`.
    Comment,
    Statement,
    /// These are the lines for which another delimiter holds. They define stored programs, whose text is as it was
    /// typed, perhaps under another `sql_mode`. So they are not looked into.
    Programs,
}

/// What the bytes at some point of a statement are part of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Enclosure {
    None,
    Quote(u8),
    Comment,
}

pub struct ScriptSplitter<R> {
    input: R,
    /// This holds the last part that was returned, and then the rest of that part's last line.
    buffer: Vec<u8>,
    part_start: usize,
    part_end: usize,
    lines: u64,
}

impl<R: BufRead> ScriptSplitter<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), part_start: 0, part_end: 0, lines: 0 }
    }

    /// Returns the number of the last line that was read.
    pub fn line(&self) -> u64 {
        self.lines
    }

    /// Returns the text of the last part.
    pub fn text(&self) -> &[u8] {
        &self.buffer[self.part_start..self.part_end]
    }

    pub fn into_input(self) -> R {
        self.input
    }

    /// Reads the next part, in which quoted text has this character set. Returns `None` at the end of the input.
    pub fn next_part(&mut self, charset: &Charset) -> Result<Option<ScriptPart>, DumpError> {
        if !self.skip_blanks()? {
            return Ok(None);
        }
        let line = &self.buffer[self.part_start..];
        if line.starts_with(b"--") || line.starts_with(b"#") || line.starts_with(SANDBOX_COMMAND) {
            self.part_end = self.buffer.len();
            return Ok(Some(ScriptPart::Comment));
        }
        if let Some(delimiter) = new_delimiter(line) {
            if delimiter != b";" {
                self.read_programs()?;
            }
            self.part_end = self.buffer.len();
            return Ok(Some(ScriptPart::Programs));
        }
        self.read_statement(DoubleByteCharset::of(charset))?;
        Ok(Some(ScriptPart::Statement))
    }

    /// Moves on to where the next part starts, if there is one.
    fn skip_blanks(&mut self) -> Result<bool, DumpError> {
        loop {
            let rest = self.buffer[self.part_end..].trim_ascii_start();
            if !rest.is_empty() {
                self.part_start = self.buffer.len() - rest.len();
                self.part_end = self.part_start;
                return Ok(true);
            }
            self.buffer.clear();
            self.part_start = 0;
            self.part_end = 0;
            if !self.read_line()? {
                return Ok(false);
            }
            if self.lines == 1 && self.buffer.starts_with(BYTE_ORDER_MARK) {
                self.part_end = BYTE_ORDER_MARK.len();
            }
        }
    }

    /// Appends a line to the buffer. Returns false at the end of the input.
    fn read_line(&mut self) -> Result<bool, DumpError> {
        let room = MAX_STATEMENT_BYTES.saturating_sub(self.buffer.len());
        let length = self.input.by_ref().take(room as u64).read_until(b'\n', &mut self.buffer)?;
        if length == room {
            return Err(DumpError::Invalid { why: "A statement is longer than 1 GiB".into(), line: self.lines + 1 });
        }
        self.lines += u64::from(length > 0);
        Ok(length > 0)
    }

    fn read_programs(&mut self) -> Result<(), DumpError> {
        loop {
            let line_start = self.buffer.len();
            if !self.read_line()? {
                return Err(DumpError::CutShort { line: self.lines });
            }
            if new_delimiter(&self.buffer[line_start..]) == Some(b";") {
                return Ok(());
            }
        }
    }

    /// Reads up to the next semicolon. The last statement may lack one, but not the end of a quote or comment.
    fn read_statement(&mut self, double_byte: DoubleByteCharset) -> Result<(), DumpError> {
        let mut enclosure = Enclosure::None;
        loop {
            if let Some(length) = find_semicolon(&self.buffer[self.part_end..], &mut enclosure, double_byte) {
                self.part_end += length;
                return Ok(());
            }
            self.part_end = self.buffer.len();
            if !self.read_line()? {
                let is_closed = enclosure == Enclosure::None;
                return if is_closed { Ok(()) } else { Err(DumpError::CutShort { line: self.lines }) };
            }
        }
    }
}

/// Reads a line such as `DELIMITER ;;`.
fn new_delimiter(line: &[u8]) -> Option<&[u8]> {
    let (word, delimiter) = line.split_at_checked("DELIMITER ".len())?;
    word.eq_ignore_ascii_case(b"DELIMITER ").then(|| delimiter.trim_ascii())
}

/// Returns the length of the line up to and with the semicolon that ends a statement, if it has one.
fn find_semicolon(line: &[u8], enclosure: &mut Enclosure, double_byte: DoubleByteCharset) -> Option<usize> {
    let mut rest = line;
    loop {
        let step = match (*enclosure, rest) {
            (_, []) | (Enclosure::None, [b'#', ..] | [b'-', b'-', 0..=b' ', ..]) => return None,
            (Enclosure::None, [b';', after @ ..]) => return Some(line.len() - after.len()),
            (Enclosure::None, [quote @ (b'\'' | b'"' | b'`'), ..]) => {
                *enclosure = Enclosure::Quote(*quote);
                1
            }
            // What a version comment holds is part of the statement.
            (Enclosure::None, [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..]) => 2,
            (Enclosure::None, [b'/', b'*', ..]) => {
                *enclosure = Enclosure::Comment;
                2
            }
            (Enclosure::Comment, [b'*', b'/', ..]) => {
                *enclosure = Enclosure::None;
                2
            }
            (Enclosure::Quote(b'\'' | b'"'), [b'\\', ..]) => 2,
            (Enclosure::Quote(quote), [byte, ..]) if *byte == quote => {
                *enclosure = Enclosure::None;
                1
            }
            _ => double_byte.width(rest),
        };
        rest = rest.get(step..)?;
    }
}
