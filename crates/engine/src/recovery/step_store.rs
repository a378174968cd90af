//! Keeps a script's steps, table by table, until all are known and the script can be written.

use std::path::PathBuf;

use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use model::layout::Layout;
use rustc_hash::FxHashSet;

use super::conflicts::key_of;
use super::rewind::{Rewound, RowConflict};
use super::routes::Route;
use super::spool::{RecordSpool, SpoolPlace};
use crate::render::{Foresight, OnConflict, RowStep, StepKind};

/// A refusal names at most so many rows.
const MOST_NAMED: usize = 10;

/// A record names each by its place in these lists, so they have the order of the variants.
const KINDS: [StepKind; 4] = [StepKind::Change, StepKind::LostRow, StepKind::LostValues, StepKind::Replacement];
const FORESIGHTS: [Foresight; 3] = [Foresight::Clear, Foresight::Conflict, Foresight::Cancelled];

/// This counts the steps of one table.
#[derive(Clone, Default)]
pub struct StepCounts {
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
    /// So many of the steps take a logged change back, or make it again.
    pub changes: u64,
    /// So many of the steps find their row changed.
    pub conflicts: u64,
    /// So many values that DDL took were written anew since, and stay.
    pub kept_values: u64,
    /// Whether a step may take a key from a row.
    pub frees_keys: bool,
    pub lost_rows: u64,
    pub lost_sample: Option<Vec<u8>>,
    /// This is the greatest `AUTO_INCREMENT` value in a row that comes back.
    pub greatest_id: Option<u64>,
}

impl StepCounts {
    pub fn steps(&self) -> u64 {
        self.inserts + self.updates + self.deletes
    }

    fn add(&mut self, table: &Layout, step: &RowStep) {
        match (&step.from, &step.to) {
            (None, None) => return,
            (Some(from), Some(to)) => {
                self.updates += 1;
                self.frees_keys |=
                    table.key.iter().any(|&slot| Container(from).value(slot) != Container(to).value(slot));
            }
            (Some(_), None) => {
                self.deletes += 1;
                self.frees_keys = true;
            }
            (None, Some(to)) => {
                self.inserts += 1;
                let slot = table.columns().position(|column| column.auto_increment);
                let id = slot.and_then(|slot| Container(to).value(slot).as_number()?.to_string().parse().ok());
                self.greatest_id = self.greatest_id.max(id);
            }
        }
        match step.kind {
            StepKind::Change => self.changes += 1,
            StepKind::LostRow => {
                self.lost_rows += 1;
                self.lost_sample = self.lost_sample.take().or_else(|| step.to.clone());
            }
            StepKind::LostValues | StepKind::Replacement => {}
        }
    }
}

pub struct StepStore {
    on_conflict: OnConflict,
    spool: RecordSpool,
    /// The counts are in the order of the destinations.
    counts: Vec<StepCounts>,
    cancelled: FxHashSet<Seq>,
    /// These are the first few rows whose conflicts make the undo a refusal.
    refused: Vec<String>,
}

impl StepStore {
    pub fn new(folder: PathBuf, on_conflict: OnConflict) -> Self {
        Self {
            on_conflict,
            spool: RecordSpool::new(folder),
            counts: vec![],
            cancelled: FxHashSet::default(),
            refused: vec![],
        }
    }

    pub fn counts(&self, destination: usize) -> StepCounts {
        self.counts.get(destination).cloned().unwrap_or_default()
    }

    pub fn add(&mut self, route: &Route, seq: Seq, Rewound { step, conflicts, cancelled }: Rewound) -> Result<()> {
        if self.counts.len() <= route.destination {
            self.counts.resize_with(route.destination + 1, StepCounts::default);
        }
        let kind = step.as_ref().map_or(StepKind::LostValues, |step| step.kind);
        match conflicts.first() {
            Some(_) if kind == StepKind::LostValues => {
                self.counts[route.destination].kept_values += conflicts.len() as u64
            }
            Some(first) if self.on_conflict == OnConflict::Refuse || kind == StepKind::Replacement => {
                self.refuse(&route.target, first)?
            }
            Some(_) => self.counts[route.destination].conflicts += 1,
            None => {}
        }
        self.cancelled.extend(cancelled);
        let Some(step) = step else { return Ok(()) };
        self.counts[route.destination].add(&route.target, &step);
        let flags = [step.kind as u8, step.foresight as u8, step.follows_another.into(), step.precedes_another.into()];
        let [from, to] = [&step.from, &step.to].map(|row| row.as_deref().unwrap_or_default());
        self.spool.append(route.destination, [&flags, &seq.0.to_ne_bytes(), from, to])
    }

    fn refuse(&mut self, table: &Layout, conflict: &RowConflict) -> Result<()> {
        let key = key_of(table, conflict)?.map_or("(no key)".into(), |key| Container(&key).document().to_json());
        let row = format!("{} {key}", table.version.name);
        if !self.refused.contains(&row) {
            self.refused.push(row);
        }
        if self.refused.len() == MOST_NAMED { self.require_no_conflict() } else { Ok(()) }
    }

    pub fn require_no_conflict(&self) -> Result<()> {
        if self.refused.is_empty() {
            return Ok(());
        }
        let more = if self.refused.len() == MOST_NAMED { ", and maybe more" } else { "" };
        let hint = match self.on_conflict {
            OnConflict::Refuse => {
                "Pass on_conflict => 'skip' to leave those rows alone, or 'overwrite' to lose the later changes. \
                 mysql_cdc.undo_conflicts() lists them."
            }
            _ => {
                "The ALTER changed the values that identify these rows. Restore the table into another \
                    database with mysql_cdc.dump_sql(), and copy the rows from there."
            }
        };
        let detail = format!("These rows have changed since: {}{more}.", self.refused.join(", "));
        Err(Error::new(ErrorCode::Refused, "the undo would overwrite later changes", detail, hint))
    }

    /// Gives the steps of one destination in the order in which they came.
    pub fn steps(&self, destination: usize) -> impl Iterator<Item = Result<RowStep>> {
        let mut place = SpoolPlace::start_of(destination);
        let step = |[flags, seq, from, to]: [Vec<u8>; 4]| {
            let is_cancelled =
                seq.try_into().is_ok_and(|bytes| self.cancelled.contains(&Seq(i64::from_ne_bytes(bytes))));
            RowStep {
                kind: KINDS[usize::from(flags[0])],
                foresight: if is_cancelled { Foresight::Cancelled } else { FORESIGHTS[usize::from(flags[1])] },
                follows_another: flags[2] != 0,
                precedes_another: flags[3] != 0,
                from: (!from.is_empty()).then_some(from),
                to: (!to.is_empty()).then_some(to),
            }
        };
        std::iter::from_fn(move || self.spool.read(&mut place).map(|record| record.map(step)).transpose())
    }
}
