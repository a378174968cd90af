//! The arguments `rename` and `options` of a sink, validated.

use std::collections::BTreeMap;

use model::change::Op;
use model::pattern::TableRef;
use model::schema::TableName;
use serde::{Deserialize, Serialize};

/// The argument `options` may have these keys.
pub const NAMES: [&str; 7] =
    ["start_at", "stop_at", "snapshot", "frequency", "timeout", "max_sql_length", "skip_statements"];
/// `skip_statements` takes these first words.
const STATEMENTS: [&str; 7] = ["INSERT", "UPDATE", "DELETE", "ALTER", "RENAME", "TRUNCATE", "DROP"];

/// The options are stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SinkOptions {
    /// The moment is written so that it means the same in any session, at any time.
    pub stop_at: Option<String>,
    pub snapshot: bool,
    /// At least so many seconds pass between two deliveries.
    pub frequency: f64,
    /// The target may take at most so many seconds over a statement on rows, or keep one waiting for a lock.
    pub timeout: f64,
    pub max_sql_length: usize,
    pub skip_statements: Vec<String>,
    pub rename: Renames,
}

impl Default for SinkOptions {
    fn default() -> Self {
        Self {
            stop_at: None,
            snapshot: true,
            frequency: 0.0,
            timeout: 60.0,
            max_sql_length: 4 << 20,
            skip_statements: Vec::new(),
            rename: Renames::default(),
        }
    }
}

impl SinkOptions {
    /// Whether the target is to hold just what the history does. Otherwise it only has changes applied to it, and is
    /// never compared or loaded again.
    pub fn is_exact(&self) -> bool {
        self.snapshot && self.skip_statements.is_empty()
    }

    pub fn skips(&self, op: Op) -> bool {
        let word = op.ddl_kind().unwrap_or(op.name());
        self.skip_statements.iter().any(|skipped| skipped.eq_ignore_ascii_case(word))
    }
}

/// Reads the option `skip_statements`. The error says what the option must be.
pub fn statements(list: &str) -> Result<Vec<String>, String> {
    let words = list.trim_matches(['{', '}', ' ']).split(',').map(|word| word.trim().to_uppercase());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    if words.iter().any(|word| !STATEMENTS.contains(&word.as_str())) {
        return Err(format!("a list of {}", STATEMENTS.join(", ")));
    }
    Ok(words)
}

/// These rules lead from the source's names to the target's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Renames {
    /// A table that no rule names goes to this database. With `None`, it goes to a database with the name of its own.
    pub home: Option<String>,
    databases: BTreeMap<String, String>,
    /// This maps `db.table` to the target's database and table. A target without a database goes where the rest of its
    /// database does.
    tables: BTreeMap<String, (Option<String>, String)>,
}

impl Renames {
    /// Each side is `db` or `db.table`; a table's new name may also be bare.
    pub fn add(&mut self, from: &str, to: &str, lower_case_names: bool) -> Result<(), String> {
        let folded = if lower_case_names { from.to_lowercase() } else { from.to_owned() };
        match (TableRef::parse(&folded)?, TableRef::parse(to)?) {
            (TableRef { database: Some(database), table }, to) => {
                self.tables.insert(TableName::new(database, table).to_string(), (to.database, to.table));
            }
            // A bare name on the left is a database's.
            (from, TableRef { database: None, table: to }) => {
                self.databases.insert(from.table, to);
            }
            _ => return Err(format!("\"{from}\" is a database, and \"{to}\" a table")),
        }
        Ok(())
    }

    pub fn target_of(&self, name: &TableName) -> TableName {
        let usual_database = self.databases.get(&name.database).or(self.home.as_ref()).unwrap_or(&name.database);
        match self.tables.get(&name.to_string()) {
            Some((Some(database), table)) => TableName::new(database, table),
            Some((None, table)) => TableName::new(usual_database, table),
            None => TableName::new(usual_database, &name.table),
        }
    }

    /// Whether a rule says where the table goes.
    pub fn has_rule_for(&self, name: &TableName) -> bool {
        self.databases.contains_key(&name.database) || self.tables.contains_key(&name.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_for_a_table_comes_before_that_for_its_database() {
        let mut renames = Renames { home: Some("home".into()), ..Renames::default() };
        for (from, to) in [(" S1 ", "all"), ("s1.a", "b"), ("s1.`c.d`", "other.e")] {
            renames.add(from, to, true).unwrap();
        }
        let target = |database, table| renames.target_of(&TableName::new(database, table)).to_string();
        assert_eq!([target("s1", "a"), target("s1", "c.d"), target("s1", "z")], ["all.b", "other.e", "all.z"]);
        assert_eq!(target("s2", "a"), "home.a");
        assert!(renames.add("s1", "a.b", false).is_err() && renames.add("s*", "a", false).is_err());
    }

    #[test]
    fn statements_are_read_as_people_write_them() {
        let options = SinkOptions { skip_statements: statements("{delete, Drop}").unwrap(), ..SinkOptions::default() };
        assert!(options.skips(Op::Delete) && options.skips(Op::Drop) && !options.skips(Op::Rekey));
        assert!(statements("SELECT").is_err());
    }
}
