//! Global transaction ids of both flavours, and sets of them.
//!
//! A MySQL set lists every transaction. A MariaDB set holds the last one of each domain, which stands for all before
//! it.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

const MAX_TAG_LENGTH: usize = 32;

/// An origin is all of a GTID but its number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GtidOrigin {
    MySql { uuid: [u8; 16], tag: Option<Arc<str>> },
    MariaDb { domain: u32, server_id: u32 },
}

impl GtidOrigin {
    /// A GTID's text is this, and then its number.
    pub fn prefix(&self) -> String {
        self.to_string()
    }

    pub fn from_prefix(prefix: &str) -> Option<Self> {
        let Some(name) = prefix.strip_suffix(':') else {
            let (domain, server_id) = prefix.strip_suffix('-')?.split_once('-')?;
            return Some(Self::MariaDb { domain: number(domain)?, server_id: number(server_id)? });
        };
        match name.split_once(':') {
            Some((uuid, tag)) => Self::tagged(parse_uuid(uuid)?, tag),
            None => Some(Self::MySql { uuid: parse_uuid(name)?, tag: None }),
        }
    }

    /// Returns `None` if MySQL would not take the tag.
    pub fn tagged(uuid: [u8; 16], tag: &str) -> Option<Self> {
        let valid = tag.len() <= MAX_TAG_LENGTH
            && tag.starts_with(|c: char| !c.is_ascii_digit())
            && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        valid.then(|| Self::MySql { uuid, tag: Some(tag.to_ascii_lowercase().into()) })
    }

    /// Orders the sequences of numbers. All of a MariaDB domain's servers share one.
    fn cmp_sequence(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::MariaDb { domain, .. }, Self::MariaDb { domain: other, .. }) => domain.cmp(other),
            _ => self.cmp(other),
        }
    }
}

impl fmt::Display for GtidOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MariaDb { domain, server_id } => write!(f, "{domain}-{server_id}-"),
            Self::MySql { uuid, tag } => {
                let hex = hex::encode(uuid);
                write!(f, "{}-{}-{}-{}-{}:", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])?;
                if let Some(tag) = tag {
                    write!(f, "{tag}:")?;
                }
                Ok(())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gtid {
    pub origin: GtidOrigin,
    pub number: u64,
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.number)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GtidSet {
    /// The sequences are in the order of their origins.
    sequences: Vec<GtidSequence>,
}

/// This holds the numbers that a set has of one MySQL origin, or of one MariaDB domain.
#[derive(Clone, Debug, PartialEq, Eq)]
struct GtidSequence {
    origin: GtidOrigin,
    /// The intervals are in order and never touch, and there is at least one. MariaDB's has one, which starts at 0.
    intervals: Vec<GtidInterval>,
}

/// Both ends belong to the interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct GtidInterval {
    first: u64,
    last: u64,
}

impl GtidSequence {
    /// Adds the interval, and joins it with all that it touches.
    fn insert(&mut self, new: GtidInterval) {
        let intervals = &mut self.intervals;
        let from = intervals.partition_point(|old| old.last.saturating_add(1) < new.first);
        let to = intervals.partition_point(|old| old.first <= new.last.saturating_add(1));
        if from == to {
            intervals.insert(from, new);
            return;
        }
        let first = new.first.min(intervals[from].first);
        let last = new.last.max(intervals[to - 1].last);
        intervals[from] = GtidInterval { first, last };
        intervals.drain(from + 1..to);
    }

    fn covers(&self, numbers: &RangeInclusive<u64>) -> bool {
        let at = self.intervals.partition_point(|interval| interval.last < *numbers.end());
        self.intervals.get(at).is_some_and(|interval| interval.first <= *numbers.start())
    }

    /// Writes `1-5:7` for MySQL, and only the last number for MariaDB.
    fn write_numbers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_mysql = matches!(self.origin, GtidOrigin::MySql { .. });
        for (index, GtidInterval { first, last }) in self.intervals.iter().enumerate() {
            if index > 0 {
                f.write_str(":")?;
            }
            if is_mysql && first != last {
                write!(f, "{first}-")?;
            }
            write!(f, "{last}")?;
        }
        Ok(())
    }
}

impl GtidSet {
    /// Reads a set as either flavour prints it. An empty text is the empty set.
    pub fn parse(text: &str) -> Option<Self> {
        let is_mysql = text.contains(':');
        let mut intervals = Vec::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            if is_mysql {
                parse_mysql(part, &mut intervals)?;
            } else {
                intervals.push(parse_mariadb(part)?);
            }
        }
        // In order, each insert is an append, and a domain that is named twice keeps its highest number.
        intervals.sort_by(|(a_origin, a), (b_origin, b)| a_origin.cmp_sequence(b_origin).then(a.first.cmp(&b.first)));
        let mut set = Self::default();
        for (origin, interval) in intervals {
            set.insert_range(&origin, interval.first..=interval.last);
        }
        Some(set)
    }

    pub fn is_empty(&self) -> bool {
        self.sequences.is_empty()
    }

    /// A MariaDB GTID becomes the last of its domain whatever its number, as it does in `gtid_binlog_pos`.
    pub fn insert(&mut self, gtid: &Gtid) {
        self.insert_range(&gtid.origin, gtid.number..=gtid.number);
    }

    pub fn insert_range(&mut self, origin: &GtidOrigin, numbers: RangeInclusive<u64>) {
        if numbers.is_empty() {
            return;
        }
        let (first, last) = numbers.into_inner();
        let index = match self.find(origin) {
            Ok(index) => index,
            Err(index) => {
                self.sequences.insert(index, GtidSequence { origin: origin.clone(), intervals: Vec::new() });
                index
            }
        };
        let sequence = &mut self.sequences[index];
        match origin {
            GtidOrigin::MySql { .. } => sequence.insert(GtidInterval { first, last }),
            GtidOrigin::MariaDb { .. } => {
                sequence.origin.clone_from(origin);
                sequence.intervals.clear();
                sequence.intervals.push(GtidInterval { first: 0, last });
            }
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        for (origin, numbers) in other.ranges() {
            if !self.covers(origin, &numbers) {
                self.insert_range(origin, numbers);
            }
        }
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        self.covers(&gtid.origin, &(gtid.number..=gtid.number))
    }

    /// Whether this is how that one transaction is written.
    pub fn is_just(&self, gtid: &Gtid) -> bool {
        let mut alone = Self::default();
        alone.insert(gtid);
        *self == alone
    }

    pub fn contains_all(&self, other: &Self) -> bool {
        other.ranges().all(|(origin, numbers)| self.covers(origin, &numbers))
    }

    /// Returns the ranges in order. A MariaDB domain is one range from 0, under the origin of its last transaction.
    pub fn ranges(&self) -> impl Iterator<Item = (&GtidOrigin, RangeInclusive<u64>)> {
        self.sequences.iter().flat_map(|GtidSequence { origin, intervals }| {
            intervals.iter().map(move |interval| (origin, interval.first..=interval.last))
        })
    }

    fn find(&self, origin: &GtidOrigin) -> Result<usize, usize> {
        self.sequences.binary_search_by(|sequence| sequence.origin.cmp_sequence(origin))
    }

    fn covers(&self, origin: &GtidOrigin, numbers: &RangeInclusive<u64>) -> bool {
        self.find(origin).is_ok_and(|index| self.sequences[index].covers(numbers))
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        for sequence in &self.sequences {
            let origin = &sequence.origin;
            match (previous, origin) {
                (None, _) => write!(f, "{origin}")?,
                // The tags of one UUID follow it without a comma.
                (Some(&GtidOrigin::MySql { uuid: previous_uuid, .. }), GtidOrigin::MySql { uuid, tag: Some(tag) })
                    if previous_uuid == *uuid =>
                {
                    write!(f, ":{tag}:")?;
                }
                _ => write!(f, ",{origin}")?,
            }
            sequence.write_numbers(f)?;
            previous = Some(origin);
        }
        Ok(())
    }
}

impl Serialize for GtidSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for GtidSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("not a GTID set"))
    }
}

/// Reads `uuid:1-5:7:tag:1-2`. A tag holds for the ranges after it.
fn parse_mysql(text: &str, intervals: &mut Vec<(GtidOrigin, GtidInterval)>) -> Option<()> {
    let mut fields = text.split(':').map(str::trim);
    let uuid = parse_uuid(fields.next()?)?;
    let mut origin = GtidOrigin::MySql { uuid, tag: None };
    let mut ends_with_numbers = false;
    for field in fields {
        ends_with_numbers = field.starts_with(|c: char| c.is_ascii_digit());
        if ends_with_numbers {
            intervals.push((origin.clone(), parse_interval(field)?));
        } else {
            origin = GtidOrigin::tagged(uuid, field)?;
        }
    }
    ends_with_numbers.then_some(())
}

/// Reads `1-5` or `7`. MySQL counts from 1.
fn parse_interval(text: &str) -> Option<GtidInterval> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first = number(first)?;
    let last = number(last)?;
    (1 <= first && first <= last).then_some(GtidInterval { first, last })
}

/// Reads `0-1-7`.
fn parse_mariadb(text: &str) -> Option<(GtidOrigin, GtidInterval)> {
    let (prefix, last) = text.split_at(text.rfind('-')? + 1);
    let last = number(last)?;
    Some((GtidOrigin::from_prefix(prefix)?, GtidInterval { first: last, last }))
}

fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    if !text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
        return None;
    }
    let mut uuid = [0; 16];
    hex::decode_to_slice(text.replace('-', ""), &mut uuid).ok()?;
    Some(uuid)
}

fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    let text = text.trim();
    if text.starts_with('+') { None } else { text.parse().ok() }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
    const B: &str = "aaaaaaaa-0000-0000-0000-000000000001";

    fn set(text: &str) -> GtidSet {
        GtidSet::parse(text).unwrap()
    }

    #[test]
    fn a_set_has_one_text_however_it_was_written() {
        let text = format!(" {B}:Tag:2,\n{}: 7 : 1 - 3:4:_x:9, {A}:b:1-2", A.to_uppercase());
        assert_eq!(set(&text).to_string(), format!("{A}:1-4:7:_x:9:b:1-2,{B}:tag:2"));
        assert_eq!(set("2-1-7, 0-5-9,0-1-3").to_string(), "0-5-9,2-1-7");
        assert_eq!(serde_json::from_value::<GtidSet>(serde_json::json!(set(&text))).unwrap(), set(&text));
        assert!(set(" ").is_empty());
    }

    #[test]
    fn other_texts_are_no_sets() {
        let tails = ["", ":", ":0", ":3-2", ":tag", ":1x", ":a b:1", ":1,0-1-2"].map(|tail| format!("{A}{tail}"));
        for text in tails.iter().map(String::as_str).chain(["7", "0-1", "0-1-2-3", "0-1-+2", "binlog.000001:4", "é-"])
        {
            assert_eq!(GtidSet::parse(text), None, "{text}");
        }
    }

    #[test]
    fn prefix_and_number_make_the_text() {
        for prefix in [format!("{A}:"), format!("{A}:tag:"), "3-7-".into()] {
            let origin = GtidOrigin::from_prefix(&prefix).unwrap();
            assert_eq!(origin.prefix(), prefix);
            assert_eq!(Gtid { origin, number: 12 }.to_string(), format!("{prefix}12"));
        }
    }

    #[test]
    fn mariadb_sets_compare_by_the_sequence_of_each_domain() {
        assert!(set("0-1-9,1-1-4").contains_all(&set("0-2-8")));
        assert!(!set("0-1-9").contains_all(&set("0-1-10")));
        assert!(!set("0-1-9").contains_all(&set("1-1-1")));
    }

    #[test]
    fn ranges_hold_just_the_numbers_inserted() {
        let origin = GtidOrigin::from_prefix(&format!("{A}:")).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut gtids = GtidSet::default();
            let mut numbers = BTreeSet::new();
            for _ in 0..12 {
                let first = random.u64(1..60);
                let range = first..=first + random.u64(0..6);
                gtids.insert_range(&origin, range.clone());
                numbers.extend(range);
            }
            for number in 0..70 {
                assert_eq!(gtids.contains(&Gtid { origin: origin.clone(), number }), numbers.contains(&number));
            }
            assert_eq!(set(&gtids.to_string()), gtids);
        }
    }
}
