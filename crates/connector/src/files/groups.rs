//! The first of two cursors that go through a file. It finds where each transaction ends, and that it is sound.
//!
//! Only then does the second cursor, in `raw_events.rs`, give the transaction's events. So nothing is shown of a
//! damaged or unfinished transaction, and yet a transaction of any size takes no more memory than its largest event.

use std::ops::Range;
use std::path::Path;

use binlog::events::header::FIRST_OFFSET;
use binlog::events::{Assembler, TransactionOutcome};
use client::Cancel;
use model::error::Error;
use model::gtid::Gtid;
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use super::binlog_file::BinlogFile;

/// A whole transaction, or one event between two transactions.
pub struct EventGroup {
    /// The offsets of its events in the file.
    pub range: Range<u64>,
    /// This is `None` for an event between two transactions.
    pub end: Option<TransactionEnd>,
}

/// Says when and how a transaction ended.
pub struct TransactionEnd {
    pub time: Time,
    pub gtid: Option<Gtid>,
    pub outcome: TransactionOutcome,
}

pub struct EventGroups {
    file: BinlogFile,
    assembler: Assembler,
}

impl EventGroups {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (file, _) = BinlogFile::open(path)?;
        let top = ResumePoint::new("", Position::new(&file.name(), FIRST_OFFSET));
        let mut assembler = Assembler::new(top, std::env::temp_dir());
        assembler.statements_only();
        Ok(Self { file, assembler })
    }

    /// Returns the next group, or `None` if the file holds no more whole ones.
    pub fn advance(&mut self, cancel: &Cancel) -> Result<Option<EventGroup>, Error> {
        let start = self.reached();
        while let Some(event) = self.file.feed(&mut self.assembler)? {
            cancel.check()?;
            if self.reached() > start {
                let end = if event.ends_transaction { Some(self.transaction_end()) } else { None };
                return Ok(Some(EventGroup { range: start..self.reached(), end }));
            }
        }
        Ok(None)
    }

    /// After the last group, this returns a warning if the file ends in the middle of a transaction.
    pub fn warning(&self) -> Option<String> {
        let offset = self.reached();
        if offset >= self.file.length {
            return None;
        }
        let path = self.file.path.display();
        Some(format!("{path} is cut short: its last transaction, from offset {offset} on, is left out"))
    }

    fn transaction_end(&mut self) -> TransactionEnd {
        let transaction = self.assembler.transaction();
        TransactionEnd { time: transaction.time, gtid: transaction.gtid, outcome: transaction.outcome }
    }

    /// Returns the offset after the last whole group.
    fn reached(&self) -> u64 {
        self.assembler.resume_point().position.offset
    }
}
