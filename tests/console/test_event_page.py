"""An event's page tells the whole event, for each sequence, on the screen and on paper."""

import re

import pytest
from typer.testing import CliRunner

from tests.console.playing import NO_MARGINS
from tests.console.sequences import simulated, with_dying_pmus
from tests.grading.pages import printed
from tests.service import streams
from tsadaemon.cli.main import build_app
from tsadaemon.formats.tables.writer import write_csv

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def page_of(broker, run_daemon, listen, visit):
    def open_page(recording):
        daemon, heard = run_daemon(broker.url, NO_MARGINS), listen("tsa/events")
        streams.publish(heard, recording)
        last = heard.wait_for("tsa/events", lambda message: message["outcome"])
        return visit(f"{daemon.http}/#/events/{last['id']}"), daemon

    return open_page


def seconds(page, fact):
    text = page.locator(".facts div", has_text=fact).locator("dd").inner_text()
    return float(re.search(r"[\d.]+", text)[0])


@pytest.mark.parametrize(
    ("sequence", "title", "tripped"),
    [
        ("second-fault", "^Fault on line 16–17, then fault on line 16–21$", 2),
        ("reclose", "^Fault on line 21–22, then again$", 1),
        ("never-clears", "^Fault", 0),
        ("stuck-breaker", "^Fault", None),
    ],
)
def test_each_sequence_is_told_from_its_first_disturbance(page_of, sequence, title, tripped):
    recording, slip_s = simulated(sequence, 3.0)
    page, _ = page_of(recording)
    expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(title))
    expect(page.locator(".swing .js-line")).to_have_count(20)  # ten machines, predicted and measured
    expect(page.locator(".facts")).to_contain_text("Slip measured at")
    assert seconds(page, "Slip predicted for") == pytest.approx(slip_s, abs=0.2)
    assert slip_s - 0.25 < seconds(page, "Slip measured at") < slip_s + 0.02
    assert tripped in (None, page.locator(".frame .cut").count())
    ranges = page.evaluate("[...document.querySelectorAll('.chart')].map(one => one.layout.xaxis.range)")
    assert ranges == [ranges[0]] * 5
    assert ranges[0][1] > seconds(page, "Slip predicted for")

    revisions = page.locator(".sequence tr", has_text="Revision")
    alarm = next(row for row in revisions.all_inner_texts() if "Unstable" in row)
    number = re.search(r"Revision (\d+)", alarm)[1]
    expect(page.locator(".why h2")).to_have_text(f"Why revision {number} raised the alarm")
    if sequence in ("reclose", "second-fault"):
        expect(revisions.first).to_contain_text("Stable")
    if sequence == "never-clears":
        expect(page.locator(".facts")).to_contain_text("not seen to clear")
        expect(page.locator(".event")).not_to_contain_text(re.compile("opened|loss of line|Tripped line"))


def test_pmus_that_die_and_another_bundle_are_told_of(page_of, broker, run_daemon, visit):
    pmus = [f"BUS{number}" for number in range(3, 9)]
    page, daemon = page_of(with_dying_pmus(simulated("line-fault", 6.5)[0], pmus, from_s=1.0))
    expect(page.locator(".quality")).to_contain_text(f"{', '.join(pmus)}, from 1.00 s to the end")
    expect(page.locator(".caveat")).to_have_count(0)
    label = daemon.daemon.bundle.label
    daemon.stop()
    page = visit(page.url.replace(daemon.http, run_daemon(broker.url, bundle="none").http))
    expect(page.locator(".caveat")).to_contain_text(f"assessed with bundle {label}. None is loaded now")


def test_explain_tells_of_the_alarm_and_prints_whole(tmp_path, visit, monkeypatch):
    monkeypatch.setattr("tsadaemon.cli.commands.explain.records.find_spec", lambda name: None)
    write_csv(tmp_path / "reclose.csv", [simulated("reclose", 3.0)[0]])
    words = ["explain", f"{tmp_path}/reclose.csv", "--out", f"{tmp_path}/report.html"]
    said = CliRunner().invoke(build_app(), words, catch_exceptions=False).stdout
    assert said.split()[1] == "unstable"
    page = visit((tmp_path / "report.html").as_uri(), 1920)
    expect(page.locator(".swing .js-line")).to_have_count(20)
    on_paper = printed(page)
    assert on_paper.count("Slip measured at") == 2  # among the facts, and at the end of the time axis
    for words in "Rotor angles", "Frequency", "raised the alarm", "Data quality", "What happened":
        assert words in on_paper
