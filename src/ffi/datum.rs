//! Values on their way into Postgres, and out of it.

use std::borrow::Cow;
use std::ptr;

use model::position::Time;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, PgTryBuilder, varlena};

use super::{pg_string, rust_string};

/// Postgres counts from 2000.
const EPOCH: i64 = 946_684_800_000_000;

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Char(u8),
    Int(i32),
    BigInt(i64),
    Time(Time),
    Text(Cow<'a, str>),
    /// The content of a `bytea`, or the container of a `jsonb`.
    Bytes(Cow<'a, [u8]>),
    Texts(Vec<String>),
    Made(Made),
}

/// A value of any type, good until the current memory context is reset.
#[derive(Clone, Copy, Debug)]
pub struct Made(pub(super) Datum);

impl<'a> Cell<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn bytes(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self::Bytes(bytes.into())
    }

    pub fn optional<T>(value: Option<T>, cell: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Null, cell)
    }

    pub fn made(&self) -> Cell<'static> {
        Cell::optional(self.datum().map(Made), Cell::Made)
    }

    pub(super) fn by_value(&self) -> Option<Datum> {
        Some(match *self {
            Self::Made(Made(datum)) => datum,
            Self::Bool(value) => value.into(),
            Self::Char(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::BigInt(value) => value.into(),
            Self::Time(time) => time.0.saturating_sub(EPOCH).into(),
            _ => return None,
        })
    }

    /// What follows the length of a variable-length value. Text loses its NULs, which Postgres cannot hold.
    pub(super) fn content(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Text(text) if text.contains('\0') => Some(text.replace('\0', "\u{FFFD}").into_bytes().into()),
            Self::Text(text) => Some(text.as_bytes().into()),
            Self::Bytes(bytes) => Some(bytes.as_ref().into()),
            _ => None,
        }
    }

    /// In the current memory context.
    pub(super) fn datum(&self) -> Option<Datum> {
        match self {
            Self::Texts(texts) => Vec::from_iter(texts.iter().map(String::as_str)).into_datum(),
            _ => self.by_value().or_else(|| self.content().map(|content| varlena_datum(&content))),
        }
    }
}

fn header(content: &[u8]) -> [u8; 4] {
    let size = content.len() as u32 + 4;
    (if cfg!(target_endian = "little") { size << 2 } else { size }).to_ne_bytes()
}

pub(super) fn varlena_datum(content: &[u8]) -> Datum {
    // SAFETY: the allocation has room for header and content. `palloc` refuses a size that the header cannot hold.
    unsafe {
        let datum = pg_sys::palloc(content.len() + 4).cast::<u8>();
        ptr::copy_nonoverlapping(header(content).as_ptr(), datum, 4);
        ptr::copy_nonoverlapping(content.as_ptr(), datum.add(4), content.len());
        datum.into()
    }
}

/// Appends a variable-length datum to a buffer, aligned within it, and returns its offset.
pub(super) fn append_varlena(content: &[u8], buffer: &mut Vec<u8>) -> usize {
    let offset = buffer.len().next_multiple_of(4);
    buffer.resize(offset, 0);
    buffer.extend_from_slice(&header(content));
    buffer.extend_from_slice(content);
    offset
}

/// # Safety
/// `datum` points to a variable-length value that outlives `'a`.
pub(super) unsafe fn content_of<'a>(datum: Datum) -> Cow<'a, [u8]> {
    unsafe {
        let stored = datum.cast_mut_ptr::<pg_sys::varlena>();
        if varlena::varatt_is_4b_u(stored) || (varlena::varatt_is_1b(stored) && !varlena::varatt_is_1b_e(stored)) {
            return varlena::varlena_to_byte_slice(stored).into();
        }
        let whole = pg_sys::pg_detoast_datum(stored);
        let content = varlena::varlena_to_byte_slice(whole).to_vec();
        pg_sys::pfree(whole.cast());
        content.into()
    }
}

pub(super) fn time_of(datum: Datum) -> Time {
    Time((datum.value() as i64).saturating_add(EPOCH))
}

/// As the session shows a `timestamptz`.
pub fn show_time(time: Time) -> String {
    // SAFETY: the function takes any value, and returns a static buffer.
    unsafe { rust_string(pg_sys::timestamptz_to_str(time.0.saturating_sub(EPOCH))) }
}

/// What a type's input function makes of the text. `None` if it rejects it.
fn input(kind: Oid, typmod: i32, text: &str) -> Option<Datum> {
    let (mut function, mut parameter) = (Oid::INVALID, Oid::INVALID);
    // SAFETY: a base type's input function holds no resource, so its errors can be caught
    // without a subtransaction.
    unsafe {
        pg_sys::getTypeInputInfo(kind, &mut function, &mut parameter);
        let text = pg_string(text);
        let attempt = PgTryBuilder::new(|| Some(pg_sys::OidInputFunctionCall(function, text, parameter, typmod)));
        attempt.catch_others(|error| if is_data_exception(&error) { None } else { error.rethrow() }).execute()
    }
}

pub fn parse(kind: Oid, typmod: i32, text: &str) -> Option<Cell<'static>> {
    input(kind, typmod, text).map(|datum| Cell::Made(Made(datum)))
}

fn is_data_exception(error: &pg_sys::panic::CaughtError) -> bool {
    const CLASS: isize = 0xFFF;
    let data = pgrx::PgSqlErrorCode::ERRCODE_DATA_EXCEPTION as isize;
    matches!(error, pg_sys::panic::CaughtError::PostgresError(report) if report.sql_error_code() as isize & CLASS == data)
}

/// In the session's time zone and date style.
pub fn parse_time(text: &str) -> Option<Time> {
    input(pg_sys::TIMESTAMPTZOID, -1, text).map(time_of)
}

/// The time that lies the interval before the transaction's start, whatever its sign.
pub fn parse_ago(text: &str) -> Option<Time> {
    let interval = input(pg_sys::INTERVALOID, -1, text)?;
    // SAFETY: the datum is an interval, and both functions take a `timestamptz` and one.
    unsafe {
        let shift =
            if microseconds(interval) < 0 { pg_sys::timestamptz_pl_interval } else { pg_sys::timestamptz_mi_interval };
        let now = Datum::from(pg_sys::GetCurrentTransactionStartTimestamp());
        pgrx::direct_function_call_as_datum(shift, &[Some(now), Some(interval)]).map(time_of)
    }
}

/// `None` for a negative interval too.
pub fn parse_duration(text: &str) -> Option<std::time::Duration> {
    // SAFETY: the datum is an interval.
    let micros = unsafe { microseconds(input(pg_sys::INTERVALOID, -1, text)?) };
    Some(std::time::Duration::from_micros(micros.try_into().ok()?))
}

/// With months of 30 days.
///
/// # Safety
/// `datum` is an `interval`.
pub(super) unsafe fn microseconds(datum: Datum) -> i64 {
    let interval = unsafe { &*datum.cast_mut_ptr::<pg_sys::Interval>() };
    (i64::from(interval.month) * 30 + i64::from(interval.day))
        .saturating_mul(86_400_000_000)
        .saturating_add(interval.time)
}

pub fn now() -> Time {
    // SAFETY: reads the clock.
    time_of(unsafe { pg_sys::GetCurrentTimestamp() }.into())
}
