//! A table as a target has it, and the way from one such shape to another.
//!
//! MySQL commits each DDL statement by itself, so a crash can fall between any two. The way is therefore made of steps
//! that each leave a shape which can be noted, and of which the table itself shows whether they were taken.

use model::schema::{ColumnId, TableName};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetColumn {
    pub id: ColumnId,
    pub name: String,
    /// In the target's own SQL.
    pub kind: String,
}

/// A column of the primary key, with the length of its prefix if only that is indexed.
pub type KeyPart = (ColumnId, Option<u32>);

/// Stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetShape {
    pub name: TableName,
    pub fields: Vec<TargetColumn>,
    pub key: Vec<KeyPart>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShapeChange {
    DropKey,
    /// At this place among the fields.
    Add(TargetColumn, usize),
    Drop(TargetColumn),
    /// The field as it is, and its new name, which is free.
    Rename(TargetColumn, String),
    /// The field as it is to be.
    Retype(TargetColumn),
    AddKey(Vec<KeyPart>),
}

impl TargetShape {
    pub fn field(&self, id: ColumnId) -> Option<&TargetColumn> {
        self.fields.iter().find(|field| field.id == id)
    }

    /// As MySQL compares the names of columns.
    pub fn field_named(&self, name: &str) -> Option<&TargetColumn> {
        let name = name.to_lowercase();
        self.fields.iter().find(|field| field.name.to_lowercase() == name)
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &TargetColumn> {
        self.key.iter().filter_map(|(id, _)| self.field(*id))
    }

    /// Has each field stand for the column of its name in `wanted`, whichever it stood for so far.
    pub fn match_by_name(&mut self, wanted: &Self) {
        let spare = wanted.fields.iter().map(|field| field.id.0 + 1).max().unwrap_or_default();
        let ids = self.fields.iter().zip(spare..).map(|(field, spare)| {
            (field.id, wanted.field_named(&field.name).map_or(ColumnId(spare), |namesake| namesake.id))
        });
        let ids = std::collections::BTreeMap::from_iter(ids);
        let all = self.fields.iter_mut().map(|field| &mut field.id).chain(self.key.iter_mut().map(|(id, _)| id));
        all.for_each(|id| *id = ids.get(id).copied().unwrap_or(*id));
    }

    /// `None` once the fields and the key are as wanted. Their order is not followed.
    pub fn next_step(&self, wanted: &Self) -> Option<ShapeChange> {
        if self.key != wanted.key && !self.key.is_empty() {
            return Some(ShapeChange::DropKey);
        }
        let is_free = |name: &str, id| self.field_named(name).is_none_or(|holder| holder.id == id);
        let pairs = || self.fields.iter().filter_map(|field| Some((field, wanted.field(field.id)?)));
        let missing = || wanted.fields.iter().enumerate().filter(|(_, new)| self.field(new.id).is_none());
        let add = || {
            let (place, new) = missing().find(|(_, new)| is_free(&new.name, new.id))?;
            Some(ShapeChange::Add(new.clone(), place.min(self.fields.len())))
        };
        // MySQL does not drop a table's only column.
        let drop = || self.fields.iter().find(|old| wanted.field(old.id).is_none() && self.fields.len() > 1).cloned();
        let rename = || {
            let (old, new) = pairs().find(|(old, new)| old.name != new.name && is_free(&new.name, new.id))?;
            Some(ShapeChange::Rename(old.clone(), new.name.clone()))
        };
        let make_way = || {
            let is_in_the_way = |old: &&TargetColumn| wanted.field_named(&old.name).is_some_and(|new| new.id != old.id);
            let old = self.fields.iter().find(is_in_the_way)?;
            let mut names = (0..).map(|number| format!("mysql_cdc_moved_{number}"));
            let name = names.find(|name| self.field_named(name).or(wanted.field_named(name)).is_none())?;
            Some(ShapeChange::Rename(old.clone(), name))
        };
        let retype =
            || pairs().find(|(old, new)| old.kind != new.kind).map(|(_, new)| ShapeChange::Retype(new.clone()));
        let add_key = || (self.key != wanted.key).then(|| ShapeChange::AddKey(wanted.key.clone()));
        drop().map(ShapeChange::Drop).or_else(rename).or_else(add).or_else(make_way).or_else(retype).or_else(add_key)
    }

    pub fn take(&mut self, step: ShapeChange) {
        let mut edit = |id, edit: &dyn Fn(&mut TargetColumn)| {
            self.fields.iter_mut().filter(|field| field.id == id).for_each(edit);
        };
        match step {
            ShapeChange::Rename(old, name) => edit(old.id, &|field| field.name.clone_from(&name)),
            ShapeChange::Retype(new) => edit(new.id, &|field| field.kind.clone_from(&new.kind)),
            ShapeChange::Add(new, place) => self.fields.insert(place, new),
            ShapeChange::Drop(old) => self.fields.retain(|field| field.id != old.id),
            ShapeChange::DropKey => self.key.clear(),
            ShapeChange::AddKey(key) => self.key = key,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(dice: &mut fastrand::Rng) -> TargetShape {
        let (mut ids, mut names) = ([0, 1, 2, 3], ["a", "b", "c", "d"]);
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
        TargetShape { name: TableName::new("d", "t"), fields, key }
    }

    #[test]
    fn any_shape_is_reached_through_shapes_that_a_table_can_have() {
        let mut dice = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let (mut shape, mut wanted) = (random(&mut dice), random(&mut dice));
            if dice.bool() {
                shape.match_by_name(&wanted);
            }
            for _ in 0..20 {
                shape.next_step(&wanted).into_iter().for_each(|step| shape.take(step));
                assert!(shape.fields.iter().all(|field| shape.field_named(&field.name) == Some(field)), "{shape:?}");
                assert!(!shape.fields.is_empty() && shape.key_fields().count() == shape.key.len(), "{shape:?}");
            }
            [&mut shape, &mut wanted].into_iter().for_each(|each| each.fields.sort_by_key(|field| field.id));
            assert_eq!(shape, wanted);
        }
    }
}
