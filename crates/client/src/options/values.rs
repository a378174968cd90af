//! Reads the values of single options.

use std::str::FromStr;

use model::error::{Error, ErrorCode, Result};
use model::pattern::split_list;

pub const BOOLEANS: &[(&str, bool)] = &[
    ("true", true),
    ("false", false),
    ("on", true),
    ("off", false),
    ("yes", true),
    ("no", false),
    ("t", true),
    ("f", false),
    ("1", true),
    ("0", false),
];

/// These are options as Postgres gives them, each a name and a text. Of two with one name, the later counts.
#[derive(Clone, Copy)]
pub struct OptionValues<'a>(pub &'a [(String, String)]);

impl<'a> OptionValues<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        let (_, value) = self.0.iter().rfind(|(key, _)| key == name)?;
        Some(value)
    }

    /// Reads a list with commas between its items. It is empty if the option is not set.
    pub fn list(self, name: &str) -> Vec<String> {
        split_list(self.get(name).unwrap_or_default())
    }

    /// Reads an option with `read`, if it is set. The error says what is `wanted`, and leaves the value out: a URL given
    /// as `host` would hold a password.
    pub fn value<T>(self, name: &str, wanted: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.get(name) else { return Ok(None) };
        let Some(value) = read(text.trim()) else {
            let hint = "Correct the option, or leave it out.";
            return Err(bad_option(
                format!("invalid value for option \"{name}\""),
                format!("The value must be {wanted}."),
                hint,
            ));
        };
        Ok(Some(value))
    }

    /// Reads an option that is one of some words, in any letter case, and with `-` or `_`.
    pub fn word<T: Copy>(self, name: &str, words: &[(&str, T)]) -> Result<Option<T>> {
        let spellings: Vec<&str> = words.iter().map(|(word, _)| *word).collect();
        self.value(name, &format!("one of {}", spellings.join(", ")), |text| {
            let text = text.to_ascii_lowercase().replace('-', "_");
            words.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning)
        })
    }
}

/// Tells whether an interval has a bare `m` that could mean months as well as minutes. Postgres takes it for minutes.
pub fn has_ambiguous_unit(interval: &str) -> bool {
    let interval = interval.trim().to_ascii_lowercase();
    let units = Vec::from_iter(interval.split(|c: char| !c.is_ascii_alphabetic()));
    let is_iso_8601 = interval.starts_with('p');
    !is_iso_8601 && units.contains(&"m") && !units.iter().any(|unit| unit.starts_with(['h', 's']))
}

pub fn is_off(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("off")
}

pub fn boolean(text: &str) -> Option<bool> {
    BOOLEANS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())).map(|(_, meaning)| *meaning)
}

pub fn positive<N: FromStr + Default + PartialEq>(text: &str) -> Option<N> {
    text.parse().ok().filter(|number| *number != N::default())
}

pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub fn bad_option(message: impl Into<String>, detail: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

/// Reads a size in bytes as Postgres spells it, such as `65536` or `1.5 MB`.
pub fn parse_size(text: &str) -> Option<usize> {
    let lower_case = text.trim().to_ascii_lowercase();
    let number = lower_case.trim_end_matches(char::is_alphabetic);
    let unit: u32 = match &lower_case[number.len()..] {
        "" | "b" | "bytes" => 1,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return None,
    };
    Some((number.trim().parse::<f64>().ok()? * f64::from(unit)) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_m_is_ambiguous_unless_hours_or_seconds_stand_beside_it() {
        for interval in ["6m", " 6 M ", "1y 6m", "1d 6m"] {
            assert!(has_ambiguous_unit(interval), "{interval}");
        }
        for interval in ["6 min", "6 months", "1h 30m", "6m 10s", "P6M"] {
            assert!(!has_ambiguous_unit(interval), "{interval}");
        }
    }
}
