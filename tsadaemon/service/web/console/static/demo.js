// The demo's controls. Only `tsadaemon demo --console` has the route behind them.

import { get, post } from "./api.js";
import { h, show, showIfChanged } from "./dom.js";
import { verdictChip } from "./signs.js";
import { capital } from "./words.js";

const POOR_DATA = ["missing_pmus", "late_pmus", "off_clock_pmus", "packet_loss"];
const ACTIONS = {
  fault: { words: "Fault a line", fields: ["line", "duration_ms", ...POOR_DATA] },
  open: { words: "Open a line", fields: ["line", ...POOR_DATA] },
  trip: { words: "Trip a unit", fields: ["machine", ...POOR_DATA] },
  output: { words: "Move an output", fields: ["machine", "mw"] },
  restore: { words: "Put all back", fields: [] },
};
const INVITATION = "A simulated grid. Try a short fault and a long one, or raise an output and watch the margins.";

const wait = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1e3));
let kept; // between views, with what the visitor chose

function controls({ pmus, duration_ms, longest_ms }) {
  const field = (label, control) => h("label", { class: "field" }, label, control);
  const number = (label, name, max, value = 0, min = 0) =>
    field(label, h("input", { type: "number", name, min, max, value, required: true }));
  const actions = Object.entries(ACTIONS).map(([value, { words }]) => h("option", { value }, words));
  return [
    field("What happens", h("select", { name: "action" }, actions)),
    field("Line", h("select", { name: "line" })),
    field("Machine", h("select", { name: "machine" })),
    number("Output, MW", "mw", null),
    number("Cleared after, ms", "duration_ms", longest_ms, duration_ms, 30),
    number("Silent PMUs", "missing_pmus", pmus),
    number("Late PMUs", "late_pmus", pmus),
    number("Wrong clocks", "off_clock_pmus", pmus),
    number("Frames lost, %", "packet_loss", 50),
    h("button", { class: "primary" }, "Apply"),
  ];
}

/** A field that the action does not take is disabled, which also leaves it out of the form's data. */
function offerFields(form) {
  const wanted = ["action", ...ACTIONS[form.elements.action.value].fields];
  for (const control of form.querySelectorAll("[name]"))
    control.parentElement.hidden = control.disabled = !wanted.includes(control.name);
}

/** What was chosen stays so, for as long as it is on offer. */
function offer(select, values, suggested) {
  const chosen = values.includes(select.value) ? select.value : suggested;
  show(select, values.map((value) => h("option", { value, selected: value === chosen }, value.replace("-", "–"))));
}

function choiceIn(form) {
  const read = ([name, text]) => [name, form.elements[name].type === "number" ? Number(text) : text];
  const choice = Object.fromEntries([...new FormData(form)].map(read));
  return { ...choice, packet_loss: (choice.packet_loss ?? 0) / 100 };
}

function newPanel() {
  const verdict = h("p"),
    truth = h("p", {}, INVITATION);
  const element = h("form", { class: "panel controls demo", "aria-label": "Demo", onsubmit: apply, onchange: changed });
  let newestId = null,
    earlierId,
    outputsMw;

  const showOutput = () => (element.elements.mw.value = outputsMw[element.elements.machine.value]);

  function changed({ target }) {
    offerFields(element);
    if (target.name === "machine") showOutput();
  }

  /** At the start, and after each change to the grid. */
  async function readChoices() {
    const choices = await get("demo/faults");
    if (!outputsMw) offerFields(show(element, controls(choices), h("div", { class: "said", role: "status" }, verdict, truth)));
    outputsMw = choices.outputs_mw;
    offer(element.elements.line, choices.lines, choices.line);
    offer(element.elements.machine, Object.keys(outputsMw), choices.machine);
    showOutput();
  }

  async function apply(submission) {
    submission.preventDefault();
    const button = element.querySelector("button");
    [button.disabled, earlierId] = [true, newestId];
    try {
      const { story, begins_in_s, lasts_s } = await post("demo/faults", choiceIn(element));
      const toldAfterS = begins_in_s && begins_in_s + 1; // the daemon has its say first
      await readChoices();
      show(truth, "It is coming.");
      await wait(toldAfterS);
      show(truth, h("strong", {}, "In the simulation: "), `${capital(story)}.`);
      await wait(lasts_s - toldAfterS + 0.2);
    } catch (error) {
      show(truth, h("span", { class: "problem" }, capital(error.message)));
    }
    button.disabled = false;
  }

  function update({ latest }) {
    newestId = latest?.id ?? null;
    const answer = earlierId !== undefined && newestId !== earlierId && latest;
    showIfChanged(verdict, answer, () => answer && [h("strong", {}, "The verdict: "), verdictChip(answer)]);
  }

  readChoices();
  return { element, update };
}

export const demoPanel = () => (kept ??= newPanel());
