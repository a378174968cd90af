//! A session that answers small queries as text, until it is turned into a stream of events.

use model::error::{Error, Result};
use mysql_common::io::ParseBuf;
use mysql_common::packets::{BinlogDumpFlags, ComBinlogDump};

use super::errors::{self, garbled};
use super::handshake::log_in;
use super::wire::{Wire, serialized};
use crate::cancel::Cancel;
use crate::endpoint::Endpoint;
use crate::mysql_errors;
use crate::protocol::marker;
use crate::server_info::TextQueries;

const COM_QUIT: u8 = 1;
const COM_QUERY: u8 = 3;
/// This byte stands for NULL in a row.
const NULL: u8 = 0xfb;
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
const MAX_ANSWER_LENGTH: usize = 64 << 20;

pub struct ReplicaConnection {
    pub wire: Wire,
}

/// This says which part of a query's answer the next packet belongs to.
enum AnswerPart {
    Start,
    Columns,
    Rows,
}

impl ReplicaConnection {
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        Ok(Self { wire: log_in(endpoint, cancel)? })
    }

    /// From here on the server sends events, and a heartbeat for each idle second. Only MariaDB may be asked for
    /// `annotations`.
    pub fn request_binlog(&mut self, server_id: u32, file: &str, offset: u32, annotations: bool) -> Result<()> {
        // The write timeout is how long the server bears with a reader whose own consumer is stalled.
        self.text_rows(
            "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
             @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, \
             @mariadb_slave_capability = 4, SESSION net_write_timeout = 3600",
        )?;
        let flags = BinlogDumpFlags::from_bits_retain(if annotations { MARIADB_SEND_ANNOTATIONS } else { 0 });
        let request = ComBinlogDump::new(server_id).with_filename(file.as_bytes()).with_pos(offset).with_flags(flags);
        self.wire.command(&serialized(&request))
    }
}

impl TextQueries for ReplicaConnection {
    fn text_rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        self.wire.command(&[&[COM_QUERY], sql.as_bytes()].concat())?;
        let mut rows = Vec::new();
        let mut length = 0;
        let mut part = AnswerPart::Start;
        while length < MAX_ANSWER_LENGTH {
            let packet = self.wire.receive()?;
            length += packet.len() + size_of::<Vec<String>>();
            part = match (part, packet) {
                (_, [marker::ERROR, ..]) => {
                    return Err(errors::from_packet(packet, |error| mysql_errors::in_log(error, "REPLICATION CLIENT")));
                }
                // A row can start with the same byte as the end of the rows, but is then longer.
                (AnswerPart::Start, [marker::OK, ..]) | (AnswerPart::Rows, [marker::EOF, _, _, _, _]) => {
                    return Ok(rows);
                }
                (AnswerPart::Columns, [marker::EOF, ..]) => AnswerPart::Rows,
                (AnswerPart::Start | AnswerPart::Columns, _) => AnswerPart::Columns,
                (AnswerPart::Rows, _) => {
                    rows.push(parse_row(ParseBuf(packet)).ok_or_else(garbled)?);
                    AnswerPart::Rows
                }
            };
        }
        Err(garbled())
    }

    fn unexpected(_question: &str) -> Error {
        garbled()
    }
}

impl Drop for ReplicaConnection {
    /// Says goodbye, so that MySQL logs no aborted connection.
    fn drop(&mut self) {
        _ = self.wire.command(&[COM_QUIT]);
    }
}

fn parse_row(mut packet: ParseBuf) -> Option<Vec<String>> {
    let mut values = Vec::new();
    while let Some(&first) = packet.0.first() {
        if first == NULL {
            packet.checked_eat(1)?;
            values.push(String::new());
        } else {
            values.push(String::from_utf8_lossy(packet.checked_eat_lenenc_str()?).into_owned());
        }
    }
    Some(values)
}
