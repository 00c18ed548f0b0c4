import json
import shlex
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.brokers import Listener, free_port
from tests.grading.pages import opened, printed
from tests.service.streams import ending_now, fault, payloads
from tsadaemon.assess.bundle import load_bundle
from tsadaemon.assess.pipeline import assess_recording
from tsadaemon.errors import InputError
from tsadaemon.formats.tables.writer import write_csv
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon_replay import link
from tsadaemon_replay.drill import runner
from tsadaemon_replay.drill.plan import read_plan
from tsadaemon_replay.drill.steps import Drill
from tsadaemon_replay.knobs import DATA_KNOBS

CLEAR_CUT = """
[faults]
count = 3
line = "28-29"
load_level = 1.0
reactance = 0
duration = "300ms"
"""


@pytest.fixture
def drill(tmp_path, tsa_replay):
    def run(text, url, *words):
        (tmp_path / "drill.toml").write_text(text)
        return tsa_replay("drill", tmp_path / "drill.toml", "--broker", url, *words)

    return run


def test_the_standard_drill_leaves_a_live_stream_undisturbed(served, tsa_replay):
    live = ending_now(fault(0.06))[20:]

    def stream_live():
        listener.wait_for("tsa/test/+/events")
        for payload in payloads(live):
            listener.publish("tsa/frames/pdc", payload)
            time.sleep(1 / 60)

    with Listener(served, "tsa/+", "tsa/test/+/events") as listener, ThreadPoolExecutor() as threads:
        streaming = threads.submit(stream_live)
        said = tsa_replay("drill", "--count", 6, "--broker", served.url, "--json")
        streaming.result()
        heard = listener.wait_for("tsa/events")
        served.daemon.wait_for_status(lambda status: status["frames"] == 39 * len(live))
        assert {message["id"] for message in listener.on("tsa/events")} == {heard["id"]}
        assert not listener.on("tsa/alarms")
    alone = next(assess_recording(load_bundle(), [live])).message
    assert (heard["test"], heard["id"], heard["verdict"]) == (False, alone.id, "stable")
    assert heard["peak_spread_deg"] == pytest.approx(alone.peak_spread_deg, abs=0.2)
    outcome = json.loads(said.out)
    assert (said.status, outcome["faults"]) == (0, 6 * len(outcome["steps"])), outcome["wrong"]


def test_a_failed_drill_lists_each_wrong_answer_with_its_command(served, drill, tsa_replay, tmp_path):
    hostile = "</title><script>throw 1</script>"
    text = f"title = '{hostile}'\n{CLEAR_CUT}[[sweep]]\nvary = 'missing_pmus'\nlevels = [3, '100%']"
    said = drill(text, served.url, "--report", tmp_path / "report.html")
    assert said.status == 1
    assert "* missing_pmus=100%: missed is 3, and should be at most 0" in said.out
    assert "Failed: 1 of 3 steps fell short of a mark; 3 of 9 answers were wrong." in said.out
    commands = [line.strip() for line in said.out.splitlines() if "--replay" in line]
    again = tsa_replay(*shlex.split(commands[0])[1:])
    assert "found no fault" in again.err
    assert again.out.startswith("In truth, machine 38 slipped")
    with opened(tmp_path / "report.html") as page:
        assert page.locator("h1").inner_text() == hostile
        assert page.locator("code.command").all_inner_texts() == commands
        assert page.locator(".chart .xtick").all_text_contents() == ["baseline", "3", "100%"]
        on_paper = printed(page)
    assert on_paper.count("--replay") == len(commands)
    assert "least accuracy" in on_paper


def test_recorded_events_are_drilled_against_their_known_outcomes(served, drill, tsa_replay, tmp_path):
    assert drill(CLEAR_CUT, served.url, "--replay", "baseline/2", "--save", tmp_path / "lost.csv").status == 0
    write_csv(tmp_path / "held.csv", [fault(0.06)])
    text = """
        [[recording]]
        file = "lost.csv"
        unstable = true
        line = "29-28"
        [[recording]]
        file = "held.csv"
        unstable = false
        clear_time = 2026-01-01T00:00:01.065Z
        [[recording]]
        file = "held.csv"
        unstable = true
        [[sweep]]
        vary = "packet_loss"
        levels = [0.05]
    """
    outcome = json.loads(drill(text, served.url, "--json").out)
    assert [(w["step"], w["number"], w["mistake"]) for w in outcome["wrong"]] == [
        ("recorded", 3, "missed"),
        ("recorded,packet_loss=0.05", 3, "missed"),
    ]
    assert outcome["steps"][0]["line"] == 100
    assert outcome["steps"][0]["clear_ms_p95"] < 4


def test_without_a_daemon_the_drill_fails_and_says_why(broker, drill, monkeypatch):
    monkeypatch.setattr(runner, "_PROBE_S", 0.1)
    said = drill(CLEAR_CUT, broker.url)
    assert said.status == 1
    assert "no daemon answers" in said.err


def answer_marks(listener, answer):
    """Stand in for a daemon: `answer(run, mark)` gives the reply, or None."""

    def reply(client, _, mark):
        if (said := answer(mark.topic.split("/")[2], json.loads(mark.payload))) is not None:
            client.publish(f"{mark.topic}ed", json.dumps(said))

    listener.client.on_message = reply


def test_a_daemon_that_connects_just_after_the_drill_began_is_found(broker, listen, drill):
    missed = iter([None])  # the first mark is sent before it listens
    answer_marks(listen("tsa/test/+/mark"), lambda run, mark: next(missed, mark))
    outcome = json.loads(drill(CLEAR_CUT, broker.url, "--json").out)
    assert (outcome["faults"], outcome["stopped"]) == (3, None)


def test_when_the_daemon_dies_the_rest_counts_as_wrong(broker, listen, drill, monkeypatch):
    monkeypatch.setattr(link, "_PATIENCE_S", 0.2)
    answer_marks(listen("tsa/test/+/mark"), lambda run, mark: mark if "probe" in run else None)
    said = drill(CLEAR_CUT + "[pass]\naccuracy = 0\nmissed = 3\nundecided = 100", broker.url, "--json")
    outcome = json.loads(said.out)
    assert (said.status, outcome["steps"][0]["missed"]) == (1, 3)
    assert "stopped answering" in outcome["stopped"]


def test_a_run_that_is_shed_is_tried_again_and_then_counts_as_wrong(broker, listen, drill, monkeypatch):
    monkeypatch.setattr(runner, "_BACK_OFF_S", (0.01,))
    runs = set()
    answer_marks(
        listen("tsa/test/+/mark"), lambda run, mark: runs.add(run) or mark | {"dropped": 1, "reason": "busy"}
    )
    outcome = json.loads(drill(CLEAR_CUT, broker.url, "--json").out)
    assert sum(run.startswith("drill") for run in runs) == 6
    assert [wrong["reason"] for wrong in outcome["wrong"]] == ["the daemon dropped its frames: busy"] * 3


def test_a_position_runs_from_the_bus_named_first(tmp_path):
    def deepest_bus(line):
        (tmp_path / "drill.toml").write_text(f"[faults]\nline = '{line}'\nposition = 0.02\nreactance = 0")
        trial = Drill(read_plan(tmp_path / "drill.toml"), bundle, ChannelMap()).trial_named("baseline/1")
        [recording] = trial.source.chunks
        sizes = abs(recording.phasors[:, recording.layout.is_voltage])
        return recording.layout.pmus[(sizes / sizes[0]).min(axis=0).argmin()]

    bundle = load_bundle()
    assert (deepest_bus("3-4"), deepest_bus("4-3")) == ("BUS3", "BUS4")
    assert deepest_bus("4\N{EN DASH}3") == "BUS4"


def test_the_example_is_the_standard_drill(tsa_replay, tmp_path):
    (tmp_path / "drill.toml").write_text(tsa_replay("drill", "--example").out)
    assert read_plan(tmp_path / "drill.toml") == read_plan(None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "drill.toml is empty"),
        ("[faults", "drill.toml: Expected ']'"),
        ("x = " + "[" * 5000, "nested too deeply"),
        ("[pass]\nacuracy = 99", "unknown field `acuracy` - at `pass`"),
        ("[pass]\naccuracy = 101", "pass.accuracy"),
        ("[faults]\ncount = 0", "count is 0"),
        ("[faults]\ndurration = 0.1", "did you mean duration?"),
        ("[faults]\nduration = [0.3, 0.1]", "[lowest, highest]"),
        ("[faults]\nduration = 100", "20ms"),
        ("[faults]\nline = '16-19'", "whose loss leaves one grid"),
        ("[faults]\nline = []", "line names no line"),
        ("[faults]\nline = '3-4'\nlines_out = 1", "cannot go together"),
        ("[faults]\nsequence = 'never-clears'", "its faults must clear"),
        ("[[sweep]]\nvary = 'packet-loss'\nlevels = [0.1]", "did you mean packet_loss?"),
        ("[[sweep]]\nvary = 'packet_loss'\nlevels = [0.1, 20]", "packet_loss is 20"),
        ("[[sweep]]\nvary = 'packet_loss'\nlevels = [0.1, 0.1]", "twice"),
        ("[[sweep]]\nvary = 'm_class'\nlevels = [1]", "true or false"),
        ("[[recording]]\nfile = 'absent.csv'\nunstable = true", "absent.csv"),
        ("[[recording]]\nfile = 'absent.csv'", "missing required field `unstable`"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_drill_is_refused_before_it_starts(drill, text, cause):
    said = drill(text, f"mqtt://127.0.0.1:{free_port()}")
    assert (said.status, said.out) == (2, "")
    assert cause in said.err


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("jitter", [0.02, "0.02", "20ms", "20 MS", "0.02s", "20000us"], 0.02),
        ("packet_loss", [0.1, "10%", " 10 % "], 0.1),
        ("missing_pmus", [6, 6.0, "6", "15%"], 6),
    ],
)
def test_an_amount_may_be_spelt_in_several_ways(name, spellings, value):
    assert [DATA_KNOBS[name].read(name, one, 39) for one in spellings] == pytest.approx(
        [value] * len(spellings)
    )


@given(st.sampled_from(list(DATA_KNOBS)), st.text("0123456789.e-%msinfa ") | st.floats() | st.integers())
def test_any_amount_is_read_within_its_limits_or_refused(name, setting):
    knob = DATA_KNOBS[name]
    try:
        assert knob.least <= knob.read(name, setting, 39) <= max(knob.most, 39)
    except InputError as error:
        assert name in str(error)
