//! The name of an XA transaction, which its prepare event gives in binary, and its commit or rollback in text.

use std::fmt;

use super::damage::Cause;
use crate::bytes::ByteReader;

/// The name is spelled as in `X'6162',X'',1`, whichever event it came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Xid(String);

impl Xid {
    fn new(global: &[u8], branch: &[u8], format: u32) -> Self {
        Self(format!("X'{}',X'{}',{format}", hex::encode(global), hex::encode(branch)))
    }

    /// Reads the name in a prepare event.
    pub(super) fn read(bytes: &mut ByteReader<'_>) -> Result<Self, Cause> {
        let format = bytes.u32()?;
        let global_length = bytes.u32()?;
        let branch_length = bytes.u32()?;
        let global = bytes.take(global_length as usize)?;
        let branch = bytes.take(branch_length as usize)?;
        Ok(Self::new(global, branch, format))
    }

    /// Parses the name that follows `XA COMMIT` or `XA ROLLBACK`.
    pub(super) fn parse(text: &[u8]) -> Result<Self, Cause> {
        Self::from_text(text).ok_or(Cause::Bytes("an XA statement names no transaction"))
    }

    fn from_text(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim();
        let (global, rest) = text.strip_prefix("X'")?.split_once("',X'")?;
        let (branch, format) = rest.split_once("',")?;
        // The prepare event keeps only 32 bits of the format.
        let format = format.parse::<i128>().ok()? as u32;
        Some(Self::new(&hex::decode(global).ok()?, &hex::decode(branch).ok()?, format))
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
