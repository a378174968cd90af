//! Where a consumer or sink starts in the feed, and how far a consumer gets with one call.

use std::ops::ControlFlow;

use model::change::Seq;
use model::error::Result;
use model::moment::Moment;

use super::feed::{SelectedVersions, visit_changes};
use super::locate::Located;
use super::moment::FixedMoment;
use super::selection::Selection;
use super::source::Source;
use crate::history::SeqRange;

/// The two ends of the history need not wait for capture to begin.
pub fn start(source: &Source, moment: &FixedMoment) -> Result<Seq> {
    match moment.moment {
        Moment::Earliest | Moment::Seq(0) => Ok(source.horizon()),
        Moment::Latest => Ok(source.history.watermark()?.seq.max(Seq(0))),
        _ => match moment.await_in(source, source.caller.wait_limit())? {
            Located::At(seq) => Ok(seq),
            Located::BeforeStart => Err(source.no_history_at(&moment.text)),
            Located::NotReached => Err(moment.not_reached(source)?),
        },
    }
}

/// The end of the whole transactions after `after` that have at most `max_rows` rows together, or of the first one if
/// that alone has more.
pub fn batch_end(source: &Source, after: Seq, tables: Selection, max_rows: u64) -> Result<Seq> {
    let mut end = source.history.watermark()?.seq.max(after);
    let mut versions = SelectedVersions::new(tables);
    let mut rows = 0;
    let mut first_transaction = None;
    visit_changes(source, SeqRange::new(after, end), |change| {
        if versions.layout_of(source, change).is_none() {
            return Ok(ControlFlow::Continue(()));
        }
        rows += 1;
        let is_in_first = *first_transaction.get_or_insert(change.txn) == change.txn;
        if rows <= max_rows || is_in_first {
            return Ok(ControlFlow::Continue(()));
        }
        end = end.min(change.txn.previous().max(after));
        Ok(ControlFlow::Break(()))
    })?;
    Ok(end)
}
