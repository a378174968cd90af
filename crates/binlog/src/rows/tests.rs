use fastrand::Rng;
use model::jsonb::Value;
use model::schema::{Column, ColumnId, Definition, Type};
use model::server::{Flavor, Server};

use super::*;

const MYSQL: Server = Server { flavor: Flavor::MySql, version: 90600 };
const MARIADB: Server = Server { flavor: Flavor::MariaDb, version: 101119 };

/// From MariaDB with `mysql56_temporal_format = OFF` and `log_bin_compress = ON`.
const OLD_MAP: &str = "2300000000000100016400017400060b0c070b0c07003f040c016101620163016401650166";
const COMPRESSED_INSERT: &str = "2300000000000100063f8122789c3b10c5d5f0fd9c7c7eae100343b9915eb610c36167a669fedf264f75cad6\
    332a6730b00400dbea0bc3";
/// From MySQL with `binlog_row_metadata = FULL` and `binlog_row_value_options = PARTIAL_JSON`.
const FULL_MAP: &str = "8c000000000001000164000174000803f612fefefef2f50b0c0303fe06f701f8010404fe01018003020d3f0d\
    01010411026964016401740163016501730176016a0a03fcff000505020178017906080204f09f9880016208\
    01000c01ff";
const PARTIAL_UPDATE: &str = "8c00000000001100020008ffff0000286bee7ffffffefe0b99bbb2920704b002955c010304000000cdcccc3d\
    68000000000200670012000100130001000214000b5f00616204004b000501000f10000c16000f4100f60403\
    0282322a736f6d65206c6f6e67207465787420686572652c206c6f6e676572207468616e2074686520656469\
    74730a08000000000044a519000000000000f03f01010000286bee7ffffffefe0b99bbb2920704b002955c01\
    0304000000cdcccc3d160000000009242e615b6c6173745d0204000206242e615b305d";

fn bytes(hex: &str) -> Vec<u8> {
    hex::decode(hex).unwrap()
}

/// The JSON text of each value in each after image.
fn after_values(map: &TableMap, definition: &Definition, event_type: u8, body: &[u8]) -> Option<Vec<String>> {
    let (reader, event) = (RowReader::new(map, definition).ok()?, RowsEvent::parse(event_type, body).ok()?);
    let (mut rows, mut before, mut after) = (reader.rows(&event).ok()?, Image::default(), Image::default());
    let mut values = Vec::new();
    while rows.next(&mut before, &mut after).ok()?.is_some() {
        for (column, fields) in before.fields.iter().zip(&after.fields).enumerate() {
            let mut out = Vec::new();
            let kind = match fields {
                (_, Field::Bytes(bytes)) => reader.write(column, bytes, &mut out),
                (Field::Bytes(old), Field::JsonDiff(diff)) => reader.write_patched(old, diff, &mut out),
                _ => continue,
            };
            values.push(Value { kind: kind.ok()?, bytes: &out }.shown().to_json());
        }
    }
    Some(values)
}

fn old_definition() -> Definition {
    let whole = [Type::Time { digits: 0 }, Type::DateTime { digits: 0 }, Type::Timestamp { digits: 0 }];
    let fractional = [Type::Time { digits: 2 }, Type::DateTime { digits: 4 }, Type::Timestamp { digits: 5 }];
    let column = |(kind, name): (Type, char)| Column { name: name.into(), kind, ..Column::default() };
    Definition {
        columns: whole.into_iter().chain(fractional).zip('a'..).map(column).collect(),
        ..Definition::default()
    }
}

#[test]
fn old_temporal_layouts_are_read_from_a_compressed_event() {
    let map = TableMap::parse(&bytes(OLD_MAP), MARIADB).unwrap();
    assert_eq!(map.definition(), None);
    assert_eq!(
        after_values(&map, &old_definition(), 166, &bytes(COMPRESSED_INSERT)).unwrap().join(" ").replace('"', ""),
        "-838:59:58 2026-12-25T09:08:07 2026-12-25T09:08:07Z \
         -00:00:01.25 2026-00-31T09:08:07.1234 2026-12-25T09:08:07.12345Z"
    );
}

#[test]
fn full_metadata_is_a_definition() {
    let map = TableMap::parse(&bytes(FULL_MAP), MYSQL).unwrap();
    let definition = map.definition().unwrap();
    let columns: Vec<_> =
        definition.columns.iter().map(|column| format!("{} {}", column.name, column.declared)).collect();
    assert_eq!(
        columns.join(", "),
        "id int unsigned, d decimal(12,3), t datetime(3), c char(3), e enum('😀','b'), s set('x','y'), v vector, j json"
    );
    assert_eq!((map.name.to_string(), &definition.key[..]), ("d.t".into(), &[ColumnId(0)][..]));
    assert_eq!(
        after_values(&map, &definition, 39, &bytes(PARTIAL_UPDATE)).unwrap().join(" ").replace('"', ""),
        "4000000000 -1.500 2026-12-25T09:08:07.120 表 😀 x,y [0.1] \
         {a: [2.50, some long text here, longer than the edits, null], b: 1.0}"
    );
}

#[test]
fn logged_labels_fill_in_unknown_ones_and_refute_wrong_ones() {
    let mut map = TableMap::parse(&bytes(FULL_MAP), MYSQL).unwrap();
    let known = map.definition().unwrap();
    let read = |map: &TableMap, first: Option<&str>| {
        let mut definition = known.clone();
        let Type::Enum { labels, .. } = &mut definition.columns[4].kind else { panic!("not the ENUM") };
        labels[0] = first.map(String::from);
        let mut out = Vec::new();
        RowReader::new(map, &definition).map(|reader| reader.write(4, &[1], &mut out).map(|_| out))
    };
    assert_eq!(read(&map, None), Ok(Ok("😀".into())));
    assert!(read(&map, Some("a")).unwrap_err().contains("other labels"));
    map.columns.as_mut().unwrap()[4].labels = None;
    assert_eq!(read(&map, None), Ok(Err(Unreadable::UnknownLabel)));
}

#[test]
fn json_offsets_that_overlap_are_refused() {
    // Both elements of each array are the next array, which would make 2^90 leaves.
    let mut array = vec![0, 0, 4, 0];
    for _ in 0..90 {
        let [low, high] = (10 + array.len() as u16).to_le_bytes();
        array.splice(..0, [2, 0, low, high, 2, 10, 0, 2, 10, 0]);
    }
    array.insert(0, 2);
    let written = json::write_value(MYSQL, |documents, out| documents.write(&array, out), &mut Vec::new());
    assert_eq!(written, Err(Unreadable::Damaged("a JSON document")));
}

#[test]
fn damaged_events_are_read_or_refused_without_a_panic() {
    let mut rng = Rng::with_seed(1);
    let samples = [(MYSQL, FULL_MAP, 39, PARTIAL_UPDATE), (MARIADB, OLD_MAP, 166, COMPRESSED_INSERT)];
    for (server, map, event_type, event) in samples {
        let (sound, mut refused) = ([bytes(map), bytes(event)], 0);
        for _ in 0..10_000 {
            let mut parts = sound.clone();
            for _ in 0..rng.u8(1..4) {
                let part = &mut parts[usize::from(rng.u8(..4) > 0)];
                let at = rng.usize(..part.len());
                match rng.u8(..8) {
                    0 => part.truncate(at + 1),
                    1..4 => part[at] = rng.u8(..20),
                    _ => part[at] = rng.u8(..),
                }
            }
            let values = TableMap::parse(&parts[0], server).ok().and_then(|map| {
                after_values(&map, &map.definition().unwrap_or_else(old_definition), event_type, &parts[1])
            });
            refused += usize::from(values.is_none());
        }
        assert!((1..10_000).contains(&refused));
    }
}
