"""The margins and the network in a browser."""

import contextlib
import re
import time

import pytest

from tests.brokers import wait_until
from tests.console.events import raise_alarm
from tests.console.playing import NO_MARGINS, Playing, at_rest, recorded
from tsadaemon.grid.redispatch import what_if
from tsadaemon.grid.scenarios import own_point
from tsadaemon.service.store.database import open_for_writing
from tsadaemon.service.store.margins import Point, add_point

expect = pytest.importorskip("playwright.sync_api").expect

TREND_IS_NEGATIVE = "(chart) => chart.data?.at(-1).y.some((ms) => ms < 0)"


def test_an_insecure_grid_says_what_to_back_off_and_where(broker, run_daemon, listen, visit, case39):
    daemon = run_daemon(broker.url)
    page = visit(daemon.http)
    rows, at_risk = (
        page.locator(".contingencies tbody tr"),
        page.locator(".frame > svg > g:has(.at-risk) .name"),
    )
    with Playing(listen(), recorded(what_if(case39, own_point(case39), ["4-14"], ["38=950"]), 1.0)):
        expect(page.locator(".headline")).to_have_text("Insecure")
        expect(page.locator(".back-off")).to_have_text(re.compile(r"Back off \d+ MW at bus 38"))
        expect(page.locator(".state summary")).to_have_text(re.compile(r"\d would not hold"))
        expect(rows.first).to_contain_text(re.compile(r"Line 28–29\d+−\d+"))
        expect(at_risk).to_have_text(["38"])
        expect(page.locator(".map .legend")).to_contain_text("Out of service")
        wait_until(lambda: page.locator(".trend .chart").evaluate(TREND_IS_NEGATIVE), "the trend")

        band = page.locator(".frame .band").get_attribute("d")
        page.get_by_role("button", name="Line 21–22").click()
        expect(at_risk).to_have_text(["35", "36"])
        expect(page.locator(".frame .band")).not_to_have_attribute("d", band)
        expect(page.locator(".back-off")).to_have_count(0)

        raise_alarm(daemon, "drill", 1, test=True)
        page.get_by_label("Show test events").check()
        expect(page.locator(".headline")).to_have_text("Alarm: unstable")
        expect(page.locator(".also.warning")).to_contain_text("Insecure")
        expect(at_risk).to_have_count(0)  # the network shows the banner's event
    expect(page.locator(".margins .state .chip")).to_have_text("Unknown")
    expect(page.locator(".margins")).to_contain_text(re.compile("Not current. At .* the grid was insecure"))
    expect(page.locator(".headline")).to_have_text("Blind")


def test_the_trend_bridges_a_switching_but_not_a_long_stretch_of_unknown(broker, run_daemon, visit, tmp_path):
    now_s = time.time()
    with contextlib.closing(open_for_writing(tmp_path / "daemon" / "state")) as database, database:
        for minutes_ago in range(300, 0, -1):
            time_s = now_s - 60 * minutes_ago
            add_point(database, Point(time_s, "unknown", None, None, None))
            if not 100 < minutes_ago < 130:
                add_point(database, Point(time_s + 5, "secure", "28-29", 100, 80))
    page = visit(run_daemon(broker.url, NO_MARGINS).http)
    expect(page.locator(".trend .scatterlayer .trace").last.locator(".js-line")).to_have_count(2)


def lattice(grid, columns=50, rows=40):
    """The daemon's grid, grown to 2,000 named buses. Its own buses keep their numbers and PMUs."""
    own = {bus["number"]: bus for bus in grid["buses"]}
    plain = {"kv": 138, "pmu": None, "machine": False}
    numbers = range(1, columns * rows + 1)
    buses = [own.get(number, plain) | {"number": number, "name": f"TOWN {number}"} for number in numbers]
    ends = [(k, k + 1) for k in range(len(buses) - 1) if (k + 1) % columns]
    ends += [(k, k + columns) for k in range(0, len(buses) - columns, 3)]
    return grid | {
        "buses": buses,
        "branches": [{"ends": one, "circuit": "1", "is_line": True} for one in ends],
    }


def test_a_large_grid_opens_on_the_event_and_finds_a_bus_by_name(broker, run_daemon, listen, visit):
    daemon = run_daemon(broker.url, NO_MARGINS)
    site = daemon.json("/console/data/site")
    page = visit(daemon.http, charts=False)
    page.route("**/data/site", lambda route: route.fulfill(json=site | {"grid": lattice(site["grid"])}))
    page.reload()
    places = page.locator(".frame .place")
    with Playing(listen(), at_rest()):
        expect(page.locator(".finder")).to_contain_text("26 of 2000 buses")
        raise_alarm(daemon, "far", 1, line=(1528, 1529), machines=[1531])
        expect(page.locator(".frame .name.separating")).to_have_text(["1531"])
        expect(page.locator(".frame .cut")).to_have_count(1)
        expect(places.filter(has_text="TOWN 1528")).to_be_visible()

        page.get_by_placeholder("Find a bus").fill("town 777")
        page.keyboard.press("Enter")
        expect(places.filter(has_text="TOWN 777")).to_be_visible()
        expect(page.locator(".finder")).to_contain_text("3 more are marked")
        page.get_by_role("button", name="Whole grid").click()
        expect(page.locator(".frame .body")).to_have_count(2000)
        expect(page.locator(".frame .name.separating")).to_have_text(["1531"])
