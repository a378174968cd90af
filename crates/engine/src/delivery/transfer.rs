//! Work on a whole table of the target: loading it, emptying it, and writing the difference between two moments.

use model::change::Seq;
use model::error::Result;
use model::key::successor;
use model::layout::Layout;
use model::projection::Projection;
use model::version::TableId;

use super::errors::stopped;
use super::net::Writes;
use super::options::SinkOptions;
use super::round::DeliveryRound;
use super::shape::TargetShape;
use super::target_table::{TargetContents, TargetTable};
use super::tracked_target::TrackedTarget;
use crate::history::{KeyRange, just_after};
use crate::query::diff::diff;
use crate::query::{TableAt, TableRows};

/// So many bytes of rows are written at once.
const CHUNK_BYTES: usize = 8 << 20;
/// A row is taken to cost this much besides its own bytes.
const ROW_OVERHEAD: usize = 64;

struct TransferChunk {
    rows: Vec<Vec<u8>>,
    /// This is the stored key of the last row. It is `None` in a table's last chunk, which may be empty.
    last_key: Option<Vec<u8>>,
}

/// Shows `visit` the table's rows after a stored key, in key order. No read of the history is open meanwhile, since its
/// snapshot would hold up vacuum, and rule out `COPY FREEZE`.
fn for_each_chunk(
    table: TableAt,
    after: Option<&[u8]>,
    mut visit: impl FnMut(&Layout, TransferChunk) -> Result<()>,
) -> Result<()> {
    let mut after = after.map(<[u8]>::to_vec);
    loop {
        let chunk = read_chunk(table.clone(), after.as_deref())?;
        after.clone_from(&chunk.last_key);
        visit(&table.layout, chunk)?;
        if after.is_none() {
            return Ok(());
        }
    }
}

fn read_chunk(table: TableAt, after: Option<&[u8]>) -> Result<TransferChunk> {
    let prefix = table.layout.version.keyspace.prefix();
    let keys = KeyRange { from: just_after(after.unwrap_or(&prefix)), to: successor(&prefix) };
    let mut stored_rows = TableRows::within(table, vec![keys]);
    let mut rows = Vec::new();
    let mut bytes = 0;
    while let Some(row) = stored_rows.next_stored()? {
        rows.push(row.to_object()?);
        bytes += row.image.len() + ROW_OVERHEAD;
        if bytes >= CHUNK_BYTES {
            return Ok(TransferChunk { rows, last_key: Some(row.key.to_vec()) });
        }
    }
    Ok(TransferChunk { rows, last_key: None })
}

/// Says how a sink that is not exact goes on with a table whose changes it has missed for a while. Such a table keeps
/// its rows, so only with a key can it be loaded over them.
pub fn contents_after_break(options: &SinkOptions, shape: &TargetShape) -> TargetContents {
    if options.snapshot && !shape.key.is_empty() { TargetContents::Empty } else { TargetContents::InStep }
}

/// Inserts the rows that the table had at the moment, after a stored key. Each chunk may commit, with a note from
/// which the load can go on.
pub fn load(
    round: DeliveryRound<'_>,
    target: &mut TrackedTarget,
    table: TableId,
    moment: Seq,
    after: Option<&[u8]>,
) -> Result<()> {
    let source_table = round.timeline.table_at(table, moment)?;
    let copied = source_table.rule.copied_up_to();
    for_each_chunk(source_table, after, |layout, chunk| {
        target.count_loaded(chunk.rows.len());
        let writes = if round.options.is_exact() || target.table(table).shape.key.is_empty() {
            Writes { inserted: chunk.rows, ..Writes::default() }
        } else {
            Writes { replaced: chunk.rows, ..Writes::default() }
        };
        target.write(round, table, layout, writes)?;
        let contents = match chunk.last_key {
            Some(last_key) => TargetContents::Loading { moment, last_key },
            None => TargetContents::At(moment),
        };
        target.remember(TargetTable { contents, copied, ..target.table(table).clone() })?;
        target.backend.checkpoint()
    })
}

/// Goes on with the table's load, if an earlier round left one unfinished.
pub fn finish_load(round: DeliveryRound<'_>, target: &mut TrackedTarget, table: TableId) -> Result<()> {
    if let Some(noted) = target.find(table).cloned()
        && let TargetContents::Loading { moment, last_key } = &noted.contents
        && target.backend.exists(&noted)?
    {
        load(round, target, table, *moment, Some(last_key))?;
    }
    Ok(())
}

/// Removes the rows that this sink wrote for the table, or in history mode ends them. It returns the new note on it.
pub fn empty(round: DeliveryRound<'_>, target: &mut TrackedTarget, mut noted: TargetTable) -> Result<TargetTable> {
    let is_exact = round.options.is_exact();
    let can_clear =
        noted.shape.tenant.is_some() || ((noted.made || !is_exact) && target.backend.partners(&noted)?.is_empty());
    match noted.moment(round.from) {
        None => {}
        Some(_) if can_clear => {
            let backend = target.touch(&noted.shape.name);
            match backend.as_history() {
                Some(history) => history.end_versions(&noted.shape, round.last_transaction())?,
                None => backend.clear(&noted.shape)?,
            }
        }
        Some(moment) if is_exact && !noted.is_inexact => {
            for_each_chunk(round.timeline.table_as_held(&noted, moment)?, None, |layout, chunk| {
                target.write(round, noted.table, layout, Writes { removed: chunk.rows, ..Writes::default() })
            })?;
        }
        Some(_) => {
            let detail = "Other tables are written to it too, and this sink cannot tell which rows are its own.";
            let hint = "Put TRUNCATE in the sink's option skip_statements, with mysql_cdc.alter_sink().";
            return Err(stopped(format!("cannot empty {}", noted.shape.name), detail, hint));
        }
    }
    noted.contents = if is_exact { TargetContents::Empty } else { TargetContents::InStep };
    noted.is_inexact = !is_exact;
    target.remember(noted.clone())?;
    Ok(noted)
}

/// Takes the table from its rows at `from` to those at the round's end, where its version is `layout`.
///
/// The first pass removes rows, and only the second adds any, since the target's collation may take two keys for one.
pub fn write_difference(
    round: DeliveryRound<'_>,
    target: &mut TrackedTarget,
    layout: &Layout,
    from: Seq,
) -> Result<()> {
    let table = layout.version.table;
    let old = round.timeline.table_as_held(target.table(table), from)?;
    let new = round.timeline.table_at(table, round.to)?;
    let projection = Projection::new(&old.layout, layout);
    for is_removing in [true, false] {
        let mut writes = Writes::default();
        let mut bytes = 0;
        for difference in diff(old.clone(), new.clone(), Projection::new)? {
            let difference = difference?;
            let (list, row) = match (difference.before, difference.after) {
                (Some(row), None) if is_removing => {
                    (&mut writes.removed, projection.row(row.into(), layout)?.into_owned())
                }
                (Some(_), Some(row)) if !is_removing => (&mut writes.replaced, row),
                (None, Some(row)) if !is_removing => (&mut writes.inserted, row),
                _ => continue,
            };
            bytes += row.len() + ROW_OVERHEAD;
            list.push(row);
            if bytes >= CHUNK_BYTES {
                target.write(round, table, layout, std::mem::take(&mut writes))?;
                bytes = 0;
            }
        }
        target.write(round, table, layout, writes)?;
    }
    Ok(())
}
