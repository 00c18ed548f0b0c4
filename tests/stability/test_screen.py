"""`screen` on snapshots, recordings and what-ifs, and with a site's own contingencies."""

import json
import os
import shutil

import pytest
from typer.testing import CliRunner

from tests.assess.sites import fault, shipped
from tests.stability.points import SNAPSHOTS, frames_at, point_with, times_ms, true_margins
from tsadaemon.cli.context import settings
from tsadaemon.cli.main import build_app
from tsadaemon.cli.screening import study_of
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import open_line
from tsadaemon.stability.margins.site import Entry, Site


def screen(*arguments):
    done = CliRunner().invoke(build_app(), ["screen", *map(str, arguments)], catch_exceptions=False)
    return done.stdout


def rows(*arguments):
    return {row["name"]: row for row in map(json.loads, screen("--json", *arguments).splitlines())}


@pytest.fixture
def site(tmp_path):
    def options(contingencies, more=""):
        (tmp_path / "own.toml").write_text(contingencies)
        (tmp_path / "site.toml").write_text(f"[margins]\ncontingencies = 'own.toml'\n{more}")
        return "--margins", "--config", tmp_path / "site.toml"

    return options


def test_the_snapshot_is_used_and_plain_rows_stay_as_they_were(tmp_path):
    (tmp_path / "site.toml").write_text(f"snapshot = '{SNAPSHOTS / 'heavy.raw'}'")
    plain, heavy = rows(), rows("--config", tmp_path / "site.toml")
    assert 0.2 < heavy["28-29"]["cct_s"] / plain["28-29"]["cct_s"] < 0.3
    assert len(plain) == len(heavy) == 34
    assert list(heavy["28-29"]) == ["line", "circuit", "name", "cct_s", "position", "machines", "splits_grid"]
    assert rows("--dispatch", "38=1000")["28-29"]["cct_s"] == heavy["28-29"]["cct_s"]


def test_a_what_if_shows_the_advice():
    text = screen("--outage", "17-27", "--outage", "4-14", "--dispatch", "38=850", "--dispatch", "37=600")
    assert "\n17-27 " not in text
    assert "INSECURE. The grid would not survive a fault on line 28-29" in text
    assert "ms; back off 38 by" in text


def test_a_recording_gives_the_margins_of_its_last_quiet_moment(tmp_path):
    point = point_with("38=920", outages=["4-14"])
    write_csv(tmp_path / "quiet.csv", [frames_at(point)])
    found = rows("--from", tmp_path / "quiet.csv")
    assert found["28-29"]["cct_s"] * 1e3 == pytest.approx(times_ms(true_margins(point))["28-29"], abs=2)
    assert "4-14" not in found and found["28-29"]["back_off"][0]["bus"] == 38
    write_csv(tmp_path / "slip.csv", [fault(0.3, until_s=2.0)])
    before = rows("--from", tmp_path / "slip.csv")["28-29"]
    assert before["holds"] and "00:00:00.4" < before["as_of"][11:] < "00:00:00.6"
    write_csv(tmp_path / "swings.csv", [fault(0.03, until_s=1.5, line="17-27")])  # it ends near a swing's top
    assert rows("--from", tmp_path / "swings.csv")["28-29"]["cct_s"] == pytest.approx(
        before["cct_s"], abs=0.002
    )
    write_csv(tmp_path / "swing.csv", [fault(0.3, until_s=2.0)[40:]])
    with pytest.raises(InputError, match="never quiet"):
        screen("--from", tmp_path / "swing.csv")


def test_an_old_snapshot_does_not_stand_in_for_a_recording(tmp_path, capsys):
    write_csv(tmp_path / "quiet.csv", [frames_at(point_with())])
    os.utime(shutil.copy(SNAPSHOTS / "heavy.raw", tmp_path), (0, 0))
    (tmp_path / "site.toml").write_text("snapshot = 'heavy.raw'")
    for recording, said in (
        (None, "Using the snapshot"),
        (tmp_path / "quiet.csv", "Not trusting the snapshot"),
    ):
        study_of(None, None, settings(tmp_path / "site.toml"), recording, None)
        assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--outage", "16-19"], "no longer in one piece"),
        (["--outage", "1-30"], "1-30|1 and 30"),
        (["--dispatch", "38"], "not an output"),
        (["--dispatch", "38=nan"], "not an output"),
        (["--dispatch", "31=500"], "swing bus"),
        (["--dispatch", "12=500"], "12"),
        (["--dispatch", "38=9000"], "no power flow"),
    ],
)
def test_a_bad_what_if_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        screen(*arguments)


def test_a_cluster_gives_the_same(tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert rows("--dispatch", "38=900", "--scheduler", cluster.scheduler_address) == rows(
            "--dispatch", "38=900"
        )


def test_a_contingency_may_be_copied_from_the_console(case39):
    def listed(fault):
        entry = Entry(name="Stuck", fault=fault, position=0.25, stuck_at=16, clearing_ms=260)
        return Site(entries=(entry,)).contingencies(case39, own_point(case39), branches=())

    assert listed("17\N{EN DASH}16") == listed("17-16") != listed("16-17")


def test_a_site_adds_double_circuits_stuck_breakers_and_times_of_its_own(site):
    found = rows(
        *site("""
        [[contingency]]
        name = "Both circuits"
        fault = "4-14"
        position = 0.25
        open = "4-5"

        [[contingency]]
        fault = "17-16"
        stuck_at = 16
        clearing_ms = 260

        [[contingency]]
        fault = "29-28"
        clearing_ms = 60

        [[contingency]]
        trip = [32, 33]
        """)
    )
    assert len(found) == 47 + 3
    assert (found["28-29"]["clearing_s"], found["26-29"]["clearing_s"]) == (0.06, 0.08)
    stuck = found["17-16, stuck at 16"]
    assert (stuck["holds"], stuck["position"], stuck["clearing_s"]) == (False, 0.0, 0.26)
    assert found["unit 32 + unit 33"]["line"] is None
    case, both = shipped().case, found["Both circuits"]
    for more_s, slips in (0, False), (0.001, True):
        one = named_fault(case, "4-14", both["cct_s"] + more_s, 0.25)
        assert simulate(case, one.then(open_line(one.clear_s, case.find_branch("4-5")))).unstable[0] == slips


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("fault = '1-30'", "the contingency '1-30'"),
        ("falt = '4-14'", "contingency 1: .*falt"),
        ("name = 'x'", "needs a `fault`"),
        ("fault = '4-14'\nstuck_at = 5\nclearing_ms = 200", "one of the buses"),
        ("fault = '4-14'\nstuck_at = 4", "needs `clearing_ms`"),
        ("fault = '4-14'\nclearing_ms = 0.08", "clearing_ms"),
        ("fault = '4-14'\n[[contingency]]\nfault = '14-4'", "twice"),
        ("name = '4-14'\ntrip = [32]", "twice"),
    ],
)
def test_a_bad_contingency_names_its_cause(site, entry, cause):
    with pytest.raises(InputError, match=cause):
        screen(*site(f"[[contingency]]\n{entry}"))


def test_an_empty_file_does_not_pass_for_no_contingencies(site):
    with pytest.raises(InputError, match="has no"):
        screen(*site(""))
