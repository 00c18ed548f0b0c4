// The demo's controls. Only `tsadaemon demo --console` has the route behind them.

import { get, post } from "./api.js";
import { h, show } from "./dom.js";
import { capital } from "./words.js";

const wait = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1e3));
let form; // kept between views, with what the visitor chose

function controls({ lines, pmus, line, duration_ms, longest_ms }, said) {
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
    said,
  ];
}

async function inject(said) {
  const { line, ...numbers } = Object.fromEntries(new FormData(form));
  const choice = Object.fromEntries(Object.entries(numbers).map(([name, value]) => [name, Number(value)]));
  const { story, fault_in_s, lasts_s } = await post("demo/faults", { ...choice, line, packet_loss: choice.packet_loss / 100 });
  show(said, "The fault is coming: watch the banner.");
  await wait(fault_in_s + 1);
  show(said, h("strong", {}, "In the simulation: "), `${capital(story)}.`);
  await wait(lasts_s - fault_in_s - 0.8);
}

export function demoPanel() {
  if (form) return form;
  const said = h("p", { class: "said", role: "status" }, "A simulated grid. Try a short fault, and then a long one.");
  form = h("form", { class: "panel controls demo", "aria-label": "Demo" });
  form.addEventListener("submit", async (submission) => {
    submission.preventDefault();
    const button = form.querySelector("button");
    button.disabled = true;
    await inject(said).catch((error) => show(said, error.message));
    button.disabled = false;
  });
  get("demo/faults").then((choices) => show(form, controls(choices, said)));
  return form;
}
