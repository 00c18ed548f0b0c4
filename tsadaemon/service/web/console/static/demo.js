// The demo's controls. Only `tsadaemon demo --console` has the route behind them.

import { get, post } from "./api.js";
import { h, show, showIfChanged } from "./dom.js";
import { verdictChip } from "./signs.js";
import { capital } from "./words.js";

const wait = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1e3));
let kept; // between views, with what the visitor chose

function controls({ lines, pmus, line, duration_ms, longest_ms }) {
  const number = (label, name, max, value = 0, min = 0) =>
    h("label", { class: "field" }, label, h("input", { type: "number", name, min, max, value, required: true }));
  const options = lines.map((name) => h("option", { value: name, selected: name === line }, name.replace("-", "–")));
  return [
    h("label", { class: "field" }, "Fault on line", h("select", { name: "line" }, options)),
    number("Cleared after, ms", "duration_ms", longest_ms, duration_ms, 30),
    number("Silent PMUs", "missing_pmus", pmus),
    number("Late PMUs", "late_pmus", pmus),
    number("Wrong clocks", "off_clock_pmus", pmus),
    number("Frames lost, %", "packet_loss", 50),
    h("button", { class: "primary" }, "Apply the fault"),
  ];
}

function choiceIn(form) {
  const { line, ...numbers } = Object.fromEntries(new FormData(form));
  const choice = Object.fromEntries(Object.entries(numbers).map(([name, value]) => [name, Number(value)]));
  return { ...choice, line, packet_loss: choice.packet_loss / 100 };
}

function newPanel() {
  const verdict = h("p"),
    truth = h("p", {}, "A simulated grid. Try a short fault, and then a long one.");
  const element = h("form", { class: "panel controls demo", "aria-label": "Demo", onsubmit: inject });
  let newestId = null,
    earlierId;

  async function inject(submission) {
    submission.preventDefault();
    const button = element.querySelector("button");
    [button.disabled, earlierId] = [true, newestId];
    try {
      const { story, fault_in_s, lasts_s } = await post("demo/faults", choiceIn(element));
      show(truth, "The fault is coming.");
      await wait(fault_in_s + 1);
      show(truth, h("strong", {}, "In the simulation: "), `${capital(story)}.`);
      await wait(lasts_s - fault_in_s - 0.8);
    } catch (error) {
      show(truth, error.message);
    }
    button.disabled = false;
  }

  function update({ latest }) {
    newestId = latest?.id ?? null;
    const answer = earlierId !== undefined && newestId !== earlierId && latest;
    showIfChanged(verdict, answer, () => answer && [h("strong", {}, "The verdict: "), verdictChip(answer)]);
  }

  const said = h("div", { class: "said", role: "status" }, verdict, truth);
  get("demo/faults").then((choices) => show(element, controls(choices), said));
  return { element, update };
}

export const demoPanel = () => (kept ??= newPanel());
