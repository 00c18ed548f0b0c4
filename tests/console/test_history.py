"""The history in a browser: search, its pages, and the links to them."""

import re

import pytest

from tests.service.receivers import message
from tests.service.test_search import store
from tsadaemon.assess.message import DisturbanceEntry

expect = pytest.importorskip("playwright.sync_api").expect

# Back is pressed just after scrolling, and the browser is too busy to finish with either.
BACK_WHILE_BUSY = """() => {
    dispatchEvent(new Event("scroll"));
    history.back();
    for (const until = performance.now() + 300; performance.now() < until; );
}"""


def held(event_id, revision, line, **changed):
    said = {"verdict": "stable", "severity": None, "outcome": "held", "slip_time": None, "machines": None}
    reason = "In step after the loss of line {}-{}.".format(*line)
    return message(event_id, revision, **said | {"line": line, "reason": reason} | changed)


@pytest.fixture
def console(broker, run_daemon, tmp_path):
    """With exactly two pages of events, and a test event."""
    warning = {"verdict": "uncertain", "severity": "warning", "outcome": None, "reason": "Güstrow may slip."}
    events = [
        held("withdrawn", 1, (26, 29), **warning),
        held("withdrawn", 2, (26, 29)),
        message("slip", line=(1, 2), outcome="slipped", reason="Machine 30 has lost synchronism."),
        *(held(f"e{k}", 1, (21, 22)) for k in range(98)),
        held("drill", 1, (16, 17), test=True),
    ]
    store(tmp_path / "daemon" / "state", *events)
    return run_daemon(broker.url, bundle="none").http


def test_a_search_shows_what_matched(console, visit):
    page = visit(f"{console}/#/events")
    rows = page.locator(".history tbody tr")
    for words, marked in (
        ("2–1", "1-2:1"),
        ("29-26", "26-29"),
        ("GUSTROW", "Güstrow"),
        ("unstable", "unstable"),
    ):
        page.get_by_role("searchbox").fill(words)
        expect(rows.locator("mark").first).to_have_text(marked)
        expect(rows).to_have_count(1)
    page.get_by_role("searchbox").fill("gustrow stable")
    expect(rows).to_contain_text("Revision 1, reason: Güstrow may slip.")
    page.get_by_role("searchbox").fill("1-1")  # as in every date
    expect(page.locator(".history")).to_contain_text("No event matches.")


def test_the_list_tells_a_switching_from_a_fault(broker, run_daemon, tmp_path, visit):
    def event(name, *happenings):
        time = "2026-01-01T00:00:01.000000Z"
        entries = [DisturbanceEntry(kind, time, buses) for kind, buses in happenings]
        return held(name, 1, (3, 4), disturbances=entries)

    fault, opening, trip = ("fault", [3, 4]), ("branch-open", [3, 4]), ("unit-trip", [38])
    events = {
        "Line 3–4 opened": event("a", opening),
        "Line 3–4 closed": event("b", ("branch-close", [3, 4])),
        "Fault on line 3–4": event("c", fault, opening),
        "Fault on line 3–4, and 1 more": event("d", fault, opening, trip),
        "Fault on line 21–22": held("as release 0.1.0 stored it", 1, (21, 22)),
    }
    store(tmp_path / "daemon" / "state", *events.values())
    page = visit(f"{run_daemon(broker.url, bundle='none').http}/#/events", charts=False)
    expect(page.locator(".history td[data-label=Event]")).to_have_text(list(reversed(events)))


def test_back_and_reload_keep_the_place_and_a_damaged_link_gets_a_message(console, visit):
    page = visit(f"{console}/#/events")
    rows, older = page.locator(".history tbody tr"), page.get_by_role("button", name="Older")
    older.click()
    expect(rows.last).to_contain_text("26–29")
    expect(rows).to_have_count(50)
    expect(older).to_be_disabled()

    page.get_by_label("Show test events").check()
    rows.last.locator(".when").scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 500
    rows.last.locator(".when").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("26–29")
    for act in lambda: page.evaluate(BACK_WHILE_BUSY), page.reload:
        act()
        expect(rows.last).to_contain_text("26–29")
        expect(page.get_by_label("Show test events")).to_be_checked()
        expect(rows.last).to_be_in_viewport()

    for link in "#/events?before=gone", "#/events/gone", "#/events/%E0%A4", "#/evnts", "#/events?show=x":
        page.goto(f"{console}/#/")
        page.goto(f"{console}/{link}")
        expect(page.locator("main .problem:visible")).to_have_text(re.compile("link.* is damaged"))
