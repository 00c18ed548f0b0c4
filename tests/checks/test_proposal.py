"""`check` finds each mistake, and the map that it proposes undoes it."""

import tomllib

import msgspec
import numpy as np
import pytest

from tests.assess.sites import only, quiet, renamed, scaled, shipped, swapped
from tsadaemon.checks.survey import message_source, survey
from tsadaemon.formats.decoder import Decoder
from tsadaemon.formats.msgpack import encode, frames_of
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.recording import Layout
from tsadaemon.stream.align import Aligner

TRUTH = quiet(rows=24, outage_share=0)


def messages_of(recording, angle_scale=1.0):
    def rescaled(frame):
        phasors = {name: (size, angle * angle_scale) for name, (size, angle) in frame.phasors.items()}
        return msgspec.structs.replace(frame, phasors=phasors)

    return [
        ("tsa/frames/x", encode([*map(rescaled, frames)]), k / 60)
        for k, frames in enumerate(frames_of(recording))
    ]


def check(messages, channel_map=None):
    return survey(message_source(messages, "tsa", {}), ChannelMap(**channel_map or {}), shipped(), 3)


def assert_cured(messages, found, truth=TRUTH):
    channel_map = ChannelMap(**tomllib.loads(found.proposed_map)["channel_map"])
    (rows,) = Aligner(truth.layout).push(Decoder(channel_map).decode(*messages[0][:2]), 0.0)
    np.testing.assert_allclose(rows.phasors[0], truth.phasors[0], rtol=1e-3)


def texts(found, kind):
    return " ".join(finding.text for finding in found.findings if finding.kind == kind)


def test_nothing_is_proposed_for_a_mistake_that_no_map_undoes():
    squashed = TRUTH.copy()
    squashed.phasors = abs(TRUTH.phasors) * np.exp(1j * np.radians(np.angle(TRUTH.phasors)))
    found = survey(lambda _: iter([(squashed, None)]), ChannelMap(), shipped(), 3)
    assert texts(found, "flows") and found.proposed_map is None


def test_currents_alone_are_not_sound_even_with_no_bundle():
    currents = TRUTH.in_layout(Layout((("BUS1", "I_2"),)))
    found = survey(lambda _: iter([(currents, None)]), ChannelMap(), None, 3)
    assert "No voltage arrives" in texts(found, "missing_channels")


def test_sound_data_needs_no_map():
    found = check(messages_of(TRUTH))
    assert (found.findings, found.proposed_map) == ([], None)
    assert found.pmus["BUS16"].magnitudes["V"] == pytest.approx(205e3, rel=0.03)


@pytest.mark.parametrize(
    ("recording", "kind", "words"),
    [
        (scaled(TRUTH, -1, "BUS16.I_19"), "reversed", "Reversed: BUS16.I_19."),
        (scaled(TRUTH, -1, "BUS34.I_GEN"), "reversed", "Reversed: BUS34.I_GEN."),
        (scaled(TRUTH, -1, "BUS5.I_6", "BUS6.I_5"), "reversed", "Reversed: BUS5.I_6, BUS6.I_5."),
        (scaled(TRUTH, -1, "I"), "reversed", "and 96 more"),
        (swapped(TRUTH, "BUS16.I_19", "BUS16.I_17"), "swapped", "BUS16.I_19 is I_17, BUS16.I_17 is I_19"),
        (scaled(TRUTH, 3**0.5, "BUS4.V"), "scale", "1.73 times the true value: BUS4.V"),
        (scaled(TRUTH, 5, "BUS22.I_21"), "scale", "5 times the true value: BUS22.I_21"),
        (scaled(TRUTH, np.exp(1j * np.pi / 6), "BUS4.V"), "shifted", "+30°: BUS4.V"),
        (scaled(TRUTH, 1e-3 * 3**0.5, "V"), "scale", "Voltages are in kV. Voltages are line to line."),
        (scaled(TRUTH, 1e-3, "I"), "scale", "Currents are in kA."),
        (
            scaled(TRUTH, 1 / shipped().placement.base[TRUTH.layout.is_voltage], "V"),
            "scale",
            "the true value",
        ),
    ],
)
def test_each_mistake_is_named_and_undone(recording, kind, words):
    found = check(messages := messages_of(recording))
    assert words in texts(found, kind)
    assert found.remaining == []
    assert_cured(messages, found)


def test_a_site_with_its_own_names_units_and_wiring():
    numbers = {}

    def site_name(pmu, channel):
        numbers[pmu] = numbers.get(pmu, 9) - 1
        return f"Sub {int(pmu[3:]):03}", "U1" if channel == "V" else f"Feeder {'DEFGHJKMQ'[numbers[pmu]]}"

    miswired = swapped(scaled(TRUTH, -1, "BUS3.I_2"), "BUS16.I_15", "BUS16.I_24")
    messages = messages_of(renamed(scaled(miswired, 1e-3, "V"), site_name), angle_scale=180 / np.pi)
    found = check(messages)
    assert {"name", "angle_unit", "scale", "reversed"} <= {finding.kind for finding in found.findings}
    assert found.remaining == []
    assert_cured(messages, found)


def test_a_proposal_builds_on_the_map_that_is_there():
    site = renamed(TRUTH, lambda pmu, name: ("North", f"{name}x") if pmu == "BUS1" else (pmu, name))
    channels = {"V": "Vx", "I_2": {"from": "I_2x", "reversed": True}, "I_39": "I_39x"}
    found = check(messages := messages_of(site), {"pmus": {"North": {"name": "BUS1", "channels": channels}}})
    assert texts(found, "reversed") == "Reversed: BUS1.I_2."
    assert "reversed" not in found.proposed_map
    assert_cured(messages, found)


def test_what_no_map_can_cure_gets_no_proposal():
    recording = scaled(TRUTH, 1.3, "BUS22.I_21")
    recording.phasors[:, recording.layout.pmu_of == 3] *= np.exp(0.3j)
    found = check(messages_of(recording))
    assert {finding.kind for finding in found.findings} == {"flows", "clock_offset"}
    assert found.proposed_map is None


def test_a_lone_pmu_s_clock_is_judged_by_the_whole_network():
    recording = TRUTH.copy()
    recording.phasors[:, recording.layout.pmu_of == 7] *= np.exp(0.3j)
    found = check(messages_of(only(recording, (2, 4, 6, 8, 10, 14, 16, 17, 22, 25, 26, 29))))
    assert "BUS8 by +17" in texts(found, "clock_offset")


def test_currents_that_nothing_can_tell_apart_are_left_for_the_user_to_name():
    site = renamed(only(TRUTH, (4, 8, 14)), lambda pmu, name: (pmu, name.replace("I_", "Ibay")))
    found = check(messages_of(site))
    proposed = tomllib.loads(found.proposed_map)["channel_map"]["pmus"]
    assert proposed["BUS4"]["channels"] == {"I_14": "Ibay14"}
    assert "channels" not in proposed["BUS8"]


def test_a_frequency_deviation_gets_its_unit():
    recording = TRUTH.copy()
    recording.freq = (recording.freq - 60) * 1e3
    found = check(messages_of(recording))
    assert 'frequency_unit = "mHz-deviation"' in found.proposed_map and found.remaining == []
