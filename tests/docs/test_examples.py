"""The real program takes the manual's examples, and prints what the manual says that it does."""

import cmath
import re
import shlex
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from tests.docs.manual import PAGES, examples, read, section
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Recording
from tsadaemon.service.config import load_config
from tsadaemon_replay.drill.plan import read_plan
from tsadaemon_replay.drill.steps import Drill

# The sections that show a payload, and a topic that it might come on.
PAYLOADS = {"Native frames": "tsa/frames/any", "VILLASnode": "villas/BUS16", "SOGNO": "sogno/device1"}
# What every example of a frame holds, for BUS16.
EXAMPLE_NS, EXAMPLE_V = 1767225600_016667_000, pytest.approx(cmath.rect(205690, -0.108), rel=1e-3)


def assert_is_the_example(recording):
    assert [round(t_ns, -3) for t_ns in recording.t_ns.tolist()] == [EXAMPLE_NS]
    assert complex(recording.phasors[0, recording.layout.column["BUS16", "V"]]) == EXAMPLE_V


def saved(folder, text, name="example.toml"):
    (folder / name).write_text(text)
    return folder / name


def tsadaemon(arguments, folder):
    command = [sys.executable, "-m", "tsadaemon", *shlex.split(arguments)]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(example, id=page)
        for page in PAGES
        for example in examples(read(page), "toml")
        if page != "docs/drills.md"
    ],
)
def test_configurations_load(tmp_path, example):
    config = load_config(saved(tmp_path, example))
    Decoder(config.channel_map)  # checks the topics' formats and columns
    assert config != load_config(None)


def test_the_drill_file_is_ready_to_send(tmp_path):
    (example,) = examples(read("docs/drills.md"), "toml")
    plan = read_plan(saved(tmp_path, example))
    (event,) = plan.recordings
    event.paths[0].parent.mkdir()
    tsadaemon(f"simulate --line {event.line} --duration 0.1 --out {event.paths[0]}", tmp_path)
    drill = Drill(plan, load_bundle(), ChannelMap())
    drill.check()
    assert len(drill.steps) == 8


@pytest.mark.parametrize("heading", PAYLOADS)
def test_payloads_decode(tmp_path, heading):
    text = section("streams", heading)
    (payload,) = examples(text, "json")
    config = load_config(saved(tmp_path, "".join(examples(text, "toml"))))
    decoded = Decoder(config.channel_map).decode(PAYLOADS[heading], payload.encode())
    if isinstance(decoded, Recording):
        assert_is_the_example(decoded)
    else:
        (frame,) = decoded
        assert (frame.pmu, round(frame.t, -3)) == ("BUS16", EXAMPLE_NS)
        assert cmath.rect(*frame.phasors["V"]) == EXAMPLE_V


def test_no_json_example_goes_unchecked():
    pages = [page for page in PAGES for _ in examples(read(page), "json")]
    assert pages == ["docs/messages.md"] + ["docs/streams.md"] * len(PAYLOADS)


def test_the_native_csv_reads(tmp_path):
    (example,) = examples(read("docs/recordings.md"), "csv")
    (recording,) = read_recording(saved(tmp_path, example, "example.csv"))
    assert_is_the_example(recording)


def test_the_event_message_is_the_one_for_the_readmes_fault(tmp_path):
    tsadaemon(re.search(r"tsadaemon (simulate [^#\n]*)", read("README.md"))[1], tmp_path)
    real = msgspec.json.decode(tsadaemon("assess fault.csv --json", tmp_path).splitlines()[0])
    (shown,) = map(msgspec.json.decode, examples(read("docs/messages.md"), "json"))
    assert [*shown, "file"] == list(real)
    exact = ("id", "revision", "verdict", "severity", "line", "circuit", "machines", "quality")
    assert {key: shown[key] for key in exact} == {key: real[key] for key in exact}
    assert shown["scores"] == pytest.approx(real["scores"], abs=0.01)


def test_the_python_example_scores_a_window():
    (example,) = examples(read("docs/training.md"), "python")
    shape = (7, len(load_bundle().placement.base))
    given = {"t_s": np.arange(7) / 60, "phasors_pu": np.ones(shape, complex)}
    exec(example.replace('"bundles/north"', ""), given)
    assert 0 <= given["scores"].ensemble <= 1
