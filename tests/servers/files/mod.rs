//! Binlog files. Other tests write to the same logs, so each test cuts its own transactions out into files.

mod history;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use client::Cancel;
use client::stream::{BinlogReader, ReplicaSettings, Start};
use connector::files::{EventRow, Events, WriteRequest, locate, write_binlog};
use history::FileCapture;
use model::error::{Error, ErrorCode};
use model::gtid::GtidSet;
use model::ledger::SkipReason;
use model::pattern::Filter;
use model::position::Position;
use tempfile::{TempDir, tempdir};

use crate::{Session, sessions};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY) DEFAULT CHARSET latin1";

fn texts(session: &mut Session, sql: &str) -> Vec<String> {
    session.rows(sql).remove(0).into_iter().map(|value| String::from_utf8(value.unwrap()).unwrap()).collect()
}

fn end(session: &mut Session) -> Position {
    let renamed = matches!(&*session.flavor, "mysql84" | "mysql96");
    let status = texts(session, if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" });
    Position::new(&status[0], status[1].parse().unwrap())
}

/// Runs the script, and writes what it logged for the session's database to `output`.
fn record(session: &mut Session, script: &str, output: PathBuf) -> PathBuf {
    let from = end(session);
    script.split("; ").for_each(|statement| session.run(statement));
    let (to, base) = (end(session), texts(session, "SELECT @@log_bin_basename").remove(0));
    let (scratch, mut inputs) = (tempdir().unwrap(), Vec::new());
    for number in from.file_number().unwrap()..=to.file_number().unwrap() {
        let mut bytes = fs::read(format!("{base}.{number:06}")).unwrap();
        if Some(number) == to.file_number() {
            bytes.truncate(to.offset as usize);
        }
        if Some(number) == from.file_number() {
            bytes = moved(&bytes, from.offset as usize, 0);
        }
        inputs.push(scratch.path().join(format!("log.{number:06}")));
        fs::write(inputs.last().unwrap(), bytes).unwrap();
    }
    let filter = Filter::new(&[format!("{}.*", session.database)], &[], &[]).unwrap();
    write(WriteRequest { output, inputs, filter, ..WriteRequest::default() }).unwrap()
}

/// The format event, and the events from `start` on, moved up to it and dated so many seconds later.
fn moved(file: &[u8], start: usize, later: u32) -> Vec<u8> {
    let length = |event: &[u8]| u32::from_le_bytes(event[9..13].try_into().unwrap()) as usize;
    let (mut out, mut rest) = (file[..4 + length(&file[4..])].to_vec(), &file[start..]);
    while !rest.is_empty() {
        let mut event = rest.split_off(..length(rest)).unwrap().to_vec();
        let (end, summed) = ((out.len() + event.len()) as u32, event.len() - 4);
        let seconds = u32::from_le_bytes(event[..4].try_into().unwrap()) + later;
        event[..4].copy_from_slice(&seconds.to_le_bytes());
        event[13..17].copy_from_slice(&end.to_le_bytes());
        out.extend(&event[..summed]);
        out.extend(crc32fast::hash(&event[..summed]).to_le_bytes());
    }
    out
}

fn write(request: WriteRequest) -> Result<PathBuf, Error> {
    write_binlog(&request, &Cancel::default()).map(|_| request.output)
}

fn events(path: &Path) -> Vec<EventRow> {
    Events::open(path).unwrap().map(Result::unwrap).collect()
}

fn changes(path: &Path) -> Vec<String> {
    let change = |event: EventRow| {
        let table = event.table_name.filter(|_| event.event_type != "table_map")?;
        Some(format!("{} {} {}", event.event_type, table.split_once('.')?.1, event.rows.unwrap_or(0)))
    };
    events(path).into_iter().filter_map(change).collect()
}

fn numbered(folder: &TempDir, number: u32) -> PathBuf {
    folder.path().join(format!("binlog.{number:06}"))
}

fn compress(session: &mut Session) {
    if !matches!(&*session.flavor, "mysql57" | "mariadb") {
        session.run("SET binlog_transaction_compression = ON");
    }
}

fn recreate(session: &Session) -> String {
    format!("DROP DATABASE {0}; CREATE DATABASE {0}; USE {0}", session.database)
}

#[test]
fn rows_are_counted_without_a_schema() {
    for mut session in sessions("files_counted") {
        compress(&mut session);
        let script = "CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(20,5), c CHAR(200), j JSON, at DATETIME(3), b BIT(9)); \
            INSERT INTO t VALUES (1, 1, 'a', '[1]', NOW(), 1), (2, NULL, '', '[2]', NULL, 2), (3, 3, NULL, NULL, NOW(), 3); \
            SET binlog_row_image = MINIMAL; UPDATE t SET j = JSON_SET(j, '$[0]', 7) WHERE id < 3; DELETE FROM t";
        let folder = tempdir().unwrap();
        let file = record(&mut session, script, numbered(&folder, 1));
        assert_eq!(changes(&file), ["query t 0", "write_rows t 3", "update_rows t 2", "delete_rows t 3"]);
    }
}

#[test]
fn a_cut_is_a_warning_and_a_changed_byte_is_damage() {
    for mut session in sessions("files_damaged") {
        let folder = tempdir().unwrap();
        let file = record(&mut session, &format!("{TABLE}; INSERT INTO t VALUES (1)"), numbered(&folder, 1));
        let (bytes, all) = (fs::read(&file).unwrap(), events(&file));
        let last = all.iter().rposition(|event| event.event_type.ends_with("gtid")).unwrap();
        for place in all[last].pos as usize + 1..all[all.len() - 1].pos as usize {
            fs::write(&file, &bytes[..place]).unwrap();
            let mut cut = Events::open(&file).unwrap();
            assert!(cut.by_ref().map(Result::unwrap).eq(all[..last].iter().cloned()) && cut.warning().is_some());
            fs::write(&file, [&bytes[..place], &[!bytes[place]], &bytes[place + 1..]].concat()).unwrap();
            let error = Events::open(&file).unwrap().find_map(Result::err).unwrap();
            assert!(error.code == ErrorCode::Damaged && error.detail.contains("checksum"), "{place}: {error}");
        }
    }
}

#[test]
fn a_filter_splits_what_it_can_and_refuses_the_rest() {
    for mut session in sessions("files_filtered") {
        let script = format!(
            "{TABLE}; CREATE TABLE p LIKE t; ALTER TABLE t ADD n INT; INSERT INTO p VALUES (1); INSERT INTO t VALUES (1, 1); \
             DELETE t, p FROM t, p; DROP TABLE p, t; {TABLE}; RENAME TABLE t TO p"
        );
        let folder = tempdir().unwrap();
        let inputs = vec![record(&mut session, &script, numbered(&folder, 1))];
        let filter = Filter::new(&[], &["*.p".into()], &[]).unwrap();
        let mut request = WriteRequest { output: folder.path().join("out"), inputs, filter, ..WriteRequest::default() };
        assert!(write(request.clone()).unwrap_err().message.contains("cannot be split"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        request.skip_statements = vec!["alter".into(), "RENAME".into()];
        let file = write(request.clone()).unwrap();
        assert_eq!(changes(&file), ["query t 0", "write_rows t 1", "delete_rows t 1", "query t 0", "query t 0"]);
        assert!(events(&file).iter().all(|event| !event.statement.as_ref().is_some_and(|text| text.contains("`p`"))));
        assert!(write(request).unwrap_err().detail.contains("exists"));
    }
}

#[test]
fn files_give_the_history_that_the_stream_gives() {
    for mut session in sessions("files_same") {
        let Session { endpoint, database, .. } = &session;
        let options = history::options(&format!("mysql://root@127.0.0.1:{}/{database}", endpoint.port));
        let (endpoint, spool_folder, cancel) = (endpoint.clone(), std::env::temp_dir(), Cancel::default());
        let reader = BinlogReader(ReplicaSettings {
            endpoint,
            server_id: std::process::id() + 7_000_000,
            spool_folder,
            cancel,
            annotations: false,
        });
        let (resume_point, time) = reader.locate(&Start::Latest).unwrap();
        compress(&mut session);
        let script = format!(
            "{}; CREATE TABLE IF NOT EXISTS t (id INT UNSIGNED PRIMARY KEY, name VARCHAR(9)); INSERT INTO t VALUES (4000000000, 'é'); \
             ALTER TABLE t ADD n INT DEFAULT 7; XA START 'files'; UPDATE t SET name = 'b'; XA END 'files'; \
             XA PREPARE 'files'; XA COMMIT 'files'; RENAME TABLE t TO u; DELETE FROM u",
            recreate(&session)
        );
        let folder = tempdir().unwrap();
        record(&mut session, &script, numbered(&folder, 1));
        let mut files = FileCapture::of_files(folder.path(), "", &Start::Earliest);
        let files = files.sync().unwrap();
        assert_eq!((files.rows.len(), files.skips(), files.based()), (3, vec![], vec!["u"]));
        assert_eq!(files.rows, FileCapture::new(options, resume_point, time).sync().unwrap().rows);
    }
}

#[test]
fn a_growing_file_and_later_files_are_followed_across_restarts() {
    for mut session in sessions("files_growing") {
        let (folder, waiting) = (tempdir().unwrap(), tempdir().unwrap());
        let first = record(&mut session, &format!("{TABLE}; INSERT INTO t VALUES (1)"), numbered(&waiting, 1));
        let second = record(&mut session, "INSERT INTO t VALUES (2)", numbered(&waiting, 2));
        let bytes = fs::read(&second).unwrap();
        fs::write(&second, moved(&bytes, events(&second)[1].pos as usize, 3600)).unwrap();
        let (bytes, all) = (fs::read(&first).unwrap(), events(&first));
        fs::write(numbered(&folder, 1), &bytes[..all[1].end_pos as usize]).unwrap();
        let mut history = FileCapture::of_files(folder.path(), "", &Start::Earliest);
        for (step, event) in all[2..].iter().enumerate() {
            let mut file = fs::OpenOptions::new().append(true).open(numbered(&folder, 1)).unwrap();
            file.write_all(&bytes[file.metadata().unwrap().len() as usize..event.end_pos as usize - 1]).unwrap();
            history.sync().unwrap();
            history = if step % 3 == 0 { history.restart() } else { history };
        }
        fs::rename(first, numbered(&folder, 1)).unwrap();
        assert_eq!(history.sync().unwrap().rows.len(), 1);
        let committed = events(&second).into_iter().find(|event| event.rows.is_some()).unwrap().at;
        fs::rename(second, numbered(&folder, 2)).unwrap();
        let notes = history.sync().unwrap();
        assert_eq!((notes.rows.len(), notes.times[1], notes.based(), notes.gaps.len()), (2, committed, vec!["t"], 0));
    }
}

#[test]
fn a_missing_file_is_a_gap_after_which_no_schema_is_trusted() {
    let mut session = sessions("files_missing").remove(0);
    let (folder, waiting) = (tempdir().unwrap(), tempdir().unwrap());
    record(&mut session, &format!("{TABLE}; INSERT INTO t VALUES (1)"), numbered(&folder, 1));
    let second = record(&mut session, "INSERT INTO t VALUES (2)", numbered(&waiting, 2));
    record(&mut session, "INSERT INTO t VALUES (3)", numbered(&folder, 3));
    let mut healing = FileCapture::of_files(folder.path(), "", &Start::Earliest);
    let notes = healing.sync().unwrap();
    assert_eq!((notes.rows.len(), notes.gaps.len(), notes.skips()), (1, 1, vec![SkipReason::NoResolver]));
    let mut failing = FileCapture::of_files(folder.path(), "on_gap=fail", &Start::Earliest);
    assert_eq!(failing.sync().err().unwrap().code, ErrorCode::Gap);
    fs::rename(second, numbered(&folder, 2)).unwrap();
    assert_eq!(failing.restart().sync().unwrap().rows.len(), 3);
}

#[test]
fn all_before_damage_is_captured() {
    let mut session = sessions("files_saved").remove(0);
    let folder = tempdir().unwrap();
    let file = record(&mut session, &format!("{TABLE}; INSERT INTO t VALUES (1); DELETE FROM t"), numbered(&folder, 1));
    let mut bytes = fs::read(&file).unwrap();
    *bytes.iter_mut().nth_back(30).unwrap() ^= 1;
    fs::write(file, bytes).unwrap();
    let mut history = FileCapture::of_files(folder.path(), "", &Start::Earliest);
    assert_eq!(history.sync().err().unwrap().code, ErrorCode::Damaged);
    assert_eq!(history.notes().rows.len(), 1);
}

#[test]
fn a_schema_comes_from_the_dump_and_the_ddl_before_the_start_or_is_not_guessed() {
    for mut session in sessions("files_schema") {
        session.run(TABLE);
        let (folder, create) = (tempdir().unwrap(), texts(&mut session, "SHOW CREATE TABLE t").remove(1));
        let dump = folder.path().join("schema.sql");
        fs::write(&dump, format!("USE {};\n{create};", session.database)).unwrap();
        let first = "CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY); ALTER TABLE t CHANGE id n INT NOT NULL";
        record(&mut session, first, numbered(&folder, 1));
        let second = "INSERT INTO t VALUES (1); CREATE TABLE named (name CHAR(1)); INSERT INTO named VALUES ('é')";
        record(&mut session, second, numbered(&folder, 2));
        let logs_charsets = !matches!(&*session.flavor, "mysql57" | "mariadb");
        let mut bare = FileCapture::of_files(folder.path(), "", &Start::Earliest);
        let bare = bare.sync().unwrap();
        assert_eq!((bare.rows.len(), bare.based().len()), (logs_charsets.into(), logs_charsets.into()));
        assert_eq!(bare.skips(), [SkipReason::NoResolver]);
        let start = Start::Position(Position::new("binlog.000002", 4));
        let mut dumped = FileCapture::of_files(folder.path(), &format!("schema_file={}", dump.display()), &start);
        let dumped = dumped.sync().unwrap();
        assert_eq!(dumped.rows[0].replace(' ', ""), r#"insert{"n":1}"#);
        assert_eq!(dumped.skips(), Vec::from_iter((!logs_charsets).then_some(SkipReason::TableNotInSnapshot)));
    }
}

#[test]
fn ddl_on_a_temporary_table_is_not_taken_for_that_of_the_table_it_shadows() {
    for mut session in sessions("files_shadowed") {
        let script = format!(
            "{TABLE}; CREATE TABLE u LIKE t; TRUNCATE u; ALTER TABLE u ADD n INT; SET binlog_format = STATEMENT; \
             CREATE TEMPORARY TABLE t (id INT); TRUNCATE t; DROP TABLE t"
        );
        let folder = tempdir().unwrap();
        record(&mut session, &script, numbered(&folder, 1));
        assert_eq!(FileCapture::of_files(folder.path(), "", &Start::Earliest).sync().unwrap().based(), ["u"]);
    }
}

#[test]
fn a_cascade_through_a_table_older_than_the_files_is_not_missed_in_silence() {
    for mut session in sessions("files_cascade").into_iter().filter(|session| session.flavor != "mysql96") {
        let child = |name: &str, parent: &str| {
            format!(
                "CREATE TABLE {name} (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES {parent} (id) ON DELETE CASCADE)"
            )
        };
        session.run(&format!("{TABLE}; {}; INSERT INTO t VALUES (1); INSERT INTO old VALUES (1)", child("old", "t")));
        let folder = tempdir().unwrap();
        record(&mut session, &format!("{}; INSERT INTO young VALUES (1)", child("young", "old")), numbered(&folder, 1));
        let mut history = FileCapture::of_files(folder.path(), "", &Start::Earliest);
        assert_eq!(history.sync().unwrap().based(), ["young"]);
        record(&mut session, "DELETE FROM t", numbered(&folder, 2));
        assert!(history.sync().unwrap().based().is_empty());
    }
}

#[test]
fn a_start_is_found_by_position_time_or_gtid() {
    for mut session in sessions("files_start") {
        let folder = tempdir().unwrap();
        let script = format!("{TABLE}; INSERT INTO t VALUES (1); DO SLEEP(1); INSERT INTO t VALUES (2)");
        let all = events(&record(&mut session, &script, numbered(&folder, 1)));
        let commits = Vec::from_iter(all.iter().filter(|event| event.event_type == "xid"));
        let options = history::options(&format!("file://{}", folder.path().display()));
        let found = |start| {
            locate(&options, &start, &Cancel::default()).ok().map(|(resume_point, _)| resume_point.position.offset)
        };
        let position = |offset| Start::Position(Position::new("binlog.000001", offset));
        let mut starts = vec![position(commits[0].end_pos), position(commits[1].pos), Start::Time(commits[0].at)];
        let gtids = |commit: &EventRow| GtidSet::parse(commit.gtid.as_ref()?);
        starts.extend(gtids(commits[0]).map(Start::After).into_iter().chain(gtids(commits[1]).map(Start::Before)));
        starts.into_iter().for_each(|start| assert_eq!(found(start), Some(commits[0].end_pos)));
        assert_eq!((found(position(u64::MAX)), found(Start::Latest)), (None, all.last().map(|last| last.end_pos)));
    }
}
