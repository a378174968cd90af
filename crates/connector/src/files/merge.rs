//! Merges the logs of several servers by commit time. The transactions of each log stay in their order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;

use binlog::events::TransactionOutcome;
use binlog::events::writer::EventWriter;
use client::Cancel;
use model::error::Error;

use super::errors::unwritable;
use super::inputs::Input;
use super::raw_events::RawEvents;
use super::request::{WriteRequest, Written};
use super::server_log::{OpenInput, PendingTransaction, PreparedRows, ServerLog};
use super::transaction_filter::TransactionFilter;

pub struct LogMerge<'a> {
    request: &'a WriteRequest,
    cancel: &'a Cancel,
    writer: EventWriter<BufWriter<&'a File>>,
    filter: TransactionFilter<'a>,
    warnings: Vec<String>,
    /// These count the transactions that were written.
    with_gtid: u64,
    without_gtid: u64,
    /// This counts the XA commits that were wanted, but whose rows lie before the inputs.
    orphaned_commits: u64,
}

impl<'a> LogMerge<'a> {
    pub fn new(
        request: &'a WriteRequest,
        cancel: &'a Cancel,
        writer: EventWriter<BufWriter<&'a File>>,
        filter: TransactionFilter<'a>,
        warnings: Vec<String>,
    ) -> Self {
        Self { request, cancel, writer, filter, warnings, with_gtid: 0, without_gtid: 0, orphaned_commits: 0 }
    }

    /// Writes the transactions of all the logs, and ends the file. `inputs` holds each server's files.
    pub fn run(mut self, inputs: &[Vec<Input>]) -> Result<Written, Error> {
        let mut logs: Vec<_> = inputs.iter().map(|files| ServerLog::new(files)).collect();
        // This holds the time of each log's pending transaction and the index of the log, with the earliest on top.
        let mut due = BinaryHeap::new();
        for (index, log) in logs.iter_mut().enumerate() {
            if let Some(time) = log.advance(&mut self.warnings, self.cancel)? {
                due.push(Reverse((time, index)));
            }
        }
        while let Some(Reverse((time, index))) = due.pop() {
            if self.request.ends_before(time) {
                break;
            }
            let log = &mut logs[index];
            self.copy_pending(log)?;
            if let Some(time) = log.advance(&mut self.warnings, self.cancel)? {
                due.push(Reverse((time, index)));
            }
        }
        let only_prepared = logs.iter().map(|log| log.prepared.len() as u64).sum();
        self.add_final_warnings(only_prepared);
        let bytes = self.writer.finish().map_err(|error| unwritable(&self.request.output, error))?;
        Ok(Written { transactions: self.with_gtid + self.without_gtid, bytes, warnings: self.warnings })
    }

    fn copy_pending(&mut self, log: &mut ServerLog<'_>) -> Result<(), Error> {
        let Some(PendingTransaction { range, end }) = log.pending.take() else { return Ok(()) };
        let Some(file) = &mut log.file else { return Ok(()) };
        let is_wanted = self.request.covers(log.clock);
        let was_copied = match end.outcome {
            TransactionOutcome::Committed => is_wanted && self.copy(&mut file.events, &range)?,
            TransactionOutcome::Prepared(xid) => {
                log.prepared.insert(xid, PreparedRows { path: file.path, range });
                false
            }
            TransactionOutcome::XaRolledBack(xid) => {
                log.prepared.remove(&xid);
                false
            }
            TransactionOutcome::XaCommitted(xid) => match log.prepared.remove(&xid) {
                _ if !is_wanted => false,
                Some(rows) => self.copy_prepared(&rows, file)? && self.copy(&mut file.events, &range)?,
                None => {
                    self.orphaned_commits += 1;
                    false
                }
            },
        };
        if was_copied {
            if end.gtid.is_some() {
                self.with_gtid += 1;
            } else {
                self.without_gtid += 1;
            }
        }
        Ok(())
    }

    /// Copies the rows of an XA transaction, which may lie in an earlier file than its commit.
    fn copy_prepared(&mut self, rows: &PreparedRows<'_>, file: &mut OpenInput<'_>) -> Result<bool, Error> {
        if rows.path == file.path {
            self.copy(&mut file.events, &rows.range)
        } else {
            self.copy(&mut RawEvents::open(rows.path)?, &rows.range)
        }
    }

    /// Copies one group. Returns false if the filter leaves nothing of it.
    fn copy(&mut self, events: &mut RawEvents, range: &Range<u64>) -> Result<bool, Error> {
        events.enter(range)?;
        let is_kept = self.filter.read(events, self.cancel)?;
        if is_kept {
            self.filter.write(&mut self.writer, self.cancel)?;
        }
        Ok(is_kept)
    }

    fn add_final_warnings(&mut self, only_prepared: u64) {
        let filtered = &self.filter.warnings;
        for (count, what) in [
            (self.orphaned_commits, "XA commits left out, because their rows were logged before the first input file"),
            (only_prepared, "XA transactions left out, as they were only prepared"),
            (self.writer.renumbered(), "GTIDs given a higher number, so that those of each domain rise"),
            (
                filtered.system_changes,
                "changes of accounts and system tables left out, because include or exclude was given",
            ),
            (filtered.unread_statements, "statements kept unfiltered, because their tables could not be determined"),
        ] {
            if count > 0 {
                self.warnings.push(format!("{what}: {count}"));
            }
        }
        if self.with_gtid > 0 && self.without_gtid > 0 {
            self.warnings.push("only some transactions have a GTID: replay with mysqlbinlog --skip-gtids".into());
        }
    }
}
