//! Parses query events, each of which holds a statement and the session settings that it ran under.

use model::charset::Charset;
use model::server::Server;

use super::damage::Cause;
use super::header::{EventHeader, THREAD_SPECIFIC, kind};
use crate::bytes::{ByteReader, Malformed};
use crate::compressed::inflate;

/// From this version on, MariaDB logs `explicit_defaults_for_timestamp` among the session's flags.
const MARIADB_TIMESTAMP_FLAG_SINCE: u32 = 101_001;
const MARIADB_TIMESTAMP_FLAG: u32 = 1 << 24;
/// This count of opened databases says that there were too many to list.
const TOO_MANY_DATABASES: u8 = 254;
/// The event of a `LOAD DATA` has this many more bytes before its settings.
const LOAD_FIELDS_LENGTH: usize = 13;

/// These are the codes of the session settings, which MySQL calls status variables.
mod setting {
    pub const FLAGS: u8 = 0;
    pub const SQL_MODE: u8 = 1;
    pub const AUTO_INCREMENT_STEPS: u8 = 3;
    pub const COLLATIONS: u8 = 4;
    pub const TIME_ZONE: u8 = 5;
    pub const CATALOG: u8 = 6;
    pub const LOCALE: u8 = 7;
    pub const DATABASE_COLLATION: u8 = 8;
    pub const MULTI_UPDATE_TABLES: u8 = 9;
    pub const BYTES_WRITTEN_BY_SOURCE: u8 = 10;
    pub const INVOKER: u8 = 11;
    pub const OPENED_DATABASES: u8 = 12;
    pub const MICROSECONDS: u8 = 13;
    pub const EXPLICIT_DEFAULTS_FOR_TIMESTAMP: u8 = 16;
    pub const DDL_XID: u8 = 17;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Query<'a> {
    /// The statement is in the client's character set.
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
    /// This is set if the statement used a temporary table, though never on `RENAME TABLE`. Most servers also set it on
    /// any `DROP TABLE`.
    pub thread_specific: bool,
    /// Whether MySQL 8.0 logged the statement as an atomic change of its dictionary. If so, it was not an
    /// `IF NOT EXISTS` that did nothing.
    pub atomic: bool,
}

impl<'a> Query<'a> {
    /// Reads any kind of query event. A compressed one is unpacked into `plain`.
    pub fn read(header: &EventHeader, body: &'a [u8], server: Server, plain: &'a mut Vec<u8>) -> Result<Self, Cause> {
        if header.kind != kind::COMPRESSED_QUERY {
            return Self::parse(header.kind, header.flags, body, server);
        }
        *plain = unpack(body)?;
        Self::parse(kind::QUERY, header.flags, plain, server)
    }

    /// Tells whether the statement only controls a transaction. The server words such statements itself, whatever the
    /// client typed.
    pub fn is_transaction_control(&self) -> bool {
        matches!(self.text, b"BEGIN" | b"COMMIT" | b"ROLLBACK")
            || [&b"XA "[..], b"SAVEPOINT ", b"ROLLBACK TO "].iter().any(|start| self.text.starts_with(start))
    }

    /// Returns the client's character set, or `None` if it is not a known one.
    pub fn charset(&self) -> Option<Charset> {
        self.client_collation.map_or(Some(Charset::named("utf8mb4")), Charset::of_collation_id)
    }

    pub(super) fn parse(event_kind: u8, flags: u16, body: &'a [u8], server: Server) -> Result<Self, Cause> {
        let (mut query, settings) = Self::split(event_kind, body)?;
        query.thread_specific = flags & THREAD_SPECIFIC != 0;
        query.read_settings(ByteReader::new(settings), server)?;
        Ok(query)
    }

    /// Returns the query and the bytes of its settings, unread. That saves work, since most queries are `BEGIN`.
    pub(super) fn split(event_kind: u8, body: &'a [u8]) -> Result<(Self, &'a [u8]), Cause> {
        let mut bytes = ByteReader::new(body);
        let connection_id = bytes.u32()?;
        let _seconds_taken = bytes.u32()?;
        let database_length = bytes.u8()?;
        let error_code = bytes.u16()?;
        let settings_length = bytes.u16()?;
        if event_kind == kind::EXECUTE_LOAD_QUERY {
            bytes.skip(LOAD_FIELDS_LENGTH)?;
        }
        let settings = bytes.take(settings_length.into())?;
        let database = str::from_utf8(bytes.take(database_length.into())?);
        let database = database.map_err(|_| Cause::Bytes("a database's name is not UTF-8"))?;
        let _nul = bytes.u8()?;
        Ok((Self { text: bytes.rest(), database, connection_id, error_code, ..Self::default() }, settings))
    }

    /// A setting has a code but no length, so an unknown one ends the reading. Servers write newer ones last.
    fn read_settings(&mut self, mut bytes: ByteReader<'a>, server: Server) -> Result<(), Malformed> {
        while let Ok(code) = bytes.u8() {
            match code {
                setting::FLAGS => {
                    let flags = bytes.u32()?;
                    if server.is_mariadb() && server.version >= MARIADB_TIMESTAMP_FLAG_SINCE {
                        self.explicit_defaults_for_timestamp = Some(flags & MARIADB_TIMESTAMP_FLAG != 0);
                    }
                }
                setting::SQL_MODE => self.sql_mode = bytes.u64()?,
                setting::COLLATIONS => {
                    self.client_collation = Some(bytes.u16()?);
                    let _connection_collation = bytes.u16()?;
                    self.server_collation = Some(bytes.u16()?);
                }
                setting::EXPLICIT_DEFAULTS_FOR_TIMESTAMP => {
                    self.explicit_defaults_for_timestamp = Some(bytes.u8()? != 0)
                }
                setting::DDL_XID => {
                    let _xid = bytes.u64()?;
                    self.atomic = true;
                }
                setting::TIME_ZONE => self.time_zone = Some(bytes.prefixed_bytes(1)?),
                setting::OPENED_DATABASES => self.opened_databases = read_opened_databases(&mut bytes)?,
                setting::CATALOG => {
                    let _catalog = bytes.prefixed_bytes(1)?;
                }
                setting::INVOKER => {
                    let _user = bytes.prefixed_bytes(1)?;
                    let _host = bytes.prefixed_bytes(1)?;
                }
                setting::LOCALE | setting::DATABASE_COLLATION => bytes.skip(2)?,
                setting::MICROSECONDS => bytes.skip(3)?,
                setting::AUTO_INCREMENT_STEPS | setting::BYTES_WRITTEN_BY_SOURCE => bytes.skip(4)?,
                setting::MULTI_UPDATE_TABLES => bytes.skip(8)?,
                _ => break,
            }
        }
        Ok(())
    }
}

/// Reads a count and then that many names, each ended by a NUL. Returns the bytes of the names, if any are listed.
fn read_opened_databases<'a>(bytes: &mut ByteReader<'a>) -> Result<Option<&'a [u8]>, Malformed> {
    let count = bytes.u8()?;
    if count == 0 || count == TOO_MANY_DATABASES {
        return Ok(None);
    }
    let names = bytes.rest();
    for _ in 0..count {
        while bytes.u8()? != 0 {}
    }
    Ok(Some(&names[..names.len() - bytes.rest().len()]))
}

/// Returns the body of the plain query event that one of MariaDB's compressed ones stands for. Only the text is
/// compressed.
pub fn unpack(body: &[u8]) -> Result<Vec<u8>, Cause> {
    let (query, _settings) = Query::split(kind::QUERY, body)?;
    let text = inflate(query.text).map_err(|_| Cause::Bytes("a compressed statement cannot be decompressed"))?;
    Ok([&body[..body.len() - query.text.len()], &text].concat())
}
