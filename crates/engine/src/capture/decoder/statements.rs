//! What each logged statement does to the tables.

use std::sync::Arc;

use binlog::events::Query;
use ddl::{Alteration, Context, RowEffect, Statement, TableBody};
use model::change::Op;
use model::charset::Charset;
use model::layout::Layout;
use model::ledger::{Skip, SkipReason};
use model::resume_point::ResumePoint;
use model::schema::{Column, Definition, Encoding, ForeignKey, TableName};
use model::server::Server;
use model::version::SchemaState;

use super::schema::Draft;
use super::{Decoder, DecoderHost, offline};
use crate::capture::batch::{Contents, Step};

const NOT_FOLLOWED: &str = "DDL was not understood";
const MAYBE_TEMPORARY: &str = "DDL may have meant a temporary table of the same name";

/// `None` if the statement's character set is not known.
pub fn context<'a>(query: &Query<'a>, server: Server, lower_case_names: bool) -> Option<Context<'a>> {
    Some(Context {
        server,
        database: query.database,
        sql_mode: query.sql_mode,
        charset: query.charset()?,
        server_charset: query.server_collation.and_then(Charset::of_collation_id),
        explicit_defaults_for_timestamp: query.explicit_defaults_for_timestamp,
        lower_case_names,
        used_temporary_table: query.thread_specific,
        uses_shifting_zone: query.time_zone.is_some_and(|zone| !is_fixed_zone(zone)),
    })
}

/// Whether the time zone never sets its clocks back.
fn is_fixed_zone(name: &[u8]) -> bool {
    let is_utc = [&b"UTC"[..], b"Etc/UTC"].iter().any(|utc| name.eq_ignore_ascii_case(utc));
    is_utc || name.starts_with(b"+") || name.starts_with(b"-")
}

pub(in crate::capture) fn parse(query: &Query<'_>, context: Option<&Context<'_>>) -> Statement {
    context.map_or(Statement::Unknown { verb: String::new() }, |context| ddl::parse(query.text, context))
}

fn contents_after(effect: RowEffect) -> Contents {
    match effect {
        RowEffect::Kept => Contents::Kept,
        RowEffect::Doubtful(cause) => Contents::Doubtful(cause.into()),
        RowEffect::Rewritten(cause) => Contents::Changed(cause.into()),
    }
}

/// Whether a setting that is not logged gave a new table another engine than its statement implies, or a column another
/// character set. `present` may also be the outcome of later DDL, or another table of the same name.
fn differs_by_a_setting(created: &Definition, present: &Definition) -> bool {
    let has_other_charset = |column: &Column| {
        let namesake = present.column_named(&column.name).and_then(|namesake| namesake.kind.charset());
        column
            .kind
            .charset()
            .zip(namesake)
            .is_some_and(|(own, other)| (own.name(), other.name()) == ("utf8mb3", "utf8mb4"))
    };
    created.engine != present.engine || created.columns.iter().any(has_other_charset)
}

impl<O: DecoderHost> Decoder<O> {
    pub(super) fn query(&mut self, query: &Query<'_>, server: Server, at: &ResumePoint) -> Result<(), O::Error> {
        let mut context = context(query, server, self.catalog.lower_case_names);
        if let Some(context) = context.as_mut().filter(|_| query.time_zone == Some(b"SYSTEM")) {
            context.uses_shifting_zone = !self.outside.system_keeps_utc()?;
        }
        let mut statement = parse(query, context.as_ref());
        if !matches!(statement, Statement::Dml { .. }) {
            self.inspections.retain(|_, inspection| at.position <= inspection.asked_at);
        }
        if let Statement::CreateTable { name, if_not_exists: true, body, .. } = &mut statement
            && self.may_have_existed(name, query, server)
        {
            *body = TableBody::Unknown;
        }
        if !O::HAS_CATALOGUE {
            statement = self.vet(statement, query, server, at)?;
        }
        let skip = |reason, verb: &str| Skip {
            statement_type: Some(verb.into()),
            connection_id: Some(query.connection_id),
            ..Skip::new(reason)
        };
        match statement {
            Statement::Harmless | Statement::Trigger => Ok(()),
            Statement::Dml { verb, targets } => {
                self.statement_change(skip(SkipReason::StatementFormatDml, verb), &targets, query, context.as_ref(), at)
            }
            Statement::Unknown { verb } => {
                self.push(Step::Skip(
                    skip(SkipReason::UnhandledRowEvent, &verb).with_detail("a statement was not understood"),
                ));
                self.relist(at, Some("a statement was not understood"))
            }
            Statement::RenameTables(ref pairs)
                if O::HAS_CATALOGUE && server.is_mariadb() && self.never_happened(pairs, at)? =>
            {
                Ok(())
            }
            _ if query.error_code != 0 => self.relist(at, Some("DDL failed half-way")),
            Statement::CreateTable { ref name, body: TableBody::Selected, .. } => {
                let skip = skip(SkipReason::StatementFormatDml, "CREATE");
                self.statement_change(skip, std::slice::from_ref(name), query, context.as_ref(), at)?;
                self.ddl(statement, server, at)
            }
            Statement::AlterTable { name, rename, alteration } if query.thread_specific => {
                let names = [name].into_iter().chain(rename).chain(alteration.other_tables().iter().cloned());
                self.doubt(names, MAYBE_TEMPORARY, at)
            }
            Statement::Truncate(name) if query.thread_specific => self.doubt([name], MAYBE_TEMPORARY, at),
            mut statement => {
                if let Statement::CreateTable { body: body @ TableBody::Like(_), .. } = &mut statement
                    && query.thread_specific
                {
                    *body = TableBody::Unknown;
                }
                let text = query.charset().and_then(|charset| charset.decode(query.text));
                self.scratch.announce(text.as_ref().map_or(query.text, |text| text.as_bytes()));
                self.ddl(statement, server, at)
            }
        }
    }

    /// Stops trusting those of the tables that are followed.
    pub(super) fn doubt(
        &mut self,
        names: impl IntoIterator<Item = TableName>,
        cause: &str,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        for name in names {
            if self.tables.named(&name).is_some() {
                self.refresh(name, Some(cause), at)?;
            }
        }
        Ok(())
    }

    /// MySQL logs a `CREATE TABLE IF NOT EXISTS` that did nothing, and MariaDB does not. So a table that is not followed
    /// is new only if every table of its database is known.
    fn may_have_existed(&self, name: &TableName, query: &Query<'_>, server: Server) -> bool {
        let is_partly_visible = self.catalog.partly_visible.iter().any(|databases| databases.contains(&name.database));
        let is_known = self.catalog.databases.contains_key(&name.database) && !is_partly_visible;
        !(server.is_mariadb() || query.atomic || is_known)
    }

    fn ddl(&mut self, statement: Statement, server: Server, at: &ResumePoint) -> Result<(), O::Error> {
        match statement {
            Statement::CreateTable { name, if_not_exists: true, .. } if self.tables.named(&name).is_some() => {}
            Statement::CreateTable { name, body, .. } => self.create(name, &body, at)?,
            Statement::CreateSequence(name) if self.follows(&name) && self.tables.named(&name).is_none() => {
                self.define(Draft { schema_state: SchemaState::Sequence, ..Draft::new(name) }, None, Contents::Kept);
            }
            Statement::AlterTable { name, rename, alteration } => {
                let renamed_to = rename.clone().filter(|_| !alteration.only_renames());
                self.alter(name, rename, &alteration, at)?;
                if let Some(parent) = renamed_to {
                    self.distrust_children(&parent, server, at)?;
                }
            }
            Statement::Optimize(names, alteration) => {
                for layout in Vec::from_iter(names.iter().filter_map(|name| self.tables.named(name))) {
                    let altered = ddl::alter(&layout.version.definition, &layout.version.name, &alteration, None);
                    if let Some(RowEffect::Doubtful(cause)) = altered.map(|altered| altered.effect) {
                        self.define(Draft::of(&layout), None, Contents::Doubtful(cause.into()));
                    }
                }
            }
            Statement::RenameTables(pairs) => {
                for (from, to) in pairs {
                    let draft = self.tables.named(&from).map(|layout| Draft::of(&layout));
                    self.rename(draft, &from, to, Contents::Kept, at)?;
                }
            }
            Statement::DropTables(names) => names.iter().for_each(|name| self.drop_named(name)),
            Statement::Truncate(name) => {
                let members = self.merge_members(&name, None)?;
                self.miss_members(&members);
                if let Some(layout) = self.tables.named(&name) {
                    self.define(Draft::of(&layout), Some(Op::Truncate), offline::emptied(&layout.version.definition));
                }
            }
            Statement::Rewrite(names) => {
                for layout in Vec::from_iter(names.iter().filter_map(|name| self.tables.named(name))) {
                    self.define(Draft::of(&layout), None, Contents::Changed("the server rewrote its rows".into()));
                }
            }
            Statement::CreateDatabase { name, if_not_exists, or_replace, encoding } => {
                if or_replace {
                    self.drop_database(&name);
                }
                if !if_not_exists || (self.survey.is_none() && !self.catalog.databases.contains_key(&name)) {
                    self.set_database(name, encoding);
                }
            }
            Statement::AlterDatabase { name, encoding: Some(encoding) } => self.set_database(name, Some(encoding)),
            Statement::DropDatabase(name) => self.drop_database(&name),
            _ => {}
        }
        self.scratch.forget_statement();
        self.maps.schema_changes += 1;
        Ok(())
    }

    fn set_database(&mut self, name: String, encoding: Option<Encoding>) {
        match encoding {
            Some(encoding) => self.catalog_mut().databases.insert(name, encoding),
            None => self.catalog_mut().databases.remove(&name),
        };
    }

    fn drop_database(&mut self, name: &str) {
        let tables = self.tables.all().into_iter().filter(|layout| layout.version.name.database == name);
        tables.for_each(|layout| self.remove(&layout, true));
        self.set_database(name.into(), None);
    }

    fn drop_named(&mut self, name: &TableName) {
        if let Some(layout) = self.tables.named(name) {
            self.remove(&layout, true);
        }
    }

    fn create(&mut self, name: TableName, body: &TableBody, at: &ResumePoint) -> Result<(), O::Error> {
        self.drop_named(&name);
        if !self.follows(&name) {
            return Ok(());
        }
        let mut omitted = Vec::new();
        let (definition, contents) = match body {
            TableBody::Columns(spec) => {
                (ddl::create(spec, &name, self.catalog.databases.get(&name.database)), Contents::Empty)
            }
            TableBody::Like(original) => {
                let original =
                    self.tables.named(original).filter(|layout| layout.version.schema_state == SchemaState::Known);
                omitted.extend(original.iter().flat_map(|layout| &layout.version.omitted));
                (original.map(|layout| ddl::create_like(&layout.version.definition)), Contents::Empty)
            }
            TableBody::Selected | TableBody::Unknown => (None, Contents::Kept),
        };
        let draft = match definition {
            Some(definition) => {
                self.confirm(Draft { definition, schema_state: SchemaState::Known, omitted, ..Draft::new(name) }, at)?
            }
            None => self.look_up(Draft::new(name), at)?.unwrap_or_else(Draft::invisible),
        };
        let layout = self.define(draft, Some(Op::Create), contents);
        if let (TableBody::Columns(spec), SchemaState::Unknown, false) =
            (body, &layout.version.schema_state, O::HAS_CATALOGUE)
        {
            self.offline.unfinished.insert(layout.version.table, (layout.version.id, spec.clone()));
        }
        self.meet_parents(&layout, at)
    }

    /// Holds a new table against the server's, since the default engine and the meaning of `utf8` are not logged.
    fn confirm(&mut self, created: Draft, at: &ResumePoint) -> Result<Draft, O::Error> {
        let present = self.outside.definition(&created.name)?;
        let Some(present) = present.filter(|present| differs_by_a_setting(&created.definition, present)) else {
            return Ok(created);
        };
        let engine_matters = present.engine != created.definition.engine
            && (!present.holds_logged_rows()
                || present.engine == "memory"
                || !created.definition.foreign_keys.is_empty());
        Ok(match self.look_up(created.clone(), at)? {
            // Later DDL is the likelier cause of the difference.
            Ok(listed) if listed.schema_state == SchemaState::Unknown && !engine_matters => created,
            found => found.unwrap_or_else(Draft::invisible),
        })
    }

    /// An `ALTER` that rebuilds a parent while it renames it can leave the children behind. MariaDB and MySQL 5.7 then
    /// keep the old name in their foreign keys. MySQL 8 shows the new one, and may or may not act on it.
    fn distrust_children(&mut self, parent: &TableName, server: Server, at: &ResumePoint) -> Result<(), O::Error> {
        if !O::HAS_CATALOGUE || (!server.is_mariadb() && server.version >= 80_000) {
            self.update_children(parent, |key| key.uncertain = true);
            return Ok(());
        }
        for child in self.tables.children(parent) {
            self.refresh(child.version.name.clone(), None, at)?;
        }
        Ok(())
    }

    fn alter(
        &mut self,
        name: TableName,
        rename: Option<TableName>,
        alteration: &Alteration,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        for other in alteration.other_tables() {
            self.refresh(other.clone(), Some("a partition was moved between tables"), at)?;
        }
        let Some(old) = self.tables.named(&name) else {
            return self.rename(None, &name.clone(), rename.unwrap_or(name), Contents::Kept, at);
        };
        let known = old.version.schema_state == SchemaState::Known;
        let database = self.catalog.databases.get(&name.database);
        let altered = known.then(|| ddl::alter(&old.version.definition, &name, alteration, database)).flatten();
        let (mut draft, mut contents, mut renamed) = (Draft::of(&old), Contents::Kept, Vec::new());
        match altered {
            Some(altered) => {
                (draft.definition, renamed) = (altered.definition, altered.renamed_columns);
                contents = contents_after(altered.effect);
            }
            None if alteration.keeps_definition() => {}
            None => (draft.schema_state, contents) = (SchemaState::Unknown, Contents::Changed(NOT_FOLLOWED.into())),
        }
        match rename.filter(|to| *to != name) {
            Some(to) => self.rename(Some(draft), &name, to, contents, at)?,
            None => drop(self.define(draft, Some(Op::Alter), contents)),
        }
        let Some(layout) = self.tables.get(old.version.table) else { return Ok(()) };
        self.update_children(&layout.version.name, |key| {
            for column in &mut key.parent_columns {
                let new = renamed.iter().find(|(old, _)| old.to_lowercase() == column.to_lowercase());
                *column = new.map_or(&*column, |(_, new)| new).clone();
            }
        });
        self.meet_parents(&layout, at)
    }

    /// `draft` is `None` for a view, or a table that was not followed.
    fn rename(
        &mut self,
        draft: Option<Draft>,
        from: &TableName,
        to: TableName,
        contents: Contents,
        at: &ResumePoint,
    ) -> Result<(), O::Error> {
        let Some(mut draft) = draft else {
            return self.refresh(to, Some("it came from outside the captured tables"), at);
        };
        if let Some(stale) = self.tables.named(&to) {
            self.remove(&stale, false);
        }
        ddl::rename(&mut draft.definition, from, &to);
        let swapped_in = !self.filter.captures(from) && self.filter.captures(&to);
        draft.name = to.clone();
        let contents = if swapped_in { Contents::Changed("an excluded table took its name".into()) } else { contents };
        self.define(draft, Some(Op::Rename), contents);
        self.update_children(from, |key| key.parent = to.clone());
        Ok(())
    }

    /// A foreign key follows its parent through renames.
    fn update_children(&mut self, parent: &TableName, update: impl Fn(&mut ForeignKey)) {
        let children: Vec<Arc<Layout>> = self.tables.children(parent);
        for child in children {
            let mut draft = Draft::of(&child);
            draft.definition.foreign_keys.iter_mut().filter(|key| key.parent == *parent).for_each(&update);
            if draft.definition != child.version.definition {
                self.define(draft, None, Contents::Kept);
            }
        }
    }
}
