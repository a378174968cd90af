//! DDL in the target. Each statement is left out where the table shows that it was run before.

use engine::delivery::held::TargetTable;
use engine::delivery::shape::{KeyPart, ShapeChange, TargetShape};
use engine::render::copy::default_literal;
use model::error::Error;
use model::schema::{TableName, Type, quote};
use model::value::text_literal;

use super::MySql;
use crate::sink::Result;
use crate::sink::target::{Fill, SinkTarget, stopped};

const NO_SUCH_TABLE: [u16; 2] = [1049, 1146];

/// A table as `SHOW COLUMNS` has it.
#[derive(Clone)]
pub struct Inspected(Vec<Shown>);

#[derive(Clone)]
struct Shown {
    name: String,
    is_key: bool,
    extra: String,
}

impl Inspected {
    fn column(&self, name: &str) -> Option<&Shown> {
        self.0.iter().find(|column| column.name.to_lowercase() == name.to_lowercase())
    }

    pub fn is_generated(&self, name: &str) -> bool {
        self.column(name)
            .is_some_and(|column| column.extra.contains(" generated") && !column.extra.contains("default_"))
    }

    fn has_key(&self) -> bool {
        self.0.iter().any(|column| column.is_key)
    }
}

fn key_clause(shape: &TargetShape, key: &[KeyPart]) -> String {
    let part = |(id, prefix): &KeyPart| {
        Some(quote(&shape.field(*id)?.name) + &prefix.map_or(String::new(), |length| format!("({length})")))
    };
    format!("PRIMARY KEY ({})", Vec::from_iter(key.iter().filter_map(part)).join(", "))
}

impl MySql {
    /// `None` if there is no such table.
    pub(super) fn inspect(&mut self, name: &TableName) -> Result<Option<Inspected>> {
        let shown = |row: Vec<String>| {
            let [name, _, _, key, _, extra] = row.try_into().ok()?;
            Some(Shown { name, is_key: key == "PRI", extra: extra.to_lowercase() })
        };
        match self.link.run(&format!("SHOW COLUMNS FROM {}", name.quoted())) {
            Err(error) if error.mysql_code.is_some_and(|code| NO_SUCH_TABLE.contains(&code)) => Ok(None),
            outcome => Ok(Some(Inspected(outcome?.rows.into_iter().filter_map(shown).collect()))),
        }
    }

    pub(super) fn existing(&mut self, name: &TableName) -> Result<Inspected> {
        let gone =
            || stopped(format!("the table {name} is gone"), "It was dropped or renamed.", "The sink makes it again.");
        self.inspect(name)?.ok_or_else(gone)
    }

    pub(super) fn define(&mut self, name: &TableName, sql: &str) -> Result<()> {
        self.inspected.remove(name);
        let blame = |error: Error| Error { message: format!("cannot change the table {name}"), ..error };
        self.link.run_long(sql).map(drop).map_err(blame)
    }

    fn prepare_for(&mut self, name: &TableName) -> Result<()> {
        let database = text_literal(&name.database);
        let exists = format!("SELECT 1 FROM information_schema.schemata WHERE BINARY schema_name = BINARY {database}");
        if self.link.value(&exists)?.is_empty() {
            self.define(name, &format!("CREATE DATABASE IF NOT EXISTS {}", quote(&name.database)))?;
        }
        Ok(())
    }

    pub(super) fn create_or_adopt(&mut self, held: &mut TargetTable) -> Result<()> {
        let name = held.shape.name.clone();
        self.require_uncaptured(&name)?;
        if let Some(inspected) = self.inspect(&name)? {
            return self.adopt(held, &inspected);
        }
        held.made = true;
        self.remember(held)?;
        self.prepare_for(&name)?;
        let shape = &held.shape;
        let columns = shape.fields.iter().map(|field| format!("{} {}", quote(&field.name), field.kind));
        let key = (!shape.key.is_empty()).then(|| key_clause(shape, &shape.key));
        let parts = Vec::from_iter(columns.chain(key)).join(", ");
        self.define(&name, &format!("CREATE TABLE IF NOT EXISTS {} ({parts}) ENGINE = InnoDB", name.quoted()))
    }

    fn adopt(&mut self, held: &mut TargetTable, inspected: &Inspected) -> Result<()> {
        let (name, claims) = (held.shape.name.clone(), self.claims(held)?);
        let refused =
            |detail: &str, hint: &str| Err(stopped(format!("cannot write {} to {name}", held.origin), detail, hint));
        let has_rule = |held: &TargetTable| self.sink.options.rename.has_rule_for(&held.origin);
        if !has_rule(held) && claims.iter().any(|claim| claim.token == self.sink.token && !has_rule(&claim.held)) {
            return refused("A table of another database goes there.", "Add the sink again, with a rule in rename.");
        }
        let transactional = format!(
            "SELECT transactions FROM information_schema.tables JOIN information_schema.engines USING (engine) \
             WHERE table_schema = {} AND table_name = {}",
            text_literal(&name.database),
            text_literal(&name.table)
        );
        if self.link.value(&transactional)? != "YES" {
            return refused("Its rows could not commit with the watermark.", "Make it an InnoDB table, or drop it.");
        }
        // With a key, the load itself finds a row that is there already.
        let is_own = |claim: &super::Claim| claim.source_label == self.source_label && claim.held.origin == held.origin;
        if !inspected.has_key()
            && self.sink.options.snapshot
            && claims.iter().all(is_own)
            && !self.link.value(&format!("SELECT 1 FROM {} LIMIT 1", name.quoted()))?.is_empty()
        {
            return refused("It has rows and no key, so a load could repeat them.", "Empty it, or turn snapshot off.");
        }
        if self.sink.options.skips(model::change::Op::Alter) {
            held.shape.fields.retain(|field| inspected.column(&field.name).is_some());
        }
        let missing = held.shape.fields.iter().enumerate().filter(|(_, field)| inspected.column(&field.name).is_none());
        let mut steps = missing.map(|(place, field)| ShapeChange::Add(field.clone(), place));
        steps.try_for_each(|step| self.take_step(&held.shape, &step, None))
    }

    pub(super) fn rename_table(&mut self, held: &TargetTable, to: &TableName) -> Result<bool> {
        let from = &held.shape.name;
        self.require_uncaptured(to)?;
        match (self.inspect(from)?, self.inspect(to)?) {
            (Some(_), None) if self.claims(held)?.is_empty() => {
                self.prepare_for(to)?;
                self.inspected.remove(to);
                self.define(from, &format!("RENAME TABLE {} TO {}", from.quoted(), to.quoted())).map(|()| true)
            }
            (old, new) => Ok(old.is_none() && new.is_some()),
        }
    }

    pub(super) fn take_step(&mut self, shape: &TargetShape, step: &ShapeChange, fill: Fill<'_>) -> Result<()> {
        let (table, found) = (shape.name.quoted(), self.existing(&shape.name)?);
        let literal = fill.map(|(column, value)| default_literal(&self.dialect, column, value).ok_or(column));
        let literal = literal.transpose().map_err(|column| {
            stopped(
                format!("cannot add a column to {}", shape.name),
                format!("The default of {} has no literal.", column.name),
                "",
            )
        })?;
        // These types take no literal default.
        let is_large = |kind: &Type| {
            matches!(
                kind,
                Type::Text { .. } | Type::Blob { .. } | Type::Json | Type::Geometry | Type::Vector | Type::Set { .. }
            )
        };
        let (update, default) =
            if fill.is_some_and(|(column, _)| is_large(&column.kind)) { (literal, None) } else { (None, literal) };
        let action = match step {
            ShapeChange::DropKey => found.has_key().then(|| "DROP PRIMARY KEY".to_owned()),
            ShapeChange::AddKey(key) => (!found.has_key()).then(|| format!("ADD {}", key_clause(shape, key))),
            ShapeChange::Add(field, place) => found.column(&field.name).is_none().then(|| {
                let after = place.checked_sub(1).map(|before| format!("AFTER {}", quote(&shape.fields[before].name)));
                let default = default.map(|literal| format!("DEFAULT {literal}")).unwrap_or_default();
                format!("ADD {} {} {default} {}", quote(&field.name), field.kind, after.as_deref().unwrap_or("FIRST"))
            }),
            ShapeChange::Drop(field) => found.column(&field.name).map(|_| format!("DROP {}", quote(&field.name))),
            ShapeChange::Rename(field, to) => {
                let is_done = found.column(&field.name).is_none() && found.column(to).is_some();
                let (from, to) = (quote(&field.name), quote(to));
                (!is_done).then(|| match self.dialect.server.version < 80000 {
                    true => format!("CHANGE {from} {to} {}", field.kind),
                    false => format!("RENAME COLUMN {from} TO {to}"),
                })
            }
            ShapeChange::Retype(field) => Some(format!("MODIFY {} {}", quote(&field.name), field.kind)),
        };
        action.map_or(Ok(()), |action| self.define(&shape.name, &format!("ALTER TABLE {table} {action}")))?;
        let (ShapeChange::Add(field, _), Some(literal)) = (step, update) else { return Ok(()) };
        let moving = found.0.iter().filter(|column| column.extra.contains("on update"));
        let kept = String::from_iter(moving.map(|column| format!(", {0} = {0}", quote(&column.name))));
        self.define(&shape.name, &format!("UPDATE {table} SET {} = {literal}{kept}", quote(&field.name)))
    }
}
