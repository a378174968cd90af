//! Runs the sinks' planner on a target in memory, and holds that target against the history.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use engine::delivery::options::SinkOptions;
use engine::delivery::{Delivery, SinkHost, SinkId, SinkSpec, SinkWatermark, TablePlanner};
use engine::query::{FixedMoment, Source};
use model::change::Seq;

use super::reader::ModelReader;
use super::rows::are_same_rows;
use super::tables::CheckedScan;
use super::target::{MemoryTarget, TargetState};
use crate::tally::Counter;

pub struct SimulatedSink {
    spec: SinkSpec,
    committed: Rc<RefCell<TargetState>>,
    planner: TablePlanner,
}

impl SimulatedSink {
    /// Adds a sink of all tables at the end of the history, unless nothing has been captured yet.
    pub fn add(source: Source) -> Option<Self> {
        let start = source.history.watermark().unwrap().seq;
        let options = SinkOptions::default();
        let spec = SinkSpec { id: SinkId(2), name: "sink".into(), tables: None, options, start, seq: None };
        (start != Seq::NONE).then(|| Self::run(spec, Rc::default(), source))
    }

    fn run(spec: SinkSpec, committed: Rc<RefCell<TargetState>>, source: Source) -> Self {
        let target = Box::new(MemoryTarget::open(committed.clone()));
        let planner = TablePlanner::open(spec.clone(), source, target, Rc::new(SilentHost)).unwrap();
        Self { spec, committed, planner }
    }

    pub fn restart(self, source: Source) -> Self {
        Self::run(self.spec, self.committed, source)
    }

    /// Goes one round, and returns whether the sink has then reached the end of the history.
    pub fn round(&mut self, source: &Source) -> bool {
        let last = source.history.watermark().unwrap().seq;
        self.planner.round(last).unwrap();
        trace!("the sink is at {:?} of {last}", self.planner.seq());
        self.planner.seq() == Some(last)
    }

    /// Capture must have caught up. Each table that can be answered is then to be in the target.
    pub fn check(&mut self, reader: &ModelReader<'_>) {
        while !self.round(&reader.source) {}
        let now = reader.server.now();
        let database = &reader.server.log[now].database;
        let committed = self.committed.borrow();
        for table in database.tables() {
            let scan = CheckedScan::open(reader, table.name, now, &FixedMoment::latest());
            let Some(expected) = scan.and_then(|scan| scan.finish(reader)) else { continue };
            let found = committed.rows_of(table.name);
            let name = table.name;
            assert!(
                are_same_rows(&expected, &found),
                "the sink's {name} is wrong\nhistory: {expected:?}\nsink: {found:?}"
            );
            reader.tally.add(Counter::ExactSinkTables, 1);
        }
        if !self.planner.is_waiting() {
            let names = BTreeSet::from_iter(database.tables().map(|table| table.name));
            assert!(committed.names().is_subset(&names), "the sink has {:?}, and MySQL {names:?}", committed.names());
        }
    }
}

struct SilentHost;

impl SinkHost for SilentHost {
    fn heartbeat(&self) {}

    fn save(&self, _watermark: &SinkWatermark<'_>) {}

    fn log(&self, line: &str) {
        trace!("{line}");
    }
}
