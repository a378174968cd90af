//! Seeded alterations of a table of one row, several clauses at a time. The server refuses some of them.

use fastrand::Rng;

use super::follower::Follower;

/// Types of one family, and defaults for them.
const FAMILIES: &[(&[&str], &[&str])] = &[
    (&["TINYINT", "INT UNSIGNED", "BIGINT", "DECIMAL(12,2)", "DECIMAL(30,5)"], &["0", "7", "'100'", "-3", "1.5"]),
    (
        &["CHAR(6)", "VARCHAR(6)", "VARCHAR(30) CHARSET utf8mb4", "VARCHAR(9) CHARSET latin1", "TEXT"],
        &["''", "'é '", "'it''s'", "12"],
    ),
    (&["BINARY(3)", "VARBINARY(3)", "VARBINARY(9)", "BLOB"], &["0xAB", "'a '"]),
    (&["DATE", "DATETIME", "DATETIME(3)", "TIMESTAMP(2)"], &["'2020-02-29'", "'2001-01-01 01:02:03.5'"]),
    (&["TIME", "TIME(2)", "TIME(6)"], &["'-1:02:03'", "'838:59:58.25'"]),
    (&["ENUM('a','b')", "ENUM('a','b','c')", "ENUM('b','a')", "SET('a','b')", "SET('a','b','c')"], &["'b'", "'b,a'"]),
    (&["FLOAT", "DOUBLE", "BIT(7)", "BIT(40)"], &["0.1", "3", "b'101'"]),
];

fn pick<'a>(dice: &mut Rng, items: &[&'a str]) -> &'a str {
    items[dice.usize(..items.len())]
}

/// A column's first letter is its family.
fn definition(dice: &mut Rng, name: &str, other: &str) -> String {
    let (types, defaults) = FAMILIES[usize::from(name.as_bytes()[0] - b'a')];
    let default = if dice.bool() { format!("DEFAULT {}", pick(dice, defaults)) } else { String::new() };
    let (kind, null) = (pick(dice, types), pick(dice, &["", "NULL", "NOT NULL", "NOT NULL"]));
    let after = format!("AFTER {other}");
    format!(
        "{name} {kind} {null} {default} {} {}",
        pick(dice, &["", "", "", "UNIQUE"]),
        pick(dice, &["", "FIRST", &after])
    )
}

fn clause(dice: &mut Rng, columns: &[&str], indexes: &[&str]) -> String {
    let (old, other) = (pick(dice, columns), pick(dice, columns));
    let new = format!("{}{}", dice.char('a'..='g'), dice.u8(..));
    let renamed = format!("{}{}", &old[..1], dice.u8(..));
    match dice.u8(..16) {
        0..4 => format!("ADD {}", definition(dice, &new, other)),
        4..8 => format!("MODIFY {}", definition(dice, old, other)),
        8 => format!("CHANGE {old} {}", definition(dice, &renamed, other)),
        9 | 10 => format!("DROP {old}"),
        11 => format!(
            "ADD {} ({old}{})",
            pick(dice, &["UNIQUE", "INDEX", "PRIMARY KEY"]),
            pick(dice, &["", "(2)", " DESC"])
        ),
        12 => format!("ADD UNIQUE ({old}, {other})"),
        13 if !indexes.is_empty() => format!("DROP INDEX `{}`", pick(dice, indexes)),
        14 => format!(
            "{} CHARACTER SET {}",
            pick(dice, &["CONVERT TO", "DEFAULT"]),
            pick(dice, &["latin1", "utf8", "utf8mb4"])
        ),
        _ => format!("ALTER {old} DROP DEFAULT"),
    }
}

pub fn run(follower: &mut Follower, seed: u64) {
    let mut dice = Rng::with_seed(seed);
    follower.step("CREATE TABLE t (a INT NOT NULL, b VARCHAR(6), d DATETIME)");
    follower.step("INSERT INTO t VALUES (5, 'é ', '2020-01-02 03:04:05')");
    for round in 0..120 {
        if round == 70 {
            follower.step("SET sql_mode = ''");
        }
        let table = follower.tables.values().next().unwrap();
        let columns = Vec::from_iter(table.columns.iter().map(|column| column.name.as_str()));
        let indexes = Vec::from_iter(table.indexes.iter().map(|index| index.name.as_str()));
        let clauses = Vec::from_iter((0..dice.u8(1..4)).map(|_| clause(&mut dice, &columns, &indexes)));
        follower.step(&format!("?~! ALTER TABLE t {}", clauses.join(", ")));
    }
    assert!(follower.derived >= 15, "only {} alterations were derived", follower.derived);
}
