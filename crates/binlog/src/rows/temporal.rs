//! Decodes dates and times, in each of the layouts that servers have had. No value is checked against the calendar,
//! because MySQL stores zero and invalid dates.

use chrono::{Datelike, Timelike};
use model::jsonb::Kind;

use crate::bytes::{big_endian, little_endian, little_endian_signed};

/// A fraction of a second has at most this many digits.
pub const MAX_DIGITS: u8 = 6;
const MICROS_PER_SECOND: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemporalShape {
    Time,
    DateTime,
    Timestamp,
}

/// The layout of a `TIME`, `DATETIME` or `TIMESTAMP` column.
#[derive(Clone, Copy, Debug)]
pub struct Temporal {
    pub shape: TemporalShape,
    /// The fraction has this many digits, at most [`MAX_DIGITS`].
    pub digits: u8,
    /// Whether the layout is from before MySQL 5.6.4. If it has a fraction, it is that of MariaDB 5.3.
    pub old: bool,
}

/// A value that is taken apart, ready to be written as text.
#[derive(Default)]
pub struct TemporalParts {
    negative: bool,
    date: DateParts,
    time: TimeParts,
    micros: u64,
}

#[derive(Clone, Copy, Default)]
struct DateParts {
    year: u64,
    month: u64,
    day: u64,
}

impl DateParts {
    /// Splits a count of days, in years of 13 months of 32 days. That leaves room for a zero month and a zero day.
    fn of_day_count(days: u64) -> Self {
        let months = days / 32;
        Self { year: months / 13, month: months % 13, day: days % 32 }
    }

    /// Splits a number whose decimal digits are `YYYYMMDD`.
    fn of_decimal(number: u64) -> Self {
        Self { year: number / 10_000, month: number / 100 % 100, day: number % 100 }
    }
}

#[derive(Clone, Copy, Default)]
struct TimeParts {
    hour: u64,
    minute: u64,
    second: u64,
}

impl TimeParts {
    /// Splits a number whose decimal digits are `HHMMSS`.
    fn of_decimal(number: u64) -> Self {
        Self { hour: number / 10_000, minute: number / 100 % 100, second: number % 100 }
    }
}

impl Temporal {
    /// Returns how many bytes a value takes.
    pub fn size(self) -> usize {
        // These are indexed by the digits of the fraction.
        const OLD_TIME_SIZES: [usize; 7] = [3, 4, 4, 5, 5, 5, 6];
        const OLD_DATETIME_SIZES: [usize; 7] = [8, 6, 6, 7, 7, 7, 8];
        debug_assert!(self.digits <= MAX_DIGITS);
        match (self.shape, self.old) {
            (TemporalShape::Timestamp, _) => 4 + self.fraction_bytes(),
            (TemporalShape::Time, false) => 3 + self.fraction_bytes(),
            (TemporalShape::DateTime, false) => 5 + self.fraction_bytes(),
            (TemporalShape::Time, true) => OLD_TIME_SIZES[usize::from(self.digits)],
            (TemporalShape::DateTime, true) => OLD_DATETIME_SIZES[usize::from(self.digits)],
        }
    }

    pub fn write(self, bytes: &[u8], out: &mut Vec<u8>) -> Option<Kind> {
        if bytes.len() != self.size() {
            return None;
        }
        let parts = match (self.old, self.digits) {
            (false, _) => self.read(bytes),
            (true, 0) => self.read_old(bytes),
            (true, _) => self.read_old_fractional(bytes),
        };
        parts?.write(self.shape, self.digits, out)
    }

    fn fraction_bytes(self) -> usize {
        usize::from(self.digits).div_ceil(2)
    }

    /// Reads the present layout. It is one big-endian number, whose lowest bytes are the fraction in pairs of digits.
    /// Except in a `TIMESTAMP`, it is offset by half its range.
    fn read(self, bytes: &[u8]) -> Option<TemporalParts> {
        /// This is the fraction's unit in microseconds, indexed by the bytes that the fraction takes.
        const FRACTION_UNITS: [u64; 4] = [0, 10_000, 100, 1];
        let stored = big_endian(bytes);
        let zero = if self.shape == TemporalShape::Timestamp { 0 } else { 1 << (8 * bytes.len() - 1) };
        let magnitude = stored.abs_diff(zero);
        let fraction_bits = 8 * self.fraction_bytes();
        let fraction = magnitude & ((1 << fraction_bits) - 1);
        let micros = fraction * FRACTION_UNITS[self.fraction_bytes()];
        let whole = magnitude >> fraction_bits;
        match self.shape {
            TemporalShape::Timestamp => TemporalParts::of_epoch(whole, micros),
            shape => Some(TemporalParts::of_bit_fields(shape, stored < zero, whole, micros)),
        }
    }

    /// Reads the old layout without a fraction. It is a little-endian number, whose decimal digits spell the value.
    fn read_old(self, bytes: &[u8]) -> Option<TemporalParts> {
        match self.shape {
            TemporalShape::Timestamp => TemporalParts::of_epoch(little_endian(bytes), 0),
            TemporalShape::DateTime => {
                let number = little_endian(bytes);
                let date = DateParts::of_decimal(number / 1_000_000);
                let time = TimeParts::of_decimal(number % 1_000_000);
                Some(TemporalParts { date, time, ..TemporalParts::default() })
            }
            TemporalShape::Time => {
                let number = little_endian_signed(bytes);
                let time = TimeParts::of_decimal(number.unsigned_abs());
                Some(TemporalParts { negative: number < 0, time, ..TemporalParts::default() })
            }
        }
    }

    /// Reads MariaDB's old layout with a fraction. It is a big-endian count of the last digit's unit.
    fn read_old_fractional(self, bytes: &[u8]) -> Option<TemporalParts> {
        let units_per_second = 10_u64.pow(self.digits.into());
        let micros_per_unit = MICROS_PER_SECOND / units_per_second;
        if self.shape == TemporalShape::Timestamp {
            let (seconds, fraction) = bytes.split_at_checked(4)?;
            return TemporalParts::of_epoch(big_endian(seconds), big_endian(fraction) * micros_per_unit);
        }
        let is_time = self.shape == TemporalShape::Time;
        let stored = big_endian(bytes);
        // A `TIME` is offset by 839 hours, which is just beyond its range.
        let zero = if is_time { 839 * 3600 * units_per_second } else { 0 };
        let magnitude = stored.abs_diff(zero);
        let seconds = magnitude / units_per_second;
        let hours = seconds / 3600;
        let days = if is_time { 0 } else { hours / 24 };
        let hour = if is_time { hours } else { hours % 24 };
        Some(TemporalParts {
            negative: stored < zero,
            date: DateParts::of_day_count(days),
            time: TimeParts { hour, minute: seconds / 60 % 60, second: seconds % 60 },
            micros: magnitude % units_per_second * micros_per_unit,
        })
    }
}

impl TemporalParts {
    /// Reads a `DATE`, which has five bits for the day, four for the month, and the rest for the year.
    pub fn of_date(bytes: &[u8]) -> Self {
        let number = little_endian(bytes);
        Self { date: DateParts { year: number >> 9, month: number >> 5 & 15, day: number & 31 }, ..Self::default() }
    }

    /// Reads the signed 64-bit form that JSON holds.
    pub fn of_packed(shape: TemporalShape, packed: i64) -> Self {
        let magnitude = packed.unsigned_abs();
        Self::of_bit_fields(shape, packed < 0, magnitude >> 24, magnitude & 0xFF_FFFF)
    }

    /// From its lowest bit up, `fields` has six bits for the second, six for the minute, five for the hour, and the
    /// rest for the date. In a `TIME`, the hour has all the rest.
    fn of_bit_fields(shape: TemporalShape, negative: bool, fields: u64, micros: u64) -> Self {
        let is_time = shape == TemporalShape::Time;
        let days = if is_time { 0 } else { fields >> 17 };
        let hour = if is_time { fields >> 12 } else { fields >> 12 & 31 };
        let time = TimeParts { hour, minute: fields >> 6 & 63, second: fields & 63 };
        Self { negative, date: DateParts::of_day_count(days), time, micros }
    }

    /// Converts a time since the Unix epoch to UTC. The epoch itself stands for the zero date.
    fn of_epoch(seconds: u64, micros: u64) -> Option<Self> {
        if seconds == 0 && micros == 0 {
            return Some(Self::default());
        }
        let at = chrono::DateTime::from_timestamp(seconds.try_into().ok()?, 0)?.naive_utc();
        let date = DateParts { year: at.year().unsigned_abs().into(), month: at.month().into(), day: at.day().into() };
        let time = TimeParts { hour: at.hour().into(), minute: at.minute().into(), second: at.second().into() };
        Some(Self { negative: false, date, time, micros })
    }

    fn write(&self, shape: TemporalShape, digits: u8, out: &mut Vec<u8>) -> Option<Kind> {
        if shape != TemporalShape::Time {
            self.write_date(out)?;
            out.push(b'T');
        }
        self.write_time(digits, out)?;
        if shape == TemporalShape::Timestamp {
            out.push(b'Z');
        }
        Some(Kind::String)
    }

    pub fn write_date(&self, out: &mut Vec<u8>) -> Option<Kind> {
        let DateParts { year, month, day } = self.date;
        let [y1, y2] = two_digits(year / 100)?;
        let [y3, y4] = two_digits(year % 100)?;
        let [m1, m2] = two_digits(month)?;
        let [d1, d2] = two_digits(day)?;
        out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
        (!self.negative).then_some(Kind::String)
    }

    pub fn write_time(&self, digits: u8, out: &mut Vec<u8>) -> Option<Kind> {
        let TimeParts { hour, minute, second } = self.time;
        if self.negative {
            out.push(b'-');
        }
        if hour >= 100 {
            out.extend_from_slice(itoa::Buffer::new().format(hour / 100).as_bytes());
        }
        let [h1, h2] = two_digits(hour % 100)?;
        let [m1, m2] = two_digits(minute)?;
        let [s1, s2] = two_digits(second)?;
        out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
        if digits > 0 {
            let fraction = [
                two_digits(self.micros / 10_000)?,
                two_digits(self.micros / 100 % 100)?,
                two_digits(self.micros % 100)?,
            ];
            out.push(b'.');
            out.extend_from_slice(fraction.as_flattened().get(..digits.into())?);
        }
        Some(Kind::String)
    }
}

/// Reads a `TIME` or a `DATETIME`, as the history has it, into the form that [`TemporalParts::of_packed`] takes.
pub fn pack(shape: TemporalShape, text: &str) -> Option<i64> {
    let (days, time) = match shape {
        TemporalShape::Time => (0, text.trim_start_matches('-')),
        _ => {
            let (date, time) = text.split_once('T')?;
            let [year, month, day] = three_fields(date, '-')?;
            ((year * 13 + month) << 5 | day, time)
        }
    };
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    let [hour, minute, second] = three_fields(whole, ':')?;
    let micros: i64 = format!("{fraction:0<6}").parse().ok()?;
    let magnitude = (days << 17 | hour << 12 | minute << 6 | second) << 24 | micros;
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

pub fn three_fields(text: &str, separator: char) -> Option<[i64; 3]> {
    let fields = text.split(separator).map(|field| field.parse::<u16>().ok().map(i64::from));
    fields.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Returns a number as two ASCII digits, or `None` if it needs more.
#[inline]
fn two_digits(number: u64) -> Option<[u8; 2]> {
    (number < 100).then(|| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8])
}
