"""The banner and the live view in a browser, with the real daemon and broker behind them."""

import re

import pytest

from tests.brokers import wait_until
from tests.console.events import fault_on, raise_alarm, slipped
from tests.console.playing import NO_MARGINS, Playing, at_rest, fault_that_stays_on, slip_and_calm
from tests.service import streams
from tsadaemon.cli.commands.demo.player import following_on
from tsadaemon.detection.hazard import Hazard
from tsadaemon.frames.recording import Recording
from tsadaemon.service.status import problems

expect = pytest.importorskip("playwright.sync_api").expect

LOW = Hazard("low-voltage", [16, 17], v_pu=0.84)
IN_SIGHT = (
    "(element) => (({top, bottom}) => top >= 0 && bottom < innerHeight / 2)(element.getBoundingClientRect())"
)


def test_several_alarms_at_once(broker, run_daemon, listen, visit):
    daemon = run_daemon(broker.url, NO_MARGINS)
    page = visit(f"{daemon.http}/#/?tests=1")
    headline, others, dialog = (
        page.locator(".headline"),
        page.locator(".others li"),
        page.get_by_role("dialog"),
    )
    acknowledge = page.locator(".banner").get_by_role("button", name="Acknowledge")

    raise_alarm(daemon, "withdrawn", 1, verdict="uncertain", severity="warning", machines=None)
    raise_alarm(daemon, "withdrawn", 2, verdict="stable", severity=None, outcome="held", machines=None)
    raise_alarm(daemon, "drill", 1, test=True, line=(2, 3), machines=[30])
    expect(others).to_have_count(2)
    expect(headline).to_have_text("Blind")

    with streams.LiveStream(listen()):
        raise_alarm(daemon, "slip", 1, **slipped())
        expect(headline).to_have_text("Alarm: synchronism lost")
        raise_alarm(daemon, "drill", 2, test=True, line=(2, 3), machines=[30], reason="It goes on.")
        expect(others.last).to_contain_text("It goes on.")
        expect(page.locator(".frame .name.separating")).to_have_text(["38"])  # the banner's, not the newest

        raise_alarm(daemon, "stuck", 1, **fault_on("A breaker may be stuck (see `tsadaemon check`)."))
        expect(headline).to_have_text("Alarm: fault not cleared")
        expect(page.locator("#banner [role=alert]")).to_contain_text("A breaker may be stuck.")
        expect(others.locator(".chip")).to_have_text(
            ["Alarm: synchronism lost", "Alarm withdrawn", "Alarm: unstable"]
        )
        expect(page.locator(".frame .bolt")).to_have_count(1)
        expect(page.locator(".frame .separating")).to_have_count(0)

        acknowledge.focus()
        raise_alarm(daemon, "stuck", 2, **fault_on("The voltage stays low."), hazards=[LOW])
        expect(page.locator(".hazards")).to_contain_text("down to 0.84 puBuses 16, 17")
        expect(page.locator(".frame .hazardous")).to_have_count(2)
        expect(acknowledge).to_be_focused()
        page.keyboard.press("Enter")
        page.keyboard.type("Crew is on its way")
        page.keyboard.press("Escape")
        expect(acknowledge).to_be_focused()
        page.keyboard.press("Enter")
        expect(dialog.get_by_role("textbox")).to_have_value("Crew is on its way")
        dialog.get_by_role("button", name="Acknowledge").click()
        expect(headline).to_have_text("Alarm: synchronism lost")  # which nobody has seen yet
        expect(page.locator(".frame .name.separating")).to_have_text(["38"])
        expect(page.locator(".others summary .chip")).to_have_text("Active: fault not cleared")

        for size in {"width": 390, "height": 844}, {"width": 1280, "height": 560}:
            page.set_viewport_size(size)
            page.get_by_role("heading", name="PMU health").scroll_into_view_if_needed()
            assert page.evaluate("scrollY > 100 && document.documentElement.scrollWidth <= innerWidth")
            assert page.locator(".banner").evaluate(IN_SIGHT)
        page.set_viewport_size({"width": 3840, "height": 2160})
        for part in ".frame .name", ".hazards .note", ".rolling .ytick", ".when":
            height = f"document.querySelector('{part}').getBoundingClientRect().height"
            wait_until(lambda height=height: page.evaluate(height) > 28, f"{part} to grow")

        page.get_by_role("button", name="Acknowledge all 3").click()
        dialog.get_by_role("textbox").fill("Shift change")
        dialog.get_by_role("button", name="Acknowledge all 3").click()
        expect(page.locator(".banner .tag")).to_have_text(["Active", "Acknowledged"])
        expect(others.locator(".tag")).to_have_text(["Test", "Active", "Acknowledged"])
    notes = {name: daemon.json(f"/api/events/{name}")["acknowledgements"] for name in ("stuck", "slip")}
    assert {name: [one["note"] for one in told] for name, told in notes.items()} == {
        "stuck": ["Crew is on its way"],
        "slip": ["Shift change"],
    }


def test_a_fault_that_stays_on_leads_over_an_earlier_slip_for_as_long_as_it_lasts(
    broker, run_daemon, listen, visit
):
    daemon, slip = run_daemon(broker.url, NO_MARGINS), slip_and_calm()
    page = visit(daemon.http, charts=False)
    headline, tags = page.locator(".headline"), page.locator(".banner .tag")
    with Playing(listen(), Recording.joined([slip, following_on(fault_that_stays_on(7.0), slip)])):
        expect(page.locator(".hazards")).to_contain_text("Low voltage")
        expect(page.locator(".others li .tag")).to_have_text(["Over", "Not acknowledged"])
        page.wait_for_timeout(1500)  # the fault has now been on for over 7 s
        expect(headline).to_have_text("Alarm: fault not cleared")
        expect(tags).to_have_text(["Active", "Not acknowledged"])
        expect(page.get_by_text("All 39 PMUs report, and nothing is wrong with them.")).to_be_visible()
        expect(page.locator(".also")).to_have_count(0)
    expect(page.locator(".also")).to_contain_text("Blind")
    stuck = page.locator(".others li", has_text="fault not cleared")
    expect(stuck.locator(".tag")).to_have_text(["End not seen", "Not acknowledged"])


def test_trouble_is_told_in_plain_words_and_only_while_it_lasts(
    broker, run_daemon, listen, visit, monkeypatch
):
    monkeypatch.setattr(problems, "LONGEST_HOLD_S", 48.0)
    daemon, pmus = run_daemon(broker.url, NO_MARGINS), listen()
    page = visit(daemon.http, charts=False)
    headline, reason = page.locator(".headline"), page.locator(".banner .reason")
    with Playing(pmus, at_rest()) as stream:
        expect(headline).to_have_text("Watching")
        stream.muted = True
        expect(reason).to_have_text("No usable frames arrive.")
        daemon.daemon.status._problems._records["no-data"].hold_s = 48.0  # as after several outages
        stream.muted = False
        expect(reason).to_contain_text("Usable frames arrive again", timeout=20_000)
        expect(headline).to_have_text("Degraded")
    pmus.publish("tsa/frames/pdc", b'{"pmu": "BUS1", "t": "noon"}', qos=1).wait_for_publish(60)
    expect(reason).to_contain_text("cannot be read: not a JSON frame.")
    broker.stop()
    expect(reason).to_contain_text("nothing listens there")
    expect(page.locator(".verbatim")).to_contain_text("got `str`")
    assert not re.search(r"`|Errno|\$", page.locator("body").inner_text())

    spared = "async (text) => (await import('./console/words.js')).forOperator(text)"
    for code in (
        ". Run `tsadaemon adapt --out adapted`",
        ". If it lasts, run `tsadaemon adapt --grid` on the snapshot",
        " (see `tsadaemon check`)",
        ": KeyError('x: y')",
        "; [Errno 28] No space",
    ):
        assert page.evaluate(spared, f"It failed{code}. BUS2 is late.") == "It failed. BUS2 is late."
    assert page.evaluate(spared, "Nothing comes from `a`.") == "Nothing comes from a."
