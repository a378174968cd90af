//! The forms that rows events take.

use binlog::rows::RowsKind::{Delete, Insert, Update};
use binlog::rows::{RowReader, RowsEvent, RowsKind};
use fastrand::Rng;
use model::charset::Charset;
use model::schema::{ColumnId, Definition, Index, IndexKind, Type, Versioning};

use super::log::{logged, replay};
use super::{INT, assert_same, create, random, select, sessions};
use crate::Session;

const PARTIAL_UPDATE: u8 = 39;

fn check(session: &mut Session, table: &str, definition: &Definition, statements: &[&str]) -> Vec<RowsKind> {
    let (rows, kinds) = replay(&logged(session, table, statements), definition);
    assert_same(&rows, &select(session, table, definition), definition, &session.flavor);
    kinds
}

fn set(labels: &[&str]) -> Type {
    Type::Set { labels: labels.iter().map(|label| Some((*label).into())).collect(), charset: Charset::named("latin1") }
}

#[test]
fn full_and_minimal_images_replay() {
    for mut session in sessions("values_images") {
        for image in ["FULL", "MINIMAL"] {
            let columns = [("INT", INT), ("SET('','a','b') CHARSET latin1", set(&["", "a", "b"]))];
            let definition = create(&mut session, "t", &columns, "PARTITION BY HASH (id) PARTITIONS 2");
            session.run(&format!("SET binlog_row_image = {image}"));
            let statements =
                ["INSERT INTO t VALUES (1, NULL, 7), (2, 5, 1)", "UPDATE t SET c1 = 7", "DELETE FROM t WHERE id = 2"];
            assert_eq!(check(&mut session, "t", &definition, &statements), [Insert, Insert, Update, Update, Delete]);
            session.run("DROP TABLE t");
        }
    }
}

#[test]
fn a_definition_that_differs_from_the_map_is_refused() {
    for mut session in sessions("values_mismatch") {
        let definition = create(&mut session, "t", &[("INT", INT)], "");
        let map = logged(&mut session, "t", &["INSERT INTO t VALUES (1, 1)"]).remove(0).map;
        let fault = |change: fn(&mut Definition)| {
            let mut changed = definition.clone();
            change(&mut changed);
            RowReader::new(&map, &changed).err().unwrap_or_default()
        };
        assert!(fault(|table| table.columns.truncate(1)).contains("has 2 columns"));
        assert!(fault(|table| table.columns[1].kind = Type::Float).contains("`c1`"));
        assert!(fault(|table| table.columns[1].nullable = false).contains("nullable"));
        if !matches!(session.flavor.as_str(), "mysql57" | "mariadb") {
            assert!(
                fault(|table| table.columns[1].kind = Type::Integer { bytes: 4, unsigned: true }).contains("signed")
            );
        }
    }
}

#[test]
fn cascades_are_unlogged_while_the_engine_checks_foreign_keys() {
    for mut session in sessions("values_cascades") {
        create(&mut session, "t", &[], "");
        let events =
            logged(&mut session, "t", &["INSERT INTO t VALUES (1)", "SET foreign_key_checks = 0", "DELETE FROM t"]);
        let unlogged =
            [0, 1].map(|at| RowsEvent::parse(events[at].event_type, &events[at].body).unwrap().cascades_unlogged());
        assert_eq!(unlogged, [session.flavor != "mysql96", false]);
    }
}

#[test]
fn hidden_columns_and_history_rows_are_left_out() {
    for mut session in sessions("values_hidden").into_iter().filter(|session| session.flavor != "mysql57") {
        let mut definition = create(&mut session, "t", &[("BLOB", Type::Blob { length_bytes: 2 }), ("INT", INT)], "");
        let mut statements = vec![
            "INSERT INTO t (id, c1, c2) VALUES (1, 'a', 1), (2, 'b', 2)",
            "UPDATE t SET c2 = 9 WHERE id = 1",
            "DELETE FROM t WHERE id = 2",
        ];
        session.run("ALTER TABLE t DROP c2");
        if session.flavor == "mariadb" {
            session.run("ALTER TABLE t ADD UNIQUE (c1), ADD SYSTEM VERSIONING");
            session.run("SET system_versioning_alter_history = KEEP");
            definition.versioning = Some(Versioning::Hidden);
            definition.indexes.push(Index {
                name: "c1".into(),
                kind: IndexKind::UniqueHash,
                parts: Vec::new(),
                details: Default::default(),
            });
            statements.push("DELETE HISTORY FROM t");
        } else {
            session.run("ALTER TABLE t ADD KEY ((id + 1))");
        }
        session.run("ALTER TABLE t ADD c2 INT");
        assert_eq!(check(&mut session, "t", &definition, &statements), [Insert, Insert, Update, Delete]);
    }
}

#[test]
fn a_declared_period_tells_current_rows_from_history() {
    for mut session in sessions("values_period").into_iter().filter(|session| session.flavor == "mariadb") {
        let bound = || Type::Timestamp { digits: 6 };
        let start = ("TIMESTAMP(6) AS ROW START", bound());
        let end = ("TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (c2, c3)", bound());
        let mut definition = create(&mut session, "t", &[("INT", INT), start, end], "WITH SYSTEM VERSIONING");
        definition.versioning = Some(Versioning::Declared { end: ColumnId(3) });
        let statements = [
            "INSERT INTO t (id, c1) VALUES (1, 1), (2, 2), (3, 3)",
            "UPDATE t SET c1 = 5 WHERE id = 1",
            "DELETE FROM t WHERE id = 2",
            "REPLACE INTO t (id, c1) VALUES (3, 4)",
        ];
        assert_eq!(check(&mut session, "t", &definition, &statements)[..5], [Insert, Insert, Insert, Update, Delete]);
    }
}

#[test]
fn partial_json_updates_give_the_whole_document() {
    const PATHS: &[&str] = &[
        "$.a",
        "$.a[0]",
        "$.a[last]",
        "$.a[last-1]",
        "$.a[last-9]",
        "$.a[9]",
        "$.a[1].b",
        "$.é",
        "$.new",
        "$.s",
        "$.s[0]",
        "$.s[1]",
        r#"$."o \\"k\\\\""#,
        r#"$."o \\"k\\\\"."x.y""#,
        "$[0].s",
        r#"$."""#,
    ];
    let has_partial = |session: &Session| !matches!(session.flavor.as_str(), "mysql57" | "mariadb");
    for mut session in sessions("values_partial").into_iter().filter(has_partial) {
        let definition = create(&mut session, "t", &[("JSON", Type::Json), ("INT", INT), ("JSON", Type::Json)], "");
        let document = r#"JSON_OBJECT('pad', REPEAT('p', 500), 's', REPEAT('s', 300), 'é', REPEAT('e', 90), '', 1,
            'a', JSON_ARRAY(REPEAT('a', 90), JSON_OBJECT('b', REPEAT('b', 90)), 3), 'o "k\\', JSON_OBJECT('x.y', 1.5))"#;
        let mut statements = vec!["SET binlog_row_value_options = PARTIAL_JSON".to_owned(), "BEGIN".into()];
        let mut rng = Rng::with_seed(1);
        for id in 0..150 {
            statements.push(format!("INSERT INTO t VALUES ({id}, {document}, 0, {document})"));
            for _ in 0..3 {
                let column = random::pick(&mut rng, &["c1", "c3"]);
                let edited = (0..rng.u8(1..4)).fold(column.to_owned(), |inner, _| {
                    let path = random::pick(&mut rng, PATHS);
                    match random::pick(&mut rng, &["SET", "SET", "REPLACE", "REMOVE"]) {
                        "REMOVE" => format!("JSON_REMOVE({inner}, '{path}')"),
                        function => format!("JSON_{function}({inner}, '{path}', {})", random::json(&mut rng, 1)),
                    }
                });
                statements.push(format!("UPDATE t SET {column} = {edited}, c2 = c2 + 1 WHERE id = {id}"));
            }
        }
        statements.push("COMMIT".into());
        let events = logged(&mut session, "t", &statements);
        assert!(events.iter().any(|event| event.event_type == PARTIAL_UPDATE));
        assert_same(
            &replay(&events, &definition).0,
            &select(&mut session, "t", &definition),
            &definition,
            &session.flavor,
        );
    }
}
