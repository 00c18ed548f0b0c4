"""The banner and the live view in a browser, with the real daemon and broker behind them."""

import pytest

from tests.console.events import fault_on, raise_alarm, slipped
from tests.service import streams
from tsadaemon.detection.hazard import Hazard

expect = pytest.importorskip("playwright.sync_api").expect

LOW = Hazard("low-voltage", [16, 17], v_pu=0.84)
IN_SIGHT = (
    "(element) => (({top, bottom}) => top >= 0 && bottom < innerHeight / 2)(element.getBoundingClientRect())"
)


def test_several_alarms_at_once(broker, run_daemon, listen, visit):
    daemon = run_daemon(broker.url)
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
        expect(page.locator(".others summary .chip")).to_have_text("Active: fault not cleared")

        for size in {"width": 390, "height": 844}, {"width": 1280, "height": 560}:
            page.set_viewport_size(size)
            page.get_by_role("heading", name="PMU health").scroll_into_view_if_needed()
            assert page.evaluate("scrollY > 100 && document.documentElement.scrollWidth <= innerWidth")
            assert page.locator(".banner").evaluate(IN_SIGHT)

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
