//! Turns a value as a dump prints it into the value that was stored, where that can be known.

use std::borrow::Cow;

use model::charset::{Charset, Codec};
use model::jsonb::Kind;
use model::schema::{Column, Type};
use model::value::{Unreadable, write_selected};

/// With more decimals than this, the server's rounding of a `DOUBLE(m,d)` loses digits of its own.
const MAX_EXACT_DECIMALS: i32 = 15;

#[derive(Clone, Debug, PartialEq)]
pub enum DumpedValue<'a> {
    Null,
    /// This is a number, or quoted text in the dump's character set.
    Text(Cow<'a, [u8]>),
    /// These are the bytes that the column holds.
    Bytes(Cow<'a, [u8]>),
    /// The dump leaves the column out.
    Absent,
}

/// Why a value cannot be known. The text completes a sentence that starts with the column's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueLoss {
    #[error("is a FLOAT, of which a dump keeps only six digits")]
    Rounded,
    #[error("has a question mark that may stand for a character which the dump's character set lacks")]
    MaybeReplaced,
    #[error("is a TIMESTAMP, and the dump was made with --skip-tz-utc")]
    UnknownZone,
    #[error("is a YEAR(2), whose century a dump leaves out")]
    UnknownCentury,
    #[error("is left out of the dump, and cannot be computed from the others")]
    Absent,
    #[error("has a value that is not valid for its type or in the dump's character set")]
    Invalid,
}

impl From<Unreadable> for ValueLoss {
    fn from(_: Unreadable) -> Self {
        Self::Invalid
    }
}

/// How a dump prints its values.
#[derive(Clone, Copy)]
pub struct PrintSettings<'a> {
    pub charset: &'a Charset,
    pub prints_utc: bool,
    /// The user takes a rounded `FLOAT` and a question mark as they are printed.
    pub accepts_losses: bool,
}

/// A reader holds what all the values of one column have in common.
pub struct ValueReader {
    kind: Type,
    /// This is how the dump's text becomes the column's, if the two have different character sets.
    conversion: Option<TextConversion>,
    /// A `FLOAT(m,d)` or `DOUBLE(m,d)` is rounded to so many decimals when it is stored.
    decimals: Option<i32>,
    /// Every value that is not zero has this loss.
    loss: Option<ValueLoss>,
}

struct TextConversion {
    from: Option<Codec>,
    to: Option<Codec>,
    /// Whether a question mark may stand for something else.
    may_replace: bool,
}

impl ValueReader {
    pub fn new(column: &Column, settings: PrintSettings<'_>) -> Self {
        let decimals = declared_decimals(column).filter(|decimals| *decimals <= MAX_EXACT_DECIMALS);
        let is_rounded = decimals.is_none() && (column.kind == Type::Float || declared_decimals(column).is_some());
        let loss = match column.kind {
            _ if is_rounded && !settings.accepts_losses => Some(ValueLoss::Rounded),
            Type::Timestamp { .. } if !settings.prints_utc => Some(ValueLoss::UnknownZone),
            Type::Year if column.declared == "year(2)" => Some(ValueLoss::UnknownCentury),
            _ => None,
        };
        Self { kind: column.kind.clone(), conversion: TextConversion::of(column, settings), decimals, loss }
    }

    /// Appends the value as `jsonb`.
    pub fn write(&self, value: &DumpedValue<'_>, out: &mut Vec<u8>) -> Result<Kind, ValueLoss> {
        let Some(stored) = self.stored_bytes(value)? else { return Ok(Kind::Null) };
        if let Some(loss) = self.loss
            && (loss == ValueLoss::UnknownCentury || stored.iter().any(|byte| matches!(byte, b'1'..=b'9')))
        {
            return Err(loss);
        }
        let selected = match (&self.kind, self.decimals) {
            (Type::Bit { .. }, _) => bits_as_number(&stored).ok_or(ValueLoss::Invalid)?.into(),
            (_, Some(decimals)) => rounded_as_stored(&stored, decimals).ok_or(ValueLoss::Invalid)?.into(),
            _ => stored,
        };
        Ok(write_selected(&self.kind, &selected, out)?)
    }

    /// Returns the value in the column's own character set, or `None` for NULL.
    pub fn stored_bytes<'v>(&self, value: &'v DumpedValue<'_>) -> Result<Option<Cow<'v, [u8]>>, ValueLoss> {
        match (value, &self.conversion) {
            (DumpedValue::Null, _) => Ok(None),
            (DumpedValue::Absent, _) => Err(ValueLoss::Absent),
            (DumpedValue::Text(text), Some(conversion)) => conversion.apply(text).map(Some),
            (DumpedValue::Text(bytes) | DumpedValue::Bytes(bytes), _) => Ok(Some(Cow::Borrowed(bytes))),
        }
    }
}

impl TextConversion {
    fn of(column: &Column, settings: PrintSettings<'_>) -> Option<Self> {
        let of_json = Charset::named("utf8mb4");
        let own = if column.kind == Type::Json { &of_json } else { column.kind.charset()? };
        let printed = settings.charset;
        if own == printed || own.name() == "binary" || printed.name() == "binary" {
            return None;
        }
        let prints_all = match printed.name() {
            "utf8mb4" => own.defines_all_codes() || matches!(own.name(), "ucs2" | "utf16" | "utf16le" | "utf32"),
            "utf8mb3" => matches!(own.name(), "latin1" | "ucs2"),
            _ => false,
        };
        Some(Self { from: printed.codec(), to: own.codec(), may_replace: !prints_all && !settings.accepts_losses })
    }

    fn apply<'t>(&self, text: &'t [u8]) -> Result<Cow<'t, [u8]>, ValueLoss> {
        if self.may_replace && text.contains(&b'?') {
            return Err(ValueLoss::MaybeReplaced);
        }
        let (from, to) = self.from.zip(self.to).ok_or(ValueLoss::Invalid)?;
        if from.is_plain(text) && to.is_plain(text) {
            return Ok(Cow::Borrowed(text));
        }
        let decoded = from.decode(text).ok_or(ValueLoss::Invalid)?;
        Ok(Cow::Owned(to.encode(&decoded).ok_or(ValueLoss::Invalid)?.into_owned()))
    }
}

/// Returns the `d` of a `FLOAT(m,d)` or `DOUBLE(m,d)`.
fn declared_decimals(column: &Column) -> Option<i32> {
    if !matches!(column.kind, Type::Float | Type::Double) {
        return None;
    }
    let (_, decimals) = column.declared.split(['(', ')']).nth(1)?.split_once(',')?;
    decimals.parse().ok()
}

/// The server rounds the fraction by itself and adds it to the whole part. That sum is not always the nearest double to
/// the printed number: 1.14 is stored as 1.1400000000000001.
fn rounded_as_stored(printed: &[u8], decimals: i32) -> Option<Vec<u8>> {
    let number: f64 = str::from_utf8(printed).ok()?.parse().ok()?;
    let scale = 10_u64.checked_pow(decimals.try_into().ok()?)? as f64;
    let stored = number.floor() + ((number - number.floor()) * scale).round_ties_even() / scale;
    Some(format!("{stored:e}").into_bytes())
}

fn bits_as_number(bytes: &[u8]) -> Option<Vec<u8>> {
    let number = bytes.iter().try_fold(0_u64, |number, byte| Some(number.checked_mul(256)? + u64::from(*byte)))?;
    Some(number.to_string().into_bytes())
}
