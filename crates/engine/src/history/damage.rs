//! The error for a stored history whose bytes or rows are wrong.

use model::error::{Error, ErrorCode};

pub fn damaged_history(detail: impl Into<String>) -> Error {
    let hint = "Restore the schema mysql_cdc from a backup, or drop the source and add it again.";
    Error::new(ErrorCode::Damaged, "the stored history is damaged", detail, hint)
}
