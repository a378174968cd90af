//! A place among the tokens, and the small pieces that every statement is made of: keywords, names and literals.
//!
//! A method that returns `None` has met something that it does not understand. Nothing here recurses.

use model::charset::Charset;
use model::schema::TableName;

use super::lexer::{Lexer, Token};
use crate::Context;
use crate::syntax::{Dialect, Literal, mode};

/// A name has at most 64 characters.
const MAX_NAME_BYTES: usize = 512;

/// A copy of it is a place to come back to.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub context: &'a Context<'a>,
    pub dialect: Dialect,
    pub token: Token<'a>,
    lexer: Lexer<'a>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], context: &'a Context<'a>, catalogue: bool) -> Self {
        let Context { server, sql_mode, explicit_defaults_for_timestamp, uses_shifting_zone, .. } = *context;
        let dialect = Dialect { server, sql_mode, explicit_defaults_for_timestamp, catalogue, uses_shifting_zone };
        let mut lexer = Lexer::new(text, dialect, &context.charset);
        Self { context, dialect, token: lexer.next(), lexer }
    }

    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.lexer.next())
    }

    /// What follows the current token.
    pub fn rest(&self) -> &'a [u8] {
        self.lexer.rest()
    }

    /// Runs `read`, and goes back if it fails.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let found = read(&mut ahead)?;
        *self = ahead;
        Some(found)
    }

    pub fn at_end(&self) -> bool {
        matches!(self.token, Token::End | Token::Symbol(b';'))
    }

    fn is_word(&self, keyword: &str) -> bool {
        matches!(self.token, Token::Word(word) if word.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    /// Steps over a phrase such as `IF NOT EXISTS`, if all of it is next.
    pub fn eat(&mut self, phrase: &str) -> bool {
        self.attempt(|ahead| phrase.split(' ').try_for_each(|word| ahead.is_word(word).then(|| _ = ahead.advance())))
            .is_some()
    }

    /// Steps over the first of the phrases that is next.
    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        matches!(self.token, Token::Word(_)).then(|| phrases.iter().copied().find(|phrase| self.eat(phrase)))?
    }

    pub fn is_any(&self, phrases: &[&'static str]) -> bool {
        { *self }.eat_any(phrases).is_some()
    }

    pub fn expect(&mut self, phrase: &str) -> Option<()> {
        self.eat(phrase).then_some(())
    }

    pub fn is_symbol(&self, symbol: u8) -> bool {
        self.token == Token::Symbol(symbol)
    }

    pub fn eat_symbol(&mut self, symbol: u8) -> bool {
        self.is_symbol(symbol).then(|| self.advance()).is_some()
    }

    pub fn expect_symbol(&mut self, symbol: u8) -> Option<()> {
        self.eat_symbol(symbol).then_some(())
    }

    /// Steps over one token, or over all that a pair of parentheses holds.
    pub fn skip(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.advance() {
                Token::End | Token::Broken => return None,
                Token::Symbol(b'(') => depth += 1,
                Token::Symbol(b')') => depth = depth.checked_sub(1)?,
                _ => {}
            }
            if depth == 0 {
                return Some(());
            }
        }
    }

    pub fn skip_parentheses(&mut self) -> Option<()> {
        self.is_symbol(b'(').then(|| self.skip())?
    }

    /// Steps over an option's `[=] value`.
    pub fn skip_value(&mut self) -> Option<()> {
        self.eat_symbol(b'=');
        self.skip()
    }

    /// Steps over `name = value`, which is how MariaDB's engines take options of their own.
    pub fn eat_engine_option(&mut self) -> bool {
        self.attempt(|ahead| ahead.name().and_then(|_| ahead.expect_symbol(b'=')).and_then(|()| ahead.skip())).is_some()
    }

    pub fn at_item_end(&self) -> bool {
        self.at_end() || self.is_symbol(b',') || self.is_symbol(b')')
    }

    pub fn skip_item(&mut self) -> Option<()> {
        while !self.at_item_end() {
            self.skip()?;
        }
        Some(())
    }

    /// Items with commas between them.
    pub fn list<T>(&mut self, limit: usize, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(b',') {
            items.push((items.len() < limit).then(|| item(self))??);
        }
        Some(items)
    }

    pub fn enclosed<T>(&mut self, limit: usize, item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.expect_symbol(b'(')?;
        let items = self.list(limit, item)?;
        self.expect_symbol(b')').map(|()| items)
    }

    pub fn integer(&mut self) -> Option<u32> {
        let Token::Number(digits) = self.advance() else { return None };
        str::from_utf8(digits).ok()?.parse().ok()
    }

    pub fn name(&mut self) -> Option<String> {
        match self.advance() {
            Token::Word(word) if word.len() <= MAX_NAME_BYTES => decode(word, &self.context.charset),
            Token::Name(quote, raw) if raw.len() <= MAX_NAME_BYTES => {
                decode(&self.lexer.unquote(quote, raw, false), &self.context.charset)
            }
            _ => None,
        }
    }

    /// The name of an engine, character set or collation, which may be written as text. In lower case.
    pub fn setting(&mut self) -> Option<String> {
        self.eat_symbol(b'=');
        if let Token::Text(quote, raw) = self.token {
            self.token = Token::Name(quote, raw);
        }
        self.name().map(|name| name.to_ascii_lowercase())
    }

    /// The name of a database or table, as the server stores it.
    pub fn stored_name(&mut self) -> Option<String> {
        self.name().map(|name| self.fold(&name))
    }

    pub fn default_database(&self) -> Option<String> {
        (!self.context.database.is_empty()).then(|| self.fold(self.context.database))
    }

    /// The server folds each character by itself, and to one character.
    fn fold(&self, name: &str) -> String {
        let lower = |character: char| character.to_lowercase().next().unwrap_or(character);
        if self.context.lower_case_names { name.chars().map(lower).collect() } else { name.into() }
    }

    pub fn qualified_name(&mut self) -> Option<(Option<String>, String)> {
        self.eat_symbol(b'.');
        let first = self.stored_name()?;
        Some(if self.eat_symbol(b'.') { (Some(first), self.stored_name()?) } else { (None, first) })
    }

    pub fn table_name(&mut self) -> Option<TableName> {
        let (database, table) = self.qualified_name()?;
        Some(TableName { database: database.or_else(|| self.default_database())?, table })
    }

    /// What follows `DEFAULT`, or a label.
    pub fn literal(&mut self) -> Option<Literal> {
        if let Some(word) = self.eat_any(&["NULL", "TRUE", "FALSE"]) {
            return Some(if word == "NULL" {
                Literal::Null
            } else {
                Literal::Number(u8::from(word == "TRUE").to_string())
            });
        }
        let sign = if self.eat_symbol(b'-') { "-" } else { "" };
        self.eat_symbol(b'+');
        if let Token::Number(digits) = self.token {
            self.advance();
            return Some(Literal::Number(format!("{sign}{}", str::from_utf8(digits).ok()?)));
        }
        match self.attempt(Self::string) {
            Some(literal) if sign.is_empty() => Some(literal),
            Some(_) => Some(Literal::Expression),
            None => self.skip_operand().map(|()| Literal::Expression),
        }
    }

    fn string(&mut self) -> Option<Literal> {
        let introducer = match self.token {
            Token::Word(b"n" | b"N") => Some(Charset::named("utf8mb3")),
            Token::Word([b'_', name @ ..]) => Some(Charset::named(str::from_utf8(name).ok()?)),
            _ => None,
        };
        if introducer.is_some() {
            self.advance();
        }
        let bytes = match self.token {
            Token::Text(..) => {
                let mut bytes = Vec::new();
                while let Token::Text(quote, raw) = self.token {
                    bytes.extend(self.lexer.unquote(quote, raw, true));
                    self.advance();
                }
                if bytes.is_empty() && self.dialect.server.is_mariadb() && self.dialect.has(mode::EMPTY_STRING_IS_NULL)
                {
                    return Some(Literal::Expression);
                }
                bytes
            }
            _ => {
                let bytes = match self.advance() {
                    Token::Hex(digits) => pack(digits, 16)?,
                    Token::Bits(digits) => pack(digits, 2)?,
                    _ => return None,
                };
                if introducer.is_none() {
                    return Some(Literal::Bytes(bytes));
                }
                bytes
            }
        };
        let charset = introducer.as_ref().unwrap_or(&self.context.charset);
        // Binary text takes on the character set of its column.
        let text = if charset.name() == "binary" && !bytes.is_ascii() { None } else { decode(&bytes, charset) };
        Some(Literal::Text { bytes, text })
    }

    /// An expression in parentheses, a call, a column or a typed literal.
    fn skip_operand(&mut self) -> Option<()> {
        if self.is_symbol(b'(') {
            return self.skip();
        }
        if self.eat_any(&["NEXT VALUE FOR", "PREVIOUS VALUE FOR"]).is_some() {
            return self.qualified_name().map(drop);
        }
        self.qualified_name()?;
        if matches!(self.token, Token::Symbol(b'(') | Token::Text(..)) { self.skip() } else { Some(()) }
    }
}

/// The server reads the names of a binary client as UTF-8.
fn decode(bytes: &[u8], charset: &Charset) -> Option<String> {
    match charset.name() {
        "binary" => str::from_utf8(bytes).ok().map(Into::into),
        _ => charset.decode(bytes).map(Into::into),
    }
}

/// The bytes of digits in base 2 or 16, padded on the left.
fn pack(digits: &[u8], radix: u32) -> Option<Vec<u8>> {
    let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    digits.rchunks(if radix == 2 { 8 } else { 2 }).rev().map(byte).collect()
}
