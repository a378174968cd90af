//! All changes of one row, through changes of its key and of its table's name.

use std::collections::BTreeSet;

use model::change::{Op, Seq};
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::pattern::TableRef;

use super::coverage::require_unbroken;
use super::feed::{Feed, FeedEntry};
use super::moment::FixedMoment;
use super::row_cursor::KeyCursor;
use super::selection::Selection;
use super::source::Source;
use super::{lineage, lookalike, names};
use crate::history::{Direction, SeqRange, Side};

/// `key` is the user's argument as `jsonb`.
pub fn row_history(
    source: &Source,
    table: &TableRef,
    key: &[u8],
) -> Result<impl Iterator<Item = Result<FeedEntry>> + use<>> {
    let kept = SeqRange::new(source.horizon(), FixedMoment::latest().resolve(source)?);
    let layout = names::newest_table(source, table, kept.last)?;
    require_unbroken(source, &layout, kept)?;
    let mut seqs = lineage::changes_of_key(source, &layout, key)?;
    if seqs.is_empty()
        && let Some(warning) = lookalike::find(source, &layout, key, |_| Ok(true))?
    {
        source.caller.warn(warning);
    }
    warn_of_other_key(source, &layout, kept);
    seqs.append(&mut removals(source, &layout, &seqs));
    seqs.retain(|seq| kept.contains(*seq));
    let source = source.clone();
    Ok(seqs
        .into_iter()
        .flat_map(move |seq| Feed::new(&source, SeqRange::only(seq), Direction::Forward, Selection::All)))
}

/// While the table had another key, its rows cannot be found by the present one.
fn warn_of_other_key(source: &Source, layout: &Layout, kept: SeqRange) {
    let versions = lineage::versions(source, layout);
    let with_other_key = versions.iter().filter(|version| !lineage::has_same_key(layout, &version.layout));
    if let Some(until) = with_other_key.map(|version| version.range.until).filter(|until| kept.contains(*until)).max() {
        source.caller.warn(Error::new(
            ErrorCode::Refused,
            format!("the row's earlier changes in {} are left out", layout.version.name),
            format!("The table had another key until {}.", source.describe(until)),
            "Search for them with mysql_cdc.changes_since().",
        ));
    }
}

/// Each `TRUNCATE` or `DROP` that removed a row which one of these changes had left.
fn removals(source: &Source, layout: &Layout, seqs: &BTreeSet<Seq>) -> BTreeSet<Seq> {
    let mut cursor = KeyCursor::open(source);
    let mut removals = BTreeSet::new();
    for version in lineage::versions(source, layout).iter().filter(|version| !version.range.is_current()) {
        let end = version.range.until;
        let removes_rows = source.history.changes_at(end).iter().any(|ddl| matches!(ddl.op, Op::Truncate | Op::Drop));
        if !removes_rows {
            continue;
        }
        let earlier = seqs.range(..end).rev().flat_map(|&seq| source.history.changes_at(seq));
        let mut left_rows =
            earlier.filter(|change| change.op.leaves_row() && change.key.starts_with(&version.range.key_prefix));
        if left_rows.any(|change| cursor.nearest(&change.key, Side::After, change.seq).is_none()) {
            removals.insert(end);
        }
    }
    removals
}
