//! The statements that insert, update and delete one row.

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Type, quote};
use model::value::{is_refused_when_strict, literal};

use super::compare::{Match, equality, matching};
use super::session::{Expect, GUARD};
use super::{Result, Unrenderable};

/// Without its `;`.
pub struct Statement {
    pub sql: String,
    /// Strict mode would refuse it.
    pub lax: bool,
    /// Where it is not what the script expects of every statement.
    pub expect: Option<Expect>,
}

impl Statement {
    fn new(sql: String, lax: bool) -> Self {
        Self { sql, lax, expect: None }
    }
}

pub struct Row<'a> {
    layout: &'a Layout,
    /// By slot.
    values: Vec<Value<'a>>,
    /// The slots of the columns that MySQL does not compute, in the table's order.
    settable: Vec<usize>,
    table: String,
}

/// Finds one row.
struct Search {
    condition: String,
    /// The clauses that follow the condition in an `UPDATE` or `DELETE`.
    limit: String,
    lax: bool,
}

impl<'a> Row<'a> {
    pub fn new(layout: &'a Layout, row: &'a [u8]) -> Self {
        let mut settable = Vec::from_iter((0..layout.indexes.len()).filter(|&slot| !layout.column(slot).generated));
        settable.sort_by_key(|&slot| layout.indexes[slot]);
        Self { layout, values: Container(row).values().collect(), settable, table: layout.version.name.quoted() }
    }

    /// Does nothing if `unless` is in the table.
    pub fn insert(&self, unless: Option<&Self>) -> Result<Statement> {
        self.require_whole()?;
        let names = Vec::from_iter(self.settable.iter().map(|&slot| self.name(slot))).join(", ");
        let values = self.settable.iter().map(|&slot| self.literal(slot)).collect::<Result<Vec<_>>>()?.join(", ");
        let mut sql = format!("INSERT INTO {} ({names}) SELECT {values} FROM DUAL WHERE {GUARD}", self.table);
        let mut lax = self.stores_laxly(&self.settable);
        // ON DUPLICATE KEY UPDATE would also hit a row that only shares another unique key.
        if let Some(query) = unless.map(Self::query).transpose()? {
            sql += &format!(" AND NOT EXISTS ({})", query.sql);
            lax |= query.lax;
        }
        Ok(Statement::new(sql, lax))
    }

    pub fn delete(&self, checked: bool) -> Result<Statement> {
        let Search { condition, limit, lax } = self.search(if checked { &self.settable } else { &[] })?;
        Ok(Statement::new(format!("DELETE FROM {} WHERE {condition} AND {GUARD}{limit}", self.table), lax))
    }

    /// Sets the columns that differ, if any do. Two redacted values may differ, so they are refused too.
    pub fn update(&self, to: &Self, checked: bool) -> Result<Option<Statement>> {
        let (mut changed, mut verified) = (Vec::new(), Vec::new());
        for &slot in &self.settable {
            let differs = self.value(slot)? != to.value(slot)?;
            changed.extend(differs.then_some(slot));
            verified.extend((checked && (differs || self.layout.key.contains(&slot))).then_some(slot));
        }
        (!changed.is_empty()).then(|| to.assign(&changed, self.search(&verified)?)).transpose()
    }

    /// Sets every column of the row that has this key.
    pub fn overwrite(&self) -> Result<Statement> {
        self.assign(&self.settable, self.search(&[])?)
    }

    /// Deletes the row that holds this key, which `from` is about to take. A collation may make the two keys one.
    pub fn make_room(&self, from: &Self) -> Result<Option<Statement>> {
        let [new, old] = [self.search(&[])?.condition, from.search(&[])?.condition];
        let sql = format!("DELETE FROM {} WHERE {new} AND NOT ({old}) AND {GUARD}", self.table);
        Ok((new != old).then(|| Statement::new(sql, false)))
    }

    pub fn query(&self) -> Result<Statement> {
        let Search { condition, lax, .. } = self.search(&[])?;
        Ok(Statement::new(format!("SELECT 1 FROM {} WHERE {condition}", self.table), lax))
    }

    fn assign(&self, slots: &[usize], Search { condition, limit, lax }: Search) -> Result<Statement> {
        let assignment = |&slot: &usize| Ok(format!("{} = {}", self.name(slot), self.literal(slot)?));
        let mut assignments = slots.iter().map(assignment).collect::<Result<Vec<_>>>()?;
        // ON UPDATE CURRENT_TIMESTAMP spares a column that is assigned.
        for column in &self.layout.version.definition.columns {
            let may_move = matches!(column.kind, Type::DateTime { .. } | Type::Timestamp { .. }) && !column.generated;
            if may_move && !slots.iter().any(|&slot| self.layout.column(slot).id == column.id) {
                assignments.push(format!("{0} = {0}", quote(&column.name)));
            }
        }
        let sql = format!("UPDATE {} SET {} WHERE {condition} AND {GUARD}{limit}", self.table, assignments.join(", "));
        Ok(Statement::new(sql, lax || self.stores_laxly(slots)))
    }

    /// By the key, as its index compares it, and by the exact values in `verified`. Without a key, by every value.
    fn search(&self, verified: &[usize]) -> Result<Search> {
        let keyless = !self.layout.has_key();
        if keyless {
            self.require_whole()?;
        }
        let by_key =
            |&slot: &usize| equality(self.layout.column(slot), self.value(slot)?).ok_or_else(|| self.no_literal(slot));
        let mut conditions = self.layout.key.iter().map(by_key).collect::<Result<Vec<_>>>()?;
        let (mut preferences, mut any_lax) = (Vec::new(), false);
        for &slot in if keyless { &self.settable } else { verified } {
            let Match { condition, best, lax } =
                matching(self.layout.column(slot), self.value(slot)?).ok_or_else(|| self.no_literal(slot))?;
            if !conditions.iter().take(self.layout.key.len()).any(|known| *known == condition) {
                conditions.push(condition);
            }
            preferences.extend(best.map(|best| format!("{best} DESC")));
            any_lax |= lax;
        }
        let limit = match (keyless, preferences.is_empty()) {
            (false, _) => String::new(),
            (true, true) => " LIMIT 1".into(),
            (true, false) => format!(" ORDER BY {} LIMIT 1", preferences.join(", ")),
        };
        Ok(Search { condition: conditions.join(" AND "), limit, lax: any_lax })
    }

    fn require_whole(&self) -> Result<()> {
        let version = &self.layout.version;
        let is_whole = version.omitted.iter().all(|&id| version.definition.column(id).is_none_or(|c| c.generated));
        if is_whole { Ok(()) } else { Err(Unrenderable::Omitted { table: version.name.clone() }) }
    }

    fn stores_laxly(&self, slots: &[usize]) -> bool {
        let refused = |slot| self.value(slot).is_ok_and(|v| is_refused_when_strict(self.layout.column(slot), v));
        slots.iter().copied().any(refused)
    }

    fn name(&self, slot: usize) -> String {
        quote(&self.layout.column(slot).name)
    }

    fn value(&self, slot: usize) -> Result<Value<'a>> {
        let value = *self.values.get(slot).ok_or_else(|| self.no_literal(slot))?;
        if value.is_redacted() {
            let (table, column) = (self.layout.version.name.clone(), self.layout.column(slot).name.clone());
            return Err(Unrenderable::Redacted { table, column });
        }
        Ok(value)
    }

    fn literal(&self, slot: usize) -> Result<String> {
        literal(&self.layout.column(slot).kind, self.value(slot)?).ok_or_else(|| self.no_literal(slot))
    }

    fn no_literal(&self, slot: usize) -> Unrenderable {
        let (table, column) = (self.layout.version.name.clone(), self.layout.column(slot).name.clone());
        Unrenderable::NoLiteral { table, column }
    }
}
