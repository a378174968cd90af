//! Reduces each of MySQL's transactions to how many rows of each kind it changed.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use model::change::{Op, Seq, is_by_client};
use model::error::Result;
use model::layout::Layout;
use model::position::Time;
use model::version::VersionId;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::sizes::{SizeMark, TableSizes};
use crate::history::{ChangeEffect, CommitLog, Direction, SeqRange, Streak};
use crate::query::source::Source;

/// The caches of kinds and of versions start afresh once they hold this many.
const MOST_CACHED: usize = 20_000;

/// This hash of a kind's table name, operation and columns stands for the kind in maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KindId(u64);

/// Changes are of one kind if they do the same to the same columns of one table.
#[derive(Debug)]
pub struct ChangeKind {
    pub(super) id: KindId,
    /// The table's name, as `db.table`.
    pub table_name: String,
    pub op: Op,
    /// The columns that an update changed, in the table's order.
    pub changed: Option<Vec<String>>,
}

impl ChangeKind {
    pub(super) fn is_ddl(&self) -> bool {
        self.op.ddl_kind().is_some()
    }
}

/// The changes of one kind in one transaction.
#[derive(Clone)]
pub(super) struct KindTally {
    pub kind: Rc<ChangeKind>,
    /// This is the table's version at the first change.
    pub version: VersionId,
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub rows: u64,
    pub size_before: SizeMark,
}

/// When a transaction was committed: by the clock, and by its number among those that were read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CommitStamp {
    pub time: Time,
    pub ordinal: u64,
}

#[derive(Default)]
pub(super) struct TransactionDigest {
    pub first_seq: Seq,
    pub stamp: CommitStamp,
    pub connection_id: Option<u32>,
    pub tallies: Vec<KindTally>,
}

/// Shows `visit` each transaction of the range that has a client's change, for as long as it asks for more. The range
/// must hold whole transactions. It returns how the tables grew meanwhile.
pub(super) fn digest_transactions(
    source: &Source,
    range: SeqRange,
    mut visit: impl FnMut(&TransactionDigest) -> ControlFlow<()>,
) -> Result<TableSizes> {
    let mut digester = Digester::new(source);
    let mut stopped_after = None;
    source.history.scan_streaks(range, Direction::Forward, &mut |streak| {
        if streak.txn != digester.digest.first_seq && digester.end_transaction(&mut visit).is_break() {
            stopped_after = Some(streak.txn.previous());
            return ControlFlow::Break(());
        }
        digester.add(streak);
        ControlFlow::Continue(())
    });
    _ = digester.end_transaction(&mut visit);
    source.require_kept(range.after)?;
    digester.sizes.end_at(stopped_after.unwrap_or(range.last));
    Ok(digester.sizes)
}

struct NamedLayout {
    layout: Arc<Layout>,
    name_hash: u64,
}

struct Digester<'a> {
    source: &'a Source,
    commit_log: Box<dyn CommitLog>,
    versions: FxHashMap<VersionId, NamedLayout>,
    kinds: FxHashMap<KindId, Rc<ChangeKind>>,
    sizes: TableSizes,
    digest: TransactionDigest,
    /// This finds each kind among the tallies of the open transaction.
    tally_indexes: FxHashMap<KindId, usize>,
}

impl<'a> Digester<'a> {
    fn new(source: &'a Source) -> Self {
        Self {
            source,
            commit_log: source.history.commit_log(),
            versions: FxHashMap::default(),
            kinds: FxHashMap::default(),
            sizes: TableSizes::default(),
            digest: TransactionDigest::default(),
            tally_indexes: FxHashMap::default(),
        }
    }

    fn add(&mut self, streak: Streak<'_>) {
        let Streak { seqs, txn, effect } = streak;
        self.digest.first_seq = txn;
        if effect.op == Op::Snapshot {
            return;
        }
        let NamedLayout { layout, name_hash } = self.versions.entry(effect.version).or_insert_with(|| {
            let layout = self.source.history.layout(effect.version);
            NamedLayout { name_hash: xxh3_64(layout.version.name.to_string().as_bytes()), layout }
        });
        let size_before = self.sizes.pass(layout.version.table, streak);
        if !is_by_client(effect.op, effect.origin) {
            return;
        }
        let id = kind_id(*name_hash, streak, &mut *self.commit_log);
        let tallies = &mut self.digest.tallies;
        let index = *self.tally_indexes.entry(id).or_insert(tallies.len());
        if let Some(tally) = tallies.get_mut(index) {
            tally.last_seq = seqs.last;
            tally.rows += streak.changes();
            return;
        }
        tallies.push(KindTally {
            kind: self.kinds.entry(id).or_insert_with(|| Rc::new(describe(id, layout, effect))).clone(),
            version: effect.version,
            first_seq: streak.first_seq(),
            last_seq: seqs.last,
            rows: streak.changes(),
            size_before,
        });
    }

    fn end_transaction(&mut self, visit: &mut impl FnMut(&TransactionDigest) -> ControlFlow<()>) -> ControlFlow<()> {
        let mut flow = ControlFlow::Continue(());
        // A transaction can be missing only if it was pruned meanwhile, which is refused at the end.
        if !self.digest.tallies.is_empty()
            && let Some(stored) = self.commit_log.holding(self.digest.first_seq)
        {
            self.digest.stamp = CommitStamp { time: stored.commit.time, ordinal: self.digest.stamp.ordinal + 1 };
            self.digest.connection_id = stored.commit.connection_id;
            flow = visit(&self.digest);
        }
        for tally in self.digest.tallies.drain(..) {
            self.tally_indexes.remove(&tally.kind.id);
        }
        if self.kinds.len().max(self.versions.len()) > MOST_CACHED {
            self.kinds.clear();
            self.versions.clear();
        }
        flow
    }
}

/// A change of key is an update like any other.
fn shown_op(op: Op) -> Op {
    if op == Op::Rekey { Op::Update } else { op }
}

/// DDL is of one kind if its text differs only in digits, as that of a job which drops each day's partition does.
fn kind_id(name_hash: u64, streak: Streak<'_>, commit_log: &mut dyn CommitLog) -> KindId {
    let mut hash = xxh3_64_with_seed(&[shown_op(streak.effect.op) as u8], name_hash);
    for column in &streak.effect.changed {
        hash = xxh3_64_with_seed(column.as_bytes(), hash);
    }
    if streak.effect.op.ddl_kind().is_some()
        && let Some(statement) = commit_log.statement(streak.first_seq())
    {
        let without_digits: Vec<u8> = statement.bytes().filter(|byte| !byte.is_ascii_digit()).collect();
        hash = xxh3_64_with_seed(&without_digits, hash);
    }
    KindId(hash)
}

fn describe(id: KindId, layout: &Layout, effect: &ChangeEffect) -> ChangeKind {
    let op = shown_op(effect.op);
    let changed = layout.table_order().filter(|column| effect.changed.contains(&column.name));
    ChangeKind {
        id,
        table_name: layout.version.name.to_string(),
        op,
        changed: (op == Op::Update).then(|| changed.map(|column| column.name.clone()).collect()),
    }
}
