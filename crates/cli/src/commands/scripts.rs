//! `undo` and `dump`, which print scripts for MySQL's client.

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::context::CommandContext;
use super::read::warn_of_cut_burst;
use crate::arguments::{DumpCommandOptions, UndoOptions};
use crate::failure::Outcome;
use crate::output::{StandardOutput, note};

const UNDO_BURST: &str = "
    SELECT mysql_cdc.undo_changes(ARRAY(SELECT seq FROM mysql_cdc.burst_changes($burst::bigint, $source)),
                                  source => $source, on_conflict => lower($on_conflict), triggers => lower($triggers))";
const UNDO_TRANSACTION: &str = "
    SELECT mysql_cdc.undo_transaction($txn, $table[],
                                      source => $source, on_conflict => lower($on_conflict), triggers => lower($triggers))";
const UNDO_RANGE: &str = "
    SELECT mysql_cdc.undo_sql($since, $until, $table[],
                              source => $source, on_conflict => lower($on_conflict), triggers => lower($triggers))";
const DUMP: &str = "SELECT mysql_cdc.dump_sql($at, $table[], $source, $database)";

pub async fn undo(context: &CommandContext, options: UndoOptions) -> Outcome {
    let query = match (&options.burst, &options.txn) {
        (Some(_), _) => UNDO_BURST,
        (None, Some(_)) => UNDO_TRANSACTION,
        (None, None) => UNDO_RANGE,
    };
    let parameters = context
        .parameters()
        .with_each("burst", options.burst)
        .with_each("txn", options.txn)
        .with_each("since", options.since)
        .with("until", options.until)
        .with_each("table", options.only.tables)
        .with("on_conflict", options.on_conflict)
        .with("triggers", options.triggers);

    let session = context.connect_to_read().await?;
    let mut statements = session.texts(query, &parameters).await?;
    let Some(first) = statements.try_next().await? else { return Ok(()) };
    let summary = opening_comment(&first);
    print_script(stream::iter([Ok(first)]).chain(statements).boxed()).await?;
    note(summary);
    warn_of_cut_burst(&session, &parameters).await?;
    note("\nNothing has been changed. Read the script, and then run it:  mysql --binary-mode < undo.sql");
    Ok(())
}

pub async fn dump(context: &CommandContext, options: DumpCommandOptions) -> Outcome {
    let parameters = context.parameters().with("at", options.at).with_each("table", options.only.tables);
    let session = context.connect_to_read().await?;
    print_script(session.texts(DUMP, &parameters.with_each("database", options.database)).await?).await
}

async fn print_script(mut statements: BoxStream<'_, Outcome<String>>) -> Outcome {
    let mut output = StandardOutput::open();
    while let Some(statement) = statements.try_next().await? {
        output.line(&statement)?;
    }
    output.flush()
}

/// An undo script opens with a comment that says what it will do.
fn opening_comment(first_statement: &str) -> String {
    let comment = first_statement.strip_prefix("/*").and_then(|rest| rest.split_once("*/"));
    let lines = comment.map_or("", |(text, _)| text).lines();
    lines.map(str::trim).collect::<Vec<_>>().join("\n")
}
