"""`explain` and `demo --console`, as a user runs them."""

import re
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.brokers import Process
from tests.console.test_routes import post
from tests.service import streams
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.cli.commands.explain import records as explaining
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap

expect = pytest.importorskip("playwright.sync_api").expect

TSADAEMON = [sys.executable, "-m", "tsadaemon"]


def test_explain_writes_one_file_that_needs_no_other(tmp_path, visit):
    recording, report = tmp_path / "<b>trip<!--<script>.csv", tmp_path / "report.html"
    write_csv(recording, [streams.fault(record_s=3.0)])
    said = subprocess.run([*TSADAEMON, "explain", recording, "--out", report], capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    assert re.search("counted most: .*BUS38", said.stdout)
    page = visit(report.as_uri())
    expect(page.locator(".site")).to_contain_text(recording.name)
    expect(page.get_by_role("heading", level=1)).to_have_text("Fault on line 28–29")
    expect(page.locator(".swing .js-line")).to_have_count(20)
    expect(page.locator(".frame .halo").first).to_be_visible()
    expect(page.locator(".heat tbody tr")).to_have_count(16 if find_spec("torch") else 0)


def test_explain_keeps_alarms_first_and_says_when_there_is_no_fault(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(explaining, "MOST_EVENTS", 2)
    durations_s, path = [streams.STABLE_S, streams.STABLE_S, streams.UNSTABLE_S], tmp_path / "day.csv"
    write_csv(
        path,
        [
            streams.dated(streams.fault(s), (1_800_000_000 + 60 * k) * 10**9)
            for k, s in enumerate(durations_s)
        ],
    )
    records = explaining.records_in(path, ChannelMap(), load_bundle())
    assert [record.revisions[0].verdict for record in records] == ["stable", "unstable"]
    assert "holds 3 events" in caplog.text
    write_csv(path, [streams.quiet()])
    with pytest.raises(InputError, match="no fault to explain"):
        explaining.records_in(path, ChannelMap(), load_bundle())


def test_a_visitor_trips_a_line_in_the_demo(tmp_path, visit):
    with Process(tmp_path / "demo.log") as demo:
        demo.spawn([*TSADAEMON, "demo", "--console"])
        url = demo.wait_until(lambda: re.search(r"http://\S+", demo.log), "the address")[0]
        page = visit(url, charts=False)
        expect(page.locator(".headline")).to_have_text("Watching")
        assert post(f"{url}demo/faults", {"line": "2-30", "duration_ms": 100})[0] == 400
        page.get_by_label("What happens").select_option("Move an output")
        expect(page.get_by_label("Output, MW")).to_have_value("830")
        page.get_by_label("Output, MW").fill("850")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".said")).to_contain_text("Machine 38 moves to 850 MW")
        page.get_by_label("What happens").select_option("Fault a line")
        page.get_by_role("combobox", name="Line").select_option("28-29")
        page.get_by_label("Cleared after").fill("250")
        page.get_by_label("Silent PMUs").fill("3")
        page.get_by_role("button", name="Apply").click()
        expect(page.locator(".headline")).to_have_text("Alarm: synchronism lost")
        expect(page.locator("#banner .tag.test")).to_be_visible()
        expect(page.locator(".said")).to_contain_text("Machine 38 slipped")
        assert demo.stop(signal.SIGINT) == 0
        assert "Traceback" not in demo.log
