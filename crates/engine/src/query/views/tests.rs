use fastrand::Rng;
use model::change::{Change, Op, Origin, Seq};
use model::error::ErrorCode;
use model::layout::Layout;
use model::position::Time;
use model::schema::{Definition, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::*;
use crate::history::memory::{MemoryHistory, MemoryUpkeep};
use crate::history::{Direction, HistoryUpkeep, SourceId};
use crate::query::feed::FeedDetails;
use crate::query::{FeedEntry, Source};
use crate::testing::{HistoryBuilder, open_source};

const TABLES: u32 = 3;

/// What the test has stored of one change.
#[derive(Clone, Debug)]
struct WrittenChange {
    source: i64,
    seq: i64,
    txn: i64,
    time: i64,
    table: String,
    op: Op,
}

impl WrittenChange {
    fn number(&self, field: ViewField) -> i64 {
        match field {
            ViewField::SourceId => self.source,
            ViewField::Txn => self.txn,
            ViewField::Time => self.time,
            _ => self.seq,
        }
    }

    fn passes(&self, condition: &ViewCondition) -> bool {
        match condition.parts() {
            (_, _, ViewOperands::Names(names)) => names.contains(&self.table),
            (field, relation, ViewOperands::Numbers(values)) => values.iter().any(|&value| match relation {
                Relation::AtMost => self.number(field) <= value,
                Relation::Equal => self.number(field) == value,
                Relation::AtLeast => self.number(field) >= value,
            }),
            (_, _, ViewOperands::Unknown(_)) => true,
        }
    }
}

struct WrittenSource {
    history: MemoryHistory,
    id: i32,
    changes: Vec<WrittenChange>,
}

impl WrittenSource {
    /// Writes transactions of random sizes, with shared times, holes, copies and changes of key.
    fn new(id: i32, transactions: usize, dice: &mut Rng) -> Self {
        let mut history = HistoryBuilder::new(&Vec::from_iter((0..TABLES).map(layout)));
        let mut changes = Vec::new();
        let mut time = 0;
        for _ in 0..transactions {
            time += dice.i64(0..3);
            let txn = history.begin_transaction(Time(time), None).0;
            let is_copy = dice.u8(..8) == 0;
            let most_changes = if dice.u8(..10) == 0 { 40 } else { 4 };
            for _ in 0..dice.u8(1..most_changes) {
                let seq = history.next_seq().0;
                let table = dice.u32(..TABLES);
                let of_mysql: [&[Op]; 5] = [&[], &[Op::Insert], &[Op::Update], &[Op::Delete], &[Op::Vacate, Op::Rekey]];
                let ops: &[Op] = if is_copy { &[Op::Snapshot] } else { of_mysql[dice.usize(..of_mysql.len())] };
                for &op in ops {
                    let origin = if is_copy { Origin::Snapshot } else { Origin::Binlog };
                    let version = VersionId(table);
                    let none: &[u8] = &[];
                    let change = Change {
                        seq: Seq(seq),
                        txn: Seq(txn),
                        version,
                        op,
                        origin,
                        key: none,
                        image: none,
                        previous: none,
                    };
                    history.add_change(change);
                    changes.push(WrittenChange {
                        source: id.into(),
                        seq,
                        txn,
                        time,
                        table: format!("db.t{table}"),
                        op,
                    });
                }
            }
        }
        Self { history: history.commit(), id, changes }
    }

    fn open(&self) -> Source {
        open_source(SourceId(self.id), &self.history)
    }

    /// Gives up the transactions before that of the change with this index, and returns the horizon.
    fn prune(&self, index: usize) -> i64 {
        let horizon = Seq(self.changes[index].txn - 1);
        let mut upkeep = MemoryUpkeep::new(&self.history);
        upkeep.lock_horizon(horizon, true);
        upkeep.set_horizon(horizon, horizon);
        upkeep.commit();
        horizon.0
    }
}

fn layout(table: u32) -> Layout {
    Layout::new(Version {
        id: VersionId(table),
        table: TableId(table),
        name: TableName::new("db", format!("t{table}")),
        keyspace: KeySpace(table),
        captured: true,
        schema_state: SchemaState::Known,
        definition: Definition::default(),
        omitted: Vec::new(),
    })
}

fn condition(field: ViewField, relation: Relation, values: &[i64]) -> ViewCondition {
    ViewCondition::new(field, relation, ViewOperands::Numbers(values.to_vec())).unwrap()
}

fn random_conditions(fields: &[ViewField], dice: &mut Rng) -> Vec<ViewCondition> {
    let mut conditions = Vec::new();
    for _ in 0..dice.u8(..3) {
        let field = fields[dice.usize(..fields.len())];
        let count = dice.usize(..4);
        let mut value =
            |end| if dice.u8(..20) == 0 { [i64::MIN, i64::MAX][dice.usize(..2)] } else { dice.i64(-1..end) };
        let operands = match field {
            ViewField::Table => ViewOperands::Names((0..count).map(|_| format!("db.t{}", value(4))).collect()),
            ViewField::SourceId => ViewOperands::Numbers((0..count).map(|_| value(3)).collect()),
            ViewField::Time => ViewOperands::Numbers((0..count).map(|_| value(70)).collect()),
            _ => ViewOperands::Numbers((0..count).map(|_| value(250)).collect()),
        };
        let relation = [Relation::AtMost, Relation::Equal, Relation::AtLeast][dice.usize(..3)];
        conditions.extend(ViewCondition::new(field, relation, operands));
    }
    conditions
}

fn by(field: ViewField, direction: Direction) -> ViewOrder {
    ViewOrder { fields: vec![field, ViewField::Seq], direction }
}

fn open<Row: ViewRow>(sources: &[WrittenSource], order: ViewOrder) -> ViewScan<Row> {
    ViewScan::open(sources.iter().map(WrittenSource::open).collect(), order, FeedDetails::default())
}

/// Returns each row with its source's id, and checks their order.
fn read<Row: ViewRow>(sources: &[WrittenSource], conditions: &[ViewCondition], order: &ViewOrder) -> Vec<(i64, Row)> {
    let mut scan = open::<Row>(sources, order.clone());
    scan.start(conditions);
    let mut rows = Vec::new();
    while let Some((source, row)) = scan.next_row().unwrap() {
        rows.push((source.id.0.into(), row));
    }
    let mut ranks = Vec::from_iter(rows.iter().map(|(_, row)| (row.rank(order.fields[0]), row.rank(order.fields[1]))));
    if order.direction == Direction::Backward {
        ranks.reverse();
    }
    assert!(ranks.is_sorted());
    rows
}

/// Runs a check on many pairs of sources, of which the second is pruned. It gets the changes that are kept.
fn on_random_sources(check: impl Fn(&[WrittenSource], &[&WrittenChange], Direction, &mut Rng, u64)) {
    for seed in 0..20 {
        let mut dice = Rng::with_seed(seed);
        let sources = [WrittenSource::new(1, 60, &mut dice), WrittenSource::new(2, 60, &mut dice)];
        let horizon = sources[1].prune(10);
        let after_horizon = sources[1].changes.iter().filter(|change| change.seq > horizon);
        let kept = Vec::from_iter(sources[0].changes.iter().chain(after_horizon));
        for _ in 0..20 {
            let direction = if dice.bool() { Direction::Forward } else { Direction::Backward };
            check(&sources, &kept, direction, &mut dice, seed);
        }
    }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[test]
fn changes_has_every_row_that_passes_once_and_in_order() {
    use ViewField::*;
    on_random_sources(|sources, kept, direction, dice, seed| {
        let conditions = random_conditions(&[SourceId, Table, Seq, Txn, Time], dice);
        let passes = |change: &WrittenChange| conditions.iter().all(|condition| change.passes(condition));
        let rows = read::<FeedEntry>(sources, &conditions, &by([Seq, Txn, Time][dice.usize(..3)], direction));
        let shown = || kept.iter().copied().filter(|change| change.op.is_in_feed());
        let written = |(source, row): &(i64, FeedEntry)| {
            shown().find(|change| (change.source, change.seq) == (*source, row.change.seq.0)).unwrap()
        };
        let place = |change: &WrittenChange| (change.source, change.seq);
        let found = sorted(rows.iter().map(written).filter(|change| passes(change)).map(place));
        assert_eq!(found, sorted(shown().filter(|change| passes(change)).map(place)), "seed {seed}: {conditions:?}");
        if conditions.iter().all(|condition| !matches!(condition.parts().0, Txn | Table)) {
            assert_eq!(rows.len(), found.len(), "seed {seed}: a row was read in vain under {conditions:?}");
        }
    });
}

#[test]
fn transactions_are_counted_whole_wherever_a_range_or_a_page_ends() {
    use ViewField::*;
    on_random_sources(|sources, kept, direction, dice, seed| {
        let conditions = random_conditions(&[SourceId, Seq, Time], dice);
        let of_mysql = Vec::from_iter(kept.iter().filter(|change| change.op != Op::Snapshot));
        let mut expected = Vec::new();
        for changes in of_mysql.chunk_by(|one, other| (one.source, one.txn) == (other.source, other.txn)) {
            let start = WrittenChange { seq: changes[0].txn, ..(**changes[0]).clone() };
            let count = |ops: &[Op]| changes.iter().filter(|change| ops.contains(&change.op)).count() as i64;
            let mut tables = sorted(changes.iter().map(|change| change.table.clone()));
            tables.dedup();
            if conditions.iter().all(|condition| start.passes(condition)) {
                let counts = [count(&[Op::Insert]), count(&[Op::Update, Op::Rekey]), count(&[Op::Delete])];
                expected.push((start.source, start.txn, tables, counts));
            }
        }
        let rows = read::<TransactionSummary>(sources, &conditions, &by(Time, direction));
        let found =
            rows.iter().map(|(id, row)| (*id, row.txn.0, row.tables(), [row.inserts, row.updates, row.deletes]));
        assert_eq!(sorted(found), expected, "seed {seed}: {conditions:?}");
    });
}

#[test]
fn history_has_both_halves_of_a_change_of_key_and_what_lies_before_the_horizon() {
    on_random_sources(|sources, _, direction, dice, seed| {
        let conditions = random_conditions(&[ViewField::SourceId, ViewField::Seq], dice);
        let written = sources.iter().flat_map(|source| &source.changes);
        let expected = written.filter(|change| conditions.iter().all(|condition| change.passes(condition)));
        let rows = read::<StoredChange>(sources, &conditions, &by(ViewField::Seq, direction));
        assert_eq!(
            sorted(rows.iter().map(|(source, row)| (*source, row.0.seq.0, row.0.op as u8))),
            sorted(expected.map(|change| (change.source, change.seq, change.op as u8))),
            "seed {seed}: {conditions:?}"
        );
    });
}

#[test]
fn pruning_refuses_a_scan_only_once_it_reaches_what_is_gone() {
    let sources = [WrittenSource::new(1, 300, &mut Rng::with_seed(1))];
    let mut scan = open::<FeedEntry>(&sources, by(ViewField::Seq, Direction::Backward));
    scan.start(&[]);
    sources[0].prune(50);
    let mut rows = 0;
    let refusal = loop {
        match scan.next_row() {
            Ok(row) => rows += usize::from(row.expect("the scan must not end in silence").1.change.seq > Seq(0)),
            Err(error) => break error,
        }
    };
    assert!(rows > 0);
    assert_eq!(refusal.code, ErrorCode::Refused);
}

#[test]
fn an_estimate_counts_the_seqs_that_are_left_and_guesses_the_rest() {
    let mut dice = Rng::with_seed(1);
    let sources = [WrittenSource::new(1, 100, &mut dice), WrittenSource::new(2, 100, &mut dice)];
    let scan = open::<FeedEntry>(&sources, by(ViewField::Seq, Direction::Forward));
    let unknown = |field| ViewCondition::new(field, Relation::Equal, ViewOperands::Unknown(1)).unwrap();
    let from_11 = condition(ViewField::Seq, Relation::AtLeast, &[11]);
    let up_to_60 = condition(ViewField::Seq, Relation::AtMost, &[60]);
    assert_eq!(scan.estimate(&[from_11, up_to_60]), ViewEstimate { seeks: 2.0, rows: 100.0, passed_over: 0.0 });
    assert_eq!(scan.estimate(&[condition(ViewField::Time, Relation::AtLeast, &[1000])]).rows, 0.0);
    assert_eq!(scan.estimate(&[unknown(ViewField::Seq)]).rows, 2.0);
    assert_eq!(scan.estimate(&[unknown(ViewField::Seq), unknown(ViewField::SourceName)]).rows, 1.0);
    let of_one_table = scan.estimate(&[unknown(ViewField::Table)]);
    assert!(of_one_table.rows < of_one_table.passed_over);
}

#[test]
fn names_are_used_only_for_equality() {
    let names = ViewOperands::Names(["db.t1".to_owned()].into());
    assert!(ViewCondition::new(ViewField::Table, Relation::AtLeast, names.clone()).is_none());
    assert!(ViewCondition::new(ViewField::Seq, Relation::Equal, names).is_none());
}
