"""What the running checks find, and above all what they must not doubt."""

from dataclasses import replace

import numpy as np
import pytest

from tests.assess.sites import columns, health_of, only, quiet, scaled, shipped, swapped
from tsadaemon.frames.degrade import degrade
from tsadaemon.frames.recording import NS
from tsadaemon.grading.conditions import STANDARD
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import report
from tsadaemon.grid.psse import read_case
from tsadaemon.grid.scenarios import FIELD, draw, solvable_ranges
from tsadaemon.grid.simulator import simulate

GENERATORS = range(30, 40)


def kinds(health):
    return {finding.kind: finding.doubt for finding in health.findings}


def test_sound_data_has_no_findings():
    for seed in range(20):
        health = health_of(quiet(seed))
        assert (health.state, health.findings, health.missing) == ("running", [], [])


def test_instrument_transformers_that_are_half_a_percent_off_are_no_finding():
    for seed in range(10):
        recording, rng = quiet(seed), np.random.default_rng(seed)
        errors = rng.uniform(-0.005, 0.005, (2, len(recording.layout.channels)))
        recording.phasors *= (1 + errors[0] + 1j * errors[1]).astype(np.complex64)
        assert not health_of(recording).findings


@pytest.mark.parametrize("condition", STANDARD, ids=lambda condition: condition.name)
def test_the_conditions_that_a_bundle_is_graded_under_raise_no_doubt(condition):
    for seed in range(10):
        degraded = degrade(quiet(seed, rows=32), condition.degradation(39), np.random.default_rng(seed))
        health = health_of(only(degraded, condition.reporting(shipped().placement)))
        assert health.can_assess
        assert set(kinds(health)) <= {"missing", "loss", "clock_offset", "rate"}


@pytest.mark.parametrize("buses", [range(1, 40), GENERATORS], ids=["all", "generators"])
@pytest.mark.parametrize(
    ("factor", "channels"), [(1e-3, "V"), (3**0.5, "V"), (3**-0.5, "V"), (1e-3, "I"), (1e3, "I"), (-1, "I")]
)
def test_a_mistake_at_most_pmus_is_a_doubt(factor, channels, buses):
    health = health_of(only(scaled(quiet(), factor, channels), buses))
    assert health.state == "blind"
    assert any(kinds(health).values())
    assert "tsadaemon check" in health.reason


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda rows: scaled(rows, 3**0.5, "BUS16.V"), "scale"),
        (lambda rows: scaled(rows, 0, "BUS16.V"), "scale"),
        (lambda rows: scaled(rows, -1, "BUS16.I_19"), "flows"),
        (lambda rows: swapped(rows, "BUS16.I_19", "BUS16.I_17"), "flows"),
        (lambda rows: scaled(rows, np.nan, "BUS16.I_19"), "missing_channels"),
    ],
)
def test_a_mistake_at_one_pmu_is_only_a_finding(mistake, kind):
    health = health_of(mistake(quiet()))
    assert (health.state, kinds(health)) == ("degraded", {kind: False})
    assert "BUS16" in health.findings[0].pmus


def test_a_wrong_clock_is_named_with_its_error():
    recording = quiet()
    recording.phasors[:, recording.layout.pmu_of == 15] *= np.exp(2j * np.pi * 60 * 500e-6)
    (finding,) = health_of(recording).findings
    assert (finding.kind, finding.pmus) == ("clock_offset", ("BUS16",))
    assert float(finding.text.split("(")[1].split()[0]) == pytest.approx(500, abs=25)


@pytest.mark.parametrize("ratio", [0.5, 2])
def test_a_model_with_the_wrong_impedances_is_a_doubt(ratio):
    case = shipped().case
    wrong = replace(case, branches=tuple(replace(b, impedance=b.impedance * ratio) for b in case.branches))
    health = health_of(quiet(), replace(shipped(), case=wrong, placement=Placement(wrong)))
    assert kinds(health)["model"]


def test_another_nominal_frequency_is_told_from_the_measurement_or_else_the_rate():
    measured, stamped = quiet(), quiet()
    measured.freq -= 10
    stamped.freq[:], stamped.t_ns = np.nan, stamped.t_ns[0] + np.arange(len(stamped)) * NS // 50
    for recording in (measured, stamped):
        assert "from a 50 Hz grid" in health_of(recording).reason


def test_a_frequency_sent_as_a_deviation_is_harmless():
    recording = quiet()
    recording.freq = (recording.freq - 60) * 1e3
    health = health_of(recording)
    assert (health.state, kinds(health)) == ("running", {"frequency_unit": False})


@pytest.mark.parametrize(
    "restamp",
    [
        lambda t_ns: t_ns[0] + (t_ns - t_ns[0]) * 6,
        lambda t_ns: t_ns // (NS // 10) * (NS // 10),
        lambda t_ns: t_ns // NS * NS,
        lambda t_ns: t_ns // NS * NS + t_ns % NS // 16,
    ],
    ids=["10 fps", "cut to tenths", "cut to seconds", "wrong time base"],
)
def test_stamps_that_leave_too_few_instants_are_a_doubt(restamp):
    recording = quiet(rows=420)
    recording.t_ns = restamp(recording.t_ns)
    health = health_of(recording)
    assert health.state == "blind" and (kinds(health).get("rate") or kinds(health).get("stamps"))


def test_a_gateway_that_repeats_its_last_values_is_blind():
    recording = quiet()
    recording.phasors[:] = recording.phasors[0]
    assert "same values" in health_of(recording).reason
    assert not health_of(recording).can_assess


def test_voltages_alone_are_a_doubt():
    recording = quiet()
    recording.phasors[:, columns(recording, "I")] = np.nan
    assert "None of the bundle's currents" in health_of(recording).reason


def test_too_few_pmus_is_blind():
    assert health_of(only(quiet(), [1, 2, 3])).reason == "Only 3 of 39 PMUs give usable data."


@pytest.mark.parametrize(
    ("ranges", "options"),
    [
        ({"outages": ("4-14", "10-11")}, "--outage 4-14 --outage 10-11"),
        ({"load_level": (0.7, 0.7)}, "--load-level 0.65:0.75"),
        ({"load_level": (1.3, 1.3), "outages": ("6-11",)}, "--outage 6-11 --load-level 1.25:1.35"),
    ],
)
def test_leaving_the_range_gives_the_command_that_adapts_to_it(ranges, options):
    recording, bundle = quiet(outage_share=0, **ranges), replace(shipped(), ranges=(FIELD,))
    health = health_of(recording, bundle)
    assert health.state == "degraded"
    assert health.adapt_command.startswith("tsadaemon adapt") and health.adapt_command.endswith(options)
    assert health_of(recording, replace(bundle, ranges=(FIELD, replace(FIELD, **ranges)))).state == "running"


def test_the_load_level_is_judged_from_the_machines_where_no_load_is_seen():
    health = health_of(only(quiet(load_level=(0.6, 0.6)), range(30, 39)), replace(shipped(), ranges=(FIELD,)))
    assert health.adapt_command.endswith("--load-level 0.55:0.65")


def test_another_grid_s_idle_spurs_and_equivalent_machines_are_no_findings(shared):
    folder = shared / "samples" / "grids"
    case = read_case(folder / "IEEE145.raw", folder / "IEEE145_classicGen.dyr")
    placement = Placement(case)
    before = simulate(case, draw(case, 1, 0, solvable_ranges(case)), placement, 0.05, workers=1).phasors[
        0, :1
    ]
    recording = report(placement, np.repeat(before, 30, axis=0), np.random.default_rng(0))
    assert not health_of(recording, replace(shipped(), case=case, placement=placement)).findings
