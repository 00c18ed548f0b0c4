// The searchable history, and the list of events that the live view also shows.

import { get } from "./api.js";
import { h, note, panel, showIfChanged, table } from "./dom.js";
import { alarmState, alarmTags, eventLink, testTag, verdictChip } from "./signs.js";
import { NONE, capital, lineName, moment, outcomeName, percent, startOf } from "./words.js";

const PAGE = 50,
  TYPING_MS = 200,
  REREAD_MS = 1000;
const VERDICTS = ["unstable", "uncertain", "unassessable", "stable"];

function eventTable(events, alarms, withReasons) {
  const row = (event) => {
    const alarm = alarmState(event, alarms);
    return [
      [h("a", { class: "when", href: eventLink(event) }, moment(startOf(event))), " ", testTag(event)],
      verdictChip(event),
      percent(event.p_unstable),
      lineName(event),
      outcomeName(event.outcome),
      alarm ? h("span", { class: "tags" }, alarmTags(alarm)) : NONE,
      ...(withReasons ? [h("span", { class: "prose" }, event.reason)] : []),
    ];
  };
  const headings = [
    "Time, UTC",
    "Verdict",
    "P(unstable)",
    "Line",
    "Outcome",
    "Alarm",
    ...(withReasons ? ["Reason"] : []),
  ];
  return table(headings, events.map(row));
}

/** Reads the store again when the query or any event has changed, one request at a time. */
export function eventList(limit, { query = () => ({}), onPage } = {}) {
  const element = h("div", { class: "events" });
  let events = null,
    problem = null,
    asked = null,
    askedFor = null,
    rereadMs = 0,
    waiting = false,
    latest;

  async function read(search) {
    waiting = true;
    try {
      [events, problem] = [await get(`api/events?${search}`), null];
      onPage?.(events);
    } catch (error) {
      [problem, askedFor] = [error.message, null];
    }
    [waiting, rereadMs] = [false, performance.now() + REREAD_MS];
    update(latest);
  }

  function update(state) {
    latest = state;
    const search = `${new URLSearchParams({ limit, ...query(), ...(!state.showTests && { test: false }) })}`;
    if (!waiting && (search !== asked || (state.changes !== askedFor && performance.now() > rereadMs))) {
      [asked, askedFor] = [search, state.changes];
      read(search);
    }
    showIfChanged(element, [events, problem, state.alarms, state.showTests], () => {
      if (problem) return h("p", { class: "problem body" }, problem);
      if (events?.length) return eventTable(events, state.alarms, Boolean(onPage));
      const none = `${Object.keys(query()).length ? "No event matches" : "No events yet"}.${state.showTests ? "" : " Test events are hidden."}`;
      return h("div", { class: "body" }, note(events ? none : "Reading…"));
    });
  }

  return { element, update, refresh: () => latest && update(latest) };
}

export function historyView(parameters) {
  const text = h("input", { type: "search", value: parameters.get("text"), placeholder: "Date, line, reason or note" });
  const kinds = [["", "All events"], ["alarms", "Alarms"], ...VERDICTS.map((verdict) => [verdict, capital(verdict)])];
  const kind = h(
    "select",
    {},
    kinds.map(([value, label]) => h("option", { value, selected: value === parameters.get("show") }, label)),
  );
  let chosen = {},
    pages = [],
    lastId = null,
    typing;

  function choose() {
    const words = text.value.trim().replaceAll("–", "-");
    chosen = {
      ...(words && { text: words }),
      ...(kind.value && (kind.value === "alarms" ? { alarmed: true } : { verdict: kind.value })),
    };
    // In the address, so that Back from an event returns to the same search.
    history.replaceState(null, "", `#/events?${new URLSearchParams({ text: text.value, show: kind.value })}`);
    turnTo([]);
  }

  function turnTo(next) {
    pages = next;
    list.refresh();
  }

  const newer = h("button", { disabled: true, onclick: () => turnTo(pages.slice(0, -1)) }, "Newer");
  const older = h("button", { disabled: true, onclick: () => turnTo([...pages, lastId]) }, "Older");
  const list = eventList(PAGE, {
    query: () => ({ ...chosen, ...(pages.length > 0 && { before: pages.at(-1) }) }),
    onPage(events) {
      lastId = events.at(-1)?.id;
      [newer.disabled, older.disabled] = [!pages.length, events.length < PAGE];
    },
  });
  const soon = () => (clearTimeout(typing), (typing = setTimeout(() => form.isConnected && choose(), TYPING_MS)));
  const form = h(
    "form",
    { class: "controls body", role: "search", oninput: soon, onsubmit: (submission) => submission.preventDefault() },
    h("label", { class: "field wide" }, "Search", text),
    h("label", { class: "field" }, "Show", kind),
  );
  choose();
  const paging = h("div", { class: "joined" }, newer, older);
  return {
    element: h(
      "div",
      {},
      h("h1", { class: "spoken" }, "Events"),
      panel("history", "History", paging, form, list.element),
    ),
    update: list.update,
  };
}
