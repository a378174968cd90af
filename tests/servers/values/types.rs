//! Random values of every type.

use fastrand::Rng;
use model::charset::Charset;
use model::jsonb::Kind;
use model::schema::{Column, Definition, Label, Type};
use model::value::{BYTES_TAG, JSON_TAG, literal};

use super::log::{logged, replay};
use super::{Cell, assert_same, charsets_of, create, random, select, sessions, texts};
use crate::Session;

type Columns = Vec<(String, Type)>;

fn check_random(session: &mut Session, table: &str, columns: &Columns, count: usize) {
    let mut rng = Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let mut value =
        |(_, kind): &(_, Type)| if rng.u8(..12) == 0 { "NULL".into() } else { random::value(&mut rng, kind) };
    let rows: Vec<_> = (0..count).map(|_| columns.iter().map(&mut value).collect()).collect();
    check(session, table, columns, &rows);
}

fn insert(table: &str, rows: &[Vec<String>]) -> String {
    let rows: Vec<_> = rows.iter().enumerate().map(|(id, row)| format!("({id}, {})", row.join(", "))).collect();
    format!("INSERT IGNORE INTO {table} VALUES {}", rows.join(", "))
}

fn check(session: &mut Session, table: &str, columns: &Columns, rows: &[Vec<String>]) {
    let columns: Vec<_> = columns.iter().map(|(declared, kind)| (declared.as_str(), kind.clone())).collect();
    let definition = create(session, table, &columns, "");
    let events = logged(session, table, &[insert(table, rows)]);
    let selected = select(session, table, &definition);
    assert_eq!(selected.len(), rows.len());
    assert_same(&replay(&events, &definition).0, &selected, &definition, &format!("{}: logged", session.flavor));
    if let Some(derived) = events[0].map.definition() {
        assert_same(&replay(&events, &derived).0, &selected, &definition, "by the map's own definition");
    }
    check_printed(session, table, &definition, &selected);
    check_literals(session, table, &definition, &selected);
}

fn check_printed(session: &mut Session, table: &str, definition: &Definition, rows: &[Vec<Cell>]) {
    for (index, column) in definition.columns.iter().enumerate() {
        let name = &column.name;
        let hex = format!("CONCAT('\\\\x', LOWER(HEX({name})))");
        let expression = match column.kind {
            Type::Integer { .. } | Type::Decimal { .. } | Type::Bit { .. } | Type::Year => format!("{name} + 0"),
            Type::Float | Type::Double => format!("{name} * 1e0"),
            Type::DateTime { .. } => format!("REPLACE({name}, ' ', 'T')"),
            Type::Timestamp { .. } => format!("CONCAT(REPLACE({name}, ' ', 'T'), 'Z')"),
            Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry | Type::Vector => {
                hex.clone()
            }
            _ => format!("CAST({name} AS CHAR CHARACTER SET utf8mb4)"),
        };
        let printed = texts(session, &format!("SELECT {expression}, {hex} FROM {table} ORDER BY id"));
        for (row, printed) in rows.iter().zip(&printed) {
            let (value, text) = (row[index].value().shown(), &printed[0]);
            let definitions_agree = match (&column.kind, value.escaped(BYTES_TAG)) {
                _ if value.is_null() => text == "NULL",
                (Type::Float, _) => value.to_json().parse() == text.parse::<f64>().map(|wide| wide as f32),
                (Type::Double, _) => value.to_json().parse::<f64>() == text.parse(),
                (Type::Vector, _) => {
                    let floats: Vec<f32> =
                        value.as_container().unwrap().values().map(|item| item.to_json().parse().unwrap()).collect();
                    floats.iter().map(|float| hex::encode(float.to_le_bytes())).collect::<String>() == text[2..]
                }
                (Type::Json, _) => same_document(value.escaped(JSON_TAG).unwrap_or(&value.to_json()), text),
                // The server may pass on the high bytes of `ascii` unconverted.
                (kind, Some(bytes)) if kind.charset() == Some(&Charset::named("ascii")) => bytes == printed[1],
                (_, Some(bytes)) => bytes == printed[1] && text.contains(['\0', '?', '\u{FFFD}']),
                _ if value.kind == Kind::Number => value.to_json() == *text,
                _ => value.as_str() == Some(text),
            };
            assert!(
                definitions_agree,
                "{}: {:.80}: {:?} is printed {text:.1000}",
                session.flavor, column.declared, row[index]
            );
        }
    }
}

/// Equal but for the spelling of numbers, and of control characters, which 5.7 prints raw.
fn same_document(ours: &str, printed: &str) -> bool {
    let tokens = |text: &str| -> Vec<String> {
        let text = text.replace('\0', "\\u0000").replace('\u{1}', "\\u0001").replace('\n', "\\n");
        let token = |token: &str| token.trim().parse::<f64>().map_or(token.into(), |number| (number + 0.0).to_string());
        text.split(['[', ']', '{', '}', ',', ':']).map(token).collect()
    };
    tokens(ours) == tokens(printed)
}

fn check_literals(session: &mut Session, table: &str, definition: &Definition, rows: &[Vec<Cell>]) {
    let literals = |row: &Vec<Cell>| {
        row.iter()
            .zip(&definition.columns)
            .skip(1)
            .map(|(cell, column)| literal(&column.kind, cell.value()).unwrap())
            .collect()
    };
    let literals: Vec<Vec<String>> = rows.iter().map(literals).collect();
    let copy = format!("{table}_copy");
    session.run(&format!("CREATE TABLE {copy} LIKE {table}"));
    session.run("SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'");
    session.run(&insert(&copy, &literals));
    for (id, row) in literals.iter().enumerate() {
        let columns = || definition.columns[1..].iter().zip(row);
        let test = |(column, literal): (&Column, &String)| {
            // Some values read alike: a date inside JSON and its string, and armscii8's two forms of punctuation.
            let lossy = column.kind == Type::Json || column.kind.charset() == Some(&Charset::named("armscii8"));
            let name = format!("{}.{}", if lossy { &copy } else { table }, column.name);
            format!(
                "{} <=> {literal}",
                if column.kind == Type::Vector && !literal.contains("STRING_TO_VECTOR") {
                    format!("CAST({name} AS BINARY)")
                } else {
                    name
                }
            )
        };
        let tests = columns().map(test).collect::<Vec<_>>().join(", ");
        let answers = texts(session, &format!("SELECT {tests} FROM {table} JOIN {copy} USING (id) WHERE id = {id}"));
        for ((column, literal), answer) in columns().zip(&answers[0]) {
            assert_eq!(answer, "1", "{}: {:.80} = {literal:.300}", session.flavor, column.declared);
        }
    }
    session.run("SET sql_mode = ''");
    assert_same(&select(session, &copy, definition), rows, definition, &format!("{}: literal", session.flavor));
}

#[test]
fn numbers_read_alike() {
    let mut columns: Columns = vec![("YEAR".into(), Type::Year)];
    for (name, bytes) in [("TINYINT", 1), ("SMALLINT", 2), ("MEDIUMINT", 3), ("INT", 4), ("BIGINT", 8)] {
        columns.push((name.into(), Type::Integer { bytes, unsigned: false }));
        columns.push((format!("{name}(22) ZEROFILL"), Type::Integer { bytes, unsigned: true }));
    }
    columns.extend([1, 7, 8, 9, 33, 63, 64].map(|bits| (format!("BIT({bits})"), Type::Bit { bits })));
    for (precision, scale) in [(1, 0), (1, 1), (4, 1), (9, 0), (10, 2), (12, 7), (18, 9), (30, 30), (65, 0), (65, 30)] {
        columns.push((format!("DECIMAL({precision},{scale})"), Type::Decimal { precision, scale }));
    }
    columns.push(("DECIMAL(11,5) ZEROFILL".into(), Type::Decimal { precision: 11, scale: 5 }));
    columns.extend(["FLOAT", "FLOAT(12,4)", "FLOAT ZEROFILL"].map(|name| (name.into(), Type::Float)));
    columns.extend(["DOUBLE", "DOUBLE(12,3)", "DOUBLE ZEROFILL"].map(|name| (name.into(), Type::Double)));
    columns.push(("INT".into(), super::INT));
    sessions("values_numbers").iter_mut().for_each(|session| check_random(session, "t", &columns, 150));
}

#[test]
fn dates_and_times_read_alike() {
    let mut columns: Columns = vec![("DATE".into(), Type::Date)];
    for digits in 0..=6 {
        columns.push((format!("TIME({digits})"), Type::Time { digits }));
        columns.push((format!("DATETIME({digits})"), Type::DateTime { digits }));
        columns.push((format!("TIMESTAMP({digits}) NULL"), Type::Timestamp { digits }));
    }
    sessions("values_times").iter_mut().for_each(|session| check_random(session, "t", &columns, 150));
}

#[test]
fn text_reads_alike_in_every_character_set() {
    for mut session in sessions("values_text") {
        let mut columns = Columns::new();
        for charset in charsets_of(&mut session) {
            let name = charset.name();
            columns.push((format!("CHAR(4) CHARSET {name}"), Type::Char { length: 4, charset: charset.clone() }));
            columns.push((format!("VARCHAR(9) CHARSET {name}"), Type::VarChar { length: 9, charset }));
        }
        check_random(&mut session, "t", &columns, 40);
    }
}

fn labels(count: usize, charset: &str) -> (String, Vec<Label>) {
    let labels: Vec<_> = (0..count).map(|index| format!("{}{}", ["é", "", "x y"][index % 3], count - index)).collect();
    (format!("('{}') CHARSET {charset}", labels.join("','")), labels.into_iter().map(Some).collect())
}

#[test]
fn strings_labels_and_special_types_read_alike() {
    for mut session in sessions("values_strings") {
        let utf8 = || Charset::named("utf8mb4");
        let mut columns: Columns = vec![("GEOMETRY".into(), Type::Geometry)];
        match session.flavor.as_str() {
            "mysql96" => columns.push(("VECTOR(4)".into(), Type::Vector)),
            "mariadb" => columns.extend([
                ("VARBINARY(255) COMPRESSED".into(), Type::VarBinary { length: 255 }),
                ("BLOB COMPRESSED".into(), Type::Blob { length_bytes: 2 }),
                ("TEXT COMPRESSED CHARSET utf8mb4".into(), Type::Text { length_bytes: 2, charset: utf8() }),
                ("VARCHAR(300) COMPRESSED CHARSET utf8mb4".into(), Type::VarChar { length: 300, charset: utf8() }),
                ("UUID".into(), Type::Uuid),
                ("INET4".into(), Type::Inet4),
                ("INET6".into(), Type::Inet6),
            ]),
            _ => {}
        }
        for length in [0, 63, 64, 255] {
            columns.push((format!("CHAR({length}) CHARSET utf8mb4"), Type::Char { length, charset: utf8() }));
            columns.push((format!("VARCHAR({length}) CHARSET utf8mb4"), Type::VarChar { length, charset: utf8() }));
            columns.push((format!("BINARY({length})"), Type::Binary { length }));
            columns.push((format!("VARBINARY({})", length + 1), Type::VarBinary { length: length + 1 }));
        }
        for (size, length_bytes) in [("TINY", 1), ("", 2), ("MEDIUM", 3), ("LONG", 4)] {
            columns.push((format!("{size}BLOB"), Type::Blob { length_bytes }));
            columns.push((format!("{size}TEXT CHARSET utf8mb4"), Type::Text { length_bytes, charset: utf8() }));
        }
        // No two have the same labels: in utf16, MySQL 5.7 then garbles them.
        for (count, name) in [(3, "latin1"), (9, "utf16"), (255, "utf8mb4"), (256, "ucs2")] {
            let (list, labels) = labels(count, name);
            columns.push((format!("ENUM{list}"), Type::Enum { labels, charset: Charset::named(name) }));
        }
        for (count, name) in [(8, "latin1"), (10, "utf16"), (17, "utf8mb4"), (33, "latin2"), (64, "utf8mb3")] {
            let (list, labels) = labels(count, name);
            columns.push((format!("SET{list}"), Type::Set { labels, charset: Charset::named(name) }));
        }
        check_random(&mut session, "t", &columns, 60);
    }
}

#[test]
fn json_reads_alike() {
    for mut session in sessions("values_json").into_iter().filter(|session| session.flavor != "mariadb") {
        let columns = vec![("JSON".into(), Type::Json)];
        check_random(&mut session, "random", &columns, 400);
        // Shortest digits are hardest to find at a power of two.
        let powers: Vec<_> = (1..2047).map(|exponent| format!("{:e}", f64::from_bits(exponent << 52))).collect();
        let mut documents: Vec<_> =
            powers.chunks(50).map(|chunk| format!("JSON_ARRAY({})", chunk.join(", "))).collect();
        documents.push(format!("'{}1{}'", "[".repeat(99), "]".repeat(99)));
        documents.push("JSON_OBJECT('big', JSON_ARRAY(REPEAT('x', 70000), 1, -70000, TRUE), 'n', 70000)".into());
        check(
            &mut session,
            "edges",
            &columns,
            &documents.into_iter().map(|document| vec![document]).collect::<Vec<_>>(),
        );
        check(&mut session, "zero_length", &vec![("JSON NOT NULL".into(), Type::Json)], &[vec!["NULL".into()]]);
    }
}
