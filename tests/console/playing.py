"""Simulated grids as live streams, for tests that need the daemon's own judgement behind the page."""

import numpy as np

from tests.service.streams import FAULT_S, RATE_FPS, LiveStream, fault
from tsadaemon.cli.commands.demo.player import following_on
from tsadaemon.frames.recording import Recording
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault, own_point
from tsadaemon.grid.sequences import SEQUENCES
from tsadaemon.grid.simulator import simulate

NO_MARGINS = "margins.enabled = false"  # which spares a test the screening process


def recorded(scenario, seconds):
    placement = Placement(shipped_case())
    runs = simulate(placement.case, scenario, placement, seconds, workers=1)
    return pmu.report(placement, runs.phasors[0], np.random.default_rng(1))


def at_rest(seconds=1.0):
    return recorded(own_point(shipped_case()), seconds)


def slip_and_calm():
    slip = fault(record_s=3.0)
    return Recording.joined([slip, following_on(at_rest(2.0), slip)])


def fault_that_stays_on(seconds):
    """So faint that the machines hold."""
    case = shipped_case()
    faint = line_fault(case, case.find_branch("4-14"), 0.1, x_fault=0.06, start_s=FAULT_S)
    return recorded(SEQUENCES["never-clears"](case, faint, np.random.default_rng(0)), seconds)


def held(recording, seconds=1.0):
    """Its last instant, for that long, with noise."""
    rows = recording[np.full(round(seconds * RATE_FPS), len(recording) - 1)]
    rows.phasors *= 1 + 2e-4 * np.random.default_rng(0).standard_normal(rows.phasors.shape, np.float32)
    return rows


class Playing(LiveStream):
    """Sends a recording at once, dated to end now, and then holds its last instant in real time."""

    def __init__(self, listener, recording):
        super().__init__(listener, past=recording, looped=held(recording))
