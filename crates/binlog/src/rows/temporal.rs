//! Dates and times, in each of the layouts that servers have had. None is checked against the calendar, as MySQL
//! stores zero and invalid dates.

use chrono::{Datelike, Timelike};
use model::jsonb::Kind;

use super::cursor::{big_endian, little_endian, signed};

pub const MAX_DIGITS: u8 = 6;
const MICROS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Time,
    DateTime,
    Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub struct Temporal {
    pub shape: Shape,
    /// Of the fraction: at most [`MAX_DIGITS`].
    pub digits: u8,
    /// From before MySQL 5.6.4. With a fraction, that is MariaDB 5.3's layout.
    pub old: bool,
}

#[derive(Default)]
pub struct Parts {
    negative: bool,
    date: [u64; 3],
    time: [u64; 3],
    micros: u64,
}

impl Temporal {
    pub fn size(self) -> usize {
        match (self.shape, self.old) {
            (Shape::Timestamp, _) => 4 + self.fraction_bytes(),
            (Shape::Time, false) => 3 + self.fraction_bytes(),
            (Shape::DateTime, false) => 5 + self.fraction_bytes(),
            (Shape::Time, true) => [3, 4, 4, 5, 5, 5, 6][usize::from(self.digits)],
            (Shape::DateTime, true) => [8, 6, 6, 7, 7, 7, 8][usize::from(self.digits)],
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

    /// One big-endian number, offset by half its range, whose lowest bytes are the fraction in pairs of digits.
    fn read(self, bytes: &[u8]) -> Option<Parts> {
        let stored = big_endian(bytes);
        let zero = if self.shape == Shape::Timestamp { 0 } else { 1 << (8 * bytes.len() - 1) };
        let (magnitude, bits) = (stored.abs_diff(zero), 8 * self.fraction_bytes());
        let micros = (magnitude & ((1 << bits) - 1)) * [0, 10_000, 100, 1][self.fraction_bytes()];
        match self.shape {
            Shape::Timestamp => Parts::of_epoch(magnitude >> bits, micros),
            shape => Some(Parts::of_bit_fields(shape, stored < zero, magnitude >> bits, micros)),
        }
    }

    /// A little-endian number, whose decimal digits spell the value.
    fn read_old(self, bytes: &[u8]) -> Option<Parts> {
        let spelled = |number: u64| [number / 10_000, number / 100 % 100, number % 100];
        let number = little_endian(bytes);
        match self.shape {
            Shape::Timestamp => Parts::of_epoch(number, 0),
            Shape::DateTime => {
                Some(Parts { date: spelled(number / 1_000_000), time: spelled(number % 1_000_000), ..Parts::default() })
            }
            Shape::Time => Some(Parts {
                negative: signed(bytes) < 0,
                time: spelled(signed(bytes).unsigned_abs()),
                ..Parts::default()
            }),
        }
    }

    /// A big-endian count of the last digit's unit, in years of 13 months of 32 days.
    fn read_old_fractional(self, bytes: &[u8]) -> Option<Parts> {
        let per_second = 10_u64.pow(self.digits.into());
        let unit = MICROS / per_second;
        if self.shape == Shape::Timestamp {
            let (seconds, fraction) = bytes.split_at_checked(4)?;
            return Parts::of_epoch(big_endian(seconds), big_endian(fraction) * unit);
        }
        let stored = big_endian(bytes);
        let zero = if self.shape == Shape::Time { 839 * 3600 * per_second } else { 0 };
        let (seconds, micros) = (stored.abs_diff(zero) / per_second, stored.abs_diff(zero) % per_second * unit);
        let hours = seconds / 3600;
        let (days, hour) = if self.shape == Shape::Time { (0, hours) } else { (hours / 24, hours % 24) };
        let date = [days / 32 / 13, days / 32 % 13, days % 32];
        Some(Parts { negative: stored < zero, date, time: [hour, seconds / 60 % 60, seconds % 60], micros })
    }
}

impl Parts {
    pub fn of_date(bytes: &[u8]) -> Self {
        let number = little_endian(bytes);
        Self { date: [number >> 9, number >> 5 & 15, number & 31], ..Self::default() }
    }

    /// The signed 64-bit form that JSON holds.
    pub fn of_packed(shape: Shape, packed: i64) -> Self {
        let magnitude = packed.unsigned_abs();
        Self::of_bit_fields(shape, packed < 0, magnitude >> 24, magnitude & 0xFF_FFFF)
    }

    fn of_bit_fields(shape: Shape, negative: bool, fields: u64, micros: u64) -> Self {
        let (days, hour) = if shape == Shape::Time { (0, fields >> 12) } else { (fields >> 17, fields >> 12 & 31) };
        let date = [(days >> 5) / 13, (days >> 5) % 13, days & 31];
        Self { negative, date, time: [hour, fields >> 6 & 63, fields & 63], micros }
    }

    /// The epoch itself stands for the zero date.
    fn of_epoch(seconds: u64, micros: u64) -> Option<Self> {
        if (seconds, micros) == (0, 0) {
            return Some(Self::default());
        }
        let at = chrono::DateTime::from_timestamp(seconds.try_into().ok()?, 0)?.naive_utc();
        let date = [at.year().unsigned_abs(), at.month(), at.day()].map(u64::from);
        Some(Self { negative: false, date, time: [at.hour(), at.minute(), at.second()].map(u64::from), micros })
    }

    fn write(&self, shape: Shape, digits: u8, out: &mut Vec<u8>) -> Option<Kind> {
        if shape != Shape::Time {
            self.write_date(out)?;
            out.push(b'T');
        }
        self.write_time(digits, out)?;
        if shape == Shape::Timestamp {
            out.push(b'Z');
        }
        Some(Kind::String)
    }

    pub fn write_date(&self, out: &mut Vec<u8>) -> Option<Kind> {
        let [year, month, day] = self.date;
        let ([y1, y2], [y3, y4], [m1, m2], [d1, d2]) = (pair(year / 100)?, pair(year % 100)?, pair(month)?, pair(day)?);
        out.extend_from_slice(&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2]);
        (!self.negative).then_some(Kind::String)
    }

    pub fn write_time(&self, digits: u8, out: &mut Vec<u8>) -> Option<Kind> {
        let [hour, minute, second] = self.time;
        if self.negative {
            out.push(b'-');
        }
        if hour >= 100 {
            out.extend_from_slice(itoa::Buffer::new().format(hour / 100).as_bytes());
        }
        let ([h1, h2], [m1, m2], [s1, s2]) = (pair(hour % 100)?, pair(minute)?, pair(second)?);
        out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
        if digits > 0 {
            let fraction = [pair(self.micros / 10_000)?, pair(self.micros / 100 % 100)?, pair(self.micros % 100)?];
            out.push(b'.');
            out.extend_from_slice(fraction.as_flattened().get(..digits.into())?);
        }
        Some(Kind::String)
    }
}

#[inline]
fn pair(number: u64) -> Option<[u8; 2]> {
    (number < 100).then(|| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8])
}
