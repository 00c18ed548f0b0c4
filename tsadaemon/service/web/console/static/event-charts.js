// An event's charts, in seconds from the fault's start, with the fault, the clearing and the window marked.

import { AMBER, GREY, INK, QUANTITIES, RED, broken, chart, curve, plain, plot, rangeOf } from "./charts.js";
import { h, note, panel } from "./dom.js";
import { secondsBetween, startOf } from "./words.js";

const BEFORE_S = 0.25,
  CLOSE_AFTER_S = 0.3;
const HOVER = { hoverinfo: "x+y+name" };

const key = (kind, words) => h("li", {}, h("i", { class: kind }), words);
const legend = (keys, aside) => h("footer", {}, h("ul", { class: "legend" }, keys), aside);

function marksOf(revisions, endS) {
  const at = (time) => secondsBetween(startOf(revisions[0]), time);
  const over = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  const band = (x0, x1, fillcolor) => ({ ...over, type: "rect", x0, x1, fillcolor, line: { width: 0 } });
  if (!revisions[0].fault_time) return { shapes: [], windowS: 0 };
  const windows = [
    ...new Map(
      revisions
        .filter((one) => one.clear_time)
        .map((one) => [one.clear_time, [at(one.clear_time), at(one.window_end ?? one.clear_time)]]),
    ).values(),
  ];
  const [clearS, windowS] = windows[0] ?? [endS, endS];
  return {
    windowS,
    shapes: [
      band(0, clearS, "rgba(34,39,44,.17)"),
      ...windows.flatMap(([from, to]) => [
        band(from, to, "rgba(34,39,44,.07)"),
        { ...over, type: "line", x0: from, x1: from, line: { color: INK, width: 1.2 }, layer: "above" },
      ]),
    ],
  };
}

function swingCurves({ machines, predicted, measured }, event) {
  const colour = event.severity === "critical" ? RED : event.severity ? AMBER : INK;
  const leads = (name, k) => (event.machines ? event.machines.includes(parseInt(name)) : k === 0);
  const drawn = machines.map((name, k) => ({ name, k, lead: leads(name, k) })).toSorted((a, b) => a.lead - b.lead);
  const line = (of, { name, k, lead }, words, style) =>
    curve(of.t_s, of.curves[k], style(lead), { ...HOVER, name: plain(`Machine ${name}, ${words}`) });
  const wide = (lead) => ({ color: lead ? `${colour}55` : `${GREY}55`, width: lead ? 5 : 3.5 });
  const dashed = (lead) => ({ color: lead ? colour : "#4a535c", width: lead ? 1.8 : 1, dash: "4px,3px" });
  const labels = drawn
    .filter(({ lead }) => lead)
    .slice(0, 1)
    .map(({ name, k }) => {
      const angles = predicted.curves[k],
        peak = angles.indexOf(Math.max(...angles));
      const text =
        event.machines?.length > 1 ? `${event.machines.length} separating machines` : plain(`Machine ${name}`);
      return {
        x: predicted.t_s[peak],
        y: angles[peak],
        text,
        xanchor: event.machines ? "right" : "left",
        yanchor: "bottom",
        showarrow: false,
        font: { color: colour },
      };
    });
  return [
    [
      ...(measured ? drawn.map((one) => line(measured, one, "measured", wide)) : []),
      ...drawn.map((one) => line(predicted, one, "predicted", dashed)),
    ],
    labels,
  ];
}

/** The panels, and `draw`, to call once they are on the page. */
export function eventCharts(event, { t_s, traces, swing, lowest_pu }) {
  const endS = t_s.at(-1),
    { shapes, windowS } = marksOf(event.revisions, endS);
  const startS = event.fault_time ? -BEFORE_S : t_s[0];
  const common = { shapes };
  const charts = Object.entries(QUANTITIES)
    .filter(([quantity]) => traces[quantity].lowest.some((value) => value != null))
    .map(([quantity, about]) => ({
      quantity,
      ...about,
      element: chart(`${about.title} of each PMU through the event`),
    }));
  const swingChart = swing && chart("Rotor angles, predicted and measured");

  function drawTraces(untilS) {
    for (const { quantity, element } of charts) {
      const { curves, lowest, highest } = traces[quantity];
      const within = (values) => values.filter((_, k) => t_s[k] <= untilS);
      const data = curves.map((y, k) =>
        curve(
          ...broken(t_s, y, quantity),
          { color: GREY, width: curves.length < 8 ? 1.6 : 0.8 },
          { ...HOVER, name: plain(traces.pmus[k]) },
        ),
      );
      plot(element, data, {
        ...common,
        xaxis: { range: [startS, untilS] },
        yaxis: { range: rangeOf(quantity, within(lowest), within(highest)) },
      });
    }
  }

  function drawSwing() {
    const [data, labels] = swingCurves(swing, event);
    const untilS = Math.max(swing.predicted.t_s.at(-1), swing.measured?.t_s.at(-1) ?? 0);
    plot(swingChart, data, {
      ...common,
      annotations: labels,
      xaxis: { range: [swing.predicted.t_s[0], untilS] },
      yaxis: { ticksuffix: "°", nticks: 9 },
    });
  }

  const spans = [
    ["Whole event", endS],
    ["Around the fault", Math.min(windowS + CLOSE_AFTER_S, endS)],
  ].map(([label, untilS], k) =>
    h(
      "button",
      {
        "aria-pressed": `${k === 0}`,
        onclick({ currentTarget }) {
          for (const button of spans) button.setAttribute("aria-pressed", button === currentTarget);
          drawTraces(untilS);
        },
      },
      label,
    ),
  );
  const timing = event.fault_time ? [key("fault", "Fault"), key("clearing", "Clearing"), key("window", "Window")] : [];
  const swingKeys = () => [
    key("predicted", `Predicted in revision ${swing.revision}`),
    swing.measured && key("measured", "Then measured"),
  ];
  const some =
    lowest_pu.length > traces.pmus.length &&
    note(`The ${traces.pmus.length} of ${lowest_pu.length} PMUs whose voltage fell most.`);
  return {
    swing:
      swing &&
      panel(
        "swing",
        "Rotor angles",
        h("span", {}, "about the centre of inertia"),
        swingChart,
        legend([swingKeys(), timing.map((item) => item.cloneNode(true))]),
      ),
    traces: panel(
      "",
      "Measurements",
      event.fault_time && h("div", { class: "joined" }, spans),
      h(
        "div",
        { class: "thirds" },
        charts.map(({ title, unit, element }) =>
          h("figure", {}, h("figcaption", {}, title, h("span", {}, unit)), element),
        ),
      ),
      legend(timing, some),
    ),
    draw() {
      if (swing) drawSwing();
      drawTraces(endS);
    },
  };
}
