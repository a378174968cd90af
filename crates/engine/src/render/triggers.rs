//! Keeps triggers from spoiling a script.
//!
//! A trigger that the user can see is found in `information_schema`, and the statement that would fire it does nothing.
//! But MySQL shows none to a user without the `TRIGGER` grant. It does mark the optimizer's trace of a statement as
//! `INSUFFICIENT_PRIVILEGES` once that has run a program of another definer, even an empty one. A user who is the
//! definer, or has every privilege, gets no such mark, but sees the trigger. MariaDB counts the triggers that it runs.
//! In each case the script rolls back.
//!
//! `BINLOG` statements fire no trigger, obey the transaction, and are logged as ordinary rows.

use model::value::text_literal;

use super::batch::BatchAction;
use super::session::{Fault, ScriptWriter};
use super::step::{ScriptTable, Triggers};

const ADVICE: &str = "Pass triggers => 'bypass' to fire none, or triggers => 'fire' to let them.";

/// This counts the triggers that MariaDB has run in the session. It is 0 on MySQL.
const EXECUTED: &str = "0 /*M! + IFNULL((SELECT variable_value FROM information_schema.session_status \
    WHERE variable_name = 'EXECUTED_TRIGGERS'), 0) */";
/// This is 1 if MySQL's last statement ran another definer's program. It is 0 on MariaDB.
const TRACED: &str = "0 /*!50700 + (SELECT MAX(insufficient_privileges) FROM information_schema.optimizer_trace) */";

/// This watches the statements that write one table.
#[derive(Default)]
pub struct TriggerWatch {
    /// The visible triggers of these actions have been looked up.
    listed: Vec<BatchAction>,
    /// A statement of each of these actions has surely written a row, so a trigger would have shown by now.
    proved: Vec<BatchAction>,
}

/// This is what one statement needs so that no trigger goes unnoticed.
#[derive(Default)]
pub struct StatementWatch {
    /// These are more terms for its condition.
    pub filter: String,
    /// These belong in the step after it.
    pub assignments: Vec<String>,
    seen: Option<Fault>,
    unseen: Option<String>,
}

impl StatementWatch {
    /// `has_rows` is a condition that the statement had rows to write.
    pub fn faults(&self, has_rows: &str) -> Vec<Fault> {
        let mut faults = Vec::new();
        if let Some(Fault { condition, message }) = &self.seen {
            faults.push(Fault { condition: format!("{condition} AND {has_rows}"), message: message.clone() });
        }
        faults.extend(self.unseen.iter().map(|message| Fault { condition: TRACED.into(), message: message.clone() }));
        faults
    }
}

impl TriggerWatch {
    /// Returns what a table's section starts with.
    pub fn opening(table: &ScriptTable) -> Option<String> {
        (table.triggers != Triggers::Fire).then(|| format!("@mysql_cdc_triggers = {EXECUTED}"))
    }

    /// Returns what a table's section ends with.
    pub fn closing(table: &ScriptTable) -> Option<Fault> {
        let message = text_literal(&format!("{}: a trigger fired. {ADVICE}", table.layout.version.name));
        (table.triggers != Triggers::Fire)
            .then(|| Fault { condition: format!("@mysql_cdc_triggers < {EXECUTED}"), message })
    }

    /// Appends what must go before a statement that writes the table.
    pub fn watch(&mut self, table: &ScriptTable, action: BatchAction, writer: &mut ScriptWriter) -> StatementWatch {
        if table.triggers == Triggers::Bypass {
            // Applying an event turns the checks of foreign keys on again.
            return StatementWatch { assignments: vec!["foreign_key_checks = 0".into()], ..StatementWatch::default() };
        }
        if table.triggers == Triggers::Fire || self.proved.contains(&action) {
            return StatementWatch::default();
        }
        let name = &table.layout.version.name;
        let event = format!("{action:?}").to_uppercase();
        let variable = format!("@mysql_cdc_{}_triggers", event.to_lowercase());
        if !self.listed.contains(&action) {
            self.listed.push(action);
            let query = format!(
                "SELECT CONVERT(GROUP_CONCAT(trigger_name) USING utf8mb4) COLLATE utf8mb4_bin \
                 FROM information_schema.triggers\n    \
                 WHERE event_object_schema = {} AND event_object_table = {} AND event_manipulation = '{event}'",
                text_literal(&name.database),
                text_literal(&name.table)
            );
            writer.step(&[format!("{variable} = ({query})")], &[]);
        }
        writer.step(&[trace("on")], &[]);
        let start = text_literal(&format!("{name}: an {event} would fire the trigger ").replace("an D", "a D"));
        let message = format!("CONCAT({start}, {variable}, {})", text_literal(&format!(". {ADVICE}")));
        StatementWatch {
            filter: format!(" AND {variable} IS NULL"),
            assignments: vec![trace("off")],
            seen: Some(Fault { condition: format!("{variable} IS NOT NULL"), message }),
            unseen: Some(text_literal(&format!(
                "{name}: it has a trigger on {event} that this user cannot see. {ADVICE}"
            ))),
        }
    }

    pub fn note_written(&mut self, action: BatchAction) {
        if !self.proved.contains(&action) {
            self.proved.push(action);
        }
    }
}

/// Returns an assignment that switches the trace on MySQL, and does nothing on MariaDB.
fn trace(state: &str) -> String {
    format!("@mysql_cdc_trace = '{state}' /*!50700 , optimizer_trace = 'enabled={state}' */")
}
