//! Any bytes as a dump: read its definitions and its rows. The first byte picks the server and the options.

#![no_main]

use ddl::{DumpReader, DumpRowDecoder, DumpSettings};
use libfuzzer_sys::fuzz_target;
use model::layout::Layout;
use model::listing::Listed;
use model::server::Server;
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

fuzz_target!(|data: &[u8]| {
    let Some((&choices, text)) = data.split_first() else { return };
    let server = Server::parse(["5.7.20", "8.0.33", "9.6.0", "10.11.19-MariaDB"][usize::from(choices & 3)]).unwrap();
    let settings = DumpSettings { server, lower_case_names: choices & 4 != 0, database: "d".into() };
    _ = ddl::read_schema_dump(text, settings.clone());
    let mut reader = DumpReader::new(text, settings);
    while let Ok(Some(insert)) = reader.next_insert() {
        let Some(Listed::Table(definition)) = insert.dumped.map(|table| table.listed()) else { continue };
        let layout = Layout::new(Version {
            id: VersionId(1),
            table: TableId(1),
            name: insert.table.clone(),
            keyspace: KeySpace(1),
            captured: true,
            schema_state: SchemaState::Known,
            definition,
            omitted: Vec::new(),
        });
        let Ok(mut decoder) = DumpRowDecoder::new(&insert, &layout, choices & 8 != 0) else { continue };
        let mut tuples = insert.tuples();
        while let Ok(Some(cells)) = decoder.next_row(&mut tuples, &layout) {
            assert_eq!(cells.len(), layout.version.definition.columns.len());
            let mut row = Vec::new();
            layout.write_row(cells, &mut row).unwrap();
            layout.key_of(&row);
        }
    }
    if let Ok((contents, _)) = reader.finish() {
        for table in contents.tables.values() {
            contents.flaw(table);
        }
    }
});
