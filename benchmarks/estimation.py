"""What it costs to keep the estimate up to date in every frame of a quiet grid, refits included."""

import sys
import time

import numpy as np

from benchmarks.large import texas
from benchmarks.report import Row, show
from benchmarks.simulator import SAMPLES
from benchmarks.training import sparse_pmus
from tsadaemon.detection.detector import ResidualDetector
from tsadaemon.estimation.measurement_model import measurement_model
from tsadaemon.estimation.snapshot import own_snapshot
from tsadaemon.frames.degrade import Degradation, degrade
from tsadaemon.frames.recording import NS
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import report
from tsadaemon.grid.psse import shipped_case
from tsadaemon.grid.scenarios import own_point
from tsadaemon.grid.simulator import simulate
from tsadaemon.stream.ring import Ring

_RATE_FPS, _START_S, _SECONDS = 60, 1, 20


def _share_of_a_core(placement: Placement, packet_loss: float) -> float:
    rng, case = np.random.default_rng(0), placement.case
    still = simulate(case, own_point(case), placement, horizon_s=0).before
    frames = report(
        placement, still.repeat(_RATE_FPS * (_START_S + _SECONDS), axis=0), rng, rate_fps=_RATE_FPS
    )
    frames, ring = degrade(frames, Degradation(packet_loss=packet_loss), rng), Ring(placement.layout, 10.0)
    detector = ResidualDetector(ring, measurement_model(placement), own_snapshot(case), NS // 3, 0)
    spent_s = []
    for row in range(len(frames)):
        ring.extend(frames[row : row + 1])
        began_s = time.process_time()
        findings = detector.advance(ring.newest_ns)
        spent_s.append(time.process_time() - began_s)
        assert not findings
    assert detector.live
    return 100 * sum(spent_s[_RATE_FPS * _START_S :]) / _SECONDS


def measure() -> list[Row]:
    grids = [("39 buses", Placement(shipped_case()), "1%")]
    if SAMPLES.is_dir():
        case = texas("ACTIVSg2000")
        grids.append(("ACTIVSg2000, 500 PMUs", Placement(case, sparse_pmus(case, 500)), "25%"))
    else:
        print("skipped: the ACTIVSg2000 files are not beside the checkout", file=sys.stderr)
    _share_of_a_core(grids[0][1], 0.1)  # loads the kernels
    return [
        Row(
            f"{name}, {loss:.0%} of frames lost",
            _share_of_a_core(placement, loss),
            "% of a core",
            target=target,
        )
        for name, placement, target in grids
        for loss in (0.0, 0.1)
    ]


if __name__ == "__main__":
    show(measure())
