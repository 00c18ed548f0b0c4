// Shows the view that the address names, and keeps the scroll position and "Show test events" in the address.

import { address, amend } from "./address.js";
import { release } from "./charts.js";
import { h, show } from "./dom.js";
import { historyView } from "./history.js";
import { liveView } from "./live.js";
import { scorecardView } from "./scorecard.js";
import { storedEventView } from "./stored-event.js";

const SCROLLED_MS = 150;

function damagedLink() {
  const words = h("p", { class: "problem" }, "This link is damaged: it names no page of the console.");
  const onward = h("p", {}, h("a", { href: "#/events" }, "Search the events"));
  return { element: h("section", { class: "panel body" }, words, onward), update() {} };
}

function viewOf(site) {
  const { section, id, parameters } = address();
  if (section === "") return liveView(site);
  if (section === "scorecard") return scorecardView();
  if (section !== "events") return damagedLink();
  if (!id) return historyView(parameters);
  try {
    return storedEventView(site, decodeURIComponent(id));
  } catch (error) {
    if (error instanceof URIError) return damagedLink();
    throw error;
  }
}

/** Returns what to call for a new view. A view fills in later, so the scrolling goes on until it arrives. */
function keptScroll() {
  let wanted = null,
    resting;
  const keep = () => wanted == null && amend({ scroll: Math.round(scrollY) });
  function approach() {
    if (wanted == null) return;
    scrollTo(0, wanted);
    if (Math.abs(scrollY - wanted) < 1) wanted = null;
  }
  history.scrollRestoration = "manual";
  new ResizeObserver(approach).observe(document.body);
  for (const act of ["wheel", "pointerdown", "keydown"]) addEventListener(act, () => (wanted = null), true);
  addEventListener("scroll", () => (clearTimeout(resting), (resting = setTimeout(keep, SCROLLED_MS))));
  addEventListener("click", keep, true);
  addEventListener("popstate", () => clearTimeout(resting)); // the address is the next view's already
  return () => {
    wanted = Math.max(Number(address().parameters.get("scroll")) || 0, 0);
    approach();
  };
}

/** `tests` is the checkbox, and `redraw` is called when it or the view has changed. */
export function router(main, tests, redraw) {
  let site = null,
    view = null,
    restoreScroll;
  const keepTests = () => amend({ tests: tests.checked !== site.demo && `${Number(tests.checked)}` });

  /** A link that says nothing of tests leaves them as they are. */
  function route(isFirst) {
    const { section, parameters } = address();
    if (parameters.has("tests")) tests.checked = parameters.get("tests") === "1";
    else if (history.state?.visited) tests.checked = site.demo;
    else if (isFirst) tests.checked ||= site.demo;
    keepTests();
    release(main);
    view = viewOf(site);
    show(main, view.element);
    document.body.classList.toggle("in-events", section !== "");
    for (const link of document.querySelectorAll("nav a"))
      link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
    restoreScroll();
    redraw();
  }

  tests.addEventListener("change", () => (site && keepTests(), redraw()));
  addEventListener("hashchange", () => site && (route(false), main.focus({ preventScroll: true })));
  return {
    /** At the start, and when the daemon has changed its bundle. */
    open(next) {
      const isFirst = !site;
      site = next;
      restoreScroll ??= keptScroll();
      route(isFirst);
    },
    update: (state) => view?.update(state),
  };
}
