// An event's story in words. Every time is counted from its first disturbance.

import { HAZARDS, NONE, capital, duration, lineName, listed } from "./words.js";

const MOST_TOLD = 3;

export const at = (seconds) =>
  seconds == null ? NONE : `${seconds < 0 ? "−" : ""}${Math.abs(seconds).toFixed(Math.abs(seconds) < 100 ? 3 : 1)}\u00a0s`;

/** A, B, and after Z, AA. */
export const letter = (k) => (k >= 26 ? letter(Math.floor(k / 26) - 1) : "") + String.fromCharCode(65 + (k % 26));

const line = ({ buses, circuit }) => `line ${lineName({ line: buses, circuit })}`;

const busList = ({ buses }) => `bus${buses.length > 1 ? "es" : ""} ${listed(buses)}`;

function phrase(one) {
  const isPlaced = one.buses.length > 0;
  switch (one.kind) {
    case "fault":
      return !isPlaced ? "fault" : one.buses.length === 2 ? `fault on ${line(one)}` : `fault at ${busList(one)}`;
    case "branch-open":
      return `${isPlaced ? line(one) : "a line"} opened`;
    case "branch-close":
      return `${isPlaced ? line(one) : "a line"} closed`;
    case "unit-trip":
      return `${isPlaced ? `machine ${one.buses[0]}` : "a machine"} tripped`;
    default:
      return isPlaced ? `load lost at ${busList(one)}` : "load lost";
  }
}

export const clearing = ({ t_s, clear_s }) =>
  clear_s == null
    ? "not seen to clear"
    : t_s == null
      ? `cleared at ${at(clear_s)}`
      : `cleared after ${duration(clear_s - t_s)}`;

export function sentence(one) {
  const details = [one.kind === "fault" && clearing(one), one.mw != null && `${Math.abs(one.mw).toFixed(0)} MW`];
  return `${[capital(phrase(one)), ...details.filter(Boolean)].join(", ")}.`;
}

/** The line that clears a fault goes without saying, and so does the one that closes onto it. */
export function title({ disturbances, hazards, measured_slip_s }, mostTold = MOST_TOLD) {
  const clears = (one, k) =>
    one.kind === "branch-open" &&
    `${disturbances.slice(0, k).findLast(({ kind }) => kind === "fault")?.buses}` === `${one.buses}`;
  const closesOnto = (one, k) => one.kind === "branch-close" && disturbances[k + 1]?.t_s === one.t_s;
  const told = disturbances.filter((one, k) => !clears(one, k) && !closesOnto(one, k)).map(phrase);
  const phrases = told.map((text, k) => (text === told[k - 1] ? "again" : text));
  const more = phrases.length > mostTold ? `, and ${phrases.length - mostTold} more` : "";
  if (phrases.length) return capital(phrases.slice(0, mostTold).join(", then ")) + more;
  if (hazards.length) return capital([...new Set(hazards.map(({ kind }) => HAZARDS[kind]))].join(", "));
  return measured_slip_s == null ? "Disturbance" : "Slip with no fault before it";
}

/** The same from a message, for a list. What release 0.1.0 stored has no `disturbances`, only a fault and a line. */
export function shortTitle({ disturbances = [], hazards = [], fault_time, line, circuit, outcome }) {
  const fault = fault_time ? [{ kind: "fault", buses: line ?? [], circuit }] : [];
  const timed = (disturbances.length ? disturbances : fault).map((one) => ({ ...one, t_s: Date.parse(one.time) / 1e3 }));
  return title({ disturbances: timed, hazards, measured_slip_s: outcome === "slipped" ? 0 : null }, 1);
}
