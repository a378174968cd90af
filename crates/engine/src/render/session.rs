//! What surrounds a script's changes: the session's settings, the transaction, and the chain of steps.
//!
//! Outside a stored program MySQL has no `IF` and no `SIGNAL`, and a client may go on after an error, as `mysql --force`
//! does. So a script keeps its state in the variable `@mysql_cdc`:
//!
//! ```text
//! 'step 0' ──▶ 'step 1' ──▶ 'step 2' ──▶ … ──▶ COMMIT
//!                 │  └─ the SET itself fails: it stays 'step 1' for ever
//!                 └──── a check fails: it holds the cause for ever
//! ```
//!
//! Each step moves on only from the step before it, and each change and the `COMMIT` name the step that they follow.
//! After any failure, or in a new session after a lost connection, nothing more is therefore changed. The script's end
//! rolls back, prints the cause and raises it as an error.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use binlog::rows::encode;
use model::value::text_literal;

/// Without `NO_BACKSLASH_ESCAPES`, some clients take a backslash in a name for an escape.
pub const LAX_MODE: &str = "'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES'";
pub const STRICT_MODE: &str = "'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'";

/// A script saves each of these session variables, gives it this value, and restores it at the end.
const SETTINGS: [(&str, &str); 10] = [
    ("character_set_client", "'utf8mb4'"),
    ("collation_connection", "'utf8mb4_bin'"),
    ("time_zone", "'+00:00'"),
    ("sql_mode", STRICT_MODE),
    ("sql_safe_updates", "0"),
    ("sql_select_limit", "18446744073709551615"),
    ("foreign_key_checks", "0"),
    ("unique_checks", "1"),
    ("completion_type", "'NO_CHAIN'"),
    // A deadlock ends the transaction, and what follows must not commit by itself.
    ("autocommit", "0"),
];

/// These are changed on MySQL alone, where the optimizer's trace shows whether a trigger has fired.
const TRACE_SETTINGS: [(&str, &str); 4] = [
    ("optimizer_trace", "'enabled=off'"),
    ("optimizer_trace_offset", "-1"),
    ("optimizer_trace_limit", "1"),
    ("optimizer_trace_max_mem_size", "0"),
];

/// This expression says why the script has stopped.
const CAUSE: &str = "CONCAT_WS(': ', @mysql_cdc_outcome, \
    IF(IFNULL(@mysql_cdc, 'step 0') LIKE 'step %', 'a statement failed, as the first error says', @mysql_cdc))";

/// A fault stops the script if its condition holds.
#[derive(Clone)]
pub struct Fault {
    pub condition: String,
    /// This expression names the table, the key and the cause.
    pub message: String,
}

/// This collects the statements of one script, and numbers its steps.
#[derive(Default)]
pub struct ScriptWriter {
    step: u64,
    /// This comment goes before the next statement.
    comment: Option<String>,
    statements: Vec<String>,
}

impl ScriptWriter {
    /// Starts with a comment of these lines, and sets the session up.
    pub fn open(lines: &[String]) -> Self {
        let mut writer = Self::default();
        writer.comment(lines);
        writer.push(format!("SET {};", settings(|name, _| format!("@mysql_cdc_{name} = @@session.{name}"))));
        // START TRANSACTION would commit the first half of a script that was stopped in this session.
        writer.push("SET @mysql_cdc_sql = IF(@mysql_cdc IS NULL, 'DO 0', 'ROLLBACK AND NO CHAIN NO RELEASE');");
        writer.execute_prepared();
        let values = settings(|name, value| format!("{name} = {value}"));
        writer.push(format!(
            "SET {values}, @mysql_cdc_sql = NULL, @mysql_cdc_outcome = _utf8mb4 'rolled back' COLLATE utf8mb4_bin, \
             @mysql_cdc = _utf8mb4 'step 0' COLLATE utf8mb4_bin;"
        ));
        writer
    }

    /// Gives out the statements that have been written since the last call.
    pub fn take(&mut self) -> Vec<String> {
        std::mem::take(&mut self.statements)
    }

    /// Puts a comment before the next statement. A driver would refuse a comment that stood alone.
    pub fn comment(&mut self, lines: &[String]) {
        // A line must not end its comment, open another, or look like the end of a statement.
        let harmless = |line: &String| {
            line.replace(|c: char| c.is_control() || c == ';', " ").replace("*/", "* /").replace("/*", "/ *")
        };
        self.comment = Some(format!("/* {} */", Vec::from_iter(lines.iter().map(harmless)).join("\n   ")));
    }

    /// Appends a statement that is no part of the chain of steps.
    pub fn push(&mut self, statement: impl Into<String>) {
        let statement = statement.into();
        self.statements.push(match self.comment.take() {
            Some(comment) => format!("{comment}\n{statement}"),
            None => statement,
        });
    }

    /// This condition holds if every step so far has passed.
    pub(super) fn guard(&self) -> String {
        format!("@mysql_cdc = 'step {}'", self.step)
    }

    /// Appends a step. Its assignments and faults all see the variables as they were before it.
    pub(super) fn step(&mut self, assignments: &[String], faults: &[Fault]) {
        let guard = self.guard();
        self.step += 1;
        let mut next = format!("'step {}'", self.step);
        for Fault { condition, message } in faults.iter().rev() {
            next = format!("IF({condition}, {message}, {next})");
        }
        let state = format!("@mysql_cdc = IF({guard}, {next}, @mysql_cdc)");
        self.push(format!("SET {};", [assignments, &[state]].concat().join(",\n  ")));
    }

    /// Appends the step that must directly follow any statement that is not a step. `failure` says what went wrong if
    /// that statement failed.
    pub(super) fn confirm(&mut self, failure: &str, assignments: &[String], mut faults: Vec<Fault>) {
        // ROW_COUNT() is -1 after an error.
        faults.insert(0, Fault { condition: "ROW_COUNT() < 0".into(), message: text_literal(failure) });
        self.step(&[assignments, &["@mysql_cdc_sql = NULL".into()]].concat(), &faults);
    }

    /// Makes the text of a statement ready for [`Self::execute_prepared`], or that of one which does nothing unless the
    /// condition holds.
    pub(super) fn prepare_if(&mut self, condition: &str, text: &str) {
        let choice = format!("@mysql_cdc_sql = IF({} AND {condition}, {text}, 'DO 0')", self.guard());
        self.step(&[choice], &[]);
    }

    pub(super) fn execute_prepared(&mut self) {
        self.push("PREPARE mysql_cdc FROM @mysql_cdc_sql;");
        self.push("EXECUTE mysql_cdc;");
    }

    /// Runs a statement, which has no `;`, if all has gone well and the condition holds.
    pub fn run_if(&mut self, condition: &str, statement: &str, failure: &str) {
        self.prepare_if(condition, &statement_literal(statement));
        self.execute_prepared();
        self.confirm(failure, &[], Vec::new());
    }

    /// Stops the script if one of the faults holds.
    pub fn check(&mut self, faults: &[Fault]) {
        if !faults.is_empty() {
            self.step(&[], faults);
        }
    }

    /// Lets the session take `BINLOG` statements. It must come before the transaction.
    pub fn allow_row_events(&mut self) {
        self.comment(&["BINLOG statements write the rows as a replica would, and so fire no trigger.".into()]);
        self.push(binlog_statement(&encode::format_description()));
        self.confirm("this user may not run BINLOG statements", &[], Vec::new());
        self.push("SET foreign_key_checks = 0 /*!50700 , gtid_next = 'AUTOMATIC' */;");
    }

    pub fn begin(&mut self) {
        self.push("START TRANSACTION;");
        self.confirm("the transaction cannot be started", &[], Vec::new());
    }

    /// Commits if every step has passed, and otherwise rolls back.
    pub fn commit(&mut self) {
        self.comment(&["Commit if every step has passed, and otherwise roll back.".into()]);
        self.run_if("TRUE", "COMMIT", "the COMMIT failed");
        self.push("ROLLBACK;");
        self.push(format!("SET @mysql_cdc_outcome = IF({}, 'the rows are committed', 'rolled back');", self.guard()));
    }

    /// Prints the cause and raises it as an error, unless every step has passed. It goes before a statement that cannot
    /// be made to depend on the steps.
    ///
    /// A bad value for a setting is an error under every `sql_mode`, and the error quotes the value's first 200 bytes.
    pub fn stop_if_failed(&mut self) {
        let guard = self.guard();
        self.push(format!("SELECT {CAUSE} AS stopped FROM DUAL WHERE ({guard}) IS NOT TRUE;"));
        self.push(format!("SET unique_checks = IF({guard}, IF(@@unique_checks, 'ON', 'OFF'), {CAUSE});"));
    }

    /// Gives the session its settings back, and ends in an error unless every step has passed.
    pub fn close(&mut self) {
        self.push("DEALLOCATE PREPARE mysql_cdc;");
        self.push(format!("SET {};", settings(|name, _| format!("{name} = @mysql_cdc_{name}"))));
        self.stop_if_failed();
        self.push("SET @mysql_cdc = NULL;");
    }
}

/// Lists an assignment for each setting. MariaDB ignores a comment that names a version of MySQL from 5.7 on.
fn settings(assignment: impl Fn(&str, &str) -> String) -> String {
    let list = |settings: &[(&str, &str)]| {
        Vec::from_iter(settings.iter().map(|(name, value)| assignment(name, value))).join(", ")
    };
    format!("{} /*!50700 , {} */", list(&SETTINGS), list(&TRACE_SETTINGS))
}

/// Returns SQL as a string. It is in double quotes where it can be, so that the literals within it stay readable.
pub(super) fn statement_literal(sql: &str) -> String {
    if sql.contains(|c: char| c == '\\' || (c.is_control() && c != '\n')) {
        return text_literal(sql);
    }
    format!("\"{}\"", sql.replace('"', "\"\""))
}

pub fn binlog_statement(events: &[u8]) -> String {
    format!("BINLOG '{}';", STANDARD.encode(events))
}
