//! Applies what a statement says to a table's definition, and judges what that did to the stored rows.
//!
//! `table` leads. It has `columns`, `foreign_keys`, `indexes` and `row_key` make the new definition, in the order in
//! which the server does. For an `ALTER TABLE` it then asks `copying` and `widening` whether values may have changed,
//! and `fill` what the old rows hold in each new column.
//!
//! `details`, with `checks` and `partitions`, then follows what bears on no row. It never finds the definition in doubt:
//! what it cannot follow, it notes among the details.
//!
//! A function that returns `None` has found the definition in doubt: the server would have refused the statement on
//! the table as it is tracked, or servers differ on the outcome.

mod checks;
mod columns;
mod copying;
mod details;
mod effect;
mod fill;
mod foreign_keys;
mod indexes;
mod partitions;
mod revert;
mod row_key;
mod table;
mod triggers;
mod types;
mod widening;

pub use effect::RowEffect;
pub use revert::revert;
pub use table::{Altered, alter, create, create_like, rename};
pub use triggers::add_trigger;
pub use widening::widens;
