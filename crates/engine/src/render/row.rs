//! The values of one row, as parts of statements.

use model::jsonb::{Container, Value};
use model::layout::Layout;
use model::schema::Column;
use model::value::{is_refused_when_strict, literal};

use super::compare::{ValueMatch, matching};
use super::unrenderable::Unrenderable;

/// A label shows at most so many characters of a value, and so many columns of a row without a key.
const LABEL_CHARACTERS: usize = 64;
const LABEL_COLUMNS: usize = 3;

pub struct RowValues<'a> {
    layout: &'a Layout,
    /// The values are in the order of their slots.
    values: Vec<Value<'a>>,
}

impl<'a> RowValues<'a> {
    pub fn new(layout: &'a Layout, row: &'a [u8]) -> Self {
        Self { layout, values: Container(row).values().collect() }
    }

    pub fn value(&self, slot: usize) -> Result<Value<'a>, Unrenderable> {
        let value = *self.values.get(slot).ok_or_else(|| self.no_literal(slot))?;
        if value.is_redacted() {
            let table = self.layout.version.name.clone();
            let column = self.layout.column(slot).name.clone();
            return Err(Unrenderable::Redacted { table, column });
        }
        Ok(value)
    }

    /// Returns the values in these slots, or `None` if one is NULL or redacted, and so equals no other.
    pub fn comparable(&self, slots: &[usize]) -> Option<Vec<Value<'a>>> {
        slots.iter().map(|&slot| self.value(slot).ok().filter(|value| !value.is_null())).collect()
    }

    pub fn literal(&self, slot: usize) -> Result<String, Unrenderable> {
        literal(&self.layout.column(slot).kind, self.value(slot)?).ok_or_else(|| self.no_literal(slot))
    }

    /// Whether strict mode would refuse to store one of these values.
    pub fn stores_laxly(&self, slots: &[usize]) -> bool {
        let is_refused =
            |slot| self.value(slot).is_ok_and(|value| is_refused_when_strict(self.layout.column(slot), value));
        slots.iter().copied().any(is_refused)
    }

    /// Returns a condition that the columns hold just these values. `best` lists the terms of an `ORDER BY` that puts
    /// the likeliest of several such rows first.
    pub fn matching(&self, slots: &[usize]) -> Result<ValueMatch, Unrenderable> {
        let mut conditions = Vec::with_capacity(slots.len());
        let mut preferences = Vec::new();
        let mut any_lax = false;
        for &slot in slots {
            let ValueMatch { condition, best, lax } =
                matching(self.layout.column(slot), self.value(slot)?).ok_or_else(|| self.no_literal(slot))?;
            conditions.push(condition);
            preferences.extend(best.map(|best| format!("{best} DESC")));
            any_lax |= lax;
        }
        let condition = if conditions.is_empty() { "TRUE".into() } else { conditions.join(" AND ") };
        Ok(ValueMatch { condition, best: (!preferences.is_empty()).then(|| preferences.join(", ")), lax: any_lax })
    }

    /// Names the row for a person, as `(id=7)` does.
    pub fn label(&self) -> String {
        let layout = self.layout;
        let mut slots = layout.key.clone();
        if slots.is_empty() {
            slots.extend(settable_slots(layout).into_iter().take(LABEL_COLUMNS));
        }
        label(slots.iter().filter_map(|&slot| Some((layout.column(slot), *self.values.get(slot)?))))
    }

    pub fn no_literal(&self, slot: usize) -> Unrenderable {
        let table = self.layout.version.name.clone();
        let column = self.layout.column(slot).name.clone();
        Unrenderable::NoLiteral { table, column }
    }
}

pub fn label<'a>(parts: impl Iterator<Item = (&'a Column, Value<'a>)>) -> String {
    let show = |(column, value): (&Column, Value<'_>)| {
        let value = value.shown();
        let text = value.as_str().map_or_else(|| value.to_json(), str::to_owned);
        format!("{}={}", column.name, String::from_iter(text.chars().take(LABEL_CHARACTERS)))
    };
    let text = Vec::from_iter(parts.map(show)).join(" ");
    format!("({})", text.replace("\\x", "0x").replace(|c: char| c.is_control() || c == '\\', "?"))
}

/// Returns the slots of the columns that MySQL does not compute, in the table's order.
pub fn settable_slots(layout: &Layout) -> Vec<usize> {
    let mut slots = Vec::from_iter((0..layout.indexes.len()).filter(|&slot| !layout.column(slot).generated));
    slots.sort_by_key(|&slot| layout.indexes[slot]);
    slots
}

/// Fails if the history lacks a column that MySQL does not compute.
pub fn require_whole(layout: &Layout) -> Result<(), Unrenderable> {
    let version = &layout.version;
    let is_whole =
        version.omitted.iter().all(|&id| version.definition.column(id).is_none_or(|column| column.generated));
    if is_whole { Ok(()) } else { Err(Unrenderable::Omitted { table: version.name.clone() }) }
}
