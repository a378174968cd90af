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

/// Returns a number that is never lower for a later key. It settles most comparisons of a sort.
#[inline]
pub fn rank(key: &[u8]) -> u128 {
    // The number is the key's first 16 bytes. A copy of a varying length would take longer than all the rest.
    let eight_bytes = |bytes: &[u8]| match bytes.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => bytes.iter().enumerate().fold(0, |number, (place, &byte)| number | u64::from(byte) << (56 - 8 * place)),
    };
    u128::from(eight_bytes(key)) << 64 | u128::from(eight_bytes(key.get(8..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jsonb::write_json;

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
