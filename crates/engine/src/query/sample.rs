//! Guesses how a column's values are spread, from the first and the last rows that its table has now.
//!
//! It is no fair sample, but its cost does not grow with the table. Where equal values lie side by side, it finds too
//! few distinct ones. A planner then expects too many rows, which is the cheaper mistake.

use std::sync::Arc;

use model::error::Result;
use model::layout::Layout;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::source::Source;
use super::table_at::TableAt;
use super::values::{ScannedValue, TableValues};
use crate::history::{AsOfRule, Direction};

/// The sample takes at most so many rows, and so many bytes, from each end of the table.
const ROWS_PER_END: usize = 336;
const BYTES_PER_END: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ColumnSpread {
    /// This share of the rows has NULL.
    pub null_share: f64,
    pub distinct_values: f64,
}

#[derive(Default)]
struct ValueSample {
    nulls: usize,
    values: usize,
    /// This counts the occurrences of each value, by its hash.
    counts: FxHashMap<u64, u32>,
    /// These are the least and the greatest of the values, if they are integers.
    bounds: Option<(i64, i64)>,
}

impl ValueSample {
    /// Returns the integer's hash.
    fn note_integer(&mut self, integer: i64) -> u64 {
        let (least, greatest) = self.bounds.unwrap_or((integer, integer));
        self.bounds = Some((least.min(integer), greatest.max(integer)));
        integer as u64
    }

    fn read(&mut self, mut rows: TableValues, most_rows: usize) -> Result<()> {
        let mut bytes = 0;
        for _ in 0..most_rows {
            let Some(value) = rows.next_row()?.and_then(|mut row| row.next()) else { break };
            let hash = match value {
                ScannedValue::Other(value) if value.is_null() => {
                    self.nulls += 1;
                    continue;
                }
                ScannedValue::Integer(integer) => self.note_integer(integer),
                ScannedValue::Other(value) => {
                    match value.as_number().filter(|number| number.scale == 0).and_then(|number| number.to_i64()) {
                        Some(integer) => self.note_integer(integer),
                        None => {
                            bytes += value.bytes.len();
                            xxh3_64(value.bytes)
                        }
                    }
                }
            };
            self.values += 1;
            *self.counts.entry(hash).or_default() += 1;
            if bytes > BYTES_PER_END {
                break;
            }
        }
        Ok(())
    }
}

/// Returns `None` if the sample has no value. `rows` is about how many the table has.
pub fn column_spread(source: &Source, layout: &Arc<Layout>, slot: usize, rows: usize) -> Result<Option<ColumnSpread>> {
    let table = TableAt { source: source.clone(), layout: layout.clone(), rule: AsOfRule::LAST };
    let mut sample = ValueSample::default();
    // The two ends of a small table must not overlap.
    for (direction, half) in [(Direction::Forward, rows.div_ceil(2)), (Direction::Backward, rows / 2)] {
        sample.read(TableValues::new(table.clone(), vec![slot], direction), half.min(ROWS_PER_END))?;
    }
    if sample.values == 0 {
        return Ok(None);
    }
    let null_share = sample.nulls as f64 / (sample.nulls + sample.values) as f64;
    let all_values = rows as f64 * (1.0 - null_share);
    let sampled = sample.values as f64;
    let distinct = sample.counts.len() as f64;
    let distinct_values = if layout.key.first() == Some(&slot) {
        // The rows are in this column's order, so each value was seen with all its rows.
        all_values * distinct / sampled
    } else {
        // This is the estimator of Haas and Stokes, which `ANALYZE` uses too.
        let seen_once = sample.counts.values().filter(|&&count| count == 1).count() as f64;
        sampled * distinct / (sampled - seen_once + seen_once * sampled / all_values)
    };
    // The ids of a smaller table may all differ within the sample, but their range tells how few there are.
    let possible = sample.bounds.map_or(f64::MAX, |(least, greatest)| greatest.abs_diff(least) as f64 + 1.0);
    Ok(Some(ColumnSpread { null_share, distinct_values: distinct_values.min(possible.max(distinct)) }))
}
