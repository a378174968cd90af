//! Reads `PARTITION BY`, and the items of `ALTER TABLE` that change the list of partitions.

use model::details::{Partition, Partitioning};

use super::cursor::TokenCursor;
use super::spelling::spelled;
use crate::syntax::{DetailChange, PartitionChange};

/// A table has at most so many partitions.
const MAX_PARTITIONS: usize = 8_192;

const NOT_UNDERSTOOD: DetailChange = DetailChange::Doubt("a change of its partitions was not understood");

/// Reads what follows `PARTITION BY`.
pub fn partition_by(mut cursor: TokenCursor) -> DetailChange {
    let change = partitioning(&mut cursor).map(|partitioning| PartitionChange::Replace(Some(partitioning)));
    change.map_or(NOT_UNDERSTOOD, DetailChange::Partitions)
}

/// Reads the item of an `ALTER TABLE` that is next, if it changes the list of partitions.
pub fn partition_item(mut cursor: TokenCursor) -> Option<DetailChange> {
    let verb = cursor.eat_any(&[
        "REMOVE PARTITIONING",
        "ADD PARTITION",
        "COALESCE PARTITION",
        "DROP PARTITION",
        "REORGANIZE PARTITION",
        "CONVERT PARTITION",
        "CONVERT TABLE",
    ])?;
    cursor.eat_any(&["IF NOT EXISTS", "IF EXISTS"]);
    cursor.eat_any(&["NO_WRITE_TO_BINLOG", "LOCAL"]);
    Some(partition_change(&mut cursor, verb).map_or(NOT_UNDERSTOOD, DetailChange::Partitions))
}

fn partition_change(cursor: &mut TokenCursor, verb: &str) -> Option<PartitionChange> {
    let names = |cursor: &mut TokenCursor| cursor.list(MAX_PARTITIONS, TokenCursor::name);
    Some(match verb {
        "REMOVE PARTITIONING" => PartitionChange::Replace(None),
        "ADD PARTITION" if cursor.eat("PARTITIONS") => PartitionChange::Grow(count(cursor)?),
        "ADD PARTITION" => PartitionChange::Add(partition_list(cursor)?),
        "COALESCE PARTITION" => PartitionChange::Shrink(count(cursor)?),
        "CONVERT TABLE" => {
            cursor.skip_past("TO")?;
            PartitionChange::Add(vec![partition(cursor)?])
        }
        "REORGANIZE PARTITION" => {
            let old = names(cursor)?;
            cursor.expect("INTO")?;
            PartitionChange::Reorganize { old, new: partition_list(cursor)? }
        }
        _ => PartitionChange::Reorganize { old: names(cursor)?, new: Vec::new() },
    })
}

fn partitioning(cursor: &mut TokenCursor) -> Option<Partitioning> {
    let mut partitioning = Partitioning { method: spelled(cursor, skip_method)?, ..Partitioning::default() };
    if cursor.eat("PARTITIONS") {
        partitioning.count = Some(count(cursor)?);
    }
    if cursor.is_any(&["SUBPARTITION BY"]) {
        partitioning.subpartitioning = Some(spelled(cursor, |cursor| {
            skip_method(cursor)?;
            if cursor.eat("SUBPARTITIONS") { cursor.skip() } else { Some(()) }
        })?);
    }
    if cursor.is_symbol(b'(') {
        partitioning.partitions = partition_list(cursor)?;
        partitioning.count = None;
    }
    cursor.eat("START TRANSACTION");
    cursor.at_end().then_some(partitioning)
}

/// A method ends with its expression or its columns, in parentheses. Only MariaDB's `SYSTEM_TIME` has none.
fn skip_method(cursor: &mut TokenCursor) -> Option<()> {
    let has_expression = !cursor.is_any(&["SYSTEM_TIME"]);
    while !(cursor.at_end() || cursor.is_symbol(b'(') || cursor.is_any(&["PARTITIONS", "SUBPARTITION"])) {
        cursor.skip()?;
    }
    if has_expression { cursor.skip_parentheses() } else { Some(()) }
}

fn count(cursor: &mut TokenCursor) -> Option<u32> {
    cursor.integer().filter(|count| *count as usize <= MAX_PARTITIONS)
}

fn partition_list(cursor: &mut TokenCursor) -> Option<Vec<Partition>> {
    cursor.enclosed(MAX_PARTITIONS, partition)
}

fn partition(cursor: &mut TokenCursor) -> Option<Partition> {
    cursor.eat("PARTITION");
    let name = cursor.name()?;
    let mut words = partition_options(cursor)?;
    if starts_subpartitions(*cursor) {
        let subpartition = |cursor: &mut TokenCursor| Some(partition_options(cursor)?.join(" "));
        words.push(format!("({})", cursor.enclosed(MAX_PARTITIONS, subpartition)?.join(", ")));
    }
    Some(Partition { name, definition: words.join(" ") })
}

/// Spells the bounds and options of a partition or subpartition. The engine is left out, since it is the table's.
fn partition_options(cursor: &mut TokenCursor) -> Option<Vec<String>> {
    let mut words = Vec::new();
    while !(cursor.at_item_end() || starts_subpartitions(*cursor) || cursor.is_any(&["WITH", "WITHOUT"])) {
        if cursor.eat_any(&["STORAGE ENGINE", "ENGINE"]).is_some() {
            cursor.skip_value()?;
        } else {
            words.push(spelled(cursor, TokenCursor::skip)?);
        }
    }
    Some(words)
}

fn starts_subpartitions(mut cursor: TokenCursor) -> bool {
    cursor.eat_symbol(b'(') && cursor.is_any(&["SUBPARTITION"])
}
