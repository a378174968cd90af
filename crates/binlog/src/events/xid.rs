//! The name of an XA transaction, which a prepare event gives in binary and its later fate in text.

use std::fmt;

use super::Cause;
use super::bytes::Bytes;

/// Reads `X'6162',X'',1`, whichever event it came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Xid(String);

impl Xid {
    fn new(global: &[u8], branch: &[u8], format: u32) -> Self {
        Self(format!("X'{}',X'{}',{format}", hex::encode(global), hex::encode(branch)))
    }

    pub(super) fn read(bytes: &mut Bytes) -> Result<Self, Cause> {
        let (format, global, branch) = (bytes.u32()?, bytes.u32()?, bytes.u32()?);
        Ok(Self::new(bytes.take(global.into())?, bytes.take(branch.into())?, format))
    }

    pub(super) fn parse(text: &[u8]) -> Result<Self, Cause> {
        let parse = || {
            let (global, rest) = str::from_utf8(text).ok()?.trim().strip_prefix("X'")?.split_once("',X'")?;
            let (branch, format) = rest.split_once("',")?;
            // The prepare event keeps only 32 bits of the format.
            let format = format.parse::<i128>().ok()? as u32;
            Some(Self::new(&hex::decode(global).ok()?, &hex::decode(branch).ok()?, format))
        };
        parse().ok_or(Cause::Bytes("an XA statement names no transaction"))
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
