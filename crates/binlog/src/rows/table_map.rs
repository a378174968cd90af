//! The event that comes before a statement's rows, and says how each column of a table is laid out.
//!
//! Its body is the table id, flags, the names of the database and the table, a type code for each column, the metadata
//! that those types need, a bitmap of the nullable columns, and then the optional metadata.

use model::charset::Charset;
use model::schema::{Definition, TableName};
use model::server::Server;
use model::value::Unreadable;

use super::column::{ColumnLayout, DAMAGED_MAP, LoggedColumn, LoggedKeyPart, MAX_COLUMNS};
use super::{definition, optional_metadata};
use crate::bytes::{ByteReader, Malformed, little_endian};

pub(super) const TABLE_ID_LENGTH: usize = 6;
/// MySQL sets this flag of a map if a foreign key refers to its table.
const REFERRED_TO: u16 = 2;

#[derive(Clone, Debug)]
pub struct TableMap {
    pub name: TableName,
    /// Whether a foreign key refers to the table. MariaDB does not say, so there it is always false.
    pub is_referred_to: bool,
    pub(super) server: Server,
    /// This is an error if a column's type is not known. The name is still of use then, to skip the table.
    pub(super) columns: Result<Vec<LoggedColumn>, Unreadable>,
    /// The primary key, which is empty unless the server logs it.
    key: Vec<LoggedKeyPart>,
}

/// Returns the number that ties a rows event to its table map. The bodies of both begin with it.
pub fn table_id(body: &[u8]) -> Option<u64> {
    body.get(..TABLE_ID_LENGTH).map(little_endian)
}

impl TableMap {
    pub fn parse(body: &[u8], server: Server) -> Result<Self, Unreadable> {
        Self::read(ByteReader::new(body), server).map_err(|Malformed| DAMAGED_MAP)
    }

    fn read(mut bytes: ByteReader<'_>, server: Server) -> Result<Self, Malformed> {
        bytes.skip(TABLE_ID_LENGTH)?;
        let flags = bytes.u16()?;
        let database = read_name(&mut bytes)?;
        let table = read_name(&mut bytes)?;
        let mut columns = read_columns(&mut bytes);
        let key = match &mut columns {
            Ok(columns) => optional_metadata::read(bytes, server, columns)?,
            Err(DAMAGED_MAP) => return Err(Malformed),
            Err(_unknown_type) => Vec::new(),
        };
        let is_referred_to = !server.is_mariadb() && flags & REFERRED_TO != 0;
        Ok(Self { name: TableName::new(database, table), is_referred_to, server, columns, key })
    }

    /// Returns the character sets of the columns, where the server logs them.
    pub fn charsets(&self) -> impl Iterator<Item = &Charset> {
        self.columns.iter().flatten().filter_map(|column| column.charset.as_ref())
    }

    /// Returns the table's definition as far as the map tells it. That is `None` unless the server logs full metadata,
    /// and also where the map leaves a doubt about what rows mean. A map tells nothing of foreign keys, other indexes,
    /// defaults, generated columns or the engine.
    pub fn definition(&self) -> Option<Definition> {
        definition::from_logged(self.columns.as_ref().ok()?, &self.key, self.server)
    }
}

/// Reads a name, which has its length before it and a NUL after it.
fn read_name<'a>(bytes: &mut ByteReader<'a>) -> Result<&'a str, Malformed> {
    let name = str::from_utf8(bytes.prefixed_bytes(1)?).map_err(|_| Malformed)?;
    if bytes.u8()? == 0 { Ok(name) } else { Err(Malformed) }
}

fn read_columns(bytes: &mut ByteReader<'_>) -> Result<Vec<LoggedColumn>, Unreadable> {
    let damaged = |Malformed| DAMAGED_MAP;
    let type_codes = bytes.packed_bytes().map_err(damaged)?;
    if !(1..=MAX_COLUMNS).contains(&type_codes.len()) {
        return Err(DAMAGED_MAP);
    }
    let mut metadata = ByteReader::new(bytes.packed_bytes().map_err(damaged)?);
    let nullable = bytes.bitmap(type_codes.len()).map_err(damaged)?;
    let mut columns = Vec::with_capacity(type_codes.len());
    for (index, &code) in type_codes.iter().enumerate() {
        let layout = ColumnLayout::read(code, &mut metadata)?;
        columns.push(LoggedColumn::new(layout, nullable.has(index)));
    }
    if metadata.is_empty() { Ok(columns) } else { Err(DAMAGED_MAP) }
}
