// The event view in the console: read from the store, kept up to date, and open to acknowledgement.

import { acknowledgeButton } from "./acknowledge.js";
import { eventPath, get } from "./api.js";
import { release } from "./charts.js";
import { h, note, refocus, show, showIfChanged } from "./dom.js";
import { eventView } from "./event.js";
import { alarmState, alarmTags } from "./signs.js";
import { moment } from "./words.js";

const REREAD_MS = 500,
  RETRY_MS = 2000;

const alarmLines = (event, alarm) => [
  h(
    "div",
    { class: "heading" },
    h("h2", {}, "Alarm"),
    h("span", { class: "tags" }, alarmTags(alarm)),
    h("div", { class: "actions" }, acknowledgeButton(event, alarm.acknowledged ? "Add a note" : "Acknowledge")),
  ),
  h(
    "ul",
    { class: "notes" },
    event.acknowledgements.map(({ time, revision, note: text }) =>
      h("li", {}, note(`${moment(time).slice(0, 19)} UTC, revision ${revision}`), h("p", {}, text || "No note.")),
    ),
  ),
];

export function storedEventView({ grid }, id) {
  const element = h("div", {}, h("section", { class: "panel body" }, note("Reading the event…")));
  const alarm = h("div", { class: "alarm" });
  const dataPath = `console/data/events/${encodeURIComponent(id)}`;
  let event = null,
    view = null,
    explanation = null,
    askedFor = null,
    dueMs = 0;

  function draw(absent) {
    const explain = async () => (explanation = await get(`${eventPath(id)}/explanation`));
    const actions =
      view &&
      h("a", { class: "button", href: `${eventPath(id)}/recording.csv`, download: "" }, "Download the recording");
    const focused = document.activeElement;
    release(element);
    show(element, eventView(event, view, grid, { explanation, explain, actions, alarm, absent }));
    refocus(element, focused);
  }

  async function read() {
    const before = event;
    event = await get(`${dataPath}/story`);
    if (event.story.decisive !== before?.story.decisive) explanation = null;
    if (view && event.revision === before.revision) return;
    if (!view) draw("Reading the recording…");
    try {
      view = await get(dataPath);
      draw();
    } catch (error) {
      view = null;
      draw(error.message);
    }
  }

  function update({ changes, alarms }) {
    const state = event && alarmState(event, alarms);
    if (state) showIfChanged(alarm, [state, event], () => alarmLines(event, state));
    if (changes === askedFor || performance.now() < dueMs) return;
    [askedFor, dueMs] = [changes, Infinity];
    read().then(
      () => (dueMs = performance.now() + REREAD_MS),
      (error) => {
        // Else a verdict that has since been revised would stay up until the next event.
        [askedFor, dueMs] = [null, performance.now() + RETRY_MS];
        if (!event) show(element, h("section", { class: "panel body" }, h("p", { class: "problem" }, error.message)));
      },
    );
  }

  return { element, update };
}
