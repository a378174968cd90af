// The bursts, transactions and single changes that the user has ticked for Recover. They last from view to view.

import { byId, el, fill } from "./dom.js";
import { counted } from "./format.js";
import { address, parameter, viewName } from "./route.js";
import { linkButton } from "./widgets.js";

/** @typedef {"burst" | "txn" | "seq"} ChoiceKind */
/** @typedef {Record<ChoiceKind, string[]>} Choice */

/** @type {Record<ChoiceKind, string>} */
export const NOUNS = { burst: "burst", txn: "transaction", seq: "change" };
export const KINDS = /** @type {ChoiceKind[]} */ (Object.keys(NOUNS));

/**
 * A seq means something only within its source.
 * @type {Map<string | null, Choice>}
 */
const choiceBySource = new Map();

/** @returns {Choice} */
function currentChoice() {
  return choiceBySource.get(parameter("source")) ?? { burst: [], txn: [], seq: [] };
}

/** @param {Choice} choice */
export function setChoice(choice) {
  choiceBySource.set(parameter("source"), choice);
  showChoice();
}

/**
 * Names a burst with its end, so that an undo leaves out what it gains later.
 * @param {import("./api.js").Burst} burst
 */
export function burstId(burst) {
  return `${burst.first_seq}-${burst.last_seq}`;
}

/**
 * @param {ChoiceKind} kind
 * @param {string} id
 */
export function choiceBox(kind, id) {
  const change = () => {
    const others = currentChoice()[kind].filter((other) => other !== id);
    setChoice({ ...currentChoice(), [kind]: box.checked ? [...others, id] : others });
  };
  const checked = currentChoice()[kind].includes(id);
  const box = el("input", { type: "checkbox", checked, "aria-label": `Choose ${NOUNS[kind]} ${id}`, change });
  return box;
}

function clear() {
  for (const box of document.querySelectorAll("input")) {
    box.checked = false;
  }
  setChoice({ burst: [], txn: [], seq: [] });
}

/** Draws the bar that leads to Recover. */
export function showChoice() {
  const choice = currentChoice();
  const parts = KINDS.filter((kind) => choice[kind].length > 0).map((kind) =>
    counted(choice[kind].length, NOUNS[kind]),
  );
  const target = address("recover", choice);
  byId("tab-recover").setAttribute("href", target);
  byId("choice").hidden = parts.length === 0 || viewName() === "recover";
  fill(
    byId("choice"),
    el("span", {}, `Chosen: ${parts.join(", ")}`),
    el("button", { type: "button", click: clear }, "Clear"),
    linkButton("Prepare undo", target, { class: "button primary" }),
  );
}
