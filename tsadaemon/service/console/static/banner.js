// The banner: the one thing that matters most now, readable across a room.

import { acknowledgeButton } from "./acknowledge.js";
import { h, showIfChanged } from "./dom.js";
import { alarmTags, eventLink, sign, testTag } from "./signs.js";
import { clock, count, moment, startOf } from "./words.js";

const STATES = { running: ["normal", "Watching"], degraded: ["degraded", "Degraded"], blind: ["blind", "Blind"] };

const urgency = (alarm) => 4 * !alarm.test + 2 * (alarm.severity === "critical") + !alarm.acknowledged;
export const mostUrgent = (alarms) => alarms.toSorted((a, b) => urgency(b) - urgency(a))[0];

function headline({ outcome, verdict }) {
  if (outcome === "slipped") return "Alarm: synchronism lost";
  return outcome === "held" ? "Alarm withdrawn" : `Alarm: ${verdict}`;
}

function ofStatus({ state, reason }) {
  const [kind, title] = STATES[state];
  return { kind, title, reason };
}

function content({ lostSince, status, alarms }) {
  if (lostSince) {
    const reason = `No answer from the daemon since ${clock(lostSince)} UTC. Nothing here is current.`;
    return { kind: "disconnected", title: "Disconnected", reason };
  }
  if (!status) return { kind: "neutral", title: "Connecting", reason: "Waiting for the daemon." };
  const alarm = mostUrgent(alarms);
  if (!alarm) return ofStatus(status);
  // An alarm never hides that the daemon can no longer see.
  const also = status.state === "running" ? null : ofStatus(status);
  return { kind: alarm.severity, title: headline(alarm), reason: alarm.reason, alarm, also, others: alarms.length - 1 };
}

export function drawBanner(element, state) {
  const now = content(state);
  const { kind, title, reason, alarm, also, others } = now;
  document.title = `${alarm?.test ? "Test · " : ""}${title} · tsadaemon`;
  element.dataset.state = kind;
  if (!element.firstChild) element.append(h("div", { "aria-live": "assertive" }));
  showIfChanged(element.firstChild, now, () => [
    h(
      "div",
      { class: `banner ${kind} ${alarm ? (alarm.acknowledged ? "seen" : "unseen") : ""}` },
      sign(kind),
      h(
        "div",
        { class: "words" },
        h("p", { class: "headline" }, title),
        h("p", { class: "reason" }, reason),
        alarm &&
          h(
            "p",
            { class: "tags" },
            testTag(alarm),
            alarmTags(alarm),
            h("span", {}, `${moment(startOf(alarm))} UTC`),
            others > 0 && h("a", { href: "#/events?show=alarms" }, `and ${count(others, "other alarm")}`),
          ),
      ),
      alarm &&
        h(
          "div",
          { class: "actions" },
          !alarm.acknowledged && acknowledgeButton(alarm),
          h("a", { class: "button", href: eventLink(alarm) }, "Open event"),
        ),
    ),
    also && h("p", { class: `also ${also.kind}` }, sign(also.kind), h("strong", {}, also.title), also.reason),
  ]);
}
