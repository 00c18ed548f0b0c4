// The live view's rolling plots.

import { GREY, QUANTITIES, broken, chart, curve, plot, rangeOf } from "./charts.js";
import { h, magnification, panel } from "./dom.js";

const REDRAW_MS = 500;
const STOPPED_MS = 1000;
const MOST_SHARE = 0.2; // of the browser's time: a slow one redraws less often

function figure(quantity, pieces, nowMs, spanS, pmuCount) {
  const x = pieces.flatMap((piece) => piece.t_ms.map((ms) => (ms - nowMs) / 1e3));
  const [lowest, highest] = ["lowest", "highest"].map((edge) => pieces.flatMap((piece) => piece[quantity][edge]));
  const curves = (pieces.at(-1)?.pmus ?? []).map((_, k) => pieces.flatMap((piece) => piece[quantity].curves[k]));
  // One trace with gaps draws many times faster than one for each PMU.
  const parts = curves.map((y) => broken(x, y, quantity));
  const [xs, ys] = [0, 1].map((axis) => parts.flatMap((part) => [...part[axis], null]));
  const inSight = (y) => y.filter((_, k) => x[k] >= -spanS);
  const edges = curves.length < pmuCount ? [lowest, highest] : [];
  return [
    [
      curve(xs, ys, { color: GREY, width: 0.7 * magnification() }),
      ...edges.map((y) => curve(...broken(x, y, quantity), { color: GREY, width: magnification() })),
    ],
    { xaxis: { range: [-spanS, 0], dtick: 5 }, yaxis: { range: rangeOf(quantity, inSight(lowest), inSight(highest)) } },
  ];
}

export function rollingPlots() {
  const charts = Object.entries(QUANTITIES).map(([quantity, { title }]) => [
    quantity,
    chart(`${title} of each PMU, lately`),
  ]);
  let dueMs = 0;

  async function update({ pieces, piecesAtMs, spanS, pmus }) {
    const beganMs = performance.now();
    if (beganMs < dueMs || document.hidden) return;
    dueMs = Infinity;
    // When the data stops, the plots roll on and empty, so that they never look alive.
    const silentMs = Math.max(beganMs - piecesAtMs - STOPPED_MS, 0);
    const nowMs = (pieces.at(-1)?.t_ms.at(-1) ?? 0) + silentMs;
    try {
      for (const [quantity, element] of charts)
        await plot(element, ...figure(quantity, pieces, nowMs, spanS, pmus.length), true);
    } finally {
      dueMs = beganMs + Math.min(Math.max(REDRAW_MS, (performance.now() - beganMs) / MOST_SHARE), 6 * REDRAW_MS);
    }
  }

  const panels = charts.map(([quantity, element]) => {
    const { title, unit } = QUANTITIES[quantity];
    return panel("plot", title, h("span", {}, unit), element);
  });
  return { element: h("div", { class: "rolling" }, panels), update };
}
