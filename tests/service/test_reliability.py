"""The reliability trials, small. Each asserts its own target."""

import shutil

import pytest

from benchmarks.reliability import crashes, exposure, garbage, quiet_day, stalls
from tests.brokers import needs_mosquitto


@needs_mosquitto
def test_kills_and_broker_restarts_lose_nothing_committed(tmp_path):
    assert crashes.trial(tmp_path, kills=8)["broker restarts"] == 2


@needs_mosquitto
def test_a_quiet_grid_with_troubled_data_raises_no_alarm(tmp_path):
    assert quiet_day.TROUBLES.keys() <= quiet_day.trial(tmp_path, hours=0.5).keys()


def test_garbage_changes_no_verdict(tmp_path):
    assert garbage.trial(tmp_path, malformed=3000)["revisions, all equal to those without garbage"] >= 4


def test_alarms_go_out_whatever_is_stalled_full_or_damaged(tmp_path):
    assert len(stalls.trial(tmp_path, faults=1)) == 5


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_units_are_hardened():
    assert "tsadaemon.service" in exposure.trial()
