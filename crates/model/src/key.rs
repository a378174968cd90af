//! The bytes under which a row's changes are stored: its key space, then the values of its key.
//!
//! They depend on the values alone, never on a column's width or character set, so a widened key stays the same key.
//! Numbers, dates and bytes sort as their values do, and no value's bytes are a prefix of another's.
//!
//! | Value | Bytes |
//! |---|---|
//! | NULL | `00` |
//! | zero | `80` |
//! | positive number | its weight, above `80`, then its digits in base 10,000 |
//! | negative number | the bytes of its magnitude, inverted |
//! | string | [`TEXT`], its UTF-8, `00` |
//! | anything else | [`DOCUMENT`], its JSON text, `00` |

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::change::Seq;
use super::jsonb::{Number, Value};
use super::schema::Type;

/// A longer key is cut here, and ends in a hash of the whole. A B-tree entry holds about 2,700 bytes.
pub const KEPT_BYTES: usize = 512;

const ZERO: u8 = 0x80;
/// Weights within this distance of zero fit in a number's first byte.
const NEAR_WEIGHT: i32 = 32;
/// This byte starts a text, which a NUL ends.
pub const TEXT: u8 = 0xFC;
/// This byte starts text that is kept as bytes, which sorts after all other.
pub const DOCUMENT: u8 = 0xFD;
const TERMINATOR: u8 = 0x00;

/// In the bytes of a key space, this bit says that another byte follows.
const CONTINUES: u8 = 0x80;

/// A key space starts every stored key. A table gets a new one when its old rows stop mattering: at a `TRUNCATE`, or
/// when its key is redefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeySpace(pub u32);

impl KeySpace {
    /// Appends the number in groups of seven bits, the highest first. Only the last byte has a clear top bit.
    pub fn write(self, out: &mut Vec<u8>) {
        let bits = u32::BITS - self.0.leading_zeros();
        for group in (1..bits.div_ceil(7)).rev() {
            out.push((self.0 >> (7 * group)) as u8 | CONTINUES);
        }
        out.push(self.0 as u8 & !CONTINUES);
    }

    pub fn prefix(self) -> Vec<u8> {
        let mut prefix = Vec::new();
        self.write(&mut prefix);
        prefix
    }

    /// Returns the bytes of the key space that a key starts with.
    pub fn prefix_of(key: &[u8]) -> &[u8] {
        key.split_inclusive(|byte| byte & CONTINUES == 0).next().unwrap_or_default()
    }

    /// Appends a whole key, or the prefix that all keys with these first values share.
    pub fn write_key<'a>(self, parts: impl Iterator<Item = (&'a Type, Value<'a>)>, out: &mut Vec<u8>) {
        let start = out.len();
        self.write(out);
        for (kind, value) in parts {
            write_value(kind, value, out);
        }
        if out.len() - start > KEPT_BYTES {
            let hash = xxh3_128(&out[start..]);
            out.truncate(start + KEPT_BYTES);
            out.extend_from_slice(&hash.to_be_bytes());
        }
    }

    /// A row of a table without a key is known by the `Seq` at which it first appeared.
    pub fn row_id(self, first: Seq) -> Vec<u8> {
        let leading_zero_bytes = first.0.leading_zeros() as usize / 8;
        let digits = &first.0.to_be_bytes()[leading_zero_bytes..];
        [&self.prefix(), &[digits.len() as u8][..], digits].concat()
    }
}

/// Returns the least bytes that sort after everything that starts with `prefix`. They are empty if there are none.
pub fn successor(prefix: &[u8]) -> Vec<u8> {
    let Some(last) = prefix.iter().rposition(|&byte| byte != 0xFF) else { return Vec::new() };
    let mut bytes = prefix[..=last].to_vec();
    bytes[last] += 1;
    bytes
}

/// Appends one value of a key.
pub fn write_value(kind: &Type, value: Value<'_>, out: &mut Vec<u8>) {
    let value = value.shown();
    if let Some(number) = value.as_number() {
        return write_number(number, out);
    }
    // No string of jsonb holds a NUL, so a NUL can end one.
    match value.as_str() {
        Some(text) => {
            out.push(TEXT);
            out.extend_from_slice(without_padding(kind, text).as_bytes());
        }
        None if value.is_null() => {}
        None => {
            out.push(DOCUMENT);
            out.extend_from_slice(value.to_json().as_bytes());
        }
    }
    out.push(TERMINATOR);
}

/// Drops the zeros that end a time's fraction, since their number depends on the column's width.
fn without_padding<'a>(kind: &Type, text: &'a str) -> &'a str {
    if !matches!(kind, Type::Time { .. } | Type::DateTime { .. } | Type::Timestamp { .. }) {
        return text;
    }
    let text = text.trim_end_matches('Z');
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Appends the weight, then each digit with a low bit that says whether more follow. A negative number is the mirror
/// image of its magnitude.
fn write_number(number: Number<'_>, out: &mut Vec<u8>) {
    let count = number.digits().len();
    if count == 0 {
        return out.push(ZERO);
    }
    let start = out.len();
    let near = number.weight.clamp(-NEAR_WEIGHT, NEAR_WEIGHT);
    out.push(ZERO + (NEAR_WEIGHT + 2 + near) as u8);
    if near.abs() == NEAR_WEIGHT {
        out.extend_from_slice(&((number.weight + 0x8000) as u16).to_be_bytes());
    }
    for (index, digit) in number.digits().enumerate() {
        let has_more = index + 1 < count;
        out.extend_from_slice(&(digit << 1 | u16::from(has_more)).to_be_bytes());
    }
    if number.negative {
        for byte in &mut out[start..] {
            *byte = !*byte;
        }
    }
}

/// A key's first 15 bytes, and then its length up to 16. Heads sort as their keys do, and compare much faster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHead(u128);

impl KeyHead {
    pub const AFTER_ALL: Self = Self(u128::MAX);
    const CUT_LENGTH: u8 = 16;

    #[inline]
    pub fn of(key: &[u8]) -> Self {
        // A copy of a varying length would take longer than all the rest.
        let eight_bytes = |bytes: &[u8]| match bytes.first_chunk() {
            Some(first) => u64::from_be_bytes(*first),
            None => {
                bytes.iter().enumerate().fold(0, |number, (place, &byte)| number | u64::from(byte) << (56 - 8 * place))
            }
        };
        let start = u128::from(eight_bytes(key)) << 64 | u128::from(eight_bytes(key.get(8..).unwrap_or_default()));
        Self(start & !0xFF | key.len().min(Self::CUT_LENGTH.into()) as u128)
    }

    /// Whether other keys may have the same head.
    #[inline]
    pub fn is_cut(self) -> bool {
        self.0 as u8 == Self::CUT_LENGTH
    }

    /// Gives the order of two keys. `of_whole_keys` is called only if their heads do not tell it.
    #[inline]
    pub fn order(self, other: Self, of_whole_keys: impl FnOnce() -> Ordering) -> Ordering {
        if self == other && self.is_cut() { of_whole_keys() } else { self.cmp(&other) }
    }

    /// The first 12 bytes, with a tag in place of the rest. Of two such numbers that differ before their tags, the
    /// lesser is of the lesser key.
    #[inline]
    pub fn with_tag(self, tag: u32) -> u128 {
        self.0 >> u32::BITS << u32::BITS | u128::from(tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonb::write_json;

    #[test]
    fn heads_sort_as_their_keys_do_unless_both_are_cut() {
        let mut keys = Vec::new();
        for length in 0..20 {
            for (filling, last) in [(0, 0), (0, 1), (7, 0), (7, 7), (0xFF, 0xFF)] {
                keys.push(vec![filling; length]);
                keys.push([vec![filling; length], vec![last]].concat());
            }
        }
        for key in &keys {
            let head = KeyHead::of(key);
            assert!(head < KeyHead::AFTER_ALL);
            for other in &keys {
                assert_eq!(head.order(KeyHead::of(other), || key.cmp(other)), key.cmp(other), "{key:?} and {other:?}");
                assert!(head.with_tag(u32::MAX) >= KeyHead::of(other).with_tag(0) || key < other);
            }
        }
    }

    fn key(kind: &Type, json: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mut key = Vec::new();
        let value = Value { kind: write_json(json, &mut bytes).unwrap(), bytes: &bytes };
        KeySpace(300).write_key([(kind, value)].into_iter(), &mut key);
        key
    }

    #[test]
    fn numbers_sort_by_value_and_none_is_a_prefix_of_another() {
        let mut dice = fastrand::Rng::with_seed(1);
        let random =
            |_| (dice.i32(-20_000..20_000) as f64) * 10_f64.powi(dice.choice([-200, -3, 0, 0, 4, 200]).unwrap());
        let mut numbers: Vec<f64> = (0..3000).map(random).chain([0.0]).collect();
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        for pair in numbers.windows(2) {
            let [low, high] = [pair[0], pair[1]].map(|number| key(&Type::Double, &format!("{number:e}")));
            assert!(low < high && !high.starts_with(&low), "{pair:?}");
        }
    }

    #[test]
    fn a_key_does_not_depend_on_its_declared_width() {
        assert_eq!(key(&Type::Double, "7"), key(&Type::Double, "7.000"));
        let time = Type::Timestamp { digits: 3 };
        assert_eq!(key(&time, r#""2026-01-01T00:00:10Z""#), key(&time, r#""2026-01-01T00:00:10.000Z""#));
        assert!(key(&time, r#""2026-01-01T00:00:10Z""#) < key(&time, r#""2026-01-01T00:00:10.001Z""#));
    }

    #[test]
    fn long_keys_that_differ_at_the_end_stay_apart_and_fit_an_index() {
        let [a, b] = ["a", "b"].map(|end| key(&Type::Json, &format!("\"{}{end}\"", "x".repeat(50_000))));
        assert!(a != b && a.len() == KEPT_BYTES + 16);
    }
}
