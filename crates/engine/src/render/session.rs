//! What surrounds the changes: the session's settings, the transaction, and the check after each statement.
//!
//! `@mysql_cdc` is `'ok'` from the opening until a check fails. Every change and the `COMMIT` depend on it, so a client
//! that goes on after an error, or in a new session after a lost connection, changes nothing more.

use model::schema::TableName;
use model::value::text_literal;

/// This condition holds until a check fails.
pub const GUARD: &str = "@mysql_cdc = 'ok'";

/// Without `NO_BACKSLASH_ESCAPES`, some clients take a backslash in a name for an escape.
pub const LAX_MODE: &str = "'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES'";
pub const STRICT_MODE: &str = "'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'";

/// A script saves each of these session variables, gives it this value, and restores it at the end.
const SETTINGS: [(&str, &str); 9] = [
    ("character_set_client", "'utf8mb4'"),
    ("collation_connection", "'utf8mb4_bin'"),
    ("time_zone", "'+00:00'"),
    ("sql_mode", STRICT_MODE),
    ("sql_safe_updates", "0"),
    ("foreign_key_checks", "0"),
    ("unique_checks", "1"),
    ("completion_type", "'NO_CHAIN'"),
    // A deadlock ends the transaction, and what follows must not commit by itself.
    ("autocommit", "0"),
];

/// This says what must hold after a statement.
pub enum Expect {
    /// The statement changed one row. An update that matches its row also changes it, so `CLIENT_FOUND_ROWS` makes no
    /// difference.
    OneRow,
    Success,
    /// The statement succeeded, and this query finds a row.
    Found(String),
}

pub fn opening(summary: &str) -> Vec<String> {
    // The summary must not end its comment, open another, or look like the end of a statement.
    let summary = summary.replace(|c: char| c.is_control() || c == ';', " ").replace("*/", "* /").replace("/*", "/ *");
    let saved = SETTINGS.map(|(name, _)| format!("@mysql_cdc_{name} = @@session.{name}")).join(", ");
    let settings = SETTINGS.map(|(name, value)| format!("{name} = {value}")).join(", ");
    let warning = "Warning: triggers will fire. If a statement or a check fails, nothing is committed.";
    let mut out = vec![format!("/* {}. {warning} */ SET {saved};", summary.trim_end_matches(['.', ' ']))];
    // START TRANSACTION would commit the first half of a script that was stopped in this session.
    out.extend(run_if("@mysql_cdc IS NOT NULL", "ROLLBACK AND NO CHAIN NO RELEASE"));
    out.extend([format!("SET {settings}, @mysql_cdc = _utf8mb4 'ok';"), "START TRANSACTION;".into()]);
    out
}

pub fn closing() -> Vec<String> {
    let restored = SETTINGS.map(|(name, _)| format!("{name} = @mysql_cdc_{name}")).join(", ");
    let mut out = Vec::from(run_if(GUARD, "COMMIT"));
    out.extend([
        "ROLLBACK;".into(),
        raise_unless(GUARD, "CONCAT_WS(': ', 'rolled back', @mysql_cdc)"),
        format!("SET {restored}, @mysql_cdc = NULL;"),
    ]);
    out
}

/// Appends a statement and its check. `lax` lifts strict mode for it.
pub fn run(sql: String, lax: bool, expect: &Expect, table: &TableName, out: &mut Vec<String>) {
    // ROW_COUNT() is -1 after an error.
    let (condition, complaint) = match expect {
        Expect::OneRow => ("ROW_COUNT() = 1".into(), "a row has moved or cannot be written"),
        Expect::Success => ("ROW_COUNT() >= 0".into(), "a row cannot be written"),
        Expect::Found(query) => {
            (format!("ROW_COUNT() >= 0 AND EXISTS ({query})"), "a row is gone or cannot be written")
        }
    };
    if lax {
        out.push(format!("SET sql_mode = {LAX_MODE};"));
    }
    out.push(sql + ";");
    out.push(check(&condition, table, complaint));
    if lax {
        out.push(format!("SET sql_mode = {STRICT_MODE};"));
    }
}

/// Returns a statement that fails the script unless the condition holds.
pub fn check(condition: &str, table: &TableName, complaint: &str) -> String {
    let message = text_literal(&format!("{table}: {complaint}"));
    // The first failure is kept: the statements after it match no row because of it.
    raise_unless(condition, &format!("@mysql_cdc := IF({GUARD}, {message}, @mysql_cdc)"))
}

/// `SIGNAL` takes no condition outside a stored program. A bad value for a setting is an error under every `sql_mode`,
/// and the error quotes the value, which MySQL evaluates again for that.
fn raise_unless(condition: &str, message: &str) -> String {
    format!("SET foreign_key_checks = IF({condition}, 'OFF', {message});")
}

/// There is no `IF` statement outside a stored program, so the statement is chosen as text, and then prepared.
fn run_if(condition: &str, statement: &str) -> [String; 4] {
    [
        format!("SET @mysql_cdc_step = IF({condition}, '{statement}', 'DO 0');"),
        "PREPARE mysql_cdc_step FROM @mysql_cdc_step;".into(),
        "EXECUTE mysql_cdc_step;".into(),
        "DEALLOCATE PREPARE mysql_cdc_step;".into(),
    ]
}
