//! Drops, adds and names checks.

use std::collections::HashSet;

use model::details::CheckConstraint;
use model::schema::same_name;
use model::server::Server;

use crate::parse::mentions_column;
use crate::syntax::{DetailChange, TableChanges};

/// `dropped_columns` are those that the statement drops. A check on such a column goes with it.
pub fn apply(checks: &mut Vec<CheckConstraint>, table: &str, dropped_columns: &[&str], changes: &TableChanges) {
    let dialect = changes.dialect;
    // Older servers read a check, and ignore it.
    if !dialect.mysql_since(80_016) && !dialect.mariadb_since(100_201) {
        return;
    }
    checks.retain(|check| !dropped_columns.iter().any(|name| mentions_column(&check.condition, name, dialect.server)));
    for change in &changes.details {
        if let DetailChange::DropCheck(name) = change {
            checks.retain(|check| !same_name(&check.name, name));
        }
    }
    let mut last_number = checks.iter().filter_map(|check| generated_number(check, table)).max().unwrap_or(0);
    // MySQL counts on from the greatest number, and MariaDB takes the least that is free.
    let mut taken_numbers = HashSet::<u64>::from_iter(checks.iter().filter_map(|check| mariadb_number(&check.name)));
    let mut free_number = 1;
    for change in &changes.details {
        match change {
            // Only `IF NOT EXISTS` lets a statement repeat a name.
            DetailChange::AddCheck { name: Some(name), .. } if has(checks, name) => {}
            DetailChange::AddCheck { name, condition, enforced } => {
                let name = match name {
                    Some(name) => name.clone(),
                    None if dialect.server.is_mariadb() => {
                        while taken_numbers.contains(&free_number) {
                            free_number += 1;
                        }
                        format!("CONSTRAINT_{free_number}")
                    }
                    None => {
                        last_number += 1;
                        format!("{}{last_number}", generated_prefix(table))
                    }
                };
                taken_numbers.extend(mariadb_number(&name));
                checks.push(CheckConstraint { name, condition: condition.clone(), enforced: *enforced });
            }
            DetailChange::EnforceCheck { name, enforced } => {
                if let Some(check) = checks.iter_mut().find(|check| same_name(&check.name, name)) {
                    check.enforced = *enforced;
                }
            }
            _ => {}
        }
    }
}

/// MySQL renames the checks that it named after the table.
pub fn rename(checks: &mut [CheckConstraint], from: &str, to: &str, server: Server) {
    if server.is_mariadb() {
        return;
    }
    for check in checks {
        if let Some(rest) = check.name.strip_prefix(&generated_prefix(from)) {
            check.name = generated_prefix(to) + rest;
        }
    }
}

/// In MySQL a check's name is unique in its database, so `CREATE TABLE … LIKE` names all of them anew.
pub fn name_for_copy(checks: &mut [CheckConstraint], table: &str, server: Server) {
    if server.is_mariadb() {
        return;
    }
    checks.sort_by_key(|check| check.name.to_lowercase());
    for (check, number) in checks.iter_mut().zip(1..) {
        check.name = format!("{}{number}", generated_prefix(table));
    }
}

fn has(checks: &[CheckConstraint], name: &str) -> bool {
    checks.iter().any(|check| same_name(&check.name, name))
}

fn generated_prefix(table: &str) -> String {
    format!("{table}_chk_")
}

fn generated_number(check: &CheckConstraint, table: &str) -> Option<u64> {
    check.name.strip_prefix(&generated_prefix(table))?.parse::<u32>().ok().map(u64::from)
}

fn mariadb_number(name: &str) -> Option<u64> {
    name.to_uppercase().strip_prefix("CONSTRAINT_")?.parse().ok()
}
