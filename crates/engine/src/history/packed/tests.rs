//! Holds the format to a plain list of changes, through packing, merging, pruning, redaction and damage.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use fastrand::Rng;
use model::change::{Change, Op, Origin, Seq};
use model::error::{Error, ErrorCode};
use model::gtid::GtidSet;
use model::jsonb::{Container, write_json};
use model::position::{Position, Time};
use model::progress::{Commit, LogPoint};
use model::resume_point::ResumePoint;
use model::span::{CopyState, Span};
use model::version::{KeySpace, TableId, VersionId};

use super::batch::PackBatch;
use super::column::ColumnEncoder;
use super::index_block::{IndexMark, SortedEntries};
use super::log_block::encode_log;
use super::outline::encode_outline;
use super::row_block_encoder::encode_rows;
use super::*;
use crate::history::memory::blocks::{BlockTransaction, MemoryBlocks};
use crate::history::{AsOfRule, CommitLog, Direction, KeyIndex, KeyRange, KeyScan, SeqRange, Side, StoredCommit};

type OwnedChange = Change<Vec<u8>>;

const KEYSPACES: [KeySpace; 3] = [KeySpace(1), KeySpace(2), KeySpace(300)];

fn random_value(dice: &mut Rng) -> String {
    match dice.u8(..12) {
        0 => "null".into(),
        1 => dice.bool().to_string(),
        2 => dice.i64(..).to_string(),
        3 => format!("{}.{:03}", dice.i32(-999..999), dice.u16(..1000)),
        4 => format!("{}e{}", dice.u32(..), dice.i32(-90..90)),
        5 => format!(r#""\\x{}""#, "00ff".repeat(dice.usize(..30))),
        6 => dice.choice([r#""\\xABCD""#, r#""\\x123""#, r#""""#, "0.00", "18446744073709551615"]).unwrap().into(),
        7 => format!(r#"{{"a": [{}, null]}}"#, dice.u8(..3)),
        8 => format!("\"{}\"", "long ".repeat(dice.usize(8..11))),
        _ => dice.u8(..3).to_string(),
    }
}

/// Most rows are objects, of which each may lack a column. Some are not in `jsonb`'s form at all.
fn random_row(dice: &mut Rng) -> Vec<u8> {
    let mut pairs = Vec::new();
    for name in ["", "id", "k", "note", "token"] {
        if dice.u8(..8) > 0 {
            pairs.push(format!("\"{name}\": {}", random_value(dice)));
        }
    }
    let mut row = Vec::new();
    write_json(&format!("{{{}}}", pairs.join(", ")), &mut row).unwrap();
    if dice.u8(..30) == 0 {
        let at = dice.usize(..row.len());
        row[at] ^= 1 << dice.u8(..8);
    }
    row
}

fn random_key(dice: &mut Rng) -> Vec<u8> {
    let number = if dice.bool() { 0 } else { dice.u8(..40) };
    [&dice.choice(KEYSPACES).unwrap().prefix()[..], &[number / 4, number % 4, 7]].concat()
}

fn whole_span() -> Span {
    Span {
        table: TableId(1),
        opened: Seq(0),
        keyspace: KEYSPACES[0],
        since: Seq::NONE,
        until: None,
        ended_by: None,
        floor: Seq(0),
        copied: Some(Seq(0)),
        verified: None,
        copy: CopyState::default(),
    }
}

/// A store, and all that was written to it.
struct PackModel {
    dice: Rng,
    blocks: Rc<MemoryBlocks>,
    cache: Rc<PackCache>,
    transaction: Rc<std::cell::RefCell<Rc<BlockTransaction>>>,
    writer: PackWriter,
    end: Seq,
    horizon: Seq,
    changes: Vec<OwnedChange>,
    commits: BTreeMap<Seq, Commit>,
    statements: BTreeMap<Seq, (SeqRange, String)>,
    entries: BTreeSet<Vec<u8>>,
    tail: TailPacker,
    merge: Option<RunMerge>,
    sweep: Option<Sweep>,
}

fn open_writer(transaction: &Rc<std::cell::RefCell<Rc<BlockTransaction>>>) -> PackWriter {
    let transaction = transaction.clone();
    PackWriter::open(PackLimits::TINY, Box::new(move || transaction.borrow().clone()))
}

impl PackModel {
    fn new(seed: u64) -> Self {
        let blocks = Rc::default();
        let transaction = Rc::new(BlockTransaction::begin(&blocks).into());
        Self {
            dice: Rng::with_seed(seed),
            writer: open_writer(&transaction),
            blocks,
            cache: Rc::default(),
            transaction,
            end: Seq::NONE,
            horizon: Seq(0),
            changes: Vec::new(),
            commits: BTreeMap::new(),
            statements: BTreeMap::new(),
            entries: BTreeSet::new(),
            tail: TailPacker::default(),
            merge: None,
            sweep: None,
        }
    }

    fn view(&self) -> PackView {
        PackView::open(BlockTransaction::begin(&self.blocks), self.cache.clone())
    }

    fn capture(&mut self) {
        self.transaction.replace(BlockTransaction::begin(&self.blocks));
        if self.dice.u8(..5) == 0 {
            self.writer = open_writer(&self.transaction);
        }
        for _ in 0..self.dice.choice([1, 1, 1, 9]).unwrap() {
            self.add_transaction();
        }
        self.writer.flush(self.end);
        self.transaction.borrow().commit();
    }

    fn add_transaction(&mut self) {
        let txn = self.end.next();
        let mut resume_point = ResumePoint::new("a", Position::new(&format!("log.{}", txn.0 / 50), txn.0 as u64));
        resume_point.gtids = GtidSet::parse(&format!("0-1-{}", 1 + txn.0 / 9));
        let place = LogPoint::new(&resume_point, None);
        let commit = Commit { time: Time(self.dice.i64(..)), connection_id: Some(7), ..Commit::synthetic(place) };
        self.writer.add_transaction(txn, &commit);
        self.commits.insert(txn, commit);
        let mut statement_start = txn;
        for _ in 0..self.dice.choice([0, 1, 1, 3, 40]).unwrap() {
            self.add_change(txn);
            self.use_entries();
            if self.dice.u8(..9) == 0 {
                let text = format!("statement {}", self.end);
                if self.dice.bool() {
                    self.writer.add_statement(statement_start, self.end, &text);
                    self.statements.insert(self.end, (SeqRange::new(statement_start.previous(), self.end), text));
                }
                statement_start = self.end.next();
            }
        }
        self.end = self.end.max(txn);
    }

    fn add_change(&mut self, txn: Seq) {
        self.end = self.end.next();
        let dice = &mut self.dice;
        let op = dice.choice([Op::Insert, Op::Update, Op::Update, Op::Delete, Op::Rekey, Op::Alter]).unwrap();
        let key = if op == Op::Alter { Vec::new() } else { random_key(dice) };
        let change = Change {
            seq: self.end,
            txn,
            version: VersionId(dice.u32(..2)),
            op,
            origin: Origin::Binlog,
            image: if op == Op::Alter { Vec::new() } else { random_row(dice) },
            previous: if op == Op::Update { random_row(dice) } else { Vec::new() },
            key,
        };
        let vacate = Change {
            op: Op::Vacate,
            key: [&change.key[..change.key.len().max(1) - 1], &[8]].concat(),
            ..change.clone()
        };
        for change in [Some(change), (op == Op::Rekey).then_some(vacate)].into_iter().flatten() {
            self.writer.add_change(change.borrowed());
            self.changes.push(change);
        }
        let key = random_key(&mut self.dice);
        let last = self.changes.iter().rfind(|change| change.key == key).filter(|last| last.op.leaves_row());
        let found = self.writer.last_seq(&key).and_then(|seq| self.writer.change(&key, seq));
        assert_eq!(found.filter(|last| last.op.leaves_row()).as_ref(), last);
    }

    fn use_entries(&mut self) {
        let entry = random_key(&mut self.dice);
        let prefix = &entry[..self.dice.usize(1..entry.len())];
        match self.dice.u8(..40) {
            0 => {
                self.writer.clear_entries(prefix);
                self.entries.retain(|entry| !entry.starts_with(prefix));
            }
            1..15 => {
                self.writer.set_entry(&entry, false);
                self.entries.remove(&entry);
            }
            _ => {
                self.writer.set_entry(&entry, true);
                self.entries.insert(entry.clone());
            }
        }
        let expected = Vec::from_iter(self.entries.iter().filter(|entry| entry.starts_with(prefix)).take(5).cloned());
        assert_eq!(self.writer.entries(prefix, prefix, 5), expected);
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Self, &mut PackEditor)) {
        let transaction = BlockTransaction::begin(&self.blocks);
        edit(self, &mut PackEditor::open(transaction.clone(), PackLimits::TINY));
        transaction.commit();
    }

    fn merge_step(&mut self, editor: &mut PackEditor) {
        let keyspaces = || KEYSPACES.iter().map(|keyspace| keyspace.prefix()).collect();
        let merge = self.merge.take().or_else(|| RunMerge::start(editor, false, &keyspaces));
        self.merge = merge.and_then(|merge| merge.step(editor));
    }

    fn sweep_step(&mut self, editor: &mut PackEditor) {
        let sweep = self.sweep.take().unwrap_or_else(|| Sweep::new(self.horizon, BTreeSet::new()));
        if let SweepProgress::Unfinished(sweep) = sweep.step(editor) {
            self.sweep = Some(sweep);
        }
    }

    fn redact(&mut self, editor: &mut PackEditor) {
        let Some(seq) = self.dice.choice(&self.changes).map(|change| change.seq) else { return };
        let is_sound = |row: &Vec<u8>| row.is_empty() || model::jsonb::split_object(row, &mut Vec::new()).is_some();
        let of_seq = |change: &&mut OwnedChange| change.seq == seq;
        if !self.changes.iter_mut().filter(of_seq).all(|change| is_sound(&change.image) && is_sound(&change.previous)) {
            return;
        }
        erase(editor, &Erasures::from([(seq, vec!["token".to_owned()])])).unwrap();
        for change in self.changes.iter_mut().filter(of_seq) {
            *change = erasure::erased_change(change.borrowed(), &["token".to_owned()]).unwrap();
            assert!(Container(&change.image).get("token").is_none_or(|token| token.is_redacted()));
        }
        self.statements.retain(|_, (seqs, _)| !seqs.contains(seq));
    }

    fn play(&mut self) {
        match self.dice.u8(..20) {
            0..5 => self.capture(),
            5..7 => self.edit(|model, editor| _ = model.tail.step(editor, model.dice.bool())),
            7..12 => self.edit(Self::merge_step),
            12..17 => self.edit(Self::sweep_step),
            17 => self.edit(Self::redact),
            18 => {
                let later =
                    Vec::from_iter(self.commits.range(self.horizon.next()..).map(|(first, _)| first.previous()));
                self.horizon = self.dice.choice(later).unwrap_or(self.horizon);
            }
            _ => self.cache = Rc::default(),
        }
    }

    fn stored(&self, range: SeqRange, direction: Direction) -> Vec<OwnedChange> {
        let mut found = Vec::new();
        scan(&self.view(), range, direction, &mut |_| true, &mut |change| {
            found.push(change.owned());
            ControlFlow::Continue(())
        });
        found
    }

    /// The last change of each key that has a row at the moment.
    fn rows_at(&self, moment: Seq) -> Vec<(Vec<u8>, Vec<u8>)> {
        let keyed = self.changes.iter().filter(|change| change.seq <= moment && !change.key.is_empty());
        let last = BTreeMap::from_iter(keyed.map(|change| (&change.key, change)));
        last.values().filter(|last| last.op.leaves_row()).map(|last| (last.key.clone(), last.image.clone())).collect()
    }

    fn stored_rows_at(&self, moment: Seq, most_keys: usize, direction: Direction) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut ranges = VecDeque::from_iter(KEYSPACES.map(|keyspace| KeyRange::with_prefix(keyspace.prefix())));
        let rule = AsOfRule::of(&whole_span(), moment);
        let mut rows = Vec::new();
        while !ranges.is_empty() {
            let mut of_page = BTreeMap::new();
            scan_keys(&self.view(), &mut ranges, KeyScan { direction, rule, most_keys }, &mut |rank, change| {
                of_page.insert(rank, (change.key.to_vec(), change.row().unwrap().unwrap().into_owned()));
                ControlFlow::Continue(())
            });
            assert!(of_page.len() == most_keys || ranges.is_empty());
            rows.extend(of_page.into_values());
        }
        rows
    }

    fn check(&mut self) {
        if self.end <= self.horizon {
            return;
        }
        let moment = Seq(self.dice.i64(self.horizon.0 + 1..=self.end.0));
        let range = SeqRange::new(moment.previous(), Seq(moment.0 + self.dice.i64(0..60)));
        let mut expected = Vec::from_iter(self.changes.iter().filter(|change| range.contains(change.seq)).cloned());
        assert_eq!(self.stored(range, Direction::Forward), expected);
        expected.reverse();
        assert_eq!(self.stored(range, Direction::Backward), expected);
        let page = self.dice.usize(1..50);
        let mut rows = self.rows_at(moment);
        assert_eq!(self.stored_rows_at(moment, page, Direction::Forward), rows);
        rows.reverse();
        assert_eq!(self.stored_rows_at(moment, page, Direction::Backward), rows);

        let key = random_key(&mut self.dice);
        let mut index = KeyReader::new(self.view());
        let mut of_key = self.changes.iter().filter(|change| change.key == key);
        let before = of_key.clone().rfind(|change| change.seq <= moment).filter(|last| last.op.leaves_row());
        assert_eq!(index.nearest(&key, Side::AtOrBefore, moment).filter(|last| last.op.leaves_row()).as_ref(), before);
        assert_eq!(index.nearest(&key, Side::After, moment).as_ref(), of_key.find(|change| change.seq > moment));

        let mut log = PackedCommitLog::new(self.view());
        for seq in [self.horizon, moment] {
            let (&first_seq, commit) = self.commits.range(..=seq).next_back().unwrap();
            let expected = StoredCommit { first_seq, commit: commit.clone() };
            assert_eq!(format!("{:?}", log.holding(seq).unwrap()), format!("{expected:?}"));
            assert_eq!(log.following(seq), self.commits.range(seq.next()..).next().map(|(&first, _)| first));
        }
        for _ in 0..9 {
            let seq = Seq((moment.0 + self.dice.i64(-9..9)).clamp(self.horizon.0 + 1, self.end.0));
            let statement = self.statements.range(seq..).next().filter(|(_, (seqs, _))| seqs.contains(seq));
            assert_eq!(log.statement(seq).as_deref(), statement.map(|(_, (_, text))| &text[..]), "at {seq}");
        }
    }
}

#[test]
fn reads_agree_with_a_plain_list_and_a_sweep_leaves_only_survivors() {
    for seed in 0..12 {
        let mut model = PackModel::new(seed);
        model.capture();
        for _ in 0..150 {
            model.play();
            model.check();
        }
        model.capture();
        model.horizon = model.end;
        while model.view().state.freed < model.horizon {
            model.edit(PackModel::sweep_step);
        }
        let left = model.stored(SeqRange::new(Seq::NONE, Seq::MAX), Direction::Forward);
        let mut left = Vec::from_iter(left.into_iter().map(|change| (change.key, change.image)));
        left.sort();
        assert_eq!(left, model.rows_at(model.end), "seed {seed}");
    }
}

/// Reads everything with an empty cache.
fn read_all(model: &mut PackModel) -> String {
    model.cache = Rc::default();
    model.view().require_end(model.end);
    let mut log = PackedCommitLog::new(model.view());
    let commits = Vec::from_iter((0..=model.end.0).map(|seq| (log.holding(Seq(seq)), log.statement(Seq(seq)))));
    let changes = model.stored(SeqRange::new(Seq::NONE, Seq::MAX), Direction::Forward);
    format!("{commits:?} {changes:?} {:?}", model.stored_rows_at(model.end, 1000, Direction::Forward))
}

#[test]
fn a_record_that_is_changed_cut_or_lost_is_never_misread() {
    let mut model = PackModel::new(1);
    while model.end < Seq(80) {
        model.capture();
    }
    let sound = model.blocks.committed.borrow().clone();
    let expected = read_all(&mut model);
    let mut refusals = 0;
    for (address, bytes) in sound.iter() {
        let at = model.dice.usize(..bytes.len());
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 1 << model.dice.u8(..8);
        let harmed = [Some(flipped), Some(bytes[..at].to_vec()), None];
        let mut records = (*sound).clone();
        match model.dice.choice(harmed).unwrap() {
            Some(harmed) => records.insert(address.clone(), harmed.into()),
            None => records.remove(address),
        };
        model.blocks.committed.replace(Rc::new(records));
        match catch_unwind(AssertUnwindSafe(|| read_all(&mut model))) {
            Ok(found) => assert_eq!(found, expected),
            Err(error) => {
                assert_eq!(error.downcast::<Error>().unwrap().code, ErrorCode::Damaged);
                refusals += 1;
            }
        }
    }
    assert!(refusals > 20, "only {refusals} records mattered");
}

#[test]
fn no_bytes_make_a_reader_panic() {
    let mut model = PackModel::new(2);
    while model.end < Seq(20) {
        model.capture();
    }
    let mut batch = PackBatch::default();
    let mut entries = SortedEntries::default();
    for change in &model.changes[..12] {
        batch.push_change(change.borrowed(), &PackLimits::TINY);
        entries.push(&[entries.len() as u8 / 3], IndexMark::new(Seq(entries.len() as i64), change.op.leaves_row()));
    }
    let mut rows = Vec::new();
    encode_rows(&Vec::from_iter((0..12).map(|index| batch.change(index))), &mut ColumnEncoder::default(), &mut rows);
    let mut log = Vec::new();
    encode_log(&[PackedCommitLog::new(model.view()).holding(Seq(0)).unwrap()], &[], &mut log);
    let directory = model.view().pack_at(Seq(9)).unwrap().to_bytes();
    let outline = encode_outline(&batch);
    for (number, sound) in [rows, log, directory, outline, entries.to_bytes()].into_iter().enumerate() {
        assert!(read_untrusted(&sound) > 0);
        // The fuzzer starts from the same blocks.
        if let Ok(folder) = std::env::var("FUZZ_SEEDS") {
            std::fs::write(format!("{folder}/sound-{number}"), &sound).unwrap();
        }
        for _ in 0..3000 {
            let mut bytes = sound.clone();
            for _ in 0..model.dice.u8(1..4) {
                bytes[model.dice.usize(..sound.len())] = model.dice.u8(..);
            }
            read_untrusted(&bytes);
        }
    }
}
