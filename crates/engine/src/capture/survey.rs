//! Today's catalogue, made fit for reading yesterday's log.
//!
//! A listing comes from the stream's future. A scan of the log up to it notes the DDL in between, and a table's
//! listed definition holds from its last DDL on.

use std::collections::{BTreeMap, BTreeSet};

use binlog::events::{Damage, Event, Transaction};
use ddl::Statement;
use model::listing::{Listed, Listing, PackedListed};
use model::position::Position;
use model::schema::{ColumnId, Definition, Encoding, Label, TableName, Type};

use super::decoder::context;

struct Touch {
    /// The table cannot have existed before its first DDL.
    created: bool,
    last: Position,
    /// The last time that it got this name, which foreign keys then followed.
    renamed: Option<Position>,
}

pub struct CatalogSnapshot {
    from: Position,
    to: Position,
    pub(super) lower_case_names: bool,
    /// The tables outside the source's databases that were looked for.
    pub(super) also: BTreeSet<TableName>,
    pub(super) partly_visible: BTreeSet<String>,
    tables: BTreeMap<TableName, PackedListed>,
    databases: BTreeMap<String, Encoding>,
    touches: BTreeMap<TableName, Touch>,
    database_touches: BTreeMap<String, Position>,
    dropped_databases: BTreeMap<String, Position>,
    /// The last statement that was not understood, and so may have changed any table.
    confusion: Option<Position>,
    /// The last statement that created or dropped a trigger.
    last_trigger: Option<Position>,
}

pub(super) enum Verdict {
    Is(Box<Listed>),
    Absent,
    NotYet,
}

impl CatalogSnapshot {
    pub fn new(listing: Listing, also: &[TableName]) -> Self {
        let Listing { from, to, lower_case_names, databases, partly_visible, tables } = listing;
        Self {
            from,
            to,
            lower_case_names,
            also: also.iter().chain(tables.iter().map(|(name, _)| name)).cloned().collect(),
            tables: tables.into_iter().collect(),
            databases,
            touches: BTreeMap::new(),
            database_touches: BTreeMap::new(),
            dropped_databases: BTreeMap::new(),
            confusion: None,
            last_trigger: None,
            partly_visible,
        }
    }

    /// One that can never tell, of any table.
    pub fn blind(lower_case_names: bool) -> Self {
        let never = Position::new(&format!(".{}", u64::MAX), u64::MAX);
        let listing = Listing::empty(never.clone(), never.clone(), lower_case_names);
        Self { confusion: Some(never), ..Self::new(listing, &[]) }
    }

    /// Gives up on a scan that cannot reach its end. The survey then names the tables, and tells nothing of them.
    pub fn blinded(self) -> Self {
        let blind = Self::blind(self.lower_case_names);
        Self { from: blind.from, to: blind.to, confusion: blind.confusion, ..self }
    }

    /// The last scanned statement that may have changed the table's definition or any trigger.
    pub fn last_change(&self, name: &TableName) -> Option<Position> {
        let own = self.touches.get(name).map(|touch| &touch.last);
        let others = [self.dropped_databases.get(&name.database), self.confusion.as_ref(), self.last_trigger.as_ref()];
        others.into_iter().chain([own]).max().flatten().cloned()
    }

    /// The scan must go on until it reaches this.
    pub fn end(&self) -> &Position {
        &self.to
    }

    pub fn scan(&mut self, mut transaction: Transaction<'_>) -> Result<(), Damage> {
        let (at, server) = (&transaction.resume_point.position, transaction.server);
        while let Some(logged) = transaction.next_event()? {
            if let Event::Query(query) = logged.event {
                self.note(super::decoder::parse(&query, context(&query, server, self.lower_case_names).as_ref()), at);
            }
        }
        Ok(())
    }

    fn note(&mut self, statement: Statement, at: &Position) {
        match statement {
            Statement::CreateTable { name, if_not_exists, or_replace, .. } => {
                _ = self.touch(name, !if_not_exists && !or_replace, at)
            }
            Statement::CreateSequence(name) => _ = self.touch(name, true, at),
            Statement::AlterTable { rename: None, alteration, .. } if alteration.keeps_definition() => {}
            Statement::AlterTable { name, rename, alteration } => {
                alteration.other_tables().iter().for_each(|other| _ = self.touch(other.clone(), false, at));
                self.note(Statement::RenameTables(rename.map(|to| (name.clone(), to)).into_iter().collect()), at);
                self.touch(name, false, at);
            }
            Statement::RenameTables(pairs) => {
                for (from, to) in pairs {
                    self.touch(from, false, at);
                    self.touch(to, true, at).renamed = Some(at.clone());
                }
            }
            Statement::DropTables(names) => names.into_iter().for_each(|name| _ = self.touch(name, false, at)),
            Statement::DropDatabase(name) | Statement::CreateDatabase { name, or_replace: true, .. } => {
                self.dropped_databases.insert(name.clone(), at.clone());
                self.database_touches.insert(name, at.clone());
            }
            Statement::CreateDatabase { name, .. } | Statement::AlterDatabase { name, .. } => {
                self.database_touches.insert(name, at.clone());
            }
            Statement::Unknown { .. } => self.confusion = Some(at.clone()),
            Statement::Trigger => self.last_trigger = Some(at.clone()),
            Statement::Truncate(_) | Statement::Rewrite(_) | Statement::Optimize(..) => {}
            Statement::Dml { .. } | Statement::Harmless => {}
        }
    }

    fn touch(&mut self, name: TableName, creates: bool, at: &Position) -> &mut Touch {
        let created = creates && !self.dropped_databases.contains_key(&name.database);
        let touch = self.touches.entry(name).or_insert_with(|| Touch { created, last: at.clone(), renamed: None });
        touch.last = at.clone();
        touch
    }

    /// Whether DDL at `touched` is behind both the stream and the listing.
    fn is_past(&self, touched: Option<&Position>, at: &Position) -> bool {
        touched.max(self.confusion.as_ref()).is_none_or(|touched| touched <= at && *touched <= self.from)
    }

    pub(super) fn verdict(&self, name: &TableName, at: &Position) -> Verdict {
        let listed = self.tables.get(name).map(PackedListed::unpack);
        let parents = match &listed {
            Some(Listed::Table(definition)) => definition.foreign_keys.as_slice(),
            _ => &[],
        };
        let renames = parents.iter().filter_map(|key| self.touches.get(&key.parent)?.renamed.as_ref());
        let own = [self.touches.get(name).map(|touch| &touch.last), self.dropped_databases.get(&name.database)];
        if !self.is_past(renames.chain(own.into_iter().flatten()).max(), at) {
            return Verdict::NotYet;
        }
        listed.map_or(Verdict::Absent, |listed| Verdict::Is(Box::new(listed)))
    }

    pub(super) fn database(&self, name: &str, at: &Position) -> Option<&Encoding> {
        self.databases.get(name).filter(|_| self.is_past(self.database_touches.get(name), at))
    }

    pub(super) fn database_names(&self) -> impl Iterator<Item = &String> {
        self.databases.keys()
    }

    /// The tables that may have existed where the scan began.
    pub(super) fn names(&self) -> BTreeSet<TableName> {
        let existed = |name: &&TableName| self.touches.get(name).is_none_or(|touch| !touch.created);
        let unlisted = self.dropped_databases.keys().map(|database| TableName::unlisted(database));
        self.tables.keys().chain(self.touches.keys()).filter(existed).cloned().chain(unlisted).collect()
    }
}

/// Whether the catalogue has nothing to add to a tracked definition, as far as rows and cascades go.
pub fn agrees(tracked: &Definition, listed: &Definition) -> bool {
    let labels_agree = |ours: &[Label], theirs: &[Label]| {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| theirs.is_none() || ours == theirs)
    };
    let types_agree = |ours: &Type, theirs: &Type| match (ours, theirs) {
        (Type::Enum { labels: a, .. }, Type::Enum { labels: b, .. })
        | (Type::Set { labels: a, .. }, Type::Set { labels: b, .. }) => labels_agree(a, b),
        _ => ours == theirs,
    };
    let relations = |definition: &Definition| {
        let places = |ids: &[ColumnId]| -> Vec<_> {
            ids.iter().map(|id| definition.columns.iter().position(|column| column.id == *id)).collect()
        };
        let keys = definition.foreign_keys.iter().map(|key| {
            let parent_columns = key.parent_columns.join("\0").to_lowercase();
            (places(&key.columns), key.parent.clone(), parent_columns, key.on_delete as u8, key.on_update as u8)
        });
        (places(&definition.key), keys.collect::<BTreeSet<_>>(), definition.versioning.is_some())
    };
    tracked.columns.len() == listed.columns.len()
        && tracked.columns.iter().zip(&listed.columns).all(|(a, b)| a.name == b.name && types_agree(&a.kind, &b.kind))
        && relations(tracked) == relations(listed)
        && tracked.granted == listed.granted
        && tracked.holds_logged_rows() == listed.holds_logged_rows()
}
