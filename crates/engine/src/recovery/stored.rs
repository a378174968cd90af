//! Reads the stored changes of a range a page at a time, in either direction.

use model::change::{Change, Seq};
use model::error::Result;

use crate::history::{Direction, SeqRange};
use crate::query::Source;
use crate::query::paging::{PageUnit, SeqPager};

/// Gives the changes that the feed shows, without the facts of their transactions.
pub fn stored_changes(
    source: &Source,
    range: SeqRange,
    direction: Direction,
) -> impl Iterator<Item = Result<Change<Vec<u8>>>> + use<> {
    let source = source.clone();
    SeqPager::new(range, direction, PageUnit::Seq).rows(move |pager| {
        let mut page = Vec::new();
        let read = pager.read_page(&*source.history, &mut |_| true, |change| {
            change.op.is_in_feed().then(|| {
                page.push(change.owned());
                change.image.len() + change.previous.len()
            })
        });
        source.require_kept(read.after)?;
        Ok(page)
    })
}

/// Whether the change is something that happened to a row. DDL is not, and neither is what a copy found.
pub fn changes_row(change: &Change<Vec<u8>>) -> bool {
    !change.key.is_empty() && !change.origin.is_copy()
}

/// The seqs of the transaction that holds this one.
pub fn transaction_of(source: &Source, seq: Seq) -> Result<SeqRange> {
    let end = source.history.watermark()?.seq;
    let mut log = source.history.commit_log();
    let first = log.holding(seq).map_or(seq, |stored| stored.first_seq);
    Ok(SeqRange::new(first.previous(), log.end_of_transaction(seq, end)))
}
