//! The view `transactions`: each of MySQL's transactions, with what it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::change::{Op, Seq, is_by_client};
use model::error::Result;
use model::layout::Layout;
use model::progress::Commit;
use model::version::VersionId;

use super::condition::ViewField;
use super::estimate::CHANGES_PER_TRANSACTION;
use super::row::{SourceRead, ViewRow, ViewRows};
use crate::history::SeqRange;
use crate::query::paging::{PageUnit, SeqPager};
use crate::query::selection::Selection;
use crate::query::source::Source;

#[derive(Default)]
pub struct TransactionSummary {
    pub txn: Seq,
    /// It is `None` unless it was asked for.
    pub commit: Option<Commit>,
    /// The transaction changed these versions of tables.
    versions: BTreeMap<VersionId, Arc<Layout>>,
    pub inserts: i64,
    pub updates: i64,
    pub deletes: i64,
    /// It is asked for together with the commit.
    pub account: Option<String>,
    /// This is the kind of its first DDL.
    pub ddl_kind: Option<&'static str>,
}

impl TransactionSummary {
    /// The names of the tables that it changed, in order.
    pub fn tables(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.versions.values().map(|layout| layout.version.name.to_string()).collect();
        names.into_iter().collect()
    }

    fn count(&mut self, op: Op) {
        match op {
            Op::Insert => self.inserts += 1,
            Op::Update | Op::Rekey => self.updates += 1,
            Op::Delete => self.deletes += 1,
            _ => self.ddl_kind = self.ddl_kind.or(op.ddl_kind()),
        }
    }
}

impl ViewRow for TransactionSummary {
    const CHANGES_PER_ROW: f64 = CHANGES_PER_TRANSACTION;

    fn read(read: &SourceRead, range: SeqRange) -> ViewRows<Self> {
        let source = read.source.clone();
        let tables = read.tables.clone();
        let wants_commit = read.details.commit;
        let pager = SeqPager::new(whole_transactions(read, range), read.direction, PageUnit::Transaction);
        Box::new(pager.rows(move |pager| read_page(&source, pager, &tables, wants_commit)))
    }

    fn rank(&self, field: ViewField) -> i64 {
        match field {
            ViewField::Time => self.commit.as_ref().map_or(i64::MIN, |commit| commit.time.0),
            _ => self.txn.0,
        }
    }
}

/// The seqs of the transactions that begin in the range.
fn whole_transactions(read: &SourceRead, range: SeqRange) -> SeqRange {
    let mut commit_log = read.source.history.commit_log();
    let after = commit_log.end_of_transaction(range.after, read.whole.last);
    SeqRange::new(after, commit_log.end_of_transaction(range.last, read.whole.last))
}

fn read_page(
    source: &Source,
    pager: &mut SeqPager,
    tables: &Selection,
    wants_commit: bool,
) -> Result<Vec<TransactionSummary>> {
    let mut page: Vec<TransactionSummary> = Vec::new();
    let mut layouts = BTreeMap::new();
    let read = pager.read_page(&*source.history, &mut |_| true, |change| {
        if !is_by_client(change.op, change.origin) {
            return None;
        }
        if page.last().is_none_or(|last| last.txn != change.txn) {
            page.push(TransactionSummary { txn: change.txn, ..TransactionSummary::default() });
        }
        let summary = page.last_mut()?;
        summary.count(change.op);
        summary.versions.entry(change.version).or_insert_with(|| {
            layouts.entry(change.version).or_insert_with(|| source.history.layout(change.version)).clone()
        });
        Some(0)
    });
    page.retain(|summary| summary.versions.values().any(|layout| tables.has(&layout.version.name)));
    if wants_commit {
        let mut commit_log = source.history.commit_log();
        let mut accounts = source.history.account_index();
        for summary in &mut page {
            summary.commit = commit_log.holding(summary.txn).map(|stored| stored.commit);
            let connection_id = summary.commit.as_ref().and_then(|commit| commit.connection_id);
            summary.account = connection_id.and_then(|id| accounts.account(id, summary.txn));
        }
    }
    source.require_kept(read.after)?;
    Ok(page)
}
