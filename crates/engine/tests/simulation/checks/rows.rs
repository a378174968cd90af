//! Reads the engine's rows as the model's, and compares the two.

use model::jsonb::{Container, Value, write_json};

use crate::mysql::database::{FIXED_COLUMNS, ModelRow, ModelTable, ModelValue, OPTIONAL_COLUMNS, TOKEN};

pub fn decode(object: &[u8]) -> ModelRow {
    Container(object).pairs().map(|(name, value)| (column_named(name), decode_value(value))).collect()
}

pub fn column_named(name: &str) -> &'static str {
    FIXED_COLUMNS.into_iter().chain(OPTIONAL_COLUMNS).find(|column| *column == name).unwrap()
}

pub fn decode_value(value: Value<'_>) -> ModelValue {
    match value.as_number() {
        Some(number) => ModelValue::Int(number.to_i64().unwrap() as i32),
        None if value.is_null() => ModelValue::Null,
        None if value.is_redacted() => ModelValue::Redacted,
        None => panic!("a column holds {}", value.to_json()),
    }
}

/// The row's key as a user gives it, in `jsonb`.
pub fn key_argument(table: &ModelTable, row: &ModelRow) -> Vec<u8> {
    let mut pairs = serde_json::Map::new();
    for &column in table.key {
        if let ModelValue::Int(number) = row[column] {
            pairs.insert(column.into(), number.into());
        }
    }
    let mut object = Vec::new();
    write_json(&serde_json::Value::Object(pairs).to_string(), &mut object).unwrap();
    object
}

pub fn is_redacted(row: &ModelRow) -> bool {
    row.get(TOKEN) == Some(&ModelValue::Redacted)
}

/// A token that was redacted stands for any.
pub fn is_same_row(expected: &ModelRow, found: &ModelRow) -> bool {
    let is_same = |((name, expected), (found_name, found)): ((&&str, _), (&&str, &ModelValue))| {
        name == found_name && (expected == found || (*name == TOKEN && *found == ModelValue::Redacted))
    };
    expected.len() == found.len() && expected.iter().zip(found).all(is_same)
}

/// Whether the two are equal as multisets.
pub fn are_same_rows(expected: &[ModelRow], found: &[ModelRow]) -> bool {
    let mut unmatched = Vec::from_iter(expected);
    // A redacted row fits several, so it chooses last.
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|row| is_redacted(row));
    for row in found {
        match unmatched.iter().position(|expected| is_same_row(expected, row)) {
            Some(place) => unmatched.swap_remove(place),
            None => return false,
        };
    }
    unmatched.is_empty()
}
