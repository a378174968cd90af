//! Conditions on the key to ranges of stored keys.
//!
//! The ranges only have to include every row that passes, since Postgres checks all conditions again. A condition is
//! used only where Postgres's order of the values is certain to be that of their keys.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use model::jsonb::{Value, write_integer, write_number};
use model::key::{self, KEPT_BYTES, successor};
use model::layout::Layout;
use model::position::Time;
use model::schema::Type;
use pgrx::pg_sys::{self, Oid};

use super::convert::DAYS_TO_2000;
use crate::storage::keys::KeyRange;

/// Lists on several columns multiply. Beyond this, the later columns are left to Postgres.
const MAX_RANGES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    AtMost = 1,
    Equal = 3,
    AtLeast = 5,
}

/// A value that a column is compared with.
pub enum Operand {
    Integer(i64),
    /// The text of a `numeric`.
    Decimal(String),
    /// With whether its collation orders by bytes. It compares by bytes in any case.
    Text(String, bool),
    Bytes(Vec<u8>),
    Uuid(String),
    /// Days since 2000.
    Date(i32),
    Timestamp(Time),
    Instant(Time),
    Other,
}

/// Holds if the column stands in the relation to any operand. NULLs are left out.
pub struct Condition {
    pub slot: usize,
    /// The column's type in Postgres, or `Oid::INVALID` if that may alter its values.
    pub kind: Oid,
    pub relation: Relation,
    pub operands: Vec<Operand>,
}

fn encode(from: &Type, condition: &Condition, operand: &Operand) -> Option<Vec<u8>> {
    let is_number = matches!(from, Type::Integer { .. } | Type::Decimal { .. } | Type::Year | Type::Bit { .. })
        && matches!(condition.kind, pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::NUMERICOID);
    let day = |days: i32| {
        NaiveDate::from_num_days_from_ce_opt(days.checked_add(DAYS_TO_2000)?)
            .filter(|date| (1..=9999).contains(&date.year()))
    };
    let clock = |time: &Time| {
        DateTime::from_timestamp_micros(time.0)
            .map(|time| time.naive_utc())
            .filter(|time| (1..=9999).contains(&time.year()))
    };
    let iso = |time: NaiveDateTime| format!("{time:?}");
    let (mut number, mut out) = (Vec::new(), Vec::new());
    let text = match (operand, from, condition.kind) {
        (Operand::Integer(integer), ..) if is_number => {
            Err(write_integer(*integer < 0, integer.unsigned_abs(), &mut number))
        }
        (Operand::Decimal(decimal), ..) if is_number => Err(write_number(decimal, &mut number)?),
        // Text that is stored as bytes reads with U+FFFD.
        (Operand::Text(text, ordered), _, pg_sys::TEXTOID | pg_sys::VARCHAROID)
            if from.charset().is_some() && !text.contains('\u{FFFD}') =>
        {
            Ok((*ordered || condition.relation == Relation::Equal).then(|| text.clone())?)
        }
        (Operand::Bytes(bytes), Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. }, pg_sys::BYTEAOID) => {
            Ok(format!("\\x{}", hex::encode(bytes)))
        }
        (Operand::Uuid(uuid), Type::Uuid, pg_sys::UUIDOID) => Ok(uuid.clone()),
        (Operand::Date(days), Type::Date, pg_sys::DATEOID) => Ok(day(*days)?.to_string()),
        (Operand::Date(days), Type::DateTime { .. }, pg_sys::TIMESTAMPOID) => Ok(iso(day(*days)?.into())),
        (Operand::Timestamp(time), Type::DateTime { .. }, pg_sys::TIMESTAMPOID) => Ok(iso(clock(time)?)),
        (Operand::Instant(time), Type::Timestamp { .. }, pg_sys::TIMESTAMPTZOID) => Ok(iso(clock(time)?)),
        _ => return None,
    };
    let value = text.as_ref().map_or_else(|&kind| Value { kind, bytes: &number }, |text| Value::string(text));
    key::write_value(from, value, &mut out);
    Some(out)
}

/// In order, and apart. With them, how many of the key's columns they narrow.
pub fn ranges(layout: &Layout, conditions: &[Condition]) -> (Vec<KeyRange>, usize) {
    let (mut prefixes, mut used) = (vec![layout.version.keyspace.prefix()], 0);
    let mut tails = vec![(Vec::new(), Vec::new())];
    for &slot in &layout.key {
        let kind = &layout.column(slot).kind;
        let encoded = |relation| {
            let chosen =
                conditions.iter().filter(move |condition| condition.slot == slot && condition.relation == relation);
            chosen.filter_map(|condition| {
                condition.operands.iter().map(|operand| encode(kind, condition, operand)).collect::<Option<Vec<_>>>()
            })
        };
        let fewest = encoded(Relation::Equal).min_by_key(Vec::len);
        if let Some(values) = fewest.filter(|values| used == 0 || values.len() * prefixes.len() <= MAX_RANGES) {
            prefixes =
                prefixes.iter().flat_map(|prefix| values.iter().map(|value| [&prefix[..], value].concat())).collect();
            used += 1;
            continue;
        }
        let low = encoded(Relation::AtLeast).filter_map(|values| values.into_iter().min()).max();
        let high = encoded(Relation::AtMost).filter_map(|values| values.into_iter().max()).min();
        if low.is_some() || high.is_some() {
            tails = vec![(low.unwrap_or_default(), high.unwrap_or_default())];
            tails.extend(kind.charset().map(|_| (vec![key::DOCUMENT], vec![key::DOCUMENT])));
            used += 1;
        }
        break;
    }
    let cut = |prefix: &[u8], tail: &[u8]| Vec::from_iter(prefix.iter().chain(tail).copied().take(KEPT_BYTES));
    let all = prefixes
        .iter()
        .flat_map(|prefix| tails.iter().map(|(low, high)| (cut(prefix, low), successor(&cut(prefix, high)))));
    let mut ranges: Vec<KeyRange> = all.filter(|(from, to)| from < to).collect();
    ranges.sort();
    ranges.dedup_by(|next, kept| {
        let overlaps = next.0 < kept.1;
        if overlaps {
            kept.1 = std::mem::take(&mut next.1).max(std::mem::take(&mut kept.1));
        }
        overlaps
    });
    (ranges, used)
}
