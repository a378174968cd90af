//! Writes binlog events as MySQL 8.4 does, with GTIDs and full row images.

use binlog::events::header::{FIRST_OFFSET, LENGTH as HEADER_LENGTH, kind};
use model::position::Time;

use super::database::{DATABASE, ModelChange, ModelDatabase, ModelRow, ModelTable, ModelValue, is_nullable};

pub const VERSION: &str = "8.4.2";
pub const SERVER_UUID: &str = "07070707-0707-0707-0707-070707070707";
const UUID_BYTES: [u8; 16] = [7; 16];

const WRITE_ROWS: u8 = 30;
const UPDATE_ROWS: u8 = 31;
const DELETE_ROWS: u8 = 32;
const TYPE_INT: u8 = 3;
const REFERRED_TO: u16 = 2;
const END_OF_STATEMENT: u16 = 1;

/// Collects the events of one log entry.
pub struct ModelEvents {
    pub events: Vec<Vec<u8>>,
    /// The next event starts here.
    pub offset: u64,
    time: Time,
}

impl ModelEvents {
    pub fn at(offset: u64, time: Time) -> Self {
        Self { events: Vec::new(), offset, time }
    }

    /// Begins a file whose events have no checksums.
    pub fn new_file(time: Time, is_after_start: bool) -> Self {
        let mut file = Self::at(FIRST_OFFSET, time);
        let mut body = vec![4, 0];
        body.extend(VERSION.bytes());
        body.resize(52, 0);
        body.extend(if is_after_start { file.seconds() } else { 0 }.to_le_bytes());
        body.push(HEADER_LENGTH as u8);
        body.extend([0; 5]);
        file.add(kind::FORMAT, &body);
        file
    }

    fn seconds(&self) -> u32 {
        (self.time.0 / 1_000_000) as u32
    }

    fn add(&mut self, kind: u8, body: &[u8]) {
        let length = (HEADER_LENGTH + body.len()) as u32;
        self.offset += u64::from(length);
        let server_id = 1u32.to_le_bytes();
        let end = (self.offset as u32).to_le_bytes();
        let flags = [0, 0];
        let event = [&self.seconds().to_le_bytes()[..], &[kind], &server_id, &length.to_le_bytes(), &end, &flags, body];
        self.events.push(event.concat());
    }

    pub fn gtid(&mut self, number: u64) {
        let flags = [0];
        let logical_clock = [0; 17];
        let time = &self.time.0.to_le_bytes()[..7];
        self.add(kind::GTID, &[&flags[..], &UUID_BYTES, &number.to_le_bytes(), &logical_clock, time].concat());
    }

    pub fn query(&mut self, text: &str) {
        let connection_and_duration = [0; 8];
        let error_and_settings = [0; 4];
        let head = [&connection_and_duration[..], &[DATABASE.len() as u8], &error_and_settings].concat();
        self.add(kind::QUERY, &[&head[..], DATABASE.as_bytes(), &[0], text.as_bytes()].concat());
    }

    pub fn commit(&mut self) {
        self.add(kind::XID, &[0; 8]);
    }

    /// Logs one statement. Its changes are all of one table and one kind.
    pub fn rows(&mut self, database: &ModelDatabase, changes: &[&ModelChange]) {
        let table = database.get(changes[0].table).unwrap();
        let kind = match (&changes[0].before, &changes[0].after) {
            (None, _) => WRITE_ROWS,
            (_, None) => DELETE_ROWS,
            _ => UPDATE_ROWS,
        };
        self.table_map(database, table);
        let mut body = table_id(table);
        body.extend(END_OF_STATEMENT.to_le_bytes());
        let no_extra_data = 2u16;
        body.extend(no_extra_data.to_le_bytes());
        body.push(table.columns.len() as u8);
        body.push(bitmap(table, |_| true));
        if kind == UPDATE_ROWS {
            body.push(bitmap(table, |_| true));
        }
        for row in changes.iter().flat_map(|change| change.before.iter().chain(&change.after)) {
            write_image(table, row, &mut body);
        }
        self.add(kind, &body);
    }

    fn table_map(&mut self, database: &ModelDatabase, table: &ModelTable) {
        let mut body = table_id(table);
        let flags = if database.children(table.number).is_empty() { 0 } else { REFERRED_TO };
        body.extend(flags.to_le_bytes());
        for name in [DATABASE, table.name] {
            body.push(name.len() as u8);
            body.extend(name.bytes());
            body.push(0);
        }
        body.push(table.columns.len() as u8);
        body.extend(table.columns.iter().map(|_| TYPE_INT));
        let metadata_length = 0;
        body.push(metadata_length);
        body.push(bitmap(table, is_nullable));
        self.add(kind::TABLE_MAP, &body);
    }
}

/// MySQL gives a table a new id after each DDL.
fn table_id(table: &ModelTable) -> Vec<u8> {
    [&(table.defined_at as u16).to_le_bytes()[..], &table.number.to_le_bytes()].concat()
}

/// No table has more than eight columns, so a bitmap is one byte.
fn bitmap(table: &ModelTable, is_set: impl Fn(&str) -> bool) -> u8 {
    table.columns.iter().enumerate().map(|(index, column)| u8::from(is_set(column)) << index).sum()
}

fn write_image(table: &ModelTable, row: &ModelRow, out: &mut Vec<u8>) {
    out.push(bitmap(table, |column| row[column] == ModelValue::Null));
    for column in &table.columns {
        if let ModelValue::Int(value) = row[column] {
            out.extend(value.to_le_bytes());
        }
    }
}
