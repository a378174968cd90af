// Asks the server for the queries of src/console/queries.rs, and names the types of their rows.

import { queryString } from "./route.js";

/** @typedef {{message: string, detail?: string, hint?: string, class?: string}} Report An error or a warning. */

/** @typedef {[type: string | null, text: string | null, length: number | null]} Value The text may be cut short. */
/** @typedef {[column: string, value: Value][]} Row */

/**
 * @typedef {object} Difference
 * @property {string} op
 * @property {string | null} key The text of a JSON object.
 * @property {Row | null} before
 * @property {Row | null} after
 * @property {string[] | null} changed
 */

/**
 * @typedef {object} ChangeFacts
 * @property {string} table_name
 * @property {number} seq
 * @property {number} txn
 * @property {string} committed_at
 * @property {string} origin
 * @property {string | null} ddl_kind
 * @property {number | null} connection_id
 * @property {string | null} statement
 */
/** @typedef {Difference & ChangeFacts} Change */

/**
 * @typedef {object} Burst
 * @property {number} first_seq
 * @property {number} last_seq
 * @property {string} first_at
 * @property {string} last_at
 * @property {string} table_name
 * @property {string} op
 * @property {string | null} ddl_kind
 * @property {string[] | null} changed
 * @property {number | null} connection_id
 * @property {string | null} account
 * @property {number} transactions
 * @property {number | null} rows
 * @property {number | null} share
 * @property {string | null} statement
 * @property {number} score
 */

/**
 * @typedef {object} Transaction
 * @property {number} txn
 * @property {string} committed_at
 * @property {string} position
 * @property {string | null} gtid
 * @property {number | null} connection_id
 * @property {string | null} account
 * @property {string[]} tables
 * @property {number} inserts
 * @property {number} updates
 * @property {number} deletes
 * @property {string | null} ddl_kind
 */

/**
 * @typedef {object} SourceHealth
 * @property {string} status
 * @property {string} state
 * @property {number | null} lag_seconds
 * @property {Report[]} problems
 * @property {Record<string, {count: number, last_at?: string, tables?: string[]}>} skips
 * @property {Record<string, {state: string, lag_seconds: number | null, error: string | null}>} sinks
 */

/** @typedef {{since: string | null, until: string | null, ended_by: string | null, last_seq: number}} CoverageRange */

/**
 * @typedef {object} TableStatus
 * @property {string} table_name
 * @property {string} state
 * @property {number | null} copied_percent
 * @property {string | null} time_left
 * @property {number | null} changes
 * @property {string | null} last_change_at
 * @property {string | null} error
 * @property {CoverageRange[]} ranges
 * @property {number} total
 */

/**
 * @typedef {object} Blame
 * @property {string} column_name
 * @property {Value} value
 * @property {number | null} seq
 * @property {string | null} committed_at
 * @property {string | null} origin
 * @property {number | null} connection_id
 * @property {string | null} account
 * @property {string | null} statement
 */

/**
 * @typedef {object} Conflict
 * @property {string} table_name
 * @property {string | null} key
 * @property {string | null} column_name
 * @property {Value} expected
 * @property {Value} found
 * @property {number | null} seq
 * @property {number} total
 */

/** @typedef {{column_name: string, mysql_type: string, key_ordinal: number | null}} TableColumn */
/** @typedef {{table_name: string, cells: [bucket: number, op: string, changes: number][]}} TableCounts */

/**
 * @typedef {object} Answers The row of each query.
 * @property {{name: string}} zones
 * @property {{health: {sources: Record<string, SourceHealth>}}} health
 * @property {{name: string, rows_per_second: number | null, committed: string | null}} sources
 * @property {{name: string, value: number | null}} metrics
 * @property {TableStatus} tables
 * @property {{table_name: string}} table_names
 * @property {{first_at: string | null, last_at: string | null}} extent
 * @property {{since: string | null, until: string | null}} times
 * @property {{first: number | null, last: number | null}} seq_range
 * @property {TableCounts} counts
 * @property {Burst} bursts
 * @property {Burst} burst
 * @property {{first_seq: number, at: string, table_name: string}} cut_bursts
 * @property {Change} burst_changes
 * @property {Transaction} transaction
 * @property {Change} transaction_changes
 * @property {TableColumn} columns
 * @property {{at_seq: number, earlier_txn: number | null, earlier_at: string | null, later_txn: number | null}} neighbours
 * @property {{values: Row | null, key: string | null}} rows
 * @property {Difference} differences
 * @property {Change} row_history
 * @property {Change} row_history_backwards
 * @property {Blame} blame
 * @property {{table_name: string, op: string, ddl_kind: string | null, changes: number}} chosen_counts
 * @property {Conflict} conflicts
 * @property {{table_name: string, statement: string}} triggers
 * @property {{statement: string, length: number}} script
 */

export class QueryError extends Error {
  /** @param {Report} report */
  constructor(report) {
    super(report.message);
    this.report = report;
  }
}

/**
 * Runs a query. Aborting the signal closes the request, which cancels the query in Postgres.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {import("./route.js").Parameters} parameters
 * @param {AbortSignal} signal
 * @returns {Promise<{rows: Answers[Name][], warnings: Report[]}>}
 */
export async function query(name, parameters, signal) {
  const response = await fetch(`api/${name}?${queryString(parameters)}`, { signal }).catch(() => {
    throw new QueryError({ message: "mysql-cdc does not answer", hint: "Start it again, and open its new address." });
  });
  if (response.ok) {
    return response.json();
  }
  const isReport = response.headers.get("content-type") === "application/json";
  throw new QueryError(isReport ? await response.json() : { message: (await response.text()) || response.statusText });
}
