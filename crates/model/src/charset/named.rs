//! A character set as a schema names it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::codec::Codec;
use super::table::TABLES;

/// A character set is known by MySQL's name for it, in lower case. `utf8` is spelled `utf8mb3`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Charset(String);

impl Charset {
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        Self(if name == "utf8" { "utf8mb3".into() } else { name })
    }

    /// Returns the character set of a collation such as `latin2_general_ci`.
    pub fn of_collation(collation: &str) -> Self {
        Self::named(collation.split('_').next().unwrap_or(collation))
    }

    /// Returns the character set of a collation's number, as the binlog gives it.
    pub fn of_collation_id(id: u16) -> Option<Self> {
        TABLES.iter().find(|table| table.has_collation(id)).map(|table| Self(table.name.into()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Returns the most bytes that one character takes, or `None` for a character set that is not known.
    pub fn max_bytes(&self) -> Option<u8> {
        TABLES.iter().find(|table| table.name == self.0).map(|table| table.max_bytes)
    }

    /// Returns `None` for a character set that is not known.
    pub fn codec(&self) -> Option<Codec> {
        Codec::named(&self.0)
    }

    /// Whether some character has two codes, so that texts which MySQL tells apart may read alike.
    pub fn has_twin_codes(&self) -> bool {
        self.codec().is_some_and(Codec::has_twin_codes)
    }

    /// Whether every value that a column can hold has a character for each of its codes.
    pub fn defines_all_codes(&self) -> bool {
        matches!(self.name(), "latin1" | "utf8mb3" | "utf8mb4")
    }

    /// Returns what MySQL makes of the bytes, or `None` if the character set does not define them all.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        self.codec()?.decode(bytes)
    }

    /// Returns the bytes that MySQL stores for the text, or `None` if the character set lacks a character.
    pub fn encode<'a>(&self, text: &'a str) -> Option<Cow<'a, [u8]>> {
        self.codec()?.encode(text)
    }
}
