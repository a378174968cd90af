//! Which kind of server wrote a log.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavor {
    MySql,
    MariaDb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    pub flavor: Flavor,
    /// As version comments write it: 8.4.2 is `80402`.
    pub version: u32,
}

impl Server {
    /// Reads `8.4.2-log` or `10.11.19-MariaDB`, with or without the `5.5.5-` that MariaDB puts first in a handshake.
    pub fn parse(text: &str) -> Option<Self> {
        let flavor = if text.contains("MariaDB") { Flavor::MariaDb } else { Flavor::MySql };
        let text = text.strip_prefix("5.5.5-").filter(|_| flavor == Flavor::MariaDb).unwrap_or(text);
        let mut parts = text.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse::<u8>().ok().map(u32::from));
        Some(Self { flavor, version: parts.next()?? * 10_000 + parts.next()?? * 100 + parts.next()?? })
    }

    pub fn is_mariadb(self) -> bool {
        self.flavor == Flavor::MariaDb
    }
}
