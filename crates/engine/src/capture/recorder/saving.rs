//! What has changed in memory since the last commit, and is written with the watermark.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::change::Seq;
use model::layout::Layout;
use model::span::Span;
use model::version::{SchemaState, TableId, VersionId};

use super::Recorder;
use crate::history::{CaptureState, CatalogState, HistoryWriter, TableStatus};

const MAX_PROJECTIONS: usize = 10_000;

#[derive(Default)]
pub(super) struct Unsaved {
    pub catalog: Option<CatalogState>,
    pub incidents: u64,
    pub gap: Option<String>,
    versions: BTreeMap<VersionId, (Arc<Layout>, Seq)>,
    ended: Vec<(VersionId, Seq)>,
    pub spans: BTreeMap<(TableId, Seq), Span>,
    pub tables: BTreeSet<TableId>,
}

impl Unsaved {
    pub fn add_version(&mut self, new: Arc<Layout>, old: Option<&Layout>, at: Seq) {
        old.inspect(|old| self.end_version(old, at));
        self.tables.insert(new.version.table);
        self.versions.insert(new.version.id, (new, at));
    }

    pub fn end_version(&mut self, old: &Layout, at: Seq) {
        self.ended.push((old.version.id, at));
    }

    pub fn layout(&self, version: VersionId) -> Option<Arc<Layout>> {
        self.versions.get(&version).map(|(layout, _)| layout.clone())
    }
}

impl<S: HistoryWriter> Recorder<S> {
    /// Whether there is more to save than a later position and time.
    pub fn has_news(&self) -> bool {
        self.unsaved.incidents > 0 || !self.unsaved.tables.is_empty() || self.unsaved.catalog.is_some()
    }

    /// To be called just before each commit.
    pub fn save(&mut self) {
        let mut unsaved = std::mem::take(&mut self.unsaved);
        let tables = unsaved.tables.iter().map(|&table| self.status(table)).collect();
        for (layout, since) in unsaved.versions.values() {
            self.store.add_version(layout, *since);
        }
        self.store.save(&CaptureState {
            watermark: self.progress.watermark(),
            progress: &self.progress,
            catalog: unsaved.catalog.take(),
            skips: (unsaved.incidents > 0).then_some(&self.ledger),
            incidents: unsaved.incidents,
            gap: unsaved.gap.take(),
            ended: std::mem::take(&mut unsaved.ended),
            spans: std::mem::take(&mut unsaved.spans).into_values().collect(),
            tables,
        });
        for dropped in unsaved.tables.iter().filter(|&&table| self.tables.get(table).is_none()) {
            self.tracks.remove(dropped);
        }
        if self.projections.len() > MAX_PROJECTIONS {
            self.projections.clear();
        }
    }

    /// Why the table has no base, if waiting is not going to give it one.
    pub(super) fn obstacle(&self, layout: &Layout) -> Option<String> {
        let pace = &self.tracks.get(&layout.version.table)?.pace;
        let blocker = self.blocker(layout).filter(|parent| parent.version.schema_state != SchemaState::Unknown);
        match (&layout.version.schema_state, blocker) {
            (SchemaState::Unreadable(why), _) => Some(why.clone()),
            _ if !layout.version.definition.holds_logged_rows() => Some(format!(
                "the rows of a table of the engine {} are not its log's",
                layout.version.definition.engine
            )),
            _ if self.progress.unlogged.is_some() => self.progress.unlogged.clone(),
            _ if pace.is_hopeless() => pace.trouble(),
            (_, Some(parent)) => Some(format!("{} cascades into it and cannot be read", parent.version.name)),
            _ => (!self.settings.copies).then(|| "it is not copied, as the option snapshot is off".into()),
        }
    }

    fn status(&mut self, table: TableId) -> TableStatus {
        let layout = self.tables.get(table);
        let span = self.span(table).cloned();
        let job =
            self.copier.job.as_ref().filter(|job| job.layout.version.table == table && self.checks.running.is_none());
        let rows = span.as_ref().map_or(0, |span| span.copy.rows);
        let share = job.map(|job| (rows as f32 / job.estimated_rows.max(1) as f32).min(0.99));
        let seconds_left = job.filter(|job| rows > job.began.1).map(|job| {
            job.began.0.elapsed().as_secs_f32() * job.estimated_rows.saturating_sub(rows) as f32
                / (rows - job.began.1) as f32
        });
        let holds_rows = layout.as_ref().is_some_and(|layout| layout.version.definition.holds_logged_rows());
        let unwanted = !(self.settings.copies && holds_rows) && span.is_some();
        let obstacle = layout.as_ref().filter(|_| !unwanted).and_then(|layout| self.obstacle(layout));
        let (state, error) = match (&layout, &span) {
            (None, _) => ("dropped", None),
            (Some(layout), _) if !layout.version.captured => ("excluded", None),
            (_, Some(span)) if span.has_base() && holds_rows => ("ready", None),
            (_, Some(span)) if span.copy.diverged => {
                ("diverged", Some("verify found changes that were never logged".into()))
            }
            _ if obstacle.is_some() => ("error", obstacle),
            (_, Some(_)) if unwanted => ("changes_only", None),
            (_, Some(span)) => (if span.copy.heals { "healing" } else { "copying" }, self.track(table).pace.trouble()),
            (_, None) => ("schema_unknown", None),
        };
        let copied_percent = if state == "ready" { Some(100.0) } else { span.map(|_| 100.0 * share.unwrap_or(0.0)) };
        let track = self.track(table);
        TableStatus {
            table_id: table,
            changes: track.changes,
            last_change_at: track.last_change,
            state,
            copied_percent,
            seconds_left,
            error,
            rows: track.rows,
            added: track.added,
        }
    }
}
