//! New versions of tables, and asking the catalogue where the log does not tell.

use std::sync::Arc;

use model::change::Op;
use model::layout::Layout;
use model::listing::Listed;
use model::pattern::is_system_database;
use model::resume_point::ResumePoint;
use model::schema::{ColumnId, Definition, TableName};
use model::version::{KeySpace, SchemaState, TableId, Version, VersionId};

use super::{Decoder, DecoderHost};
use crate::capture::batch::{Contents, Step};
use crate::capture::survey::{CatalogSnapshot, Verdict, agrees};
use crate::capture::tables::acting_keys;

const SCHEMA_DIFFERS: &str = "its schema changed without a trace in the log";

/// A version that has no ids yet.
#[derive(Clone)]
pub(super) struct Draft {
    pub old: Option<Arc<Layout>>,
    pub name: TableName,
    pub schema_state: SchemaState,
    pub definition: Definition,
    /// An excluded column stays so under a new name, and in a copy of its table.
    pub omitted: Vec<ColumnId>,
}

impl Draft {
    pub fn new(name: TableName) -> Self {
        Self {
            old: None,
            name,
            schema_state: SchemaState::Unknown,
            definition: Definition::default(),
            omitted: Vec::new(),
        }
    }

    pub fn of(layout: &Arc<Layout>) -> Self {
        let Version { name, schema_state, definition, omitted, .. } = layout.version.clone();
        Self { old: Some(layout.clone()), name, schema_state, definition, omitted }
    }

    /// For a table that the log has and the catalogue lacks.
    pub fn invisible(self) -> Self {
        Self {
            schema_state: SchemaState::Unreadable("the MySQL user cannot see it; grant SELECT on it".into()),
            ..self
        }
    }
}

impl<O: DecoderHost> Decoder<O> {
    pub(super) fn follows(&self, name: &TableName) -> bool {
        self.filter.may_capture_in(&name.database)
            || !self.tables.children(name).is_empty()
            // Nobody could be asked about it later, when the patterns have changed.
            || !(O::HAS_CATALOGUE || is_system_database(&name.database))
    }

    pub(super) fn define(&mut self, draft: Draft, ddl: Option<Op>, mut contents: Contents) -> Arc<Layout> {
        let Draft { old, name, mut schema_state, definition, omitted } = draft;
        let old = old.as_ref().map(|layout| &layout.version);
        let omitted = definition
            .columns
            .iter()
            .filter(|column| omitted.contains(&column.id) || self.filter.excludes_column(&name, &column.name));
        let omitted: Vec<_> = omitted.map(|column| column.id).collect();
        if schema_state == SchemaState::Known && definition.key.iter().any(|id| omitted.contains(id)) {
            schema_state = SchemaState::Unreadable("exclude_columns names a column of its key".into());
        }
        let same_key = old.filter(|old| old.definition.key == definition.key);
        let shows_more = |old: &Version| {
            old.is_recorded() && old.omitted.iter().any(|id| !omitted.contains(id) && definition.column(*id).is_some())
        };
        if matches!(contents, Contents::Kept | Contents::Doubtful(_)) && old.is_some_and(shows_more) {
            contents = Contents::Changed("a column is no longer excluded".into());
        }
        if schema_state == SchemaState::Known && definition.granted.is_some() && !self.filter.excludes_columns_of(&name)
        {
            let why = "the MySQL user may read only some of its columns; name the others in exclude_columns";
            schema_state = SchemaState::Unreadable(why.into());
        }
        let captured = schema_state != SchemaState::Sequence && !name.is_unlisted() && self.filter.captures(&name);
        let catalog = self.catalog_mut();
        let next = |counter: &mut u32| {
            *counter += 1;
            *counter
        };
        let kept_keyspace = same_key.filter(|_| contents != Contents::Empty).map(|old| old.keyspace);
        let version = Version {
            id: VersionId(next(&mut catalog.versions)),
            table: old.map_or_else(|| TableId(next(&mut catalog.tables)), |old| old.table),
            keyspace: kept_keyspace.unwrap_or_else(|| KeySpace(next(&mut catalog.keyspaces))),
            name,
            captured,
            schema_state,
            definition,
            omitted,
        };
        match version.schema_state {
            SchemaState::Unknown => self.unknown.insert(version.table),
            _ => self.unknown.remove(&version.table),
        };
        let layout = Arc::new(Layout::new(version));
        self.tables.insert(layout.clone());
        self.change_schema(Step::Define { layout: layout.clone(), ddl, contents }, ddl.is_some());
        layout
    }

    pub(super) fn remove(&mut self, layout: &Layout, ddl: bool) {
        let table = layout.version.table;
        self.tables.remove(table);
        self.unknown.remove(&table);
        self.change_schema(Step::Drop { table, ddl }, ddl);
    }

    fn change_schema(&mut self, step: Step, by_statement: bool) {
        if by_statement {
            self.push_statement(true);
        }
        self.maps.schema_changes += 1;
        self.push(step);
    }

    /// A survey that still lies ahead of the stream, and that looked for the table.
    fn survey(&mut self, name: Option<&TableName>, at: &ResumePoint) -> Result<&CatalogSnapshot, O::Error> {
        let looked = |survey: &CatalogSnapshot, name: &TableName| {
            !O::HAS_CATALOGUE || self.filter.may_capture_in(&name.database) || survey.also.contains(name)
        };
        let usable =
            |survey: &CatalogSnapshot| at.position <= *survey.end() && name.is_none_or(|name| looked(survey, name));
        let survey = match self.survey.take().filter(usable) {
            Some(survey) => survey,
            None => {
                let names =
                    self.tables.all().into_iter().map(|layout| layout.version.name.clone()).chain(name.cloned());
                let also: Vec<_> = names.filter(|name| !self.filter.may_capture_in(&name.database)).collect();
                self.outside.survey(at, &also)?
            }
        };
        Ok(self.survey.insert(survey))
    }

    /// The draft as the catalogue has it, or the draft as an error if there is no such table.
    pub(super) fn look_up(&mut self, mut draft: Draft, at: &ResumePoint) -> Result<Result<Draft, Draft>, O::Error> {
        draft.schema_state = match self.survey(Some(&draft.name), at)?.verdict(&draft.name, &at.position) {
            Verdict::Absent => return Ok(Err(draft)),
            Verdict::NotYet => SchemaState::Unknown,
            Verdict::Is(listed) => match *listed {
                Listed::Sequence => SchemaState::Sequence,
                Listed::Unreadable(why) => SchemaState::Unreadable(why),
                Listed::Table(listed) => {
                    if !agrees(&draft.definition, &listed) || draft.definition.engine != listed.engine {
                        draft.definition = listed.with_ids_of(&draft.definition);
                    }
                    SchemaState::Known
                }
            },
        };
        Ok(Ok(draft))
    }

    /// MariaDB logs the rename of a temporary table just like that of the real table which it hides.
    pub(super) fn never_happened(
        &mut self,
        renames: &[(TableName, TableName)],
        at: &ResumePoint,
    ) -> Result<bool, O::Error> {
        for (from, to) in renames {
            if self.tables.named(from).is_none()
                || !matches!(self.survey(Some(from), at)?.verdict(from, &at.position), Verdict::Is(_))
            {
                return Ok(false);
            }
            if !matches!(self.survey(Some(to), at)?.verdict(to, &at.position), Verdict::Absent) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Starts to follow a table that the log shows to exist.
    pub(super) fn meet(&mut self, name: TableName, at: &ResumePoint) -> Result<Arc<Layout>, O::Error> {
        let draft = self.look_up(Draft::new(name), at)?.unwrap_or_else(Draft::invisible);
        let layout = self.define(draft, None, Contents::Changed("it appeared without a trace in the log".into()));
        self.meet_parents(&layout, at)?;
        Ok(layout)
    }

    pub(super) fn meet_parents(&mut self, layout: &Layout, at: &ResumePoint) -> Result<(), O::Error> {
        for key in acting_keys(layout) {
            if !self.filter.may_capture_in(&key.parent.database) && self.tables.named(&key.parent).is_none() {
                self.refresh(key.parent.clone(), None, at)?;
            }
        }
        Ok(())
    }

    /// Takes the catalogue's word for a table. `cause` says why its rows may have changed.
    pub(super) fn refresh(&mut self, name: TableName, cause: Option<&str>, at: &ResumePoint) -> Result<(), O::Error> {
        let old = self.tables.named(&name);
        if old.is_none() && !self.follows(&name) {
            return Ok(());
        }
        match self.look_up(old.as_ref().map_or_else(|| Draft::new(name), Draft::of), at)? {
            Ok(draft) => {
                let layout =
                    self.define(draft, None, cause.map_or(Contents::Kept, |cause| Contents::Changed(cause.into())));
                self.meet_parents(&layout, at)
            }
            Err(_) => {
                old.inspect(|old| self.remove(old, false));
                Ok(())
            }
        }
    }

    /// Adopts the catalogue's definition if it is not the tracked one.
    pub(super) fn recheck(&mut self, layout: &Arc<Layout>, at: &ResumePoint) -> Result<(), O::Error> {
        match self.look_up(Draft::of(layout), at)? {
            Ok(draft)
                if draft.schema_state == SchemaState::Known
                    && agrees(&layout.version.definition, &draft.definition) => {}
            found => {
                let layout =
                    self.define(found.unwrap_or_else(Draft::invisible), None, Contents::Changed(SCHEMA_DIFFERS.into()));
                self.meet_parents(&layout, at)?;
            }
        }
        Ok(())
    }

    /// After a change of the option `exclude_columns`, only the names that columns have now count.
    pub(super) fn reconsider_columns(&mut self) {
        for layout in self.tables.all() {
            let Version { name, definition, omitted, .. } = &layout.version;
            let excluded = definition.columns.iter().filter(|column| self.filter.excludes_column(name, &column.name));
            if !excluded.map(|column| &column.id).eq(omitted) {
                self.define(Draft { omitted: Vec::new(), ..Draft::of(&layout) }, None, Contents::Kept);
            }
        }
    }

    /// Finds the tables that the patterns now include. With a `cause`, what is tracked is not trusted either.
    pub(super) fn relist(&mut self, at: &ResumePoint, cause: Option<&str>) -> Result<(), O::Error> {
        self.maps.schema_changes += 1;
        let survey = self.survey(None, at)?;
        let (mut names, lower_case_names) = (survey.names(), survey.lower_case_names);
        self.catalog.partly_visible = Some(survey.partly_visible.clone());
        if lower_case_names {
            self.filter.fold_case();
        }
        self.catalog_mut().lower_case_names = lower_case_names;
        if cause.is_some() {
            self.catalog.databases.clear();
        }
        for layout in self.tables.all() {
            let version = &layout.version;
            names.remove(&version.name);
            if cause.is_some() || version.schema_state != SchemaState::Known {
                self.refresh(version.name.clone(), cause, at)?;
            } else if version.definition.granted.is_some() {
                self.recheck(&layout, at)?;
            } else if version.captured != self.filter.captures(&version.name) {
                self.define(Draft::of(&layout), None, Contents::Kept);
            }
        }
        for name in names {
            if self.tables.named(&name).is_none() {
                self.refresh(name, cause, at)?;
            }
        }
        Ok(())
    }

    /// After each transaction: adopts what the survey can tell by now.
    pub(super) fn settle(&mut self, at: &ResumePoint) -> Result<(), O::Error> {
        let passed = self.survey.as_ref().is_none_or(|survey| at.position >= *survey.end());
        if passed || self.maps.schema_changes != self.settled {
            for layout in Vec::from_iter(self.unknown.iter().filter_map(|&table| self.tables.get(table))) {
                let name = &layout.version.name;
                if !matches!(self.survey(Some(name), at)?.verdict(name, &at.position), Verdict::NotYet) {
                    self.refresh(name.clone(), None, at)?;
                }
            }
            if let Some(survey) = &self.survey {
                for name in survey.database_names() {
                    if let Some(encoding) =
                        survey.database(name, &at.position).filter(|_| !self.catalog.databases.contains_key(name))
                    {
                        self.catalog.databases.insert(name.clone(), encoding.clone());
                        if survey.partly_visible.contains(name) {
                            self.catalog.partly_visible.get_or_insert_default().insert(name.clone());
                        }
                        self.catalog_changed = true;
                    }
                }
            }
            self.settled = self.maps.schema_changes;
        }
        self.survey.take_if(|survey| at.position >= *survey.end());
        Ok(())
    }
}
