//! The statements that insert, update and delete one row.

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::{Type, quote};
use model::value::{is_refused_when_strict, literal};

use super::compare::{ValueMatch, equality, matching};
use super::session::{Expect, GUARD};
use super::unrenderable::Unrenderable;

/// This is one statement of a script, without its `;`.
pub struct RowStatement {
    pub sql: String,
    /// Strict mode would refuse it.
    pub lax: bool,
    /// This is set if the statement must meet another condition than the script's usual one.
    pub expect: Option<Expect>,
}

impl RowStatement {
    fn new(sql: String, lax: bool) -> Self {
        Self { sql, lax, expect: None }
    }
}

/// This renders the statements about one row.
pub struct RowRenderer<'a> {
    layout: &'a Layout,
    /// The values are in the order of their slots.
    values: Vec<Value<'a>>,
    /// These are the slots of the columns that MySQL does not compute, in the table's order.
    settable: Vec<usize>,
    table: String,
}

/// This is the part of a statement that finds one row.
struct RowSearch {
    condition: String,
    /// These clauses follow the condition in an `UPDATE` or `DELETE`.
    limit: String,
    lax: bool,
}

impl<'a> RowRenderer<'a> {
    pub fn new(layout: &'a Layout, row: &'a [u8]) -> Self {
        let mut settable = Vec::from_iter((0..layout.indexes.len()).filter(|&slot| !layout.column(slot).generated));
        settable.sort_by_key(|&slot| layout.indexes[slot]);
        Self { layout, values: Container(row).values().collect(), settable, table: layout.version.name.quoted() }
    }

    /// Does nothing if `unless` is in the table.
    pub fn insert(&self) -> Result<RowStatement, Unrenderable> {
        self.require_whole()?;
        let names = Vec::from_iter(self.settable.iter().map(|&slot| self.name(slot))).join(", ");
        let values = self.settable.iter().map(|&slot| self.literal(slot)).collect::<Result<Vec<_>, _>>()?.join(", ");
        let sql = format!("INSERT INTO {} ({names}) SELECT {values} FROM DUAL WHERE {GUARD}", self.table);
        Ok(RowStatement::new(sql, self.stores_laxly(&self.settable)))
    }

    /// Inserts this row unless `other` is in the table. `ON DUPLICATE KEY UPDATE` would not do, since it also hits a
    /// row that only shares another unique key.
    pub fn insert_unless_present(&self, other: &Self) -> Result<RowStatement, Unrenderable> {
        let mut insert = self.insert()?;
        let query = other.query()?;
        insert.sql += &format!(" AND NOT EXISTS ({})", query.sql);
        insert.lax |= query.lax;
        Ok(insert)
    }

    pub fn delete(&self, checked: bool) -> Result<RowStatement, Unrenderable> {
        let RowSearch { condition, limit, lax } = self.search(if checked { &self.settable } else { &[] })?;
        Ok(RowStatement::new(format!("DELETE FROM {} WHERE {condition} AND {GUARD}{limit}", self.table), lax))
    }

    /// Sets the columns that differ, if any do. Two redacted values may differ, so they are refused too.
    pub fn update(&self, to: &Self, checked: bool) -> Result<Option<RowStatement>, Unrenderable> {
        let mut changed = Vec::new();
        let mut verified = Vec::new();
        for &slot in &self.settable {
            let differs = self.value(slot)? != to.value(slot)?;
            if differs {
                changed.push(slot);
            }
            if checked && (differs || self.layout.key.contains(&slot)) {
                verified.push(slot);
            }
        }
        if changed.is_empty() {
            return Ok(None);
        }
        to.assign(&changed, self.search(&verified)?).map(Some)
    }

    /// Sets every column of the row that has this key.
    pub fn overwrite(&self) -> Result<RowStatement, Unrenderable> {
        self.assign(&self.settable, self.search(&[])?)
    }

    /// Deletes the row that holds this key, which `from` is about to take. A collation may make the two keys one.
    pub fn make_room(&self, from: &Self) -> Result<Option<RowStatement>, Unrenderable> {
        let new = self.search(&[])?.condition;
        let old = from.search(&[])?.condition;
        if new == old {
            return Ok(None);
        }
        let sql = format!("DELETE FROM {} WHERE {new} AND NOT ({old}) AND {GUARD}", self.table);
        Ok(Some(RowStatement::new(sql, false)))
    }

    /// Returns a `SELECT` that finds the row.
    pub fn query(&self) -> Result<RowStatement, Unrenderable> {
        let RowSearch { condition, lax, .. } = self.search(&[])?;
        Ok(RowStatement::new(format!("SELECT 1 FROM {} WHERE {condition}", self.table), lax))
    }

    fn assign(
        &self,
        slots: &[usize],
        RowSearch { condition, limit, lax }: RowSearch,
    ) -> Result<RowStatement, Unrenderable> {
        let mut assignments = Vec::with_capacity(slots.len());
        for &slot in slots {
            assignments.push(format!("{} = {}", self.name(slot), self.literal(slot)?));
        }
        // ON UPDATE CURRENT_TIMESTAMP spares a column that is assigned.
        for column in &self.layout.version.definition.columns {
            let may_move = matches!(column.kind, Type::DateTime { .. } | Type::Timestamp { .. }) && !column.generated;
            if may_move && !slots.iter().any(|&slot| self.layout.column(slot).id == column.id) {
                assignments.push(format!("{0} = {0}", quote(&column.name)));
            }
        }
        let sql = format!("UPDATE {} SET {} WHERE {condition} AND {GUARD}{limit}", self.table, assignments.join(", "));
        Ok(RowStatement::new(sql, lax || self.stores_laxly(slots)))
    }

    /// Finds the row by its key, as the index compares it, and by the exact values in `verified`. A row without a key
    /// is found by every value.
    fn search(&self, verified: &[usize]) -> Result<RowSearch, Unrenderable> {
        let has_key = self.layout.has_key();
        if !has_key {
            self.require_whole()?;
        }
        let mut conditions = Vec::new();
        for &slot in &self.layout.key {
            let condition = equality(self.layout.column(slot), self.value(slot)?);
            conditions.push(condition.ok_or_else(|| self.no_literal(slot))?);
        }
        let key_conditions = conditions.len();
        let exact_slots = if has_key { verified } else { &self.settable };
        let mut preferences = Vec::new();
        let mut any_lax = false;
        for &slot in exact_slots {
            let ValueMatch { condition, best, lax } =
                matching(self.layout.column(slot), self.value(slot)?).ok_or_else(|| self.no_literal(slot))?;
            if !conditions[..key_conditions].contains(&condition) {
                conditions.push(condition);
            }
            if let Some(best) = best {
                preferences.push(format!("{best} DESC"));
            }
            any_lax |= lax;
        }
        let limit = if has_key {
            String::new()
        } else if preferences.is_empty() {
            " LIMIT 1".into()
        } else {
            format!(" ORDER BY {} LIMIT 1", preferences.join(", "))
        };
        Ok(RowSearch { condition: conditions.join(" AND "), limit, lax: any_lax })
    }

    /// Fails if the history lacks a column that MySQL does not compute.
    fn require_whole(&self) -> Result<(), Unrenderable> {
        let version = &self.layout.version;
        let is_whole =
            version.omitted.iter().all(|&id| version.definition.column(id).is_none_or(|column| column.generated));
        if is_whole { Ok(()) } else { Err(Unrenderable::Omitted { table: version.name.clone() }) }
    }

    /// Whether strict mode would refuse one of these values.
    fn stores_laxly(&self, slots: &[usize]) -> bool {
        let refused =
            |slot| self.value(slot).is_ok_and(|value| is_refused_when_strict(self.layout.column(slot), value));
        slots.iter().copied().any(refused)
    }

    fn name(&self, slot: usize) -> String {
        quote(&self.layout.column(slot).name)
    }

    fn value(&self, slot: usize) -> Result<Value<'a>, Unrenderable> {
        let value = *self.values.get(slot).ok_or_else(|| self.no_literal(slot))?;
        if value.is_redacted() {
            let table = self.layout.version.name.clone();
            let column = self.layout.column(slot).name.clone();
            return Err(Unrenderable::Redacted { table, column });
        }
        Ok(value)
    }

    fn literal(&self, slot: usize) -> Result<String, Unrenderable> {
        literal(&self.layout.column(slot).kind, self.value(slot)?).ok_or_else(|| self.no_literal(slot))
    }

    fn no_literal(&self, slot: usize) -> Unrenderable {
        let table = self.layout.version.name.clone();
        let column = self.layout.column(slot).name.clone();
        Unrenderable::NoLiteral { table, column }
    }
}
