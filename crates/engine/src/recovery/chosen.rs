//! The changes that a script is about, however the user named them.

use model::change::{Change, Seq};
use model::error::{Error, ErrorCode, Result};
use model::version::VersionId;
use rustc_hash::FxHashMap;

use super::cascades::CascadeGraph;
use super::request::UndoChoice;
use super::stored::stored_changes;
use crate::history::{Direction, SeqRange, SeqSet};
use crate::query::{Selection, Source};

pub struct ChosenChanges {
    pub source: Source,
    pub seqs: SeqSet,
    pub tables: Selection,
    /// No chosen change lies outside this range.
    pub extent: SeqRange,
    pub scope: ChoiceScope,
    pub cascades: CascadeGraph,
}

/// This says how much of its extent a choice claims to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChoiceScope {
    Period,
    Transaction,
    Listed,
}

impl ChosenChanges {
    pub fn new(source: Source, choice: UndoChoice) -> Result<Self> {
        let (scope, mut seqs, mut extent, tables) = match choice {
            UndoChoice::Between(range, tables) => (ChoiceScope::Period, SeqSet::of([range]), range, tables),
            UndoChoice::Transaction(range, tables) => (ChoiceScope::Transaction, SeqSet::of([range]), range, tables),
            UndoChoice::Changes(list) => {
                let seqs = SeqSet::of(list.into_iter().map(|seq| SeqRange::only(seq.max(Seq(0)))));
                let extent = require_stored(&source, &seqs)?;
                (ChoiceScope::Listed, seqs, extent, Selection::All)
            }
        };
        let cascades = CascadeGraph::during(&source, extent);
        if scope == ChoiceScope::Listed {
            seqs = cascades.complete(&source, seqs)?;
            extent = seqs.extent().unwrap_or(extent);
        }
        Ok(Self { source, seqs, tables, extent, scope, cascades })
    }

    pub fn changes(&self, direction: Direction) -> impl Iterator<Item = Result<Change<Vec<u8>>>> {
        let mut is_selected: FxHashMap<VersionId, bool> = FxHashMap::default();
        let scans = self.seqs.scans(direction).into_iter();
        scans.flat_map(move |scan| stored_changes(&self.source, scan, direction)).filter(move |change| {
            let Ok(change) = change else { return true };
            let by_name = || self.tables.has(&self.source.history.layout(change.version).version.name);
            self.seqs.contains(change.seq) && *is_selected.entry(change.version).or_insert_with(by_name)
        })
    }
}

/// Returns the extent of the seqs, which must all lie within the history.
fn require_stored(source: &Source, seqs: &SeqSet) -> Result<SeqRange> {
    const HINT: &str = "Take the seqs from mysql_cdc.changes or mysql_cdc.burst_changes(), for this source.";
    let Some(extent) = seqs.extent() else {
        return Err(Error::new(ErrorCode::BadArgument, "no change was chosen", "The array seqs is empty.", HINT));
    };
    let last = source.history.watermark()?.seq;
    if extent.after < Seq(0) || extent.last > last {
        let wrong = if extent.last > last { extent.last.to_string() } else { "below 1".into() };
        let message = format!("source \"{}\" has no change with a seq {wrong}", source.name());
        return Err(Error::new(ErrorCode::BadArgument, message, format!("Its last seq is {last}."), HINT));
    }
    if extent.after < source.horizon() {
        return Err(source.no_history_at(&extent.after.next().to_string()));
    }
    Ok(extent)
}
