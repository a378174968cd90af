//! Any table map and rows event. The input is the map's length in two bytes, the map, an event type, and the event.

#![no_main]

use binlog::rows::{Field, Image, RowReader, RowsEvent, TableMap};
use libfuzzer_sys::fuzz_target;
use model::jsonb::Value;
use model::server::{Flavor, Server};
use model::value::literal;

fuzz_target!(|input: &[u8]| {
    read(input, Server { flavor: Flavor::MySql, version: 90600 });
    read(input, Server { flavor: Flavor::MariaDb, version: 101119 });
});

fn read(input: &[u8], server: Server) -> Option<()> {
    let (length, rest) = input.split_first_chunk()?;
    let (map, rest) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
    let (event_type, body) = rest.split_first()?;
    let event = RowsEvent::parse(*event_type, body).ok()?;
    let map = TableMap::parse(map, server).ok()?;
    let definition = map.definition()?;
    let reader = RowReader::new(&map, &definition).ok()?;
    let mut rows = reader.rows(&event).ok()?;
    let (mut before, mut after) = (Image::default(), Image::default());
    while rows.next(&mut before, &mut after).ok()?.is_some() {
        for (index, column) in definition.columns.iter().enumerate() {
            for field in [before.fields[index], after.fields[index]] {
                let mut bytes = Vec::new();
                let written = match (before.fields[index], field) {
                    (_, Field::Bytes(stored)) => reader.write(index, stored, &mut bytes),
                    (Field::Bytes(old), Field::JsonDiff(diff)) => reader.write_patched(old, diff, &mut bytes),
                    _ => continue,
                };
                if let Ok(kind) = written {
                    literal(&column.kind, Value { kind, bytes: &bytes });
                }
            }
        }
    }
    Some(())
}
