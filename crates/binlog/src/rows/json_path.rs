//! Parses the paths in a partial JSON update, such as `$.a."b c"[1][last-2]`, as MySQL prints them.

use model::jsonb::write_loose_json;

use super::json::MAX_DEPTH;

/// One step of a path.
pub enum PathLeg {
    Key(String),
    Index(usize),
    /// This counts back from an array's last item, which is 0.
    FromLast(usize),
}

impl PathLeg {
    /// Returns the index that the leg names in an array of this length. It may lie past the end.
    pub fn position(&self, length: usize) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => Some(*index),
            Self::FromLast(back) => length.checked_sub(1)?.checked_sub(*back),
        }
    }
}

pub fn parse(path: &[u8]) -> Option<Vec<PathLeg>> {
    let mut rest = str::from_utf8(path).ok()?.strip_prefix('$')?;
    let mut legs = Vec::new();
    while !rest.is_empty() && legs.len() < MAX_DEPTH {
        let (leg, after) = match rest.strip_prefix('[') {
            Some(index) => parse_index(index)?,
            None => parse_key(rest.strip_prefix('.')?)?,
        };
        legs.push(leg);
        rest = after;
    }
    rest.is_empty().then_some(legs)
}

/// Parses what follows a `[`, and returns it with the rest of the path.
fn parse_index(text: &str) -> Option<(PathLeg, &str)> {
    let (index, rest) = text.split_once(']')?;
    let leg = match index.strip_prefix("last") {
        Some("") => PathLeg::FromLast(0),
        Some(back) => PathLeg::FromLast(back.strip_prefix('-')?.parse().ok()?),
        None => PathLeg::Index(index.parse().ok()?),
    };
    Some((leg, rest))
}

/// Parses what follows a `.`, and returns it with the rest of the path.
fn parse_key(text: &str) -> Option<(PathLeg, &str)> {
    if !text.starts_with('"') {
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return Some((PathLeg::Key(key.into()), rest));
    }
    let (quoted, rest) = text.split_at(quoted_length(text)?);
    let mut key = Vec::new();
    write_loose_json(quoted, &mut key)?;
    Some((PathLeg::Key(String::from_utf8(key).ok()?), rest))
}

/// Returns the length of the JSON string that the text starts with, both quotes included.
fn quoted_length(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (index, byte) in text.bytes().enumerate().skip(1) {
        if is_escaped {
            is_escaped = false;
        } else if byte == b'\\' {
            is_escaped = true;
        } else if byte == b'"' {
            return Some(index + 1);
        }
    }
    None
}
