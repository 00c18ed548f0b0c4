// The event view. The console and the report file both show it.

import { h, note, panel, show } from "./dom.js";
import { timeAxis } from "./event-charts.js";
import { quality, qualityOf, sequence } from "./event-tables.js";
import { at, clearing, title } from "./event-words.js";
import { bar, heatMap, pushList, pushMarks } from "./explanation.js";
import { voltageMark } from "./glyphs.js";
import { network } from "./network.js";
import { testTag, verdictChip } from "./signs.js";
import { tiles } from "./tiles.js";
import { NONE, amount, forOperator, moment, outcomeName, percent } from "./words.js";

const SCORES = { fl_cnn: "FL-CNN", tcn_gru: "TCN-GRU", ensemble: "Ensemble of both", lookahead: "Physical look-ahead" };
const body = (...children) => h("div", { class: "body" }, children);

/** The revision that raised the alarm, or else gave the last verdict, with its place in the story. */
function decisive({ revisions, story }) {
  const index = revisions.findIndex((one) => one.revision === story.decisive);
  return { ...revisions[index], ...story.revisions[index] };
}

function facts(event) {
  const { story } = event,
    deciding = decisive(event),
    faults = story.disturbances.filter(({ kind }) => kind === "fault");
  const when = deciding.t_s == null ? `in revision ${deciding.revision}` : `at ${at(deciding.t_s)}`;
  const all = [
    [deciding.severity ? "Alarm" : "Verdict", `${deciding.severity ?? deciding.verdict} ${when}`],
    ["Outcome", outcomeName(event.outcome).toLowerCase()],
    ["Fault", faults.length === 1 ? clearing(faults[0]) : NONE],
    ["Lowest voltage", amount(event.depth_pu, 2, " pu")],
    story.predicted_slip_s == null
      ? ["Predicted spread", amount(deciding.peak_spread_deg, 0, "°")]
      : ["Slip predicted for", at(story.predicted_slip_s)],
    ["Slip measured at", at(story.measured_slip_s)],
    ["Separating machines", event.machines?.join(", ") ?? NONE],
    ["Verdict took", amount(deciding.latency_ms, 1, " ms")],
  ];
  return h(
    "dl",
    { class: "facts" },
    all
      .filter(([, value]) => value !== NONE)
      .map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );
}

function why(event, explained) {
  const { revision, severity, verdict, reason, scores, scored_in, p_unstable } = decisive(event);
  const row = (name, p, kind) =>
    h("li", { class: kind }, h("span", {}, name), bar(p >= 0.5 ? "high" : "", 0, p), h("b", {}, percent(p)));
  const rows = Object.entries(scored_in === revision ? SCORES : {})
    .filter(([key]) => scores[key] != null)
    .map(([key, name]) => row(name, scores[key]));
  const hasScores = rows.length > 0 && p_unstable != null;
  return panel(
    "why",
    `Why revision ${revision} ${severity ? "raised the alarm" : `says ${verdict}`}`,
    hasScores && h("span", {}, "P(unstable)"),
    body(
      h("p", {}, forOperator(reason)),
      hasScores && h("ul", { class: "bars" }, rows, row("Combined", p_unstable, "total")),
    ),
    event.story.why_no_score ? body(note(event.story.why_no_score)) : explained,
  );
}

/** The network with the event on it, and what explains the ensemble, which also draws on the network. */
function onNetwork(event, view, grid, { explanation, explain }) {
  const drawing = grid && view.on_grid ? network(grid) : tiles(),
    lowest = new Map(view.lowest_pu);
  const { missing, setAside } = qualityOf(event);
  const silent = new Set([...missing, ...view.losses.silences.flatMap((one) => (one.until_s == null ? one.pmus : []))]);
  const hazards = [...new Map(event.revisions.flatMap((one) => one.hazards).map((one) => [one.kind, one])).values()];
  const caption = h("span"),
    explained = body();

  function mark(pushes) {
    const value = (pmu) =>
      pushes ? pushes.get(pmu) : { text: voltageMark(lowest.get(pmu)).text?.replace(/^[▼▲]/, "") };
    const of = (pmu) => ({ ...value(pmu), silent: silent.has(pmu), ill: setAside.get(pmu) });
    const { machines, story } = event;
    drawing.mark({ of, pmus: [...lowest.keys()], machines, disturbances: story.disturbances, hazards });
    show(caption, pushes ? "each PMU's push on the ensemble" : "lowest voltage, pu");
  }

  function tell(found) {
    show(explained, found.refusal ? note(found.refusal) : [h("h3", {}, "What drove the ensemble"), pushList(found)]);
    if (!found.refusal) mark(pushMarks(found));
  }

  async function ask({ currentTarget: button }) {
    button.disabled = true;
    await explain().then(tell, (error) => {
      show(explained, h("p", { class: "problem", role: "alert" }, forOperator(error.message)), button);
      button.disabled = false;
    });
  }

  mark(null);
  if (explanation) tell(explanation);
  else
    show(
      explained,
      h("p", { class: "note unprinted" }, "Masks each PMU in turn, scores again, and draws the result on the network."),
      h("button", { onclick: ask }, "Explain the verdict"),
    );
  return [panel("map", view.on_grid ? "Network" : "PMUs", caption, drawing.element), explained];
}

/**
 * `event` has its `story`. `view` is null where there is no recording, and `how.absent` then says why.
 * `how` also has `explanation` or `explain`, and any `actions` and `alarm`.
 */
export function eventView(event, view, grid, how) {
  const [map, explained] = view ? onNetwork(event, view, grid, how) : [];
  const heat = how.explanation?.heat;
  const origin = [`${moment(event.story.origin)} UTC`, `event ${event.id}`, event.instance, event.bundle];
  return h(
    "article",
    { class: "event" },
    h(
      "section",
      { class: "panel lead" },
      h(
        "div",
        { class: "heading" },
        h("h1", {}, title(event.story)),
        verdictChip(event),
        testTag(event),
        h("div", { class: "actions" }, how.actions),
      ),
      note(origin.filter(Boolean).join(" · ")),
      h("p", { class: "reason" }, forOperator(event.reason)),
      facts(event),
      (view ? view.notice : how.absent) && h("p", { class: "caveat" }, view ? view.notice : how.absent),
      how.alarm,
    ),
    h(
      "div",
      { class: "told" },
      timeAxis(event, view),
      h("div", { class: "stack" }, map, why(event, explained), quality(event, view?.losses)),
    ),
    sequence(event),
    heat && panel("", "Guided Grad-CAM", h("span", {}, "by channel and instant"), body(heatMap(heat))),
  );
}
