//! What each logged statement does to the tables.

use std::sync::Arc;

use super::schema::Draft;
use super::{Decoder, Outside, offline};
use crate::binlog::events::Query;
use crate::capture::batch::{Contents, Step};
use crate::ddl::{self, Alteration, Context, Statement, TableBody};
use crate::model::bookmark::Bookmark;
use crate::model::change::Op;
use crate::model::charset::Charset;
use crate::model::layout::Layout;
use crate::model::ledger::{Skip, SkipReason};
use crate::model::pattern::is_system_database;
use crate::model::schema::{Encoding, ForeignKey, TableName};
use crate::model::server::Server;
use crate::model::version::Standing;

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
    })
}

pub(in crate::capture) fn parse(query: &Query<'_>, server: Server, lower_case_names: bool) -> Statement {
    let context = context(query, server, lower_case_names);
    context.map_or(Statement::Unknown { verb: String::new() }, |context| ddl::parse(query.text, &context))
}

impl<O: Outside> Decoder<O> {
    pub(super) fn query(&mut self, query: &Query<'_>, server: Server, at: &Bookmark) -> Result<(), O::Error> {
        let mut statement = parse(query, server, self.catalog.lower_case_names);
        if !O::HAS_CATALOGUE {
            statement = self.vet(statement, query, server, at)?;
        }
        let skip = |reason, verb: &str| Skip {
            statement_type: Some(verb.into()),
            connection_id: Some(query.connection_id),
            ..Skip::new(reason)
        };
        match statement {
            Statement::Harmless => Ok(()),
            Statement::Dml { verb, targets } => {
                self.unlogged_rows(skip(SkipReason::StatementFormatDml, verb), &targets);
                Ok(())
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
                self.unlogged_rows(skip(SkipReason::StatementFormatDml, "CREATE"), std::slice::from_ref(name));
                self.ddl(statement, at)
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
                self.ddl(statement, at)
            }
        }
    }

    /// Stops trusting those of the tables that are followed.
    pub(super) fn doubt(
        &mut self,
        names: impl IntoIterator<Item = TableName>,
        cause: &str,
        at: &Bookmark,
    ) -> Result<(), O::Error> {
        for name in names {
            if self.tables.named(&name).is_some() {
                self.refresh(name, Some(cause), at)?;
            }
        }
        Ok(())
    }

    /// Triggers cannot be seen without a grant, so a statement on any table but the server's own may have changed any.
    fn unlogged_rows(&mut self, mut skip: Skip, targets: &[TableName]) {
        skip.tables = targets.iter().filter(|name| self.filter.captures(name)).map(TableName::to_string).collect();
        if targets.is_empty() || !skip.tables.is_empty() {
            self.skip_all(skip);
        } else if !targets.iter().all(|name| is_system_database(&name.database)) {
            self.miss_all(skip.reason.cause());
        }
    }

    fn ddl(&mut self, statement: Statement, at: &Bookmark) -> Result<(), O::Error> {
        match statement {
            Statement::CreateTable { name, if_not_exists: true, .. } if self.tables.named(&name).is_some() => {}
            Statement::CreateTable { name, body, .. } => self.create(name, &body, at)?,
            Statement::CreateSequence(name) if self.follows(&name) && self.tables.named(&name).is_none() => {
                self.define(Draft { standing: Standing::Sequence, ..Draft::new(name) }, None, Contents::Kept);
            }
            Statement::AlterTable { name, rename, alteration } => self.alter(name, rename, &alteration, at)?,
            Statement::RenameTables(pairs) => {
                for (from, to) in pairs {
                    let draft = self.tables.named(&from).map(|layout| Draft::of(&layout));
                    self.rename(draft, &from, to, Contents::Kept, at)?;
                }
            }
            Statement::DropTables(names) => names.iter().for_each(|name| self.drop_named(name)),
            Statement::Truncate(name) => {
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

    fn create(&mut self, name: TableName, body: &TableBody, at: &Bookmark) -> Result<(), O::Error> {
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
                let original = self.tables.named(original).filter(|layout| layout.version.standing == Standing::Known);
                omitted.extend(original.iter().flat_map(|layout| &layout.version.omitted));
                (original.map(|layout| ddl::create_like(&layout.version.definition)), Contents::Empty)
            }
            TableBody::Selected | TableBody::Unknown => (None, Contents::Kept),
        };
        // The default engine is not logged, and whether foreign keys act depends on it.
        let has_keys = definition.as_ref().is_some_and(|definition| !definition.foreign_keys.is_empty());
        let engine = if has_keys { self.outside.engine(&name)? } else { None };
        let draft = match definition.filter(|definition| engine.is_none_or(|engine| engine == definition.engine)) {
            Some(definition) => Draft { definition, standing: Standing::Known, omitted, ..Draft::new(name) },
            None => self.look_up(Draft::new(name), at)?.unwrap_or_else(Draft::invisible),
        };
        let layout = self.define(draft, Some(Op::Create), contents);
        if let (TableBody::Columns(spec), Standing::Unknown, false) = (body, &layout.version.standing, O::HAS_CATALOGUE)
        {
            self.offline.unfinished.insert(layout.version.table, (layout.version.id, spec.clone()));
        }
        self.meet_parents(&layout, at)
    }

    fn alter(
        &mut self,
        name: TableName,
        rename: Option<TableName>,
        alteration: &Alteration,
        at: &Bookmark,
    ) -> Result<(), O::Error> {
        for other in alteration.other_tables() {
            self.refresh(other.clone(), Some("a partition was moved between tables"), at)?;
        }
        let Some(old) = self.tables.named(&name) else {
            return self.rename(None, &name.clone(), rename.unwrap_or(name), Contents::Kept, at);
        };
        let known = old.version.standing == Standing::Known;
        let database = self.catalog.databases.get(&name.database);
        let altered = known.then(|| ddl::alter(&old.version.definition, &name, alteration, database)).flatten();
        let (mut draft, mut contents, mut renamed) = (Draft::of(&old), Contents::Kept, Vec::new());
        match altered {
            Some(altered) => {
                (draft.definition, renamed) = (altered.definition, altered.renamed_columns);
                contents = altered.rewrites.map_or(contents, |cause| Contents::Changed(cause.into()));
            }
            None if alteration.keeps_definition() => {}
            None => (draft.standing, contents) = (Standing::Unknown, Contents::Changed(NOT_FOLLOWED.into())),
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
        at: &Bookmark,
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
