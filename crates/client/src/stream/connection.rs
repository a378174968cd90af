//! A session that answers small queries as text, until it is turned into a stream of events.

use model::error::Error;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{BinlogDumpFlags, ComBinlogDump};

use super::BinlogReader;
use super::errors::{self, garbled};
use super::login::{log_in, serialized};
use super::wire::Wire;
use crate::denial::in_log;

const COM_QUIT: u8 = 1;
const COM_QUERY: u8 = 3;
const NULL: u8 = 0xfb;
const MARIADB_SEND_ANNOTATIONS: u16 = 2;
const MAX_ANSWER_LENGTH: usize = 64 << 20;

pub struct Connection(pub Wire);

impl Connection {
    pub fn open(reader: &BinlogReader) -> Result<Self, Error> {
        log_in(&reader.endpoint, &reader.cancel).map(Self)
    }

    /// NULL reads as the empty text.
    pub fn rows(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        self.0.command(&[&[COM_QUERY], sql.as_bytes()].concat())?;
        let (mut rows, mut length, mut part) = (Vec::new(), 0, Part::Start);
        while length < MAX_ANSWER_LENGTH {
            let packet = self.0.receive()?;
            length += packet.len() + size_of::<Vec<String>>();
            part = match (part, packet) {
                (_, [0xff, ..]) => {
                    return Err(errors::from_packet(packet, |error| in_log(error, "REPLICATION CLIENT")));
                }
                (Part::Start, [0, ..]) | (Part::Rows, [0xfe, _, _, _, _]) => return Ok(rows),
                (Part::Columns, [0xfe, ..]) => Part::Rows,
                (Part::Start | Part::Columns, _) => Part::Columns,
                (Part::Rows, _) => {
                    rows.push(row(ParseBuf(packet)).ok_or_else(garbled)?);
                    Part::Rows
                }
            };
        }
        Err(garbled())
    }

    /// The first values of the first row.
    pub fn values<const N: usize>(&mut self, sql: &str) -> Result<[String; N], Error> {
        let row = self.rows(sql)?.into_iter().next().unwrap_or_default();
        row.first_chunk().cloned().ok_or_else(garbled)
    }

    /// From here on the server sends events, and a heartbeat for each idle second.
    pub fn request_log(&mut self, reader: &BinlogReader, file: &str, offset: u32, mariadb: bool) -> Result<(), Error> {
        // The write timeout is how long the server bears with a reader whose own consumer is stalled.
        self.rows(
            "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum, \
             @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000, \
             @mariadb_slave_capability = 4, SESSION net_write_timeout = 3600",
        )?;
        let flags = if mariadb && reader.annotations { MARIADB_SEND_ANNOTATIONS } else { 0 };
        let request = ComBinlogDump::new(reader.server_id).with_filename(file.as_bytes()).with_pos(offset);
        self.0.command(&serialized(&request.with_flags(BinlogDumpFlags::from_bits_retain(flags))))
    }
}

impl Drop for Connection {
    /// Or else the server logs an aborted connection.
    fn drop(&mut self) {
        _ = self.0.command(&[COM_QUIT]);
    }
}

enum Part {
    Start,
    Columns,
    Rows,
}

fn row(mut packet: ParseBuf) -> Option<Vec<String>> {
    let mut values = Vec::new();
    while let Some(&first) = packet.0.first() {
        let value =
            if first == NULL { packet.checked_eat(1).map(|_| &[][..]) } else { packet.checked_eat_lenenc_str() };
        values.push(String::from_utf8_lossy(value?).into_owned());
    }
    Some(values)
}
