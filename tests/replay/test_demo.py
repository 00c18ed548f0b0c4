import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.brokers import wait_until

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc to find child processes")


@pytest.fixture
def demo(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "COLUMNS": "120"}
    command = [sys.executable, "-m", "tsadaemon", "demo"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True, **pipes) as process:
        yield process
        process.terminate()


def in_session(leader):
    def session(stat):
        with contextlib.suppress(OSError):
            return int(stat.read_text().rpartition(")")[2].split()[3])

    return [stat for stat in Path("/proc").glob("[0-9]*/stat") if session(stat) == leader]


def test_the_demo_tells_its_faults_apart_and_its_advice_saves_the_machine(demo, tmp_path):
    out, err = demo.communicate(timeout=600)
    assert demo.returncode == 0, err
    verdicts = [
        [word for word in line.split() if word.isupper()] for line in out.splitlines() if "STABLE" in line
    ]
    assert verdicts == [
        ["STABLE", "STABLE"],
        ["UNSTABLE", "UNSTABLE"],
        ["UNSTABLE", "UNSTABLE"],
        ["STABLE", "STABLE"],
    ]
    assert "critical alarm" in out
    margins_ms = list(map(int, re.findall(r"margin ([+-]\d+) ms", out)))
    assert margins_ms[0] > 0 > margins_ms[-1] and re.search(r"Advice: back\s+off\s+machine\s+38", out)
    assert (in_session(demo.pid), list(tmp_path.iterdir())) == ([], [])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_demo_leaves_nothing_behind(demo, tmp_path, ending):
    wait_until(lambda: list(tmp_path.glob("*/state")), "the daemon to start")
    assert len(in_session(demo.pid)) >= 3
    demo.send_signal(ending)
    _, err = demo.communicate(timeout=120)
    assert (demo.returncode, "Traceback" in err) == (128 + ending, False)
    assert (in_session(demo.pid), list(tmp_path.iterdir())) == ([], [])
