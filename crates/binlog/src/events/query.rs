//! Query events: a statement, and the session settings that it ran under.

use std::io::Read;

use model::charset::Charset;
use model::server::Server;

use super::Cause;
use super::bytes::Bytes;
use super::header::{Header, MAX_EVENT_LENGTH, THREAD_SPECIFIC, kind};

/// From this version on, MariaDB logs `explicit_defaults_for_timestamp` among the session's flags.
const MARIADB_TIMESTAMP_FLAG_SINCE: u32 = 101_001;
const MARIADB_TIMESTAMP_FLAG: u32 = 1 << 24;
const TOO_MANY_DATABASES: u8 = 254;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query<'a> {
    /// In the client's character set.
    pub text: &'a [u8],
    pub database: &'a str,
    pub connection_id: u32,
    pub error_code: u16,
    pub sql_mode: u64,
    pub client_collation: Option<u16>,
    pub server_collation: Option<u16>,
    pub explicit_defaults_for_timestamp: Option<bool>,
    /// The session's time zone. It is logged only if the statement converted a time by it.
    pub time_zone: Option<&'a [u8]>,
    /// The databases of all tables that it opened, those of its triggers and stored functions too, each ended by a
    /// NUL. Only MySQL logs them, and not for a table that a foreign key refers to.
    pub opened_databases: Option<&'a [u8]>,
    /// Set where it used a temporary table, though never on `RENAME TABLE`, and by most servers on any `DROP TABLE`.
    pub thread_specific: bool,
    /// MySQL 8.0 logged it as an atomic change of its dictionary, so it was no `IF NOT EXISTS` that did nothing.
    pub atomic: bool,
}

impl<'a> Query<'a> {
    /// Any kind of query event. `plain` is room for a compressed one.
    pub fn read(header: &Header, body: &'a [u8], server: Server, plain: &'a mut Vec<u8>) -> Result<Self, Cause> {
        if header.kind != kind::COMPRESSED_QUERY {
            return Self::parse(header.kind, header.flags, body, server);
        }
        *plain = unpack(body)?;
        Self::parse(kind::QUERY, header.flags, plain, server)
    }

    /// Whether it only steers a transaction. The server words these itself, whatever the client typed.
    pub fn steers(&self) -> bool {
        matches!(self.text, b"BEGIN" | b"COMMIT" | b"ROLLBACK")
            || [&b"XA "[..], b"SAVEPOINT ", b"ROLLBACK TO "].iter().any(|start| self.text.starts_with(start))
    }

    /// `None` if it is not a known one.
    pub fn charset(&self) -> Option<Charset> {
        self.client_collation.map_or(Some(Charset::named("utf8mb4")), Charset::of_collation_id)
    }

    pub(super) fn parse(event_kind: u8, flags: u16, body: &'a [u8], server: Server) -> Result<Self, Cause> {
        let (mut query, settings) = Self::split(event_kind, body)?;
        query.thread_specific = flags & THREAD_SPECIFIC != 0;
        query.read_settings(Bytes(settings), server)?;
        Ok(query)
    }

    /// Leaves the settings unread: most queries are `BEGIN`.
    pub(super) fn split(event_kind: u8, body: &'a [u8]) -> Result<(Self, &'a [u8]), Cause> {
        let mut bytes = Bytes(body);
        let (connection_id, _seconds_taken) = (bytes.u32()?, bytes.u32()?);
        let (database_length, error_code, settings_length) = (bytes.u8()?, bytes.u16()?, bytes.u16()?);
        if event_kind == kind::EXECUTE_LOAD_QUERY {
            bytes.take(13)?;
        }
        let settings = bytes.take(settings_length.into())?;
        let database = str::from_utf8(bytes.take(database_length.into())?);
        let database = database.map_err(|_| Cause::Bytes("a database's name is not UTF-8"))?;
        bytes.u8()?;
        Ok((Self { text: bytes.0, database, connection_id, error_code, ..Self::default() }, settings))
    }

    /// A setting has a code but no length, so an unknown one ends the reading. Servers write newer ones last.
    fn read_settings(&mut self, mut bytes: Bytes<'a>, server: Server) -> Result<(), Cause> {
        while let Ok(code) = bytes.u8() {
            match code {
                0 => {
                    let flags = bytes.u32()?;
                    if server.is_mariadb() && server.version >= MARIADB_TIMESTAMP_FLAG_SINCE {
                        self.explicit_defaults_for_timestamp = Some(flags & MARIADB_TIMESTAMP_FLAG != 0);
                    }
                }
                1 => self.sql_mode = bytes.u64()?,
                4 => {
                    let (client, _connection, server) = (bytes.u16()?, bytes.u16()?, bytes.u16()?);
                    (self.client_collation, self.server_collation) = (Some(client), Some(server));
                }
                16 => self.explicit_defaults_for_timestamp = Some(bytes.u8()? != 0),
                17 => self.atomic = bytes.u64().map(|_xid| true)?,
                5 => self.time_zone = Some(bytes.counted()?),
                // The catalogue.
                6 => _ = bytes.counted()?,
                // Locale, the database's collation.
                7 | 8 => _ = bytes.take(2)?,
                // Microseconds.
                13 => _ = bytes.take(3)?,
                // Auto-increment steps, bytes written by the source.
                3 | 10 => _ = bytes.take(4)?,
                // The tables of a multi-table update.
                9 => _ = bytes.take(8)?,
                // The invoker's user and host.
                11 => _ = (bytes.counted()?, bytes.counted()?),
                12 => {
                    let count = Some(bytes.u8()?).filter(|&count| count != TOO_MANY_DATABASES).unwrap_or(0);
                    let names = bytes.0;
                    for _ in 0..count {
                        while bytes.u8()? != 0 {}
                    }
                    self.opened_databases = (count > 0).then(|| &names[..names.len() - bytes.0.len()]);
                }
                _ => break,
            }
        }
        Ok(())
    }
}

/// The body of the plain query event that one of MariaDB's compressed ones stands for.
pub fn unpack(body: &[u8]) -> Result<Vec<u8>, Cause> {
    let packed = Query::split(kind::QUERY, body)?.0.text;
    let mut plain = body[..body.len() - packed.len()].to_vec();
    let mut bytes = Bytes(packed);
    let width = bytes.u8()? & 7;
    let length = bytes.take(width.into())?.iter().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let mut text = flate2::bufread::ZlibDecoder::new(bytes.0).take(length.min(MAX_EVENT_LENGTH as u64) + 1);
    match text.read_to_end(&mut plain) {
        Ok(read) if read as u64 == length => Ok(plain),
        _ => Err(Cause::Bytes("a compressed statement does not unpack")),
    }
}
