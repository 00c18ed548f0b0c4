// Acknowledging alarms. The dialog keeps the alarms and revisions that the operator saw, whatever arrives meanwhile.

import { eventPath, post } from "./api.js";
import { h, note, refocus } from "./dom.js";
import { forOperator, moment, startOf } from "./words.js";

const LONGEST_NOTE = 2000;
const drafts = new Map(); // notes that were left with Esc, neither sent nor cancelled

const asking = (events, label, key, kind) =>
  h("button", { class: kind, "data-key": key, onclick: ({ target }) => ask(events, label, target) }, label);

export const acknowledgeButton = (event, label = "Acknowledge") => asking([event], label, event.id, "primary");
export const acknowledgeAllButton = (events) => asking(events, `Acknowledge all ${events.length}`, "all", null);

const titleOf = (event) => `${event.test ? "Test alarm" : "Alarm"} of ${moment(startOf(event))} UTC`;

function about(events) {
  const heading = (words) => h("h2", { id: "asked" }, words);
  if (events.length === 1) return [heading(titleOf(events[0])), h("p", {}, forOperator(events[0].reason))];
  const item = (event) => h("li", {}, h("strong", {}, titleOf(event)), h("p", {}, forOperator(event.reason)));
  return [heading(`${events.length} alarms`), h("ul", { tabindex: 0, "aria-labelledby": "asked" }, events.map(item))];
}

function ask(events, label, opener) {
  const { key } = opener.dataset,
    waiting = new Set(events);
  const text = h(
    "textarea",
    { rows: 3, maxlength: LONGEST_NOTE, autofocus: true, oninput: () => drafts.set(key, text.value) },
    drafts.get(key),
  );
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: "primary" }, label);

  function finish() {
    drafts.delete(key);
    dialog.close();
  }

  /** One at a time, so that the browser keeps a connection free for the banner. One that fails holds up no other. */
  async function send(submission) {
    submission.preventDefault();
    confirm.disabled = true;
    const body = { note: text.value.trim().toWellFormed() };
    for (const event of [...waiting])
      await post(`${eventPath(event.id)}/acknowledgements`, { ...body, revision: event.revision }).then(
        () => waiting.delete(event),
        (error) => (problem.textContent = `${events.length > 1 ? `${titleOf(event)}: ` : ""}${error.message}`),
      );
    confirm.disabled = false;
    if (!waiting.size) finish();
  }

  const dialog = h(
    "dialog",
    { "aria-labelledby": "asked", onclose: () => (dialog.remove(), refocus(document.body, opener)) },
    h(
      "form",
      { onsubmit: send },
      about(events),
      h("label", { class: "field" }, "Note: who you are, and what was done", text),
      note("Acknowledging says that the alarm was seen, not that it is over. Esc keeps the note for later."),
      problem,
      h("div", { class: "actions" }, h("button", { type: "button", onclick: finish }, "Cancel"), confirm),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
