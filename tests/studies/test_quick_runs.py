import json
import sys
from typing import get_args

import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

from tsadaemon.cli.commands.study import Name
from tsadaemon.cli.main import build_app, run_app

PAPERS = {"fl-cnn": 99.26, "active-transfer": 98.32, "ddpm": 99.04, "de-elm": 98.58, "stgcn": 99.116}


def study(name, out):
    result = CliRunner().invoke(
        build_app(), ["study", name, "--out", str(out), "--quick"], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result, json.loads((out / "results.json").read_text())


@pytest.mark.parametrize("name", get_args(Name))
def test_a_quick_run_writes_its_results_tables_and_figures(name, tmp_path):
    out = tmp_path / "new" / "folder"
    printed, results = study(name, out)

    assert (results["study"], results["quick"], results["format"]) == (name, True, 1)
    assert results["paper_accuracy"] == PAPERS.get(name, max(PAPERS.values()))
    low, high = results["interval"]
    assert 0 < low < results["accuracy"] <= high <= 100
    assert results["test_samples"] >= 40
    assert results["seconds"] > 0 and results["cpu_seconds"] > 0
    assert printed.stdout == (out / "tables.md").read_text()
    assert all(f"## {title}\n" in printed.stdout for title in results["tables"])
    figures = list(out.glob("*.png"))
    assert figures and all(imread(figure).std() > 0.05 for figure in figures)


def test_the_same_study_gives_the_same_figures(tmp_path):
    first, second = (study("ddpm", tmp_path / name)[1]["tables"] for name in "ab")
    del first["CPU time"], second["CPU time"]
    assert first == second


@pytest.mark.parametrize(
    ("name", "missing", "cause"),
    [("flcnn", None, "fl-cnn"), ("de-elm", None, "taken"), ("de-elm", "torch", "tsadaemon[train]")],
)
def test_what_cannot_run_is_refused_at_once(name, missing, cause, tmp_path, monkeypatch, capsys):
    (taken := tmp_path / "taken").write_text("kept")
    if missing:
        monkeypatch.delitem(sys.modules, "tsadaemon.studies.runner", raising=False)
        monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.setattr(sys, "argv", ["tsadaemon", "study", name, "--out", str(taken)])
    with pytest.raises(SystemExit) as stop:
        run_app(build_app())
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err
    assert taken.read_text() == "kept"
