// The margins: whether the grid would survive the next fault, the worst contingencies, and what to back off.

import { h, note, panel, showIfChanged } from "./dom.js";
import { marginTrend } from "./margin-trend.js";
import { chip, testTag } from "./signs.js";
import { NONE, capital, clock, forOperator, listed } from "./words.js";

const STATES = { secure: "normal", insecure: "warning", unknown: "blind" };
const HEADINGS = ["Contingency", "Critical, ms", "Margin, ms"];

const inMs = (seconds) => Math.round(seconds * 1e3);

function figures({ cct_s, clearing_s, holds, splits_grid }) {
  if (splits_grid) return [NONE, "splits the grid"];
  const margin = cct_s == null ? null : inMs(cct_s - clearing_s);
  const text = margin == null ? (holds ? "holds" : "slips") : `${margin < 0 ? "−" : "+"}${Math.abs(margin)}`;
  return [cct_s == null ? NONE : inMs(cct_s), holds ? text : chip("warning", text)];
}

function titleOf({ name, kind, line }, nameOf) {
  const named = kind === "line" || kind === "transformer";
  const places = named ? line.map((bus) => nameOf(bus).replace(/^\d+ ?/, "")) : [];
  return [
    named ? `${capital(kind)} ${name.replace("-", "–")}` : capital(name),
    places.some(Boolean) && h("small", {}, places.map((place, k) => place || line[k]).join(" – ")),
  ];
}

function advice(contingency, nameOf) {
  const { holds, splits_grid, machines, back_off, clearing_s, cct_s } = contingency;
  const step = ({ bus, mw }, k) => h("p", {}, h("strong", {}, `${k ? "and" : "Back off"} ${mw} MW`), ` at bus ${nameOf(bus)}`);
  const facts = [
    cct_s != null && `Its protection clears in ${inMs(clearing_s)} ms.`,
    machines?.length && !back_off.length && `At risk: the machine${machines.length > 1 ? "s" : ""} at ${listed(machines.map(nameOf))}.`,
    !holds && !splits_grid && !back_off.length && "No back-off has been found for it.",
  ];
  return [
    back_off.length > 0 && h("div", { class: "back-off" }, back_off.map(step)),
    note(h("strong", {}, `${titleOf(contingency, nameOf)[0]}. `), facts.filter(Boolean).join(" ")),
  ];
}

/** The list has all that the daemon's sentence says, so that is folded behind a few words. */
function inBrief({ state, contingencies }) {
  const failing = contingencies.filter(({ holds, splits_grid }) => !holds && !splits_grid).length;
  if (!failing) return state === "secure" ? "Every contingency holds" : "Why";
  return `${failing}${failing === contingencies.length ? " or more" : ""} would not hold`;
}

/** `nameOf(number)` names a bus. `onChoice` is called when the operator has chosen a contingency. */
export function marginsPanel(nameOf, onChoice) {
  const [aside, badge, brief, why, advised, body] = ["span", "span", "summary", "p", "div", "tbody"].map((tag) => h(tag));
  const details = h("details", { class: "note" }, brief, why),
    headline = h("div", { class: "state" }, badge, details);
  const headings = HEADINGS.map((heading) => h("th", { scope: "col" }, heading));
  const list = h("div", { class: "contingencies" }, h("table", {}, h("thead", {}, h("tr", {}, headings)), body));
  const trend = marginTrend();
  let rows = new Map(),
    chosenName = null,
    known = { contingencies: [] };

  /** A row outlives its figures, which change every second, so that a click on it is never lost. */
  function newRow(contingency) {
    const choose = () => {
      chosenName = chosenName === contingency.name ? null : contingency.name;
      onChoice();
    };
    const button = h("button", { "data-key": contingency.name }, titleOf(contingency, nameOf));
    return h("tr", { onclick: choose }, h("td", {}, button), h("td"), h("td"));
  }

  /** Gives the contingency that is chosen, and the worst. While the margins are unknown, the last ones stay, faded. */
  function update({ margins, status }, marksWorst) {
    const { state, reason, as_of, screened, total, test } = margins;
    const isKnown = state !== "unknown";
    known = isKnown ? margins : known;
    const { contingencies } = known;
    const chosen = contingencies.find(({ name }) => name === chosenName),
      worst = isKnown ? contingencies[0] : undefined,
      shown = isKnown && (chosen ?? worst);
    const progress = `${screened < total ? `${screened} of ` : ""}${total} screened`;
    const summary = isKnown && ` ${progress}, at ${clock(as_of)} UTC`;
    showIfChanged(aside, [summary, test], () => [testTag({ test }), summary]);
    showIfChanged(badge, state, () => chip(STATES[state], capital(state)));
    const words = isKnown ? inBrief(margins) : forOperator(reason);
    showIfChanged(brief, words, () => words);
    showIfChanged(why, isKnown && reason, () => isKnown && forOperator(reason));
    details.classList.toggle("whole", !isKnown);
    const past = !isKnown && known.as_of && `Not current. At ${clock(known.as_of)} UTC the grid was ${known.state}:`;
    showIfChanged(advised, past || { ...shown, as_of: null }, () => (past ? note(past) : shown && advice(shown, nameOf)));

    rows = new Map(contingencies.map((one) => [one.name, rows.get(one.name) ?? newRow(one)]));
    for (const one of contingencies) {
      const [first, ...cells] = rows.get(one.name).cells;
      first.firstChild.ariaPressed = one === (chosen ?? (marksWorst && worst));
      cells.forEach((cell, k) => showIfChanged(cell, [one.cct_s, one.clearing_s, one.holds, one.splits_grid], () => figures(one)[k]));
    }
    showIfChanged(body, [...rows.keys()], () => [...rows.values()]);
    list.classList.toggle("empty", !rows.size);
    list.classList.toggle("past", !isKnown);
    trend.update(margins, status.time);
    return { chosen, worst };
  }

  return {
    element: panel("margins", "Margins", aside, h("div", { class: "body" }, headline, advised), list, trend.element),
    update,
    forgetChoice: () => (chosenName = null),
  };
}
