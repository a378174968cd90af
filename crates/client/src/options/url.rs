//! Turns a `mysql://` or `file://` URL into options.
//!
//! No error repeats any part of the URL: with a character left unencoded, any part may be a piece of the password.

use model::error::{Error, ErrorCode};
use model::schema::quote;
use percent_encoding::percent_decode_str;

use super::names::Scope;
use super::values::boolean;

const FORM_HINT: &str = "Write it as mysql://user:password@host:3306/database, or as file:///path/to/binlogs.";
const ENCODE_HINT: &str =
    "If the password holds @, /, ? or #, write those as %40, %2F, %3F and %23, and % as %25. An IPv6 host goes in [ ].";

/// With these parameters, applications set up their own drivers. None of them bears on capture, so a URL that is
/// pasted from an application may keep them. They are in lower case, without `_` and `-`.
const DRIVER_PARAMETERS: &[&str] = &[
    "allowmultiqueries",
    "allownativepasswords",
    "allowpublickeyretrieval",
    "autocommit",
    "autoreconnect",
    "binaryprefix",
    "cacheprepstmts",
    "characterencoding",
    "charactersetresults",
    "charset",
    "collation",
    "connectioncollation",
    "connectionlimit",
    "connectiontimezone",
    "connecttimeout",
    "createdatabaseifnotexist",
    "datestrings",
    "encoding",
    "interpolateparams",
    "loc",
    "multiplestatements",
    "multistatements",
    "parsetime",
    "pool",
    "pooltimeout",
    "prepstmtcachesize",
    "prepstmtcachesqllimit",
    "readtimeout",
    "reconnect",
    "rewritebatchedstatements",
    "servertimezone",
    "serverversion",
    "sockettimeout",
    "timeout",
    "timezone",
    "tinyint1isbit",
    "usejdbccomplianttimezoneshift",
    "uselegacydatetimecode",
    "useserverprepstmts",
    "useunicode",
    "writetimeout",
    "zerodatetimebehavior",
];

/// Tells whether a scheme is ours, or one that JDBC, SQLAlchemy or Rails uses for MySQL.
fn is_server_scheme(scheme: &str) -> bool {
    let scheme = scheme.to_ascii_lowercase();
    let without_jdbc = scheme.strip_prefix("jdbc:").unwrap_or(&scheme);
    matches!(without_jdbc.split('+').next(), Some("mysql" | "mariadb" | "mysql2" | "trilogy"))
}

fn bad_url(detail: &str, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, "invalid MySQL URL", detail, hint)
}

fn decode(text: &str) -> Result<String, Error> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains('\0') => Ok(decoded.into_owned()),
        _ => Err(bad_url("A %-escape in the URL does not decode to UTF-8 text.", ENCODE_HINT)),
    }
}

/// Returns options as names and values. Each appears once, and a query parameter overrides the rest of the URL.
pub fn parse_url(url: &str) -> Result<Vec<(String, String)>, Error> {
    let url = url.trim();
    match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => parse_file_url(rest),
        Some((scheme, rest)) if is_server_scheme(scheme) => parse_server_url(rest),
        // Go's driver writes `user:password@tcp(host:3306)/database`, with no scheme.
        _ if url.contains("@tcp(") => parse_server_url(url),
        _ => Err(bad_url("The URL does not start with mysql://, mariadb:// or file://.", FORM_HINT)),
    }
}

/// `rest` is what follows the scheme.
fn parse_file_url(rest: &str) -> Result<Vec<(String, String)>, Error> {
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let path = path.strip_prefix("localhost").unwrap_or(path);
    if !path.starts_with('/') {
        return Err(bad_url("A file URL must have an absolute path, so it starts with file:///.", FORM_HINT));
    }
    with_parameters(vec![("path".into(), decode(path)?)], query)
}

/// This is a server's URL, with what every kind has in common made into options.
pub(super) struct ServerUrl<'a> {
    pub pairs: Vec<(String, String)>,
    /// It is empty if the URL names none.
    pub database: String,
    pub query: &'a str,
}

/// `rest` is what follows the scheme.
pub(super) fn split_server_url(rest: &str) -> Result<ServerUrl<'_>, Error> {
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    if rest.contains('#') || tail.contains('@') {
        let detail = "The URL has a #, or an @ after the host. Most likely the password is not percent-encoded.";
        return Err(bad_url(detail, ENCODE_HINT));
    }
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let address = address.strip_prefix("tcp(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(address);
    let (host, port) = split_address(address)?;
    let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
    let database = path.trim_matches('/');
    if database.contains('/') {
        return Err(bad_url(
            "The URL's path has more than one part, and can only be the name of a database.",
            FORM_HINT,
        ));
    }

    let mut pairs = Vec::new();
    for (name, value) in [("host", host), ("port", port), ("user", user), ("password", password)] {
        if !value.is_empty() {
            pairs.push((name.to_owned(), decode(value)?));
        }
    }
    Ok(ServerUrl { pairs, database: decode(database)?, query })
}

/// `rest` is what follows the scheme.
fn parse_server_url(rest: &str) -> Result<Vec<(String, String)>, Error> {
    let ServerUrl { mut pairs, database, query } = split_server_url(rest)?;
    if !database.is_empty() {
        let is_plain = database.chars().all(|c| c.is_alphanumeric() || c == '_');
        let database = if is_plain { database } else { quote(&database) };
        pairs.push(("include".into(), format!("{database}.*")));
    }
    with_parameters(pairs, query)
}

/// Returns the parameters of a query, with their names in lower case.
pub(super) fn parameters(query: &str) -> Result<Vec<(String, String)>, Error> {
    let mut pairs = Vec::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter
            .split_once('=')
            .ok_or_else(|| bad_url("A parameter after the ? in the URL is not of the form name=value.", FORM_HINT))?;
        pairs.push((decode(name)?.to_ascii_lowercase(), decode(value)?));
    }
    Ok(pairs)
}

/// These older parameters give way to a mode or an authority, which ask for more. An application that turns TLS off does
/// not forbid it, so the default then stays.
const TLS_SWITCHES: [&str; 3] = ["usessl", "requiressl", "ssl"];

fn with_parameters(mut pairs: Vec<(String, String)>, query: &str) -> Result<Vec<(String, String)>, Error> {
    let mut requires_tls = false;
    let mut follows_password = false;
    for (name, value) in parameters(query)? {
        if TLS_SWITCHES.contains(&name.replace(['_', '-'], "").as_str())
            && let Some(is_on) = boolean(&value)
        {
            requires_tls |= is_on;
            continue;
        }
        let Some((name, value)) = as_option(&name, value) else { continue };
        if follows_password && Scope::of(name).is_none() {
            let detail =
                "A parameter after the password is not known. Most likely an & in the password is not encoded.";
            return Err(bad_url(detail, "Write an & in the password as %26, and check the names of the parameters."));
        }
        Scope::require(name)?;
        follows_password |= name == "password";
        pairs.retain(|(earlier, _)| earlier != name);
        pairs.push((name.to_owned(), value));
    }
    if requires_tls && !pairs.iter().any(|(name, _)| name == "sslmode" || name == "sslrootcert") {
        pairs.push(("sslmode".into(), "required".into()));
    }
    Ok(pairs)
}

/// Translates a parameter, as any driver spells it, into our option and its value. Returns `None` if it is ignored.
fn as_option(name: &str, value: String) -> Option<(&str, String)> {
    let switch = boolean(&value);
    match name.replace(['_', '-'], "").as_str() {
        driver if DRIVER_PARAMETERS.contains(&driver) => None,
        "tls" if switch == Some(false) => None,
        "tls" if switch == Some(true) => Some(("sslmode", "verify_identity".to_owned())),
        "tls" => Some(("sslmode", value.replace("skip-verify", "required"))),
        "sslmode" => Some(("sslmode", value)),
        "sslca" => Some(("sslrootcert", value)),
        "sslcert" => Some(("sslcert", value)),
        "sslkey" => Some(("sslkey", value)),
        "unixsocket" => Some(("socket", value)),
        _ => Some((name, value)),
    }
}

/// Returns the host without brackets, and the port, which may be empty.
fn split_address(address: &str) -> Result<(&str, &str), Error> {
    let (host, port) = match address.strip_prefix('[') {
        Some(rest) => {
            let closed = rest.split_once(']').filter(|(_, port)| port.is_empty() || port.starts_with(':'));
            let (host, port) = closed.ok_or_else(|| bad_url("The IPv6 host in the URL is malformed.", ENCODE_HINT))?;
            (host, port.strip_prefix(':').unwrap_or(port))
        }
        None => address.split_once(':').unwrap_or((address, "")),
    };
    if !port.is_empty() && !port.parse::<u16>().is_ok_and(|port| port > 0) {
        return Err(bad_url(
            "What follows the host is not a port from 1 to 65535.",
            &format!("{FORM_HINT} {ENCODE_HINT}"),
        ));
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
    fn the_url_of_an_application_is_read_without_its_drivers_settings() {
        for url in [
            "jdbc:mysql://db:3307/shop?user=u&password=p&useSSL=false&serverTimezone=UTC",
            "mysql+pymysql://u:p@db:3307/shop?charset=utf8mb4",
            "mysql2://u:p@db:3307/shop?pool=5&reconnect=true",
            "u:p@tcp(db:3307)/shop?parseTime=true",
        ] {
            let mut pairs = Vec::from_iter(read(url).split_terminator(';').map(str::to_owned));
            pairs.sort();
            assert_eq!(pairs, ["host=db", "include=shop.*", "password=p", "port=3307", "user=u"], "{url}");
        }
        assert_eq!(read("mysql://h?tls=true"), "host=h;sslmode=verify_identity;");
        assert_eq!(read("mysql://h?useSSL=true"), "host=h;sslmode=required;");
        assert_eq!(read("mysql://h?sslMode=VERIFY_IDENTITY&useSSL=true"), "host=h;sslmode=VERIFY_IDENTITY;");
        assert_eq!(read("mysql://h?ssl_ca=/ca.pem&ssl=true"), "host=h;sslrootcert=/ca.pem;");
        assert!(parse_url("mysql://h?exclude_colums=a.b.c").is_err());
    }

    #[test]
    fn errors_never_hold_a_piece_of_the_password() {
        for url in [
            "mysql://u:sec/ret@h/db",
            "mysql://u:12/secret@h",
            "mysql://u:12?secret=1@h",
            "mysql://u:sec#ret@h",
            "mysql://h?password=a&secret=b",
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
