//! Scripts, run one statement at a time.

use std::sync::Arc;

use client::Cancel;
use client::queries::Client;
use engine::render::{OnConflict, RowStep, ScriptTable, ScriptWriter, TableSection, Triggers, Unrenderable, tally};
use fastrand::Rng;
use model::jsonb::{Cells, Container, Value, write_json};
use model::layout::{Layout, object};
use model::listing::Listed;
use model::schema::{TableName, Type, quote};
use model::value::{selection, write_selected};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use crate::Session;
use crate::values::random;

type Row = Vec<u8>;
type Change<'a> = (Option<&'a Row>, Option<&'a Row>);

type Manner = (OnConflict, Triggers);

const CHECKED: Manner = (OnConflict::Refuse, Triggers::Refuse);
const SKIPPING: Manner = (OnConflict::Skip, Triggers::Refuse);
const OVERWRITING: Manner = (OnConflict::Overwrite, Triggers::Fire);
const BYPASSING: Manner = (OnConflict::Refuse, Triggers::Bypass);
const PLAIN: &str = "SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', sql_safe_updates = 0, \
                     sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', completion_type = 'NO_CHAIN'";
const AWKWARD: &str = "SET NAMES sjis, time_zone = '+05:30', sql_safe_updates = 1, completion_type = 'RELEASE', \
                       sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI,TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH'";
const SETTINGS: &str = "SELECT @@sql_mode, @@time_zone, @@character_set_client, @@collation_connection, \
                        @@foreign_key_checks, @@autocommit, @@sql_safe_updates, @@completion_type";

fn sessions(database: &str) -> Vec<Session> {
    let mut sessions = crate::sessions(database);
    sessions.iter_mut().for_each(|session| session.run(PLAIN));
    sessions
}

fn create(session: &mut Session, table: &str, body: &str) -> Layout {
    session.run(&format!("CREATE TABLE {} {body}", quote(table)));
    let name = TableName::new(&session.database, table);
    let listed = Client::connect(&session.endpoint, &Cancel::default()).unwrap().definition(&name).unwrap();
    let Some(Listed::Table(definition)) = listed else { panic!("{listed:?}") };
    let (id, table, keyspace, schema_state) = (VersionId(1), TableId(1), KeySpace(1), SchemaState::Known);
    Layout::new(Version { id, table, name, keyspace, captured: true, schema_state, definition, omitted: Vec::new() })
}

/// Sorted by their bytes.
fn rows(session: &mut Session, layout: &Layout) -> Vec<Row> {
    let list = Vec::from_iter(layout.columns().map(selection)).join(", ");
    let encode = |texts: &Vec<Option<Vec<u8>>>| {
        let (mut cells, mut row) = (Cells::default(), Vec::new());
        for (text, column) in texts.iter().zip(layout.columns()) {
            match text {
                Some(text) => cells.push_with(|out| write_selected(&column.kind, text, out)).unwrap(),
                None => cells.push(Value::NULL),
            }
        }
        layout.write_row(&cells, &mut row).unwrap();
        row
    };
    let selected = session.rows(&format!("SELECT {list} FROM {}", layout.version.name.quoted()));
    let mut rows = Vec::from_iter(selected.iter().map(encode));
    rows.sort();
    rows
}

fn row(json: &str) -> Row {
    let mut row = Vec::new();
    write_json(json, &mut row).unwrap();
    row
}

fn assert_rows(session: &mut Session, layout: &Layout, wanted: &[Row]) {
    let json = |row: &Row| Container(row).document().to_json();
    let [mut found, mut wanted] = [&rows(session, layout), wanted].map(|rows| Vec::from_iter(rows.iter().map(json)));
    found.sort();
    wanted.sort();
    assert_eq!(found.len(), wanted.len(), "{}", session.flavor);
    for (found, wanted) in found.iter().zip(&wanted) {
        assert_eq!(found, wanted, "{}", session.flavor);
    }
}

fn try_render(
    (on_conflict, triggers): Manner,
    layout: &Layout,
    changes: &[Change],
) -> Result<Vec<String>, Unrenderable> {
    let table = ScriptTable::new(Arc::new(Layout::new(layout.version.clone())), 1, on_conflict, triggers);
    let mut writer = ScriptWriter::open(&[format!("Undoes changes to {}", layout.version.name)]);
    if triggers == Triggers::Bypass {
        writer.allow_row_events();
    }
    writer.begin();
    let mut section = TableSection::open(&table, &mut writer)?;
    for (from, to) in changes {
        section.add(RowStep { from: from.cloned(), to: to.cloned(), ..RowStep::default() }, &mut writer)?;
    }
    section.close(&mut writer)?;
    writer.commit();
    tally(&[table], &mut writer);
    writer.close();
    Ok(writer.take())
}

fn render(manner: Manner, layout: &Layout, changes: &[Change]) -> Vec<String> {
    try_render(manner, layout, changes).unwrap()
}

/// Goes on after errors, as `mysql --force` does, and returns them.
fn force(session: &mut Session, statements: &[String]) -> Vec<String> {
    session.run(AWKWARD);
    let settings = session.rows(SETTINGS);
    let (mut errors, mut previous) = (Vec::new(), "");
    for sql in statements {
        let flavor = session.flavor.clone();
        errors.extend(session.try_rows(sql).err().map(|error| format!("{flavor}: {error} after {previous:.3000}")));
        previous = sql;
    }
    assert_eq!(session.rows(SETTINGS), settings);
    session.run(PLAIN);
    errors
}

/// A server that was installed without its message file gives only the number.
fn says(error: &str, text: &str) -> bool {
    let message = error.split(" after ").next().unwrap();
    message.contains(text) || message.contains("Unknown error 1231")
}

fn apply(session: &mut Session, manner: Manner, layout: &Layout, changes: &[Change]) {
    assert_eq!(force(session, &render(manner, layout, changes)).first(), None, "{manner:?}");
}

/// Returns the row with the key of `row` and the other values of `other`.
fn under_key_of(layout: &Layout, row: &Row, other: &Row) -> Row {
    let pairs = Container(row).pairs().zip(Container(other).pairs()).enumerate();
    object(pairs.map(|(slot, (own, others))| if layout.key.contains(&slot) { own } else { others })).unwrap()
}

fn round_trip(session: &mut Session, layout: &Layout) {
    round_trip_in(&[CHECKED, SKIPPING, OVERWRITING, BYPASSING], session, layout);
}

/// Gives each row the values of the next and turns it into the next, and back. Then deletes and inserts them all.
fn round_trip_in(manners: &[Manner], session: &mut Session, layout: &Layout) {
    let all = rows(session, layout);
    for &script in manners {
        if layout.has_key() && layout.columns().all(|column| !column.generated) {
            let others = all.iter().cycle().skip(1);
            let mixed = Vec::from_iter(all.iter().zip(others).map(|(row, other)| under_key_of(layout, row, other)));
            for (from, to) in [(&all, &mixed), (&mixed, &all)] {
                apply(session, script, layout, &Vec::from_iter(from.iter().map(Some).zip(to.iter().map(Some))));
                assert_rows(session, layout, to);
            }
        }
        let last = all.len() - 1;
        let mut shift = vec![(all.first(), None)];
        shift.extend(all.windows(2).map(|pair| (Some(&pair[1]), Some(&pair[0]))));
        apply(session, script, layout, &shift);
        assert_rows(session, layout, &all[..last]);
        apply(session, script, layout, &Vec::from_iter(shift.iter().rev().map(|&(from, to)| (to, from))));
        assert_rows(session, layout, &all);
        apply(session, script, layout, &Vec::from_iter(all.iter().map(|row| (Some(row), None))));
        assert_rows(session, layout, &[]);
        apply(session, script, layout, &Vec::from_iter(all.iter().map(|row| (None, Some(row)))));
        assert_rows(session, layout, &all);
    }
}

/// A date or blob next to a number that the history spells otherwise cannot be recognised, so each kind has its own.
fn random_value(rng: &mut Rng, kind: &Type) -> String {
    match (kind, rng.u8(..8)) {
        (_, 0) => "NULL".into(),
        (Type::Json, 1) => "JSON_ARRAY(DATE'2020-02-03', 1.50, 2e0, CAST(REPEAT('x', 99) AS BINARY))".into(),
        (Type::Json, _) => std::iter::repeat_with(|| random::value(rng, kind))
            .find(|json| !["DATE'", "TIME", "BINARY"].iter().any(|opaque| json.contains(opaque)))
            .unwrap(),
        (Type::Date, 1) => "'2026-02-31'".into(),
        (Type::Vector, 1) => "X'0000008000000000'".into(),
        _ => random::value(rng, kind),
    }
}

fn check_types(database: &str, types: impl Fn(&mut Session) -> String) {
    for mut session in sessions(database) {
        let mut rng = Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
        let types = types(&mut session);
        let columns = Vec::from_iter(types.split("; ").enumerate().map(|(n, kind)| format!("c{n} {kind}"))).join(", ");
        for (table, key) in [("keyed", "PRIMARY KEY"), ("keyless", "")] {
            let layout = create(&mut session, table, &format!("(id INT {key}, {columns})"));
            for id in 0..20 {
                let values = layout.table_order().skip(1).map(|column| random_value(&mut rng, &column.kind));
                session
                    .run(&format!("INSERT IGNORE INTO {table} VALUES ({id}, {})", Vec::from_iter(values).join(", ")));
            }
            round_trip(&mut session, &layout);
        }
    }
}

#[test]
fn numbers_and_times_are_restored() {
    let types = "TINYINT; BIGINT; BIGINT UNSIGNED; DECIMAL(65,30); FLOAT; FLOAT(12,4); DOUBLE; DOUBLE(12,3); BIT(1); \
                 BIT(64); YEAR; DATE; TIME; TIME(2); DATETIME; DATETIME(6); TIMESTAMP NULL; TIMESTAMP(3) NULL";
    check_types("render_numbers", |_| types.into());
}

#[test]
fn bytes_labels_and_special_types_are_restored() {
    let types = "BINARY(4); VARBINARY(9); BLOB; TEXT CHARSET utf8mb4; GEOMETRY; ENUM('2','1','é') CHARSET latin1; \
                 SET('a','3','é') CHARSET utf16";
    check_types("render_special", |session| match session.flavor.as_str() {
        "mariadb" => format!("{types}; UUID; INET4; INET6"),
        "mysql96" => format!("{types}; JSON; JSON; VECTOR(4)"),
        _ => format!("{types}; JSON; JSON"),
    });
}

#[test]
fn a_compressed_value_is_restored_and_finds_no_row_for_an_event() {
    for mut session in sessions("render_compressed").into_iter().filter(|session| session.flavor == "mariadb") {
        let keyed = create(&mut session, "keyed", "(id INT PRIMARY KEY, body BLOB COMPRESSED)");
        let keyless = create(&mut session, "keyless", "(id INT, body BLOB COMPRESSED)");
        for table in ["keyed", "keyless"] {
            session.run(&format!("INSERT INTO {table} VALUES (1, REPEAT('x', 999)), (2, 'short'), (3, '')"));
        }
        round_trip(&mut session, &keyed);
        round_trip_in(&[CHECKED, SKIPPING, OVERWRITING], &mut session, &keyless);
        let all = rows(&mut session, &keyless);
        let refused = try_render(BYPASSING, &keyless, &[(all.first(), None)]);
        assert!(matches!(refused, Err(Unrenderable::NoEvent { .. })));
    }
}

#[test]
fn text_is_restored_in_every_character_set() {
    check_types("render_text", |session| {
        let names = session.rows("SHOW CHARACTER SET").into_iter().map(|row| row[0].clone().unwrap());
        let types = names.map(|name| format!("CHAR(3) CHARSET {0}; VARCHAR(6) CHARSET {0}", name.escape_ascii()));
        Vec::from_iter(types).join("; ")
    });
}

#[test]
fn a_row_is_found_by_a_key_of_any_type() {
    let types = "BIGINT UNSIGNED; DECIMAL(65,30); FLOAT; FLOAT(12,4); DOUBLE; BIT(64); YEAR; DATE; TIME(2); DATETIME(6); \
                 TIMESTAMP(3); BINARY(4); CHAR(3) CHARSET latin2; VARCHAR(3) CHARSET utf8mb3; VARCHAR(3) CHARSET utf16; \
                 ENUM('2','1'); SET('a','3')";
    for mut session in sessions("render_keys") {
        let mut rng = Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
        for (number, kind) in types.split("; ").enumerate() {
            let layout = create(&mut session, &format!("t{number}"), &format!("(k {kind} PRIMARY KEY)"));
            let keys = Vec::from_iter((0..8).map(|_| random_value(&mut rng, &layout.column(0).kind)));
            session.run(&format!("INSERT IGNORE INTO t{number} VALUES ({})", keys.join("), (")));
            round_trip(&mut session, &layout);
        }
    }
}

#[test]
fn names_stay_names_and_computed_columns_are_left_alone() {
    for mut session in sessions("render_names") {
        let name = "t`;\ndelimiter x\n*/ -- 'é\\";
        let body = "(id INT AUTO_INCREMENT PRIMARY KEY, `a``\\\"; b` TEXT, n INT, g INT AS (n + 1) STORED, \
                    at TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP)";
        let layout = create(&mut session, name, body);
        let values = "(0, 'x''); -- \\\\', 1, DEFAULT, '2020-01-01'), (5, '*/\\0\\n', 2, DEFAULT, '2020-01-01')";
        session.run(&format!("INSERT INTO {} VALUES {values}", quote(name)));
        round_trip(&mut session, &layout);
    }
}

#[test]
fn a_system_versioned_table_is_restored() {
    for mut session in sessions("render_versioned").into_iter().filter(|session| session.flavor == "mariadb") {
        let layout = create(&mut session, "t", "(id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING");
        session.run("INSERT INTO t VALUES (1, 1), (2, 2)");
        round_trip_in(&[CHECKED, SKIPPING, OVERWRITING], &mut session, &layout);
        let deletion = try_render(BYPASSING, &layout, &[(rows(&mut session, &layout).first(), None)]);
        assert!(matches!(deletion, Err(Unrenderable::NoEvent { .. })));
    }
}

#[test]
fn without_a_key_one_row_with_just_those_bytes_changes() {
    for mut session in sessions("render_keyless") {
        let layout = create(&mut session, "t", "(v VARCHAR(9))");
        session.run("INSERT INTO t VALUES ('ELK'), ('elk '), ('elk'), ('elk'), ('elk')");
        let [upper, padded, elk, new] = ["ELK", "elk ", "elk", "new"].map(|v| row(&format!(r#"{{"v": "{v}"}}"#)));
        apply(&mut session, CHECKED, &layout, &[(Some(&elk), Some(&new)), (Some(&elk), None)]);
        assert_rows(&mut session, &layout, &[upper, padded, elk, new]);
    }
}

fn account(id: u8, name: &str, n: u8) -> Row {
    row(&format!(r#"{{"id": {id}, "name": "{name}", "n": {n}}}"#))
}

fn accounts(session: &mut Session) -> Layout {
    let layout = create(session, "account", "(id INT PRIMARY KEY, name VARCHAR(3) UNIQUE, n INT)");
    session.run("INSERT INTO account VALUES (1, 'a', 0), (2, 'b', 0)");
    layout
}

#[test]
fn after_a_failure_nothing_is_committed() {
    for mut session in sessions("render_failure") {
        let layout = accounts(&mut session);
        let before = rows(&mut session, &layout);
        let (moved, taken, long) = (account(2, "B", 0), account(7, "b", 0), account(7, "long", 0));
        let (first, last) = (account(8, "x", 0), account(9, "y", 0));
        let failures = [
            (CHECKED, (Some(&moved), None)),
            (CHECKED, (Some(&moved), Some(&account(2, "c", 0)))),
            (CHECKED, (None, Some(&taken))),
            (CHECKED, (None, Some(&long))),
            (OVERWRITING, (None, Some(&taken))),
            (SKIPPING, (None, Some(&long))),
            (BYPASSING, (Some(&moved), None)),
            (BYPASSING, (None, Some(&taken))),
        ];
        for (script, failure) in failures {
            let statements = render(script, &layout, &[(None, Some(&first)), failure, (None, Some(&last))]);
            let errors = force(&mut session, &statements);
            assert!(errors.iter().any(|error| says(error, "rolled back: render_failure.account: ")), "{errors:?}");
            assert_rows(&mut session, &layout, &before);
        }
        // One script is stopped at its first error, and another is run in the same session.
        let stopped = render(
            CHECKED,
            &layout,
            &[(None, Some(&first)), (Some(&account(2, "b", 0)), Some(&account(2, "long", 0)))],
        );
        let error = stopped.iter().find_map(|sql| session.try_rows(sql).err()).unwrap();
        assert!(error.to_string().contains("1406"), "{error}");
        apply(&mut session, CHECKED, &layout, &[]);
        assert_rows(&mut session, &layout, &before);
    }
}

#[test]
fn a_script_that_lost_its_session_changes_nothing() {
    for mut session in sessions("render_lost") {
        let layout = accounts(&mut session);
        let before = rows(&mut session, &layout);
        let statements = render(CHECKED, &layout, &[(None, Some(&account(3, "c", 0))), (before.first(), None)]);
        let rest = &statements[ScriptWriter::open(&[]).take().len()..];
        assert!(rest.iter().filter(|sql| session.try_rows(sql).is_err()).count() > 0);
        assert_rows(&mut session, &layout, &before);
    }
}

#[test]
fn overwriting_forces_the_row_and_spares_other_columns() {
    for mut session in sessions("render_overwrite") {
        let layout = accounts(&mut session);
        let changes = [
            (None, Some(&account(1, "x", 1))),
            (Some(&account(2, "?", 5)), Some(&account(2, "y", 5))),
            (Some(&account(3, "?", 3)), Some(&account(3, "z", 3))),
            (Some(&account(4, "?", 0)), None),
        ];
        apply(&mut session, OVERWRITING, &layout, &changes);
        assert_rows(&mut session, &layout, &[account(1, "x", 1), account(2, "y", 0), account(3, "z", 3)]);
        apply(&mut session, OVERWRITING, &layout, &[(Some(&account(3, "z", 3)), Some(&account(1, "z", 3)))]);
        assert_rows(&mut session, &layout, &[account(1, "z", 3), account(2, "y", 0)]);
    }
}

#[test]
fn values_that_the_history_lacks_are_refused() {
    for mut session in sessions("render_lacking") {
        let layout = accounts(&mut session);
        let redacted = row(r#"{"id": 1, "name": {"$redacted": true}, "n": 0}"#);
        let result = try_render(CHECKED, &layout, &[(None, Some(&redacted))]);
        assert!(matches!(result, Err(Unrenderable::Redacted { column, .. }) if column == "name"));

        let omitted = vec![layout.version.definition.columns[1].id];
        let layout = Layout::new(Version { omitted, ..layout.version });
        let [old, new, gone] = [(1, 0), (1, 1), (9, 0)].map(|(id, n)| row(&format!(r#"{{"id": {id}, "n": {n}}}"#)));
        assert!(matches!(try_render(CHECKED, &layout, &[(None, Some(&new))]), Err(Unrenderable::Omitted { .. })));
        apply(&mut session, OVERWRITING, &layout, &[(Some(&old), Some(&new))]);
        let revival = render(OVERWRITING, &layout, &[(Some(&gone), Some(&row(r#"{"id": 9, "n": 1}"#)))]);
        assert!(says(&force(&mut session, &revival)[0], "a row has changed since, or is gone: (id=9)"));
    }
}
