//! What the account may do. It is found out by trying, since roles, wildcards and partial revokes are hard to read.

use std::collections::BTreeSet;

use model::pattern::Filter;
use model::schema::{TableName, quote};

use super::preflight::{PreflightCheck, some_of};
use super::{Client, Result, literal};
use crate::denial::{self, COLUMN_DENIED, DATABASE_DENIED, TABLE_DENIED};

/// MySQL checks the grant before it looks for the table, so a name that none has tests a database's grant.
const NO_SUCH_NAME: &str = "mysql_cdc grant probe";

impl Client {
    /// As `GRANT` wants it.
    pub(super) fn account(&mut self) -> Result<String> {
        let account = self.connection.record("SELECT CURRENT_USER()")?.text(0);
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(format!("{}@{}", literal(user), literal(host)))
    }

    pub(super) fn check_grants(
        &mut self,
        filter: &Filter,
        databases: &BTreeSet<String>,
    ) -> Result<[PreflightCheck; 3]> {
        let account = self.account()?;
        let global = |grant, ok| {
            let hint = format!("In MySQL, run GRANT {grant} ON *.* TO {account}.");
            PreflightCheck::required(grant, ok, if ok { "granted" } else { "not granted" }, "granted", &hint)
        };
        let sees_status = match self.log_status() {
            Err(error) if denial::is_refusal(&error) => false,
            outcome => outcome.map(|_| true)?,
        };
        Ok([
            global("REPLICATION SLAVE", self.may_read_log()?),
            global("REPLICATION CLIENT", sees_status),
            self.check_select(filter, databases, &account)?,
        ])
    }

    fn may_read_log(&mut self) -> Result<bool> {
        if !self.server.is_mariadb() {
            return Ok(self.connection.attempt(self.show_replicas())?.is_some());
        }
        // No statement of MariaDB's needs just this grant, but its list includes the active roles.
        self.is_granted("REPLICATION SLAVE", &["*.*".to_owned()])
    }

    /// MySQL lists no triggers, and gives no error, where the account lacks the grant.
    pub(super) fn may_see_triggers(&mut self, name: &TableName) -> Result<bool> {
        let database = quote(&name.database);
        let escaped = database.replace('_', "\\_");
        self.is_granted("TRIGGER", &["*.*".to_owned(), format!("{database}.*"), format!("{escaped}.*"), name.quoted()])
    }

    /// Whether `SHOW GRANTS` has the privilege on one of the objects, and does not partly revoke it.
    fn is_granted(&mut self, privilege: &str, objects: &[String]) -> Result<bool> {
        let lines = Vec::from_iter(self.connection.records("SHOW GRANTS")?.iter().map(|line| line.text(0)));
        let names_it = |list: &str| list.split(", ").any(|item| item == privilege || item == "ALL PRIVILEGES");
        let lists_it = |line: &String, verb: &str, is_object: &dyn Fn(&str) -> bool| {
            let parts = line.strip_prefix(verb).and_then(|rest| rest.split_once(" ON "));
            parts.is_some_and(|(list, rest)| names_it(list) && is_object(rest))
        };
        let is_wanted = |rest: &str| objects.iter().any(|object| rest.starts_with(&format!("{object} TO ")));
        Ok(lines.iter().any(|line| lists_it(line, "GRANT ", &is_wanted))
            && !lines.iter().any(|line| lists_it(line, "REVOKE ", &|_| true)))
    }

    pub(super) fn may_select_all_of(&mut self, database: &str) -> Result<bool> {
        self.may_select(&TableName::new(database, NO_SUCH_NAME))
    }

    fn may_select(&mut self, name: &TableName) -> Result<bool> {
        match self.connection.run(&format!("SELECT 1 FROM {} LIMIT 0", name.quoted())) {
            Err(error) if denial::is_refusal(&error) => {
                Ok(!denial::has_code(&error, &[DATABASE_DENIED, TABLE_DENIED, COLUMN_DENIED]))
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// A table that cannot be read is that table's fault. It blocks if a named database, or the whole source, has none
    /// that can.
    fn check_select(&mut self, filter: &Filter, databases: &BTreeSet<String>, account: &str) -> Result<PreflightCheck> {
        let named = filter.named_databases();
        let everywhere = self.may_select(&TableName::new(NO_SUCH_NAME, NO_SUCH_NAME))?;
        let (mut denied, mut reads_any, mut blocks) = (Vec::new(), everywhere, false);
        for database in databases.iter().filter(|database| !everywhere || named.contains(database.as_str())) {
            if self.may_select_all_of(database)? {
                reads_any = true;
                continue;
            }
            let (mut readable, mut unreadable) = (false, Vec::new());
            for table in self.tables_in(database)?.iter().filter(|table| filter.captures(table)) {
                match self.may_select(table)? {
                    true => readable = true,
                    false => unreadable.push(table.quoted()),
                }
            }
            denied.extend(if readable { unreadable } else { vec![format!("{}.*", quote(database))] });
            reads_any |= readable;
            blocks |= !readable && named.contains(database.as_str());
        }
        if !reads_any && denied.is_empty() {
            denied.push("*.*".to_owned());
        }
        let found = if denied.is_empty() { "granted".into() } else { format!("not granted on {}", some_of(&denied)) };
        let hint = format!("In MySQL, run GRANT SELECT ON {} TO {account}.", denied.first().map_or("", String::as_str));
        let check =
            PreflightCheck::required("SELECT", denied.is_empty(), &found, "granted on the included tables", &hint);
        Ok(PreflightCheck { blocks: blocks || !reads_any, ..check })
    }
}
