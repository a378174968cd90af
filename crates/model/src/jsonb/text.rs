//! Values to JSON text.

use super::{Kind, Value};

/// Appends the value's JSON text, spaced as Postgres and MySQL both space it.
pub fn write_text(value: Value<'_>, out: &mut String) {
    let separator = |index: usize| if index == 0 { "" } else { ", " };
    match (value.kind, value.as_container()) {
        (_, Some(object)) if object.is_object() => {
            out.push('{');
            for (index, (key, value)) in object.pairs().enumerate() {
                out.push_str(separator(index));
                write_text(Value::string(key), out);
                out.push_str(": ");
                write_text(value, out);
            }
            out.push('}');
        }
        (_, Some(array)) => {
            out.push('[');
            for (index, value) in array.values().enumerate() {
                out.push_str(separator(index));
                write_text(value, out);
            }
            out.push(']');
        }
        (Kind::String, _) => out.push_str(&serde_json::Value::from(value.as_str()).to_string()),
        (Kind::Number, _) => out.extend(value.as_number().map(|number| number.to_string())),
        (Kind::True, _) => out.push_str("true"),
        (Kind::False, _) => out.push_str("false"),
        (Kind::Null | Kind::Container, _) => out.push_str("null"),
    }
}
