//! What some statements leave in the binlog.

use std::collections::BTreeMap;

use binlog::rows::{Field, Image, RowReader, RowsEvent, RowsKind, TableMap, kind_of, table_id};
use futures_util::StreamExt;
use model::schema::{Definition, TableName};
use model::server::Server;
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStreamRequest, Conn};

use super::{Cell, texts};
use crate::Session;

const TABLE_MAP: u8 = 19;

pub struct TransactionEvent {
    pub map: TableMap,
    pub event_type: u8,
    pub body: Vec<u8>,
}

/// The table's rows events.
pub fn logged(session: &mut Session, table: &str, statements: &[impl AsRef<str>]) -> Vec<TransactionEvent> {
    let server = Server::parse(&texts(session, "SELECT VERSION()")[0][0]).unwrap();
    let renamed = !server.is_mariadb() && server.version >= 80200;
    let start = texts(session, if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }).remove(0);
    statements.iter().for_each(|statement| session.run(statement.as_ref()));
    let name = TableName::new(&session.database, table);
    session.runtime.block_on(async {
        let mut connection = Conn::new(session.connection.opts().clone()).await.unwrap();
        connection.query_drop("SET @mariadb_slave_capability = 4").await.unwrap();
        let request = BinlogStreamRequest::new(0x4000_0000 + connection.id()).with_filename(start[0].as_bytes());
        let request = request.with_pos(start[1].parse().unwrap()).with_non_blocking();
        let mut stream = connection.get_binlog_stream(request).await.unwrap();
        let (mut maps, mut found) = (BTreeMap::new(), Vec::new());
        while let Some(event) = stream.next().await {
            let event = event.unwrap();
            let (event_type, body) = (event.header().event_type_raw(), event.data());
            if event_type == TABLE_MAP {
                maps.insert(table_id(body), TableMap::parse(body, server).unwrap());
            } else if let Some(map) =
                maps.get(&table_id(body)).filter(|map| kind_of(event_type).is_some() && map.name == name)
            {
                found.push(TransactionEvent { map: map.clone(), event_type, body: body.into() });
            }
        }
        found
    })
}

/// The table that the events make of an empty one, by `id`, and what each change was.
pub fn replay(events: &[TransactionEvent], definition: &Definition) -> (Vec<Vec<Cell>>, Vec<RowsKind>) {
    let (mut table, mut kinds) = (BTreeMap::<i64, Vec<Cell>>::new(), Vec::new());
    let id = |cell: &Cell| cell.value().as_number().unwrap().to_i64().unwrap();
    for logged in events {
        let reader = RowReader::new(&logged.map, definition).unwrap();
        let event = RowsEvent::parse(logged.event_type, &logged.body).unwrap();
        let mut rows = reader.rows(&event).unwrap();
        let (mut before, mut after) = (Image::default(), Image::default());
        while let Some(kind) = rows.next(&mut before, &mut after).unwrap() {
            let cell = |image: &Image<'_>, index: usize| match (before.fields[index], image.fields[index]) {
                (_, Field::Absent) => None,
                (_, Field::Null) => Some(Cell::NULL),
                (_, Field::Bytes(bytes)) => Some(Cell::written(|out| reader.write(index, bytes, out))),
                (Field::Bytes(old), Field::JsonDiff(diff)) => {
                    Some(Cell::written(|out| reader.write_patched(old, diff, out)))
                }
                (_, Field::JsonDiff(_)) => panic!("edits of no document"),
                (_, Field::Computed(_)) => panic!("a value that is not from the log"),
            };
            let old = cell(&before, 0).map(|key| table.remove(&id(&key)).unwrap()).unwrap_or_default();
            for (index, known) in old.iter().enumerate() {
                assert_eq!(cell(&before, index).as_ref().unwrap_or(known), known);
            }
            if kind != RowsKind::Delete {
                let new = |index| cell(&after, index).unwrap_or_else(|| old[index].clone());
                let row: Vec<_> = (0..after.fields.len()).map(new).collect();
                table.insert(id(&row[0]), row);
            }
            kinds.push(kind);
        }
    }
    (table.into_values().collect(), kinds)
}
