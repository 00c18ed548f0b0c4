// The grid drawn as a network. A view says what to mark on it with `mark`.

import { h, show, showIfChanged, svg } from "./dom.js";
import { fitted, layOut } from "./layout.js";

export const LOW_PU = 0.9, HIGH_PU = 1.1;
const LARGEST_RADIUS = 14, READABLE_RADIUS = 9, MOST_ZOOM = 8;
const layouts = new WeakMap();

function symbol({ machine, pmu }, radius) {
  const kind = `body ${pmu ? "" : "unmeasured"}`;
  if (!machine) return svg("circle", { class: kind, r: radius });
  return svg("rect", { class: `${kind} machine`, x: -radius, y: -radius, width: 2 * radius, height: 2 * radius, rx: radius / 4 });
}

const slash = (radius) => svg("path", { class: "slash", d: `M${-radius * 1.1} ${radius * 1.1}L${radius * 1.1} ${-radius * 1.1}` });
const badge = (radius) => svg("path", { class: "badge", d: `M${radius} ${-radius - 6}l6 10h-12z` });
const ring = (radius) => svg("circle", { class: "ring", r: radius * 1.42 + 3 });
const cross = (x, y) => svg("path", { class: "cut", d: `M${x - 6} ${y - 6}l12 12m0-12l-12 12` });
const halo = (radius, push) =>
  svg("circle", { class: `halo ${push > 0 ? "raises" : "lowers"}`, r: radius + 3 + 22 * Math.sqrt(Math.abs(push)) });

function glyph(bus, radius, { silent, ill, separating, abnormal }) {
  const kinds = [silent && "silent", separating && "separating", abnormal && "abnormal"].filter(Boolean);
  return svg("g", { class: kinds.join(" ") }, separating && ring(radius), symbol(bus, radius), silent && slash(radius), ill && !silent && badge(radius));
}

const PMU = { pmu: true };
const KEYS = {
  bus: [() => glyph(PMU, 6, {}), "Bus"],
  machine: [() => glyph({ ...PMU, machine: true }, 6, {}), "Machine"],
  unmeasured: [() => glyph({}, 6, {}), "No PMU"],
  abnormal: [() => glyph(PMU, 6, { abnormal: true }), `▼▲ Outside ${LOW_PU} to ${HIGH_PU} pu`],
  silent: [() => glyph(PMU, 6, { silent: true }), "Silent PMU"],
  ill: [() => glyph(PMU, 5, { ill: true }), "Doubtful PMU"],
  tripped: [() => cross(0, 0), "Tripped line"],
  separating: [() => glyph({ ...PMU, machine: true }, 4, { separating: true }), "Separating machine"],
  raises: [() => halo(6, 1e-6), "+ Points to unstable"],
  lowers: [() => halo(6, -1e-6), "− Points to stable"],
};

const legendOf = (keys) =>
  Object.entries(KEYS)
    .filter(([key]) => keys.includes(key))
    .map(([, [draw, words]]) => h("li", {}, svg("svg", { viewBox: "-11 -11 22 22", "aria-hidden": "true" }, draw()), words));

export function network(grid) {
  if (!layouts.has(grid)) layouts.set(grid, layOut(grid.buses.length, grid.branches.map(({ ends }) => ends)));
  const frame = h("div", { class: "frame", tabindex: 0, role: "group", "aria-label": `Network of ${grid.name}` });
  const legend = h("ul", { class: "legend" });
  let zoom = 1, marks = { of: () => ({}) }, drawn = null;

  function draw() {
    const width = frame.offsetWidth * zoom, height = frame.offsetHeight * zoom;
    if (!width) return;
    const room = Math.sqrt((width * height) / grid.buses.length);
    const radius = Math.min(Math.max(room / 5.6, 2.5), LARGEST_RADIUS);
    const points = fitted(layouts.get(grid), width, height, radius + 20, Math.min(3.7 * radius, 0.7 * room));
    const branches = grid.branches.map(({ ends: [a, b], is_line }) =>
      svg("path", { class: is_line ? "branch" : "branch transformer", d: `M${points[a]}L${points[b]}` }),
    );
    const buses = points.map((point) => svg("g", { transform: `translate(${point})` }));
    drawn = { radius, points, buses, under: svg("g") };
    frame.classList.toggle("zoomed", zoom > 1);
    show(frame, svg("svg", { width, height, "font-size": Math.min(radius, 12) }, branches, drawn.under, buses));
    paint();
  }

  function paint() {
    const { radius, points, buses, under } = drawn, readable = radius >= READABLE_RADIUS;
    const keys = new Set(["bus", "machine"]), halos = [];
    grid.buses.forEach((bus, index) => {
      const mark = { ...(bus.pmu && marks.of(bus.pmu)), separating: bus.machine && marks.machines?.includes(bus.number) };
      for (const key of ["silent", "ill", "abnormal", "separating"]) if (mark[key]) keys.add(key);
      if (!bus.pmu) keys.add("unmeasured");
      if (mark.push) halos.push([index, mark.push]), keys.add(mark.push > 0 ? "raises" : "lowers");
      const named = readable || mark.separating || mark.leading;
      showIfChanged(buses[index], mark, () => [
        svg("title", {}, [bus.number ? `Bus ${bus.number}` : "Internal bus", mark.text, mark.ill].filter(Boolean).join(", ")),
        glyph(bus, bus.number ? radius : radius / 3, mark),
        named && svg("text", { class: `name ${readable ? "" : "beside"} ${mark.separating ? "separating" : ""}`, y: readable ? 0 : -radius - 12, "font-size": readable && bus.number > 999 ? radius * 0.7 : null }, bus.number),
        readable && mark.text && svg("text", { class: mark.abnormal || mark.leading ? "value strong" : "value", y: radius + (mark.separating ? 18 : 9) }, mark.text),
      ]);
    });
    const tripped = grid.branches.find(
      ({ ends, circuit }) => circuit === marks.circuit && ends.every((end) => marks.line?.includes(grid.buses[end].number)),
    );
    const [p, q] = tripped?.ends.map((end) => points[end]) ?? [];
    if (tripped) keys.add("tripped");
    showIfChanged(under, [halos, p, q], () => [
      halos.map(([index, push]) => svg("g", { transform: `translate(${points[index]})` }, halo(radius, push))),
      tripped && [svg("path", { class: "tripped", d: `M${p}L${q}` }), cross((p[0] + q[0]) / 2, (p[1] + q[1]) / 2)],
    ]);
    showIfChanged(legend, [...keys], () => legendOf([...keys]));
  }

  function zoomBy(factor) {
    const before = zoom;
    const centre = [frame.scrollLeft + frame.clientWidth / 2, frame.scrollTop + frame.clientHeight / 2];
    zoom = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM);
    draw();
    frame.scrollTo((centre[0] * zoom) / before - frame.clientWidth / 2, (centre[1] * zoom) / before - frame.clientHeight / 2);
  }

  new ResizeObserver(draw).observe(frame, { box: "border-box" });
  const zooming = h(
    "div",
    { class: "joined" },
    h("button", { "aria-label": "Zoom out", onclick: () => zoomBy(1 / 2) }, "−"),
    h("button", { "aria-label": "Zoom in", onclick: () => zoomBy(2) }, "+"),
  );
  return {
    element: h("div", { class: "network" }, h("div", { class: "stage" }, frame), h("footer", {}, legend, zooming)),
    /** `of(pmu)` gives { text, abnormal, silent, ill, push, leading }; `line`, `circuit` and `machines` are an event's. */
    mark(next) {
      marks = next;
      if (drawn) paint();
    },
  };
}

/** The mark for a voltage in per unit. */
export function voltageMark(pu) {
  if (pu == null) return {};
  const arrow = pu < LOW_PU ? "▼" : pu > HIGH_PU ? "▲" : "";
  return { text: `${arrow}${pu.toFixed(2)}`, abnormal: Boolean(arrow) };
}
