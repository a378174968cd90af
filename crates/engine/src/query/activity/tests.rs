//! Bursts and their ranks, on histories in memory whose commits have any times that a test wants.

use std::collections::BTreeSet;
use std::rc::Rc;

use model::change::{Change, Op, Origin, Seq};
use model::error::ErrorCode;
use model::jsonb::write_json;
use model::layout::Layout;
use model::position::Time;
use model::schema::{Column, ColumnId, Definition, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::collector::MOST_BURSTS;
use super::{Burst, activity, burst_changes};
use crate::history::SourceId;
use crate::query::{FixedMoment, Source};
use crate::testing::{HistoryBuilder, RecordingCaller};

const HOUR: u32 = 3600;
const APP: Option<u32> = Some(1);
const JOB: Option<u32> = Some(2);
const CULPRIT: Option<u32> = Some(3);

/// So many changes of one kind, in the one table. An update changes the column.
#[derive(Clone, Copy)]
struct PlannedChanges {
    op: Op,
    column: Option<&'static str>,
    rows: u64,
}

fn update(column: &'static str, rows: u64) -> PlannedChanges {
    PlannedChanges { op: Op::Update, column: Some(column), rows }
}

fn of_op(op: Op, rows: u64) -> PlannedChanges {
    PlannedChanges { op, column: None, rows }
}

struct PlannedTransaction {
    second: u32,
    connection_id: Option<u32>,
    changes: Vec<PlannedChanges>,
}

/// Transactions may be added in any order, and are stored in that of their times.
#[derive(Default)]
struct PlannedTraffic(Vec<PlannedTransaction>);

impl PlannedTraffic {
    fn add(
        mut self,
        seconds: impl IntoIterator<Item = u32>,
        connection_id: Option<u32>,
        changes: &[PlannedChanges],
    ) -> Self {
        let transaction = |second| PlannedTransaction { second, connection_id, changes: changes.to_vec() };
        self.0.extend(seconds.into_iter().map(transaction));
        self
    }

    fn store(mut self) -> (Source, Rc<RecordingCaller>) {
        let mut history = HistoryBuilder::new(&[orders()]);
        self.0.sort_by_key(|transaction| transaction.second);
        for PlannedTransaction { second, connection_id, changes } in self.0 {
            let txn = history.begin_transaction(Time::from_seconds(second), connection_id);
            for PlannedChanges { op, column, rows } in changes {
                let mut previous = Vec::new();
                if let Some(column) = column {
                    write_json(&format!(r#"{{"{column}": 0}}"#), &mut previous).unwrap();
                }
                let origin = if op == Op::Snapshot { Origin::Snapshot } else { Origin::Binlog };
                for _ in 0..rows {
                    let (seq, version) = (history.next_seq(), VersionId(1));
                    let change =
                        Change { seq, txn, version, op, origin, key: &[][..], image: &[], previous: &previous };
                    history.add_change(change);
                }
            }
        }
        let caller = Rc::new(RecordingCaller::default());
        (Source::open(SourceId(1), Rc::new(history.commit()), caller.clone()).unwrap(), caller)
    }

    fn source(self) -> Source {
        self.store().0
    }
}

fn orders() -> Layout {
    let column = |(id, name): (u32, &str)| Column { id: ColumnId(id), name: name.into(), ..Column::default() };
    Layout::new(Version {
        id: VersionId(1),
        table: TableId(1),
        name: TableName::new("shop", "orders"),
        keyspace: KeySpace(1),
        captured: true,
        schema_state: SchemaState::Known,
        definition: Definition {
            columns: (0..).zip(["status", "total"]).map(column).collect(),
            ..Definition::default()
        },
        omitted: Vec::new(),
    })
}

fn all_bursts(source: &Source) -> Vec<Burst> {
    activity(source, None, &FixedMoment::latest(), None).unwrap()
}

fn bursts_between(source: &Source, since: i64, until: i64) -> Vec<Burst> {
    let moment = |seq: i64| FixedMoment::parse(&seq.to_string(), &*source.caller).unwrap();
    activity(source, Some(&moment(since)), &moment(until), None).unwrap()
}

/// A day of an application that changes one row every ten seconds, and of a job that deletes many every hour.
fn usual_day() -> PlannedTraffic {
    PlannedTraffic::default().add((0..24 * HOUR).step_by(10), APP, &[update("status", 1)]).add(
        (0..24).map(|hour| hour * HOUR + 7),
        JOB,
        &[of_op(Op::Delete, 1000)],
    )
}

#[test]
fn a_small_backfill_outranks_a_day_of_traffic_and_an_hourly_job() {
    let bursts = all_bursts(&usual_day().add(40_000..40_020, CULPRIT, &[update("total", 2)]).source());
    let worst = &bursts[0];
    assert_eq!((worst.connection_id, worst.rows, worst.transactions), (CULPRIT, Some(40), 20));
    assert_eq!(worst.kind.changed, Some(vec!["total".into()]));
    assert_eq!(bursts.len(), 1 + 1 + 24);
    assert!(worst.score > 1.0 && bursts[1].score < 0.1, "{} and {}", worst.score, bursts[1].score);
}

#[test]
fn a_backfill_of_the_usual_column_stands_out_by_its_rate() {
    let source = usual_day().add(40_000..42_000, CULPRIT, &[update("status", 1)]).source();
    assert_eq!(all_bursts(&source)[0].connection_id, CULPRIT);
    assert!(all_bursts(&source)[0].score > 1.0);
}

#[test]
fn a_job_that_deletes_far_more_than_usual_is_suspect() {
    let bursts = all_bursts(&usual_day().add([40_000], JOB, &[of_op(Op::Delete, 10_000)]).source());
    assert_eq!(bursts[0].rows, Some(10_000));
    assert!(bursts[0].score > 100.0 * bursts[1].score);
}

#[test]
fn a_nightly_job_is_known_from_the_days_before_the_range() {
    let nights = (0..5).map(|day| day * 24 * HOUR);
    let workload = PlannedTraffic::default().add(nights, JOB, &[of_op(Op::Delete, 1000)]);
    let bursts = all_bursts(&workload.add([100 * HOUR], CULPRIT, &[update("total", 50)]).source());
    assert_eq!(Vec::from_iter(bursts.iter().map(|burst| burst.connection_id)), [CULPRIT, JOB]);
    assert!(bursts[1].score < 0.1);
}

#[test]
fn destructive_ddl_is_suspect_unless_it_recurs() {
    let truncate = [of_op(Op::Truncate, 1)];
    let once = all_bursts(&usual_day().add([40_000], CULPRIT, &truncate).source());
    assert_eq!((once[0].kind.op, once[0].rows), (Op::Truncate, None));
    let hourly = all_bursts(&usual_day().add((0..24).map(|hour| hour * HOUR), JOB, &truncate).source());
    assert!(hourly[0].score < 0.1);
}

#[test]
fn a_large_transaction_is_set_apart_from_small_ones_where_no_connection_is_named() {
    let workload = PlannedTraffic::default().add(0..100, None, &[update("status", 1)]);
    let source = workload.add([50], None, &[update("status", 500)]).source();
    let bursts = all_bursts(&source);
    assert_eq!(
        Vec::from_iter(bursts.iter().map(|burst| (burst.rows, burst.transactions))),
        [(Some(500), 1), (Some(100), 100)]
    );
    assert_eq!(burst_changes(&source, bursts[0].first_seq, None).unwrap().count(), 500);
}

#[test]
fn a_pause_ends_a_burst_and_a_short_last_batch_does_not() {
    let workload = PlannedTraffic::default().add([0, 30, 60, 200], None, &[update("total", 100)]);
    let mut bursts = all_bursts(&workload.add([61], None, &[update("total", 2)]).source());
    bursts.sort_by_key(|burst| burst.first_seq);
    assert_eq!(Vec::from_iter(bursts.iter().map(|burst| burst.rows)), [Some(302), Some(100)]);
}

#[test]
fn a_burst_is_followed_past_until_and_last_seq_holds_it() {
    let source = PlannedTraffic::default().add(0..10, CULPRIT, &[update("total", 5)]).source();
    let bursts = bursts_between(&source, 10, 20);
    assert_eq!((bursts.len(), bursts[0].first_seq, bursts[0].last_seq), (1, Seq(11), Seq(50)));
    assert_eq!(burst_changes(&source, Seq(11), Some(Seq(18))).unwrap().count(), 10);
}

#[test]
fn a_copy_is_no_burst_and_only_a_first_change_names_one() {
    let workload = PlannedTraffic::default().add([1], None, &[of_op(Op::Snapshot, 5)]);
    let source = workload.add([2], APP, &[update("total", 5)]).source();
    assert_eq!(Vec::from_iter(all_bursts(&source).iter().map(|burst| burst.first_seq)), [Seq(6)]);
    for seq in [i64::MIN, 0, 1, 7, 11, i64::MAX] {
        let error = burst_changes(&source, Seq(seq), None).err();
        assert_eq!(error.map(|error| error.code), Some(ErrorCode::BadArgument), "{seq}");
    }
}

#[test]
fn of_too_many_bursts_the_most_suspect_are_kept_with_a_warning() {
    let mut workload = PlannedTraffic::default().add([100], CULPRIT, &[update("total", 1)]);
    for request in 0..6 * MOST_BURSTS as u32 {
        workload = workload.add([request / 10], Some(10 + request), &[update("status", 2)]);
    }
    let (source, caller) = workload.store();
    let bursts = all_bursts(&source);
    assert_eq!((bursts.len(), bursts[0].connection_id), (MOST_BURSTS, CULPRIT));
    assert_eq!(caller.warnings.borrow()[0].detail, format!("Another {} are left out.", 5 * MOST_BURSTS + 1));
}

#[test]
fn burst_changes_gives_just_what_activity_showed_in_any_range() {
    for seed in 0..20 {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut workload = PlannedTraffic::default();
        let mut second = 0;
        for _ in 0..300 {
            second += dice.choice([0, 0, 0, 0, 0, 1, 1, 2, 12]).unwrap();
            let rows = dice.choice([1, 1, 1, 3, 8, 25]).unwrap();
            let kinds = [update("status", rows), update("total", rows), of_op(Op::Delete, rows), of_op(Op::Alter, 1)];
            let changes = dice.choose_multiple(kinds, 2);
            workload = workload.add([second], dice.choice([APP, JOB, None]).unwrap(), &changes[..dice.usize(1..=2)]);
        }
        let source = workload.source();
        for burst in bursts_between(&source, dice.i64(0..400), dice.i64(400..900)) {
            let entries: Vec<_> = burst_changes(&source, burst.first_seq, None).unwrap().map(Result::unwrap).collect();
            assert!(entries.iter().all(|entry| entry.commit.as_ref().unwrap().connection_id == burst.connection_id));
            let transactions = BTreeSet::from_iter(entries.iter().map(|entry| entry.change.txn));
            assert_eq!(transactions.len() as u64, burst.transactions, "seed {seed}: {burst:?}");
            assert_eq!(Some(&entries[0].change.seq), transactions.first(), "a transaction comes whole");
            let of_kind = entries
                .iter()
                .filter(|entry| entry.change.op == burst.kind.op && entry.changed_columns() == burst.kind.changed);
            let seqs: Vec<_> = of_kind.map(|entry| entry.change.seq).collect();
            assert_eq!((seqs[0], seqs[seqs.len() - 1]), (burst.first_seq, burst.last_seq), "seed {seed}");
            assert_eq!(seqs.len() as u64, burst.rows.unwrap_or(1), "seed {seed}");
        }
    }
}
