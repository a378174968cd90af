//! A history in memory with two tables, `db.t0` and `db.t1`, whose rows have an `id` and a `note`.

use engine::history::SourceId;
use engine::query::Source;
use engine::testing::{HistoryBuilder, open_source};
use model::change::{Change, Op, Origin, Seq};
use model::jsonb::write_json;
use model::layout::Layout;
use model::position::Time;
use model::schema::{Column, ColumnId, Definition, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

fn layout(table: u32) -> Layout {
    let column = |id, name: &str| Column { id: ColumnId(id), name: name.into(), ..Column::default() };
    let columns = vec![column(0, "id"), column(1, "note")];
    Layout::new(Version {
        id: VersionId(table),
        table: TableId(table),
        name: TableName::new("db", format!("t{table}")),
        keyspace: KeySpace(table),
        captured: true,
        schema_state: SchemaState::Known,
        definition: Definition { columns, key: vec![ColumnId(0)], ..Definition::default() },
        omitted: Vec::new(),
    })
}

/// Stores transactions of these sizes, and returns the last seq. The change with seq N adds the row N, to the table
/// N modulo 2. With [`Op::Snapshot`], the transactions are chunks of a copy.
pub fn source_with(op: Op, transactions: &[usize], note: &str) -> (Source, Seq) {
    let layouts = [layout(0), layout(1)];
    let mut history = HistoryBuilder::new(&layouts);
    let origin = if op == Op::Snapshot { Origin::Snapshot } else { Origin::Binlog };
    let mut seq = Seq(0);
    for &size in transactions {
        let txn = history.begin_transaction(Time(1_500_000), None);
        for _ in 0..size {
            seq = history.next_seq();
            let layout = &layouts[seq.0 as usize % 2];
            let mut image = Vec::new();
            write_json(&format!(r#"{{"id": {seq}, "note": "{note}"}}"#), &mut image).unwrap();
            let key = layout.key_of(&image);
            let version = layout.version.id;
            history.add_change(Change { seq, txn, version, op, origin, key: &key, image: &image, previous: &[] });
        }
    }
    (open_source(SourceId(1), &history.commit()), seq)
}
