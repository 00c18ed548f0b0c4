// The top of an event's time axis: a lane each for its disturbances, its revisions, its hazards and its slip.

import { INK, RED, plain } from "./charts.js";
import { at, letter, sentence } from "./event-words.js";
import { HAZARDS, capital, forOperator } from "./words.js";

const MARK_PX = 18,
  MOST_ROWS = 3;
const WARNING = "#f59324";
const LOOKS = {
  critical: { symbol: "octagon", color: RED, ink: "#fff" },
  warning: { symbol: "diamond", color: WARNING, ink: INK, size: 1.1 },
  none: { symbol: "circle", color: "#fff", ink: INK },
  disturbance: { symbol: "square", color: INK, ink: "#fff", size: 0.9 },
};

/** Marks that would cover each other take different rows. */
function inRows(marks, widthS) {
  const freeFrom = [];
  return marks.map((mark) => {
    const free = freeFrom.findIndex((from) => from <= mark.x);
    const row = free >= 0 ? free : freeFrom.length < MOST_ROWS ? freeFrom.length : freeFrom.indexOf(Math.min(...freeFrom));
    freeFrom[row] = mark.x + widthS;
    return { ...mark, row };
  });
}

/** For Plotly, and how many `rows` that takes. `secondsPerPx` allows for the screen's magnification `scale`. */
export function lanes({ revisions, story }, [fromS, untilS], secondsPerPx, scale) {
  const data = [],
    annotations = [];
  let rows = 0;

  function addMarks(all) {
    const marks = inRows(
      all.filter(({ x }) => x != null && x <= untilS),
      MARK_PX * secondsPerPx,
    );
    if (!marks.length) return;
    data.push({
      type: "scatter",
      mode: "markers+text",
      cliponaxis: false,
      x: marks.map(({ x }) => x),
      y: marks.map(({ row }) => rows + row),
      text: marks.map(({ text }) => text),
      textfont: { size: 11 * scale, weight: 700, color: marks.map(({ look }) => look.ink) },
      hovertext: marks.map(({ x, words }) => plain(`${at(x)}: ${words}`).replace(/(.{1,48})(\s|$)/g, "$1<br>")),
      hoverinfo: "text",
      marker: {
        size: marks.map(({ look }) => (MARK_PX - 1) * scale * (look.size ?? 1)),
        symbol: marks.map(({ look }) => look.symbol),
        color: marks.map(({ look }) => look.color),
        opacity: 1,
        line: { color: INK, width: 1 },
      },
    });
    rows += 1 + Math.max(...marks.map(({ row }) => row));
  }

  /** A row of its own, with its words on the side that has more room. */
  function addLabelled(x, words, trace) {
    if (x == null || x > untilS) return;
    const toTheLeft = x > (fromS + untilS) / 2;
    data.push({ type: "scatter", hoverinfo: "skip", cliponaxis: false, ...trace, y: trace.x.map(() => rows) });
    annotations.push({
      x,
      y: rows++,
      text: words,
      showarrow: false,
      xanchor: toTheLeft ? "right" : "left",
      xshift: (toTheLeft ? -7 : 7) * scale,
      font: { color: INK },
    });
  }

  addMarks(
    story.disturbances.map((one, k) => ({
      x: one.t_s ?? one.clear_s,
      text: letter(k),
      words: sentence(one),
      look: LOOKS.disturbance,
    })),
  );
  addMarks(
    revisions.map((one, k) => ({
      x: story.revisions[k].t_s,
      text: `${one.revision}`,
      words: forOperator(one.reason),
      look: LOOKS[one.severity ?? "none"],
    })),
  );
  for (const { kind, from_s, until_s } of story.hazards) {
    const line = { color: kind === "island" ? `${RED}66` : `${WARNING}88`, width: 14 };
    const ends = [from_s, Math.max(Math.min(until_s ?? untilS, untilS), from_s + 4 * secondsPerPx)];
    addLabelled(from_s, capital(HAZARDS[kind]), { mode: "lines", x: ends, line });
  }
  for (const [x, words, symbol] of [
    [story.predicted_slip_s, "Slip predicted for", "triangle-down-open"],
    [story.measured_slip_s, "Slip measured at", "triangle-down"],
  ])
    addLabelled(x, `${words} ${at(x)}`, { mode: "markers", x: [x], marker: { symbol, color: RED, size: 11 * scale } });
  return { data, annotations, rows: Math.max(rows, 1) };
}
