// The banner: the one thing that matters most now, readable across a room.

import { acknowledgeButton } from "./acknowledge.js";
import { h, showIfChanged } from "./dom.js";
import { alarmTags, eventLink, sign, testTag, verdictChip } from "./signs.js";
import { clock, count, lineName, moment, startOf } from "./words.js";

const STATES = { running: ["normal", "Watching"], degraded: ["degraded", "Degraded"], blind: ["blind", "Blind"] };

const urgency = (alarm) =>
  8 * !alarm.test + 4 * (alarm.outcome !== "held") + 2 * (alarm.severity === "critical") + !alarm.acknowledged;
export const mostUrgent = (alarms) => alarms.toSorted((a, b) => urgency(b) - urgency(a))[0];

function headline({ outcome, verdict }) {
  if (outcome === "slipped") return "Alarm: synchronism lost";
  return outcome === "held" ? "Alarm withdrawn" : `Alarm: ${verdict}`;
}

function ofStatus({ state, reason }) {
  const [kind, title] = STATES[state];
  return { kind, title, reason };
}

function content({ lostSince, status, alarms, latest }) {
  if (lostSince) {
    const reason = `No answer from the daemon since ${clock(lostSince)} UTC. Nothing here is current.`;
    const stood = mostUrgent(alarms);
    const also = stood && {
      kind: stood.severity,
      title: `${stood.test ? "Test alarm" : "Alarm"}, when last heard`,
      reason: stood.reason,
    };
    return { kind: "disconnected", title: "Disconnected", reason, also };
  }
  if (!status) return { kind: "neutral", title: "Connecting", reason: "Waiting for the daemon." };
  const alarm = mostUrgent(alarms);
  if (!alarm) return { ...ofStatus(status), latest };
  // An alarm never hides that the daemon can no longer see.
  const also = status.state === "running" ? null : ofStatus(status);
  const isOpen = location.hash === eventLink(alarm);
  return {
    kind: alarm.severity,
    title: headline(alarm),
    reason: alarm.reason,
    alarm,
    also,
    others: alarms.length - 1,
    isOpen,
  };
}

const aboutAlarm = (alarm, others) => [
  testTag(alarm),
  alarmTags(alarm),
  h("span", {}, `${moment(startOf(alarm))} UTC`),
  others > 0 && h("a", { href: "#/events?show=alarms" }, `and ${count(others, "other alarm")}`),
];

function aboutLatest(event) {
  const words = `Last event: ${moment(startOf(event))} UTC${event.line ? `, line ${lineName(event)}` : ""}`;
  return [h("a", { href: eventLink(event) }, words), verdictChip(event), testTag(event)];
}

function banner({ kind, title, reason, alarm, others, isOpen, latest }) {
  const about = alarm ? aboutAlarm(alarm, others) : latest && aboutLatest(latest);
  const actions = alarm && [
    !alarm.acknowledged && acknowledgeButton(alarm),
    !isOpen && h("a", { class: "button", href: eventLink(alarm) }, "Open event"),
  ];
  const words = [h("p", { class: "headline" }, title), h("p", { class: "reason" }, reason)];
  return h(
    "div",
    { class: `banner ${kind} ${alarm ? (alarm.acknowledged ? "seen" : "unseen") : ""}` },
    sign(kind),
    h("div", { class: "words" }, words, about && h("p", { class: "tags" }, about)),
    actions && h("div", { class: "actions" }, actions),
  );
}

const strip = ({ kind, title, reason }) =>
  h("p", { class: `also ${kind}` }, sign(kind), h("strong", {}, title), reason);

export function drawBanner(element, state) {
  const { also, ...now } = content(state),
    [main, beside, spoken] = element.children;
  document.title = `${now.alarm?.test ? "Test · " : ""}${now.title} · tsadaemon`;
  // Apart, so that a status that keeps changing neither takes a button from under a finger nor is read out.
  showIfChanged(main, now, () => banner(now));
  showIfChanged(beside, also, () => also && strip(also));
  const words = [now.alarm?.test && "Test", now.title, now.alarm?.reason, also?.title].filter(Boolean).join(". ");
  showIfChanged(spoken, words, () => words);
}
