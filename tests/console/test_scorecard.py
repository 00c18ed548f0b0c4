"""The scorecard of stored events: from the daemon, in the console, on the command line and on paper."""

import contextlib
import gzip
import json
import shutil
import sqlite3
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from tests.console.playing import NO_MARGINS
from tests.grading.pages import printed
from tests.grading.planted import events
from tests.service import streams
from tsadaemon.assess.bundle import SHIPPED
from tsadaemon.cli.main import build_app
from tsadaemon.errors import InputError
from tsadaemon.grading.event_score import EventScore, PlantScore
from tsadaemon.grading.scorecard import scorecard_of
from tsadaemon.service.scoring import keeper

expect = pytest.importorskip("playwright.sync_api").expect

FINDING = "Machine 38's regulator did not respond in 3 of 3 events."


def scorecard(state_dir, *words):
    words = ["events", "--state-dir", state_dir, "--scorecard", *words]
    return CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False).stdout


def test_a_regulator_in_manual_is_named_everywhere(broker, run_daemon, listen, visit, tmp_path, monkeypatch):
    monkeypatch.setattr(keeper, "QUIET_S", 1.0)
    monkeypatch.setattr(keeper, "_LEAST_PRIORITY", 0)  # or a busy host would starve it
    daemon, heard = run_daemon(broker.url, NO_MARGINS), listen()
    for recording, _ in events(3, manual=[38]):
        streams.publish(heard, recording)
    history = daemon.daemon.history
    daemon.wait_until(lambda: sum(bool(one.score) for one in history.scores(False)) == 3, "the scores")
    page = visit(f"{daemon.http}/#/scorecard")
    expect(page.locator(".suspicions li")).to_have_count(1)
    expect(page.locator(".suspicions")).to_contain_text(FINDING)
    expect(page.locator(".by-plant tbody tr")).to_have_count(10)
    page.get_by_role("link", name="The latest").click()
    expect(page.locator(".swing .js-line")).to_have_count(20)

    said = scorecard(daemon.state_dir, "--report", tmp_path / "card.html")
    assert FINDING in said
    page = visit((tmp_path / "card.html").as_uri())
    expect(page.locator("figcaption").first).to_contain_text("Machine 38")
    assert FINDING in printed(page)
    card = json.loads(scorecard(daemon.state_dir, "--json"))
    assert card == daemon.json("/api/scorecard")["card"]
    assert card["verdicts"]["right"] == 3
    assert all(0 < row["swing_error_deg"] < row["swing_deg"] / 2 for row in card["events"])

    mended = shutil.copytree(SHIPPED, tmp_path / "mended")
    records = (mended / "grid.dyr").read_text().splitlines(keepends=True)
    gone = ("38 'SEXS'", "38 'IEEEST'")
    (mended / "grid.dyr").write_text("".join(line for line in records if not line.strip().startswith(gone)))
    tried = json.loads(scorecard(daemon.state_dir, "--json", "--bundle", mended))
    assert (tried["suspicions"], tried["verdicts"]["right"]) == ([], 3)
    assert tried["bundles"] != card["bundles"]
    assert tried["plants"][8]["playback_error_percent"] < card["plants"][8]["playback_error_percent"] / 3


def test_a_first_release_database_is_scored_as_it_is(tmp_path):
    assert scorecard(tmp_path) == "No event has been scored yet.\n"
    stored = gzip.decompress((Path(__file__).parents[1] / "released/0.1.0/events.db.gz").read_bytes())
    (tmp_path / "events.db").write_bytes(stored)
    for words in [], ["--bundle", SHIPPED], ["--search", "unstable"]:
        card = json.loads(scorecard(tmp_path, "--json", *words))
        assert (card["verdicts"]["right"], card["suspicions"]) == (1, [])
        assert any(row["events"] for row in card["plants"])
    assert (tmp_path / "events.db").read_bytes() == stored
    with pytest.raises(InputError, match="needs a bundle"):
        scorecard(tmp_path, "--bundle", "none")
    with contextlib.closing(sqlite3.connect(tmp_path / "events.db")) as database, database:
        database.execute("UPDATE recordings SET arrays = substr(arrays, 1, 100)")
    assert "1 event tested no plant: it failed" in scorecard(tmp_path)


@pytest.mark.parametrize(
    ("history", "said"),
    [
        ("x..", None),
        ("x?x?", "2 of 2 events"),
        ("..........xxx", "3 of the last 5 events"),
        ("xxxxxxxxxx...", None),
    ],
)
def test_a_finding_stands_on_most_of_the_latest_events_that_could_show_it(history, said):
    plant = PlantScore("38", True, None, ["misfit", "regulator"], 0.1, None, None, None)
    changes = {".": {}, "x": {"finding": "regulator"}, "?": {"tested": ["misfit"]}}
    scores = [
        EventScore(
            str(k), None, "b", "b", "stable", "held", [msgspec.structs.replace(plant, **changes[sign])]
        )
        for k, sign in enumerate(history)
    ]
    texts = [one.text for one in scorecard_of(scores).suspicions]
    assert texts == ([f"Machine 38's regulator did not respond in {said}."] if said else [])
