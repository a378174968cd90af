//! Checking a MySQL server, and making a source of it.

use client::options::{SourceOptions, parse_url};
use client::queries::Client;
use client::stream::Start;
use connector::admit;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;
use model::progress::Progress;

use super::options::{check_name, create_server, json_pairs, parse};
use crate::errand as blocking;
use crate::fault::{Reportable, stored};
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog::{self, Pairs};
use crate::ffi::datum::Cell;
use crate::ffi::{log, process, spi};
use crate::read::moment::FixedMoment;
use crate::storage::meta::Source;

export!(
    preflight(url, options),
    discover(url, options),
    add_source(name, url, include, exclude, start_at, stop_at, snapshot, options),
    start(source)
);

/// The options of a URL, then those of an argument `options`. Of two with one name, the later counts.
fn given_options(url: Option<String>, options: Option<Jsonb>) -> Result<Pairs> {
    log::hide_statement();
    let mut pairs = parse_url(&required(url, "url")?)?;
    let given = json_pairs(options, "options", r#"{"sslmode": "required"}"#)?;
    pairs.extend(given.into_iter().map(|(name, value)| (name.trim().to_lowercase(), value)));
    Ok(pairs)
}

fn require_server(options: &SourceOptions) -> Result<()> {
    let hint = "Use mysql_cdc.binlog_events() to look into a file.";
    (!options.is_files()).then_some(()).ok_or_else(|| {
        Error::new(ErrorCode::BadArgument, "the URL names files", "Only a server can be asked this.", hint)
    })
}

fn preflight(url: Option<String>, options: Option<Jsonb>) -> Result<Reply> {
    let options = parse(&given_options(url, options)?)?;
    require_server(&options)?;
    let checks = blocking::run(move |cancel| {
        Ok(client::queries::preflight(&options.endpoint, &options.filter, options.binlog_filters, cancel))
    })?;
    Ok(Reply::rows(checks.into_iter().map(|check| {
        let hint = Cell::optional(Some(check.hint).filter(|hint| !hint.is_empty()), Cell::text);
        vec![Cell::text(check.item), Cell::Bool(check.ok), Cell::text(check.found), Cell::text(check.wanted), hint]
    })))
}

fn discover(url: Option<String>, options: Option<Jsonb>) -> Result<Reply> {
    let options = parse(&given_options(url, options)?)?;
    require_server(&options)?;
    let tables = blocking::run(move |cancel| Client::connect(&options.endpoint, cancel)?.discover(&options.filter))?;
    Ok(Reply::rows(tables.into_iter().map(|table| {
        vec![
            Cell::text(table.name.to_string()),
            Cell::Bool(table.has_key),
            Cell::BigInt(table.rows),
            Cell::BigInt(table.bytes),
        ]
    })))
}

#[allow(clippy::too_many_arguments)]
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
    let mut pairs = given_options(url, options)?;
    let name = required(name, "name")?;
    check_name(&name, "source", "Give the name first, then the URL.")?;
    if catalog::server_exists(&name) || Source::all().iter().any(|source| source.name == name) {
        let hint = "Choose another name, or remove it and its history with mysql_cdc.drop_source().";
        return Err(Error::new(
            ErrorCode::Duplicate,
            format!("source \"{name}\" already exists"),
            "A source or foreign server has that name.",
            hint,
        ));
    }
    let list = |list: Option<Vec<String>>| list.map(|patterns| patterns.join(","));
    // That is the default, and for files it means their beginning.
    let start_at = start_at.filter(|moment| Moment::parse(moment) != Ok(Moment::Latest));
    let snapshot = (snapshot == Some(false)).then(|| "false".to_owned());
    let arguments = [
        ("include", list(include)),
        ("exclude", list(exclude).filter(|list| !list.is_empty())),
        ("start_at", start_at),
        ("stop_at", stop_at),
        ("snapshot", snapshot),
    ];
    pairs.extend(arguments.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));

    let admitted = Admitted::new(&pairs)?;
    pairs.extend(admitted.stop_at.clone().map(|stop_at| ("stop_at".to_owned(), stop_at)));
    create_server(&name, "mysql_cdc", pairs);
    admitted.register(&name);
    Ok(Reply::VOID)
}

fn start(source: Option<String>) -> Result<Reply> {
    let servers: Vec<String> = stored(
        &spi::query("SELECT coalesce(json_agg(name ORDER BY name), '[]') FROM mysql_cdc._servers", &[])
            .unwrap_or_default(),
    );
    let name = match (source, servers.as_slice()) {
        (Some(name), _) if servers.contains(&name) => name,
        (None, [only]) => only.clone(),
        (None, [_, ..]) => {
            return Err(Error::new(
                ErrorCode::BadArgument,
                "there are several servers",
                format!("They are {}.", servers.join(", ")),
                "Name one.",
            ));
        }
        (name, _) => {
            let message = name.map_or_else(
                || "there is no server to start".into(),
                |name| format!("server \"{name}\" does not exist"),
            );
            return Err(Error::new(
                ErrorCode::NoObject,
                message,
                "It must belong to the wrapper mysql_cdc.",
                "Use CREATE SERVER, or mysql_cdc.add_source().",
            ));
        }
    };
    let forbidden = || {
        Error::new(
            ErrorCode::Forbidden,
            format!("must be owner of server \"{name}\""),
            "Capture logs in with the owner's user mapping.",
            "",
        )
    };
    let pairs = catalog::server_options(&name).ok_or_else(forbidden)?;
    if Source::all().iter().any(|source| source.name == name) {
        spi::query("SELECT mysql_cdc.resume($1)", &[Cell::text(name)]);
        return Ok(Reply::VOID);
    }
    let admitted = Admitted::new(&pairs)?;
    if let Some(stop_at) = &admitted.stop_at {
        spi::query("SELECT mysql_cdc._fix_stop($1, $2)", &[Cell::text(&name), Cell::text(stop_at)]);
    }
    admitted.register(&name);
    Ok(Reply::VOID)
}

/// A server that has passed the preflight.
struct Admitted {
    admission: admit::Admission,
    /// Written so that it means the same in any session, at any time.
    stop_at: Option<String>,
}

fn place_in_log(target: &FixedMoment) -> Start {
    match (&target.moment, target.time) {
        (_, Some(time)) => Start::Time(time),
        (Moment::Earliest, _) => Start::Earliest,
        (Moment::Position(position), _) => Start::Position(position.clone()),
        (Moment::Gtids(gtids), _) => Start::After(gtids.clone()),
        (Moment::BeforeGtids(gtids), _) => Start::Before(gtids.clone()),
        _ => Start::Latest,
    }
}

impl Admitted {
    fn new(pairs: &Pairs) -> Result<Self> {
        if !catalog::is_utf8() {
            let hint = "Use a database made with CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0.";
            return Err(Error::new(
                ErrorCode::BadArgument,
                "the Postgres database is not UTF-8",
                "No other encoding holds all of MySQL's text.",
                hint,
            ));
        }
        let options = parse(pairs)?;
        let [start, stop] =
            [&options.start_at, &options.stop_at].map(|option| option.as_deref().map(FixedMoment::parse).transpose());
        let (start, stop) = (
            start?.as_ref().map_or(if options.is_files() { Start::Earliest } else { Start::Latest }, place_in_log),
            stop?,
        );
        let (folder, end) = (process::temporary_folder(), stop.as_ref().map(place_in_log));
        let admission = blocking::run(move |cancel| admit::admit(&options, &start, end.as_ref(), folder, cancel))?;
        for warning in &admission.warnings {
            warning.clone().warn();
        }
        let stop_at = stop.map(|stop| admission.stop.as_ref().map_or_else(|| stop.fixed(), ToString::to_string));
        Ok(Self { admission, stop_at })
    }

    fn register(self, name: &str) {
        let admit::Admission { resume_point, time, seed, .. } = self.admission;
        let progress = serde_json::to_string(&Progress::starting_at(resume_point, time)).unwrap_or_default();
        let seed = serde_json::to_string(&seed).unwrap_or_default();
        let arguments = [Cell::text(name), Cell::text(progress), Cell::text(seed)];
        process::as_superuser(|| spi::query("SELECT mysql_cdc._register($1, $2::jsonb, $3)", &arguments));
    }
}
