// The overview: health with each problem's remedy, and for each table its copy and the ranges that can be answered.

import { el, place } from "../dom.js";
import { count, counted, duration, size } from "../format.js";
import { pagedPanel, Panel } from "../panel.js";
import { address, parameter } from "../route.js";
import { dateAndTime, SECOND } from "../time.js";
import { addressForm, badge, empty, facts, field, grid, heading, notice, section, time } from "../widgets.js";

/** @import { SourceHealth, CoverageRange, TableStatus } from "../api.js" */
/** @import { Load } from "../panel.js" */

const REFRESH_PAUSE = 3 * SECOND;

/** @param {AbortSignal} signal */
export function overview(signal) {
  const filter = parameter("filter");
  const tables = pagedPanel(signal, {
    pageSize: 50,
    fetch: (load, page) => load.rows("tables", { filter, ...page }),
    show: (rows, load) => tableGrid(load, rows, filter),
  });
  const filterField = field("Name", "filter", filter, { placeholder: "contains…", "aria-keyshortcuts": "/" });
  return [
    heading(parameter("source")),
    new Panel(signal, healthReport).refreshEvery(REFRESH_PAUSE).element,
    section("Tables", addressForm("Filter", [filterField]), tables.refreshEvery(REFRESH_PAUSE).element),
  ];
}

/** @param {Load} load */
async function healthReport(load) {
  const [[answer], [source], metricRows] = await Promise.all([
    load.rows("health"),
    load.rows("sources"),
    load.rows("metrics"),
  ]);
  const [health] = Object.values(answer.health.sources);
  /** @param {string} name */
  const metric = (name) => metricRows.find((row) => row.name === name)?.value ?? 0;
  const notReady = metric("tables_not_ready");
  const figures = facts({
    Health: [badge(health.status), el("small", {}, health.state)],
    Lag: health.lag_seconds === null ? "none" : duration(health.lag_seconds * SECOND),
    "Rows a second": count(source.rows_per_second ?? 0),
    Tables: [count(metric("tables")), notReady > 0 && el("small", {}, `${count(notReady)} not ready`)],
    "History on disk": size(metric("stored_bytes")),
    "Read up to": source.committed && el("span", { class: "value" }, source.committed),
  });
  figures.classList.add("figures");
  return [figures, problems(health), skips(health), sinks(health)];
}

/** @param {SourceHealth} health */
function problems({ problems, status }) {
  const kind = status === "failed" ? "error" : status === "ok" ? "info" : "warning";
  const notices = problems.map((problem) => notice(kind, problem));
  const aside = ["To call a function, open ", el("code", {}, "mysql-cdc sql")];
  return problems.length > 0 && section("Problems", aside, notices);
}

/** @param {SourceHealth} health */
function skips({ skips }) {
  const table = grid(Object.entries(skips), [
    { title: "Reason", cell: ([reason]) => el("code", {}, reason) },
    { title: "Events", class: "number", cell: ([, skip]) => count(skip.count) },
    { title: "Last", cell: ([, skip]) => skip.last_at && time(skip.last_at) },
    { title: "Tables", cell: ([, skip]) => skip.tables?.join(", ") },
  ]);
  return Object.keys(skips).length > 0 && section("Skipped events", "They were received and dropped.", table);
}

/** @param {SourceHealth} health */
function sinks({ sinks }) {
  const table = grid(Object.entries(sinks), [
    { title: "Sink", cell: ([name]) => name },
    { title: "State", cell: ([, sink]) => badge(sink.state) },
    { title: "Lag", cell: ([, sink]) => sink.lag_seconds !== null && duration(sink.lag_seconds * SECOND) },
    { title: "Error", class: "prose", cell: ([, sink]) => sink.error },
  ]);
  return Object.keys(sinks).length > 0 && section("Sinks", null, table);
}

/**
 * @param {Load} load
 * @param {TableStatus[]} tables
 * @param {string | null} filter
 */
async function tableGrid(load, tables, filter) {
  if (tables.length === 0) {
    return filter
      ? empty("No table's name contains that.")
      : empty("No table is captured yet.", "They appear here once capture has listed them.");
  }
  const [extent] = await load.rows("extent");
  const starts = [extent.first_at, ...tables.map((table) => table.ranges[0]?.since)];
  const end = Math.max(Date.now(), Date.parse(extent.last_at ?? "") || 0);
  const start = Math.min(end - SECOND, ...starts.map((instant) => Date.parse(instant ?? "") || end));
  return [
    grid(tables, [
      { title: "Table", cell: tableName },
      { title: "State", cell: stateCell },
      { title: "Changes", class: "number", cell: (table) => table.changes !== null && count(table.changes) },
      { title: "Last change", cell: lastChange },
      {
        title: `Can be answered, from ${dateAndTime(start)} to now`,
        class: "wide",
        cell: (t) => coverage(t, start, end),
      },
    ]),
    el("p", { class: "caption" }, `${counted(tables[0].total, "table")}. Those that need attention come first.`),
  ];
}

/** @param {TableStatus} table */
function tableName({ table_name, state, ranges }) {
  const at = state === "dropped" ? ranges.at(-1)?.last_seq : null;
  return el("a", { class: "open name", href: address("table", { table: table_name, at }) }, table_name);
}

/** @param {TableStatus} table */
function lastChange({ table_name, last_change_at }) {
  return last_change_at && el("a", { href: address("timeline", { table: table_name }) }, time(last_change_at));
}

/** @param {TableStatus} table */
function stateCell({ state, copied_percent, time_left, error }) {
  const isCopying = state === "copying" || state === "healing";
  const figures = [
    copied_percent !== null && `${count(copied_percent)}%`,
    time_left && `${time_left.split(".")[0]} left`,
  ];
  return [
    badge(state),
    isCopying && el("progress", { max: 100, value: copied_percent ?? 0, "aria-label": "Copied" }),
    isCopying && el("span", { class: "faint" }, figures.filter(Boolean).join(", ")),
    error && el("p", { class: "prose" }, error),
  ];
}

/**
 * Draws the ranges between two instants. A table that has had a break also lists them in words.
 * @param {TableStatus} table
 * @param {number} start
 * @param {number} end
 */
function coverage({ ranges }, start, end) {
  if (ranges.length === 0) {
    return el("span", { class: "faint" }, "At no moment");
  }
  /** @type {(instant: string | null, otherwise: number) => number} */
  const position = (instant, otherwise) => (instant ? (Date.parse(instant) - start) / (end - start) : otherwise);
  const bars = ranges.map((range) => place(el("i"), position(range.since, 0), position(range.until, 1)));
  const lines = ranges.slice(-3).map((range) => el("p", { class: "faint prose" }, describe(range)));
  const label = ranges.map(describe).join("\n");
  const track = el("div", { class: "ranges", role: "img", title: label }, bars);
  return [track, ranges.some((range) => range.until) && el("div", {}, lines)];
}

/** @param {CoverageRange} range */
function describe({ since, until, ended_by }) {
  const range = `${since ? dateAndTime(since) : "The start"} to ${until ? dateAndTime(until) : "now"}`;
  return ended_by ? `${range}, when ${ended_by}` : range;
}
