//! The queries that the pages can ask for by name. `console/api.js` has the type of each one's rows.
//!
//! A query should cost no more than what it returns. So the view `changes` is always given a range of seqs or a limit,
//! and a function that can stream is called in the select list, where a limit stops it.

use crate::database::queries;

/// A page of a list shows this many characters of a value or of a statement.
const LISTED_LENGTH: u32 = 4_000;
/// The view of one row shows this many.
const SINGLE_LENGTH: u32 = 200_000;

const PAGE: &str = "OFFSET $offset::bigint LIMIT $limit::bigint";

const CHANGES: &str = "mysql_cdc.changes WHERE source = $source";

/// The parameter `key` is a JSON object, or the value of a key of one column.
const KEY: &str = r#"CASE WHEN $key ~ '^\s*\{\s*"' THEN $key::jsonb ELSE to_jsonb($key) END"#;

const ZONES: &str = "
    SELECT name FROM pg_timezone_names
    WHERE name ~ '^(Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific)/' ORDER BY name";

const METRICS: &str = "SELECT name, value FROM mysql_cdc.metrics WHERE source = $source";

const TABLE_NAMES: &str = "
    SELECT table_name FROM mysql_cdc.tables WHERE source = $source
    UNION SELECT table_name FROM mysql_cdc.coverage WHERE source = $source ORDER BY table_name";

/// A cell is `[bucket, op, changes]`, where bucket 0 begins at `origin` and each lasts `step`.
const COUNTS: &str = "
    SELECT table_name,
           json_agg(json_build_array(round(extract(epoch FROM starts_at - $origin::timestamptz)
                                           / extract(epoch FROM $step::interval)), op, changes)) AS cells
    FROM mysql_cdc.change_counts($step::interval, ($first::bigint - 1)::text, $last, $table[], $source, $origin::timestamptz)
    GROUP BY table_name";

const BURSTS: &str = "
    SELECT * FROM mysql_cdc.activity('before ' || $first, $last, $table[], $source) LIMIT $limit::bigint";

const BURST: &str = "
    SELECT * FROM mysql_cdc.activity('before ' || $first, $first, source => $source) WHERE first_seq = $first::bigint";

/// Tables that need attention come first. One that was dropped has ranges, and no state.
fn tables() -> String {
    format!(
        "WITH ranges AS (
             SELECT table_name, json_agg(c ORDER BY first_seq) AS ranges FROM mysql_cdc.coverage c
             WHERE source = $source GROUP BY table_name)
         SELECT table_name, coalesce(t.state, 'dropped') AS state, t.copied_percent, t.time_left, t.changes,
                t.last_change_at, t.error, coalesce(s.ranges, '[]') AS ranges, count(*) OVER () AS total
         FROM (SELECT * FROM mysql_cdc.tables WHERE source = $source) t FULL JOIN ranges s USING (table_name)
         WHERE $filter IS NULL OR strpos(lower(table_name), lower($filter)) > 0
         ORDER BY coalesce(t.state IN ('ready', 'changes_only'), true), t.last_change_at DESC NULLS LAST, table_name
         {PAGE}"
    )
}

/// Returns an expression for a column of the first change that meets a condition.
fn first_change(column: &str, condition: &str) -> String {
    format!("(SELECT {column} FROM {CHANGES} AND {condition} ORDER BY seq LIMIT 1)")
}

fn last_change(column: &str, condition: &str) -> String {
    format!("(SELECT {column} FROM {CHANGES} AND {condition} ORDER BY seq DESC LIMIT 1)")
}

/// Returns an expression for the seq of a moment.
fn seq_of(moment: &str) -> String {
    format!("(SELECT mysql_cdc.wait_for({moment}, $source, timeout => '5 s'))")
}

fn extent() -> String {
    let first_at = first_change("committed_at", "true");
    let last_at = last_change("committed_at", "true");
    format!("SELECT {first_at} AS first_at, {last_at} AS last_at")
}

/// Turns the moments `since` and `until` into the ends of a time axis, which includes the first and not the second.
/// A date with a time is taken as it is, even outside the history. Another moment gives the nearest change within.
fn times() -> String {
    let is_timestamp = r"~ '^\s*\d{4}-\d\d-\d\d[ T]\d\d?:\d\d'";
    let first_at = first_change("committed_at", &format!("seq > {}", seq_of("$since")));
    let last_at = last_change("committed_at", &format!("seq <= {}", seq_of("$until")));
    format!(
        "SELECT CASE WHEN $since {is_timestamp} THEN $since::timestamptz
                     WHEN $since IS NOT NULL THEN date_trunc('second', {first_at}) END AS since,
                CASE WHEN $until {is_timestamp} THEN $until::timestamptz
                     ELSE date_trunc('second', {last_at}) + interval '1 s' END AS until"
    )
}

/// The timeline works in seqs from here on, as the functions refuse or wait for a time outside the history.
fn seq_range() -> String {
    let first = first_change("seq", "committed_at >= $since::timestamptz");
    let last = last_change("seq", "committed_at < $until::timestamptz");
    format!("SELECT {first} AS first, {last} AS last")
}

/// `activity` cuts a burst at the start of its range. This finds those of the parameter `burst` that began earlier.
pub fn cut_bursts() -> String {
    let earlier = first_change("seq", "committed_at >= c.at - interval '1 min'");
    format!(
        "SELECT c.first_seq, c.at, c.table_name
         FROM unnest($burst[]) burst,
         LATERAL (SELECT seq AS first_seq, committed_at AS at, table_name FROM {CHANGES}
                  AND seq = split_part(burst, '-', 1)::bigint LIMIT 1) c
         WHERE NOT EXISTS (SELECT FROM mysql_cdc.activity('before ' || {earlier}, c.first_seq, ARRAY[c.table_name], $source) a
                           WHERE a.first_seq = c.first_seq)"
    )
}

/// Returns an expression for the transaction that holds the parameter `seq`.
fn holding_transaction() -> String {
    first_change("CASE WHEN txn <= $seq::bigint THEN txn END", "seq >= $seq::bigint")
}

/// Gives the seq of a table's moment, and the table's nearest changes on each side, to step to.
fn neighbours() -> String {
    let earliest = "(SELECT min(first_seq) FROM mysql_cdc.coverage WHERE source = $source AND table_name = $table)";
    let at_seq = seq_of("$at");
    let earlier_txn = last_change("txn", "table_name = $table AND seq <= at_seq");
    let earlier_at = last_change("committed_at", "table_name = $table AND seq <= at_seq");
    let later_txn = first_change("txn", "table_name = $table AND seq > at_seq");
    format!(
        "SELECT at_seq, {earlier_txn} AS earlier_txn, {earlier_at} AS earlier_at, {later_txn} AS later_txn
         FROM (SELECT CASE WHEN lower(trim($at)) = 'earliest' THEN {earliest} ELSE {at_seq} END AS at_seq OFFSET 0) m"
    )
}

/// Returns an expression for a `jsonb` value as `[type, start of its text, length]`. A browser would round a number.
fn exact_value(value: &str, length: u32) -> String {
    format!("jsonb_build_array(jsonb_typeof({value}), left({value} #>> '{{}}', {length}), length({value} #>> '{{}}'))")
}

/// Returns an expression for a row as a list of `[column, exact value]`.
fn exact_row(row: &str) -> String {
    let value = exact_value("e.value", LISTED_LENGTH);
    format!("(SELECT jsonb_agg(jsonb_build_array(e.key, {value})) FROM jsonb_each({row}) e)")
}

/// Returns a condition that a row's `column`, or else any, contains the parameter `filter` in any letter case.
///
/// To take a row apart is slow, so the whole of its text is searched first, unless JSON would escape the filter.
fn matches_filter(row: &str) -> String {
    let has_escapes = r#"(SELECT to_json($filter)::text <> '"' || $filter || '"')"#;
    format!(
        "(({has_escapes} OR strpos(lower({row}::text), (SELECT lower($filter))) > 0)
          AND EXISTS (SELECT FROM jsonb_each_text({row}) e
                      WHERE ($column IS NULL OR e.key = $column) AND strpos(lower(e.value), lower($filter)) > 0))"
    )
}

/// Returns a page of the rows of a query on changes.
fn change_page(changes: &str) -> String {
    let before = exact_row("before");
    let after = exact_row("after");
    format!(
        "SELECT table_name, seq, txn, committed_at, op, origin, ddl_kind, connection_id, changed, key::text,
                left(statement, {LISTED_LENGTH}) AS statement, {before} AS before, {after} AS after
         FROM ({changes} {PAGE}) c"
    )
}

fn row_history(order: &str) -> String {
    change_page(&format!("SELECT * FROM mysql_cdc.row_history($table, {KEY}, $source) {order}"))
}

fn table_page() -> String {
    let values = exact_row("r");
    let matches = matches_filter("r");
    format!(
        "SELECT {values} AS values, (SELECT jsonb_object_agg(name, r -> name) FROM unnest($key_column[]) name)::text AS key
         FROM (SELECT r FROM mysql_cdc.as_of($table, $at, $source) r WHERE $filter IS NULL OR {matches} {PAGE}) p"
    )
}

fn difference_page() -> String {
    let before = exact_row("before");
    let after = exact_row("after");
    let matches_before = matches_filter("(d).before");
    let matches_after = matches_filter("(d).after");
    format!(
        "SELECT op, changed, key::text, {before} AS before, {after} AS after
         FROM (SELECT (d).* FROM (SELECT mysql_cdc.diff($table, $since, $at, $source) AS d OFFSET 0) differences
               WHERE $filter IS NULL OR {matches_before} OR {matches_after} {PAGE}) p"
    )
}

fn blame() -> String {
    let value = exact_value("value", SINGLE_LENGTH);
    let txn = first_change("txn", "seq = b.seq");
    format!(
        "WITH blamed AS MATERIALIZED (SELECT * FROM mysql_cdc.blame($table, {KEY}, $at, $source) WITH ORDINALITY),
         accounts AS MATERIALIZED (
             SELECT seq, (SELECT account FROM mysql_cdc.transactions WHERE source = $source AND txn = t.txn)
             FROM (SELECT seq, {txn} AS txn FROM blamed b WHERE connection_id IS NOT NULL GROUP BY seq) t (seq, txn))
         SELECT column_name, {value} AS value, seq, committed_at, origin, connection_id, account,
                left(statement, {LISTED_LENGTH}) AS statement
         FROM blamed LEFT JOIN accounts USING (seq) ORDER BY ordinality"
    )
}

/// These are the changes that the parameters `burst`, `txn` and `seq` choose, each of which may be repeated.
/// A burst is written `first-last`, so that it stays what the user saw.
fn chosen() -> String {
    let columns = "seq, table_name, op, ddl_kind";
    format!(
        "SELECT {columns} FROM unnest($burst[]) burst,
         mysql_cdc.burst_changes(split_part(burst, '-', 1)::bigint, $source, split_part(burst, '-', 2)::bigint)
         UNION SELECT c.* FROM unnest($txn[]) chosen, LATERAL (SELECT {columns} FROM {CHANGES} AND txn = chosen::bigint OFFSET 0) c
         UNION SELECT c.* FROM unnest($seq[]) chosen, LATERAL (SELECT {columns} FROM {CHANGES} AND seq = chosen::bigint OFFSET 0) c"
    )
}

fn chosen_seqs() -> String {
    format!("ARRAY(SELECT DISTINCT seq FROM ({}) chosen ORDER BY seq)", chosen())
}

fn chosen_counts() -> String {
    format!(
        "SELECT table_name, op, ddl_kind, count(*) AS changes FROM ({}) c GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3 {PAGE}",
        chosen()
    )
}

fn conflicts() -> String {
    let expected = exact_value("expected", LISTED_LENGTH);
    let found = exact_value("found", LISTED_LENGTH);
    let seqs = chosen_seqs();
    format!(
        "SELECT table_name, key::text, column_name, {expected} AS expected, {found} AS found, seq, total
         FROM (SELECT *, count(*) OVER () AS total FROM mysql_cdc.undo_conflicts({seqs}, $source) {PAGE}) c"
    )
}

fn triggers() -> String {
    format!(
        "SELECT table_name, left(statement, {LISTED_LENGTH}) AS statement
         FROM (SELECT table_name FROM mysql_cdc.tables
               WHERE source = $source AND table_name IN (SELECT table_name FROM ({}) c) OFFSET 0) t,
              mysql_cdc.create_table_sql(table_name, source => $source) statement
         WHERE statement ~ '^CREATE (DEFINER=.* )?TRIGGER '",
        chosen()
    )
}

pub(super) fn undo_script() -> String {
    let policies = "on_conflict => $on_conflict, triggers => $triggers";
    format!("SELECT mysql_cdc.undo_changes({}, source => $source, {policies}) AS statement", chosen_seqs())
}

fn script_page() -> String {
    let script = undo_script();
    format!("SELECT left(statement, {LISTED_LENGTH}) AS statement, length(statement) FROM ({script} {PAGE}) s")
}

pub(super) fn named(name: &str) -> Option<String> {
    Some(match name {
        "zones" => ZONES.to_owned(),
        "health" => queries::HEALTH.to_owned(),
        "sources" => queries::SOURCES.to_owned(),
        "metrics" => METRICS.to_owned(),
        "tables" => tables(),
        "table_names" => TABLE_NAMES.to_owned(),
        "extent" => extent(),
        "times" => times(),
        "seq_range" => seq_range(),
        "counts" => COUNTS.to_owned(),
        "bursts" => BURSTS.to_owned(),
        "burst" => BURST.to_owned(),
        "cut_bursts" => cut_bursts(),
        "burst_changes" => change_page("SELECT * FROM mysql_cdc.burst_changes($first::bigint, $source)"),
        "transaction" => {
            format!("SELECT * FROM mysql_cdc.transactions WHERE source = $source AND txn = {}", holding_transaction())
        }
        "transaction_changes" => {
            change_page(&format!("SELECT * FROM {CHANGES} AND txn = {} ORDER BY seq", holding_transaction()))
        }
        "columns" => queries::COLUMNS.to_owned(),
        "neighbours" => neighbours(),
        "rows" => table_page(),
        "differences" => difference_page(),
        "row_history" => row_history(""),
        "row_history_backwards" => row_history("ORDER BY seq DESC"),
        "blame" => blame(),
        "chosen_counts" => chosen_counts(),
        "conflicts" => conflicts(),
        "triggers" => triggers(),
        "script" => script_page(),
        _ => return None,
    })
}
