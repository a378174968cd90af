// One row: who last set each of its columns, and its whole history.

import { changeGrids } from "../diff.js";
import { el } from "../dom.js";
import { author, foldedText, showValue } from "../format.js";
import { pagedPanel, panel } from "../panel.js";
import { address, changedAddress, parameter } from "../route.js";
import {
  addressForm,
  badge,
  empty,
  field,
  grid,
  heading,
  section,
  tableLink,
  time,
  transactionLink,
} from "../widgets.js";

/** @import { Blame, Change } from "../api.js" */

/** @param {AbortSignal} signal */
export function rowView(signal) {
  const table = parameter("table");
  const key = parameter("key");
  const at = parameter("at") ?? "latest";
  if (table === null || key === null) {
    return empty("The address names no row.", el("a", { href: address("table") }, "Choose a table"));
  }
  const blame = panel(signal, async (load) => {
    const columns = await load.rows("blame", { table, key, at });
    return columns.length > 0 ? blameGrid(columns) : empty("There is no such row at this moment.");
  });

  // The oldest changes come at once, while the newest need the whole history to be read.
  const isBackwards = parameter("order") === "newest";
  const rowHistory = pagedPanel(signal, {
    pageSize: 50,
    fetch: (load, page) => load.rows(isBackwards ? "row_history_backwards" : "row_history", { table, key, ...page }),
    show: (changes, load) => {
      const linkColumn = { title: "", class: "fit", cell: momentLink };
      return changes.length > 0
        ? changeGrids(load, changes, { keepsOrder: true, linkColumn })
        : empty("No change of a row with this key is kept.");
    },
  });
  const otherOrder = changedAddress({ order: isBackwards ? null : "newest" });
  const orderLink = el("a", { href: otherOrder }, isBackwards ? "Show the oldest first" : "Show the newest first");
  const form = addressForm("Show", [field("At", "at", parameter("at"), { placeholder: "latest" })]);
  return [
    heading([tableLink(table, at), " ", el("span", { class: "key" }, key)], form),
    section("Who last set each column", `At ${at}`, blame),
    section("History", orderLink, rowHistory.element),
  ];
}

/** @param {Change} change */
function momentLink(change) {
  // The row may have had another key then.
  const then = changedAddress({ at: change.txn, key: change.key ?? parameter("key"), page: parameter("page") });
  return el("a", { class: "open", href: then }, "Row then");
}

/** @param {Blame[]} columns */
function blameGrid(columns) {
  return grid(columns, [
    { title: "Column", cell: (blame) => el("span", { class: "name" }, blame.column_name) },
    { title: "Value", cell: (blame) => showValue(blame.value) },
    {
      title: "Set",
      cell: ({ seq, committed_at }) =>
        seq !== null && committed_at ? transactionLink(seq, time(committed_at)) : "unknown",
    },
    { title: "Who", cell: whoSet },
    { title: "Statement", cell: (blame) => blame.statement !== null && foldedText(blame.statement) },
  ]);
}

/** @param {Blame} blame */
function whoSet(blame) {
  if (blame.origin === "snapshot" || blame.origin === "repair") {
    return el("span", { class: "faint" }, `unknown: a ${blame.origin === "repair" ? "repair" : "copy"} found it so`);
  }
  return [blame.origin === "cascade" && badge("plain", "cascade"), author(blame)];
}
