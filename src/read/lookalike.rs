//! Finds a stored key that a user may have meant by one that has no row.
//!
//! Keys are stored by their bytes, and MySQL compares text by a collation. So `alice` finds nothing here where MySQL
//! would find `Alice`. Collations are never imitated in an answer, but an empty answer must not pass for "no such row".
//!
//! The search walks the index on keys as a trie. After each prefix it tries only the next characters that occur, and
//! goes on with those that fit. Its cost therefore follows the key's length, and not the table's size.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use model::key::{TEXT, successor, write_value};
use model::layout::Layout;
use model::schema::Type;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::key::key_values;
use crate::ffi::scan::Compare::AtMost;
use crate::ffi::scan::Visibility;
use crate::storage::keys::Keys;
use crate::storage::{SourceId, change};

/// The search gives up after so many steps.
const MOST_STEPS: usize = 20_000;

/// What the next bytes of a stored key must be.
#[derive(Clone)]
enum Wanted {
    Bytes(Vec<u8>),
    /// The rest of a text value, folded, and then the end of the value.
    Text(String),
}

/// Without accents, and in one letter case.
fn fold(text: &str) -> String {
    text.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_uppercase).collect()
}

/// A fault that names a key which looks like the given one, and which `exists` accepts.
pub fn find(
    source: SourceId,
    layout: &Layout,
    key: &[u8],
    mut exists: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Option<Error>> {
    let mut keys = Keys::open(source, Visibility::Fresh);
    for candidate in candidates(&mut keys, layout, key)? {
        let Some(stored) = keys.nearest(&candidate, AtMost, Seq::MAX).map(|row| change(&row).owned()) else { continue };
        if exists(&candidate)? {
            let shown = source.layout(stored.version).key_object(&stored.image)?.unwrap_or_default();
            return Ok(Some(Error::new(
                ErrorCode::BadArgument,
                format!("{} has no row with just that key, but one with a like key", layout.version.name),
                format!(
                    "There is {}. Keys compare by their bytes here, so letter case and accents count.",
                    Container(&shown).document().to_json()
                ),
                "Give the key as it is stored.",
            )));
        }
    }
    Ok(None)
}

fn candidates(keys: &mut Keys, layout: &Layout, key: &[u8]) -> Result<Vec<Vec<u8>>> {
    let values = key_values(layout, key)?;
    let (mut wanted, mut swapped) = (Vec::new(), layout.version.keyspace.prefix());
    let mut has_uuid = false;
    for (&slot, value) in layout.key.iter().zip(values.iter()) {
        let column = layout.column(slot);
        let mut bytes = Vec::new();
        write_value(&column.kind, value, &mut bytes);
        let is_collated =
            column.kind.charset().is_some() && column.collation.as_ref().is_none_or(|name| !name.ends_with("bin"));
        match value.as_str() {
            Some(text) if is_collated => {
                wanted.extend([Wanted::Bytes(vec![TEXT]), Wanted::Text(fold(text.trim_end_matches(' ')))]);
            }
            _ => wanted.push(Wanted::Bytes(bytes.clone())),
        }
        // `UUID_TO_BIN(…, 1)` puts a UUID's third and second groups first. The digits follow a tag and `\x`.
        if let (Type::Binary { length: 16 }, Some(digits)) = (&column.kind, bytes.get_mut(3..19)) {
            digits.rotate_left(8);
            digits[..8].rotate_left(4);
            has_uuid = true;
        }
        swapped.extend(bytes);
    }
    let has_text = wanted.iter().any(|part| matches!(part, Wanted::Text(_)));
    wanted.reverse();
    let mut found = if has_text { search(keys, layout.version.keyspace.prefix(), wanted) } else { Vec::new() };
    found.extend(has_uuid.then_some(swapped));
    Ok(found)
}

/// The keys that start with the prefix and go on as `wanted` says, which has its first part last.
fn search(keys: &mut Keys, prefix: Vec<u8>, wanted: Vec<Wanted>) -> Vec<Vec<u8>> {
    let (mut waiting, mut found) = (vec![(prefix, wanted)], Vec::new());
    let mut steps = 0;
    while let Some((prefix, mut wanted)) = waiting.pop().filter(|_| steps < MOST_STEPS) {
        let rest = match wanted.pop() {
            Some(Wanted::Text(rest)) => rest,
            Some(Wanted::Bytes(bytes)) => {
                waiting.push(([prefix, bytes].concat(), wanted));
                continue;
            }
            None => {
                found.push(prefix);
                continue;
            }
        };
        let mut range = (prefix.clone(), successor(&prefix));
        while let Some(next) =
            keys.first_in(&range).and_then(|key| key[prefix.len()..].utf8_chunks().next()?.valid().chars().next())
        {
            steps += 1;
            let longer = [&prefix, next.to_string().as_bytes()].concat();
            range.0 = successor(&longer);
            let then_wanted = |rest: &str| [&wanted[..], &[Wanted::Text(rest.into())]].concat();
            match next {
                '\0' if rest.is_empty() => waiting.push((longer, wanted.clone())),
                ' ' if rest.is_empty() => waiting.push((longer, then_wanted(""))),
                _ => {
                    waiting.extend(rest.strip_prefix(&fold(&next.to_string())).map(|rest| (longer, then_wanted(rest))))
                }
            }
        }
    }
    found
}
