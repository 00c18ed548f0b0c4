import json

import pytest
from typer.testing import CliRunner

from tests.grading.pages import opened, printed
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.cli.main import build_app
from tsadaemon.errors import InputError
from tsadaemon.grading import evaluate as evaluation
from tsadaemon.grading.conditions import conditions_named


def run(*words):
    return CliRunner().invoke(build_app(), ["evaluate", *map(str, words)], catch_exceptions=False)


def test_processes_give_the_same_result_as_one(monkeypatch):
    monkeypatch.setattr("tsadaemon.grading.workers._WORTH_A_PROCESS", 1)
    bundle, done = load_bundle(), []
    alone, shared = (
        list(evaluation.evaluate(bundle, 15, 5, ["clean", "packet-loss"], workers=n, advance=done.append))
        for n in (1, 2)
    )
    assert alone == shared
    assert sum(done) == 60


def test_json_has_a_line_for_each_condition():
    rows = list(
        map(json.loads, run("--count", 20, "--condition", "clean,30-fps", "--json").stdout.splitlines())
    )
    assert [(row["condition"], row["events"]) for row in rows] == [("clean", 20), ("30-fps", 20)]
    for row in rows:
        low, high = row["intervals"]["accuracy"]
        assert 60 < low < row["accuracy"] <= high
        assert row["clear_ms_p95"] < 17


def test_the_table_and_the_report_agree(tmp_path):
    table = run("--count", 12, "--condition", "clean", "--report", tmp_path / "report.html").stdout
    cells = next(line for line in table.splitlines() if line.startswith("clean")).split()
    bundle = load_bundle()
    target = conditions_named(["clean"], bundle.placement, bundle.ranges[0])[0].marks.accuracy
    with opened(tmp_path / "report.html") as page:
        assert page.locator("tbody tr").first.inner_text().split()[:4] == cells[:4]
        assert page.locator("tbody td .target").first.inner_text() == f"≥ {target:g}%"
        assert page.locator(".chart .scatterlayer").count() == 2
        assert page.locator(".chart .point").count() >= 4
        on_paper = printed(page)
    for words in f"≥ {target:g}%", "slip ms p50", "The tripped line named rightly.", "networks alone":
        assert words in on_paper


def test_a_report_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    with pytest.raises(InputError, match="cannot write"):
        run("--count", 1_000_000, "--report", tmp_path / "absent" / "report.html")
