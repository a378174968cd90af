//! An *escape* is an object with one tagged pair, which stands for a value that `jsonb` cannot hold as it is.
//!
//! ```text
//! {"$bytes": "\\x6100"}    text with a NUL, or with bytes that its character set does not define
//! {"$json": "null"}        a JSON document that has a NUL, or would be mistaken for SQL's NULL or for an escape
//! ```

use super::unreadable::Unreadable;
use crate::jsonb::{Builder, Kind, Value};

/// This is the key of the escape for text that `jsonb` cannot hold.
pub const BYTES_TAG: &str = "$bytes";
/// This is the key of the escape for a JSON document that cannot stand for itself.
pub const JSON_TAG: &str = "$json";

/// Appends an escape, whose value `write` appends.
pub(super) fn write_escape(
    tag: &str,
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<Kind, Unreadable>,
) -> Result<Kind, Unreadable> {
    let mut object = Builder::object(1, out);
    object.push(Value::string(tag), out);
    object.push_with(out, write)?;
    object.finish(out)?;
    Ok(Kind::Container)
}
