//! The events of one transaction: which to keep, which were taken back, and which is the last.

use std::ops::Range;
use std::path::PathBuf;

use xxhash_rust::xxh3::xxh3_64;

use super::bytes::Bytes;
use super::gtids::Opening;
use super::header::{Header, kind};
use super::spool::Spool;
use super::{Cause, Fate, Query, Xid, query};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// No transaction is open.
    Between,
    /// With no `BEGIN` so far: one statement will end it.
    Opened,
    Begun,
    Ended,
}

pub struct Group {
    pub stage: Stage,
    pub opening: Opening,
    pub connection_id: Option<u32>,
    pub fate: Fate,
    pub spool: Spool,
    pub undone: Vec<Range<u64>>,
    pub keeps_rows: bool,
    savepoints: Vec<Savepoint>,
}

impl Group {
    pub fn new(spool_folder: PathBuf) -> Self {
        Self {
            stage: Stage::Between,
            opening: Opening::default(),
            connection_id: None,
            fate: Fate::Committed,
            spool: Spool::new(spool_folder),
            undone: Vec::new(),
            keeps_rows: true,
            savepoints: Vec::new(),
        }
    }

    pub fn open(&mut self, opening: Opening) {
        self.close();
        self.stage = if opening.begins { Stage::Begun } else { Stage::Opened };
        (self.opening, self.connection_id, self.fate) = (opening, None, Fate::Committed);
    }

    /// Lets go of the events.
    pub fn close(&mut self) {
        self.stage = Stage::Between;
        self.spool.clear();
        self.undone.clear();
        self.savepoints.clear();
    }

    /// `more_follows` if the transaction's length says that this event is not its last.
    pub fn push(&mut self, header: &Header, body: &[u8], more_follows: bool) -> Result<(), Cause> {
        if self.stage == Stage::Ended {
            return Err(Cause::Bytes("a compressed transaction goes on after its end"));
        }
        match header.kind {
            rows if kind::is_rows(rows) || matches!(rows, kind::TABLE_MAP | kind::ROWS_QUERY | kind::ANNOTATE_ROWS) => {
                self.ensure_open();
                if self.keeps_rows {
                    self.keep(rows, body)?;
                }
            }
            kind::XID => self.end(Fate::Committed),
            kind::QUERY | kind::EXECUTE_LOAD_QUERY => self.query(header.kind, header.flags, body, more_follows)?,
            kind::COMPRESSED_QUERY => self.query(kind::QUERY, header.flags, &query::unpack(body)?, more_follows)?,
            kind::XA_PREPARE => {
                let mut bytes = Bytes(body);
                let one_phase = bytes.u8()? != 0;
                self.end(if one_phase { Fate::Committed } else { Fate::Prepared(Xid::read(&mut bytes)?) });
            }
            kind::INCIDENT => {
                self.incident()?;
                if self.stage == Stage::Opened && !more_follows {
                    self.end(Fate::Committed);
                }
            }
            // What a statement needs in order to run again, and the server's own housekeeping.
            kind::INTVAR | kind::RAND | kind::USER_VAR => {}
            kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK | kind::DELETE_FILE => {}
            kind::STOP | kind::IGNORABLE | kind::CHECKPOINT | kind::START_ENCRYPTION => {}
            kind::TRANSACTION_CONTEXT | kind::VIEW_CHANGE => {}
            _ if header.is_ignorable() => {}
            unknown => {
                let alone = self.stage == Stage::Between;
                self.ensure_open();
                self.keep(unknown, &[])?;
                if alone {
                    self.end(Fate::Committed);
                }
            }
        }
        Ok(())
    }

    pub fn incident(&mut self) -> Result<(), Cause> {
        self.ensure_open();
        self.keep(kind::INCIDENT, &[])
    }

    pub fn end(&mut self, fate: Fate) {
        self.ensure_open();
        (self.stage, self.fate) = (Stage::Ended, fate);
    }

    fn ensure_open(&mut self) {
        if self.stage == Stage::Between {
            self.open(Opening::default());
        }
    }

    fn keep(&mut self, kind: u8, body: &[u8]) -> Result<(), Cause> {
        self.spool.push(kind, 0, body).map_err(Cause::Spool)
    }

    /// The server words the statements that steer a transaction itself, whatever the client typed.
    fn query(&mut self, kind: u8, flags: u16, body: &[u8], more_follows: bool) -> Result<(), Cause> {
        let Query { text, connection_id, .. } = Query::split(kind, body)?.0;
        self.ensure_open();
        self.connection_id.get_or_insert(connection_id);
        if text == b"BEGIN" || text.starts_with(b"XA START ") {
            self.stage = Stage::Begun;
        } else if text == b"COMMIT" {
            self.end(Fate::Committed);
        } else if text == b"ROLLBACK" {
            self.undo_from(0);
            self.end(Fate::Committed);
        } else if let Some(name) = text.strip_prefix(b"SAVEPOINT ") {
            self.savepoints.push(Savepoint::new(name, self.spool.end()));
        } else if let Some(name) = text.strip_prefix(b"ROLLBACK TO ") {
            self.roll_back_to(&Savepoint::new(name, 0))?;
        } else if let Some(xid) = text.strip_prefix(b"XA COMMIT ") {
            self.end(Fate::XaCommitted(Xid::parse(xid)?));
        } else if let Some(xid) = text.strip_prefix(b"XA ROLLBACK ") {
            self.end(Fate::XaRolledBack(Xid::parse(xid)?));
        } else if !text.starts_with(b"XA END ") {
            self.statement(kind, flags, body, more_follows)?;
        }
        Ok(())
    }

    fn statement(&mut self, kind: u8, flags: u16, mut body: &[u8], more_follows: bool) -> Result<(), Cause> {
        if self.stage == Stage::Opened && more_follows {
            self.stage = Stage::Begun;
        }
        // MySQL 8.0 adds these words to a `CREATE … SELECT`. Outside a transaction they end a comment or a routine.
        if self.stage == Stage::Begun {
            body = body.strip_suffix(b" START TRANSACTION").unwrap_or(body);
        }
        if !self.opening.void {
            self.spool.push(kind, flags, body).map_err(Cause::Spool)?;
        }
        if self.stage == Stage::Opened {
            self.end(Fate::Committed);
        }
        Ok(())
    }

    /// The savepoint stays, and those after it go.
    fn roll_back_to(&mut self, wanted: &Savepoint) -> Result<(), Cause> {
        while self.savepoints.pop_if(|savepoint| !savepoint.may_be(wanted)).is_some() {}
        match self.savepoints.last().filter(|savepoint| savepoint.name == wanted.name) {
            Some(savepoint) => self.undo_from(savepoint.place),
            None => self.incident()?,
        }
        Ok(())
    }

    fn undo_from(&mut self, place: u64) {
        while self.undone.pop_if(|range| range.start >= place).is_some() {}
        self.undone.push(place..self.spool.end());
    }
}

/// `RELEASE` is not logged, so a transaction may pile up millions. Hence a hash in place of the name.
struct Savepoint {
    name: u64,
    characters: usize,
    ascii: bool,
    place: u64,
}

impl Savepoint {
    fn new(quoted: &[u8], place: u64) -> Self {
        // The quotes depend on the session's settings, which can change between two statements.
        let (quote, mut rest) = match quoted {
            [quote @ (b'`' | b'"'), inner @ .., _] => (Some(*quote), inner),
            bare => (None, bare),
        };
        // No name of 64 characters is longer.
        let (mut name, mut length) = ([0; 256], 0);
        while let (Some(&byte), Some(slot)) = (rest.split_off_first(), name.get_mut(length)) {
            (*slot, length) = (byte.to_ascii_lowercase(), length + 1);
            // 5.7 doubles a quote in `SAVEPOINT`, but not in `ROLLBACK TO`.
            if Some(byte) == quote && rest.first() == Some(&byte) {
                rest.split_off_first();
            }
        }
        let name = &name[..length];
        let characters = name.iter().filter(|&byte| byte & 0xc0 != 0x80).count();
        Self { name: xxh3_64(name), characters, ascii: name.is_ascii(), place }
    }

    /// The server compares names by a collation, in which `é` is `E`.
    fn may_be(&self, other: &Self) -> bool {
        self.name == other.name || self.characters == other.characters && !(self.ascii && other.ascii)
    }
}
