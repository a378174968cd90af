//! Decides whether every value of a column is sure to come through a change of its definition.

use model::charset::Charset;
use model::schema::{Column, Label, Type};

use super::effect::RowEffect;
use super::types::{are_distinct, capacity};
use crate::dialect::{SqlDialect, mode};

/// `redefined` is whether the statement spells the column anew, and `strict` whether it would have failed on a value
/// that it could not keep.
pub fn effect(old: &Column, new: &Column, redefined: bool, dialect: SqlDialect, strict: bool) -> RowEffect {
    let same = old.kind == new.kind && old.declared == new.declared && old.collation == new.collation;
    // Two labels that are not known may be two different ones.
    let has_unknown_label =
        matches!(&old.kind, Type::Enum { labels, .. } | Type::Set { labels, .. } if labels.contains(&None));
    let is_unchanged = same && !(redefined && has_unknown_label);
    if !is_unchanged && !widens(old, new, dialect.has(mode::PAD_CHAR_TO_FULL_LENGTH), strict) {
        RowEffect::Rewritten("a column's type was narrowed or converted")
    } else if new.auto_increment && (!old.auto_increment || (old.nullable && !new.nullable)) {
        RowEffect::Doubtful("a column became AUTO_INCREMENT")
    } else if redefined && (old.generated || new.generated) {
        RowEffect::Doubtful("a generated column was redefined")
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

/// Whether the new type holds every value of the old one, and reads it alike.
pub fn widens(old: &Column, new: &Column, pads_chars: bool, strict: bool) -> bool {
    let keeps_sign = old.declared.contains(" unsigned") || !new.declared.contains(" unsigned");
    if old.kind.charset().zip(new.kind.charset()).is_some_and(|(from, to)| !keeps_characters(from, to)) {
        return false;
    }
    match (&old.kind, &new.kind) {
        (Type::Integer { bytes: from, unsigned: was_unsigned }, Type::Integer { bytes: to, unsigned }) => {
            if was_unsigned == unsigned {
                from <= to
            } else {
                *was_unsigned && from < to
            }
        }
        (Type::Integer { bytes, .. }, Type::Decimal { precision, scale }) => {
            keeps_sign && integer_digits(*bytes) + u32::from(*scale) <= u32::from(*precision)
        }
        (Type::Decimal { precision: from, scale: old_scale }, Type::Decimal { precision: to, scale }) => {
            keeps_sign && old_scale <= scale && from.saturating_sub(*old_scale) <= to.saturating_sub(*scale)
        }
        (Type::Bit { bits: from }, Type::Bit { bits: to })
        | (Type::Time { digits: from }, Type::Time { digits: to })
        | (Type::Blob { length_bytes: from }, Type::Blob { length_bytes: to }) => from <= to,
        (Type::DateTime { digits: from }, Type::DateTime { digits: to })
        | (Type::Timestamp { digits: from }, Type::Timestamp { digits: to }) => from <= to,
        (Type::VarBinary { length: from }, Type::VarBinary { length: to }) => from <= to,
        (Type::VarBinary { length }, Type::Blob { length_bytes }) => u64::from(*length) <= capacity(*length_bytes),
        (Type::Char { length: from, .. }, Type::Char { length: to, .. }) => from <= to,
        (Type::Char { .. }, _) if pads_chars => false,
        (Type::Char { length: from, .. } | Type::VarChar { length: from, .. }, Type::VarChar { length: to, .. }) => {
            from <= to
        }
        (Type::Char { length, .. } | Type::VarChar { length, .. }, Type::Text { length_bytes, charset }) => {
            fits(u64::from(*length), charset, *length_bytes)
        }
        (Type::Text { length_bytes: from, charset: old_charset }, Type::Text { length_bytes: to, charset }) => {
            if keeps_bytes(old_charset, charset) {
                from <= to
            } else {
                fits(capacity(*from), charset, *to)
            }
        }
        // Strict mode refuses labels that are equal under the collation, of which only the first would be kept.
        (Type::Enum { labels: from, .. }, Type::Enum { labels: to, .. })
        | (Type::Set { labels: from, .. }, Type::Set { labels: to, .. }) => {
            (strict || are_distinct(to)) && only_appends(from, to)
        }
        _ => false,
    }
}

/// Returns how many digits the greatest unsigned integer of so many bytes has.
fn integer_digits(bytes: u8) -> u32 {
    let bits = 8 * u32::from(bytes).clamp(1, 8);
    let greatest = u64::MAX >> (64 - bits);
    greatest.ilog10() + 1
}

/// Whether the old labels are all known, and keep their places.
fn only_appends(old: &[Label], new: &[Label]) -> bool {
    let Some(added) = new.strip_prefix(old) else { return false };
    // A new empty label would read like a zero that a key already holds.
    let adds_empty = added.iter().flatten().any(String::is_empty);
    !adds_empty && !old.contains(&None)
}

/// No value is longer than the 1 GiB of a packet, so a `LONGTEXT` holds them all.
fn fits(characters: u64, charset: &Charset, length_bytes: u8) -> bool {
    length_bytes == 4
        || charset.max_bytes().is_some_and(|width| characters * u64::from(width) <= capacity(length_bytes))
}
