// The symbols of the network drawing, and their legend.

import { h, svg } from "./dom.js";

const LOW_PU = 0.9,
  HIGH_PU = 1.1;

export const labelAt = ([x, y], radius, withName) =>
  withName ? [x * (radius + 38), y * (radius + 16)] : [x * (radius + 17), y * (radius + 9)];

function symbol({ machine, pmu }, radius) {
  const kind = `body ${pmu ? "" : "unmeasured"}`;
  if (!machine) return svg("circle", { class: kind, r: radius });
  return svg("rect", {
    class: `${kind} machine`,
    x: -radius,
    y: -radius,
    width: 2 * radius,
    height: 2 * radius,
    rx: radius / 4,
  });
}

const slash = (radius) =>
  svg("path", { class: "slash", d: `M${-radius * 1.1} ${radius * 1.1}L${radius * 1.1} ${-radius * 1.1}` });
const badge = (radius) => svg("path", { class: "badge", d: `M${radius} ${-radius - 6}l6 10h-12z` });
const ring = (radius, kind) => svg("circle", { class: `ring ${kind}`, r: radius * 1.42 + 3 });
export const band = (p, q) => svg("path", { class: "band", d: `M${p}L${q}` });
export const bolt = (x, y) => svg("path", { class: "bolt", d: `M${x + 3} ${y - 10}l-9 12h5l-2 8l9-12h-5z` });
export const cross = (x, y) => svg("path", { class: "cut", d: `M${x - 6} ${y - 6}l12 12m0-12l-12 12` });
export const halo = (radius, push) =>
  svg("circle", {
    class: `halo ${push > 0 ? "raises" : "lowers"}`,
    r: radius + 3 + (6 + radius) * Math.sqrt(Math.abs(push)),
  });

export function glyph(bus, radius, { silent, ill, separating, abnormal, tripped, hazardous, atRisk }) {
  const kinds = [silent && "silent", separating && "separating", abnormal && "abnormal"].filter(Boolean);
  return svg(
    "g",
    { class: kinds.join(" ") },
    atRisk && ring(radius, "at-risk"),
    separating ? ring(radius, "slipping") : hazardous && ring(radius, "hazardous"),
    symbol(bus, radius),
    silent && slash(radius),
    ill && !silent && badge(radius),
    tripped && cross(radius, radius),
  );
}

/** Where buses are too small to hold their numbers, only those that stand out are named. */
export function labels({ number, name }, radius, side, { text, separating, leading, abnormal, hazardous, atRisk }, withName) {
  const kind = separating ? "name separating" : "name";
  if (!side) return Boolean(separating || leading || atRisk) && svg("text", { class: `${kind} beside`, y: -radius - 14 }, number);
  const [x, y] = labelAt(side, radius + (separating || hazardous || atRisk ? (withName ? 4 : 8) : 0), withName);
  const apart = withName && name && text ? 6 : 0;
  return [
    svg("text", { class: kind, "font-size": number > 999 && (2.9 * radius) / `${number}`.length }, number),
    withName && name && svg("text", { class: "value place", x, y: y - apart }, name),
    text && svg("text", { class: abnormal || leading ? "value strong" : "value", x, y: y + apart }, text),
  ];
}

const PMU = { pmu: true };
const KEYS = {
  bus: [() => glyph(PMU, 6, {}), "Bus"],
  machine: [() => glyph({ ...PMU, machine: true }, 6, {}), "Machine"],
  unmeasured: [() => glyph({}, 6, {}), "No PMU"],
  abnormal: [() => glyph(PMU, 6, { abnormal: true }), `▼▲ Outside ${LOW_PU} to ${HIGH_PU} pu`],
  silent: [() => glyph(PMU, 6, { silent: true }), "Silent PMU"],
  ill: [() => glyph(PMU, 5, { ill: true }), "Doubtful PMU"],
  fault: [() => bolt(0, 0), "Fault"],
  open: [() => cross(0, 0), "Tripped line"],
  out: [() => svg("path", { class: "branch out", d: "M-10 0H10" }), "Out of service"],
  tripped: [() => glyph({ ...PMU, machine: true }, 4, { tripped: true }), "Tripped unit"],
  hazardous: [() => glyph(PMU, 4, { hazardous: true }), "Hazard"],
  chosen: [() => band([-6, 0], [6, 0]), "Contingency"],
  atRisk: [() => glyph({ ...PMU, machine: true }, 4, { atRisk: true }), "At risk in it"],
  separating: [() => glyph({ ...PMU, machine: true }, 4, { separating: true }), "Separating machine"],
  raises: [() => halo(6, 1e-6), "+ Towards unstable"],
  lowers: [() => halo(6, -1e-6), "− Towards stable"],
};

export const legendOf = (keys) =>
  Object.entries(KEYS)
    .filter(([key]) => keys.includes(key))
    .map(([, [draw, words]]) =>
      h("li", {}, svg("svg", { viewBox: "-11 -11 22 22", "aria-hidden": "true" }, draw()), words),
    );

/** The mark for a voltage in per unit. */
export function voltageMark(pu) {
  if (pu == null) return {};
  const arrow = pu < LOW_PU ? "▼" : pu > HIGH_PU ? "▲" : "";
  return { text: `${arrow}${pu.toFixed(2)}`, abnormal: Boolean(arrow) };
}
