import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tsadaemon.assess.features import Features
from tsadaemon.assess.pseudo_measurements import PseudoMeasurements
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import read_case, shipped_case, shipped_files
from tsadaemon.grid.scenarios import draw
from tsadaemon.grid.simulator import simulate


class Windows:
    """Exact phasors around the clearing of some faults."""

    def __init__(self, case, rate_fps=60):
        self.placement, self.scenarios = Placement(case), draw(case, 32, 3)
        clear_s = self.scenarios.clear_s
        span = {"record_from_s": clear_s - 0.05, "rate_fps": rate_fps}
        self.runs = simulate(case, self.scenarios, self.placement, clear_s + 0.2, **span)
        self.t_s, self.phasors = self.runs.frames_s - clear_s[:, None], self.runs.phasors
        self.features = Features(self.placement, 0.1)
        self.exact = self.features(self.t_s, self.phasors)
        self.spread = self.exact.std(axis=(0, 1)) + 0.02

    def at(self, *buses):
        return np.isin(self.placement.case.bus_numbers[self.placement.bus], buses)

    def channels(self, *quantities):
        return [k for k, channel in enumerate(self.features.channels) if channel.quantity in quantities]

    def deviation(self, features):
        return abs(features - self.exact) / self.spread


@pytest.fixture(scope="module")
def windows(case39):
    return Windows(case39)


@given(st.floats(-np.pi, np.pi), st.floats(-1, 1))
def test_the_angle_reference_and_its_rotation_change_nothing(windows, angle, offset_hz):
    turned = windows.phasors * np.exp(1j * (angle + 2 * np.pi * offset_hz * windows.t_s))[..., None]
    assert windows.deviation(windows.features(windows.t_s, turned)).max() < 1e-3


def test_only_the_window_is_read(windows):
    last = (windows.t_s >= 0.1).argmax(axis=1)
    outside = (windows.t_s < 0) | (np.arange(windows.t_s.shape[1]) > last[:, None])
    spoilt = np.where(outside[..., None], 7, windows.phasors)
    assert np.array_equal(windows.features(windows.t_s, spoilt), windows.exact)
    spoilt[np.arange(len(last)), last] *= 1.01
    assert (windows.deviation(windows.features(windows.t_s, spoilt)).max(axis=(1, 2)) > 0.01).all()


def test_a_clock_error_leaves_the_powers_alone(windows):
    turned = windows.phasors * np.where(windows.at(16, 38), np.exp(0.37j), 1)
    deviation = windows.deviation(windows.features(windows.t_s, turned))
    assert deviation[..., windows.channels("active power", "reactive power", "EMF", "speed")].max() < 1e-3
    assert deviation[..., windows.channels("rotor angle")].max() > 0.3


def test_a_classical_machines_speed_is_the_simulated_rotors():
    windows = Windows(shipped_case(classical=True))
    slopes = np.gradient(np.radians(windows.runs.angles_deg), 1 / 60, axis=1)
    true = np.array(
        [[np.interp(0.05, t, s) for s in each.T] for t, each in zip(windows.t_s, slopes, strict=True)]
    )
    found = windows.exact[:, 1, windows.channels("speed")]
    assert np.ptp(true, axis=1).max() > 5
    assert np.allclose(found - found[:, :1], true - true[:, :1], atol=0.1)


@pytest.mark.parametrize("rate_fps", [30, 50, 120])
def test_other_frame_rates_give_nearly_the_same(windows, case39, rate_fps):
    deviation = windows.deviation(Windows(case39, rate_fps).exact)
    assert deviation[..., windows.channels("rotor angle", "speed", "voltage", "active power")].mean() < 0.02


def test_a_silent_machines_pmu_is_deduced_from_its_neighbours(windows):
    silent = np.where(windows.at(30, 35, 38), MISSING, windows.phasors)
    assert windows.deviation(windows.features(windows.t_s, silent)).max() < 0.02


def test_what_cannot_be_deduced_is_marked_unseen(windows):
    features = windows.features(windows.t_s, np.where(windows.at(29, 38), MISSING, windows.phasors))[:, 0]
    unseen = {str(windows.features.channels[k]) for k in windows.channels("unseen") if features[:, k].all()}
    assert unseen == {"bus 38: unseen", "machine 38: unseen"}


@given(st.sets(st.integers(1, 39), min_size=1, max_size=30))
def test_whatever_is_deduced_is_true_even_beside_the_tripped_line(windows, reporting):
    deduction, used = PseudoMeasurements(windows.placement), (windows.t_s > 1 / 60) & (windows.t_s < 0.12)
    true = deduction(used, windows.phasors)
    found = deduction(used, np.where(windows.at(*reporting), windows.phasors, MISSING))
    # Currents at a machine with a load beside it rest on the load's nominal size.
    error = abs(found - true)[..., : deduction.first_machine]
    assert np.nanmax(error[..., :39]) < 0.05
    assert np.nanmax(error) < 1.5  # a line live from one end only is taken as open, charging and all


@given(st.integers(0, 2**32), st.sampled_from([0, np.inf, -np.inf, np.nan, 1e38, 1e5, 1e-38]))
def test_wild_values_neither_hang_nor_spill_into_other_events(windows, seed, wild):
    rng, phasors = np.random.default_rng(seed), windows.phasors[:2].copy()
    phasors[0][rng.random(phasors[0].shape) < 0.3] = wild
    phasors[0][:, windows.at(*rng.integers(1, 40, 15))] = MISSING
    assert np.array_equal(windows.features(windows.t_s[:2], phasors)[1], windows.exact[1])


def test_an_inverter_shows_its_terminal_power_and_has_no_part_in_the_mean_angle():
    raw, dyr = shipped_files()
    windows = Windows(read_case(raw, dyr.with_name("ieee39_inverters.dyr")))
    seen = {
        channel.quantity: k
        for k, channel in enumerate(windows.features.channels)
        if channel.element == "inverter 34" and not np.isnan(windows.exact[..., k]).any()
    }
    assert list(seen) == ["active power", "reactive power", "unseen"]
    column = windows.placement.layout.column
    power = windows.phasors[..., column["BUS34", "V"]] * windows.phasors[..., column["BUS34", "I_GEN"]].conj()
    true = [np.interp(0.075, t, q) for t, q in zip(windows.t_s, power.imag, strict=True)]
    assert np.median(abs(windows.exact[:, 2, seen["reactive power"]] - true)) < 0.05
    turned = windows.features(windows.t_s, windows.phasors * np.where(windows.at(34), np.exp(0.3j), 1))
    rotors = windows.channels("rotor angle")
    assert np.nanmax(abs(turned - windows.exact)[..., rotors]) < 1e-4
