"""The two commands, as a user runs them."""

import json
import subprocess
import sys
import threading
import time

import pytest

from tests.assess.sites import fault, quiet, renamed, scaled
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.formats.native_csv import write_csv


@pytest.fixture
def run(tmp_path):
    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "tsadaemon", *arguments], cwd=tmp_path, capture_output=True, text=True
        )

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


def test_assess_says_why_it_may_have_found_no_fault(run, tmp_path):
    write_csv(tmp_path / "slow.csv", [quiet(rows=240)[::30]])
    done = run("assess", "slow.csv")
    assert (done.returncode, done.stdout) == (0, "slow.csv\n  No fault.\n")
    assert "Only 2 instants a second" in done.stderr


def test_the_map_that_check_proposes_makes_a_recording_assessable(run, tmp_path):
    site = renamed(scaled(scaled(fault(0.3), 3**0.5, "V"), -1, "I"), lambda pmu, name: (f"S{pmu[3:]}", name))
    write_csv(tmp_path / "site.csv", [site])
    done = run("check", "site.csv", "--json")
    assert done.returncode == 1
    (tmp_path / "site.toml").write_text(json.loads(done.stdout)["proposed_map"])
    done = run("check", "site.csv", "--config", "site.toml")
    assert (done.returncode, done.stdout.splitlines()[-1][:16]) == (0, "Nothing is wrong")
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
