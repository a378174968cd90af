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
    /// The version is a number as in version comments: 8.4.2 is `80402`.
    pub version: u32,
}

impl Server {
    /// Reads `8.4.2-log` or `10.11.19-MariaDB`, with or without the `5.5.5-` that MariaDB puts first in a handshake.
    pub fn parse(text: &str) -> Option<Self> {
        let flavor = if text.contains("MariaDB") { Flavor::MariaDb } else { Flavor::MySql };
        let text = match flavor {
            Flavor::MariaDb => text.strip_prefix("5.5.5-").unwrap_or(text),
            Flavor::MySql => text,
        };
        let mut parts = text.split(|c: char| !c.is_ascii_digit());
        let mut next_number = || parts.next()?.parse::<u8>().ok().map(u32::from);
        let major = next_number()?;
        let minor = next_number()?;
        let patch = next_number()?;
        Some(Self { flavor, version: major * 10_000 + minor * 100 + patch })
    }

    pub fn is_mariadb(self) -> bool {
        self.flavor == Flavor::MariaDb
    }
}
