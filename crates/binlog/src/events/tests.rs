//! Logs built by hand, for what no server writes on request.

use std::io::Write;

use model::gtid::GtidSet;
use model::position::Position;
use model::resume_point::ResumePoint;

use super::header::{FIRST_OFFSET, kind};
use super::{Assembler, Cause, Damage, Event};

const ROWS: u8 = 30;
const UUID: &str = "07070707-0707-0707-0707-070707070707";

/// Each event is added at the offset where the last one ended.
struct TestLog {
    start: u64,
    offset: u64,
    events: Vec<Vec<u8>>,
}

fn event(kind: u8, body: &[u8], end: u64, flags: u8, trailer: usize) -> Vec<u8> {
    let length = (19 + body.len() + trailer) as u32;
    let head = [&[9, 0, 0, 0, kind, 1, 0, 0, 0][..], &length.to_le_bytes(), &(end as u32).to_le_bytes(), &[flags, 0]];
    let mut event = [&head.concat(), body].concat();
    event.extend_from_slice(&crc32fast::hash(&event).to_le_bytes()[..trailer]);
    event
}

fn query(text: &str) -> Vec<u8> {
    [&[0; 14], text.as_bytes()].concat()
}

fn format() -> Vec<u8> {
    [&[4, 0], &b"8.4.2"[..], &[0; 49], &[19, 1]].concat()
}

impl TestLog {
    fn at(offset: u64) -> Self {
        Self { start: offset, offset, events: vec![event(kind::FORMAT, &format(), 0, 0, 4)] }
    }

    fn add(mut self, kind: u8, body: &[u8]) -> Self {
        self.offset += 23 + body.len() as u64;
        self.events.push(event(kind, body, self.offset, 0, 4));
        self
    }

    fn query(self, text: &str) -> Self {
        self.add(kind::QUERY, &query(text))
    }

    fn gtid(self, number: u64) -> Self {
        self.add(kind::GTID, &[&[0][..], &[7; 16], &number.to_le_bytes()].concat())
    }

    fn begin(self, number: u64) -> Self {
        self.gtid(number).query("BEGIN")
    }

    fn row(self, name: &str) -> Self {
        self.add(ROWS, name.as_bytes())
    }

    fn commit(self) -> Self {
        self.add(kind::XID, &[0; 8])
    }

    fn next_file(mut self, last_gtid: u64) -> Self {
        self.events.push(event(kind::ROTATE, b"\x04\0\0\0\0\0\0\0binlog.000002", 0, 0x20, 4));
        self.offset = FIRST_OFFSET;
        let [one, end] = [1, last_gtid + 1].map(u64::to_le_bytes);
        self.add(kind::FORMAT, &format()).add(kind::PREVIOUS_GTIDS, &[&one[..], &[7; 16], &one, &one, &end].concat())
    }

    fn payload(self, change: impl Fn(&mut Vec<u8>)) -> Self {
        let inner = [(kind::QUERY, query("BEGIN")), (ROWS, b"packed".to_vec()), (kind::XID, vec![0; 8])];
        let inner = inner.map(|(kind, body)| event(kind, &body, 0, 0, 0)).concat();
        let mut packed = zstd::encode_all(&*inner, 1).unwrap();
        change(&mut packed);
        self.add(kind::PAYLOAD, &[&[2, 1, 0, 3, 1, inner.len() as u8, 0], &*packed].concat())
    }

    fn assembler(&self) -> Assembler {
        let resume_point = ResumePoint::new("test", Position::new("binlog.000001", self.start));
        Assembler::new(ResumePoint { gtids: Some(GtidSet::default()), ..resume_point }, std::env::temp_dir())
    }

    /// Each transaction as its events' words, with `-` before one that is undone.
    fn read_with(&self, mut assembler: Assembler) -> Result<(Vec<String>, ResumePoint), Damage> {
        let mut transactions = Vec::new();
        for event in &self.events {
            if assembler.push(event)? {
                let (mut transaction, mut words) = (assembler.transaction(), Vec::new());
                while let Some(logged) = transaction.next_event()? {
                    let word = match logged.event {
                        Event::Rows { body, .. } => String::from_utf8_lossy(body).into_owned(),
                        Event::Query(query) => String::from_utf8_lossy(query.text).into_owned(),
                        other => format!("{other:?}"),
                    };
                    words.push(if logged.undone { format!("-{word}") } else { word });
                }
                transactions.push(words.join(" "));
            }
        }
        Ok((transactions, assembler.resume_point().clone()))
    }

    fn read(&self) -> Result<(Vec<String>, ResumePoint), Damage> {
        self.read_with(self.assembler())
    }

    fn transactions(&self) -> Vec<String> {
        self.read().unwrap().0
    }
}

fn varied() -> TestLog {
    let log = TestLog::at(200).begin(1).row("a").query("SAVEPOINT `s`").row("b").query("ROLLBACK TO `s`").commit();
    log.gtid(2).payload(|_| {}).next_file(2).gtid(3).query("XA COMMIT X'61',X'',1").gtid(4).query("DROP TABLE t")
}

#[test]
fn offsets_go_on_past_four_gibibytes() {
    // One of these starts makes an event end at exactly 2^32, which its header gives as 0.
    for start in (1 << 32) - 150..1 << 32 {
        let log = TestLog::at(start).begin(1).row("a").commit().begin(2).row("b").commit();
        let (transactions, resume_point) = log.read().unwrap();
        assert_eq!(transactions, ["a", "b"]);
        assert_eq!(
            (resume_point.position.offset, resume_point.fingerprint.last_event.unwrap().offset),
            (log.offset, log.offset - 31)
        );
    }
}

#[test]
fn the_resume_point_waits_for_a_transactions_end() {
    let whole = TestLog::at(200).begin(1).row("a").commit();
    let resume_point = whole.read().unwrap().1;
    assert_eq!(resume_point.gtids, GtidSet::parse(&format!("{UUID}:1")));
    assert_eq!(whole.begin(2).row("b").read().unwrap().1, resume_point);
}

#[test]
fn any_changed_byte_is_damage() {
    let mut log = varied();
    assert_eq!(log.transactions(), ["a -b", "packed", "", "DROP TABLE t"]);
    // A rotate event that the sender makes up need not have a checksum.
    for index in (0..log.events.len()).filter(|&index| varied().events[index][4] != kind::ROTATE) {
        for at in 0..log.events[index].len() {
            log.events[index][at] ^= 0x10;
            assert!(log.read().is_err(), "event {index}, byte {at}");
            log.events[index][at] ^= 0x10;
        }
    }
}

#[test]
fn a_missing_event_is_damage_that_names_its_place() {
    let mut log = TestLog::at(200).begin(1).row("a").row("b").commit();
    log.events.remove(3);
    let message = "binlog.000001 at offset 290: an event does not start where the one before it ended";
    assert_eq!(log.read().unwrap_err().to_string(), message);
}

#[test]
fn no_bytes_cause_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let sound = varied();
    for _ in 0..5000 {
        let mut log = TestLog { events: sound.events.clone(), ..sound };
        let event = &mut log.events[random.usize(..sound.events.len())];
        for _ in 0..random.u8(1..4) {
            let at = if random.bool() { 4 } else { random.usize(..event.len()) };
            event[at] = if random.bool() { random.u8(..45) } else { random.u8(..) };
        }
        let mut assembler = log.assembler();
        assembler.ignore_checksums();
        _ = log.read_with(assembler);
    }
}

#[test]
fn a_payload_that_does_not_unpack_whole_is_damage_though_its_checksum_holds() {
    let changes: [fn(&mut Vec<u8>); 4] =
        [|packed| packed.clear(), |packed| _ = packed.pop(), |packed| packed.push(0), |packed| packed[0] ^= 1];
    for change in changes {
        assert!(TestLog::at(200).gtid(1).payload(change).read().is_err());
    }
}

#[test]
fn a_transaction_that_is_cut_off_is_dropped() {
    let cut = || TestLog::at(200).begin(1).row("a").commit().begin(2).row("lost");
    assert_eq!(cut().next_file(1).begin(2).row("b").commit().transactions(), ["a", "b"]);
    assert_eq!(cut().begin(3).row("b").commit().transactions(), ["a", "Incident b"]);
}

#[test]
fn gtids_that_were_never_logged_are_an_incident() {
    let (transactions, resume_point) = TestLog::at(200).begin(1).row("a").commit().next_file(5).read().unwrap();
    assert_eq!(transactions, ["a", "Incident"]);
    assert_eq!(resume_point.gtids, GtidSet::parse(&format!("{UUID}:1-5")));
}

#[test]
fn an_anonymous_transaction_voids_the_gtids_until_a_file_lists_them() {
    let log = TestLog::at(200).add(kind::ANONYMOUS_GTID, &[0; 25]).query("DROP TABLE t").begin(1).commit();
    assert_eq!(log.read().unwrap().1.gtids, None);
    assert_eq!(log.next_file(1).begin(2).commit().read().unwrap().1.gtids, GtidSet::parse(&format!("{UUID}:1-2")));
}

#[test]
fn rollbacks_undo_what_they_cover() {
    let log = TestLog::at(200).begin(1).row("a").query("SAVEPOINT x").row("b").query("SAVEPOINT y").row("c");
    let log = log.query("ROLLBACK TO y").row("d").query("ROLLBACK TO `X`").row("e").query("SAVEPOINT x").row("f");
    let log = log.query("ROLLBACK TO x").row("g").commit().begin(2).row("h").query("ROLLBACK");
    assert_eq!(log.transactions(), ["a -b -c -d e -f g", "-h"]);
}

#[test]
fn a_savepoint_in_doubt_is_an_incident() {
    for name in ["unknown", "e"] {
        let log = TestLog::at(200).begin(1).query("SAVEPOINT e").row("a").query("SAVEPOINT é").row("b");
        assert_eq!(log.query(&format!("ROLLBACK TO {name}")).commit().transactions(), ["a b Incident"]);
    }
}

#[test]
fn an_unknown_event_is_shown_unless_it_may_be_ignored() {
    let mut log = TestLog::at(200).add(99, b"").begin(1).add(98, b"").commit();
    log.events.push(event(97, b"", log.offset + 23, 0x80, 4));
    assert_eq!(log.transactions(), ["Unknown(99)", "Unknown(98)"]);
}

#[test]
fn a_compressed_statement_must_have_its_stated_length() {
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(b"DROP TABLE t").unwrap();
    let packed = packer.finish().unwrap();
    let log = |length| TestLog::at(200).add(kind::COMPRESSED_QUERY, &[&*query(""), &[0x81, length], &packed].concat());
    assert_eq!(log(12).transactions(), ["DROP TABLE t"]);
    assert!(log(11).read().is_err() && log(13).read().is_err());
}

#[test]
fn a_large_transaction_goes_through_a_file() {
    let rows = [3 << 20, 1, 9 << 20, 700_000, 700_000, 2].map(|length| "x".repeat(length));
    let log = rows.iter().fold(TestLog::at(200).begin(1), |log, row| log.row(row)).commit().begin(2).row("a").commit();
    assert!(log.transactions() == [rows.join(" "), "a".into()]);
    let nowhere = Assembler::new(log.assembler().resume_point().clone(), "/no/such/folder".into());
    assert!(matches!(log.read_with(nowhere), Err(Damage { cause: Cause::Spool(_), .. })));
}
