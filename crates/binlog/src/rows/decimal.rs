//! Decodes MySQL's packed `DECIMAL`. It has big-endian groups of nine digits on both sides of the point, with the short
//! groups outermost. The top bit is set on a positive number, and a negative one has every bit inverted.

use model::jsonb::{Kind, write_decimal};

use crate::bytes::ByteReader;

/// A column has up to 65 digits, but a computed value inside JSON can fill all nine groups.
const MAX_DIGITS: usize = 81;
/// A group takes this many bytes, indexed by its number of digits.
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

/// Returns how many bytes a value takes.
pub fn size(precision: u8, scale: u8) -> usize {
    groups(precision, scale).map(|digits| GROUP_BYTES[digits]).sum()
}

pub fn write(precision: u8, scale: u8, bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let negative = bytes.first()? & 0x80 == 0;
    let invert = if negative { 0xFF } else { 0 };
    let mut reader = ByteReader::new(bytes);
    let mut sign_bit = 0x80;
    let mut digits = [0; MAX_DIGITS];
    let mut count = 0;
    for width in groups(precision, scale) {
        let mut group = 0_u32;
        for byte in reader.take(GROUP_BYTES[width]).ok()? {
            group = group << 8 | u32::from(byte ^ invert ^ sign_bit);
            // Only the very first byte holds the sign.
            sign_bit = 0;
        }
        for digit in digits.get_mut(count..count + width)?.iter_mut().rev() {
            *digit = b'0' + (group % 10) as u8;
            group /= 10;
        }
        if group != 0 {
            return None;
        }
        count += width;
    }
    if !reader.is_empty() || scale > precision {
        return None;
    }
    Some(write_decimal(negative, &digits[..count], scale.into(), out))
}

/// Appends a number, which is given as text, in the packed form. Returns `None` if it does not fit.
pub fn pack(precision: u8, scale: u8, text: &str, out: &mut Vec<u8>) -> Option<()> {
    let magnitude = text.trim_start_matches('-');
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let (before, after) = (usize::from(precision.checked_sub(scale)?), usize::from(scale));
    let digits = format!("{whole:0>before$}{fraction:0<after$}");
    if digits.len() != usize::from(precision) {
        return None;
    }
    let invert = if text.starts_with('-') { 0xFF } else { 0 };
    let start = out.len();
    let mut rest = digits.as_str();
    for width in groups(precision, scale).filter(|&width| width > 0) {
        let (group, later) = rest.split_at_checked(width)?;
        let bytes = group.parse::<u32>().ok()?.to_be_bytes();
        out.extend(bytes[4 - GROUP_BYTES[width]..].iter().map(|byte| byte ^ invert));
        rest = later;
    }
    *out.get_mut(start)? ^= 0x80;
    Some(())
}

/// Returns the number of digits in each group, from left to right.
fn groups(precision: u8, scale: u8) -> impl Iterator<Item = usize> {
    let whole = usize::from(precision.saturating_sub(scale));
    let scale = usize::from(scale);
    let full_groups = std::iter::repeat_n(9, whole / 9 + scale / 9);
    [whole % 9].into_iter().chain(full_groups).chain([scale % 9])
}
