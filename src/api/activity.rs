//! Finding an accident: `activity`, `burst_changes` and `change_counts`.

use std::time::Duration;

use engine::query::FixedMoment;
use engine::query::activity::{self as bursts, Burst};
use engine::query::counts::{self, ChangeCount, TimeBuckets};
use model::change::Seq;
use model::error::Result;
use model::position::Time;

use super::feed::change_rows;
use crate::ffi::call::{Reply, Row, export};
use crate::ffi::datum::Cell;
use crate::storage::sources;

export!(
    activity(since, until, tables, source),
    burst_changes(first_seq, source, last_seq),
    change_counts(bucket, since, until, tables, source, aligned_to)
);

fn activity(
    since: Option<FixedMoment>,
    until: Option<FixedMoment>,
    tables: Option<Vec<String>>,
    source: Option<String>,
) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let until = until.unwrap_or_else(FixedMoment::latest);
    let bursts = bursts::activity(&source, since.as_ref(), &until, tables.as_deref())?;
    Ok(Reply::rows(bursts.into_iter().map(burst_row)))
}

fn burst_row(burst: Burst) -> Row {
    let kind = &burst.kind;
    vec![
        Cell::BigInt(burst.first_seq.0),
        Cell::BigInt(burst.last_seq.0),
        Cell::Time(burst.first_at),
        Cell::Time(burst.last_at),
        Cell::text(kind.table_name.clone()),
        Cell::text(kind.op.name()),
        Cell::optional(kind.op.ddl_kind(), Cell::text),
        Cell::optional(kind.changed.clone(), Cell::Texts),
        Cell::optional(burst.connection_id, |id| Cell::BigInt(id.into())),
        Cell::optional(burst.account, Cell::text),
        Cell::BigInt(burst.transactions as i64),
        Cell::optional(burst.rows, |rows| Cell::BigInt(rows as i64)),
        Cell::optional(burst.share, Cell::Double),
        Cell::optional(burst.statement, |text| Cell::text(text.to_string())),
        Cell::Double(burst.score),
    ]
}

fn burst_changes(first_seq: i64, source: Option<String>, last_seq: Option<i64>) -> Result<Reply> {
    let source = sources::named(source.as_deref())?;
    let entries = bursts::burst_changes(&source, Seq(first_seq), last_seq.map(Seq))?;
    Ok(change_rows(source, entries))
}

fn change_counts(
    bucket: Duration,
    since: FixedMoment,
    until: FixedMoment,
    tables: Option<Vec<String>>,
    source: Option<String>,
    aligned_to: Time,
) -> Result<Reply> {
    let buckets = TimeBuckets::new(bucket, aligned_to)?;
    let source = sources::named(source.as_deref())?;
    let mut counts = counts::change_counts(&source, buckets, &since, &until, tables.as_deref())?;
    Ok(Reply::stream(move || Ok(counts.next().transpose()?.map(count_row))))
}

fn count_row(ChangeCount { starts_at, table_name, op, changes }: ChangeCount) -> Row {
    vec![Cell::Time(starts_at), Cell::text(table_name), Cell::text(op), Cell::BigInt(changes as i64)]
}
