"""From a C37.118 concentrator to the banner; and the console in a second browser."""

import shutil
import sys

import pytest

from tests.brokers import PATIENCE_S, Process, needs_mosquitto, wait_until
from tests.console.events import fault_on, raise_alarm
from tests.console.playing import NO_MARGINS, Playing, slip_and_calm
from tsadaemon.service.host.addresses import free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")


@needs_mosquitto
def test_a_concentrator_reaches_the_banner_through_the_bridge(broker, run_daemon, visit, cleanup, tmp_path):
    expect, address = pytest.importorskip("playwright.sync_api").expect, f"127.0.0.1:{free_port()}"
    concentrator, bridge = (cleanup.enter_context(Process(tmp_path / name)) for name in ("pdc", "bridge"))
    fault = ["--line", "28-29", "--duration", 0.25]
    concentrator.spawn(
        [sys.executable, "-m", "tsadaemon_replay", "concentrator", "--listen", address, *fault]
    )
    page = visit(f"{run_daemon(broker.url, NO_MARGINS).http}/#/?tests=1", charts=False)
    expect(page.locator(".headline")).to_have_text("Blind")
    concentrator.wait_until(lambda: "waiting for a client" in concentrator.log, "the concentrator")
    bridge.spawn(
        [sys.executable, "-m", "tsadaemon", "bridge", f"tcp://{address}", "--id", 1, "--broker", broker.url]
    )
    expect(page.locator(".banner .reason")).to_contain_text("Machine 38 has lost synchronism")
    expect(page.locator(".banner .tag.test")).to_be_visible()  # a replay says that it is one
    expect(page.locator(".frame .name.separating")).to_have_text(["38"])


@pytest.fixture
def firefox(tmp_path, cleanup):
    """Playwright drives only its own build of Firefox, so this is Mozilla's driver."""
    if not FIREFOX:
        pytest.skip("Firefox is not installed")
    driver = pytest.importorskip("marionette_driver.marionette")
    options = {"headless": True, "gecko_log": str(tmp_path / "firefox.log"), "startup_timeout": PATIENCE_S}
    browser = driver.Marionette(bin=FIREFOX, port=free_port(), **options)
    cleanup.callback(browser.cleanup)
    browser.start_session()
    browser.timeout.implicit = PATIENCE_S / 2
    browser.set_window_rect(width=1400, height=900)
    return browser


def test_alarms_are_shown_and_acknowledged_in_firefox(broker, run_daemon, listen, firefox):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def shows(selector, text):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        wait_until(lambda: text in firefox.execute_script(script, [selector]), f"{text!r} in {selector}")

    daemon = run_daemon(broker.url, NO_MARGINS)
    firefox.navigate(daemon.http)
    with Playing(listen(), slip_and_calm()):
        shows(".headline", "Alarm: synchronism lost")
        shows(".frame .name.separating", "38")
        assert find(".rolling .js-line").rect["width"] > 10
        assert find("#banner").get_property("scrollTopMax") == 0  # or it would show a scroll bar
        raise_alarm(daemon, "stuck", 1, **fault_on("A breaker may be stuck."))
        shows(".others", "Acknowledge all 2")
        find(".others > div button").click()
        find("dialog textarea").send_keys("Seen in Firefox")
        find("dialog .primary").click()
        shows(".banner .tags", "ActiveAcknowledged")
    find(".live .when:not([href$=stuck])").click()
    shows("h1", "line 28–29")
    shows(".notes", "Seen in Firefox")
    assert find(".event .js-line").rect["width"] > 10
