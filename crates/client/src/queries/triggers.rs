//! Lists the triggers of tables, where the account may see them.

use std::collections::BTreeMap;

use ddl::parse_trigger;
use model::charset::Charset;
use model::details::{TableDetails, Trigger};
use model::error::Result;
use model::schema::TableName;

use super::grants::GrantList;
use super::pending_ddl::read_settled;
use super::session::QuerySession;
use super::sql::literal;

/// This reads the names of each database's triggers once, however many tables it has.
pub struct TriggerLister {
    grants: GrantList,
    /// The names are listed by database and table, in the order in which the triggers fire.
    names: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

impl TriggerLister {
    pub fn new(session: &mut QuerySession) -> Result<Self> {
        Ok(Self { grants: GrantList::read(session)?, names: BTreeMap::new() })
    }

    /// Fills in the table's triggers. MySQL lists none, and gives no error, where the account lacks the grant.
    pub fn fill(&mut self, session: &mut QuerySession, table: &TableName, details: &mut TableDetails) -> Result<()> {
        if !self.grants.may_see_triggers(table) {
            return Ok(());
        }
        if !self.names.contains_key(&table.database) {
            let database = &table.database;
            let show_table = |name: &str| format!("SHOW CREATE TABLE {}", TableName::new(database, name).quoted());
            let names = read_settled(session, |session| trigger_names(session, database), show_table)?;
            self.names.insert(database.clone(), names);
        }
        details.has_unseen_triggers = false;
        for name in self.names.get(&table.database).and_then(|tables| tables.get(&table.table)).into_iter().flatten() {
            match show_create(session, &TableName::new(&table.database, name))? {
                Some(trigger) => details.triggers.push(trigger),
                None => details.has_unseen_triggers = true,
            }
        }
        Ok(())
    }
}

fn trigger_names(session: &mut QuerySession, database: &str) -> Result<BTreeMap<String, Vec<String>>> {
    let sql = format!(
        "SELECT event_object_table, trigger_name FROM information_schema.triggers \
         WHERE event_object_schema = {} ORDER BY action_order, trigger_name",
        literal(database)
    );
    let mut names = BTreeMap::<String, Vec<String>>::new();
    for record in session.connection.records(&sql)? {
        names.entry(session.fold_name(record.text(0))).or_default().push(record.text(1));
    }
    Ok(names)
}

/// The statement comes in the character set of the client that wrote it.
fn show_create(session: &mut QuerySession, name: &TableName) -> Result<Option<Trigger>> {
    let records = session.connection.attempt(&format!("SHOW CREATE TRIGGER {}", name.quoted()))?;
    let Some(record) = records.unwrap_or_default().pop() else { return Ok(None) };
    let charset = Charset::named(&record.text(3));
    let Some(statement) = record.bytes(2).and_then(|bytes| charset.decode(bytes)) else { return Ok(None) };
    Ok(parse_trigger(statement.as_bytes(), &record.text(1), &name.database, session.info.server))
}
