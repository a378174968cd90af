//! Writes a table's definition, as one of its versions records it, as SQL.
//!
//! A table at a moment is the version that holds then, so a dropped table is the last version before the `DROP`.
//!
//! The SQL is meant for the kind of server that the table came from, and for a session that [`in_definition_session`]
//! has set up. In particular a backslash is an escape, unlike in the statements that write rows.

use model::details::{CheckConstraint, Partition, Partitioning, TableDetails, Trigger, quote_text};
use model::schema::{
    Action, Column, ColumnId, Definition, Encoding, ForeignKey, Index, IndexKind, Label, TableName, Type, quote,
};
use model::version::{SchemaState, Version};

/// These session variables are saved, and restored.
const CHANGED_VARIABLES: [&str; 6] = [
    "character_set_client",
    "character_set_results",
    "collation_connection",
    "time_zone",
    "sql_mode",
    "foreign_key_checks",
];

/// Foreign keys may name tables that come later, and a default may be a date that strict mode refuses.
const SET_UP: &str = "SET NAMES utf8mb4, time_zone = '+00:00', foreign_key_checks = 0, \
    sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION';";

/// Returns the statements that save the session's settings, and set it up for definitions.
pub fn enter_definition_session() -> Vec<String> {
    let saved = CHANGED_VARIABLES.map(|name| format!("@mysql_cdc_ddl_{name} = @@session.{name}"));
    vec![format!("SET {};", saved.join(", ")), SET_UP.to_owned()]
}

/// Returns the statements that put the session's settings back.
pub fn leave_definition_session() -> Vec<String> {
    let restored = CHANGED_VARIABLES.map(|name| format!("{name} = @mysql_cdc_ddl_{name}"));
    vec![format!("SET {};", restored.join(", "))]
}

/// Surrounds statements with those that set the session up for definitions, and then put it back as it was.
pub fn in_definition_session(statements: Vec<String>) -> Vec<String> {
    [enter_definition_session(), statements, leave_definition_session()].concat()
}

/// This says what a statement does if its table or trigger is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Keep,
}

/// This writes the definition of one version of a table, whole or in parts.
pub struct DefinitionSql<'a> {
    version: &'a Version,
    /// The statements give the table this name.
    name: TableName,
}

impl<'a> DefinitionSql<'a> {
    pub fn new(version: &'a Version) -> Self {
        Self { version, name: version.name.clone() }
    }

    /// Gives the table another name. Its foreign keys to itself follow it, and if the database is another one, so do
    /// all the others. Within one database, two tables cannot have constraints of one name.
    pub fn renamed(self, name: TableName) -> Self {
        Self { name, ..self }
    }

    fn definition(&self) -> &'a Definition {
        &self.version.definition
    }

    fn details(&self) -> Option<&'a TableDetails> {
        self.definition().details.as_deref()
    }

    /// Returns a sentence for each thing that the statements lack or may have wrong. With none, they are exact.
    pub fn unknowns(&self) -> Vec<String> {
        let table = &self.version.name;
        let mut unknowns = Vec::new();
        if self.version.schema_state != SchemaState::Known {
            unknowns.push(format!(
                "The definition of {table} at that moment is not known, so the script uses the last known one."
            ));
        }
        if self.definition().granted.is_some() {
            unknowns.push(format!("{table} may have had other columns, which the MySQL user could not read."));
        }
        if self.definition().lacks_a_collation() {
            unknowns.push(format!("A collation of {table} is not known, so the server's default is used."));
        }
        for column in &self.definition().columns {
            let name = &column.name;
            if known_labels(column).is_some_and(|labels| labels.contains(&None)) {
                unknowns.push(format!("A label of column {name} of {table} is not known, and is written as ?."));
            }
            if column.details.is_default_garbled {
                unknowns
                    .push(format!("A ? in the default of column {name} of {table} may stand for another character."));
            }
        }
        let Some(details) = self.details() else {
            let keys = if self.definition().knows_foreign_keys() { "" } else { "indexes, foreign keys, " };
            unknowns.push(format!(
                "The {keys}defaults, expressions, checks, partitions, options, comments and triggers of {table} were \
                 not recorded. A generated column is created as a plain one."
            ));
            return unknowns;
        };
        unknowns.extend(details.doubts.iter().map(|doubt| format!("In {table}, {doubt}.")));
        if details.has_unseen_triggers {
            unknowns.push(format!(
                "{table} may have had other triggers, which the MySQL user cannot see without the TRIGGER grant."
            ));
        }
        unknowns
    }

    /// Returns the `CREATE TABLE` statement, with its `;`.
    pub fn create_table(&self, if_exists: IfExists) -> String {
        let definition = self.definition();
        let mut elements = Vec::from_iter(definition.columns.iter().map(|column| self.column(column)));
        if let Some(details) = self.details() {
            elements.extend(details.periods.iter().map(|(name, columns)| format!("PERIOD FOR {name} {columns}")));
        }
        elements.extend(definition.indexes.iter().filter_map(|index| self.index(index)));
        elements.extend(definition.foreign_keys.iter().filter_map(|key| self.foreign_key(key)));
        elements.extend(self.checks().iter().map(check));

        let condition = if if_exists == IfExists::Keep { "IF NOT EXISTS " } else { "" };
        let mut sql = format!("CREATE TABLE {condition}{} (\n  {}\n)", self.name.quoted(), elements.join(",\n  "));
        for option in self.options() {
            sql += &format!(" {option}");
        }
        if let Some(partitioning) = self.partitioning() {
            sql += &format!("\n{}", partition_by(partitioning));
        }
        sql + ";"
    }

    /// Whether MySQL computes the column in the table that these statements create, so that it takes no value.
    pub fn is_computed(&self, column: &Column) -> bool {
        column.details.generation.is_some()
    }

    /// Returns the column's name and whole definition, as they follow `ADD COLUMN` or `MODIFY`.
    pub fn column(&self, column: &Column) -> String {
        let details = &column.details;
        let mut words = vec![quote(&column.name), column_type(column)];
        if details.compressed {
            words.push("COMPRESSED".into());
        }
        if let Some(charset) = column.kind.charset() {
            let table = self.definition().encoding.as_ref();
            let is_inherited =
                table.is_some_and(|table| table.charset == *charset && table.collation == column.collation);
            if !is_inherited {
                words.push(format!("CHARACTER SET {}", bare_if_plain(charset.name())));
                words.extend(column.collation.iter().map(|collation| format!("COLLATE {}", bare_if_plain(collation))));
            }
        }
        words.extend(details.generation.clone());
        let is_period = details.generation.as_ref().is_some_and(|generation| generation.contains(" AS ROW "));
        if !column.nullable && !is_period {
            words.push("NOT NULL".into());
        } else if matches!(column.kind, Type::Timestamp { .. }) && !self.is_computed(column) {
            words.push("NULL".into());
        }
        words.extend(details.default.iter().map(|default| format!("DEFAULT {default}")));
        words.extend(details.on_update.iter().map(|value| format!("ON UPDATE {value}")));
        if column.auto_increment {
            words.push("AUTO_INCREMENT".into());
        }
        if details.invisible {
            words.push("INVISIBLE".into());
        }
        words.extend(details.attributes.iter().cloned());
        words.extend(details.check.iter().map(|condition| format!("CHECK {condition}")));
        words.join(" ")
    }

    /// Returns the index as it follows `ADD`, or `None` if it has an expression that was not recorded.
    pub fn index(&self, index: &Index) -> Option<String> {
        let mut expressions = index.details.expressions.iter();
        let mut parts = Vec::new();
        for part in &index.parts {
            let mut sql = match part.column {
                Some(id) => self.column_name(id)?,
                None => expressions.next()?.clone(),
            };
            if let Some(prefix) = part.prefix.filter(|_| index.kind != IndexKind::Search) {
                sql += &format!("({prefix})");
            }
            if part.descending {
                sql += " DESC";
            }
            parts.push(sql);
        }
        let name = quote(&index.name);
        let head = match index.kind {
            IndexKind::Primary => "PRIMARY KEY".into(),
            IndexKind::Unique | IndexKind::UniqueHash => format!("UNIQUE KEY {name}"),
            IndexKind::Plain | IndexKind::Implicit => format!("KEY {name}"),
            IndexKind::Search => match self.definition().column(index.parts.first()?.column?)?.kind {
                Type::Geometry => format!("SPATIAL KEY {name}"),
                Type::Vector => format!("VECTOR KEY {name}"),
                _ => format!("FULLTEXT KEY {name}"),
            },
        };
        let mut words = vec![head, format!("({})", parts.join(","))];
        words.extend(index.details.options.iter().cloned());
        words.extend(index.details.unused.clone());
        Some(words.join(" "))
    }

    /// Returns the foreign key as it follows `ADD`, or `None` if it is not one of this version's.
    pub fn foreign_key(&self, key: &ForeignKey) -> Option<String> {
        let columns: Vec<_> = key.columns.iter().map(|id| self.column_name(*id)).collect::<Option<_>>()?;
        let parent_columns = Vec::from_iter(key.parent_columns.iter().map(|name| quote(name)));
        let mut sql = format!(
            "CONSTRAINT {} FOREIGN KEY ({}) REFERENCES {} ({})",
            quote(&key.name),
            columns.join(", "),
            self.parent_of(key).quoted(),
            parent_columns.join(", ")
        );
        for (event, action) in [("ON DELETE", key.on_delete), ("ON UPDATE", key.on_update)] {
            match action {
                Action::Cascade => sql += &format!(" {event} CASCADE"),
                Action::SetNull => sql += &format!(" {event} SET NULL"),
                Action::SetDefault => sql += &format!(" {event} SET DEFAULT"),
                Action::Nothing => {
                    if let Some(restriction) = key.restrictions.iter().find(|clause| clause.starts_with(event)) {
                        sql += &format!(" {restriction}");
                    }
                }
            }
        }
        Some(sql)
    }

    fn parent_of(&self, key: &ForeignKey) -> TableName {
        if key.parent == self.version.name {
            self.name.clone()
        } else if self.name.database != self.version.name.database {
            // A table in another database must not be tied to the live ones.
            TableName::new(&self.name.database, &key.parent.table)
        } else {
            key.parent.clone()
        }
    }

    fn column_name(&self, id: ColumnId) -> Option<String> {
        Some(quote(&self.definition().column(id)?.name))
    }

    /// Returns the table's checks, each of which [`check`] writes.
    pub fn checks(&self) -> &'a [CheckConstraint] {
        self.details().map_or(&[], |details| &details.checks)
    }

    /// Returns the table's partitioning, which [`partition_by`] writes whole, and [`partition`] in parts.
    pub fn partitioning(&self) -> Option<&'a Partitioning> {
        self.details()?.partitioning.as_ref()
    }

    /// Returns the table's options, such as `ENGINE=innodb`.
    pub fn options(&self) -> Vec<String> {
        let definition = self.definition();
        let mut options = Vec::new();
        if !definition.is_from_table_map() {
            options.push(format!("ENGINE={}", bare_if_plain(&definition.engine)));
        }
        options.extend(definition.encoding.as_ref().map(encoding_options));
        let Some(details) = self.details() else { return options };
        for (name, value) in &details.options {
            let separator = if name == "STORAGE" { ' ' } else { '=' };
            options.push(format!("{name}{separator}{value}"));
        }
        if definition.versioning.is_some() {
            options.push("WITH SYSTEM VERSIONING".into());
        }
        options
    }

    /// Returns the default encoding of the table's database, or else the table's own.
    pub fn database_encoding(&self) -> Option<&'a Encoding> {
        self.details().and_then(|details| details.database_encoding.as_ref()).or(self.definition().encoding.as_ref())
    }

    /// Returns the table's triggers that were seen, in the order in which they are to be created.
    pub fn triggers(&self) -> &'a [Trigger] {
        self.details().map_or(&[], |details| &details.triggers)
    }

    /// Returns the statements that create the triggers, each under its own `sql_mode`.
    ///
    /// A body with a `;` stands between two `DELIMITER` lines, which are commands of the `mysql` client and no SQL.
    pub fn create_triggers(&self) -> Vec<String> {
        if self.triggers().is_empty() {
            return Vec::new();
        }
        let mut out = vec!["SET @mysql_cdc_trigger_mode = @@session.sql_mode;".to_owned()];
        for trigger in self.triggers() {
            out.push(format!("SET sql_mode = {};", trigger.sql_mode));
            out.extend(delimited(&self.create_trigger(trigger)));
        }
        out.push("SET sql_mode = @mysql_cdc_trigger_mode;".to_owned());
        out
    }

    fn create_trigger(&self, trigger: &Trigger) -> String {
        let definer = trigger.definer.as_ref().map(|definer| format!("DEFINER={definer} ")).unwrap_or_default();
        let name = TableName::new(&self.name.database, &trigger.name).quoted();
        let table = self.name.quoted();
        format!("CREATE {definer}TRIGGER {name} {} ON {table} FOR EACH ROW {}", trigger.event, trigger.body)
    }
}

/// Returns a check as it follows `ADD`.
pub fn check(check: &CheckConstraint) -> String {
    let enforcement = if check.enforced { "" } else { " NOT ENFORCED" };
    format!("CONSTRAINT {} CHECK {}{enforcement}", quote(&check.name), check.condition)
}

/// Returns the whole `PARTITION BY` clause.
pub fn partition_by(partitioning: &Partitioning) -> String {
    let mut sql = format!("PARTITION BY {}", partitioning.method);
    if let Some(count) = partitioning.count {
        sql += &format!(" PARTITIONS {count}");
    }
    if let Some(subpartitioning) = &partitioning.subpartitioning {
        sql += &format!(" {subpartitioning}");
    }
    if !partitioning.partitions.is_empty() {
        let partitions = Vec::from_iter(partitioning.partitions.iter().map(partition));
        sql += &format!(" (\n  {}\n)", partitions.join(",\n  "));
    }
    sql
}

/// Returns a partition as it stands in a list of them.
pub fn partition(partition: &Partition) -> String {
    format!("PARTITION {} {}", quote(&partition.name), partition.definition).trim_end().to_owned()
}

fn known_labels(column: &Column) -> Option<&[Label]> {
    match &column.kind {
        Type::Enum { labels, .. } | Type::Set { labels, .. } => Some(labels),
        _ => None,
    }
}

fn column_type(column: &Column) -> String {
    // The labels may have been learnt from rows, after the type was declared.
    if let Some(labels) = known_labels(column) {
        let name = if matches!(column.kind, Type::Enum { .. }) { "enum" } else { "set" };
        let labels = Vec::from_iter(labels.iter().map(|label| quote_text(label.as_deref().unwrap_or("?"))));
        return format!("{name}({})", labels.join(","));
    }
    let Some(width) = column.details.display_width else { return column.declared.clone() };
    match column.declared.split_once(' ') {
        Some((name, sign)) => format!("{name}({width}) {sign}"),
        None => format!("{}({width})", column.declared),
    }
}

/// Returns the statement that creates a database unless it exists. The encoding is left to the server if it is `None`.
pub fn create_database(name: &str, encoding: Option<&Encoding>) -> String {
    let options = encoding.map(|encoding| format!(" {}", encoding_options(encoding))).unwrap_or_default();
    format!("CREATE DATABASE IF NOT EXISTS {}{options};", quote(name))
}

fn encoding_options(encoding: &Encoding) -> String {
    let charset = format!("DEFAULT CHARSET={}", bare_if_plain(encoding.charset.name()));
    match &encoding.collation {
        Some(collation) => format!("{charset} COLLATE={}", bare_if_plain(collation)),
        None => charset,
    }
}

/// Spells the name of an engine, character set or collation.
fn bare_if_plain(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_plain { name.to_owned() } else { quote(name) }
}

/// Ends a statement so that the `mysql` client sends it whole.
fn delimited(statement: &str) -> Vec<String> {
    if !statement.contains(';') {
        return vec![format!("{statement};")];
    }
    let mut delimiter = String::from(";;");
    while statement.contains(&delimiter) {
        delimiter.push(';');
    }
    vec![format!("DELIMITER {delimiter}"), format!("{statement}\n{delimiter}"), "DELIMITER ;".into()]
}
