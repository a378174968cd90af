//! Values on their way into Postgres, and out of it.

use std::borrow::Cow;
use std::ptr;
use std::time::Duration;

use model::position::Time;
use model::value::without_annotations;
use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, PgTryBuilder, varlena};

use super::{pg_string, rust_string};

/// Postgres counts microseconds from 2000, and [`Time`] from 1970. This is the difference.
const EPOCH: i64 = 946_684_800_000_000;
const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
/// A value of variable length, a varlena, starts with a header of this size, which holds its length.
const HEADER_BYTES: usize = 4;

/// One value on its way into Postgres: a result, a parameter or a column of a row.
#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Null,
    Bool(bool),
    Char(u8),
    Int(i32),
    BigInt(i64),
    Double(f64),
    Time(Time),
    Text(Cow<'a, str>),
    /// These are the content of a `bytea`, or the container of a `jsonb`.
    Bytes(Cow<'a, [u8]>),
    Texts(Vec<String>),
    Made(Made),
}

/// A datum of any type that Postgres has made already. It is good until the current memory context is reset.
#[derive(Clone, Copy, Debug)]
pub struct Made(pub(super) Datum);

impl<'a> Cell<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub fn bytes(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self::Bytes(bytes.into())
    }

    /// Makes the `jsonb` of a row as users see it, which is without the annotations of its values.
    pub fn shown_row(row: Vec<u8>) -> Self {
        Self::Bytes(without_annotations(row.into()))
    }

    /// Makes a cell of the value, or NULL if there is none.
    pub fn optional<T>(value: Option<T>, cell: impl FnOnce(T) -> Self) -> Self {
        value.map_or(Self::Null, cell)
    }

    /// Copies the value into the current memory context, so that the cell borrows nothing.
    pub fn made(&self) -> Cell<'static> {
        Cell::optional(self.datum().map(Made), Cell::Made)
    }

    /// Returns the datum, if the cell needs no memory to become one.
    pub(super) fn by_value(&self) -> Option<Datum> {
        Some(match *self {
            Self::Made(Made(datum)) => datum,
            Self::Bool(value) => value.into(),
            Self::Char(value) => value.into(),
            Self::Int(value) => value.into(),
            Self::BigInt(value) => value.into(),
            Self::Double(value) => value.to_bits().into(),
            Self::Time(time) => time.0.saturating_sub(EPOCH).into(),
            _ => return None,
        })
    }

    /// Returns what follows the header of a variable-length value. Text loses its NULs, which Postgres cannot hold.
    pub(super) fn content(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Text(text) if text.contains('\0') => Some(text.replace('\0', "\u{FFFD}").into_bytes().into()),
            Self::Text(text) => Some(text.as_bytes().into()),
            Self::Bytes(bytes) => Some(bytes.as_ref().into()),
            _ => None,
        }
    }

    /// Makes the datum in the current memory context. Returns `None` for NULL.
    pub(super) fn datum(&self) -> Option<Datum> {
        if let Self::Texts(texts) = self {
            let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
            return texts.into_datum();
        }
        if let Some(datum) = self.by_value() {
            return Some(datum);
        }
        self.content().map(|content| varlena_datum(&content))
    }
}

/// Does what Postgres's `SET_VARSIZE` does. The size includes the header, and leaves two bits free for flags.
fn header(content: &[u8]) -> [u8; HEADER_BYTES] {
    let size = (content.len() + HEADER_BYTES) as u32;
    let word = if cfg!(target_endian = "little") { size << 2 } else { size };
    word.to_ne_bytes()
}

/// Makes a variable-length datum in the current memory context.
pub(super) fn varlena_datum(content: &[u8]) -> Datum {
    // SAFETY: the allocation has room for header and content. `palloc` refuses a size that the header cannot hold.
    unsafe {
        let datum = pg_sys::palloc(HEADER_BYTES + content.len()).cast::<u8>();
        ptr::copy_nonoverlapping(header(content).as_ptr(), datum, HEADER_BYTES);
        ptr::copy_nonoverlapping(content.as_ptr(), datum.add(HEADER_BYTES), content.len());
        datum.into()
    }
}

/// Appends a variable-length datum to a buffer, aligned within it, and returns its offset.
pub(super) fn append_varlena(content: &[u8], buffer: &mut Vec<u8>) -> usize {
    let offset = buffer.len().next_multiple_of(HEADER_BYTES);
    buffer.resize(offset, 0);
    buffer.extend_from_slice(&header(content));
    buffer.extend_from_slice(content);
    offset
}

/// Returns the content of a variable-length datum. It is copied only if it is compressed or stored out of line.
///
/// # Safety
/// `datum` points to a variable-length value that outlives `'a`.
pub(super) unsafe fn content_of<'a>(datum: Datum) -> Cow<'a, [u8]> {
    // SAFETY: the caller vouches for the datum. One that is not plain is detoasted into a new allocation, which is ours
    // to free.
    unsafe {
        let stored = datum.cast_mut_ptr::<pg_sys::varlena>();
        let is_plain =
            varlena::varatt_is_4b_u(stored) || (varlena::varatt_is_1b(stored) && !varlena::varatt_is_1b_e(stored));
        if is_plain {
            return varlena::varlena_to_byte_slice(stored).into();
        }
        let whole = pg_sys::pg_detoast_datum(stored);
        let content = varlena::varlena_to_byte_slice(whole).to_vec();
        pg_sys::pfree(whole.cast());
        content.into()
    }
}

/// Reads a `timestamp` or a `timestamptz`.
pub(super) fn time_of(datum: Datum) -> Time {
    Time((datum.value() as i64).saturating_add(EPOCH))
}

/// Returns the instant that a `timestamp` means in the session's time zone, or `None` if that is out of range.
pub fn instant_of_timestamp(local: Time) -> Option<Time> {
    let mut overflow = 0;
    // SAFETY: the function takes any value, and reports one that is out of range through its second argument.
    let instant = unsafe { pg_sys::timestamp2timestamptz_opt_overflow(local.0.saturating_sub(EPOCH), &mut overflow) };
    (overflow == 0).then(|| time_of(instant.into()))
}

/// Does the same for the start of a `date`.
pub fn instant_of_date(days_since_2000: i32) -> Option<Time> {
    let mut overflow = 0;
    // SAFETY: the function takes any value, and reports one that is out of range through its second argument.
    let instant = unsafe { pg_sys::date2timestamptz_opt_overflow(days_since_2000, &mut overflow) };
    (overflow == 0).then(|| time_of(instant.into()))
}

/// Writes the time as the session shows a `timestamptz`.
pub fn show_time(time: Time) -> String {
    // SAFETY: the function takes any value, and returns a static buffer.
    unsafe { rust_string(pg_sys::timestamptz_to_str(time.0.saturating_sub(EPOCH))) }
}

/// Returns what a type's input function makes of the text, or `None` if it rejects it. Only the error of
/// a plain type or an array of one is caught, since a domain within any other may run users' functions.
fn input(kind: Oid, typmod: i32, text: &str) -> Option<Datum> {
    let mut function = Oid::INVALID;
    let mut parameter = Oid::INVALID;
    // SAFETY: a base type's input function holds no resource, so its errors can be caught without a subtransaction.
    unsafe {
        pg_sys::getTypeInputInfo(kind, &mut function, &mut parameter);
        let element = pg_sys::get_element_type(kind);
        let class = pg_sys::get_typtype(if element == Oid::INVALID { kind } else { element }) as u8;
        let is_plain = matches!(class, pg_sys::TYPTYPE_BASE | pg_sys::TYPTYPE_ENUM);
        let text = pg_string(text);
        PgTryBuilder::new(|| Some(pg_sys::OidInputFunctionCall(function, text, parameter, typmod)))
            .catch_others(|error| if is_plain && is_data_exception(&error) { None } else { error.rethrow() })
            .execute()
    }
}

/// Says whether the error's SQLSTATE is of class 22, which is how an input function rejects a text.
fn is_data_exception(error: &CaughtError) -> bool {
    // The class is the first two characters, of six bits each.
    const CLASS_BITS: isize = 0xFFF;
    let CaughtError::PostgresError(report) = error else { return false };
    report.sql_error_code() as isize & CLASS_BITS == pgrx::PgSqlErrorCode::ERRCODE_DATA_EXCEPTION as isize
}

/// Parses the text as a value of the type. Returns `None` if the type rejects it.
pub fn parse(kind: Oid, typmod: i32, text: &str) -> Option<Cell<'static>> {
    input(kind, typmod, text).map(|datum| Cell::Made(Made(datum)))
}

/// Parses a time, in the session's time zone and date style.
pub fn parse_time(text: &str) -> Option<Time> {
    input(pg_sys::TIMESTAMPTZOID, -1, text).map(time_of)
}

/// Parses an interval, and returns the time that lies so long before the transaction's start, whatever its sign.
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

/// Parses an interval. Returns `None` for a negative one too.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let interval = input(pg_sys::INTERVALOID, -1, text)?;
    // SAFETY: the datum is an interval.
    let micros = unsafe { microseconds(interval) };
    u64::try_from(micros).ok().map(Duration::from_micros)
}

/// Returns the length of an interval. A month counts as 30 days.
///
/// # Safety
/// `datum` is an `interval`.
pub(super) unsafe fn microseconds(datum: Datum) -> i64 {
    // SAFETY: the datum of an interval points to this struct.
    let interval = unsafe { &*datum.cast_mut_ptr::<pg_sys::Interval>() };
    let days = i64::from(interval.month) * 30 + i64::from(interval.day);
    days.saturating_mul(MICROSECONDS_PER_DAY).saturating_add(interval.time)
}

pub fn now() -> Time {
    // SAFETY: this only reads the clock.
    time_of(unsafe { pg_sys::GetCurrentTimestamp() }.into())
}

/// Makes a value of a table's row type, in the current memory context. There must be a cell for each attribute.
pub fn row_of_type(row_type: Oid, cells: &[Cell<'_>]) -> Cell<'static> {
    let datums = Vec::from_iter(cells.iter().map(Cell::datum));
    let mut values = Vec::from_iter(datums.iter().map(|datum| datum.unwrap_or(Datum::null())));
    let mut nulls = Vec::from_iter(datums.iter().map(Option::is_none));
    // SAFETY: the descriptor is released when it is dropped, and the assertion makes sure that each column has a value.
    unsafe {
        let descriptor = pgrx::PgTupleDesc::from_pg(pg_sys::lookup_rowtype_tupdesc(row_type, -1));
        assert_eq!(descriptor.len(), cells.len());
        let row = pg_sys::heap_form_tuple(descriptor.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr());
        Cell::Made(Made(pg_sys::HeapTupleHeaderGetDatum((*row).t_data)))
    }
}
