"""Which measured currents count as a breaker's opening."""

import numpy as np
import pytest

from tests.assess.disturbances import START_S, recorded, scenario
from tests.assess.sites import shipped
from tsadaemon.assess.bundle_detector import replay
from tsadaemon.detection.switchings import breaker_times
from tsadaemon.grid.placement import BRANCH_CURRENT


@pytest.mark.parametrize(
    ("earlier_pu", "last_pu", "is_suspect", "has_opened"),
    [
        (0.3, [0.3, 0.0, 0.0], False, True),
        (0.3, [0.3, 0.3, 0.0], True, True),
        (0.3, [0.1, 0.05, 0.0], False, False),
        (0.001, [0.007, 0.001, 0.001], False, False),
    ],
    ids=["stays at zero", "zero once, with a jump of J", "swings through zero", "noise in an idle branch"],
)
def test_a_current_that_reads_zero(earlier_pu, last_pu, is_suspect, has_opened):
    history, placement = replay(shipped(), recorded(scenario(), START_S + 0.2))[0], shipped().placement
    lightest = np.where(placement.kind == BRANCH_CURRENT, abs(history.phasors[0]), np.inf).argmin()
    history.phasors[:, lightest], history.phasors[-3:, lightest] = earlier_pu, last_pu
    times, _ = breaker_times(history, int(history.t_ns[2]), [placement.element[lightest]] * is_suspect)
    assert (lightest in times) == has_opened
