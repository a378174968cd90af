//! The URL and the options that lead to another Postgres.

use model::error::{Error, Result};

use super::endpoint::read_endpoint;
use super::url::{ServerUrl, parameters, split_server_url};
use super::values::{OptionValues, bad_option};
use crate::endpoint::{Endpoint, SslMode};

const DEFAULT_PORT: u16 = 5432;
const FORM_HINT: &str = "Write it as postgres://user:password@host:5432/database. If the password holds @, /, ? or #, \
                         write those as %40, %2F, %3F and %23.";

/// The `socket` of the endpoint is the folder that holds the socket.
#[derive(Clone)]
pub struct PostgresEndpoint {
    pub endpoint: Endpoint,
    pub dbname: String,
}

impl PostgresEndpoint {
    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let values = OptionValues(pairs);
        let mut endpoint = read_endpoint(values, DEFAULT_PORT)?;
        // libpq checks an authority that is named, even for this mode.
        if endpoint.ssl_mode == SslMode::Required && endpoint.ssl_root_cert.is_some() {
            endpoint.ssl_mode = SslMode::VerifyCa;
        }
        if endpoint.user.is_empty() || (endpoint.host.is_empty() && endpoint.socket.is_none()) {
            return Err(bad_option("the address of Postgres is incomplete", "It needs a host and a user.", FORM_HINT));
        }
        Ok(Self { dbname: values.get("dbname").unwrap_or(&endpoint.user).to_owned(), endpoint })
    }
}

/// Returns the parts and parameters of the URL under libpq's names. Of two with one name, the later counts.
pub fn parse_postgres_url(url: &str) -> Result<Vec<(String, String)>> {
    let invalid = |detail: String| bad_option("invalid Postgres URL", detail, FORM_HINT);
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    if !["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()) {
        return Err(invalid("The URL does not start with postgres:// or postgresql://.".into()));
    }
    let reworded = |error: Error| invalid(error.detail);
    let ServerUrl { mut pairs, database, query } = split_server_url(rest).map_err(reworded)?;
    pairs.push(("dbname".into(), database));
    pairs.extend(parameters(query).map_err(reworded)?);
    pairs.retain(|(_, value)| !value.is_empty());
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> String {
        let pairs = parse_postgres_url(url).unwrap();
        Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
    }

    #[test]
    fn each_part_is_optional() {
        assert_eq!(shown("postgres://"), "");
        assert_eq!(shown("PostgreSQL:///d?host=%2Ftmp"), "dbname=d host=/tmp");
        assert_eq!(shown("postgres://u:p%40:w@[::1]:7/d"), "host=::1 port=7 user=u password=p@:w dbname=d");
    }
}
