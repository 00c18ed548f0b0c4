// The banner: the one thing that matters most now, readable across a room. All else that stands is under it.

import { acknowledgeButton } from "./acknowledge.js";
import { drawAlarmList } from "./alarm-list.js";
import { h, showIfChanged } from "./dom.js";
import { aboutAlarm, chip, eventLink, sign, testTag, verdictChip } from "./signs.js";
import { alarmName, clock, forOperator, lineName, moment, startOf } from "./words.js";

const STATES = { running: ["normal", "Watching"], degraded: ["degraded", "Degraded"], blind: ["blind", "Blind"] };
const NO_BUNDLE = "With no bundle, no fault is assessed: only a measured slip or hazard raises an alarm.";

/** The daemon lists the most urgent first. Blindness outranks a test or a withdrawn one, unless a slip causes it. */
function leadingAlarm({ status, alarms: [alarm] }) {
  const isBlind = status.state === "blind" && !status.problems.slip;
  return alarm && isBlind && (alarm.test || alarm.withdrawn) ? undefined : alarm;
}

/** The event that the banner names, while there is something of it to show on the network. */
export const namedEvent = (state) => leadingAlarm(state) ?? (state.latest?.outcome === null ? state.latest : null);

function ofStatus({ state, reason, bundle }) {
  if (state === "running" && !bundle) return { kind: "neutral", title: "Measuring only", reason: NO_BUNDLE };
  const [kind, title] = STATES[state];
  return { kind, title: bundle || state === "blind" ? title : `${title}, measuring only`, reason: forOperator(reason) };
}

/** What there is to say beside alarms, the gravest first. An insecure grid must not read as "all is well". */
function conditions({ status, margins, showTests }) {
  const security = (margins.test && !showTests) || status.state === "blind" ? "unknown" : margins.state;
  const insecure = { kind: "warning", title: "Insecure", reason: forOperator(margins.reason), test: margins.test };
  const health = { ...ofStatus(status), isSecure: security === "secure", isWell: status.state === "running" };
  return security === "insecure" ? [insecure, health] : [health];
}

function whileLost({ lostSince, alarms }) {
  const reason = `No answer from the daemon since ${clock(lostSince)} UTC. Nothing here is current.`;
  const stood = alarms.find((one) => one.active && one.test === alarms[0].test) ?? alarms[0];
  const asHeard = ({ severity, test, reason }) => ({
    kind: severity,
    title: `${test ? "Test alarm" : "Alarm"}, when last heard`,
    reason: forOperator(reason),
  });
  return { kind: "disconnected", title: "Disconnected", reason, also: stood ? [asHeard(stood)] : [] };
}

function content(state) {
  const { lostSince, status, latest } = state;
  if (lostSince) return whileLost(state);
  if (!status) return { kind: "neutral", title: "Connecting", reason: "Waiting for the daemon." };
  const alarm = leadingAlarm(state),
    all = conditions(state);
  // Whatever leads never hides that the daemon can no longer see.
  const also = all.slice(alarm ? 0 : 1).filter(({ isWell }) => !isWell);
  if (!alarm) return { ...all[0], latest, also };
  const isOpen = location.hash.split("?")[0] === eventLink(alarm);
  return { kind: alarm.severity, title: alarmName(alarm), reason: forOperator(alarm.reason), alarm, test: alarm.test, also, isOpen };
}

function aboutLatest(event) {
  const words = `Last event: ${moment(startOf(event))} UTC${event.line ? `, line ${lineName(event)}` : ""}`;
  return [h("a", { href: eventLink(event) }, words), verdictChip(event), testTag(event)];
}

/** A browser would break a branch's name, such as 144-143:2, at its hyphen. */
const withWholeNames = (text) =>
  text.split(/(\d+-\d+(?::\w+)?)/).map((part, k) => (k % 2 ? h("span", { class: "unbroken" }, part) : part));

function banner({ kind, title, reason, alarm, test, isOpen, latest, isSecure }) {
  const about = alarm
    ? aboutAlarm(alarm)
    : [testTag({ test }), isSecure && chip("normal", "Secure"), latest && aboutLatest(latest)];
  const look = alarm ? (alarm.acknowledged ? "outlined" : "unseen") : kind === "warning" ? "outlined" : "";
  const actions = alarm && [
    !alarm.acknowledged && acknowledgeButton(alarm),
    !isOpen && h("a", { class: "button", href: eventLink(alarm) }, "Open event"),
  ];
  const words = [h("p", { class: "headline" }, title), h("p", { class: "reason" }, withWholeNames(reason))];
  return h(
    "div",
    { class: `banner ${kind} ${look}` },
    sign(kind),
    h("div", { class: "words" }, words, h("p", { class: "tags" }, about)),
    actions && h("div", { class: "actions" }, actions),
  );
}

const strip = ({ kind, title, reason, test }) =>
  h("p", { class: `also ${kind}` }, sign(kind), h("strong", {}, title), testTag({ test }), h("span", {}, reason));

export function drawBanner(element, state) {
  const { also = [], ...now } = content(state),
    [main, beside, list, spoken] = element.children;
  document.title = `${now.test ? "Test · " : ""}${now.title} · tsadaemon`;
  // Apart, so that a status that keeps changing neither takes a button from under a finger nor is read out.
  showIfChanged(main, now, () => banner(now));
  showIfChanged(beside, also, () => also.map(strip));
  drawAlarmList(list, state.lostSince ? [] : state.alarms, now.alarm);
  const unseen = state.alarms.filter((one) => one !== now.alarm && one.active && !one.acknowledged);
  const besides = unseen.map((one) => `Also ${one.test ? "a test, " : ""}${alarmName(one, "")}`);
  const lead = [now.test && "Test", now.title, now.alarm && now.reason.replace(/\.$/, "")];
  const said = [...lead, ...besides, ...also.map(({ title }) => title)];
  const words = `${said.filter(Boolean).join(". ")}.`;
  showIfChanged(spoken, words, () => words);
  document.documentElement.style.setProperty("--banner", `${element.offsetHeight}px`);
}
