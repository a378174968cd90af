// Grids of changed rows. A row has one line, and a changed value shows its old and new text side by side.

import { QueryError } from "./api.js";
import { choiceBox } from "./choice.js";
import { el } from "./dom.js";
import { foldedText, showValue } from "./format.js";
import { address } from "./route.js";
import { badge, grid, operation, tableLink, time, transactionLink } from "./widgets.js";

/** @import { Change, Difference, Row, TableColumn } from "./api.js" */
/** @import { Load } from "./panel.js" */
/** @import { GridColumn } from "./widgets.js" */

const NUMERIC_TYPE = /^(\w*int|decimal|float|double|bit|year)\b/i;

/**
 * Makes the head of a column of a MySQL table.
 * @param {string} name
 * @param {TableColumn[]} schema
 */
export function columnHead(name, schema) {
  const column = schema.find((column) => column.column_name === name);
  const keyMark = Boolean(column?.key_ordinal) && el("span", { class: "key-mark" }, "key");
  return {
    title: el("span", { class: "name", title: column?.mysql_type }, name, keyMark),
    class: NUMERIC_TYPE.test(column?.mysql_type ?? "") ? "number" : undefined,
  };
}

/**
 * @param {Row | null} row
 * @param {string} name
 */
export function valueOf(row, name) {
  return row?.find(([column]) => column === name)?.[1];
}

/**
 * Makes the link to a row's history. A row of a table without a key has none.
 * @param {string} table
 * @param {string | null} key
 * @param {string | number} [at]
 */
export function historyLink(table, key, at) {
  return key !== null && el("a", { class: "open", href: address("row", { table, key, at }) }, "History");
}

/**
 * Returns a column for each that the rows have: first the key, then those that changed, so that no change is out of
 * sight in a wide table.
 * @param {Difference[]} differences
 * @param {TableColumn[]} schema
 * @returns {GridColumn<Difference>[]}
 */
export function valueColumns(differences, schema) {
  const present = new Set(differences.flatMap(columnNames));
  const changed = new Set(differences.flatMap((difference) => difference.changed ?? []));
  const inOrder = [...new Set([...schema.map((column) => column.column_name), ...present])];
  const key = schema.filter((column) => column.key_ordinal).map((column) => column.column_name);
  const names = new Set([...key, ...inOrder.filter((name) => changed.has(name)), ...inOrder]);
  return [...names]
    .filter((name) => present.has(name))
    .map((name) => ({ ...columnHead(name, schema), cell: (difference) => valueCell(difference, name) }));
}

/** @param {Difference} difference */
function columnNames({ before, after }) {
  return [...(after ?? []), ...(before ?? [])].map(([name]) => name);
}

/**
 * @param {Difference} difference
 * @param {string} name
 */
function valueCell({ op, before, after, changed }, name) {
  const oldValue = valueOf(before, name);
  const newValue = valueOf(after, name);
  if (op === "delete") {
    return el("del", {}, showValue(oldValue));
  }
  if (op === "insert") {
    return el("ins", {}, showValue(newValue));
  }
  if (!changed?.includes(name)) {
    return showValue(newValue);
  }
  return el("span", { class: "pair" }, el("del", {}, showValue(oldValue)), "→", el("ins", {}, showValue(newValue)));
}

/**
 * Shows changes, with a grid for each group that has the same table and columns.
 * @param {Load} load
 * @param {Change[]} changes
 * @param {{keepsOrder: boolean, linkColumn: GridColumn<Change>}} options With `keepsOrder`, only neighbours are grouped.
 */
export function changeGrids(load, changes, { keepsOrder, linkColumn }) {
  /** @type {{shape: string, members: Change[]}[]} */
  const groups = [];
  for (const change of changes) {
    const shape = JSON.stringify([change.table_name, ...new Set(columnNames(change))]);
    const group = (keepsOrder ? groups.slice(-1) : groups).find((group) => group.shape === shape);
    if (group) {
      group.members.push(change);
    } else {
      groups.push({ shape, members: [change] });
    }
  }
  return Promise.all(groups.map((group) => changeGrid(load, group.members, linkColumn)));
}

/**
 * @param {Load} load
 * @param {Change[]} changes
 * @param {GridColumn<Change>} linkColumn
 */
async function changeGrid(load, changes, linkColumn) {
  const [first] = changes;
  const hasRows = columnNames(first).length > 0;
  /** @type {GridColumn<Change>[]} */
  const columns = [
    { title: "", class: "tick-box", cell: (change) => isUndoable(change) && choiceBox("seq", String(change.seq)) },
    { title: "Committed", class: "fit", cell: (change) => transactionLink(change.seq, time(change.committed_at)) },
    { title: "Change", class: "fit", cell: kindCell },
    linkColumn,
    ...(hasRows ? valueColumns(changes, await schemaOf(load, first)) : [{ title: "Statement", cell: markerCell }]),
  ];
  const at = first.ddl_kind === "drop" ? `before ${first.txn}` : first.txn;
  return el("div", { class: "group" }, el("h3", {}, tableLink(first.table_name, at)), grid(changes, columns));
}

/** @param {Change} change */
function isUndoable({ op, origin }) {
  return op !== "gap" && (origin === "binlog" || origin === "cascade");
}

/** @param {Change} change */
function kindCell(change) {
  const hasOtherOrigin = change.origin !== "binlog" && change.origin !== change.op;
  return [operation(change), hasOtherOrigin && badge("plain", change.origin)];
}

/** @param {Change} change */
function markerCell({ op, statement }) {
  return op === "gap" ? "Changes may be missing here." : statement !== null && foldedText(statement);
}

/**
 * The schema only orders and marks the columns. A change is exact even where the table's schema is refused.
 * @param {Load} load
 * @param {Change} change
 */
async function schemaOf(load, change) {
  try {
    return await load.rows("columns", { table: change.table_name, at: change.txn });
  } catch (error) {
    if (error instanceof QueryError && ["refusal", "no_such_table"].includes(error.report.class ?? "")) {
      return [];
    }
    throw error;
  }
}
