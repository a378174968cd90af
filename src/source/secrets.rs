//! Takes MySQL's passwords out of a text that is about to be logged.

use std::borrow::Cow;

use once_cell::sync::Lazy;
use regex_lite::Regex;

/// What is kept of a match, and then the mask.
const MASKED: &str = "${kept}***";

/// A password in a URL, as far as the last `@` before the quote that ends the URL. Go's driver writes no scheme.
const IN_URL: [&str; 2] = [
    r"(?i)(?<kept>(?:mysql|mariadb|trilogy)[a-z0-9+]*://[^:/'\s]*:)(?:[^']|'')*(?<rest>@)",
    r"(?<kept>'[^:/'\s]+:)(?:[^']|'')*(?<rest>@tcp\()",
];
/// A password as a URL's parameter, as a member of a JSON object, and as an option in SQL.
const AS_OPTION: [&str; 3] = [
    r"(?i)(?<kept>[?&]password=)(?:[^&'\s]|'')+",
    r#"(?i)(?<kept>"password"\s*:\s*")(?:[^"\\]|\\.)+"#,
    r#"(?i)(?<kept>\bpassword["']?\s*(?:=>|,)?\s*E?')(?:[^']|'')+"#,
];

static PATTERNS: Lazy<Vec<Regex>> =
    Lazy::new(|| IN_URL.into_iter().chain(AS_OPTION).filter_map(|pattern| Regex::new(pattern).ok()).collect());

/// A text that has nothing to do with this extension or with MySQL stays as it is, and costs only a search.
pub fn mask(text: &str) -> Cow<'_, str> {
    const SIGNS: [&str; 7] =
        ["mysql_cdc", "mysql://", "mariadb://", "add_source", "alter_source", "add_sink", "USER MAPPING"];
    let has_sign =
        |sign: &str| text.as_bytes().windows(sign.len()).any(|part| part.eq_ignore_ascii_case(sign.as_bytes()));
    if !SIGNS.into_iter().any(has_sign) {
        return text.into();
    }
    let replacement = format!("{MASKED}${{rest}}");
    let masked =
        PATTERNS.iter().fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, &replacement).into_owned());
    if masked == text { text.into() } else { masked.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_masked_wherever_a_call_can_hold_it() {
        for arguments in [
            "'mysql://u:hush@h/db'",
            "'jdbc:mysql://u:hu''sh@hush@h/db'",
            "'u:hush@tcp(h)/db'",
            "'mysql://h/db?user=u&password=hush&sslmode=required'",
            r#"'{"user": "u", "Password": "hu\"sh"}'"#,
            "password => 'hush'",
            "jsonb_build_object('password', 'hush')",
        ] {
            let call = format!("SELECT mysql_cdc.add_source('shop', {arguments}, snapshots => false)");
            let masked = mask(&call);
            assert!(
                !masked.contains("hu") && !masked.contains("sh@") && masked.ends_with("snapshots => false)"),
                "{masked}"
            );
            assert_eq!(mask(&masked), masked);
        }
        assert_eq!(mask("SELECT 'mysql://u:p@h'"), "SELECT 'mysql://u:***@h'");
    }

    #[test]
    fn other_statements_stay_as_they_are() {
        for text in ["ALTER ROLE r PASSWORD 'x'", "SELECT mysql_cdc.row_as_of('users', 'a@b.c')"] {
            assert!(matches!(mask(text), Cow::Borrowed(_)), "{text}");
        }
    }
}
