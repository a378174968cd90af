//! Reads the literals in a definition: defaults, and the labels of an `ENUM` or a `SET`.

use model::charset::Charset;

use super::cursor::{TokenCursor, decode};
use super::lexer::Token;
use crate::dialect::mode;
use crate::syntax::Literal;

pub fn literal(cursor: &mut TokenCursor) -> Option<Literal> {
    match cursor.eat_any(&["NULL", "TRUE", "FALSE"]) {
        Some("NULL") => return Some(Literal::Null),
        Some("TRUE") => return Some(Literal::Number("1".into())),
        Some(_) => return Some(Literal::Number("0".into())),
        None => {}
    }
    let sign = if cursor.eat_symbol(b'-') { "-" } else { "" };
    cursor.eat_symbol(b'+');
    if let Token::Number(digits) = cursor.token {
        cursor.advance();
        return Some(Literal::Number(format!("{sign}{}", str::from_utf8(digits).ok()?)));
    }
    match cursor.attempt(string) {
        Some(literal) if sign.is_empty() => Some(literal),
        Some(_) => Some(Literal::Expression),
        None => {
            skip_operand(cursor)?;
            Some(Literal::Expression)
        }
    }
}

/// Reads quoted text or digits in base 2 or 16. An introducer such as `_latin1` may come first.
fn string(cursor: &mut TokenCursor) -> Option<Literal> {
    let introducer = match cursor.token {
        Token::Word(b"n" | b"N") => Some(Charset::named("utf8mb3")),
        Token::Word([b'_', name @ ..]) => Some(Charset::named(str::from_utf8(name).ok()?)),
        _ => None,
    };
    if introducer.is_some() {
        cursor.advance();
    }
    let bytes = if let Token::Text(..) = cursor.token {
        let bytes = cursor.adjacent_texts();
        if bytes.is_empty() && cursor.dialect.server.is_mariadb() && cursor.dialect.has(mode::EMPTY_STRING_IS_NULL) {
            return Some(Literal::Expression);
        }
        bytes
    } else {
        let bytes = match cursor.advance() {
            Token::Hex(digits) => pack(digits, 16)?,
            Token::Bits(digits) => pack(digits, 2)?,
            _ => return None,
        };
        if introducer.is_none() {
            return Some(Literal::Bytes(bytes));
        }
        bytes
    };
    let charset = introducer.as_ref().unwrap_or(&cursor.context.charset);
    // Binary text takes on the character set of its column.
    let text = if charset.name() == "binary" && !bytes.is_ascii() { None } else { decode(&bytes, charset) };
    Some(Literal::Text { bytes, text })
}

/// Steps over an expression in parentheses, a call, a column or a typed literal.
fn skip_operand(cursor: &mut TokenCursor) -> Option<()> {
    if cursor.is_symbol(b'(') {
        return cursor.skip();
    }
    let is_sequence = cursor.eat_any(&["NEXT VALUE FOR", "PREVIOUS VALUE FOR"]).is_some();
    cursor.qualified_name()?;
    if !is_sequence && matches!(cursor.token, Token::Symbol(b'(') | Token::Text(..)) {
        cursor.skip()?;
    }
    Some(())
}

/// Returns the bytes of digits in base 2 or 16, padded on the left.
fn pack(digits: &[u8], radix: u32) -> Option<Vec<u8>> {
    let digits_per_byte = if radix == 2 { 8 } else { 2 };
    let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok();
    digits.rchunks(digits_per_byte).rev().map(byte).collect()
}
