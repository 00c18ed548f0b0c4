// The console's entry: follows the daemon, and shows the banner and the view that the address names.

import { get } from "./api.js";
import { drawBanner } from "./banner.js";
import { follow } from "./feed.js";
import { router } from "./router.js";
import { clock } from "./words.js";

const [banner, main, tests] = ["banner", "view", "tests"].map((id) => document.getElementById(id));
let state = { alarms: [], latest: [] },
  site = null,
  siteFor;
const views = router(main, tests, draw);

/** At the start, and when the daemon has changed its bundle. */
async function readSite(bundle) {
  siteFor = bundle;
  try {
    site = await get("console/data/site");
  } catch {
    siteFor = undefined;
    return;
  }
  views.open(site);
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
  views.update(shown);
}

draw();
follow((next) => {
  state = next;
  draw();
});
