//! The planner keeps a target's tables as the history has them, round by round.
//!
//! A round first gives the tables their shapes (`arrange`), then writes their rows (`rows`), and commits those together
//! with the sink's watermark.
//!
//! Each table always holds the rows of some moment. One that cannot be answered at the round's end, as during a heal,
//! waits at the last moment that could, while the others go on.

use std::collections::BTreeSet;
use std::rc::Rc;

use model::change::Seq;
use model::error::Result;
use model::version::TableId;

use super::arrange::TableArranger;
use super::round::{DeliveryRound, end_of_round};
use super::rows::write_rows;
use super::sink::{Delivery, SinkHost, SinkSpec};
use super::target::SinkTarget;
use super::timeline::TableTimeline;
use super::tracked_target::TrackedTarget;
use super::transfer::finish_loads;
use crate::query::{Selection, Source};

/// A run begins as `New` or `Resuming`. Its first round looks at every table, and leaves it `Running`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PlannerPhase {
    /// The target has no watermark, so the first round only sets the tables up at the sink's moment.
    New,
    Resuming,
    Running,
}

pub struct TablePlanner {
    spec: SinkSpec,
    selection: Selection,
    timeline: TableTimeline,
    target: TrackedTarget,
    /// This is the sink's moment.
    seq: Seq,
    phase: PlannerPhase,
    /// These tables are gone from the source, and stay in the target because `DROP` is skipped. Any later DDL may
    /// bring a table that takes the place of one.
    undropped: BTreeSet<TableId>,
}

impl TablePlanner {
    pub fn open(
        spec: SinkSpec,
        source: Source,
        mut target: Box<dyn SinkTarget>,
        host: Rc<dyn SinkHost>,
    ) -> Result<Self> {
        let recalled = target.recall()?;
        Ok(Self {
            selection: Selection::stored(spec.tables.as_deref())?,
            timeline: TableTimeline { source },
            target: TrackedTarget::new(target, recalled.tables, host),
            seq: recalled.watermark.unwrap_or(spec.resume_after()),
            phase: if recalled.watermark.is_some() { PlannerPhase::Resuming } else { PlannerPhase::New },
            undropped: BTreeSet::new(),
            spec,
        })
    }
}

impl Delivery for TablePlanner {
    fn seq(&self) -> Option<Seq> {
        (self.phase == PlannerPhase::Running).then_some(self.seq)
    }

    fn is_waiting(&self) -> bool {
        !self.target.waiting().is_empty()
    }

    fn round(&mut self, last: Seq) -> Result<()> {
        let from = self.seq;
        let to = match self.phase {
            PlannerPhase::New => from,
            PlannerPhase::Resuming | PlannerPhase::Running => end_of_round(&*self.timeline.source.history, from, last),
        };
        let round = DeliveryRound { timeline: &self.timeline, options: &self.spec.options, from, to };
        let is_first = self.phase != PlannerPhase::Running;

        let mut to_arrange = self.timeline.tables_with_ddl(round.range());
        if is_first {
            finish_loads(round, &mut self.target)?;
            to_arrange.extend(self.timeline.captured_tables(to));
            to_arrange.extend(self.target.tables().map(|noted| noted.table));
        }
        if !to_arrange.is_empty() {
            to_arrange.append(&mut self.undropped);
        }
        let waited = self.target.take_waiting();
        to_arrange.extend(&waited);

        let arranger = TableArranger {
            round,
            target: &mut self.target,
            sink: self.spec.id,
            selection: &self.selection,
            checks_existence: is_first,
            undropped: &mut self.undropped,
        };
        let arranged = arranger.arrange(&to_arrange)?;
        write_rows(round, &mut self.target, arranged)?;

        if to > from || is_first || waited != *self.target.waiting() {
            self.target.commit(to)?;
        }
        self.seq = to;
        self.phase = PlannerPhase::Running;
        Ok(())
    }

    fn ping(&mut self) -> Result<()> {
        self.target.backend.ping()
    }
}
