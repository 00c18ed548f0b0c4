// The hazards that are measured now, with their places and figures.

import { h, note, panel, showIfChanged } from "./dom.js";
import { chip, testTag } from "./signs.js";
import { HAZARDS, amount, capital, clock, listed } from "./words.js";

const FIGURES = {
  amplitude_deg: (deg) => amount(deg, 0, "° swing"),
  hz: (hz) => amount(hz, 2, " Hz"),
  damping: (ratio) => amount(100 * ratio, 1, "% damping"),
  v_pu: (pu) => `down to ${amount(pu, 2, " pu")}`,
  deg_per_s: (rate) => amount(rate, 1, "° a second"),
};

function line(hazard, event, nameOf) {
  const figures = Object.entries(FIGURES).flatMap(([name, say]) => (hazard[name] == null ? [] : say(hazard[name])));
  const { kind, buses, pmus = [] } = hazard;
  const place = buses.length ? `${buses.length > 1 ? "Buses" : "Bus"} ${listed(buses.map(nameOf))}` : listed(pmus);
  return h(
    "li",
    {},
    h(
      "p",
      { class: "tags" },
      chip(kind === "island" ? "critical" : "warning", capital(HAZARDS[kind])),
      testTag(event),
      h("strong", {}, figures.join(", ")),
    ),
    note(`${place}, at ${clock(event.as_of)} UTC`),
  );
}

/** `nameOf(number)` names a bus. */
export function hazardsPanel(nameOf) {
  const body = h("div", { class: "body" });
  const element = panel("hazards", "Hazards", null, body);

  function update({ alarms, status }) {
    const events = alarms.filter(({ active, hazards }) => active && hazards.length),
      isBlind = status.state === "blind";
    const lines = () => events.flatMap((event) => event.hazards.map((hazard) => line(hazard, event, nameOf)));
    const none = isBlind ? "Not known while the daemon is blind." : "None is measured.";
    element.classList.toggle("standing", events.length > 0);
    showIfChanged(body, [events, none], () => (events.length ? h("ul", {}, lines()) : note(none)));
  }

  return { element, update };
}
