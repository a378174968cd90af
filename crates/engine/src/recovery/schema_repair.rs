//! The DDL that gives a table back the definition that its lost rows and values need.
//!
//! MySQL commits DDL by itself, so each statement first asks whether it is still needed. Tables, columns and partitions
//! are made before the rows are written. Indexes, constraints and triggers come after them, since they may not hold
//! until every value is back.

use model::details::{Partitioning, Trigger};
use model::layout::Layout;
use model::schema::{Column, ColumnId, Definition, ForeignKey, Index, IndexKind, IndexPart, TableName, Type, quote};
use model::value::text_literal;
use model::version::Version;

use super::definition::{self, DefinitionSql, IfExists};
use crate::render::Fault;

/// This is a statement that runs only if its condition holds.
#[derive(Clone)]
pub struct GuardedDdl {
    pub condition: String,
    /// The statement has no `;`.
    pub statement: String,
    /// This completes "It … ", for the script's opening comment.
    pub summary: String,
    /// This stops the script if the statement would do harm.
    pub fault: Option<Fault>,
}

/// This gives a column of an older version the id that it has in the repaired table.
pub type ColumnMap<'a> = &'a dyn Fn(ColumnId) -> Option<ColumnId>;

pub struct SchemaRepair {
    /// This is the table as the script's rows find it.
    pub version: Version,
    /// The table does not exist, and is created as this version.
    pub created: Option<Version>,
    pub before_rows: Vec<GuardedDdl>,
    pub after_rows: Vec<GuardedDdl>,
    /// These are created last.
    pub triggers: Vec<Trigger>,
    /// What these columns hold until their values are back is not known.
    pub unverified: Vec<ColumnId>,
    /// Each sentence tells of something that may not come back as it was.
    pub unknowns: Vec<String>,
}

impl SchemaRepair {
    pub fn of_present(version: &Version) -> Self {
        let version = version.clone();
        Self {
            version,
            created: None,
            before_rows: vec![],
            after_rows: vec![],
            triggers: vec![],
            unverified: vec![],
            unknowns: vec![],
        }
    }

    pub fn of_dropped(dropped: &Version) -> Self {
        let sql = DefinitionSql::new(dropped);
        let mut repair = Self { created: Some(dropped.clone()), unknowns: sql.unknowns(), ..Self::of_present(dropped) };
        repair.triggers = sql.triggers().to_vec();
        for column in &mut repair.version.definition.columns {
            column.generated = sql.is_computed(column);
        }
        repair
    }

    /// Returns the statement that creates the table, if it is to be created. The application may write to it before
    /// the old rows are back, so its counter starts after them.
    pub fn creation(&self, next_id: Option<u64>) -> Option<GuardedDdl> {
        let mut version = self.created.clone()?;
        if let Some(next_id) = next_id {
            let details = version.definition.details.get_or_insert_default();
            details.options.insert("AUTO_INCREMENT".into(), next_id.to_string());
        }
        let statement = DefinitionSql::new(&version).create_table(IfExists::Keep).trim_end_matches(';').to_owned();
        Some(GuardedDdl {
            condition: "TRUE".into(),
            statement,
            summary: format!("creates {}", version.name),
            fault: None,
        })
    }

    /// Brings back the triggers whose names no other has taken.
    pub fn restore_triggers(&mut self, lost: &[Trigger]) {
        for trigger in lost {
            let standing = DefinitionSql::new(&self.version).triggers().iter().chain(&self.triggers);
            if !{ standing }.any(|other| other.name == trigger.name) {
                self.triggers.push(trigger.clone());
            }
        }
    }

    /// A trigger's name is unique in its database, and another table's trigger must not be dropped for it.
    pub fn trigger_faults(&self) -> impl Iterator<Item = Fault> {
        self.triggers.iter().map(|trigger| {
            let TableName { database, table } = &self.version.name;
            let message = format!("{}: another table now has a trigger named {}", self.version.name, trigger.name);
            let [database, table, name] = [database, table, &trigger.name].map(|text| text_literal(text));
            Fault {
                condition: format!(
                    "EXISTS (SELECT 1 FROM information_schema.triggers \
                     WHERE trigger_schema = {database} AND trigger_name = {name} AND event_object_table <> {table})"
                ),
                message: text_literal(&message),
            }
        })
    }

    /// An earlier run may have created some of the triggers, and MySQL 5.7 has no `CREATE TRIGGER IF NOT EXISTS`.
    pub fn trigger_statements(&self) -> Vec<String> {
        let mut version = self.version.clone();
        version.definition.details.get_or_insert_default().triggers.clone_from(&self.triggers);
        let name = |trigger: &Trigger| TableName::new(&version.name.database, &trigger.name).quoted();
        let drops = self.triggers.iter().map(|trigger| format!("DROP TRIGGER IF EXISTS {};", name(trigger)));
        drops.chain(DefinitionSql::new(&version).create_triggers()).collect()
    }

    fn alter(&self, condition: String, clause: String, summary: String) -> GuardedDdl {
        let name = &self.version.name;
        GuardedDdl {
            condition,
            statement: format!("ALTER TABLE {} {clause}", name.quoted()),
            summary: format!("{summary} of {name}"),
            fault: None,
        }
    }

    /// Returns the end of a query for one of the table's entries in a view of `information_schema`.
    fn listed(&self, view: &str, column: &str, name: &str) -> String {
        let TableName { database, table } = &self.version.name;
        let [database, table, name] = [database, table, name].map(text_literal);
        format!(
            "FROM information_schema.{view} WHERE table_schema = {database} AND table_name = {table} AND {column} = {name}"
        )
    }

    fn lacks(&self, view: &str, column: &str, name: &str) -> String {
        format!("NOT EXISTS (SELECT 1 {})", self.listed(view, column, name))
    }

    /// Brings back a column of `old`, and returns its id in the repaired table. If someone has added a column of that
    /// name meanwhile, the values go there.
    pub fn restore_column(&mut self, old: &Layout, lost: &Column, map: ColumnMap<'_>) -> ColumnId {
        if let Some(namesake) = self.version.definition.column_named(&lost.name) {
            let id = namesake.id;
            if namesake.fill.is_none() && (namesake.details.default.is_some() || !namesake.nullable) {
                self.unverified.push(id);
            }
            self.restore_type(old, lost, id);
            return id;
        }
        let mut column = Column { id: self.version.definition.next_column, ..self.as_declared(old, lost) };
        let sql = DefinitionSql::new(&self.version).column(&column);
        match ddl::fill_of_new_column(&sql, self.version.definition.encoding.as_ref()) {
            Ok(fill) => column.fill = fill,
            Err(_) if column.generated => {}
            Err(_) => self.unverified.push(column.id),
        }
        let columns = &self.version.definition.columns;
        let earlier = Vec::from_iter(old.version.definition.columns.iter().take_while(|other| other.id != lost.id));
        let place_of = |other: &&Column| columns.iter().position(|now| Some(now.id) == map(other.id));
        let previous = earlier.iter().rev().find_map(place_of);
        let place = previous.map_or("FIRST".into(), |previous| format!("AFTER {}", quote(&columns[previous].name)));
        let condition = self.lacks("columns", "column_name", &column.name);
        let summary = format!("adds the column {}", column.name);
        self.before_rows.push(self.alter(condition, format!("ADD COLUMN {sql} {place}"), summary));

        let id = column.id;
        self.version.definition.columns.insert(previous.map_or(0, |previous| previous + 1), column);
        self.version.definition.next_column.0 += 1;
        id
    }

    /// Gives the column with this id the definition of `lost`, unless it holds all its values as it is.
    pub fn restore_type(&mut self, old: &Layout, lost: &Column, id: ColumnId) {
        let Some(place) = self.version.definition.columns.iter().position(|column| column.id == id) else { return };
        let present = self.version.definition.columns[place].clone();
        if ddl::keeps_every_value(lost, &present) {
            return;
        }
        let is_comparable = reads_alike(&lost.kind, &present.kind);
        if !is_comparable {
            self.unverified.push(id);
        }
        let fault = self.rounding_fault(&present, &lost.kind);
        let fill = present.fill.filter(|_| is_comparable);
        let column = Column { id, name: present.name, fill, ..self.as_declared(old, lost) };
        let clause = format!("MODIFY {}", DefinitionSql::new(&self.version).column(&column));
        let summary = format!("gives the type {} back to the column {}", column.declared, column.name);
        self.before_rows.push(GuardedDdl { fault, ..self.alter("TRUE".into(), clause, summary) });
        self.version.definition.columns[place] = column;
    }

    /// Even in strict mode, MySQL rounds a value that has more decimals than its new type, with nothing but a note.
    fn rounding_fault(&self, present: &Column, kind: &Type) -> Option<Fault> {
        let cast = match kind {
            // A `FLOAT` seldom equals the number that it was made of, and has no more digits to lose.
            _ if present.kind == Type::Float => return None,
            Type::Integer { .. } => "DECIMAL(65, 0)".to_owned(),
            Type::Decimal { scale, .. } => format!("DECIMAL(65, {scale})"),
            Type::Date => "DATE".to_owned(),
            Type::Time { digits } => format!("TIME({digits})"),
            Type::DateTime { digits } | Type::Timestamp { digits } => format!("DATETIME({digits})"),
            _ => return None,
        };
        let table = &self.version.name;
        let column = quote(&present.name);
        let mut is_rounded = format!("{column} <> CAST({column} AS {cast})");
        if let Type::Decimal { precision, scale } = present.kind {
            // The statement left this in place of each value that did not fit, and those values are to come back.
            let largest =
                format!("0{}.{}", "9".repeat(precision.saturating_sub(scale).into()), "9".repeat(scale.into()));
            is_rounded += &format!(" AND ABS({column}) < {largest}");
        }
        let message = format!("{table}: the old type would round a value in {}; round it yourself first", present.name);
        Some(Fault {
            condition: format!("EXISTS (SELECT 1 FROM {} WHERE {is_rounded})", table.quoted()),
            message: text_literal(&message),
        })
    }

    /// Returns the column as DDL can make it again.
    fn as_declared(&mut self, old: &Layout, lost: &Column) -> Column {
        if old.version.definition.details.is_none() {
            let name = &old.version.name;
            self.unknowns
                .push(format!("The default, expression and comment of {} in {name} were not recorded.", lost.name));
        }
        Column { generated: DefinitionSql::new(&old.version).is_computed(lost), fill: None, ..lost.clone() }
    }

    /// Brings back the indexes and constraints that went, or were cut, between the two definitions.
    pub fn restore_constraints(&mut self, old: &Definition, new: &Definition, map: ColumnMap<'_>) {
        let is_kept =
            |index: &&Index| new.indexes.iter().any(|kept| kept.name == index.name && kept.parts == index.parts);
        for lost in old.indexes.iter().filter(|index| !is_kept(index)) {
            self.restore_index(lost, map);
        }
        for lost in
            old.foreign_keys.iter().filter(|key| new.foreign_keys.iter().all(|kept| kept.columns != key.columns))
        {
            let Some(columns) = lost.columns.iter().map(|id| map(*id)).collect() else { continue };
            let key = ForeignKey { columns, ..lost.clone() };
            if let Some(sql) = DefinitionSql::new(&self.version).foreign_key(&key) {
                self.add_constraint(&key.name, &sql);
                self.version.definition.foreign_keys.push(key);
            }
        }
        let checks = |definition: &Definition| definition.details.clone().unwrap_or_default().checks;
        let kept = checks(new);
        for lost in checks(old).iter().filter(|check| kept.iter().all(|kept| kept.name != check.name)) {
            self.add_constraint(&lost.name, &definition::check(lost));
        }
    }

    fn add_constraint(&mut self, name: &str, sql: &str) {
        // A unique index is listed too, and may have the same name.
        let listed = self.listed("table_constraints", "constraint_name", name);
        let condition = format!("NOT EXISTS (SELECT 1 {listed} AND constraint_type <> 'UNIQUE')");
        self.after_rows.push(self.alter(condition, format!("ADD {sql}"), format!("adds the constraint {name}")));
    }

    fn restore_index(&mut self, lost: &Index, map: ColumnMap<'_>) {
        let follow = |part: &IndexPart| match part.column {
            Some(id) => Some(IndexPart { column: Some(map(id)?), ..*part }),
            None => Some(*part),
        };
        let index = lost.parts.iter().map(follow).collect::<Option<_>>().map(|parts| Index { parts, ..lost.clone() });
        let Some(sql) = index.and_then(|index| DefinitionSql::new(&self.version).index(&index)) else {
            self.unknowns.push(format!("The index {} of {} cannot be made again.", lost.name, self.version.name));
            return;
        };
        let summary = format!("restores the index {}", lost.name);
        let absent = self.lacks("statistics", "index_name", &lost.name);
        self.after_rows.push(self.alter(absent, format!("ADD {sql}"), summary.clone()));

        // An index that lost some of its columns, or a prefix, is still there under its name.
        let mut differs = format!("COUNT(*) <> {}", lost.parts.len());
        if lost.kind != IndexKind::Search {
            differs +=
                &format!(" OR COUNT(sub_part) < {}", lost.parts.iter().filter(|part| part.prefix.is_some()).count());
        }
        let is_cut = format!("(SELECT {differs} {})", self.listed("statistics", "index_name", &lost.name));
        self.after_rows.push(self.alter(is_cut, format!("DROP INDEX {}, ADD {sql}", quote(&lost.name)), summary));
    }

    /// Brings back the partitions that were dropped. The range of a dropped one has fallen to the next.
    pub fn restore_partitions(&mut self, old: &Version, new: &Version) {
        if old.definition.details.is_none() {
            return self.unknowns.push(format!("If {} lost a partition, its definition was not recorded.", old.name));
        }
        let partitioning = |version| DefinitionSql::new(version).partitioning().cloned();
        let (Some(old), Some(new)) = (partitioning(old), partitioning(new)) else { return };
        let Some(mut present) = partitioning(&self.version).filter(|present| present.method == old.method) else {
            return;
        };
        let place_in =
            |partitioning: &Partitioning, name: &str| partitioning.partitions.iter().position(|own| own.name == name);
        for (place, lost) in old.partitions.iter().enumerate() {
            if place_in(&new, &lost.name).is_some() || place_in(&present, &lost.name).is_some() {
                continue;
            }
            let previous = old.partitions[..place].iter().rev().find_map(|earlier| place_in(&present, &earlier.name));
            let place = previous.map_or(0, |previous| previous + 1);
            let sql = definition::partition(lost);
            let clause = match present.partitions.get(place).filter(|_| old.method.to_uppercase().starts_with("RANGE"))
            {
                Some(next) => {
                    format!("REORGANIZE PARTITION {} INTO ({sql}, {})", quote(&next.name), definition::partition(next))
                }
                None => format!("ADD PARTITION ({sql})"),
            };
            let condition = self.lacks("partitions", "partition_name", &lost.name);
            self.before_rows.push(self.alter(condition, clause, format!("adds the partition {}", lost.name)));
            present.partitions.insert(place, lost.clone());
        }
        if let Some(details) = &mut self.version.definition.details {
            details.partitioning = Some(present);
        }
    }
}

/// Whether a value of one type is written in the same way as a value of the other, so that the two can be compared.
pub fn reads_alike(one: &Type, other: &Type) -> bool {
    let is_text = |kind: &Type| matches!(kind, Type::Char { .. } | Type::VarChar { .. } | Type::Text { .. });
    let is_exact = |kind: &Type| matches!(kind, Type::Integer { .. } | Type::Decimal { .. });
    let is_bytes = |kind: &Type| matches!(kind, Type::VarBinary { .. } | Type::Blob { .. });
    let both = |test: &dyn Fn(&Type) -> bool| test(one) && test(other);
    let is_same_kind =
        std::mem::discriminant(one) == std::mem::discriminant(other) && !matches!(one, Type::Binary { .. });
    one == other || is_same_kind || both(&is_text) || both(&is_exact) || both(&is_bytes)
}
