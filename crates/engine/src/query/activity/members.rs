//! The changes of one burst: its transactions, whole.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};

use super::run::{LONGEST_PAUSE, RunKey, RunSorter, is_long_pause, moment_before};
use super::summary::{CommitStamp, TransactionDigest, digest_transactions};
use crate::history::{Direction, SeqRange};
use crate::query::coverage::end_of_transaction;
use crate::query::feed::{Annotator, FeedEntry, SelectedVersions};
use crate::query::moment::FixedMoment;
use crate::query::paging::{PageUnit, SeqPager};
use crate::query::selection::Selection;
use crate::query::source::Source;

/// The changes of the burst that begins at `first_seq`, in order. One that is still going on may have grown since it was
/// shown, so `last_seq` can hold it to what it was.
pub fn burst_changes(
    source: &Source,
    first_seq: Seq,
    last_seq: Option<Seq>,
) -> Result<impl Iterator<Item = Result<FeedEntry>> + use<>> {
    if last_seq.is_some_and(|last_seq| last_seq < first_seq) {
        let hint = "Pass the first_seq and last_seq of one row of mysql_cdc.activity().";
        return Err(Error::new(ErrorCode::BadArgument, "last_seq lies before first_seq", "No burst is empty.", hint));
    }
    if Seq(0) < first_seq && first_seq <= source.horizon() {
        return Err(source.no_history_at(&first_seq.to_string()));
    }
    let mut end = FixedMoment::latest().resolve(source)?;
    if last_seq.unwrap_or(first_seq) > end {
        // A call of `activity` that waited for its moment has seen beyond the caller's snapshot.
        end = source.history.watermark()?.seq;
    }
    if !SeqRange::new(Seq(0), end).contains(first_seq) {
        return Err(no_burst(source, first_seq));
    }
    if let Some(last_seq) = last_seq {
        end = end.min(end_of_transaction(source, last_seq));
    }
    let mut search = MemberSearch { first_seq, sorter: RunSorter::default(), run: None, members: VecDeque::new() };
    let read = SeqRange::new(moment_before(source, first_seq, LONGEST_PAUSE), end);
    digest_transactions(source, read, |transaction| search.add(transaction))?;
    let (Some(&first), Some(&last)) = (search.members.front(), search.members.back()) else {
        return Err(no_burst(source, first_seq));
    };
    let range = SeqRange::new(first.previous(), end_of_transaction(source, last));
    let source = source.clone();
    let mut members = search.members;
    Ok(SeqPager::new(range, Direction::Forward, PageUnit::Seq)
        .rows(move |pager| read_page(&source, pager, &mut members)))
}

fn no_burst(source: &Source, first_seq: Seq) -> Error {
    Error::new(
        ErrorCode::BadArgument,
        format!("no burst of source \"{}\" begins at {first_seq}", source.name()),
        "A burst begins with a transaction's first change of some kind.",
        "Pass a first_seq that mysql_cdc.activity() shows.",
    )
}

struct FollowedRun {
    key: RunKey,
    last: CommitStamp,
}

struct MemberSearch {
    first_seq: Seq,
    sorter: RunSorter,
    /// It is `None` until the burst's first transaction comes.
    run: Option<FollowedRun>,
    /// These are the first seqs of the burst's transactions.
    members: VecDeque<Seq>,
}

impl MemberSearch {
    fn add(&mut self, transaction: &TransactionDigest) -> ControlFlow<()> {
        let is_over = match &self.run {
            Some(run) => is_long_pause(run.last, transaction.stamp),
            None => transaction.first_seq > self.first_seq,
        };
        if is_over {
            return ControlFlow::Break(());
        }
        for tally in &transaction.tallies {
            let key = self.sorter.key_of(transaction, tally);
            if tally.first_seq == self.first_seq || self.run.as_ref().is_some_and(|run| run.key == key) {
                self.run = Some(FollowedRun { key, last: transaction.stamp });
                self.members.push_back(transaction.first_seq);
                if tally.kind.is_ddl() {
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }
}

/// `members` are the first seqs of the transactions that have not been passed yet.
fn read_page(source: &Source, pager: &mut SeqPager, members: &mut VecDeque<Seq>) -> Result<Vec<FeedEntry>> {
    let mut annotator = Annotator::open(source);
    let mut versions = SelectedVersions::new(Selection::All);
    let mut page = Vec::new();
    let read = pager.read_page(&*source.history, &mut |_| true, |change| {
        while members.front().is_some_and(|member| *member < change.txn) {
            members.pop_front();
        }
        if members.front() != Some(&change.txn) {
            return None;
        }
        let layout = versions.layout_of(source, change)?;
        page.push(annotator.entry(change.owned(), layout.clone()));
        Some(change.image.len() + change.previous.len())
    });
    source.require_kept(read.after)?;
    Ok(page)
}
