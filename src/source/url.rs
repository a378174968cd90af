//! A `mysql://` or `file://` URL as options. No error repeats any part of the URL: with a character left unencoded, any part may be
//! a piece of the password.

use percent_encoding::percent_decode_str;

use super::{ErrorClass, SourceError};
use crate::model::schema::quote;

const FORM: &str = "Write it as mysql://user:password@host:3306/database, or as file:///path/to/binlogs.";
const ENCODE: &str =
    "If the password holds @, /, ? or #, write those as %40, %2F, %3F and %23, and % as %25. An IPv6 host goes in [ ].";

fn bad(detail: &str, hint: &str) -> SourceError {
    SourceError::new(ErrorClass::Setup, "invalid MySQL URL", detail, hint)
}

fn decode(text: &str) -> Result<String, SourceError> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|decoded| !decoded.contains('\0'));
    decoded.map(String::from).ok_or_else(|| bad("A %-escape in it is not UTF-8 text.", ENCODE))
}

/// Each option appears once; a query parameter overrides the rest of the URL.
pub fn parse_url(url: &str) -> Result<Vec<(String, String)>, SourceError> {
    let known = |scheme: &str| ["mysql", "mariadb", "file"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    let Some((scheme, rest)) = url.trim().split_once("://").filter(|(scheme, _)| known(scheme)) else {
        return Err(bad("It does not start with mysql://, mariadb:// or file://.", FORM));
    };
    if scheme.eq_ignore_ascii_case("file") {
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = Some(path.strip_prefix("localhost").unwrap_or(path)).filter(|path| path.starts_with('/'));
        let path = path.ok_or_else(|| bad("A file URL has three slashes, and then an absolute path.", FORM))?;
        return with_parameters(vec![("path".into(), decode(path)?)], query);
    }
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if rest.contains('#') || tail.contains('@') {
        return Err(bad(
            "It has a #, or an @ after the host: most likely the password is not percent-encoded.",
            ENCODE,
        ));
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (host, port) = split_address(address)?;
    let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
    let database = path.trim_matches('/');
    if database.contains('/') {
        return Err(bad("Its path is more than a database's name.", FORM));
    }

    let mut pairs = Vec::new();
    for (name, value) in [("host", host), ("port", port), ("user", user), ("password", password)] {
        if !value.is_empty() {
            pairs.push((name.to_owned(), decode(value)?));
        }
    }
    if !database.is_empty() {
        let database = decode(database)?;
        let plain = database.chars().all(|c| c.is_alphanumeric() || c == '_');
        pairs.push(("include".into(), format!("{}.*", if plain { database } else { quote(&database) })));
    }
    with_parameters(pairs, query)
}

fn with_parameters(mut pairs: Vec<(String, String)>, query: &str) -> Result<Vec<(String, String)>, SourceError> {
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter.split_once('=').ok_or_else(|| bad("A parameter has no value.", FORM))?;
        let name = match decode(name)?.to_ascii_lowercase().as_str() {
            "ssl-mode" | "ssl_mode" => "sslmode".to_owned(),
            "ssl-ca" => "sslrootcert".to_owned(),
            "ssl-cert" => "sslcert".to_owned(),
            "ssl-key" => "sslkey".to_owned(),
            name => name.to_owned(),
        };
        super::options::check_name(&name)?;
        pairs.retain(|(earlier, _)| *earlier != name);
        pairs.push((name, decode(value)?));
    }
    Ok(pairs)
}

/// The host without brackets, and the port or nothing.
fn split_address(address: &str) -> Result<(&str, &str), SourceError> {
    let (host, port) = match address.strip_prefix('[') {
        Some(rest) => {
            let closed = rest.split_once(']').filter(|(_, port)| port.is_empty() || port.starts_with(':'));
            let (host, port) = closed.ok_or_else(|| bad("Its IPv6 host is malformed.", ENCODE))?;
            (host, port.strip_prefix(':').unwrap_or(port))
        }
        None => address.split_once(':').unwrap_or((address, "")),
    };
    if !port.is_empty() && !port.parse::<u16>().is_ok_and(|port| port > 0) {
        return Err(bad("What follows the host is not a port from 1 to 65535.", &format!("{FORM} {ENCODE}")));
    }
    Ok((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> String {
        parse_url(url).unwrap().iter().map(|(name, value)| format!("{name}={value};")).collect()
    }

    #[test]
    fn every_part_becomes_an_option() {
        assert_eq!(read("mysql://cdc:p%2Fw@d@db/shop"), "host=db;user=cdc;password=p/w@d;include=shop.*;");
        assert_eq!(read("MariaDB://u@[::1]:3307/?ssl-mode=REQUIRED"), "host=::1;port=3307;user=u;sslmode=REQUIRED;");
        assert_eq!(read("mysql://u@/a.b%2C*?socket=/run/m.sock"), "user=u;include=`a.b,*`.*;socket=/run/m.sock;");
        assert_eq!(read("mysql://h/a?include=a.b"), "host=h;include=a.b;");
        assert_eq!(read("file:///my%20logs/a@b?schema_file=/s.sql"), "path=/my logs/a@b;schema_file=/s.sql;");
    }

    #[test]
    fn errors_never_hold_a_piece_of_the_password() {
        for url in [
            "mysql://u:sec/ret@h/db",
            "mysql://u:12/secret@h",
            "mysql://u:12?secret=1@h",
            "mysql://u:sec#ret@h",
            "mysql://u:secret",
            "mysql://u:secret%ff@h",
            "mysql://u:secret@[::1",
            "file://u:secret@h/logs",
            "postgres://u:secret@h",
        ] {
            let error = format!("{:?}", parse_url(url).unwrap_err());
            assert!(!error.contains("sec") && !error.contains("ret"), "{error}");
        }
    }
}
