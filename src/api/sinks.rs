//! `add_sink`. The other functions for sinks are in `sql/67-sinks.sql`.

use client::options::{CONNECTION_OPTIONS, boolean, parse_url};
use connector::mysql_sink::check_login;
use engine::delivery::options::{self, SinkOptions};
use engine::query::consumer::start;
use engine::query::{FixedMoment, Located, Source};
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;
use model::pattern::TableRef;
use serde_json::json;

use super::feed::selection_to_store;
use super::options::{check_name, create_server, json_pairs, parse};
use crate::caller::parse_moment;
use crate::fdw::naming::LONGEST_NAME;
use crate::ffi::call::{Jsonb, Reply, export, required};
use crate::ffi::catalog::OptionPairs;
use crate::ffi::datum::{Cell, parse_duration};
use crate::ffi::{catalog, log, process, spi};
use crate::mysql_sink_host;
use crate::storage::sources;

export!(add_sink(name, target, source, tables, rename, options));

fn invalid(what: &str, detail: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, format!("invalid {what}"), detail, hint)
}

/// Returns the start, and the options that are left for the connection.
fn read_options(pairs: OptionPairs, source: &Source, options: &mut SinkOptions) -> Result<(Seq, OptionPairs)> {
    let (mut start_at, mut stop_at, mut rest) = (FixedMoment::latest(), None, Vec::new());
    for (name, value) in pairs {
        let bad = |wanted: &str| {
            invalid(
                &format!("value for option \"{name}\""),
                format!("It must be {wanted}."),
                "Correct it, or leave it out.",
            )
        };
        let seconds = |least: f64| {
            parse_duration(&value).map(|time| time.as_secs_f64()).filter(|time| (least..1e9).contains(time))
        };
        match name.as_str() {
            "start_at" => start_at = parse_moment(&value)?,
            "stop_at" => stop_at = Some(parse_moment(&value)?),
            "snapshot" => options.snapshot = boolean(&value).ok_or_else(|| bad("true or false"))?,
            "frequency" => options.frequency = seconds(0.0).ok_or_else(|| bad("an interval, such as '10 seconds'"))?,
            "timeout" => options.timeout = seconds(0.1).ok_or_else(|| bad("an interval of 0.1 seconds or more"))?,
            "max_sql_length" => {
                let bytes = spi::text("SELECT mysql_cdc._bytes($1)::text", &[Cell::text(&value)]);
                let bytes = bytes.and_then(|bytes| bytes.parse().ok()).filter(|bytes| (1..=1 << 30).contains(bytes));
                options.max_sql_length = bytes.ok_or_else(|| bad("a size of up to 1 GB, such as 65536 or '1 MB'"))?;
            }
            "skip_statements" => {
                options.skip_statements = options::statements(&value).map_err(|wanted| bad(&wanted))?
            }
            _ if CONNECTION_OPTIONS.contains(&name.as_str()) => rest.push((name, value)),
            _ => {
                let (own, more) = (options::NAMES.join(", "), CONNECTION_OPTIONS.join(", "));
                let hint = format!("The options are {own}, {more}.");
                return Err(Error::new(
                    ErrorCode::BadArgument,
                    format!("unknown option \"{name}\""),
                    "No sink has it.",
                    hint,
                ));
            }
        }
    }
    let first = start(source, &start_at)?;
    if let Some(stop) = stop_at {
        let found = if matches!(stop.moment, Moment::Latest) {
            Located::At(start(source, &stop)?)
        } else {
            stop.locate(source)?
        };
        options.stop_at = Some(match found {
            Located::At(seq) if seq >= first => seq.to_string(),
            Located::NotReached => stop.fixed(),
            _ => {
                return Err(invalid(
                    "value for option \"stop_at\"",
                    "It lies before the start.",
                    "Set an earlier start_at.",
                ));
            }
        });
    }
    Ok((first, rest))
}

/// As Postgres reads a name: in lower case, unless it is in double quotes.
fn schema_name(text: &str) -> Result<String> {
    let quoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let name = quoted.map_or_else(|| text.to_ascii_lowercase(), |name| name.replace("\"\"", "\""));
    if name.is_empty() || name.len() > LONGEST_NAME || name == "mysql_cdc" || name.starts_with("pg_") {
        let detail = format!("A schema's name has 1 to {LONGEST_NAME} bytes, and is neither Postgres's nor mysql_cdc.");
        return Err(invalid("target", detail, "Write it as 'schema:live'."));
    }
    Ok(name)
}

fn add_sink(
    name: Option<String>,
    target: Option<String>,
    source: Option<String>,
    tables: Option<Vec<String>>,
    rename: Option<Jsonb>,
    given_options: Option<Jsonb>,
) -> Result<Reply> {
    log::hide_statement();
    let (name, given) = (required(name, "name")?, required(target, "target")?);
    check_name(&name, "sink", "Give the name first, then the target.")?;
    let (source, mut options) = (sources::named(source.as_deref())?, SinkOptions::default());
    let (scheme, rest) = given.trim().split_once(':').unwrap_or((given.trim(), ""));
    let scheme = scheme.trim().to_lowercase();
    let mut pairs = match scheme.as_str() {
        "mysql" | "mariadb" => parse_url(&given)?,
        "schema" => Vec::new(),
        "log" if rest.is_empty() => Vec::new(),
        _ => {
            return Err(invalid(
                "target",
                "It is none of the three kinds.",
                "Write 'schema:NAME', 'mysql://…' or 'log'.",
            ));
        }
    };
    // To a source, the database of a URL means a pattern.
    let home = pairs.extract_if(.., |(name, _)| name == "include").last();
    let home = home.and_then(|(_, pattern)| TableRef::parse(pattern.strip_suffix(".*")?).ok());
    options.rename.home =
        if scheme == "schema" { Some(schema_name(rest.trim())?) } else { home.map(|home| home.table) };
    pairs.extend(
        json_pairs(given_options, "options", r#"{"frequency": "1 min"}"#)?
            .into_iter()
            .map(|(name, value)| (name.trim().to_lowercase(), value)),
    );
    let (start, connection) = read_options(pairs, &source, &mut options)?;
    let tables = selection_to_store(&source, tables)?;
    for (from, to) in json_pairs(rename, "rename", r#"{"shop": "copy", "shop.orders": "sales"}"#)? {
        let added = options.rename.add(&from, &to, source.history.catalog()?.lower_case_names);
        added.map_err(|why| {
            invalid("rename", format!("The trouble is that {why}."), "Map db to db, or db.table to a table.")
        })?;
    }

    let shown = match (scheme.as_str(), &options.rename.home, connection.first()) {
        ("schema" | "log", _, Some((option, _))) => {
            return Err(invalid(&format!("option \"{option}\""), "It is for a target in MySQL.", "Leave it out."));
        }
        ("schema", Some(schema), _) => format!("schema:{schema}"),
        ("log", ..) => "log".to_owned(),
        _ => "mysql".to_owned(),
    };
    let facts = json!({
        "name": name, "source_id": source.id.0, "target": shown, "tables": tables, "options": options, "start": start,
    });
    let owner = Cell::BigInt(process::current_role().into());
    let sql = "SELECT mysql_cdc._register_sink($1::jsonb, $2::oid)";
    process::as_superuser(|| spi::query(sql, &[Cell::text(facts.to_string()), owner]));
    if shown == "mysql" {
        if catalog::server_exists(&name) {
            let detail = "A sink keeps its target's address in a foreign server of its own name.";
            return Err(Error::new(
                ErrorCode::Duplicate,
                format!("server \"{name}\" already exists"),
                detail,
                "Choose another name.",
            ));
        }
        check_login(&parse(&connection)?.endpoint, options.timeout, mysql_sink_host::new(|| ()))?;
        create_server(&name, "mysql_cdc_sink", connection);
    } else if let Some(schema) = options.rename.home {
        spi::query("SELECT mysql_cdc._prepare_schema($1)", &[Cell::text(schema)]);
    }
    Ok(Reply::VOID)
}
