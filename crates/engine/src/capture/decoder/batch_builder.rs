//! Collects steps into batches, and marks where each transaction begins and ends.
//!
//! A transaction's `Begin` is held back until its first step, so a transaction with no steps leaves no trace. A batch
//! normally holds many transactions and ends with a checkpoint. A large transaction is cut into several batches, of
//! which only the last has a checkpoint.
//!
//! A prepared XA transaction may still be rolled back, so its steps must not be applied yet. Each batch of it is packed
//! into one `Prepare` step, which the recorder stores until a `FinishXa` step tells the outcome.

use std::mem;
use std::time::Instant;

use binlog::events::Transaction;
use model::ledger::Skip;
use model::position::Time;
use model::progress::{Commit, LogPoint};
use model::resume_point::ResumePoint;

use crate::capture::batch::{Batch, Checkpoint, Outage, RowBuffer, Step};
use crate::history::CatalogState;

/// A batch is sent at the end of the transaction that takes it past this size.
const BATCH_BYTES: usize = 256 << 10;

/// A batch that grows past this size is sent at once, even inside a transaction.
const MAX_BATCH_BYTES: usize = 4 * BATCH_BYTES;

pub(super) struct BatchBuilder {
    batch: Batch,
    /// The bytes of statement text in the batch.
    text_size: usize,
    /// The point just after the open transaction, or after the last one.
    place: LogPoint,
    /// The commit time of the log's latest transaction.
    time: Time,
    /// The open transaction's `Begin`, until its first step comes.
    pending_begin: Option<Commit>,
    /// The server whose client made the open transaction.
    server_id: Option<u32>,
    /// The text behind the coming changes, until one of them is captured.
    pending_statement: Option<String>,
    /// The XA transaction whose steps are to be stored, and not applied.
    preparing_xid: Option<String>,
    /// Whether the previous batch ended inside a transaction.
    continues_transaction: bool,
    last_checkpoint: Option<ResumePoint>,
    global_losses: u64,
}

impl BatchBuilder {
    pub fn new(at: &ResumePoint) -> Self {
        Self {
            batch: Batch::default(),
            text_size: 0,
            place: LogPoint::new(at, None),
            time: Time(0),
            pending_begin: None,
            server_id: None,
            pending_statement: None,
            preparing_xid: None,
            continues_transaction: false,
            last_checkpoint: None,
            global_losses: 0,
        }
    }

    /// Goes on at a point whose position does not compare with those before it.
    pub fn move_to(&mut self, at: &ResumePoint) {
        self.place = LogPoint::new(at, None);
    }

    /// Takes the place afresh from the resume point, since the GTIDs before an incident may not add up.
    pub fn pass_incident(&mut self, at: &ResumePoint, transaction_has_gtid: bool) {
        let own_gtid = self.place.last_gtid().filter(|_| transaction_has_gtid);
        self.place = LogPoint::new(at, own_gtid);
    }

    /// Opens a transaction of the log.
    pub fn begin(&mut self, transaction: &Transaction<'_>) {
        self.place.pass(transaction.resume_point, transaction.gtid.as_ref());
        self.time = transaction.time;
        self.server_id = transaction.server_id;
        self.pending_begin = Some(Commit {
            place: self.place.clone(),
            time: self.time,
            has_gtid: transaction.gtid.is_some(),
            connection_id: transaction.connection_id,
        });
    }

    /// Opens a transaction for steps that belong to none of the log's.
    pub fn begin_synthetic(&mut self, at: &ResumePoint) {
        self.place.pass(at, None);
        self.pending_begin = Some(Commit::synthetic(self.place.clone()));
    }

    /// Closes the open transaction.
    pub fn end(&mut self) {
        debug_assert!(self.preparing_xid.is_none(), "a prepared XA transaction is sent before it is closed");
        let has_begun = self.pending_begin.take().is_none();
        if has_begun {
            self.batch.steps.push(Step::End { server_id: self.server_id });
        }
    }

    /// Has the steps from here on stored under the XA transaction's id, and not applied.
    pub fn start_xa_prepare(&mut self, xid: String) {
        debug_assert!(self.batch.steps.is_empty(), "earlier steps would be stored with the XA transaction");
        self.preparing_xid = Some(xid);
    }

    pub fn finish_xa_prepare(&mut self) {
        debug_assert!(self.batch.steps.is_empty(), "steps of a prepared XA transaction would be applied");
        self.preparing_xid = None;
    }

    pub fn commit_xa(&mut self, xid: String) {
        self.push(Step::FinishXa { xid, commit: true });
    }

    /// A rollback changes no table, so it begins no transaction.
    pub fn roll_back_xa(&mut self, xid: String) {
        self.batch.steps.push(Step::FinishXa { xid, commit: false });
    }

    /// Adds a step to the open transaction.
    pub fn push(&mut self, step: Step) {
        if self.preparing_xid.is_none()
            && let Some(commit) = self.pending_begin.take()
        {
            self.batch.steps.push(Step::Begin(commit));
        }
        self.batch.steps.push(step);
    }

    /// Adds an outage as a transaction of its own, at the given time.
    pub fn push_outage(&mut self, outage: Outage, time: Time) {
        let commit = Commit { time, ..Commit::synthetic(self.place.clone()) };
        self.batch.steps.extend([Step::Begin(commit), Step::Outage(outage), Step::End { server_id: None }]);
    }

    /// Moves the place up to a resume point that no transaction led to.
    pub fn advance_to(&mut self, at: &ResumePoint) {
        self.place.pass(at, None);
    }

    /// Returns the buffer into which the ranges of `Rows` steps point.
    pub fn rows_mut(&mut self) -> &mut RowBuffer {
        &mut self.batch.rows
    }

    /// Counts a skipped event that may have changed any table.
    pub fn skip_all(&mut self, skip: Skip) {
        let cause = skip.reason.cause();
        self.push(Step::Skip(skip));
        self.miss_all(cause.into());
    }

    /// Ends the span of every table.
    pub fn miss_all(&mut self, cause: String) {
        self.global_losses += 1;
        self.push(Step::BreakAll(cause));
    }

    /// Has every table compared with the server's.
    pub fn doubt_all(&mut self, cause: String) {
        self.global_losses += 1;
        self.push(Step::DoubtAll(cause));
    }

    /// Counts the times that any table at all may have been changed unseen.
    pub fn global_losses(&self) -> u64 {
        self.global_losses
    }

    /// Holds the text of the statement whose changes come next.
    pub fn hold_statement(&mut self, text: &[u8]) {
        self.pending_statement = Some(String::from_utf8_lossy(text).into_owned());
    }

    pub fn forget_statement(&mut self) {
        self.pending_statement = None;
    }

    /// Adds the statement that is held, if there is one. Without `with_text`, the step only says that a new one began.
    pub fn push_statement(&mut self, with_text: bool) {
        if let Some(text) = self.pending_statement.take() {
            self.text_size += text.len();
            self.push(Step::Statement(with_text.then_some(text)));
        }
    }

    /// Whether the batch should be sent now that a transaction has ended.
    pub fn is_due(&self) -> bool {
        self.continues_transaction || self.size() > BATCH_BYTES
    }

    /// Whether the batch must be sent without waiting for the transaction's end.
    pub fn is_overfull(&self) -> bool {
        self.size() > MAX_BATCH_BYTES
    }

    /// Whether the last checkpoint that was taken is at this point.
    pub fn has_checkpoint_at(&self, at: &ResumePoint) -> bool {
        self.last_checkpoint.as_ref() == Some(at)
    }

    /// Takes the batch without a checkpoint, so the recorder cannot commit at its end.
    pub fn take_partial(&mut self) -> Batch {
        self.continues_transaction = true;
        self.take(None)
    }

    /// Takes the batch between two transactions. `catalog` is given if it changed since the last checkpoint.
    pub fn take_with_checkpoint(&mut self, at: &ResumePoint, catalog: Option<CatalogState>) -> Batch {
        debug_assert!(self.pending_begin.is_none(), "a checkpoint lies between transactions");
        self.continues_transaction = false;
        self.last_checkpoint = Some(at.clone());
        self.take(Some(Checkpoint { resume_point: at.clone(), place: self.place.clone(), time: self.time, catalog }))
    }

    fn take(&mut self, end: Option<Checkpoint>) -> Batch {
        let next = self.batch.with_same_room(MAX_BATCH_BYTES);
        let mut batch = mem::replace(&mut self.batch, next);
        self.text_size = 0;
        if let Some(xid) = &self.preparing_xid {
            batch = self.pack_prepared(batch, xid.clone());
        }
        batch.end = end;
        batch.received = Instant::now();
        batch
    }

    /// Packs a batch of a prepared XA transaction into one step.
    ///
    /// What its rows showed of a table's schema holds whether or not it commits. So those steps are taken out, and go
    /// first, in a transaction of their own.
    fn pack_prepared(&self, mut prepared: Batch, xid: String) -> Batch {
        let changes_schema = |step: &mut Step| matches!(step, Step::Define { .. } | Step::Drop { .. });
        let mut steps: Vec<Step> = prepared.steps.extract_if(.., changes_schema).collect();
        if !steps.is_empty() {
            steps.insert(0, Step::Begin(Commit::synthetic(self.place.clone())));
            steps.push(Step::End { server_id: None });
        }
        steps.push(Step::Prepare { xid, part: prepared.to_part() });
        Batch { steps, ..Batch::default() }
    }

    fn size(&self) -> usize {
        self.batch.rows.size() + self.text_size + self.batch.steps.len() * size_of::<Step>()
    }
}
