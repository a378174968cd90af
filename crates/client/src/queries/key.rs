//! A table's key in SQL: its order, and the rows on either side of a key that MySQL returned.
//!
//! Keys go back to MySQL as the bytes that came from it, and are never compared here.

use model::schema::{Column, Definition, IndexKind, Type, quote};
use model::value::{Unreadable, check_key, has_twins};

use super::connection::Record;

/// MySQL reads an `ENUM` or `SET` as a range only if the values are listed. This is the longest such list.
const MOST_LISTED: u64 = 65_535;

/// These are the values of a key's columns, each in hex.
pub type HexKey = Vec<String>;

struct KeyColumn<'a> {
    column: &'a Column,
    descending: bool,
    has_twins: bool,
    /// The column is a `TIMESTAMP`, in a session whose time zone may show two instants alike. It is compared in seconds
    /// since 1970.
    in_seconds: bool,
}

pub struct KeyOrder<'a> {
    parts: Vec<KeyColumn<'a>>,
    /// This is the index on the key, if its name is known.
    pub index: Option<&'a str>,
    /// That index yields rows in the key's order. An index on a prefix only comes close.
    pub is_sorted: bool,
}

impl<'a> KeyOrder<'a> {
    /// Returns `None` for a table without a key.
    pub fn of(definition: &'a Definition) -> Option<Self> {
        let index = definition.key_index();
        let in_local_time = definition.may_depend_on_time_zone();
        let mut parts = Vec::new();
        for (ordinal, id) in definition.key.iter().copied().enumerate() {
            let descending = index.and_then(|index| index.parts.get(ordinal)).is_some_and(|part| part.descending);
            let column = definition.column(id)?;
            let in_seconds = in_local_time && matches!(column.kind, Type::Timestamp { .. });
            parts.push(KeyColumn { column, descending, has_twins: has_twins(&column.kind), in_seconds });
        }
        if parts.is_empty() {
            return None;
        }
        Some(Self {
            parts,
            index: index.map(|index| if index.kind == IndexKind::Primary { "PRIMARY" } else { &index.name }),
            is_sorted: index.is_some_and(|index| index.parts.iter().all(|part| part.prefix.is_none())),
        })
    }

    /// The signature changes whenever keys might sort otherwise, and not when a column is renamed or widened.
    pub fn signature(&self) -> String {
        let part = |part: &KeyColumn| {
            let order = match &part.column.kind {
                _ if part.in_seconds => "seconds",
                Type::Enum { .. } | Type::Set { .. } => "labels",
                Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } => "bytes",
                kind => {
                    kind.charset().map_or("value", |charset| part.column.collation.as_deref().unwrap_or(charset.name()))
                }
            };
            format!("{}{} {order}", if part.descending { '-' } else { '+' }, part.column.id.0)
        };
        self.parts.iter().map(part).collect()
    }

    pub fn order_by(&self) -> String {
        let part =
            |part: &KeyColumn| format!("{}{}", quote(&part.column.name), if part.descending { " DESC" } else { "" });
        self.parts.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    /// Adds to a select list what it lacks of the key, and returns where the key's columns are in it.
    pub fn select_in(&self, list: &mut Vec<String>) -> Vec<usize> {
        let mut places = Vec::new();
        for part in &self.parts {
            let selection = part.selection();
            if let Some(place) = list.iter().position(|item| *item == selection) {
                places.push(place);
            } else {
                places.push(list.len());
                list.push(selection);
            }
        }
        places
    }

    /// Refuses a row whose key could be taken for another's. `places` are from [`Self::select_in`].
    pub fn check(&self, record: &Record, places: &[usize]) -> Result<(), Unreadable> {
        for (part, place) in self.parts.iter().zip(places) {
            if part.has_twins {
                let selected = record.bytes(*place).unwrap_or_default();
                check_key(&part.column.kind, selected, |text| str::from_utf8(text).ok()?.parse().ok())?;
            }
        }
        Ok(())
    }

    /// Writes the condition for the rows after a key. Returns `None` if the key is not one of this table's.
    pub fn after(&self, key: &HexKey) -> Option<String> {
        self.beyond(key, false)
    }

    /// Writes the condition for the rows up to and including a key.
    pub fn up_to(&self, key: &HexKey) -> Option<String> {
        self.beyond(key, true)
    }

    /// The condition is spelled out part by part, since MySQL does not read `(a, b) > (1, 2)` as a range.
    fn beyond(&self, key: &HexKey, backwards: bool) -> Option<String> {
        if key.len() != self.parts.len() {
            return None;
        }
        let mut cases = Vec::new();
        let mut equal = Vec::new();
        for (part, value) in self.parts.iter().zip(key) {
            let value = part.literal(&hex::decode(value).ok()?)?;
            let strictly = part.compare(if part.descending == backwards { ">" } else { "<" }, &value)?;
            cases.push([&equal[..], &[strictly]].concat().join(" AND "));
            equal.push(part.compare("=", &value)?);
        }
        if backwards {
            cases.push(equal.join(" AND "));
        }
        Some(format!("({})", cases.join(" OR ")))
    }
}

pub fn key_of(record: &Record, places: &[usize]) -> Option<HexKey> {
    places.iter().map(|place| record.bytes(*place).map(hex::encode)).collect()
}

impl KeyColumn<'_> {
    fn selection(&self) -> String {
        let name = quote(&self.column.name);
        match self.column.kind {
            // MariaDB gives NULL for the zero value.
            _ if self.in_seconds => format!("IFNULL(UNIX_TIMESTAMP({name}), 0)"),
            Type::Enum { .. } | Type::Set { .. } | Type::Bit { .. } => format!("CAST({name} AS UNSIGNED)"),
            // A FLOAT, or a DOUBLE with a declared scale, is printed rounded.
            Type::Float | Type::Double => format!("{name} + 0e0"),
            _ => name,
        }
    }

    fn literal(&self, bytes: &[u8]) -> Option<String> {
        let plain = |marks: &'static str| {
            let is_plain = |text: &&str| text.chars().all(|c| c.is_ascii_hexdigit() || marks.contains(c));
            str::from_utf8(bytes).ok().filter(is_plain)
        };
        let number = || plain("+-.").filter(|text| text.parse::<f64>().is_ok());
        Some(match &self.column.kind {
            _ if self.in_seconds => number()?.to_owned(),
            // With the column's character set, a literal takes the column's collation.
            Type::Char { charset, .. } | Type::VarChar { charset, .. } | Type::Text { charset, .. } => {
                let name = Some(charset.name()).filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric()))?;
                format!("_{name} X'{}'", hex::encode(bytes))
            }
            Type::Binary { .. } | Type::VarBinary { .. } | Type::Blob { .. } | Type::Geometry | Type::Vector => {
                format!("_binary X'{}'", hex::encode(bytes))
            }
            Type::Float | Type::Double => format!("{:e}", number()?.parse::<f64>().ok()?),
            Type::Integer { .. } | Type::Year | Type::Bit { .. } | Type::Enum { .. } | Type::Set { .. } => {
                number()?.parse::<i128>().ok()?.to_string()
            }
            Type::Decimal { .. } => number()?.to_owned(),
            Type::Time { .. } => format!("TIME'{}'", plain("-:.")?),
            Type::Date | Type::DateTime { .. } | Type::Timestamp { .. } | Type::Uuid | Type::Inet4 | Type::Inet6 => {
                format!("'{}'", plain("-:. ")?)
            }
            Type::Json => return None,
        })
    }

    fn compare(&self, operator: &str, value: &str) -> Option<String> {
        let name = quote(&self.column.name);
        if self.in_seconds {
            let exactly = format!("{} {operator} {value}", self.selection());
            // A bound on the column itself, wider than any change of the clocks, lets MySQL use the index.
            let has_bound = operator != "<" && value.parse::<f64>().ok()? > 86_400.0;
            let roughly = format!("{name} >= FROM_UNIXTIME({value}) - INTERVAL 3 HOUR");
            return Some(if has_bound { format!("{roughly} AND {exactly}") } else { exactly });
        }
        let greatest = match &self.column.kind {
            Type::Enum { labels, .. } => labels.len() as u64,
            Type::Set { labels, .. } if labels.len() <= MOST_LISTED.count_ones() as usize => (1 << labels.len()) - 1,
            Type::Set { .. } => return Some(format!("{} {operator} {value}", self.selection())),
            _ => return Some(format!("{name} {operator} {value}")),
        };
        let value = value.parse::<u64>().ok().filter(|value| *value <= greatest)?;
        let numbers = match operator {
            ">" => value + 1..greatest + 1,
            "<" => 0..value,
            _ => value..value + 1,
        };
        let list = numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",");
        Some(if list.is_empty() { "FALSE".into() } else { format!("{name} IN ({list})") })
    }
}
