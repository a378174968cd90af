//! A whole transaction, whose events can be read once, in order.

use std::ops::Range;

use model::gtid::Gtid;
use model::position::Time;
use model::resume_point::ResumePoint;
use model::server::Server;

use super::damage::{Cause, Damage};
use super::header::kind;
use super::query::Query;
use super::spool::{Spool, SpooledEvent};
use super::xid::Xid;

pub struct Transaction<'a> {
    /// Reading would resume here, just after the transaction.
    pub resume_point: &'a ResumePoint,
    pub server: Server,
    /// The time of the commit, as logged. From MySQL 8.0 on it has microseconds. Elsewhere it is the whole seconds of
    /// the last event.
    pub time: Time,
    pub gtid: Option<Gtid>,
    /// The id comes from `BEGIN` or another query event, so MariaDB's row changes have none.
    pub connection_id: Option<u32>,
    /// The server on which that connection was. It is `None` if the log shows that the transaction was committed
    /// before, and is here only replicated or replayed.
    pub server_id: Option<u32>,
    pub outcome: TransactionOutcome,
    pub(super) spool: &'a mut Spool,
    /// The ranges of the spool that were rolled back, in order.
    pub(super) undone: &'a [Range<u64>],
}

/// Says how a transaction ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TransactionOutcome {
    /// This also stands for a one-phase XA commit, and for a `ROLLBACK`, whose events are all undone.
    #[default]
    Committed,
    Prepared(Xid),
    XaCommitted(Xid),
    XaRolledBack(Xid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransactionEvent<'a> {
    pub event: Event<'a>,
    /// Whether a logged `ROLLBACK` or `ROLLBACK TO` took the event back. That is never true of an incident.
    pub undone: bool,
}

/// One event of a transaction. A body is what follows the header, without the checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    TableMap(&'a [u8]),
    Rows {
        event_type: u8,
        body: &'a [u8],
    },
    Query(Query<'a>),
    /// This is the text of the statement behind the rows that follow.
    RowsText(&'a [u8]),
    /// The log does not say all that happened: the server admits it, or its GTIDs or savepoints do not add up.
    Incident,
    /// The type of the event is not known, and the event is not marked as safe to ignore.
    Unknown(u8),
}

impl Transaction<'_> {
    pub fn next_event(&mut self) -> Result<Option<TransactionEvent<'_>>, Damage> {
        let damage = |cause| Damage { position: self.resume_point.position.clone(), cause };
        let spooled = self.spool.read().map_err(|error| damage(Cause::Spool(error)))?;
        let Some(SpooledEvent { offset, kind: event_type, flags, body }) = spooled else { return Ok(None) };
        let event = match event_type {
            kind::TABLE_MAP => Event::TableMap(body),
            _ if kind::is_rows(event_type) => Event::Rows { event_type, body },
            kind::QUERY | kind::EXECUTE_LOAD_QUERY => {
                Event::Query(Query::parse(event_type, flags, body, self.server).map_err(damage)?)
            }
            kind::ANNOTATE_ROWS => Event::RowsText(body),
            // Its first byte is a length that overflows, and that nobody reads.
            kind::ROWS_QUERY => Event::RowsText(body.get(1..).unwrap_or_default()),
            kind::INCIDENT => Event::Incident,
            other => Event::Unknown(other),
        };
        while self.undone.first().is_some_and(|range| range.end <= offset) {
            self.undone.split_off_first();
        }
        let undone = event_type != kind::INCIDENT && self.undone.first().is_some_and(|range| range.start <= offset);
        Ok(Some(TransactionEvent { event, undone }))
    }
}
