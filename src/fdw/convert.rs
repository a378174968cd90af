//! Converts stored values to Postgres's types. A value that the type cannot hold reads as NULL, with one warning for its
//! column. Nothing is rounded in silence.
//!
//! The common pairs of types are converted directly. Any other goes as text through the input function of its type.

use std::borrow::Cow;
use std::str::FromStr;

use chrono::{Datelike, NaiveDateTime, NaiveTime};
use connector::postgres::values::{decode_lossy, has_nonzero_digit, json_without_nul, parse_date, stored_bytes};
use engine::query::values::ScannedValue;
use model::error::{Error, ErrorCode};
use model::jsonb::{Kind, Number, Value, write_integer, write_json, write_number};
use model::key::write_value;
use model::position::Time;
use model::schema::Type;
use model::value::{JSON_TAG, write_float};
use pgrx::pg_sys::{self, Oid};

use crate::fault::Reportable;
use crate::ffi::datum::{Cell, parse};

/// chrono counts days from 0001-01-01, and Postgres from 2000-01-01. This is the difference.
pub const DAYS_TO_2000: i32 = 730_120;

/// MySQL's zero dates read as `-infinity`, which Postgres holds as these values.
const DATE_MINUS_INFINITY: i32 = i32::MIN;
const TIMESTAMP_MINUS_INFINITY: i64 = i64::MIN;

/// A stored number is a whole `numeric`, which starts with a header of this size.
const NUMERIC_HEADER_BYTES: usize = 4;
/// Postgres adds this to the modifier of a `numeric(precision, scale)`. A lower modifier means that there are no limits.
const NUMERIC_TYPMOD_OFFSET: i32 = 4;

/// Converts the values of one column.
pub struct Converter {
    /// The warning calls the column by this name.
    column: String,
    from: Type,
    to: Oid,
    /// This is the modifier of the type `to`, or -1 if it has none.
    typmod: i32,
    has_warned: bool,
}

impl Converter {
    /// `column` is how a warning names the column.
    pub fn new(column: String, from: Type, (to, typmod): (Oid, i32)) -> Self {
        Self { column, from, to, typmod, has_warned: false }
    }

    /// A redacted value reads as NULL, except in a `jsonb`.
    pub fn convert<'a>(&mut self, value: Value<'a>) -> Cell<'a> {
        let value = value.shown();
        if value.is_null() || (value.is_redacted() && self.to != pg_sys::JSONBOID) {
            return Cell::Null;
        }
        self.exactly(value).unwrap_or_else(|| {
            self.warn_once();
            Cell::Null
        })
    }

    /// Does what [`Self::convert`] does, for a value that a scan may give as a plain integer.
    #[inline]
    pub fn convert_scanned<'a>(&mut self, value: ScannedValue<'a>) -> Cell<'a> {
        let integer = match value {
            ScannedValue::Other(value) => return self.convert(value),
            ScannedValue::Integer(integer) => integer,
        };
        match self.to {
            pg_sys::INT8OID => Cell::BigInt(integer),
            pg_sys::INT4OID if let Ok(small) = i32::try_from(integer) => Cell::Int(small),
            pg_sys::INT2OID if let Ok(small) = i16::try_from(integer) => Cell::Int(small.into()),
            _ => {
                let mut bytes = Vec::new();
                let kind = write_integer(integer < 0, integer.unsigned_abs(), &mut bytes);
                self.convert(Value { kind, bytes: &bytes }).made()
            }
        }
    }

    fn warn_once(&mut self) {
        if self.has_warned {
            return;
        }
        self.has_warned = true;
        Error::new(
            ErrorCode::BadArgument,
            format!("column {} has a value that its type cannot hold", self.column),
            "It reads as NULL, or in text with U+FFFD for a character.",
            "If MySQL has widened the column, import the table again. mysql_cdc.as_of() gives the value unaltered, as \
             does a foreign table's column of jsonb or text.",
        )
        .warn();
    }

    /// Returns `None` if the type cannot hold the value.
    fn exactly<'a>(&mut self, value: Value<'a>) -> Option<Cell<'a>> {
        if let Some(number) = value.as_number() {
            match self.to {
                pg_sys::INT2OID => return Some(Cell::Int(i16::try_from(number.to_i64()?).ok()?.into())),
                pg_sys::INT4OID => return Some(Cell::Int(number.to_i64()?.try_into().ok()?)),
                pg_sys::INT8OID => return Some(Cell::BigInt(number.to_i64()?)),
                pg_sys::NUMERICOID => return self.numeric(number, value),
                _ => {}
            }
        }
        if self.would_round(value) {
            return None;
        }
        if matches!(self.from, Type::Date | Type::DateTime { .. } | Type::Timestamp { .. })
            && let Some(text) = value.as_str()
        {
            let is_zero = !has_nonzero_digit(text);
            let has_typmod = self.typmod >= 0;
            match self.to {
                pg_sys::DATEOID if is_zero => return Some(Cell::Int(DATE_MINUS_INFINITY)),
                pg_sys::DATEOID => return Some(Cell::Int(parse_date(text)?.num_days_from_ce() - DAYS_TO_2000)),
                pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID if is_zero => {
                    return Some(Cell::BigInt(TIMESTAMP_MINUS_INFINITY));
                }
                pg_sys::TIMESTAMPOID if !has_typmod => return parse_time(text).map(Cell::Time),
                // A time without a zone is left to Postgres, which reads it in the session's.
                pg_sys::TIMESTAMPTZOID if !has_typmod && text.ends_with('Z') => {
                    return parse_time(text).map(Cell::Time);
                }
                _ => {}
            }
        }
        match self.to {
            pg_sys::BYTEAOID if self.from.charset().is_some() => {
                Some(Cell::Bytes(stored_bytes(value).map_or(value.bytes.into(), Cow::from)))
            }
            pg_sys::BYTEAOID if self.from != Type::Json && value.bytes.starts_with(b"\\x") => {
                hex::decode(&value.bytes[2..]).ok().map(Cell::bytes)
            }
            pg_sys::JSONBOID => self.jsonb(value).map(Cell::bytes),
            pg_sys::TEXTOID => Some(Cell::Text(self.text(value))),
            pg_sys::FLOAT4ARRAYOID | pg_sys::FLOAT8ARRAYOID => {
                parse(self.to, -1, &value.to_json().replace('[', "{").replace(']', "}"))
            }
            _ => parse(self.to, self.typmod, &self.text(value)),
        }
    }

    /// Says whether Postgres would take the value, and drop a part of it without a word. That happens once MySQL has
    /// widened or converted a column that was imported before.
    fn would_round(&self, value: Value<'_>) -> bool {
        let text = || value.as_str().map_or_else(|| value.to_json(), |text| text.trim().to_owned());
        match (self.to, &self.from) {
            (pg_sys::FLOAT4OID, Type::Float) | (pg_sys::FLOAT8OID, Type::Float | Type::Double) => false,
            (pg_sys::FLOAT4OID, _) => rounds_as_float::<f32>(&text()),
            (pg_sys::FLOAT8OID, _) => rounds_as_float::<f64>(&text()),
            (pg_sys::DATEOID, Type::Date) => false,
            (pg_sys::DATEOID, _) => text().get("0000-00-00".len()..).is_some_and(has_nonzero_digit),
            (pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID | pg_sys::TIMEOID | pg_sys::INTERVALOID, _) => {
                // The low bits of the modifier are the digits of a second, and all are set if it names none.
                self.typmod >= 0 && has_decimals_beyond(&text(), self.typmod & 0xFFFF)
            }
            (pg_sys::NUMERICOID, _) => {
                // The scale is in the low 11 bits.
                self.typmod >= NUMERIC_TYPMOD_OFFSET
                    && has_decimals_beyond(&text(), (self.typmod - NUMERIC_TYPMOD_OFFSET) & 0x7FF)
            }
            _ => false,
        }
    }

    /// Converts a number to a `numeric`. `number` is what `value` holds.
    fn numeric<'a>(&self, number: Number<'a>, value: Value<'a>) -> Option<Cell<'a>> {
        let unchanged = Cell::bytes(&value.bytes[NUMERIC_HEADER_BYTES..]);
        if self.typmod < NUMERIC_TYPMOD_OFFSET {
            return Some(unchanged);
        }
        let precision = (self.typmod - NUMERIC_TYPMOD_OFFSET) >> 16;
        let scale = (self.typmod - NUMERIC_TYPMOD_OFFSET) & 0xFFFF;
        if scale == i32::from(number.scale) {
            // Each digit of a `numeric` stands for four decimal ones.
            let whole_digits = number.digits().next().map_or(0, |first| first.ilog10() as i32 + 1 + 4 * number.weight);
            return (whole_digits <= precision - scale).then_some(unchanged);
        }
        let text = number.to_string();
        let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
        if decimals as i32 > scale {
            return None;
        }
        parse(self.to, self.typmod, &text)
    }

    /// Returns the container of a `jsonb`. A JSON document that had to be stored as its text is parsed.
    fn jsonb(&mut self, value: Value<'_>) -> Option<Vec<u8>> {
        let mut document = Vec::new();
        if self.from == Type::Json
            && let Some(text) = value.escaped(JSON_TAG)
        {
            let mut parsed = Vec::new();
            let kind = write_json(&self.without_nul(text), &mut parsed)?;
            Value { kind, bytes: &parsed }.write_document(&mut document).ok()?;
        } else {
            value.write_document(&mut document).ok()?;
        }
        Some(document)
    }

    fn text<'a>(&mut self, value: Value<'a>) -> Cow<'a, str> {
        if self.from == Type::Json {
            return value.escaped(JSON_TAG).map_or_else(|| value.to_json().into(), Cow::from);
        }
        if let Some(text) = value.as_str() {
            return text.into();
        }
        if let Some(charset) = self.from.charset()
            && let Some(bytes) = stored_bytes(value)
        {
            let text = decode_lossy(charset, &bytes);
            self.warn_once();
            return text.into();
        }
        value.to_json().into()
    }

    fn without_nul(&mut self, json: &str) -> String {
        let replaced = json_without_nul(json);
        if replaced != json {
            self.warn_once();
        }
        replaced
    }
}

/// Says whether a number or a time has a digit other than 0 after the first `kept` of its fraction.
fn has_decimals_beyond(text: &str, kept: i32) -> bool {
    let Some((_, after_point)) = text.split_once('.') else { return false };
    let fraction = after_point.bytes().take_while(u8::is_ascii_digit);
    fraction.skip(kept as usize).any(|digit| digit != b'0')
}

/// Says whether the text parses as a float of that type which then prints as another number.
fn rounds_as_float<F: ryu::Float + FromStr>(text: &str) -> bool {
    let Ok(float) = text.parse::<F>() else { return false };
    let mut printed = Vec::new();
    let mut given = Vec::new();
    let Ok(printed_kind) = write_float(float, &mut printed) else { return true };
    let Some(given_kind) = write_number(text, &mut given) else { return true };
    number_key(printed_kind, &printed) != number_key(given_kind, &given)
}

/// Returns a number as a key, whose bytes depend on its value alone and not on how it is written.
fn number_key(kind: Kind, bytes: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    write_value(&Type::Double, Value { kind, bytes }, &mut key);
    key
}

/// Parses a stored time as UTC. A date alone means its midnight.
fn parse_time(text: &str) -> Option<Time> {
    let clock = match text.get("0000-00-00T".len()..) {
        Some(clock) => clock.trim_end_matches('Z').parse().ok()?,
        None => NaiveTime::MIN,
    };
    let time = NaiveDateTime::new(parse_date(text)?, clock);
    Some(Time(time.and_utc().timestamp_micros()))
}
