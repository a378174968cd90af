//! Knows each table's schema as it was at the stream's position.
//!
//! # The schema comes from the log's own time
//!
//! A rows event does not name its columns, so it can be read only with the definition that its table had when the event
//! was written. The server's catalogue has today's definition, and the stream may be hours behind. So the tracker reads
//! the catalogue once, and from then on the log's own DDL is applied to what it holds.
//!
//! Sometimes the log does not tell: at the first start, after a gap, or after DDL that was not understood. The tracker
//! then takes a [`CatalogSnapshot`], which is a listing of the catalogue together with a scan of the log, from the
//! stream's position up to the listing, for DDL. A listed definition counts only from its table's last DDL on:
//!
//! ```text
//!            stream                 ALTER TABLE b              listing
//! log    ──────●──────────────────────────●──────────────────────●────▶
//! table a      ├─ Known: no DDL lies between here and the listing ────▶
//! table b      ├─ Unknown: rows skipped ──┼─ Known, as listed ────────▶
//! ```
//!
//! The listing shows `b` as the `ALTER` left it. If the `ALTER` lost nothing, the snapshot reads it backwards, and a dump
//! may tell the definition too. Otherwise nothing sure is known of the rows before. Then `b` is `Unknown`, and its rows
//! are skipped and counted, never guessed at. After each transaction the tracker looks whether the stream has passed
//! the DDL that hides an unknown table, and if so adopts its definition. DDL that ran while the catalogue was being
//! read may or may not be in the listing, so its table waits for the next snapshot. A snapshot is dropped once the
//! stream reaches it, because its scan says nothing of later DDL.
//!
//! DDL that was kept out of the log escapes all this. Therefore each table map is checked against the tracked
//! definition, and a mismatch has the table [rechecked](SchemaTracker::recheck).
//!
//! A table's [details](model::details) come with its definition. Where they are lacking or in doubt, as after an update
//! from 0.1.0, they are taken from the next snapshot, once the stream has passed the last DDL that changed them.
//!
//! Every change to a table makes a new version, and a `Define` or `Drop` step that tells the recorder of it.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use model::change::Op;
use model::layout::Layout;
use model::listing::{Listed, Listing, PackedListed};
use model::pattern::{Filter, PatternLists, is_system_database};
use model::position::Position;
use model::schema::{Definition, Encoding, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::batch_builder::BatchBuilder;
use super::decode_context::DecodeContext;
use super::draft::{CatalogLookup, VersionDraft};
use super::host::DecoderHost;
use crate::capture::batch::{ContentsAfterDdl, Step};
use crate::capture::catalog_snapshot::{CatalogSnapshot, SnapshotAnswer, definitions_agree};
use crate::capture::tables::{Tables, acting_keys};
use crate::history::CatalogState;

pub(super) struct SchemaTracker {
    filter: Filter,
    has_catalog: bool,
    tables: Tables,
    /// The tables whose state is `Unknown`.
    unknown: BTreeSet<TableId>,
    /// The tables whose details the snapshot is to complete.
    incomplete: BTreeSet<TableId>,
    catalog: CatalogState,
    /// Whether `catalog` has changed since the last checkpoint.
    catalog_changed: bool,
    snapshot: Option<CatalogSnapshot>,
    generation: u64,
    /// The generation at which the unknown tables were last looked at.
    resolved_generation: Option<u64>,
}

impl SchemaTracker {
    pub fn new(mut filter: Filter, has_catalog: bool, catalog: CatalogState, tables: &[Arc<Layout>]) -> Self {
        if catalog.lower_case_names {
            filter.fold_case();
        }
        let unknown = tables.iter().filter(|layout| layout.version.schema_state == SchemaState::Unknown);
        Self {
            filter,
            has_catalog,
            tables: Tables::new(tables),
            unknown: unknown.map(|layout| layout.version.table).collect(),
            incomplete: BTreeSet::new(),
            catalog,
            catalog_changed: false,
            snapshot: None,
            generation: 0,
            resolved_generation: None,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    pub fn lower_case_names(&self) -> bool {
        self.catalog.lower_case_names
    }

    /// The generation grows with each change of schema. What was derived from the schema holds while it stays the same.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn has_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn has_unknown_tables(&self) -> bool {
        !self.unknown.is_empty()
    }

    pub fn knows_any_table(&self) -> bool {
        self.tables.iter().any(|layout| layout.version.schema_state == SchemaState::Known)
    }

    pub fn is_tracked(&self, name: &TableName) -> bool {
        self.tables.named(name).is_some()
    }

    /// Returns the table if it is tracked and its definition is known.
    pub fn known_table(&self, name: &TableName) -> Option<Arc<Layout>> {
        self.tables.named(name).filter(|layout| layout.version.schema_state == SchemaState::Known)
    }

    /// Whether a table of this name is to be tracked, even if it is not captured.
    pub fn follows(&self, name: &TableName) -> bool {
        if self.filter.may_capture_in(&name.database) || !self.tables.children(name).is_empty() {
            return true;
        }
        // Without a catalogue, nobody could be asked about the table later, when the patterns have changed.
        !self.has_catalog && !is_system_database(&name.database)
    }

    /// Whether a change of this table can cascade into a captured one.
    pub fn cascades_into_captured(&self, name: &TableName) -> bool {
        self.tables.descendants(name).iter().any(|child| child.version.captured)
    }

    /// Returns the database's default character set and collation, if the database is known.
    pub fn database(&self, name: &str) -> Option<&Encoding> {
        self.catalog.databases.get(name)
    }

    /// Whether the database is known, and can have no table that the MySQL user does not see.
    pub fn sees_whole_database(&self, name: &str) -> bool {
        let is_partly_visible = self.catalog.partly_visible.as_ref().is_some_and(|names| names.contains(name));
        self.database(name).is_some() && !is_partly_visible
    }

    /// Returns the tracked schema as a listing at `at`. A database with a table that is not known is left out.
    pub fn listing(&self, at: &Position) -> Listing {
        let mut listing = Listing::empty(at.clone(), at.clone(), self.catalog.lower_case_names);
        listing.databases.clone_from(&self.catalog.databases);
        for layout in self.tables.all() {
            let version = &layout.version;
            let listed = match version.schema_state {
                SchemaState::Known => Listed::Table(version.definition.clone()),
                SchemaState::Sequence => Listed::Sequence,
                SchemaState::Unknown | SchemaState::Unreadable(_) => {
                    listing.databases.remove(&version.name.database);
                    continue;
                }
            };
            listing.tables.push((version.name.clone(), PackedListed::new(&listed)));
        }
        listing
    }
}

/// These methods change the tracked schema as they are told.
impl SchemaTracker {
    /// Makes the draft its table's current version. `ddl` is the kind of statement that did so, if one did.
    pub fn define(
        &mut self,
        batch: &mut BatchBuilder,
        mut draft: VersionDraft,
        ddl: Option<Op>,
        mut contents: ContentsAfterDdl,
    ) -> Arc<Layout> {
        draft.exclude_columns(&self.filter);
        if let Some(details) = &mut draft.definition.details {
            let database = &draft.name.database;
            let encoding = self.database(database).or_else(|| self.snapshot.as_ref()?.database(database));
            details.database_encoding = encoding.cloned().or(details.database_encoding.take());
        }
        if matches!(contents, ContentsAfterDdl::Kept | ContentsAfterDdl::Doubtful(_)) && draft.reveals_column() {
            contents = ContentsAfterDdl::Changed("a column is no longer excluded".into());
        }
        let version = self.assign_ids(draft, &contents);
        if version.schema_state == SchemaState::Unknown {
            self.unknown.insert(version.table);
        } else {
            self.unknown.remove(&version.table);
        }
        if self.snapshot.is_some() && self.lacks_details(&version) {
            self.incomplete.insert(version.table);
        }
        let layout = Arc::new(Layout::new(version));
        self.tables.insert(layout.clone());
        self.publish(batch, Step::Define { layout: layout.clone(), ddl, contents }, ddl.is_some());
        layout
    }

    /// Stops tracking a table. `by_ddl` says whether a statement dropped it.
    pub fn remove(&mut self, batch: &mut BatchBuilder, table: TableId, by_ddl: bool) {
        self.tables.remove(table);
        self.unknown.remove(&table);
        self.publish(batch, Step::Drop { table, ddl: by_ddl }, by_ddl);
    }

    /// Sets a database's defaults. With `None`, the database is no longer known.
    pub fn set_database(&mut self, name: String, encoding: Option<Encoding>) {
        let databases = &mut self.catalog_mut().databases;
        match encoding {
            Some(encoding) => databases.insert(name, encoding),
            None => databases.remove(&name),
        };
    }

    /// Makes all that was derived from the schema stale.
    pub fn advance_generation(&mut self) {
        self.generation += 1;
    }

    pub fn forget_snapshot(&mut self) {
        self.snapshot = None;
    }

    /// Returns the state for a checkpoint to store, if it has changed since the last call.
    pub fn take_changed_catalog(&mut self) -> Option<CatalogState> {
        mem::take(&mut self.catalog_changed).then(|| self.catalog.clone())
    }

    /// Whether the catalogue could tell more of how the table was declared.
    fn lacks_details(&self, version: &Version) -> bool {
        let definition = &version.definition;
        self.has_catalog && version.is_recorded() && definition.granted.is_none() && definition.lacks_details()
    }

    fn catalog_mut(&mut self) -> &mut CatalogState {
        self.catalog_changed = true;
        &mut self.catalog
    }

    /// A table keeps its id for life. It keeps its key space until it is emptied, or its key changes.
    fn assign_ids(&mut self, draft: VersionDraft, contents: &ContentsAfterDdl) -> Version {
        let VersionDraft { previous, name, schema_state, definition, omitted } = draft;
        let previous = previous.as_ref().map(|layout| &layout.version);
        let captured = schema_state != SchemaState::Sequence && !name.is_unlisted() && self.filter.captures(&name);
        let catalog = self.catalog_mut();
        let id = VersionId(next_id(&mut catalog.versions));
        let table = match previous {
            Some(previous) => previous.table,
            None => TableId(next_id(&mut catalog.tables)),
        };
        let keyspace = match previous {
            Some(previous) if previous.definition.key == definition.key && *contents != ContentsAfterDdl::Empty => {
                previous.keyspace
            }
            _ => KeySpace(next_id(&mut catalog.keyspaces)),
        };
        Version { id, table, name, keyspace, captured, schema_state, definition, omitted }
    }

    /// Tells the recorder of a change, after the text of the DDL that made it.
    fn publish(&mut self, batch: &mut BatchBuilder, step: Step, by_ddl: bool) {
        if by_ddl {
            batch.push_statement(true);
        }
        self.advance_generation();
        batch.push(step);
    }
}

/// These methods ask the catalogue, where the log does not tell.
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
                let layout = self.define(cx.batch, draft, None, contents);
                self.track_parents(cx, &layout)?;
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
        let layout = self.define(cx.batch, draft, None, contents);
        self.track_parents(cx, &layout)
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

fn next_id(counter: &mut u32) -> u32 {
    *counter += 1;
    *counter
}
