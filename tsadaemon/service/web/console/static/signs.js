// Each state has a shape and a word of its own, so that colour never stands alone.

import { h, svg } from "./dom.js";
import { HAZARDS, capital, moment, startOf } from "./words.js";

const CIRCLE = "M12 2a10 10 0 1 0 0 20a10 10 0 0 0 0-20z";
const SHAPES = {
  normal: `${CIRCLE}M7.5 12.5l3 3l6-6.5`,
  neutral: `${CIRCLE}M8 12h8`,
  degraded: "M12 3L22.5 21h-21zM12 10v5M12 18v.01",
  blind: "M2 12q10-13 20 0q-10 13-20 0zM12 9.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5zM4 21L20 3",
  warning: "M12 1.5L22.5 12L12 22.5L1.5 12zM12 7.5v5.5M12 16.3v.01",
  critical: "M8 2h8l6 6v8l-6 6H8l-6-6V8zM12 7v6.5M12 17v.01",
  disconnected: "M3 3h18v18H3zM8 8l8 8M16 8l-8 8",
};

export const sign = (kind) =>
  svg("svg", { class: "sign", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: SHAPES[kind] }));

export const chip = (kind, text) => h("span", { class: `chip ${kind}` }, sign(kind), text);

/** Where the colour is a hazard's, so is the word. */
export function verdictChip({ verdict, severity, hazards = [] }) {
  const hazard = verdict !== "unstable" && severity && (hazards.find(({ kind }) => kind === "island") ?? hazards[0]);
  return chip(severity ?? (verdict === "stable" ? "normal" : "neutral"), capital(hazard ? HAZARDS[hazard.kind] : verdict));
}

export const testTag = (event) => event.test && h("span", { class: "tag test" }, "Test");

/** An alarm whose data stopped, or that a restart cut short, has not been seen to end. */
const afterwards = ({ withdrawn, outcome }) => (withdrawn === false && (outcome ?? "unknown") === "unknown" ? "End not seen" : "Over");

/** ISA-18.2 keeps two things apart: whether the condition goes on, and whether anyone has seen it. */
export const alarmTags = ({ active, acknowledged, ...rest }) => [
  h("span", { class: `tag ${active ? "strong" : ""}` }, active ? "Active" : afterwards(rest)),
  h("span", { class: `tag ${acknowledged ? "" : "strong"}` }, acknowledged ? "Acknowledged" : "Not acknowledged"),
];

export const aboutAlarm = (alarm) => [testTag(alarm), alarmTags(alarm), h("span", {}, `${moment(startOf(alarm))} UTC`)];

/** Of a stored event, or null if it never alarmed. One that the daemon no longer lists is over and acknowledged. */
export function alarmState(event, alarms) {
  const standing = alarms.find(({ id, test }) => id === event.id && test === event.test);
  return standing ?? (event.alarmed ? { active: false, acknowledged: event.acknowledgements.length > 0 } : null);
}

export const eventLink = (event) => `#/events/${encodeURIComponent(event.id)}`;
