//! The log reader. Other tests write to the same binlogs, so each test picks out its own transactions.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use binlog::events::{Event, TransactionOutcome};
use client::stream::{BinlogReader, BinlogStream, ReplicaSettings, ResumeOutcome, Start, StreamItem};
use client::{Cancel, Endpoint, SslMode};
use model::error::ErrorCode;
use model::gtid::{Gtid, GtidSet};
use model::position::{Position, Time};
use model::resume_point::ResumePoint;

use crate::{Session, sessions};

struct Seen {
    /// A row event is `rows`, a statement its first word, and an undone event has a `-` in front.
    events: String,
    row_bytes: usize,
    last_statement: String,
    outcome: TransactionOutcome,
    gtid: Option<Gtid>,
    time: Time,
    connection_id: Option<u32>,
    resume_point: ResumePoint,
}

fn reader(session: &Session) -> BinlogReader {
    static NEXT_ID: AtomicU32 = AtomicU32::new(0);
    BinlogReader(ReplicaSettings {
        endpoint: session.endpoint.clone(),
        server_id: std::process::id() * 1000 + NEXT_ID.fetch_add(1, Ordering::Relaxed),
        spool_folder: std::env::temp_dir(),
        cancel: Cancel::default(),
        annotations: false,
    })
}

fn texts(session: &mut Session, sql: &str) -> Vec<String> {
    session.rows(sql).remove(0).into_iter().map(|value| String::from_utf8(value.unwrap()).unwrap()).collect()
}

fn end(session: &mut Session) -> Position {
    let renamed = matches!(&*session.flavor, "mysql84" | "mysql96");
    let status = texts(session, if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" });
    Position::new(&status[0], status[1].parse().unwrap())
}

fn locate(session: &Session, start: Start) -> ResumePoint {
    reader(session).locate(&start).unwrap_or_else(|error| panic!("{}: {start:?}: {error}", session.flavor)).0
}

fn resume(reader: &BinlogReader, resume_point: &ResumePoint) -> BinlogStream {
    let ResumeOutcome::Same(log) = reader.open(resume_point).unwrap() else {
        panic!("not the same log at {resume_point:?}")
    };
    log
}

/// The transactions up to the log's present end that name the session's database.
fn read(session: &mut Session, log: &mut BinlogStream) -> Vec<Seen> {
    let (end, name, mut all) = (end(session), session.database.as_bytes(), Vec::new());
    while log.resume_point().position < end {
        let StreamItem::Transaction(mut transaction) = log.next(true).unwrap() else { continue };
        let mut ours = format!("{:?}", transaction.outcome).contains(&hex::encode(name));
        let (mut events, mut row_bytes, mut last_statement) = (Vec::new(), 0, String::new());
        while let Some(logged) = transaction.next_event().unwrap() {
            let word = match logged.event {
                Event::TableMap(body) => {
                    ours |= body[9..][..body[8].into()] == *name;
                    continue;
                }
                Event::Rows { body, .. } => {
                    row_bytes += body.len();
                    "rows"
                }
                Event::Query(query) => {
                    ours |= query.database.as_bytes() == name;
                    last_statement = String::from_utf8_lossy(query.text).into_owned();
                    last_statement.split(' ').next().unwrap()
                }
                Event::RowsText(_) => "text",
                other => panic!("{}: {other:?}", session.flavor),
            };
            events.push(format!("{}{word}", if logged.undone { "-" } else { "" }));
        }
        events.dedup();
        all.extend(ours.then(|| Seen {
            events: events.join(" "),
            row_bytes,
            last_statement,
            outcome: transaction.outcome,
            gtid: transaction.gtid,
            time: transaction.time,
            connection_id: transaction.connection_id,
            resume_point: transaction.resume_point.clone(),
        }));
    }
    all
}

fn logged(session: &mut Session, statements: &str) -> Vec<Seen> {
    let start = locate(session, Start::Latest);
    statements.split(';').for_each(|statement| session.run(statement));
    read(session, &mut resume(&reader(session), &start))
}

fn events(seen: &[Seen]) -> Vec<&str> {
    seen.iter().map(|seen| &*seen.events).collect()
}

fn only<'a>(database: &str, flavors: &'a [&str]) -> impl Iterator<Item = Session> + use<'a> {
    sessions(database).into_iter().filter(|session| flavors.contains(&&*session.flavor))
}

#[test]
fn transactions_come_whole_and_resume_from_every_resume_point() {
    for mut session in sessions("log_whole") {
        let seen = logged(
            &mut session,
            "CREATE TABLE t (a INT); CREATE TABLE m (a INT) ENGINE=MyISAM; INSERT INTO m VALUES (1);\
             BEGIN; INSERT INTO t VALUES (1); UPDATE t SET a = 2; COMMIT; FLUSH NO_WRITE_TO_BINLOG BINARY LOGS;\
             CREATE TABLE c AS SELECT * FROM t; CREATE PROCEDURE p() START TRANSACTION; DELETE FROM t",
        );
        let copy: &[_] = if session.flavor == "mysql57" { &["CREATE", "rows"] } else { &["CREATE rows"] };
        assert_eq!(events(&seen), [&["CREATE", "CREATE", "rows", "rows"], copy, &["CREATE", "rows"]].concat());
        assert!(seen[4].last_statement.starts_with("CREATE TABLE") && !seen[4].last_statement.contains("START"));
        let id = texts(&mut session, "SELECT CONNECTION_ID()")[0].parse().ok();
        assert_eq!(seen[0].connection_id, id);
        assert_eq!(seen[3].connection_id, id.filter(|_| session.flavor != "mariadb"));
        for (index, from) in seen.iter().enumerate() {
            let stored = serde_json::from_value(serde_json::json!(from.resume_point)).unwrap();
            let mut log = resume(&reader(&session), &stored);
            let again = read(&mut session, &mut log);
            assert!(
                again.iter().map(|seen| &seen.resume_point).eq(seen[index + 1..].iter().map(|seen| &seen.resume_point))
            );
        }
    }
}

#[test]
fn a_broken_fingerprint_is_another_log() {
    for mut session in sessions("log_fingerprint") {
        let resume_point = logged(&mut session, "CREATE TABLE t (a INT); DROP TABLE t").remove(0).resume_point;
        let changes: [fn(&mut ResumePoint); 5] = [
            |resume_point| resume_point.fingerprint.file_created = Some(1),
            |resume_point| resume_point.fingerprint.last_event.as_mut().unwrap().checksum ^= 1,
            |resume_point| resume_point.fingerprint.last_event.as_mut().unwrap().offset += 1,
            |resume_point| resume_point.position.offset += 1 << 40,
            |resume_point| (resume_point.server, resume_point.gtids) = ("other".into(), GtidSet::parse("0-1-1")),
        ];
        for (index, change) in changes.iter().enumerate() {
            let mut changed = resume_point.clone();
            change(&mut changed);
            let opened = reader(&session).open(&changed).map_err(|error| error.to_string());
            assert!(matches!(opened, Ok(ResumeOutcome::Lost(_))), "{} {index}: {:?}", session.flavor, opened.err());
        }
    }
}

#[test]
fn gtids_find_the_place_in_another_servers_log() {
    for mut session in only("log_moved", &["mysql96", "mariadb"]) {
        let seen = logged(&mut session, "CREATE TABLE t (a INT); INSERT INTO t VALUES (1); DROP TABLE t");
        let elsewhere = ResumePoint::new("other", Position::new("other.000009", 99));
        let opened = reader(&session).open(&ResumePoint { gtids: seen[0].resume_point.gtids.clone(), ..elsewhere });
        let ResumeOutcome::Moved(mut log) = opened.unwrap() else { panic!("{}", session.flavor) };
        assert_eq!(*log.resume_point(), seen[0].resume_point);
        assert_eq!(events(&read(&mut session, &mut log)), ["rows", "DROP"]);
    }
}

#[test]
fn what_another_server_gave_in_another_order_is_not_repeated() {
    for mut session in only("log_order", &["mysql96"]) {
        let seen = logged(&mut session, "CREATE TABLE t (a INT); INSERT INTO t VALUES (1); TRUNCATE t; DROP TABLE t");
        let mut resume_point = ResumePoint { server: "other".into(), ..seen[0].resume_point.clone() };
        resume_point.gtids.as_mut().unwrap().insert(seen[2].gtid.as_ref().unwrap());
        let ResumeOutcome::Moved(mut log) = reader(&session).open(&resume_point).unwrap() else { panic!() };
        let again = read(&mut session, &mut log);
        assert_eq!(events(&again), ["rows", "DROP"]);
        assert_eq!(again[1].resume_point, seen[3].resume_point);
    }
}

#[test]
fn xa_transactions_meet_their_fate_under_one_name() {
    for mut session in sessions("log_xa") {
        session.run("CREATE TABLE t (a INT)");
        let work = |xid: &str| format!("XA START {xid}; INSERT INTO t VALUES (1); XA END {xid}");
        let (a, b, c) = ("'log_xa', 'Z''', 7", "'log_xa2'", "'log_xa3'");
        let (work_a, work_b, work_c) = (work(a), work(b), work(c));
        let seen = logged(
            &mut session,
            &format!(
                "{work_a}; XA PREPARE {a}; XA COMMIT {a}; {work_b}; XA PREPARE {b}; XA ROLLBACK {b};\
                 {work_c}; XA COMMIT {c} ONE PHASE"
            ),
        );
        assert_eq!(events(&seen), ["rows", "", "rows", "", "rows"]);
        let (TransactionOutcome::Prepared(a), TransactionOutcome::Prepared(b)) = (&seen[0].outcome, &seen[2].outcome)
        else {
            panic!()
        };
        assert_eq!(a.to_string(), "X'6c6f675f7861',X'5a27',7");
        assert_eq!(seen[1].outcome, TransactionOutcome::XaCommitted(a.clone()));
        assert_eq!(seen[3].outcome, TransactionOutcome::XaRolledBack(b.clone()));
        assert_eq!(seen[4].outcome, TransactionOutcome::Committed);
    }
}

#[test]
fn rows_that_a_logged_rollback_takes_back_are_marked() {
    // Later versions of MySQL cut such rows from the log.
    for mut session in only("log_undone", &["mysql57", "mariadb"]) {
        session.run("CREATE TABLE t (a INT); CREATE TABLE m (a INT) ENGINE=MyISAM; CREATE TEMPORARY TABLE x (a INT)");
        let lasting = if session.flavor == "mariadb" { "INSERT INTO m VALUES (1)" } else { "DROP TEMPORARY TABLE x" };
        let seen = logged(
            &mut session,
            &format!(
                "BEGIN; INSERT INTO t VALUES (1); SAVEPOINT `a``b`; INSERT INTO t VALUES (2); SAVEPOINT c; {lasting};\
                 SET sql_mode = 'ANSI_QUOTES'; ROLLBACK TO \"A`B\"; INSERT INTO t VALUES (3); COMMIT"
            ),
        );
        assert_eq!(seen.last().unwrap().events.replace(" -DROP", ""), "rows -rows rows", "{}", session.flavor);
    }
}

#[test]
fn compressed_transactions_read_as_plain_ones() {
    for mut session in only("log_zstd", &["mysql80", "mysql84", "mysql96"]) {
        let seen = logged(
            &mut session,
            "SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON; CREATE TABLE t (a LONGBLOB);\
             INSERT INTO t VALUES (REPEAT('x', 9000)); CREATE TABLE c AS SELECT * FROM t;\
             XA START 'log_zstd'; DELETE FROM t; XA END 'log_zstd'; XA PREPARE 'log_zstd'; XA COMMIT 'log_zstd';\
             INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 135) \
             SELECT RANDOM_BYTES(1024) FROM n, n AS m",
        );
        assert_eq!(events(&seen), ["CREATE", "text rows", "CREATE text rows", "text rows", "", "text rows"]);
        assert!(matches!(seen[3].outcome, TransactionOutcome::Prepared(_)) && seen[1].connection_id.is_some());
        assert!(seen[5].row_bytes > 135 * 135 * 1024);
        resume(&reader(&session), &seen[5].resume_point);
    }
}

#[test]
fn an_event_may_span_packets() {
    for mut session in sessions("log_large") {
        let seen =
            logged(&mut session, "CREATE TABLE t (a LONGBLOB) ENGINE=MyISAM; INSERT INTO t VALUES (REPEAT('x', 17e6))");
        assert!((17_000_000..17_000_100).contains(&seen[1].row_bytes));
    }
}

#[test]
fn tagged_gtids_are_read_from_events_and_from_the_top_of_a_file() {
    for mut session in only("log_tags", &["mysql96"]) {
        let seen = logged(
            &mut session,
            "SET gtid_next = 'AUTOMATIC:Log_Tag'; CREATE TABLE t (a INT); INSERT INTO t VALUES (1);\
             CREATE TABLE c AS SELECT * FROM t; SET gtid_next = AUTOMATIC; FLUSH BINARY LOGS; DROP TABLE t",
        );
        assert_eq!(events(&seen), ["CREATE", "rows", "CREATE rows", "DROP"]);
        let gtid = seen[1].gtid.as_ref().unwrap();
        assert!(gtid.to_string().contains(":log_tag:") && (seen[0].time..seen[3].time).contains(&seen[1].time));
        let last = &seen[3].resume_point;
        assert_eq!(locate(&session, Start::Position(last.position.clone())), *last);
        let subset = format!("SELECT GTID_SUBSET('{}', @@gtid_executed)", last.gtids.as_ref().unwrap());
        assert_eq!(texts(&mut session, &subset), ["1"]);
    }
}

#[test]
fn mariadb_logs_a_two_phase_alter_once_and_annotates_on_request() {
    for mut session in only("log_alter", &["mariadb"]) {
        session.run("CREATE TABLE t (a INT); SET binlog_alter_two_phase = ON");
        let start = locate(&session, Start::Latest);
        session.run("INSERT INTO t VALUES (1), (1)");
        session.try_rows("ALTER TABLE t ADD UNIQUE (a)").unwrap_err();
        session.run("ALTER TABLE t ADD b INT");
        let mut log = resume(&BinlogReader(ReplicaSettings { annotations: true, ..reader(&session).0 }), &start);
        assert_eq!(events(&read(&mut session, &mut log)), ["text rows", "ALTER"]);
        let mut log = resume(&reader(&session), &start);
        log.statements_only();
        assert_eq!(events(&read(&mut session, &mut log)), ["ALTER"]);
    }
}

#[test]
fn a_query_carries_its_sessions_settings() {
    for mut session in sessions("log_query") {
        let start = locate(&session, Start::Latest);
        session.run("SET NAMES latin1, sql_mode = 'ANSI_QUOTES', time_zone = '+01:00', auto_increment_increment = 2");
        session.run("SET explicit_defaults_for_timestamp = ON; CREATE TABLE t (a TIMESTAMP NULL DEFAULT NOW())");
        let mut log = resume(&reader(&session), &start);
        'found: loop {
            let StreamItem::Transaction(mut transaction) = log.next(true).unwrap() else { continue };
            while let Some(logged) = transaction.next_event().unwrap() {
                if let Event::Query(query) = logged.event
                    && query.database == "log_query"
                {
                    let settings = (query.sql_mode, query.client_collation, query.explicit_defaults_for_timestamp);
                    assert_eq!(settings, (4, Some(8), Some(true)), "{}", session.flavor);
                    break 'found;
                }
            }
        }
    }
}

#[test]
fn each_kind_of_start_is_found() {
    for mut session in sessions("log_start") {
        let mut seen = logged(&mut session, "FLUSH BINARY LOGS; CREATE TABLE t (a INT); INSERT INTO t VALUES (1)");
        std::thread::sleep(Duration::from_millis(1100));
        seen.extend(logged(&mut session, "DROP TABLE t"));
        let [first, middle, last] = [0, 1, 2].map(|index| seen[index].resume_point.clone());
        let between = |start, from: &ResumePoint, to: &ResumePoint| {
            assert!((&from.position..&to.position).contains(&&locate(&session, start).position), "{}", session.flavor);
        };
        let at = Start::Position(middle.position.clone());
        assert_eq!(reader(&session).locate(&at).unwrap(), (middle.clone(), seen[1].time));
        between(
            Start::Position(Position { offset: middle.position.offset - 1, ..middle.position.clone() }),
            &first,
            &middle,
        );
        between(Start::Time(seen[1].time), &middle, &last);
        if let Some(gtid) = &seen[1].gtid {
            let set = GtidSet::parse(&gtid.to_string()).unwrap();
            assert_eq!(locate(&session, Start::After(set.clone())), middle);
            between(Start::Before(set), &first, &middle);
        }
        let latest = locate(&session, Start::Latest);
        assert_eq!(latest.gtids, locate(&session, Start::Position(latest.position.clone())).gtids);
        let earliest = locate(&session, Start::Earliest);
        assert_eq!(*earliest.position.file, texts(&mut session, "SHOW BINARY LOGS")[0]);
        resume(&reader(&session), &earliest);
        // A log of which nothing was purged holds all since any earlier time.
        let before_the_log = reader(&session).locate(&Start::Time(Time(0)));
        assert_eq!(
            before_the_log.ok().map(|found| found.0),
            (earliest.position.file_number() == Some(1)).then_some(earliest)
        );
        for start in [
            Start::Time(Time(i64::MAX)),
            Start::Position(Position::new("binlog.000000", 4)),
            Start::Position(Position::new("binlog.999999", 4)),
            Start::After(GtidSet::parse("0-1-1").unwrap()),
        ] {
            assert_eq!(reader(&session).locate(&start).unwrap_err().code, ErrorCode::BadArgument, "{start:?}");
        }
    }
}

#[test]
fn logins_and_grants_fail_by_class() {
    for mut session in sessions("log_login") {
        session
            .run("SET sql_log_bin = 0; DROP USER IF EXISTS log_login; CREATE USER log_login IDENTIFIED BY 'pässword'");
        let root = reader(&session);
        let attempt = |password: &str, ssl_mode| {
            let endpoint =
                Endpoint { user: "log_login".into(), password: password.into(), ssl_mode, ..root.0.endpoint.clone() };
            BinlogReader(ReplicaSettings { endpoint, ..root.0.clone() }).locate(&Start::Latest).map(drop)
        };
        let wrong = attempt("wrong", SslMode::Preferred).unwrap_err();
        assert!(wrong.code == ErrorCode::Login && wrong.detail.starts_with("MySQL error 1045 (28000): "), "{wrong}");
        for grant in ["REPLICATION CLIENT", "REPLICATION SLAVE"] {
            let refused = attempt("pässword", SslMode::Disabled).unwrap_err();
            assert!(refused.code == ErrorCode::BadArgument && refused.message.contains(grant), "{refused}");
            session.run(&format!("GRANT {grant} ON *.* TO log_login"));
        }
        attempt("pässword", SslMode::Preferred).unwrap();
        assert_eq!(attempt("pässword", SslMode::VerifyCa).unwrap_err().code, ErrorCode::Login);
        if !matches!(&*session.flavor, "mariadb" | "mysql57") {
            session.run("ALTER USER log_login IDENTIFIED WITH sha256_password BY 'other'");
            attempt("other", SslMode::Disabled).unwrap();
            attempt("other", SslMode::Preferred).unwrap();
        }
        session.run("DROP USER log_login");
        let mut log = resume(&root, &locate(&session, Start::Latest));
        root.0.cancel.raise();
        assert_eq!(log.next(true).err().map(|error| error.code), Some(ErrorCode::Cancelled));
    }
}
