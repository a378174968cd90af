//! A stored value as a Postgres type. What the type cannot hold is NULL, with one warning; nothing is rounded in silence.

use std::borrow::Cow;

use chrono::{Datelike, NaiveDate, NaiveDateTime};
use model::charset::Charset;
use model::error::{Error, ErrorCode};
use model::jsonb::{Kind, Number, Value, write_json, write_number};
use model::key::write_value;
use model::position::Time;
use model::schema::Type;
use model::value::{BYTES_TAG, JSON_TAG, write_float};
use pgrx::pg_sys::{self, Oid};

use crate::fault::Reportable;
use crate::ffi::datum::{Cell, parse};

/// From 0001-01-01, as chrono counts, to 2000-01-01, as Postgres does.
pub const DAYS_TO_2000: i32 = 730_120;

/// The type that `IMPORT FOREIGN SCHEMA` gives a column.
pub fn type_name(kind: &Type) -> String {
    let integer = |bits: u8| match bits {
        0..16 => "smallint",
        16..32 => "integer",
        32..64 => "bigint",
        _ => "numeric(20)",
    };
    String::from(match *kind {
        Type::Integer { bytes, unsigned } => integer(8 * bytes - u8::from(!unsigned)),
        Type::Bit { bits } => integer(bits),
        Type::Year => "smallint",
        Type::Decimal { precision, scale } => return format!("numeric({precision},{scale})"),
        Type::Float => "real",
        Type::Double => "double precision",
        Type::Date => "date",
        Type::Time { .. } => "interval",
        Type::DateTime { .. } => "timestamp",
        Type::Timestamp { .. } => "timestamptz",
        Type::Char { .. } | Type::VarChar { .. } | Type::Text { .. } | Type::Enum { .. } | Type::Set { .. } => "text",
        Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry => "bytea",
        Type::Json => "jsonb",
        Type::Vector => "real[]",
        Type::Uuid => "uuid",
        Type::Inet4 | Type::Inet6 => "inet",
    })
}

pub struct Converter {
    column: String,
    from: Type,
    to: Oid,
    typmod: i32,
    warned: bool,
}

impl Converter {
    /// `column` is how a warning names it.
    pub fn new(column: String, from: Type, (to, typmod): (Oid, i32)) -> Self {
        Self { column, from, to, typmod, warned: false }
    }

    pub fn target(&self) -> (Oid, i32) {
        (self.to, self.typmod)
    }

    pub fn convert<'a>(&mut self, value: Value<'a>) -> Cell<'a> {
        if value.is_null() || (value.is_redacted() && self.to != pg_sys::JSONBOID) {
            return Cell::Null;
        }
        self.exactly(value).unwrap_or_else(|| {
            self.warn();
            Cell::Null
        })
    }

    fn warn(&mut self) {
        if !std::mem::replace(&mut self.warned, true) {
            let hint = "If MySQL has widened the column, import the table again. mysql_cdc.as_of() gives the value \
                        unaltered, as does a foreign table's column of jsonb or text.";
            let message = format!("column {} has a value that its type cannot hold", self.column);
            Error::new(
                ErrorCode::BadArgument,
                message,
                "It reads as NULL, or in text with U+FFFD for a character.",
                hint,
            )
            .warn();
        }
    }

    fn exactly<'a>(&mut self, value: Value<'a>) -> Option<Cell<'a>> {
        let is_json = self.from == Type::Json;
        let temporal =
            value.as_str().filter(|_| matches!(self.from, Type::Date | Type::DateTime { .. } | Type::Timestamp { .. }));
        let zero = temporal.is_some_and(|text| !text.bytes().any(|byte| (b'1'..=b'9').contains(&byte)));
        Some(match (self.to, value.as_number(), temporal) {
            (pg_sys::INT2OID, Some(number), _) => Cell::Int(i16::try_from(number.to_i64()?).ok()?.into()),
            (pg_sys::INT4OID, Some(number), _) => Cell::Int(number.to_i64()?.try_into().ok()?),
            (pg_sys::INT8OID, Some(number), _) => Cell::BigInt(number.to_i64()?),
            (pg_sys::NUMERICOID, Some(number), _) => self.numeric(number, value)?,
            (pg_sys::DATEOID, _, Some(_)) if zero => Cell::Int(i32::MIN),
            (pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID, _, Some(_)) if zero => Cell::BigInt(i64::MIN),
            _ if self.would_round(value) => return None,
            (pg_sys::DATEOID, _, Some(text)) => Cell::Int(date(text)?.num_days_from_ce() - DAYS_TO_2000),
            (pg_sys::TIMESTAMPOID, _, Some(text)) if self.typmod < 0 => Cell::Time(time(text)?),
            (pg_sys::TIMESTAMPTZOID, _, Some(text)) if self.typmod < 0 && text.ends_with('Z') => {
                Cell::Time(time(text)?)
            }
            (pg_sys::BYTEAOID, ..) if self.from.charset().is_some() => {
                Cell::Bytes(stored_bytes(value).map_or(value.bytes.into(), Cow::from))
            }
            (pg_sys::BYTEAOID, ..) if !is_json && value.bytes.starts_with(b"\\x") => {
                Cell::bytes(hex::decode(&value.bytes[2..]).ok()?)
            }
            (pg_sys::JSONBOID, ..) => {
                let (mut parsed, mut document) = (Vec::new(), Vec::new());
                let value = match value.escaped(JSON_TAG).filter(|_| is_json) {
                    Some(text) => Value { kind: write_json(&self.without_nul(text), &mut parsed)?, bytes: &parsed },
                    None => value,
                };
                value.write_document(&mut document).ok()?;
                Cell::bytes(document)
            }
            (pg_sys::TEXTOID, ..) => Cell::Text(self.text(value)),
            (pg_sys::FLOAT4ARRAYOID | pg_sys::FLOAT8ARRAYOID, ..) => {
                parse(self.to, -1, &value.to_json().replace('[', "{").replace(']', "}"))?
            }
            _ => parse(self.to, self.typmod, &self.text(value))?,
        })
    }

    /// Whether Postgres would take the value, and drop a part of it without a word. That happens once MySQL has widened
    /// or converted a column that was imported before.
    fn would_round(&self, value: Value<'_>) -> bool {
        let text = || value.as_str().map_or_else(|| value.to_json(), |text| text.trim().to_owned());
        let is_significant = |digits: &str| digits.bytes().any(|digit| (b'1'..=b'9').contains(&digit));
        let has_decimals_beyond = |digits: i32| {
            let text = text();
            let fraction = text
                .split_once('.')
                .map_or("", |(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or(""));
            is_significant(fraction.get(digits as usize..).unwrap_or(""))
        };
        match (self.to, &self.from) {
            (pg_sys::FLOAT4OID, Type::Float) | (pg_sys::FLOAT8OID, Type::Float | Type::Double) => false,
            (pg_sys::FLOAT4OID, _) => text().parse::<f32>().is_ok_and(|float| !is_same_number(float, &text())),
            (pg_sys::FLOAT8OID, _) => text().parse::<f64>().is_ok_and(|float| !is_same_number(float, &text())),
            (pg_sys::DATEOID, Type::Date) => false,
            (pg_sys::DATEOID, _) => text().get("0000-00-00".len()..).is_some_and(is_significant),
            (pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID | pg_sys::TIMEOID | pg_sys::INTERVALOID, _) => {
                // The low bits of the modifier are the digits of a second, and all are set if it names none.
                self.typmod >= 0 && has_decimals_beyond(self.typmod & 0xFFFF)
            }
            (pg_sys::NUMERICOID, _) => self.typmod >= 4 && has_decimals_beyond((self.typmod - 4) & 0x7FF),
            _ => false,
        }
    }

    fn numeric<'a>(&self, number: Number<'a>, value: Value<'a>) -> Option<Cell<'a>> {
        let declared = (self.typmod >= 4).then(|| ((self.typmod - 4) >> 16, (self.typmod - 4) & 0xFFFF));
        let first = number.digits().next().map_or(0, |digit| digit.ilog10() as i32 + 1 + 4 * number.weight);
        match declared {
            None => Some(Cell::bytes(&value.bytes[4..])),
            Some((precision, scale)) if scale == i32::from(number.scale) => {
                (first <= precision - scale).then(|| Cell::bytes(&value.bytes[4..]))
            }
            Some((_, scale)) => {
                let text = number.to_string();
                let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
                (decimals as i32 <= scale).then(|| parse(self.to, self.typmod, &text)).flatten()
            }
        }
    }

    fn text<'a>(&mut self, value: Value<'a>) -> Cow<'a, str> {
        if self.from == Type::Json {
            return value.escaped(JSON_TAG).map_or_else(|| value.to_json().into(), Cow::from);
        }
        match (value.kind, self.from.charset().zip(stored_bytes(value))) {
            (Kind::String, _) => String::from_utf8_lossy(value.bytes),
            (_, Some((charset, bytes))) => {
                let text = lossy(charset, &bytes);
                self.warn();
                text.into()
            }
            _ => value.to_json().into(),
        }
    }

    fn without_nul(&mut self, json: &str) -> String {
        let replaced = Vec::from_iter(json.split("\\\\").map(|part| part.replace("\\u0000", "\\ufffd"))).join("\\\\");
        if replaced != json {
            self.warn();
        }
        replaced
    }
}

/// Whether the float prints as the number that it was read from. A key's bytes depend on a number's value alone.
fn is_same_number(float: impl ryu::Float, text: &str) -> bool {
    let (mut printed, mut given) = (Vec::new(), Vec::new());
    let kinds = write_float(float, &mut printed).ok().zip(write_number(text, &mut given));
    kinds.is_some_and(|(printed_kind, given_kind)| {
        let [printed, given] = [(printed_kind, &printed), (given_kind, &given)].map(|(kind, bytes)| {
            let mut key = Vec::new();
            write_value(&Type::Double, Value { kind, bytes }, &mut key);
            key
        });
        printed == given
    })
}

fn stored_bytes(value: Value<'_>) -> Option<Vec<u8>> {
    hex::decode(value.escaped(BYTES_TAG)?.strip_prefix("\\x")?).ok()
}

fn lossy(charset: &Charset, mut bytes: &[u8]) -> String {
    let mut text = String::new();
    while !bytes.is_empty() {
        let (length, character) = (1..=4)
            .find_map(|length| Some((length, charset.decode(bytes.get(..length)?)?)))
            .unwrap_or((1, "\0".into()));
        text.push_str(&character);
        bytes = &bytes[length..];
    }
    text.replace('\0', "\u{FFFD}")
}

/// Postgres has no year 0.
fn date(text: &str) -> Option<NaiveDate> {
    let part = |range| text.get::<std::ops::Range<usize>>(range)?.parse::<u16>().ok();
    NaiveDate::from_ymd_opt(part(0..4).filter(|year| *year > 0)?.into(), part(5..7)?.into(), part(8..10)?.into())
}

fn time(text: &str) -> Option<Time> {
    let clock = text.get(11..).map_or(Ok(chrono::NaiveTime::MIN), |clock| clock.trim_end_matches('Z').parse()).ok()?;
    Some(Time(NaiveDateTime::new(date(text)?, clock).and_utc().timestamp_micros()))
}
