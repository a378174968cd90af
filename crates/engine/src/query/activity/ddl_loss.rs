//! How many rows a DDL statement destroyed or changed. The log does not say, so the history is asked.

use std::sync::Arc;

use model::change::{Op, Seq};
use model::error::Result;
use model::layout::Layout;
use model::projection::Projection;
use model::version::TableId;

use super::sizes::{TableSizes, answerable};
use super::summary::KindTally;
use crate::history::VersionSearch;
use crate::query::coverage::{end_of_transaction, through_cleared_doubts};
use crate::query::diff::diff;
use crate::query::source::Source;
use crate::query::table_at::TableAt;

/// `rows` is `None` if the loss is not known.
pub(super) struct DdlLoss {
    pub rows: Option<u64>,
    /// Whether the statement reached every row of the table.
    pub is_total: bool,
}

pub(super) fn ddl_loss(source: &Source, sizes: &mut TableSizes, statement: &KindTally) -> Result<DdlLoss> {
    let table = statement.size_before.table;
    let holding = source.history.commit_log().holding(statement.first_seq);
    let before = holding.map_or(statement.first_seq, |holding| holding.first_seq).previous();
    let after = end_of_transaction(source, statement.first_seq);
    let op = statement.kind.op;
    if matches!(op, Op::Drop | Op::Truncate) || (op == Op::Alter && drops_column(source, table, before, after)) {
        return Ok(DdlLoss { rows: sizes.count(source, table, before)?, is_total: true });
    }
    let rows = if op != Op::Alter || keeps_rows(source, table, before, after) {
        Some(0)
    } else {
        let both = answerable(source, table, before).zip(answerable(source, table, after));
        both.map(|(old, new)| count_damaged_rows(old, new)).transpose()?
    };
    Ok(DdlLoss { rows, is_total: false })
}

fn layout_at(source: &Source, table: TableId, moment: Seq) -> Option<Arc<Layout>> {
    let version = source.history.versions(VersionSearch::Of(table)).find(|version| version.holds(moment))?;
    Some(source.history.layout(version.id))
}

/// A generated column does not count, since its values follow from the others.
fn drops_column(source: &Source, table: TableId, before: Seq, after: Seq) -> bool {
    let Some((old, new)) = layout_at(source, table, before).zip(layout_at(source, table, after)) else { return false };
    let mut columns = old.version.definition.columns.iter();
    columns.any(|column| !column.generated && new.version.definition.column(column.id).is_none())
}

/// DDL that may change a row ends the table's span.
fn keeps_rows(source: &Source, table: TableId, before: Seq, after: Seq) -> bool {
    source.history.span_at(table, before).is_some_and(|span| through_cleared_doubts(source, span).holds(after))
}

/// A row that only got a value in a new column has lost nothing.
fn count_damaged_rows(old: TableAt, new: TableAt) -> Result<u64> {
    let was_there = |id| old.layout.version.definition.column(id).is_some();
    let old_columns: Vec<_> =
        new.layout.columns().filter(|column| was_there(column.id)).map(|column| column.name.clone()).collect();
    let mut count = 0;
    for difference in diff(old, new, Projection::new)? {
        let difference = difference?;
        let has_lost_value = difference.changed.iter().flatten().any(|name| old_columns.contains(name));
        if difference.after.is_none() || has_lost_value {
            count += 1;
        }
    }
    Ok(count)
}
