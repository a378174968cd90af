//! Decides whether every value of a column is sure to come through a change of its definition.

use model::charset::Charset;
use model::schema::{Column, Type};

use super::RowEffect;
use super::types::capacity;
use crate::syntax::{Dialect, mode};

/// `redefined` is whether the statement spells the column anew, and `strict` whether it would have failed on a value
/// that it could not keep.
pub fn effect(old: &Column, new: &Column, redefined: bool, dialect: Dialect, strict: bool) -> RowEffect {
    let same = old.kind == new.kind && old.declared == new.declared && old.collation == new.collation;
    // Two labels that are not known may be two different ones.
    let unknown = matches!(&old.kind, Type::Enum { labels, .. } | Type::Set { labels, .. } if labels.contains(&None));
    let is_unchanged = same && !(redefined && unknown);
    if !is_unchanged && !widens(old, new, dialect, strict) {
        RowEffect::Rewritten("a column's type was narrowed or converted")
    } else if new.auto_increment && (!old.auto_increment || (old.nullable && !new.nullable)) {
        RowEffect::Doubtful("a column became AUTO_INCREMENT")
    } else if redefined && (old.generated || new.generated) {
        RowEffect::Doubtful("a generated column was defined anew")
    } else if old.nullable && !new.nullable && (!strict || matches!(new.kind, Type::Timestamp { .. })) {
        // A NULL in a `TIMESTAMP` becomes the present time, even in strict mode.
        RowEffect::Doubtful("a column became NOT NULL")
    } else if !strict && !same && matches!(old.kind, Type::DateTime { .. } | Type::Timestamp { .. }) {
        // A date that the session would not accept becomes zero.
        RowEffect::Doubtful("its dates were converted outside strict mode")
    } else if !strict && may_lose_codes(&old.kind, &new.kind) {
        RowEffect::Doubtful("its text was converted outside strict mode")
    } else {
        RowEffect::Kept
    }
}

/// A conversion turns a code that has no character into a question mark.
fn may_lose_codes(old: &Type, new: &Type) -> bool {
    old.charset().zip(new.charset()).is_some_and(|(from, to)| from != to && !from.defines_all_codes())
}

fn keeps_bytes(from: &Charset, to: &Charset) -> bool {
    from == to || (from.name(), to.name()) == ("utf8mb3", "utf8mb4")
}

fn keeps_characters(from: &Charset, to: &Charset) -> bool {
    from == to
        || (from.name() != "binary" && to.name() == "utf8mb4")
        || (from.name(), to.name()) == ("latin1", "utf8mb3")
}

fn widens(old: &Column, new: &Column, dialect: Dialect, strict: bool) -> bool {
    let keeps_sign = old.declared.contains(" unsigned") || !new.declared.contains(" unsigned");
    if old.kind.charset().zip(new.kind.charset()).is_some_and(|(from, to)| !keeps_characters(from, to)) {
        return false;
    }
    match (&old.kind, &new.kind) {
        (Type::Integer { bytes: from, unsigned: was }, Type::Integer { bytes: to, unsigned }) => {
            if was == unsigned {
                from <= to
            } else {
                *was && from < to
            }
        }
        (Type::Integer { bytes, .. }, Type::Decimal { precision, scale }) => {
            let digits = (u64::MAX >> (64 - 8 * u32::from(*bytes).clamp(1, 8))).ilog10() + 1;
            keeps_sign && digits + u32::from(*scale) <= u32::from(*precision)
        }
        (Type::Decimal { precision: from, scale: was }, Type::Decimal { precision: to, scale }) => {
            keeps_sign && was <= scale && from.saturating_sub(*was) <= to.saturating_sub(*scale)
        }
        (Type::Bit { bits: from }, Type::Bit { bits: to })
        | (Type::Time { digits: from }, Type::Time { digits: to })
        | (Type::Blob { length_bytes: from }, Type::Blob { length_bytes: to }) => from <= to,
        (Type::DateTime { digits: from }, Type::DateTime { digits: to })
        | (Type::Timestamp { digits: from }, Type::Timestamp { digits: to }) => from <= to,
        (Type::VarBinary { length: from }, Type::VarBinary { length: to }) => from <= to,
        (Type::VarBinary { length }, Type::Blob { length_bytes }) => u64::from(*length) <= capacity(*length_bytes),
        (Type::Char { length: from, .. }, Type::Char { length: to, .. }) => from <= to,
        (Type::Char { .. }, _) if dialect.has(mode::PAD_CHAR_TO_FULL_LENGTH) => false,
        (Type::Char { length: from, .. } | Type::VarChar { length: from, .. }, Type::VarChar { length: to, .. }) => {
            from <= to
        }
        (Type::Char { length, .. } | Type::VarChar { length, .. }, Type::Text { length_bytes, charset }) => {
            fits(u64::from(*length), charset, *length_bytes)
        }
        (Type::Text { length_bytes: from, charset: was }, Type::Text { length_bytes: to, charset }) => {
            if keeps_bytes(was, charset) { from <= to } else { fits(capacity(*from), charset, *to) }
        }
        // Strict mode refuses labels that are equal under the collation, of which only the first would be kept.
        (Type::Enum { labels: from, .. }, Type::Enum { labels: to, .. })
        | (Type::Set { labels: from, .. }, Type::Set { labels: to, .. }) => {
            // A new empty label would read like a zero that a key already holds.
            let appends = to.strip_prefix(&from[..]).is_some_and(|new| !new.iter().flatten().any(String::is_empty));
            (strict || distinct(to)) && appends && !from.contains(&None)
        }
        _ => false,
    }
}

/// No value is longer than the 1 GiB of a packet, so a `LONGTEXT` holds them all.
fn fits(characters: u64, charset: &Charset, length_bytes: u8) -> bool {
    length_bytes == 4
        || charset.max_bytes().is_some_and(|width| characters * u64::from(width) <= capacity(length_bytes))
}

/// Whether the labels are plain ASCII that differs by more than letter case.
fn distinct(labels: &[Option<String>]) -> bool {
    let plain = |label: &&String| label.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    let mut folded = Vec::from_iter(labels.iter().flatten().filter(plain).map(|label| label.to_ascii_lowercase()));
    folded.sort_unstable();
    folded.dedup();
    folded.len() == labels.len()
}
