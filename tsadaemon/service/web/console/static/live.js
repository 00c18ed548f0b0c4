// The live view: margins and hazards, the network, rolling plots, the latest events, and the PMUs that need attention.

import { namedEvent } from "./banner.js";
import { demoPanel } from "./demo.js";
import { h, note, panel, showIfChanged } from "./dom.js";
import { voltageMark } from "./glyphs.js";
import { hazardsPanel } from "./hazards.js";
import { eventList } from "./history.js";
import { marginsPanel } from "./margins.js";
import { network } from "./network.js";
import { rollingPlots } from "./rolling.js";
import { chip, testTag } from "./signs.js";
import { tiles } from "./tiles.js";
import { amount, busName, clock, count, startOf } from "./words.js";

const LATEST_EVENTS = 5,
  MOST_LISTED = 12;

function attention(ailing, total, reporting) {
  if (!reporting) return note("No PMU is reporting.");
  if (!ailing.length) return note(`All ${count(total, "PMU")} report, and nothing is wrong with them.`);
  const line = ([name, reports, ill]) => h("li", {}, chip(reports ? "degraded" : "blind", name), ill);
  const silentFirst = ailing.toSorted((a, b) => a[1] - b[1]);
  return [
    h("ul", { class: "ailing" }, silentFirst.slice(0, MOST_LISTED).map(line)),
    ailing.length > MOST_LISTED && note(`And ${ailing.length - MOST_LISTED} more, marked on the network.`),
  ];
}

function healthPanel() {
  const [summary, body, verbatim] = [h("span"), h("div", { class: "body" }), h("ul")];
  const forEngineer = h("details", { class: "body verbatim" }, h("summary", {}, "For the engineer: each problem in full"), verbatim);

  function update({ pmus, status, rateFps, testData }) {
    const { pmus_reporting: reporting, problems } = status;
    const words = ` ${reporting} of ${count(pmus.length, "PMU")}${rateFps ? ` at ${amount(rateFps, 0, " fps")}` : ""}`;
    showIfChanged(summary, [words, testData], () => [testTag({ test: testData }), words]);
    const ailing = pmus.filter(([, , , ill]) => ill).map(([name, , ...health]) => [name, ...health]);
    showIfChanged(body, [ailing, pmus.length, reporting], () => attention(ailing, pmus.length, reporting));
    const inFull = Object.values(problems);
    showIfChanged(verbatim, inFull, () => inFull.map((text) => h("li", {}, h("code", {}, text))));
    forEngineer.hidden = !inFull.length;
  }

  return { element: panel("", "PMU health", summary, body, forEngineer), update };
}

export function liveView({ grid, demo }) {
  const names = new Map(grid?.buses.map((bus) => [bus.number, busName(bus)]));
  const nameOf = (number) => names.get(number) ?? `${number}`;
  const drawing = grid ? network(grid) : tiles(),
    caption = h("span");
  const margins = grid && marginsPanel(nameOf, showChoice),
    hazards = hazardsPanel(nameOf),
    plots = rollingPlots(),
    events = eventList(LATEST_EVENTS),
    health = healthPanel(),
    faults = demo && demoPanel();
  let last, namedId;

  function showChoice() {
    update(last);
    drawing.element.scrollIntoView({ block: "nearest" }); // on a phone it is further down
  }

  function update(state) {
    last = state;
    const event = namedEvent(state);
    if (event && event.id !== namedId) margins?.forgetChoice();
    namedId = event?.id;
    const { chosen, worst } = margins?.update(state, !event) ?? {};
    const marks = new Map(
      state.pmus.map(([name, pu, reporting, ill]) => [
        name,
        { ...voltageMark(pu), silent: !reporting, ill: reporting && ill },
      ]),
    );
    const hazardsNow = event?.active === false ? [] : event?.hazards;
    const about = { ...event, hazards: hazardsNow, contingency: chosen, otherwise: worst, linesOut: state.linesOut };
    drawing.mark({ ...about, of: (pmu) => marks.get(pmu), pmus: [...marks.keys()] });
    const words = event && ` Event of ${clock(startOf(event))} UTC`;
    showIfChanged(caption, [words, event?.test], () => event && [testTag(event), words]);
    for (const part of [hazards, health, faults, events, plots]) if (part) part.update(state);
  }

  const map = panel("map", grid ? "Network and voltage" : "PMUs and voltage", caption, drawing.element);
  const element = h(
    "div",
    { class: "live" },
    h("h1", { class: "spoken" }, "Live view"),
    faults && faults.element,
    h("div", { class: "overview" }, h("div", { class: "risks" }, margins?.element, hazards.element), map, plots.element),
    h(
      "div",
      { class: "split" },
      panel("", "Latest events", h("a", { href: "#/events" }, "All events"), events.element),
      health.element,
    ),
  );
  return { element, update };
}
