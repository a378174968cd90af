//! Partial JSON updates: a list of edits, each an operation, a path and perhaps a value, applied in order.

use std::collections::{BTreeMap, VecDeque};

use model::jsonb::{Builder, Cells, Kind, Value, write_loose_json};
use model::server::Server;

use super::cursor::Cursor;
use super::{Unreadable, json};

const DAMAGED: Unreadable = Unreadable::Damaged("a partial JSON update");
const REPLACE: u8 = 0;
const INSERT: u8 = 1;
const REMOVE: u8 = 2;

/// Appends the document that the edits make of `before`. Its strings may hold NULs.
pub fn write(before: &[u8], diff: &[u8], server: Server, out: &mut Vec<u8>) -> Result<Kind, Unreadable> {
    let mut values = Cells::default();
    values.push_with(|out| json::write(before, server, out))?;
    let (mut cursor, mut edits) = (Cursor(diff), Vec::new());
    while let Some(operation) = cursor.byte() {
        edits.push((operation, cursor.packed_bytes().ok_or(DAMAGED)?));
        let value = if operation == REMOVE { &[] } else { cursor.packed_bytes().ok_or(DAMAGED)? };
        values.push_with(|out| json::write(value, server, out))?;
    }
    let mut root = Node::Whole(values.get(0));
    for ((operation, path), value) in edits.into_iter().zip(values.iter().skip(1)) {
        parse_path(path).and_then(|path| root.edit(operation, &path, Node::Whole(value))).ok_or(DAMAGED)?;
    }
    root.write(out)
}

enum Leg {
    Key(String),
    Index(usize),
    FromLast(usize),
}

impl Leg {
    fn position(&self, length: usize) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => Some(*index),
            Self::FromLast(back) => length.checked_sub(1)?.checked_sub(*back),
        }
    }
}

/// Reads `$.a."b c"[1][last-2]`, as MySQL prints paths.
fn parse_path(path: &[u8]) -> Option<Vec<Leg>> {
    let mut rest = str::from_utf8(path).ok()?.strip_prefix('$')?;
    let mut legs = Vec::new();
    while !rest.is_empty() && legs.len() < json::MAX_DEPTH {
        let text;
        if let Some(index) = rest.strip_prefix('[') {
            (text, rest) = index.split_once(']')?;
            legs.push(match text.strip_prefix("last") {
                Some("") => Leg::FromLast(0),
                Some(back) => Leg::FromLast(back.strip_prefix('-')?.parse().ok()?),
                None => Leg::Index(text.parse().ok()?),
            });
            continue;
        }
        rest = rest.strip_prefix('.')?;
        if rest.starts_with('"') {
            let mut escaped = false;
            let is_end = |byte| {
                let ends = !escaped && byte == b'"';
                escaped = !escaped && byte == b'\\';
                ends
            };
            (text, rest) = rest.split_at(rest.bytes().skip(1).position(is_end)? + 2);
            let mut key = Vec::new();
            write_loose_json(text, &mut key)?;
            legs.push(Leg::Key(String::from_utf8(key).ok()?));
        } else {
            (text, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            legs.push(Leg::Key(text.into()));
        }
    }
    rest.is_empty().then_some(legs)
}

/// A document that is taken apart only along the paths of its edits.
enum Node<'a> {
    Whole(Value<'a>),
    Array(VecDeque<Node<'a>>),
    /// By length and then by text, which is the order of `jsonb`.
    Object(BTreeMap<(usize, String), Node<'a>>),
}

fn ordered(key: &str) -> (usize, String) {
    (key.len(), key.into())
}

impl Node<'_> {
    fn edit(&mut self, operation: u8, path: &[Leg], value: Self) -> Option<()> {
        let Some((leg, rest)) = path.split_first() else {
            return (operation == REPLACE).then(|| *self = value);
        };
        self.open()?;
        let descends = !rest.is_empty() || operation == REPLACE;
        match (self, leg, operation) {
            (Self::Object(members), Leg::Key(key), _) if descends => {
                members.get_mut(&ordered(key))?.edit(operation, rest, value)
            }
            (Self::Object(members), Leg::Key(key), INSERT) => {
                members.insert(ordered(key), value).is_none().then_some(())
            }
            (Self::Object(members), Leg::Key(key), REMOVE) => members.remove(&ordered(key)).map(drop),
            (Self::Array(items), _, _) if descends => {
                let position = leg.position(items.len())?;
                items.get_mut(position)?.edit(operation, rest, value)
            }
            (Self::Array(items), Leg::Index(_) | Leg::FromLast(_), INSERT) => {
                // A place beyond either end means that end.
                items.insert(leg.position(items.len()).unwrap_or(0).min(items.len()), value);
                Some(())
            }
            (Self::Array(items), _, REMOVE) => items.remove(leg.position(items.len())?).map(drop),
            _ => None,
        }
    }

    fn open(&mut self) -> Option<()> {
        if let Self::Whole(value) = self {
            let container = value.as_container()?;
            *self = if container.is_object() {
                Self::Object(container.pairs().map(|(key, value)| (ordered(key), Self::Whole(value))).collect())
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
                items.iter().try_for_each(|item| builder.push_with(out, |out| item.write(out)))?;
            }
            Self::Object(members) => {
                builder = Builder::object(members.len(), out);
                members.keys().for_each(|(_, key)| builder.push(Value::string(key), out));
                members.values().try_for_each(|member| builder.push_with(out, |out| member.write(out)))?;
            }
        }
        builder.finish(out)?;
        Ok(Kind::Container)
    }
}
