//! Spells a stretch of a statement for the fixed session that [`model::details`] describes.
//!
//! The tokens were cut in the statement's own character set and `sql_mode`. Written out again one by one, names and
//! texts stay names and texts in any session, and comments are gone.

use model::details::quote_text;
use model::schema::{quote, same_name};
use model::server::Server;

use super::cursor::{TokenCursor, decode};
use super::lexer::Token;
use crate::context::catalog_context;
use crate::dialect::mode;

/// These words of an expression can also be the names of columns, with no quotes.
const UNRESERVED_KEYWORDS: &[&str] = &[
    "MICROSECOND",
    "SECOND",
    "MINUTE",
    "HOUR",
    "DAY",
    "WEEK",
    "MONTH",
    "QUARTER",
    "YEAR",
    "DATE",
    "TIME",
    "DATETIME",
    "TIMESTAMP",
    "JSON",
    "SIGNED",
    "END",
    "ESCAPE",
    "UNKNOWN",
    "ALWAYS",
    "HASH",
    "LIST",
    "COLUMNS",
];

/// Runs `read`, and returns the SQL of what it stepped over.
pub fn spelled<'a, T>(
    cursor: &mut TokenCursor<'a>,
    read: impl FnOnce(&mut TokenCursor<'a>) -> Option<T>,
) -> Option<String> {
    let start = *cursor;
    read(cursor)?;
    Some(spell(start, cursor))
}

/// Returns the SQL of the tokens from `start` up to `end`.
pub fn spell(start: TokenCursor, end: &TokenCursor) -> String {
    respell(start, Some(end), |_, _| None)
}

/// Spells each token, or what `replace` gives for it and the token before. Tokens that touched still touch, as those of
/// `<=` must.
fn respell(
    mut cursor: TokenCursor,
    end: Option<&TokenCursor>,
    mut replace: impl FnMut(&TokenCursor, Option<&TokenCursor>) -> Option<String>,
) -> String {
    let mut sql = String::new();
    let mut previous = cursor;
    while end.map_or(!cursor.at_end(), |end| cursor.is_before(end)) {
        let touches = previous.rest().len() == cursor.remaining().len();
        let follows_introducer = matches!(previous.token, Token::Word([b'_', ..]));
        let replaced = replace(&cursor, (!sql.is_empty()).then_some(&previous));
        let token = replaced.unwrap_or_else(|| spell_token(&cursor, follows_introducer));
        // Two dashes and a space would start a comment, and an introducer must not run into `X'…'`.
        let must_part = (sql.ends_with('-') && token == "-") || (follows_introducer && token.starts_with("X'"));
        if !sql.is_empty() && (!touches || must_part) {
            sql.push(' ');
        }
        sql += &token;
        previous = cursor;
        cursor.advance();
    }
    sql
}

/// The bytes of a text after an introducer such as `_latin1` are not converted.
fn spell_token(cursor: &TokenCursor, follows_introducer: bool) -> String {
    let charset = &cursor.context.charset;
    let text = |bytes: &[u8]| decode(bytes, charset).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned());
    let unquoted = cursor.unquoted().unwrap_or_default();
    match cursor.token {
        Token::Word(bytes) | Token::Number(bytes) => text(bytes),
        Token::Name(..) => quote(&text(&unquoted)),
        Token::Text(..) if follows_introducer => spell_bytes(&unquoted),
        Token::Text(..) => decode(&unquoted, charset).map_or_else(|| spell_bytes(&unquoted), |text| quote_text(&text)),
        Token::Hex(digits) => format!("X'{}{}'", if digits.len() % 2 == 1 { "0" } else { "" }, text(digits)),
        Token::Bits(digits) => format!("b'{}'", text(digits)),
        // The `mysql` client would take these two for its own.
        Token::Symbol(b';' | b'\\') | Token::Broken | Token::End => String::new(),
        Token::Symbol(symbol) => char::from(symbol).to_string(),
    }
}

/// Returns a literal of just these bytes.
pub fn spell_bytes(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => quote_text(text),
        Err(_) => format!("X'{}'", String::from_iter(bytes.iter().map(|byte| format!("{byte:02X}")))),
    }
}

/// Tells why the rest of the statement may mean something else in the fixed session, if it may.
pub fn spelling_doubt(mut cursor: TokenCursor) -> Option<&'static str> {
    let dialect = cursor.dialect;
    while !cursor.at_end() {
        let is_concatenation = dialect.has(mode::PIPES_AS_CONCAT) && cursor.remaining().starts_with(b"||");
        let is_tight_negation = dialect.has(mode::HIGH_NOT_PRECEDENCE)
            && cursor.is_any(&["NOT"])
            && !cursor.is_any(&["NOT NULL", "NOT EXISTS"]);
        if is_concatenation || is_tight_negation {
            return Some("an expression was written under an sql_mode that changes its meaning");
        }
        if cursor.context.uses_local_time && cursor.is_any(&["UNIX_TIMESTAMP"]) {
            return Some("an expression was written in a time zone other than UTC");
        }
        cursor.advance();
    }
    None
}

/// Whether an expression that was spelled here names the column.
pub fn mentions_column(expression: &str, column: &str, server: Server) -> bool {
    any_column(expression, server, |name, _| same_name(name, column))
}

/// Whether such an expression has a bare word that may be the column, or may be a keyword of the same spelling.
pub fn may_mistake_column(expression: &str, column: &str, server: Server) -> bool {
    any_column(expression, server, |name, cursor| same_name(name, column) && cursor.is_any(UNRESERVED_KEYWORDS))
}

fn any_column(expression: &str, server: Server, test: impl Fn(&str, &TokenCursor) -> bool) -> bool {
    let context = catalog_context(server, "", false);
    let mut cursor = TokenCursor::new(expression.as_bytes(), &context);
    let mut previous = None;
    while !cursor.at_end() {
        if column_at(&cursor, previous.as_ref()).is_some_and(|name| test(&name, &cursor)) {
            return true;
        }
        previous = Some(cursor);
        cursor.advance();
    }
    false
}

/// Gives the columns in such an expression their new names. Each pair is an old name and its new one.
pub fn rename_columns(expression: &mut String, renames: &[(String, String)], server: Server) {
    let context = catalog_context(server, "", false);
    *expression = respell(TokenCursor::new(expression.as_bytes(), &context), None, |cursor, previous| {
        let name = column_at(cursor, previous)?;
        renames.iter().find(|(old, _)| same_name(old, &name)).map(|(_, new)| quote(new))
    });
}

/// Returns the name at the cursor, unless it is that of a function, a typed literal, a type or a unit of time.
fn column_at(cursor: &TokenCursor, previous: Option<&TokenCursor>) -> Option<String> {
    let ends_operand = |previous: &TokenCursor| {
        matches!(previous.token, Token::Number(_) | Token::Text(..) | Token::Name(..) | Token::Symbol(b')'))
    };
    if previous.is_some_and(|previous| previous.is_any(&["AS"]) || ends_operand(previous)) {
        return None;
    }
    let mut ahead = *cursor;
    let name = ahead.name()?;
    (!matches!(ahead.token, Token::Symbol(b'(') | Token::Text(..))).then_some(name)
}
