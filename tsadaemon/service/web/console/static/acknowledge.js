// Acknowledging an alarm. The dialog keeps the revision that the operator saw, whatever arrives meanwhile.

import { eventPath, post } from "./api.js";
import { h, note } from "./dom.js";
import { moment, startOf } from "./words.js";

const LONGEST_NOTE = 2000;

export const acknowledgeButton = (event, label = "Acknowledge") =>
  h("button", { class: "primary", onclick: () => ask(event, label) }, label);

function ask(event, label) {
  const text = h("textarea", { rows: 3, maxlength: LONGEST_NOTE, autofocus: true });
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: "primary" }, label);

  async function send(submission) {
    submission.preventDefault();
    confirm.disabled = true;
    try {
      await post(`${eventPath(event.id)}/acknowledgements`, {
        revision: event.revision,
        note: text.value.trim().toWellFormed(),
      });
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      confirm.disabled = false;
    }
  }

  const dialog = h(
    "dialog",
    { "aria-labelledby": "asked", onclose: () => dialog.remove() },
    h(
      "form",
      { onsubmit: send },
      h("h2", { id: "asked" }, `${event.test ? "Test alarm" : "Alarm"} of ${moment(startOf(event))} UTC`),
      h("p", {}, event.reason),
      h("label", { class: "field" }, "Note: who you are, and what was done", text),
      note("The note is stored with the event. Acknowledging says that the alarm was seen, not that it is over."),
      problem,
      h("div", { class: "actions" }, h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"), confirm),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}
