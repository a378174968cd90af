//! Runs the sinks' planner on a target in memory, and holds that target against the history.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use engine::clock::Clock;
use engine::delivery::errors::missing_row;
use engine::delivery::options::{SinkMode, SinkOptions};
use engine::delivery::{Delivery, SinkHost, SinkId, SinkSpec, SinkWatermark, TablePlanner};
use engine::history::VersionSearch;
use engine::query::{FixedMoment, Source, TableAt};
use engine::upkeep::erasure::SinkErasure;
use fastrand::Rng;
use model::change::Seq;

use super::reader::ModelReader;
use super::rows::are_same_rows;
use super::tables::CheckedScan;
use super::target::{MemoryTarget, TargetHabits, TargetState};
use crate::mysql::database::{TABLE_NAMES, TableNumber};
use crate::tally::Counter;

/// A sink that needs more steps than this to catch up is taken to go round in circles.
const MOST_STEPS: usize = 5000;
/// The versions of history mode are checked for so many moments back.
const PAST_MOMENTS: usize = 12;

pub struct SimulatedSink {
    spec: SinkSpec,
    committed: Rc<RefCell<TargetState>>,
    habits: Rc<RefCell<TargetHabits>>,
    /// The sink has a clock of its own, so that its waits move no other part on.
    clock: Clock,
    dice: Rng,
    host: Rc<SimulatedSinkHost>,
    planner: TablePlanner,
}

impl SimulatedSink {
    /// Adds a sink of all tables at the end of the history, unless nothing has been captured yet.
    pub fn add(source: Source, mut dice: Rng) -> Option<Self> {
        let start = source.history.watermark().unwrap().seq;
        let mode = if dice.u8(..3) == 0 { SinkMode::History } else { SinkMode::Mirror };
        let options = SinkOptions { mode, ..SinkOptions::default() };
        let most_tables = if dice.u8(..4) == 0 { dice.usize(1..3) } else { usize::MAX };
        let commits_ddl = !options.keeps_history() && dice.bool();
        let habits = Rc::new(RefCell::new(TargetHabits {
            keeps_history: options.keeps_history(),
            most_tables: if commits_ddl { usize::MAX } else { most_tables },
            commits_ddl,
            built_on: TABLE_NAMES.into_iter().filter(|_| dice.u8(..4) == 0).collect(),
            fault: None,
        }));
        let name = "sink".into();
        let spec = SinkSpec { id: SinkId(2), name, tables: None, options, start, seq: None, progress: None };
        let committed = Rc::default();
        let clock = Clock::manual();
        let host = Rc::default();
        let planner = open_planner(&spec, &committed, &habits, &host, &clock, source);
        (start != Seq::NONE).then_some(Self { spec, committed, habits, clock, dice, host, planner })
    }

    pub fn restart(&mut self, source: Source) {
        self.planner = open_planner(&self.spec, &self.committed, &self.habits, &self.host, &self.clock, source);
    }

    /// Goes one step, while the target may begin or cease to refuse a table. `meanwhile` is called each time that the
    /// round turns to a table.
    pub fn step_with_faults(&mut self, source: &Source, meanwhile: Box<dyn FnMut()>) {
        if self.dice.u8(..5) == 0 {
            self.habits.borrow_mut().fault = self.dice.choice(TABLE_NAMES).filter(|_| self.dice.bool());
        }
        self.host.meanwhile.replace(Some(meanwhile));
        self.step(source);
        self.host.meanwhile.take();
    }

    /// Returns whether the sink has then reached the end of the history.
    fn step(&mut self, source: &Source) -> bool {
        let last = source.history.watermark().unwrap().seq;
        if let Err(error) = self.planner.step(last) {
            trace!("the sink meets the error: {error}");
            assert!(self.habits.borrow().fault.is_some() || error.code == missing_row().code, "{error}");
            self.planner.recover(error).unwrap();
        }
        self.clock.advance(Duration::from_millis(self.dice.u64(..2000)));
        self.planner.has_reached(last)
    }

    fn catch_up(&mut self, source: &Source) {
        self.planner.hurry();
        assert!((0..MOST_STEPS).any(|_| self.step(source)), "the sink does not catch up");
    }

    /// Capture must have caught up. Each table that can be answered is then to be in the target, unless it
    /// is changing names with one that cannot.
    pub fn check(&mut self, reader: &ModelReader<'_>) {
        self.habits.borrow_mut().fault = None;
        self.catch_up(&reader.source);
        // A table may have been refused on the way, while one that waited still had its name.
        if self.planner.is_waiting() {
            self.catch_up(&reader.source);
        }
        let now = reader.server.now();
        let database = &reader.server.log[now].database;
        let committed = self.committed.borrow();
        let find = |name| reader.find(name, now, &FixedMoment::latest());
        let awaits_name = |name| {
            let newest = reader.source.history.versions(VersionSearch::Named(name)).next();
            newest.is_some_and(|version| committed.awaits_name(version.table, name))
        };
        let is_refused_in_swap = |name| find(name).is_none() && awaits_name(name);
        let is_held_up = |name| {
            awaits_name(name)
                && self.planner.is_waiting()
                && database.tables().any(|other| is_refused_in_swap(other.name))
        };
        for table in database.tables() {
            let scan = CheckedScan::open(reader, table.name, now, &FixedMoment::latest());
            let Some(expected) = scan.and_then(|scan| scan.finish(reader)) else { continue };
            let name = table.name;
            if is_held_up(name) {
                continue;
            }
            let found = committed.rows_at(name, Seq::MAX.previous(), &table.columns);
            assert!(
                are_same_rows(&expected, &found),
                "the sink's {name} is wrong\nhistory: {expected:?}\nsink: {found:?}"
            );
            reader.tally.add(Counter::ExactSinkTables, 1);
            if self.spec.options.keeps_history() {
                self.check_past(reader, table.name, table.number);
            }
        }
        if !self.planner.is_waiting() && !self.spec.options.keeps_history() {
            let mut names = BTreeSet::from_iter(database.tables().map(|table| table.name));
            names.extend(committed.vacant_names());
            assert!(committed.names().is_subset(&names), "the sink has {:?}, and MySQL {names:?}", committed.names());
        }
    }

    /// Goes back for as long as the table has had its name and its columns, and its history is unbroken. The versions
    /// that stood at each such moment must be the table's rows then.
    fn check_past(&self, reader: &ModelReader<'_>, name: &'static str, number: TableNumber) {
        let now = reader.server.now();
        let Some(latest) = reader.find(name, now, &FixedMoment::latest()) else { return };
        for moment in (0..now).rev().take(PAST_MOMENTS) {
            let named = reader.by_position(moment);
            let Some(table) = reader.server.log[moment].database.get(number).filter(|table| table.name == name) else {
                return;
            };
            let is_comparable = |then: &TableAt| {
                then.layout.version.id == latest.layout.version.id
                    && then.rule.shares_span(&latest.rule)
                    && then.rule.moment >= self.spec.start
            };
            let Some(then) = reader.find(name, moment, &named).filter(is_comparable) else { return };
            let scan = CheckedScan::open(reader, name, moment, &named);
            let Some(expected) = scan.and_then(|scan| scan.finish(reader)) else { return };
            let committed = self.committed.borrow();
            if then.rule.moment < committed.loaded_at(name) {
                return;
            }
            let found = committed.rows_at(name, then.rule.moment, &table.columns);
            assert!(
                are_same_rows(&expected, &found),
                "the versions of {name} at {} are wrong\nhistory: {expected:?}\nsink: {found:?}",
                then.rule.moment
            );
            reader.tally.add(Counter::ExactSinkMoments, 1);
        }
    }
}

fn open_planner(
    spec: &SinkSpec,
    committed: &Rc<RefCell<TargetState>>,
    habits: &Rc<RefCell<TargetHabits>>,
    host: &Rc<SimulatedSinkHost>,
    clock: &Clock,
    source: Source,
) -> TablePlanner {
    let target = Box::new(MemoryTarget::open(committed.clone(), habits.clone()));
    TablePlanner::open(spec.clone(), source, target, host.clone(), clock.clone()).unwrap()
}

#[derive(Default)]
struct SimulatedSinkHost {
    /// This is what other processes do in the middle of the present round.
    meanwhile: RefCell<Option<Box<dyn FnMut()>>>,
}

impl SinkHost for SimulatedSinkHost {
    fn heartbeat(&self) {
        if let Some(meanwhile) = &mut *self.meanwhile.borrow_mut() {
            meanwhile();
        }
    }

    fn save(&self, watermark: &SinkWatermark) {
        trace!("the sink is at {}, and {:?} wait", watermark.seq, watermark.waiting);
    }

    fn take_erasures(&self) -> Vec<SinkErasure> {
        Vec::new()
    }

    fn log(&self, line: &str) {
        trace!("{line}");
    }
}
