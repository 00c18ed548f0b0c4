// Draws a grid, or a part of one, and paints the places that network.js has worked out.

import { h, magnification, note, show, showIfChanged, svg } from "./dom.js";
import { band, bolt, cross, glyph, halo, labelAt, labels, legendOf } from "./glyphs.js";
import { fitted, layOut } from "./layout.js";
import { busName } from "./words.js";

const LARGEST_RADIUS = 14,
  READABLE_RADIUS = 9,
  DENSE_RADIUS = 5,
  MOST_ZOOM = 8;
const SMALL_GRID = 60; // buses: on a larger one, normal voltages show only after zooming in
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
const BUS_MARKS = ["separating", "tripped", "hazardous", "atRisk"];
const layouts = new WeakMap();

const middle = ([p, q]) => [(p[0] + q[0]) / 2, (p[1] + q[1]) / 2];

/** For each bus, the direction in which a label has most room: clear of its branches and of other buses. */
function freeSides(points, branches, radius, withNames, width) {
  const [wide, wanted] = withNames ? [2.8, 17] : [1.4, 12];
  const middles = branches.flatMap(({ ends: [a, b] }) => {
    const [p, q] = [points[a], points[b]],
      steps = Math.ceil(Math.hypot(q[0] - p[0], q[1] - p[1]) / radius);
    return Array.from({ length: steps }, (_, k) => p.map((from, axis) => from + ((q[axis] - from) * k) / steps));
  });
  const taken = [];
  return points.map(([x, y]) => {
    const near = (all) => all.filter(([u, v]) => Math.abs(u - x) + Math.abs(v - y) < 6 * wide * radius);
    const solid = [...near(points), ...near(taken)],
      thin = near(middles);
    const room = (side) => {
      const [u, v] = labelAt(side, radius, withNames),
        from = ([s, t]) => Math.hypot((x + u - s) / wide, y + v - t);
      return Math.min(
        wanted,
        Math.min(x + u, width - x - u) < 14 * wide ? -Infinity : Infinity,
        ...thin.map(from),
        ...solid.filter(([s, t]) => s !== x || t !== y).map((one) => from(one) - radius),
      );
    };
    const side = SIDES.reduce((best, next) => (room(next) > room(best) ? next : best));
    taken.push(labelAt(side, radius, withNames).map((offset, axis) => offset + [x, y][axis]));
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

/** `legend` is kept up to date with what is drawn. `onBus(bus)`, if given, is called when one is clicked. */
export function drawing(grid, legend, onBus) {
  const links = grid.branches.map(({ ends }) => ends);
  if (!layouts.has(grid)) layouts.set(grid, layOut(grid.buses.length, links));
  const frame = h("div", { class: "frame", tabindex: 0, role: "group", "aria-label": `Network of ${grid.name}` });
  const indices = new Map(grid.buses.map(({ number }, index) => [number, index]));
  const hasNames = grid.buses.some(({ name }) => name);
  let zoom = 1,
    layout = null,
    places = null,
    drawn = null;

  function draw() {
    const scale = magnification();
    const [width, height] = [frame.offsetWidth, frame.offsetHeight].map((size) => (size * zoom) / scale);
    if (!width || !height || !layout) return;
    const room = Math.sqrt((width * height) / grid.buses.length);
    const radius = Math.min(Math.max(room / 5.6, 2.5), LARGEST_RADIUS);
    const withValues = radius === LARGEST_RADIUS || grid.buses.length <= SMALL_GRID;
    const withNames = hasNames && withValues && radius >= READABLE_RADIUS;
    const gap = Math.min((withNames ? 6 : 3.7) * radius, 0.7 * room);
    const points = fitted(layout, width, height, radius + (withNames ? 34 : 26), gap);
    const courses = coursesOf(grid.branches, points, radius);
    const branches = [true, false].map((isLine) => {
      const d = courses.flatMap(([p, q], k) => (grid.branches[k].is_line === isLine ? `M${p}L${q}` : [])).join("");
      return svg("path", { class: isLine ? "branch" : "branch transformer", d });
    });
    const buses = points.map((point, k) =>
      svg("g", { transform: `translate(${point})`, onclick: () => onBus?.(grid.buses[k]) }),
    );
    const sides = radius >= READABLE_RADIUS && freeSides(points, grid.branches, radius, withNames, width);
    drawn = { radius, points, courses, withValues, withNames, sides, buses, under: svg("g"), over: svg("g") };
    frame.classList.toggle("zoomed", zoom > 1);
    frame.classList.toggle("dense", radius < DENSE_RADIUS);
    frame.classList.toggle("clickable", Boolean(onBus));
    const size = { viewBox: `0 0 ${width} ${height}`, width: `${100 * zoom}%`, height: `${100 * zoom}%` };
    show(frame, svg("svg", { ...size, "font-size": Math.min(radius, 12) }, branches, drawn.under, buses, drawn.over));
    paint();
  }

  function courseOf({ buses, circuit }) {
    const ends = buses.map((number) => indices.get(number));
    const joins = (branch) => branch.circuit === (circuit ?? branch.circuit) && branch.ends.every((end) => ends.includes(end));
    return drawn.courses[grid.branches.findIndex(joins)];
  }

  function paintBuses(keys) {
    const { radius, withValues, withNames, sides, buses } = drawn;
    const among = BUS_MARKS.map((key) => [key, new Set(places[key])]),
      halos = [];
    grid.buses.forEach((bus, index) => {
      const mark = { ...(bus.pmu && places.of(bus.pmu)) };
      for (const [key, numbers] of among) if (numbers.has(bus.number)) mark[key] = true;
      for (const key of [...BUS_MARKS, "silent", "ill", "abnormal"]) if (mark[key]) keys.add(key);
      if (!bus.pmu) keys.add("unmeasured");
      if (mark.push) (halos.push([index, mark.push]), keys.add(mark.push > 0 ? "raises" : "lowers"));
      // A value that is not shown must not redraw its bus.
      if (!(withValues || mark.abnormal || mark.leading)) mark.text = null;
      if (!sides && BUS_MARKS.some((key) => mark[key])) drawn.over.before(buses[index]); // on top of the crowd
      showIfChanged(buses[index], mark, () => [
        svg("title", {}, [busName(bus), bus.kv > 1 && `${bus.kv} kV`, mark.text, mark.ill].filter(Boolean).join(", ")),
        glyph(bus, bus.number ? radius : radius / 3, mark),
        labels(bus, radius, sides[index], mark, withNames),
      ]);
    });
    return halos;
  }

  function paint() {
    if (!drawn || !places) return;
    const { radius, points, under, over } = drawn;
    const keys = new Set(["bus", "machine"]),
      halos = paintBuses(keys);
    const [open, out] = [places.open, places.out].map((lines) => lines.map(courseOf).filter(Boolean)),
      chosen = places.line && courseOf(places.line);
    const faults = places.faults
      .map((buses) => buses.map((number) => points[indices.get(number)]))
      .filter((ends) => ends.length && ends.every(Boolean))
      .map((ends) => (ends.length > 1 ? middle(ends) : ends[0].map((at) => at - radius)));
    for (const [key, some] of Object.entries({ open: open.length, out: out.length, fault: faults.length, chosen }))
      if (some) keys.add(key);
    showIfChanged(under, [halos, open, out, chosen], () => [
      halos.map(([index, push]) => svg("g", { transform: `translate(${points[index]})` }, halo(radius, push))),
      chosen && band(...chosen),
      [...open, ...out].map(([p, q]) => svg("path", { class: "tripped", d: `M${p}L${q}` })),
    ]);
    showIfChanged(over, [open, faults], () => [
      open.map((course) => cross(...middle(course))),
      faults.map((point) => bolt(...point)),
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

  show(frame, note("Laying out the grid…"));
  layouts.get(grid).then((points) => ((layout = points), draw()));
  new ResizeObserver(draw).observe(frame, { box: "border-box" });
  return {
    element: frame,
    zoomBy,
    mark(next) {
      places = next;
      paint();
    },
  };
}
