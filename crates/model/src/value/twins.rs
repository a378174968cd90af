//! *Twins* are values that MySQL tells apart and that read alike.
//!
//! A row is stored under its key as it reads, so of such twins only one may be in a key: the usual one, which MySQL
//! stores when it is given the text.

use std::collections::HashSet;

use super::unreadable::Unreadable;
use crate::charset::Charset;
use crate::schema::{Label, Type};

/// Whether two values of this type can be twins.
pub fn has_twins(kind: &Type) -> bool {
    match kind {
        // Zero reads as an empty string.
        Type::Enum { labels, .. } | Type::Set { labels, .. } => {
            let mut seen = HashSet::from([""]);
            !labels.iter().flatten().all(|label| seen.insert(label))
        }
        _ => kind.charset().is_some_and(Charset::has_twin_codes),
    }
}

/// Passes the usual one of twins. `number` reads `stored` as the number of an `ENUM` or the bits of a `SET`.
pub fn check_key(kind: &Type, stored: &[u8], number: fn(&[u8]) -> Option<u64>) -> Result<(), Unreadable> {
    let number = || number(stored).ok_or(Unreadable::Damaged("a key"));
    let is_usual = match kind {
        Type::Enum { labels, .. } => match number()?.checked_sub(1) {
            Some(index) => is_first(labels, index as usize),
            None => !labels.iter().flatten().any(String::is_empty),
        },
        Type::Set { labels, .. } => {
            let bits = number()?;
            let mut members = (0..64).zip(labels).filter(|(index, _)| bits >> index & 1 != 0);
            members.all(|(index, label)| label.as_deref() != Some("") && is_first(labels, index))
        }
        _ => kind.charset().is_none_or(|charset| has_usual_codes(charset, stored)),
    };
    if is_usual { Ok(()) } else { Err(Unreadable::Twin) }
}

/// Text that cannot be decoded is kept as its bytes, and so has no twin.
fn has_usual_codes(charset: &Charset, stored: &[u8]) -> bool {
    let Some(text) = charset.decode(stored) else { return true };
    charset.encode(&text).as_deref() == Some(stored)
}

/// Whether no earlier label is the same as this one.
fn is_first(labels: &[Label], index: usize) -> bool {
    labels.get(index).is_none_or(|label| !labels[..index].contains(label))
}
