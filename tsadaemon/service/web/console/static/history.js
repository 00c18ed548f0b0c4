// The searchable history, and the list of events that the live view also shows.

import { amend, linkWith } from "./address.js";
import { get } from "./api.js";
import { h, note, panel, show, showIfChanged, table } from "./dom.js";
import { shortTitle } from "./event-words.js";
import { alarmState, alarmTags, eventLink, testTag, verdictChip } from "./signs.js";
import { NONE, capital, forOperator, moment, outcomeName, percent, startOf } from "./words.js";

const PAGE = 50,
  TYPING_MS = 200,
  REREAD_MS = 1000;
const VERDICTS = ["unstable", "uncertain", "unassessable", "stable"];
const KINDS = new Map([["", "All events"], ["alarms", "Alarms"], ...VERDICTS.map((one) => [one, capital(one)])]);
const OF_THE_EVENT = ["time", "id", "test"];

const marked = (parts) => parts.map((part, k) => (k % 2 ? h("mark", {}, part) : forOperator(part)));

/** The latest reason, and under it whatever else the search found. */
function reasonWithMatches({ reason, revision, matches = [] }) {
  const own = matches.find((one) => one.field === "reason" && one.revision === revision);
  const where = (one) =>
    one.field === "note" || OF_THE_EVENT.includes(one.field)
      ? capital(one.field)
      : `Revision ${one.revision}, ${one.field}`;
  return [
    h("span", { class: "prose" }, marked(own?.parts ?? [reason])),
    matches
      .filter((one) => one !== own)
      .map((one) => h("span", { class: "prose match" }, `${where(one)}: `, marked(one.parts))),
  ];
}

function eventTable(events, alarms, withReasons) {
  const row = (event) => {
    const alarm = alarmState(event, alarms);
    return [
      [h("a", { class: "when", href: eventLink(event) }, moment(startOf(event))), " ", testTag(event)],
      shortTitle(event),
      verdictChip(event),
      percent(event.p_unstable),
      outcomeName(event.outcome),
      alarm ? h("span", { class: "tags" }, alarmTags(alarm)) : NONE,
      ...(withReasons ? [reasonWithMatches(event)] : []),
    ];
  };
  const headings = ["Time, UTC", "Event", "Verdict", "P(unstable)", "Outcome", "Alarm"];
  return table(withReasons ? [...headings, "Reason"] : headings, events.map(row));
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
      const found = await get(`api/events?${search}`); // one more than a page, to know whether another follows
      [events, problem] = [found.slice(0, limit), null];
      await onPage?.(events, found.length > limit, search);
    } catch (error) {
      [problem, askedFor] = [error.message, null];
    }
    [waiting, rereadMs] = [false, performance.now() + REREAD_MS];
    update(latest);
  }

  function nothing(showTests) {
    if (!events) return note("Reading…");
    if (query().before)
      return h(
        "p",
        { class: "problem" },
        "This page of the history is gone, or the link to it is damaged. ",
        h("a", { href: linkWith({ before: "", scroll: "" }) }, "Show the newest events"),
      );
    const none = Object.keys(query()).length ? "No event matches." : "No events yet.";
    return note(none, !showTests && " Test events are hidden.");
  }

  function update(state) {
    latest = state;
    const search = `${new URLSearchParams({ limit: limit + 1, ...query(), ...(!state.showTests && { test: false }) })}`;
    if (!waiting && (search !== asked || (state.changes !== askedFor && performance.now() > rereadMs))) {
      [asked, askedFor] = [search, state.changes];
      read(search);
    }
    showIfChanged(element, [events, problem, state.alarms, state.showTests, !events?.length && search], () => {
      if (problem) return h("p", { class: "problem body" }, problem);
      if (events?.length) return eventTable(events, state.alarms, Boolean(onPage));
      return h("div", { class: "body" }, nothing(state.showTests));
    });
  }

  return { element, update, refresh: () => latest && update(latest) };
}

/** What `before` the page of newer events has: none if it is the first page, and null if there is no such page. */
async function newerPage(search, firstId) {
  const asked = new URLSearchParams(search);
  if (!asked.has("before") || !firstId) return null;
  asked.delete("before");
  asked.set("after", firstId);
  const newer = await get(`api/events?${asked}`);
  return newer.length > PAGE ? newer[0].id : newer.length ? "" : null;
}

export function historyView(parameters) {
  const text = h("input", {
    type: "search",
    value: parameters.get("text"),
    maxlength: 500,
    placeholder: "Date, line, reason or note",
  });
  const shown = parameters.get("show") ?? "";
  const kind = h(
    "select",
    {},
    [...KINDS].map(([value, label]) => h("option", { value, selected: value === shown }, label)),
  );
  const damage = h("p", { class: "problem" }, !KINDS.has(shown) && "This link is damaged, so all events are shown.");
  const paging = h("div", { class: "joined" });
  let before = parameters.get("before"),
    words = text.value.trim(),
    typing;

  function choose() {
    [words, before] = [text.value.trim(), null];
    amend({ text: text.value, show: kind.value, before });
    show(damage);
    list.refresh();
  }

  function offerPages(newer, older) {
    const button = (label, to) =>
      h("button", { disabled: to == null, onclick: () => (location.hash = linkWith({ before: to, scroll: "" })) }, label);
    showIfChanged(paging, [newer, older], () => [button("Newer", newer), button("Older", older)]);
  }

  const list = eventList(PAGE, {
    query: () => ({
      ...(words && { text: words }),
      ...(kind.value && (kind.value === "alarms" ? { alarmed: true } : { verdict: kind.value })),
      ...(before && { before }),
    }),
    onPage: async (events, hasOlder, search) =>
      offerPages(await newerPage(search, events[0]?.id), hasOlder ? events.at(-1).id : null),
  });
  const soon = () => (clearTimeout(typing), (typing = setTimeout(() => form.isConnected && choose(), TYPING_MS)));
  const form = h(
    "form",
    { class: "controls body", role: "search", oninput: soon, onsubmit: (submission) => submission.preventDefault() },
    h("label", { class: "field wide" }, "Search", text),
    h("label", { class: "field" }, "Show", kind),
    damage,
  );
  offerPages(null, null);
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
