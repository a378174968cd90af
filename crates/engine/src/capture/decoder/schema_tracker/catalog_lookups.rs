//! Asks the server's catalogue for a table's schema, where the log does not tell it.

use std::mem;
use std::sync::Arc;

use model::layout::Layout;
use model::listing::Listed;
use model::pattern::PatternLists;
use model::position::Position;
use model::schema::{Definition, TableName};
use model::version::{SchemaState, Version};

use super::SchemaTracker;
use crate::capture::batch::ContentsAfterDdl;
use crate::capture::catalog_snapshot::{CatalogSnapshot, SnapshotAnswer, definitions_agree};
use crate::capture::decoder::batch_builder::BatchBuilder;
use crate::capture::decoder::decode_context::DecodeContext;
use crate::capture::decoder::draft::{CatalogLookup, VersionDraft};
use crate::capture::decoder::host::DecoderHost;
use crate::capture::tables::acting_keys;

impl SchemaTracker {
    /// Brings the tables into line with the patterns. After a gap nothing about them is trusted.
    pub fn start<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        patterns: String,
        after_gap: bool,
    ) -> Result<(), H::Error> {
        let old_patterns = self.catalog.patterns.as_deref();
        let is_unreadable = |layout: &Arc<Layout>| matches!(layout.version.schema_state, SchemaState::Unreadable(_));
        let needs_listing = after_gap
            || self.catalog.partly_visible.is_none()
            || old_patterns != Some(patterns.as_str())
            || self.tables.iter().any(|layout| is_unreadable(layout) || self.lacks_details(&layout.version));
        if !needs_listing {
            return Ok(());
        }
        if old_patterns
            .is_some_and(|old| PatternLists::read(old).exclude_columns != PatternLists::read(&patterns).exclude_columns)
        {
            self.reconsider_excluded_columns(cx.batch);
        }
        self.relist(cx, after_gap.then_some("changes are missing from the binlog"))?;
        self.catalog_mut().patterns = Some(patterns);
        Ok(())
    }

    /// After a change of the option `exclude_columns`, only the names that columns have now count.
    fn reconsider_excluded_columns(&mut self, batch: &mut BatchBuilder) {
        for layout in self.tables.all() {
            let Version { name, definition, omitted, .. } = &layout.version;
            let excluded = definition.columns.iter().filter(|column| self.filter.excludes_column(name, &column.name));
            if !excluded.map(|column| &column.id).eq(omitted) {
                let draft = VersionDraft { omitted: Vec::new(), ..VersionDraft::after(&layout) };
                self.define(batch, draft, None, ContentsAfterDdl::Kept);
            }
        }
    }

    /// Finds the tables that the patterns now include. With a `cause`, what is tracked is not trusted either.
    pub fn relist<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        cause: Option<&str>,
    ) -> Result<(), H::Error> {
        self.advance_generation();
        let snapshot = self.snapshot(cx, None)?;
        let mut new_names = snapshot.table_names();
        let lower_case_names = snapshot.lower_case_names();
        let partly_visible = snapshot.partly_visible().clone();

        if lower_case_names {
            self.filter.fold_case();
        }
        let catalog = self.catalog_mut();
        catalog.lower_case_names = lower_case_names;
        catalog.partly_visible = Some(partly_visible);
        if cause.is_some() {
            catalog.databases.clear();
        }

        for layout in self.tables.all() {
            let version = &layout.version;
            new_names.remove(&version.name);
            if self.has_catalog && version.is_recorded() {
                self.incomplete.insert(version.table);
            }
            if cause.is_some() || version.schema_state != SchemaState::Known {
                self.refresh(cx, version.name.clone(), cause)?;
            } else if version.definition.granted.is_some() {
                self.recheck(cx, &layout)?;
            }
            // A version that was made just now follows the patterns already.
            let is_current = self.tables.get(version.table).is_some_and(|now| now.version.id == version.id);
            if is_current && version.captured != self.filter.captures(&version.name) {
                self.define(cx.batch, VersionDraft::after(&layout), None, ContentsAfterDdl::Kept);
            }
        }
        for name in new_names {
            if !self.is_tracked(&name) {
                self.refresh(cx, name, cause)?;
            }
        }
        Ok(())
    }

    /// Starts to track a table that the log shows to exist.
    pub fn discover<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        name: TableName,
    ) -> Result<Arc<Layout>, H::Error> {
        let draft = self.look_up(cx, VersionDraft::new(name))?.or_invisible();
        let contents = ContentsAfterDdl::Changed("the table appeared without a CREATE TABLE in the binlog".into());
        self.adopt(cx, draft, contents)
    }

    /// Makes a draft that was looked up its table's current version, and tracks the parents that it names.
    pub fn adopt<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        draft: VersionDraft,
        contents: ContentsAfterDdl,
    ) -> Result<Arc<Layout>, H::Error> {
        let layout = self.define(cx.batch, draft, None, contents);
        self.track_parents(cx, &layout)?;
        Ok(layout)
    }

    /// Starts to track the tables outside the source's databases that can cascade into this one.
    pub fn track_parents<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        child: &Layout,
    ) -> Result<(), H::Error> {
        for key in acting_keys(child) {
            if !self.filter.may_capture_in(&key.parent.database) && !self.is_tracked(&key.parent) {
                self.refresh(cx, key.parent.clone(), None)?;
            }
        }
        Ok(())
    }

    /// Takes the catalogue's word for a table. `cause` says why its rows may have changed.
    pub fn refresh<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        name: TableName,
        cause: Option<&str>,
    ) -> Result<(), H::Error> {
        let draft = match self.tables.named(&name) {
            Some(layout) => VersionDraft::after(&layout),
            None if self.follows(&name) => VersionDraft::new(name),
            None => return Ok(()),
        };
        match self.look_up(cx, draft)? {
            CatalogLookup::Found(draft) => {
                let contents = cause.map_or(ContentsAfterDdl::Kept, |cause| ContentsAfterDdl::Changed(cause.into()));
                self.adopt(cx, draft, contents)?;
            }
            CatalogLookup::Absent(draft) => {
                if let Some(previous) = draft.previous {
                    self.remove(cx.batch, previous.version.table, false);
                }
            }
        }
        Ok(())
    }

    /// Stops trusting the schema and the rows of those of the tables that are tracked.
    pub fn distrust<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        names: impl IntoIterator<Item = TableName>,
        cause: &str,
    ) -> Result<(), H::Error> {
        for name in names {
            if self.is_tracked(&name) {
                self.refresh(cx, name, Some(cause))?;
            }
        }
        Ok(())
    }

    /// Adopts the catalogue's definition if it is not the tracked one.
    pub fn recheck<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        layout: &Arc<Layout>,
    ) -> Result<(), H::Error> {
        let draft = self.look_up(cx, VersionDraft::after(layout))?.or_invisible();
        if draft.schema_state == SchemaState::Known && definitions_agree(&layout.version.definition, &draft.definition)
        {
            return Ok(());
        }
        let contents = ContentsAfterDdl::Changed("the table's schema changed without any DDL in the binlog".into());
        self.adopt(cx, draft, contents)?;
        Ok(())
    }

    /// Adopts what the snapshot can tell by now. The decoder calls this at the end of each transaction.
    pub fn resolve_unknown<H: DecoderHost>(&mut self, cx: &mut DecodeContext<'_, H>) -> Result<(), H::Error> {
        let at = &cx.at.position;
        let is_reached = |snapshot: &CatalogSnapshot| at >= snapshot.end();
        // While the stream is short of the snapshot, only DDL can change what the snapshot answers.
        if self.snapshot.as_ref().is_none_or(is_reached) || self.resolved_generation != Some(self.generation) {
            self.resolve_unknown_tables(cx)?;
            self.adopt_listed_databases(at);
            self.complete_details(cx.batch, at);
            self.resolved_generation = Some(self.generation);
        }
        if self.snapshot.as_ref().is_some_and(is_reached) {
            self.snapshot = None;
        }
        Ok(())
    }

    fn resolve_unknown_tables<H: DecoderHost>(&mut self, cx: &mut DecodeContext<'_, H>) -> Result<(), H::Error> {
        let unknown: Vec<_> = self.unknown.iter().filter_map(|&table| self.tables.get(table)).collect();
        for layout in unknown {
            let name = &layout.version.name;
            if !matches!(self.ask(cx, name)?, SnapshotAnswer::NotYet) {
                self.refresh(cx, name.clone(), None)?;
            }
        }
        Ok(())
    }

    /// Adopts the listed details of the tables that lack some, as far as they hold by now.
    fn complete_details(&mut self, batch: &mut BatchBuilder, at: &Position) {
        for table in mem::take(&mut self.incomplete) {
            let Some(snapshot) = &self.snapshot else { return };
            let Some(layout) = self.tables.get(table) else { continue };
            let Version { name, definition: tracked, .. } = &layout.version;
            if !tracked.lacks_details() && !has_unseen_triggers(tracked) {
                continue;
            }
            let is_due = snapshot.has_details_at(name, at);
            let answer = if is_due { snapshot.table_at(name, at) } else { SnapshotAnswer::NotYet };
            match answer {
                SnapshotAnswer::NotYet => {
                    self.incomplete.insert(table);
                }
                SnapshotAnswer::Present(listed) => {
                    if let Listed::Table(listed) = *listed
                        && definitions_agree(tracked, &listed)
                        && tells_more(&listed, tracked)
                    {
                        let definition = listed.with_knowledge_of(tracked);
                        let draft = VersionDraft { definition, ..VersionDraft::after(&layout) };
                        self.define(batch, draft, None, ContentsAfterDdl::Kept);
                    }
                }
                SnapshotAnswer::Absent => {}
            }
        }
    }

    fn adopt_listed_databases(&mut self, at: &Position) {
        let Some(snapshot) = &self.snapshot else { return };
        for (name, encoding) in snapshot.databases_at(at) {
            if self.catalog.databases.contains_key(name) {
                continue;
            }
            self.catalog.databases.insert(name.clone(), encoding.clone());
            if snapshot.partly_visible().contains(name) {
                self.catalog.partly_visible.get_or_insert_default().insert(name.clone());
            }
            self.catalog_changed = true;
        }
    }

    /// Completes a draft from the catalogue. Where its definition agrees with the catalogue's, it loses nothing.
    pub fn look_up<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        mut draft: VersionDraft,
    ) -> Result<CatalogLookup, H::Error> {
        draft.schema_state = match self.ask(cx, &draft.name)? {
            SnapshotAnswer::Absent => return Ok(CatalogLookup::Absent(draft)),
            SnapshotAnswer::NotYet => SchemaState::Unknown,
            SnapshotAnswer::Present(listed) => match *listed {
                Listed::Sequence => SchemaState::Sequence,
                Listed::Unreadable(why) => SchemaState::Unreadable(why),
                Listed::Table(listed) => {
                    let tracked = &draft.definition;
                    draft.definition = if definitions_agree(tracked, &listed) && tracked.engine == listed.engine {
                        listed.with_knowledge_of(tracked)
                    } else {
                        listed.with_ids_of(tracked)
                    };
                    SchemaState::Known
                }
            },
        };
        Ok(CatalogLookup::Found(draft))
    }

    /// Returns what the catalogue can tell of the table at the stream's position.
    pub fn ask<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        name: &TableName,
    ) -> Result<SnapshotAnswer, H::Error> {
        let snapshot = self.snapshot(cx, Some(name))?;
        Ok(snapshot.table_at(name, &cx.at.position))
    }

    /// Returns a snapshot that the stream has not passed, and that looked for the table. It takes a new one if need be.
    fn snapshot<H: DecoderHost>(
        &mut self,
        cx: &mut DecodeContext<'_, H>,
        wanted: Option<&TableName>,
    ) -> Result<&CatalogSnapshot, H::Error> {
        let usable = self.snapshot.take().filter(|snapshot| {
            cx.at.position <= *snapshot.end() && wanted.is_none_or(|name| self.is_covered(snapshot, name))
        });
        let snapshot = match usable {
            Some(snapshot) => snapshot,
            None => cx.host.snapshot_catalog(cx.at, &self.names_outside_databases(wanted))?,
        };
        Ok(self.snapshot.insert(snapshot))
    }

    /// Whether a new snapshot would look no harder for the table than this one did.
    fn is_covered(&self, snapshot: &CatalogSnapshot, name: &TableName) -> bool {
        !self.has_catalog || self.filter.may_capture_in(&name.database) || snapshot.looked_for(name)
    }

    /// Returns those of the tracked tables and `wanted` that a listing of the source's databases would not include.
    fn names_outside_databases(&self, wanted: Option<&TableName>) -> Vec<TableName> {
        let tracked = self.tables.all();
        let names = tracked.iter().map(|layout| &layout.version.name).chain(wanted);
        names.filter(|name| !self.filter.may_capture_in(&name.database)).cloned().collect()
    }
}

fn has_unseen_triggers(definition: &Definition) -> bool {
    definition.details.as_ref().is_none_or(|details| details.has_unseen_triggers)
}

/// Whether the listed details are better than the tracked ones.
fn tells_more(listed: &Definition, tracked: &Definition) -> bool {
    (tracked.details.is_none() && listed.details.is_some())
        || (tracked.lacks_details() && !listed.lacks_details())
        || (has_unseen_triggers(tracked) && !has_unseen_triggers(listed))
}
