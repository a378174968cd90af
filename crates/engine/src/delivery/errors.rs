//! The errors that all targets share, and the search for the row that a target rejects.

use model::error::{Error, ErrorCode, Result};
use model::jsonb::Container;
use model::layout::Layout;

/// An error shows at most so many characters of a row or a key.
const SHOWN_CHARACTERS: usize = 300;

/// Makes an error that the user must mend.
pub fn stopped(message: impl Into<String>, detail: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

/// Writes the rows in one attempt if the target takes them, and otherwise half by half.
///
/// An attempt that fails with the code `Query` must leave nothing written. Such an error ends as one that names the
/// first row which is rejected on its own.
pub fn write_or_blame<Row: AsRef<[u8]>>(
    layout: &Layout,
    rows: &[Row],
    attempt: &mut dyn FnMut(&[Row]) -> Result<()>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let error = match attempt(rows) {
        Err(error) if error.code == ErrorCode::Query => error,
        outcome => return outcome,
    };
    if let [row] = rows {
        return Err(rejected(layout, row.as_ref(), error));
    }
    for half in rows.chunks(rows.len().div_ceil(2)) {
        write_or_blame(layout, half, attempt)?;
    }
    Ok(())
}

/// Makes the error for a row that the target does not take. Only its detail holds values.
pub fn rejected(layout: &Layout, row: &[u8], cause: Error) -> Error {
    let shown =
        |object: &[u8]| String::from_iter(Container(object).document().to_json().chars().take(SHOWN_CHARACTERS));
    let which = match layout.key_object(row) {
        Ok(Some(key)) => format!("Its key is {}", shown(&key)),
        _ => format!("It is {}", shown(row)),
    };
    let message = format!("the target rejects a row of {}", layout.version.name);
    stopped(message, format!("{which}. {}", cause.detail), "Mend the table in the target; the row is not lost.")
}

/// Makes the error for a delete that finds no row in a table without a key. If the row is there in another form, it
/// would never be found again, so the planner answers this code by loading the table anew.
pub fn missing_row() -> Error {
    let detail = "It is to be deleted, and the target does not have it.";
    Error::new(
        ErrorCode::NoObject,
        "a row is missing",
        detail,
        "Drop the table in the target, to have it loaded again.",
    )
}

/// Makes the error for a table that others are using in a way that the sink must not disturb. It mends itself.
pub fn busy(message: impl Into<String>, detail: impl Into<String>) -> Error {
    Error::new(ErrorCode::TimedOut, message, detail, "Look in the target for a long transaction.")
}
