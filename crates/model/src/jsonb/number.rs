//! Postgres's `numeric`: a sign, a weight, a display scale, and digits in base 10,000.
//!
//! After the four bytes of a datum's length comes a header in one of two forms, and then the digits, all as 16-bit
//! words. The short form packs the sign, six bits of scale and seven bits of weight into one word. The long form has
//! one word for the sign and the scale, and another for the weight.

use std::borrow::Cow;
use std::fmt;

use super::format::Kind;

const SHORT: u16 = 0x8000;
const SHORT_NEGATIVE: u16 = 0x2000;
const LONG_NEGATIVE: u16 = 0x4000;
const MAX_SCALE: u16 = 0x3FFF;
/// This is beyond what a double can need.
const MAX_EXPONENT: i32 = 1000;
/// These are the values of the four decimal places in one digit.
const PLACE_VALUES: [u16; 4] = [1000, 100, 10, 1];

pub fn write_integer(negative: bool, magnitude: u64, out: &mut Vec<u8>) -> Kind {
    write_groups(negative, magnitude, 0, out)
}

/// Appends `scaled` divided by ten to the power of `scale`. Returns `None` if it has too many digits for that scale.
pub fn write_scaled(scaled: i64, scale: u16, out: &mut Vec<u8>) -> Option<Kind> {
    let padding = (4 - u32::from(scale) % 4) % 4;
    let magnitude = scaled.unsigned_abs().checked_mul(10_u64.pow(padding))?;
    Some(write_groups(scaled < 0, magnitude, scale, out))
}

/// The magnitude's last digits in base 10,000 are the fraction: as many as the scale needs.
fn write_groups(negative: bool, mut magnitude: u64, scale: u16, out: &mut Vec<u8>) -> Kind {
    let mut digits = [0; 5];
    let mut first = digits.len();
    while magnitude > 0 {
        first -= 1;
        digits[first] = (magnitude % 10_000) as u16;
        magnitude /= 10_000;
    }
    let weight = (digits.len() - first) as i32 - 1 - i32::from(scale.div_ceil(4));
    write(negative, weight, scale, &digits[first..], out)
}

/// Appends the number whose ASCII `digits` are to be divided by ten to the power of `scale`, which may be negative.
pub fn write_decimal(negative: bool, digits: &[u8], scale: i32, out: &mut Vec<u8>) -> Kind {
    let whole = digits.len() as i32 - scale;
    let weight = (whole - 1).div_euclid(4);
    let padding = ((weight + 1) * 4 - whole) as usize;
    let count = (padding + digits.len()).div_ceil(4);
    // Any `DECIMAL` fits on the stack.
    let mut stack = [0; 24];
    let mut heap = Vec::new();
    let groups = stack.get_mut(..count).unwrap_or_else(|| {
        heap.resize(count, 0);
        &mut heap
    });
    for (at, digit) in (padding..).zip(digits) {
        groups[at / 4] += u16::from(digit & 15) * PLACE_VALUES[at % 4];
    }
    write(negative, weight, scale.clamp(0, MAX_SCALE.into()) as u16, groups, out)
}

/// Reads `-1.50` or `1e300`, and keeps the scale as Postgres does. Returns `None` for anything else.
pub fn write_number(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(write_integer(integer < 0, integer.unsigned_abs(), out));
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent = exponent.parse::<i32>().ok().filter(|exponent| (-MAX_EXPONENT..=MAX_EXPONENT).contains(exponent))?;
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = if fraction.is_empty() {
        Cow::Borrowed(whole.as_bytes())
    } else {
        Cow::Owned([whole.as_bytes(), fraction.as_bytes()].concat())
    };
    if !(1..10_000).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    Some(write_decimal(mantissa.starts_with('-'), &digits, fraction.len() as i32 - exponent, out))
}

fn write(mut negative: bool, mut weight: i32, scale: u16, mut digits: &[u16], out: &mut Vec<u8>) -> Kind {
    while let [0, rest @ ..] = digits {
        digits = rest;
        weight -= 1;
    }
    while let [rest @ .., 0] = digits {
        digits = rest;
    }
    if digits.is_empty() {
        negative = false;
        weight = 0;
    }
    let is_short = scale < 64 && (-64..64).contains(&weight);
    let header_size = if is_short { 6 } else { 8 };
    let size = (header_size + 2 * digits.len()) as u32;
    // Postgres keeps two flag bits in the first byte of a datum's length.
    let length_word = if cfg!(target_endian = "little") { size << 2 } else { size };
    out.extend_from_slice(&length_word.to_ne_bytes());
    if is_short {
        let sign = if negative { SHORT_NEGATIVE } else { 0 };
        out.extend_from_slice(&(SHORT | sign | scale << 7 | (weight as u16 & 0x7F)).to_ne_bytes());
    } else {
        let sign = if negative { LONG_NEGATIVE } else { 0 };
        out.extend_from_slice(&(sign | scale).to_ne_bytes());
        out.extend_from_slice(&(weight as i16).to_ne_bytes());
    }
    for digit in digits {
        out.extend_from_slice(&digit.to_ne_bytes());
    }
    Kind::Number
}

#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub negative: bool,
    /// The first digit counts this power of 10,000.
    pub weight: i32,
    /// The number is shown with so many decimals.
    pub scale: u16,
    digits: &'a [[u8; 2]],
}

impl<'a> Number<'a> {
    pub(super) fn read(datum: &'a [u8]) -> Option<Self> {
        let (words, _) = datum.get(4..)?.as_chunks::<2>();
        let (header, words) = words.split_first()?;
        let header = u16::from_ne_bytes(*header);
        if header & SHORT != 0 {
            // The shifts extend the sign of the seven low bits.
            let weight = i32::from(((header << 9) as i16) >> 9);
            return Some(Self {
                negative: header & SHORT_NEGATIVE != 0,
                weight,
                scale: (header >> 7) & 63,
                digits: words,
            });
        }
        let (weight, digits) = words.split_first()?;
        let weight = i16::from_ne_bytes(*weight).into();
        Some(Self { negative: header & LONG_NEGATIVE != 0, weight, scale: header & MAX_SCALE, digits })
    }

    /// Returns the digits, with no zero at either end. Zero itself has none.
    pub fn digits(self) -> impl ExactSizeIterator<Item = u16> + 'a {
        self.digits.iter().map(|digit| u16::from_ne_bytes(*digit))
    }

    /// Returns `None` if the number has a fraction or does not fit.
    pub fn to_i64(self) -> Option<i64> {
        let zeros = u32::try_from(self.weight + 1 - self.digits.len() as i32).ok()?;
        // Sixteen decimal places cannot overflow.
        if self.weight < 4 {
            let magnitude = self.digits().fold(0, |sum, digit| sum * 10_000 + i64::from(digit)) * 10_000_i64.pow(zeros);
            return Some(if self.negative { -magnitude } else { magnitude });
        }
        let digits = self.digits().try_fold(0_i128, |sum, digit| sum.checked_mul(10_000)?.checked_add(digit.into()))?;
        let magnitude = digits.checked_mul(10_000_i128.checked_pow(zeros)?)?;
        (if self.negative { -magnitude } else { magnitude }).try_into().ok()
    }

    /// Returns the number without its decimal point, as [`write_scaled`] takes it, or `None` if that does not fit.
    pub fn to_scaled(self) -> Option<i64> {
        let digits = self.digits().try_fold(0_i64, |sum, digit| sum.checked_mul(10_000)?.checked_add(digit.into()))?;
        let exponent = 4 * (self.weight + 1 - self.digits.len() as i32) + i32::from(self.scale);
        let power = 10_i64.checked_pow(exponent.unsigned_abs())?;
        let magnitude = if exponent < 0 { digits / power } else { digits.checked_mul(power)? };
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// Appends the same number, shown with `scale` decimals.
    pub fn write_with_scale(self, scale: u16, out: &mut Vec<u8>) -> Kind {
        write(self.negative, self.weight, scale, &self.digits().collect::<Vec<_>>(), out)
    }

    fn digit_of_weight(self, weight: i32) -> u16 {
        let index = usize::try_from(self.weight - weight).ok();
        index.and_then(|index| self.digits.get(index)).map_or(0, |digit| u16::from_ne_bytes(*digit))
    }
}

impl fmt::Display for Number<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        let top = self.weight.max(0);
        write!(f, "{sign}{}", self.digit_of_weight(top))?;
        for weight in (0..top).rev() {
            write!(f, "{:04}", self.digit_of_weight(weight))?;
        }
        if self.scale > 0 {
            f.write_str(".")?;
        }
        for place in 0..usize::from(self.scale) {
            let digit = self.digit_of_weight(-1 - place as i32 / 4);
            write!(f, "{}", digit / PLACE_VALUES[place % 4] % 10)?;
        }
        Ok(())
    }
}
