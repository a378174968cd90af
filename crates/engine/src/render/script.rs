//! Chooses the statements that take one row from one state to another.
//!
//! A checked script has one statement for each change, which must find the row just as the history has it. An unchecked
//! one makes the row right whatever it finds, which may take up to three.

use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Column, ForeignKey, TableName};
use model::version::Version;

use super::compare::equality;
use super::row::{RowRenderer, RowStatement};
use super::session::{self, Expect};
use super::unrenderable::Unrenderable;

#[derive(Clone, Copy, Debug)]
pub struct Script {
    /// Whether a row that is not as expected stops the script. Otherwise it is overwritten.
    pub checked: bool,
}

impl Script {
    /// Starts with a comment that holds the summary, sets the session up and starts the transaction.
    pub fn opening(&self, summary: &str) -> Vec<String> {
        session::opening(summary)
    }

    /// Appends the statements that make the row `from` into `to`, where `None` is no row. After an error it has
    /// appended none.
    pub fn change(
        &self,
        layout: &Layout,
        from: Option<&[u8]>,
        to: Option<&[u8]>,
        out: &mut Vec<String>,
    ) -> Result<(), Unrenderable> {
        let from = from.map(|row| RowRenderer::new(layout, row));
        let to = to.map(|row| RowRenderer::new(layout, row));
        let statements = match (&from, &to) {
            (None, None) => Vec::new(),
            (Some(from), None) => vec![from.delete(self.checked)?],
            (None, Some(to)) if self.checked || !layout.has_key() => vec![to.insert()?],
            (None, Some(to)) => vec![to.overwrite()?, to.insert_unless_present(to)?],
            (Some(from), Some(to)) => self.update(layout, from, to)?,
        };
        for RowStatement { sql, lax, expect } in statements {
            let usual = if self.checked { Expect::OneRow } else { Expect::Success };
            session::run(sql, lax, &expect.unwrap_or(usual), &layout.version.name, out);
        }
        Ok(())
    }

    /// Commits unless something failed, and gives the session its settings back.
    pub fn closing(&self) -> Vec<String> {
        session::closing()
    }

    fn update(self, layout: &Layout, from: &RowRenderer, to: &RowRenderer) -> Result<Vec<RowStatement>, Unrenderable> {
        let Some(mut update) = from.update(to, self.checked)? else { return Ok(Vec::new()) };
        if self.checked {
            return Ok(vec![update]);
        }
        if !layout.has_key() {
            return Ok(vec![to.insert_unless_present(from)?, update]);
        }
        // A vanished row cannot come back without its omitted columns, so the script stops there.
        if !layout.version.omitted.is_empty() {
            update.expect = Some(Expect::Found(to.query()?.sql));
            return Ok(vec![update]);
        }
        let mut statements = Vec::with_capacity(3);
        statements.extend(to.make_room(from)?);
        statements.push(update);
        statements.push(to.insert_unless_present(to)?);
        Ok(statements)
    }
}

/// Returns a statement that fails the script if a row of `child` has these values in its foreign key, and no parent has
/// them. Returns `None` if they name no parent.
pub fn reference_check(child: &Version, key: &ForeignKey, values: &[Value<'_>]) -> Option<String> {
    let mut in_child = Vec::new();
    let mut in_parent = Vec::new();
    for ((id, parent), value) in key.columns.iter().zip(&key.parent_columns).zip(values) {
        if value.is_null() {
            return None;
        }
        let column = child.definition.column(*id)?;
        let parent_column = Column { name: parent.clone(), ..column.clone() };
        in_child.push(equality(column, *value)?);
        in_parent.push(equality(&parent_column, *value)?);
    }
    let exists = |table: &TableName, conditions: Vec<String>| {
        format!("EXISTS (SELECT 1 FROM {} WHERE {})", table.quoted(), conditions.join(" AND "))
    };
    let condition = format!("{} OR NOT {}", exists(&key.parent, in_parent), exists(&child.name, in_child));
    Some(session::check(&condition, &child.name, "a row would be left without its parent"))
}
