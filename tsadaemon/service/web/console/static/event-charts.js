// An event on one time axis: its lanes, the rotor angles and the measurements, one under another.

import { AMBER, GREY, INK, QUANTITIES, RED, broken, chart, curve, plain, plot, rangeOf } from "./charts.js";
import { h, magnification, note, panel } from "./dom.js";
import { lanes } from "./event-lanes.js";
import { redrawWhenResized } from "./paper.js";
import { listed } from "./words.js";

const BEFORE_S = 0.25,
  CLOSE_AFTER_S = 0.3;
const LANE_PX = 20,
  MARGIN_PX = { l: 52, r: 14 };
const HOVER = { hoverinfo: "x+y+name" };

const key = (kind, words) => h("li", {}, h("i", { class: kind }), words);
const figure = (title, aside, element) =>
  h("figure", {}, h("figcaption", {}, title, h("span", {}, aside)), element);

/** What every chart shows behind its curves, with the legend's key for each. */
function marksOf({ disturbances, revisions, predicted_slip_s, measured_slip_s }, endS) {
  const over = { yref: "paper", y0: 0, y1: 1 };
  const band = (x0, x1, fillcolor) => ({ ...over, type: "rect", x0, x1, fillcolor, line: { width: 0 }, layer: "below" });
  const rule = (x, line) => ({ ...over, type: "line", x0: x, x1: x, line: { width: 1.2, ...line }, layer: "below" });
  const faults = disturbances.filter(({ kind }) => kind === "fault");
  const switchings = new Set(
    disturbances.map((one) => (one.kind === "fault" ? one.clear_s : one.t_s)).filter((time) => time != null),
  );
  const windows = [...new Set(revisions.map((one) => one.window_end_s))]
    .map((endsS) => [[...switchings].findLast((time) => time < endsS), endsS])
    .filter(([fromS, endsS]) => fromS != null && endsS != null);
  const slip = (x, dash) => (x == null ? [] : [rule(x, { color: RED, dash })]);
  const timed = faults.filter(({ t_s }) => t_s != null);
  return [
    ["fault", "Fault", timed.map(({ t_s, clear_s }) => band(t_s, clear_s ?? endS, "rgba(34,39,44,.17)"))],
    ["clearing", "Clearing or switching", [...switchings].map((x) => rule(x, { color: INK }))],
    ["window", "Window", windows.map(([fromS, endsS]) => band(fromS, endsS, "rgba(34,39,44,.07)"))],
    ["slip foreseen", "Predicted slip", slip(predicted_slip_s, "3px,3px")],
    ["slip", "Measured slip", slip(measured_slip_s, "solid")],
  ].filter(([, , shapes]) => shapes.length);
}

function swingCurves({ machines, predicted, measured }, { revisions, story }) {
  const { severity } = revisions.find((one) => one.revision === story.decisive);
  const colour = severity === "critical" ? RED : severity ? AMBER : INK;
  const separating = revisions.findLast((one) => one.machines)?.machines;
  const leads = (name, k) => (separating ? separating.includes(parseInt(name)) : k === 0);
  const drawn = machines.map((name, k) => ({ name, k, lead: leads(name, k) })).toSorted((a, b) => a.lead - b.lead);
  const lines = (of, words, style) =>
    of
      ? drawn.map(({ name, k, lead }) =>
          curve(of.t_s, of.curves[k], style(lead), { ...HOVER, name: plain(`Machine ${name}, ${words}`) }),
        )
      : [];
  const wide = (lead) => ({ color: lead ? `${colour}55` : `${GREY}55`, width: lead ? 5 : 3.5 });
  const dashed = (lead) => ({ color: lead ? colour : "#4a535c", width: lead ? 1.8 : 1, dash: "4px,3px" });
  const text = separating?.length > 1 ? `machines ${listed(separating, 4)}` : `machine ${drawn.at(-1).name}`;
  const corner = { xref: "paper", yref: "paper", x: 0, y: 1, xanchor: "left", yanchor: "top", bgcolor: "#fffc" };
  return {
    data: [...lines(measured, "measured", wide), ...lines(predicted, "predicted", dashed)],
    annotations: [{ ...corner, text: plain(`Highlighted: ${text}`), showarrow: false, font: { color: colour } }],
  };
}

/** `view` is null where there is no recording: the lanes are then all there is. */
export function timeAxis(event, view) {
  const { story } = event,
    { t_s = [], traces, swing } = view ?? {};
  const moments = [
    ...story.disturbances.flatMap((one) => [one.t_s, one.clear_s]),
    ...story.revisions.map((one) => one.t_s),
    story.predicted_slip_s,
    story.measured_slip_s,
  ];
  const lastS = Math.max(CLOSE_AFTER_S, t_s.at(-1) ?? 0, swing?.predicted?.t_s.at(-1) ?? 0, ...moments);
  const startS = story.disturbances.length ? -BEFORE_S : Math.min(t_s[0] ?? 0, ...moments, -BEFORE_S);
  const endS = lastS + (lastS - startS) / 40;
  const marks = marksOf(story, Math.max(t_s.at(-1) ?? 0, ...story.revisions.map((one) => one.t_s)));
  const shapes = marks.flatMap(([, , each]) => each);
  const laneChart = chart("The disturbances, revisions and slips in time"),
    swingChart = swing && chart("Rotor angles, predicted and measured");
  const charts = Object.entries(traces ? QUANTITIES : {})
    .filter(([quantity]) => traces[quantity].lowest.some((value) => value != null))
    .map(([quantity, about]) => ({ quantity, ...about, element: chart(`${about.title} of each PMU`) }));
  let chosenS = endS;

  function draw(onPaper) {
    const width = laneChart.offsetWidth,
      scale = magnification(),
      range = [startS, onPaper ? endS : chosenS];
    if (!width) return;
    const within = (times, values) => values.filter((value, k) => value != null && times[k] <= range[1]);
    const magnified = (one) => (one.line ? { ...one, line: { ...one.line, width: one.line.width * scale } } : one);
    const common = { width, shapes: shapes.map(magnified), xaxis: { range } };
    const show = (element, data, layout) =>
      plot(element, data.map(magnified), { ...common, height: element.offsetHeight, ...layout });

    const secondsPerPx = (range[1] - range[0]) / (width / scale - MARGIN_PX.l - MARGIN_PX.r);
    const { data, annotations, rows } = lanes(event, range, secondsPerPx, scale);
    laneChart.style.height = `${(rows * LANE_PX + 36) * scale}px`;
    show(laneChart, data, { annotations, shapes: [], yaxis: { range: [rows - 0.4, -0.6], visible: false } });
    if (swing) {
      const { data, annotations } = swingCurves(swing, event);
      const angles = data.flatMap(({ x, y }) => within(x, y));
      const [low, high] = [angles.reduce((a, b) => Math.min(a, b), 0), angles.reduce((a, b) => Math.max(a, b), 0)];
      const yaxis = { ticksuffix: "°", nticks: 8, range: [low - (high - low) / 20, high + (high - low) / 8] };
      show(swingChart, data, { annotations, yaxis });
    }
    for (const { quantity, element } of charts) {
      const { curves, lowest, highest } = traces[quantity];
      const style = { color: GREY, width: curves.length < 8 ? 1.6 : 0.8 };
      const data = curves.map((y, k) => curve(...broken(t_s, y, quantity), style, { ...HOVER, name: plain(traces.pmus[k]) }));
      show(element, data, { yaxis: { range: rangeOf(quantity, within(t_s, lowest), within(t_s, highest)) } });
    }
  }

  const decidedS = story.revisions[event.revisions.findIndex((one) => one.revision === story.decisive)].t_s;
  const spans = [
    ["Whole event", endS],
    ["Until the verdict", Math.min((decidedS ?? lastS) + CLOSE_AFTER_S, endS)],
  ].map(([label, untilS], k) =>
    h(
      "button",
      {
        "aria-pressed": `${k === 0}`,
        onclick({ currentTarget }) {
          for (const button of spans) button.setAttribute("aria-pressed", button === currentTarget);
          chosenS = untilS;
          draw(false);
        },
      },
      label,
    ),
  );
  const keys = [
    swing?.predicted && key("predicted", `Predicted in revision ${swing.revision}`),
    swing?.measured && key("measured", "Measured"),
    view && marks.map(([kind, words]) => key(kind, words)),
  ];
  const some =
    view?.lowest_pu.length > traces?.pmus.length &&
    note(`The ${traces.pmus.length} of ${view.lowest_pu.length} PMUs whose voltage fell most.`);
  const early =
    story.predicted_slip_s != null &&
    story.measured_slip_s != null &&
    note("A slip is predicted at a spread of 360°, and measured as soon as it is certain, which is a little earlier.");
  const element = panel(
    "time-axis",
    "Timeline",
    h("div", { class: "joined" }, spans),
    h("div", { class: "lanes" }, figure("Disturbances and revisions", "as in the table", laneChart)),
    swing && h("div", { class: "swing" }, figure("Rotor angles", "about the centre of inertia", swingChart)),
    h(
      "div",
      { class: "traces" },
      charts.map(({ title, unit, element }) => figure(title, unit, element)),
    ),
    h("footer", {}, h("ul", { class: "legend" }, keys), some, early),
  );
  redrawWhenResized(element, draw);
  return element;
}
