// The event view. The console and the report file both show it.

import { h, note, panel, show, table } from "./dom.js";
import { eventCharts } from "./event-charts.js";
import { bar, heatMap, pushList, pushMarks } from "./explanation.js";
import { voltageMark } from "./glyphs.js";
import { network } from "./network.js";
import { chip, testTag, verdictChip } from "./signs.js";
import { tiles } from "./tiles.js";
import {
  NONE,
  amount,
  count,
  duration,
  lineName,
  moment,
  outcomeName,
  percent,
  secondsBetween,
  startOf,
} from "./words.js";

const SCORES = { fl_cnn: "FL-CNN", tcn_gru: "TCN-GRU", ensemble: "Ensemble of both", lookahead: "Physical look-ahead" };
const body = (...children) => h("div", { class: "body" }, children);

function title(event) {
  if (!event.fault_time) return "Slip with no fault before it";
  return event.line ? `Fault on line ${lineName(event)}` : "Fault";
}

function facts(event) {
  const [first] = event.revisions,
    foreseen = event.revisions.find((one) => one.slip_time && !one.outcome);
  const slipOf = (message) => {
    const slipS = secondsBetween(message?.clear_time, message?.slip_time);
    return slipS == null ? NONE : `${duration(Math.abs(slipS))} ${slipS < 0 ? "before" : "after"} clearing`;
  };
  const all = [
    ["First verdict", `${first.verdict}${first.p_unstable == null ? "" : `, P ${percent(first.p_unstable)}`}`],
    ["Outcome", outcomeName(event.outcome).toLowerCase()],
    [
      "Cleared after",
      duration(secondsBetween(first.fault_time, event.revisions.find((one) => one.clear_time)?.clear_time)),
    ],
    ["Lowest voltage", amount(event.depth_pu, 2, " pu")],
    foreseen
      ? ["360° apart, as predicted", slipOf(foreseen)]
      : ["Predicted spread", amount(first.peak_spread_deg, 0, "°")],
    ["Slip seen", slipOf(event.outcome === "slipped" ? event : null)],
    ["Separating machines", event.machines?.join(", ") ?? NONE],
    ["Verdict took", amount(first.latency_ms, 1, " ms")],
  ];
  return h(
    "dl",
    { class: "facts" },
    all
      .filter(([, value]) => value !== NONE)
      .map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );
}

function scores(revisions) {
  const scored = revisions.find((one) => one.scores.lookahead != null || one.scores.ensemble != null);
  if (!scored) return null;
  const row = (name, p, kind) =>
    h(
      "li",
      { class: kind },
      h("span", {}, name),
      bar(p >= 0.5 ? "high" : "", 0, p ?? 0),
      h("b", {}, p == null ? "did not run" : percent(p)),
    );
  const rows = [
    ...Object.entries(SCORES).map(([key, name]) => row(name, scored.scores[key])),
    row("Combined", scored.p_unstable, "total"),
  ];
  return panel(
    "",
    "Scores",
    h("span", {}, `P(unstable) in revision ${scored.revision}`),
    body(h("ul", { class: "bars" }, rows)),
  );
}

function quality({ quality: { missing, set_aside, repaired, frames_lost, doubts }, verdict }) {
  const clean =
    verdict === "unassessable"
      ? "Not examined, since the event was not assessed."
      : "No PMU was missing, set aside or repaired, and no frame was lost.";
  const each = (kind, label, reasons) =>
    Object.entries(reasons).map(([pmu, why]) => h("li", {}, chip(kind, label), `${pmu}: ${why}`));
  const found = [
    doubts.map((doubt) => h("li", {}, chip("warning", "Doubt"), doubt)),
    missing.length ? [h("li", {}, chip("blind", "Silent"), missing.join(", "))] : [],
    each("degraded", "Set aside", set_aside),
    each("neutral", "Repaired", repaired),
    frames_lost ? [h("li", {}, chip("neutral", "Lost"), count(frames_lost, "frame"))] : [],
  ].flat();
  return panel("", "Data quality", null, body(found.length ? h("ul", { class: "ailing" }, found) : note(clean)));
}

function revisions(event) {
  const row = (one) => [
    one.revision,
    verdictChip(one),
    percent(one.p_unstable),
    outcomeName(one.outcome),
    h("span", { class: "prose" }, one.reason),
  ];
  return panel(
    "events",
    "Revisions",
    null,
    table(["Revision", "Verdict", "P(unstable)", "Outcome", "Reason"], event.revisions.map(row)),
  );
}

/** The network with the event on it, and the panel that explains the ensemble. */
function onNetwork(event, view, grid, { explanation, explain }) {
  const drawing = grid && view.on_grid ? network(grid) : tiles(),
    lowest = new Map(view.lowest_pu);
  const {
    line,
    circuit,
    machines,
    quality: { missing, set_aside },
  } = event;
  const caption = h("span"),
    explained = body();

  function mark(pushes) {
    const value = (pmu) =>
      pushes ? pushes.get(pmu) : { text: voltageMark(lowest.get(pmu)).text?.replace(/^[▼▲]/, "") };
    const of = (pmu) => ({
      ...value(pmu),
      silent: missing.includes(pmu),
      ill: Object.hasOwn(set_aside, pmu) && set_aside[pmu],
    });
    drawing.mark({ of, pmus: [...lowest.keys()], line, circuit, machines });
    show(caption, pushes ? "each PMU's push on the ensemble" : "lowest voltage, pu");
  }

  function tell(found) {
    show(explained, found.refusal ? note(found.refusal) : pushList(found));
    if (!found.refusal) mark(pushMarks(found));
  }

  async function ask({ currentTarget: button }) {
    button.disabled = true;
    await explain().then(tell, (error) => {
      show(explained, h("p", { class: "problem", role: "alert" }, error.message), button);
      button.disabled = false;
    });
  }

  mark(null);
  if (explanation) tell(explanation);
  else
    show(
      explained,
      note("Masks each PMU in turn, scores the event again, and draws the result on the network."),
      h("button", { onclick: ask }, "Explain the verdict"),
    );
  return [
    panel("map", view.on_grid ? "Network" : "PMUs", caption, drawing.element),
    event.revisions.some((one) => one.scores.ensemble != null) && panel("", "What drove the ensemble", null, explained),
  ];
}

/** `view` is null where there is no recording. `how` has `explanation` or `explain`, and any `actions` and `alarm`. */
export function eventView(event, view, grid, how) {
  const charts = view && eventCharts(event, view),
    [map, drivers] = view ? onNetwork(event, view, grid, how) : [];
  const heat = how.explanation?.heat;
  const heatPanel = heat && panel("", "Guided Grad-CAM", h("span", {}, "by channel and instant"), body(heatMap(heat)));
  const element = h(
    "article",
    { class: "event" },
    h(
      "section",
      { class: "panel lead" },
      h(
        "div",
        { class: "heading" },
        h("h1", {}, title(event)),
        verdictChip(event),
        testTag(event),
        h("div", { class: "actions" }, how.actions),
      ),
      note(
        [`${moment(startOf(event))} UTC`, `event ${event.id}`, event.instance, event.bundle]
          .filter(Boolean)
          .join(" · "),
      ),
      h("p", { class: "reason" }, event.reason),
      facts(event),
      how.alarm,
    ),
    view ? h("div", { class: "halves" }, charts.swing, map) : h("section", { class: "panel body" }, note(how.absent)),
    h(
      "div",
      { class: "halves" },
      h("div", { class: "stack" }, scores(event.revisions), quality(event), heatPanel && drivers),
      heatPanel || drivers,
    ),
    charts?.traces,
    revisions(event),
  );
  return { element, draw: () => charts?.draw() };
}
