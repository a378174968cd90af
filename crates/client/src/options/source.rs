//! All the options of one source, validated.

use std::path::PathBuf;

use model::error::Result;
use model::moment::Moment;
use model::pattern::{Filter, PatternLists};

use super::endpoint::read_endpoint;
use super::names::Scope;
use super::values::{BOOLEANS, OptionValues, bad_option, is_off, non_empty, positive};
use crate::endpoint::Endpoint;

const DEFAULT_PORT: u16 = 3306;

const DEFAULT_VERIFY_EVERY: &str = "7 days";
const ON_GAP_WORDS: &[(&str, OnGap)] = &[("heal", OnGap::Heal), ("fail", OnGap::Fail)];
const BINLOG_FILTERS_WORDS: &[(&str, BinlogFilters)] =
    &[("refuse", BinlogFilters::Refuse), ("accept", BinlogFilters::Accept)];
const DUMP_LOSSES_WORDS: &[(&str, bool)] = &[("refuse", false), ("accept", true)];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnGap {
    #[default]
    Heal,
    Fail,
}

/// This says what to do if the server has `binlog_do_db` or `binlog_ignore_db`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinlogFilters {
    #[default]
    Refuse,
    Accept,
}

/// These binlog files are read in place of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileOptions {
    /// The path names a folder, or one file.
    pub path: PathBuf,
    /// This file is a dump of the schema as it was at the start of the first file.
    pub schema_file: Option<PathBuf>,
    /// The server's `lower_case_table_names` was not 0. A log does not say so itself.
    pub lower_case_names: bool,
}

/// This backup is the source's first copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DumpOptions {
    pub path: PathBuf,
    /// A value that the dump may have rounded or replaced is taken as it is printed.
    pub accepts_losses: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct SourceOptions {
    pub endpoint: Endpoint,
    pub files: Option<FileOptions>,
    pub filter: Filter,
    /// This text changes when the filter does. [`PatternLists`] reads it.
    pub patterns: String,
    /// This and `stop_at` are moments. Only Postgres can tell whether a moment by the clock is well formed.
    pub start_at: Option<String>,
    pub stop_at: Option<String>,
    pub snapshot: bool,
    pub dump: Option<DumpOptions>,
    pub server_id: Option<u32>,
    /// This is an interval, for Postgres to read.
    pub retention: Option<String>,
    /// This is an interval, for Postgres to read. `None` is `off`.
    pub verify_every: Option<String>,
    pub binlog_filters: BinlogFilters,
    pub on_gap: OnGap,
    pub statements: bool,
}

impl SourceOptions {
    /// Reads the options of server and mapping together. Of two with one name, the later counts.
    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let options = Self::read(OptionValues(pairs))?;
        let Endpoint { host, socket, user, .. } = &options.endpoint;
        if options.is_files() {
            return Ok(options);
        }
        if host.is_empty() && socket.is_none() {
            return Err(bad_option(
                "no MySQL host is given",
                "Neither host nor socket is set.",
                "Give the host in the URL, as in mysql://user:password@host, or set the option host or socket.",
            ));
        }
        if user.is_empty() {
            let hint = "Give the user in the URL, as in mysql://user:password@host, or in the user mapping.";
            return Err(bad_option("no MySQL user is given", "The option user is not set.", hint));
        }
        Ok(options)
    }

    pub fn is_files(&self) -> bool {
        self.files.is_some()
    }

    /// Validates the options of one object, which need not be enough to connect.
    pub fn check(pairs: &[(String, String)], scope: Scope) -> Result<()> {
        if let Some((name, _)) = pairs.iter().find(|(name, _)| Scope::of(name).is_some_and(|home| home != scope)) {
            let message = format!("option \"{name}\" does not belong here");
            return Err(match scope {
                Scope::Server => bad_option(
                    message,
                    "Any role can read the options of a foreign server, so they cannot hold the login.",
                    "Put the option in CREATE USER MAPPING.",
                ),
                Scope::UserMapping => bad_option(
                    message,
                    "A user mapping holds only user and password.",
                    "Put the option in CREATE SERVER.",
                ),
            });
        }
        Self::read(OptionValues(pairs))?;
        Ok(())
    }

    fn read(values: OptionValues<'_>) -> Result<Self> {
        for (name, _) in values.0 {
            Scope::require(name)?;
        }
        let list = |name| values.list(name).join(",");
        Ok(Self {
            filter: read_filter(values)?,
            verify_every: read_verify_every(values)?,
            endpoint: read_endpoint(values, DEFAULT_PORT)?,
            binlog_filters: values.word("binlog_filters", BINLOG_FILTERS_WORDS)?.unwrap_or_default(),
            files: read_files(values)?,
            patterns: PatternLists {
                include: &list("include"),
                exclude: &list("exclude"),
                exclude_columns: &list("exclude_columns"),
            }
            .joined(),
            start_at: read_moment(values, "start_at")?,
            stop_at: read_moment(values, "stop_at")?,
            snapshot: values.word("snapshot", BOOLEANS)?.unwrap_or(true),
            dump: read_dump(values)?,
            server_id: values.value("server_id", "a number from 1 to 4294967295", positive)?,
            retention: values.value("retention", "an interval, such as '30 days'", non_empty)?,
            on_gap: values.word("on_gap", ON_GAP_WORDS)?.unwrap_or_default(),
            statements: values.word("statements", BOOLEANS)?.unwrap_or(false),
        })
    }
}

fn read_filter(values: OptionValues<'_>) -> Result<Filter> {
    let include = values.list("include");
    if values.get("include").is_some() && include.is_empty() {
        let hint = "Name some tables, or write *.* for all of them.";
        return Err(bad_option(
            "option \"include\" is empty",
            "An empty list could mean no tables or all tables.",
            hint,
        ));
    }
    Filter::new(&include, &values.list("exclude"), &values.list("exclude_columns")).map_err(|why| {
        let hint = "Separate patterns with commas, and put backticks around a name that contains a dot or a comma.";
        let is_bad = |name: &&str| Filter::new(&values.list(name), &[], &[]).is_err();
        let option = ["include", "exclude"].into_iter().find(is_bad).unwrap_or("exclude_columns");
        bad_option(
            format!("invalid pattern in option \"{option}\""),
            format!("The pattern cannot be read, because {why}."),
            hint,
        )
    })
}

fn read_verify_every(values: OptionValues<'_>) -> Result<Option<String>> {
    let given = values.value("verify_every", "an interval, such as '7 days', or off", non_empty)?;
    let interval = given.unwrap_or(DEFAULT_VERIFY_EVERY.into());
    Ok(if is_off(&interval) { None } else { Some(interval) })
}

fn read_moment(values: OptionValues<'_>, name: &str) -> Result<Option<String>> {
    values.value(name, "earliest, latest, a time, a binlog position or a GTID set", |text| {
        let needs_history = matches!(Moment::parse(text).ok()?, Moment::Seq(_) | Moment::BeforeSeq(_));
        (!needs_history).then(|| text.to_owned())
    })
}

fn read_path(values: OptionValues<'_>, name: &str) -> Result<Option<PathBuf>> {
    values.value(name, "an absolute path", |text| text.starts_with('/').then(|| PathBuf::from(text)))
}

fn read_dump(values: OptionValues<'_>) -> Result<Option<DumpOptions>> {
    let accepts_losses = values.word("dump_losses", DUMP_LOSSES_WORDS)?.unwrap_or(false);
    Ok(read_path(values, "dump")?.map(|path| DumpOptions { path, accepts_losses }))
}

/// Returns `None` for a source that reads a server.
fn read_files(values: OptionValues<'_>) -> Result<Option<FileOptions>> {
    let path = read_path(values, "path")?;
    let schema_file = read_path(values, "schema_file")?;
    let Some(path) = path else {
        refuse_any_of(values, &["schema_file", "lower_case_table_names"], "binlog files")?;
        return Ok(None);
    };
    refuse_any_of(values, &["host", "socket"], "a MySQL server")?;
    let lower_case_names = values.word("lower_case_table_names", &[BOOLEANS, &[("2", true)]].concat())?;
    Ok(Some(FileOptions { path, schema_file, lower_case_names: lower_case_names.unwrap_or(false) }))
}

/// Refuses options that are for the other `kind` of source.
fn refuse_any_of(values: OptionValues<'_>, names: &[&str], kind: &str) -> Result<()> {
    let Some(name) = names.iter().find(|name| values.get(name).is_some()) else { return Ok(()) };
    let detail = format!("The option is only for a source that reads {kind}.");
    Err(bad_option(format!("option \"{name}\" does not apply to this source"), detail, "Remove the option."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::SslMode;

    fn pairs(text: &str) -> Vec<(String, String)> {
        text.split(' ').filter_map(|pair| pair.split_once('=')).map(|(a, b)| (a.into(), b.into())).collect()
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
