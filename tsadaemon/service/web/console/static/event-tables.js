// What happened in an event, in order, and what was wrong with its data.

import { h, note, panel, table } from "./dom.js";
import { at, letter, sentence } from "./event-words.js";
import { chip, verdictChip } from "./signs.js";
import { NONE, count, forOperator, percent } from "./words.js";

const prose = (...text) => h("span", { class: "prose" }, text);

export function sequence({ revisions, story }) {
  const disturbances = story.disturbances.map((one, k) => [
    one.t_s ?? one.clear_s ?? Infinity,
    [at(one.t_s), [h("b", { class: "letter" }, letter(k)), " Disturbance"], null, null, null, prose(sentence(one))],
  ]);
  let knownS = 0; // a revision with no time of its own follows the one before
  const revised = revisions.map((one, k) => {
    const { t_s, slip_s, scored_in } = story.revisions[k];
    const score = (p) =>
      p == null ? NONE : scored_in === one.revision ? percent(p) : h("span", { class: "note" }, `as in ${scored_in}`);
    const slip = slip_s != null && ` The slip is ${one.outcome === "slipped" ? "measured at" : "predicted for"} ${at(slip_s)}.`;
    knownS = Math.max(knownS, t_s ?? 0);
    return [
      knownS,
      [
        at(t_s),
        [h("b", {}, `Revision ${one.revision} `), verdictChip(one)],
        percent(one.p_unstable),
        score(one.scores.ensemble),
        score(one.scores.lookahead),
        prose(forOperator(one.reason), slip),
      ],
    ];
  });
  const rows = [...disturbances, ...revised].toSorted(([a], [b]) => a - b).map(([, cells]) => cells);
  return panel(
    "events sequence",
    "What happened",
    h("span", {}, `from ${story.origin.slice(11, 23)} UTC`),
    table(["Time", "What", "P(unstable)", "Networks", "Look-ahead", "Details"], rows),
  );
}

/** What any revision said of the data. Each speaks only of the frames that it was made from. */
export function qualityOf({ revisions }) {
  const all = (field) => revisions.map((one) => one.quality[field]);
  const reasons = (field) => new Map(all(field).flatMap(Object.entries));
  return {
    doubts: [...new Set(all("doubts").flat())],
    missing: [...new Set(all("missing").flat())],
    setAside: reasons("set_aside"),
    repaired: reasons("repaired"),
    framesLost: Math.max(...all("frames_lost")),
  };
}

/** `losses` are those of the whole recording, where there is one. */
export function quality(event, losses) {
  const { doubts, missing, setAside, repaired, framesLost } = qualityOf(event);
  const item = (kind, label, text) => h("li", {}, chip(kind, label), text);
  const each = (kind, label, reasons) => [...reasons].map(([pmu, why]) => item(kind, label, `${pmu}: ${why}`));
  const span = ({ from_s, until_s }) =>
    `from ${from_s.toFixed(2)} s to ${until_s == null ? "the end" : `${until_s.toFixed(2)} s`}`;
  const who = ({ pmus }) => (pmus.length === losses.pmu_count ? "Every PMU" : pmus.join(", "));
  const lost = losses?.frames_lost ?? framesLost;
  const found = [
    doubts.map((doubt) => item("warning", "Doubt", forOperator(doubt))),
    missing.length ? item("blind", "Silent", missing.join(", ")) : [],
    losses?.silences.map((one) => item("blind", "No frames", `${who(one)}, ${span(one)}`)) ?? [],
    losses?.more_silences ? item("blind", "No frames", `in ${count(losses.more_silences, "more spell")}`) : [],
    each("degraded", "Set aside", setAside),
    each("neutral", "Repaired", repaired),
    lost ? item("neutral", "Lost", `${count(lost, "frame")}, a few at a time`) : [],
  ].flat();
  const clean = [
    event.revisions.every((one) => one.verdict === "unassessable")
      ? "The readings were not examined, since the event was not assessed."
      : "No PMU was missing, set aside or repaired.",
    losses && " No frame is missing from the recording.",
  ];
  const body = found.length ? h("ul", { class: "ailing" }, found) : note(clean);
  return panel("quality", "Data quality", null, h("div", { class: "body" }, body));
}
