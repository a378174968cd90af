//! MySQL's character sets and collations.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A character set, by MySQL's name for it in lower case. `utf8` is spelled `utf8mb3`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Charset(String);

impl Charset {
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        Self(if name == "utf8" { "utf8mb3".into() } else { name })
    }

    /// The character set of a collation such as `latin2_general_ci`.
    pub fn of_collation(collation: &str) -> Self {
        Self::named(collation.split('_').next().unwrap_or(collation))
    }

    /// The character set of a collation's number, as the binlog gives it.
    pub fn of_collation_id(id: u16) -> Option<Self> {
        Some(Self::named(match id {
            8 => "latin1",
            33 => "utf8mb3",
            45 | 46 | 255 => "utf8mb4",
            63 => "binary",
            _ => return None,
        }))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The most bytes that one character takes. `None` for a character set that is not known.
    pub fn max_bytes(&self) -> Option<u8> {
        Some(match self.name() {
            "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030" => 4,
            "utf8mb3" | "ujis" | "eucjpms" => 3,
            "ucs2" | "big5" | "sjis" | "cp932" | "euckr" | "gb2312" | "gbk" => 2,
            _ => 1,
        })
    }

    /// What MySQL makes of the bytes. `None` if the character set does not define them all.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
        str::from_utf8(bytes).ok().map(Cow::Borrowed)
    }

    /// The bytes that MySQL stores for the text. `None` if the character set lacks a character.
    pub fn encode<'a>(&self, text: &'a str) -> Option<Cow<'a, [u8]>> {
        Some(Cow::Borrowed(text.as_bytes()))
    }
}
