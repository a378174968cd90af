//! Finds the stored keys of the rows that ever had some values, in one pass over the table's history.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::layout::Layout;
use model::version::VersionId;

use super::row_changes::{StoredKeys, WHOLE_HISTORY, successions};
use super::row_match::{MatchFit, RowMatch};
use crate::history::{AsOfRule, Direction};
use crate::query::lineage::LineageVersion;
use crate::query::{Source, TableAt, TableRows};

pub(super) fn keys_of_matching_rows(
    source: &Source,
    layout: &Layout,
    lineage: &[LineageVersion],
    wanted: &RowMatch,
) -> Result<StoredKeys> {
    let fits = best_fits(source, lineage, wanted)?;
    let keys_that_fit = |how| fits.iter().filter(move |(_, fit)| **fit == how).map(|(key, _)| key.clone());
    let keys = StoredKeys::from_iter(keys_that_fit(MatchFit::Exactly));
    let near_misses = keys_that_fit(MatchFit::Nearly).count();
    if near_misses > 0 || keys.is_empty() {
        source.caller.warn(rows_left(layout, near_misses));
    }

    Ok(keys)
}

fn rows_left(layout: &Layout, near_misses: usize) -> Error {
    let table = &layout.version.name;
    if near_misses == 0 {
        let message = format!("no row of {table} ever had those values");
        return Error::new(ErrorCode::BadArgument, message, "Nothing was erased.", "Check the values, or sync first.");
    }
    let message = format!("some rows of {table} match only if case and spaces are ignored");
    let detail = format!("Text is compared exactly, whatever its collation. Rows that differ so: {near_misses}.");
    Error::new(ErrorCode::BadArgument, message, detail, "To erase those too, call it again with their spelling.")
}

/// Returns each stored key that ever had a row which fits at all, and how well the best one does.
fn best_fits(source: &Source, lineage: &[LineageVersion], wanted: &RowMatch) -> Result<BTreeMap<Vec<u8>, MatchFit>> {
    let mut fits = BTreeMap::new();
    let mut test = |key: &[u8], version: VersionId, row: &[u8]| {
        let fit = wanted.fit(version, row);
        if fit > MatchFit::No {
            let best = fits.entry(key.to_vec()).or_insert(fit);
            *best = fit.max(*best);
        }
    };
    let mut failure = None;
    let mut has_columns = |version| wanted.applies_to(version);
    source.history.scan_versions(WHOLE_HISTORY, Direction::Forward, &mut has_columns, &mut |change| {
        match change.before() {
            Ok(before) => {
                for row in before.as_deref().into_iter().chain(change.after()) {
                    test(change.key, change.version, row);
                }
            }
            Err(error) => failure = Some(error),
        }
        ControlFlow::Continue(())
    });
    if let Some(error) = failure {
        return Err(error.into());
    }

    // A column that is added gives the rows a value that none of their changes holds.
    for (old, new) in successions(lineage) {
        if wanted.applies_to(new.range.id) && !wanted.applies_to(old.range.id) {
            let rule = AsOfRule::best_effort(new.range.since.max(source.horizon())).with_copy_up_to(Seq::NONE);
            let mut rows = TableRows::all(TableAt { source: source.clone(), layout: new.layout.clone(), rule });
            while let Some(row) = rows.next_stored()? {
                test(row.key, new.range.id, &row.to_object()?);
            }
        }
    }
    Ok(fits)
}
