// The grid as a network, on which a view marks what it has to show. A large grid opens on what is marked.

import { h, note, show, showIfChanged } from "./dom.js";
import { drawing } from "./drawing.js";
import { around, neighboursOf, partOf } from "./neighbourhood.js";
import { busName } from "./words.js";

const LARGE_GRID = 150; // buses
const BUSES_IN_PART = innerWidth < 640 ? 14 : innerHeight < 800 ? 20 : 26;

/** The lines that an event has left open, each as { buses, circuit }. */
function openLines({ disturbances = [], line, circuit }) {
  const open = new Map();
  for (const one of disturbances) {
    const key = `${one.buses.toSorted()} ${one.circuit}`;
    if (one.kind === "branch-open") open.set(key, one);
    else if (one.kind === "branch-close") open.delete(key);
  }
  return disturbances.length || !line ? [...open.values()] : [{ buses: line, circuit }];
}

/** From an event's message and a contingency to what is drawn, all by bus number. */
function placesOf(marks) {
  const { disturbances = [], hazards = [], machines } = marks;
  const ofKind = (kind) => disturbances.filter((one) => one.kind === kind).map(({ buses }) => buses);
  const open = openLines(marks);
  const isOpen = (buses) => buses.length > 1 && open.some((line) => buses.every((bus) => line.buses.includes(bus)));
  const event = {
    open,
    out: (marks.linesOut ?? []).filter(({ buses }) => !isOpen(buses)),
    faults: ofKind("fault").filter((buses) => !isOpen(buses)),
    tripped: ofKind("unit-trip").flat(),
    separating: machines ?? [],
    hazardous: hazards.flatMap(({ buses }) => buses),
  };
  const ofEvent = [open.map(({ buses }) => buses), event.faults, event.tripped, event.separating, event.hazardous].flat(2);
  const { line, circuit, machines: atRisk, back_off = [] } = marks.contingency ?? (!ofEvent.length && marks.otherwise) ?? {};
  const chosen = { line: line && { buses: line, circuit }, atRisk: [...(atRisk ?? []), ...back_off.map(({ bus }) => bus)] };
  const ofContingency = [...(line ?? []), ...chosen.atRisk];
  const first = marks.contingency ? ofContingency : ofEvent;
  return { ...event, ...chosen, of: marks.of, first, centres: first.length ? first : ofContingency };
}

function wholeGrid(grid, legend) {
  const drawn = drawing(grid, legend);
  const zooming = h(
    "div",
    { class: "joined" },
    h("button", { "aria-label": "Zoom out", onclick: () => drawn.zoomBy(1 / 2) }, "−"),
    h("button", { "aria-label": "Zoom in", onclick: () => drawn.zoomBy(2) }, "+"),
  );
  return { parts: [h("div", { class: "stage" }, drawn.element), h("footer", {}, legend, zooming)], mark: drawn.mark };
}

function largeGrid(grid, legend) {
  const { buses } = grid,
    neighbours = neighboursOf(grid);
  const indices = new Map(buses.map(({ number }, index) => [number, index]));
  const hub = neighbours.reduce((best, next, bus) => (next.length > neighbours[best].length ? bus : best), 0);
  const [stage, extent] = [h("div", { class: "stage" }), note()];
  let places, drawn, whole, kept, steered, openedFor;

  /** With no centres, the whole grid. `byHand` keeps it there until an event or a choice has something new. */
  function open(centres, byHand) {
    kept = centres && new Set(around(neighbours, centres, BUSES_IN_PART));
    const goTo = (bus) => open([buses.indexOf(bus)], true);
    drawn = kept ? drawing(partOf(grid, [...kept]), legend, goTo) : (whole ??= drawing(grid, legend, goTo));
    [steered, toggle.ariaPressed] = [byHand, !kept];
    show(stage, drawn.element);
    if (byHand) mark(places);
  }

  function mark(next) {
    places = next;
    const markOf = (bus) => (bus.pmu && places.of(bus.pmu)) || {};
    const troubled = [...buses.keys()].filter((bus) => markOf(buses[bus]).abnormal || markOf(buses[bus]).leading);
    const marked = places.centres.flatMap((number) => indices.get(number) ?? []),
      centres = places.first.length ? marked : [...troubled, ...marked];
    const isNew = `${places.first}` !== openedFor && places.first.length > 0;
    const hasLeft = !steered && centres.length && !centres.slice(0, 2).some((bus) => kept?.has(bus));
    if (!drawn || isNew || hasLeft) open(centres.length ? centres : [hub], false);
    openedFor = `${places.first}`;
    drawn.mark(places);
    const beyond = new Set([...marked, ...troubled].filter((bus) => kept && !kept.has(bus))).size;
    const words = kept ? `${kept.size} of ${buses.length} buses` : "Choose a bus to see around it";
    showIfChanged(extent, [words, beyond], () => [words, beyond > 0 && h("strong", {}, `; ${beyond} more are marked`)]);
  }

  function find({ target }) {
    const wanted = target.value.trim().toUpperCase(),
      names = buses.map((bus) => busName(bus).toUpperCase());
    const tests = [(name) => `${name} `.startsWith(`${wanted} `), (name) => name.includes(wanted)];
    const found = tests.map((test) => names.findIndex(test)).find((bus) => bus >= 0);
    target.setCustomValidity(found === undefined ? "No bus has that number or name." : "");
    if (target.reportValidity() && wanted) open([found], true);
  }

  const toggle = h("button", { onclick: () => (kept ? open(null, true) : ((drawn = null), mark(places))) }, "Whole grid");
  const finder = h("input", { placeholder: "Find a bus", "aria-label": "Find a bus by number or name", onchange: find });
  return { parts: [h("div", { class: "finder" }, finder, toggle, extent), stage, h("footer", {}, legend)], mark };
}

export function network(grid) {
  const legend = h("ul", { class: "legend" });
  const { parts, mark } = (grid.buses.length > LARGE_GRID ? largeGrid : wholeGrid)(grid, legend);
  return {
    element: h("div", { class: "network" }, parts),
    /**
     * `of(pmu)` gives { text, abnormal, silent, ill, push, leading }. `disturbances`, `hazards`, `line`, `circuit` and
     * `machines` are as in an event's message. `contingency` is marked too, or with no event `otherwise`. So are
     * `linesOut`, each { buses, circuit }.
     */
    mark: (marks) => mark(placesOf(marks)),
  };
}
