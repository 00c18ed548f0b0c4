// Values as an operator reads them. All times are UTC.

export const NONE = "–";

const day = (iso) => iso.slice(0, 10);
export const clock = (iso) => iso.slice(11, 19);
export const moment = (iso) => (iso ? `${day(iso)} ${iso.slice(11, 23)}` : NONE);
export const startOf = (event) => event.disturbances?.[0]?.time ?? event.fault_time ?? event.slip_time ?? event.as_of;

export const amount = (value, digits, unit) => (value == null ? NONE : `${value.toFixed(digits)}${unit}`);
export const duration = (seconds) =>
  seconds == null || Math.abs(seconds) >= 1 ? amount(seconds, 2, " s") : amount(seconds * 1e3, 0, " ms");
export const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

export function percent(p) {
  if (p == null) return NONE;
  if (p < 0.001 || p > 0.999) return p < 0.5 ? "< 0.1%" : "> 99.9%";
  return `${(100 * p).toFixed(1)}%`;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const lineName = ({ line, circuit }) =>
  line ? `${line.join("–")}${circuit && circuit !== "1" ? `:${circuit}` : ""}` : NONE;
export const outcomeName = (outcome) => (outcome ? capital(outcome) : "Pending");

const ASIDE = / \((see [^)]*|\w+Error)\)/g,
  TECHNICAL = /`[^`]*`|\[Errno|(?<=: )([A-Z]\w+\(|\w+Error\b)/;

/** The daemon's sentences are also for logs. An operator is spared each clause that holds a command, key or code. */
export function forOperator(text) {
  const plain = (sentence, index) => {
    const at = sentence.search(TECHNICAL);
    if (at < 0) return sentence;
    const clauses = sentence.slice(0, at).match(/^(.*)[:;] /s)?.[1];
    return clauses ? `${clauses}.` : index ? [] : sentence.replaceAll("`", "");
  };
  return text.replace(ASIDE, "").split(/(?<=\.) (?=[A-Z])/).flatMap(plain).join(" ");
}

/** `1001 ODESSA 2`, or the number alone where the grid's file has no name for it. */
export const busName = ({ number, name }) => (number ? [number, name].filter(Boolean).join(" ") : "Internal bus");

export const listed = (names, most = 6) =>
  `${names.slice(0, most).join(", ")}${names.length > most ? ` and ${names.length - most} more` : ""}`;

export const HAZARDS = {
  island: "grid split",
  oscillation: "oscillation",
  "low-voltage": "low voltage",
  frequency: "frequency",
  drift: "machine drifting",
};

/** The gravest thing about a standing alarm, in a few words. */
export function alarmName({ outcome, withdrawn, verdict, hazards: [hazard], disturbances }, prefix = "Alarm: ") {
  if (withdrawn) return "Alarm withdrawn";
  if (outcome === "slipped") return `${prefix}synchronism lost`;
  if (verdict === "unstable" && hazard?.kind !== "island") return `${prefix}unstable`;
  const faultIsOn = disturbances.some(({ kind, clear_time }) => kind === "fault" && !clear_time);
  return `${prefix}${faultIsOn && hazard?.kind !== "island" ? "fault not cleared" : (HAZARDS[hazard?.kind] ?? verdict)}`;
}
