//! The arguments `options` and `rename` of a sink.

use client::options::{boolean, parse_size};
use connector::postgres::names::{LONGEST_NAME, SYSTEM_COLUMNS};
use connector::postgres_sink::HISTORY_COLUMNS;
use engine::delivery::options::{self, SinkMode, SinkOptions};
use engine::delivery::renames::Renames;
use engine::query::consumer::start;
use engine::query::{Located, Source};
use model::change::Seq;
use model::error::{Error, ErrorCode, Result};
use model::moment::Moment;

use super::options::{OptionChanges, json_pairs};
use super::sink_target::connection_options;
use crate::caller::parse_moment;
use crate::ffi::call::Jsonb;
use crate::ffi::datum::parse_duration;
use crate::storage::sink::SinkKind;

pub(super) fn invalid(what: &str, detail: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, format!("invalid {what}"), detail, hint)
}

fn invalid_value(option: &str, wanted: &str) -> Error {
    invalid(&format!("value for option \"{option}\""), format!("It must be {wanted}."), "Correct it, or leave it out.")
}

/// Returns the options that a new sink has unless it is given others.
pub(super) fn defaults() -> SinkOptions {
    SinkOptions { indexes: true, ..SinkOptions::default() }
}

/// This changes the options of a sink that is at the moment `first`, or is to start there.
pub(super) struct OptionReader<'a> {
    pub kind: SinkKind,
    pub source: &'a Source,
    pub first: Seq,
}

impl OptionReader<'_> {
    /// Makes the changes, and returns those that are left for the connection.
    pub fn apply(&self, changes: OptionChanges, options: &mut SinkOptions) -> Result<OptionChanges> {
        let for_connection = connection_options(self.kind);
        let mut rest = OptionChanges::new();
        for (name, value) in changes {
            if for_connection.contains(&name.as_str()) {
                rest.insert(name, value);
            } else if options::NAMES.contains(&name.as_str()) {
                self.set(&name, value.as_deref(), options)?;
            } else {
                let hint = format!("Its options are {}.", [&options::NAMES[..], &for_connection].concat().join(", "));
                let detail = "A sink of this kind does not have it.";
                return Err(Error::new(ErrorCode::BadArgument, format!("unknown option \"{name}\""), detail, hint));
            }
        }
        self.check(options)?;
        Ok(rest)
    }

    /// A value of `None` resets the option.
    fn set(&self, name: &str, value: Option<&str>, options: &mut SinkOptions) -> Result<()> {
        fn read<T>(
            name: &str,
            value: Option<&str>,
            wanted: &str,
            parse: impl Fn(&str) -> Option<T>,
        ) -> Result<Option<T>> {
            value.map(|text| parse(text.trim()).ok_or_else(|| invalid_value(name, wanted))).transpose()
        }
        let default = defaults();
        let switch = || read(name, value, "true or false", boolean);
        match name {
            "stop_at" => options.stop_at = value.map(|moment| self.stop(moment)).transpose()?,
            "snapshot" => options.snapshot = switch()?.unwrap_or(default.snapshot),
            "indexes" => options.indexes = switch()?.unwrap_or(default.indexes),
            "frequency" => {
                let seconds = read(name, value, "an interval, such as '10 seconds'", |text| seconds(text, 0.0))?;
                options.frequency = seconds.unwrap_or(default.frequency);
            }
            "timeout" => {
                let seconds = read(name, value, "an interval of 0.1 seconds or more", |text| seconds(text, 0.1))?;
                options.timeout = seconds.unwrap_or(default.timeout);
            }
            "max_sql_length" => {
                let bytes = read(name, value, "a size of up to 1 GB, such as 65536 or '1 MB'", size)?;
                options.max_sql_length = bytes.unwrap_or(default.max_sql_length);
            }
            "skip_statements" => {
                let statements = options::statements(value.unwrap_or_default());
                options.skip_statements = statements.map_err(|wanted| invalid_value(name, &wanted))?;
            }
            "mode" => options.mode = read(name, value, "mirror or history", mode)?.unwrap_or(default.mode),
            "database_column" => {
                let wanted = "the name of a column, and none that Postgres or history mode uses";
                options.database_column = read(name, value, wanted, column_name)?;
            }
            _ => unreachable!("the caller takes start_at"),
        }
        Ok(())
    }

    /// Returns the moment so that it means the same in any session, at any time.
    fn stop(&self, moment: &str) -> Result<String> {
        let stop = parse_moment(moment)?;
        let found = match stop.moment {
            Moment::Latest => Located::At(start(self.source, &stop)?),
            _ => stop.locate(self.source)?,
        };
        match found {
            Located::At(seq) if seq >= self.first => Ok(seq.to_string()),
            Located::NotReached => Ok(stop.fixed()),
            _ => {
                let detail = format!("It lies before {}, from where the sink goes on.", self.first);
                Err(invalid(
                    "value for option \"stop_at\"",
                    detail,
                    "Set a later stop_at, or add a sink with an earlier start_at.",
                ))
            }
        }
    }

    fn check(&self, options: &SinkOptions) -> Result<()> {
        let is_postgres = matches!(self.kind, SinkKind::Schema | SinkKind::Postgres);
        if !is_postgres && (options.keeps_history() || options.database_column.is_some()) {
            let detail = "History mode and database_column are for a target in Postgres.";
            return Err(invalid("options", detail, "Leave them out, or use 'schema:NAME' or 'postgres://…'."));
        }
        if options.keeps_history() && !options.is_exact() {
            let detail = "History mode keeps every version of every row, so it needs the snapshot and all statements.";
            return Err(invalid("options", detail, "Leave out snapshot and skip_statements."));
        }
        Ok(())
    }

    /// Returns the rules, with the home of those that they replace.
    pub fn renames(&self, rules: Option<Jsonb>, home: Option<String>) -> Result<Renames> {
        let mut renames = Renames::with_home(home);
        for (from, to) in json_pairs(rules, "rename", r#"{"shop": "copy", "shop.orders": "sales"}"#)? {
            if self.kind == SinkKind::Webhook {
                return Err(invalid("rename", "A webhook gives each table its own name.", "Leave it out."));
            }
            let added = renames.add(&from, &to, self.source.history.catalog()?.lower_case_names);
            let hint = "Map a database or a pattern to a database, or db.table to a table.";
            added.map_err(|why| invalid("rename", format!("The trouble is that {why}."), hint))?;
        }
        Ok(renames)
    }
}

fn seconds(text: &str, least: f64) -> Option<f64> {
    parse_duration(text).map(|time| time.as_secs_f64()).filter(|time| (least..1e9).contains(time))
}

fn size(text: &str) -> Option<usize> {
    parse_size(text).filter(|bytes| (1..=1 << 30).contains(bytes))
}

fn mode(text: &str) -> Option<SinkMode> {
    match text.to_lowercase().as_str() {
        "mirror" => Some(SinkMode::Mirror),
        "history" => Some(SinkMode::History),
        _ => None,
    }
}

fn column_name(text: &str) -> Option<String> {
    let is_reserved = SYSTEM_COLUMNS.contains(&text) || HISTORY_COLUMNS.contains(&text);
    (!is_reserved && (1..=LONGEST_NAME).contains(&text.len())).then(|| text.to_owned())
}
