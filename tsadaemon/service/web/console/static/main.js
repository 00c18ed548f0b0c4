// The console's entry: follows the daemon, and shows the banner and the view that the address names.

import { get } from "./api.js";
import { drawBanner } from "./banner.js";
import { release } from "./charts.js";
import { show } from "./dom.js";
import { follow } from "./feed.js";
import { historyView } from "./history.js";
import { liveView } from "./live.js";
import { storedEventView } from "./stored-event.js";
import { clock } from "./words.js";

const [banner, main, tests] = ["banner", "view", "tests"].map((id) => document.getElementById(id));
let state = { alarms: [], latest: [] },
  site = null,
  siteFor,
  view = null;

function route() {
  if (!site) return;
  const [path, query] = location.hash.slice(2).split("?"),
    [section, id] = path.split("/");
  const inEvents = section === "events";
  release(main);
  view = !inEvents
    ? liveView(site)
    : id
      ? storedEventView(site, decodeURIComponent(id))
      : historyView(new URLSearchParams(query));
  show(main, view.element);
  document.body.classList.toggle("in-events", inEvents);
  document.querySelectorAll("nav a").forEach((link, k) => (link.ariaCurrent = k === Number(inEvents) ? "page" : null));
  draw();
}

/** At the start, and when the daemon has changed its bundle. */
async function readSite(bundle) {
  siteFor = bundle;
  try {
    const next = await get("console/data/site");
    if (!site) tests.checked ||= next.demo;
    site = next;
  } catch {
    siteFor = undefined;
    return;
  }
  route();
}

function draw() {
  const { status, lostSince } = state,
    showTests = tests.checked;
  const wanted = (event) => showTests || !event.test;
  const shown = { ...state, showTests, alarms: state.alarms.filter(wanted), latest: state.latest.find(wanted) };
  drawBanner(banner, shown);
  document.body.classList.toggle("stale", Boolean(lostSince));
  if (!status || lostSince) return;
  document.getElementById("site").textContent = [site?.demo && "Demo", status.instance, status.bundle ?? "no bundle"]
    .filter(Boolean)
    .join(" · ");
  document.getElementById("clock").textContent = `${clock(status.time)} UTC`;
  if (status.bundle !== siteFor) readSite(status.bundle);
  view?.update(shown);
}

tests.addEventListener("change", draw);
addEventListener("hashchange", () => {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
draw();
follow((next) => {
  state = next;
  draw();
});
