// The alarms that stand beside the one in the banner. On a small screen the list folds into one line.

import { acknowledgeAllButton, acknowledgeButton } from "./acknowledge.js";
import { h, showIfChanged } from "./dom.js";
import { aboutAlarm, chip, eventLink } from "./signs.js";
import { alarmName, count, forOperator } from "./words.js";

const ROOMY = "(min-width: 901px) and (min-height: 700px)";

const row = (alarm) =>
  h(
    "li",
    {},
    h("a", { href: eventLink(alarm) }, chip(alarm.severity, alarmName(alarm))),
    h("span", { class: "tags" }, aboutAlarm(alarm)),
    h("span", { class: "why" }, forOperator(alarm.reason)),
    !alarm.acknowledged && acknowledgeButton(alarm),
  );

/** Even folded, it shows the worst of what goes on. */
function gist(others, beside) {
  const active = others.find((alarm) => alarm.active),
    unseen = others.filter((alarm) => !alarm.acknowledged).length;
  return [
    h("strong", {}, count(others.length, beside ? "other alarm" : "alarm")),
    unseen > 0 && `, ${unseen} not acknowledged `,
    active && chip(active.severity, `${active.test ? "Test, active" : "Active"}: ${alarmName(active, "")}`),
  ];
}

export function drawAlarmList(element, alarms, leading) {
  const others = alarms.filter((alarm) => alarm !== leading),
    unseen = alarms.filter((alarm) => !alarm.acknowledged);
  const [details, actions] = element.children,
    [summary, list] = details.children;
  if (element.hidden) details.open = matchMedia(ROOMY).matches;
  element.hidden = !others.length;
  showIfChanged(summary, [others, Boolean(leading)], () => gist(others, leading));
  showIfChanged(list, others, () => others.map(row));
  showIfChanged(actions, unseen, () => unseen.length > 1 && acknowledgeAllButton(unseen));
}
