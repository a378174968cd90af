//! A character set with one of its collations.

use serde::{Deserialize, Serialize};

use super::named::Charset;

/// A database or table gives its encoding to the text columns that name no character set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub charset: Charset,
    /// It is `None` if it is not known.
    pub collation: Option<String>,
}

impl Encoding {
    /// Returns the encoding of a collation's number, as the binlog gives it. Of the collations' names, only those that
    /// servers commonly have as their default are known.
    pub fn of_collation_id(id: u16) -> Option<Self> {
        let charset = Charset::of_collation_id(id)?;
        let suffix = match id {
            8 => Some("swedish_ci"),
            11 | 33 | 45 | 48 => Some("general_ci"),
            49 => Some("general_cs"),
            46 | 47 | 65 | 83 => Some("bin"),
            192 | 224 => Some("unicode_ci"),
            214 | 246 => Some("unicode_520_ci"),
            255 => Some("0900_ai_ci"),
            278 => Some("0900_as_cs"),
            305 => Some("0900_as_ci"),
            309 => Some("0900_bin"),
            2048 | 2304 => Some("uca1400_ai_ci"),
            _ => None,
        };
        let collation = suffix.map(|suffix| format!("{}_{suffix}", charset.name()));
        Some(Self { charset, collation })
    }
}
