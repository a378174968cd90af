//! Conditions that a column holds just this value, whatever its collation.
//!
//! They tell apart all that the history does, and no more: a value that reads as the stored one must match.

use model::charset::Charset;
use model::jsonb::Value;
use model::schema::{Column, Type, quote};
use model::value::{BYTES_TAG, JSON_TAG, bytes_literal, is_refused_when_strict, literal, text_literal};

pub struct Match {
    pub condition: String,
    /// A narrower condition, which picks the likeliest of several rows that match.
    pub best: Option<String>,
    /// It may warn, which strict mode turns into an error.
    pub lax: bool,
}

impl From<String> for Match {
    fn from(condition: String) -> Self {
        Self { condition, best: None, lax: false }
    }
}

/// `None` if it is no value of the column's type.
pub fn matching(column: &Column, value: Value<'_>) -> Option<Match> {
    let name = quote(&column.name);
    if value.is_null() {
        return Some(format!("{name} IS NULL").into());
    }
    match (&column.kind, column.kind.charset()) {
        (_, Some(charset)) => text(&name, charset, value),
        (Type::Json, _) => json(&name, value),
        (Type::Vector, _) => vector(&name, value),
        (Type::Geometry, _) => Some(format!("CAST({name} AS BINARY) = {}", literal(&column.kind, value)?).into()),
        _ => equality(column, value).map(Match::from),
    }
}

/// As an index on the column compares.
pub fn equality(column: &Column, value: Value<'_>) -> Option<String> {
    // MySQL 8 takes a comparison with a number outside the declared range for false, unread.
    let out_of_range = matches!(column.kind, Type::Float | Type::Double) && is_refused_when_strict(column, value);
    let widening = if out_of_range { " + 0e0" } else { "" };
    Some(format!("{}{widening} = {}", quote(&column.name), literal(&column.kind, value)?))
}

fn text(name: &str, charset: &Charset, value: Value<'_>) -> Option<Match> {
    let stored = match value.escaped(BYTES_TAG) {
        Some(bytes) => hex::decode(bytes.strip_prefix("\\x")?).ok()?.into(),
        None if charset.has_twin_codes() => {
            let text = text_literal(value.as_str()?);
            return Some(Match {
                lax: true,
                ..format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) = {text}").into()
            });
        }
        None => charset.encode(value.as_str()?)?,
    };
    Some(format!("CAST({name} AS BINARY) = {}", bytes_literal(&stored)).into())
}

/// By the printed text, in which a date or a blob is the string that the history has for it.
fn json(name: &str, value: Value<'_>) -> Option<Match> {
    let document = literal(&Type::Json, value)?;
    // MySQL leaves the line breaks in a blob's base64 unescaped.
    let has_blob = any_scalar(value, &|scalar| scalar.as_str().is_some_and(|text| text.contains("base64:type")));
    let [found, wanted] = [name, &document].map(|json| match has_blob {
        true => format!("REPLACE(CAST({json} AS BINARY), X'0a', X'5c6e')"),
        false => format!("CAST({json} AS BINARY)"),
    });
    let printed = format!("{found} = {wanted}");
    // The history keeps neither the sign of a zero, nor whether a long number had an exponent.
    let is_respelled = |scalar: Value<'_>| {
        scalar.as_number().map(|number| number.to_string()).is_some_and(|n| n.len() > 15 || n == "0" || n == "0.0")
    };
    if value.escaped(JSON_TAG).is_some() || any_scalar(value, &is_respelled) {
        return Some(Match {
            condition: format!("({printed} OR {name} = {document})"),
            best: Some(printed),
            lax: false,
        });
    }
    Some(printed.into())
}

fn any_scalar(value: Value<'_>, test: &dyn Fn(Value<'_>) -> bool) -> bool {
    value.as_container().map_or_else(|| test(value), |items| items.values().any(|item| any_scalar(item, test)))
}

/// MySQL compares a `VECTOR` only with another. The history does not keep the sign of a zero.
fn vector(name: &str, value: Value<'_>) -> Option<Match> {
    let digits = |item: Value<'_>| {
        let float: f32 = item.as_number()?.to_string().parse().ok()?;
        Some(if float == 0.0 { "000000[08]0".into() } else { hex::encode_upper(float.to_le_bytes()) })
    };
    let digits: String = value.as_container()?.values().map(digits).collect::<Option<_>>()?;
    let test = if digits.contains('[') { format!("REGEXP '^{digits}$'") } else { format!("= '{digits}'") };
    Some(format!("HEX({name}) {test}").into())
}
