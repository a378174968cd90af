//! Reads one server's files for a merge, a transaction at a time.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::slice;

use binlog::events::Xid;
use client::Cancel;
use model::error::Error;
use model::position::Time;

use super::groups::{EventGroups, TransactionEnd};
use super::inputs::Input;
use super::raw_events::RawEvents;

pub struct ServerLog<'a> {
    unopened: slice::Iter<'a, Input>,
    /// The file that holds the pending transaction.
    pub file: Option<OpenInput<'a>>,
    /// The transaction that [`Self::advance`] found, until the merge takes it.
    pub pending: Option<PendingTransaction>,
    /// The latest commit time so far. Logged times can fall, and a window of time must cut a log at two points only.
    pub clock: Time,
    /// An XA transaction takes effect at its commit, so its rows wait here for that.
    pub prepared: HashMap<Xid, PreparedRows<'a>>,
}

/// A file with its two cursors.
pub struct OpenInput<'a> {
    pub path: &'a Path,
    groups: EventGroups,
    pub events: RawEvents,
}

pub struct PendingTransaction {
    pub range: Range<u64>,
    pub end: TransactionEnd,
}

/// Says where the rows of a prepared XA transaction lie.
pub struct PreparedRows<'a> {
    pub path: &'a Path,
    pub range: Range<u64>,
}

impl<'a> ServerLog<'a> {
    pub fn new(files: &'a [Input]) -> Self {
        Self { unopened: files.iter(), file: None, pending: None, clock: Time(0), prepared: HashMap::new() }
    }

    /// Finds the next transaction and returns its time, or `None` at the end of the last file.
    pub fn advance(&mut self, warnings: &mut Vec<String>, cancel: &Cancel) -> Result<Option<Time>, Error> {
        loop {
            if let Some(file) = &mut self.file {
                while let Some(group) = file.groups.advance(cancel)? {
                    if let Some(end) = group.end {
                        self.clock = self.clock.max(end.time);
                        self.pending = Some(PendingTransaction { range: group.range, end });
                        return Ok(Some(self.clock));
                    }
                }
                if let Some(warning) = file.groups.warning() {
                    warnings.push(warning);
                }
            }
            let Some(Input { path, .. }) = self.unopened.next() else { return Ok(None) };
            self.file = Some(OpenInput { path, groups: EventGroups::open(path)?, events: RawEvents::open(path)? });
        }
    }
}
