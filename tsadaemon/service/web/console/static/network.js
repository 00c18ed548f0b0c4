// The grid drawn as a network. A view says what to mark on it with `mark`.

import { h, show, showIfChanged, svg } from "./dom.js";
import { cross, glyph, halo, labelAt, labels, legendOf } from "./glyphs.js";
import { fitted, layOut } from "./layout.js";

const LARGEST_RADIUS = 14,
  READABLE_RADIUS = 9,
  MOST_ZOOM = 8;
const SMALL_GRID = 60; // buses: on a larger one, normal values wait for a zoom
const SIDES = [
  [0, 1],
  [0, -1],
  [1, 0],
  [-1, 0],
  [0.8, 0.8],
  [-0.8, 0.8],
  [0.8, -0.8],
  [-0.8, -0.8],
];
const layouts = new WeakMap();

/** For each bus, the direction in which a label has most room: clear of its branches and of other buses. */
function freeSides(points, branches, radius) {
  const middles = branches.flatMap(({ ends: [a, b] }) => {
    const [p, q] = [points[a], points[b]],
      steps = Math.ceil(Math.hypot(q[0] - p[0], q[1] - p[1]) / radius);
    return Array.from({ length: steps }, (_, k) => p.map((from, axis) => from + ((q[axis] - from) * k) / steps));
  });
  const taken = [];
  return points.map(([x, y]) => {
    const near = (all) => all.filter(([u, v]) => Math.abs(u - x) + Math.abs(v - y) < 8 * radius);
    const solid = [...near(points), ...near(taken)],
      thin = near(middles);
    const room = (side) => {
      const [u, v] = labelAt(side, radius),
        from = ([s, t]) => Math.hypot((x + u - s) / 1.4, y + v - t);
      return Math.min(
        12,
        ...thin.map(from),
        ...solid.filter(([s, t]) => s !== x || t !== y).map((one) => from(one) - radius),
      );
    };
    const side = SIDES.reduce((best, next) => (room(next) > room(best) ? next : best));
    taken.push(labelAt(side, radius).map((offset, axis) => offset + [x, y][axis]));
    return side;
  });
}

/** Each branch's two ends in pixels. Parallel circuits lie side by side, so that one can be seen to trip. */
function coursesOf(branches, points, radius) {
  const sorted = branches.map(({ ends }) => ends.toSorted((a, b) => a - b));
  const between = Map.groupBy(sorted, String);
  return sorted.map((ends) => {
    const parallel = between.get(String(ends)),
      [p, q] = ends.map((bus) => points[bus]);
    const aside = (1.6 * radius * (parallel.indexOf(ends) - (parallel.length - 1) / 2)) / parallel.length;
    const length = Math.hypot(q[0] - p[0], q[1] - p[1]) || 1;
    return [p, q].map(([x, y]) => [x + (aside * (q[1] - p[1])) / length, y - (aside * (q[0] - p[0])) / length]);
  });
}

export function network(grid) {
  if (!layouts.has(grid))
    layouts.set(
      grid,
      layOut(
        grid.buses.length,
        grid.branches.map(({ ends }) => ends),
      ),
    );
  const frame = h("div", { class: "frame", tabindex: 0, role: "group", "aria-label": `Network of ${grid.name}` });
  const legend = h("ul", { class: "legend" });
  let zoom = 1,
    marks = { of: () => ({}) },
    drawn = null;

  function draw() {
    const width = frame.offsetWidth * zoom,
      height = frame.offsetHeight * zoom;
    if (!width) return;
    const room = Math.sqrt((width * height) / grid.buses.length);
    const radius = Math.min(Math.max(room / 5.6, 2.5), LARGEST_RADIUS);
    const points = fitted(layouts.get(grid), width, height, radius + 26, Math.min(3.7 * radius, 0.7 * room));
    const courses = coursesOf(grid.branches, points, radius);
    const branches = courses.map(([p, q], k) =>
      svg("path", { class: grid.branches[k].is_line ? "branch" : "branch transformer", d: `M${p}L${q}` }),
    );
    const withValues = radius === LARGEST_RADIUS || grid.buses.length <= SMALL_GRID;
    const buses = points.map((point) => svg("g", { transform: `translate(${point})` }));
    const sides = radius >= READABLE_RADIUS && freeSides(points, grid.branches, radius);
    drawn = { radius, points, courses, withValues, sides, buses, under: svg("g") };
    frame.classList.toggle("zoomed", zoom > 1);
    show(frame, svg("svg", { width, height, "font-size": Math.min(radius, 12) }, branches, drawn.under, buses));
    paint();
  }

  function paint() {
    const { radius, points, courses, withValues, sides, buses, under } = drawn;
    const keys = new Set(["bus", "machine"]),
      halos = [];
    grid.buses.forEach((bus, index) => {
      const mark = {
        ...(bus.pmu && marks.of(bus.pmu)),
        separating: bus.machine && marks.machines?.includes(bus.number),
      };
      for (const key of ["silent", "ill", "abnormal", "separating"]) if (mark[key]) keys.add(key);
      if (!bus.pmu) keys.add("unmeasured");
      if (mark.push) (halos.push([index, mark.push]), keys.add(mark.push > 0 ? "raises" : "lowers"));
      showIfChanged(buses[index], mark, () => [
        svg(
          "title",
          {},
          [bus.number ? `Bus ${bus.number}` : "Internal bus", mark.text, mark.ill].filter(Boolean).join(", "),
        ),
        glyph(bus, bus.number ? radius : radius / 3, mark),
        labels(bus, radius, sides[index], withValues || mark.abnormal || mark.leading ? mark : { ...mark, text: null }),
      ]);
    });
    const tripped = grid.branches.findIndex(
      ({ ends, circuit }) =>
        circuit === marks.circuit && ends.every((end) => marks.line?.includes(grid.buses[end].number)),
    );
    const [p, q] = courses[tripped] ?? [];
    if (p) keys.add("tripped");
    showIfChanged(under, [halos, p, q], () => [
      halos.map(([index, push]) => svg("g", { transform: `translate(${points[index]})` }, halo(radius, push))),
      p && [svg("path", { class: "tripped", d: `M${p}L${q}` }), cross((p[0] + q[0]) / 2, (p[1] + q[1]) / 2)],
    ]);
    showIfChanged(legend, [...keys], () => legendOf([...keys]));
  }

  function zoomBy(factor) {
    const before = zoom;
    const centre = [frame.scrollLeft + frame.clientWidth / 2, frame.scrollTop + frame.clientHeight / 2];
    zoom = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM);
    draw();
    frame.scrollTo(
      (centre[0] * zoom) / before - frame.clientWidth / 2,
      (centre[1] * zoom) / before - frame.clientHeight / 2,
    );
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
