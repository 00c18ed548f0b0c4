import numpy as np
import pytest

from tsadaemon.errors import InputError
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.scenarios import draw, line_fault
from tsadaemon.grid.sequences import SEQUENCES, as_sequence
from tsadaemon.grid.simulator import simulate


def measured(case, name, position=0.2):
    """Magnitudes by channel and time, for a sequence that starts at 0.5 s on line 3-4 and lasts 0.1 s."""
    placement = Placement(case)
    scenarios = as_sequence(case, line_fault(case, case.find_branch("3-4"), 0.1, position, 0.01), name)
    sizes = abs(simulate(case, scenarios, placement, 2.0).phasors[0])
    return lambda bus, channel, t_s: sizes[round(t_s * 60), placement.layout.column[f"BUS{bus}", channel]]


@pytest.mark.parametrize(
    ("name", "sagging", "line_open"),
    [
        ("line-fault", [0.55], True),
        ("reclose", [0.55, 1.15], True),
        ("good-reclose", [0.55], False),
        ("second-fault", [0.55, 1.15], True),
        ("bus-fault", [0.55], False),
        ("stuck-breaker", [0.55, 0.85], True),
        ("never-clears", [0.55, 0.85, 1.15, 1.9], False),
        ("line-switching", [], True),
        ("load-step", [], False),
    ],
)
def test_the_voltage_sags_when_the_sequence_says(case39, name, sagging, line_open):
    at = measured(case39, name)
    assert [t_s for t_s in (0.4, 0.55, 0.85, 1.15, 1.9) if at(3, "V", t_s) < 0.7] == sagging
    assert (at(3, "I_4", 1.9) < 1e-6) == line_open


@pytest.mark.parametrize(("position", "near", "far"), [(0.2, 3, 4), (0.8, 4, 3)])
def test_the_end_nearer_the_fault_opens_first(case39, position, near, far):
    at = measured(case39, "ends-apart", position)
    assert at(near, f"I_{far}", 0.6 + 1 / 60) < 1e-3
    assert at(far, f"I_{near}", 0.6 + 1 / 60) > 5
    assert at(far, f"I_{near}", 0.65) < 1e-3


@pytest.mark.parametrize("name", SEQUENCES)
def test_every_sequence_runs_on_random_faults(case39, name):
    runs = simulate(case39, as_sequence(case39, draw(case39, 32, 1), name))
    assert np.isfinite(runs.max_spread_deg).all()


def test_an_unknown_sequence_lists_the_known_ones(case39):
    with pytest.raises(InputError, match="stuck-breaker"):
        as_sequence(case39, draw(case39, 1, 1), "stuck")
