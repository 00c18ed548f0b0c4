"""Relays that trip a plant on voltage or frequency."""

import numpy as np
import pytest

from tsadaemon.errors import InputError
from tsadaemon.grid.psse import read_case, shipped_files
from tsadaemon.grid.psse.simplify import parse_simplify
from tsadaemon.grid.scenarios import named_fault, own_point
from tsadaemon.grid.scripted import with_switchings
from tsadaemon.grid.signals_table import signals_of
from tsadaemon.grid.simulator import simulate
from tsadaemon.grid.switching import add_shunt

RAW, MACHINES = shipped_files()
INVERTERS = MACHINES.with_name("ieee39_inverters.dyr")


@pytest.fixture
def with_relays(tmp_path):
    def with_relays(*records, dyr=MACHINES, simplify=None):
        """They come first in the file, as no plant's records need be in order."""
        numbered = "".join(f"{k} {record} /\n" for k, record in enumerate(records, 1))
        (tmp_path / "relays.dyr").write_text(numbered + dyr.read_text())
        return read_case(RAW, tmp_path / "relays.dyr", simplify)

    return with_relays


def tripped_s(run, bus):
    """From when on the plant gives nothing, or None."""
    on = np.hypot(run[f"GEN{bus}.p"], run[f"GEN{bus}.q"]) > 0.02
    return None if on[-1] else run["time"][np.flatnonzero(on)[-1] + 1]


@pytest.mark.parametrize("dyr", [MACHINES, INVERTERS], ids=["machine", "inverter"])
def test_the_first_of_several_relays_to_pick_up_opens_the_breaker(with_relays, dyr):
    """The fault starts at 0.5 s, and takes bus 16 to zero."""
    relays = (
        "'VTGTPAT' 34 34 '1' 0.9 1.2 9 0",
        "'VTGTPAT' 16 34 '1' 0.1 5 0.06 0.2",
        "'FRQTPAT' 34 34 1 50 70 1 0",
    )
    case = with_relays(*relays, dyr=dyr)
    short, long = (signals_of(case, named_fault(case, "16-17", s, 0), 1.5) for s in (0.05, 0.07))
    assert (tripped_s(short, 34), tripped_s(long, 34)) == (None, pytest.approx(0.76, abs=0.006))


def test_a_timer_starts_again_once_the_voltage_is_back(with_relays):
    case = with_relays("'VTGTPAT' 16 34 '1' 0.1 5 0.06 0")
    bus = case.bus_index(16)
    twice = named_fault(case, "16-17", 0.04, 0).then(add_shunt(0.6, bus, -1e4j), add_shunt(0.64, bus, 1e4j))
    run = signals_of(case, twice, 1)
    assert (run["BUS16.v"] < 0.1).sum() > 0.06 * 200
    assert tripped_s(run, 34) is None


def test_a_frequency_relay_trips_once_the_grid_has_slowed_for_its_time(with_relays, case39):
    def after_a_trip(case):
        return signals_of(case, with_switchings(case, own_point(case), [], ["38@0.1"]), 4)

    plain = after_a_trip(case39)
    hz = 60 + np.gradient(plain["BUS39.deg"], plain["time"]) / 360
    below_s = plain["time"][(hz < 59.85) & (plain["time"] > 0.2)][0]
    run = after_a_trip(with_relays("'FRQTPAT' 39 30 '1' 59.85 61 0.1 0.05"))
    assert tripped_s(run, 30) == pytest.approx(
        below_s + 0.03 + 0.1 + 0.05, abs=0.015
    )  # with its filter's lag


def test_a_tripped_machine_runs_away_and_leaves_the_spread(with_relays, case39):
    case = with_relays("'VTGTPAT' 38 38 '1' 0.6 1.3 0.1 0.05")
    fault = named_fault(case, "29-28", 0.25, 0.01)
    runs = simulate(case, fault, record_s=3)
    assert simulate(case39, named_fault(case39, "29-28", 0.25, 0.01)).unstable[0]
    assert np.ptp(runs.angles_deg[0, -1]) > 720
    assert not runs.unstable[0]


def test_a_band_that_the_plant_starts_outside_is_widened(with_relays):
    case = with_relays("'VTGTPAT' 36 36 '1' 0.9 1.0 0 0", "'VTGTPAT' 31 31 '1' 1.1 0 0 0")
    run = signals_of(case, own_point(case), 1)
    assert np.ptp(run["GEN36.p"]) + np.ptp(run["GEN31.p"]) < 1e-3


def test_a_relay_that_takes_the_bus_off_needs_a_choice(with_relays):
    record = "'VTGDCAT' 34 34 '1' 0.9 1.2 1 0"
    with pytest.raises(InputError, match=r"plant relay .* --simplify VTGDCAT=VTGTPAT"):
        with_relays(record)
    nearest = with_relays(record, simplify=parse_simplify(["nearest"]))
    assert nearest.machines == with_relays(record.replace("DCAT", "TPAT")).machines


def test_a_frequency_band_for_another_grid_is_refused(with_relays):
    with pytest.raises(InputError, match="FRQTPAT at bus 30: its band leaves out the grid's own 60 Hz"):
        own_point(with_relays("'FRQTPAT' 30 30 '1' 47.5 51.5 0.1 0"))
