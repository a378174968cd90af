//! Reads JSON text into values.

use std::borrow::Cow;

use super::build::{write_array, write_object};
use super::cells::Cells;
use super::format::{Kind, key_order};
use super::number::write_number;

/// This is above MySQL's own limit of 100.
const MAX_DEPTH: usize = 128;

/// Appends the value of a JSON text. Returns `None` if it is not JSON, or is more than `jsonb` can hold, as a NUL is.
pub fn write_json(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    JsonTextParser { rest: text, loose: false }.document(out)
}

/// This is like [`write_json`], but strings may hold raw control characters, as MySQL 5.7 prints them, and NULs. A
/// value with a NUL must not reach Postgres.
pub fn write_loose_json(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    JsonTextParser { rest: text, loose: true }.document(out)
}

struct JsonTextParser<'a> {
    rest: &'a str,
    loose: bool,
}

impl<'a> JsonTextParser<'a> {
    fn document(mut self, out: &mut Vec<u8>) -> Option<Kind> {
        let start = out.len();
        let kind = self.value(MAX_DEPTH, out).filter(|_| self.peek().is_none());
        if kind.is_none() {
            out.truncate(start);
        }
        kind
    }

    /// Steps over white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.bytes().next()
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.peek();
        self.rest = self.rest.strip_prefix(token)?;
        Some(())
    }

    /// Appends one value, within which containers may nest `depth` deep.
    fn value(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<Kind> {
        match self.peek()? {
            b'n' => self.eat("null").map(|()| Kind::Null),
            b't' => self.eat("true").map(|()| Kind::True),
            b'f' => self.eat("false").map(|()| Kind::False),
            b'"' => {
                out.extend_from_slice(self.string()?.as_bytes());
                Some(Kind::String)
            }
            b'[' => self.array(depth, out),
            b'{' => self.object(depth, out),
            _ => write_number(self.number()?, out),
        }
    }

    fn array(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<Kind> {
        let cells = self.members("[", "]", depth, |_| Some(()))?;
        write_array(cells.iter(), out).ok()?;
        Some(Kind::Container)
    }

    fn object(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<Kind> {
        // Each key is noted with the index of its value.
        let mut keys = Vec::new();
        let cells = self.members("{", "}", depth, |parser| {
            keys.push((parser.string()?, keys.len()));
            parser.eat(":")
        })?;
        // Of equal keys the last one counts.
        keys.sort_by(|(a, a_index), (b, b_index)| key_order(a, b).then(b_index.cmp(a_index)));
        keys.dedup_by(|(a, _), (b, _)| a == b);
        let pairs = keys.iter().map(|(key, index)| (key.as_ref(), cells.get(*index)));
        write_object(pairs, out).ok()?;
        Some(Kind::Container)
    }

    /// Reads the values between two brackets. `before_each` reads what comes before a value, which is its key in an
    /// object.
    fn members(
        &mut self,
        open: &str,
        close: &str,
        depth: usize,
        mut before_each: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<Cells> {
        let depth = depth.checked_sub(1)?;
        let mut cells = Cells::default();
        self.eat(open)?;
        while self.eat(close).is_none() {
            if !cells.is_empty() {
                self.eat(",")?;
            }
            before_each(self)?;
            cells.push_with(|out| self.value(depth, out).ok_or(())).ok()?;
        }
        Some(cells)
    }

    fn number(&mut self) -> Option<&'a str> {
        let length = self.rest.bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
        let number = self.take(length)?;
        // JSON allows fewer spellings than `write_number` does.
        serde_json::from_str::<serde::de::IgnoredAny>(number).ok()?;
        Some(number)
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        self.eat("\"")?;
        let mut text = Cow::Borrowed(self.unescaped()?);
        while let Some(rest) = self.rest.strip_prefix('\\') {
            self.rest = rest;
            text.to_mut().push(self.escape()?);
            text.to_mut().push_str(self.unescaped()?);
        }
        self.rest = self.rest.strip_prefix('"')?;
        Some(text)
    }

    /// Reads a string up to its next escape or its end.
    fn unescaped(&mut self) -> Option<&'a str> {
        let length =
            self.rest.bytes().position(|byte| byte == b'"' || byte == b'\\' || (byte < b' ' && !self.loose))?;
        self.take(length)
    }

    fn escape(&mut self) -> Option<char> {
        Some(match self.take(1)? {
            "\"" => '"',
            "\\" => '\\',
            "/" => '/',
            "b" => '\u{8}',
            "f" => '\u{c}',
            "n" => '\n',
            "r" => '\r',
            "t" => '\t',
            "u" => self.unicode_escape()?,
            _ => return None,
        })
    }

    /// Reads what follows `\u`, and a second such escape if the first is half of a surrogate pair.
    fn unicode_escape(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        if first == 0 && !self.loose {
            return None;
        }
        if let Some(character) = char::from_u32(first.into()) {
            return Some(character);
        }
        self.rest = self.rest.strip_prefix("\\u")?;
        let second = self.code_unit()?;
        char::decode_utf16([first, second]).next()?.ok()
    }

    fn code_unit(&mut self) -> Option<u16> {
        let mut bytes = [0; 2];
        hex::decode_to_slice(self.take(4)?, &mut bytes).ok()?;
        Some(u16::from_be_bytes(bytes))
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }
}
