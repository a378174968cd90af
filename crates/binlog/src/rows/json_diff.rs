//! Applies partial JSON updates. Such an update is a list of edits, which are applied in order.

use std::collections::{BTreeMap, VecDeque};

use model::jsonb::{Builder, Cells, Kind, Value};
use model::value::Unreadable;

use super::json::JsonReader;
use super::json_path::{self, PathLeg};
use crate::bytes::{ByteReader, Malformed};

const DAMAGED: Unreadable = Unreadable::Damaged("a partial JSON update");

// These are the operations of an edit.
const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// An edit is logged as its operation, its path and, unless it removes something, a value.
struct JsonEdit<'a> {
    operation: u8,
    path: &'a [u8],
}

/// Appends the document that the edits make of `before`. Its strings may hold NULs.
pub fn write(before: &[u8], diff: &[u8], documents: &mut JsonReader, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    // The first value is the old document, and then each edit has one.
    let mut values = Cells::default();
    values.push_with(|out| documents.write(before, out))?;
    let mut edits = Vec::new();
    let mut reader = ByteReader::new(diff);
    while let Ok(operation) = reader.u8() {
        let path = reader.packed_bytes().map_err(|Malformed| DAMAGED)?;
        let value = if operation == REMOVE { &[] } else { reader.packed_bytes().map_err(|Malformed| DAMAGED)? };
        edits.push(JsonEdit { operation, path });
        values.push_with(|out| documents.write(value, out))?;
    }
    let mut root = JsonNode::Whole(values.get(0));
    for (edit, value) in edits.into_iter().zip(values.iter().skip(1)) {
        let path = json_path::parse(edit.path).ok_or(DAMAGED)?;
        root.edit(edit.operation, &path, JsonNode::Whole(value)).ok_or(DAMAGED)?;
    }
    root.write(out)
}

/// A document that is taken apart only along the paths of its edits.
enum JsonNode<'a> {
    Whole(Value<'a>),
    Array(VecDeque<JsonNode<'a>>),
    /// The members are sorted by the length of their key and then by its text, which is the order of `jsonb`.
    Object(BTreeMap<(usize, String), JsonNode<'a>>),
}

fn sort_key(key: &str) -> (usize, String) {
    (key.len(), key.into())
}

impl JsonNode<'_> {
    /// Returns `None` if the edit does not fit the document.
    fn edit(&mut self, operation: u8, path: &[PathLeg], value: Self) -> Option<()> {
        let Some((leg, rest)) = path.split_first() else {
            if operation != REPLACE {
                return None;
            }
            *self = value;
            return Some(());
        };
        self.open()?;
        let descends = !rest.is_empty() || operation == REPLACE;
        match (self, leg, operation) {
            (Self::Object(members), PathLeg::Key(key), _) if descends => {
                members.get_mut(&sort_key(key))?.edit(operation, rest, value)
            }
            (Self::Object(members), PathLeg::Key(key), INSERT) => {
                members.insert(sort_key(key), value).is_none().then_some(())
            }
            (Self::Object(members), PathLeg::Key(key), REMOVE) => members.remove(&sort_key(key)).map(drop),
            (Self::Array(items), _, _) if descends => {
                let position = leg.position(items.len())?;
                items.get_mut(position)?.edit(operation, rest, value)
            }
            (Self::Array(items), PathLeg::Index(_) | PathLeg::FromLast(_), INSERT) => {
                // A place beyond either end means that end.
                let position = leg.position(items.len()).unwrap_or(0);
                items.insert(position.min(items.len()), value);
                Some(())
            }
            (Self::Array(items), _, REMOVE) => items.remove(leg.position(items.len())?).map(drop),
            _ => None,
        }
    }

    /// Takes a whole container apart, one level deep. Returns `None` for a scalar.
    fn open(&mut self) -> Option<()> {
        if let Self::Whole(value) = self {
            let container = value.as_container()?;
            *self = if container.is_object() {
                Self::Object(container.pairs().map(|(key, value)| (sort_key(key), Self::Whole(value))).collect())
            } else {
                Self::Array(container.values().map(Self::Whole).collect())
            };
        }
        Some(())
    }

    fn write(&self, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
        let mut builder;
        match self {
            Self::Whole(value) => {
                out.extend_from_slice(value.bytes);
                return Ok(value.kind);
            }
            Self::Array(items) => {
                builder = Builder::array(items.len(), out);
                for item in items {
                    builder.push_with(out, |out| item.write(out))?;
                }
            }
            Self::Object(members) => {
                builder = Builder::object(members.len(), out);
                for (_, key) in members.keys() {
                    builder.push(Value::string(key), out);
                }
                for member in members.values() {
                    builder.push_with(out, |out| member.write(out))?;
                }
            }
        }
        builder.finish(out)?;
        Ok(Kind::Container)
    }
}
