//! Values read from the binlog, against the same values from a `SELECT` and against what the server prints.

mod charsets;
mod events;
mod log;
pub mod random;
mod types;

use model::charset::Charset;
use model::jsonb::{Kind, Value};
use model::schema::{Column, ColumnId, Definition, Type};
use model::value::{selection, write_selected};

use crate::Session;

const INT: Type = Type::Integer { bytes: 4, unsigned: false };

#[derive(Clone, PartialEq)]
struct Cell(Kind, Vec<u8>);

impl Cell {
    const NULL: Self = Self(Kind::Null, Vec::new());

    fn written<E: std::fmt::Debug>(write: impl FnOnce(&mut Vec<u8>) -> Result<Kind, E>) -> Self {
        // What is in the buffer already must not matter.
        let mut bytes = vec![0];
        Self(write(&mut bytes).unwrap(), bytes.split_off(1))
    }

    fn value(&self) -> Value<'_> {
        Value { kind: self.0, bytes: &self.1 }
    }
}

impl std::fmt::Debug for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.1000}", self.value().to_json())
    }
}

fn sessions(database: &str) -> Vec<Session> {
    let mut sessions = crate::sessions(database);
    for session in &mut sessions {
        session.run("SET NAMES utf8mb4");
        session.run("SET character_set_results = binary, time_zone = '+00:00', sql_mode = ''");
    }
    sessions
}

fn texts(session: &mut Session, sql: &str) -> Vec<Vec<String>> {
    let text =
        |bytes: Option<Vec<u8>>| bytes.map_or("NULL".into(), |bytes| String::from_utf8_lossy(&bytes).into_owned());
    session.rows(sql).into_iter().map(|row| row.into_iter().map(text).collect()).collect()
}

fn charsets_of(session: &mut Session) -> Vec<Charset> {
    let names = texts(session, "SHOW CHARACTER SET");
    names.iter().map(|row| Charset::named(&row[0])).filter(|charset| charset.name() != "binary").collect()
}

/// A table with the key `id`, and then the columns `c1`, `c2` and so on.
fn create(session: &mut Session, table: &str, columns: &[(&str, Type)], rest: &str) -> Definition {
    let column = |((declared, kind), id): (&(&str, Type), u32)| Column {
        id: ColumnId(id),
        name: if id == 0 { "id".into() } else { format!("c{id}") },
        kind: kind.clone(),
        declared: (*declared).into(),
        nullable: !declared.contains("NOT NULL"),
        ..Column::default()
    };
    let columns: Vec<_> = [("INT NOT NULL PRIMARY KEY", INT)].iter().chain(columns).zip(0..).map(column).collect();
    let list: Vec<_> = columns.iter().map(|column| format!("{} {}", column.name, column.declared)).collect();
    session.run(&format!("CREATE TABLE {table} ({}) {rest}", list.join(", ")));
    Definition { columns, key: vec![ColumnId(0)], ..Definition::default() }
}

fn select(session: &mut Session, table: &str, definition: &Definition) -> Vec<Vec<Cell>> {
    let list: Vec<_> = definition.columns.iter().map(selection).collect();
    let cell = |(text, column): (&Option<Vec<u8>>, &Column)| {
        text.as_ref().map_or(Cell::NULL, |text| Cell::written(|out| write_selected(&column.kind, text, out)))
    };
    let rows = session.rows(&format!("SELECT {} FROM {table} ORDER BY id", list.join(", ")));
    rows.iter().map(|row| row.iter().zip(&definition.columns).map(cell).collect()).collect()
}

fn assert_same(found: &[Vec<Cell>], expected: &[Vec<Cell>], definition: &Definition, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        for ((found, expected), column) in found.iter().zip(expected).zip(&definition.columns) {
            // A plain `SELECT` does not tell the types inside a document.
            let is_same =
                found == expected || (column.kind == Type::Json && found.value().shown() == expected.value().shown());
            assert!(is_same, "{what}: {:.80}: {found:?} is not {expected:?}", column.declared);
        }
    }
}
