//! The target as the planner sees it, and the rules for which tables it may write to.

use std::rc::Rc;

use client::options::SourceOptions;
use engine::delivery::SinkSpec;
use engine::delivery::errors::stopped;
use engine::delivery::indexes::TargetIndex;
use engine::delivery::net::Writes;
use engine::delivery::options::SinkOptions;
use engine::delivery::shape::{KeyPart, ShapeChange, TargetColumn, TargetShape};
use engine::delivery::target::{ColumnFill, RecalledState, SinkTarget, TableCreation};
use engine::delivery::target_table::{TargetContents, TargetTable};
use engine::query::Source;
use engine::render::sink_rows::TargetDialect;
use model::change::{Op, Seq};
use model::error::{Error, Result};
use model::layout::Layout;
use model::pattern::Filter;
use model::schema::TableName;
use model::value::text_literal;
use model::version::TableId;

use super::indexes::{add_action, drop_action, is_own, wanted_indexes};
use super::inspection::{ShownTable, shown_indexes};
use super::link::TargetLink;
use super::rounding::{common_type, rounds};
use super::rows::RowSender;
use super::state::{SinkStateRows, TableClaim};
use super::tables::TargetTableEditor;
use crate::target_host::TargetHost;
use crate::target_watermark::WatermarkCheck;

/// This is what a sink into MySQL has besides its [`SinkSpec`].
pub struct MySqlSinkSettings<'a> {
    /// The token tells the sink from all others that write to the same server.
    pub token: &'a str,
    /// These are the options of the sink's foreign server, and those of its source's.
    pub target_options: &'a [(String, String)],
    pub source_options: &'a [(String, String)],
}

pub struct MySqlTarget {
    link: TargetLink,
    state: SinkStateRows,
    editor: TargetTableEditor,
    dialect: TargetDialect,
    options: SinkOptions,
    /// This is what the source captures, if the target is that same server.
    captured: Option<Filter>,
}

impl MySqlTarget {
    pub fn open(
        spec: &SinkSpec,
        settings: &MySqlSinkSettings<'_>,
        source: Source,
        host: Rc<dyn TargetHost>,
    ) -> Result<Self> {
        let endpoint = SourceOptions::parse(settings.target_options)?.endpoint;
        let mut link = TargetLink::open(&endpoint, spec.options.timeout, host)?;
        link.take_lock(settings.token)?;
        let server = source.history.progress()?.resume_point.server;
        // MariaDB's servers are known only by a number, which many leave at its default.
        let is_same_server = |source: &SourceOptions| {
            link.identity == *server && (!link.server.is_mariadb() || source.endpoint.port == endpoint.port)
        };
        let source_options = SourceOptions::parse(settings.source_options).ok();
        let captured = source_options.filter(is_same_server).map(|source| source.filter);
        let collations = link.run("SHOW COLLATION")?.rows.into_iter().filter_map(|row| row.into_iter().next());
        let label = format!("{} {server}", source.name());
        let target = Self {
            state: SinkStateRows::new(
                WatermarkCheck::new(source, spec),
                label,
                spec.name.clone(),
                settings.token.to_owned(),
            ),
            editor: TargetTableEditor::default(),
            dialect: TargetDialect { server: link.server, collations: collations.collect() },
            options: spec.options.clone(),
            captured,
            link,
        };
        target.require_uncaptured(&TableName::new("mysql_cdc", "sink"))?;
        Ok(target)
    }

    fn require_uncaptured(&self, name: &TableName) -> Result<()> {
        if self.captured.as_ref().is_some_and(|captured| captured.captures(name)) {
            let detail = "The target is the source's own server, and the source captures that table.";
            let hint = "Exclude it from the source, or give it another database with rename.";
            return Err(stopped(format!("the sink would read what it writes to {name}"), detail, hint));
        }
        Ok(())
    }

    /// Takes a table that is there already, and adds the columns that it lacks.
    fn adopt(&mut self, noted: &mut TargetTable, shown: &ShownTable) -> Result<TableCreation> {
        let mut claims = self.state.other_claims(&mut self.link, noted)?;
        if let [claim] = claims.as_slice()
            && claim.is_of_this_source
            && claim.noted.made
            && !self.link.host.has_sink(&claim.token)
        {
            claim.delete(&mut self.link)?;
            return Ok(TableCreation::Inherited(claims.remove(0).noted));
        }
        if let Some(refusal) = self.refusal_to_adopt(noted, shown, &claims)? {
            return Ok(TableCreation::Refused(refusal));
        }
        if self.options.skips(Op::Alter) {
            noted.shape.fields.retain(|field| shown.has_column(&field.name));
        }
        for (place, field) in noted.shape.fields.iter().enumerate() {
            if !shown.has_column(&field.name) {
                self.alter(noted, &ShapeChange::Add(field.clone(), place), None)?;
            }
        }
        Ok(TableCreation::Ready)
    }

    fn refusal_to_adopt(
        &mut self,
        noted: &TargetTable,
        shown: &ShownTable,
        claims: &[TableClaim],
    ) -> Result<Option<Error>> {
        let name = &noted.shape.name;
        let refuse = |detail: &str, hint: &str| {
            Ok(Some(stopped(format!("cannot write {} to {name}", noted.origin), detail, hint)))
        };

        let has_rule = |noted: &TargetTable| self.options.rename.has_rule_for(&noted.origin);
        if !has_rule(noted) && claims.iter().any(|claim| claim.is_of_this_sink && !has_rule(&claim.noted)) {
            return refuse(
                "A table of another database goes there.",
                "Give it another name, with mysql_cdc.alter_sink(rename => …).",
            );
        }

        for field in &noted.shape.fields {
            if let Some(kind) = shown.type_of(&field.name).filter(|kind| rounds(&field.kind, kind)) {
                let detail = format!("Its column {} is {kind}, which would round the values.", field.name);
                return refuse(&detail, "Give that column the type that it has in the source.");
            }
        }

        let is_transactional = format!(
            "SELECT transactions FROM information_schema.tables JOIN information_schema.engines USING (engine) \
             WHERE table_schema = {} AND table_name = {}",
            text_literal(&name.database),
            text_literal(&name.table)
        );
        if self.link.value(&is_transactional)? != "YES" {
            return refuse("Its rows could not commit with the watermark.", "Make it an InnoDB table, or drop it.");
        }

        // With a key, the load itself finds a row that is there already.
        let is_same_origin = |claim: &TableClaim| claim.is_of_this_source && claim.noted.origin == noted.origin;
        let could_repeat_rows = !shown.has_key() && self.options.snapshot && claims.iter().all(is_same_origin);
        if could_repeat_rows && !self.link.value(&format!("SELECT 1 FROM {} LIMIT 1", name.quoted()))?.is_empty() {
            return refuse("It has rows and no key, so a load could repeat them.", "Empty it, or turn snapshot off.");
        }
        Ok(None)
    }
}

/// Returns the column with a type that keeps the decimals which any shard of a shared table needs.
fn widened(table: &TableName, field: &TargetColumn, partners: &[TargetShape]) -> Result<TargetColumn> {
    let mut widened = field.clone();
    for other in partners.iter().filter_map(|partner| partner.field_named(&field.name)) {
        widened.kind = common_type(&widened.kind, &other.kind).ok_or_else(|| {
            let detail = format!("No type holds both its {} and another shard's {}.", field.kind, other.kind);
            let hint =
                "Until the shards agree, give this one a table of its own, with mysql_cdc.alter_sink(rename => …).";
            stopped(format!("cannot change the column {} of {table}", field.name), detail, hint)
        })?;
    }
    Ok(widened)
}

fn key_parts(layout: &Layout) -> Vec<KeyPart> {
    let index = layout.version.definition.key_index();
    let mut key = Vec::new();
    for &slot in &layout.key {
        let id = layout.column(slot).id;
        let part = index.and_then(|index| index.parts.iter().find(|part| part.column == Some(id)));
        key.push((id, part.and_then(|part| part.prefix)));
    }
    key
}

impl SinkTarget for MySqlTarget {
    fn recall(&mut self) -> Result<RecalledState> {
        let watermark = self.state.read_watermark(&mut self.link)?;
        Ok(RecalledState { watermark, tables: self.state.read_notes(&mut self.link)? })
    }

    fn remember(&mut self, noted: &TargetTable) -> Result<()> {
        self.state.write_note(&mut self.link, noted)
    }

    fn forget(&mut self, table: TableId) -> Result<()> {
        self.state.delete_note(&mut self.link, table)
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.link.checkpoint()
    }

    fn commit(&mut self, seq: Seq) -> Result<()> {
        self.state.require_notes(&mut self.link)?;
        self.state.write_watermark(&mut self.link, seq)?;
        self.link.commit()
    }

    fn roll_back(&mut self) -> Result<()> {
        self.editor = TargetTableEditor::default();
        self.link.run_long("ROLLBACK").map(drop)
    }

    fn ping(&mut self) -> Result<()> {
        self.state.require_notes(&mut self.link)?;
        self.link.commit()
    }

    /// Only the key is `NOT NULL`, since a value may be redacted, or a shard may lack the column.
    fn shape(&self, layout: &Layout, name: TableName) -> TargetShape {
        let key = key_parts(layout);
        let mut fields = Vec::new();
        for column in layout.table_order() {
            let null = if key.iter().any(|(id, _)| *id == column.id) { "NOT NULL" } else { "NULL" };
            let kind = format!("{} {null}", self.dialect.declare(column));
            fields.push(TargetColumn { id: column.id, name: column.name.clone(), kind });
        }
        TargetShape { name, fields, key, tenant: None }
    }

    fn exists(&mut self, noted: &TargetTable) -> Result<bool> {
        Ok(ShownTable::find(&mut self.link, &noted.shape.name)?.is_some())
    }

    fn partners(&mut self, noted: &TargetTable) -> Result<Vec<TargetShape>> {
        let claims = self.state.other_claims(&mut self.link, noted)?;
        Ok(claims.into_iter().map(|claim| claim.noted.shape).collect())
    }

    /// In MySQL, views and grants go by a table's name in any case.
    fn is_in_use(&mut self, noted: &TargetTable) -> Result<bool> {
        Ok(!shown_indexes(&mut self.link, &noted.shape.name)?.iter().all(is_own))
    }

    fn create(&mut self, noted: &mut TargetTable) -> Result<TableCreation> {
        self.require_uncaptured(&noted.shape.name)?;
        // The claims are read first. One that had rows before the table was found missing has lost them for certain.
        let claims = self.state.other_claims(&mut self.link, noted)?;
        if let Some(shown) = ShownTable::find(&mut self.link, &noted.shape.name)? {
            return self.adopt(noted, &shown);
        }
        for claim in
            claims.iter().filter(|claim| !claim.is_of_this_sink && claim.noted.contents != TargetContents::Empty)
        {
            claim.delete(&mut self.link)?;
        }
        // The DDL commits the note, so after a crash the table is still known to be the sink's own.
        noted.made = true;
        self.remember(noted)?;
        self.editor.create(&mut self.link, &noted.shape)?;
        Ok(TableCreation::Ready)
    }

    fn rename(&mut self, noted: &TargetTable, to: &TableName) -> Result<bool> {
        let from = &noted.shape.name;
        self.require_uncaptured(to)?;
        let has_old = ShownTable::find(&mut self.link, from)?.is_some();
        let has_new = ShownTable::find(&mut self.link, to)?.is_some();
        if has_old && !has_new && self.partners(noted)?.is_empty() {
            self.editor.rename(&mut self.link, from, to)?;
            return Ok(true);
        }
        let was_renamed_before = !has_old && has_new;
        Ok(was_renamed_before)
    }

    fn alter(&mut self, noted: &TargetTable, step: &ShapeChange, fill: Option<ColumnFill<'_>>) -> Result<()> {
        let partners = self.partners(noted)?;
        let name = &noted.shape.name;
        let widened = |field: &TargetColumn| widened(name, field, &partners);
        let step = match step {
            ShapeChange::Retype(field) => &ShapeChange::Retype(widened(field)?),
            ShapeChange::SetKey(key, fields) => {
                &ShapeChange::SetKey(key.clone(), fields.iter().map(widened).collect::<Result<_>>()?)
            }
            other => other,
        };
        // Another shard may have added the column first, with fewer decimals.
        if let ShapeChange::Add(field, _) = step
            && ShownTable::require(&mut self.link, name)?
                .type_of(&field.name)
                .is_some_and(|kind| rounds(&field.kind, kind))
        {
            self.alter(noted, &ShapeChange::Retype(field.clone()), None)?;
        }
        self.editor.alter(&mut self.link, &self.dialect, &noted.shape, step, fill)
    }

    /// The tables that share one may each want other indexes, so there none is dropped.
    fn drop_indexes(&mut self, noted: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool> {
        let wanted = wanted_indexes(&noted.shape, layout, wanted);
        let mut unwanted = shown_indexes(&mut self.link, &noted.shape.name)?;
        unwanted.retain(|index| is_own(index) && !wanted.contains(&index.parts));
        if unwanted.is_empty() || !self.partners(noted)?.is_empty() {
            return Ok(false);
        }
        self.editor.apply(&mut self.link, &noted.shape.name, &Vec::from_iter(unwanted.iter().map(drop_action)))
    }

    /// A table that was there before is used as it is.
    fn add_indexes(&mut self, noted: &TargetTable, layout: &Layout, wanted: &[TargetIndex]) -> Result<bool> {
        let mut missing = wanted_indexes(&noted.shape, layout, wanted);
        if missing.is_empty() || !noted.made {
            return Ok(false);
        }
        let shown = shown_indexes(&mut self.link, &noted.shape.name)?;
        missing.retain(|parts| shown.iter().all(|index| index.parts != *parts));
        self.editor.apply(&mut self.link, &noted.shape.name, &Vec::from_iter(missing.iter().map(add_action)))
    }

    fn drop_table(&mut self, shape: &TargetShape) -> Result<()> {
        self.editor.drop_table(&mut self.link, &shape.name)
    }

    fn clear(&mut self, shape: &TargetShape) -> Result<()> {
        self.link.run_long(&format!("DELETE FROM {}", shape.name.quoted())).map(drop)
    }

    fn write(&mut self, shape: &TargetShape, layout: &Layout, writes: &Writes) -> Result<()> {
        let shown = self.editor.shown(&mut self.link, &shape.name)?;
        let mut sender = RowSender { link: &mut self.link, dialect: &self.dialect, options: &self.options, layout };
        sender.write(shape, shown, writes)
    }
}
