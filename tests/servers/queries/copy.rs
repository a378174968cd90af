//! Copies by chunk and whole, quiet and under writes.

use std::sync::atomic::{AtomicBool, Ordering};

use client::queries::{Barrier, ChunkCursor, Client, CopyPlan};
use model::error::ErrorCode;
use model::gtid::GtidSet;
use model::jsonb::{Cells, TooLarge};
use model::listing::Listed;
use model::position::Position;
use model::schema::TableName;

use super::{account, connect};
use crate::{Session, sessions};

const LEAST_GRANTS: &str = "SELECT, REPLICATION CLIENT ON *.*";

fn plan(client: &mut Client, session: &Session, table: &str) -> CopyPlan {
    let name = TableName::new(&session.database, table);
    let listed = client.definition(&name).unwrap();
    let Some(Listed::Table(definition)) = listed else { panic!("{}: {listed:?}", session.flavor) };
    CopyPlan { name, columns: (0..definition.columns.len()).collect(), definition }
}

/// One that no server can prove visible, and one that every server can.
fn barriers(client: &mut Client) -> [Barrier; 2] {
    let now = client.position().unwrap();
    let barrier =
        |number: u64| Barrier { position: Position::new(&format!("{}.{number:06}", now.series()), 4), gtids: None };
    [barrier(999_999), barrier(0)]
}

fn number(cells: &Cells, index: usize) -> i64 {
    cells.get(index).to_json().parse().unwrap()
}

/// The first column of every row.
fn copy(client: &mut Client, plan: &CopyPlan, barrier: &Barrier, mut cursor: Option<ChunkCursor>) -> Vec<i64> {
    let mut found = Vec::new();
    loop {
        let mut row = |cells: &Cells| {
            found.push(number(cells, 0));
            Ok(())
        };
        let end = client.read_chunk(plan, cursor.as_ref(), barrier, &mut row).unwrap();
        let stored = serde_json::to_string(&end.cursor).unwrap();
        cursor = serde_json::from_str(&stored).unwrap();
        if cursor.is_none() {
            found.sort();
            return found;
        }
    }
}

/// `numbers` holds 0 to 9999 as `n`.
fn make_numbers(session: &mut Session) {
    session.run("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00', sql_log_bin = 0");
    session.run("CREATE TABLE digits (d INT)");
    session.run("INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)");
    session.run("CREATE TABLE numbers (n INT PRIMARY KEY)");
    session.run("INSERT INTO numbers SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d FROM digits a, digits b, digits c, digits e");
}

fn firsts(session: &mut Session, sql: &str) -> Vec<i64> {
    let rows = session.rows(sql);
    rows.iter().map(|row| str::from_utf8(row[0].as_ref().unwrap()).unwrap().parse().unwrap()).collect()
}

fn rows_read(session: &mut Session) -> i64 {
    let sql = "SELECT COALESCE(SUM(count_fetch), 0) FROM performance_schema.table_io_waits_summary_by_table \
               WHERE object_schema = DATABASE() AND object_name = 't'";
    firsts(session, sql)[0]
}

/// The type of `k`, the key, and `k` as a function of `n`. Statements end at rows 128 and 1152, and with `n` in the key
/// they end among equal values.
const KEYS: &[(&str, &str, &str)] = &[
    ("BIGINT UNSIGNED", "k", "18446744073709551615 - n"),
    ("INT", "k DESC", "n - 700"),
    ("INT(6) ZEROFILL", "k, n DESC", "n % 7"),
    ("DECIMAL(65,30)", "k", "-9999999999999999999999999999999999 + n * 0.000000000000000000000000000001"),
    ("FLOAT", "k", "1 + n * 1.2e-7"),
    ("FLOAT(7,2)", "k, n", "n % 11 / 10 + 0.01"),
    ("DOUBLE", "k", "-1.2345678901234567e-300 * (1 + n * 1e-15)"),
    ("BIT(64)", "k", "18446744073709551615 - n"),
    ("BIT(3)", "k, n", "n % 7"),
    ("YEAR", "k, n", "IF(n % 3, 1990 + n % 3, 0)"),
    ("DATE", "k, n", "ELT(n % 3 + 1, '0000-00-00', '2026-00-00', '2026-02-31')"),
    ("DATETIME(6)", "k", "'2026-03-29 01:00:00' + INTERVAL n MICROSECOND"),
    ("TIMESTAMP(3)", "k, n", "IF(n % 2, '2026-10-25 01:30:00.5', '0000-00-00 00:00:00')"),
    ("TIME(2)", "k", "SEC_TO_TIME(n * 2000.25 - 2900000)"),
    ("ENUM('z','3','1','a')", "k, n", "n % 5"),
    ("ENUM('z','3','1','a')", "k DESC, n", "n % 5"),
    ("SET('z','2','a')", "k, n", "n % 7"),
    ("VARCHAR(9) CHARSET utf8mb4", "k", "CONCAT(ELT(n % 5 + 1, 'a', 'B', 'é', '😀', '\\\\'''), n)"),
    ("VARCHAR(9) CHARSET utf8", "k, n", "ELT(n % 5 + 1, 'a', 'A', 'a ', '', 'á')"),
    ("CHAR(9) CHARSET utf8mb4", "k, n", "ELT(n % 3 + 1, 'a', 'a\\t', 'a b')"),
    ("VARCHAR(9) COLLATE latin1_german2_ci", "k", "CONCAT(ELT(n % 4 + 1, 'ä', 'af', 'ß', 'Z'), n)"),
    ("VARCHAR(9) CHARSET utf16", "k", "CONCAT(ELT(n % 2 + 1, 'x', '😀'), n)"),
    ("VARCHAR(9) CHARSET sjis", "k", "CONCAT(ELT(n % 2 + 1, 'ソ', '表'), n)"),
    ("BINARY(5)", "k", "UNHEX(LPAD(HEX(n * 255), 6, '0'))"),
    ("VARBINARY(5)", "k, n", "ELT(n % 4 + 1, X'', X'00', X'20', X'FF')"),
    ("TEXT", "k(8)", "CONCAT(LEFT(SHA2(n, 256), 8), REPEAT('x', n))"),
    ("VARCHAR(64)", "k(8) DESC", "SHA2(n, 256)"),
    ("BLOB", "k(2), n", "CONCAT('ab', LEFT(SHA2(n, 256), 32))"),
];

const MARIADB_KEYS: &[(&str, &str, &str)] = &[
    ("UUID", "k", "CONCAT(LEFT(SHA2(n, 256), 12), '1abc8', RIGHT(SHA2(n, 256), 15))"),
    ("INET6", "k", "CONCAT(HEX(n * 40), '::1')"),
    ("INET4", "k", "INET_NTOA(n * 2000000)"),
];

#[test]
fn chunks_cover_every_kind_of_key_once_by_range_reads() {
    std::thread::scope(|scope| {
        for mut session in sessions("client_keys") {
            scope.spawn(move || {
                make_numbers(&mut session);
                let mut client = connect(&account(&mut session, &[LEAST_GRANTS]));
                let more = if session.flavor == "mariadb" { MARIADB_KEYS } else { &[] };
                let mut wrong = Vec::new();
                for (kind, key, value) in KEYS.iter().chain(more) {
                    session.run("DROP TABLE IF EXISTS t");
                    session.run(&format!("CREATE TABLE t (n INT NOT NULL, k {kind} NOT NULL, PRIMARY KEY ({key}))"));
                    session.run(&format!("INSERT INTO t SELECT n, {value} FROM numbers WHERE n < 1300"));
                    // Otherwise the plans depend on when InnoDB gets round to it.
                    session.rows("ANALYZE TABLE t");
                    let plan = plan(&mut client, &session, "t");
                    for barrier in barriers(&mut client) {
                        let before = rows_read(&mut session);
                        let found = copy(&mut client, &plan, &barrier, None);
                        let read = rows_read(&mut session) - before;
                        // Only an index on a prefix, or the check by a dirty read, reads a row twice.
                        let twice = key.contains('(')
                            || session.flavor == "mysql57" && barrier.position.file_number() > Some(0);
                        if found != Vec::from_iter(0..1300) || read > 1500 && !twice && !key.contains("DESC") {
                            wrong.push(format!("{kind} ({key}): {} rows, {read} read", found.len()));
                        }
                    }
                }
                assert!(wrong.is_empty(), "{}: {wrong:#?}", session.flavor);
            });
        }
    });
}

#[test]
fn chunks_cover_tables_of_every_build() {
    let mut tables = vec![
        "(n INT NOT NULL, k VARCHAR(40) NOT NULL, UNIQUE KEY `my key` (k))",
        "(n INT NOT NULL, k TEXT NOT NULL, UNIQUE (k(32)))",
        "(n INT PRIMARY KEY, k TEXT) ENGINE MyISAM",
        "(n INT PRIMARY KEY, k CHAR(32)) ENGINE MEMORY",
        "(n INT PRIMARY KEY, k TEXT) PARTITION BY HASH (n) PARTITIONS 5",
    ];
    let members = Vec::from_iter((0..64).map(|bit| format!("'m{bit}'"))).join(",");
    let wide_set = format!("(n INT, k TEXT, s SET({members}) DEFAULT 'm0,m63', PRIMARY KEY (s, n))");
    tables.push(&wide_set);
    let mut sessions = sessions("client_builds");
    sessions.sort_by_key(|session| session.flavor == "mariadb");
    for mut session in sessions {
        if session.flavor == "mariadb" {
            tables.push("(n INT PRIMARY KEY, k TEXT) WITH SYSTEM VERSIONING");
        }
        make_numbers(&mut session);
        let mut client = connect(&session.endpoint);
        for table in &tables {
            session.run("DROP TABLE IF EXISTS t");
            session.run(&format!("CREATE TABLE t {table}"));
            session.run("INSERT INTO t (n, k) SELECT n, LEFT(SHA2(n, 256), 32) FROM numbers WHERE n < 1500");
            session.run("DELETE FROM t WHERE n >= 1300");
            let plan = plan(&mut client, &session, "t");
            for barrier in barriers(&mut client) {
                assert!(
                    copy(&mut client, &plan, &barrier, None) == Vec::from_iter(0..1300),
                    "{}: {table}",
                    session.flavor
                );
            }
        }
    }
}

#[test]
fn a_chunk_stays_small_when_rows_turn_large() {
    for mut session in sessions("client_large") {
        make_numbers(&mut session);
        session.run("CREATE TABLE t (n INT PRIMARY KEY, v LONGTEXT)");
        session.run("INSERT INTO t SELECT n, REPEAT('x', IF(n < 200, 1, 1000000)) FROM numbers WHERE n < 215");
        let mut client = connect(&session.endpoint);
        let (plan, [barrier, _]) = (plan(&mut client, &session, "t"), barriers(&mut client));
        let (mut cursor, mut seen) = (None, 0);
        while seen < 215 {
            let mut bytes = 0;
            let mut row = |cells: &Cells| {
                assert_eq!(number(cells, 0), seen);
                (seen, bytes) = (seen + 1, bytes + cells.get(1).bytes.len());
                Ok(())
            };
            cursor = client.read_chunk(&plan, cursor.as_ref(), &barrier, &mut row).unwrap().cursor;
            assert!(bytes < 13 << 20 && (cursor.is_some() || seen == 215));
        }
        session.run("DROP TABLE t");
    }
}

#[test]
fn a_chunk_stops_at_a_row_that_a_transaction_holds() {
    for (change, held) in [
        ("UPDATE t SET v = 1 WHERE n = 600", 600),
        ("INSERT INTO t VALUES (601, 0)", 601),
        ("DELETE FROM t WHERE n = 998", 998),
    ] {
        std::thread::scope(|scope| {
            for mut session in sessions("client_held") {
                scope.spawn(move || {
                    make_numbers(&mut session);
                    session.run("CREATE TABLE t (n INT PRIMARY KEY, v INT)");
                    session.run("INSERT INTO t SELECT n * 2, 0 FROM numbers WHERE n < 500");
                    let mut client = connect(&account(&mut session, &[LEAST_GRANTS]));
                    let (plan, [barrier, _]) = (plan(&mut client, &session, "t"), barriers(&mut client));
                    session.run("BEGIN");
                    session.run(change);
                    let (mut found, mut cursor, mut blocked) = (Vec::new(), None, false);
                    while !blocked {
                        let mut row = |cells: &Cells| {
                            found.push(number(cells, 0));
                            Ok(())
                        };
                        let end = client.read_chunk(&plan, cursor.as_ref(), &barrier, &mut row).unwrap();
                        (cursor, blocked) = (Some(end.cursor.unwrap()), end.blocked);
                    }
                    assert_eq!(found, Vec::from_iter((0..held).step_by(2)), "{}: {change}", session.flavor);
                    session.run("COMMIT");
                    found.extend(copy(&mut client, &plan, &barrier, cursor));
                    assert_eq!(found, firsts(&mut session, "SELECT n FROM t ORDER BY n"));
                });
            }
        });
    }
}

#[test]
fn a_barrier_that_is_proved_visible_needs_no_lock_and_shows_nothing_uncommitted() {
    for mut session in sessions("client_plain") {
        session.run("CREATE TABLE t (n INT PRIMARY KEY)");
        let mut client = connect(&session.endpoint);
        let (plan, [unproved, mut barrier]) = (plan(&mut client, &session, "t"), barriers(&mut client));
        if session.flavor == "mariadb" {
            barrier.position = client.position().unwrap();
        } else if session.flavor == "mysql96" {
            let executed = session.rows("SELECT @@gtid_executed").remove(0).remove(0).unwrap();
            barrier = Barrier { gtids: GtidSet::parse(str::from_utf8(&executed).unwrap()), ..unproved.clone() };
        }
        session.run("BEGIN");
        session.run("INSERT INTO t VALUES (1)");
        let gone = CopyPlan { name: TableName::new("client_plain", "gone"), ..plan.clone() };
        assert!(client.read_chunk(&gone, None, &unproved, &mut |_| Ok(())).is_err());
        let end = client.read_chunk(&plan, None, &barrier, &mut |_| panic!("a dirty read")).unwrap();
        assert!(end.cursor.is_none() && !end.blocked, "{}", session.flavor);
        session.run("ROLLBACK");
    }
}

/// Runs `read` while `write` repeats. An error in a write, such as a deadlock, fails the test.
fn while_writing(session: &mut Session, mut write: impl FnMut(&mut Session) + Send, read: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stopped = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stopped.load(Ordering::Relaxed) {
                write(session);
            }
        });
        let _stop = Stop(&stopped);
        read();
    });
}

#[test]
fn chunks_get_through_a_hot_table_and_no_writer_is_rolled_back() {
    for mut session in sessions("client_hot") {
        make_numbers(&mut session);
        session.run("CREATE TABLE t (n INT PRIMARY KEY, v INT, pad CHAR(200))");
        session.run("INSERT INTO t SELECT n, 0, REPEAT('x', 200) FROM numbers");
        let mut client = connect(&account(&mut session, &[LEAST_GRANTS]));
        let (plan, [barrier, _]) = (plan(&mut client, &session, "t"), barriers(&mut client));
        let mut dice = fastrand::Rng::with_seed(1);
        let write = |session: &mut Session| {
            let n = dice.u32(400..10_000);
            session.run("BEGIN");
            [n, n - 400].iter().for_each(|n| session.run(&format!("UPDATE t SET v = v + 1 WHERE n = {n}")));
            session.run("COMMIT");
        };
        while_writing(&mut session, write, || {
            (0..3).for_each(|_| assert!(copy(&mut client, &plan, &barrier, None) == Vec::from_iter(0..10_000)));
        });
    }
}

#[test]
fn a_cursor_from_another_order_starts_afresh() {
    for mut session in sessions("client_order") {
        make_numbers(&mut session);
        session.run("CREATE TABLE t (n INT, k VARCHAR(9) COLLATE latin1_bin PRIMARY KEY)");
        session.run("INSERT INTO t SELECT n, CONCAT(IF(n % 2, 'B', 'a'), n) FROM numbers");
        let mut client = connect(&session.endpoint);
        let (old, [_, barrier]) = (plan(&mut client, &session, "t"), barriers(&mut client));
        let cursor = client.read_chunk(&old, None, &barrier, &mut |_| Ok(())).unwrap().cursor;
        session.run("ALTER TABLE t MODIFY k VARCHAR(9) COLLATE latin1_general_ci");
        let new = plan(&mut client, &session, "t");
        assert!(cursor.is_some() && copy(&mut client, &new, &barrier, cursor).len() == 10_000);
    }
}

#[test]
fn a_whole_read_is_exact_at_its_position() {
    let lock = "SELECT, REPLICATION CLIENT, LOCK TABLES ON *.*";
    for (engine, grants) in [("InnoDB", lock), ("InnoDB", LEAST_GRANTS), ("MyISAM", lock)] {
        for mut session in sessions("client_whole") {
            session.run(&format!("CREATE TABLE t (n INT, KEY (n)) ENGINE {engine}"));
            let endpoint = account(&mut session, &[grants]);
            let (mut client, mut watcher) = (connect(&endpoint), connect(&endpoint));
            let plan = plan(&mut client, &session, "t");
            // Each insert ends in the log somewhere after the first position, and not after the second.
            let (mut inserts, mut reads) = (Vec::new(), Vec::new());
            let write = |session: &mut Session| {
                let before = watcher.position().unwrap();
                session.run("INSERT INTO t VALUES (1)");
                inserts.push((before, watcher.position().unwrap()));
            };
            while_writing(&mut session, write, || {
                for _ in 0..5 {
                    let (floor, mut at, mut rows) = (client.position().unwrap(), None, 0);
                    let mut row = |_: &Cells| {
                        rows += 1;
                        Ok(())
                    };
                    client.read_keyless(&plan, &mut |position| at = Some(position), &mut row).unwrap();
                    reads.push((at.filter(|at| *at >= floor).unwrap(), rows));
                }
            });
            for (at, rows) in reads {
                let least = inserts.iter().filter(|(_, after)| *after <= at).count();
                let most = inserts.iter().filter(|(before, _)| *before < at).count();
                assert!((least..=most).contains(&rows), "{} {engine}: {least} {rows} {most}", session.flavor);
            }
        }
    }
}

#[test]
fn a_fault_in_one_table_leaves_the_client_usable() {
    for mut session in sessions("client_faults") {
        session.run("CREATE TABLE keyed (n INT PRIMARY KEY)");
        session.run("CREATE TABLE bag SELECT 1 n UNION SELECT 2");
        session.run("CREATE TABLE old (n INT) ENGINE MyISAM");
        let mut client = connect(&account(&mut session, &[LEAST_GRANTS]));
        let [keyed, bag, old] = ["keyed", "bag", "old"].map(|table| plan(&mut client, &session, table));
        let [barrier, _] = barriers(&mut client);
        session.run("DROP TABLE keyed");
        let dropped = client.read_chunk(&keyed, None, &barrier, &mut |_| Ok(())).unwrap_err();
        let too_large = client.read_keyless(&bag, &mut |_| (), &mut |_| Err(TooLarge)).unwrap_err();
        let unlocked = client.read_keyless(&old, &mut |_| (), &mut |_| Ok(())).unwrap_err();
        assert!(unlocked.hint.contains("LOCK TABLES"));
        assert_eq!([dropped.code, too_large.code, unlocked.code], [ErrorCode::Query; 3]);
        session.run("DROP TABLE bag");
        assert_eq!(client.estimate_rows(&bag.name).unwrap(), 0);
    }
}
