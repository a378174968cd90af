//! `activity`, `changes` and `show`.

use std::time::Duration;

use serde::de::IgnoredAny;

use super::context::CommandContext;
use crate::arguments::{ActivityOptions, ChangesOptions, RowFormat, ShowOptions};
use crate::console::cut_bursts;
use crate::database::{PostgresSession, QueryParameters, queries};
use crate::failure::{CommandError, Outcome};
use crate::output::{RowPrinter, note, warn};

const BURSTS_IN_A_TABLE: u32 = 20;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

const BURST_CHANGES: &str = "SELECT * FROM mysql_cdc.burst_changes($burst::bigint, $source)";
const ONE_ROW: &str = "SELECT mysql_cdc.row_as_of($table, $key, $at, $source)::text";

/// A table for people shows these columns, where JSON and CSV have all.
const BRIEF_BURST: &str = r"
    first_seq, date_trunc('second', first_at)::text AS first_at, table_name, coalesce(ddl_kind, op) AS op, rows,
    coalesce(round(share * 100) || '%', '') AS share, coalesce(account, 'connection ' || connection_id, '') AS who,
    coalesce(left(regexp_replace(statement, '\s+', ' ', 'g'), 100), array_to_string(changed, ', '), '') AS what";
const BRIEF_CHANGE: &str = "
    seq, date_trunc('second', committed_at)::text AS committed_at, table_name, coalesce(ddl_kind, op) AS op,
    coalesce(key::text, '') AS key,
    coalesce((SELECT string_agg(format('%s: %s → %s', name, before -> name, after -> name), ', ') FROM unnest(changed) name),
             after::text, before::text, statement, '') AS what";

fn in_format(format: RowFormat, brief_columns: &str, query: &str) -> String {
    if format == RowFormat::Table { format!("SELECT {brief_columns} FROM ({query}) whole") } else { query.to_owned() }
}

pub async fn activity(context: &CommandContext, options: ActivityOptions) -> Outcome {
    let format = options.output.format;
    let limit = options.limit.or((format == RowFormat::Table).then_some(BURSTS_IN_A_TABLE));
    let parameters = context.parameters().with_each("since", options.since).with("until", options.until);
    let parameters = parameters.with_each("table", options.only.tables).with_each("limit", limit);
    let query = in_format(format, BRIEF_BURST, queries::ACTIVITY);

    let session = context.connect_to_read().await?;
    let mut printer = RowPrinter::new(format, session.column_names(&query).await?)?;
    printer.print_all(session.rows(&query, &parameters).await?).await?;
    if format != RowFormat::Table {
        return Ok(());
    }
    if printer.printed == 0 {
        note("No client changed a captured table in that range.");
        return Ok(());
    }
    if limit.is_some_and(|limit| printer.printed == u64::from(limit)) {
        note("\nThese are the most suspect. --limit shows more.");
    }
    note(format!("\nSee a burst's rows:  {}", context.suggestion("changes --burst FIRST_SEQ")));
    note(format!("Take it back:        {} > undo.sql", context.suggestion("undo --burst FIRST_SEQ")));
    Ok(())
}

/// `activity` cuts a burst at the start of its range, so the parameter `burst` may name only the rest of one.
pub(super) async fn warn_of_cut_burst(session: &PostgresSession, parameters: &QueryParameters) -> Outcome {
    let Some(burst) = parameters.get("burst") else { return Ok(()) };
    let parameters = parameters.with("source", session.source_name(parameters).await?);
    if !session.fetch::<IgnoredAny>(&cut_bursts(), &parameters).await?.is_empty() {
        let warning =
            CommandError::new(format!("the burst began before seq {burst}, and its earlier changes are left out"));
        warn(warning.hint("To find its first seq, run mysql-cdc activity with an earlier --since."));
    }
    Ok(())
}

pub async fn changes(context: &CommandContext, options: ChangesOptions) -> Outcome {
    let format = options.output.format;
    let parameters = context.parameters().with_each("table", options.only.tables).with_each("burst", options.burst);
    let query = in_format(format, BRIEF_CHANGE, if options.burst.is_some() { BURST_CHANGES } else { queries::CHANGES });

    let session = context.connect_to_read().await?;
    warn_of_cut_burst(&session, &parameters).await?;
    let mut printer = RowPrinter::new(format, session.column_names(&query).await?)?;
    if !options.follow {
        let range =
            parameters.with("since", options.since.as_deref().unwrap_or("earliest")).with("until", options.until);
        return printer.print_all(session.rows(&query, &range).await?).await;
    }
    let mut since = session.fixed_start(options.since.as_deref().unwrap_or("latest"), &parameters).await?;
    loop {
        let until = session.seq_of("latest", &parameters).await?;
        if until != since {
            let range = parameters.with("since", &since).with("until", &until);
            printer.print_all(session.rows(&query, &range).await?).await?;
            since = until;
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    }
}

pub async fn show(context: &CommandContext, options: ShowOptions) -> Outcome {
    let parameters = context.parameters().with("table", &options.table).with("at", &options.at);
    let parameters = parameters.with_each("key", &options.key);
    let query = if options.key.is_some() { ONE_ROW } else { queries::TABLE_ROWS };

    let session = context.connect_to_read().await?;
    session.freeze().await?;
    let columns = session.table_columns(&parameters).await?.into_iter().map(|column| column.column_name);
    let rows = session.texts(query, &parameters).await?;
    let mut printer = RowPrinter::new(options.output.format, columns.collect())?;
    printer.print_all(rows).await?;
    if printer.printed == 0 {
        let which = options.key.map_or_else(|| "no rows".to_owned(), |key| format!("no row with the key {key}"));
        note(format!("{} had {which} at {}.", options.table, options.at));
    }
    Ok(())
}
