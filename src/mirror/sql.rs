//! What the mirror's DDL and its statements on rows have in common.

use engine::delivery::shape::TargetColumn;
use model::schema::{TableName, Type};

use crate::fdw::convert::Converter;
use crate::fdw::naming::identifier;
use crate::ffi::statement::type_named;

pub fn qualified(name: &TableName) -> String {
    format!("{}.{}", identifier(&name.database), identifier(&name.table))
}

pub fn comma_list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

/// Makes the converter from a type of MySQL's to the field's.
pub fn converter(table: &TableName, field: &TargetColumn, from: &Type) -> Converter {
    let described = format!("{} of table {}", identifier(&field.name), qualified(table));
    Converter::new(described, from.clone(), type_named(&field.kind))
}
