// Charts in the console's style. Plotly is large, so it loads after the banner is up.

import { h, magnification } from "./dom.js";

export const INK = "#22272c",
  GREY = "#737d87",
  RED = "#b3141c",
  AMBER = "#a35c00";
const RULE = "#dcdfe2",
  SOFT = "#525b64";

export const QUANTITIES = {
  angle: { title: "Voltage angle", unit: "degrees from the mean", least: () => [-30, 30] },
  voltage: { title: "Voltage", unit: "pu", least: () => [0.9, 1.1] },
  frequency: { title: "Frequency", unit: "Hz", least: (usual) => (usual < 55 ? [49.9, 50.1] : [59.9, 60.1]) },
};

const plotly =
  window.Plotly ??
  new Promise((resolve) => {
    document.head.append(h("script", { src: "console/plotly.min.js", onload: () => resolve(window.Plotly) }));
  });

/** Plotly reads tags in its labels. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const curve = (x, y, line, more = {}) => ({
  type: "scatter",
  mode: "lines",
  x,
  y,
  line,
  hoverinfo: "skip",
  ...more,
});

/** Never narrower than the normal range, so that noise looks like noise. */
export function rangeOf(quantity, lowest, highest) {
  const seen = [...lowest, ...highest].filter((value) => value != null);
  const all = [...seen, ...QUANTITIES[quantity].least(seen[0])];
  const low = Math.min(...all),
    high = Math.max(...all);
  return [low - (high - low) / 20, high + (high - low) / 20];
}

/** A few lost frames are bridged. A longer silence, or an angle's wrapping round, breaks the line. */
export function broken(x, y, quantity) {
  const bridgedS = Math.max(0.3, 1.5 * (x[1] - x[0]));
  const xs = [],
    ys = [];
  y.forEach((value, k) => {
    if (value == null) return;
    if (x[k] - xs.at(-1) > bridgedS || (quantity === "angle" && Math.abs(value - ys.at(-1)) > 180))
      (xs.push(x[k]), ys.push(null));
    (xs.push(x[k]), ys.push(value));
  });
  return [xs, ys];
}

export function chart(label) {
  const element = h("div", { class: "chart", role: "img", "aria-label": label });
  new ResizeObserver(() => element.data && element.offsetWidth && window.Plotly.Plots.resize(element)).observe(element);
  return element;
}

export async function plot(element, data, { xaxis, yaxis, ...layout }, still = false) {
  const Plotly = await plotly;
  if (!element.isConnected) return;
  const scale = magnification();
  const axis = { gridcolor: RULE, zeroline: false, fixedrange: true, ticklabelstandoff: 4 };
  await Plotly.react(
    element,
    data,
    {
      margin: { l: 52 * scale, r: 14 * scale, t: 6 * scale, b: 24 * scale },
      font: { family: getComputedStyle(element).fontFamily, size: 12 * scale, color: SOFT },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      showlegend: false,
      hovermode: "closest",
      hoverlabel: { bgcolor: "#fff", font: { color: INK }, namelength: -1 },
      xaxis: { ...axis, ticksuffix: " s", ...xaxis },
      yaxis: { ...axis, nticks: 6, ...yaxis },
      ...layout,
    },
    { displayModeBar: false, staticPlot: still, showTips: false },
  );
}

/** Call before charts leave the page for good. */
export function release(parent) {
  for (const element of parent.querySelectorAll(".chart")) window.Plotly?.purge(element);
}
