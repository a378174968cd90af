//! `add_source` and `start`, which check a MySQL server and make a source of it.

use client::stream::Start;
use connector::admit;
use engine::query::FixedMoment;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;
use model::progress::Progress;

use super::options::{ForeignServer, OptionChanges, check_name, create_server, parse, store_changes, url_and_options};
use crate::blocking;
use crate::caller::parse_moment;
use crate::fault::{Reportable, stored};
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog::{self, OptionPairs};
use crate::ffi::datum::Cell;
use crate::ffi::{process, spi};
use crate::storage::sources;

export!(add_source(name, url, include, exclude, start_at, stop_at, snapshot, options), start(source));

/// Creates a foreign server and its user mapping, and starts capture when the caller commits.
#[expect(clippy::too_many_arguments, reason = "they are those of the SQL function")]
fn add_source(
    name: Option<String>,
    url: Option<String>,
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
    start_at: Option<String>,
    stop_at: Option<String>,
    snapshot: Option<bool>,
    options: Option<Jsonb>,
) -> Result<Reply> {
    // This hides the statement, so it comes before any other check.
    let mut pairs = url_and_options(url, options)?;
    let name = required(name, "name")?;
    check_name(&name, "source", "Give the name first, then the URL.")?;
    if catalog::server_exists(&name) || source_exists(&name) {
        return Err(Error::new(
            ErrorCode::Duplicate,
            format!("source \"{name}\" already exists"),
            "A source or foreign server has that name.",
            "Choose another name, or remove it and its history with mysql_cdc.drop_source().",
        ));
    }

    let mut set = |option: &str, value: Option<String>| {
        if let Some(value) = value {
            pairs.push((option.to_owned(), value));
        }
    };
    set("include", include.map(|patterns| patterns.join(",")));
    set("exclude", exclude.map(|patterns| patterns.join(",")).filter(|list| !list.is_empty()));
    // `latest` is the argument's default, and is left out because files are to start at their beginning.
    set("start_at", start_at.filter(|moment| Moment::parse(moment) != Ok(Moment::Latest)));
    set("stop_at", stop_at);
    set("snapshot", (snapshot == Some(false)).then(|| "false".to_owned()));

    let admitted = AdmittedSource::admit(&pairs)?;
    if let Some(stop_at) = &admitted.stop_at {
        pairs.push(("stop_at".to_owned(), stop_at.clone()));
    }
    create_server(&name, "mysql_cdc", pairs);
    admitted.register(&name);
    Ok(Reply::VOID)
}

/// Starts capture of a server that was made with `CREATE SERVER`, or resumes it if it is a source already.
fn start(source: Option<String>) -> Result<Reply> {
    let name = choose_server(source)?;
    let Some(server) = ForeignServer::named(&name).filter(|server| server.is_callers) else {
        return Err(Error::new(
            ErrorCode::Forbidden,
            format!("must be owner of server \"{name}\""),
            "Capture logs in with the user mapping of the foreign server's owner, so only that role can \
                start it.",
            "",
        ));
    };
    if source_exists(&name) {
        spi::query("SELECT mysql_cdc.resume($1)", &[Cell::text(name)]);
        return Ok(Reply::VOID);
    }
    let pairs = catalog::split(&server.options);
    let admitted = AdmittedSource::admit(&pairs)?;
    if let Some(stop_at) = &admitted.stop_at {
        let changes = OptionChanges::from([("stop_at".to_owned(), Some(stop_at.clone()))]);
        process::as_superuser(|| store_changes(&name, &server.owner, changes, pairs));
    }
    admitted.register(&name);
    Ok(Reply::VOID)
}

fn source_exists(name: &str) -> bool {
    sources::all().iter().any(|source| source.name() == name)
}

/// Returns the name of the foreign server that the caller named, or else of the only one.
fn choose_server(name: Option<String>) -> Result<String> {
    let json = spi::query("SELECT coalesce(json_agg(name ORDER BY name), '[]') FROM mysql_cdc._servers", &[]);
    let servers: Vec<String> = stored(&json.unwrap_or_default());
    let not_found = |message: &str| {
        Error::new(
            ErrorCode::NoObject,
            message,
            "mysql_cdc.start() needs a foreign server of the foreign data wrapper mysql_cdc.",
            "Use CREATE SERVER, or mysql_cdc.add_source().",
        )
    };
    match (name, servers.as_slice()) {
        (Some(name), _) if servers.contains(&name) => Ok(name),
        (Some(name), _) => Err(not_found(&format!("server \"{name}\" does not exist"))),
        (None, []) => Err(not_found("there is no server to start")),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(Error::new(
            ErrorCode::BadArgument,
            "there are several servers",
            format!("The foreign servers are {}.", servers.join(", ")),
            "Pass the name of one to mysql_cdc.start().",
        )),
    }
}

/// A server that has passed the preflight, and is not a source yet.
struct AdmittedSource {
    admission: admit::Admission,
    /// The option `stop_at`, written so that it means the same in any session and at any time.
    stop_at: Option<String>,
}

impl AdmittedSource {
    /// Checks the options and the server that they name, and finds where in its binlog capture starts and stops.
    fn admit(pairs: &OptionPairs) -> Result<Self> {
        if !catalog::is_utf8() {
            return Err(Error::new(
                ErrorCode::BadArgument,
                "the Postgres database is not UTF-8",
                "No other encoding holds all of MySQL's text.",
                "Use a database made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0.",
            ));
        }
        let options = parse(pairs)?;
        let start = match &options.start_at {
            Some(moment) => place_in_log(&parse_moment(moment)?),
            None if options.is_files() => Start::Earliest,
            None => Start::Latest,
        };
        let stop = options.stop_at.as_deref().map(parse_moment).transpose()?;
        let end = stop.as_ref().map(place_in_log);
        let folder = process::temporary_folder();
        let admission = blocking::run(move |cancel| admit::admit(&options, &start, end.as_ref(), folder, cancel))?;
        for warning in &admission.warnings {
            warning.clone().warn();
        }
        let stop_at = stop.map(|stop| match &admission.stop {
            Some(resolved) => resolved.to_string(),
            None => stop.fixed(),
        });
        Ok(Self { admission, stop_at })
    }

    /// Stores the source. Its worker starts when the caller commits.
    fn register(self, name: &str) {
        let admit::Admission { resume_point, time, seed, dump, .. } = self.admission;
        let progress = Progress { dump, ..Progress::starting_at(resume_point, time) };
        let progress = serde_json::to_string(&progress).unwrap_or_default();
        let seed = serde_json::to_string(&seed).unwrap_or_default();
        let arguments = [Cell::text(name), Cell::text(progress), Cell::text(seed)];
        process::as_superuser(|| spi::query("SELECT mysql_cdc._register($1, $2::jsonb, $3)", &arguments));
    }
}

/// Translates a moment into the terms in which a binlog is searched.
fn place_in_log(moment: &FixedMoment) -> Start {
    if let Some(time) = moment.time {
        return Start::Time(time);
    }
    match &moment.moment {
        Moment::Earliest => Start::Earliest,
        Moment::Position(position) => Start::Position(position.clone()),
        Moment::Gtids(gtids) => Start::After(gtids.clone()),
        Moment::BeforeGtids(gtids) => Start::Before(gtids.clone()),
        _ => Start::Latest,
    }
}
