//! Texts, bytes and doubles as literals that read alike under every `sql_mode`, in a utf8mb4 session.

/// Returns an expression for the text, in utf8mb4.
pub fn text_literal(text: &str) -> String {
    quoted(text).unwrap_or_else(|| format!("_utf8mb4 {}", binary(text.as_bytes())))
}

/// Returns a string of just these bytes, to compare with a binary one. It is readable where it can be.
pub fn bytes_literal(bytes: &[u8]) -> String {
    str::from_utf8(bytes).ok().and_then(quoted).unwrap_or_else(|| binary(bytes))
}

/// Returns `None` where quotes are not safe: `NO_BACKSLASH_ESCAPES` changes a backslash, MariaDB's
/// `EMPTY_STRING_IS_NULL` an empty string, and clients change control characters.
pub(super) fn quoted(text: &str) -> Option<String> {
    let safe = !text.is_empty() && !text.contains(|c: char| c == '\\' || c.is_control());
    safe.then(|| format!("'{}'", text.replace('\'', "''")))
}

pub(super) fn binary(bytes: &[u8]) -> String {
    format!("X'{}'", hex::encode(bytes))
}

/// Only an exponent makes a literal a double.
pub(super) fn double(number: f64) -> Option<String> {
    let text = format!("{number:?}");
    number.is_finite().then(|| if text.contains('e') { text } else { text + "e0" })
}
