"""What a replay sends: a recording or a simulated fault, degraded as asked."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tsadaemon.assess.data_checks.inspection import median_of
from tsadaemon.errors import InputError
from tsadaemon.formats.recordings import read_recording
from tsadaemon.frames.channel_map import ChannelMap
from tsadaemon.frames.degrade import degrade_chunks
from tsadaemon.frames.delivery import Delivery
from tsadaemon.frames.recording import NS, Recording
from tsadaemon.grading.truth import Truth, truth_of
from tsadaemon.grid.placement import Placement
from tsadaemon.grid.pmu import EPOCH_NS, report
from tsadaemon.grid.scenarios import Scenarios
from tsadaemon.grid.simulator import HORIZON_S, simulate
from tsadaemon_replay.degradations import degradations_of
from tsadaemon_replay.knobs import Setting

_LEAD_IN_S = 1.0
_SETTLING_S = 0.5  # past the horizon, so that the daemon can settle the outcome


@dataclass(frozen=True)
class Source:
    description: str
    chunks: Iterator[Recording]
    nominal_hz: float
    truth: Truth | None = None
    delivery: Delivery = field(default_factory=Delivery)

    def degraded(
        self, settings: Mapping[str, Setting], rng: np.random.Generator, spell: Callable[[str], str] = str
    ) -> "Source":
        if not settings:
            return self
        first, chunks = peek(self.chunks, self.description)
        degradation, delivery = degradations_of(settings, len(first.layout.pmus), spell)
        return replace(
            self, chunks=degrade_chunks(chunks, degradation, rng, self.nominal_hz), delivery=delivery
        )

    def as_of_now(self) -> "Source":
        """Restamped, by whole seconds so that frames stay on their instants, to begin about now."""
        first, chunks = peek(self.chunks, self.description)
        shift_ns = (time.time_ns() - int(first.t_ns[0])) // NS * NS
        truth = self.truth and self.truth.shifted(shift_ns)
        return replace(self, chunks=(replace(c, t_ns=c.t_ns + shift_ns) for c in chunks), truth=truth)


def recorded(files: Sequence[Path], channel_map: ChannelMap) -> Source:
    description = ", ".join(map(str, files))
    first, chunks = peek(read_recording(files, channel_map), description)
    at_50_hz = median_of(first.freq[first.freq > 40]) < 55  # a fault can throw single readings far off
    return Source(description, chunks, 50 if at_50_hz else 60)


def simulated(
    description: str, placement: Placement, rate_fps: float, scenario: Scenarios, rng: np.random.Generator
) -> Source:
    """One scenario, until the horizon after its last switching."""
    case = placement.case
    times_s = scenario.switchings["time_s"]
    from_s, to_s = times_s.min() - _LEAD_IN_S, times_s.max() + HORIZON_S + _SETTLING_S
    horizon_s = float(np.ptp(times_s)) + HORIZON_S
    runs = simulate(
        case, scenario, placement, to_s, record_from_s=from_s, rate_fps=rate_fps, horizon_s=horizon_s
    )
    recording = report(placement, runs.phasors[0], rng, EPOCH_NS + round(runs.frames_s[0, 0] * NS), rate_fps)
    return Source(description, iter([recording]), case.nominal_hz, truth_of(case, scenario, runs, 0))


def peek(chunks: Iterator[Recording], description: str) -> tuple[Recording, Iterator[Recording]]:
    """The first chunk, and all of them."""
    first = next(filter(len, chunks), None)
    if first is None:
        raise InputError(f"{description} holds no frames")
    return first, itertools.chain([first], chunks)
