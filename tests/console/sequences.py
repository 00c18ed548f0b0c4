"""Simulated events of each sequence, on the shipped grid."""

from functools import cache

import numpy as np

from tests.service import streams
from tsadaemon.frames.recording import MISSING
from tsadaemon.grid import pmu
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.sequences import as_sequence
from tsadaemon.grid.simulator import simulate

# The line and how long it stays faulted. The first two would hold but for what follows the first clearing.
FAULTS = {
    "reclose": ("21-22", 0.16),
    "second-fault": ("16-17", 0.18),
    "never-clears": ("28-29", 0.1),
    "stuck-breaker": ("28-29", 0.1),
}


@cache
def simulated(name, record_s=4.5):
    """The recording, and the true time of the slip after the first fault's start."""
    case, (line, duration_s) = shipped_case(), FAULTS.get(name, ("28-29", streams.STABLE_S))
    scenario = line_fault(case, case.find_branch(line), duration_s, start_s=streams.FAULT_S)
    runs = simulate(case, as_sequence(case, scenario, name), Placement(case), record_s, workers=1)
    recording = pmu.report(Placement(case), runs.phasors[0], np.random.default_rng(1))
    return recording, runs.slip_s[0] - streams.FAULT_S


def with_dying_pmus(recording, pmus, from_s):
    layout, phasors, freq = recording.layout, recording.phasors.copy(), recording.freq.copy()
    dying, row = np.isin(layout.pmus, pmus), round((streams.FAULT_S + from_s) * streams.RATE_FPS)
    phasors[row:, dying[layout.pmu_of]], freq[row:, dying] = MISSING, np.nan
    return type(recording)(layout, recording.t_ns, phasors, freq, recording.rocof, recording.stat)
