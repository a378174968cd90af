// Recover: what an undo of the chosen changes would meet, and its script. The console never runs the script.

import { QueryError } from "../api.js";
import { KINDS, NOUNS, setChoice } from "../choice.js";
import { el, fill } from "../dom.js";
import { count, counted, foldedText, omission, showValue } from "../format.js";
import { pagedPanel, panel } from "../panel.js";
import { address, amendAddress, changedAddress, parameter, queryString, repeatedParameter } from "../route.js";
import { empty, grid, heading, linkButton, operation, section, tableLink, transactionLink } from "../widgets.js";
import { cutWarnings } from "./changes.js";

/** @import { Conflict } from "../api.js" */
/** @import { Choice, ChoiceKind } from "../choice.js" */
/** @typedef {Record<string, [label: string, effect: string]>} Policies */

/** @type {Policies} */
const CONFLICT_POLICIES = {
  refuse: ["Refuse", "Undo nothing if a row has changed since."],
  skip: ["Skip", "Leave those rows as they are."],
  overwrite: ["Overwrite", "Restore those rows too. The later values are lost."],
};

/** @type {Policies} */
const TRIGGER_POLICIES = {
  refuse: ["Refuse", "Commit nothing if a trigger would fire."],
  bypass: ["Bypass", "Fire none. This needs the right to run BINLOG statements."],
  fire: ["Fire", "Let them fire, and write what they write."],
};

/** The extension's hints name the arguments of its functions. These say the same in the words of this page. */
const PAGE_HINTS = {
  "on_conflict =>": "Under Conflicts, choose Skip to leave those rows alone, or Overwrite to lose the later changes.",
  "triggers =>": "Under Triggers, choose Fire. Or drop the table's triggers, and create them again afterwards.",
};

/**
 * @param {unknown} error
 * @returns {never}
 */
function rewordHint(error) {
  if (error instanceof QueryError) {
    const reworded = Object.entries(PAGE_HINTS).find(([argument]) => error.report.hint?.includes(argument));
    error.report.hint = reworded?.[1] ?? error.report.hint;
  }
  throw error;
}

/** @param {AbortSignal} signal */
export function recoverView(signal) {
  const choice = { burst: repeatedParameter("burst"), txn: repeatedParameter("txn"), seq: repeatedParameter("seq") };
  setChoice(choice);
  if (KINDS.every((kind) => choice[kind].length === 0)) {
    const timeline = el("a", { href: address("timeline") }, "timeline");
    return [
      heading("Recover"),
      empty(
        "Nothing is chosen.",
        "Tick bursts in the ",
        timeline,
        ", or open one and choose its transactions or rows.",
      ),
    ];
  }
  const download = el("div", { class: "actions" });
  const script = scriptPanel(signal, choice, download);
  const onPolicy = () => script.reload();
  const howToRun = ["Read it, and then run it yourself: ", el("code", {}, "mysql --binary-mode --table < undo.sql")];
  const chips = KINDS.flatMap((kind) => choice[kind].map((id) => chip(choice, kind, id)));
  const questions = el(
    "div",
    {},
    section(
      "Chosen",
      null,
      el("ul", { class: "chips" }, chips),
      cutWarnings(signal, choice.burst),
      counts(signal, choice),
    ),
    section(
      "Conflicts",
      "Values that have changed since",
      policyMenu("on_conflict", "On a conflict", CONFLICT_POLICIES, onPolicy),
      conflicts(signal, choice),
    ),
    section(
      "Triggers",
      null,
      policyMenu("triggers", "On a trigger", TRIGGER_POLICIES, onPolicy),
      triggers(signal, choice),
    ),
  );
  return [
    heading("Recover", download),
    el("div", { class: "halves" }, questions, section("Script", howToRun, script.element)),
  ];
}

/**
 * @param {Choice} choice
 * @param {ChoiceKind} kind
 * @param {string} id
 */
function chip(choice, kind, id) {
  const [first] = id.split("-");
  const label = `${NOUNS[kind]} ${first}`;
  const target = kind === "burst" ? address("burst", { first }) : address("transaction", { seq: id });
  const others = choice[kind].filter((other) => other !== id);
  const without = changedAddress({ [kind]: others, counts_page: null, conflicts_page: null });
  return el(
    "li",
    {},
    el("a", { href: target }, label),
    el("a", { href: without, "aria-label": `Remove ${label}` }, "×"),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {Choice} choice
 */
function counts(signal, choice) {
  return pagedPanel(signal, {
    pageSize: 10,
    pageParameter: "counts_page",
    fetch: (load, page) => load.rows("chosen_counts", { ...choice, ...page }),
    show: (rows) =>
      grid(rows, [
        { title: "Table", cell: (row) => el("span", { class: "name" }, row.table_name) },
        { title: "Change", cell: operation },
        { title: "Count", class: "number", cell: (row) => count(row.changes) },
      ]),
  }).element;
}

/**
 * @param {AbortSignal} signal
 * @param {Choice} choice
 */
function conflicts(signal, choice) {
  /** @type {import("../widgets.js").GridColumn<Conflict>[]} */
  const columns = [
    { title: "Row", cell: conflictingRow },
    { title: "Column", cell: (conflict) => conflict.column_name ?? el("span", { class: "faint" }, "whole row") },
    { title: "Expected", cell: (conflict) => showValue(conflict.expected) },
    { title: "Found", cell: (conflict) => showValue(conflict.found) },
    { title: "Set by", cell: ({ seq }) => seq !== null && transactionLink(seq, String(seq)) },
  ];
  return pagedPanel(signal, {
    pageSize: 10,
    pageParameter: "conflicts_page",
    fetch: (load, page) => load.rows("conflicts", { ...choice, ...page }),
    show: (rows) =>
      rows.length > 0
        ? [el("p", { class: "finding suspect" }, counted(rows[0].total, "conflict")), grid(rows, columns)]
        : el("p", { class: "finding" }, "None so far. The script checks each row again as it runs."),
  }).element;
}

/** @param {Conflict} conflict */
function conflictingRow({ table_name, key }) {
  if (key === null) {
    return tableLink(table_name);
  }
  return el("a", { class: "open name", href: address("row", { table: table_name, key }) }, `${table_name} ${key}`);
}

/**
 * @param {AbortSignal} signal
 * @param {Choice} choice
 */
function triggers(signal, choice) {
  return panel(signal, async (load) => {
    const rows = await load.rows("triggers", choice);
    if (rows.length === 0) {
      const finding =
        "None is known on these tables. Capture may lack the TRIGGER grant, so the script checks as it runs.";
      return el("p", { class: "finding" }, finding);
    }
    const table = grid(rows, [
      { title: "Table", cell: (row) => el("span", { class: "name" }, row.table_name) },
      { title: "Trigger", cell: (row) => foldedText(row.statement.replace(/^CREATE .*?TRIGGER /s, "")) },
    ]);
    return [el("p", { class: "finding suspect" }, counted(rows.length, "trigger")), table];
  });
}

/** @param {string} name */
function policy(name) {
  return parameter(name) ?? "refuse";
}

/**
 * @param {string} name
 * @param {string} label
 * @param {Policies} policies
 * @param {() => void} onChange
 */
function policyMenu(name, label, policies, onChange) {
  const options = Object.entries(policies).map(([value, [title, effect]]) => {
    const change = () => {
      amendAddress({ [name]: value });
      onChange();
    };
    const radio = el("input", { type: "radio", name, value, checked: value === policy(name), change });
    return el("label", {}, radio, el("strong", {}, title), el("span", { class: "faint" }, effect));
  });
  return el("div", { class: "policies", role: "radiogroup", "aria-label": label }, options);
}

/** @param {string | null} href */
function downloadButton(href) {
  return linkButton("Download undo.sql", href, { class: "button primary", download: true });
}

/**
 * The download is offered only once the script has been written without a refusal.
 * @param {AbortSignal} signal
 * @param {Choice} choice
 * @param {HTMLElement} download
 */
function scriptPanel(signal, choice, download) {
  return pagedPanel(signal, {
    pageSize: 100,
    fetch: async (load, page) => {
      const request = { ...choice, on_conflict: policy("on_conflict"), triggers: policy("triggers") };
      fill(download, downloadButton(null));
      const statements = await load.rows("script", { ...request, ...page }).catch(rewordHint);
      fill(download, downloadButton(`undo.sql?${queryString(request)}`));
      return statements;
    },
    show: (statements) => {
      const lines = statements.map(({ statement, length }) => {
        const isComment = /^(\/\*\s|--)/.test(statement);
        return el("code", { class: isComment && "comment" }, statement, omission(statement, length));
      });
      return el("pre", { class: "code script", tabindex: 0 }, lines);
    },
  });
}
