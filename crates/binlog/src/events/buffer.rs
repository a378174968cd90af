//! Collects the events of one transaction: it decides which to keep, which were rolled back, and which is the last.
//!
//! ```text
//!            GTID event            BEGIN               XID, COMMIT, ROLLBACK, XA PREPARE
//! Between --------------> Opened ---------> Begun -----------------------------------------> Ended
//!    ^                       '------------------------ one statement, such as DDL ----------^  |
//!    '------------------------------------------- close ---------------------------------------'
//! ```
//!
//! MariaDB's GTID event can stand for `BEGIN` as well. An event that needs a transaction and finds none opens one.

use std::ops::Range;
use std::path::PathBuf;

use super::damage::Cause;
use super::gtids::GtidEvent;
use super::header::{EventHeader, kind};
use super::query::{self, Query};
use super::savepoint::{Savepoint, SavepointName};
use super::spool::Spool;
use super::transaction::TransactionOutcome;
use super::xid::Xid;
use crate::bytes::ByteReader;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransactionStage {
    /// No transaction is open.
    Between,
    /// A transaction is open with no `BEGIN` so far, so one statement will end it.
    Opened,
    /// A transaction is open, and lasts until an event ends it explicitly.
    Begun,
    /// The transaction is whole, and its events can be read.
    Ended,
}

pub struct TransactionBuffer {
    pub stage: TransactionStage,
    pub gtid_event: GtidEvent,
    pub connection_id: Option<u32>,
    pub outcome: TransactionOutcome,
    pub spool: Spool,
    /// The ranges of the spool that were rolled back, in order.
    pub undone: Vec<Range<u64>>,
    /// Whether table maps and rows are kept, or only statements.
    pub keeps_rows: bool,
    savepoints: Vec<Savepoint>,
}

impl TransactionBuffer {
    pub fn new(spool_folder: PathBuf) -> Self {
        Self {
            stage: TransactionStage::Between,
            gtid_event: GtidEvent::default(),
            connection_id: None,
            outcome: TransactionOutcome::Committed,
            spool: Spool::new(spool_folder),
            undone: Vec::new(),
            keeps_rows: true,
            savepoints: Vec::new(),
        }
    }

    /// Starts a transaction, and drops whatever was held.
    pub fn open(&mut self, gtid_event: GtidEvent) {
        self.close();
        self.stage = if gtid_event.begins { TransactionStage::Begun } else { TransactionStage::Opened };
        self.gtid_event = gtid_event;
        self.connection_id = None;
        self.outcome = TransactionOutcome::Committed;
    }

    /// Drops the events that are held.
    pub fn close(&mut self) {
        self.stage = TransactionStage::Between;
        self.spool.clear();
        self.undone.clear();
        self.savepoints.clear();
    }

    /// Takes the next event. `more_follows` is true if the transaction's length says that this event is not its last.
    pub fn push(&mut self, header: &EventHeader, body: &[u8], more_follows: bool) -> Result<(), Cause> {
        if self.stage == TransactionStage::Ended {
            return Err(Cause::Bytes("a compressed transaction has more events after its commit"));
        }
        match header.kind {
            rows if kind::is_rows(rows) || matches!(rows, kind::TABLE_MAP | kind::ROWS_QUERY | kind::ANNOTATE_ROWS) => {
                self.ensure_open();
                if self.keeps_rows {
                    self.keep(rows, body)?;
                }
            }
            kind::XID => self.end(TransactionOutcome::Committed),
            kind::QUERY | kind::EXECUTE_LOAD_QUERY => self.push_query(header.kind, header.flags, body, more_follows)?,
            kind::COMPRESSED_QUERY => {
                self.push_query(kind::QUERY, header.flags, &query::unpack(body)?, more_follows)?
            }
            kind::XA_PREPARE => {
                let mut bytes = ByteReader::new(body);
                let one_phase = bytes.u8()? != 0;
                let outcome = if one_phase {
                    TransactionOutcome::Committed
                } else {
                    TransactionOutcome::Prepared(Xid::read(&mut bytes)?)
                };
                self.end(outcome);
            }
            kind::INCIDENT => {
                self.incident()?;
                if self.stage == TransactionStage::Opened && !more_follows {
                    self.end(TransactionOutcome::Committed);
                }
            }
            // These hold what a statement needs in order to run again, or are the server's own housekeeping.
            kind::INTVAR | kind::RAND | kind::USER_VAR => {}
            kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK | kind::DELETE_FILE => {}
            kind::STOP | kind::IGNORABLE | kind::CHECKPOINT | kind::START_ENCRYPTION => {}
            kind::TRANSACTION_CONTEXT | kind::VIEW_CHANGE => {}
            _ if header.is_ignorable() => {}
            unknown => {
                let alone = self.stage == TransactionStage::Between;
                self.ensure_open();
                self.keep(unknown, &[])?;
                if alone {
                    self.end(TransactionOutcome::Committed);
                }
            }
        }
        Ok(())
    }

    /// Notes in the transaction that the log does not say all that happened.
    pub fn incident(&mut self) -> Result<(), Cause> {
        self.ensure_open();
        self.keep(kind::INCIDENT, &[])
    }

    pub fn end(&mut self, outcome: TransactionOutcome) {
        self.ensure_open();
        self.stage = TransactionStage::Ended;
        self.outcome = outcome;
    }

    fn ensure_open(&mut self) {
        if self.stage == TransactionStage::Between {
            self.open(GtidEvent::default());
        }
    }

    fn keep(&mut self, kind: u8, body: &[u8]) -> Result<(), Cause> {
        self.spool.push(kind, 0, body).map_err(Cause::Spool)
    }

    /// The server words the statements that control a transaction itself, whatever the client typed.
    fn push_query(&mut self, kind: u8, flags: u16, body: &[u8], more_follows: bool) -> Result<(), Cause> {
        let (Query { text, connection_id, .. }, _settings) = Query::split(kind, body)?;
        self.ensure_open();
        self.connection_id.get_or_insert(connection_id);
        if text == b"BEGIN" || text.starts_with(b"XA START ") {
            self.stage = TransactionStage::Begun;
        } else if text == b"COMMIT" {
            self.end(TransactionOutcome::Committed);
        } else if text == b"ROLLBACK" {
            self.undo_from(0);
            self.end(TransactionOutcome::Committed);
        } else if let Some(name) = text.strip_prefix(b"SAVEPOINT ") {
            self.savepoints.push(Savepoint { name: SavepointName::parse(name), spool_offset: self.spool.end() });
        } else if let Some(name) = text.strip_prefix(b"ROLLBACK TO ") {
            self.roll_back_to(&SavepointName::parse(name))?;
        } else if let Some(xid) = text.strip_prefix(b"XA COMMIT ") {
            self.end(TransactionOutcome::XaCommitted(Xid::parse(xid)?));
        } else if let Some(xid) = text.strip_prefix(b"XA ROLLBACK ") {
            self.end(TransactionOutcome::XaRolledBack(Xid::parse(xid)?));
        } else if !text.starts_with(b"XA END ") {
            self.push_statement(kind, flags, body, more_follows)?;
        }
        Ok(())
    }

    fn push_statement(&mut self, kind: u8, flags: u16, mut body: &[u8], more_follows: bool) -> Result<(), Cause> {
        if self.stage == TransactionStage::Opened && more_follows {
            self.stage = TransactionStage::Begun;
        }
        // MySQL 8.0 adds these words to a `CREATE … SELECT`. Outside a transaction they end a comment or a routine.
        if self.stage == TransactionStage::Begun {
            body = body.strip_suffix(b" START TRANSACTION").unwrap_or(body);
        }
        if !self.gtid_event.has_no_effect {
            self.spool.push(kind, flags, body).map_err(Cause::Spool)?;
        }
        if self.stage == TransactionStage::Opened {
            self.end(TransactionOutcome::Committed);
        }
        Ok(())
    }

    /// The savepoint stays, and those after it go. If it is not certain which one the server chose, that is an
    /// incident.
    fn roll_back_to(&mut self, name: &SavepointName) -> Result<(), Cause> {
        while self.savepoints.last().is_some_and(|savepoint| !savepoint.name.may_equal(name)) {
            self.savepoints.pop();
        }
        match self.savepoints.last() {
            Some(savepoint) if savepoint.name.surely_equals(name) => self.undo_from(savepoint.spool_offset),
            _ => self.incident()?,
        }
        Ok(())
    }

    /// Marks all events from this offset in the spool on as rolled back.
    fn undo_from(&mut self, offset: u64) {
        while self.undone.last().is_some_and(|range| range.start >= offset) {
            self.undone.pop();
        }
        self.undone.push(offset..self.spool.end());
    }
}
