//! Changes to MySQL statements: the text of undo and replay scripts, and in [`copy`], what a sink sends.
//!
//! Each string is one statement that ends in `;`. A script runs alike through the `mysql` client and through a driver,
//! on every server, whatever the session's settings were.

mod compare;
pub mod copy;
mod row;
mod session;

use model::jsonb::Value;
use model::layout::Layout;
use model::schema::{Column, ForeignKey, TableName};
use model::version::Version;
use row::{Row, Statement};
use session::Expect;
pub use session::{LAX_MODE, STRICT_MODE};

#[derive(Clone, Copy, Debug)]
pub struct Script {
    /// Whether a row that is not as expected stops the script. Otherwise it is overwritten.
    pub checked: bool,
}

/// Why a change has no exact statement. It never holds a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unrenderable {
    #[error("a value in column {column} of {table} is redacted")]
    Redacted { table: TableName, column: String },
    #[error("a whole row of {table} is needed, but exclude_columns leaves some of its columns out")]
    Omitted { table: TableName },
    #[error("a value in column {column} of {table} cannot be written in SQL")]
    NoLiteral { table: TableName, column: String },
}

type Result<T> = std::result::Result<T, Unrenderable>;

/// A statement that fails the script if a row of `child` has these values in its foreign key, and no parent has them.
/// `None` if they name no parent.
pub fn reference_check(child: &Version, key: &ForeignKey, values: &[Value<'_>]) -> Option<String> {
    let (mut in_child, mut in_parent) = (Vec::new(), Vec::new());
    for ((id, parent), value) in key.columns.iter().zip(&key.parent_columns).zip(values) {
        let column = child.definition.column(*id).filter(|_| !value.is_null())?;
        in_child.push(compare::equality(column, *value)?);
        in_parent.push(compare::equality(&Column { name: parent.clone(), ..column.clone() }, *value)?);
    }
    let exists = |table: &TableName, conditions: Vec<String>| {
        format!("EXISTS (SELECT 1 FROM {} WHERE {})", table.quoted(), conditions.join(" AND "))
    };
    let condition = format!("{} OR NOT {}", exists(&key.parent, in_parent), exists(&child.name, in_child));
    Some(session::check(&condition, &child.name, "a row would be left without its parent"))
}

impl Script {
    /// Starts with a comment that holds the summary, sets the session up and starts the transaction.
    pub fn opening(&self, summary: &str) -> Vec<String> {
        session::opening(summary)
    }

    /// Appends the statements that make the row `from` into `to`, where `None` is no row. After an error, none.
    pub fn change(&self, layout: &Layout, from: Option<&[u8]>, to: Option<&[u8]>, out: &mut Vec<String>) -> Result<()> {
        let [from, to] = [from, to].map(|row| row.map(|row| Row::new(layout, row)));
        let statements = match (&from, &to) {
            (None, None) => Vec::new(),
            (Some(from), None) => vec![from.delete(self.checked)?],
            (None, Some(to)) if self.checked || !layout.has_key() => vec![to.insert(None)?],
            (None, Some(to)) => vec![to.overwrite()?, to.insert(Some(to))?],
            (Some(from), Some(to)) => self.update(layout, from, to)?,
        };
        for Statement { sql, lax, expect } in statements {
            let expect = expect.unwrap_or(if self.checked { Expect::OneRow } else { Expect::Success });
            session::run(sql, lax, &expect, &layout.version.name, out);
        }
        Ok(())
    }

    /// Commits unless something failed, and gives the session its settings back.
    pub fn closing(&self) -> Vec<String> {
        session::closing()
    }

    fn update(self, layout: &Layout, from: &Row, to: &Row) -> Result<Vec<Statement>> {
        let Some(update) = from.update(to, self.checked)? else { return Ok(Vec::new()) };
        if self.checked {
            return Ok(vec![update]);
        }
        if !layout.has_key() {
            return Ok(vec![to.insert(Some(from))?, update]);
        }
        // A vanished row cannot come back without its omitted columns, so the script stops there.
        if !layout.version.omitted.is_empty() {
            return Ok(vec![Statement { expect: Some(Expect::Found(to.query()?.sql)), ..update }]);
        }
        Ok(to.make_room(from)?.into_iter().chain([update, to.insert(Some(to))?]).collect())
    }
}
