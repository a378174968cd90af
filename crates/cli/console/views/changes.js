// A burst or a transaction: who, when and by which statement, and its rows with their old and new values.

import { burstId, choiceBox } from "../choice.js";
import { changeGrids, historyLink } from "../diff.js";
import { el, fill } from "../dom.js";
import { author, count, counted, duration, percent } from "../format.js";
import { pagedPanel, panel } from "../panel.js";
import { address, parameter } from "../route.js";
import { asMoment, DAY } from "../time.js";
import {
  empty,
  facts,
  heading,
  linkButton,
  notice,
  operation,
  section,
  tableLink,
  time,
  transactionLink,
} from "../widgets.js";

/** @import { Change } from "../api.js" */
/** @import { ChoiceKind } from "../choice.js" */
/** @import { Load } from "../panel.js" */

const MOST_STATEMENTS = 5;
const MOST_TABLES = 5;

/** @param {AbortSignal} signal */
export function burstView(signal) {
  const first = parameter("first");
  if (first === null) {
    return empty("The address names no burst.", el("a", { href: address("timeline") }, "Find one in the timeline"));
  }
  const actions = el("div", { class: "actions" });
  const summary = panel(signal, async (load) => {
    const [burst] = await load.rows("burst", { first });
    if (!burst) {
      return null;
    }
    const table = burst.table_name;
    const before = `before ${burst.first_seq}`;
    fill(
      actions,
      linkButton("Table before", address("table", { table, at: before })),
      undoActions("burst", burstId(burst)),
    );
    const lasted = Date.parse(burst.last_at) - Date.parse(burst.first_at);
    const share = burst.share !== null && el("span", { class: "faint" }, ` ${percent(burst.share)} of the table`);
    return facts({
      Table: tableLink(table, burst.ddl_kind === "drop" ? before : burst.last_seq),
      Change: [operation(burst), el("span", { class: "name" }, burst.changed?.join(", "))],
      [burst.ddl_kind ? "Rows lost or changed" : "Rows"]: [burst.rows === null ? "unknown" : count(burst.rows), share],
      Who: author(burst),
      When: [time(burst.first_at), lasted > 0 && el("span", { class: "faint" }, ` for ${duration(lasted)}`)],
      Transactions: burst.transactions === 1 ? transactionLink(burst.first_seq, "1") : count(burst.transactions),
    });
  });
  return [
    heading(`Burst ${first}`, actions),
    summary,
    cutWarnings(signal, [first]),
    changeList(signal, (load, page) => load.rows("burst_changes", { first, ...page })),
  ];
}

/** @param {AbortSignal} signal */
export function transactionView(signal) {
  const seq = parameter("seq");
  const title = el("span", {}, "Transaction");
  const actions = el("div", { class: "actions" });
  const summary = panel(signal, async (load) => {
    const [transaction] = await load.rows("transaction", { seq });
    if (!transaction) {
      const detail = "Rows that were copied or repaired, and gaps, belong to none.";
      return notice("info", { message: "No transaction of MySQL has this seq.", detail });
    }
    const { txn, tables, inserts, updates, deletes, ddl_kind, position, gtid } = transaction;
    fill(title, `Transaction ${txn}`);
    fill(actions, undoActions("txn", String(txn)));
    const counts = Object.entries({ insert: inserts, update: updates, delete: deletes }).filter(([, rows]) => rows > 0);
    const more = tables.length > MOST_TABLES ? `, and ${count(tables.length - MOST_TABLES)} more` : "";
    return facts({
      Tables: tables.slice(0, MOST_TABLES).join(", ") + more,
      Changes: [
        ddl_kind && operation({ op: "ddl", ddl_kind }),
        counts.map(([op, rows]) => counted(rows, op)).join(", "),
      ],
      Who: author(transaction),
      When: time(transaction.committed_at),
      "Ends at": el("span", { class: "value" }, position),
      GTID: gtid && el("span", { class: "value" }, gtid),
    });
  });
  const changes = changeList(signal, (load, page) => load.rows("transaction_changes", { seq, ...page }));
  return [heading(title, actions), summary, changes];
}

/**
 * Warns of each burst that is only the later part of a longer one, as its undo would leave the rest.
 * @param {AbortSignal} signal
 * @param {string[]} bursts
 */
export function cutWarnings(signal, bursts) {
  const warnings = panel(signal, async (load) => {
    const cut = await load.rows("cut_bursts", { burst: bursts });
    return cut.map(({ first_seq, at, table_name }) => {
      const message = `Burst ${first_seq} is only the later part of a longer one.`;
      const detail = "It was cut at the start of the timeline's range. An undo leaves its earlier changes as they are.";
      const wider = address("timeline", { table: table_name, since: asMoment(Date.parse(at) - DAY) });
      return notice("warning", { message, detail }, linkButton("Find its start", wider));
    });
  });
  warnings.classList.add("silent");
  return warnings;
}

/**
 * @param {ChoiceKind} kind
 * @param {string} id
 */
function undoActions(kind, id) {
  return [
    el("label", { class: "button" }, choiceBox(kind, id), "Choose"),
    linkButton("Prepare undo", address("recover", { [kind]: id }), {
      class: "button primary",
      "aria-keyshortcuts": "u",
    }),
  ];
}

/**
 * @param {AbortSignal} signal
 * @param {(load: Load, page: {offset: number, limit: number}) => Promise<Change[]>} fetch
 */
function changeList(signal, fetch) {
  /** @type {import("../widgets.js").GridColumn<Change>} */
  const linkColumn = { title: "", class: "fit", cell: (change) => historyLink(change.table_name, change.key) };
  return pagedPanel(signal, {
    pageSize: 50,
    fetch,
    show: async (changes, load) => {
      if (changes.length === 0) {
        return empty("There are no such changes.", "They may have been pruned, or belong to another source.");
      }
      const grids = await changeGrids(load, changes, { keepsOrder: false, linkColumn });
      return [statements(changes), section("Rows", "Tick single rows to undo only those", grids)];
    },
  }).element;
}

/** @param {Change[]} changes */
function statements(changes) {
  const texts = [...new Set(changes.flatMap((change) => change.statement ?? []))];
  if (texts.length === 0) {
    const advice = "No statement is stored. That takes the source's option statements, and a MySQL that logs them.";
    return changes.some((change) => change.origin === "binlog") && el("p", { class: "caption" }, advice);
  }
  const aside = texts.length > MOST_STATEMENTS && `The first ${MOST_STATEMENTS} behind this page's rows`;
  const blocks = texts.slice(0, MOST_STATEMENTS).map((text) => el("code", {}, text));
  return section(texts.length === 1 ? "Statement" : "Statements", aside, el("pre", { class: "code" }, blocks));
}
