"""The two commands, as a user runs them."""

import json
import re
import subprocess
import sys
import threading
import time

import pytest

from tests.assess.sites import fault, only, quiet, renamed, scaled
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.recording import MISSING


@pytest.fixture
def run(tmp_path):
    def command(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "tsadaemon", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        done.stderr = re.sub(r"note: .*compiling.*\n", "", done.stderr)
        return done

    return command


def test_assess_reports_a_bad_file_and_goes_on(run, tmp_path):
    write_csv(tmp_path / "slip.csv", [fault(0.3)])
    write_csv(tmp_path / "foreign.csv", [renamed(fault(), lambda pmu, name: (f"Site {pmu}", name))])
    write_csv(tmp_path / "quiet.csv", [quiet()])
    (tmp_path / "empty.csv").touch()
    done = run("assess", "--json", "absent.csv", "empty.csv", "foreign.csv", "quiet.csv", "./slip.csv")
    messages = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 2
    assert {message["file"] for message in messages} == {"./slip.csv"}
    assert (messages[0]["revision"], messages[0]["verdict"], messages[0]["age_ms"]) == (1, "unstable", None)
    errors = done.stderr.splitlines()
    assert [error.split(":")[1].strip() for error in errors] == ["absent.csv", "empty.csv", "foreign.csv"]
    assert "--bundle none" in errors[2]


def test_assess_merges_the_files_of_one_event_only_when_told(run, tmp_path):
    recording = fault()
    for name, half in (("a.csv", 0), ("b.csv", 1)):
        channels = tuple(c for c in recording.layout.channels if int(c[0][3:]) % 2 == half)
        write_csv(tmp_path / name, [recording.in_layout(type(recording.layout)(channels))])
    done = run("assess", "--merge", "a.csv", "b.csv")
    name, heading, first = done.stdout.splitlines()[:3]
    assert (done.returncode, done.stderr, name) == (0, "", "a.csv + b.csv")
    assert first[heading.index("VERDICT") :].startswith("stable")
    assert {"a.csv", "b.csv"} <= set(run("assess", "a.csv", "b.csv").stdout.splitlines())


def test_no_fault_is_said_only_of_data_that_would_have_shown_one(run, tmp_path):
    calm, gap, tail, disowned = (quiet(rows=240) for _ in range(4))
    gap.phasors[30:54], tail.phasors[-18:], disowned.stat[:] = 0, MISSING, 0x8000
    doubtful = {
        "slow": (calm[::30], "Only 2 instants a second"),
        "gap": (gap, "No voltage is known for 0.4 s, in one gap"),
        "tail": (tail, "No voltage is known for 0.3 s"),
        "brief": (calm[:2], "lasts only 17 ms"),
        "few": (only(calm, [1, 2]), "Only 2 of 39 PMUs"),
    }
    files = {"calm": calm, "disowned": disowned} | {name: rows for name, (rows, _) in doubtful.items()}
    for name, recording in files.items():
        write_csv(tmp_path / name, [recording])
    done = run("assess", *files)
    said = dict(zip(done.stdout.splitlines()[::2], done.stdout.splitlines()[1::2], strict=True))
    assert (said.pop("calm"), list(said)) == ("  No fault.", list(doubtful))
    for name, (_, words) in doubtful.items():
        assert "could have been missed" in said[name]
        assert re.search(f"warning: {name}: .*{words}", done.stderr)
    assert done.returncode == 2 and "error: disowned: its STAT words" in done.stderr


def test_a_terminal_that_only_knows_ascii_still_gets_the_verdict(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write_csv(tmp_path / "süd.csv", [fault()])
    done = run("assess", "süd.csv")
    assert (done.returncode, done.stdout.split()[0]) == (0, "s\\xfcd.csv")
    assert "stable" in done.stdout.split()


def test_assess_names_a_channel_that_a_slip_in_the_map_has_lost(run, tmp_path):
    write_csv(tmp_path / "a.csv", [fault()])
    (tmp_path / "a.toml").write_text('[channel_map.pmus.BUS16.channels]\nI_17 = "I_71"')
    assert "never come: BUS16.I_17." in run("assess", "--config", "a.toml", "a.csv").stderr


def test_the_entry_that_assess_shows_can_be_pasted(run, tmp_path):
    (tmp_path / "a.csv").write_text("time,PT1,PT2\n" + "".join(f"{n / 50},200,60\n" for n in range(50)))
    (tmp_path / "a.toml").write_text(run("assess", "--bundle", "none", "a.csv").stderr.split("\n", 1)[1])
    done = run("assess", "--bundle", "none", "--config", "a.toml", "a.csv")
    assert (done.returncode, done.stdout) == (0, "a.csv\n  No fault.\n")


def test_the_map_that_check_proposes_makes_a_recording_assessable(run, tmp_path):
    site = renamed(scaled(scaled(fault(0.3), 3**0.5, "V"), -1, "I"), lambda pmu, name: (f"S{pmu[3:]}", name))
    write_csv(tmp_path / "site.csv", [site])
    done = run("check", "site.csv", "--json")
    assert done.returncode == 1
    (tmp_path / "site.toml").write_text(json.loads(done.stdout)["proposed_map"])
    done = run("check", "site.csv", "--config", "site.toml")
    assert (done.returncode, done.stdout.splitlines()[-1][:16]) == (0, "Nothing is wrong")
    assert "only the start of site.csv is checked" in done.stderr
    first = json.loads(run("assess", "--json", "site.csv", "--config", "site.toml").stdout.splitlines()[0])
    assert (first["verdict"], first["line"]) == ("unstable", [28, 29])


def test_check_listens_to_a_broker(run, broker, listen):
    publisher, stop = listen(), threading.Event()

    def publish():
        rows = scaled(quiet(rows=600), -1, "BUS16.I_19")
        while True:
            for frames in frames_of(rows):
                publisher.publish("tsa/frames/all", encode(frames))
                publisher.publish("tsa/frames/other", b"\xc1")
                if stop.is_set():
                    return
                time.sleep(1 / 60)
            rows.t_ns += 10**10

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        done = run("check", "--broker", broker.url, "--seconds", "1.5")
    finally:
        stop.set()
        thread.join()
    assert done.returncode == 1
    for words in ("Reversed: BUS16.I_19.", "reversed = true", "payloads are malformed", "this host's clock"):
        assert words in done.stdout


def test_check_says_when_nothing_arrives(run, broker):
    done = run("check", "--broker", broker.url, "--seconds", "0.5", "--bundle", "none")
    assert done.returncode == 1 and "Nothing arrived on tsa/frames/#" in done.stdout
