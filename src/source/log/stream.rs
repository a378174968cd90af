//! A running read of the log: packets in, transactions out.

use std::io::Read;

use super::catalog::Catalog;
use super::connection::Connection;
use super::errors::{self, garbled, unreachable};
use super::watch::Watch;
use super::wire::Wire;
use crate::binlog::events::header::{FIRST_OFFSET, Header, kind};
use crate::binlog::events::{Assembler, Restart, Transaction};
use crate::model::bookmark::Bookmark;
use crate::source::denial::{in_log, is_torn};
use crate::source::{Cancel, ErrorClass, SourceError};

/// Is of no use after an error.
pub struct Log {
    connection: Connection,
    assembler: Assembler,
    cancel: Cancel,
    watch: Watch,
}

pub enum Next<'a> {
    Transaction(Transaction<'a>),
    /// The bookmark has just entered the first file since the server was started.
    Restart(Restart),
    Idle,
}

impl Log {
    /// `None` if the log there does not fit the bookmark's seal.
    pub(super) fn start(mut catalog: Catalog, bookmark: &Bookmark) -> Result<Option<Self>, SourceError> {
        // A proxy may give each connection another server.
        if catalog.identity != bookmark.server {
            return Ok(None);
        }
        let end = catalog.end()?;
        let Catalog { reader, mut connection, server, .. } = catalog;
        let wanted = bookmark.seal.last_event.map_or(bookmark.position.offset, |event| event.offset);
        // The request has 32 bits for the offset. One beyond them is reached from the top of the file.
        let offset = u32::try_from(wanted).unwrap_or(FIRST_OFFSET as u32);
        connection.request_log(&reader, &bookmark.position.file, offset, server.is_mariadb())?;
        let assembler = Assembler::new(bookmark.clone(), reader.spool_folder.clone());
        let mut log = Self { connection, assembler, cancel: reader.cancel.clone(), watch: Watch::new(reader, end) };
        Ok(log.reach(bookmark, offset.into())?.then_some(log))
    }

    /// Without `wait`, is idle as soon as the socket is dry. With it, is idle after a short while of that, or at
    /// once if the bookmark has moved.
    pub fn next(&mut self, mut wait: bool) -> Result<Next<'_>, SourceError> {
        loop {
            let offset = self.bookmark().position.offset;
            match self.step(wait)? {
                None => return Ok(Next::Idle),
                Some(true) => return Ok(Next::Transaction(self.assembler.transaction())),
                Some(false) => wait &= self.bookmark().position.offset == offset,
            }
            if let Some(restart) = self.assembler.take_restart() {
                return Ok(Next::Restart(restart));
            }
        }
    }

    /// Always between transactions. It also moves over rotations, and other events outside them.
    pub fn bookmark(&self) -> &Bookmark {
        self.assembler.bookmark()
    }

    /// For a scan for DDL: leaves table maps and rows out of the transactions.
    pub fn statements_only(&mut self) {
        self.assembler.statements_only();
    }

    /// Waits for one event, and gives the transaction that it ends.
    pub(super) fn next_event(&mut self) -> Result<Option<Transaction<'_>>, SourceError> {
        loop {
            if let Some(ended) = self.step(true)? {
                return Ok(ended.then(|| self.assembler.transaction()));
            }
        }
    }

    /// Reads on to the file's list of earlier GTIDs, which follows its format event.
    pub(super) fn pass_file_header(&mut self) -> Result<(), SourceError> {
        loop {
            match peek_kind(&mut self.connection.0, true)? {
                None => {}
                Some(kind::START_ENCRYPTION) => _ = self.step(true)?,
                Some(kind::PREVIOUS_GTIDS | kind::GTID_LIST) => return self.step(true).map(drop),
                Some(_) => return Ok(()),
            }
        }
    }

    /// Whether the next event ends a transaction; `None` if there is none yet.
    fn step(&mut self, wait: bool) -> Result<Option<bool>, SourceError> {
        self.cancel.check()?;
        let event_kind = match peek_kind(&mut self.connection.0, wait) {
            Ok(Some(event_kind)) => event_kind,
            Ok(None) => return Ok(None),
            Err(error) if is_torn(&error) && self.pass_torn_end()? => return Ok(Some(false)),
            Err(error) => return Err(error),
        };
        let wire = &mut self.connection.0;
        self.watch.see(event_kind, &self.assembler.bookmark().position)?;
        let ended = match event_kind {
            kind::PAYLOAD => {
                let mut packet = wire.stream();
                let pushed = packet.read_exact(&mut [0]).map(|()| self.assembler.push_payload(&mut packet));
                packet.error.map_or(pushed.map_err(unreachable), Err)??
            }
            _ => self.assembler.push(receive_event(wire)?)?,
        };
        Ok(Some(ended))
    }

    /// After a crash MariaDB leaves a half-written transaction at the end of its file, and cannot send past it. The
    /// reading goes on in the next file, if that file's list of GTIDs shows that the transaction was rolled back.
    fn pass_torn_end(&mut self) -> Result<bool, SourceError> {
        let reader = self.watch.reader().clone();
        let mut catalog = Catalog::open(&reader)?;
        let bookmark = self.bookmark();
        let mut later = catalog.files()?.into_iter().skip_while(|file| file.file != bookmark.position.file);
        let Some(next) = later.nth(1).filter(|_| catalog.server.is_mariadb() && catalog.identity == bookmark.server)
        else {
            return Ok(false);
        };
        if catalog.top_of(&next)?.bookmark().gtids != bookmark.gtids {
            return Ok(false);
        }
        let end = catalog.end()?;
        catalog.connection.request_log(&reader, &next.file, FIRST_OFFSET as u32, true)?;
        self.connection = catalog.connection;
        self.watch = Watch::new(reader, end);
        Ok(true)
    }

    /// Passes what the server sends before the bookmark, from `offset` on. False if that breaks the seal.
    fn reach(&mut self, bookmark: &Bookmark, mut offset: u64) -> Result<bool, SourceError> {
        let Bookmark { position, seal, .. } = bookmark;
        let wire = &mut self.connection.0;
        // First comes a rotate event that repeats the request, and then the format event.
        receive_event(wire)?;
        let format = receive_event(wire)?;
        self.assembler.push(format)?;
        if seal.file_created.is_some_and(|created| Some(created) != self.assembler.bookmark().seal.file_created) {
            return Ok(false);
        }
        let after_format = FIRST_OFFSET + format.len() as u64;
        if offset == FIRST_OFFSET && position.offset > FIRST_OFFSET {
            offset = after_format;
        }
        let mut checksum = None;
        while offset < position.offset {
            let event = match receive_event(wire) {
                // In another log, the offset may well lie inside an event.
                Err(error) if error.class == ErrorClass::Damaged => return Ok(false),
                event => event?,
            };
            if Header::parse(event).is_ok_and(|header| header.is_repeated()) {
                continue;
            }
            // A heartbeat or a rotation means that the file ends too soon.
            let Some(header) = Header::parse(event).ok().filter(|header| !header.is_artificial()) else {
                return Ok(false);
            };
            offset = header.end_after(offset);
            self.watch.see(header.kind, position)?;
            checksum = self.assembler.fingerprint(event);
            self.assembler.resume_after(header.kind);
        }
        Ok(offset == position.offset && seal.last_event.is_none_or(|event| Some(event.checksum) == checksum))
    }
}

fn peek_kind(wire: &mut Wire, wait: bool) -> Result<Option<u8>, SourceError> {
    const KIND_AT: usize = 4;
    wire.peek(wait)?.map(|packet| event(packet)?.get(KIND_AT).copied().ok_or_else(garbled)).transpose()
}

fn receive_event(wire: &mut Wire) -> Result<&[u8], SourceError> {
    event(wire.receive()?)
}

fn event(packet: &[u8]) -> Result<&[u8], SourceError> {
    match packet {
        [0, event @ ..] => Ok(event),
        [0xff, ..] => Err(errors::from_packet(packet, |error| in_log(error, "REPLICATION SLAVE"))),
        [0xfe, ..] => Err(unreachable("MySQL ended the stream, as it does when it shuts down.")),
        _ => Err(garbled()),
    }
}
