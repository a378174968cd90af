//! The sink's target that keeps tables in MySQL or MariaDB.
//!
//! The watermark, and the note on each table, are rows in the target's database `mysql_cdc`. They commit together with
//! the rows that they speak of.
//!
//! ```text
//! target       `MySqlTarget`, which the planner drives
//! tables       DDL that is safe to repeat after a crash
//! indexes      the secondary indexes
//! rows         `DELETE` and `INSERT`, many rows to a statement
//! state        the watermark and the notes
//! inspection   a table as the server shows it
//! link         the session
//! ```

mod indexes;
mod inspection;
mod link;
mod rounding;
mod rows;
mod state;
mod tables;
mod target;

pub use link::check_login;
pub use target::{MySqlSinkSettings, MySqlTarget};
