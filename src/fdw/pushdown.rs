//! Turns conditions on the key into ranges of stored keys, and those on other columns into filters.
//!
//! The columns of the key are taken in order. A column with an equality extends each prefix by each of its values. The
//! first column without one may add bounds, and ends the search. With the key `(a, b, c)`,
//! `a IN (1, 2) AND b >= 5 AND c = 0` gives two ranges: from `(1, 5)` to the end of `(1)`, and from `(2, 5)` to the end
//! of `(2)`.
//!
//! The ranges only have to include every row that passes, since Postgres checks all conditions again. A condition is
//! used only where Postgres's order of the values is certain to be that of their keys.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime};
use engine::history::KeyRange;
use engine::query::value_filter::ValueFilter;
use engine::query::views::Relation;
use model::jsonb::{Value, write_integer, write_number};
use model::key::{self, KEPT_BYTES, successor};
use model::layout::Layout;
use model::position::Time;
use model::schema::Type;
use pgrx::pg_sys::{self, Oid};

use super::convert::DAYS_TO_2000;

/// Lists on several columns multiply. Beyond this many ranges, the later columns are left to Postgres.
const MAX_RANGES: usize = 100_000;

/// A value that a column is compared with.
#[derive(Clone)]
pub enum Operand {
    Integer(i64),
    /// This is the text of a `numeric`.
    Decimal(String),
    /// The text's collation compares by bytes for equality, whether or not it also orders by them.
    Text {
        text: String,
        orders_by_bytes: bool,
    },
    Bytes(Vec<u8>),
    Uuid(String),
    /// This counts the days since 2000.
    Date(i32),
    /// This is a `timestamp`.
    Timestamp(Time),
    /// This is a `timestamptz`.
    Instant(Time),
    /// No key can be made of the value.
    Other,
    /// The planner cannot tell the value yet.
    Unknown,
}

/// A condition holds if the column stands in the relation to any of the operands. NULLs are left out of those.
pub struct KeyCondition {
    /// This is the column's slot in the layout.
    pub slot: usize,
    /// This is the column's type in Postgres, or `Oid::INVALID` if that may alter its values.
    pub kind: Oid,
    pub relation: Relation,
    pub operands: Vec<Operand>,
}

impl KeyCondition {
    /// Returns each operand as a part of a key, for a column of this type in MySQL. Returns `None` if the condition
    /// cannot be used.
    fn encode(&self, mysql_type: &Type) -> Option<Vec<Vec<u8>>> {
        self.operands.iter().map(|operand| self.encode_operand(mysql_type, operand)).collect()
    }

    fn encode_operand(&self, mysql_type: &Type, operand: &Operand) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        if self.compares_numbers(mysql_type) {
            let mut bytes = Vec::new();
            let kind = match operand {
                Operand::Integer(integer) => write_integer(*integer < 0, integer.unsigned_abs(), &mut bytes),
                Operand::Decimal(decimal) => write_number(decimal, &mut bytes)?,
                _ => return None,
            };
            key::write_value(mysql_type, Value { kind, bytes: &bytes }, &mut key);
        } else {
            let text = self.stored_text(mysql_type, operand)?;
            key::write_value(mysql_type, Value::string(&text), &mut key);
        }
        Some(key)
    }

    fn compares_numbers(&self, mysql_type: &Type) -> bool {
        matches!(mysql_type, Type::Integer { .. } | Type::Decimal { .. } | Type::Year | Type::Bit { .. })
            && matches!(self.kind, pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID | pg_sys::NUMERICOID)
    }

    /// Writes an operand that is no number as the history would hold it in such a column.
    fn stored_text(&self, mysql_type: &Type, operand: &Operand) -> Option<String> {
        match (operand, mysql_type, self.kind) {
            (Operand::Text { text, orders_by_bytes }, _, pg_sys::TEXTOID | pg_sys::VARCHAROID) => {
                // Text that is stored as bytes reads with U+FFFD, so such an operand may equal a row with another key.
                let has_one_key = mysql_type.charset().is_some() && !text.contains('\u{FFFD}');
                let has_key_order = *orders_by_bytes || self.relation == Relation::Equal;
                (has_one_key && has_key_order).then(|| text.clone())
            }
            (
                Operand::Bytes(bytes),
                Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. },
                pg_sys::BYTEAOID,
            ) => Some(format!("\\x{}", hex::encode(bytes))),
            (Operand::Uuid(uuid), Type::Uuid, pg_sys::UUIDOID) => Some(uuid.clone()),
            (Operand::Date(days), Type::Date, pg_sys::DATEOID) => Some(mysql_date(*days)?.to_string()),
            (Operand::Date(days), Type::DateTime { .. }, pg_sys::TIMESTAMPOID) => Some(iso(mysql_date(*days)?.into())),
            (Operand::Timestamp(time), Type::DateTime { .. }, pg_sys::TIMESTAMPOID)
            | (Operand::Instant(time), Type::Timestamp { .. }, pg_sys::TIMESTAMPTZOID) => Some(iso(mysql_time(*time)?)),
            _ => None,
        }
    }
}

/// These are the years that both MySQL and Postgres write with four digits.
const YEARS: RangeInclusive<i32> = 1..=9999;

fn mysql_date(days_since_2000: i32) -> Option<NaiveDate> {
    let date = NaiveDate::from_num_days_from_ce_opt(days_since_2000.checked_add(DAYS_TO_2000)?)?;
    YEARS.contains(&date.year()).then_some(date)
}

fn mysql_time(time: Time) -> Option<NaiveDateTime> {
    let time = DateTime::from_timestamp_micros(time.0)?.naive_utc();
    YEARS.contains(&time.year()).then_some(time)
}

/// Writes a time in ISO 8601, with a `T`, as chrono's `Debug` does.
fn iso(time: NaiveDateTime) -> String {
    format!("{time:?}")
}

/// Inclusive bounds on what follows a prefix of the key. An empty bound sets no limit.
#[derive(Default)]
struct SuffixBounds {
    low: Vec<u8>,
    high: Vec<u8>,
}

/// This is what conditions leave of a table's keys.
pub struct KeySelection {
    /// The ranges are in order, and apart.
    pub ranges: Vec<KeyRange>,
    /// They narrow so many of the key's columns, and leave only one value of so many.
    pub columns_used: usize,
    pub columns_fixed: usize,
}

/// Returns a filter for each usable condition on a column that the ranges do not narrow.
pub fn filters(layout: &Layout, conditions: &[KeyCondition], keys: &KeySelection) -> Vec<ValueFilter> {
    let left = conditions.iter().filter(|condition| !layout.key[..keys.columns_used].contains(&condition.slot));
    let filter = |condition: &KeyCondition| {
        let kind = &layout.column(condition.slot).kind;
        Some(ValueFilter::new(condition.slot, kind.clone(), condition.relation, condition.encode(kind)?))
    };
    left.filter_map(filter).collect()
}

pub fn select_keys(layout: &Layout, conditions: &[KeyCondition]) -> KeySelection {
    let mut columns_fixed = 0;
    let mut prefixes = vec![layout.version.keyspace.prefix()];
    let mut suffixes = vec![SuffixBounds::default()];
    let mut columns_used = 0;
    let mut columns_listed = 0;
    for &slot in &layout.key {
        let mysql_type = &layout.column(slot).kind;
        // This gives the operands of each usable condition with that relation.
        let operands = |relation| {
            conditions
                .iter()
                .filter(move |condition| condition.slot == slot && condition.relation == relation)
                .filter_map(|condition| condition.encode(mysql_type))
        };
        if let Some(values) = operands(Relation::Equal).min_by_key(Vec::len)
            && (columns_used == 0 || values.len() * prefixes.len() <= MAX_RANGES)
        {
            prefixes = extend_prefixes(&prefixes, &values);
            columns_used += 1;
            columns_listed += 1;
            if prefixes.len() <= 1 {
                columns_fixed = columns_used;
            }
            continue;
        }
        // A row must pass any one operand of a condition, and all the conditions.
        let low = operands(Relation::AtLeast).filter_map(|values| values.into_iter().min()).max();
        let high = operands(Relation::AtMost).filter_map(|values| values.into_iter().max()).min();
        if low.is_some() || high.is_some() {
            suffixes = vec![SuffixBounds { low: low.unwrap_or_default(), high: high.unwrap_or_default() }];
            if mysql_type.charset().is_some() {
                // Text that is stored as bytes sorts apart from other text, and any of it may pass.
                suffixes.push(SuffixBounds { low: vec![key::DOCUMENT], high: vec![key::DOCUMENT] });
            }
            columns_used += 1;
        }
        break;
    }

    let are_whole_keys = layout.has_key() && columns_listed == layout.key.len();
    let mut ranges = Vec::new();
    for prefix in prefixes {
        // The search for one key stops at the newest index run that has it, where that for a range reads every run.
        if are_whole_keys && prefix.len() <= KEPT_BYTES {
            ranges.push(KeyRange::only(prefix));
            continue;
        }
        for suffix in &suffixes {
            let from = kept_part(&prefix, &suffix.low);
            let to = successor(&kept_part(&prefix, &suffix.high));
            if from < to {
                ranges.push(KeyRange { from, to });
            }
        }
    }
    merge_overlapping(&mut ranges);
    KeySelection { ranges, columns_used, columns_fixed }
}

/// Returns every prefix followed by every value.
fn extend_prefixes(prefixes: &[Vec<u8>], values: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let mut extended = Vec::with_capacity(prefixes.len() * values.len());
    for prefix in prefixes {
        for value in values {
            extended.push([prefix.as_slice(), value].concat());
        }
    }
    extended
}

/// Joins the two, and cuts the result to the part that a long stored key keeps.
fn kept_part(prefix: &[u8], suffix: &[u8]) -> Vec<u8> {
    prefix.iter().chain(suffix).copied().take(KEPT_BYTES).collect()
}

fn merge_overlapping(ranges: &mut Vec<KeyRange>) {
    ranges.sort();
    ranges.dedup_by(|next, kept| {
        let overlaps = next.from < kept.to;
        if overlaps && next.to > kept.to {
            std::mem::swap(&mut kept.to, &mut next.to);
        }
        overlaps
    });
}
