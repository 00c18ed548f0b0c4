// What drove the ensemble: each PMU's push, found by masking it, and in a report the Grad-CAM heat map.

import { h, note } from "./dom.js";
import { percent, signed } from "./words.js";

const LISTED = 8,
  LABELLED = 5;
const LEAST_PUSH = 0.25; // the least log odds that fill a bar, so that pushes that are all small look small
const FAINT = 0.06;

const fullScale = ({ pushes }) => Math.max(Math.abs(pushes[0][1]), LEAST_PUSH);

/** For the network drawing, by PMU. */
export function pushMarks(explanation) {
  const marks = explanation.pushes.map(([pmu, push], rank) => {
    const share = push / fullScale(explanation),
      shown = Math.abs(share) > FAINT,
      leading = shown && rank < LABELLED;
    return [pmu, { push: shown ? share : 0, leading, text: leading ? signed(push) : null }];
  });
  return new Map(marks);
}

export function bar(kind, from, to) {
  const fill = h("i", { class: kind });
  Object.assign(fill.style, { left: `${100 * Math.min(from, to)}%`, width: `${100 * Math.abs(to - from)}%` });
  return h("span", { class: "meter", "aria-hidden": "true" }, fill);
}

export function pushList(explanation) {
  const { pushes, log_odds } = explanation,
    probability = (odds) => percent(1 / (1 + Math.exp(-odds)));
  const row = ([pmu, push]) =>
    h(
      "li",
      {},
      h("span", {}, pmu),
      bar(push > 0 ? "raises" : "lowers", 0.5, 0.5 + push / fullScale(explanation) / 2),
      h("b", {}, signed(push)),
    );
  const [first, push] = pushes[0];
  return [
    h("ol", { class: "bars pushes" }, pushes.slice(0, LISTED).map(row)),
    note(
      `What each PMU adds to the ensemble's log odds of instability, ${signed(log_odds)} in all, found by masking it. `,
      `Without ${first}, the score would be ${probability(log_odds - push)}.`,
    ),
  ];
}

export function heatMap({ rows, instants_ms, channel_count, unstable }) {
  const cell = (heat) => {
    const element = h("td", { class: heat > 0.55 ? "hot" : null }, heat.toFixed(2));
    element.style.setProperty("--heat", heat);
    return element;
  };
  return [
    h(
      "table",
      { class: "heat" },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          h("th", { scope: "col" }, "After clearing"),
          instants_ms.map((ms) => h("th", { scope: "col" }, `${ms} ms`)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map(([channel, values]) => h("tr", {}, h("th", { scope: "row" }, channel), values.map(cell))),
      ),
    ),
    note(
      `The ${rows.length} of ${channel_count} input channels that most made the FL-CNN say “${unstable ? "unstable" : "stable"}”. The hottest cell is 1.`,
    ),
  ];
}
