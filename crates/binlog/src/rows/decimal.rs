//! MySQL's packed `DECIMAL`: big-endian groups of nine digits on both sides of the point, with the short groups
//! outermost. The top bit is set on a positive number, and a negative one has every bit inverted.

use model::jsonb::{Kind, write_decimal};

use super::cursor::Cursor;

/// A column has up to 65, but a computed value inside JSON can fill all nine groups.
const MAX_DIGITS: usize = 81;
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub fn size(precision: u8, scale: u8) -> usize {
    groups(precision, scale).map(|digits| GROUP_BYTES[digits]).sum()
}

pub fn write(precision: u8, scale: u8, bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
    let negative = bytes.first()? & 0x80 == 0;
    let invert = if negative { 0xFF } else { 0 };
    let (mut cursor, mut sign) = (Cursor(bytes), 0x80);
    let (mut digits, mut count) = ([0; MAX_DIGITS], 0);
    for width in groups(precision, scale) {
        let next = |group: u32, byte: &u8| group << 8 | u32::from(byte ^ invert ^ std::mem::take(&mut sign));
        let mut group = cursor.take(GROUP_BYTES[width])?.iter().fold(0, next);
        for digit in digits.get_mut(count..count + width)?.iter_mut().rev() {
            *digit = b'0' + (group % 10) as u8;
            group /= 10;
        }
        if group != 0 {
            return None;
        }
        count += width;
    }
    (cursor.is_empty() && scale <= precision).then(|| write_decimal(negative, &digits[..count], scale.into(), out))
}

/// The number of digits in each group.
fn groups(precision: u8, scale: u8) -> impl Iterator<Item = usize> {
    let (whole, scale) = (usize::from(precision.saturating_sub(scale)), usize::from(scale));
    [whole % 9].into_iter().chain(std::iter::repeat_n(9, whole / 9 + scale / 9)).chain([scale % 9])
}
