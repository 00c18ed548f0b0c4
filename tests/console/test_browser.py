"""The console in Chromium, with the real daemon and broker behind it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.service import streams
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.recording import Layout

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "<img src=x onerror=window.ran=1><b>bold</b>"


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_fault_from_banner_to_event_view_to_acknowledgement(broker, run_daemon, listen, visit):
    daemon, pmus = run_daemon(broker.url), listen()
    page = visit(daemon.http)
    headline = page.locator(".headline")
    expect(headline).to_have_text("Blind")
    with streams.LiveStream(pmus):
        expect(headline).to_have_text("Watching")
        expect(page.locator(".frame .name")).to_have_count(39)
        expect(page.locator(".rolling .js-line").first).to_be_attached()
    fault = streams.dated(streams.fault(record_s=3.0), daemon.daemon.status.health.newest_ns + 10**10)
    streams.publish(pmus, fault)
    expect(headline).to_have_text("Alarm: synchronism lost")
    expect(page.locator(".frame .cut")).to_have_count(1)

    page.get_by_role("link", name="Open event").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Fault on line 28–29")
    expect(page.locator(".frame .name.separating")).to_have_text(["38"])
    expect(page.locator(".swing .js-line")).to_have_count(20)  # ten machines, predicted and measured
    expect(page.locator(".swing .shapelayer path")).to_have_count(5)  # fault, clearing, window, two slips
    page.get_by_role("button", name="Explain the verdict").click()
    expect(page.locator(".pushes")).to_contain_text("BUS38")
    expect(page.locator(".frame .halo").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the recording").click()
    (saved,) = read_recording(download.value.path())
    first = np.searchsorted(fault.t_ns, saved.t_ns[0])
    assert np.allclose(saved.phasors, fault.phasors[first : first + len(saved)], rtol=1e-5)

    page.locator("#banner").get_by_role("button", name="Acknowledge").focus()
    page.keyboard.press("Enter")
    page.keyboard.type(f"Unit tripped {MARKUP}")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".notes p").last).to_have_text(f"Unit tripped {MARKUP}")
    # Acknowledged, but the machine was still slipping when last seen.
    expect(page.locator("#banner .tag")).to_have_text(["Active", "Acknowledged"])
    with streams.LiveStream(pmus):
        expect(page.locator(".alarm .tag")).to_have_text(["Over", "Acknowledged"])
        expect(headline).not_to_contain_text("Alarm")
    assert page.evaluate("window.ran") is None
    page.set_viewport_size({"width": 390, "height": 800})
    assert fits(page)

    page.get_by_role("link", name="Events", exact=True).click()
    for words, rows in ("16-17", 0), ("28-29 tripped", 1):
        page.get_by_role("searchbox").fill(words)
        expect(page.locator(".history tbody tr")).to_have_count(rows)
    assert fits(page)


def test_tests_are_hidden_until_asked_for_and_a_lost_daemon_shows(broker, run_daemon, listen, visit):
    token = "a-token-of-some-length"
    daemon = run_daemon(broker.url, wait=True)
    (daemon.config_path.parent / "token").write_text(token)
    replay = listen("tsa/test/drill/alarms")
    streams.publish(replay, streams.fault(), "tsa/test/drill/frames/pdc")
    replay.wait_for("tsa/test/drill/alarms")
    daemon.reload("[http]\ntoken_file = 'token'")
    daemon.wait_until(lambda: daemon.get("/")[0] == 401, "the token to be asked for")

    page = visit(f"{daemon.http}/#/events", 390, http_credentials={"username": "", "password": token})
    expect(page.locator(".history")).to_contain_text("No events yet. Test events are hidden.")
    expect(page.locator(".headline")).to_have_text("Blind")
    page.get_by_label("Show test events").check()
    page.locator(".others summary").click()
    expect(page.locator("#banner .others .tag.test")).to_be_visible()
    expect(page.locator(".headline")).to_have_text("Blind")
    expect(page.locator(".history .tag.test")).to_have_count(1)
    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_role("dialog").get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".history tbody")).to_contain_text("Acknowledged")

    daemon.stop()
    expect(page.locator(".headline")).to_have_text("Disconnected")
    expect(page).to_have_title("Disconnected · tsadaemon")


def test_names_stay_text_with_no_bundle(broker, run_daemon, listen, visit):
    daemon, fault = run_daemon(broker.url, bundle="none"), streams.fault(streams.STABLE_S)
    names = {"BUS29": MARKUP, "BUS1": "__proto__"}
    layout = Layout(tuple((names.get(pmu, pmu), channel) for pmu, channel in fault.layout.channels))
    streams.publish(listen(), replace(fault, layout=layout))
    page = visit(daemon.http)
    expect(page.locator(".tiles li")).to_have_count(39)
    expect(page.locator(".tiles")).to_contain_text(MARKUP)
    expect(page.locator(".demo")).to_have_count(0)

    page.locator(".when").click()
    expect(page.locator(".event .tiles")).to_contain_text(MARKUP)
    expect(page.locator(".traces .js-line").first).to_be_attached()
    hover = """() => {
        const chart = document.querySelector(".traces .chart");
        const curveNumber = chart.data.findIndex(one => one.name.includes("img"));
        Plotly.Fx.hover(chart, [{curveNumber, pointNumber: 55}]);
    }"""
    page.evaluate(hover)
    expect(page.locator(".hovertext .name")).to_have_text(MARKUP)
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.ran") is None


def test_an_event_that_could_not_be_read_is_asked_for_again(broker, run_daemon, listen, visit):
    daemon, heard = run_daemon(broker.url), listen("tsa/events")
    streams.publish(heard, streams.fault(record_s=3.0))
    event_id = heard.wait_for("tsa/events", lambda message: message["outcome"])["id"]
    page = visit(daemon.http)
    page.route(f"**/events/{event_id}/story", lambda route: route.fulfill(status=503, body="Busy."), times=1)
    page.get_by_role("link", name="Open event").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Fault on line 28–29")
