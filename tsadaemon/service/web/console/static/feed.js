// Asks the daemon what is new, a few times a second, and keeps the answers as one state.

import { get } from "./api.js";

const EVERY_MS = 250;
const LOST_AFTER_MS = 3000;

function extended(pieces, added, spanS) {
  for (const piece of added) {
    const last = pieces.at(-1);
    const follows = last && piece.t_ms[0] > last.t_ms.at(-1) && `${piece.pmus}` === `${last.pmus}`;
    pieces = follows ? [...pieces, piece] : [piece];
  }
  return pieces.filter((piece) => pieces.at(-1).t_ms.at(-1) - piece.t_ms.at(-1) < spanS * 1e3);
}

/** Calls `onChange(state)` for ever. While the daemon does not answer, `state.lostSince` is set. */
export async function follow(onChange) {
  let state = { pieces: [], piecesAtMs: 0, alarms: [], latest: [] },
    after = 0,
    failures = 0,
    heardAt = new Date();
  for (;;) {
    try {
      const now = await get(`console/data/live/${after}`, LOST_AFTER_MS);
      [after, failures, heardAt] = [now.last_piece, 0, new Date()];
      state = {
        status: now.status,
        margins: now.margins,
        alarms: now.alarms,
        latest: now.latest,
        changes: now.changes,
        pmus: now.pmus,
        linesOut: now.lines_out,
        rateFps: now.rate_fps,
        testData: now.test_data,
        spanS: now.span_s,
        pieces: extended(state.pieces, now.pieces, now.span_s),
        piecesAtMs: now.pieces.length ? performance.now() : state.piecesAtMs,
      };
    } catch {
      // One request that fails at once may only have met a connection as it closed.
      if (++failures > 1 || new Date() - heardAt > LOST_AFTER_MS)
        state = { ...state, lostSince: heardAt.toISOString() };
      if (state.lostSince) [after, state.pieces] = [0, []];
    }
    try {
      onChange(state);
    } catch (error) {
      reportError(error); // a view's fault must not freeze the banner
    }
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}
