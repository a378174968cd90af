//! Applies each kind of DDL to the tracked schema.
//!
//! The `ddl` crate works out what a statement does to one definition. This module does the rest: which tables the
//! statement concerns, what became of their rows, and how the foreign keys of other tables follow.

use std::sync::Arc;

use ddl::{Alteration, RowEffect, Statement, TableBody};
use model::change::Op;
use model::layout::Layout;
use model::schema::{Column, Definition, Encoding, ForeignKey, TableName};
use model::server::Server;
use model::version::SchemaState;

use super::decode_context::DecodeContext;
use super::draft::{CatalogLookup, VersionDraft};
use super::file_inference::FileInference;
use super::host::DecoderHost;
use super::schema_tracker::SchemaTracker;
use super::{merge_tables, trigger_changes};
use crate::capture::batch::ContentsAfterDdl;

/// The applier borrows, for one statement, the parts that DDL can change.
pub(super) struct DdlApplier<'a, H> {
    pub cx: DecodeContext<'a, H>,
    pub server: Server,
    pub schema: &'a mut SchemaTracker,
    pub inference: &'a mut FileInference,
}

impl<H: DecoderHost> DdlApplier<'_, H> {
    pub fn apply(&mut self, statement: Statement) -> Result<(), H::Error> {
        match statement {
            Statement::CreateTable { name, if_not_exists: true, .. } if self.schema.is_tracked(&name) => {
                self.look_up_if_unreadable(&name)?;
            }
            Statement::CreateTable { name, body, or_replace, .. } => {
                if let Some(listed) = self.unreadable_table(&name).filter(|_| !or_replace) {
                    self.schema.remove(self.cx.batch, listed.version.table, false);
                }
                self.create_table(name, body)?;
            }
            Statement::CreateSequence(name) => self.create_sequence(name),
            Statement::AlterTable { name, rename, alteration } => {
                let rebuilt_as = rename.clone().filter(|_| !alteration.only_renames());
                self.alter_table(name, rename, &alteration)?;
                if let Some(parent) = rebuilt_as {
                    self.distrust_children(&parent)?;
                }
            }
            Statement::Optimize(names, alteration) => self.optimize_tables(&names, &alteration),
            Statement::RenameTables(pairs) => {
                for (from, to) in pairs {
                    self.rename_table(&from, to)?;
                }
            }
            Statement::DropTables(names) => {
                for name in &names {
                    self.drop_table(name);
                }
            }
            Statement::Truncate(name) => self.truncate_table(&name)?,
            Statement::Rewrite(names) => self.rewrite_tables(&names),
            Statement::CreateDatabase { name, if_not_exists, or_replace, encoding } => {
                if or_replace {
                    self.drop_database(&name);
                }
                self.create_database(name, if_not_exists, encoding);
            }
            Statement::AlterDatabase { name, change } => {
                if let Some(encoding) = change.applied_to(self.schema.database(&name)) {
                    self.alter_database(name, encoding);
                }
            }
            Statement::DropDatabase(name) => self.drop_database(&name),
            Statement::Trigger(change) => trigger_changes::apply(self.schema, self.cx.batch, change),
            Statement::Dml { .. } | Statement::Harmless | Statement::Unknown { .. } => {}
        }
        self.cx.batch.forget_statement();
        self.schema.advance_generation();
        Ok(())
    }

    fn create_database(&mut self, name: String, if_not_exists: bool, encoding: Option<Encoding>) {
        // A snapshot may list a database that has not been adopted yet.
        let may_have_existed = if_not_exists && (self.schema.has_snapshot() || self.schema.database(&name).is_some());
        if !may_have_existed {
            self.schema.set_database(name, encoding);
        }
    }

    /// Each version records the encoding of its table's database.
    fn alter_database(&mut self, name: String, encoding: Encoding) {
        if self.schema.database(&name) == Some(&encoding) {
            return;
        }
        self.schema.set_database(name.clone(), Some(encoding));
        for layout in self.schema.tables().all() {
            if layout.version.name.database == name && layout.version.is_recorded() {
                self.schema.define(self.cx.batch, VersionDraft::after(&layout), None, ContentsAfterDdl::Kept);
            }
        }
    }

    fn drop_database(&mut self, name: &str) {
        for layout in self.schema.tables().all() {
            if layout.version.name.database == name {
                self.schema.remove(self.cx.batch, layout.version.table, true);
            }
        }
        self.schema.set_database(name.into(), None);
    }

    fn create_sequence(&mut self, name: TableName) {
        if self.schema.follows(&name) && !self.schema.is_tracked(&name) {
            let draft = VersionDraft { schema_state: SchemaState::Sequence, ..VersionDraft::new(name) };
            self.schema.define(self.cx.batch, draft, None, ContentsAfterDdl::Kept);
        }
    }

    fn create_table(&mut self, name: TableName, body: TableBody) -> Result<(), H::Error> {
        self.drop_table(&name);
        if !self.schema.follows(&name) {
            return Ok(());
        }
        let draft = match self.draft_from_body(&name, &body) {
            Some(draft) => self.confirm_with_server(draft)?,
            None => self.schema.look_up(&mut self.cx, VersionDraft::new(name))?.or_invisible(),
        };
        let contents = match body {
            TableBody::Columns(_) | TableBody::Like(_) => ContentsAfterDdl::Empty,
            TableBody::Selected | TableBody::Unknown => ContentsAfterDdl::Kept,
        };
        let layout = self.schema.define(self.cx.batch, draft, Some(Op::Create), contents);
        if !H::HAS_CATALOG
            && layout.version.schema_state == SchemaState::Unknown
            && let TableBody::Columns(spec) = body
        {
            self.inference.defer_creation(self.cx.batch, &layout, spec);
        }
        self.schema.track_parents(&mut self.cx, &layout)
    }

    /// While a long `CREATE TABLE … SELECT` runs, a listing has the table's name and cannot get at its definition. So an
    /// unreadable table may be the very one that a later statement creates.
    fn unreadable_table(&self, name: &TableName) -> Option<Arc<Layout>> {
        let layout = self.schema.tables().named(name).filter(|_| H::HAS_CATALOG)?;
        matches!(layout.version.schema_state, SchemaState::Unreadable(_)).then_some(layout)
    }

    fn look_up_if_unreadable(&mut self, name: &TableName) -> Result<(), H::Error> {
        let Some(listed) = self.unreadable_table(name) else { return Ok(()) };
        let draft = self.schema.look_up(&mut self.cx, VersionDraft::after(&listed))?.or_invisible();
        self.schema.adopt(&mut self.cx, draft, ContentsAfterDdl::Kept)?;
        Ok(())
    }

    /// Returns the new table as its statement describes it, or `None` if the statement does not tell enough.
    fn draft_from_body(&self, name: &TableName, body: &TableBody) -> Option<VersionDraft> {
        let mut draft = VersionDraft::new(name.clone());
        let definition = match body {
            TableBody::Columns(spec) => ddl::create(spec, name, self.schema.database(&name.database))?,
            TableBody::Like(original) => {
                let original = self.schema.known_table(original)?;
                draft.omitted.clone_from(&original.version.omitted);
                ddl::create_like(&original.version.definition, name, self.server)
            }
            TableBody::Selected | TableBody::Unknown => return None,
        };
        Some(draft.with_known_definition(definition))
    }

    /// Compares a new table with the server's, since the default engine and the meaning of `utf8` are not logged.
    fn confirm_with_server(&mut self, created: VersionDraft) -> Result<VersionDraft, H::Error> {
        let Some(present) = self.cx.host.definition(&created.name)? else { return Ok(created) };
        if !differs_by_a_setting(&created.definition, &present) {
            return Ok(created);
        }
        let lookup = self.schema.look_up(&mut self.cx, created.clone())?;
        let has_later_ddl =
            matches!(&lookup, CatalogLookup::Found(draft) if draft.schema_state == SchemaState::Unknown);
        if has_later_ddl && !engine_difference_matters(&created.definition, &present) {
            // The later DDL is the likelier cause of the difference.
            return Ok(created);
        }
        Ok(lookup.or_invisible())
    }

    fn drop_table(&mut self, name: &TableName) {
        if let Some(layout) = self.schema.tables().named(name) {
            self.schema.remove(self.cx.batch, layout.version.table, true);
        }
    }

    fn truncate_table(&mut self, name: &TableName) -> Result<(), H::Error> {
        let members = merge_tables::possible_members(self.schema, self.cx.host, name, None)?;
        merge_tables::doubt_members(self.cx.batch, &members);
        let Some(layout) = self.schema.tables().named(name) else { return Ok(()) };
        // An empty table is a base only if every later change of it will be seen.
        let contents = if layout.version.definition.is_from_table_map() {
            ContentsAfterDdl::Changed("its foreign keys are not known".into())
        } else {
            ContentsAfterDdl::Empty
        };
        let mut draft = VersionDraft::after(&layout);
        if let Some(details) = &mut draft.definition.details {
            details.options.remove("AUTO_INCREMENT");
        }
        self.schema.define(self.cx.batch, draft, Some(Op::Truncate), contents);
        Ok(())
    }

    fn optimize_tables(&mut self, names: &[TableName], alteration: &Alteration) {
        for layout in self.tracked_among(names) {
            if let Some(altered) = ddl::alter(&layout.version.definition, &layout.version.name, alteration, None)
                && let RowEffect::Doubtful(cause) = altered.effect
            {
                self.schema.define(
                    self.cx.batch,
                    VersionDraft::after(&layout),
                    None,
                    ContentsAfterDdl::Doubtful(cause.into()),
                );
            }
        }
    }

    fn rewrite_tables(&mut self, names: &[TableName]) {
        for layout in self.tracked_among(names) {
            let contents = ContentsAfterDdl::Changed("the server rewrote its rows".into());
            self.schema.define(self.cx.batch, VersionDraft::after(&layout), None, contents);
        }
    }

    fn tracked_among(&self, names: &[TableName]) -> Vec<Arc<Layout>> {
        names.iter().filter_map(|name| self.schema.tables().named(name)).collect()
    }

    fn alter_table(
        &mut self,
        name: TableName,
        rename: Option<TableName>,
        alteration: &Alteration,
    ) -> Result<(), H::Error> {
        for other in alteration.other_tables() {
            self.schema.refresh(&mut self.cx, other.clone(), Some("a partition was moved between tables"))?;
        }
        let Some(old) = self.schema.tables().named(&name) else {
            return self.adopt_untracked(rename.unwrap_or(name));
        };
        let AlteredDraft { draft, contents, renamed_columns } = self.altered_draft(&old, alteration);
        match rename {
            Some(to) if to != name => self.define_renamed(draft, &name, to, contents),
            _ => {
                self.schema.define(self.cx.batch, draft, Some(Op::Alter), contents);
            }
        }
        let Some(layout) = self.schema.tables().get(old.version.table) else { return Ok(()) };
        self.update_foreign_keys_to(&layout.version.name, |key| rename_parent_columns(key, &renamed_columns));
        self.schema.track_parents(&mut self.cx, &layout)
    }

    fn altered_draft(&self, old: &Arc<Layout>, alteration: &Alteration) -> AlteredDraft {
        let version = &old.version;
        let mut draft = VersionDraft::after(old);
        let database = self.schema.database(&version.name.database);
        if version.schema_state == SchemaState::Known
            && let Some(altered) = ddl::alter(&version.definition, &version.name, alteration, database)
        {
            draft.definition = altered.definition;
            let contents = contents_after(altered.effect);
            return AlteredDraft { draft, contents, renamed_columns: altered.renamed_columns };
        }
        draft.definition.doubt_details("an ALTER TABLE was not followed");
        let mut contents = ContentsAfterDdl::Kept;
        if !alteration.keeps_definition() {
            draft.schema_state = SchemaState::Unknown;
            contents = ContentsAfterDdl::Changed("DDL was not understood".into());
        }
        AlteredDraft { draft, contents, renamed_columns: Vec::new() }
    }

    /// An `ALTER` that rebuilds a parent while it renames it can leave the children behind. MariaDB and MySQL 5.7 then
    /// keep the old name in their foreign keys. MySQL 8 shows the new one, and may or may not act on it.
    fn distrust_children(&mut self, parent: &TableName) -> Result<(), H::Error> {
        let is_mysql_8 = !self.server.is_mariadb() && self.server.version >= 80_000;
        if !H::HAS_CATALOG || is_mysql_8 {
            self.update_foreign_keys_to(parent, |key| key.uncertain = true);
            return Ok(());
        }
        for child in self.schema.tables().children(parent) {
            self.schema.refresh(&mut self.cx, child.version.name.clone(), None)?;
        }
        Ok(())
    }

    fn rename_table(&mut self, from: &TableName, to: TableName) -> Result<(), H::Error> {
        let Some(layout) = self.schema.tables().named(from) else { return self.adopt_untracked(to) };
        self.define_renamed(VersionDraft::after(&layout), from, to, ContentsAfterDdl::Kept);
        Ok(())
    }

    /// Takes DDL on a view, or on a table that was not tracked, which now has this name.
    fn adopt_untracked(&mut self, name: TableName) -> Result<(), H::Error> {
        self.schema.refresh(
            &mut self.cx,
            name,
            Some("a table that was not captured was altered or renamed into this one"),
        )
    }

    fn define_renamed(
        &mut self,
        mut draft: VersionDraft,
        from: &TableName,
        to: TableName,
        mut contents: ContentsAfterDdl,
    ) {
        if let Some(stale) = self.schema.tables().named(&to) {
            self.schema.remove(self.cx.batch, stale.version.table, false);
        }
        ddl::rename(&mut draft.definition, from, &to, self.server);
        draft.name = to.clone();
        if !self.schema.filter().captures(from) && self.schema.filter().captures(&to) {
            contents = ContentsAfterDdl::Changed("an excluded table took its name".into());
        }
        self.schema.define(self.cx.batch, draft, Some(Op::Rename), contents);
        // A foreign key follows its parent through renames.
        self.update_foreign_keys_to(from, |key| key.parent = to.clone());
    }

    /// Updates each foreign key that refers to `parent`. A child gets a new version only if that changes it.
    fn update_foreign_keys_to(&mut self, parent: &TableName, update: impl Fn(&mut ForeignKey)) {
        for child in self.schema.tables().children(parent) {
            let mut draft = VersionDraft::after(&child);
            for key in &mut draft.definition.foreign_keys {
                if key.parent == *parent {
                    update(key);
                }
            }
            if draft.definition != child.version.definition {
                self.schema.define(self.cx.batch, draft, None, ContentsAfterDdl::Kept);
            }
        }
    }
}

/// What an `ALTER TABLE` makes of a tracked table, apart from its name.
struct AlteredDraft {
    draft: VersionDraft,
    contents: ContentsAfterDdl,
    /// Each pair is a column's old name and its new one.
    renamed_columns: Vec<(String, String)>,
}

fn contents_after(effect: RowEffect) -> ContentsAfterDdl {
    match effect {
        RowEffect::Kept => ContentsAfterDdl::Kept,
        RowEffect::Doubtful(cause) => ContentsAfterDdl::Doubtful(cause.into()),
        RowEffect::Rewritten(cause) => ContentsAfterDdl::Changed(cause.into()),
    }
}

fn rename_parent_columns(key: &mut ForeignKey, renamed_columns: &[(String, String)]) {
    for column in &mut key.parent_columns {
        let renamed = renamed_columns.iter().find(|(old, _)| old.to_lowercase() == column.to_lowercase());
        if let Some((_, new)) = renamed {
            column.clone_from(new);
        }
    }
}

/// Whether a setting that is not logged gave a new table another engine than its statement implies, or a column another
/// character set. `present` may also be the outcome of later DDL, or another table of the same name.
fn differs_by_a_setting(created: &Definition, present: &Definition) -> bool {
    let has_other_utf8 = |column: &Column| {
        let Some(namesake) = present.column_named(&column.name) else { return false };
        column.kind.charset().is_some_and(|charset| charset.name() == "utf8mb3")
            && namesake.kind.charset().is_some_and(|charset| charset.name() == "utf8mb4")
    };
    created.engine != present.engine || created.columns.iter().any(has_other_utf8)
}

/// Whether the history would be wrong if the table had the server's engine from the start, and not its statement's.
fn engine_difference_matters(created: &Definition, present: &Definition) -> bool {
    present.engine != created.engine
        && (!present.holds_logged_rows() || present.engine == "memory" || !created.foreign_keys.is_empty())
}
