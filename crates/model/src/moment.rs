//! The ways to name a moment, which always falls between two source transactions.

use once_cell::sync::Lazy;
use regex_lite::{Captures, Regex};

use super::gtid::GtidSet;
use super::position::Position;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Moment {
    Earliest,
    Latest,
    Seq(i64),
    BeforeSeq(i64),
    Position(Position),
    Gtids(GtidSet),
    BeforeGtids(GtidSet),
    /// Anything else, for Postgres to read as a timestamp or an interval.
    Clock(String),
}

impl Moment {
    /// `2026-12-25` has the shape of a MariaDB GTID but is read as a date. `gtid 2026-12-25` is the GTID.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        match text.to_ascii_lowercase().as_str() {
            "" => return Err("a moment cannot be empty".into()),
            "earliest" => return Ok(Self::Earliest),
            "latest" => return Ok(Self::Latest),
            _ => {}
        }
        if let Some(rest) = after_word(text, "before") {
            return match (seq(rest)?, gtids(rest)?) {
                (Some(seq), _) => Ok(Self::BeforeSeq(seq)),
                (_, Some(gtids)) => Ok(Self::BeforeGtids(gtids)),
                _ => Err(format!("\"before\" takes a seq or a GTID, and \"{rest}\" is neither")),
            };
        }
        let position = Position::parse(text).filter(|position| !position.file.contains(':'));
        Ok(match (seq(text)?, gtids(text)?, position) {
            (Some(seq), ..) => Self::Seq(seq),
            (_, Some(gtids), _) => Self::Gtids(gtids),
            (.., Some(position)) => Self::Position(position),
            _ => Self::Clock(text.to_owned()),
        })
    }
}

/// A time or an interval as people say it, in words that Postgres reads: `an hour ago` as `1 hour ago`, and `5pm` as
/// `today 5:00 pm`.
pub fn as_postgres_reads_it(spoken: &str) -> String {
    const NUMBERS: [&str; 12] =
        ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
    static TIME_OF_DAY: Lazy<Option<Regex>> =
        Lazy::new(|| Regex::new(r"(^| )(\d{1,2})(?:[:.](\d\d(?::\d\d(?:\.\d+)?)?))? ?([ap])\.?m\.?($| )").ok());
    let spoken = spoken.to_lowercase().replace("half an hour", "30 minutes");
    let word = |word: &str| match (word, NUMBERS.iter().position(|number| *number == word)) {
        ("a" | "an", _) => "1".to_owned(),
        ("noon", _) => "12pm".to_owned(),
        (_, Some(index)) => (index + 1).to_string(),
        _ => word.to_owned(),
    };
    let text = Vec::from_iter(spoken.split_whitespace().map(word)).join(" ");
    let with_minutes = |found: &Captures<'_>| {
        let before = if found.get(0).is_some_and(|whole| whole.len() == text.len()) { "today " } else { &found[1] };
        let minutes = found.get(3).map_or("00", |minutes| minutes.as_str());
        format!("{before}{}:{minutes} {}m{}", &found[2], &found[4], &found[5])
    };
    TIME_OF_DAY.as_ref().map_or(text.clone(), |pattern| pattern.replace(&text, with_minutes).into_owned())
}

fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    first.eq_ignore_ascii_case(word).then(|| rest.trim_start())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Postgres would read a bare number as an interval of seconds, so one out of range must not fall through to it.
fn seq(text: &str) -> Result<Option<i64>, String> {
    if !is_digits(text.strip_prefix(['-', '+']).unwrap_or(text)) {
        return Ok(None);
    }
    let seq = text.parse().ok().filter(|seq| *seq >= 0);
    seq.map(Some).ok_or_else(|| format!("a seq is a number from 0 to {}, and {text} is not", i64::MAX))
}

/// An error if the text is surely meant as a GTID set, and is none.
fn gtids(text: &str) -> Result<Option<GtidSet>, String> {
    let parse = |text| GtidSet::parse(text).filter(|set| !set.is_empty());
    match after_word(text, "gtid").or(starts_with_uuid(text).then_some(text)) {
        Some(meant) => parse(meant).map(Some).ok_or_else(|| format!("\"{meant}\" is not a GTID or a GTID set")),
        None if is_date(text) => Ok(None),
        None => Ok(parse(text)),
    }
}

fn starts_with_uuid(text: &str) -> bool {
    let first = text.split(':').next().unwrap_or(text).trim_end();
    first.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && first.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// MariaDB prints no leading zeros, so three numbers with one are a date in some order.
fn is_date(text: &str) -> bool {
    let parts: Vec<&str> = text.splitn(4, '-').collect();
    let [year, month, day] = parts[..] else { return false };
    let within = |part: &str, low, high| part.parse::<u32>().is_ok_and(|number| (low..=high).contains(&number));
    parts.iter().all(|part| is_digits(part))
        && (parts.iter().any(|part| part.len() > 1 && part.starts_with('0'))
            || within(year, 1970, 2999) && within(month, 1, 12) && within(day, 1, 31))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GTID: &str = "3E11FA47-71CA-11E1-9E33-C80AA9429562:23";

    #[test]
    fn each_form_is_told_apart() {
        let set = |text| GtidSet::parse(text).unwrap();
        for (text, moment) in [
            (" Earliest ", Moment::Earliest),
            ("LATEST", Moment::Latest),
            ("0", Moment::Seq(0)),
            ("Before  81234", Moment::BeforeSeq(81234)),
            ("My-bin.000007:1234", Moment::Position(Position::new("My-bin.000007", 1234))),
            (GTID, Moment::Gtids(set(GTID))),
            (&format!("before {GTID}"), Moment::BeforeGtids(set(GTID))),
            ("0-1-2026", Moment::Gtids(set("0-1-2026"))),
            ("2026-12-25,0-1-7", Moment::Gtids(set("2026-12-25,0-1-7"))),
            ("gtid 2026-12-25", Moment::Gtids(set("2026-12-25"))),
            ("before GTID 2026-12-25", Moment::BeforeGtids(set("2026-12-25"))),
        ] {
            assert_eq!(Moment::parse(text), Ok(moment));
        }
    }

    #[test]
    fn dates_times_and_intervals_are_left_to_postgres() {
        for text in ["2026-12-25", "2026-1-5", "01-02-2026", "2026-12-25 09:00:00.5+05:30", "10 minutes ago", "-01:30"]
        {
            assert_eq!(Moment::parse(text), Ok(Moment::Clock(text.into())));
        }
    }

    #[test]
    fn spoken_times_become_what_postgres_reads() {
        for (spoken, read) in [
            ("An hour ago", "1 hour ago"),
            ("two  days ago", "2 days ago"),
            ("10:20 am", "today 10:20 am"),
            ("yesterday at 5PM", "yesterday at 5:00 pm"),
            ("2026-12-25 9.30 p.m. UTC", "2026-12-25 9:30 pm utc"),
        ] {
            assert_eq!(as_postgres_reads_it(spoken), read);
        }
    }

    #[test]
    fn what_cannot_be_a_time_either_is_refused() {
        for text in ["", "-1", "99999999999999999999", "before", "before 2026-12-25", "gtid x", &GTID[..37]] {
            assert!(Moment::parse(text).is_err(), "{text}");
        }
    }
}
