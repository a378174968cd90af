//! A table as a target has it, and the way from one such shape to another.
//!
//! MySQL commits each DDL statement by itself, so a crash can fall between any two. The way is therefore made of steps
//! that each leave a shape which can be noted, and of which the table itself shows whether they were taken.

use std::collections::BTreeMap;

use model::schema::{ColumnId, TableName, same_name};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetColumn {
    pub id: ColumnId,
    pub name: String,
    /// The type is spelled in the target's own SQL.
    pub kind: String,
}

/// This is a column of the primary key, with the length of its prefix if only that is indexed.
pub type KeyPart = (ColumnId, Option<u32>);

/// A shape is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetShape {
    pub name: TableName,
    pub fields: Vec<TargetColumn>,
    pub key: Vec<KeyPart>,
    /// With the option `database_column`, that column has this value in each of the source table's rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShapeChange {
    /// The field is added at this place among the fields.
    Add(TargetColumn, usize),
    Drop(TargetColumn),
    /// This holds the field as it is, and its new name, which is free.
    Rename(TargetColumn, String),
    /// This holds the field as it is to be.
    Retype(TargetColumn),
    /// The key is replaced in one step, since a server may refuse a table without one. This holds the new key, which may
    /// be empty, and its fields as they are to be.
    SetKey(Vec<KeyPart>, Vec<TargetColumn>),
}

impl TargetShape {
    pub fn field(&self, id: ColumnId) -> Option<&TargetColumn> {
        self.fields.iter().find(|field| field.id == id)
    }

    /// Ignores letter case, as MySQL does in the names of columns.
    pub fn field_named(&self, name: &str) -> Option<&TargetColumn> {
        self.fields.iter().find(|field| same_name(&field.name, name))
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &TargetColumn> {
        self.key.iter().filter_map(|(id, _)| self.field(*id))
    }

    /// Has each field stand for the column of its name in `wanted`, whichever it stood for so far.
    pub fn match_by_name(&mut self, wanted: &Self) {
        // A field without a namesake gets an id that `wanted` does not use.
        let first_spare = wanted.fields.iter().map(|field| field.id.0 + 1).max().unwrap_or_default();
        let mut new_ids = BTreeMap::new();
        for (field, spare) in self.fields.iter().zip(first_spare..) {
            let namesake = wanted.field_named(&field.name);
            new_ids.insert(field.id, namesake.map_or(ColumnId(spare), |namesake| namesake.id));
        }
        let in_fields = self.fields.iter_mut().map(|field| &mut field.id);
        let in_key = self.key.iter_mut().map(|(id, _)| id);
        for id in in_fields.chain(in_key) {
            if let Some(new_id) = new_ids.get(id) {
                *id = *new_id;
            }
        }
    }

    /// Returns `None` once the fields and the key are as wanted. The order of the fields is not followed.
    pub fn next_step(&self, wanted: &Self) -> Option<ShapeChange> {
        self.drop_field(wanted)
            .or_else(|| self.rename_field(wanted))
            .or_else(|| self.add_field(wanted))
            .or_else(|| self.move_field_aside(wanted))
            .or_else(|| self.set_key(wanted))
            .or_else(|| self.retype_field(wanted))
    }

    fn drop_field(&self, wanted: &Self) -> Option<ShapeChange> {
        // MySQL does not drop a table's only column.
        if self.fields.len() <= 1 {
            return None;
        }
        let is_in_key = |field: &TargetColumn| self.key.iter().any(|(id, _)| *id == field.id);
        let old = self.fields.iter().find(|old| wanted.field(old.id).is_none() && !is_in_key(old))?;
        Some(ShapeChange::Drop(old.clone()))
    }

    fn rename_field(&self, wanted: &Self) -> Option<ShapeChange> {
        let (old, new) = self.kept_fields(wanted).find(|(old, new)| old.name != new.name && self.has_room_for(new))?;
        Some(ShapeChange::Rename(old.clone(), new.name.clone()))
    }

    fn add_field(&self, wanted: &Self) -> Option<ShapeChange> {
        let mut missing = wanted.fields.iter().enumerate().filter(|(_, new)| self.field(new.id).is_none());
        let (place, new) = missing.find(|(_, new)| self.has_room_for(new))?;
        Some(ShapeChange::Add(new.clone(), place.min(self.fields.len())))
    }

    /// Gives a passing name to a field whose name another field is to get, as when two columns swap their names.
    fn move_field_aside(&self, wanted: &Self) -> Option<ShapeChange> {
        let is_in_the_way = |old: &&TargetColumn| wanted.field_named(&old.name).is_some_and(|new| new.id != old.id);
        let old = self.fields.iter().find(is_in_the_way)?;
        let mut names = (0..).map(|number| format!("mysql_cdc_moved_{number}"));
        let name = names.find(|name| self.field_named(name).is_none() && wanted.field_named(name).is_none())?;
        Some(ShapeChange::Rename(old.clone(), name))
    }

    fn retype_field(&self, wanted: &Self) -> Option<ShapeChange> {
        let (_, new) = self.kept_fields(wanted).find(|(old, new)| old.kind != new.kind)?;
        Some(ShapeChange::Retype(new.clone()))
    }

    fn set_key(&self, wanted: &Self) -> Option<ShapeChange> {
        (self.key != wanted.key)
            .then(|| ShapeChange::SetKey(wanted.key.clone(), wanted.key_fields().cloned().collect()))
    }

    /// Returns each field that stays, as it is and as it is to be.
    fn kept_fields<'a>(&'a self, wanted: &'a Self) -> impl Iterator<Item = (&'a TargetColumn, &'a TargetColumn)> {
        self.fields.iter().filter_map(|field| Some((field, wanted.field(field.id)?)))
    }

    /// Whether no other field has the name that this one is to have.
    fn has_room_for(&self, new: &TargetColumn) -> bool {
        self.field_named(&new.name).is_none_or(|holder| holder.id == new.id)
    }

    /// Notes that the step was taken.
    pub fn take(&mut self, step: ShapeChange) {
        match step {
            ShapeChange::Rename(old, name) => {
                for field in self.fields.iter_mut().filter(|field| field.id == old.id) {
                    field.name.clone_from(&name);
                }
            }
            ShapeChange::Retype(new) => {
                for field in self.fields.iter_mut().filter(|field| field.id == new.id) {
                    field.kind.clone_from(&new.kind);
                }
            }
            ShapeChange::Add(new, place) => self.fields.insert(place, new),
            ShapeChange::Drop(old) => self.fields.retain(|field| field.id != old.id),
            ShapeChange::SetKey(key, fields) => {
                self.key = key;
                for field in fields {
                    self.take(ShapeChange::Retype(field));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(dice: &mut fastrand::Rng) -> TargetShape {
        let mut ids = [0, 1, 2, 3];
        let mut names = ["a", "b", "c", "d"];
        dice.shuffle(&mut ids);
        dice.shuffle(&mut names);
        let count = dice.usize(1..=4);
        let field = |(id, name): (u32, &str)| TargetColumn {
            id: ColumnId(id),
            name: if dice.u8(..4) == 0 { name.to_uppercase() } else { name.into() },
            kind: dice.choice(["int", "text"]).unwrap().into(),
        };
        let fields: Vec<_> = ids.into_iter().zip(names).take(count).map(field).collect();
        let key = fields.iter().take(dice.usize(..3)).map(|field| (field.id, None)).collect();
        TargetShape { name: TableName::new("d", "t"), fields, key, tenant: None }
    }

    #[test]
    fn any_shape_is_reached_through_shapes_that_a_table_can_have() {
        let mut dice = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let mut shape = random(&mut dice);
            let mut wanted = random(&mut dice);
            if dice.bool() {
                shape.match_by_name(&wanted);
            }
            for _ in 0..20 {
                if let Some(step) = shape.next_step(&wanted) {
                    shape.take(step);
                }
                assert!(shape.fields.iter().all(|field| shape.field_named(&field.name) == Some(field)), "{shape:?}");
                assert!(!shape.fields.is_empty() && shape.key_fields().count() == shape.key.len(), "{shape:?}");
            }
            shape.fields.sort_by_key(|field| field.id);
            wanted.fields.sort_by_key(|field| field.id);
            assert_eq!(shape, wanted);
        }
    }
}
