//! One history: MySQL, capture and users take turns at random. Then capture settles, and all is audited.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use engine::clock::Clock;
use engine::upkeep::compact;
use engine::upkeep::prune::prune;
use fastrand::Rng;
use model::change::Seq;
use model::progress::Progress;

use crate::actions::{ActionMix, SimulatedAction};
use crate::capture::host::SimulatedHost;
use crate::capture::worker::SimulatedWorker;
use crate::checks::audit::audit;
use crate::checks::feed::check_feed;
use crate::checks::knowledge::{Knowledge, UnloggedChange};
use crate::checks::reader::{ModelReader, unless_refused};
use crate::checks::redaction::OpenRedaction;
use crate::checks::sink::SimulatedSink;
use crate::checks::tables::{CheckedScan, check_diff, check_key_lookups};
use crate::checks::verify::{VerifyCall, differences};
use crate::mysql::database::{ID, ModelChange, ModelDatabase};
use crate::mysql::server::{EntryContents, FileCause, ModelServer, SharedServer};
use crate::mysql::workload::Workload;
use crate::store::SimulatedStore;
use crate::tally::{Counter, SimulationTally};

const ACTIONS: std::ops::Range<usize> = 30..170;
/// Capture is stuck if a user waits for more rounds than this, while MySQL is idle.
const MOST_ROUNDS: usize = 2000;
/// No failed copy backs off for longer than this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(31);

pub struct World {
    dice: Rng,
    clock: Clock,
    workload: Workload,
    server: SharedServer,
    host: SimulatedHost,
    verify_every: Option<Duration>,
    /// It is shared with the sink, during whose rounds it takes turns too.
    worker: Rc<RefCell<SimulatedWorker>>,
    knowledge: Knowledge,
    tally: SimulationTally,
    verify_call: Option<VerifyCall>,
    redaction: Option<OpenRedaction>,
    scan: Option<CheckedScan>,
    /// Pruning and redaction drop it, since the model has no part for how they treat sinks.
    sink: Option<SimulatedSink>,
}

impl World {
    /// MySQL has some tables with rows already. Capture starts at the end of its log, or a little before.
    pub fn new(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let clock = Clock::manual();
        let mut workload = Workload::new(dice.fork());
        let mut server = ModelServer::new(clock.clone());
        for _ in 0..dice.u8(1..5) {
            let mut database = server.last().database.clone();
            let (table, text) = workload.create_table(&mut database, server.now() + 1).unwrap();
            server.append(EntryContents::Ddl(text), database.clone());
            let rows = workload.rows_for_new_table();
            server.append(EntryContents::Rows(workload.fill(&mut database, table, rows)), database);
        }

        let start = if dice.bool() { server.now() } else { dice.usize(..=server.now()) };
        trace!("capture starts at moment {start}");
        let store =
            SimulatedStore::new(Progress::starting_at(server.log[start].resume_point(), server.log[start].time));
        let host = SimulatedHost { requests: Rc::default(), store, compactor: Rc::default() };
        let verify_every = (dice.u8(..4) == 0).then_some(Duration::from_secs(5));
        let server = Rc::new(RefCell::new(server));
        Self {
            worker: Rc::new(RefCell::new(SimulatedWorker::start(server.clone(), host.clone(), verify_every))),
            dice,
            clock,
            workload,
            server,
            host,
            verify_every,
            knowledge: Knowledge::starting_at(start),
            tally: SimulationTally::default(),
            verify_call: None,
            redaction: None,
            scan: None,
            sink: None,
        }
    }

    pub fn run(mut self) -> SimulationTally {
        let mix = ActionMix::new(&mut self.dice);
        for _ in 0..self.dice.usize(ACTIONS) {
            let action = mix.draw(&mut self.dice);
            self.act(action);
        }

        if self.redaction.is_some() {
            self.redact();
        }
        self.sync();
        self.clock.advance(LONGEST_BACKOFF);
        self.sync();
        self.call_verify(None, true);
        self.run_until(|world| world.verify_call.is_none());
        self.sync();
        self.read(|reader, _| audit(reader));

        self.tally.add(Counter::Histories, 1);
        self.tally.add(Counter::LogEntries, self.server.borrow().log.len());
        self.tally.add(Counter::StoredChanges, self.host.store.source().history.watermark().unwrap().seq.0 as usize);
        self.tally
    }

    /// An action that is not possible at present does nothing.
    fn act(&mut self, action: SimulatedAction) {
        match action {
            SimulatedAction::Transaction => self.transaction(),
            SimulatedAction::Ddl => self.ddl(),
            SimulatedAction::Statement => self.statement(),
            SimulatedAction::UnloggedChange => self.unlogged_change(),
            SimulatedAction::ServerCrash => self.crash_server(),
            SimulatedAction::Purge => self.purge(),

            SimulatedAction::Stream => self.worker.borrow_mut().step_stream(&mut self.dice),
            SimulatedAction::Copy => self.worker.borrow_mut().step_copier(&mut self.dice),
            SimulatedAction::Probe => self.worker.borrow_mut().probe(),
            SimulatedAction::Session => self.step_session(),
            SimulatedAction::Round => _ = self.round(),
            SimulatedAction::Wait => self.clock.advance(Duration::from_millis(self.dice.u64(..2500))),
            SimulatedAction::WorkerCrash => self.crash_worker(),

            SimulatedAction::Sync => self.sync(),
            SimulatedAction::Verify => {
                let tables = VerifyCall::any_tables(&mut self.dice);
                let repair = self.dice.u8(..3) > 0;
                self.call_verify(tables, repair);
            }
            SimulatedAction::Prune => self.prune(),
            SimulatedAction::Redact => self.redact(),
            SimulatedAction::Scan => self.scan(),
            SimulatedAction::KeyLookups => _ = self.read(check_key_lookups),
            SimulatedAction::Diff => _ = self.read(check_diff),
            SimulatedAction::Feed => self.read(|reader, dice| {
                let [first, second] = [reader.any_moment(dice), reader.any_moment(dice)];
                check_feed(reader, first.min(second), first.max(second));
            }),
            SimulatedAction::Deliver => self.deliver(),
            SimulatedAction::SinkCrash => {
                if let Some(sink) = &mut self.sink {
                    sink.restart(self.host.store.source());
                }
            }
        }
    }

    // MySQL.

    fn database(&self) -> ModelDatabase {
        self.server.borrow().last().database.clone()
    }

    fn next_moment(&self) -> usize {
        self.server.borrow().now() + 1
    }

    fn is_allowed(&self, changes: &[ModelChange], database: &ModelDatabase) -> bool {
        !self.knowledge.would_hide_unlogged(changes, database, self.next_moment())
    }

    fn transaction(&mut self) {
        let mut database = self.database();
        let changes = self.workload.transaction(&mut database);
        if self.is_allowed(&changes, &database) {
            self.server.borrow_mut().append(EntryContents::Rows(changes), database);
        }
    }

    fn ddl(&mut self) {
        let mut database = self.database();
        let moment = self.next_moment();
        if let Some(text) = self.workload.ddl(&mut database, moment)
            && self.is_allowed(&[], &database)
        {
            self.server.borrow_mut().append(EntryContents::Ddl(text), database);
        }
    }

    fn statement(&mut self) {
        let mut database = self.database();
        if let Some(text) = self.workload.statement(&mut database) {
            self.knowledge.add_break(self.next_moment());
            self.server.borrow_mut().append(EntryContents::Statement(text), database);
        }
    }

    /// A logged insert follows at once, so that the change has a moment of its own.
    fn unlogged_change(&mut self) {
        let mut database = self.database();
        let Some(change) = self.workload.lone_change(&mut database) else { return };
        let table = change.table;
        let id = change.before.as_ref().or(change.after.as_ref()).unwrap()[ID];
        let logged = self.workload.fill(&mut database, table, 1);
        let is_other_row = logged.first().is_some_and(|insert| insert.after.as_ref().unwrap()[ID] != id);
        if !is_other_row
            || !self.is_allowed(&logged, &database)
            || !self.is_allowed(std::slice::from_ref(&change), &database)
        {
            return;
        }
        let moment = self.next_moment();
        let name = database.get(table).unwrap().name;
        let has_base = self.read(|reader, _| {
            reader.reached() + 1 == moment && reader.find(name, moment - 1, &reader.by_position(moment - 1)).is_some()
        });
        // The repair of another change is a copy too.
        let may_meet_copy = !has_base || self.knowledge.is_suspect(&self.server.borrow(), table, moment - 1);
        trace!("unlogged, may_meet_copy {may_meet_copy}: {change:?}");
        let unlogged = UnloggedChange { table, id, moment, may_meet_copy, compared_at: None, repaired_at: None };
        self.knowledge.unlogged.push(unlogged);
        self.server.borrow_mut().append(EntryContents::Rows(logged), database);
    }

    fn crash_server(&mut self) {
        let mut database = self.database();
        let cause = self.dice.choice([FileCause::Crash, FileCause::UnsyncedCrash, FileCause::UnsyncedCrash]).unwrap();
        if cause == FileCause::UnsyncedCrash {
            let lost = if self.dice.bool() { self.workload.transaction(&mut database) } else { Vec::new() };
            if !self.is_allowed(&lost, &database) {
                return;
            }
            trace!("the binlog loses {lost:?}");
            self.knowledge.add_break(self.next_moment());
        }
        self.server.borrow_mut().append(EntryContents::NewFile(cause), database);
        self.crash_worker();
    }

    /// Begins a new file, and purges all others or all but the last. Capture notices when it connects again.
    fn purge(&mut self) {
        let database = self.database();
        let mut server = self.server.borrow_mut();
        let last_file = server.top_of_file(server.now());
        server.append(EntryContents::NewFile(FileCause::Rotation), database);
        server.first_kept = if self.dice.bool() { server.now() } else { last_file };
        drop(server);
        self.crash_worker();
    }

    // Capture.

    fn crash_worker(&mut self) {
        trace!("the worker starts again");
        self.tally.add(Counter::Crashes, 1);
        self.worker.replace(SimulatedWorker::start(self.server.clone(), self.host.clone(), self.verify_every));
        if let Some(lost) = self.worker.borrow().lost() {
            trace!("the moments {lost:?} are purged");
            self.tally.add(Counter::Gaps, 1);
            for moment in lost {
                self.knowledge.add_break(moment);
            }
        }
    }

    fn step_session(&mut self) {
        self.worker.borrow_mut().step_session();
        self.poll_verify_call();
    }

    fn poll_verify_call(&mut self) {
        let findings = self.verify_call.as_mut().and_then(|call| call.poll(&mut self.host.requests.borrow_mut()));
        if let Some(findings) = findings
            && let Some(call) = self.verify_call.take()
        {
            call.check(&findings, &self.server.borrow(), &mut self.knowledge);
            self.tally.add(Counter::VerifyCalls, 1);
            self.tally.add(Counter::DifferencesFound, findings.iter().map(differences).sum());
        }
    }

    fn round(&mut self) -> bool {
        let is_busy = self.worker.borrow_mut().round(&mut self.dice);
        self.poll_verify_call();
        is_busy
    }

    /// Time passes faster the longer capture is idle, so that a long back-off takes few rounds.
    fn run_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        let mut idle_rounds = 0;
        for _ in 0..MOST_ROUNDS {
            if is_done(self) {
                return;
            }
            idle_rounds = if self.round() { 0 } else { idle_rounds + 1 };
            self.clock.advance(Duration::from_millis(10 << idle_rounds.min(14)));
        }
        panic!("capture is stuck");
    }

    // Users.

    fn read<T>(&mut self, read: impl FnOnce(&ModelReader<'_>, &mut Rng) -> T) -> T {
        let server = self.server.borrow();
        let source = self.host.store.source();
        read(&ModelReader { source, server: &server, knowledge: &self.knowledge, tally: &self.tally }, &mut self.dice)
    }

    fn sync(&mut self) {
        let request = self.host.requests.borrow_mut().request();
        self.run_until(|world| world.host.requests.borrow().served >= request);
        let reached = self.read(|reader, _| reader.reached());
        assert_eq!(reached, self.server.borrow().now(), "a sync returned before capture had caught up");
        self.knowledge.synced.insert(reached);
        if let Some(mut sink) = self.sink.take() {
            self.read(|reader, _| sink.check(reader));
            self.sink = Some(sink);
        }
    }

    fn deliver(&mut self) {
        let source = self.host.store.source();
        match &mut self.sink {
            Some(sink) => {
                sink.step_with_faults(&source, capture_now_and_then(self.worker.clone(), self.dice.fork()));
                self.poll_verify_call();
            }
            None if self.redaction.is_none() => self.sink = SimulatedSink::add(source, self.dice.fork()),
            None => {}
        }
    }

    fn call_verify(&mut self, tables: Option<Vec<String>>, repair: bool) {
        let call = VerifyCall::begin(&self.server.borrow(), &mut self.host.requests.borrow_mut(), tables, repair);
        self.verify_call = Some(call);
    }

    fn prune(&mut self) {
        let mut upkeep = self.host.store.upkeep();
        let pruned = self.read(|reader, dice| {
            let moment = reader.any_moment(dice);
            unless_refused(prune(&reader.source, &mut upkeep, &reader.by_position(moment))).map(|()| moment)
        });
        upkeep.commit();
        if let Some(moment) = pruned {
            trace!("pruned before moment {moment}");
            self.sink = None;
            self.knowledge.earliest = self.knowledge.earliest.max(moment);
            if self.redaction.is_none() && moment % 4 == 0 {
                self.compact();
            }
            self.host.requests.borrow_mut().request();
        }
    }

    /// A user's `compact` overtakes whatever upkeep the worker has begun.
    fn compact(&mut self) {
        let source = self.host.store.source();
        let horizon = if self.host.requests.borrow().is_copying { Seq(0) } else { source.horizon() };
        let mut upkeep = self.host.store.upkeep();
        compact(&*source.history, &mut upkeep, horizon).unwrap();
        upkeep.commit();
    }

    fn redact(&mut self) {
        if let Some(redaction) = self.redaction.take() {
            redaction.commit(&self.host.store.source());
            self.tally.add(Counter::Redactions, 1);
            return;
        }
        let upkeep = self.host.store.upkeep();
        self.redaction = self.read(|reader, dice| OpenRedaction::begin(reader, upkeep, dice));
        self.knowledge.has_redacted |= self.redaction.is_some();
        self.sink.take_if(|_| self.redaction.is_some());
    }

    fn scan(&mut self) {
        if let Some(scan) = self.scan.take() {
            self.read(|reader, _| scan.finish(reader));
            return;
        }
        self.scan = self.read(|reader, dice| {
            let mut scan = CheckedScan::open_any(reader, dice)?;
            scan.advance(dice.usize(..3))?;
            Some(scan)
        });
    }
}

/// Returns a function that seldom does anything, and then lets capture go on for a few rounds.
fn capture_now_and_then(worker: Rc<RefCell<SimulatedWorker>>, mut dice: Rng) -> Box<dyn FnMut()> {
    Box::new(move || {
        if dice.u8(..8) == 0 {
            trace!("capture goes on during the sink's round");
            for _ in 0..dice.u8(1..12) {
                worker.borrow_mut().round(&mut dice);
            }
        }
    })
}
