//! Keeps a target's tables as the history has them, in rounds that each go from one moment to a later one.
//!
//! A round ends before a transaction with DDL, which gets a round of its own. It first gives the tables their shapes
//! (`arrange`), then writes the net changes, and commits them with the sink's watermark (`rows`).
//!
//! Each table always holds the rows of some moment. One that cannot be answered at the round's end, as during a heal,
//! waits at the last moment that could, while the others go on.

mod arrange;
pub mod log;
mod mirror;
pub mod mysql;
mod rows;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use engine::delivery::held::{TargetContents, TargetTable};
use model::change::Seq;
use model::error::Error;
use model::layout::Layout;
use model::span::Span;
use model::version::TableId;
use serde_json::json;
use target::SinkTarget;

use super::ffi::datum::Cell;
use super::ffi::scan::Compare::AtMost;
use super::ffi::spi;
use super::read::names::Selection;
use super::read::table::TableAt;
use super::storage::commit_log::CommitLog;
use super::storage::keys::AsOfRule;
use super::storage::meta::Source;
use super::storage::sink::{Sink, SinkKind};

type Result<T> = std::result::Result<T, Error>;

/// A round takes so many changes, and the rest of the last one's transaction.
const ROUND: i64 = 200_000;

/// What a sink does with the history.
pub trait Deliver {
    /// The moment that the target has reached. `None` before the first round.
    fn seq(&self) -> Option<Seq>;
    /// Whether some table waits at an earlier moment, or is not there yet.
    fn is_waiting(&self) -> bool;
    /// Goes towards `last`, within the worker's transaction.
    fn round(&mut self, last: Seq) -> Result<()>;
    /// Finds out whether the target is still there.
    fn ping(&mut self) -> Result<()>;
}

/// What the worker lends to a sink.
#[derive(Clone)]
pub struct Host {
    /// A sign of life.
    pub pulse: Rc<dyn Fn()>,
    /// Those of the sink's foreign server, and those of its source's.
    pub options: [Vec<(String, String)>; 2],
    /// Whether the last try ended in an error, whose row is worth some cost to find.
    pub is_retry: bool,
}

pub fn open(sink: Sink, host: Host) -> Result<Box<dyn Deliver>> {
    let mut target: Box<dyn SinkTarget> = match sink.kind {
        SinkKind::Log => return Ok(Box::new(log::Log::new(sink))),
        SinkKind::Mirror => Box::new(mirror::Mirror::open(&sink, &host)?),
        SinkKind::MySql => Box::new(mysql::MySql::open(&sink, &host)?),
    };
    let (seq, held) = target.recall()?;
    Ok(Box::new(Delivery {
        source: sink.source.source()?,
        tables: Selection::stored(sink.tables.as_deref())?,
        seq: seq.unwrap_or(sink.seq.unwrap_or(sink.start)),
        is_new: seq.is_none(),
        is_resumed: false,
        held: held.into_iter().map(|held| (held.table, held)).collect(),
        waiting: BTreeSet::new(),
        left: BTreeSet::new(),
        pulse: host.pulse,
        target,
        sink,
    }))
}

struct Delivery {
    sink: Sink,
    source: Source,
    tables: Selection,
    target: Box<dyn SinkTarget>,
    pulse: Rc<dyn Fn()>,
    seq: Seq,
    /// The target has no watermark yet.
    is_new: bool,
    /// Whether this session has looked at every table.
    is_resumed: bool,
    held: BTreeMap<TableId, TargetTable>,
    waiting: BTreeSet<TableId>,
    /// Gone from the source, and kept in the target because `DROP` is skipped.
    left: BTreeSet<TableId>,
}

impl Deliver for Delivery {
    fn seq(&self) -> Option<Seq> {
        self.is_resumed.then_some(self.seq)
    }

    fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn round(&mut self, last: Seq) -> Result<()> {
        let id = self.source.id;
        let to = if self.is_new { self.seq } else { self.end_of_round(last) };
        let mut tables = id.tables_defined(self.seq, to);
        if !self.is_resumed {
            self.finish_loads()?;
            let all = Vec::from_iter(id.all_versions().filter(|version| version.captured && version.holds(to)));
            tables.extend(all.iter().map(|version| version.table).chain(self.held.keys().copied()));
        }
        if !tables.is_empty() {
            tables.append(&mut self.left);
        }
        let waited = std::mem::take(&mut self.waiting);
        tables.extend(&waited);
        let ready = self.arrange(&tables, to)?;
        self.write_rows(ready, to)?;
        if to > self.seq || !self.is_resumed || waited != self.waiting {
            self.target.commit(to)?;
            let kept = self.waiting.iter().filter_map(|table| self.held.get(table)?.moment(to)).min();
            save(&self.sink, to, kept.unwrap_or(to), &self.waiting);
        }
        (self.seq, self.is_new, self.is_resumed) = (to, false, true);
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        self.target.ping()
    }
}

/// `kept` is the earliest moment that the sink may still read.
fn save(sink: &Sink, seq: Seq, kept: Seq, waiting: &BTreeSet<TableId>) {
    let sql = "UPDATE mysql_cdc.sink SET seq = $2, kept = $3, waits = $4, waiting = $5::jsonb WHERE id = $1";
    let some = json!(Vec::from_iter(waiting.iter().take(100))).to_string();
    let [id, waits] = [sink.id.0, waiting.len() as i32].map(Cell::Int);
    spi::query(sql, &[id, Cell::BigInt(seq.0), Cell::BigInt(kept.0), waits, Cell::text(some)]);
}

/// The end of the transaction that holds the `Seq`, or `last` if that is earlier.
fn end_of_transaction(commit_log: &mut CommitLog, seq: Seq, last: Seq) -> Seq {
    commit_log.following(seq).map_or(last, |next| next.previous().min(last))
}

impl Delivery {
    /// Depends on nothing but the history, so that a round which a crash cut short is not made shorter.
    fn end_of_round(&self, last: Seq) -> Seq {
        let mut commit_log = CommitLog::open(self.source.id);
        let end = end_of_transaction(&mut commit_log, Seq(self.seq.0 + ROUND), last).max(self.seq);
        let Some(ddl) = self.source.id.next_definition(self.seq).filter(|ddl| *ddl <= end) else { return end };
        let before = commit_log.holding(ddl).map(|(first, _)| first.previous()).filter(|before| *before > self.seq);
        before.unwrap_or_else(|| end_of_transaction(&mut commit_log, ddl, end))
    }

    fn layout_at(&self, table: TableId, moment: Seq) -> Option<Arc<Layout>> {
        let version = self.source.id.versions_of(table).find(|version| version.since <= moment);
        version.filter(|version| version.holds(moment)).map(|version| self.source.id.layout(version.id))
    }

    fn span_at(&self, table: TableId, moment: Seq) -> Option<Span> {
        self.source.id.spans(table, AtMost, moment).next()
    }

    /// As the sink read it at a moment, even if `verify` has since found that moment to be in doubt.
    fn table_at(&self, table: TableId, moment: Seq) -> Option<TableAt> {
        let (layout, span) = (self.layout_at(table, moment)?, self.span_at(table, moment)?);
        Some(TableAt { source: self.source.clone(), layout, rule: AsOfRule::of(&span, moment) })
    }

    /// Whether the table's changes in the history lead from its rows at one moment to those at another.
    fn is_unbroken(&self, table: TableId, from: Seq, to: Seq) -> bool {
        self.span_at(table, to).is_some_and(|span| span.since <= from && span.answers(to))
    }

    /// Notes it in the target's transaction.
    fn hold(&mut self, held: TargetTable) -> Result<()> {
        if self.held.get(&held.table) != Some(&held) {
            self.target.remember(&held)?;
            self.held.insert(held.table, held);
        }
        Ok(())
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        self.held.remove(&table).map_or(Ok(()), |_| self.target.forget(table))
    }

    /// Leaves the table as it is, and looks at it again in the next round.
    fn postpone(&mut self, table: TableId) -> Result<()> {
        self.waiting.insert(table);
        let in_step = self.held.get(&table).filter(|held| held.contents == TargetContents::InStep).cloned();
        in_step.map_or(Ok(()), |held| self.hold(TargetTable { contents: TargetContents::At(self.seq), ..held }))
    }
}
