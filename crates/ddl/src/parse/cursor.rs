//! A place among the tokens, and the small pieces that every statement is made of: keywords, names and lists.
//!
//! The verb in a method's name says what it does. `is_…` and `at_…` only look. `eat…` steps over something if it is
//! next, and tells whether it was. `expect…` and `skip…` return `None` if it is not.

use model::charset::Charset;
use model::pattern::TableRef;
use model::schema::TableName;

use super::lexer::{Lexer, Token};
use crate::context::Context;
use crate::dialect::SqlDialect;

/// A name has at most 64 characters.
const MAX_NAME_BYTES: usize = 512;

/// A copy of a cursor is a place to come back to, so a function that takes one by value only looks ahead.
#[derive(Clone, Copy)]
pub struct TokenCursor<'a> {
    pub context: &'a Context<'a>,
    pub dialect: SqlDialect,
    pub token: Token<'a>,
    lexer: Lexer<'a>,
}

impl<'a> TokenCursor<'a> {
    /// Starts on text that a client wrote.
    pub fn new(text: &'a [u8], context: &'a Context<'a>) -> Self {
        Self::start(text, context, false)
    }

    /// Starts on text that `SHOW CREATE` wrote.
    pub fn for_catalogue(text: &'a [u8], context: &'a Context<'a>) -> Self {
        Self::start(text, context, true)
    }

    fn start(text: &'a [u8], context: &'a Context<'a>, catalog: bool) -> Self {
        let Context { server, sql_mode, explicit_defaults_for_timestamp, uses_shifting_zone, .. } = *context;
        let uses_local_time = context.uses_local_time;
        let dialect = SqlDialect {
            server,
            sql_mode,
            explicit_defaults_for_timestamp,
            catalog,
            uses_shifting_zone,
            uses_local_time,
        };
        let mut lexer = Lexer::new(text, dialect, &context.charset);
        Self { context, dialect, token: lexer.next(), lexer }
    }

    /// Steps over the current token, and returns it.
    pub fn advance(&mut self) -> Token<'a> {
        std::mem::replace(&mut self.token, self.lexer.next())
    }

    /// Returns the text that follows the current token.
    pub fn rest(&self) -> &'a [u8] {
        self.lexer.rest()
    }

    /// Returns the text from the start of the current token on.
    pub fn remaining(&self) -> &'a [u8] {
        self.lexer.text_from_last_token()
    }

    /// Whether this cursor has yet to reach the other one.
    pub fn is_before(&self, other: &Self) -> bool {
        self.remaining().len() > other.remaining().len() && !matches!(self.token, Token::End | Token::Broken)
    }

    /// Returns the bytes that the current token stands for, if it is quoted.
    pub fn unquoted(&self) -> Option<Vec<u8>> {
        match self.token {
            Token::Name(quote, raw) => Some(self.lexer.unquote_name(quote, raw)),
            Token::Text(quote, raw) => Some(self.lexer.unquote_text(quote, raw)),
            _ => None,
        }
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
        let mut ahead = *self;
        for word in phrase.split(' ') {
            if !ahead.is_word(word) {
                return false;
            }
            ahead.advance();
        }
        *self = ahead;
        true
    }

    /// Steps over the first of the phrases that is next.
    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        if !matches!(self.token, Token::Word(_)) {
            return None;
        }
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn is_any(&self, phrases: &[&'static str]) -> bool {
        let mut ahead = *self;
        ahead.eat_any(phrases).is_some()
    }

    pub fn expect(&mut self, phrase: &str) -> Option<()> {
        self.eat(phrase).then_some(())
    }

    pub fn is_symbol(&self, symbol: u8) -> bool {
        self.token == Token::Symbol(symbol)
    }

    pub fn eat_symbol(&mut self, symbol: u8) -> bool {
        let is_next = self.is_symbol(symbol);
        if is_next {
            self.advance();
        }
        is_next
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
        if self.is_symbol(b'(') { self.skip() } else { None }
    }

    /// Steps up to the phrase and over it. A phrase inside parentheses does not count.
    pub fn skip_past(&mut self, phrase: &str) -> Option<()> {
        while !self.eat(phrase) {
            self.skip()?;
        }
        Some(())
    }

    /// Steps up to the first of the phrases, or to the end of the item.
    pub fn skip_until(&mut self, phrases: &[&'static str]) -> Option<()> {
        while !self.at_item_end() && !self.is_any(phrases) {
            self.skip()?;
        }
        Some(())
    }

    /// Steps over MariaDB's limit on the wait for a lock, if there is one.
    pub fn skip_wait(&mut self) {
        if self.eat_any(&["WAIT", "NOWAIT"]) == Some("WAIT") {
            self.advance();
        }
    }

    /// Steps over an option's `[=] value`.
    pub fn skip_value(&mut self) -> Option<()> {
        self.eat_symbol(b'=');
        self.skip()
    }

    /// Steps over `name = value`, which is how MariaDB's engines take options of their own.
    pub fn eat_engine_option(&mut self) -> bool {
        let option = self.attempt(|ahead| {
            ahead.name()?;
            ahead.expect_symbol(b'=')?;
            ahead.skip()
        });
        option.is_some()
    }

    /// Whether the definition of a column or an index ends here. Partitioning may follow it without a comma.
    pub fn at_definition_end(&self) -> bool {
        self.at_item_end() || self.is_any(&["PARTITION BY", "REMOVE PARTITIONING"])
    }

    pub fn at_item_end(&self) -> bool {
        self.at_end() || self.is_symbol(b',') || self.is_symbol(b')')
    }

    pub fn skip_item(&mut self) -> Option<()> {
        self.skip_until(&[])
    }

    /// Reads up to `limit` items with commas between them.
    pub fn list<T>(&mut self, limit: usize, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(b',') {
            if items.len() >= limit {
                return None;
            }
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Reads a list in parentheses.
    pub fn enclosed<T>(&mut self, limit: usize, item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.expect_symbol(b'(')?;
        let items = self.list(limit, item)?;
        self.expect_symbol(b')')?;
        Some(items)
    }

    pub fn integer(&mut self) -> Option<u32> {
        let Token::Number(digits) = self.advance() else { return None };
        str::from_utf8(digits).ok()?.parse().ok()
    }

    pub fn name(&mut self) -> Option<String> {
        match self.advance() {
            Token::Word(word) if word.len() <= MAX_NAME_BYTES => decode(word, &self.context.charset),
            Token::Name(quote, raw) if raw.len() <= MAX_NAME_BYTES => {
                decode(&self.lexer.unquote_name(quote, raw), &self.context.charset)
            }
            _ => None,
        }
    }

    /// Reads `[=] name` for an engine, character set or collation, in lower case. The name may be written as text.
    pub fn setting(&mut self) -> Option<String> {
        self.eat_symbol(b'=');
        if let Token::Text(quote, raw) = self.token {
            self.token = Token::Name(quote, raw);
        }
        self.name().map(|name| name.to_ascii_lowercase())
    }

    /// Reads the name of a database or table, as the server stores it.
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

    /// Reads `[database.]table`.
    pub fn qualified_name(&mut self) -> Option<TableRef> {
        self.eat_symbol(b'.');
        let first = self.stored_name()?;
        if self.eat_symbol(b'.') {
            Some(TableRef { database: Some(first), table: self.stored_name()? })
        } else {
            Some(TableRef { database: None, table: first })
        }
    }

    pub fn table_name(&mut self) -> Option<TableName> {
        let TableRef { database, table } = self.qualified_name()?;
        Some(TableName { database: database.or_else(|| self.default_database())?, table })
    }

    /// Reads quoted texts that follow one another, which the server joins.
    pub fn adjacent_texts(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Token::Text(quote, raw) = self.token {
            bytes.extend(self.lexer.unquote_text(quote, raw));
            self.advance();
        }
        bytes
    }
}

/// The server reads the names of a binary client as UTF-8.
pub fn decode(bytes: &[u8], charset: &Charset) -> Option<String> {
    match charset.name() {
        "binary" => str::from_utf8(bytes).ok().map(Into::into),
        _ => charset.decode(bytes).map(Into::into),
    }
}
