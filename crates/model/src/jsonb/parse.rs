//! JSON text to values.

use std::borrow::Cow;

use super::{Cells, Kind, key_order, write_array, write_number, write_object};

/// Above MySQL's own limit of 100.
const MAX_DEPTH: usize = 128;

/// Appends the value of a JSON text. `None` if it is not JSON, or is more than `jsonb` can hold, as a NUL is.
pub fn write_json(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    Parser { rest: text, loose: false }.document(out)
}

/// As [`write_json`], but strings may hold raw control characters, as MySQL 5.7 prints them, and NULs. A value with
/// a NUL must not reach Postgres.
pub fn write_loose_json(text: &str, out: &mut Vec<u8>) -> Option<Kind> {
    Parser { rest: text, loose: true }.document(out)
}

struct Parser<'a> {
    rest: &'a str,
    loose: bool,
}

impl<'a> Parser<'a> {
    fn document(mut self, out: &mut Vec<u8>) -> Option<Kind> {
        let start = out.len();
        let kind = self.value(MAX_DEPTH, out).filter(|_| self.peek().is_none());
        if kind.is_none() {
            out.truncate(start);
        }
        kind
    }

    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\n', '\r']);
        self.rest.bytes().next()
    }

    fn eat(&mut self, token: &str) -> Option<()> {
        self.peek();
        self.rest = self.rest.strip_prefix(token)?;
        Some(())
    }

    fn value(&mut self, depth: usize, out: &mut Vec<u8>) -> Option<Kind> {
        match self.peek()? {
            b'n' => self.eat("null").map(|()| Kind::Null),
            b't' => self.eat("true").map(|()| Kind::True),
            b'f' => self.eat("false").map(|()| Kind::False),
            b'"' => {
                out.extend_from_slice(self.string()?.as_bytes());
                Some(Kind::String)
            }
            b'[' => {
                let cells = self.members("[", "]", depth, |_| Some(()))?;
                write_array(cells.iter(), out).ok().map(|()| Kind::Container)
            }
            b'{' => {
                let mut keys = Vec::new();
                let cells = self.members("{", "}", depth, |parser| {
                    keys.push((parser.string()?, keys.len()));
                    parser.eat(":")
                })?;
                // Of equal keys the last one counts.
                keys.sort_by(|a, b| key_order(&a.0, &b.0).then(b.1.cmp(&a.1)));
                keys.dedup_by(|a, b| a.0 == b.0);
                let pairs = keys.iter().map(|(key, index)| (key.as_ref(), cells.get(*index)));
                write_object(pairs, out).ok().map(|()| Kind::Container)
            }
            _ => write_number(self.number()?, out),
        }
    }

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
        let number;
        (number, self.rest) = self.rest.split_at(length);
        serde_json::from_str::<serde::de::IgnoredAny>(number).ok().map(|_| number)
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
            "u" => {
                let first = self.code_unit().filter(|unit| *unit != 0 || self.loose)?;
                char::from_u32(first.into()).or_else(|| {
                    self.rest = self.rest.strip_prefix("\\u")?;
                    char::decode_utf16([first, self.code_unit()?]).next()?.ok()
                })?
            }
            _ => return None,
        })
    }

    fn code_unit(&mut self) -> Option<u16> {
        let mut bytes = [0; 2];
        hex::decode_to_slice(self.take(4)?, &mut bytes).ok().map(|()| u16::from_be_bytes(bytes))
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }
}
