// The timeline: a chart of the changes in a range, and below it the bursts of that range.
//
// Both take longer for each transaction of the range. So both show its newest part while they go on.

import { Chart, legend } from "../chart.js";
import { burstId, choiceBox } from "../choice.js";
import { el, fill, keepingFocus } from "../dom.js";
import { author, count, duration, foldedText, percent } from "../format.js";
import { Histogram } from "../histogram.js";
import { pagedPanel, panel } from "../panel.js";
import { address, changedAddress, go, parameter } from "../route.js";
import { completeTableName } from "../table_name.js";
import { asMoment, dateAndTime, DAY, HOUR, MINUTE, SECOND } from "../time.js";
import { addressForm, empty, field, grid, linkButton, notice, operation, section, time } from "../widgets.js";

/** @import { Burst } from "../api.js" */
/** @import { Load } from "../panel.js" */
/** @typedef {{since: number, until: number}} TimeRange It includes `since`, and not `until`. */
/** @typedef {{first: number, last: number}} SeqRange */

/** The chart's first query reads at most this many changes. So does a look at the newest bursts. */
const SLICE = 250_000;
/** After a query that took less than this, the chart's next one reads eight times as much. */
const QUICK_QUERY = SECOND / 4;
/** If the search for bursts takes longer than this, the newest ones are shown meanwhile. */
const FIRST_DRAW_TIMEOUT = SECOND / 2;
const MOST_BURSTS = 200;
const MOST_FLAGS = 5;
/** A burst with this score is worth a look. */
const SUSPECT_SCORE = 1;

const PRESETS = { "15 min": 15 * MINUTE, "1 h": HOUR, "6 h": 6 * HOUR, "1 d": DAY, "7 d": 7 * DAY };

/** @param {AbortSignal} signal */
export function timelineView(signal) {
  const toolbar = el("div", { class: "toolbar" }, rangeForm(parameter("since"), parameter("until")));
  const content = panel(signal, async (load) => {
    await completeTableName(load);
    const [[extent], [times]] = await Promise.all([
      load.rows("extent"),
      load.rows("times", { since: parameter("since"), until: parameter("until") ?? "latest" }),
    ]);
    if (extent.first_at === null || extent.last_at === null) {
      return empty(
        "No change has been captured yet.",
        el("a", { href: address("overview") }, "See how capture is doing"),
      );
    }
    const whole = wholeSeconds(Date.parse(extent.first_at), Date.parse(extent.last_at) + 1);
    if (times.until === null || (times.since === null && parameter("since"))) {
      return nothingInRange(whole);
    }
    const until = Date.parse(times.until);
    const dayBefore = whole.since < until ? Math.max(whole.since, until - DAY) : until - DAY;
    const range = { since: times.since ? Date.parse(times.since) : dayBefore, until };
    if (range.since >= range.until) {
      return notice("error", { message: "The range ends before it begins", hint: "Give the earlier moment first." });
    }
    const form = rangeForm(dateAndTime(range.since), parameter("until") && dateAndTime(range.until));
    keepingFocus(() => fill(toolbar, form, rangeButtons(range, whole)));
    const [{ first, last }] = await load.rows("seq_range", momentsOf(range));
    if (first === null || last === null || first > last) {
      return nothingInRange(whole);
    }
    return chartAndBursts(signal, range, { first, last });
  });
  return [toolbar, content];
}

/** @type {(since: number, until: number) => TimeRange} */
function wholeSeconds(since, until) {
  return { since: Math.floor(since / SECOND) * SECOND, until: Math.ceil(until / SECOND) * SECOND };
}

/** @param {TimeRange} range */
function momentsOf({ since, until }) {
  return { since: asMoment(since), until: asMoment(until) };
}

/** @type {(since: number, until: number) => string} */
function rangeAddress(since, until) {
  return changedAddress(momentsOf(wholeSeconds(since, until)));
}

/** @param {TimeRange} whole */
function nothingInRange(whole) {
  const link = el("a", { href: rangeAddress(whole.since, whole.until) }, "Show all of it");
  return empty(
    "Nothing changed in this range.",
    "The history is from ",
    time(whole.since),
    " to ",
    time(whole.until),
    ". ",
    link,
  );
}

/** @type {(since: string | null, until: string | null) => HTMLElement} */
function rangeForm(since, until) {
  return addressForm("Show", [
    field("From", "since", since, { placeholder: "an hour ago" }),
    field("To", "until", until, { placeholder: "latest" }),
    field("Table", "table", parameter("table"), { placeholder: "all", "aria-keyshortcuts": "/" }),
  ]);
}

/**
 * @param {TimeRange} range
 * @param {TimeRange} whole The whole history.
 */
function rangeButtons({ since, until }, whole) {
  const length = until - since;
  const hasEarlier = since > whole.since;
  const hasLater = until < whole.until;
  const earlier = hasEarlier && rangeAddress(since - length / 2, until - length / 2);
  const later = hasLater && rangeAddress(since + length / 2, until + length / 2);
  const wider = rangeAddress(
    hasEarlier ? Math.max(whole.since, since - length) : since,
    hasLater ? Math.min(whole.until, until + length) : until,
  );
  const presets = Object.entries(PRESETS).map(([label, length]) => {
    const target = changedAddress({ since: asMoment(whole.until - length), until: null });
    return linkButton(label, target, { title: `The ${label} up to the last change` });
  });
  return [
    el(
      "div",
      { class: "segments" },
      linkButton("←", earlier, { "aria-label": "Earlier", "aria-keyshortcuts": "[" }),
      linkButton("Zoom out", (hasEarlier || hasLater) && wider, { "aria-keyshortcuts": "-" }),
      linkButton("→", later, { "aria-label": "Later", "aria-keyshortcuts": "]" }),
    ),
    el("div", { class: "segments" }, presets, linkButton("All", changedAddress({ since: "earliest", until: null }))),
  ];
}

/**
 * @param {AbortSignal} signal
 * @param {TimeRange} range
 * @param {SeqRange} seqs
 */
function chartAndBursts(signal, range, seqs) {
  const histogram = new Histogram(range.since, range.until);
  const chart = new Chart(histogram, (since, until) => go(rangeAddress(since, until)));
  const caption = `Drag to zoom. A bar is ${duration(histogram.step)}, on a square-root scale. Copied rows are left out.`;
  const card = el("div", { class: "card" }, chart.element, el("p", { class: "caption" }, caption));
  const progress = el("p", { class: "caption" });
  let uncounted = seqs.last;
  let sliceLength = SLICE;

  chart.draw(false);
  // After a failure, another try goes on with the slice that failed.
  const counting = panel(signal, async (load) => {
    while (uncounted >= seqs.first) {
      const slice = { first: Math.max(seqs.first, uncounted - sliceLength + 1), last: uncounted };
      const buckets = { origin: asMoment(histogram.origin), step: `${histogram.step} ms` };
      const start = Date.now();
      histogram.add(await load.rows("counts", { ...slice, ...buckets, table: parameter("table") }));
      sliceLength *= Date.now() - start < QUICK_QUERY ? 8 : 1;
      uncounted = slice.first - 1;
      chart.draw(uncounted < seqs.first);
      const share = (seqs.last - uncounted) / (seqs.last - seqs.first + 1);
      fill(progress, `The newest ${percent(share)} is counted. The hatched part is still to come.`);
      load.showSoFar(progress);
    }
    return null;
  });
  const bursts = panel(signal, (load) => findBursts(load, seqs, chart));
  return [section("Changes", legend(), card, counting), section("Bursts", "The most suspect first", bursts)];
}

/**
 * @param {Load} load
 * @param {SeqRange} seqs
 * @param {Chart} chart
 */
async function findBursts(load, seqs, chart) {
  /** @param {number} first */
  const burstsFrom = (first) =>
    load.rows("bursts", { first, last: seqs.last, table: parameter("table"), limit: MOST_BURSTS });
  /** @param {Burst[]} bursts */
  const show = (bursts) => {
    const suspects = bursts.filter((burst) => burst.score >= SUSPECT_SCORE).slice(0, MOST_FLAGS);
    chart.showFlags(
      suspects.map((burst, index) => ({ instant: Date.parse(burst.first_at), flag: flag(burst, index) })),
    );
    return burstList(load.signal, bursts, suspects);
  };
  const whole = burstsFrom(seqs.first);
  const answered = await Promise.race([whole, new Promise((resolve) => setTimeout(resolve, FIRST_DRAW_TIMEOUT))]);
  if (!answered && seqs.last - seqs.first > 2 * SLICE) {
    const message = "These are only the bursts of the range's newest part.";
    const hint = "The whole range is being searched. A shorter one is quicker.";
    // The preview neither holds up the whole answer, nor takes its place by failing.
    const preview = await Promise.race([whole.then(() => null), burstsFrom(seqs.last - SLICE).catch(() => null)]);
    if (preview) {
      load.showSoFar([notice("info", { message, hint }), show(preview)]);
    }
  }
  return show(await whole);
}

/**
 * Makes the numbered flag that stands for a burst, both in the chart and in the list.
 * @param {Burst} burst
 * @param {number} index
 */
function flag(burst, index) {
  const title = `${burst.ddl_kind ?? burst.op} in ${burst.table_name}`;
  return el("a", { class: "flag", href: burstAddress(burst), title, tabindex: -1 }, String(index + 1));
}

/** @param {Burst} burst */
function burstAddress(burst) {
  return address("burst", { first: burst.first_seq });
}

/**
 * @param {AbortSignal} signal
 * @param {Burst[]} bursts
 * @param {Burst[]} flagged
 */
function burstList(signal, bursts, flagged) {
  if (bursts.length === 0) {
    return empty("No client changed anything here.", "Copies and repairs make no bursts.");
  }
  /** @type {import("../widgets.js").GridColumn<Burst>[]} */
  const columns = [
    { title: "", class: "tick-box", cell: (burst) => choiceBox("burst", burstId(burst)) },
    { title: "", class: "tick-box", cell: (burst) => flagged.includes(burst) && flag(burst, flagged.indexOf(burst)) },
    { title: "Score", class: "number fit", cell: scoreCell },
    {
      title: "Began",
      class: "fit",
      cell: (burst) => el("a", { class: "open", href: burstAddress(burst) }, time(burst.first_at)),
    },
    { title: "Table", cell: (burst) => el("span", { class: "name" }, burst.table_name) },
    { title: "Change", cell: (burst) => [operation(burst), burst.changed && foldedText(burst.changed.join(", "))] },
    { title: "Rows", class: "number", cell: (burst) => (burst.rows === null ? "unknown" : count(burst.rows)) },
    { title: "Of table", class: "number", cell: (burst) => burst.share !== null && percent(burst.share) },
    { title: "Commits", class: "number", cell: (burst) => count(burst.transactions) },
    { title: "Who", cell: author },
    { title: "Statement", class: "clipped", cell: (burst) => el("code", { title: burst.statement }, burst.statement) },
  ];
  const list = pagedPanel(signal, {
    pageSize: 15,
    fetch: async (_, { offset, limit }) => bursts.slice(offset, offset + limit),
    show: (page) => grid(page, columns),
  });
  const limit = bursts.length === MOST_BURSTS ? ` Only the first ${MOST_BURSTS} are listed.` : "";
  const caption = `A score above ${SUSPECT_SCORE} is worth a look. A burst that began earlier is cut at the range's start.`;
  return el("div", {}, list.element, el("p", { class: "caption" }, caption, limit));
}

/** @param {Burst} burst */
function scoreCell({ score }) {
  return el("span", { class: score >= SUSPECT_SCORE ? "suspect" : "faint" }, score.toFixed(2));
}
