"""A stream to write timelines with. Each frame's magnitude tells which instant it was measured at."""

import numpy as np

from tsadaemon.frames.frame import Frame
from tsadaemon.frames.recording import NS, Layout, Recording
from tsadaemon.stream.align import Aligner, LateValues, StepBack
from tsadaemon.stream.health import pmu_health
from tsadaemon.stream.ring import Ring

START_NS = 1_767_225_600 * NS
PMUS = "ABCDE"


def stamp(k, fps=60):
    return START_NS + round(k * NS / fps)


def frame(pmu, k, t_ns=None, **fields):
    return Frame(pmu, stamp(k) if t_ns is None else t_ns, {"V": (1000.0 + k, 0.0)}, **fields)


def layout_of(pmus):
    return Layout(tuple((pmu, "V") for pmu in pmus))


def with_late_values(aligned):
    rings = []
    for item in [StepBack(False), *aligned]:
        if isinstance(item, StepBack):
            rings.append(Ring(Layout(()), 1e9))
        elif isinstance(item, LateValues):
            rings[-1].fill(item.rows)
        else:
            rings[-1].extend(item)
    return Recording.joined([ring.between(0, ring.newest_ns) for ring in rings if len(ring.t_ns)])


class Feed:
    """Times are in frames at 60 fps, so the wait of 0.1 s is 6."""

    def __init__(self, pmus=PMUS, fixed=True, **options):
        self.aligner = Aligner(layout_of(pmus) if fixed else None, **options)
        self.pmus = pmus
        self.out = []
        self.now = 0

    def send(self, frames, at=None):
        """One message, unless it is a list of frames. Returns how many rows that released."""
        self.now = self.now if at is None else at
        messages = [[one] for one in frames] if isinstance(frames, list) else [frames]
        return sum(self._keep(self.aligner.push(message, self.now / 60)) for message in messages)

    def instant(self, k, pmus=None, at=None, t_ns=None):
        frames = [frame(pmu, k, t_ns) for pmu in (self.pmus if pmus is None else pmus)]
        return self.send(frames, k if at is None else at)

    def run(self, instants, pmus=None, shift_ns=0):
        for k in instants:
            self.instant(k, pmus, t_ns=stamp(k) + shift_ns)
        return self

    def tick(self, at):
        self.now = at
        return self._keep(self.aligner.tick(at / 60))

    def finish(self):
        self._keep(self.aligner.finish())
        return self

    def _keep(self, aligned):
        self.out += aligned
        return sum(len(item) for item in aligned if isinstance(item, Recording))

    @property
    def rows(self):
        """With the values that came late."""
        return with_late_values(self.out)

    @property
    def steps_back(self):
        return [item for item in self.out if isinstance(item, StepBack)]

    @property
    def dropped(self):
        return {reason: count for reason, count in self.aligner.dropped.items() if count}

    def heard(self, pmu):
        """For each row, the instant that this PMU's value was measured at, or None."""
        rows = self.rows
        values = abs(rows.phasors[:, rows.layout.column[pmu, "V"]])
        return [None if np.isnan(value) else round(float(value) - 1000) for value in values]

    def health(self):
        return pmu_health(self.rows, self.aligner, self.now / 60, flowing=True)
