//! A running read of the log: packets in, transactions out.
//!
//! A *scan* is a stream that leaves table maps and rows out. It serves to find a place, or DDL.

use std::io::Read;

use binlog::events::header::{EventHeader, FIRST_OFFSET, kind};
use binlog::events::{Assembler, Restart, Transaction};
use model::error::{Error, ErrorCode, Result};
use model::gtid::GtidSet;
use model::position::Position;
use model::resume_point::ResumePoint;

use super::connection::ReplicaConnection;
use super::errors::{self, binlog_changed, garbled, unreachable};
use super::server::{BinlogServer, ReplicaSettings, file_after};
use super::watch::ResetWatch;
use super::wire::Wire;
use crate::mysql_errors::{in_log, is_torn};
use crate::protocol::marker;

/// A stream is of no use after an error.
pub struct BinlogStream {
    connection: ReplicaConnection,
    assembler: Assembler,
    settings: ReplicaSettings,
    watch: ResetWatch,
}

pub enum StreamItem<'a> {
    Transaction(Transaction<'a>),
    /// The resume point has just entered the first file since the server was started.
    Restart(Restart),
    Idle,
}

/// This is what came of trying to read one event.
#[derive(Clone, Copy)]
enum EventRead {
    NoneYet,
    /// An event was read, and it ended no transaction.
    Passed,
    EndedTransaction,
}

impl BinlogStream {
    /// Turns a connection into a stream from a resume point. Returns `None` if the log there does not fit the resume
    /// point's fingerprint.
    pub(super) fn start(mut server: BinlogServer, resume_point: &ResumePoint) -> Result<Option<Self>> {
        // A proxy may give each connection another server.
        if server.info.identity != resume_point.server {
            return Ok(None);
        }
        let end = server.end()?;
        let settings = server.settings.clone();
        // The last event before the resume point is read again, to compare its checksum.
        let wanted = resume_point.fingerprint.last_event.map_or(resume_point.position.offset, |event| event.offset);
        // The request has 32 bits for the offset. One beyond them is reached from the top of the file.
        let offset = u32::try_from(wanted).unwrap_or(FIRST_OFFSET as u32);
        let mut stream = Self {
            connection: server.request_binlog(&resume_point.position.file, offset)?,
            assembler: Assembler::new(resume_point.clone(), settings.spool_folder.clone()),
            watch: ResetWatch::new(settings.clone(), end),
            settings,
        };
        let fits = stream.reach(resume_point, offset.into())?;
        Ok(fits.then_some(stream))
    }

    /// Goes on, with a new connection, from a resume point that was made a moment ago.
    pub(super) fn resume(server: &BinlogServer, resume_point: &ResumePoint) -> Result<Self> {
        let other = BinlogServer::connect(&server.settings)?;
        Self::start(other, resume_point)?.ok_or_else(binlog_changed)
    }

    /// Opens a scan at a position, before which the log has `gtids`.
    pub(super) fn scan_from(server: &BinlogServer, position: Position, gtids: Option<GtidSet>) -> Result<Self> {
        let resume_point = ResumePoint { gtids, ..ResumePoint::new(&server.info.identity, position) };
        let mut stream = Self::resume(server, &resume_point)?;
        stream.statements_only();
        Ok(stream)
    }

    /// Opens a scan that stands before the file's first transaction.
    pub(super) fn scan_file(server: &mut BinlogServer, file: &Position) -> Result<Self> {
        // A file's own list leaves out the transactions that MySQL never had in a log.
        let gtids = server.purged_gtids()?;
        let mut stream = Self::scan_from(server, Position::new(&file.file, FIRST_OFFSET), gtids)?;
        stream.pass_file_header()?;
        Ok(stream)
    }

    /// Without `wait`, the stream is idle as soon as the socket is dry. With it, the stream is idle after a short while
    /// of that, or at once if the resume point has moved.
    pub fn next(&mut self, mut wait: bool) -> Result<StreamItem<'_>> {
        loop {
            let offset = self.resume_point().position.offset;
            match self.read_event(wait)? {
                EventRead::NoneYet => return Ok(StreamItem::Idle),
                EventRead::EndedTransaction => return Ok(StreamItem::Transaction(self.assembler.transaction())),
                EventRead::Passed => {}
            }
            if self.resume_point().position.offset != offset {
                wait = false;
            }
            if let Some(restart) = self.assembler.take_restart() {
                return Ok(StreamItem::Restart(restart));
            }
        }
    }

    /// The resume point is always between transactions. It also moves over rotations, and other events outside them.
    pub fn resume_point(&self) -> &ResumePoint {
        self.assembler.resume_point()
    }

    /// Leaves table maps and rows out of the transactions, which makes the stream a scan.
    pub fn statements_only(&mut self) {
        self.assembler.statements_only();
    }

    /// Waits for one event, and gives the transaction that it ends.
    pub(super) fn next_event(&mut self) -> Result<Option<Transaction<'_>>> {
        loop {
            match self.read_event(true)? {
                EventRead::NoneYet => {}
                EventRead::Passed => return Ok(None),
                EventRead::EndedTransaction => return Ok(Some(self.assembler.transaction())),
            }
        }
    }

    /// Reads on to the file's list of earlier GTIDs, which follows its format event.
    fn pass_file_header(&mut self) -> Result<()> {
        loop {
            match peek_kind(&mut self.connection.wire, true)? {
                None => {}
                Some(kind::START_ENCRYPTION) => {
                    self.read_event(true)?;
                }
                Some(kind::PREVIOUS_GTIDS | kind::GTID_LIST) => {
                    self.read_event(true)?;
                    return Ok(());
                }
                Some(_) => return Ok(()),
            }
        }
    }

    fn read_event(&mut self, wait: bool) -> Result<EventRead> {
        self.settings.cancel.check()?;
        let event_kind = match peek_kind(&mut self.connection.wire, wait) {
            Ok(Some(event_kind)) => event_kind,
            Ok(None) => return Ok(EventRead::NoneYet),
            Err(error) if is_torn(&error) && self.pass_torn_end()? => return Ok(EventRead::Passed),
            Err(error) => return Err(error),
        };
        self.watch.see(event_kind, &self.assembler.resume_point().position)?;
        let ends_transaction = if event_kind == kind::PAYLOAD {
            self.read_compressed_transaction()?
        } else {
            self.assembler.push(receive_event(&mut self.connection.wire)?)?
        };
        Ok(if ends_transaction { EventRead::EndedTransaction } else { EventRead::Passed })
    }

    /// Such an event can be huge, so it is unpacked as its frames come. Returns whether it ended a transaction.
    fn read_compressed_transaction(&mut self) -> Result<bool> {
        let mut packet = self.connection.wire.stream();
        let mut ok_marker = [0];
        let pushed = match packet.read_exact(&mut ok_marker) {
            Ok(()) => self.assembler.push_payload(&mut packet).map_err(Error::from),
            Err(error) => Err(unreachable(error)),
        };
        match packet.error {
            Some(cause) => Err(cause),
            None => pushed,
        }
    }

    /// After a crash MariaDB leaves a half-written transaction at the end of its file, and cannot send past it. The
    /// reading goes on in the next file, if that file's list of GTIDs shows that the transaction was rolled back.
    /// Returns whether it does.
    fn pass_torn_end(&mut self) -> Result<bool> {
        let mut server = BinlogServer::connect(&self.settings)?;
        let resume_point = self.resume_point();
        let files = server.files()?;
        if !server.info.is_mariadb() || server.info.identity != resume_point.server {
            return Ok(false);
        }
        let Some(next) = file_after(&files, &resume_point.position) else { return Ok(false) };
        if Self::scan_file(&mut server, next)?.resume_point().gtids != resume_point.gtids {
            return Ok(false);
        }
        let end = server.end()?;
        self.connection = server.request_binlog(&next.file, FIRST_OFFSET as u32)?;
        self.watch = ResetWatch::new(self.settings.clone(), end);
        Ok(true)
    }

    /// Passes what the server sends before the resume point, from `offset` on. Returns whether that fits the resume
    /// point's fingerprint.
    fn reach(&mut self, resume_point: &ResumePoint, mut offset: u64) -> Result<bool> {
        let ResumePoint { position, fingerprint, .. } = resume_point;
        let wire = &mut self.connection.wire;
        // First comes a rotate event that repeats the request, and then the format event.
        receive_event(wire)?;
        let format = receive_event(wire)?;
        self.assembler.push(format)?;
        let file_created = self.assembler.resume_point().fingerprint.file_created;
        if fingerprint.file_created.is_some() && fingerprint.file_created != file_created {
            return Ok(false);
        }
        if offset == FIRST_OFFSET && position.offset > FIRST_OFFSET {
            offset += format.len() as u64;
        }
        let mut checksum = None;
        while offset < position.offset {
            let event = match receive_event(wire) {
                // In another log, the offset may well lie inside an event.
                Err(error) if error.code == ErrorCode::Damaged => return Ok(false),
                event => event?,
            };
            let Ok(header) = EventHeader::parse(event) else { return Ok(false) };
            if header.is_repeated() {
                continue;
            }
            // A heartbeat or a rotation means that the file ends too soon.
            if header.is_artificial() {
                return Ok(false);
            }
            offset = header.end_after(offset);
            self.watch.see(header.kind, position)?;
            checksum = self.assembler.fingerprint(event);
            self.assembler.resume_after(header.kind);
        }
        Ok(offset == position.offset && fingerprint.last_event.is_none_or(|event| Some(event.checksum) == checksum))
    }
}

/// Returns the type of the next event and leaves it unread, or `None` if no event has come.
fn peek_kind(wire: &mut Wire, wait: bool) -> Result<Option<u8>> {
    const KIND_AT: usize = 4;
    let Some(packet) = wire.peek(wait)? else { return Ok(None) };
    let event_kind = event_in(packet)?.get(KIND_AT).ok_or_else(garbled)?;
    Ok(Some(*event_kind))
}

fn receive_event(wire: &mut Wire) -> Result<&[u8]> {
    event_in(wire.receive()?)
}

fn event_in(packet: &[u8]) -> Result<&[u8]> {
    match packet {
        [marker::OK, event @ ..] => Ok(event),
        [marker::ERROR, ..] => Err(errors::from_packet(packet, |error| in_log(error, "REPLICATION SLAVE"))),
        [marker::EOF, ..] => Err(unreachable("MySQL ended the stream, as it does when it shuts down.")),
        _ => Err(garbled()),
    }
}
