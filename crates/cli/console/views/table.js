// A table at a moment, or its net changes between two moments.

import { columnHead, historyLink, valueColumns, valueOf } from "../diff.js";
import { el, fill } from "../dom.js";
import { showValue } from "../format.js";
import { pagedPanel, panel } from "../panel.js";
import { address, amendAddress, changedAddress, parameter } from "../route.js";
import { completeTableName } from "../table_name.js";
import {
  addressForm,
  empty,
  field,
  grid,
  heading,
  linkButton,
  operation,
  section,
  time,
  transactionLink,
} from "../widgets.js";

/** @import { Answers, TableColumn } from "../api.js" */
/** @typedef {{table: string, at: string, filter: string | null, column: string | null}} TableQuestion */

const PAGE_SIZE = 50;

/** @param {AbortSignal} signal */
export function tableView(signal) {
  const table = parameter("table");
  return table === null ? tablePicker(signal) : tableAtMoment(signal, table);
}

/** @param {AbortSignal} signal */
function tablePicker(signal) {
  const wanted = parameter("filter") ?? "";
  const list = pagedPanel(signal, {
    pageSize: 120,
    fetch: async (load, { offset, limit }) => {
      const names = (await load.rows("table_names")).map((row) => row.table_name);
      return names.filter((name) => name.toLowerCase().includes(wanted.toLowerCase())).slice(offset, offset + limit);
    },
    show: (names) => {
      const links = names.map((table) =>
        el("li", {}, el("a", { class: "open", href: address("table", { table }) }, table)),
      );
      return links.length > 0 ? el("ul", { class: "card picker" }, links) : empty("There is no such table.");
    },
  });
  const filter = field("Name", "filter", wanted, { placeholder: "contains…", "aria-keyshortcuts": "/" });
  return [heading("Tables", addressForm("Filter", [filter])), list.element];
}

/**
 * @param {AbortSignal} signal
 * @param {string} table
 */
function tableAtMoment(signal, table) {
  const question = { table, at: parameter("at") ?? "latest", filter: parameter("filter"), column: parameter("column") };
  const since = parameter("since");
  const columnMenu = el("select", { id: "field-column", name: "column" }, columnOptions([], question.column));
  const form = addressForm("Show", [
    field("At", "at", parameter("at"), { placeholder: "latest, or 10 minutes ago" }),
    field("Compare with", "since", since, { placeholder: "an earlier moment" }),
    field("Contains", "filter", question.filter, { placeholder: "any text", "aria-keyshortcuts": "/" }),
    el("label", { class: "field" }, el("span", {}, "In"), columnMenu),
  ]);
  const keyForm = addressForm(
    "Open row",
    [field("Key", "key", null, { required: true, placeholder: '7, or {"a": 1, "b": 2}' })],
    ({ key }) => address("row", { table, key, at: parameter("at") }),
  );

  const steps = el("div", { class: "steps" });
  const content = panel(signal, async (load) => {
    await completeTableName(load);
    // The steps are drawn even if the moment is refused, as they lead to one that is not.
    const [located, described] = await Promise.allSettled([
      load.rows("neighbours", question),
      load.rows("columns", question),
    ]);
    if (located.status === "fulfilled") {
      fill(steps, stepper(located.value[0]));
    }
    if (described.status === "rejected") {
      throw described.reason;
    }
    if (located.status === "rejected") {
      throw located.reason;
    }
    fill(columnMenu, columnOptions(described.value, question.column));
    const pinned = { ...question, at: String(located.value[0].at_seq ?? question.at) };
    return since === null
      ? rowList(signal, question, pinned, described.value)
      : differenceList(signal, question, pinned, since, described.value);
  });
  const title = el("span", { class: "name" }, table);
  const timeline = linkButton("Timeline", address("timeline", { table }));
  return [heading(title, keyForm, timeline), el("div", { class: "toolbar" }, form), steps, content];
}

/**
 * @param {TableColumn[]} schema
 * @param {string | null} chosen
 */
function columnOptions(schema, chosen) {
  const names = new Set([...schema.map((column) => column.column_name), ...(chosen ? [chosen] : [])]);
  const options = [...names].map((name) => el("option", { value: name, selected: name === chosen }, name));
  return [el("option", { value: "" }, "any column"), ...options];
}

/** @param {Answers["neighbours"]} neighbours */
function stepper({ earlier_txn, earlier_at, later_txn }) {
  const earlier = earlier_txn !== null && changedAddress({ at: `before ${earlier_txn}` });
  const later = later_txn !== null && changedAddress({ at: later_txn });
  const buttons = el(
    "div",
    { class: "segments" },
    linkButton("Earliest", changedAddress({ at: "earliest" })),
    linkButton("← Earlier", earlier, { "aria-keyshortcuts": "[" }),
    linkButton("Later →", later, { "aria-keyshortcuts": "]" }),
    linkButton("Latest", changedAddress({ at: null })),
  );
  if (earlier_txn === null || earlier_at === null) {
    return [buttons, el("p", {}, "Before any change of this table.")];
  }
  const link = transactionLink(earlier_txn, `transaction ${earlier_txn}`);
  const compare = el("a", { href: changedAddress({ since: `before ${earlier_txn}` }) }, "Compare with before it");
  return [buttons, el("p", {}, "As ", link, " left it at ", time(earlier_at), ". ", compare)];
}

/**
 * Returns the question for a page. A moment such as `latest` moves, so a later page is read at the seq that it had.
 * @param {TableQuestion} question
 * @param {TableQuestion} pinned
 * @param {{offset: number, limit: number}} page
 */
function pageQuestion(question, pinned, page) {
  if (page.offset > 0) {
    amendAddress({ at: pinned.at });
  }
  return { ...(page.offset > 0 ? pinned : question), ...page };
}

/**
 * @param {AbortSignal} signal
 * @param {TableQuestion} question
 * @param {TableQuestion} pinned
 * @param {TableColumn[]} schema
 */
function rowList(signal, question, pinned, schema) {
  const key_column = schema.filter((column) => column.key_ordinal).map((column) => column.column_name);
  /** @type {import("../widgets.js").GridColumn<Answers["rows"]>[]} */
  const columns = schema.map(({ column_name }) => ({
    ...columnHead(column_name, schema),
    cell: (row) => showValue(valueOf(row.values, column_name)),
  }));
  columns.unshift({ title: "", class: "fit", cell: (row) => historyLink(question.table, row.key, question.at) });
  const nothing = question.filter ? "No row contains that." : "The table has no rows at this moment.";
  const list = pagedPanel(signal, {
    pageSize: PAGE_SIZE,
    fetch: (load, page) => load.rows("rows", { ...pageQuestion(question, pinned, page), key_column }),
    show: (rows) => (rows.length > 0 ? grid(rows, columns) : empty(nothing)),
  });
  return section("Rows", null, list.element);
}

/**
 * @param {AbortSignal} signal
 * @param {TableQuestion} question
 * @param {TableQuestion} pinned
 * @param {string} since
 * @param {TableColumn[]} schema
 */
function differenceList(signal, question, pinned, since, schema) {
  const nothing = question.filter ? "No row that differs contains that." : "No row differs between the two moments.";
  const list = pagedPanel(signal, {
    pageSize: PAGE_SIZE,
    fetch: (load, page) => load.rows("differences", { ...pageQuestion(question, pinned, page), since }),
    show: (differences) => {
      const table = grid(differences, [
        { title: "", class: "fit", cell: (row) => historyLink(question.table, row.key, question.at) },
        { title: "Change", class: "fit", cell: operation },
        ...valueColumns(differences, schema),
      ]);
      return differences.length > 0 ? table : empty(nothing);
    },
  });
  const stop = el("a", { href: changedAddress({ since: null }) }, "Show all rows");
  return section("Differences", [`From ${since} to ${question.at}. `, stop], list.element);
}
