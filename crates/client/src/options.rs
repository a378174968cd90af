//! The options of a source's server and user mapping, validated.

use std::path::PathBuf;

use model::error::{Error, ErrorCode};
use model::moment::Moment;
use model::pattern::{Filter, split_list};

pub use super::url::parse_url;
use super::{Endpoint, SslMode};

/// The options that name a file or socket on the Postgres machine.
pub const FILE_OPTIONS: &[&str] =
    &["socket", "sslrootcert", "sslcert", "sslkey", "password_file", "path", "schema_file"];

/// Those that say how to reach a server, and nothing about capture.
pub const CONNECTION_OPTIONS: &[&str] =
    &["host", "port", "socket", "sslmode", "sslrootcert", "sslcert", "sslkey", "user", "password", "password_file"];

const SERVER_OPTIONS: &[&str] = &[
    "host",
    "port",
    "socket",
    "include",
    "exclude",
    "exclude_columns",
    "start_at",
    "stop_at",
    "snapshot",
    "server_id",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "password_file",
    "retention",
    "verify_every",
    "binlog_filters",
    "on_gap",
    "statements",
    "path",
    "schema_file",
    "lower_case_table_names",
];

const SSL_MODES: &[(&str, SslMode)] = &[
    ("disabled", SslMode::Disabled),
    ("preferred", SslMode::Preferred),
    ("required", SslMode::Required),
    ("verify_ca", SslMode::VerifyCa),
    ("verify_identity", SslMode::VerifyIdentity),
];

/// How Postgres and the drivers of applications spell the same modes.
const OTHER_SSL_MODES: &[(&str, SslMode)] = &[
    ("disable", SslMode::Disabled),
    ("prefer", SslMode::Preferred),
    ("require", SslMode::Required),
    ("trust", SslMode::Required),
    ("verify_full", SslMode::VerifyIdentity),
];

const DEFAULT_VERIFY_EVERY: &str = "7 days";

const BOOLEANS: &[(&str, bool)] = &[
    ("true", true),
    ("false", false),
    ("on", true),
    ("off", false),
    ("yes", true),
    ("no", false),
    ("t", true),
    ("f", false),
    ("1", true),
    ("0", false),
];

/// The Postgres object that holds an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Server,
    UserMapping,
}

impl Scope {
    /// `None` if there is no such option.
    pub fn of(option: &str) -> Option<Self> {
        match option {
            "user" | "password" => Some(Self::UserMapping),
            _ => SERVER_OPTIONS.contains(&option).then_some(Self::Server),
        }
    }

    pub fn require(option: &str) -> Result<Self, Error> {
        Self::of(option).ok_or_else(|| {
            let hint =
                format!("The options are {}; and in the user mapping, user and password.", SERVER_OPTIONS.join(", "));
            setup(format!("unknown option \"{option}\""), "mysql_cdc has no option of that name.", hint)
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnGap {
    #[default]
    Heal,
    Fail,
}

/// What to do if the server has `binlog_do_db` or `binlog_ignore_db`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinlogFilters {
    #[default]
    Refuse,
    Accept,
}

/// Binlog files to read in place of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files {
    /// A folder, or one file.
    pub path: PathBuf,
    /// A dump of the schema as it was at the start of the first file.
    pub schema_file: Option<PathBuf>,
    /// The server's setting was not 0. A log does not say.
    pub lower_case_names: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct SourceOptions {
    pub endpoint: Endpoint,
    pub files: Option<Files>,
    pub filter: Filter,
    /// The options behind the filter, as one text that changes when they do.
    pub patterns: String,
    /// A moment. Only Postgres can tell whether one by the clock is well formed.
    pub start_at: Option<String>,
    pub stop_at: Option<String>,
    pub snapshot: bool,
    pub server_id: Option<u32>,
    /// An interval, for Postgres to read.
    pub retention: Option<String>,
    /// An interval, for Postgres to read. `None` is `off`.
    pub verify_every: Option<String>,
    pub binlog_filters: BinlogFilters,
    pub on_gap: OnGap,
    pub statements: bool,
}

impl SourceOptions {
    /// Reads the options of server and mapping together. Of two with one name, the later counts.
    pub fn parse(pairs: &[(String, String)]) -> Result<Self, Error> {
        let options = Self::read(Pairs(pairs))?;
        let Endpoint { host, socket, user, .. } = &options.endpoint;
        if options.is_files() {
            return Ok(options);
        }
        if host.is_empty() && socket.is_none() {
            return Err(setup("no host is named", "Neither host nor socket is set.", "Name one of them."));
        }
        if user.is_empty() {
            let hint = "Name one in the URL, as mysql://user:password@host, or in the user mapping.";
            return Err(setup("no MySQL user is named", "The option user is not set.", hint));
        }
        Ok(options)
    }

    pub fn is_files(&self) -> bool {
        self.files.is_some()
    }

    /// Validates the options of one object, which need not be enough to connect.
    pub fn check(pairs: &[(String, String)], scope: Scope) -> Result<(), Error> {
        if let Some((name, _)) = pairs.iter().find(|(name, _)| Scope::of(name).is_some_and(|home| home != scope)) {
            let (detail, hint) = match scope {
                Scope::Server => ("Anyone can read a server's options.", "Put it in CREATE USER MAPPING."),
                Scope::UserMapping => ("A user mapping holds only user and password.", "Put it in CREATE SERVER."),
            };
            return Err(setup(format!("option \"{name}\" does not belong here"), detail, hint));
        }
        Self::read(Pairs(pairs)).map(drop)
    }

    fn read(pairs: Pairs<'_>) -> Result<Self, Error> {
        pairs.0.iter().try_for_each(|(name, _)| Scope::require(name).map(drop))?;
        let list = |name: &str| split_list(pairs.get(name).unwrap_or_default());
        if pairs.get("include").is_some() && list("include").is_empty() {
            let hint = "Name some tables, or write *.* for all of them.";
            return Err(setup("option \"include\" is empty", "It could mean no table, or every one.", hint));
        }
        let filter = Filter::new(&list("include"), &list("exclude"), &list("exclude_columns")).map_err(|why| {
            let hint = "Separate patterns with commas, and put backticks round a name that holds a dot or comma.";
            let is_bad = |name: &&str| Filter::new(&list(name), &[], &[]).is_err();
            let option = ["include", "exclude"].into_iter().find(is_bad).unwrap_or("exclude_columns");
            setup(format!("invalid pattern in option \"{option}\""), format!("The trouble is that {why}."), hint)
        })?;
        let verify_every = pairs.value("verify_every", "an interval, such as '7 days', or off", filled)?;
        let filters = [("refuse", BinlogFilters::Refuse), ("accept", BinlogFilters::Accept)];
        Ok(Self {
            endpoint: pairs.endpoint()?,
            verify_every: Some(verify_every.unwrap_or(DEFAULT_VERIFY_EVERY.into())).filter(|text| !is_off(text)),
            binlog_filters: pairs.word("binlog_filters", &filters)?.unwrap_or_default(),
            files: pairs.files()?,
            filter,
            patterns: ["include", "exclude", "exclude_columns"].map(|name| list(name).join(",")).join("\n"),
            start_at: pairs.moment("start_at")?,
            stop_at: pairs.moment("stop_at")?,
            snapshot: pairs.word("snapshot", BOOLEANS)?.unwrap_or(true),
            server_id: pairs.value("server_id", "a number from 1 to 4294967295", positive)?,
            retention: pairs.value("retention", "an interval, such as '30 days'", filled)?,
            on_gap: pairs.word("on_gap", &[("heal", OnGap::Heal), ("fail", OnGap::Fail)])?.unwrap_or_default(),
            statements: pairs.word("statements", BOOLEANS)?.unwrap_or(false),
        })
    }
}

/// Whether an interval has a bare `m` that could mean months as well as minutes. Postgres takes it for minutes.
pub fn has_ambiguous_unit(interval: &str) -> bool {
    let interval = interval.trim().to_ascii_lowercase();
    let units = Vec::from_iter(interval.split(|c: char| !c.is_ascii_alphabetic()));
    let is_iso_8601 = interval.starts_with('p');
    !is_iso_8601 && units.contains(&"m") && !units.iter().any(|unit| unit.starts_with(['h', 's']))
}

pub fn is_off(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case("off")
}

pub fn boolean(text: &str) -> Option<bool> {
    BOOLEANS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())).map(|(_, meaning)| *meaning)
}

fn setup(message: impl Into<String>, detail: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorCode::BadArgument, message, detail, hint)
}

fn positive<N: std::str::FromStr + Default + PartialEq>(text: &str) -> Option<N> {
    text.parse().ok().filter(|number| *number != N::default())
}

fn filled(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

#[derive(Clone, Copy)]
struct Pairs<'a>(&'a [(String, String)]);

impl<'a> Pairs<'a> {
    fn get(self, name: &str) -> Option<&'a str> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The error leaves the value out: a URL given as `host` would hold a password.
    fn value<T>(self, name: &str, wanted: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
        let invalid = || {
            let hint = "Correct the option, or leave it out.";
            setup(format!("invalid value for option \"{name}\""), format!("It must be {wanted}."), hint)
        };
        self.get(name).map(|text| read(text.trim()).ok_or_else(invalid)).transpose()
    }

    fn word<T: Copy>(self, name: &str, words: &[(&str, T)]) -> Result<Option<T>, Error> {
        let wanted = format!("one of {}", words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", "));
        self.value(name, &wanted, |text| {
            let text = text.to_ascii_lowercase().replace('-', "_");
            words.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning)
        })
    }

    fn moment(self, name: &str) -> Result<Option<String>, Error> {
        self.value(name, "earliest, latest, a time, a binlog position or a GTID set", |text| {
            let needs_history = matches!(Moment::parse(text).ok()?, Moment::Seq(_) | Moment::BeforeSeq(_));
            (!needs_history).then(|| text.to_owned())
        })
    }

    fn files(self) -> Result<Option<Files>, Error> {
        let path =
            |name| self.value(name, "an absolute path", |text| text.starts_with('/').then(|| PathBuf::from(text)));
        let (path, schema_file) = (path("path")?, path("schema_file")?);
        let (others, kind): (&[&str], _) = match path {
            Some(_) => (&["host", "socket"], "a MySQL server"),
            None => (&["schema_file", "lower_case_table_names"], "binlog files"),
        };
        if let Some(name) = others.iter().find(|name| self.get(name).is_some()) {
            let detail = format!("It is for a source that reads {kind}.");
            return Err(setup(format!("option \"{name}\" does not apply to this source"), detail, "Leave it out."));
        }
        let folds = self.word("lower_case_table_names", &[BOOLEANS, &[("2", true)]].concat())?;
        Ok(path.map(|path| Files { path, schema_file, lower_case_names: folds.unwrap_or(false) }))
    }

    fn endpoint(self) -> Result<Endpoint, Error> {
        let path = |name| self.value(name, "a path", |text| filled(text).map(PathBuf::from));
        let host = self.value("host", "a host name or an IP address, without a port", |text| {
            let host = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
            let is_name = host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
            let is_ipv6 = host.split('%').next().is_some_and(|host| host.parse::<std::net::Ipv6Addr>().is_ok());
            filled(host).filter(|_| is_name || is_ipv6)
        })?;
        let (ssl_root_cert, ssl_cert, ssl_key) = (path("sslrootcert")?, path("sslcert")?, path("sslkey")?);
        if ssl_cert.is_some() != ssl_key.is_some() {
            let detail = "Only one of sslcert and sslkey is set.";
            return Err(setup("the client certificate is incomplete", detail, "Set both, or neither."));
        }
        // As in MySQL's own client, naming an authority asks for it to be checked.
        let implied = if ssl_root_cert.is_some() { SslMode::VerifyCa } else { SslMode::Preferred };
        let other_spelling = self.word("sslmode", OTHER_SSL_MODES).ok().flatten();
        let ssl_mode = if other_spelling.is_some() { other_spelling } else { self.word("sslmode", SSL_MODES)? };
        Ok(Endpoint {
            host: host.unwrap_or_default(),
            port: self.value("port", "a number from 1 to 65535", positive)?.unwrap_or(3306),
            socket: path("socket")?,
            user: self.get("user").unwrap_or_default().to_owned(),
            password: self.get("password").unwrap_or_default().to_owned(),
            password_file: path("password_file")?,
            ssl_mode: ssl_mode.unwrap_or(implied),
            ssl_root_cert,
            ssl_cert,
            ssl_key,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        text.split(' ').filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into())).collect()
    }

    #[test]
    fn a_bare_m_is_ambiguous_unless_hours_or_seconds_stand_beside_it() {
        for interval in ["6m", " 6 M ", "1y 6m", "1d 6m"] {
            assert!(has_ambiguous_unit(interval), "{interval}");
        }
        for interval in ["6 min", "6 months", "1h 30m", "6m 10s", "P6M"] {
            assert!(!has_ambiguous_unit(interval), "{interval}");
        }
    }

    #[test]
    fn words_are_read_in_any_case_and_the_rest_has_defaults() {
        let options =
            SourceOptions::parse(&pairs("host=[::1] user=u sslmode=VERIFY-CA on_gap=Fail statements=ON")).unwrap();
        assert_eq!((options.endpoint.host.as_str(), options.endpoint.port), ("::1", 3306));
        assert_eq!((options.endpoint.ssl_mode, options.on_gap), (SslMode::VerifyCa, OnGap::Fail));
        assert!(options.statements && options.snapshot);
    }

    #[test]
    fn a_named_authority_is_checked_unless_the_mode_says_otherwise() {
        let mode = |text| SourceOptions::parse(&pairs(text)).unwrap().endpoint.ssl_mode;
        assert_eq!(mode("host=h user=u sslrootcert=/ca"), SslMode::VerifyCa);
        assert_eq!(mode("host=h user=u sslrootcert=/ca sslmode=required"), SslMode::Required);
    }

    #[test]
    fn bad_values_are_refused_by_name() {
        for text in ["port=0", "port=65536", "server_id=-1", "snapshot=maybe", "host=h:1", "retention=", "sslkey=k"] {
            let error = SourceOptions::check(&pairs(text), Scope::Server).unwrap_err();
            assert!(error.to_string().contains(text.split('=').next().unwrap()), "{error}");
        }
        assert!(SourceOptions::check(&pairs("hots=h"), Scope::Server).unwrap_err().hint.contains("host, port"));
    }

    #[test]
    fn files_need_a_path_and_no_server() {
        assert!(
            SourceOptions::parse(&pairs("path=/logs schema_file=/s.sql lower_case_table_names=2")).unwrap().is_files()
        );
        for text in ["path=logs", "path=/logs host=h", "host=h user=u schema_file=/s.sql"] {
            assert!(SourceOptions::parse(&pairs(text)).is_err(), "{text}");
        }
    }

    #[test]
    fn the_password_belongs_to_the_mapping_alone() {
        assert!(SourceOptions::check(&pairs("password=x"), Scope::Server).is_err());
        assert!(SourceOptions::check(&pairs("host=h"), Scope::UserMapping).is_err());
        assert!(SourceOptions::check(&pairs("password=x"), Scope::UserMapping).is_ok());
        assert!(SourceOptions::parse(&pairs("user=u")).is_err() && SourceOptions::parse(&pairs("host=h")).is_err());
    }
}
