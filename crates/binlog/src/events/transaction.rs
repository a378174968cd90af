//! A whole transaction, to be walked once.

use std::ops::Range;

use model::gtid::Gtid;
use model::position::Time;
use model::resume_point::ResumePoint;
use model::server::Server;

use super::header::kind;
use super::spool::{Held, Spool};
use super::{Cause, Damage, Query, Xid};

pub struct Transaction<'a> {
    /// Just after it.
    pub resume_point: &'a ResumePoint,
    pub server: Server,
    /// Of the commit, as logged: to the microsecond from MySQL 8.0 on, else the whole seconds of the last event.
    pub time: Time,
    pub gtid: Option<Gtid>,
    /// From `BEGIN` or another query event, so `None` for MariaDB's row changes.
    pub connection_id: Option<u32>,
    pub fate: Fate,
    pub(super) spool: &'a mut Spool,
    /// Places in the spool, in order.
    pub(super) undone: &'a [Range<u64>],
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// Also a one-phase XA commit, and a `ROLLBACK`, whose events are all undone.
    #[default]
    Committed,
    Prepared(Xid),
    XaCommitted(Xid),
    XaRolledBack(Xid),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Logged<'a> {
    pub event: Event<'a>,
    /// Taken back by a logged `ROLLBACK` or `ROLLBACK TO`. Never true of an incident.
    pub undone: bool,
}

/// A body is what follows the header, without the checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    TableMap(&'a [u8]),
    Rows {
        event_type: u8,
        body: &'a [u8],
    },
    Query(Query<'a>),
    /// The statement behind the rows that follow.
    RowsText(&'a [u8]),
    /// The log does not say all that happened: the server admits it, or its GTIDs or savepoints do not add up.
    Incident,
    /// Of a type that is not known, and not marked as safe to ignore.
    Unknown(u8),
}

impl Transaction<'_> {
    pub fn next_event(&mut self) -> Result<Option<Logged<'_>>, Damage> {
        let damage = |cause| Damage { position: self.resume_point.position.clone(), cause };
        let Some(Held { place, kind: event_type, flags, body }) =
            self.spool.read().map_err(|error| damage(Cause::Spool(error)))?
        else {
            return Ok(None);
        };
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
        while self.undone.first().is_some_and(|range| range.end <= place) {
            self.undone.split_off_first();
        }
        let undone = event_type != kind::INCIDENT && self.undone.first().is_some_and(|range| range.start <= place);
        Ok(Some(Logged { event, undone }))
    }
}
