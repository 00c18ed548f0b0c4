// The worst margin over the last hours. Stretches that were insecure, or unknown, are shaded.

import { get } from "./api.js";
import { INK, chart, curve, plot } from "./charts.js";
import { h, magnification } from "./dom.js";

const HOURS = 6,
  SHORTEST_MS = 300e3;
const REDRAW_MS = 3e3,
  REREAD_MS = 60e3;
const OFF_AFTER_MS = 120e3; // a point is stored each minute, so over a longer gap the daemon was off
const BRIDGED_SHARE = 1 / 300; // of the time axis: about a pixel
const UNIT = "ms";
const SHADES = { insecure: "#f5932455", unknown: "#69309a22" };

/** Each point lasts until the next. Gives [from, to, state, margin in ms], with nothing left out. */
function stretches(points, nowMs) {
  return points.flatMap(({ time, state, cct_s, clearing_s }, k) => {
    const [from, next] = [Date.parse(time), k + 1 < points.length ? Date.parse(points[k + 1].time) : nowMs];
    const to = Math.min(next, from + OFF_AFTER_MS);
    const margin = state === "unknown" || cct_s == null ? null : (cct_s - clearing_s) * 1e3;
    return [[from, to, state, margin], ...(to < next ? [[to, next, "unknown", null]] : [])];
  });
}

/** Each switching makes the margins unknown for seconds. That is shaded, but would break the line into specks. */
function lineThrough(all, bridgedMs) {
  const known = all.filter(([, , , margin]) => margin != null);
  return known.flatMap((one, k) => (k && one[0] - known[k - 1][1] > bridgedMs ? [[one[0], one[0], "unknown", null], one] : [one]));
}

function figure(points, nowMs) {
  const all = stretches(points, nowMs),
    fromMs = Math.min(all[0]?.[0] ?? nowMs, nowMs - SHORTEST_MS),
    drawn = lineThrough(all, BRIDGED_SHARE * (nowMs - fromMs));
  const utc = (ms) => new Date(ms).toISOString().slice(0, -1),
    ends = (some) => some.flatMap(([from, to]) => [utc(from), utc(to)]),
    y = drawn.flatMap(([, , , margin]) => [margin, margin]);
  const shade = (state) =>
    curve(
      ends(all),
      all.flatMap((one) => Array(2).fill(Number(one[2] === state))),
      { width: 0 },
      { yaxis: "y2", fill: "tozeroy", fillcolor: SHADES[state] },
    );
  const [low, high] = [Math.min(-10, ...y), Math.max(40, ...y)];
  return [
    [shade("unknown"), shade("insecure"), curve(ends(drawn), y, { color: INK, width: 1.5 * magnification() })],
    {
      xaxis: { type: "date", range: [utc(fromMs), utc(nowMs)], tickformat: "%H:%M", ticksuffix: "", nticks: 5 },
      yaxis: { range: [1.2 * low, 1.2 * high], zeroline: true, tickmode: "auto", nticks: 5, overlaying: "y2" },
      yaxis2: { range: [0, 1], visible: false },
    },
  ];
}

export function marginTrend() {
  const element = chart(`The worst margin, over up to ${HOURS} hours`);
  const unit = h("span", {}, UNIT);
  let points = [],
    dueMs = 0,
    rereadMs = 0;

  /** Between readings of the stored history, what is current is added to it. */
  async function update({ state, contingencies: [worst] }, time) {
    if (document.hidden || performance.now() < dueMs) return;
    dueMs = Infinity;
    try {
      if (performance.now() >= rereadMs) {
        rereadMs = performance.now() + REREAD_MS;
        [points, unit.textContent] = [await get(`api/margins/history?hours=${HOURS}`), UNIT];
      }
      if (!(points.at(-1)?.time >= time)) points.push({ ...worst, state, time });
      await plot(element, ...figure(points, Date.parse(time) + 1e3), true);
    } catch {
      unit.textContent = "cannot be read now";
    }
    dueMs = performance.now() + REDRAW_MS;
  }

  const keys = Object.keys(SHADES).map((state) => h("span", { class: `shade ${state}` }, state));
  return { element: h("figure", { class: "trend" }, h("figcaption", {}, "Worst margin", unit, keys), element), update };
}
