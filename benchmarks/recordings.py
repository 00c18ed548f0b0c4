"""Recordings in which nothing happens, for the benchmarks of what every frame costs."""

import numpy as np

from tsadaemon.assess.bundle import Bundle
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.grid.pmu import EPOCH_NS, report, with_errors
from tsadaemon.grid.scenarios import line_fault
from tsadaemon.grid.simulator import simulate


def quiet(bundle: Bundle, rows: int, start_ns: int = EPOCH_NS) -> Recording:
    steady = simulate(bundle.case, line_fault(bundle.case, 0, 0.1), bundle.placement, 0.05).phasors[0, :1]
    return report(bundle.placement, steady.repeat(rows, axis=0), np.random.default_rng(0), start_ns)


def thousand_pmus(rows: int, rate_fps: int, start_ns: int = EPOCH_NS) -> Recording:
    """Each has a voltage and three currents."""
    layout = Layout(tuple((f"P{k}", name) for k in range(1000) for name in ("V", "I_1", "I_2", "I_3")))
    recording = Recording.blank(layout, start_ns + np.arange(rows) * NS // rate_fps)
    exact = np.tile(np.where(layout.is_voltage, 2e5, 500).astype(np.complex64), (rows, 1))
    recording.phasors = with_errors(exact, np.random.default_rng(0))
    recording.freq[:], recording.rocof[:] = 60, 0
    return recording
