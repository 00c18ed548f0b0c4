"""Faults from another simulator, which catch errors that our simulator and our networks would share."""

import json
import subprocess
import sys


def test_assess_is_right_on_faults_that_andes_simulated(shared):
    score = [sys.executable, shared / "reference/score.py", "clean", "all-at-once", "--limit", "40"]
    run = subprocess.run([*score, "--command", f"{sys.executable} -m tsadaemon assess"], capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    rows = [json.loads(line) for line in run.stdout.splitlines()]
    assert [row["events"] for row in rows] == [40, 40]
    for row in rows:
        assert (row["missed"], row["spurious"], row["false_alarms"]) == (0, 0, 0)
        assert row["accuracy"] >= 97.5 and row["line"] >= 97.5 and row["clear_ms_p95"] <= 4
