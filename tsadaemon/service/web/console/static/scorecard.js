// The model's scorecard: how well it has predicted the stored events, and the plants whose files look wrong.

import { get } from "./api.js";
import { h, note, panel, showIfChanged, table } from "./dom.js";
import { chip, eventLink } from "./signs.js";
import { count, forOperator } from "./words.js";

const WAITING_MS = 2000;

const eventName = (id) => h("a", { class: "when", href: eventLink({ id }) }, id);

function listing(kind, title, [headings, ...rows], first, footer) {
  const cells = (row) => [first(row[0]), ...row.slice(1, -1), h("span", { class: "prose" }, row.at(-1))];
  return rows.length > 0 && panel(kind, title, null, h("div", { class: "events" }, table(headings, rows.map(cells))), footer);
}

function drawn({ card, tables, waiting, tests }) {
  const suspects = new Set(card.suspicions.map(({ plant }) => plant));
  const suspicion = ({ text, events }) =>
    h("li", {}, chip("degraded", "Suspect"), h("span", {}, `${text} `, h("a", { href: eventLink({ id: events.at(-1) }) }, "The latest")));
  return [
    h(
      "section",
      { class: "panel lead" },
      h("div", { class: "heading" }, h("h1", {}, "The model's scorecard"), tests && h("span", { class: "tag test" }, "Test")),
      card.bundles.length > 0 && note(`Plants are held to the files of ${card.bundles.join(" and ")}.`),
      h("ul", { class: "ailing suspicions" }, card.suspicions.map(suspicion)),
      card.summary.map((sentence) => h("p", {}, sentence)),
      waiting > 0 && h("p", { class: "caveat", role: "status" }, `Scoring ${count(waiting, "more event")}…`),
    ),
    listing(
      "by-plant",
      "Plants",
      tables.plants,
      (name) => (suspects.has(name) ? chip("degraded", name) : h("b", {}, name)),
      h("footer", {}, note(tables.meanings)),
    ),
    listing("by-event", "Events", tables.events, eventName),
  ];
}

export function scorecardView() {
  const element = h("div", { class: "event scorecard" }, h("section", { class: "panel body" }, note("Reading…")));
  let askedFor = null,
    dueMs = 0;

  async function update({ changes, showTests, status }) {
    const asking = `${[changes, showTests, status.bundle]}`;
    if (asking === askedFor || performance.now() < dueMs) return;
    [askedFor, dueMs] = [asking, Infinity];
    try {
      const found = await get(`api/scorecard?test=${showTests}`);
      showIfChanged(element, found, () => drawn(found));
      if (found.waiting) askedFor = null;
    } catch (error) {
      askedFor = null;
      showIfChanged(element, error.message, () => h("section", { class: "panel body" }, note(forOperator(error.message))));
    }
    dueMs = performance.now() + WAITING_MS;
  }

  return { element, update };
}
