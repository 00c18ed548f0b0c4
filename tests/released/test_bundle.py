"""The bundle that 0.1.0 shipped opens whole, runs, and says how to bring it up to date."""

import shlex
import shutil
import tarfile
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from tests.assess.sites import fault, health_of, quiet
from tsadaemon.assess.bundle import load_bundle, write_manifest
from tsadaemon.assess.pipeline import Pipeline, assess_recording
from tsadaemon.cli.main import build_app
from tsadaemon.errors import InputError


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released bundle")
    with tarfile.open(Path(__file__).parent / "0.1.0" / "bundle.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return load_bundle(folder / "bundle")


def test_it_keeps_its_name_its_scores_and_its_report(old):
    assert old.label == old.report["bundle"] == "ieee39@399ce17f3253"


@pytest.mark.parametrize(("duration_s", "verdict"), [(0.08, "stable"), (0.3, "unstable")])
def test_it_still_gives_verdicts(old, duration_s, verdict):
    messages = [revision.message for revision in assess_recording(old, [fault(duration_s)])]
    first = next(message for message in messages if message.scores.ensemble is not None)
    assert (first.verdict, first.bundle) == (verdict, old.label)
    assert (first.scores.ensemble > 0.5) == (verdict == "unstable")


def test_it_is_degraded_until_its_adapt_command_has_been_run(old, tmp_path, monkeypatch):
    health = health_of(quiet(), old)
    assert (health.state, [finding.kind for finding in health.findings]) == ("degraded", ["outdated"])
    assert Pipeline(old).health().adapt_command == health.adapt_command
    monkeypatch.chdir(tmp_path)
    _, *arguments = shlex.split(health.adapt_command)
    assert (
        not CliRunner()
        .invoke(build_app(), [*arguments, "--events", "2000"], catch_exceptions=False)
        .exit_code
    )
    new = load_bundle(tmp_path / "adapted")
    assert (new.ranges, new.manifest.adapted_from) == (old.ranges, old.label)
    health = health_of(quiet(), new)
    assert (health.state, health.adapt_command) == ("running", None)


def test_one_command_also_adapts_it_to_a_changed_grid(old):
    health = health_of(quiet(outage_share=0, load_level=(0.7, 0.7)), old)
    assert [finding.kind for finding in health.findings] == ["range", "outdated"]
    assert health.adapt_command.endswith("--load-level 0.65:0.75")


def test_one_whose_dc_terminals_are_now_read_better_still_opens(old, tmp_path):
    """Its stored scores cannot be reproduced, as the power flow that its features start from has moved."""
    folder = shutil.copytree(old.folder, tmp_path / "bundle")
    raw = folder / "grid.raw"
    raw.write_text(raw.read_text().replace("322.0", "822.0"))
    with pytest.raises(InputError, match="does not reproduce its stored scores"):
        load_bundle(folder)
    write_manifest(folder, msgspec.structs.replace(old.manifest, simplify={"DC": "load"}))
    assert load_bundle(folder).outdated
