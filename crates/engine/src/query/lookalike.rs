//! Finds a stored key that a user may have meant by one that has no row.
//!
//! Keys are stored by their bytes, and MySQL compares text by a collation. So `alice` finds nothing here where MySQL
//! would find `Alice`. Collations are never imitated in an answer, but an empty answer must not pass for "no such row".
//!
//! The search walks the index on keys as a trie. After each prefix it tries only the next characters that occur, and
//! goes on with those that fit. Its cost therefore follows the key's length, and not the table's size.

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::{Cells, Container};
use model::key::{TEXT, successor, write_value};
use model::layout::Layout;
use model::schema::{Column, Type};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::key::key_values;
use super::source::Source;
use crate::history::{KeyIndex, KeyRange, Side};

/// The search gives up after so many steps.
const MOST_STEPS: usize = 20_000;

/// What the next bytes of a stored key must be.
#[derive(Clone)]
enum Wanted {
    Bytes(Vec<u8>),
    /// The rest of a text value, folded, and then the end of the value.
    Text(String),
}

/// A node of the trie that fits so far.
struct Branch {
    prefix: Vec<u8>,
    /// The next part comes last.
    wanted: Vec<Wanted>,
}

/// Takes the accents off, and puts all in one letter case.
pub(crate) fn fold(text: &str) -> String {
    text.nfkd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_uppercase).collect()
}

/// An error that names a stored key which looks like the given one, and which `accepts` agrees to.
pub fn find(
    source: &Source,
    layout: &Layout,
    key: &[u8],
    mut accepts: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<Option<Error>> {
    let values = key_values(source, layout, key)?;
    let mut index = source.history.key_index();
    let mut candidates = by_collation(&mut *index, layout, &values);
    candidates.extend(with_swapped_uuids(layout, &values));
    for candidate in candidates {
        let Some(stored) = index.nearest(&candidate, Side::AtOrBefore, Seq::MAX) else { continue };
        if accepts(&candidate)? {
            let object = source.history.layout(stored.version).key_object(&stored.image)?.unwrap_or_default();
            let shown = Container(&object).document().to_json();
            return Ok(Some(Error::new(
                ErrorCode::BadArgument,
                format!("{} has no row with just that key, but one with a like key", layout.version.name),
                format!("There is {shown}. Keys compare by their bytes here, so letter case and accents count."),
                "Give the key as it is stored.",
            )));
        }
    }
    Ok(None)
}

/// The key as `UUID_TO_BIN(…, 1)` would have stored it, which puts a UUID's third and second groups first.
fn with_swapped_uuids(layout: &Layout, values: &Cells) -> Option<Vec<u8>> {
    // The digits of the first three groups follow a tag and `\x`.
    const GROUPS: std::ops::Range<usize> = 3..19;
    let mut key = layout.version.keyspace.prefix();
    let mut has_uuid = false;
    for (&slot, value) in layout.key.iter().zip(values.iter()) {
        let kind = &layout.column(slot).kind;
        let mut bytes = Vec::new();
        write_value(kind, value, &mut bytes);
        if let (Type::Binary { length: 16 }, Some(digits)) = (kind, bytes.get_mut(GROUPS)) {
            digits.rotate_left(8);
            digits[..8].rotate_left(4);
            has_uuid = true;
        }
        key.extend(bytes);
    }
    has_uuid.then_some(key)
}

fn is_collated(column: &Column) -> bool {
    column.kind.charset().is_some() && column.collation.as_ref().is_none_or(|name| !name.ends_with("bin"))
}

/// The stored keys that differ from the values only in letter case, accents and trailing spaces.
fn by_collation(index: &mut dyn KeyIndex, layout: &Layout, values: &Cells) -> Vec<Vec<u8>> {
    let mut wanted = Vec::new();
    for (&slot, value) in layout.key.iter().zip(values.iter()) {
        let column = layout.column(slot);
        if let Some(text) = value.as_str().filter(|_| is_collated(column)) {
            wanted.push(Wanted::Bytes(vec![TEXT]));
            wanted.push(Wanted::Text(fold(text.trim_end_matches(' '))));
        } else {
            let mut bytes = Vec::new();
            write_value(&column.kind, value, &mut bytes);
            wanted.push(Wanted::Bytes(bytes));
        }
    }
    if !wanted.iter().any(|part| matches!(part, Wanted::Text(_))) {
        return Vec::new();
    }
    wanted.reverse();
    search(index, Branch { prefix: layout.version.keyspace.prefix(), wanted })
}

fn search(index: &mut dyn KeyIndex, root: Branch) -> Vec<Vec<u8>> {
    let mut branches = vec![root];
    let mut found = Vec::new();
    let mut steps = 0;
    while steps < MOST_STEPS
        && let Some(Branch { prefix, mut wanted }) = branches.pop()
    {
        match wanted.pop() {
            None => found.push(prefix),
            Some(Wanted::Bytes(bytes)) => branches.push(Branch { prefix: [prefix, bytes].concat(), wanted }),
            Some(Wanted::Text(rest)) => {
                let mut range = KeyRange::with_prefix(prefix.clone());
                while let Some(next) = index.first_in(&range).and_then(|key| first_character(&key[prefix.len()..])) {
                    steps += 1;
                    let longer = [&prefix, next.to_string().as_bytes()].concat();
                    range.from = successor(&longer);
                    if let Some(wanted) = wanted_after(next, &rest, &wanted) {
                        branches.push(Branch { prefix: longer, wanted });
                    }
                }
            }
        }
    }
    found
}

fn first_character(bytes: &[u8]) -> Option<char> {
    bytes.utf8_chunks().next()?.valid().chars().next()
}

/// What must follow a stored character, where `rest` is wanted of its text and `later` after that. It gives `None` if
/// the character does not fit.
fn wanted_after(next: char, rest: &str, later: &[Wanted]) -> Option<Vec<Wanted>> {
    let rest = match next {
        '\0' if rest.is_empty() => return Some(later.to_vec()),
        ' ' if rest.is_empty() => "",
        _ => rest.strip_prefix(&fold(&next.to_string()))?,
    };
    Some([later, &[Wanted::Text(rest.into())]].concat())
}
