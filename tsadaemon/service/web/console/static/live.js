// The live view: the network, rolling plots, the PMUs that need attention, and the latest events.

import { mostUrgent } from "./banner.js";
import { demoPanel } from "./demo.js";
import { h, note, panel, showIfChanged } from "./dom.js";
import { eventList } from "./history.js";
import { voltageMark } from "./glyphs.js";
import { network } from "./network.js";
import { rollingPlots } from "./rolling.js";
import { chip, testTag } from "./signs.js";
import { tiles } from "./tiles.js";
import { amount, count } from "./words.js";

const LATEST_EVENTS = 5,
  MOST_LISTED = 12;

function attention(pmus) {
  const ailing = pmus.filter(([, , , ill]) => ill).toSorted((a, b) => a[2] - b[2]); // silent ones first
  if (!pmus.some(([, , reporting]) => reporting)) return note("No PMU is reporting.");
  if (!ailing.length) return note(`All ${count(pmus.length, "PMU")} report, and nothing is wrong with them.`);
  const line = ([name, , reporting, ill]) => h("li", {}, chip(reporting ? "degraded" : "blind", name), ill);
  return [
    h("ul", { class: "ailing" }, ailing.slice(0, MOST_LISTED).map(line)),
    ailing.length > MOST_LISTED && note(`And ${ailing.length - MOST_LISTED} more, marked above.`),
  ];
}

export function liveView({ grid, demo }) {
  const drawing = grid ? network(grid) : tiles(),
    plots = rollingPlots(),
    events = eventList(LATEST_EVENTS);
  const summary = h("span"),
    ailing = h("div", { class: "body" }),
    faults = demo ? demoPanel() : null;

  function update(state) {
    const { pmus, status, rateFps, testData } = state;
    const marks = new Map(
      pmus.map(([name, pu, reporting, ill]) => [
        name,
        { ...voltageMark(pu), silent: !reporting, ill: reporting && ill },
      ]),
    );
    const { line, circuit, machines } =
      state.latest?.outcome === null ? state.latest : (mostUrgent(state.alarms) ?? {});
    drawing.mark({ of: (pmu) => marks.get(pmu), pmus: [...marks.keys()], line, circuit, machines });
    const reporting = `${status.pmus_reporting} of ${count(pmus.length, "PMU")}${rateFps ? ` at ${amount(rateFps, 0, " fps")}` : ""}`;
    showIfChanged(summary, [reporting, testData], () => [testTag({ test: testData }), ` ${reporting}`]);
    showIfChanged(
      ailing,
      pmus.map(([name, , ...health]) => [name, health]),
      () => attention(pmus),
    );
    faults?.update(state);
    events.update(state);
    plots.update(state);
  }

  const element = h(
    "div",
    { class: "live" },
    h("h1", { class: "spoken" }, "Live view"),
    faults?.element,
    h(
      "div",
      { class: "split" },
      panel("map", grid ? "Network and voltage" : "PMUs and voltage", summary, drawing.element),
      plots.element,
    ),
    h(
      "div",
      { class: "split foot" },
      panel("", "Latest events", h("a", { href: "#/events" }, "All events"), events.element),
      panel("", "PMU health", null, ailing),
    ),
  );
  return { element, update };
}
