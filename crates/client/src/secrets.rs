//! Takes passwords and other secrets out of a text that is about to be logged.

use std::borrow::Cow;

use once_cell::sync::Lazy;
use regex_lite::Regex;

/// What is kept of a match, and then the mask.
const MASKED: &str = "${kept}***";

/// A password in a URL, as far as the last `@` before the quote that ends the URL. Go's driver writes no scheme.
/// A webhook's path may be a secret too.
const IN_URL: [&str; 3] = [
    r"(?i)(?<kept>[a-z0-9]://[^:/'\s]*:)(?:[^']|'')*(?<rest>@)",
    r"(?<kept>'[^:/'\s]+:)(?:[^']|'')*(?<rest>@tcp\()",
    r"(?i)(?<kept>'https?://[^/'\s]*/)(?:[^']|'')+",
];
/// A secret as a URL's parameter, as a member of a JSON object, and as an option in SQL. A webhook's headers are secret
/// as a whole.
const AS_OPTION: [&str; 4] = [
    r"(?i)(?<kept>[?&]password=)(?:[^&'\s]|'')+",
    r#"(?i)(?<kept>"(?:password|secret|headers)"\s*:\s*")(?:[^"\\]|\\.)+"#,
    r#"(?i)(?<kept>"headers"\s*:\s*\{)(?:"(?:[^"\\]|\\.)*"|[^"}'])+"#,
    r#"(?i)(?<kept>\b(?:password|secret|headers|authorization)["']?\s*(?:=>|,)?\s*E?')(?:[^']|'')+"#,
];

static PATTERNS: Lazy<Vec<Regex>> =
    Lazy::new(|| IN_URL.into_iter().chain(AS_OPTION).filter_map(|pattern| Regex::new(pattern).ok()).collect());

/// Whether a text has to do with this extension or with MySQL. Only such reports are masked, so others cost a search.
pub fn is_of_interest(text: &[u8]) -> bool {
    const SIGNS: [&str; 8] =
        ["mysql_cdc", "mysql://", "mariadb://", "add_source", "alter_source", "add_sink", "alter_sink", "USER MAPPING"];
    SIGNS.into_iter().any(|sign| text.windows(sign.len()).any(|part| part.eq_ignore_ascii_case(sign.as_bytes())))
}

pub fn mask(text: &str) -> Cow<'_, str> {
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
            "'postgres://u:hush@h/db'",
            "'https://u:hush@h/hooks/hush'",
            r#"'{"secret": "whsec_hush", "headers": {"X-Key": "{hush}", "X-Other": "hush"}}'"#,
            "jsonb_build_object('headers', jsonb_build_object('Authorization', 'Bearer hush'))",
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
        assert!(!is_of_interest(b"ALTER ROLE r PASSWORD 'x'") && is_of_interest(b"select ADD_SINK('x')"));
        assert!(matches!(mask("SELECT mysql_cdc.row_as_of('users', 'a@b.c')"), Cow::Borrowed(_)));
    }
}
