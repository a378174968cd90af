//! From the moments that a user names to the list of bursts.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use model::change::{Seq, is_by_client};
use model::error::{Error, ErrorCode, Result};
use model::position::Time;
use rustc_hash::FxHashMap;

use super::baseline::Baseline;
use super::collector::{BurstCollector, CollectedBursts, FoundBurst, MOST_BURSTS};
use super::ddl_loss::{DdlLoss, ddl_loss};
use super::run::{LONGEST_PAUSE, moment_before};
use super::score::harm;
use super::sizes::TableSizes;
use super::summary::{ChangeKind, KindTally, digest_transactions};
use crate::history::{Direction, SeqRange};
use crate::query::coverage::end_of_transaction;
use crate::query::moment::FixedMoment;
use crate::query::range::feed_ranges;
use crate::query::selection::Selection;
use crate::query::source::Source;

const DAY: Duration = Duration::from_secs(24 * 3600);
/// What is usual is also learned from this long before the range, so that a weekly job is seen twice.
const BASELINE_TIME: Duration = Duration::from_secs(8 * DAY.as_secs());
/// But no more changes than this are read for it.
const BASELINE_CHANGES: i64 = 500_000;

/// One row of `activity`.
#[derive(Debug)]
pub struct Burst {
    pub kind: Rc<ChangeKind>,
    /// These are its first and last changes of that kind. Its transactions may reach further.
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub first_at: Time,
    pub last_at: Time,
    pub connection_id: Option<u32>,
    pub account: Option<String>,
    pub transactions: u64,
    /// It is `None` for DDL whose loss is not known.
    pub rows: Option<u64>,
    /// It is `None` if the table was empty, or its size is not known.
    pub share: Option<f64>,
    /// This is the statement behind its first change.
    pub statement: Option<Rc<str>>,
    pub score: f64,
}

/// The bursts that begin between two moments, the most suspect first. Without `since`, the range begins a day before
/// its last change.
pub fn activity(
    source: &Source,
    since: Option<&FixedMoment>,
    until: &FixedMoment,
    tables: Option<&[String]>,
) -> Result<Vec<Burst>> {
    let mut range = named_range(source, since, until)?;
    let tables = Selection::new(std::slice::from_ref(source), tables)?;
    let Some(last_change) = last_change_by_client(source, range) else { return Ok(Vec::new()) };
    if since.is_none() {
        range.after = moment_before(source, last_change, DAY);
    }
    let last_time = source.history.commit_log().holding(last_change).map(|stored| stored.commit.time);
    let baseline = Baseline::ending_at(last_time.unwrap_or_default());

    let mut wanted_versions = FxHashMap::default();
    let is_wanted = |tally: &KindTally| {
        let is_selected = || tables.has(&source.history.layout(tally.version).version.name);
        *wanted_versions.entry(tally.version).or_insert_with(is_selected)
    };
    let mut collector = BurstCollector::new(range, baseline, is_wanted);
    let end = range.last.max(FixedMoment::latest().resolve(source)?);
    let read = SeqRange::new(baseline_start(source, range.after), end);
    let sizes = digest_transactions(source, read, |transaction| collector.add(transaction))?;
    let collected = collector.finish();
    if collected.left_out > 0 {
        source.caller.warn(too_many(collected.left_out));
    }
    let bursts = rank(source, collected, sizes)?;
    source.require_kept(range.after)?;
    Ok(bursts)
}

/// The whole transactions between the moments. As in the feed, `since` may lie before the start of capture.
fn named_range(source: &Source, since: Option<&FixedMoment>, until: &FixedMoment) -> Result<SeqRange> {
    let earliest = FixedMoment::parse("earliest", &*source.caller)?;
    let ranges = feed_ranges(std::slice::from_ref(source), since.unwrap_or(&earliest), until)?;
    let SeqRange { after, last } = ranges[0];
    Ok(SeqRange::new(end_of_transaction(source, after), end_of_transaction(source, last)))
}

fn last_change_by_client(source: &Source, range: SeqRange) -> Option<Seq> {
    let mut found = None;
    source.history.scan_streaks(range, Direction::Backward, &mut |streak| {
        if !is_by_client(streak.effect.op, streak.effect.origin) {
            return ControlFlow::Continue(());
        }
        found = Some(streak.seqs.last);
        ControlFlow::Break(())
    });
    found
}

/// The moment from which the changes are read. It lies at least one pause before the range, as the runs need that.
fn baseline_start(source: &Source, since: Seq) -> Seq {
    let by_time = moment_before(source, since.next(), BASELINE_TIME);
    let by_count = end_of_transaction(source, Seq(since.0 - BASELINE_CHANGES).max(source.horizon()));
    by_time.max(by_count).min(moment_before(source, since.next(), LONGEST_PAUSE))
}

fn too_many(left_out: u64) -> Error {
    Error::new(
        ErrorCode::Refused,
        format!("activity shows only the {MOST_BURSTS} most suspect bursts"),
        format!("Another {left_out} are left out."),
        "To see those, choose a shorter range or fewer tables.",
    )
}

fn rank(source: &Source, collected: CollectedBursts, mut sizes: TableSizes) -> Result<Vec<Burst>> {
    let CollectedBursts { bursts: mut found, baseline, .. } = collected;
    // The history is quickest to read in the order of its seqs.
    found.sort_by_key(|burst| burst.tally.first_seq);
    let mut commit_log = source.history.commit_log();
    let mut accounts = source.history.account_index();
    let mut bursts = Vec::new();
    for burst in found {
        let novelty = burst.novelty(&baseline);
        let FoundBurst { tally, connection_id, first_at, last_at, transactions, .. } = burst;
        let BurstExtent { rows, share } = extent(source, &mut sizes, &tally)?;
        let mut account_at = |seq| accounts.account(connection_id?, seq);
        let account = match (account_at(tally.first_seq), account_at(tally.last_seq)) {
            (Some(first), Some(last)) if first != last => None,
            (first, last) => first.or(last),
        };
        bursts.push(Burst {
            first_seq: tally.first_seq,
            last_seq: tally.last_seq,
            first_at,
            last_at,
            connection_id,
            account,
            transactions,
            rows,
            share,
            statement: commit_log.statement(tally.first_seq),
            score: novelty * harm(tally.kind.op, rows, share),
            kind: tally.kind,
        });
    }
    bursts.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.first_seq.cmp(&a.first_seq)));
    Ok(bursts)
}

struct BurstExtent {
    rows: Option<u64>,
    share: Option<f64>,
}

fn extent(source: &Source, sizes: &mut TableSizes, tally: &KindTally) -> Result<BurstExtent> {
    let DdlLoss { rows, is_total } = if tally.kind.is_ddl() {
        ddl_loss(source, sizes, tally)?
    } else {
        DdlLoss { rows: Some(tally.rows), is_total: false }
    };
    let size = if is_total { rows } else { sizes.size_at(source, tally.size_before)? };
    let share = rows.zip(size.filter(|size| *size > 0)).map(|(rows, size)| rows as f64 / size as f64);
    Ok(BurstExtent { rows, share })
}
